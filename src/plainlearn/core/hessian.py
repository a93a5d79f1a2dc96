"""Newton's step, -H⁻¹g, from the whole Hessian H = l2 I + Σ weight · bend · x̃ x̃ᵀ.

H is symmetric, so only its lower triangle is summed or read. On matrices as small as these, a
call to BLAS or LAPACK would spend longer getting ready than working.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints, Matrix
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import SparseRows, by_layout, combine_rows, dot_each, kernel_rows
from plainlearn.core.simd import lanes, load, multiply_add, splat, store

DAMPING = 1e-12  # keeps a step finite along directions in which the cost is flat
MARGIN = 1e-5  # a promise can understate what is left, so unproven ones must be this much smaller
FEW_COLUMNS = 128  # for more, BLAS and LAPACK do better
_LANES = lanes(np.float64)
_BATCH = 48  # rows, which stay in the fastest cache while they are multiplied


class Bowl(NamedTuple):
    """The cost near θ, row by row, and room for the step to its bottom."""

    l2: float
    free: Array
    theta: Floats
    direction: Floats
    push: Floats  # weight · pull · t
    bend: Floats  # times the weight
    gain: Floats  # how far the step moves each score


# Fills in a bowl's direction and gain, given the gap in cost that would not matter. Returns the
# fall in cost that the slope promises for the step, or NaN to give up.
Aim = Callable[[Bowl, float], float]


class _Room(NamedTuple):
    sums: Floats  # H, without the penalty
    batch: Floats  # some rows, times their bends
    members: Ints  # which rows those are


def by_hessian(X: Matrix) -> Aim:
    width = 1 + X.shape[1]
    return partial(_aim, kernel_rows(X), _room(width), np.empty((width, width)))


def sum_hessians(X: Matrix, bends: Floats) -> Floats:
    """Σ bend · x̃ x̃ᵀ, whole, for each row of ``bends``."""
    width = 1 + X.shape[1]
    hessians = np.empty((len(bends), width, width))
    _sum_each(kernel_rows(X), np.ascontiguousarray(bends), _room(width), hessians)
    return hessians


def _room(width: int) -> _Room:
    """The sums are padded to whole vectors across, and are taken four rows at a time."""
    padded = -(-width // _LANES) * _LANES
    sums, batch = np.zeros((width + 3, padded)), np.zeros((_BATCH, padded))
    return _Room(sums, batch, np.empty(_BATCH, np.uint64))


@kernel
def _aim(X: Any, room: _Room, L: Floats, bowl: Bowl, allowed: float) -> float:
    point_downhill(X, bowl)
    _sum_bends(X, bowl.bend, room)
    promise = _divide(room.sums, bowl.l2, bowl.free, bowl.direction, L)
    dot_each(X, bowl.direction[1:], bowl.gain)
    return promise


@kernel(reorder=True, inner=True)
def point_downhill(X: Any, bowl: Bowl) -> None:
    """Set the direction to -g."""
    push, direction, total = bowl.push, bowl.direction, 0.0
    combine_rows(X, push, direction[1:])
    for j in range(1, len(direction)):
        direction[j] -= bowl.l2 * bowl.theta[j]
    for row in range(len(push)):
        total += push[row]
    direction[0] = total


@kernel(borrows=True)
def _sum_each(X: Any, bends: Floats, room: _Room, hessians: Floats) -> None:
    for one in range(len(bends)):
        _sum_bends(X, bends[one], room)
        for j in range(hessians.shape[1]):
            for k in range(j + 1):
                hessians[one, j, k] = hessians[one, k, j] = room.sums[j, k]


@kernel(borrows=True, inner=True)
def _sum_bends(X: Any, bend: Floats, room: _Room) -> None:
    """Sum bend · x̃ x̃ᵀ over the rows that bend at all, a batch at a time."""
    (sums, batch, members), row = room, 0
    for j in range(sums.shape[0]):
        for k in range(sums.shape[1]):
            sums[j, k] = 0
    while row < len(bend):
        size, total = 0, 0.0
        while size < _BATCH and row < len(bend):
            members[size] = row
            size, total, row = size + (bend[row] != 0), total + bend[row], row + 1
        sums[0, 0] += total
        _add_batch(X, bend, sums, batch, members[:size])


def _add_sparse(X: SparseRows, bend: Floats, sums: Floats, batch: Floats, members: Ints) -> None:
    values, columns, starts = X
    for row in members:
        for at in range(starts[row], starts[1:][row]):
            scaled, i = bend[row] * values[at], columns[at]
            sums[i + 1, 0] += scaled
            for other in range(at, starts[1:][row]):
                j = columns[other]
                sums[max(i, j) + 1, min(i, j) + 1] += scaled * values[other]


def _add_dense(X: Floats, bend: Floats, sums: Floats, batch: Floats, members: Ints) -> None:
    """Four columns of X meet a vector of the batch's columns, and the sums stay in registers."""
    for at in range(len(members)):
        row = members[at]
        batch[at, 0] = factor = bend[row]
        for j in range(X.shape[1]):
            batch[at, 1 + j] = factor * X[row, j]
    last = X.shape[1] - 1
    for j in range(0, sums.shape[1], _LANES):
        for i in range(max(j - 1, 0), X.shape[1], 4):
            a, b = load(sums, (i + 1, j)), load(sums, (i + 2, j))
            c, d = load(sums, (i + 3, j)), load(sums, (i + 4, j))
            for at in range(len(members)):
                scaled, row = load(batch, (at, j)), members[at]
                a = multiply_add(splat(batch, X[row, i]), scaled, a)
                b = multiply_add(splat(batch, X[row, min(i + 1, last)]), scaled, b)
                c = multiply_add(splat(batch, X[row, min(i + 2, last)]), scaled, c)
                d = multiply_add(splat(batch, X[row, min(i + 3, last)]), scaled, d)
            store(sums, (i + 1, j), a)
            store(sums, (i + 2, j), b)
            store(sums, (i + 3, j), c)
            store(sums, (i + 4, j), d)


_add_batch = by_layout(_add_dense, _add_sparse)


@kernel(reorder=True, borrows=True, inner=True)
def _divide(hessian: Floats, l2: float, free: Array, vector: Floats, L: Floats) -> float:
    """Replace v by H⁻¹v, and return v · H⁻¹v. The penalty joins H here. ``L`` is room to work.

    Cholesky's method writes H as L Lᵀ with a triangular L, and divides by each in turn.
    """
    width, product = len(vector), 0.0
    for j in range(width):
        whole = hessian[j, j] + (l2 if j else 0.0)
        whole = whole if whole > 1e-300 else 1.0  # any scale will do: a line search follows
        left, rest = whole, vector[j]
        for k in range(j):
            left -= L[j, k] * L[j, k]
            rest -= L[j, k] * vector[k]
        # The diagonal is kept as its inverse, and 0 there holds a parameter still.
        L[j, j] = inverse = free[j] / math.sqrt(max(left, 0.0) + DAMPING * whole)
        vector[j] = rest * inverse
        product += vector[j] * vector[j]
        for i in range(j + 1, width):
            shared = 0.0
            for k in range(j):
                shared += L[i, k] * L[j, k]
            L[i, j] = (hessian[i, j] - shared) * inverse
    for j in range(width - 1, -1, -1):
        vector[j] *= L[j, j]
        for k in range(j):
            vector[k] -= L[j, k] * vector[j]
    return product
