"""What ``learning_rate="auto"`` does. It steps as if the columns were standardised.

``Momentum``, on the full batch, steps by 1 / L, where L is how sharply the cost has lately bent.
It carries on a growing share of its last move, and drops that whenever the cost would rise.
``Rounding`` does the same for the hinge, whose corner it rounds off, less and less.
``Adaptive``, for small batches, speeds up while the way is clear and slows down when it is not.
Their noise ends by hiding the way down, so it leaves the last stretch to the full batch.

Sources: O'Donoghue and Candès, "Adaptive restart for accelerated gradient schemes" (2015);
Nesterov, "Smooth minimization of non-smooth functions" (2005); Kesten, "Accelerated
stochastic approximation" (1958).
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.core.losses import rounded_hinge_loss
from plainlearn.core.objective import Point, one_vs_all, positive_classes
from plainlearn.core.rows import Block
from plainlearn.linear.descent_plan import HINGE, SQUARED, Plan
from plainlearn.linear.epochs import WINDOW, Standardised, Textbook
from plainlearn.linear.scaled_view import ScaledView


def automatic(plan: Plan, n_steps: int) -> Textbook:
    """The descent that ``learning_rate="auto"`` stands for."""
    if plan.batch_size is not None:
        return Adaptive(plan, 1.0, n_steps)
    return (Rounding if plan.loss.code == HINGE else Momentum)(plan, 1.0, n_steps)


class Momentum(Standardised):
    """Nesterov's accelerated descent, which never lets the cost rise."""

    streak = 0
    landed: Any = 0.0  # where the last plain step ended

    def __init__(self, plan: Plan, share: float, n_steps: int) -> None:
        super().__init__(plan, share, n_steps)
        self.sure_rate = self.rate

    def _advance(self, point: Point) -> Point:
        while not self.is_stuck:
            landed = self._descend(point)
            carried = self.streak / (self.streak + 3) * (landed - self.landed)
            reached = self._evaluate(landed + carried)
            if reached.cost <= point.cost * (1 + 1e-14):
                self.streak, self.landed = self.streak + 1, landed
                self._follow_bend(reached.theta - point.theta, reached.gradient - point.gradient)
                return reached
            if self.streak == 0:  # even a plain step overshot
                self.rate /= 2
            self.streak = 0
        return point

    def _evaluate(self, theta: Floats) -> Point:
        return self.plan.objective.at(theta)

    def _follow_bend(self, moved: Floats, turned: Floats) -> None:
        """Rows that are plainly right no longer bend a classifier's cost, so the rate may grow."""
        if self.plan.loss.code == SQUARED:
            return
        scaled = self._standard.gradient(turned)
        product, square = np.vdot(moved, turned), np.vdot(scaled, scaled)
        allowed = self.plan.weight * product / square if min(product, square) > 0 else np.inf
        wanted = np.clip(allowed / 2, self.rate / 2, 1.1 * self.rate)
        self.rate = float(np.clip(wanted, min(self.rate, self.sure_rate), 1e12))

    @property
    def is_stuck(self) -> bool:
        """If steps far below the safe rate fail, it is rounding that hides the way down."""
        return self.rate < self.sure_rate / 256

    def has_settled(self, point: Point, tol: float) -> bool:
        return self.is_stuck or super().has_settled(point, tol)


class Rounding(Momentum):
    """Momentum on a hinge whose corner is rounded over a ``width``.

    At a true corner every direction can look uphill, far from the optimum. Rounding opens the way
    but moves the optimum, so the width shrinks whenever that error outweighs the recent progress.
    """

    width = 1.0
    error = np.inf  # how much the rounding may add to the least cost
    rounded: Any = None  # the latest point, on the rounded cost

    def _advance(self, point: Point) -> Point:
        if self.rounded is None:
            self.rounded = self._evaluate(point.theta)
            self.stage = [self.rounded.cost]  # the rounded costs at this width
        rounded = self.rounded = super()._advance(self.rounded)
        self.stage.append(rounded.cost)
        pulls, squares = self.width * rounded.extra
        self.error = pulls - squares
        progress = self.stage[len(self.stage) // 2] - rounded.cost
        if len(self.stage) > max(10, len(self.costs) / 5) and progress < 0.1 * self.error:
            self.width, self.sure_rate = self.width / 3, self.sure_rate / 3
            self.rate, self.rounded = max(self.rate / 3, self.sure_rate), None
        return rounded._replace(cost=rounded.cost + pulls - squares / 2)

    def _evaluate(self, theta: Floats) -> Point:
        objective = self.plan.objective
        positives = positive_classes(len(objective.rows.classes))
        loss = partial(one_vs_all, partial(rounded_hinge_loss, width=self.width), positives)
        return replace(objective, loss=loss).at(theta, _sum_pulls)

    def has_settled(self, point: Point, tol: float) -> bool:
        recent = self.costs[-max(2 * WINDOW, len(self.costs) // 3) :]
        return max(self.error, np.ptp(recent)) <= 10 * tol * (point.cost + 1e-3 * self.costs[0])

    def is_unfinished(self, point: Point, tol: float) -> bool:
        return not self.has_settled(point, tol)


def _sum_pulls(block: Block, scores: Floats, slopes: Floats) -> Floats:
    """Σ|slope| and Σ slope², from which the true hinge follows."""
    return np.array([(block.weight @ np.abs(slopes)).sum(), (block.weight @ slopes**2).sum()])


class Adaptive(Standardised):
    """Noisy steps. Their rate fades within each epoch, so that it ends on little noise.

    Two epochs that move the same way could have gone faster. One that undoes the last, or raises
    the cost, is mostly noise.
    """

    heading: Any = 0.0  # the direction of the last epoch's move

    @cached_property
    def _standard(self) -> ScaledView:
        """Rows are scaled to a length of 10 at most, or the intercept's 1 would hardly move."""
        view = super()._standard
        length = np.sqrt(self.plan.moments.variance @ view.unit**2)
        return view._replace(unit=view.unit / max(1, length / 10))

    def _advance(self, point: Point) -> Point:
        reached = super()._advance(point)
        while not reached.cost <= 2 * point.cost + 0.1 * self.costs[0] and self.rate > 0:
            self.rate /= 4
            reached = super()._advance(point)
        move = self._standard.enter(reached.theta - point.theta)
        before, self.heading = self.heading, move / (np.linalg.norm(move) or 1)
        agreement = np.sum(before * self.heading) if reached.cost < point.cost else -1
        self.rate *= min(max(4.0**agreement, 0.5), 1.5)
        return reached

    def _fade(self) -> float:
        """At a low rate the rows' noise cancels over an epoch, but only if they count alike."""
        return min(1.0, self.rate * self._batches.count * self.plan.loss.bend / 10)

    def has_settled(self, point: Point, tol: float) -> bool:
        return super().has_settled(point, max(tol, 1e-3))  # slower than this, momentum does better

    def successor(self) -> Textbook:
        whole = automatic(replace(self.plan, batch_size=None), self.n_steps)
        whole.costs = self.costs
        return whole
