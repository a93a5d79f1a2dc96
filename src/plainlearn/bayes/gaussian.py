"""Gaussian naive Bayes: within a class, each column follows its own bell curve.

    log P(x | class) = -½ Σ [ log(2π σ²) + (x - μ)² / σ² ]

μ and σ² are the mean and variance of the column among the rows of the class.

A class that never varied in some column would have σ² = 0, and one stray pixel would then outvote
all the others. So it gets the variance that one more row would give it, if that row lay a usual
deviation away. Every σ² also gets a tiny share of the column's overall variance. Both come from
the same column, which keeps the answer free of the columns' units.

John and Langley, "Estimating continuous distributions in Bayesian classifiers" (1995).
"""

from typing import Any

import numpy as np

from plainlearn.bayes.rule import NaiveBayes
from plainlearn.core.arrays import Data, Floats
from plainlearn.core.checks import check_features
from plainlearn.core.estimator import NOT_NEGATIVE
from plainlearn.core.gaussian import standard_distances
from plainlearn.core.kernels import kernel
from plainlearn.core.moments import EPSILON, Moments, measure, require_squarable
from plainlearn.core.outputs import require_finite_answer
from plainlearn.core.priors import check_priors, log_priors
from plainlearn.core.rows import Rows
from plainlearn.core.stored import require


class GaussianNB(NaiveBayes):
    """Naive Bayes for measurements.

    Parameters
    ----------
    priors : array of shape (n_classes,), default=None
        The probability of each class; by default, its share of the rows.
    var_smoothing : float, default=1e-9
        The share of each column's overall variance that is added to its variance in every class.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the smoothed variances. A column that never varied is ignored.
    epsilon_ : ndarray of shape (n_features,)
        What smoothing added to each column.

    Examples
    --------
    >>> model = GaussianNB().fit([[150], [160], [180], [190]], ["short", "short", "tall", "tall"])
    >>> model.predict_proba([[170], [171]]).round(2)
    array([[0.5 , 0.5 ],
           [0.23, 0.77]])
    """

    _parameter_constraints = {"priors": [None, "array-like"], "var_smoothing": [NOT_NEGATIVE]}
    stored_form = {
        "classes_": "label[classes]",
        "class_count_": "float[classes]",
        "class_prior_": "float[classes]",
        "theta_": "float[classes, features]",
        "var_": "float[classes, features]",
        "epsilon_": "float[features]",
        "sum_of_squares": "float[classes, features]",
    }

    def __init__(self, *, priors: Data = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _learn(self, rows: Rows, first: bool) -> None:
        moments = measure(self, rows, by_class=True)
        if not first:
            moments = self._moments() + moments
        overall = moments.overall()
        require_squarable(self, overall)

        self.class_count_, self.theta_ = moments.weight, moments.mean
        self._squares, self._varies = moments.squares, overall.varies
        self.class_prior_ = check_priors(self.priors, moments.weight)
        if not abs(self.class_prior_.sum() - 1) < 1e-5:
            raise ValueError("The sum of the priors should be 1.")
        usual = moments.squares.sum(axis=0) / overall.weight  # the variance within a class
        variance = np.where(moments.varies, moments.variance, usual / (moments.weight[:, None] + 1))
        spread = np.where(self._varies, overall.variance, 1)
        self.epsilon_ = self.var_smoothing * spread
        self.var_ = np.maximum(variance + self.epsilon_, EPSILON**2 * spread + 1e-307)

    def _moments(self) -> Moments:
        return Moments(self.class_count_, self.theta_, self._squares)

    def predict_joint_log_proba(self, X: Data) -> Floats:
        """log P(class) + log P(x | class), for each row and class."""
        X = check_features(self, X, dtype=None, finite=False)
        distances = standard_distances(X, self.theta_, self._varies / np.sqrt(self.var_))
        require_finite_answer(self, X, distances)
        priors = self.class_prior_ * (self.class_count_ > 0)  # an unseen class has no curve yet
        peaks = log_priors(priors) - 0.5 * np.log(2 * np.pi * self.var_) @ self._varies
        _fall_from_peaks(peaks, distances)
        return distances

    def _to_stored(self) -> dict[str, Any]:
        return super()._to_stored() | {"sum_of_squares": self._squares}

    def _from_stored(self, fields: dict[str, Any]) -> None:
        self._squares = fields.pop("sum_of_squares")
        super()._from_stored(fields)
        require(self.class_count_.sum() > 0 and self.var_.min() > 0, "it has no variances")
        self._varies = self._moments().overall().varies


@kernel(borrows=True)
def _fall_from_peaks(peaks: Floats, distances: Floats) -> None:
    """``peaks - distances / 2``, in place. NumPy is slow on rows as short as these."""
    for row in range(len(distances)):
        for k in range(len(peaks)):
            distances[row, k] = peaks[k] - 0.5 * distances[row, k]
