"""From the nodes as they grew, in whatever order the threads made them, to a ``Tree``."""

from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.kernels import kernel
from plainlearn.trees.growing.impurity import TIE
from plainlearn.trees.growing.ranks import MISSING
from plainlearn.trees.growing.records import LEAF, UNDEFINED, Sample, unsigned
from plainlearn.trees.structure import Tree


class Fields(NamedTuple):
    """The arrays of a Tree that are simply copied from the nodes."""

    children_left: Ints
    children_right: Ints
    feature: Ints
    missing_go_to_left: Ints
    impurity: Floats
    n_node_samples: Ints
    weighted_n_node_samples: Floats


def write_out(
    nodes: Array, n_features: int, columns: Any, units: tuple[float, float, float]
) -> tuple[Tree, Ints, Floats]:
    """A tree that lacks only its values; where each node was; and each feature's total gain.

    The first of the ``units`` multiplies the weights, and the other two the impurities.
    """
    size, gains = len(nodes), np.zeros(n_features)
    fields = Fields(*(np.empty(size, kind) for kind in "qqqBdqd"))
    order, cuts = np.empty(size, np.int32), np.empty((4, size // 2), np.int32)
    size = _walk(nodes, units, fields, order, cuts, gains)
    if size < len(nodes):  # pruning has cut some off
        fields = Fields(*(field[:size].copy() for field in fields))

    tree = Tree(n_features, fields._asdict())
    splits, feature, below, above = cuts[:, : size // 2]
    low, high = columns.value(feature, below, highest=True), columns.value(feature, above)
    middle = low / 2 + high / 2
    middle = np.where((low <= middle) & (middle < high), middle, low)  # for adjacent floats
    middle[below == MISSING] = -np.inf  # these two part the missing values from all the rest
    middle[above == MISSING] = np.inf
    tree.threshold[splits] = middle
    return tree, order[:size], gains


@kernel(borrows=True)
def _walk(nodes: Array, units: Any, tree: Fields, order: Ints, cuts: Ints, gains: Floats) -> int:
    """Copy out each node, then its left branch and then its right. Return how many there are.

    Until a split's right child is reached, ``children_right`` names the split that waited before.
    """
    index, waiting, n_splits, here = 0, LEAF, 0, 0
    while True:
        node, order[here] = nodes[index], index
        tree.n_node_samples[here] = node.stop - node.start
        tree.weighted_n_node_samples[here] = node.weight * units[0]
        tree.impurity[here] = node.impurity * units[1] * units[2]
        if node.feature != LEAF:
            index = node.child
            left_is_heavier = nodes[index].weight > nodes[index + 1].weight * (1 + TIE)
            tree.missing_go_to_left[here] = node.ordering if node.has_missing else left_is_heavier
            tree.children_left[here], tree.children_right[here], waiting = here + 1, waiting, here
            cuts[0, n_splits], cuts[2, n_splits], cuts[3, n_splits] = here, node.below, node.above
            tree.feature[here] = cuts[1, n_splits] = node.feature
            gains[node.feature] += node.gain
            n_splits += 1
        else:
            tree.children_left[here] = tree.children_right[here] = LEAF
            tree.feature[here], tree.missing_go_to_left[here] = UNDEFINED, 0
            if waiting == LEAF:
                return here + 1
            parent, waiting = waiting, tree.children_right[waiting]
            tree.children_right[parent], index = here + 1, nodes[order[parent]].child + 1
        here += 1


@kernel(borrows=True)
def share_classes(nodes: Array, order: Ints, right: Ints, sample: Sample, shares: Floats) -> None:
    """Each class's share of each node: from the rows in a leaf, and from the children above."""
    for here in range(len(order) - 1, -1, -1):
        if right[here] == LEAF:
            for place in range(nodes[order[here]].start, nodes[order[here]].stop):
                row = sample.rows[place]
                shares[here, unsigned(sample.target[0, row])] += sample.weight[row]
        else:
            for label in range(shares.shape[1]):
                shares[here, label] = shares[here + 1, label] + shares[right[here], label]
    for here in range(len(order)):
        for label in range(shares.shape[1]):
            shares[here, label] /= nodes[order[here]].weight


@kernel(borrows=True)
def average_targets(nodes: Array, order: Ints, right: Ints, sample: Sample, means: Floats) -> None:
    """Each output's mean in each node, in the same way."""
    for here in range(len(order) - 1, -1, -1):
        node = nodes[order[here]]
        for output in range(means.shape[1]):
            if right[here] != LEAF:
                on_left = nodes[node.child].weight * means[here + 1, output]
                on_right = nodes[node.child + 1].weight * means[right[here], output]
                means[here, output] = (on_left + on_right) / node.weight
                continue
            for _ in range(2):  # the second pass corrects the rounding of the first
                mean, excess = means[here, output], 0.0
                for place in range(node.start, node.stop):
                    row = sample.rows[place]
                    excess += sample.weight[row] * (sample.target[output, row] - mean)
                means[here, output] = mean + excess / node.weight


def list_categories(tree: Tree, starts: Ints, sample: Sample, columns: Any) -> None:
    """Read the categories that go left off the rows that went left, from their ``starts`` on."""
    splits = np.flatnonzero((tree.feature >= 0) & sample.is_categorical[tree.feature.clip(0)])
    starts, sizes = starts[splits + 1], tree.n_node_samples[splits + 1]
    node = np.repeat(splits, sizes)
    places = np.arange(len(node)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    rank = columns.rank(tree.feature[node], sample.rows[places])
    pairs = np.sort(node * columns.n_categories + rank)
    node, rank = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], columns.n_categories)

    tree.threshold[splits] = np.nan
    tree.missing_go_to_left[splits] = np.isin(splits, node[rank == MISSING])
    node, rank = node[rank != MISSING], rank[rank != MISSING]
    tree.categories = columns.value(tree.feature[node], rank).astype(np.int64)
    tree.n_categories = np.bincount(node, minlength=tree.node_count)
