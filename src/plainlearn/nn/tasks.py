"""Classification and regression: from y to the last layer's targets, and from its scores back."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from plainlearn.core.arrays import Array, Data, Floats
from plainlearn.core.checks import check_labels, check_targets, weigh_classes
from plainlearn.core.estimator import CLASS_WEIGHT, fitting, one_of
from plainlearn.core.probabilities import (
    best_classes,
    log_softmax,
    one_vs_all_probabilities,
    probabilities,
    sigmoid,
    softmax,
)
from plainlearn.core.stored import require
from plainlearn.nn.inputs import Examples, Inputs
from plainlearn.nn.model import OUTPUT_OVERFLOWS, NeuralModel
from plainlearn.nn.objectives import ONE_VS_ALL, POISSON, SOFTMAX, SQUARED, YES_OR_NO, Objective


def _takes_batches(model: NeuralModel) -> bool:
    return model.solver != "lbfgs"


@dataclass(kw_only=True, eq=False, repr=False)
class NeuralClassifier(ClassifierMixin, NeuralModel):
    """A network with an output for each class or label. Two classes need only one."""

    output: str = "softmax"
    class_weight: Any = None

    _parameter_constraints = NeuralModel._parameter_constraints | {
        "output": [one_of("softmax", "sigmoid")],
        "class_weight": CLASS_WEIGHT,
    }
    stored_form = NeuralModel.stored_form | {"classes_": "label[_]", "multilabel_": "bool"}

    @available_if(_takes_batches)
    @fitting
    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, classes: Data = None
    ) -> Self:
        """Train for one epoch on these rows. The first call must list all the ``classes``."""
        if self.class_weight == "balanced":
            raise ValueError("partial_fit cannot balance classes it has not seen: give a dict.")
        if not hasattr(self, "layers_") and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: Data) -> Array:
        """The most probable class of each row; or, for many labels, whether each one applies."""
        scores = self._scores(X)
        if self.multilabel_:
            return (sigmoid(scores) > 0.5).astype(np.int64)
        return best_classes(self.classes_, scores.ravel() if len(self.classes_) == 2 else scores)

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class or label."""
        scores = self._scores(X)
        if self.multilabel_:
            return sigmoid(scores)
        if len(self.classes_) == 2:
            return probabilities(scores.ravel())
        return softmax(scores) if self._objective is SOFTMAX else one_vs_all_probabilities(scores)

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of ``predict_proba``, exact even where that would round to 0."""
        scores = self._scores(X)
        if self.multilabel_:
            return _log_sigmoid(scores)
        if len(self.classes_) == 2:
            return _log_sigmoid(np.hstack([-scores, scores]))
        return log_softmax(scores if self._objective is SOFTMAX else _log_sigmoid(scores))

    def _check_targets(
        self, inputs: Inputs, y: Data, weight: Floats, first: bool, classes: Data
    ) -> Examples:
        y = y.toarray() if sparse.issparse(y) else y if y is None else np.asarray(y)
        if first:
            self.multilabel_ = np.ndim(y) == 2 and y.shape[1] > 1
        if self.multilabel_:
            return Examples(inputs, self._check_label_table(y, inputs.shape[0], first), weight)
        if first:
            self.classes_, codes = check_labels(self, y, inputs.shape[0], classes)
            self.n_outputs_ = 1 if len(self.classes_) == 2 else len(self.classes_)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes} is not the same as before: {self.classes_}.")
        else:
            _, codes = check_labels(self, y, inputs.shape[0], self.classes_)
        uses_softmax = self.output == "softmax" and len(self.classes_) != 2
        self.out_activation_ = "softmax" if uses_softmax else "logistic"
        weight = weigh_classes(self.class_weight, self.classes_, codes, weight)
        if self._objective is SOFTMAX:
            return Examples(inputs, codes, weight)
        asked_about = np.arange(len(self.classes_))[-self.n_outputs_ :]
        return Examples(inputs, codes[:, None] == asked_about, weight)

    def _check_label_table(self, y: Data, n_rows: int, first: bool) -> Array:
        table = check_targets(self, y, n_rows, several=True)
        if first:
            self.n_outputs_, self.out_activation_ = table.shape[1], "logistic"
            self.classes_ = np.arange(self.n_outputs_)
        if table.shape[1:] != (self.n_outputs_,) or not np.isin(table, (0, 1)).all():
            raise ValueError(f"For many labels, y must be {self.n_outputs_} columns of 0 and 1.")
        if self.class_weight is not None:
            raise ValueError("class_weight needs one class for each row. Use sample_weight.")
        return table == 1

    @property
    def _objective(self) -> Objective:
        if self.out_activation_ == "softmax":
            return SOFTMAX
        return YES_OR_NO if self.multilabel_ or len(self.classes_) == 2 else ONE_VS_ALL

    def _strata(self, rows: Examples) -> Data:
        """One of two classes can be so rare that a random tenth of the rows would lack it."""
        is_binary = self._objective is YES_OR_NO and not self.multilabel_
        can_be_split = 2 <= rows.targets.sum() <= len(rows.weight) - 2
        return rows.targets.ravel() if is_binary and can_be_split else None

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(fields)
        n_classes = len(self.classes_)
        n_outputs = 1 if n_classes == 2 and not self.multilabel_ else n_classes
        require(self.n_outputs_ == n_outputs, "its classes do not match its outputs")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _log_sigmoid(scores: Floats) -> Floats:
    """Softmax of this is each sigmoid's share of their sum."""
    return -np.logaddexp(0, -scores)


@dataclass(kw_only=True, eq=False, repr=False)
class NeuralRegressor(RegressorMixin, NeuralModel):
    """A network with an output for each target."""

    loss: str = "squared_error"

    _parameter_constraints = NeuralModel._parameter_constraints | {
        "loss": [one_of("squared_error", "poisson")]
    }

    @available_if(_takes_batches)
    @fitting
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Data) -> Floats:
        """The predicted value for each row, or a row of them if there are several targets."""
        scores = self._scores(X)
        if self._objective is POISSON:
            with np.errstate(over="ignore"):
                scores = np.exp(scores)
            if np.isinf(scores).any():
                raise ValueError(OUTPUT_OVERFLOWS)
        return scores.ravel() if self.n_outputs_ == 1 else scores

    def _check_targets(
        self, inputs: Inputs, y: Data, weight: Floats, first: bool, classes: Data
    ) -> Examples:
        targets = check_targets(self, y, inputs.shape[0], several=True).reshape(inputs.shape[0], -1)
        if first:
            self.n_outputs_ = targets.shape[1]
        self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
        if targets.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {targets.shape[1]} columns, but had {self.n_outputs_} before.")
        if self._objective is POISSON and targets.min() < 0:
            raise ValueError("The Poisson loss is for counts, but y has negative values.")
        return Examples(inputs, targets, weight)

    @property
    def _objective(self) -> Objective:
        return POISSON if self.out_activation_ == "exp" else SQUARED

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
