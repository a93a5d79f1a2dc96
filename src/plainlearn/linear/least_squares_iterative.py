"""Least squares with too many columns to form XᵀX, which is then only multiplied by.

Hestenes and Stiefel, "Methods of conjugate gradients for solving linear systems" (1952).
"""

from copy import deepcopy
from typing import Any

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.kernels import kernel
from plainlearn.core.moments import measure
from plainlearn.linear.least_squares_direct import solve_tall
from plainlearn.linear.least_squares_problem import Details, Problem, Solution

_LOOSEST_TOL = 1e-9  # so that the answer does not depend on which solver the data's shape picks
_ROUNDING = 1e-13  # of a slope. A descent that followed it could run off along a flat direction
_EXTREME = 1e6  # a curvature this far from the usual: a column 1,000 times as long or short
_FEW_STEPS = 200  # about what a direct solve costs


def solve_by_conjugate_gradients(
    problem: Problem, alpha: float, tol: float, max_iter: int | None
) -> Solution:
    """Descend along directions that do not undo each other, for one target at a time."""
    coef, n_iter, has_converged = np.zeros((problem.n_targets, problem.n_features)), 1, True
    if problem.varies.any():
        descent = _Descent(problem, alpha, np.clip(tol, _ROUNDING, _LOOSEST_TOL))
        most_steps = max_iter or 10 * problem.n_features
        n_steps = max(descent.solve(w, target, most_steps) for target, w in enumerate(coef))
        n_iter, has_converged = int(np.clip(n_steps, 1, most_steps)), n_steps <= most_steps
    return Solution(coef.T, "sparse_cg", n_iter, has_converged)


class _Descent:
    """The slope is the length of the gradient, as it would be if all columns were equally long."""

    def __init__(self, problem: Problem, alpha: float, tol: float) -> None:
        self.problem, self.alpha, self.tol = problem, alpha, tol
        self.times_gram, squares = problem.times_gram(), problem.length[: problem.n_features] ** 2
        self.flatness = 1 / np.where(problem.varies, squares + alpha, np.inf)
        self.scale = self.flatness * _left_unscaled(problem, alpha)
        self.rounding = _ROUNDING * np.sqrt(self.flatness @ squares)

    def solve(self, w: Floats, target: int, most_steps: int) -> int:
        """Improve w in place, and count the steps: one over ``most_steps`` if it was cut short."""
        n_steps, slope = self._descend(w, target, most_steps, enough=0.0)
        # If one column explains nearly all of y, the slope falls long before the others are right.
        # Then go again from the residuals, until the usual term is within a hundred tolerances.
        terms = np.abs(w[self.problem.varies]) / np.sqrt(self.flatness[self.problem.varies])
        enough = 100 * self.tol * np.median(terms) * np.sqrt(len(terms))
        if slope > enough and n_steps < most_steps:
            n_steps += self._descend(w, target, most_steps - n_steps, enough)[0]
        return n_steps

    def _descend(self, w: Floats, target: int, most_steps: int, enough: float) -> tuple[int, float]:
        residuals = np.append(-w, np.arange(self.problem.n_targets) == target)  # y - Xw
        products, squares = self.problem.multiply(residuals[:, None])
        downhill = products[:, 0] - self.alpha * w
        direction = self.scale * downhill
        steepness = float(downhill @ direction)
        slope = float(np.sqrt(downhill @ (self.flatness * downhill)))
        enough = max(enough, self.tol * slope, self.rounding * np.sqrt(squares[0]))
        columns, n_steps = (w, downhill, direction, self.scale, self.flatness), 0
        while slope > enough and n_steps < most_steps:
            bend = self.times_gram(direction[None])[0]
            steepness, slope = _step(columns, bend, self.alpha, steepness)
            n_steps += 1
        return n_steps + (not slope <= enough), slope


def _left_unscaled(problem: Problem, alpha: float) -> Any:
    """The part of each column's curvature that the descent still feels; 1 is the fastest.

    But where many answers fit, only unscaled descent finds the shortest, so we scale just the
    extremes. And in wide data most directions curve by exactly α, which full scaling would spoil.
    """
    if alpha and problem.n_features <= problem.rows.n_rows:
        return 1.0
    ordinary = _beside_the_usual(problem, alpha).clip(1 / _EXTREME, _EXTREME)
    return np.sqrt(ordinary) if alpha else ordinary


def _beside_the_usual(problem: Problem, alpha: float) -> Floats:
    """Each column's curvature over the median; 1 for a constant."""
    curvature, varies = problem.length[: problem.n_features] ** 2 + alpha, problem.varies
    usual = np.median(curvature[varies]) if varies.any() else 1
    return np.where(varies, curvature / usual, 1)


@kernel(borrows=True, reorder=True)
def _step(columns: Any, bend: Floats, alpha: float, before: float) -> tuple[float, float]:
    """Go to the lowest point along the direction, turn, and return the steepness and the slope."""
    w, downhill, direction, scale, flatness = columns
    curvature = steepness = slope = 0.0
    for j in range(len(w)):
        bend[j] += alpha * direction[j]
        curvature += direction[j] * bend[j]
    length = before / curvature
    for j in range(len(w)):
        w[j] += length * direction[j]
        downhill[j] -= length * bend[j]
        steepness += downhill[j] * scale[j] * downhill[j]
        slope += downhill[j] * flatness[j] * downhill[j]
    for j in range(len(w)):
        direction[j] = scale[j] * downhill[j] + steepness / before * direction[j]
    return steepness, np.sqrt(slope)


def solve_quickly_or_directly(problem: Problem, tol: float) -> Solution:
    """With no penalty and columns of like size, such as words, a few steps beat forming XᵀX."""
    if np.abs(np.log(_beside_the_usual(problem, 0))).max() < np.log(_EXTREME):
        solution = solve_by_conjugate_gradients(problem, 0.0, tol, _FEW_STEPS)
        if solution.has_converged:
            return solution._replace(details=_DetailsWhenWanted(problem))
    return _solve_directly(problem)


def _solve_directly(problem: Problem) -> Solution:
    moments = measure(None, problem.rows, full=True, targets=True)  # the rows are known to be good
    return solve_tall(Problem(problem.rows, moments, problem.fit_intercept), 0.0)


class _DetailsWhenWanted:
    """Stands in for Details, which only a direct solve gives. Until then it holds the rows."""

    def __init__(self, problem: Problem) -> None:
        self._held: Problem | Details = deepcopy(problem)  # the caller may change X meanwhile

    def _found(self) -> Any:
        if isinstance(held := self._held, Problem):
            with one_blas_thread():
                self._held = _solve_directly(held).details
        return self._held

    rank = property(lambda self: self._found().rank)
    root = property(lambda self: self._found().root)
    errors = property(lambda self: self._found().errors)

    def __reduce__(self) -> Any:
        return Details, tuple(self._found())  # a pickle must not give away the training rows
