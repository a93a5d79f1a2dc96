"""Random forests: the mean answer of many deep trees, each made different on purpose.

A deep tree has little bias and much variance. The mean of B trees, each of variance σ² and with
correlation ρ between them, has the variance

    ρ σ² + (1 - ρ) σ² / B

More trees remove the second term. Two kinds of chance lower ρ: each tree learns from its own
bootstrap sample (rows drawn with replacement), and each split may choose among only a few
features. The rows that a tree did not draw are *out of its bag*, and test it for free.

Breiman (2001), Random forests.
"""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import Data, Floats, Ints
from plainlearn.core.estimator import N_JOBS, POSITIVE, fitting, one_of, whole
from plainlearn.core.spread import is_on_cluster, spread
from plainlearn.core.threads import map_items
from plainlearn.trees.answers import LeafMeans, LeafShares
from plainlearn.trees.base import Ensemble, TreeModel, draw_seeds
from plainlearn.trees.bootstrap import Bootstrap, score_out_of_bag
from plainlearn.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from plainlearn.trees.growing.examples import Examples
from plainlearn.trees.structure import Tree

FEW_CELLS = 2000  # so small a tree is mostly Python, which threads cannot share


class RandomForest(Ensemble, TreeModel):
    """What the classifier and the regressor share, which is nearly everything."""

    _tree_class: Any
    _parameter_constraints = TreeModel._parameter_constraints | {
        "n_estimators": [whole(1)],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "max_samples": [whole(1), POSITIVE, None],
        "max_bins": [whole(2), None],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
    }
    stored_form = {"is_categorical_": "bool[features]", "oob_score_": "float | absent"}

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Grow the trees. A row's weight sets its chance of being drawn. X may hold NaN."""
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples are only available if bootstrap=True.")
        kept, kept_for = self._kept_trees(), self._problem()
        X, y, weight = self._check_input(X, y, sample_weight)
        if kept and (self._problem() != kept_for or y.size != len(y) * self.n_outputs_):
            raise ValueError(
                "warm_start needs the same features and classes, or targets, as before."
            )
        if not self._balances_each_sample():
            weight = self._weigh_classes(y, weight)
        examples = self._rank(X, y, weight)
        self._bootstrap: Any = Bootstrap(weight, self.max_samples) if self.bootstrap else None
        self._n_rows = examples.n_rows

        seeds = draw_seeds(self.random_state, self.n_estimators)[len(kept) :]
        self.estimators_ = kept + self._grow_trees(examples, weight, seeds)
        for stale in [name for name in vars(self) if name.startswith("oob_") and name[-1] == "_"]:
            delattr(self, stale)
        if self.oob_score:
            self.__dict__ |= score_out_of_bag(self, examples, weight > 0)
        return self

    def _kept_trees(self) -> list[Any]:
        kept = list(getattr(self, "estimators_", [])) if self.warm_start else []
        if self.n_estimators < len(kept):
            raise ValueError(
                f"n_estimators={self.n_estimators} is fewer than the {len(kept)} trees "
                "that warm_start keeps."
            )
        if self.n_estimators == len(kept):
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=4)
        return kept

    def _problem(self) -> tuple[Any, ...]:
        classes = [np.asarray(one).tolist() for one in getattr(self, "classes_", [])]
        return getattr(self, "n_features_in_", None), classes

    def _balances_each_sample(self) -> bool:
        return self.bootstrap and getattr(self, "class_weight", None) == "balanced_subsample"

    def _grow_trees(self, examples: Examples, weight: Floats, seeds: list[int]) -> list[Any]:
        rules = self._rules(examples, weight)
        parameters = self.estimator_.get_params()
        if self._balances_each_sample():
            parameters["class_weight"] = "balanced"
        tree_class, bootstrap = self._tree_class, self._bootstrap
        positions = [np.arange(n_classes, dtype=np.float64) for n_classes in examples.n_classes]

        def grow(seed: int) -> Any:  # may travel to a cluster, so it leaves the forest behind
            tree = tree_class(**parameters | {"random_state": seed})
            if positions:  # a classifier's trees answer with positions in its classes_
                tree.classes_ = positions if len(positions) > 1 else positions[0]
            drawn = bootstrap.counts(seed) if bootstrap else weight
            with examples.all_or_none():
                tree._fit_examples(examples, drawn, rules)
            return tree

        if is_on_cluster():
            return list(spread(grow, seeds))
        is_small = examples.n_rows * rules.max_features < FEW_CELLS
        with examples.all_or_none():
            return map_items(grow, seeds, 1 if is_small else self.n_jobs)

    def _trees(self) -> list[Tree]:
        return [tree.tree_ for tree in self.estimators_]

    @property
    def estimator_(self) -> Any:
        """An unfitted tree with the parameters of the forest's trees."""
        categorical = np.flatnonzero(self.is_categorical_).tolist() or None
        shared = {name: getattr(self, name) for name in TreeModel._parameter_constraints}
        own = {"criterion": self.criterion, "categorical_features": categorical}
        return self._tree_class(**shared | own)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of a tree's gain, averaged over the trees that split."""
        check_is_fitted(self)
        total = np.sum([tree.feature_importances_ for tree in self.estimators_], axis=0)
        return total / (total.sum() or 1.0)

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows that each tree drew, with repeats. Model files do not keep them."""
        rows = np.arange(self._n_rows, dtype=np.int32)
        if self._bootstrap is None:
            return [rows for _ in self.estimators_]
        return [rows.repeat(self._bootstrap.counts(t.random_state)) for t in self.estimators_]

    def apply(self, X: Data) -> Ints:
        """The leaf that each row reaches in each tree, as an array of rows by trees."""
        return self._leaves(X)

    def decision_path(self, X: Data) -> tuple[Any, Ints]:
        """The trees' decision paths side by side, and the column at which each one starts."""
        leaves = self.apply(X).T
        paths = [tree.paths_to(own) for tree, own in zip(self._trees(), leaves, strict=True)]
        return sparse.hstack(paths, "csr"), np.cumsum([0] + [path.shape[1] for path in paths])


class RandomForestClassifier(LeafShares, RandomForest):
    """The mean class probabilities of many randomised decision trees.

    ``y`` may have several columns, as in ``DecisionTreeClassifier``.

    Parameters
    ----------
    n_estimators : int, default 100
        The number of trees.
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As in ``DecisionTreeClassifier``.
    max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst, categorical_features
        As in ``DecisionTreeClassifier``.
    max_features : int, float, "sqrt", "log2" or None, default "sqrt"
        How many features to draw for each split.
    bootstrap : bool, default True
        Whether each tree learns from its own sample of the rows, or from all of them.
    oob_score : bool or callable, default False
        Score each row by the trees that did not draw it: by accuracy, or ``f(y, predicted)``.
    n_jobs : int, optional
        The most threads to use; all cores by default. It never changes the answer, and nor
        does ``with joblib.parallel_config(backend="dask")``, which grows the trees on a cluster.
    random_state : int or RandomState, optional
    verbose : int, default 0
        Accepted, and prints nothing.
    warm_start : bool, default False
        Keep the trees of the last fit, and add to them.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        Multiplies the weight of each class's rows. The last balances each tree's own sample.
    max_samples : int or float, optional
        How many rows each tree draws: a count, or a share of the total weight. By default, as
        many as have weight.
    max_bins : int, optional
        Split numeric columns only between this many quantiles, which is faster. Exact by default.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    estimators_ : list of DecisionTreeClassifier
        The trees. They predict positions in ``classes_``.
    feature_importances_, is_categorical_ : arrays of shape (n_features,)
    oob_score_ : float
    oob_decision_function_ : array of shape (n_rows, n_classes)
        The out-of-bag probabilities, with a last axis for several columns of y. These two exist
        if ``oob_score`` is set.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> RandomForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.95
    True
    """

    _tree_class = DecisionTreeClassifier
    _parameter_constraints = (
        RandomForest._parameter_constraints
        | LeafShares.constraints
        | {"class_weight": [None, dict, list, one_of("balanced", "balanced_subsample")]}
    )
    stored_form = RandomForest.stored_form | {
        "classes_": "label[classes] | list[label[_]]",
        "estimators_": "list[DecisionTreeClassifier]",
        "oob_decision_function_": "float[_, classes] | float[_, _, _] | absent",
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Data = None,
        categorical_features: Data = None,
        max_bins: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.max_bins = max_bins


class RandomForestRegressor(LeafMeans, RandomForest):
    """The mean prediction of many randomised decision trees. ``y`` may have several columns.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default "squared_error"
    max_features : int, float, "sqrt", "log2" or None, default 1.0
        How many features to draw for each split; by default, all.
    oob_score : bool or callable, default False
        Score each row by the trees that did not draw it: by R², or ``f(y, predicted)``.
    n_estimators, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As in ``RandomForestClassifier``.
    max_leaf_nodes, min_impurity_decrease, bootstrap, n_jobs, random_state, verbose, warm_start
        As in ``RandomForestClassifier``.
    ccp_alpha, max_samples, monotonic_cst, categorical_features, max_bins
        As in ``RandomForestClassifier``.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
    feature_importances_, is_categorical_ : arrays of shape (n_features,)
    oob_score_ : float
    oob_prediction_ : array of the shape of y
        The out-of-bag predictions. These two exist if ``oob_score`` is set.

    Examples
    --------
    >>> x = np.linspace(0, 6, 200)
    >>> forest = RandomForestRegressor(random_state=0).fit(x[:, np.newaxis], np.sin(x))
    >>> forest.predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    _tree_class = DecisionTreeRegressor
    _parameter_constraints = RandomForest._parameter_constraints | LeafMeans.constraints
    stored_form = RandomForest.stored_form | {
        "estimators_": "list[DecisionTreeRegressor]",
        "oob_prediction_": "float[_] | float[_, _] | absent",
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Data = None,
        categorical_features: Data = None,
        max_bins: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.max_bins = max_bins
