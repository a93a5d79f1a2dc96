"""Means, variances and covariances, from one pass over the rows.

With w the weight of a row x, the moments of a group of rows are

    weight  = Σ w
    mean    = Σ w x / weight
    squares = Σ w (x - mean)²               one number a column
    scatter = Σ w (x - mean)(x - mean)ᵀ     one number a pair of columns

They are all that scaling, least squares, PCA, LDA and the Gaussian models need from the data.

The shortcut Σx² - (Σx)²/n subtracts two huge numbers, and for a column of dates leaves only
rounding error. So each block is measured from its own first rows, and blocks are merged by the
rule of Chan, Golub and LeVeque, "Updating formulae and a pairwise algorithm for computing sample
variances" (1979). The same rule adds a new batch in ``partial_fit``.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import CACHED_CELLS, Array, Floats, Matrix, kernel_ready
from plainlearn.core.dense_sums import LEAST_SQUARE, dense_moments, weighted_square
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import kernel_rows
from plainlearn.core.rows import Block, MemoryRows, Rows

MAX_SCATTER_COLUMNS = 16_384  # the matrix then takes 2 GiB
EPSILON = float(np.finfo(np.float64).eps)
LAST_BITS = 8 * EPSILON  # what rounding does to a sum of many terms, as a share of it


@dataclass(frozen=True)
class Moments:
    """The moments of some rows; ``a + b`` gives those of both sets together.

    Per class, ``weight``, ``mean`` and ``squares`` have a leading axis of classes, and ``scatter``
    is the sum of every class's scatter about its own mean. A class with no weight has mean zero.

    >>> first = block_moments(Block(np.array([[1.0], [3.0]]), None, np.ones(2)))
    >>> second = block_moments(Block(np.array([[8.0]]), None, np.ones(1)))
    >>> both = first + second
    >>> both.mean, both.squares
    (array([4.]), array([26.]))
    """

    weight: Any
    mean: Floats
    squares: Floats
    scatter: Any = None

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        step = gap * _per_weight(_column(other.weight), weight)
        # Two sets that lie apart are more spread out together than each is alone.
        pull = step * _column(self.weight)
        scatter = self.scatter
        if scatter is not None:
            scatter = np.dot(np.atleast_2d(pull).T, np.atleast_2d(gap))
            scatter += self.scatter
            scatter += other.scatter
        return Moments(weight, self.mean + step, self.squares + other.squares + pull * gap, scatter)

    @property
    def variance(self) -> Floats:
        """Each column's mean squared distance from its mean."""
        return _per_weight(self.squares, self.weight)

    @property
    def varies(self) -> Array:
        """Which columns differ by more than their last bits, as 0.1 + 0.2 and 0.3 do not."""
        return np.sqrt(self.variance) > LAST_BITS * np.abs(self.mean)

    @np.errstate(over="ignore", invalid="ignore")
    def overall(self) -> "Moments":
        """The weight, mean and squares of all classes together."""
        weight, origin = self.weight.sum(), self.mean[self.weight.argmax()]
        mean = origin + self.weight / weight @ (self.mean - origin)
        gap = self.mean - mean
        return Moments(weight, mean, (self.squares + _column(self.weight) * gap * gap).sum(axis=0))


def _column(weight: Any) -> Floats:
    return np.asarray(weight)[..., None]


def _per_weight(sums: Floats, weight: Any) -> Floats:
    return sums / _column(weight + (weight == 0))  # no weight, no sum: 0 / 1


def measure(
    model: Any, rows: Rows, *, full: bool = False, by_class: bool = False, targets: bool = False
) -> Moments:
    """The moments of all rows; a ValueError if X is not finite, so nobody need check first.

    ``full`` adds the scatter matrix. With ``targets``, y's columns come after those of X.
    """
    if full and rows.n_features > MAX_SCATTER_COLUMNS:
        raise ValueError(
            f"For this fit, {type(model).__name__} needs the product of every pair of columns. "
            f"X has {rows.n_features} columns, and the limit is {MAX_SCATTER_COLUMNS}."
        )
    n_classes = len(rows.classes) if by_class else None
    summarise = partial(block_moments, full=full, n_classes=n_classes, targets=targets)
    moments = unconverted(rows).reduce(
        summarise, block_rows=_block_rows(rows, full, n_classes or 1)
    )
    overall = moments.overall() if by_class else moments
    if not np.isfinite(overall.mean).all():
        rows.require_finite(model)
    require_squarable(model, overall)
    return moments


def unconverted(rows: Rows) -> Rows:
    """``block_moments`` reads any order and type, so its blocks need not be copied first."""
    return replace(rows, converts=False) if isinstance(rows, MemoryRows) else rows


def _block_rows(rows: Rows, full: bool, n_groups: int) -> int:
    """A scatter matrix is slow to merge, so its blocks are few; but also slow to make, so two."""
    n_features = rows.n_features
    if not full:
        return block_rows_for(rows, n_features * n_groups)
    is_long = rows.n_rows > 4 * n_features and rows.n_rows * n_features**2 > 1 << 24
    return min(block_rows_for(rows, 4 * n_features**2), -(-rows.n_rows // (1 + is_long)))


def block_rows_for(rows: Rows, summary_size: int) -> int:
    """Blocks of even size, with more values than their summaries, so that merging costs little."""
    n_values = rows.X.size if isinstance(rows, MemoryRows) else rows.n_rows * rows.n_features
    n_blocks = max(1, n_values // max(4 * CACHED_CELLS, 2 * summary_size))
    if n_blocks > 16:  # enough to share out; taller blocks spend less of their time in Python
        n_blocks = max(16, n_blocks // 3)
    n_blocks -= n_blocks % 2 if n_blocks > 1 else 0  # an odd one out would leave a core idle
    return -(-rows.n_rows // n_blocks)


def require_squarable(model: Any, moments: Moments) -> None:
    """Refuse columns whose variance float64 cannot hold."""
    squares = moments.squares.ravel()
    if squares.min() >= 1e15 * LEAST_SQUARE and squares.max() < 1e305:
        return
    too_large = ~(squares < 1e305)
    too_small = (squares > 0) & (squares < 1e15 * LEAST_SQUARE)
    for wrong, size in (too_large, "large"), (too_small, "small"):
        if wrong.any():
            column = wrong.argmax()
            where = f"column {column} of X" if column < model.n_features_in_ else "y"
            raise ValueError(
                f"The values in {where} (or their weights) are too {size} for "
                f"{type(model).__name__} to square in float64. Change their unit."
            )


def block_moments(
    block: Block, *, full: bool = False, n_classes: int | None = None, targets: bool = False
) -> Moments:
    """The moments of one block, unchecked: NaN or infinity in a column shows in its mean."""
    X, weight = block.X, kernel_ready(block.weight)
    y = kernel_ready(block.y.reshape(len(weight), -1) if targets else np.empty((len(weight), 0)))
    if sparse.issparse(X):
        if targets and not full:  # side by side would be a copy of X
            of_X, of_y = block_moments(block), block_moments(Block(y, None, weight))
            return Moments(
                of_X.weight, np.append(of_X.mean, of_y.mean), np.append(of_X.squares, of_y.squares)
            )
        if not (n_classes or (full and X.nnz > 0.1 * np.prod(X.shape))):
            X = sparse.hstack([X, sparse.csr_array(y)], "csr") if targets else X
            return _sparse_moments(X, weight, full)
        X = X.toarray()
    groups = kernel_ready(block.y if n_classes else np.zeros(len(weight), np.intp), np.intp)
    total, mean, squares, scatter = dense_moments(X, y, weight, groups, n_classes or 1, full)
    if not n_classes:
        total, mean, squares = total[0], mean[0], squares[0]
    return Moments(total, mean, squares, scatter if full else None)


@np.errstate(over="ignore", invalid="ignore")
def _sparse_moments(X: Matrix, weight: Floats, full: bool) -> Moments:
    """Measure from zero, which touches stored values only.

    A column far from zero is nearly full anyway, so it can be shifted and measured again.
    """
    n_columns = X.shape[1]
    origin, total = np.zeros(n_columns), weight.sum()
    for is_shifted in False, True:
        gaps, squares = np.zeros(n_columns), np.zeros(n_columns)
        pairs = np.zeros((n_columns * full, n_columns))
        _add_sparse_rows(kernel_rows(shifted(X, origin)), weight, gaps, squares, pairs)
        drift = _per_weight(gaps, total)
        far = np.flatnonzero((drift * gaps >= 0.99 * squares) & (squares > 0))
        if is_shifted or not len(far):
            break
        origin[far] = block_moments(Block(X[:, far].toarray(), None, weight)).mean
    if full:
        _finish_scatter(pairs, drift, gaps)
    squares = np.maximum(squares - drift * gaps, 0)
    return Moments(total, origin + drift, squares, pairs if full else None)


def shifted(X: Matrix, origin: Floats) -> Matrix:
    """``X - origin``. Sparse X stays sparse in the columns where the origin is zero."""
    if not origin.any():
        return X
    if sparse.issparse(X):
        return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])
    return X - origin


@kernel
def _add_sparse_rows(X: Any, weight: Floats, gaps: Floats, squares: Floats, pairs: Floats) -> None:
    """Add up the stored values, their squares, and, if ``pairs`` has room, their products."""
    values, columns, starts = X
    for row in range(len(weight)):
        w, stop = weight[row], starts[row + 1]
        for at in range(starts[row], stop):
            x, column = values[at], columns[at]
            gaps[column] += w * x
            squares[column] += weighted_square(x, w)
            if len(pairs):
                for other in range(at, stop):
                    pairs[column, columns[other]] += w * x * values[other]


@kernel
def _finish_scatter(pairs: Floats, drift: Floats, gaps: Floats) -> None:
    """Centre the products in place. Each pair was met once, in one order or the other."""
    for i in range(len(pairs)):
        pairs[i, i] -= drift[i] * gaps[i]
        for j in range(i):
            pairs[i, j] = pairs[j, i] = pairs[i, j] + pairs[j, i] - drift[i] * gaps[j]
