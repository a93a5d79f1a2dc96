"""What a tree and a forest share: their parameters, their input, and their leaves."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import RealNotInt

from plainlearn.core.arrays import Array, Data, Floats, Matrix
from plainlearn.core.checks import check_weights
from plainlearn.core.estimator import (
    NOT_NEGATIVE,
    Estimator,
    Interval,
    one_of,
    real,
    whole,
)
from plainlearn.core.stored import require
from plainlearn.trees.growing.examples import MAX_ROWS, Examples, check_columns
from plainlearn.trees.growing.impurity import CRITERIA, GINI, POISSON, SQUARED_ERROR
from plainlearn.trees.growing.records import Rules
from plainlearn.trees.routing import Router, RouterCache, check_rows
from plainlearn.trees.structure import Tree

SHARE = Interval(RealNotInt, 0, 1, closed="right")


class TreeModel(Estimator):
    """A model whose answer is the mean of the leaves that a row reaches in its trees."""

    accepts_missing = True
    _parameter_constraints = {
        "max_depth": [whole(1), None],
        "min_samples_split": [whole(2), SHARE],
        "min_samples_leaf": [whole(1), real(0, 1, closed="neither")],
        "min_weight_fraction_leaf": [real(0, 0.5, closed="both")],
        "max_features": [whole(1), SHARE, one_of("sqrt", "log2"), None],
        "max_leaf_nodes": [whole(2), None],
        "min_impurity_decrease": [NOT_NEGATIVE],
        "ccp_alpha": [NOT_NEGATIVE],
        "monotonic_cst": ["array-like", None],
        "categorical_features": ["array-like", None],
        "random_state": ["random_state"],
    }

    def _trees(self) -> list[Tree]:
        raise NotImplementedError

    def _check_input(self, X: Data, y: Data, sample_weight: Data) -> tuple[Matrix, Array, Floats]:
        """X, the targets (amounts, or positions in ``classes_``) and the weights."""
        X = check_columns(self, X, self)
        return X, self._check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])

    def _rank(self, X: Matrix, y: Array, weight: Floats) -> Examples:
        """Sort each column, once for all the trees."""
        names = list(getattr(self, "feature_names_in_", []))
        examples = Examples(self, X, y, weight, self._class_counts(), names)
        self.is_categorical_, self._router_cache = examples.is_categorical, RouterCache()
        return examples

    def _rules(self, examples: Examples, weight: Floats) -> Rules:
        """The parameters as plain counts, for a fit on rows with these weights."""
        n_rows, criterion = np.count_nonzero(weight), CRITERIA[self.criterion]
        if examples.are_indicators:
            criterion = SQUARED_ERROR if criterion == GINI else POISSON

        def rows(limit: Any) -> int:
            count = limit if isinstance(limit, Integral) else math.ceil(limit * n_rows)
            return min(int(count), MAX_ROWS)

        return Rules(
            criterion=criterion,
            is_random=getattr(self, "splitter", "best") == "random",
            max_depth=rows(self.max_depth or MAX_ROWS),
            max_features=_feature_count(self.max_features, examples.n_features),
            min_rows_split=max(rows(self.min_samples_split), 2 * rows(self.min_samples_leaf)),
            min_rows_leaf=rows(self.min_samples_leaf),
            min_weight_leaf=float(self.min_weight_fraction_leaf),
            min_gain=float(self.min_impurity_decrease),
            forbids_zero=self.criterion == "poisson",
        )

    def _router(self) -> Router:
        trees = self._trees()

        def build() -> Router:
            self._require_matching_trees()  # people do move trees from one forest to another
            return Router(trees)

        return self._router_cache.get(trees, build)

    def _require_matching_trees(self) -> None:
        trees = self._trees()
        require(trees, "it has no trees")
        counts = self._class_counts() or [1] * self.n_outputs_
        shape = self.n_features_in_, len(counts), max(counts)
        shapes = {(tree.n_features, *tree.value.shape[1:]) for tree in trees}
        require(shapes == {shape}, "the trees do not match the model's features and classes")

    def _mean_of_leaves(self, X: Data) -> Floats:
        X = check_rows(self, X)
        return self._router().mean(self, X)

    def _likeliest(self, X: Data) -> Array:
        X = check_rows(self, X)
        return self._router().argmax(self, X)

    def _leaves(self, X: Data) -> Array:
        X = check_rows(self, X)
        return self._router().leaves(self, X)

    @property
    def n_outputs_(self) -> int:
        """How many columns y had."""
        return self._trees()[0].n_outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(fields)
        self._router_cache = RouterCache()
        self._require_matching_trees()


class Ensemble:
    """Lets a fitted model stand for the list of its ``estimators_``."""

    estimators_: list[Any]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True  # also before it is fitted


def draw_seeds(random_state: Any, n_seeds: int) -> list[int]:
    """One seed for each tree, so that the order in which they grow cannot matter."""
    return check_random_state(random_state).randint(np.iinfo(np.int32).max, size=n_seeds).tolist()


def _feature_count(max_features: Any, n_features: int) -> int:
    match max_features:
        case None:
            count = n_features
        case "sqrt":
            count = math.isqrt(n_features)
        case "log2":
            count = int(math.log2(n_features))
        case Integral():
            count = int(max_features)
        case _:
            count = int(max_features * n_features)
    return max(1, min(count, n_features))
