"""The ranks of a matrix that is mostly zero, without ever writing its zeros out.

Most columns list only their nonzero values, for ``zeros`` to search. The few busy ones are ranked
in full. Either way a value gets the rank that ``ranks`` would give it, so the trees are the same.
"""

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints, Matrix, kernel_ready
from plainlearn.core.checks import MAX_DENSIFIED_BYTES
from plainlearn.core.kernels import kernel
from plainlearn.trees.growing.ranks import MISSING, RankedColumns, sorting_order
from plainlearn.trees.growing.records import NOT_LISTED, Lists, Nonzeros, wide

BUSY = 1 / 8  # the share of nonzero values past which a column is ranked in full
MOST_LINKS = 1 << 18  # the chains of a node should stay in the cache


class SparseColumns:
    """Stands in for ``RankedColumns``, given CSR."""

    def __init__(
        self,
        X: Matrix,
        weight: Floats,
        is_categorical: Array,
        max_bins: int | None,
        n_jobs: int | None,
    ) -> None:
        if X.nnz >> 31:
            raise ValueError(f"X stores {X.nnz} values, and trees take fewer than 2**31.")
        n_stored = np.bincount(X.indices, minlength=X.shape[1])
        is_busy = (n_stored > BUSY * np.count_nonzero(weight)) | is_categorical
        is_busy |= n_stored >= (max_bins or np.inf)
        self._list(X, weight, is_busy)

        busy = np.flatnonzero(is_busy)
        if 8 * len(weight) * len(busy) > max(MAX_DENSIFIED_BYTES, 8 * X.nnz / BUSY):
            raise ValueError(
                f"{len(busy)} columns of this sparse X would have to be made dense, which takes "
                "too much memory. Leave out max_bins and categorical_features."
            )
        dense = kernel_ready(X[:, busy].toarray())
        self._busy = RankedColumns(dense, weight, is_categorical[busy], max_bins, n_jobs, busy)
        self.short_and_long, self.n_categories = self._busy.short_and_long, self._busy.n_categories

    def _list(self, X: Matrix, weight: Floats, is_busy: Array) -> None:
        """Sort all the values at once, and deal them out to their columns."""
        row_of = np.arange(len(weight), dtype=np.uint32).repeat(np.diff(X.indptr))
        is_listed = ~is_busy[X.indices] & (X.data != 0)
        if not weight.all():
            is_listed &= weight[row_of] > 0
        entries = np.flatnonzero(is_listed).astype(np.uint32)
        data = kernel_ready(X.data)
        entries = entries[sorting_order(np.fmax(data[entries], -np.inf))]  # NaN goes first
        n_listed = np.bincount(X.indices[entries], minlength=len(is_busy))
        self.lists = lists = Lists(
            dense_line=np.where(is_busy, np.cumsum(is_busy) - 1, NOT_LISTED).astype(np.int32),
            zero_rank=np.ones(len(is_busy), np.uint32),
            starts=np.append(0, np.cumsum(n_listed)),
            items=np.empty(len(entries), np.int64),
            row_starts=kernel_ready(X.indptr, np.int64),
            features=kernel_ready(X.indices, np.int32).view(np.uint32),
            ranks=np.full(X.nnz, NOT_LISTED, np.int32),
        )
        # The value of each rank. A column has room for its items, for zero and for NaN.
        self._values = np.zeros(len(entries) + 2 * len(is_busy))
        self._first_value = lists.starts[:-1] + 2 * np.arange(len(is_busy))
        _deal(data, entries, row_of, lists, self._first_value, self._values)
        self._longest = int(n_listed.max())

    def nonzeros(self, place: Ints) -> Nonzeros:
        """The lists, with one thread's scratch space, for a tree whose rows have these places."""
        n_links = min(len(self.lists.items), MOST_LINKS) + 2
        return Nonzeros(
            self.lists,
            place,
            found=np.empty(self._longest + 2, np.int64),
            first_link=np.zeros(len(self.lists.zero_rank), np.uint32),
            next_link=np.empty(n_links, np.uint32),
            linked_item=np.empty(n_links, np.int64),
            linked_feature=np.empty(n_links, np.uint32),
        )

    def value(self, feature: Ints, rank: Ints, highest: bool = False) -> Floats:
        """The lowest or highest value that has this rank."""
        line = self.lists.dense_line[feature]
        is_busy = line != NOT_LISTED
        values = self._values[np.where(is_busy, 0, self._first_value[feature] + rank)]
        values[is_busy] = self._busy.value(line[is_busy], rank[is_busy], highest)
        return values

    def rank(self, feature: Ints, row: Ints) -> Ints:
        """The ranks of some cells in categorical columns."""
        return self._busy.rank(self.lists.dense_line[feature], row)


@kernel
def _deal(
    data: Floats, entries: Ints, row_of: Ints, lists: Lists, first_value: Ints, values: Floats
) -> None:
    """Append each entry to its column, with a new rank if its value is higher than the last."""
    n_dealt = np.zeros(len(first_value), np.int64)
    last_rank = np.zeros(len(first_value), np.int64)
    for entry in entries:
        feature, value, rank = lists.features[entry], data[entry], wide(MISSING)
        if not np.isnan(value):
            rank = last_rank[feature]
            if value > 0:  # the rank before the first positive value is zero's
                rank = max(rank, wide(lists.zero_rank[feature]))
            rank += value != values[first_value[feature] + rank]
            last_rank[feature], values[first_value[feature] + rank] = rank, value
            if value < 0:
                lists.zero_rank[feature] = rank + 1
        lists.items[lists.starts[feature] + n_dealt[feature]] = rank << 32 | row_of[entry]
        lists.ranks[entry] = rank
        n_dealt[feature] += 1
