"""One step down a smooth convex cost: which way, and how far.

Newton's direction is -H⁻¹g, for gradient g and Hessian H. When H is only approximate, or was
measured some steps ago, L-BFGS corrects it from how the gradient really changed over the last
few steps. A line search then tries the whole step, and shortens or stretches it if need be.

Source: Nocedal and Wright, "Numerical Optimization" (2006), chapters 3 and 7.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from plainlearn.core.arrays import Floats
from plainlearn.core.newton import ROUNDING
from plainlearn.core.objective import Point
from plainlearn.core.quasi_newton.curvature import Divide

Evaluate = Callable[[Floats], Point]

MAX_TRIALS = 40
ENOUGH = 1e-4  # the share of the promised fall in cost that a step must deliver


class Step(NamedTuple):
    """A change of parameters, and the fall in cost that the slope promises for it."""

    direction: Floats
    promise: float


class Lesson(NamedTuple):
    """A past step, how the gradient changed over it, and their product."""

    moved: Floats
    turned: Floats
    product: float


class QuasiNewton:
    """Steps by a measured curvature, corrected by L-BFGS."""

    def __init__(self, divide: Divide, lessons: deque[Lesson]) -> None:
        self.divide, self.lessons = divide, lessons

    def propose(self, point: Point) -> Step:
        """The step to the bottom of the bowl that best matches what is known of the cost."""
        direction = -self._divide_by_corrected(point.gradient)
        return Step(direction, -float(np.vdot(point.gradient, direction)))

    def take(self, point: Point, step: Step, evaluate: Evaluate) -> Point | None:
        """The next point, or None if rounding hides any way down."""
        reached = self._search(point, step, evaluate)
        if reached is not None:
            self.learn(reached.theta - point.theta, reached.gradient - point.gradient)
        return reached

    def learn(self, moved: Floats, turned: Floats) -> None:
        """Remember how the gradient turned over a move, if the cost did bend along it."""
        if (product := float(np.vdot(moved, turned))) > 0:
            self.lessons.append(Lesson(moved, turned, product))

    def _divide_by_corrected(self, gradient: Floats) -> Floats:
        """The two-loop recursion: use the lessons where they apply, and ``divide`` for the rest."""
        if not self.lessons:
            return self.divide(gradient)
        rest, shares = gradient.copy(), []
        for moved, turned, product in reversed(self.lessons):
            shares.append(np.vdot(moved, rest) / product)
            daxpy(turned.ravel(), rest.ravel(), a=-shares[-1])  # rest += a · turned, with no copy
        _, turned, product = self.lessons[-1]
        rest *= product / np.vdot(turned, self.divide(turned))
        step = np.ascontiguousarray(self.divide(rest))
        for moved, turned, product in self.lessons:
            daxpy(moved.ravel(), step.ravel(), a=shares.pop() - np.vdot(turned, step) / product)
        return step

    def _search(self, point: Point, step: Step, evaluate: Evaluate) -> Point | None:
        """Find a distance at which the cost has fallen and its slope has eased (Wolfe's rule)."""
        short, long = _Trial(0.0, point.cost, -step.promise), None
        distance, best = 1.0, None
        for _ in range(MAX_TRIALS):
            reached = evaluate(point.theta + distance * step.direction)
            trial = _Trial(distance, reached.cost, float(np.vdot(reached.gradient, step.direction)))
            if not fell_enough(point, reached, distance * step.promise):
                long = trial
            elif trial.slope < -0.9 * step.promise:
                short, best = trial, reached
            else:
                return reached
            distance = 4 * distance if long is None else _between(short, long)
        return best


def fell_enough(before: Point, after: Point, promise: float) -> bool:
    """Armijo's rule, with room for rounding. A cost of NaN fails it."""
    return after.cost <= before.cost * (1 + ROUNDING) - ENOUGH * promise


class _Trial(NamedTuple):
    distance: float
    cost: float
    slope: float


def _between(short: _Trial, long: _Trial) -> float:
    """Guess at the bottom, both as if the cost were a parabola and as if it were a V."""
    gap, turn = long.distance - short.distance, long.slope - short.slope
    if not 0 < turn * gap < np.inf or not np.isfinite(long.cost):
        return short.distance + 0.1 * gap
    parabola = -short.slope / turn
    corner = (long.slope * gap - (long.cost - short.cost)) / (turn * gap)
    # After one guess has fallen short, do not creep.
    share = max(parabola, corner) if short.distance else min(parabola, corner)
    return short.distance + gap * min(max(share, 0.1 if short.distance else 1e-4), 0.9)
