"""One epoch of gradient descent, and how to tell that it has settled or is running away.

``Textbook`` steps by the user's rate, and does nothing else. ``Standardised`` takes the same steps
on standardised columns (see ``scaled_view.py``), where a safe rate is easy to find. The descents
in ``automatic_rate.py`` start from that rate, and adapt it.
"""

from functools import cached_property

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.core.objective import Point
from plainlearn.linear.batches import MiniBatches
from plainlearn.linear.descent_plan import SQUARED, Plan
from plainlearn.linear.scaled_view import ScaledView, sharpest_bend, standardised, unscaled

WINDOW = 5  # epochs over which a noisy cost must hold still


class Textbook:
    """θ ← θ - rate · gradient"""

    def __init__(self, plan: Plan, rate: float, n_steps: int) -> None:
        self.plan, self.rate, self.n_steps = plan, rate, n_steps
        self.costs: list[float] = []

    def epoch(self, point: Point) -> Point:
        """Visit every row once."""
        self.costs = self.costs or [point.cost]
        point = self._advance(point)
        self.costs.append(point.cost)
        self.n_steps += 1 if self.plan.batch_size is None else self._batches.count
        return point

    def _advance(self, point: Point) -> Point:
        return self.plan.at(self._descend(point))

    def _descend(self, point: Point) -> Floats:
        if self.plan.batch_size is not None:
            return self._batches.visit(point.theta, self.rate, self.n_steps, self._fade())
        rate = self.rate / (1 + self.plan.decay * self.n_steps)
        return point.theta - rate * self._uphill(point.gradient / self.plan.weight)

    def _uphill(self, gradient: Floats) -> Floats:
        return gradient

    def _fade(self) -> float:
        return 0.0

    @cached_property
    def _batches(self) -> MiniBatches:
        return MiniBatches(self.plan, None)

    @cached_property
    def _standard(self) -> ScaledView:
        plan = self.plan
        penalty_bend, keep_zeros = plan.shrink / plan.loss.bend, plan.batch_size is not None
        return standardised(plan.objective, plan.moments, penalty_bend, keep_zeros=keep_zeros)

    def safe_rate(self) -> float:
        """A rate at which no step overshoots."""
        return self._safe_rate(unscaled(self.plan.objective.rows.n_features), n_passes=50)

    def _safe_rate(self, view: ScaledView, n_passes: int) -> float:
        plan = self.plan
        bend = 0.0  # no average of rows bends more sharply than the longest one alone
        if plan.batch_size != 1:
            bend = sharpest_bend(plan.objective, view, plan.weight, n_passes)
        if plan.batch_size is not None:
            bend += self._batches.sharpest_bend
        return 1 / (plan.loss.bend * bend + plan.shrink * view.unit.max() ** 2 or 1)

    def has_settled(self, point: Point, tol: float) -> bool:
        """Whether the cost is as low as it will get, to within ``tol``."""
        size = point.cost + 1e-3 * self.costs[0]  # a cost that tends to zero must settle too
        if self.plan.is_noisy:
            return len(self.costs) > WINDOW and np.ptp(self.costs[-WINDOW - 1 :]) <= tol * size
        # The fall in cost that a standardised step would promise: unlike the last fall itself,
        # it is not small merely because the rate is.
        pull = self._standard.gradient(point.gradient)
        return bool(np.vdot(pull, pull) / (self.plan.loss.bend * self.plan.weight) <= tol**2 * size)

    def successor(self) -> "Textbook | None":
        """The descent that takes over once this one has settled, if any."""
        return None

    def is_unfinished(self, point: Point, tol: float) -> bool:
        """Whether more epochs would help. A noisy cost that only jitters would not gain."""
        if self.plan.is_noisy and min(self.costs) > (1 - tol) * min(
            self.costs[:-WINDOW] or [np.inf]
        ):
            return False
        return not self.has_settled(point, tol)

    def has_diverged(self, baseline: float, is_last: bool, is_whole: bool) -> bool:
        """Whether the cost is growing without bound. ``baseline`` is the cost of doing nothing.

        ``is_whole`` says that later epochs would see the same rows.
        """
        plan, (before, cost) = self.plan, self.costs[-2:]
        rate = self.rate / (1 + plan.decay * self.n_steps)
        if not np.isfinite(cost):
            return True
        if not (plan.loss.can_run_away or rate * plan.shrink > 2) or (plan.decay and not is_last):
            return False
        # In a fixed bowl, a step that overshoots by more than it gains does so every time.
        is_bowl = plan.loss.code == SQUARED and not plan.is_noisy and is_whole and not plan.decay
        if is_bowl and cost > before * (1 + 1e-9) + 1e-12 * baseline:
            return True
        return cost > baseline * (100 if is_last and is_whole else 1e8)


class Standardised(Textbook):
    """Textbook steps on standardised columns, at a share of the safe rate."""

    def __init__(self, plan: Plan, share: float, n_steps: int) -> None:
        super().__init__(plan, 0.0, n_steps)
        self.rate = share * self._safe_rate(self._standard, n_passes=10)

    def _uphill(self, gradient: Floats) -> Floats:
        return self._standard.leave(self._standard.gradient(gradient))

    @cached_property
    def _batches(self) -> MiniBatches:
        return MiniBatches(self.plan, self._standard)

    def has_diverged(self, baseline: float, is_last: bool, is_whole: bool) -> bool:
        return not np.isfinite(self.costs[-1])
