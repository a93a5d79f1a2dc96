"""Products of centred rows, shared among threads in pieces that depend on the data alone."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from plainlearn.core.affine import affine
from plainlearn.core.arrays import Array, Floats, Matrix, cached_rows, kernel_ready
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.kernels import kernel
from plainlearn.core.threads import map_blocks, map_items, row_blocks

_WIDEST_TILE = 1024


def column_products(A: Floats) -> Floats:
    """``A.T @ A``, the product of every pair of columns. Tiles below the diagonal are copies."""
    n_columns = A.shape[1]
    if n_columns < 256:
        return A.T @ A
    products = np.empty((n_columns, n_columns))

    @np.errstate(over="ignore", invalid="ignore")  # the callers look for overflow
    def fill(tile: tuple[slice, ...]) -> None:
        rows, columns = tile
        np.matmul(A[:, rows].T, A[:, columns], out=products[rows, columns])
        if rows != columns:
            products[columns, rows] = products[rows, columns].T

    n_bands = max(2, -(-n_columns // _WIDEST_TILE))
    bands = row_blocks(n_columns, -(-n_columns // n_bands))
    map_items(fill, list(combinations_with_replacement(bands, 2)))
    return products


def centred_copy(X: Array, origin: Floats) -> Floats:
    """``X - origin`` in float64 and C order, for data with too many columns for a scatter."""
    centred = np.empty(X.shape)
    block_rows = 4 * cached_rows(X.shape[1])
    map_blocks(lambda rows: np.subtract(X[rows], origin, out=centred[rows]), len(X), block_rows)
    return centred


def project(
    X: Matrix,
    origin: Floats,
    axes: Floats,
    dtype: DTypeLike = np.float64,
    spread: Any = 1.0,
    offset: Any = 0.0,
) -> Floats:
    """``(X - origin) @ axes + offset``, where ``spread`` is about how much each answer varies.

    Subtracting afterwards is faster, and is done unless it would cost over three digits.
    """
    at_origin, size = np.empty((2, axes.shape[1]))
    _sum_terms(kernel_ready(origin), kernel_ready(axes.T), at_origin, size)
    is_near = not (size > 1000 * spread).any()
    is_bulky = dtype != np.float64 and axes.shape[1] > 8  # too much to hold in float64 first
    if sparse.issparse(X) or (is_near and not is_bulky):
        projected = affine(X, axes, offset - at_origin)
        with np.errstate(over="ignore"):
            return projected.astype(dtype, copy=False)
    projected = np.empty((len(X), axes.shape[1]), dtype)

    @np.errstate(over="ignore", invalid="ignore")
    def fill(rows: slice) -> None:
        centred = np.subtract(X[rows], origin, order="C")
        np.add(np.dot(centred, axes), offset, out=projected[rows])

    with one_blas_thread(X.size * axes.shape[1]):
        map_blocks(fill, len(X), max(2 * cached_rows(X.shape[1]), min(axes.shape[1], 256)))
    return projected


@kernel(borrows=True, reorder=True)
def _sum_terms(point: Floats, axes: Floats, products: Floats, sizes: Floats) -> None:
    """The point's product with each axis, and the size of its terms, which rounding follows."""
    for k in range(len(axes)):
        product = size = 0.0
        for j in range(len(point)):
            product += point[j] * axes[k, j]
            size += (point[j] * axes[k, j]) ** 2
        products[k], sizes[k] = product, np.sqrt(size)
