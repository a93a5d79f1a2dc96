"""Products of rows that are mostly zeros, such as texts.

Two texts share only a few words, and no other word adds to their product. So the landmarks are
indexed like a book: each column lists the landmarks that use it, and a row visits only the lists
of its own columns. The lists of words like "the" would name nearly every landmark. Those few
*common* columns are handed back as a dense table, on which vector instructions are faster.
"""

from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints, Matrix, kernel_ready
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import kernel_rows

_COMMON = 0.1  # a common column is used by this share of the landmarks, and by a few more


class Index(NamedTuple):
    """For each column, the landmarks that use it."""

    lists: Any  # the landmarks' transpose, as CSR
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
