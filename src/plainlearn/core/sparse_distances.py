"""Distances between sparse rows, at a cost that follows the stored values and not the width.

Write |x| for a row's *length*: the sum of its squares, or for Manhattan distance of its sizes.
Two rows with no column in common are |q| + |x| apart. Each common column brings them closer:

    distance = |q| + |x| - overlap,     overlap = sum of  2 q[f] x[f]                 (squared)
                                                  or of   |q[f]| + |x[f]| - |q[f] - x[f]|

An *inverted index* lists, for each column, the rows that use it, as a book's index lists pages for
each word. So a query finds all its overlaps by reading only the lists of its own columns.

The subtraction cancels, and is right only to within ``slack`` * (|q| + |x|). Where that matters,
the two rows are merged and their gaps added in column order, which gives the same bits as if they
were dense.

Zobel and Moffat, "Inverted files for text search engines" (2006).
"""

from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix, kernel_ready
from plainlearn.core.checks import MAX_DENSIFIED_BYTES
from plainlearn.core.distances import LANES, SQUARED
from plainlearn.core.kernels import kernel, step
from plainlearn.core.row_access import SparseRows, kernel_rows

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


class Inverted(NamedTuple):
    """Sparse points by row and by column. ``lengths`` is padded to whole vectors with NaN."""

    rows: SparseRows
    columns: SparseRows
    lengths: Floats
    power: float

    @staticmethod
    def of(X: Matrix, power: float) -> "Inverted":
        rows, columns = (cast(SparseRows, kernel_rows(form)) for form in (X, X.T.tocsr()))
        lengths = np.full(-(-X.shape[0] // LANES) * LANES, np.nan)
        _fill_lengths(rows, power, lengths)
        return Inverted(rows, columns, lengths, power)


@kernel(borrows=True)
def _fill_lengths(X: SparseRows, power: float, lengths: Floats) -> None:
    for row in range(len(X.starts) - 1):
        lengths[row] = length(X, row, power)


@step
def length(X: SparseRows, row: int, power: float) -> float:
    total = 0.0
    for at in range(X.starts[row], X.starts[row + 1]):
        total += _raised(X.values[at], power)
    return total


@step
def _raised(gap: float, power: float) -> float:
    return gap * gap if power == SQUARED else abs(gap)


@step
def fill_overlaps(queries: SparseRows, q: int, points: Inverted, overlaps: Floats) -> None:
    """One query's overlap with every point."""
    values, rows, starts = points.columns
    for row in range(len(overlaps)):
        overlaps[row] = 0.0
    for at in range(queries.starts[q], queries.starts[q + 1]):
        value, f = queries.values[at], queries.columns[at]
        if points.power == SQUARED:
            for i in range(starts[f], starts[f + 1]):
                overlaps[rows[i]] += 2 * value * values[i]
        else:
            for i in range(starts[f], starts[f + 1]):
                overlaps[rows[i]] += abs(value) + abs(values[i]) - abs(value - values[i])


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


@kernel(borrows=True)
def fill_distances_among(points: Inverted, chosen: Ints, out: Floats) -> None:
    """Set ``out[c, i]`` to the distance from point ``chosen[c]`` to point i, to ten digits."""
    rows, _, lengths, power = points
    for c in range(len(chosen)):
        fill_overlaps(rows, chosen[c], points, out[c])
        for i in range(out.shape[1]):
            apart = lengths[chosen[c]] + lengths[i]
            out[c, i] = apart - out[c, i]
            if out[c, i] < CANCELLED * apart:
                out[c, i] = merged_distance(rows, chosen[c], rows, i, power)
