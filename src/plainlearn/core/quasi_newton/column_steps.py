"""Newton's steps under an L1 penalty, when there are too many columns for a Hessian.

Most weights are zero and will stay so. Each step therefore looks only at a *working set*: the
columns in use, and as many again of those that are pulled on hardest. On these it finds the
bottom of the quadratic bowl plus the penalty, one weight at a time.

The bowl's Hessian is ZᵀZ, where Z holds each row times the root of its bend h. It is not formed:
keeping the vector Z · step up to date gives any weight's slope from its own column alone.

Source: Yuan, Ho and Lin, "An improved GLMNET for L1-regularized logistic regression" (2012).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix
from plainlearn.core.hessian import DAMPING
from plainlearn.core.kernels import kernel
from plainlearn.core.moments import Moments
from plainlearn.core.objective import Objective, Point, measured_from
from plainlearn.core.quasi_newton.l1_steps import ProximalNewton, backtrack, best_weight, step_to
from plainlearn.core.quasi_newton.steps import Evaluate, Step
from plainlearn.core.row_access import add_row, dot_row, kernel_rows, shuffle, squared_norms

SETTLED = 0.003  # sweeps end when one adds less than this share to what they have gained
MAX_SWEEPS = 500
MAX_SOLVED = 2048  # weights, for which a Hessian is formed after all if sweeps are slow


class Columns:
    """The columns of rows in memory, held ready to be picked."""

    def __init__(self, objective: Objective, moments: Moments) -> None:
        rows: Any = objective.rows
        X = measured_from(objective.origin, rows.X)
        self.objective, self.columns = objective, X.T.tocsr() if sparse.issparse(X) else X.T
        self.weight, self.spread = rows.weight, np.sqrt(moments.variance) + 1e-300
        self.caution = 0.0  # follows the share of the cost that the last step took off

    def working_set(self, point: Point) -> Ints:
        """The columns in use, and those that most deserve to be."""
        is_used, excess = point.theta[0, 1:] != 0, np.abs(point.gradient[0, 1:]) - self.objective.l1
        used, pulled = np.flatnonzero(is_used), np.flatnonzero(~is_used & (excess > 0))
        room = max(100, len(used), self.columns.shape[1] // 10)
        if len(pulled) > room:
            pulled = pulled[np.argpartition(-excess[pulled] / self.spread[pulled], room)[:room]]
        return np.union1d(used, pulled)

    def scaled(self, chosen: Ints, factors: Floats) -> Matrix:
        """The chosen columns, each as a row, times a factor for each of their values."""
        Z = self.columns[chosen]
        if sparse.issparse(Z):
            Z.data *= factors.take(Z.indices)
            return Z
        return np.multiply(Z, factors, order="C")


class _Bowl(NamedTuple):
    """The cost near a point, in the working set, if the intercept always takes its best value.

    That is as if each column were centred, so its Hessian is ZᵀZ - overlap · overlapᵀ + ridge.
    """

    slope: Floats
    bend: Floats
    overlap: Floats  # of each column with the intercept's
    ridge: Floats
    l1: float


class _Walk(NamedTuple):
    """The way from ``start`` to ``weights``, and its products with Z and with the overlaps."""

    start: Floats
    weights: Floats
    order: Ints
    moved: Floats
    drift: Floats


class ColumnNewton:
    """Steps for one output, from the bend h of every row."""

    def __init__(self, columns: Columns, h: Floats) -> None:
        self.columns, self.h = columns, h

    def propose(self, point: Point) -> Step:
        objective, chosen = self.columns.objective, self.columns.working_set(point)
        # While rows still move far, one that hardly bends now may do so soon.
        weight, usual = self.columns.weight, self.h.sum() / self.columns.weight.sum() or 1
        root = np.sqrt(self.h + (self.columns.caution + DAMPING) * usual * weight)
        Z, length = self.columns.scaled(chosen, root), np.linalg.norm(root)
        overlap = Z @ root / length * objective.free[0]
        intercept_slope = point.gradient[0, 0] / length
        norms = squared_norms(Z)
        ridge = objective.l2 + DAMPING * norms + 1e-300
        slope = point.gradient[0, 1 + chosen] - overlap * intercept_slope
        bowl = _Bowl(slope, norms - overlap**2 + ridge, overlap, ridge, objective.l1)

        start, bottom = point.theta[0, 1 + chosen], point.theta.copy()
        bottom[0, 1 + chosen] = weights = _bottom(Z, bowl, start)
        bottom[0, 0] -= (intercept_slope + overlap @ (weights - start)) / length
        return step_to(bottom, point, objective.l1 * (np.arange(bottom.size) > 0))

    def take(self, point: Point, step: Step, evaluate: Evaluate) -> Point | None:
        if reached := backtrack(point, step, evaluate):
            self.columns.caution = 0.2 * max(0.0, 1 - reached.cost / point.cost)
        return reached


def _bottom(Z: Matrix, bowl: _Bowl, start: Floats) -> Floats:
    """Sweep for about as long as an exact solution would take. If that is not enough, solve."""
    weights, size = start.copy(), len(start)
    n_sweeps = min(MAX_SWEEPS, 30 + size // 10 + size**3 // (10 * Z.size + 1))
    walk = _Walk(start, weights, np.arange(size), np.zeros(Z.shape[1]), np.zeros(1))
    if _sweep_columns(kernel_rows(Z), bowl, walk, n_sweeps) or size > MAX_SOLVED:
        return weights
    hessian = (Z @ Z.T).toarray() if sparse.issparse(Z) else Z @ Z.T
    hessian -= np.outer(bowl.overlap, bowl.overlap)
    np.fill_diagonal(hessian, bowl.bend)
    solver = ProximalNewton(hessian, np.full(size, bowl.l1))
    return solver.bottom(weights, bowl.slope + hessian @ (weights - start))


@kernel(borrows=True)
def _sweep_columns(Z: Any, bowl: _Bowl, walk: _Walk, n_sweeps: int) -> bool:
    """Visit every weight, again and again, and say whether they settled.

    A few near copies of one another take the longest, so the busiest weights get extra visits.
    """
    gained, usual, size = 0.0, np.inf, len(walk.order)
    state: Any = np.int64(1)
    for _ in range(n_sweeps):
        state = shuffle(walk.order, state)
        gain, n_visits, n_busy = 0.0, 0, size
        while n_busy and n_visits < 2 * size:
            n_visits += n_busy
            more, n_busy = _visit(Z, bowl, walk, n_busy, usual)
            gain += more
        gained, usual = gained + gain, gain / max(n_visits, 1)
        if gain <= SETTLED * gained:
            return True
    return False


@kernel(borrows=True)
def _visit(Z: Any, bowl: _Bowl, walk: _Walk, count: int, usual: float) -> tuple[float, int]:
    """Move the first ``count`` weights in the order to their best values, one after another.

    Returns the gain, and how many gained more than ``usual``. Those now lead the order.
    """
    start, weights, order, moved, drift = walk
    total, n_busy = 0.0, 0
    for at in range(count):
        j = order[at]
        slope = bowl.slope[j] + dot_row(Z, j, moved) - bowl.overlap[j] * drift[0]
        slope += bowl.ridge[j] * (weights[j] - start[j])
        best = best_weight(weights[j], slope, bowl.bend[j], bowl.l1)
        change, weights[j] = best - weights[j], best
        if change != 0:
            add_row(Z, j, change, moved)
            drift[0] += change * bowl.overlap[j]
        gain = bowl.bend[j] * change**2
        total += gain
        if gain > usual:
            order[at], order[n_busy], n_busy = order[n_busy], j, n_busy + 1
    return total, n_busy
