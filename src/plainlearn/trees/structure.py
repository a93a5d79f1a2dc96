"""A fitted tree, as arrays with one entry for each node."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from plainlearn.core.arrays import Data, Floats, Ints, kernel_ready
from plainlearn.core.csr import require_sound
from plainlearn.core.stored import Storable, require
from plainlearn.trees.growing.records import LEAF, UNDEFINED
from plainlearn.trees.routing import Router


class Tree(Storable):
    """The nodes of a decision tree, kept as ``tree_``. The arrays are read-only.

    Node 0 is the root. Each node comes before its left branch, and that before its right.

    Attributes
    ----------
    children_left, children_right : arrays of shape (node_count,)
        A node's children, or -1 at a leaf.
    feature, threshold : arrays of shape (node_count,)
        A row goes left if ``row[feature] <= threshold``. Both are -2 at a leaf. The threshold is
        NaN where the feature is categorical: see ``left_categories``.
    missing_go_to_left : array of shape (node_count,)
        Whether NaN goes left. If training saw none at the node, it follows the heavier child.
    value : array of shape (node_count, n_outputs, max_n_classes)
        Each class's share of the node's weight; or in one column, the mean or median target.
    impurity, n_node_samples, weighted_n_node_samples : arrays of shape (node_count,)
        The impurity, number and weight of the training rows that reach each node.
    categories, n_categories : arrays
        The codes that go left, in order of node and then of code, and how many each node has.
    """

    children_left: Ints
    children_right: Ints
    feature: Ints
    missing_go_to_left: Ints
    value: Floats
    impurity: Floats
    n_node_samples: Ints
    weighted_n_node_samples: Floats
    stored_form = {
        "n_features": "int",
        "children_left": "int[nodes]",
        "children_right": "int[nodes]",
        "feature": "int[nodes]",
        "threshold": "float[nodes]",
        "missing_go_to_left": "uint8[nodes]",
        "value": "float[nodes, _, _]",
        "impurity": "float[nodes]",
        "n_node_samples": "int[nodes]",
        "weighted_n_node_samples": "float[nodes]",
        "categories": "int[_]",
        "n_categories": "int[nodes]",
    }

    def __init__(self, n_features: int, fields: dict[str, Any]) -> None:
        """Nodes with these arrays. Their thresholds, categories and values are to be filled in."""
        vars(self).update(fields)
        self.n_features, self.threshold = n_features, np.full(self.node_count, float(UNDEFINED))
        self.categories, self.n_categories = np.zeros(0, int), np.zeros(self.node_count, int)

    def sealed(self) -> Self:
        """Forbid edits, which predictions would not follow: they use a packed copy."""
        for field in vars(self).values():
            if isinstance(field, np.ndarray):
                field.setflags(write=False)
        return self

    @property
    def node_count(self) -> int:
        return len(self.feature)

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return (self.node_count + 1) // 2

    @property
    def n_outputs(self) -> int:
        return self.value.shape[1]

    @property
    def max_n_classes(self) -> int:
        return self.value.shape[2]

    @property
    def n_classes(self) -> Ints:
        """For each output. Of several, each counts up to the last class that had any weight."""
        unused = (self.value[0, :, ::-1] != 0).argmax(axis=1) if self.n_outputs > 1 else [0]
        return self.max_n_classes - np.asarray(unused)

    @property
    def max_depth(self) -> int:
        return int(self.compute_node_depths().max()) - 1

    def apply(self, X: Data) -> Ints:
        """The leaf that each row reaches."""
        X = check_array(X, "csr", dtype=np.float64, order="C", ensure_all_finite="allow-nan")
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the tree has {self.n_features}.")
        if sparse.issparse(X):
            require_sound(X)
        return Router([self]).leaves(self, kernel_ready(X))[:, 0]

    def predict(self, X: Data) -> Floats:
        """The ``value`` of each row's leaf; for one output, without that axis."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Data) -> Any:
        """A CSR matrix of rows by nodes, with ones where the row passes through the node."""
        return self.paths_to(self.apply(X))

    def compute_node_depths(self) -> Ints:
        """The depth of each node, counting the root as 1."""
        depths = np.zeros(self.node_count, np.int64)
        level, depth = np.zeros(1, np.int64), 1
        while len(level):
            depths[level] = depth
            level = level[self.children_left[level] != LEAF]
            level, depth = np.append(level + 1, self.children_right[level]), depth + 1
        return depths

    def left_categories(self, node: int) -> Ints:
        """The codes that a categorical split sends left. All others, seen or not, go right.

        The right child is never the lighter one.
        """
        start = self.n_categories[:node].sum()
        return self.categories[start : start + self.n_categories[node]]

    def paths_to(self, leaves: Ints) -> Any:
        """A CSR matrix with a row for each of these leaves, and ones from the root down to it."""
        parent = np.arange(-1, self.node_count - 1)
        splits = np.flatnonzero(self.children_right != LEAF)
        parent[self.children_right[splits]] = splits
        starts = np.append(0, np.cumsum(self.compute_node_depths()[leaves]))
        on_path = np.empty(starts[-1], np.int64)
        nodes, places = leaves, starts[1:] - 1
        while len(nodes):
            on_path[places] = nodes
            nodes, places = parent[nodes[nodes > 0]], places[nodes > 0] - 1
        ones = np.ones(len(on_path), np.int64)
        return sparse.csr_matrix((ones, on_path, starts), (len(leaves), self.node_count))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.sealed()

    def _from_stored(self, fields: dict[str, Any]) -> None:
        self.__setstate__(fields)
        splits = (self.children_left != LEAF).nonzero()[0]
        right, feature = self.children_right.take(splits), self.feature.take(splits)
        is_child, sizes = np.zeros(self.node_count + 1, bool), self.n_categories
        is_child[splits + 1] = is_child[right.clip(0, self.node_count)] = True
        require(
            self.node_count == 2 * len(splits) + 1
            and np.count_nonzero(self.children_right != LEAF) == len(splits)
            and ((self.children_left.take(splits) == splits + 1) & (right > splits)).all()
            and is_child[1:-1].all(),  # as many places as children, so each is taken once
            "the nodes do not form a tree",
        )
        require(((feature >= 0) & (feature < self.n_features)).all(), "a feature is out of range")
        require(
            0 <= sizes.min() <= sizes.max() <= len(self.categories) == sizes.sum(),
            "the categories do not match their counts",
        )
        require(self.value.size and np.isfinite(self.value).all(), "a node has no finite value")
