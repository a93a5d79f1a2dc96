"""Neighbours among sparse rows, such as documents, from an inverted index.

An *inverted index* lists, for each column, the rows that use it, as a book's index lists pages for
each word. So a query finds all its overlaps (see ``core.sparse_distances``) by reading only the
lists of its own columns. They bracket its distance to every row. The k-th smallest upper end is
the bar, and only the few rows whose bracket starts below it are measured.

Zobel and Moffat, "Inverted files for text search engines" (2006).
"""

from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Matrix
from plainlearn.core.distances import LANES, SQUARED, TILE
from plainlearn.core.kernels import kernel, step
from plainlearn.core.row_access import kernel_rows, squared_norms
from plainlearn.core.simd import Vector, at_most, first_lane, load, splat
from plainlearn.core.sparse_distances import UNDERFLOW, merged_distance, slack
from plainlearn.neighbors.found import Found, offer, start_at

_BLOCK_WORK = 1 << 28  # stored values read, at worst, before Ctrl-C is heard


class Inverted(NamedTuple):
    """Sparse points by row and by column. ``lengths`` is padded to whole vectors with NaN."""

    rows: Any
    columns: Any
    lengths: Floats
    power: float
    slack: float


class InvertedIndex:
    """Searches sparse points by squared Euclidean or Manhattan distance."""

    def __init__(self, points: Matrix, power: float) -> None:
        lengths = np.append(_lengths(points, power), [np.nan] * (-points.shape[0] % LANES))
        rows, columns = kernel_rows(points), kernel_rows(points.T.tocsr())
        self.points = Inverted(rows, columns, lengths, power, slack(points.shape[1]))
        self.block_queries = max(TILE, min(256, _BLOCK_WORK // (points.nnz + points.shape[0])))

    def search(self, queries: Matrix, found: Found) -> None:
        owns, overlaps = _lengths(queries, self.points.power), np.empty_like(self.points.lengths)
        _search(kernel_rows(queries), owns, self.points, overlaps, found)


def _lengths(X: Matrix, power: float) -> Floats:
    return squared_norms(X) if power == SQUARED else abs(X).sum(axis=1)


@kernel(borrows=True)
def _search(queries: Any, owns: Floats, points: Inverted, overlaps: Floats, found: Found) -> None:
    bars, lengths, slack = found.distances, points.lengths, points.slack
    for q, own in enumerate(owns):
        _fill_overlaps(queries, q, points, overlaps)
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
def _fill_overlaps(queries: Any, q: int, points: Inverted, overlaps: Floats) -> None:
    """One query's overlap with every point."""
    values, rows, starts = points.columns
    for row in range(len(overlaps)):
        overlaps[row] = 0.0
    for at in range(queries.starts[q], queries.starts[q + 1]):
        value, f = queries.values[at], queries.columns[at]
        if points.power == SQUARED:
            for i in range(starts[f], starts[f + 1]):
                overlaps[rows[i]] += 2 * value * values[i]
        else:
            for i in range(starts[f], starts[f + 1]):
                overlaps[rows[i]] += abs(value) + abs(values[i]) - abs(value - values[i])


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
