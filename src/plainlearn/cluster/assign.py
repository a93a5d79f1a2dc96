"""Give each row the label of its nearest centre.

A panel of rows meets the centres four at a time, in the float32 sketch (see ``core.sketch``), and
each lane keeps its best and second-best lower bound. If the best one's bracket ends before the
second begins, the label is certain. The rare close call is measured again in float64, so the
labels are those of exact distances, and a tie goes to the first centre. Sparse rows reach the same
labels by another way: see ``sparse_rows``.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from plainlearn.cluster import sparse_rows
from plainlearn.core.arrays import Floats, Ints, Matrix, kernel_ready, read_only
from plainlearn.core.distances import (
    SQUARED,
    TILE,
    empty_panels,
    fill_panels,
    panel_distances,
    product_tile,
)
from plainlearn.core.kernels import kernel, step
from plainlearn.core.rows import Block, MemoryRows, Rows
from plainlearn.core.simd import at_most, first_lane, if_less, load, splat, store
from plainlearn.core.sketch import (
    WIDTH,
    Frame,
    Sketch,
    draw,
    empty_sketch,
    sketch_points,
    sketch_queries,
)

_BLOCK_WORK = 1 << 24  # multiply-adds; far more than it costs to hand a block to a thread
_LEAST_ROWS_PER_CENTRE = 4  # or a block's sums would cost more than its rows
_PASSING_CELLS = 1 << 12  # of a sketch that stays in the fastest cache


class Centres:
    """The centres, ready to label rows: sketched, and in exact panels for the close calls."""

    def __init__(self, centres: Floats, frame: Frame) -> None:
        self.frame, self.sketch = frame, sketch_queries(read_only(centres), frame)
        self.exact = empty_panels(len(centres), centres.shape[1], np.float64)
        fill_panels(read_only(centres), self.exact)

    def label(self, X: Floats, sketch: Sketch) -> Ints:
        """For rows whose sketch is kept from step to step."""
        labels = np.empty(len(sketch.floors), np.int32)
        _label(X, sketch, self.sketch, self.exact, labels)
        return labels[: len(X)]

    def label_once(self, X: Floats, check: Callable[[Floats], object] = id) -> Ints:
        """The sketch shows for free if X holds huge or non-finite values; then ``check`` sees X."""
        X = kernel_ready(X, np.float32 if X.dtype == np.float32 else np.float64)
        room = empty_sketch(max(1, _PASSING_CELLS // X.shape[1]), X.shape[1], reuse="passing")
        labels = np.empty(len(X) + WIDTH, np.int32)
        if not _draw_and_label(X, self.frame, room, self.sketch, self.exact, labels):
            check(X)
        return labels[: len(X)]


class Assigner:
    """Labels the same rows again and again, and keeps their sketch if they are in memory.

    Sparse rows are not sketched, and have no ``frame``.
    """

    def __init__(self, rows: Rows, n_clusters: int, frame: Frame | None) -> None:
        self.rows, self.frame = rows, frame
        self.sketches: dict[int, Sketch] | None = {} if isinstance(rows, MemoryRows) else None
        # Sparse rows go all at once: wide sums for many blocks would cost too much.
        self.block_rows = _block_rows(rows, n_clusters) if frame else rows.n_rows

    def reduce(
        self,
        centres: Floats,
        summarise: Callable[[Block, Ints], Any],
        merge: Callable[[Any, Any], Any] = operator.add,
    ) -> Any:
        """Like ``rows.reduce``, but ``summarise`` gets each block together with its labels."""
        ready, sketches = self.frame and Centres(centres, self.frame), self.sketches

        def label(block: Block) -> Ints:
            if ready is None or sparse.issparse(block.X):  # chunks may be of both kinds
                X = block.X if sparse.issparse(block.X) else sparse.csr_array(block.X)
                return sparse_rows.nearest(X, centres)
            if sketches is None:
                return ready.label_once(block.X)
            if block.start not in sketches:
                sketches[block.start] = sketch_points(block.X, ready.frame)
            return ready.label(block.X, sketches[block.start])

        return self.rows.reduce(lambda rows: summarise(rows, label(rows)), merge, self.block_rows)

    def labels(self, centres: Floats) -> Ints:
        """The nearest centre of every row."""
        return np.concatenate(self.reduce(centres, lambda block, labels: [labels]))


def _block_rows(rows: Rows, n_clusters: int) -> int:
    """Blocks of equal size, and an even number of them, since an odd one out would idle a core."""
    row_work = (n_clusters + 8) * (rows.n_features + 8)  # each 8 stands for a fixed cost
    most = max(min(_LEAST_ROWS_PER_CENTRE * n_clusters, 1024), _BLOCK_WORK // row_work)
    n_blocks = -(-rows.n_rows // most)
    return -(-rows.n_rows // (n_blocks + n_blocks % 2 if n_blocks > 1 else 1))


@kernel(borrows=True)
def _draw_and_label(
    X: Floats, frame: Frame, room: Sketch, centres: Sketch, exact: Floats, labels: Ints
) -> bool:
    """A few rows at a time, so that their sketch never leaves the cache."""
    all_are_near = True
    for start in range(0, len(X), len(room.floors)):
        some = X[start : start + len(room.floors)]
        all_are_near &= draw(some, frame, room)
        _label(some, room, centres, exact, labels[start:])
    return all_are_near


@kernel(borrows=True)
def _label(X: Floats, sketch: Sketch, centres: Sketch, exact: Floats, labels: Ints) -> None:
    panels, floors, doubts = sketch
    values, centre_floors, centre_doubts = centres
    for p in range(-(-len(X) // WIDTH)):
        best = second = doubt = splat(panels, np.inf)
        label = splat(panels, 0.0)
        for first in range(0, len(values), TILE):
            tile = product_tile(values, first, panels, p, load(floors, (p * WIDTH,)))
            for i in range(TILE):
                low = tile[i] + splat(panels, centre_floors[first + i])
                loser = if_less(low, best, best, low)
                second = if_less(loser, second, loser, second)
                label = if_less(low, best, splat(panels, float(first + i)), label)
                doubt = if_less(low, best, splat(panels, centre_doubts[first + i]), doubt)
                best = if_less(low, best, low, best)
        store(labels, (p * WIDTH,), label)
        close = at_most(second, best + doubt + load(doubts, (p * WIDTH,)))
        while close:
            row = p * WIDTH + first_lane(close)
            close &= close - 1
            labels[row] = _nearest_exactly(X, row, exact, len(values))


@step
def _nearest_exactly(X: Floats, row: int, panels: Floats, n_centres: int) -> int:
    """The centre nearest to one row, by float64 distances."""
    nearest, least = 0, np.inf
    for p in range(len(panels)):
        distances = panel_distances(X, row, panels, p, SQUARED)
        nearer = at_most(distances, splat(panels, least))
        while nearer:
            lane = first_lane(nearer)
            nearer &= nearer - 1
            if distances[lane] < least and p * len(distances) + lane < n_centres:
                nearest, least = p * len(distances) + lane, distances[lane]
    return nearest


def squared_errors(X: Matrix, centres: Floats, labels: Ints) -> Floats:
    """Each row's squared distance to its own centre."""
    if sparse.issparse(X):
        return sparse_rows.squared_errors(X, centres, labels)
    errors = np.empty(len(X))
    _fill_errors(X, read_only(centres), labels, errors)
    return errors


@kernel(reorder=True)
def _fill_errors(X: Floats, centres: Floats, labels: Ints, errors: Floats) -> None:
    for row in range(len(X)):
        total = 0.0
        for f in range(X.shape[1]):
            gap = X[row, f] - centres[labels[row], f]
            total += gap * gap
        errors[row] = total
