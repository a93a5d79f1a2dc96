"""Steps under an L1 penalty, l1 Σ |w|, whose corner at zero holds many weights at exactly zero.

A weight leaves zero only if the rest of the cost pulls on it by more than l1. With the whole
Hessian at hand, each step goes to the exact bottom of the quadratic bowl plus the penalty.
Otherwise L-BFGS runs on the weights that are not held, and stops any of them that reaches zero.

Sources: Lee, Sun and Saunders, "Proximal Newton-type methods for minimizing composite functions"
(2014); Andrew and Gao, "Scalable training of L1-regularized log-linear models" (2007).
"""

from collections import deque

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.core.hessian import DAMPING
from plainlearn.core.kernels import kernel
from plainlearn.core.objective import Point
from plainlearn.core.quasi_newton.curvature import Divide, factorise
from plainlearn.core.quasi_newton.steps import (
    MAX_TRIALS,
    Evaluate,
    Lesson,
    QuasiNewton,
    Step,
    fell_enough,
)


def net_pull(theta: Floats, gradient: Floats, l1: Floats) -> Floats:
    """The gradient of the whole cost; at zero, whatever is left after the penalty resists."""
    return gradient + np.where(theta == 0, -np.clip(gradient, -l1, l1), l1 * np.sign(theta))


class OrthantWise(QuasiNewton):
    """L-BFGS within one pattern of signs, where |w| is as smooth as w."""

    def __init__(self, divide: Divide, lessons: deque[Lesson], l1: Floats) -> None:
        super().__init__(divide, lessons)
        self.l1 = l1

    def propose(self, point: Point) -> Step:
        pull = net_pull(point.theta, point.gradient, self.l1)
        moving = np.flatnonzero((point.theta != 0) | (pull != 0))
        # The same L-BFGS in the smaller space of the weights that are not held.
        within = QuasiNewton(
            lambda part: self.divide(_spread(part, moving, pull)).take(moving), deque()
        )
        for moved, turned, _ in self.lessons:
            within.learn(moved.take(moving), turned.take(moving))
        step = within.propose(point._replace(gradient=pull.take(moving)))
        direction = _spread(step.direction, moving, pull)
        direction[(point.theta == 0) & (direction * pull > 0) & (self.l1 > 0)] = 0
        return Step(direction, -float(np.vdot(pull, direction)))

    def _search(self, point: Point, step: Step, evaluate: Evaluate) -> Point | None:
        signs = np.sign(point.theta) * (self.l1 > 0)
        return backtrack(point, step, lambda theta: evaluate(np.where(theta * signs < 0, 0, theta)))


def _spread(values: Floats, positions: Floats, like: Floats) -> Floats:
    whole = np.zeros(like.shape)
    whole.put(positions, values)
    return whole


class ProximalNewton:
    """Newton's method, with the penalty kept whole beside the quadratic bowl."""

    def __init__(self, hessian: Floats, l1: Floats) -> None:
        diagonal = hessian.diagonal()
        np.fill_diagonal(hessian, diagonal + DAMPING * np.where(diagonal > 0, diagonal, 1))
        self.hessian, self.l1 = hessian, l1

    def propose(self, point: Point) -> Step:
        bottom = self.bottom(point.theta.flatten(), point.gradient.flatten())
        return step_to(bottom.reshape(point.theta.shape), point, self.l1)

    def take(self, point: Point, step: Step, evaluate: Evaluate) -> Point | None:
        return backtrack(point, step, evaluate)

    def bottom(self, theta: Floats, gradient: Floats) -> Floats:
        """Coordinate descent finds which weights are zero, and one solve settles the others."""
        prices = l1 = self.l1.ravel()
        for _ in range(100):
            _sweep_coordinates(self.hessian, prices, theta, gradient, 10)
            has_hit_zero = self._solve(theta, gradient)
            is_held = (theta == 0) & (l1 > 0)
            if not has_hit_zero and np.all((np.abs(gradient) <= l1 * (1 + 1e-9))[is_held]):
                break
            # Until a solve goes the whole way, no weight may leave zero, or they would zigzag.
            prices = np.where(is_held, np.inf, l1) if has_hit_zero else l1
        return theta

    def _solve(self, theta: Floats, gradient: Floats) -> bool:
        """Newton's step for the weights in use. It ends early, and says so, if one hits zero."""
        moving = np.flatnonzero((theta != 0) | (self.l1.ravel() == 0))
        if not len(moving):
            return False
        rows, weights, l1 = self.hessian[moving], theta[moving], self.l1.take(moving)
        step = -factorise(rows.take(moving, axis=1))(gradient[moving] + l1 * np.sign(weights))
        crosses = (weights * (weights + step) < 0) & (l1 > 0)
        room = np.divide(-weights, step, out=np.ones(len(step)), where=crosses)
        step *= room.min()
        theta[moving] = np.where(crosses & (room == room.min()), 0, weights + step)
        gradient += step @ rows
        return bool(crosses.any())


def step_to(bottom: Floats, point: Point, l1: Floats) -> Step:
    """The step to ``bottom``. Its promise counts the change in the penalty exactly."""
    direction = bottom - point.theta
    change = point.gradient * direction + l1 * (np.abs(bottom) - np.abs(point.theta))
    return Step(direction, -float(change.sum()))


def backtrack(point: Point, step: Step, evaluate: Evaluate) -> Point | None:
    """Halve the step until it keeps enough of its promise; None if it never does."""
    for distance in 0.5 ** np.arange(MAX_TRIALS):
        reached = evaluate(point.theta + distance * step.direction)
        if fell_enough(point, reached, distance * step.promise):
            return reached
    return None


@kernel(inline=True)
def best_weight(weight: float, slope: float, bend: float, l1: float) -> float:
    """The bottom of a parabola plus l1 |w|: its own bottom, moved towards zero but never past."""
    unpenalised = weight - slope / bend
    size = max(abs(unpenalised) - l1 / bend, 0.0)
    return size if unpenalised >= 0 or size == 0 else -size


@kernel
def _sweep_coordinates(
    hessian: Floats, l1: Floats, theta: Floats, gradient: Floats, n_sweeps: int
) -> None:
    """Move each parameter in turn to its best value, keeping the bowl's gradient up to date."""
    for _ in range(n_sweeps):
        for j in range(len(theta)):
            best = best_weight(theta[j], gradient[j], hessian[j, j], l1[j])
            change, theta[j] = best - theta[j], best
            if change != 0:
                for k in range(len(theta)):
                    gradient[k] += change * hessian[j, k]
