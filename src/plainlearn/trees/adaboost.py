"""AdaBoost: a weighted vote of weak models, each trained on the mistakes of those before it.

Every round fits a model to the weighted rows, and then

    e = the share of the weight that the model gets wrong
    α = learning_rate * (log((1 - e) / e) + log(K - 1))         its say in the vote
    w ← w * exp(α), for the rows that it got wrong

with K classes. For two classes this lowers, one model at a time, the exponential loss

    Σ exp((a row's votes for the wrong class - its votes for the right one) / 2)

Only the weights change between rounds, so trees rank the columns once for all of them.

Freund and Schapire (1997), A decision-theoretic generalization of on-line learning.
Zhu, Zou, Rosset and Hastie (2009), Multi-class AdaBoost (SAMME).
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils._param_validation import HasMethods
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from plainlearn.core.arrays import Data, Floats, Ints
from plainlearn.core.checks import check_labels, check_weights
from plainlearn.core.estimator import POSITIVE, Estimator, fitting, whole
from plainlearn.core.history import Iterative
from plainlearn.core.stored import require
from plainlearn.trees.base import Ensemble, draw_seeds
from plainlearn.trees.decision_tree import DecisionTreeClassifier
from plainlearn.trees.growing.examples import Examples
from plainlearn.trees.growing.records import LEAF
from plainlearn.trees.routing import RouterCache
from plainlearn.trees.voting import Tally, WeightedVote

ROUNDING = float(np.finfo(np.float64).eps)


class AdaBoostClassifier(WeightedVote, Ensemble, Iterative, Estimator):
    """Boosts a weak classifier by SAMME, which for two classes is the original AdaBoost.

    Parameters
    ----------
    estimator : classifier, optional
        Any classifier whose ``fit`` takes ``sample_weight``. By default a stump:
        ``DecisionTreeClassifier(max_depth=1)``. X may hold NaN if the estimator allows it.
    n_estimators : int, default 50
        The most rounds. Boosting ends sooner if a model is perfect, or no better than chance.
    learning_rate : float, default 1
        Multiplies each model's say.
    random_state : int or RandomState, optional
        Seeds each round's model.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    estimators_ : list of classifiers
    estimator_weights_, estimator_errors_ : arrays of shape (n_estimators,)
        Each round's α and e; 0 and 1 for the rounds that did not run.
    feature_importances_ : array of shape (n_features,)
        The models' importances, averaged by their say.
    history_ : History
        ``loss`` is the share of the training weight that the vote gets wrong after each round,
        and ``validation_loss`` the share of ``X_val``.

    Examples
    --------
    No stump can pick out the middle, but three can:

    >>> X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 1, 0, 0]
    >>> AdaBoostClassifier(n_estimators=3).fit(X, y).predict(X)
    array([0, 0, 1, 1, 0, 0])
    """

    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "n_estimators": [whole(1)],
        "learning_rate": [POSITIVE],
        "random_state": ["random_state"],
    }
    stored_form = {
        "classes_": "label[classes]",
        "estimators_": "list[model]",
        "estimator_weights_": "float[rounds]",
        "estimator_errors_": "float[rounds]",
        "history_": "History",
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
    ) -> Self:
        """Run the rounds. ``X_val`` and ``y_val`` only add to ``history_``."""
        if not has_fit_parameter(self._weak_model(), "sample_weight"):
            raise ValueError(f"{type(self.estimator).__name__} doesn't support sample_weight.")
        X = self._check(X, fitting=True)
        self.classes_, labels = check_labels(self, y, X.shape[0])
        weight = check_weights(sample_weight, X.shape[0])
        weight = weight / weight.max()
        training_vote = Tally(labels, weight, self.n_classes_)
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        if X_val is not None:
            X_val = self._check(X_val)
            _, y_val = check_labels(self, y_val, X_val.shape[0], self.classes_)
            validation_vote = Tally(y_val, np.ones(X_val.shape[0]), self.n_classes_)

        self.estimators_, self._router_cache = [], RouterCache()
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        with self._training(X, y, self.n_estimators) as training:
            for index, (model, chosen, error, say) in enumerate(self._rounds(X, labels, weight)):
                self.estimators_.append(model)
                self.estimator_weights_[index], self.estimator_errors_[index] = say, error
                loss, validation_loss = training_vote.add(chosen, say), None
                if X_val is not None:
                    validation_loss = validation_vote.add(self._choices(model, X_val), say)
                if training.step(loss, validation_loss=validation_loss, fitted=self._so_far):
                    break
        return self

    def _rounds(
        self, X: Floats, labels: Ints, weight: Floats
    ) -> Iterator[tuple[Any, Ints, float, float]]:
        """Each round's model, its choice for every row, its error and its say."""
        fit_weak_model = self._weak_fitter(X, labels, weight)
        n_classes = np.count_nonzero(np.bincount(labels, weight))
        least = ROUNDING * weight / weight.sum()  # a row that fades can still come back
        for index, seed in enumerate(draw_seeds(self.random_state, self.n_estimators)):
            weight = np.maximum(weight / weight.sum(), least)
            model, chosen = fit_weak_model(weight, seed)
            is_wrong = chosen != labels
            error = float(weight @ is_wrong)
            if error == 0:
                yield model, chosen, 0.0, 1.0 + self.estimator_weights_.sum()
                return
            if error >= 1 - 1 / n_classes - 1e-12:
                if index == 0:
                    raise ValueError("The first model is no better than random: nothing to boost.")
                return
            say = self.learning_rate * math.log((1 - error) / error * (n_classes - 1))
            yield model, chosen, error, say
            # Shrinking the right rows gives the same shares as growing the wrong ones, safely.
            weight = weight * np.array([math.exp(-say), 1.0]).take(is_wrong)

    def _weak_fitter(
        self, X: Floats, labels: Ints, weight: Floats
    ) -> Callable[[Floats, int], tuple[Any, Ints]]:
        """A function from weights and a seed to a fitted model and its choice for every row."""
        weak = self._weak_model()
        parameters = weak.get_params()

        def fit_any(weight: Floats, seed: int) -> tuple[Any, Ints]:
            seeds = {name: seed for name in parameters if name.split("__")[-1] == "random_state"}
            model = clone(weak).set_params(**seeds)
            model.fit(X, self.classes_[labels], sample_weight=weight)
            return model, self._choices(model, X)

        if type(weak) is not DecisionTreeClassifier:
            return fit_any
        weak._validate_params()
        names = list(getattr(self, "feature_names_in_", []))
        examples = Examples(weak, X, labels, weight, [self.n_classes_], names)

        def fit_tree(weight: Floats, seed: int) -> tuple[Any, Ints]:
            model = DecisionTreeClassifier(**parameters | {"random_state": seed})
            model.classes_ = self.classes_
            rows, tree = model._fit_examples(examples, weight), model.tree_
            if len(rows) < len(labels):
                return model, model._router().argmax(self, X)
            is_leaf, chosen = tree.children_left == LEAF, np.empty_like(labels)
            chosen[rows] = (
                tree.value[is_leaf, 0].argmax(axis=1).repeat(tree.n_node_samples[is_leaf])
            )
            return model, chosen

        return fit_tree

    def _weak_model(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def _so_far(self) -> dict[str, Any]:
        return {
            "estimators_": list(self.estimators_),
            "estimator_weights_": self.estimator_weights_.copy(),
            "_router_cache": RouterCache(),
        }

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    @property
    def estimator_(self) -> Any:
        """The unfitted model that every round copies."""
        check_is_fitted(self)
        return self._weak_model()

    @property
    def feature_importances_(self) -> Floats:
        check_is_fitted(self)
        importances = [model.feature_importances_ for model in self.estimators_]
        return np.average(importances, axis=0, weights=self.estimator_weights_[: len(importances)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = get_tags(self._weak_model()).input_tags.allow_nan
        return tags

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(fields)
        self._router_cache = RouterCache()
        require(0 < len(self.estimators_) <= len(self.estimator_weights_), "its rounds are missing")
        require(self.estimator_weights_[: len(self)].sum() > 0, "its models have no say")
        shapes = {
            (model.n_features_in_, getattr(model.classes_, "size", 0)) for model in self.estimators_
        }
        expected = self.n_features_in_, self.n_classes_
        require(shapes == {expected}, "its models do not match its features and classes")
