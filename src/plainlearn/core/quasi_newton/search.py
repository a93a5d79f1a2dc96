"""Newton's method for any linear model, paying for no more curvature than the problem needs.

Each round measures the curvature (see ``curvature.py``), then steps by it (see ``steps.py``) for
about as long as measuring took. Small problems thus get pure Newton steps. Large ones start on the
cheap diagonal, and climb a rung only when going on without it looks dearer.
Under an L1 penalty, a large problem steps by its columns instead (see ``column_steps.py``).
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.core.hessian import MARGIN
from plainlearn.core.moments import Moments
from plainlearn.core.newton import HIDDEN, PERFECT_FIT, Round, allowed_gap
from plainlearn.core.objective import Objective, Point
from plainlearn.core.quasi_newton.column_steps import ColumnNewton, Columns
from plainlearn.core.quasi_newton.curvature import (
    Bend,
    Curvature,
    Diagonal,
    PerOutput,
    PerRow,
    Softmax,
)
from plainlearn.core.quasi_newton.l1_steps import OrthantWise, ProximalNewton
from plainlearn.core.quasi_newton.steps import Lesson, QuasiNewton, Step
from plainlearn.core.rows import MemoryRows

Stepper = QuasiNewton | ProximalNewton | ColumnNewton

CHEAP = 8  # passes; a rung that costs no more is used from the start
ROUND_STEPS = 20  # the least that an approximate curvature is used for
STIFF = 1e9  # a column's squares over l2, beyond which one row may hide what the others want


class Search:
    """A search for the minimum of ``objective``, whose loss has the second derivative ``bend``.

    Several outputs are the classes of one softmax.
    """

    def __init__(self, objective: Objective, bend: Bend, moments: Moments, tol: float) -> None:
        self.objective, self.bend, self.moments, self.tol = objective, bend, moments, tol
        self.ladder = self._ladder()
        self.n_passes = 0
        cheap = [rung for rung in self.ladder if self._price(rung) <= CHEAP]
        self.curvature = cheap[-1]
        is_lasso = objective.l1 and objective.n_outputs == 1
        if is_lasso and not self.curvature.is_exact and isinstance(objective.rows, MemoryRows):
            self.curvature = PerRow(bend, 1, len(objective.free))

    def rounds(self, start: Floats | None = None) -> Iterator[Round]:
        """Search from ``start`` until the optimum, or until the caller stops asking."""
        objective = self.objective
        start = self._rehearse() if start is None else start
        theta = start * objective.free if objective.l1 else self._balanced(start.copy())
        point, is_optimal = self._evaluate(theta, measure=True), False
        lessons: deque[Lesson] = deque(maxlen=10)
        while not is_optimal:
            if point.extra is None or not isinstance(self.curvature, Diagonal):
                lessons.clear()  # they misled, or a fresh matrix knows better
            if point.extra is None:
                point = self._evaluate(point.theta, measure=True)
            point, is_optimal = self._round(point, self._stepper(point, lessons))
            yield Round(point.theta, point.cost, is_optimal)

    def _round(self, point: Point, stepper: Stepper) -> tuple[Point, bool]:
        """Step by the curvature measured at ``point``, for about as long as measuring took."""
        exact = self.curvature.is_exact
        least_steps = self._price(self.curvature)
        least_steps = least_steps if exact else max(least_steps, ROUND_STEPS)
        promises: list[float] = []
        while True:
            step = stepper.propose(point)
            if self._has_arrived(point, step):
                if promises and self._may_be_misled(point):
                    return point._replace(extra=None), False  # measure afresh, and ask again
                return point._replace(theta=point.theta + exact * step.direction), True
            # While each step gains two digits, the old curvature is as good as a new one.
            is_racing = least_steps > 0.3 and step.promise < 0.02 * min(promises, default=np.inf)
            promises.append(step.promise)
            is_last = len(promises) >= least_steps and not is_racing
            if is_last and not exact:
                self._climb(promises, goal=0.01 * allowed_gap(self.tol, point.cost))
            # The last step measures afresh, unless two sets of large matrices would then be held.
            measure = is_last and self._price(self.curvature) <= CHEAP
            reached = stepper.take(point, step, partial(self._evaluate, measure=measure))
            if reached is None:  # either rounding hides the way down, or the curvature misled
                return point._replace(extra=None), step.promise <= HIDDEN * point.cost
            if is_last or self._is_perfect(reached):
                return reached, self._is_perfect(reached)
            point = reached

    def _has_arrived(self, point: Point, step: Step) -> bool:
        allowed = allowed_gap(self.tol, point.cost)
        if step.promise <= (0.01 if isinstance(self.curvature, PerRow) else MARGIN) * allowed:
            return True
        if self.curvature.is_exact or self.objective.l1:
            return False  # further digits are cheap, or there is no proof
        return step.promise <= allowed and self._is_proven(point)

    def _is_proven(self, point: Point) -> bool:
        """The cost bends at least as much as its penalty, which limits how far it can fall."""
        pull, allowed = point.gradient[:, 1:], allowed_gap(self.tol, point.cost)
        return bool(np.vecdot(pull, pull).sum() <= 2 * np.min(self.objective.l2) * allowed)

    def _may_be_misled(self, point: Point) -> bool:
        """Whether an old curvature could still count a wild row that has since stopped bending."""
        is_stiff = self.moments.squares.max() > STIFF * np.min(self.objective.l2) > 0
        return is_stiff and not self.objective.l1 and not self._is_proven(point)

    def _is_perfect(self, point: Point) -> bool:
        """Without a penalty the cost may fall for ever; a softmax's soon drowns in rounding."""
        unpenalised = not (np.any(self.objective.l2) or self.objective.l1)
        is_tiny = point.cost <= PERFECT_FIT * self.moments.weight
        return is_tiny and (unpenalised or len(point.theta) > 1)

    def _evaluate(self, theta: Floats, measure: bool) -> Point:
        self.n_passes += 1
        if not measure:
            return self.objective.at(theta)
        return self.objective.at(theta, self.curvature.measure, self.curvature.block_rows())

    def _stepper(self, point: Point, lessons: deque[Lesson]) -> Stepper:
        objective, curvature = self.objective, self.curvature
        if not objective.l1:
            divide = curvature.inverse(point.extra, objective)
            return QuasiNewton(lambda gradient: self._balanced(divide(gradient)), lessons)
        if isinstance(curvature, PerRow):
            return ColumnNewton(self._columns, np.concatenate(point.extra))
        l1 = objective.zeros()
        l1[:, 1:] = objective.l1
        if curvature.is_exact and isinstance(curvature, PerOutput):
            return ProximalNewton(curvature.hessians(point.extra, objective)[0], l1)
        divide = curvature.inverse(point.extra, objective)
        return OrthantWise(lambda gradient: divide(gradient) * objective.free, lessons, l1)

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.objective, self.moments)

    def _balanced(self, theta: Floats) -> Floats:
        """A softmax ignores what all classes share, and an L2 penalty wants none of it.

        θ is changed in place.
        """
        theta *= self.objective.free
        if len(theta) > 1:
            theta -= theta.mean(axis=0)
        return theta

    def _ladder(self) -> list[Curvature]:
        shape, X = (self.objective.n_outputs, len(self.objective.free)), self.objective.sparse_X
        stored = np.inf if X is None else np.sqrt(np.mean(np.diff(X.indptr) ** 2.0))
        rungs: list[type[Curvature]] = [Diagonal, PerOutput]
        if shape[0] > 1:  # the inverse of a Hessian says little about the weights that L1 frees
            rungs = [Diagonal, Softmax] if self.objective.l1 else [*rungs, Softmax]
        ladder = [rung(self.bend, *shape, stored) for rung in rungs]
        return [
            replace(rung, dtype=np.float32) if self._can_halve(rung) else rung for rung in ladder
        ]

    def _can_halve(self, rung: Curvature) -> bool:
        """Large matrices that are only a guide may be held in float32, if their values fit it."""
        count, side = rung.matrices
        if count == 1 or count * side**2 < 1 << 20:
            return False
        sizes = np.append(self.moments.squares[self.objective.free[1:]], self.moments.weight)
        return bool(1e-8 < self.objective.l2 < 1e8 and sizes.min() > 1e-15 and sizes.max() < 1e20)

    def _climb(self, promises: list[float], goal: float) -> None:
        """Move up to a rung that would cost less than going on as this round has gone."""
        early, late = max(promises[:3]), min(promises[-3:])
        pace = max(np.log(early / late), 1e-9) / len(promises)
        steps_left = min(np.log(late / (goal + 1e-300)) / pace, 4 * self.n_passes)
        for rung in self.ladder[self.ladder.index(self.curvature) + 1 :]:
            if self._price(rung) <= max(steps_left, self.n_passes) / 2:
                self.curvature = rung

    def _price(self, curvature: Curvature) -> float:
        return curvature.price(self.objective.rows.n_rows)

    def _rehearse(self) -> Floats:
        """A place to start: the optimum of a small sample of many rows, or else zero.

        Newton's first steps only find the neighbourhood, for which a sample does as well.
        """
        objective, zeros = self.objective, self.objective.zeros()
        n_rows, n_sampled = objective.rows.n_rows, max(2000, 100 * zeros.size)
        if n_rows < 8 * n_sampled or not self.curvature.is_exact:
            return zeros
        chosen = np.random.default_rng(0).choice(n_rows, n_sampled, replace=False, shuffle=False)
        block = objective.rows.take(np.sort(chosen))
        if len(np.unique(block.y[block.weight > 0])) < len(objective.rows.classes):
            return zeros
        sample = MemoryRows(block.X, block.y, block.weight * (n_rows / n_sampled))
        # One imaginary row's worth of penalty tames columns that the sample has seen little of.
        l2 = objective.l2 + self.moments.variance * sample.weight.mean()
        rehearsal = Search(replace(objective, rows=sample, l2=l2), self.bend, self.moments, tol=3)
        rehearsal.curvature = self.curvature
        *_, last = islice(rehearsal.rounds(zeros), 20)
        return last.theta
