"""Neighbours among sparse rows, such as documents, from an inverted index.

A query's overlaps bracket its distance to every row (see ``core.sparse_distances``). The k-th
smallest upper end is the bar, and only the few rows whose bracket starts below it are measured.
"""

from typing import Any

import numpy as np

from plainlearn.core.arrays import Floats, Matrix
from plainlearn.core.distances import LANES, TILE
from plainlearn.core.kernels import kernel, step
from plainlearn.core.row_access import kernel_rows
from plainlearn.core.simd import Vector, at_most, first_lane, load, splat
from plainlearn.core.sparse_distances import (
    UNDERFLOW,
    Inverted,
    fill_overlaps,
    length,
    merged_distance,
    slack,
)
from plainlearn.neighbors.found import Found, offer, start_at

_BLOCK_WORK = 1 << 28  # stored values read, at worst, before Ctrl-C is heard


class InvertedIndex:
    """Searches sparse points by squared Euclidean or Manhattan distance."""

    def __init__(self, points: Matrix, power: float) -> None:
        self.points, self.slack = Inverted.of(points, power), slack(points.shape[1])
        self.block_queries = max(TILE, min(256, _BLOCK_WORK // (points.nnz + points.shape[0])))

    def search(self, queries: Matrix, found: Found) -> None:
        overlaps = np.empty(len(self.points.lengths))
        _search(kernel_rows(queries), self.points, self.slack, overlaps, found)


@kernel(borrows=True)
def _search(queries: Any, points: Inverted, slack: float, overlaps: Floats, found: Found) -> None:
    bars, lengths = found.distances, points.lengths
    for q in range(len(bars)):
        fill_overlaps(queries, q, points, overlaps)
        own = length(queries, q, points.power)
        if not found.within_radius:
            _set_bar(found, q, own + UNDERFLOW, lengths, overlaps, 1 + slack)
        for first in range(0, len(lengths), LANES):
            lows = _bracket_ends(own - UNDERFLOW, lengths, overlaps, first, 1 - slack)
            close = at_most(lows, splat(bars, bars[q, 0]))
            while close:
                row = first + first_lane(close)
                close &= close - 1
                offer(found, q, merged_distance(queries, q, points.rows, row, points.power), row)


@step
def _set_bar(
    found: Found, q: int, own: float, lengths: Floats, overlaps: Floats, stretch: float
) -> None:
    """Find the k-th smallest upper end, and start again from there."""
    bars = found.distances
    for first in range(0, len(lengths), LANES):
        highs = _bracket_ends(own, lengths, overlaps, first, stretch)
        close = at_most(highs, splat(bars, bars[q, 0]))
        while close:
            lane = first_lane(close)
            close &= close - 1
            offer(found, q, highs[lane], first + lane)
    start_at(found, q, bars[q, 0])


@step
def _bracket_ends(
    own: float, lengths: Floats, overlaps: Floats, first: int, stretch: float
) -> Vector:
    apart = splat(lengths, own) + load(lengths, (first,))
    return splat(lengths, stretch) * apart - load(overlaps, (first,))
