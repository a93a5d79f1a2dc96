"""Kernels: how alike two rows are.

    linear    x·z                    rbf        exp(−γ ‖x − z‖²)
    poly      (γ x·z + coef0)^degree   sigmoid    tanh(γ x·z + coef0)

A machine only ever compares many rows with a few *landmarks*: the rows whose coefficients have
just changed, or the support vectors. The landmarks are packed once, and the rows stream past them
in tiles that stay in the cache, so the whole kernel matrix never exists.

The RBF's distance is quickest as ‖x‖² + ‖z‖² − 2 x·z. For long rows that would cancel, and it is
summed from the differences instead. Of sparse rows only the common columns are packed, and
``rare_columns.py`` adds the share of the others.
"""

import math
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import CACHED_CELLS, Floats, Ints, cached_rows, read_only
from plainlearn.core.distances import (
    SQUARED,
    TILE,
    empty_panels,
    fill_panels,
    panel_distances,
    product_tile,
)
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import squared_norms
from plainlearn.core.simd import Vector, if_less, lanes, load, multiply_add, splat, store
from plainlearn.core.threads import map_blocks
from plainlearn.svm.points import Points
from plainlearn.svm.rare_columns import index_of, rare_products

_PRODUCTS, _RBF_BY_PRODUCTS, _RBF_BY_DIFFERENCES = range(3)
_SAFE_SQUARED_LENGTH = 1e4  # ‖x‖² + ‖z‖² − 2 x·z is then off by about 1e-12 at most
_FAR = 64.0  # from this squared distance on, exp(−distance) counts as zero
_LANES = lanes(np.float64)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(8, -1, -1))


def padded(count: int) -> int:
    """The count, rounded up to whole vectors."""
    return -(-count // _LANES) * _LANES


class _Packed(NamedTuple):
    panels: Floats
    squared_lengths: Floats  # padded like the panels
    formula: int
    coef0: float
    degree: int
    is_sparse: bool  # if so, the panels hold only the common columns


class Landmarks:
    """Some of the points, ready to be compared with others."""

    def __init__(self, points: Points, rows: Ints) -> None:
        self.kernel, self.count, self.width = points.kernel, len(rows), padded(len(rows))
        # A tile must be tall enough to repay fetching the landmarks, yet stay in the cache.
        tallest = min(2 * CACHED_CELLS // max(len(rows), 1), cached_rows(points.values_per_row))
        self.tile_rows = max(32, tallest // _LANES * _LANES)
        if self.kernel.name == "precomputed":
            self._columns = np.array(rows, np.intp)
        else:
            self._packed = self._pack(points, rows)

    def _pack(self, points: Points, rows: Ints) -> _Packed:
        n_dense = points.X.shape[1]
        if points.is_sparse:
            self._sparse = points.X[rows]
            self._index = index_of(self._sparse, points.scale)
            n_dense = self._index.n_common
        panels, lengths = empty_panels(len(rows), n_dense, np.float64), np.zeros(self.width)
        self._rare_lengths = np.zeros(len(rows))

        def pack(part: slice) -> None:
            dense, self._rare_lengths[part] = self._read(points, rows[part], 0, np.empty((0, 0)))
            lengths[part] = self._rare_lengths[part] + squared_norms(dense)
            own_panels = panels[part.start // _LANES : padded(part.stop) // _LANES]
            fill_panels(read_only(dense), own_panels)

        map_blocks(pack, len(rows), padded(2 * cached_rows(n_dense)))
        name, formula = self.kernel.name, _PRODUCTS
        if name == "rbf":
            cancels = lengths.max(initial=0) > _SAFE_SQUARED_LENGTH
            formula = _RBF_BY_DIFFERENCES if cancels else _RBF_BY_PRODUCTS
        coef0 = 0.0 if name == "linear" else float(self.kernel.coef0)
        degree = int(self.kernel.degree) if name == "poly" else 1
        return _Packed(panels, lengths, formula, coef0, degree, points.is_sparse)

    def compare(
        self, points: Points, rows: Ints, out: Floats | None = None, stop: int = 0
    ) -> Floats:
        """The kernel of these rows with each landmark, then filler up to a ``padded`` width.

        A ``stop`` leaves out the landmarks from there on.
        """
        out = np.empty((len(rows), self.width)) if out is None else out
        stop = padded(stop) or self.width
        if self.kernel.name == "precomputed":
            _look_up(points.X, rows, self._columns, out)
            return out
        dense, lengths = self._read(points, rows, stop, out)
        if points.is_sparse and self._packed.formula == _RBF_BY_DIFFERENCES:
            self._rare_distances(points, rows, lengths, out[:, : min(stop, self.count)])
        _fill_tile(dense, lengths, self._packed, stop, out)
        if self.kernel.name == "sigmoid":
            np.tanh(out[:, :stop], out=out[:, :stop])
        return out

    def _read(self, points: Points, rows: Ints, stop: int, out: Floats) -> tuple[Floats, Floats]:
        """The rows' dense columns; and over the rare ones, squared lengths and products (out)."""
        if points.is_sparse:
            return rare_products(self._index, points.stored, rows, stop, out)
        return points.take(rows), np.zeros(len(rows))

    @np.errstate(over="ignore", invalid="ignore")
    def _rare_distances(self, points: Points, rows: Ints, lengths: Floats, out: Floats) -> None:
        """Turn products into squared distances. Long rows that lie close are measured again."""
        both = lengths[:, None] + self._rare_lengths[: out.shape[1]]
        out[:] = both - 2 * out
        row, landmark = np.nonzero((both > _SAFE_SQUARED_LENGTH) & ~(out > _FAR + 1e-12 * both))
        gaps = (points.X[rows[row]] - self._sparse[landmark]) * points.scale
        gaps.data[self._index.places[gaps.indices] >= 0] = 0  # the common columns come later
        out[row, landmark] = squared_norms(gaps)


def kernel_matrix(points: Points, rows: Ints) -> Floats:
    """The kernel between every two of these rows, ``padded`` in width."""
    landmarks = Landmarks(points, rows)
    matrix = np.empty((len(rows), landmarks.width))
    # The matrix is symmetric, but copying a value beats computing it only for many long rows.
    is_costly = points.X.shape[1] > max(40, 30_000 / len(rows))
    mirrors = is_costly and points.kernel.name != "precomputed"
    matrix[:, len(rows) :] = 0

    def fill(part: slice) -> None:
        landmarks.compare(points, rows[part], matrix[part], part.stop if mirrors else 0)
        if mirrors:
            matrix[: part.start, part] = matrix[part, : part.start].T

    map_blocks(fill, len(rows), min(landmarks.tile_rows, 128) if mirrors else landmarks.tile_rows)
    return matrix


def weighted_sums(points: Points, rows: Ints, of: Ints, weights: Floats) -> Floats:
    """For each of ``rows``, Σ weight · kernel over the rows ``of``."""
    if points.kernel.name == "linear":  # the weighted rows can be added up first
        return points.products(rows, points.combine(of, weights))
    if points.kernel.name == "precomputed":
        return points.combine(of, weights)[rows]
    landmarks = Landmarks(points, of)

    def add_up(part: slice) -> Floats:
        return landmarks.compare(points, rows[part])[:, : len(of)] @ weights

    return np.concatenate(map_blocks(add_up, len(rows), landmarks.tile_rows))


@kernel
def _look_up(matrix: Floats, rows: Ints, columns: Ints, out: Floats) -> None:
    for i in range(len(rows)):
        for j in range(out.shape[1]):
            out[i, j] = matrix[rows[i], columns[j]] if j < len(columns) else 0.0


@kernel(borrows=True)
def _fill_tile(points: Floats, lengths: Floats, landmarks: _Packed, stop: int, out: Floats) -> None:
    """Turn each vector of products or distances into kernel values while it is in registers.

    For sparse points, ``out`` and ``lengths`` start with the share of the rare columns.
    """
    panels, width, zero = landmarks.panels, landmarks.panels.shape[2], splat(out, 0.0)
    for f in range(points.shape[1]):
        for q in range(len(points)):
            lengths[q] += points[q, f] * points[q, f]
    for p in range(stop // width):
        if landmarks.formula == _RBF_BY_DIFFERENCES:
            for q in range(len(points)):
                rare = load(out, (q, p * width)) if landmarks.is_sparse else zero
                squared = rare + panel_distances(points, q, panels, p, SQUARED)
                store(out, (q, p * width), _decay(out, squared))
            continue
        their_lengths = load(landmarks.squared_lengths, (p * width,))
        for q in range(0, len(points), TILE):
            products = product_tile(points, q, panels, p, zero)
            for i in range(TILE):
                if q + i >= len(points):
                    break
                at = q + i, p * width
                product = products[i] + load(out, at) if landmarks.is_sparse else products[i]
                if landmarks.formula == _RBF_BY_PRODUCTS:
                    both = their_lengths + splat(out, lengths[q + i])
                    values = _decay(out, multiply_add(splat(out, -2.0), product, both))
                else:
                    values, base = splat(out, 1.0), product + splat(out, landmarks.coef0)
                    for _ in range(landmarks.degree):
                        values = values * base
                store(out, at, values)


@kernel(inline=True)
def _decay(like: Floats, x: Vector) -> Vector:
    """exp(−x) to within 1e-14, as exp(−x / 64)⁶⁴: a short Taylor series, squared six times.

    The library's ``exp`` takes one number at a time, and would cost more than the distance.
    """
    small, value = x * splat(like, -1 / 64), splat(like, 0.0)
    for coefficient in _TAYLOR:
        value = multiply_add(value, small, splat(like, coefficient))
    for _ in range(6):
        value = value * value
    return if_less(x, splat(like, _FAR), value, splat(like, 0.0))
