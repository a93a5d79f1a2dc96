"""Principal component analysis: the few directions that keep most of the data's variance.

Among all unit vectors u, the variance of the projections u · (x - mean) is uᵀΣu, where Σ is the
covariance matrix. The eigenvector of Σ with the largest eigenvalue makes that greatest, and the
eigenvalue is that variance. The next does the same at right angles to the first, and so on.

Keeping k of them gives the flat, k-dimensional sheet that lies closest to the rows.

Σ has a number for each pair of columns. For wide data we use the pairs of rows instead, which give
the same axes. For many sparse columns we form neither, and only multiply vectors by Σ.

Pearson, "On lines and planes of closest fit to systems of points in space" (1901).
"""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.affine import affine
from plainlearn.core.arrays import Data, Floats
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.checks import check_features
from plainlearn.core.estimator import NOT_NEGATIVE, Estimator, fitting, one_of, real, whole
from plainlearn.core.moments import Moments, measure, require_squarable
from plainlearn.core.outputs import check_outputs, float_type, require_finite_answer
from plainlearn.core.products import centred_copy, project
from plainlearn.core.rows import MemoryRows, Rows, training_rows
from plainlearn.core.stored import require
from plainlearn.projection.axes import axes_of_rows, axes_of_scatter, axes_of_sparse, signs
from plainlearn.projection.dimension import most_likely_dimension


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Project rows onto the directions in which they vary most.

    Columns are centred but not scaled, so put a StandardScaler first if their units differ.
    Sparse X, such as text, stays sparse if ``n_components`` is at most 1/8 of its shorter side.

    Parameters
    ----------
    n_components : int, float or "mle", default=None
        How many components to keep; or the share of the variance to keep, such as 0.99; or "mle"
        to let the data decide. None keeps all.
    whiten : bool, default=False
        Scale each output to variance 1. An output that never varied is left as it is.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Hints only: the input is never changed, and the answer is never approximate.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Unit vectors, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray (n_components_,)
        The variances divide by the number of rows minus one.
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance along the components that were left out.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> pca = PCA(0.99).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_
    array([[0.6, 0.8]])
    >>> pca.transform([[6, 8]])
    array([[5.]])
    """

    fits_in_chunks = True
    _parameter_constraints = {
        "n_components": [None, whole(0), real(0, 1, "neither"), one_of("mle")],
        "copy": ["boolean"],
        "whiten": ["boolean"],
        "svd_solver": [one_of("auto", "full", "covariance_eigh", "arpack", "randomized")],
        "tol": [NOT_NEGATIVE],
        "iterated_power": [whole(0), one_of("auto")],
        "n_oversamples": [whole(1)],
        "power_iteration_normalizer": [one_of("auto", "QR", "LU", "none")],
        "random_state": ["random_state"],
    }
    stored_form = {
        "components_": "float[components, features]",
        "explained_variance_": "float[components]",
        "explained_variance_ratio_": "float[components]",
        "singular_values_": "float[components]",
        "mean_": "float[features]",
        "noise_variance_": "float",
        "n_samples_": "int",
        "scatter": "float[features, features] | none",
    }

    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the components."""
        rows: Any = training_rows(self, X, keep_sparse="distinct", finite=False)
        most = min(rows.n_rows, rows.n_features)
        count = self._n_to_find(most)
        if _is_better_left_sparse(rows, count):
            moments = measure(self, rows)
            if found := axes_of_sparse(rows.X, moments, count):
                return self._keep(*found, moments, most)
        if isinstance(rows, MemoryRows) and rows.n_features > max(rows.n_rows, 256):
            moments = measure(self, rows)
            centred = centred_copy(check_features(self, X, dtype=None, finite=False), moments.mean)
            centred -= centred.mean(axis=0)  # the mean itself was rounded
            return self._keep(*axes_of_rows(centred, count), moments, most)
        moments = measure(self, rows, full=True)
        return self._keep(*axes_of_scatter(moments.scatter, count), moments, most)

    @fitting
    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Add a batch of rows, of any size. The result is that of ``fit`` on all rows so far."""
        first = not hasattr(self, "mean_")
        rows = training_rows(self, X, first=first, keep_sparse=True, finite=False)
        if not first and self._scatter is None:
            raise ValueError(
                "fit keeps no covariance matrix for wide data, or for many sparse columns, so it "
                "cannot be added to. Use partial_fit for the first batch too."
            )
        moments = measure(self, rows, full=True)
        if not first:
            moments += Moments(self.n_samples_, self.mean_, self._scatter.diagonal(), self._scatter)
            require_squarable(self, moments)
        most = min(int(moments.weight), rows.n_features)
        if isinstance(self.n_components, Integral):  # the rows to fill them may be yet to come
            most = min(max(most, int(self.n_components)), rows.n_features)
        return self._keep(*axes_of_scatter(moments.scatter, self._n_to_find(most)), moments, most)

    def _n_to_find(self, most: int) -> int:
        count = int(self.n_components) if isinstance(self.n_components, Integral) else most
        if count > most:
            raise ValueError(
                f"n_components={count} must be between 0 and min(n_samples, n_features)={most}."
            )
        return max(count, 1)

    def _keep(self, squares: Floats, axes: Floats, moments: Moments, most: int) -> Self:
        self.n_samples_: int = int(moments.weight)
        total, freedom = moments.squares.sum(), max(self.n_samples_ - 1, 1)
        kept = self._how_many(squares, total)
        left_over = squares[kept:].sum() if len(squares) == most else total - squares[:kept].sum()

        self.mean_: Floats = moments.mean
        self._scatter: Any = moments.scatter
        self.n_components_ = kept
        self.components_ = np.multiply(axes[:kept], signs(axes[:kept]), order="C")
        self.singular_values_ = np.sqrt(squares[:kept])
        self.explained_variance_ = squares[:kept] / freedom
        self.explained_variance_ratio_ = squares[:kept] / (total or 1)
        self.noise_variance_ = max(left_over, 0) / freedom / (most - kept) if kept < most else 0.0
        return self

    def _how_many(self, squares: Floats, total: float) -> int:
        if self.n_components is None:
            return len(squares)
        if self.n_components == "mle":
            if self.n_samples_ < self.n_features_in_:
                raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
            return most_likely_dimension(squares / max(self.n_samples_ - 1, 1), self.n_samples_)
        if isinstance(self.n_components, Integral):
            return int(self.n_components)
        too_few = np.searchsorted(np.cumsum(squares / (total or 1)), self.n_components, "right")
        return max(1, int(min(too_few + 1, np.count_nonzero(squares))))

    def transform(self, X: Data) -> Floats:
        """Each row's position along each component."""
        given, X = X, check_features(self, X, keep_sparse="any order", dtype=None, finite=False)
        dtype = float_type(given if sparse.issparse(given) else X)
        axes, spread = self.components_.T, np.sqrt(self.explained_variance_)
        if self.whiten:
            axes, spread = axes / self._output_scale(), np.sign(spread)
        return require_finite_answer(self, X, project(X, self.mean_, axes, dtype, spread))

    def inverse_transform(self, X: Data) -> Floats:
        """The rows that these positions stand for, in the original columns."""
        check_is_fitted(self)
        X = check_outputs(X, self.n_components_)
        axes = self.components_ * self._output_scale()[:, None] if self.whiten else self.components_
        return affine(X, axes, self.mean_).astype(float_type(X), copy=False)

    def _output_scale(self) -> Floats:
        return np.sqrt(np.where(self.explained_variance_ > 0, self.explained_variance_, 1))

    # Tipping and Bishop (1999) read PCA as a Gaussian: the kept variances along the components,
    # and noise_variance_ in every other direction.

    def get_covariance(self) -> Floats:
        """The covariance matrix of the Gaussian that the components and the noise describe."""
        check_is_fitted(self)
        return self._matrix_with(self.explained_variance_, self.noise_variance_)

    def get_precision(self) -> Floats:
        """The inverse of ``get_covariance()``."""
        noise = self._checked_noise()
        return self._matrix_with(1 / self.explained_variance_, 1 / noise if noise else 0)

    def _matrix_with(self, along: Floats, elsewhere: float) -> Floats:
        with one_blas_thread():
            matrix = self.components_.T * (along - elsewhere) @ self.components_
        return matrix + elsewhere * np.eye(len(matrix))

    def _checked_noise(self) -> float:
        check_is_fitted(self)
        has_rest = self.n_components_ < self.n_features_in_
        if not self.explained_variance_.all() or (has_rest and not self.noise_variance_):
            raise ValueError(
                "The training rows did not vary at all in some direction, so they have no "
                "density. Keep fewer components than their rank."
            )
        return self.noise_variance_

    def score_samples(self, X: Data) -> Floats:
        """The log density of each row under that Gaussian."""
        noise = self._checked_noise()
        centred = centred_copy(check_features(self, X, dtype=None), self.mean_)
        along = affine(centred, self.components_.T)
        total = (along**2 / self.explained_variance_).sum(axis=1)
        total += np.log(2 * np.pi * self.explained_variance_).sum()
        if n_left_out := self.n_features_in_ - self.n_components_:
            centred -= affine(along, self.components_)
            total += np.einsum("ij,ij->i", centred, centred) / noise
            total += n_left_out * np.log(2 * np.pi * noise)
        return -0.5 * total

    def score(self, X: Data, y: Data = None) -> float:
        """The mean of ``score_samples``."""
        return float(self.score_samples(X).mean())

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _to_stored(self) -> dict[str, Any]:
        return super()._to_stored() | {"scatter": self._scatter}

    def _from_stored(self, fields: dict[str, Any]) -> None:
        require(fields["n_samples_"] > 0, "it has seen no rows")
        self._scatter = fields.pop("scatter")
        self.n_components_ = len(fields["components_"])
        super()._from_stored(fields)


def _is_better_left_sparse(rows: Rows, count: int) -> bool:
    """Whether few axes are wanted, and a dense matrix would be larger than X itself."""
    if not (isinstance(rows, MemoryRows) and sparse.issparse(rows.X)):
        return False
    return rows.n_features > max(256, rows.X.nnz**0.5) and 8 * count <= min(rows.X.shape)
