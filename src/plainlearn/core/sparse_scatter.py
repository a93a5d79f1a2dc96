"""The scatter matrix of sparse rows, for methods that only ever multiply by it.

The matrix has a number for every pair of columns, and centring would fill in every zero of X.
Neither is needed. With m the origin, Σ w (x - m)(x - m)ᵀ v is a sum of rows x - m, each times the
number w (x·v - m·v). That takes one sweep over the stored values, and a correction for m.
"""

from typing import Any

import numpy as np

from plainlearn.core.arrays import Floats, Matrix, kernel_ready
from plainlearn.core.kernels import kernel
from plainlearn.core.moments import shifted
from plainlearn.core.row_access import kernel_rows
from plainlearn.core.threads import map_items, row_blocks

_LEAST_BLOCK = 40_000  # stored values; fewer are not worth waking a thread for
_AMPLE_BLOCK = 500_000


class SparseScatter:
    """Multiplies by Σ w (x - origin)(x - origin)ᵀ, given the ``length`` of each centred column.

    >>> from scipy import sparse
    >>> X = sparse.csr_array([[1.0, 0], [3, 0]])
    >>> SparseScatter(X, np.ones(2), np.array([2.0, 0]), np.sqrt([2, 0])).times(np.eye(2))
    array([[2., 0.],
           [0., 0.]])
    """

    def __init__(self, X: Matrix, weight: Floats, origin: Floats, length: Floats) -> None:
        shift = far_part(origin, weight.sum(), length)
        X, self._rest = shifted(X, shift), origin - shift
        self._rows, self._weight = kernel_rows(X), kernel_ready(weight)
        # Each block has sums of its own, as long as a row, so it should hold many more values.
        most = min(X.nnz // max(_LEAST_BLOCK, 2 * X.shape[1]), 2 + X.nnz // _AMPLE_BLOCK, 16)
        n_blocks = max(most - most % 2, 1)  # an odd one out would leave a core idle
        self._blocks = row_blocks(X.shape[0], -(-X.shape[0] // n_blocks))

    def times(self, vectors: Floats) -> Floats:
        """The product with each row of ``vectors``."""
        vectors = kernel_ready(vectors)

        def multiply(rows: slice) -> Floats:
            sums = np.zeros(vectors.shape)
            _add_products(self._rows, rows.start, self._weight[rows], self._rest, vectors, sums)
            return sums

        total, *others = map_items(multiply, self._blocks)
        for other in others:
            total += other
        return total


def far_part(origin: Floats, weight: float, length: Floats) -> Floats:
    """The part of the origin to subtract row by row, since afterwards it would cost digits."""
    return np.where(np.sqrt(weight) * np.abs(origin) > 16 * length, origin, 0)


@kernel(borrows=True)
def _add_products(
    X: Any, first: int, weight: Floats, origin: Floats, vectors: Floats, sums: Floats
) -> None:
    """Each row is used twice while it is in the cache. Vector instructions would not pay here."""
    values, columns, starts = X
    for which in range(len(vectors)):
        vector, total = vectors[which], sums[which]
        at_origin, factors = _dot(origin, vector), 0.0
        for row in range(len(weight)):
            stored, factor = range(starts[first + row], starts[first + row + 1]), -at_origin
            for at in stored:
                factor += values[at] * vector[columns[at]]
            factor *= weight[row]
            for at in stored:
                total[columns[at]] += factor * values[at]
            factors += factor
        for j in range(len(origin)):
            total[j] -= factors * origin[j]


@kernel(borrows=True, reorder=True, inner=True)
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total
