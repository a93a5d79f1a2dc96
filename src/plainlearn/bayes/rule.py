"""Bayes' rule, with the naive assumption that within a class the columns are independent:

    P(class | x)  ∝  P(class) · P(x₁ | class) · P(x₂ | class) · ...

Each model says what one column's P(x | class) is. All the rest is the same, and is here. The
product would round to zero, so we add logarithms instead.

Domingos and Pazzani, "On the optimality of the simple Bayesian classifier under zero-one loss"
(1997), explain why it picks the right class so often when the assumption is false.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from plainlearn.core.arrays import Array, Data, Floats
from plainlearn.core.estimator import Estimator, fitting
from plainlearn.core.probabilities import best_classes, log_softmax, softmax
from plainlearn.core.rows import Rows, training_rows


class NaiveBayes(ClassifierMixin, Estimator):
    """A classifier that learns by adding up rows, so that it can take them in batches."""

    classes_: Array
    fits_in_chunks = True
    _keeps_sparse: Any = False

    def _learn(self, rows: Rows, first: bool) -> None:
        """Sum up these rows, add the earlier sums unless they are the ``first``, and estimate."""
        raise NotImplementedError

    def predict_joint_log_proba(self, X: Data) -> Floats:
        """log P(class) + log P(x | class), for each row and class."""
        raise NotImplementedError

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn each class from its rows."""
        return self._add(X, y, sample_weight, None, first=True)

    @fitting
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Add a batch of rows. The first call needs all the ``classes`` that will ever come."""
        if not hasattr(self, "classes_"):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            return self._add(X, y, sample_weight, classes, first=True)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {self.classes_!r}"
            )
        return self._add(X, y, sample_weight, self.classes_, first=False)

    def _add(self, X: Data, y: Data, sample_weight: Data, classes: Data, first: bool) -> Self:
        rows = training_rows(
            self,
            X,
            y,
            sample_weight,
            target="labels",
            classes=classes,
            first=first,
            keep_sparse=self._keeps_sparse,
            finite=False,
        )
        self.classes_ = rows.classes
        self._learn(rows, first)
        return self

    def predict(self, X: Data) -> Array:
        """The most probable class of each row."""
        scores = self.predict_joint_log_proba(X)
        return best_classes(self.classes_, scores)

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class, in the order of ``classes_``."""
        return softmax(self.predict_joint_log_proba(X))

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of ``predict_proba``, exact even where that rounds to zero."""
        return log_softmax(self.predict_joint_log_proba(X))
