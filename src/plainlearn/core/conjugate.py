"""Newton's step without the Hessian, for many columns: conjugate gradients.

H times a vector u needs no matrix: it is l2 u + Σ weight · bend · (x̃·u) x̃, one visit to each row.
From such products the method walks down the bowl, along directions that never undo one another.
Far from the optimum the bowl is only a rough guide, so the walk ends once it gains little.

Source: Lin, Weng and Keerthi, "Trust region Newton method for large-scale logistic regression"
(2008), with the stopping rule of Nash and Sofer (1990).
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Matrix
from plainlearn.core.hessian import MARGIN, Aim, Bowl, point_downhill
from plainlearn.core.kernels import kernel
from plainlearn.core.moments import Moments
from plainlearn.core.objective import Objective
from plainlearn.core.row_access import add_row, dot_each, dot_row, kernel_rows

FLAT = 0.03  # rows that bend less than this share of the mean are left out of H
# The penalty bends the cost alike in every direction, which is quick work for this method and for
# L-BFGS. Counting the loss in full would spoil the likeness (Hsia, Chiang and Lin, 2018).
LOSS_SHARE = 0.1


class _Walk(NamedTuple):
    mean: Floats  # of each column
    variance: Floats
    rest: Floats  # -g, at the point of the bowl reached so far
    eased: Floats  # the same, as if the columns were standardised
    heading: Floats
    turned: Floats  # H times the heading
    visits_left: Floats


def by_conjugate_gradients(objective: Objective, moments: Moments, X: Matrix) -> Aim:
    """Steps that end after about as many passes as a Hessian would have been worth."""
    mean = moments.mean if objective.origin is None else moments.mean - objective.origin
    visits = np.array([X.shape[0] * min(300.0, 70 + X.shape[1] / 5)])
    rest, eased, heading, turned = np.zeros((4, len(objective.free)))
    walk = _Walk(mean * objective.free[0], moments.variance, rest, eased, heading, turned, visits)
    return partial(_walk_down, kernel_rows(X), walk)


@kernel(reorder=True)
def _walk_down(X: Any, walk: _Walk, bowl: Bowl, allowed: float) -> float:
    _, _, rest, eased, heading, turned, visits_left = walk
    direction, total_bend = bowl.direction, 0.0
    for row in range(len(bowl.bend)):
        total_bend += bowl.bend[row]
    point_downhill(X, bowl)
    visits_left[0] -= len(bowl.bend)
    for j in range(len(rest)):
        rest[j], direction[j], heading[j] = direction[j] * bowl.free[j], 0.0, 0.0
    promise, before, n_legs = 0.0, 1.0, 0
    while visits_left[0] > 0:
        steepness, most_left = _ease(walk, bowl, total_bend + 1e-300)
        if max(steepness, most_left) <= (0.1 if n_legs else 1) * allowed:
            if not n_legs:
                return 0.0  # θ is proven to be near enough already
            break
        for j in range(len(rest)):
            heading[j] = eased[j] + steepness / before * heading[j]
        length = steepness / _turn(X, walk, bowl, FLAT * total_bend / len(bowl.bend))
        for j in range(len(rest)):
            direction[j] += length * heading[j]
            rest[j] -= length * turned[j] * bowl.free[j]
        promise, before, n_legs = promise + length * steepness, steepness, n_legs + 1
        if n_legs * length * steepness <= 0.1 * promise:  # a tenth of the mean leg's gain
            break
    dot_each(X, direction[1:], bowl.gain)
    return promise if promise > MARGIN * allowed else np.nan  # it would pass for a proof


@kernel(reorder=True, borrows=True, inner=True)
def _ease(walk: _Walk, bowl: Bowl, total_bend: float) -> tuple[float, float]:
    """Divide the slope by a guess at H, from each column's mean and spread.

    Returns their product, and the most that the cost can still fall, since it bends by at least l2.
    """
    mean, variance, rest, eased = walk[:4]
    lift, steepness, squares = rest[0] / total_bend, rest[0] ** 2 / total_bend, 0.0
    for j in range(len(mean)):
        centred = (rest[1 + j] - mean[j] * rest[0]) * bowl.free[1 + j]
        eased[1 + j] = centred / (total_bend * variance[j] + bowl.l2 / LOSS_SHARE)
        lift -= mean[j] * eased[1 + j]
        steepness += centred * eased[1 + j]
        squares += rest[1 + j] ** 2
    eased[0] = lift
    return steepness, squares / (2 * bowl.l2)


@kernel(reorder=True, borrows=True, inner=True)
def _turn(X: Any, walk: _Walk, bowl: Bowl, least_bend: float) -> float:
    """Multiply the heading u by H, and return u·Hu."""
    lift, u, turned = walk.heading[0], walk.heading[1:], walk.turned[1:]
    product, total, n_visits = 0.0, 0.0, 0
    for j in range(len(u)):
        turned[j] = bowl.l2 * u[j]
        product += turned[j] * u[j]
    for row in range(len(bowl.bend)):
        if bowl.bend[row] > least_bend:
            change = lift + dot_row(X, row, u)
            push = bowl.bend[row] * change
            add_row(X, row, push, turned)
            product, total, n_visits = product + push * change, total + push, n_visits + 1
    walk.turned[0] = total
    walk.visits_left[0] -= n_visits + 0.05 * len(bowl.bend)  # passing a row by is not quite free
    return product
