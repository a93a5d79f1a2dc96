"""Cost-complexity pruning: the subtree that minimises

    mean impurity of the leaves + alpha * number of leaves

Each split adds one leaf, so a branch is worth keeping only if its splits gain more than alpha
each, on average.

Breiman, Friedman, Olshen and Stone (1984), Classification and Regression Trees, chapter 3.
"""

import heapq

import numpy as np

from plainlearn.core.arrays import Array, Floats
from plainlearn.core.kernels import kernel
from plainlearn.trees.growing.records import LEAF
from plainlearn.trees.structure import Tree

ROUNDING = 1e-9  # so that an alpha read off the pruning path does prune its branch


@kernel
def prune(nodes: Array, price: float) -> None:
    """Working upwards, turn each branch that gains no more than its price into a leaf."""
    profit = np.zeros(len(nodes))
    for index in range(len(nodes) - 1, -1, -1):  # children come after their parents
        node = nodes[index]
        if node.feature != LEAF:
            net = node.gain - price + profit[node.child] + profit[node.child + 1]
            if net > ROUNDING * price:
                profit[index] = net
            else:
                node.feature = LEAF


def pruning_path(tree: Tree) -> tuple[Floats, Floats]:
    """Each alpha at which a branch falls, and the mean impurity of the leaves once it has.

    Every node keeps a heap of the branches under it, by the alpha at which they fall. Those
    that would outlast the node fall together with it instead.
    """
    weight = tree.weighted_n_node_samples
    cost = tree.impurity * (weight / weight[0])
    left, right, is_leaf = tree.children_left, tree.children_right, tree.children_left == LEAF
    gains = np.maximum(cost - cost[left] - cost[right], 0).tolist()
    heaps: dict[int, list[tuple[float, float, int]]] = {}
    for node in reversed(np.flatnonzero(~is_leaf).tolist()):
        fewer, heap = sorted((heaps.pop(left[node], []), heaps.pop(right[node], [])), key=len)
        for branch in fewer:
            heapq.heappush(heap, branch)
        gain, n_splits = gains[node], 1
        while heap and -heap[0][0] >= gain / n_splits:
            _, branch_gain, branch_splits = heapq.heappop(heap)
            gain, n_splits = gain + branch_gain, n_splits + branch_splits
        heapq.heappush(heap, (-gain / n_splits, gain, n_splits))
        heaps[node] = heap
    falls = np.array([(0.0, cost[is_leaf].sum(), 0), *sorted(heaps.get(0, []), reverse=True)])
    return np.abs(falls[:, 0]), np.cumsum(falls[:, 1])
