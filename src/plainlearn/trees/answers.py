"""Classes or amounts: how a tree model reads y, and how it answers from its leaves.

``check_input`` is accepted as scikit-learn's trees accept it, but input is always checked.
"""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.metadata_routing import UNUSED

from plainlearn.core.arrays import Array, Data, Floats, Ints
from plainlearn.core.checks import check_labels, check_targets, require_some_weight, weigh_classes
from plainlearn.core.estimator import CLASS_WEIGHT, one_of


class LeafShares(ClassifierMixin):
    """The answers of a classifier, from the share of each class in the leaves.

    If y had several columns, ``classes_`` and the probabilities are lists, with an entry for each.
    """

    __metadata_request__predict = {"check_input": UNUSED}
    __metadata_request__predict_proba = {"check_input": UNUSED}
    constraints = {
        "criterion": [one_of("gini", "entropy", "log_loss", "misclassification")],
        "class_weight": [*CLASS_WEIGHT, list],
    }
    classes_: Any

    @property
    def n_classes_(self) -> Any:
        """The number of classes, or one number for each column of y."""
        counts = self._class_counts()
        return counts[0] if len(counts) == 1 else np.array(counts)

    def _class_lists(self) -> list[Array]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _class_counts(self) -> list[int]:
        return [len(classes) for classes in self._class_lists()]

    def _check_targets(self, y: Data, n_rows: int) -> Ints:
        is_nested = isinstance(y, list | tuple) and np.ndim(y[:1]) == 2
        if not (is_nested or len(getattr(y, "shape", ())) == 2):
            self.classes_, positions = check_labels(self, y, n_rows)
            return positions
        y = check_array(y, dtype=None, input_name="y")
        if y.shape[1] == 1:
            return self._check_targets(y[:, 0], n_rows)
        if self.criterion == "misclassification":
            raise ValueError('criterion="misclassification" takes only one column of y.')
        classes, columns = zip(*(check_labels(self, one, n_rows) for one in y.T), strict=True)
        self.classes_ = list(classes)
        return np.column_stack(columns)

    def _weigh_classes(self, y: Ints, weight: Floats) -> Floats:
        """The rows' weights, multiplied by the weight of their class in each column of y."""
        given, class_lists = self.class_weight, self._class_lists()
        if given is None:
            return weight
        if isinstance(given, str):  # a forest without samples balances them all at once
            each = ["balanced"] * len(class_lists)
        else:
            each = given if isinstance(given, list) else [given]
        if len(each) != len(class_lists):
            raise ValueError(
                "The number of elements in class_weight should match number of outputs. "
                "Give a list with one dict for each column of y."
            )
        weighted, known = weight, np.where(weight > 0, weight, 1)
        for factors, classes, codes in zip(each, class_lists, np.atleast_2d(y.T), strict=True):
            weighted = weighted / known * weigh_classes(factors, classes, codes, weight)
        require_some_weight(weighted.any())
        return weighted

    def _by_output(self, shares: Floats) -> Any:
        """Part the columns of flattened ``Tree.value`` into those of each column of y."""
        if not isinstance(self.classes_, list):
            return shares
        shares = shares.reshape(len(shares), len(self.classes_), -1)
        return [shares[:, k, :n_classes] for k, n_classes in enumerate(self._class_counts())]

    def _labels(self, positions: Ints) -> Array:
        if not isinstance(self.classes_, list):
            return self.classes_.take(positions)
        return np.column_stack(list(map(np.take, self.classes_, positions.T)))

    def predict_proba(self, X: Data, check_input: bool = True) -> Any:
        """The probability of each class, in the order of ``classes_``."""
        return self._by_output(self._mean_of_leaves(X))

    def predict_log_proba(self, X: Data) -> Any:
        """The logarithm of ``predict_proba``."""
        with np.errstate(divide="ignore"):
            return self._by_output(np.log(self._mean_of_leaves(X)))

    def predict(self, X: Data, check_input: bool = True) -> Array:
        """The most probable class of each row; or a row of them, if y had several columns."""
        if not isinstance(getattr(self, "classes_", None), list):
            return self._labels(self._likeliest(X))
        return self._labels(np.column_stack([p.argmax(axis=1) for p in self.predict_proba(X)]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class LeafMeans(RegressorMixin):
    """The answers of a regressor, from the mean or median target in the leaves."""

    __metadata_request__predict = {"check_input": UNUSED}
    constraints = {"criterion": [one_of("squared_error", "absolute_error", "poisson")]}

    def _class_counts(self) -> list[int]:
        return []

    def _check_targets(self, y: Data, n_rows: int) -> Floats:
        y = check_targets(self, y, n_rows, several=True)
        if self.criterion == "poisson" and not 0 <= y.min() <= y.max() > 0:
            raise ValueError("Poisson regression needs y with no negative, and some positive.")
        return y[:, 0] if y.shape[1:] == (1,) else y

    def _weigh_classes(self, y: Floats, weight: Floats) -> Floats:
        return weight

    def predict(self, X: Data, check_input: bool = True) -> Floats:
        """The predicted amount for each row; or a row of them, if y had several columns."""
        means = self._mean_of_leaves(X)
        return means if means.shape[1] > 1 else means[:, 0]
