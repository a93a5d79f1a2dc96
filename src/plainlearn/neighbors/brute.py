"""Neighbours by looking at every training row.

The plain way measures each pair exactly. For Euclidean distance there is a faster one:

    1. Bracket each pair's distance with the float32 sketch (see ``core.sketch``).
    2. Shortlist a row only if its bracket starts below the k-th smallest upper end so far.
    3. Settle the shortlist in float64.

Each tile of products is compared while it is still in registers, so the queries x rows matrix
never exists. A query that the sketch cannot help (it has thousands of ties, or lies far from the
data) goes the plain way. So does one that asks for a large share of the rows.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import CACHED_CELLS, Floats, Ints
from plainlearn.core.distances import SQUARED, TILE, fill_distances, pack, product_tile
from plainlearn.core.kernels import kernel, step
from plainlearn.core.simd import at_most, first_lane, load, splat
from plainlearn.core.sketch import (
    WIDTH,
    Sketch,
    frame_of,
    frame_positions,
    sketch_points,
    sketch_queries,
)
from plainlearn.core.threads import row_blocks
from plainlearn.neighbors.found import Found, forget, offer, offer_panel, room_for_nearest, start_at

FEW_ROWS = 256  # for these, nothing beats the plain way
BLOCK_QUERIES = 128  # they stay in the cache while the points stream past
_BLOCK_WORK = 1 << 34  # under a second, after which Ctrl-C is heard
_ROWS_PER_SETTLED_ROW = 32  # settling one row takes as long as measuring this many in panels
_GAPS_PER_HEAP_SLOT = 11_000  # each slot of a long heap takes as long as measuring this many
_GAPS_PER_PARTITIONED = 60  # and so does each distance that is partitioned instead
_GIVEN_UP = -np.inf  # a bar that no row clears


class Shortlists(NamedTuple):
    """For each query, the rows that wait to be settled."""

    rows: Ints
    lows: Floats  # where each one's bracket starts
    lengths: Ints
    highs: Found  # the k smallest upper ends, or the radius, in the sketch's units
    n_settled: Ints


class BruteForce:
    """Searches all the points, for a block of queries at a time."""

    def __init__(self, points: Floats, power: float) -> None:
        self.points, self.power = points, power
        self.block_queries = max(TILE, min(BLOCK_QUERIES, _BLOCK_WORK // points.size))
        as_costly = (points.size + _GAPS_PER_PARTITIONED * len(points)) // _GAPS_PER_HEAP_SLOT
        self.longest_heap = max(64, min(as_costly, len(points) // _ROWS_PER_SETTLED_ROW))
        self.sketch = None
        if power == SQUARED and len(points) > FEW_ROWS:
            self.frame = frame_of(points[frame_positions(len(points))])
            self.sketch = sketch_points(points, self.frame)

    def search(self, queries: Floats, found: Found) -> None:
        remaining = np.arange(len(queries))
        k = 1 if found.within_radius else found.rows.shape[1]
        if self.power == SQUARED and k > self.longest_heap:
            return self._select(queries, found)
        if self.sketch is not None and k * _ROWS_PER_SETTLED_ROW < len(self.points):
            lists = self._shortlists(found, k)
            sketches = sketch_queries(queries, self.frame), self.sketch
            stride = _stride(self.sketch.values, len(queries), found)
            _shortlist(queries, self.points, *sketches, stride, lists, found)
            remaining = np.flatnonzero(lists.highs.distances[:, 0] == _GIVEN_UP)
            forget(found, remaining)
        if len(remaining):
            panels, rows = self._exact
            stride = _stride(panels, len(remaining), found)
            _measure_all(queries, remaining, panels, stride, rows, self.power, found)

    def _select(self, queries: Floats, found: Found) -> None:
        """For a large k, partitioning all the distances is faster than keeping a heap."""
        n_rows, k = len(self.points), found.rows.shape[1]
        for part in row_blocks(len(queries), max(4 * TILE, 2 * CACHED_CELLS // n_rows)):
            distances = np.empty((part.stop - part.start, n_rows))
            fill_distances(queries[part], self._exact[0], distances)
            bars = np.partition(distances, k - 1)[:, k - 1].copy()
            _offer_up_to(bars, distances, part.start, found)

    def _shortlists(self, found: Found, k: int) -> Shortlists:
        n_queries = len(found.rows)
        highs = room_for_nearest(n_queries, k)
        if found.within_radius:
            with np.errstate(over="ignore"):
                highs.distances[:, 0] = found.distances[:, 0] * self.frame.scale**2
        shape = (n_queries, 8 * k + 4 * WIDTH)
        lengths, n_settled = np.zeros((2, n_queries), np.int64)
        return Shortlists(np.empty(shape, np.int64), np.empty(shape), lengths, highs, n_settled)

    @cached_property
    def _exact(self) -> tuple[Floats, Ints]:
        return pack(self.points), np.arange(len(self.points))


def _stride(panels: Floats, n_queries: int, found: Found) -> int:
    """A step that visits every panel once, in scattered order.

    In sorted data each row would be nearer than the last, and every one would clear the bar.
    But a radius never moves, and a few queries mostly wait for memory, which is fastest in order.
    """
    if n_queries <= 2 * TILE or found.within_radius:
        return 1
    stride = int(0.618 * len(panels))
    while math.gcd(stride, len(panels)) != 1:
        stride += 1
    return stride


@kernel(borrows=True)
def _shortlist(
    queries: Floats,
    points: Floats,
    query_sketch: Sketch,
    point_sketch: Sketch,
    stride: int,
    lists: Shortlists,
    found: Found,
) -> None:
    query_values, query_floors, query_doubts = query_sketch
    panels, floors, doubts = point_sketch
    rows, lows, lengths, highs, n_settled = lists
    bars, k = highs.distances, highs.distances.shape[1]
    n_given_up = 0
    for visit in range(len(panels)):
        p = visit * stride % len(panels)
        for first in range(0, len(queries), TILE):
            tile = product_tile(query_values, first, panels, p, load(floors, (p * WIDTH,)))
            for q in range(first, min(first + TILE, len(queries))):
                low = tile[q - first] + splat(panels, query_floors[q])
                close = at_most(low, splat(panels, bars[q, 0]))
                while close:
                    lane = first_lane(close)
                    close &= close - 1
                    row = p * WIDTH + lane
                    rows[q, lengths[q]], lows[q, lengths[q]] = row, low[lane]
                    lengths[q] += 1
                    if not found.within_radius:
                        high = np.float64(low[lane]) + query_doubts[q] + doubts[row]
                        offer(highs, q, high, row)
                    if lengths[q] == rows.shape[1]:
                        _settle(queries, q, points, lists, found)
                        if n_settled[q] > 4 * k + visit * WIDTH // _ROWS_PER_SETTLED_ROW:
                            bars[q, 0], close = _GIVEN_UP, 0
                            n_given_up += 1
        if n_given_up == len(queries):
            return
    for q in range(len(queries)):
        _settle(queries, q, points, lists, found)


@kernel(borrows=True, inner=True)
def _settle(queries: Floats, q: int, points: Floats, lists: Shortlists, found: Found) -> None:
    """Empty a shortlist. The bar has dropped since most rows joined it, so few are measured."""
    rows, n_left = lists.rows, 0
    for slot in range(lists.lengths[q]):
        rows[q, n_left] = rows[q, slot]
        n_left += lists.lows[q, slot] <= lists.highs.distances[q, 0]
    for first in range(0, n_left, 4):
        last = min(first + 3, n_left - 1)
        second, third = min(first + 1, last), min(first + 2, last)
        four = rows[q, first], rows[q, second], rows[q, third], rows[q, last]
        distances = _four_distances(queries, q, points, four)
        for i in range(last + 1 - first):
            offer(found, q, distances[i], four[i])
    lists.n_settled[q] += n_left
    lists.lengths[q] = 0


@step
def _four_distances(
    queries: Floats, q: int, points: Floats, rows: tuple[int, ...]
) -> tuple[float, ...]:
    """Each addition waits for the one before it, so four sums take no longer than one."""
    a = b = c = d = 0.0
    for f in range(points.shape[1]):
        a += (points[rows[0], f] - queries[q, f]) ** 2
        b += (points[rows[1], f] - queries[q, f]) ** 2
        c += (points[rows[2], f] - queries[q, f]) ** 2
        d += (points[rows[3], f] - queries[q, f]) ** 2
    return a, b, c, d


@kernel(borrows=True)
def _offer_up_to(bars: Floats, distances: Floats, first: int, found: Found) -> None:
    for q in range(len(bars)):
        start_at(found, first + q, bars[q])
        for row in range(distances.shape[1]):
            if distances[q, row] <= bars[q]:
                offer(found, first + q, distances[q, row], row)


@kernel(borrows=True)
def _measure_all(
    queries: Floats,
    chosen: Ints,
    panels: Floats,
    stride: int,
    rows: Ints,
    power: float,
    found: Found,
) -> None:
    for visit in range(len(panels)):
        p = visit * stride % len(panels)
        for i in range(len(chosen)):
            offer_panel(found, queries, chosen[i], panels, p, rows, power)
