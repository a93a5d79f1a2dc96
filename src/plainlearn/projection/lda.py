"""Linear discriminant analysis: the directions that best tell the classes apart.

Suppose that every class is a Gaussian cloud of the same shape Σ about its own mean μ. Then:

1. Whiten: stretch the space so that the shared cloud becomes a round ball.
2. To classify, pick the nearest class mean in that space, allowing for the priors. The score is
   linear in x:  xᵀΣ⁻¹μ - ½ μᵀΣ⁻¹μ + log prior.
3. To project, take the principal axes of the class means in that space. They have the most
   variance between the classes for the variance within them. k means span k - 1 axes.

Fisher, "The use of multiple measurements in taxonomic problems" (1936).
"""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from plainlearn.core.arrays import Array, Data, Floats
from plainlearn.core.checks import check_features
from plainlearn.core.estimator import NOT_NEGATIVE, Estimator, fitting, one_of, real, whole
from plainlearn.core.moments import LAST_BITS, Moments, measure
from plainlearn.core.outputs import float_type, require_finite_answer
from plainlearn.core.priors import check_priors, log_priors
from plainlearn.core.probabilities import best_classes, log_softmax, probabilities
from plainlearn.core.products import column_products, project
from plainlearn.core.rows import MemoryRows, Rows, training_rows
from plainlearn.core.stored import require
from plainlearn.projection.axes import signs
from plainlearn.projection.shrinkage import class_covariance, estimated_covariance, shrink

_LEAST_TOL = 1e-6  # a deviation below this is the square root of rounding error


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, Estimator
):
    """A linear classifier, and a projection that keeps the classes apart.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        A hint: each takes shrinkage and can ``transform``. As in scikit-learn, "lsqr" and "eigen"
        keep ``covariance_``, and weigh each class's part in it by its prior.
    shrinkage : float or "auto", default=None
        How far, from 0 to 1, to pull the covariance towards equal, unrelated variances. It helps
        when rows are few. "auto" chooses by the rule of Ledoit and Wolf.
    priors : array of shape (n_classes,), default=None
        The probability of each class; by default, its share of the rows.
    n_components : int, default=None
        The columns that ``transform`` returns: at most one fewer than the classes. By default,
        as many as the class means span.
    store_covariance : bool, default=False
        Keep ``covariance_``.
    tol : float, default=1e-4
        In scaled columns, a direction with a smaller deviation within the classes counts as flat.
        It is dropped if the class means agree there too; if not, it separates them perfectly.
    covariance_estimator : object with ``fit`` and ``covariance_``, default=None
        Estimates each class's covariance, in place of ``shrinkage``.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    xbar_ : ndarray of shape (n_features,)
        The overall mean, which ``transform`` subtracts.
    coef_, intercept_ : ndarray of shape (n_classes, n_features) and (n_classes,)
        With two classes there is one row: the log-odds of the second.
    scalings_ : ndarray of shape (n_features, n_axes)
        The axes, scaled so that the variance within the classes is 1 along each.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of the variance between the classes.
    covariance_ : ndarray of shape (n_features, n_features)

    Examples
    --------
    >>> X, y = [[0, 0], [2, 9], [0, 9], [2, 0], [5, 0], [7, 9], [5, 9], [7, 0]], [*"aaaabbbb"]
    >>> lda = LinearDiscriminantAnalysis().fit(X, y)
    >>> lda.predict([[3, 100]])
    array(['a'], dtype='<U1')
    >>> lda.transform([[1, 0], [6, 0]])
    array([[-2.5],
           [ 2.5]])
    """

    fits_in_chunks = True
    _parameter_constraints = {
        "solver": [one_of("svd", "lsqr", "eigen")],
        "shrinkage": [None, real(0, 1, "both"), one_of("auto")],
        "priors": [None, "array-like"],
        "n_components": [None, whole(1)],
        "store_covariance": ["boolean"],
        "tol": [NOT_NEGATIVE],
        "covariance_estimator": "no_validation",  # type: ignore[dict-item]
    }
    stored_form = {
        "classes_": "label[classes]",
        "priors_": "float[classes]",
        "means_": "float[classes, features]",
        "xbar_": "float[features]",
        "coef_": "float[scores, features]",
        "intercept_": "float[scores]",
        "scalings_": "float[features, _]",
        "explained_variance_ratio_": "float[_]",
        "covariance_": "float[features, features] | absent",
    }

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Data = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        """Measure the classes, whiten, and find the scores and the axes."""
        rows = training_rows(self, X, y, target="labels", finite=False)
        n_axes = self._checked_n_axes(rows)
        moments = measure(self, rows, by_class=True, full=not self._can_skip_covariance(rows))
        self.classes_, self.means_ = rows.classes, moments.mean
        self.priors_ = self._checked_priors(moments.weight)
        self.xbar_ = self.means_[0] + self.priors_ @ (self.means_ - self.means_[0])

        scale, whitening = self._whitening(rows, moments)
        centres = (self.means_ - self.xbar_) / scale @ whitening
        self._find_scores(centres, whitening, scale)
        self._find_axes(centres, whitening, scale, n_axes)
        return self

    def _checked_n_axes(self, rows: Rows) -> int:
        if rows.n_rows == len(rows.classes):
            raise ValueError(
                "The number of samples must be more than the number of classes; "
                f"got n_samples={rows.n_rows}."
            )
        if self.shrinkage and self.covariance_estimator is not None:
            raise ValueError("Set only one of covariance_estimator and shrinkage.")
        n_axes = min(len(rows.classes) - 1, rows.n_features)
        if (self.n_components or 0) > n_axes:
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1) = {n_axes}."
            )
        return n_axes

    def _checked_priors(self, class_weights: Floats) -> Floats:
        priors = check_priors(self.priors, class_weights)
        if abs(priors.sum() - 1) > 1e-5:
            warnings.warn("The priors do not sum to 1. Renormalizing", stacklevel=2)
        return priors / priors.sum()

    def _can_skip_covariance(self, rows: Rows) -> bool:
        """Wide data has fewer pairs of rows than pairs of columns."""
        is_plain = not self.shrinkage and self.covariance_estimator is None
        is_wide = isinstance(rows, MemoryRows) and rows.n_rows < rows.n_features
        return is_plain and is_wide and self.solver == "svd" and not self.store_covariance

    def _whitening(self, rows: Any, moments: Moments) -> tuple[Floats, Floats]:
        """Each column's scale, and the axes along which scaled rows have variance 1 in a class."""
        if hasattr(self, "covariance_"):  # of an earlier fit
            del self.covariance_
        tol = max(self.tol, _LEAST_TOL)
        if moments.scatter is None:
            scale = _column_scale(moments.squares.sum(axis=0) / rows.n_rows, moments)
            within = (rows.X - moments.mean[rows.y]) / (scale * np.sqrt(rows.n_rows))
            variances, mixes = np.linalg.eigh(column_products(within.T))
            spread = variances > tol**2
            axes = within.T @ (mixes[:, spread] / np.sqrt(variances[spread]))
        else:
            covariance = self._shared_covariance(rows, moments)
            scale = _column_scale(covariance.diagonal(), moments)
            variances, axes = np.linalg.eigh(covariance / scale / scale[:, None])
            spread = variances > tol**2
            axes = axes[:, spread]
        whitening = axes / np.sqrt(variances[spread])
        if axes.shape[1] < len(scale):
            perfect = _perfect_axes((self.means_ - self.xbar_) / scale, axes, tol)
            whitening = np.hstack([whitening, perfect / tol])
        return scale, whitening

    def _shared_covariance(self, rows: Rows, moments: Moments) -> Floats:
        pooled = by_prior = moments.scatter / rows.n_rows
        is_auto = self.shrinkage == "auto"
        is_plain = self.solver == "svd" and not self.shrinkage and self.covariance_estimator is None
        if self.covariance_estimator is not None:
            by_prior = sum(
                prior * estimated_covariance(rows, code, self.covariance_estimator)
                for code, prior in enumerate(self.priors_)
            )
        elif is_auto or (self.priors is not None and (self.store_covariance or not is_plain)):
            by_prior = sum(
                prior * class_covariance(rows, moments, code, is_auto)
                for code, prior in enumerate(self.priors_)
            )
        if self.shrinkage and not is_auto:
            by_prior = shrink(by_prior, self.shrinkage)
        if self.store_covariance or self.solver != "svd":
            self.covariance_: Floats = by_prior
        return pooled if is_plain else by_prior

    def _find_scores(self, centres: Floats, whitening: Floats, scale: Floats) -> None:
        if len(centres) == 2:
            centres = centres[1:] - centres[:1]
        self.coef_ = centres @ whitening.T / scale
        self._measure_scores()
        self.intercept_ = self._scores_at_xbar - self.coef_ @ self.xbar_

    def _measure_scores(self) -> None:
        """At the overall mean, a score is log prior - ½ μᵀΣ⁻¹μ, with μ measured from there."""
        means, priors = self.means_ - self.xbar_, log_priors(self.priors_)
        at_means = np.einsum("...j,...j->...", self.coef_, means)
        self._scores_at_xbar, self._score_spread = priors - at_means / 2, 1.0
        if len(means) == 2:
            self._scores_at_xbar = np.diff(priors) - at_means.mean()
            self._score_spread += np.ptp(at_means)  # log-odds this far apart can spare digits

    def _find_axes(self, centres: Floats, whitening: Floats, scale: Floats, n_axes: int) -> None:
        between = centres * np.sqrt(self.priors_)[:, None]
        _, lengths, turns = np.linalg.svd(between, full_matrices=False)
        least = max(self.tol, _LEAST_TOL) * min(lengths.max(initial=0), 1)
        found = int(np.count_nonzero(lengths[:n_axes] > least))  # means in a line span one axis
        n_axes = max(found, self.n_components or min(n_axes, 1))
        axes, shares = np.zeros((n_axes, len(scale))), np.zeros(n_axes)
        axes[:found] = turns[:found] @ whitening.T
        shares[:found] = lengths[:found] ** 2 / np.sum(lengths**2)
        self.scalings_ = np.ascontiguousarray((axes * signs(axes) / scale).T)
        self.explained_variance_ratio_ = shares[: self.n_components]

    def transform(self, X: Data) -> Floats:
        """Each row's position along the axes that best separate the classes."""
        X = check_features(self, X, dtype=None, finite=False)
        axes = self.scalings_[:, : self._n_features_out]
        return require_finite_answer(self, X, project(X, self.xbar_, axes, float_type(X)))

    def decision_function(self, X: Data) -> Floats:
        """``X @ coef_.T + intercept_``: a score for each class, or one log-odds for two."""
        X = check_features(self, X, dtype=None, finite=False)
        at_xbar = self._scores_at_xbar
        scores = project(X, self.xbar_, self.coef_.T, spread=self._score_spread, offset=at_xbar)
        require_finite_answer(self, X, scores, ruled_out=np.isinf(at_xbar))
        return scores.ravel() if len(self.classes_) == 2 else scores

    def predict(self, X: Data) -> Array:
        """The most probable class of each row."""
        scores = self.decision_function(X)
        return best_classes(self.classes_, scores)

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class, in the order of ``classes_``."""
        return probabilities(self.decision_function(X))

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of ``predict_proba``, exact even where that rounds to zero."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        return log_softmax(scores)

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(fields)
        n_classes = len(self.classes_)
        require(len(self.coef_) == n_classes - (n_classes == 2) > 0, "it lacks a score for a class")
        require(self._n_features_out <= self.scalings_.shape[1], "it lacks an axis")
        self._measure_scores()


def _column_scale(variance: Floats, moments: Moments) -> Floats:
    """The deviation within the classes; else that between them; else infinity, to drop it."""
    overall = moments.overall()
    within = np.sqrt(variance)
    between = np.where(overall.varies, np.sqrt(overall.variance), np.inf)
    return np.where(within > LAST_BITS * np.abs(moments.mean).max(axis=0), within, between)


def _perfect_axes(means: Floats, spread_axes: Floats, tol: float) -> Floats:
    """The directions in which the class means differ though no class has any spread."""
    _, lengths, axes = np.linalg.svd(means - means @ spread_axes @ spread_axes.T, False)
    # A direction is only flat to within tol, so chance alone parts the means by about that much.
    return axes[lengths > 10 * tol * np.sqrt(len(means))].T
