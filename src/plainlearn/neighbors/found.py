"""The neighbours found so far, and the bar that another row must clear to join them.

Rows are ranked by distance, and equally distant rows by their position in the training data.
That is a total order, so every way of searching ends with the same neighbours.

A query's k best are kept in a max-heap: the worst of them is in slot 0, where it is the bar. A
better row takes its place and sinks to its level in about log k steps. A search within a radius
keeps the radius in slot 0 instead, and lists in the other slots every row that clears it.
"""

from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints
from plainlearn.core.distances import CHEBYSHEV, MANHATTAN, SQUARED, panel_distances
from plainlearn.core.kernels import kernel, step
from plainlearn.core.simd import at_most, first_lane, splat

_ROUNDED_UP = 1 + 1e-9  # so that rounding rules out no row
NOBODY = np.iinfo(np.int64).max  # fills an empty slot, and ranks after every real row


class Found(NamedTuple):
    """A row of slots for each query. ``counts`` says how many rows lie within the radius."""

    distances: Floats
    rows: Ints
    counts: Ints
    within_radius: bool


def room_for_nearest(n_queries: int, k: int) -> Found:
    shape = (n_queries, k)
    counts = np.zeros(n_queries, np.int64)
    return Found(np.full(shape, np.inf), np.full(shape, NOBODY), counts, False)


def room_within(radii: Floats, n_slots: int) -> Found:
    """Rows beyond ``n_slots`` are counted but not kept."""
    shape = (len(radii), 1 + n_slots)
    found = Found(np.empty(shape), np.empty(shape, np.int64), np.zeros(len(radii), np.int64), True)
    found.distances[:, 0], found.rows[:, 0] = radii, NOBODY
    return found


def forget(found: Found, queries: Ints) -> None:
    """Empty the slots of these queries."""
    found.counts[queries] = 0
    if not found.within_radius:
        found.distances[queries], found.rows[queries] = np.inf, NOBODY


@step
def start_at(found: Found, q: int, bar: float) -> None:
    """Empty a query's slots, given a distance that at least k rows are known to be within."""
    for slot in range(found.rows.shape[1]):
        found.distances[q, slot], found.rows[q, slot] = bar, NOBODY


@step
def ranks_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@step
def offer_panel(
    found: Found, queries: Floats, q: int, panels: Floats, p: int, rows: Ints, power: float
) -> None:
    """Measure a panel, and offer the few points that are within the bar. ``rows`` names them."""
    distances = panel_distances(queries, q, panels, p, power)
    close = at_most(distances, splat(panels, found.distances[q, 0]))
    while close:
        lane = first_lane(close)
        close &= close - 1
        position, distance = p * len(distances) + lane, distances[lane]
        if position < len(rows):
            if power != SQUARED and power != MANHATTAN and power != CHEBYSHEV and distance > 0:
                bar = found.distances[q, 0]  # so far, the distance is only the widest gap
                distance = _minkowski(queries[q], panels[p], lane, distance, power, bar)
            offer(found, q, distance, rows[position])


@kernel(borrows=True, inner=True)
def _minkowski(
    query: Floats, panel: Floats, lane: int, widest: float, power: float, bar: float
) -> float:
    """(Σ gap^power)^(1 / power), in units of the widest gap so that no power overflows.

    Gaps with a given sum are shortest when all are equal, which rules out most other rows.
    """
    gaps = 0.0
    for f in range(len(query)):
        gaps += abs(panel[f, lane] - query[f])
    if gaps * min(len(query) ** (1 / power - 1), 1.0) > bar * _ROUNDED_UP:
        return np.inf
    total, is_whole = 0.0, power < 100 and power % 1 == 0  # then multiplying is far quicker
    for f in range(len(query)):
        gap = abs(panel[f, lane] - query[f]) / widest
        total += gap ** int(power) if is_whole else gap**power
    return widest * total ** (1 / power)


@step
def offer(found: Found, q: int, distance: float, row: int) -> None:
    """Keep this row as a neighbour of query q, if it clears the bar."""
    distances, rows, counts, within_radius = found
    if not ranks_before(distance, row, distances[q, 0], rows[q, 0]):
        return
    if within_radius:
        counts[q] += 1
        if counts[q] < rows.shape[1]:
            distances[q, counts[q]], rows[q, counts[q]] = distance, row
    else:
        _replace_worst(distances, rows, q, rows.shape[1], distance, row)


@step
def _replace_worst(
    distances: Floats, rows: Ints, q: int, size: int, distance: float, row: int
) -> None:
    slot = 0
    while 2 * slot + 1 < size:
        left, right = 2 * slot + 1, min(2 * slot + 2, size - 1)
        worse = left + ranks_before(
            distances[q, left], rows[q, left], distances[q, right], rows[q, right]
        )
        if not ranks_before(distance, row, distances[q, worse], rows[q, worse]):
            break
        distances[q, slot], rows[q, slot] = distances[q, worse], rows[q, worse]
        slot = worse
    distances[q, slot], rows[q, slot] = distance, row


@kernel(borrows=True)
def sort_nearest(distances: Floats, rows: Ints) -> None:
    """Turn each heap into a list, nearest first, by moving its worst to the end over and over."""
    for q in range(len(rows)):
        for last in range(rows.shape[1] - 1, 0, -1):
            distance, row = distances[q, last], rows[q, last]
            distances[q, last], rows[q, last] = distances[q, 0], rows[q, 0]
            _replace_worst(distances, rows, q, last, distance, row)
