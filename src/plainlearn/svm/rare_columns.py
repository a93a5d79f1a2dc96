"""Products of rows that are mostly zeros, such as texts.

Two texts share only a few words, and no other word adds to their product. So the landmarks are
indexed like a book: each column lists the landmarks that use it, and a row visits only the lists
of its own columns. The lists of words like "the" would name nearly every landmark. Those few
*common* columns are handed back as a dense table, on which vector instructions are faster.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix, kernel_ready
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import kernel_rows

_COMMON = 0.1  # the share of the landmarks that use a common column


def cheapest_form(X: Matrix) -> Matrix:
    """CSR if X is wide and mostly zeros, and otherwise an array, whichever it came as."""
    is_wide = X.shape[1] >= 100
    if sparse.issparse(X):
        return X if is_wide and 4 * X.nnz < X.shape[0] * X.shape[1] else kernel_ready(X.toarray())
    sample = X[:: len(X) // 64 + 1]
    return as_csr(X) if is_wide and 4 * np.count_nonzero(sample != 0) < sample.size else X


def as_csr(X: Matrix) -> Matrix:
    """Several times as fast as SciPy's own conversion."""
    if sparse.issparse(X):
        return X
    stored, edges = np.flatnonzero(X != 0), X.shape[1] * np.arange(len(X) + 1)
    starts = np.searchsorted(stored, edges)
    columns = stored - np.repeat(edges[:-1], np.diff(starts))
    return sparse.csr_array((X.take(stored), columns, starts), X.shape)


class Index(NamedTuple):
    """For each column, the landmarks that use it."""

    lists: Any
    places: Ints  # where a column stands among the common ones, or -1
    n_common: int
    scale: float  # what every value is multiplied by


def index_of(landmarks: Matrix, scale: float) -> Index:
    """Sort the landmarks' values by column, and note which columns are common."""
    lists = landmarks.T.tocsr()
    lists.data *= scale
    common = np.flatnonzero(np.diff(lists.indptr) > 4 + _COMMON * landmarks.shape[0])
    places = np.full(landmarks.shape[1], -1, np.int32)
    places[common] = np.arange(len(common))
    return Index(kernel_rows(lists), places, len(common), scale)


def rare_products(
    index: Index, X: Any, rows: Ints, stop: int, out: Floats
) -> tuple[Floats, Floats]:
    """Set ``out[:, :stop]`` to the rows' products with the landmarks, over the rare columns.

    Returns the rows' common columns, and their squared lengths over the rare ones.
    """
    common, lengths = np.zeros((len(rows), index.n_common)), np.zeros(len(rows))
    _follow_lists(index, X, kernel_ready(rows, np.intp), stop, out, common, lengths)
    return common, lengths


@kernel(borrows=True)
def _follow_lists(
    index: Index, X: Any, rows: Ints, stop: int, out: Floats, common: Floats, lengths: Floats
) -> None:
    values, landmarks, starts = index.lists
    for q in range(len(rows)):
        for filled in range(stop):
            out[q, filled] = 0.0
        for at in range(X.starts[rows[q]], X.starts[rows[q] + 1]):
            column, value = X.columns[at], index.scale * X.values[at]
            if index.places[column] >= 0:
                common[q, index.places[column]] = value
                continue
            lengths[q] += value * value
            for entry in range(starts[column], starts[column + 1]):
                if landmarks[entry] >= stop:
                    break
                out[q, landmarks[entry]] += value * values[entry]
