"""Decision trees: ask the one question that best parts the rows, then do the same in each part.

A question is "x[feature] <= threshold?", or "is x[feature] one of these categories?". The best
one lowers the impurity most:

    gain = W I(node) - W_left I(left) - W_right I(right)

    W   the weight of a node's rows (their number, by default)
    I   gini: 1 - Σ p[k]²    entropy: -Σ p[k] log2 p[k]    squared error: the variance of y
    p   the share of each class in the node

A leaf answers with its shares p, or its mean y. Splits are exact, on float64.
The loop that finds them is in ``growing/splits``.

Breiman, Friedman, Olshen and Stone (1984), Classification and Regression Trees.
"""

from functools import cached_property
from numbers import Integral
from typing import Any, Self

from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import Data, Floats, Ints
from plainlearn.core.estimator import fitting, one_of
from plainlearn.trees.answers import LeafMeans, LeafShares
from plainlearn.trees.base import TreeModel, draw_seeds
from plainlearn.trees.export import export_text
from plainlearn.trees.growing.examples import Examples
from plainlearn.trees.growing.growth import Growth
from plainlearn.trees.growing.pruning import pruning_path
from plainlearn.trees.growing.records import Rules
from plainlearn.trees.routing import RouterCache
from plainlearn.trees.structure import Tree


class DecisionTree(TreeModel):
    """What the classifier and the regressor share, which is nearly everything."""

    __metadata_request__fit = {"check_input": UNUSED}
    _parameter_constraints = TreeModel._parameter_constraints | {
        "splitter": [one_of("best", "random")]
    }
    stored_form = {
        "tree_": "Tree",
        "feature_importances_": "float[features]",
        "is_categorical_": "bool[features]",
        "max_features_": "int",
    }

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Grow the tree. X may hold NaN for missing values."""
        X, y, weight = self._check_input(X, y, sample_weight)
        self._fit_examples(self._rank(X, y, weight), weight)
        return self

    def _fit_examples(self, examples: Examples, weight: Floats, rules: Rules | None = None) -> Ints:
        """The fit itself. Ensembles start here, because they rank the columns only once.

        Returns the rows that have weight, in the order of their leaves.
        """
        weight = self._weigh_classes(examples.y, weight)
        rules = rules or self._rules(examples, weight)

        growth = Growth(examples, weight, rules, self._seed())
        if self.max_leaf_nodes is None:
            growth.grow_fully()
        else:
            growth.grow_best_first(self.max_leaf_nodes)
        if self.ccp_alpha:
            growth.prune(self.ccp_alpha)
        self.tree_, self.feature_importances_ = growth.finish()

        self.n_features_in_, self.max_features_ = examples.n_features, rules.max_features
        self.is_categorical_, self._router_cache = examples.is_categorical, RouterCache()
        return growth.sample.rows

    @cached_property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the total gain. A fit sets it."""
        raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")

    def _seed(self) -> int:
        seed = self.random_state
        return int(seed) if isinstance(seed, Integral) else draw_seeds(seed, 1)[0]

    def _trees(self) -> list[Tree]:
        return [self.tree_]

    def apply(self, X: Data, check_input: bool = True) -> Ints:
        """The index in ``tree_`` of the leaf that each row reaches."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Data, check_input: bool = True) -> Any:
        """A CSR matrix of rows by nodes, with ones where the row passes through the node."""
        leaves = self.apply(X)
        return self.tree_.paths_to(leaves)

    def get_depth(self) -> int:
        """The largest number of questions on the way to a leaf."""
        check_is_fitted(self)
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        check_is_fitted(self)
        return self.tree_.n_leaves

    def export_text(self, **options: Any) -> str:
        """The tree's rules as text. The options are those of ``plainlearn.export_text``."""
        return export_text(self, **options)

    def cost_complexity_pruning_path(self, X: Data, y: Data, sample_weight: Data = None) -> Bunch:
        """The ``ccp_alphas`` at which the tree shrinks, and its leaves' ``impurities`` at each."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(whole.tree_)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


class DecisionTreeClassifier(LeafShares, DecisionTree):
    """A tree of questions whose leaves give the probability of each class.

    ``y`` may have several columns, such as one for each label. Their impurities are averaged,
    and ``classes_`` and ``predict_proba`` are then lists with an entry for each.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "misclassification"}, default "gini"
        The impurity to lower. "log_loss" is "entropy". "misclassification" is the share of
        weight outside the largest class, which is how textbook AdaBoost picks its stumps;
        it ties too often to grow good deep trees.
    splitter : {"best", "random"}, default "best"
        Whether a numeric feature offers its best cut, or one drawn evenly from its range.
    max_depth : int, optional
        The most questions on the way to a leaf.
    min_samples_split, min_samples_leaf : int or float, default 2 and 1
        The fewest rows that a node needs to split, and that a leaf may have. A float is a
        share of all the rows.
    min_weight_fraction_leaf : float, default 0
        The least share of the whole weight that a leaf may have.
    max_features : int, float, "sqrt" or "log2", optional
        How many features to draw for each split; all of them by default.
    random_state : int or RandomState, optional
        Seeds the order in which features are tried, which also settles ties.
    max_leaf_nodes : int, optional
        Take the best split anywhere in the tree, until there are this many leaves.
    min_impurity_decrease : float, default 0
        The least gain, over the whole weight, for which to split.
    class_weight : dict, list of dicts or "balanced", optional
        Multiplies the weight of each class's rows. A list has a dict for each column of y.
    ccp_alpha : float, default 0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : list of -1, 0 or 1, optional
        For each feature: 1 if the answer may only rise with it, and -1 if it may only fall. For
        one column of y; a classifier's answer is the probability of the second of two classes.
    categorical_features : list of indices, names or booleans, optional
        Columns of whole-number codes from 0 up, to be split into subsets. A code that a node
        did not see in training follows its heavier child. The more categories a node has for
        its rows, the more a subset must gain to be chosen over other splits, lest it fit noise.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    tree_ : Tree
        The nodes, under scikit-learn's names.
    feature_importances_ : array of shape (n_features,)
        Each feature's share of the total gain.
    is_categorical_ : array of shape (n_features,)
    max_features_ : int

    Examples
    --------
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["cold", "cold", "hot", "hot"])
    >>> print(tree.export_text(feature_names=["degrees"]))
    |--- degrees <= 5.00
    |   |--- class: cold
    |--- degrees >  5.00
    |   |--- class: hot
    """

    _parameter_constraints = DecisionTree._parameter_constraints | LeafShares.constraints
    stored_form = DecisionTree.stored_form | {"classes_": "label[classes] | list[label[_]]"}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Data = None,
        categorical_features: Data = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features


class DecisionTreeRegressor(LeafMeans, DecisionTree):
    """A tree of questions whose leaves give the mean target of their rows.

    ``y`` may have several columns. Their errors are averaged, so give them like scales.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default "squared_error"
        The impurity to lower: the variance; the mean distance from the median, which the leaves
        then give; or for counts half the Poisson deviance.
    splitter, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As in ``DecisionTreeClassifier``.
    max_features, random_state, max_leaf_nodes, min_impurity_decrease, ccp_alpha
        As in ``DecisionTreeClassifier``.
    monotonic_cst, categorical_features
        As in ``DecisionTreeClassifier``.

    Attributes
    ----------
    tree_, feature_importances_, is_categorical_, max_features_
        As in ``DecisionTreeClassifier``.

    Examples
    --------
    One split parts the categories 0 and 2 from 1 and 3:

    >>> stump = DecisionTreeRegressor(max_depth=1, categorical_features=[0])
    >>> stump.fit([[0], [1], [2], [3]], [10, 50, 12, 52]).predict([[0], [1]])
    array([11., 51.])
    """

    _parameter_constraints = DecisionTree._parameter_constraints | LeafMeans.constraints

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Data = None,
        categorical_features: Data = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
