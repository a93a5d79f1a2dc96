"""Columns as ranks: all that a tree needs to know of X.

A split asks only which values are smaller than which. So each column is sorted once, and each
value is replaced by its rank among the column's distinct values:

    x      2.5   NaN   -1   2.5   1e9
    rank    2     0     1    2     3        rank 0 means missing

Ranks are small whole numbers, which can be counted instead of compared. They lose nothing,
whatever the column's unit or offset, and every tree of a forest and every round of boosting
shares them. ``max_bins`` gives neighbouring values the same rank.
"""

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.kernels import kernel
from plainlearn.core.threads import map_blocks

MISSING = 0
MAX_CODE = (1 << 31) - 1
SHORT = 1 << 16
BLOCK_CELLS = 1 << 15


class RankedColumns:
    """The ranks of X, one column after another, and the way back from ranks to values."""

    def __init__(
        self,
        X: Floats,
        weight: Floats,
        is_categorical: Array,
        max_bins: int | None,
        n_jobs: int | None,
        numbers: Ints | None = None,
    ) -> None:
        """``numbers`` says which of the user's columns these are, if not all."""
        n_rows, n_features = X.shape
        for column in is_categorical.nonzero()[0]:
            _require_codes(X[weight > 0, column], column if numbers is None else numbers[column])
        self._X, self._weightless = X, (weight == 0).nonzero()[0]
        self._limits = np.where(is_categorical, n_rows, min(max_bins or n_rows, n_rows))
        # Ranks of 16 bits are half the size, so twice as many stay in the cache.
        most, kind = self._limits.max(initial=0), np.uint16 if n_rows < SHORT else np.uint32
        self._ranks: Ints = np.empty(X.T.shape, np.uint16 if most < SHORT else np.uint32)
        self._n_ranks = np.empty(n_features, np.int64)
        # For each rank, a row with its lowest value and one with its highest.
        self._lowest: Ints = np.empty((n_features, most + 1), kind)
        self._highest = np.empty_like(self._lowest) if max_bins else self._lowest
        self._lowest[:, MISSING] = self._highest[:, MISSING] = 0

        map_blocks(self._rank_block, n_features, max(1, BLOCK_CELLS // n_rows), n_jobs)
        self.n_categories = int(self._n_ranks[is_categorical].max(initial=0))
        self.short_and_long: tuple[Ints, Ints] = np.empty((0, 0), np.uint16), self._ranks
        if self._n_ranks.max(initial=0) <= SHORT:
            self._ranks = self._ranks.astype(np.uint16, copy=False)
            self.short_and_long = self._ranks, np.empty((0, 0), np.uint32)

    def _rank_block(self, block: slice) -> None:
        # NaN becomes -inf, which sorts first.
        columns = np.fmax(self._X[:, block].T, -np.inf, order="C", dtype=np.float64)
        columns[:, self._weightless] = -np.inf  # these rows must not move a quantile
        outputs = (
            self._ranks[block],
            self._lowest[block],
            self._highest[block],
            self._n_ranks[block],
        )
        _rank(columns, sorting_order(columns), self._limits[block], *outputs)

    def value(self, feature: Ints, rank: Ints, highest: bool = False) -> Floats:
        """The lowest or highest value that has this rank."""
        rows = (self._highest if highest else self._lowest)[feature, rank]
        return self._X[rows, feature].astype(np.float64, copy=False)

    def rank(self, feature: Ints, row: Ints) -> Ints:
        """The ranks of some cells."""
        return self._ranks[feature, row]


def sorting_order(values: Floats) -> Ints:
    """``np.argsort(values)``, which takes several times as long as ``np.sort``.

    Counts and float32 values leave their last bits zero. There, each can carry its own index.
    """
    bits, index_mask = values.view(np.int64), (1 << values.shape[-1].bit_length()) - 1
    if (bits[..., :16] & index_mask).any() or np.bitwise_or.reduce(bits, None) & index_mask:
        return np.argsort(values)
    keys = bits & np.iinfo(np.int64).max  # as whole numbers, magnitudes keep their order
    keys *= 1 - 2 * np.signbit(values).view(np.int8)
    keys |= np.arange(values.shape[-1], dtype=np.uint32)
    keys.sort()
    keys &= index_mask
    return keys


def _require_codes(codes: Floats, column: int | np.integer) -> None:
    wrong = (codes != np.clip(np.floor(codes), 0, MAX_CODE)) & ~np.isnan(codes)
    if wrong.any():
        raise ValueError(
            f"Categorical column {column} holds {codes[wrong][0]}. Categories must be whole "
            f"numbers from 0 to {MAX_CODE}, or NaN where they are missing."
        )


@kernel(borrows=True)
def _rank(
    columns: Floats,
    orders: Ints,
    limits: Ints,
    ranks: Ints,
    lowest: Ints,
    highest: Ints,
    n_ranks: Ints,
) -> None:
    """Walk up each sorted column, and start a new rank wherever the value changes.

    A column with more distinct values than its limit must also fill each rank with a fair
    share of the rows that are left, which makes the ranks quantiles.
    """
    n_rows = orders.shape[1]
    for feature in range(len(columns)):
        n_distinct, previous = 0, -np.inf
        if limits[feature] < n_rows:
            for position in range(n_rows):
                value = columns[feature, orders[feature, position]]
                n_distinct += value > previous
                previous = value
        rank, full_at, previous = 0, 0, -np.inf
        for position in range(n_rows):
            row = orders[feature, position]
            value = columns[feature, row]
            if value > previous and position >= full_at:
                if n_distinct > limits[feature]:
                    full_at = position + (n_rows - position) // (limits[feature] - rank)
                rank += 1
                lowest[feature, rank] = row
            ranks[feature, row], highest[feature, rank], previous = rank, row, value
        n_ranks[feature] = rank + 1
