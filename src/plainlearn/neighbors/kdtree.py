"""Neighbours from a k-d tree, which skips whole regions of space.

The rows are halved along their widest feature, and each half again, down to leaves of 64. Every
node knows the box around its rows. No row in a box is nearer to a query than the box itself, so a
box that fails the bar is skipped whole. With few features that leaves a handful of leaves to
measure; with many, nearly every box is close to the query, and brute force wins.

The tree needs no pointers: node 1 is the root, and node i has children 2i and 2i + 1.

Friedman, Bentley and Finkel, "An algorithm for finding best matches in logarithmic expected
time" (1977).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints, read_only
from plainlearn.core.distances import LANES, MANHATTAN, SQUARED, pack
from plainlearn.core.kernels import kernel, step
from plainlearn.core.threads import map_blocks
from plainlearn.neighbors.found import NOBODY, Found, offer_panel, ranks_before

LEAF = 64  # a whole number of panels on every CPU
_PANELS = LEAF // LANES
_BUILD_BLOCK = 512 * LEAF
_MAX_DEPTH = 64


class Boxes(NamedTuple):
    """For each node, the corners of its box and the earliest training row inside."""

    lows: Floats
    highs: Floats
    earliest: Ints


class KDTree:
    """Searches the leaves near each query."""

    block_queries = 1024

    def __init__(self, points: Floats, power: float) -> None:
        self.power = power
        n_leaves = 1 << (-(-len(points) // LEAF) - 1).bit_length()  # the last ones may be empty
        self.rows = _order_by_leaf(points, n_leaves)
        filled = np.concatenate([self.rows, np.full(-len(points) % LEAF, self.rows[-1])])
        self.panels = pack(points, filled)
        shape = (2 * n_leaves, points.shape[1])
        self.boxes = Boxes(
            np.full(shape, np.inf), np.full(shape, -np.inf), np.full(shape[0], NOBODY)
        )
        _fill_boxes(self.panels, filled, self.boxes)

    def search(self, queries: Floats, found: Found) -> int:
        """Fill ``found``, and return the number of leaves that had to be measured."""
        stack = np.empty(_MAX_DEPTH, np.int64), np.empty(_MAX_DEPTH)
        return _search(queries, self.boxes, self.panels, self.rows, self.power, stack, found)

    def points(self) -> Floats:
        """The points, back in their first order."""
        by_leaf = self.panels.transpose(0, 2, 1).reshape(-1, self.panels.shape[1])
        points = np.empty((len(self.rows), by_leaf.shape[1]))
        points[self.rows] = by_leaf[: len(points)]
        return read_only(points)


# Building


def _order_by_leaf(points: Floats, n_leaves: int) -> Ints:
    """The row numbers, arranged so that every node's rows lie side by side."""
    rows, keys = np.arange(len(points)), np.empty(len(points))

    def halve(node_rows: int, least: int, part: slice) -> None:
        while node_rows > least:
            _halve_nodes(points, rows[part], keys[part], node_rows)
            node_rows //= 2

    node_rows = n_leaves * LEAF
    while node_rows > _BUILD_BLOCK:
        map_blocks(partial(halve, node_rows, node_rows // 2), len(points), node_rows)
        node_rows //= 2
    map_blocks(partial(halve, node_rows, LEAF), len(points), node_rows)  # each stays in the cache
    return rows


@kernel(borrows=True)
def _halve_nodes(points: Floats, rows: Ints, keys: Floats, node_rows: int) -> None:
    """Quickselect each node's rows around its middle.

    The boxes are measured afterwards, so a rough halving costs a little speed and no accuracy.
    That lets this stop early, and leaves it without a worst case.
    """
    for first in range(0, len(rows) - node_rows // 2, node_rows):
        start, middle, stop = first, first + node_rows // 2, min(first + node_rows, len(rows))
        feature = _widest_feature(points, rows, start, stop)
        for i in range(start, stop):
            keys[i] = points[rows[i], feature]
        for _ in range(20):
            quarter = (stop - start) // 4
            a, b, c = keys[start + quarter], keys[start + 2 * quarter], keys[stop - 1 - quarter]
            pivot = max(min(a, b), min(max(a, b), c))
            cut = _partition(rows, keys, start, stop, pivot)
            if cut == start:  # nothing is below the pivot, so set aside the keys that equal it
                cut = min(middle, _partition(rows, keys, start, stop, np.nextafter(pivot, np.inf)))
            start, stop = (cut, stop) if cut <= middle else (start, cut)
            if start == middle or stop - start <= node_rows // 64:
                break


@step
def _widest_feature(points: Floats, rows: Ints, start: int, stop: int) -> int:
    """Judged from 16 of the node's rows."""
    widest, greatest, step = 0, 0.0, (stop - start) // 16
    for f in range(points.shape[1]):
        low, high = np.inf, -np.inf
        for i in range(16):
            value = points[rows[start + i * step], f]
            low, high = min(low, value), max(high, value)
        if high - low > greatest:
            widest, greatest = f, high - low
    return widest


@step
def _partition(rows: Ints, keys: Floats, start: int, stop: int, pivot: float) -> int:
    """Move the keys below the pivot to the front. Swapping always spares an unguessable branch."""
    cut = start
    for i in range(start, stop):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[cut], rows[cut]
        keys[cut], rows[cut] = key, row
        cut += key < pivot
    return cut


@kernel(borrows=True)
def _fill_boxes(panels: Floats, rows: Ints, boxes: Boxes) -> None:
    """Each leaf's box holds its rows, and each other box its two children."""
    lows, highs, earliest = boxes
    n_leaves = len(earliest) // 2
    for leaf in range(len(rows) // LEAF):
        for f in range(panels.shape[1]):
            low, high = np.inf, -np.inf
            for p in range(leaf * _PANELS, (leaf + 1) * _PANELS):
                for lane in range(LANES):
                    low, high = min(low, panels[p, f, lane]), max(high, panels[p, f, lane])
            lows[n_leaves + leaf, f], highs[n_leaves + leaf, f] = low, high
        for i in range(LEAF):
            earliest[n_leaves + leaf] = min(earliest[n_leaves + leaf], rows[leaf * LEAF + i])
    for node in range(n_leaves - 1, 0, -1):
        earliest[node] = min(earliest[2 * node], earliest[2 * node + 1])
        for f in range(panels.shape[1]):
            lows[node, f] = min(lows[2 * node, f], lows[2 * node + 1, f])
            highs[node, f] = max(highs[2 * node, f], highs[2 * node + 1, f])


# Searching


@kernel(borrows=True)
def _search(
    queries: Floats,
    boxes: Boxes,
    panels: Floats,
    rows: Ints,
    power: float,
    stack: tuple[Ints, Floats],
    found: Found,
) -> int:
    """Go depth first, nearer child first, so that the bar drops early."""
    nodes, gaps = stack
    lows, highs, earliest = boxes
    n_leaves, n_measured = len(earliest) // 2, 0
    for q in range(len(queries)):
        nodes[0], gaps[0], waiting = 1, 0.0, 1
        while waiting:
            waiting -= 1
            node, gap = nodes[waiting], gaps[waiting]
            # A box that only ties with the bar is opened if it holds an earlier row.
            while ranks_before(gap, earliest[node], found.distances[q, 0], found.rows[q, 0]):
                if node >= n_leaves:
                    first = (node - n_leaves) * _PANELS
                    for p in range(first, first + _PANELS):
                        offer_panel(found, queries, q, panels, p, rows, power)
                    n_measured += 1
                    break
                left, right = 2 * node, 2 * node + 1
                to_left = _box_distance(queries, q, lows, highs, left, power)
                to_right = _box_distance(queries, q, lows, highs, right, power)
                node = left + ranks_before(to_right, earliest[right], to_left, earliest[left])
                gap = min(to_left, to_right)
                nodes[waiting], gaps[waiting] = left + right - node, max(to_left, to_right)
                waiting += 1
    return n_measured


@step
def _box_distance(
    queries: Floats, q: int, lows: Floats, highs: Floats, node: int, power: float
) -> float:
    """Summed like a row's distance, so that even rounding cannot lift it above one."""
    total = 0.0
    for f in range(queries.shape[1]):
        gap = max(lows[node, f] - queries[q, f], queries[q, f] - highs[node, f], 0.0)
        if power == SQUARED:
            total += gap * gap
        else:
            total = total + gap if power == MANHATTAN else max(total, gap)
    return total
