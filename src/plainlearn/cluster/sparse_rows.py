"""Sparse rows against dense centres, at a cost that follows the stored values and not the width.

    |x - c|² = |x|² + |c|² - 2 x·c

A stored value in column f meets that column of a whole panel of centres in one instruction. The
subtraction cancels (see ``core.sparse_distances``), so distances too small to trust, and close
calls between centres, are measured again exactly. The labels are those of the same rows, dense.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix, cached_rows, read_only
from plainlearn.core.distances import LANES, SQUARED, pack
from plainlearn.core.kernels import kernel, step
from plainlearn.core.row_access import SparseRows, dot_row, kernel_rows, squared_norms
from plainlearn.core.simd import load, multiply_add, splat, store
from plainlearn.core.sparse_distances import CANCELLED, UNDERFLOW, length, merged_distance, slack
from plainlearn.core.threads import map_blocks

_NO_ROWS = kernel_rows(sparse.csr_array((0, 1)))


def nearest(X: Matrix, centres: Floats) -> Ints:
    """Each row's nearest centre; of equally near ones, the first."""
    labels = np.empty(X.shape[0], np.int32)
    lengths, doubt = squared_norms(centres), slack(X.shape[1])
    stored_centres: list[SparseRows] = []  # made only if there is a close call

    def choose(part: slice, rows: SparseRows, products: Floats) -> None:
        if not _choose(rows, products, lengths, doubt, _NO_ROWS, labels[part]):
            if not stored_centres:
                stored_centres.append(kernel_rows(sparse.csr_array(centres)))
            _choose(rows, products, lengths, doubt, stored_centres[0], labels[part])

    _map_products(X, centres, choose)
    return labels


def squared_distances(X: Matrix, centres: Floats) -> Floats:
    """From each row to each centre, to ten digits or more."""
    squares, lengths = np.empty((X.shape[0], len(centres))), squared_norms(centres)

    def finish(part: slice, rows: SparseRows, products: Floats) -> None:
        _fill_squares(rows, products, read_only(centres), lengths, squares[part])

    _map_products(X, centres, finish)
    return squares


def squared_errors(X: Matrix, centres: Floats, labels: Ints) -> Floats:
    """From each row to its own centre."""
    errors = np.empty(len(labels))
    _fill_errors(kernel_rows(X), read_only(centres), squared_norms(centres), labels, errors)
    return errors


def _map_products(
    X: Matrix, centres: Floats, use: Callable[[slice, SparseRows, Floats], None]
) -> None:
    """Hand each block of rows to ``use``, with its x·c for every centre, and then its |x|²."""
    rows = packed = kernel_rows(X)
    if X.nnz < X.shape[1] // 8:  # for so few values, pack only the columns that they meet
        centres = centres[:, rows.columns]
        packed = rows._replace(columns=read_only(np.arange(X.nnz, dtype=np.uint32)))
    panels = pack(centres)

    def multiply(part: slice) -> None:
        starts = rows.starts[part.start : part.stop + 1]
        products = np.empty((len(starts) - 1, len(panels) * LANES + 1))
        _fill_products(packed._replace(starts=starts), panels, products)
        use(part, rows._replace(starts=starts), products)

    map_blocks(multiply, X.shape[0], 2 * cached_rows(X.nnz // X.shape[0] + len(centres)))


@kernel(borrows=True)
def _fill_products(X: SparseRows, panels: Floats, products: Floats) -> None:
    for p in range(len(panels)):
        for row in range(len(products)):
            total, square = splat(panels, 0.0), 0.0
            for at in range(X.starts[row], X.starts[row + 1]):
                value, column = X.values[at], load(panels, (p, X.columns[at], 0))
                total = multiply_add(splat(panels, value), column, total)
                square += value * value
            store(products, (row, p * LANES), total)
            products[row, -1] = square


@kernel(borrows=True)
def _choose(
    X: SparseRows, products: Floats, lengths: Floats, slack: float, exact: SparseRows, labels: Ints
) -> bool:
    """Label the rows. Returns False at the first close call, unless given the ``exact`` centres."""
    for row in range(len(labels)):
        best, second, label = np.inf, np.inf, 0
        for j in range(len(lengths)):
            low = (1 - slack) * lengths[j] - 2 * products[row, j]
            second, label = min(second, max(best, low)), j if low < best else label
            best = min(best, low)
        bar = best + 2 * slack * (products[row, -1] + lengths[label]) + UNDERFLOW
        if second <= bar:
            if len(exact.starts) == 1:
                return False
            least = np.inf
            for j in range(len(lengths)):
                if (1 - slack) * lengths[j] - 2 * products[row, j] <= bar:
                    distance = merged_distance(X, row, exact, j, SQUARED)
                    least, label = min(least, distance), j if distance < least else label
        labels[row] = label
    return True


@kernel(borrows=True)
def _fill_squares(
    X: SparseRows, products: Floats, centres: Floats, lengths: Floats, squares: Floats
) -> None:
    for row in range(len(squares)):
        for j in range(len(lengths)):
            apart = products[row, -1] + lengths[j]
            squares[row, j] = _trusted(apart, products[row, j], X, row, centres[j])


@kernel(borrows=True)
def _fill_errors(
    X: SparseRows, centres: Floats, lengths: Floats, labels: Ints, errors: Floats
) -> None:
    for row in range(len(errors)):
        centre, apart = centres[labels[row]], lengths[labels[row]] + length(X, row, SQUARED)
        errors[row] = _trusted(apart, dot_row(X, row, centre), X, row, centre)


@step
def _trusted(apart: float, product: float, X: SparseRows, row: int, centre: Floats) -> float:
    """|x - c|² from |x|² + |c|² and x·c, or column by column if too much of that cancels."""
    if apart - 2 * product >= CANCELLED * apart:
        return apart - 2 * product
    total, at, stop = 0.0, np.int64(X.starts[row]), np.int64(X.starts[row + 1])
    for f in range(len(centre)):
        is_stored = at < stop and X.columns[at] == f
        total += (X.values[at] - centre[f] if is_stored else centre[f]) ** 2
        at += is_stored
    return total
