"""The matrix product, for use inside kernels: C = A B + bias.

BLAS needs A as a table, and copies it again before it multiplies. But here A is often no table: it
is the shuffled rows of a batch, or the overlapping windows of an image. A ``Grid`` says where its
numbers lie, and they are read in place.

A tile of C, six rows by one vector, stays in registers while its sums grow. The panel of B that
it needs is copied to where it stays in the fastest cache, for all the tiles below (Goto and van de
Geijn, 2008). Every sum is taken in order, so no way of sharing out the work changes a bit of it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from plainlearn.core.arrays import Floats, Ints, aligned, read_only
from plainlearn.core.kernels import kernel, step
from plainlearn.core.simd import Vector, lanes, load, multiply_add, splat, store
from plainlearn.nn.instructions import get, put

TILE_ROWS = 6
_PANEL_DEPTH = 256
_BAND_ROWS = 240  # of A, which stay in the second cache for all the panels


class Grid(NamedTuple):
    """A matrix whose entry (i, j) is ``values[rows[i] + columns[j]]``."""

    values: Floats
    rows: Ints
    columns: Ints

    def transposed(self) -> "Grid":
        return Grid(self.values, self.columns, self.rows)


def grid(table: Floats) -> Grid:
    """A table in C order as a Grid, which shares its memory."""
    n_rows, n_columns = table.shape
    return Grid(read_only(table.reshape(-1)), np.arange(n_rows) * n_columns, np.arange(n_columns))


@step
def rows_of(A: Grid, rows: slice) -> Grid:
    """``A[rows]``, inside a kernel."""
    return Grid(A.values, A.rows[rows], A.columns)


def new_panel(dtype: DTypeLike) -> Floats:
    """The room that one thread's products need."""
    return aligned((_PANEL_DEPTH, lanes(dtype)), dtype, reuse="panel")


def product(A: Grid, B: Floats, bias: Floats | None = None) -> Floats:
    """A B + bias, as a new array.

    >>> product(grid(np.eye(2)).transposed(), np.array([[1.0], [2.0]]), np.array([10.0]))
    array([[11.],
           [12.]])
    """
    dtype, width = A.values.dtype, B.shape[1]
    bias = B[:0] if bias is None else bias
    B, bias = (np.require(part, dtype, ["C", "ALIGNED", "WRITEABLE"]) for part in (B, bias))
    C = np.empty((len(A.rows), width), dtype)
    _multiply_whole(A, B, bias.reshape(-1, width), C, new_panel(dtype))
    return C


@kernel(borrows=True)
def _multiply_whole(A: Grid, B: Floats, bias: Floats, C: Floats, panel: Floats) -> None:
    multiply(A, B[:, :], bias[:, :], C[:, :], panel)  # as views, or it would be compiled again


@kernel(borrows=True, inner=True)
def multiply(A: Grid, B: Floats, bias: Floats, C: Floats, panel: Floats) -> None:
    """Set C to A B, plus the one row of ``bias`` if it has any. C's columns must be adjacent."""
    (depth, width), zero = B.shape, splat(panel, 0)
    for top in range(0, len(C), _BAND_ROWS):
        for k in range(0, depth, _PANEL_DEPTH):
            part = Grid(A.values, A.rows, A.columns[k : k + _PANEL_DEPTH])
            for j in range(0, width, len(zero)):
                _copy_panel(B, k, j, len(part.columns), panel)
                start = get(bias, 0, j) if len(bias) else zero
                for i in range(top, min(top + _BAND_ROWS, len(C)), TILE_ROWS):
                    _sum_tile(part, panel, start, k > 0, C, i, j)


@step
def _copy_panel(B: Floats, top: int, left: int, depth: int, panel: Floats) -> None:
    for k in range(depth):
        if B.strides[1] == B.itemsize:
            store(panel, (k, 0), get(B, top + k, left))
        else:
            store(panel, (k, 0), splat(panel, 0))
            for j in range(min(panel.shape[1], B.shape[1] - left)):
                panel[k, j] = B[np.uintp(top + k), np.uintp(left + j)]


@step
def _sum_tile(
    A: Grid, panel: Floats, start: Vector, resume: bool, C: Floats, i: int, j: int
) -> None:
    """The tile at C[i, j]. If it hangs over the edge, it works out the last row several times."""
    last = len(C) - 1
    i0, i1, i2 = i, min(i + 1, last), min(i + 2, last)
    i3, i4, i5 = min(i + 3, last), min(i + 4, last), min(i + 5, last)
    c0 = c1 = c2 = c3 = c4 = c5 = start
    if resume:
        c0, c1, c2 = get(C, i0, j), get(C, i1, j), get(C, i2, j)
        c3, c4, c5 = get(C, i3, j), get(C, i4, j), get(C, i5, j)
    for k in range(len(A.columns)):
        b = load(panel, (k, 0))
        c0 = multiply_add(_entry(A, i0, k), b, c0)
        c1 = multiply_add(_entry(A, i1, k), b, c1)
        c2 = multiply_add(_entry(A, i2, k), b, c2)
        c3 = multiply_add(_entry(A, i3, k), b, c3)
        c4 = multiply_add(_entry(A, i4, k), b, c4)
        c5 = multiply_add(_entry(A, i5, k), b, c5)
    put(C, i0, j, c0)
    put(C, i1, j, c1)
    put(C, i2, j, c2)
    put(C, i3, j, c3)
    put(C, i4, j, c4)
    put(C, i5, j, c5)


@step
def _entry(A: Grid, i: int, k: int) -> Vector:
    """A[i, k] in every lane. Unsigned indices need no check for a sign."""
    return splat(A.values, A.values[np.uintp(A.rows[np.uintp(i)] + A.columns[k])])
