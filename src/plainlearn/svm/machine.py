"""One two-class machine in training: SMO on a working set of rows at a time.

Plain SMO reads the whole data set at each step, to update every slope for two changed rows, and
so waits on memory. Instead, each round

    1. picks a working set: the rows on the margin, and those that most want to change;
    2. computes their kernel matrix, and runs SMO on it alone;
    3. updates all other slopes in one blocked, threaded pass over the rows that changed.

The stopping rule is always checked on all rows, so the answer is that of plain SMO. The working
set's matrix is the only kernel cache there is. If SMO crawls, as it does on unscaled columns, the
problem is handed to Newton's method in ``interior.py``.

Joachims, "Making large-scale SVM learning practical", 1999; Wen and others, "ThunderSVM", 2018.
"""

from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints
from plainlearn.svm.interior import InteriorPoint, square_root
from plainlearn.svm.points import Points
from plainlearn.svm.similarity import kernel_matrix, weighted_sums
from plainlearn.svm.smo import Dual, review, take_steps

_WHOLE_ROWS = 1200  # a problem this small is its own first working set
_NEWCOMERS = 512  # how many rows a round may invite to rise, and as many to fall
_LOOSENESS = 0.05  # a round narrows the gap to this share: more is wasted while others are far off
_MAX_WORKING_ROWS = 4096
_MAX_NEWTON_SIZE = 2000
_MAX_STEPS = 10_000_000
_TINY_ROUND = 1e6  # so few multiplications that Python takes most of the time
_SHORT_ROUND = 1e10  # multiplications that one thread gets through in a fraction of a second
_LARGEST_KERNEL = 1e100
_EPSILON = float(np.finfo(np.float64).eps)


class Problem(NamedTuple):
    """What all the machines of one fit share."""

    points: Points
    costs: Floats  # C times the row's weight
    tol: float
    cache_values: float
    max_iter: int

    @property
    def max_working_rows(self) -> int:
        return int(min(max(self.cache_values**0.5, 16), _MAX_WORKING_ROWS))


class Machine:
    """Separates the ``positive`` rows from the ``negative``.

    Call ``improve`` until ``done``, and ``rescue`` whenever it ``is_stuck``.
    """

    def __init__(self, problem: Problem, positive: Ints, negative: Ints) -> None:
        self.problem, self.n_positive = problem, len(positive)
        self.rows = np.concatenate([positive, negative])
        self.signs = np.ones(len(self.rows))
        self.signs[len(positive) :] = -1
        bound = self.signs * problem.costs[self.rows]
        beta = np.zeros(len(self.rows))
        self.dual = Dual(beta, self.signs.copy(), np.minimum(bound, 0), np.maximum(bound, 0))
        self.steps, self.loss, self._gap, self._largest_kernel = 0, 0.0, 2.0, 0.0
        self._max_steps = problem.max_iter
        if problem.max_iter < 0:
            self._max_steps = max(_MAX_STEPS, 100 * len(self.rows))

        # With a class of no weight there is nothing to solve, and the other class always wins.
        self.converged = not (len(positive) and len(negative))
        self.done = self.converged or self._max_steps == 0
        self.intercept = float(len(positive) > 0) - float(len(negative) > 0)
        self.is_stuck = self._was_rescued = False
        self._weights: Floats | None = None

    def improve(self) -> None:
        """One round of SMO, short enough for Ctrl-C to be heard."""
        beta = self.dual.beta
        before = beta.copy()
        working = self._working_set()
        if len(working) == len(beta):
            self._optimise(self.rows, self.dual, self.problem.tol)
        else:
            part = Dual(*(values[working] for values in self.dual))
            tol = max(self.problem.tol / 2, _LOOSENESS * self._gap)
            self._optimise(self.rows[working], part, tol)
            beta[working], self.dual.slope[working] = part.beta, part.slope
            self._move_slopes(np.delete(np.arange(len(beta)), working), beta - before)
        self._review()

        # Huge kernel values that cancel leave only rounding in the slopes, whatever the gap says.
        rounding = _EPSILON * self._largest_kernel * (beta @ beta) ** 0.5
        is_at_rest = self._gap < self.problem.tol or np.array_equal(beta, before)
        self.converged = self._gap < self.problem.tol and rounding < max(self.problem.tol, 1e-6)
        self.done = is_at_rest or self.steps >= self._max_steps
        if not (self.converged or self._was_rescued):
            self.is_stuck = is_at_rest or self._patience() < self.steps < self._max_steps

    def rescue(self) -> None:
        """SMO is getting nowhere. Try Newton's method; if that fails, SMO goes on where it was."""
        self.is_stuck, self._was_rescued = False, True
        costs = self.problem.costs[self.rows]
        if np.isinf(costs).any() or (features := self._features()) is None:
            return
        newton = InteriorPoint(features, self.signs, costs)
        while not newton.done and self.steps < self._max_steps:
            newton.step()
            self.steps += 1
        self.done = self.steps >= self._max_steps
        if not newton.converged:
            return
        self.dual.beta[:], self.dual.slope[:] = newton.beta(), self.signs
        if self._has_few_weights:  # Σ β z cancels badly in large units, so keep w itself
            self._weights, self.intercept = newton.weights[:-1], newton.weights[-1]
            self.loss, self.converged, self.done = -newton.objective, True, True
        else:  # Z was only as good as rounding allows, so SMO has the last word
            self._move_slopes(np.arange(len(self.rows)), self.dual.beta)
            self._review()

    def weights(self) -> Floats:
        """w, for the linear kernel."""
        if self._weights is not None:
            return self._weights
        support = np.flatnonzero(self.dual.beta)
        return self.problem.points.combine(self.rows[support], self.dual.beta[support])

    def _working_set(self) -> Ints:
        beta, slope, lower, upper = self.dual
        limit = self.problem.max_working_rows
        if self.steps == 0 and len(beta) <= min(_WHOLE_ROWS, limit):
            return np.arange(len(beta))
        may_rise, may_fall = beta < upper, beta > lower
        wish = slope - self.intercept  # positive for a row that would gain by rising
        on_margin = np.flatnonzero(may_rise & may_fall)
        chosen = np.zeros(len(beta), bool)
        chosen[on_margin[_largest(np.abs(wish[on_margin]), 3 * limit // 4)]] = True
        n_kept = int(np.count_nonzero(chosen))
        # Texts are all far apart, so once an eighth lie on a curved margin, most will join them.
        is_curved = self.problem.points.kernel.name != "linear"
        if is_curved and self.problem.points.is_sparse and len(beta) <= min(limit, 8 * n_kept):
            return np.arange(len(beta))
        room = min(max(_NEWCOMERS, 2 * n_kept // 5), (limit - n_kept) // 2)

        for may_move, eagerness in (may_rise, wish), (may_fall, -wish):
            eager = np.flatnonzero(may_move & ~chosen & (eagerness > -_LOOSENESS * self._gap))
            # The most eager rows tend to be neighbours that all want the same, so take only a
            # few of them, and an even sample of the rest.
            few = max(room // 8, 1)
            chosen[eager[_largest(eagerness[eager], few)]] = True
            stride = len(eager) // (room - few) + 1
            chosen[eager[self.steps % stride :: stride]] = True
        # The two rows that make the gap are always in, so that every round gains something.
        chosen[np.where(may_rise, slope, -np.inf).argmax()] = True
        chosen[np.where(may_fall, slope, np.inf).argmin()] = True
        return np.flatnonzero(chosen)

    def _optimise(self, rows: Ints, dual: Dual, tol: float) -> None:
        matrix = kernel_matrix(self.problem.points, rows)
        largest = np.abs(matrix.diagonal()).max()
        if not largest < _LARGEST_KERNEL:
            raise ValueError("The kernel's values are too large to work with. Scale X down.")
        self._largest_kernel = max(self._largest_kernel, largest)
        budget = min(5000 + 10 * len(rows), self._max_steps - self.steps)
        self.steps += take_steps(matrix, dual, tol, budget)

    def _move_slopes(self, of: Ints, change: Floats) -> None:
        """Bring the slopes ``of`` some rows up to date with a change in β."""
        if len(moved := np.flatnonzero(change)):
            points, rows = self.problem.points, self.rows
            self.dual.slope[of] -= weighted_sums(points, rows[of], rows[moved], change[moved])

    def _review(self) -> None:
        objective, self._gap, self.intercept = review(self.dual, self.signs)
        self.loss = -objective
        if not abs(objective) < np.inf:
            raise ValueError("The coefficients overflowed. Scale X down, or lower C.")

    def _patience(self) -> float:
        """How many SMO steps take a good part of the time that Newton's method would."""
        n_rows = len(self.rows)
        width = self.problem.points.X.shape[1] if self._has_few_weights else n_rows
        # A Newton step costs rows x width², and an SMO step as many rows as are being worked on.
        return min(10_000 + n_rows * (1 + width**2 / (3 * min(n_rows, 2000))), _MAX_STEPS / 2)

    def _features(self) -> Floats | None:
        """Z with K = ZZᵀ, if it has few enough columns for Newton's method."""
        points, n_rows = self.problem.points, len(self.rows)
        if self._has_few_weights:
            return points.take(self.rows)
        if n_rows > min(_MAX_NEWTON_SIZE, self.problem.max_working_rows):
            return None
        return square_root(kernel_matrix(points, self.rows)[:, :n_rows])

    @property
    def _has_few_weights(self) -> bool:
        points = self.problem.points
        return points.kernel.name == "linear" and points.X.shape[1] <= _MAX_NEWTON_SIZE


def side_by_side(machines: list[Machine]) -> int:
    """How many machines may have a thread each. A machine that runs alone has all threads."""
    problem, n_rows = machines[0].problem, max(len(machine.rows) for machine in machines)
    working_rows = min(n_rows, problem.max_working_rows)
    work = n_rows * working_rows * (problem.points.values_per_row + 20)
    if work > _SHORT_ROUND or work < _TINY_ROUND:
        return 1  # Ctrl-C would wait too long; or threads would only queue for the interpreter
    return max(1, int(problem.cache_values / working_rows**2))


def _largest(values: Floats, count: int) -> Ints:
    """The positions of the ``count`` largest values, in no order."""
    if len(values) <= count:
        return np.arange(len(values))
    return np.argpartition(values, -count)[-count:]
