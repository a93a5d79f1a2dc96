"""Least squares with no negative coefficient: some are pinned at zero, and the rest are fitted.

Lawson and Hanson, "Solving Least Squares Problems" (1974), chapter 23.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from plainlearn.core.arrays import Floats
from plainlearn.linear.least_squares_problem import Problem, Solution


def solve_positive(problem: Problem, alpha: float) -> Solution:
    """The best coefficients that are all zero or more, for each target."""
    n_features = problem.n_features
    size = np.where(problem.varies, np.sqrt(problem.length[:n_features] ** 2 + alpha), np.inf)
    gram = problem.gram[:n_features, :n_features] / size / size[:, None]
    np.fill_diagonal(gram, 1)
    products = problem.gram[n_features:, :n_features] / size
    coef, settled = zip(*(_best_positive(gram, one_target) for one_target in products), strict=True)
    return Solution(np.column_stack(coef) / size[:, None], "active_set", 1, all(settled))


def _best_positive(gram: Floats, products: Floats) -> tuple[Floats, bool]:
    """Free the coefficients that want to rise, fit the free ones, and pin any that reach zero."""
    coef = np.zeros(len(gram))
    for _ in range(10 * len(gram) + 10):
        downhill = np.where(coef > 0, 0, products - gram @ coef)
        rising = downhill > 1e-12 * np.abs(products).max()
        if not rising.any():
            return coef, True
        better = _settle(gram, products, coef, rising)
        if better is None:  # together they are collinear; one alone is not
            better = _settle(gram, products, coef, np.arange(len(gram)) == downhill.argmax())
        if better is None or np.array_equal(better, coef):
            return coef, True
        coef = better
    return coef, False


def _settle(gram: Floats, products: Floats, coef: Floats, rising: Any) -> Floats | None:
    """Walk towards the best fit of the free coefficients, pinning any that would cross zero."""
    free = rising | (coef > 0)
    while free.any():
        factor, solved, failed = lapack.dposv(gram[np.ix_(free, free)], products[free])
        if failed or factor.diagonal().min() < 1e-7:
            return None
        best = np.zeros(len(coef))
        best[free] = solved
        crossing = np.flatnonzero(best < 0)
        if not len(crossing):
            return best
        reach = coef[crossing] / (coef - best)[crossing]
        free[crossing[reach == reach.min()]] = False
        coef = free * np.maximum(coef + reach.min() * (best - coef), 0)
    return coef
