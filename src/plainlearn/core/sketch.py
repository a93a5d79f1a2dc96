"""A float32 sketch of the data, which brackets every squared distance at a quarter of the cost.

Products in float32 are the fastest way to a distance, and the least accurate. But their error is
bounded: for rows q and x of d features, centred and scaled,

    | computed - |q - x|² |  <=  slack * (|q|² + |x|²),     slack ≈ 2 (d + 8) / 2²⁴

(Higham, "Accuracy and Stability of Numerical Algorithms", section 3.1). So each row carries

    floor = (1 - slack) |x|²        doubt = 2 slack |x|²

and for any pair

    low = floor(q) + floor(x) - 2 q·x   <=   |q - x|²   <=   low + doubt(q) + doubt(x).

Whatever these brackets rule out is ruled out for certain. The few close calls are then measured
in float64, so the sketch changes the time taken and never the answer. The doubt is each row's
own, so an outlier blurs no distances but its own.
"""

import math
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints, cached_rows, kernel_ready
from plainlearn.core.distances import LANES, SMALLEST, empty_panels, next_columns
from plainlearn.core.kernels import kernel
from plainlearn.core.simd import (
    COLUMNS_AT_ONCE,
    at_most,
    if_less,
    lanes,
    multiply_add,
    splat,
    store,
)
from plainlearn.core.threads import map_blocks

WIDTH = lanes(np.float32)
_FRAME_ROWS = 31
_FARTHEST = 1e12  # in a frame's units; float32 can still sum the squares of such numbers
_UNDERFLOW = 1e-30  # covers whatever is lost to products too small for float32


class Frame(NamedTuple):
    """Where a sketch has its origin, and what it multiplies lengths by."""

    origin: Floats
    scale: float


class Sketch(NamedTuple):
    """Rows in float32. ``floors`` is padded to whole vectors with NaN, which no test passes."""

    values: Floats
    floors: Floats
    doubts: Floats


def frame_positions(n_rows: int) -> Ints:
    """A few rows from all over the data: enough to choose a frame."""
    return np.arange(0, n_rows, -(-n_rows // _FRAME_ROWS))


def frame_of(sample: Floats) -> Frame:
    """A frame in which most rows are small. It uses medians, which outliers cannot move."""
    middle = len(sample) // 2
    origin = np.sort(sample, axis=0)[middle]
    reaches = np.sort(np.abs(sample - origin).max(axis=1))
    return Frame(origin, 1 / max(float(reaches[middle] or reaches[-1] or 1), SMALLEST))


def empty_sketch(n_points: int, n_features: int, reuse: str | None = None) -> Sketch:
    """Room for a sketch in panels. With ``reuse``, it lasts only until the next of that name."""
    panels = empty_panels(n_points, n_features, np.float32, reuse)
    padded = len(panels) * WIDTH
    return Sketch(panels, np.empty(padded, np.float32), np.empty(padded, np.float32))


def sketch_points(X: Floats, frame: Frame) -> Sketch:
    """A sketch whose values are panels."""
    panels, floors, doubts = sketch = empty_sketch(*X.shape)

    def draw_some(part: slice) -> None:
        rows = slice(part.start * WIDTH, part.stop * WIDTH)
        draw(kernel_ready(X[rows]), frame, Sketch(panels[part], floors[rows], doubts[rows]))

    map_blocks(draw_some, len(panels), -(-8 * cached_rows(X.shape[1]) // WIDTH))
    return sketch


def sketch_queries(X: Floats, frame: Frame) -> Sketch:
    """A sketch whose values are the rows times -2, ready for ``product_tile``."""
    panels, floors, doubts = room = empty_sketch(len(X), X.shape[1], reuse="queries")
    draw(X, frame, room)
    panel, lane = np.divmod(np.arange(len(X)), WIDTH)
    return Sketch(np.multiply(panels[panel, :, lane], -2, order="C"), floors, doubts)


@kernel(borrows=True)
def draw(X: Floats, frame: Frame, sketch: Sketch) -> bool:
    """Fill the first panels of a sketch. Returns False if a row is far away, or not finite."""
    panels, floors, doubts = sketch
    origin, scale = frame
    slack = 2 * math.expm1((X.shape[1] + 8) / 2**24)
    least, most = splat(origin, -_FARTHEST), splat(origin, _FARTHEST)
    padded, all_are_near = -(-len(X) // WIDTH) * WIDTH, True
    for row in range(0, padded, LANES):
        square = splat(origin, 0.0)
        for first in range(0, X.shape[1], COLUMNS_AT_ONCE):
            columns = next_columns(X, row, first)
            for i in range(COLUMNS_AT_ONCE):
                if first + i < X.shape[1]:
                    value = (columns[i] - splat(origin, origin[first + i])) * splat(origin, scale)
                    # Pulling far rows in only shortens distances, so ``low`` stays a lower bound.
                    value = if_less(value, least, least, value)
                    value = if_less(most, value, most, value)
                    store(panels, (row // WIDTH, first + i, row % WIDTH), value)
                    square = multiply_add(value, value, square)
        margin = splat(origin, slack) * square + splat(origin, _UNDERFLOW)
        store(floors, (row,), square - margin)
        limit, unknown = splat(origin, _FARTHEST**2 / 2), splat(origin, np.inf)
        store(doubts, (row,), if_less(square, limit, margin + margin, unknown))
        all_are_near &= at_most(square, limit) == (1 << LANES) - 1
    for row in range(len(X), padded):
        floors[row] = doubts[row] = np.nan
    return all_are_near
