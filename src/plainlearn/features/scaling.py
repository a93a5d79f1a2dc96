"""Standard scaling: every column gets mean 0 and standard deviation 1.

    z = (x - mean) / scale,    scale² = Σ w (x - mean)² / (Σ w - ddof)

Gradient descent, penalties and distances all treat one unit of every column alike. Scaling makes
that fair. A missing value is left out of the sums, and stays missing.
"""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import Array, Data, Floats, Matrix, kernel_ready, shared_rows
from plainlearn.core.checks import check_features, require_finite
from plainlearn.core.estimator import NOT_NEGATIVE, Estimator, fitting
from plainlearn.core.history import Reporting
from plainlearn.core.kernels import kernel, step
from plainlearn.core.moments import (
    Moments,
    block_moments,
    block_rows_for,
    require_squarable,
    unconverted,
)
from plainlearn.core.outputs import check_outputs, float_type
from plainlearn.core.rows import Block, training_rows
from plainlearn.core.threads import map_blocks


class StandardScaler(Reporting, OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Subtract each column's mean and divide by its standard deviation.

    Parameters
    ----------
    copy : bool, default=True
        A hint only: the input is never changed.
    with_mean : bool, default=True
        Subtract the mean. Must be False for sparse input, whose zeros would fill in.
    with_std : bool, default=True
        Divide by the standard deviation.
    ddof : float, default=0
        The variance divides by the number of rows minus this. Ng's course uses 1.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,), or None if neither step is on
    var_, scale_ : ndarray of shape (n_features,), or None without ``with_std``
        A constant column has scale 1.
    n_samples_seen_ : number, or ndarray of shape (n_features,) if missing values make it differ
        The total weight of the rows so far.

    Examples
    --------
    >>> StandardScaler(ddof=1).fit_transform([[1, 500], [2, 500], [3, 500]])
    array([[-1.,  0.],
           [ 0.,  0.],
           [ 1.,  0.]])
    """

    accepts_missing = True
    fits_in_chunks = True
    _parameter_constraints = {
        "copy": ["boolean"],
        "with_mean": ["boolean"],
        "with_std": ["boolean"],
        "ddof": [NOT_NEGATIVE],
    }
    stored_form = {
        "weight": "float[features]",
        "mean": "float[features]",
        "sum_of_squares": "float[features]",
    }

    def __init__(
        self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True, ddof: float = 0
    ) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std
        self.ddof = ddof

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Measure each column."""
        return self._add(X, y, sample_weight, None)

    @fitting
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add a batch of rows to those already measured."""
        return self._add(X, y, sample_weight, getattr(self, "_moments", None))

    def _add(self, X: Data, y: Data, sample_weight: Data, earlier: Moments | None) -> Self:
        self._refuse_to_centre_sparse(X)
        first = earlier is None
        rows = training_rows(
            self, X, None, sample_weight, first=first, keep_sparse="distinct", finite=False
        )
        with self._reporting(X, y):
            block_rows = block_rows_for(rows, rows.n_features)
            moments = unconverted(rows).reduce(_moments_of_known_values, block_rows=block_rows)
            if earlier is not None:
                moments = earlier + moments
            require_squarable(self, moments)
            self._describe(moments)
        return self

    def _describe(self, moments: Moments) -> None:
        self._moments, weight = moments, moments.weight
        is_whole = (weight == np.round(weight)).all() and weight.max() < 2**53
        seen = weight.astype(np.int64) if is_whole else weight
        self.n_samples_seen_ = seen[0] if (seen == seen[0]).all() else seen
        mean = np.where(weight > 0, moments.mean[:, 0], np.nan)
        self.mean_: Any = mean if self.with_mean or self.with_std else None
        self.var_: Any = None
        self.scale_: Any = None
        if self.with_std:
            varies = moments.varies[:, 0]
            if (varies & (weight <= self.ddof)).any():
                raise ValueError(f"ddof={self.ddof} needs a total row weight above {self.ddof}.")
            variance = moments.squares[:, 0] / np.where(weight > self.ddof, weight - self.ddof, 1)
            self.var_ = np.where(weight > 0, variance, np.nan)
            self.scale_ = np.where(varies, np.sqrt(variance), 1.0)

    def transform(self, X: Data, copy: bool | None = None) -> Matrix:
        """``(X - mean_) / scale_``."""
        return self._apply(X, inverse=False)

    def inverse_transform(self, X: Data, copy: bool | None = None) -> Matrix:
        """Back to the original units: ``X * scale_ + mean_``."""
        return self._apply(X, inverse=True)

    def _apply(self, given: Data, inverse: bool) -> Matrix:
        self._refuse_to_centre_sparse(given)
        if inverse:
            check_is_fitted(self)
            X = check_outputs(given, self.n_features_in_, finite="allow-nan")
        else:
            X = check_features(self, given, keep_sparse="any order", dtype=None, finite=False)
        if (self.with_mean and self.mean_ is None) or (self.with_std and self.scale_ is None):
            raise ValueError("with_mean or with_std was turned on after the fit. Fit again.")
        mean = kernel_ready(self.mean_ if self.with_mean else np.zeros(X.shape[1]))
        scale = kernel_ready(self.scale_ if self.with_std else np.ones(X.shape[1]))
        if sparse.issparse(X):
            require_finite(self, X, allow_nan=True)
            return _rescale_sparse(X, scale, inverse, like=given)
        scaled, has_infinity = _rescale_dense(X, mean, scale, inverse)
        if has_infinity:
            require_finite(self, X, allow_nan=True)
        return scaled

    def _refuse_to_centre_sparse(self, X: Data) -> None:
        if self.with_mean and sparse.issparse(X):
            raise ValueError(
                "Cannot center sparse matrices, as every zero would fill in: "
                "pass `with_mean=False` instead."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _to_stored(self) -> dict[str, Any]:
        weight, mean, squares = self._moments.weight, self._moments.mean, self._moments.squares
        return {"weight": weight, "mean": mean[:, 0], "sum_of_squares": squares[:, 0]}

    def _from_stored(self, fields: dict[str, Any]) -> None:
        mean, squares = fields["mean"][:, None], fields["sum_of_squares"][:, None]
        self._describe(Moments(fields["weight"], mean, squares))


def _moments_of_known_values(block: Block) -> Moments:
    """Moments in which each column is a group of its own, since gaps give it its own weight."""
    moments = block_moments(block)
    weight = np.full(len(moments.mean), moments.weight)
    mean, squares = moments.mean, moments.squares
    gappy = np.flatnonzero(~np.isfinite(mean))
    for start in range(0, len(gappy), 64):  # a few at a time, as sparse columns are filled in
        columns = gappy[start : start + 64]
        part = block.X[:, columns]
        part = part.toarray() if sparse.issparse(part) else kernel_ready(part)
        require_finite(StandardScaler(), part, allow_nan=True)
        # A gap filled with the mean of the known values adds nothing to the squares.
        known = ~np.isnan(part)
        counted = known * block.weight[:, None]
        weight[columns] = counted.sum(axis=0)
        origin = np.nan_to_num(part[counted.argmax(axis=0), range(len(columns))])
        gaps = block.weight @ np.where(known, part - origin, 0)
        mean[columns] = origin + gaps / np.where(weight[columns] > 0, weight[columns], np.inf)
        filled = np.where(known, part, mean[columns])
        squares[columns] = block_moments(Block(filled, None, block.weight)).squares
    return Moments(weight, np.where(weight > 0, mean, 0)[:, None], squares[:, None])


def _rescale_sparse(X: Matrix, scale: Floats, inverse: bool, like: Matrix) -> Matrix:
    values, apply = np.empty(X.nnz, float_type(like)), np.multiply if inverse else np.divide

    def rescale(part: slice) -> None:
        apply(X.data[part], scale.take(X.indices[part]), out=values[part])

    map_blocks(rescale, X.nnz, shared_rows(X.nnz, 2))
    kind = sparse.csr_matrix if sparse.isspmatrix(like) else sparse.csr_array
    return kind((values, X.indices.copy(), X.indptr.copy()), X.shape)


def _rescale_dense(X: Array, mean: Floats, scale: Floats, inverse: bool) -> tuple[Floats, bool]:
    """The result in X's own order, and whether X holds an infinity, which saves a pass."""
    dtype, by_column = float_type(X), X.flags.f_contiguous and len(X) > 64
    lines = X.T if by_column else X
    scaled = np.empty(lines.shape, dtype)

    def rescale(part: slice) -> bool:
        given = kernel_ready(lines[part], dtype)
        if by_column:
            return _rescale_columns(given, mean[part], scale[part], inverse, scaled[part])
        return _rescale_rows(given, mean, scale, inverse, scaled[part])

    n_blocks = -(-X.size // shared_rows(X.size, 1))
    has_infinity = any(map_blocks(rescale, len(lines), -(-len(lines) // n_blocks)))
    return scaled.T if by_column else scaled, has_infinity


@kernel(borrows=True)
def _rescale_rows(X: Floats, mean: Floats, scale: Floats, inverse: bool, scaled: Floats) -> bool:
    n_infinite = 0
    for row in range(len(X)):
        for j in range(X.shape[1]):
            n_infinite += abs(X[row, j]) == np.inf
            scaled[row, j] = _rescaled(X[row, j], mean[j], scale[j], inverse)
    return n_infinite > 0


@kernel(borrows=True)
def _rescale_columns(X: Floats, mean: Floats, scale: Floats, inverse: bool, scaled: Floats) -> bool:
    n_infinite = 0
    for j in range(len(X)):
        own_mean, own_scale = mean[j], scale[j]
        for row in range(X.shape[1]):
            n_infinite += abs(X[j, row]) == np.inf
            scaled[j, row] = _rescaled(X[j, row], own_mean, own_scale, inverse)
    return n_infinite > 0


@step
def _rescaled(x: float, mean: float, scale: float, inverse: bool) -> float:
    return x * scale + mean if inverse else (x - mean) / scale
