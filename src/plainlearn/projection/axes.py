"""The directions in which rows are most spread out: the eigenvectors of their scatter matrix.

Each function returns the sum of squares along each axis, largest first, and the axes as rows.
The sum is exactly zero for an axis along which there is nothing but rounding error.
"""

import numpy as np
from scipy.linalg import lapack

from plainlearn.core.affine import affine
from plainlearn.core.arrays import Floats, Matrix
from plainlearn.core.moments import Moments, shifted
from plainlearn.core.products import column_products
from plainlearn.core.sparse_scatter import SparseScatter, far_part
from plainlearn.core.threads import map_items
from plainlearn.projection.lanczos import TRUSTED, by_lanczos

_ROUNDING = 1e-13  # of a scatter matrix, as a share of its largest eigenvalue


def axes_of_scatter(scatter: Floats, count: int) -> tuple[Floats, Floats]:
    """The first ``count`` axes, from the columns' products with each other."""
    squares, axes = _largest_eigenpairs(scatter, count)
    own = scatter.diagonal()
    if squares[-1] < TRUSTED * squares[0] and own[own > 0].min() < TRUSTED * squares[0]:
        squares, axes = _axes_of_unequal_columns(scatter)
        return squares[:count], axes[:count]
    return np.where(squares > _ROUNDING * squares[0], squares, 0), axes


def _axes_of_unequal_columns(scatter: Floats) -> tuple[Floats, Floats]:
    """Beside a date in seconds, a ratio's variance is lost in rounding; its deviation is not.

    So find R with RᵀR = scatter, working on scaled columns, and take the singular values of R.
    """
    length = np.sqrt(scatter.diagonal())
    scale = np.where(length > 0, length, 1)
    factor, order, rank, _ = lapack.dpstrf(scatter / scale / scale[:, None], _ROUNDING)
    root = np.zeros(scatter.shape)
    root[:rank, order - 1] = np.triu(factor[:rank]) * length[order - 1]
    longest_first = np.argsort(-length)  # the order in which LAPACK keeps the most digits
    _, lengths, axes = np.linalg.svd(root[:, longest_first])
    lengths[rank:] = 0
    return lengths**2, axes[:, np.argsort(longest_first)]


def axes_of_rows(centred: Floats, count: int) -> tuple[Floats, Floats]:
    """The first ``count`` axes, from the rows' products with each other: fewer, for wide data.

    If ZZᵀu = λu, then ZᵀZ(Zᵀu) = λ(Zᵀu): the eigenvalues are the same, and Zᵀu is the axis.
    """
    squares, mixes = _largest_eigenpairs(column_products(centred.T), count)
    n_sure = np.count_nonzero(squares > TRUSTED * squares[0])
    sure = affine(centred.T, mixes[:n_sure].T / np.sqrt(squares[:n_sure])).T
    if n_sure == count:
        return squares, sure
    if n_sure == count - 1 > 0 and _is_rounding(mixes[-1] @ centred, centred):
        # Centring always empties one direction. Any axis at right angles to the rest will do.
        spare = np.eye(1, centred.shape[1], np.einsum("ij,ij->j", sure, sure).argmin())
        spare -= spare @ sure.T @ sure
        return np.append(squares[:-1], 0), np.vstack([sure, spare / np.linalg.norm(spare)])
    axes, lengths, _ = np.linalg.svd(centred.T, full_matrices=False)
    lengths[lengths < 1e-14 * lengths[0]] = 0
    return lengths[:count] ** 2, axes.T[:count]


def _is_rounding(mix_of_rows: Floats, centred: Floats) -> bool:
    return bool(np.linalg.norm(mix_of_rows) < _ROUNDING * np.linalg.norm(centred))


def axes_of_sparse(X: Matrix, moments: Moments, count: int) -> tuple[Floats, Floats] | None:
    """A few axes of sparse rows, with no matrix of products; None if that would be less exact."""
    (n_rows, n_columns), length = X.shape, np.sqrt(moments.squares)
    if n_rows >= n_columns:
        times = SparseScatter(X, np.ones(n_rows), moments.mean, length).times
    else:  # as in axes_of_rows. Centring the rows is the same as centring the mixes of them.
        X = shifted(X, far_part(moments.mean, n_rows, length))
        by_column = X.T

        def times(vectors: Floats) -> Floats:
            images = map_items(lambda vector: X @ (by_column @ vector), [*_centred(vectors)])
            return _centred(np.array(images))

    width = min(count, 2 if count <= 16 else 4)  # one vector could not tell of equal eigenvalues
    found = by_lanczos(times, min(X.shape), count, width, most_products=4 * min(X.shape))
    if not found:
        return None
    squares, vectors = found
    if n_rows < n_columns:
        vectors = _centred(vectors) / np.sqrt(squares)[:, None] @ X
    return squares, vectors


def _centred(vectors: Floats) -> Floats:
    return vectors - vectors.mean(axis=1, keepdims=True)


def _largest_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The fewer that are wanted, the less of the whole problem needs solving."""
    size = len(matrix)
    if size >= 500 and size >= 12 * count:
        found = by_lanczos(
            lambda rows: affine(matrix, rows.T).T, size, count, width=8, most_products=size // 2
        )
        if found:
            return found
    if size >= 16 and size >= 8 * count:
        values, vectors, n_found, _, failed = lapack.dsyevr(
            matrix.T, range="I", il=size - count + 1, iu=size, lower=True, lwork=64 * size
        )
        if n_found == count and not failed:  # it can come back short when eigenvalues are equal
            return values[:count][::-1], vectors.T[::-1]
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors.T[::-1][:count]


def signs(axes: Floats) -> Floats:
    """An axis may point either way. Times these, the first of its largest entries is positive."""
    size = np.abs(axes)
    leading = (size >= (1 - 1e-6) * size.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.where(axes[np.arange(len(axes)), leading] < 0, -1.0, 1.0)[:, None]
