"""The same problem in fewer columns, where most directions of w are known to be useless.

A column that is empty gets no weight. Hashed words leave most columns so.

With fewer rows than columns, any part of w at right angles to every row changes no score, and
only adds to an L2 penalty. So the best w lies in the space that the n rows span, and n numbers
say where. Write the rows' products as X Xᵀ = L Lᵀ. The rows of L have the same lengths and angles
as those of X, so they are the same points, and weights v for L score as w = Xᵀ L⁻ᵀ v does for X.

Source: Hastie and Tibshirani, "Efficient quadratic regularization for expression arrays" (2004).
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from scipy import linalg

from plainlearn.core.arrays import Array, Floats, kernel_ready
from plainlearn.core.hessian import DAMPING, FEW_COLUMNS
from plainlearn.core.moments import Moments
from plainlearn.core.newton import Round
from plainlearn.core.objective import Objective, measured_from
from plainlearn.core.products import column_products
from plainlearn.core.rows import MemoryRows

MOST_ROWS = 800  # beyond which their products take longer than the passes that they save


class Space:
    """A problem to search in, and the ways to take θ there and back. This one changes nothing."""

    def __init__(self, objective: Objective, moments: Moments) -> None:
        self.objective, self.moments = objective, moments

    def enter(self, theta: Floats) -> Floats:
        return theta

    def leave(self, theta: Floats) -> Floats:
        return theta

    def follow(self, rounds: Iterator[Round]) -> Iterator[Round]:
        """Rounds in this space, as they look from outside."""
        return (Round(self.leave(theta), cost, is_optimal) for theta, cost, is_optimal in rounds)


def smallest_space(objective: Objective, moments: Moments) -> Space:
    """The problem in fewer columns, if enough of them go to pay for the copy."""
    rows = objective.rows
    if objective.sparse_X is not None:
        if 0 < objective.free[1:].mean() < 0.7:
            return SomeColumns(objective, moments, objective.free[1:])
    elif isinstance(rows, MemoryRows) and objective.l2 and not objective.l1 and _is_wide(rows):
        X = measured_from(objective.origin, rows.X)
        if (L := _short_rows(X, rows.weight.max() / objective.l2)) is not None:
            return SpanOfRows(objective, moments, X, L)
    return Space(objective, moments)


def _is_wide(rows: MemoryRows) -> bool:
    """Whether two thirds of the columns would go, and they are not few already."""
    return rows.n_features > FEW_COLUMNS / 2 and rows.n_rows <= min(MOST_ROWS, rows.n_features / 3)


class SomeColumns(Space):
    """The chosen columns alone. The others have no weight."""

    def __init__(self, objective: Objective, moments: Moments, chosen: Array) -> None:
        rows: Any = objective.rows
        used = np.flatnonzero(chosen)
        self.kept, self.width = np.append(0, 1 + used), len(objective.free)
        origin = None if objective.origin is None else objective.origin[used]
        rows, free = replace(rows, X=kernel_ready(rows.X[:, used])), objective.free[self.kept]
        self.objective = replace(objective, rows=rows, free=free, origin=origin)
        self.moments = Moments(moments.weight, moments.mean[used], moments.squares[used])

    def enter(self, theta: Floats) -> Floats:
        return theta.take(self.kept, axis=1)

    def leave(self, theta: Floats) -> Floats:
        whole = np.zeros((len(theta), self.width))
        whole[:, self.kept] = theta
        return whole


class SpanOfRows(Space):
    """The rows of L in place of those of X."""

    def __init__(self, objective: Objective, moments: Moments, X: Floats, L: Floats) -> None:
        rows: Any = objective.rows
        self.X, self.L, self.free = X, L, objective.free
        free = np.append(objective.free[0], np.ones(len(L), bool))
        self.objective = replace(objective, rows=replace(rows, X=L), free=free, origin=None)
        mean = rows.weight @ L / moments.weight
        self.moments = Moments(moments.weight, mean, rows.weight @ (L - mean) ** 2)

    def enter(self, theta: Floats) -> Floats:
        v = linalg.solve_triangular(self.L, self.X @ theta[:, 1:].T, lower=True)
        return np.column_stack([theta[:, 0], v.T])

    def leave(self, theta: Floats) -> Floats:
        shares = linalg.solve_triangular(self.L.T, theta[:, 1:].T, check_finite=False)
        return np.column_stack([theta[:, 0], shares.T @ self.X * self.free[1:]])

    def follow(self, rounds: Iterator[Round]) -> Iterator[Round]:
        """Reading X takes longer than a round, so several rounds leave together."""
        while some := list(islice(rounds, 10)):
            thetas = np.split(self.leave(np.vstack([one.theta for one in some])), len(some))
            yield from (one._replace(theta=theta) for one, theta in zip(some, thetas, strict=True))


@np.errstate(over="ignore", invalid="ignore")
def _short_rows(X: Floats, strength: float) -> Floats | None:
    """L; or None if the rounding of the products would show, given the largest weight / l2."""
    products = column_products(X.T)
    lengths = products.diagonal()
    if not strength * lengths.max() * DAMPING < 1e-5:  # about the most that a score is disturbed
        return None
    np.fill_diagonal(products, lengths + DAMPING * (lengths + 1e-3 * lengths.mean()))
    upper, failed = linalg.lapack.dpotrf(products.T, overwrite_a=True)
    return None if failed else upper.T
