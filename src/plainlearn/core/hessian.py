"""A small Hessian, H = Σ bend · x̃ x̃ᵀ with x̃ = (1, x): summing it, and dividing by it.

H is symmetric, so only its lower triangle is summed or read. On matrices as small as these, a
call to BLAS or LAPACK would spend longer getting ready than working.
"""

import math

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.kernels import kernel, step
from plainlearn.core.simd import lanes, load, multiply_add, splat, store

DAMPING = 1e-12  # keeps a step finite along directions in which the cost is flat
FEW_COLUMNS = 128  # for more, BLAS and LAPACK do better
_LANES = lanes(np.float64)
_BATCH = 48  # rows, which stay in the fastest cache while they are multiplied


def blank_hessian(n_columns: int) -> tuple[Floats, Floats, Ints]:
    """Zeros for H, padded to whole vectors; then room for a batch of rows, and their numbers."""
    both = np.zeros((_BATCH + 4 + n_columns, (n_columns // _LANES + 1) * _LANES))
    return both[_BATCH:], both[:_BATCH], np.empty(_BATCH, np.uint64)


@kernel(borrows=True)
def add_bends(X: Floats, bend: Floats, hessian: Floats, batch: Floats, members: Ints) -> None:
    """Add bend · x̃ x̃ᵀ for each row that bends at all."""
    row = 0
    while row < len(X):
        size = 0
        while size < _BATCH and row < len(X):
            members[size] = row
            size += bend[row] != 0
            row += 1
        total = 0.0
        for at in range(size):
            member = members[at]
            batch[at, 0] = factor = bend[member]
            total += factor
            for j in range(X.shape[1]):
                batch[at, 1 + j] = factor * X[member, j]
        hessian[0, 0] += total
        _add_batch(X, hessian, batch, members, size)


@step
def _add_batch(X: Floats, hessian: Floats, batch: Floats, members: Ints, size: int) -> None:
    """Four columns of X meet a vector of the batch's columns, and the sums stay in registers."""
    last = X.shape[1] - 1
    for j in range(0, hessian.shape[1], _LANES):
        for i in range(max(j - 1, 0), X.shape[1], 4):
            a, b = load(hessian, (i + 1, j)), load(hessian, (i + 2, j))
            c, d = load(hessian, (i + 3, j)), load(hessian, (i + 4, j))
            for at in range(size):
                scaled, row = load(batch, (at, j)), members[at]
                a = multiply_add(splat(batch, X[row, i]), scaled, a)
                b = multiply_add(splat(batch, X[row, min(i + 1, last)]), scaled, b)
                c = multiply_add(splat(batch, X[row, min(i + 2, last)]), scaled, c)
                d = multiply_add(splat(batch, X[row, min(i + 3, last)]), scaled, d)
            store(hessian, (i + 1, j), a)
            store(hessian, (i + 2, j), b)
            store(hessian, (i + 3, j), c)
            store(hessian, (i + 4, j), d)


@kernel(reorder=True, borrows=True, inner=True)
def divide(hessian: Floats, l2: float, free: Array, vector: Floats, L: Floats) -> float:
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
