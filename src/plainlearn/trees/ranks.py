"""Columns as ranks: all that a tree needs to know of X.

A split asks only which values are smaller than which. So each column is sorted once, and each
value is replaced by its rank among the column's distinct values:

    x      2.5   NaN   -1   2.5   1e9
    rank    2     0     1    2     3        rank 0 means missing

Ranks are small whole numbers, which can be counted instead of compared. They lose nothing,
whatever the column's unit or offset, and every tree of a forest and every round of boosting
shares them. ``max_bins`` gives neighbouring values the same rank.
"""

from typing import Any

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.kernels import kernel
from plainlearn.core.threads import map_blocks
from plainlearn.trees.records import Nonzeros

MISSING = 0
MAX_ROWS = 1 << 30  # so that 32 bits can number every node
MAX_CODE = (1 << 31) - 1
SHORT = 1 << 16
BLOCK_CELLS = 1 << 17
NOT_LISTED = -1
MOSTLY_ZERO = 8  # rows for each value that is not zero


class RankedColumns:
    """The ranks of X, one column after another, and the way back from ranks to values."""

    def __init__(
        self,
        X: Floats,
        weight: Floats,
        is_categorical: Array,
        max_bins: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        n_rows, n_features = X.shape
        if n_rows > MAX_ROWS:
            raise ValueError(f"X has {n_rows} rows, and trees take at most {MAX_ROWS}.")
        self.X, self.is_categorical = X, is_categorical
        self._limits = np.where(is_categorical, n_rows, min(max_bins or n_rows, n_rows))
        self._has_categories = is_categorical.any()
        self._weightless = np.flatnonzero(weight == 0)
        # Ranks of 16 bits are half the size, so twice as many stay in the cache.
        most = self._limits.max()
        self.ranks: Ints = np.empty((n_features, n_rows), np.uint16 if most < SHORT else np.uint32)
        self.n_ranks = np.empty(n_features, np.int64)
        # For each rank, a row with its lowest value and one with its highest.
        self._lowest = np.empty((n_features, most + 1), np.uint32)
        self._highest = np.empty_like(self._lowest) if max_bins else self._lowest
        self._lowest[:, MISSING] = self._highest[:, MISSING] = 0
        self._n_listed = np.full(n_features, NOT_LISTED)

        items = map_blocks(self._rank_block, n_features, max(1, BLOCK_CELLS // n_rows), n_jobs)
        self._items = np.concatenate(items)
        self.short_and_long: tuple[Ints, Ints] = np.empty((0, 0), np.uint16), self.ranks
        if self.n_ranks.max() <= SHORT:
            self.ranks = self.ranks.astype(np.uint16, copy=False)
            self.short_and_long = self.ranks, np.empty((0, 0), np.uint32)

    def _rank_block(self, block: slice) -> Ints:
        """Rank a few columns. Return the ``Nonzeros.items`` of those that are mostly zero."""
        columns = np.fmax(self.X[:, block].T, -np.inf, order="C")  # NaN becomes -inf: sorts first
        columns[:, self._weightless] = -np.inf  # these rows must not move a quantile
        _require_codes(columns, self.is_categorical[block], block.start)
        is_nonzero, limits = columns != 0, self._limits[block]
        n_nonzero = is_nonzero.sum(axis=1, dtype=np.int32)
        is_sparse = n_nonzero <= columns.shape[1] // MOSTLY_ZERO

        ranks = np.empty(columns.shape, np.uint32)
        outputs = ranks, self._lowest[block], self._highest[block], self.n_ranks[block]
        if is_sparse.all() and n_nonzero.max() < limits.min():  # one zero can stand for them all
            a_zero = is_nonzero.argmin(axis=1, keepdims=True)
            rows = a_zero.repeat(n_nonzero.max() + 1, axis=1)
            has_value = np.arange(rows.shape[1]) < n_nonzero[:, np.newaxis]
            rows[has_value] = np.flatnonzero(is_nonzero) % columns.shape[1]
            orders = _pick(rows, np.argsort(_pick(columns, rows)))
            _rank(columns, orders, limits, *outputs)
            self.ranks[block] = _pick(ranks, a_zero)
            np.put_along_axis(self.ranks[block], orders, _pick(ranks, orders), axis=1)
        else:
            orders = np.argsort(columns)
            _rank(columns, orders, limits, *outputs)
            self.ranks[block] = ranks

        if not is_sparse.any() or self._has_categories:  # to compile both would take too long
            return np.empty(0, np.int64)
        values = _pick(columns, orders)
        is_sparse &= np.isinf(values).sum(axis=1) == len(self._weightless)  # and has no gaps
        self._n_listed[block] = np.where(is_sparse, n_nonzero, NOT_LISTED)
        listed = (values != 0) & is_sparse[:, np.newaxis]
        keys = np.sign(values[listed]).astype(np.int64) * _pick(ranks, orders)[listed]
        return keys << 32 | orders[listed]

    def nonzeros(self, rows: Ints) -> Nonzeros | None:
        """For a tree that learns from these rows; None if no column is mostly zero."""
        if not len(self._items):
            return None
        place = np.full(len(self.X), -1, np.int32)
        place[rows] = np.arange(len(rows))
        starts = np.append(0, np.cumsum(np.maximum(self._n_listed, 0)))
        return Nonzeros(self._n_listed != NOT_LISTED, starts, self._items, place)

    def value(self, feature: Ints, rank: Ints) -> Floats:
        """The lowest value that has this rank."""
        return self.X[self._lowest[feature, rank], feature]

    def threshold(self, feature: Ints, below: Ints, above: Ints) -> Floats:
        """A number halfway between the values of two ranks."""
        low, high = self.X[self._highest[feature, below], feature], self.value(feature, above)
        middle = low / 2 + high / 2
        middle = np.where((low <= middle) & (middle < high), middle, low)  # adjacent floats
        middle[below == MISSING] = -np.inf  # these two part the missing values from all the rest
        middle[above == MISSING] = np.inf
        return middle


def categorical_mask(model: Any, chosen: Any) -> Array:
    """Which of a model's columns are categorical, given indices, names or a boolean mask."""
    n_features = model.n_features_in_
    mask = np.zeros(n_features, bool)
    chosen = np.asarray([] if chosen is None else list(chosen))
    if chosen.size == 0:
        return mask
    if chosen.dtype.kind == "U":
        names = list(getattr(model, "feature_names_in_", []))
        if unknown := [name for name in chosen.tolist() if name not in names]:
            raise ValueError(f"categorical_features names {unknown}, but X has no such columns.")
        return np.isin(names, chosen)
    is_mask = chosen.dtype.kind == "b" and chosen.shape == mask.shape
    are_indices = chosen.dtype.kind in "iu" and 0 <= chosen.min() <= chosen.max() < n_features
    if not (is_mask or are_indices):
        raise ValueError(
            f"categorical_features must be column names, indices from 0 to {n_features - 1}, "
            f"or {n_features} booleans; got {chosen}."
        )
    mask[chosen] = True
    return mask


def _require_codes(columns: Floats, is_categorical: Array, first_feature: int) -> None:
    for index in np.flatnonzero(is_categorical):
        codes = columns[index]
        wrong = (codes != np.clip(np.floor(codes), 0, MAX_CODE)) & (codes != -np.inf)
        if wrong.any():
            raise ValueError(
                f"Categorical column {first_feature + index} holds {codes[wrong][0]}. Categories "
                f"must be whole numbers from 0 to {MAX_CODE}, or NaN where they are missing."
            )


def _pick(table: Array, places: Ints) -> Array:
    """From each row of the table, the places in that row of ``places``."""
    return table[np.arange(len(table))[:, np.newaxis], places]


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
