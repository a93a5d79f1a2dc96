"""The sums behind the moments of dense rows: Σ w g, Σ w g² and Σ w g gᵀ, with g = x - origin.

The rows are copied a few at a time into a tile that stays in the fastest cache, and all the
arithmetic happens there. So X may have either order and either float type, with the same answer.

A vector instruction works on neighbours in memory. A long row fills several vectors, so it lies
along the tile. A short row would leave them half empty, so then the columns lie along the tile.
"""

from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import (
    CACHED_CELLS,
    Array,
    Floats,
    Ints,
    aligned,
    kernel_ready,
    read_only,
)
from plainlearn.core.kernels import kernel, step
from plainlearn.core.products import column_products
from plainlearn.core.row_access import fetch
from plainlearn.core.simd import if_less, lanes, load, multiply_add, splat, store

LEAST_SQUARE = 1e-300  # stands in for a square that would round to zero
_LANES = lanes(np.float64)
_LINE = 8  # float64 values in a cache line
_SHORT_ROW = 24  # columns
_BLAS_ROW = 512  # BLAS first copies its input to a layout of its own, which only pays from here
_NOTHING_AHEAD = np.empty(0, np.intp)


class Sums(NamedTuple):
    """A row for each group, and one matrix of pairs for all. Rows are padded to whole vectors."""

    weight: Floats
    origin: Floats
    gaps: Floats
    squares: Floats
    pairs: Floats


def dense_moments(
    X: Array, y: Floats, weight: Floats, groups: Ints, n_groups: int, full: bool
) -> tuple[Floats, ...]:
    """The weight, mean and squares of each group of rows of [X y], and the scatter if ``full``."""
    n_columns = X.shape[1] + y.shape[1]
    is_float = X.dtype in (np.float64, np.float32) and X.flags.aligned
    X = read_only(X) if is_float else kernel_ready(X)
    bounds = np.zeros((2, n_groups, n_columns))
    _find_origin(X, y, weight, groups, bounds, np.zeros(n_groups, np.intp))
    origin = bounds[0]
    for _ in range(2):
        sums = _add_up(X, y, weight, groups, origin, full)
        squares, scatter = np.empty(origin.shape), np.empty((n_columns * full, n_columns))
        # Any typical value is near enough to the mean. If it was not, go again from the mean.
        if _centre(sums, origin, squares, scatter):
            break
    return sums.weight, origin, squares, scatter


def _add_up(X: Array, y: Floats, weight: Floats, groups: Ints, origin: Floats, full: bool) -> Sums:
    n_groups, n_columns = origin.shape
    width, by_blas = _round_up(n_columns, _LANES), full and n_columns > _BLAS_ROW
    width += _LINE * (width % 128 == 0)  # or all rows would compete for the same part of the cache
    n_pairs = _round_up(n_columns, 4) if full and not by_blas else 0
    room = aligned((3 * n_groups + n_pairs, width), np.float64)
    room.fill(0)
    room[:n_groups, :n_columns] = origin
    parts = room[:n_groups], room[n_groups : 2 * n_groups], room[2 * n_groups : 3 * n_groups]
    sums = Sums(np.zeros(n_groups), *parts, room[3 * n_groups :])

    if n_groups == 1 and n_columns <= _SHORT_ROW:
        n_rows = 256 if n_columns <= 16 else 128
        tile = aligned((n_columns + 1, n_rows), np.float64)
        _add_short_rows(X, y, weight, sums, tile, _cache_lines(X, n_rows))
        return sums
    n_rows = max(8, min(48, CACHED_CELLS // 2 // width))
    tile = aligned((len(X) if by_blas else n_rows, width), np.float64)
    tile[:, n_columns:] = 0
    _add_long_rows(X, y, weight, groups, sums, tile, n_rows, _cache_lines(X, n_rows))
    return sums._replace(pairs=column_products(tile)) if by_blas else sums


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _cache_lines(X: Array, n_rows: int) -> Ints:
    """Where a tile's values lie in X, from its first on, so that they can be sent for early."""
    down, across = X.strides[0] // X.itemsize, X.strides[1] // X.itemsize
    if X.size > 3 * CACHED_CELLS and down == 1:
        return np.add.outer(np.arange(X.shape[1]) * across, np.arange(0, n_rows, _LINE)).ravel()
    if X.size > 3 * CACHED_CELLS and X.flags.c_contiguous:
        return np.arange(0, n_rows * down, _LINE)
    return _NOTHING_AHEAD


@kernel(borrows=True)
def _find_origin(
    X: Array, y: Floats, weight: Floats, groups: Ints, bounds: Floats, n_met: Ints
) -> None:
    """Set ``bounds[0]`` to the median of each group's first three rows: one may be an outlier."""
    low, high = bounds[0], bounds[1]
    n_wanted, n_features = 3 * len(low), X.shape[1]
    for row in range(len(X)):
        group = groups[row]
        if weight[row] > 0 and n_met[group] < 3:
            for j in range(low.shape[1]):
                x = X[row, j] if j < n_features else y[row, j - n_features]
                a, b = (low[group, j], high[group, j]) if n_met[group] else (x, x)
                low[group, j] = min(a, x) if n_met[group] < 2 else max(a, min(x, b))
                high[group, j] = max(b, x)
            n_met[group] += 1
            n_wanted -= 1
            if n_wanted == 0:
                return


@kernel(borrows=True)
def _add_short_rows(
    X: Array, y: Floats, weight: Floats, sums: Sums, tile: Floats, lines: Ints
) -> None:
    """The tile has a row for each column, and a last one for √w."""
    n_columns, n_rows = len(tile) - 1, tile.shape[1]
    share = len(lines) // n_columns + 1
    for start in range(0, len(X), n_rows):
        stop = min(start + n_rows, len(X))
        for j in range(n_columns):
            _send_for(X, stop, lines[j * share : (j + 1) * share])
            if j < X.shape[1]:
                _copy(X[start:stop, j], tile[j])
            else:
                _copy(y[start:stop, j - X.shape[1]], tile[j])
        _add_columns(tile, weight[start:stop], sums)


@kernel(borrows=True, reorder=True, inner=True)
def _add_columns(tile: Floats, weight: Floats, sums: Sums) -> None:
    root, total = tile[-1], 0.0
    for row in range(len(weight)):
        root[row] = np.sqrt(weight[row])
        total += weight[row]
    sums.weight[0] += total
    for j in range(len(tile) - 1):
        origin, gaps, squares = sums.origin[0, j], 0.0, 0.0
        for row in range(len(weight)):
            gap = tile[j, row] - origin
            gaps += weight[row] * gap
            squares += weighted_square(gap, weight[row])
            tile[j, row] = root[row] * gap
        sums.gaps[0, j] += gaps
        sums.squares[0, j] += squares
        for i in range(min(j + 1, len(sums.pairs))):
            product = 0.0
            for row in range(len(weight)):
                product += tile[i, row] * tile[j, row]
            sums.pairs[j, i] += product


@step
def weighted_square(gap: float, w: float) -> float:
    """Never zero for a gap that is not, or a column of tiny numbers would pass for a constant."""
    return max(w * gap * gap, min(abs(w * gap), LEAST_SQUARE))


@kernel(borrows=True)
def _add_long_rows(
    X: Array,
    y: Floats,
    weight: Floats,
    groups: Ints,
    sums: Sums,
    room: Floats,
    n_rows: int,
    lines: Ints,
) -> None:
    """If there is ``room`` for all rows, they are left there as √w g, for BLAS to multiply."""
    n_features, share = X.shape[1], len(lines) // n_rows + 1
    for start in range(0, len(X), n_rows):
        stop = min(start + n_rows, len(X))
        tile = room[start:stop] if len(room) > n_rows else room[: stop - start]
        if X.strides[0] < X.strides[1]:
            for j in range(n_features):
                _copy(X[start:stop, j], tile[:, j])
        else:
            for row in range(len(tile)):
                _copy(X[start + row], tile[row])
        for j in range(y.shape[1]):
            _copy(y[start:stop, j], tile[:, n_features + j])
        for row in range(len(tile)):
            _send_for(X, stop, lines[row * share : (row + 1) * share])
            _add_row(tile, row, weight[start + row], groups[start + row], sums)
        _add_pairs(tile, sums.pairs)


@step
def _add_row(tile: Floats, row: int, w: float, group: int, sums: Sums) -> None:
    sums.weight[group] += w
    least, root = splat(tile, LEAST_SQUARE), splat(tile, np.sqrt(w))
    for j in range(0, tile.shape[1] - _LANES + 1, _LANES):
        gap = load(tile, (row, j)) - load(sums.origin, (group, j))
        part = splat(tile, w) * gap
        floor = if_less(abs(part), least, abs(part), least)  # as in weighted_square
        square = if_less(part * gap, floor, floor, part * gap)
        store(sums.gaps, (group, j), load(sums.gaps, (group, j)) + part)
        store(sums.squares, (group, j), load(sums.squares, (group, j)) + square)
        store(tile, (row, j), root * gap)


@kernel(borrows=True, inner=True)
def _add_pairs(tile: Floats, pairs: Floats) -> None:
    """The lower triangle. Four columns meet a vector of others, and are summed in registers."""
    for j in range(0, len(pairs), _LANES):
        for i in range(j, len(pairs), 4):
            a = b = c = d = splat(tile, 0.0)
            for row in range(len(tile)):
                others, own = load(tile, (row, j)), tile[row, i:]
                a = multiply_add(splat(tile, own[0]), others, a)
                b = multiply_add(splat(tile, own[1]), others, b)
                c = multiply_add(splat(tile, own[2]), others, c)
                d = multiply_add(splat(tile, own[3]), others, d)
            store(pairs, (i, j), load(pairs, (i, j)) + a)
            store(pairs, (i + 1, j), load(pairs, (i + 1, j)) + b)
            store(pairs, (i + 2, j), load(pairs, (i + 2, j)) + c)
            store(pairs, (i + 3, j), load(pairs, (i + 3, j)) + d)


@step
def _copy(source: Array, target: Floats) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@step
def _send_for(X: Array, first_row: int, lines: Ints) -> None:
    """Have memory deliver the next tile bit by bit, while this one is worked on."""
    start = first_row * (X.strides[0] // X.itemsize)
    for at in range(len(lines)):
        fetch(X, start + lines[at])


@kernel(borrows=True)
def _centre(sums: Sums, mean: Floats, squares: Floats, scatter: Floats) -> bool:
    """Move the sums from the origin to the mean, and say whether that kept enough digits."""
    is_exact = True
    for i in range(len(scatter)):
        for j in range(i + 1):
            scatter[i, j] = sums.pairs[i, j]
    for group in range(len(mean)):
        gaps, weight = sums.gaps[group], sums.weight[group] or 1.0
        for i in range(mean.shape[1]):
            drift = gaps[i] / weight
            mean[group, i] += drift
            squares[group, i] = max(sums.squares[group, i] - drift * gaps[i], 0.0)
            is_exact &= not drift * gaps[i] > 0.99 * sums.squares[group, i]
            for j in range(min(i + 1, len(scatter))):
                scatter[i, j] -= drift * gaps[j]
    for i in range(len(scatter)):
        for j in range(i):
            scatter[j, i] = scatter[i, j]
    return is_exact
