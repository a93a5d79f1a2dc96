"""Σ z zᵀ, the summed product of every pair of columns, for rows that arrive one at a time.

BLAS first copies its input into a layout of its own, and with few columns that costs as much as
the arithmetic. So narrow rows wait in a buffer that stays in the fastest cache, and are multiplied
right there. Wide rows all wait until the end, and go to BLAS.
"""

from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, aligned
from plainlearn.core.kernels import kernel
from plainlearn.core.products import column_products
from plainlearn.core.simd import lanes, load, multiply_add, splat, store

_LANES = lanes(np.float64)
_NARROW = 128
_BUFFER_ROWS = 48


class PairSums(NamedTuple):
    """Rows not yet multiplied, and the lower triangle of the sums so far (empty for wide rows)."""

    waiting: Floats
    lower: Floats

    @staticmethod
    def for_block(n_rows: int, n_columns: int) -> "PairSums":
        """Room for a block of this shape."""
        if n_columns > _NARROW or n_rows == 0:
            return PairSums(np.empty((n_rows, n_columns)), np.empty((0, 0)))
        height, width = -(-n_columns // 4) * 4, -(-n_columns // _LANES) * _LANES
        waiting = aligned((_BUFFER_ROWS, width), np.float64)
        waiting.fill(0)
        return PairSums(waiting, np.zeros((height, width)))

    def total(self, n_columns: int) -> Floats:
        """The whole symmetric matrix."""
        if not len(self.lower):
            return column_products(self.waiting)
        lower = self.lower[:n_columns, :n_columns]
        return np.where(np.tri(n_columns, dtype=bool), lower, lower.T)


@kernel(borrows=True)
def add_pairs(pairs: PairSums, n_waiting: int) -> None:
    """Add the waiting rows' products. Four columns meet a vector of others, summed in registers."""
    Z, lower = pairs
    for j in range(0, lower.shape[1], _LANES):
        for i in range(j, len(lower), 4):
            a = b = c = d = splat(Z, 0.0)
            for row in range(n_waiting):
                others = load(Z, (row, j))
                a = multiply_add(splat(Z, Z[row, i]), others, a)
                b = multiply_add(splat(Z, Z[row, i + 1]), others, b)
                c = multiply_add(splat(Z, Z[row, i + 2]), others, c)
                d = multiply_add(splat(Z, Z[row, i + 3]), others, d)
            store(lower, (i, j), load(lower, (i, j)) + a)
            store(lower, (i + 1, j), load(lower, (i + 1, j)) + b)
            store(lower, (i + 2, j), load(lower, (i + 2, j)) + c)
            store(lower, (i + 3, j), load(lower, (i + 3, j)) + d)
