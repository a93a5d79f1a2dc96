"""Sparse input in the one form that kernels trust, since they check no bounds."""

from typing import Any, Literal

import numpy as np

from plainlearn.core.arrays import Floats, Ints, Matrix, csr_from, kernel_ready, shared_rows
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import kernel_rows
from plainlearn.core.threads import map_blocks

# What a model needs of sparse input, from most to least work for us:
#   False         a dense copy
#   True          CSR with each row's columns sorted and distinct
#   "distinct"    CSR in which no row stores a column twice
#   "any order"   any CSR, which is enough for products
#   "any format"  CSR, CSC or COO, which is enough for ``affine``
SparseNeeds = bool | Literal["distinct", "any order", "any format"]

_LONGEST_COUNTED = 2048  # in longer rows, SciPy's sort beats comparing every pair


def require_sound(X: Matrix) -> None:
    """Raise a ValueError if any index of this CSR, CSC or COO matrix points outside it."""
    if X.format == "coo":
        is_sound = _all_below(X.row, X.shape[0]) and _all_below(X.col, X.shape[1])
    else:
        n_runs, n_places = X.shape if X.format == "csr" else X.shape[::-1]
        starts = X.indptr
        is_sound = (
            len(starts) == n_runs + 1
            and starts[0] == 0
            and starts[-1] <= min(len(X.indices), len(X.data))
            and (starts[:-1] <= starts[1:]).all()
            and _all_below(X.indices[: X.nnz], n_places)
        )
    if not is_sound:
        raise ValueError("The sparse matrix X is damaged: it has indices outside its shape.")


def _all_below(indices: Ints, limit: int) -> bool:
    """Seen as unsigned, a negative index is huge, so one pass finds both faults."""
    return len(indices) == 0 or indices.view(f"u{indices.itemsize}").max() < limit


def kernel_csr(X: Matrix, needs: SparseNeeds = True) -> Matrix:
    """Float64 CSR. Each row's columns are sorted and distinct, unless the caller ``needs`` less."""
    values = X.data[: X.nnz].astype(np.float64, copy=False)
    ready = csr_from(values, X.indices[: X.nnz], X.indptr, X.shape)
    if needs in ("any order", "any format"):
        return ready
    if not X.has_canonical_format:  # the user's matrix remembers the answer
        if needs == "distinct" and not _has_repeats(kernel_rows(ready), np.full(X.shape[1], -1)):
            return ready
        ready = _with_rows_sorted(ready)
        ready.sum_duplicates()
    ready.has_canonical_format = True
    return ready


@kernel(borrows=True)
def _has_repeats(X: Any, last_row_with: Ints) -> bool:
    for row in range(len(X.starts) - 1):
        for at in range(X.starts[row], X.starts[row + 1]):
            if last_row_with[X.columns[at]] == row:
                return True
            last_row_with[X.columns[at]] = row
    return False


def _with_rows_sorted(X: Matrix) -> Matrix:
    """A copy in column order, but for very long rows. Text vectorisers leave rows unsorted."""
    given = kernel_ready(X.data), kernel_ready(X.indices, X.indices.dtype)
    starts = kernel_ready(X.indptr, np.int64)
    values, columns = np.empty_like(X.data), np.empty_like(X.indices)

    def sort(rows: slice) -> None:
        _place_by_rank(*given, starts[rows.start : rows.stop + 1], values, columns)

    map_blocks(sort, X.shape[0], shared_rows(X.shape[0], 8 * X.nnz // X.shape[0]))
    return csr_from(values, columns, X.indptr.copy(), X.shape)


@kernel(borrows=True)
def _place_by_rank(
    values: Floats, columns: Ints, starts: Ints, new_values: Floats, new_columns: Ints
) -> None:
    """An entry's place is the number before it. Counting them has no branch, and vectorises."""
    for row in range(len(starts) - 1):
        start, among = starts[row], columns[starts[row] : starts[row + 1]]
        new_columns[start : start + len(among)].fill(-1)
        is_counted = len(among) <= _LONGEST_COUNTED
        for at in range(len(among)):
            place = np.int32(0 if is_counted else at)
            for other in range(len(among) if is_counted else 0):
                place = np.int32(place + (among[other] < among[at]))
            while new_columns[start + place] >= 0:  # taken by the same column, stored twice
                place = np.int32(place + 1)
            new_values[start + place], new_columns[start + place] = values[start + at], among[at]
