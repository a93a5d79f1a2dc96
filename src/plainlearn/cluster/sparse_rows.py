"""Sparse rows against dense centres, at a cost that follows the stored values and not the width.

    |x - c|² = |x|² + |c|² - 2 x·c

A stored value in column f meets that column of a whole panel of centres in one instruction. The
subtraction cancels (see ``core.sparse_distances``), so distances too small to trust, and close
calls between centres, are measured again exactly. The labels are those of the same rows, dense.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix, read_only, shared_rows
from plainlearn.core.csr import kernel_csr
from plainlearn.core.distances import LANES, SQUARED, pack
from plainlearn.core.kernels import kernel, step
from plainlearn.core.row_access import SparseRows, dot_row, kernel_rows, squared_norms
from plainlearn.core.simd import load, multiply_add, splat, store
from plainlearn.core.sparse_distances import CANCELLED, UNDERFLOW, merged_distance, slack
from plainlearn.core.threads import map_blocks

_UNSURE = -1
_NO_ROWS = kernel_rows(sparse.csr_array((0, 1)))


class Packed(NamedTuple):
    """The centres in panels, where each stored value of X finds its column there, and each |c|²."""

    panels: Floats
    columns: Ints
    lengths: Floats


def nearest(X: Matrix, centres: Floats) -> Ints:
    """Each row's nearest centre; of equally near ones, the first. Columns may be in any order."""

    def label(X: Matrix, exact: Any) -> Ints:
        labels = np.empty(X.shape[0], np.int32)

        def choose(part: slice, rows: SparseRows, packed: Packed, products: Floats) -> None:
            _choose(rows, packed, products, slack(X.shape[1]), exact, labels[part])

        _map_rows(X, centres, choose)
        return labels

    labels = label(X, _NO_ROWS)  # close calls need sorted rows and sparse centres, so they wait
    if labels.min() == _UNSURE:
        close = labels == _UNSURE
        labels[close] = label(kernel_csr(X[close]), kernel_rows(sparse.csr_array(centres)))
    return labels


def squared_distances(X: Matrix, centres: Floats) -> Floats:
    """From each row to each centre, to ten digits or more. Columns may be in any order."""
    squares = np.empty((X.shape[0], len(centres)))

    def fill(part: slice, rows: SparseRows, packed: Packed, products: Floats) -> None:
        _fill_squares(rows, packed, products, centres, np.zeros(X.shape[1]), squares[part])

    _map_rows(X, centres, fill)
    return squares


def squared_errors(X: Matrix, centres: Floats, labels: Ints) -> Floats:
    """From each row to its own centre."""
    errors, room = np.empty(len(labels)), np.zeros(X.shape[1])
    _fill_errors(kernel_rows(X), read_only(centres), squared_norms(centres), labels, room, errors)
    return errors


def _map_rows(
    X: Matrix, centres: Floats, work: Callable[[slice, SparseRows, Packed, Floats], None]
) -> None:
    """Hand out blocks of rows, each with room for its x·c and, in a last column, its |x|²."""
    values, columns, starts = kernel_rows(X)
    if len(values) < X.shape[1] // 8:  # for so few values, pack only the columns that they meet
        panels, places = pack(centres[:, columns]), np.arange(len(values), dtype=np.uint32)
    else:
        panels, places = pack(centres), columns
    packed = Packed(panels, read_only(places), squared_norms(centres))

    def work_on(part: slice) -> None:
        rows = SparseRows(values, columns, starts[part.start : part.stop + 1])
        work(part, rows, packed, np.empty((part.stop - part.start, len(panels) * LANES + 1)))

    row_work = 2 * len(panels) * len(values) // X.shape[0] + len(centres)
    map_blocks(work_on, X.shape[0], shared_rows(X.shape[0], row_work))


@kernel(borrows=True, inner=True)
def _fill_products(X: SparseRows, packed: Packed, products: Floats) -> None:
    panels, columns, _ = packed
    for p in range(len(panels)):
        for row in range(len(products)):
            total, length = splat(panels, 0.0), 0.0
            for at in range(X.starts[row], X.starts[row + 1]):
                column = load(panels, (p, columns[at], 0))
                total = multiply_add(splat(panels, X.values[at]), column, total)
                length += X.values[at] ** 2
            store(products, (row, p * LANES), total)
            products[row, -1] = length


@kernel(borrows=True)
def _choose(
    X: SparseRows, packed: Packed, products: Floats, slack: float, exact: SparseRows, labels: Ints
) -> None:
    """Label the rows. Close calls stay unsure, unless the ``exact`` centres are given."""
    _fill_products(X, packed, products)
    lengths = packed.lengths
    for row in range(len(labels)):
        best, second, label = np.inf, np.inf, 0
        for j in range(len(lengths)):
            low = (1 - slack) * lengths[j] - 2 * products[row, j]
            second, label = min(second, max(best, low)), j if low < best else label
            best = min(best, low)
        bar = best + 2 * slack * (products[row, -1] + lengths[label]) + UNDERFLOW
        if second <= bar:
            least, label = np.inf, _UNSURE
            for j in range(len(exact.starts) - 1):
                if (1 - slack) * lengths[j] - 2 * products[row, j] <= bar:
                    distance = merged_distance(X, row, exact, j, SQUARED)
                    least, label = min(least, distance), j if distance < least else label
        labels[row] = label


@kernel(borrows=True)
def _fill_squares(
    X: SparseRows, packed: Packed, products: Floats, centres: Floats, x: Floats, squares: Floats
) -> None:
    _fill_products(X, packed, products)
    for row in range(len(squares)):
        length = _spread(X, row, x)
        for j in range(len(centres)):
            squares[row, j] = _trusted(length + packed.lengths[j], products[row, j], x, centres[j])
        _clear(X, row, x)


@kernel(borrows=True)
def _fill_errors(
    X: Any, centres: Floats, lengths: Floats, labels: Ints, x: Floats, errors: Floats
) -> None:
    for row in range(len(errors)):
        centre, apart = centres[labels[row]], lengths[labels[row]] + _spread(X, row, x)
        errors[row] = _trusted(apart, dot_row(X, row, centre), x, centre)
        _clear(X, row, x)


@step
def _spread(X: SparseRows, row: int, x: Floats) -> float:
    """Write a row into the zeros of x, and return |x|². A column may be stored twice."""
    length = 0.0
    for at in range(X.starts[row], X.starts[row + 1]):
        before, value = x[X.columns[at]], X.values[at]
        x[X.columns[at]] = before + value
        length += value * (2 * before + value)
    return length


@step
def _clear(X: SparseRows, row: int, x: Floats) -> None:
    for at in range(X.starts[row], X.starts[row + 1]):
        x[X.columns[at]] = 0.0


@kernel(inline=True, reorder=True, borrows=True, inner=True)
def _trusted(apart: float, product: float, x: Floats, centre: Floats) -> float:
    """|x - c|² from |x|² + |c|² and x·c, or column by column if too much of that cancels."""
    if apart - 2 * product >= CANCELLED * apart:
        return apart - 2 * product
    total = 0.0
    for f in range(len(x)):
        total += (x[f] - centre[f]) ** 2
    return total
