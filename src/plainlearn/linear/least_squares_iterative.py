"""Least squares where one solve will not do: too many columns, or coefficients kept positive.

Hestenes and Stiefel, "Methods of conjugate gradients for solving linear systems" (1952).
Lawson and Hanson, "Solving Least Squares Problems" (1974), chapter 23.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from plainlearn.core.arrays import Floats
from plainlearn.core.kernels import kernel
from plainlearn.linear.least_squares_problem import Problem, Solution

_LOOSEST_TOL = 1e-9  # so that the answer does not depend on which solver the data's shape picks


def solve_by_conjugate_gradients(
    problem: Problem, alpha: float, tol: float, max_iter: int | None
) -> Solution:
    """Descend along directions that do not undo each other. XᵀX itself is never formed."""
    n_features, n_targets = problem.n_features, problem.n_targets
    times_gram, scale = problem.times_gram(), _preconditioner(problem, alpha)
    products = problem.multiply(np.eye(n_features + n_targets, n_targets, -n_features))[0]
    coef, n_iter, has_converged = np.zeros((n_targets, n_features)), 1, True

    for w, downhill in zip(coef, products.T.copy(), strict=True):
        direction = scale * downhill
        steepness, n_steps = downhill @ direction, 0
        flat_enough = np.clip(tol, 1e-13, _LOOSEST_TOL) ** 2 * steepness
        while steepness > flat_enough and n_steps < (max_iter or 10 * n_features):
            bend = times_gram(direction[None])[0]
            steepness = _step((w, downhill, direction), bend, alpha, scale, steepness)
            n_steps += 1
        n_iter, has_converged = max(n_iter, n_steps), has_converged and steepness <= flat_enough
    return Solution(coef.T, "sparse_cg", n_iter, has_converged)


@kernel(borrows=True, reorder=True)
def _step(
    state: tuple[Floats, Floats, Floats], bend: Floats, alpha: float, scale: Floats, before: float
) -> float:
    """Go to the lowest point along the direction, turn, and return the steepness there."""
    w, downhill, direction = state
    curvature = steepness = 0.0
    for j in range(len(w)):
        bend[j] += alpha * direction[j]
        curvature += direction[j] * bend[j]
    length = before / curvature
    for j in range(len(w)):
        w[j] += length * direction[j]
        downhill[j] -= length * bend[j]
        steepness += downhill[j] * scale[j] * downhill[j]
    for j in range(len(w)):
        direction[j] = scale[j] * downhill[j] + steepness / before * direction[j]
    return steepness


def _preconditioner(problem: Problem, alpha: float) -> Floats:
    """One over each column's curvature, so that all columns look equally long to the descent."""
    curvature = problem.length[: problem.n_features] ** 2 + alpha
    if problem.varies.any() and (not alpha or problem.n_features > problem.rows.n_rows):
        usual = np.median(curvature[problem.varies])
        ordinary = np.clip(curvature / usual, 1e-6, 1e6)
        # Where many answers fit, unscaled descent finds the shortest. So scale only the extremes.
        # In wide data, most directions curve by exactly α, which full scaling would spoil.
        curvature = curvature / (np.sqrt(ordinary) if alpha else ordinary)
    return problem.varies / np.where(problem.varies, curvature, 1)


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
