"""Distances and dot products from queries to many points: for neighbours, k-means and kernels.

Points are packed into *panels*. A panel holds as many points as a vector has lanes, feature by
feature, so one instruction advances that many sums and nothing is ever summed across lanes:

    panels[p, f, lane] = feature f of point number p * width + lane

There are two ways to a squared distance between a query q and a point x:

    by differences   sum over f of (q[f] - x[f])²   right to the last digits, wherever the data lie
    by products      |q|² + |x|² - 2 q·x            a third of the work, but it cancels: its error
                                                    grows with |q|² + |x|², so centre the data first

Differences are always added in feature order, so a pair's distance has the same bits whichever
function here measured it. The register tile for products follows Goto and van de Geijn, "Anatomy
of high-performance matrix multiplication" (2008).
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plainlearn.core.arrays import (
    Floats,
    Ints,
    Matrix,
    aligned,
    cached_rows,
    kernel_ready,
    read_only,
)
from plainlearn.core.checks import require_finite
from plainlearn.core.kernels import kernel, step
from plainlearn.core.row_access import fetch
from plainlearn.core.simd import (
    COLUMNS_AT_ONCE,
    Vector,
    if_less,
    lanes,
    load,
    load_columns,
    multiply_add,
    splat,
    store,
)
from plainlearn.core.threads import map_blocks

MANHATTAN, SQUARED, CHEBYSHEV = 1.0, 2.0, math.inf  # the power that a metric raises its gaps to
LANES = lanes(np.float64)
TILE = 4  # queries that share each load of a panel
LARGEST, SMALLEST = 1e100, 1e-100  # sums of squares neither overflow nor vanish in between
_ALL_BUT_SIGN = 2**63 - 1


def magnitude(model: Any, X: Matrix) -> float:
    """The largest absolute value in X. Raises if that is NaN, infinite or too large to square."""
    values = kernel_ready(X if isinstance(X, np.ndarray) else X.data)
    largest = float(np.int64(_largest_bits(values.ravel().view(np.int64))).view(float))
    if not largest <= LARGEST:
        require_finite(model, X)
        raise ValueError(
            f"X holds a value of size {largest:.3g}, and {type(model).__name__} measures "
            f"distances only between values up to {LARGEST:g}. Rescale X."
        )
    return largest


@kernel
def _largest_bits(values: Ints) -> int:
    """Without their sign bit, floats sort like the integers of the same bits, and NaN last."""
    largest = 0
    for i in range(len(values)):
        largest = max(largest, values[i] & _ALL_BUT_SIGN)
    return largest


def require_not_vanishing(largest: float) -> None:
    """Refuse training data so tiny that every squared distance would round to zero."""
    if 0 < largest < SMALLEST:
        raise ValueError(
            f"Every value in X is below {SMALLEST:g}, too small to measure distances. Rescale X."
        )


def pack(X: Floats, order: Ints | None = None) -> Floats:
    """The rows of X, perhaps in another order, as panels. Lanes past the last row hold zeros."""
    panels = empty_panels(len(X if order is None else order), X.shape[1], np.float64)

    def pack_some(part: slice) -> None:
        rows = slice(part.start * LANES, part.stop * LANES)
        some = X[rows] if order is None else X.take(order[rows], axis=0)
        fill_panels(kernel_ready(some), panels[part])

    map_blocks(pack_some, len(panels), -(-4 * cached_rows(X.shape[1]) // LANES))
    return read_only(panels)


def empty_panels(
    n_points: int, n_features: int, dtype: DTypeLike, reuse: str | None = None
) -> Floats:
    """Room for panels."""
    width = lanes(dtype)
    return aligned((-(-n_points // width), n_features, width), dtype, reuse)


@kernel(borrows=True)
def fill_panels(X: Floats, panels: Floats) -> None:
    """Turn rows into float64 panels."""
    for p in range(len(panels)):
        for first in range(0, X.shape[1], COLUMNS_AT_ONCE):
            columns = next_columns(X, p * LANES, first)
            for i in range(COLUMNS_AT_ONCE):
                if first + i < X.shape[1]:
                    store(panels, (p, first + i, 0), columns[i])


@step
def next_columns(X: Floats, row: int, first: int) -> tuple[Vector, ...]:
    """``load_columns``, which also sends for the rows below: memory is fastest read in order."""
    for i in range(LANES):
        fetch(X, (row + LANES) * X.shape[1] + first * LANES + i * COLUMNS_AT_ONCE)
    return load_columns(X, row, first)


# By differences


@kernel(inline=True)
def panel_distances(queries: Floats, q: int, panels: Floats, p: int, power: float) -> Vector:
    """The distances from one query to every point of one panel.

    A power of 1 or 2 sums the gaps or their squares. Any other gives the widest gap.
    """
    total = splat(panels, 0.0)
    for f in range(panels.shape[1]):
        gap = load(panels, (p, f, 0)) - splat(panels, queries[q, f])
        if power == SQUARED:
            total = total + gap * gap
        elif power == MANHATTAN:
            total = total + abs(gap)
        else:
            total = if_less(total, abs(gap), abs(gap), total)
    return total


@kernel(borrows=True)
def fill_distances(queries: Floats, panels: Floats, out: Floats) -> None:
    """Set ``out[q, i]`` to the squared distance from query q to point i."""
    for p in range(len(panels)):  # a panel is fetched once, and serves all the queries
        first = p * panels.shape[2]
        for q in range(len(queries)):
            distances = panel_distances(queries, q, panels, p, SQUARED)
            if first + len(distances) <= out.shape[1]:
                store(out, (q, first), distances)
            else:
                for lane in range(len(distances)):  # a fixed count keeps them in registers
                    if first + lane < out.shape[1]:
                        out[q, np.uintp(first + lane)] = distances[lane]


# By products


@kernel(inline=True)
def product_tile(
    queries: Floats, q: int, panels: Floats, p: int, start: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """``start`` plus the dot products of queries q to q + 3 with every point of one panel.

    The four sums stay in registers, so each number loaded is used four times. Past the last
    query, the last is repeated.
    """
    last = len(queries) - 1
    q1, q2, q3 = min(q + 1, last), min(q + 2, last), min(q + 3, last)
    sum0 = sum1 = sum2 = sum3 = start
    for f in range(panels.shape[1]):
        points = load(panels, (p, f, 0))
        sum0 = multiply_add(splat(panels, queries[q, f]), points, sum0)
        sum1 = multiply_add(splat(panels, queries[q1, f]), points, sum1)
        sum2 = multiply_add(splat(panels, queries[q2, f]), points, sum2)
        sum3 = multiply_add(splat(panels, queries[q3, f]), points, sum3)
    return sum0, sum1, sum2, sum3
