"""Distances between sparse rows, at a cost that follows the stored values and not the width.

Write |x| for a row's *length*: the sum of its squares, or for Manhattan distance of its sizes.
Two rows with no column in common are |q| + |x| apart. Each common column brings them closer:

    distance = |q| + |x| - overlap,     overlap = sum of  2 q[f] x[f]                 (squared)
                                                  or of   |q[f]| + |x[f]| - |q[f] - x[f]|

The subtraction cancels, and is right only to within ``slack`` * (|q| + |x|). Where that matters,
the two rows are merged and their gaps added in column order, which gives the same bits as if they
were dense.
"""

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Matrix, kernel_ready
from plainlearn.core.checks import MAX_DENSIFIED_BYTES
from plainlearn.core.distances import SQUARED
from plainlearn.core.kernels import kernel, step
from plainlearn.core.row_access import SparseRows

CANCELLED = 1e-5  # a distance below this share of the lengths has lost too many digits
UNDERFLOW = 1e-300  # covers whatever is lost to products too small for float64
_FULL = 1 / 4


def dense_if_full(X: Matrix) -> Matrix:
    """A sparse matrix with few zeros is hardly larger dense, and much faster."""
    n_cells = X.shape[0] * X.shape[1]
    is_full = sparse.issparse(X) and X.nnz > _FULL * n_cells and 8 * n_cells <= MAX_DENSIFIED_BYTES
    return kernel_ready(X.toarray()) if is_full else X


def slack(n_features: int) -> float:
    """More than all the rounding in a distance, as a share of the two lengths."""
    return 8 * (n_features + 8) / 2**53


@step
def _raised(gap: float, power: float) -> float:
    return gap * gap if power == SQUARED else abs(gap)


@kernel(borrows=True, inner=True)
def merged_distance(A: SparseRows, a: int, B: SparseRows, b: int, power: float) -> float:
    """The exact distance from row a of A to row b of B."""
    i, i_stop = np.int64(A.starts[a]), np.int64(A.starts[a + 1])
    j, j_stop = np.int64(B.starts[b]), np.int64(B.starts[b + 1])
    total = 0.0
    while i < i_stop and j < j_stop:
        in_a, in_b = A.columns[i] <= B.columns[j], B.columns[j] <= A.columns[i]
        total += _raised(in_a * A.values[i] - in_b * B.values[j], power)
        i, j = i + in_a, j + in_b
    for at in range(i, i_stop):
        total += _raised(A.values[at], power)
    for at in range(j, j_stop):
        total += _raised(B.values[at], power)
    return total
