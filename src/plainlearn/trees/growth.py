"""From ranked columns to a finished tree: grow, prune, and write the nodes out in order.

The compiled loop in ``splits`` stops after a few milliseconds of work and hands back the nodes
that still wait. These are shared among the threads, and Ctrl-C is heard in between.
"""

import heapq
import math
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints, kernel_ready
from plainlearn.core.kernels import kernel
from plainlearn.core.threads import map_items, thread_count
from plainlearn.trees.cuts import TIE
from plainlearn.trees.impurity import POISSON, SQUARED_ERROR
from plainlearn.trees.orderings import weight_of_a_row
from plainlearn.trees.pruning import prune
from plainlearn.trees.ranks import MISSING, RankedColumns
from plainlearn.trees.records import LEAF, NODE, Rules, Sample, Work, scratch_space, unsigned
from plainlearn.trees.splits import MAX_WAITING, split_nodes
from plainlearn.trees.structure import Tree

SHARED_BUDGET = 1 << 22  # the effort of one call, when other threads want work too
SOLO_BUDGET = 1 << 25
BRANCH_NODES = 1 << 14  # the most that one call adds
SPLIT_FIELDS = ("feature", "child", "below", "above", "has_missing", "ordering", "gain")
BYTES = np.uint8  # NumPy copies records field by field, and bytes many times faster
LIGHTEST = 1e-100  # of the heaviest row; the square of a smaller weight could vanish


class Examples:
    """The ranked columns and the targets, which all the trees of an ensemble share."""

    def __init__(
        self, columns: RankedColumns, y: Array, n_classes: int | None, n_jobs: int | None = None
    ) -> None:
        self.columns, self.y, self.n_jobs = columns, y, n_jobs
        self.n_rows, self.n_features = columns.X.shape
        self.n_categories = int(columns.n_ranks[columns.is_categorical].max(initial=0))
        self.target_unit = 1.0 if n_classes else _unit(np.abs(y).max())
        self.target = kernel_ready(np.atleast_2d(y.T) / self.target_unit)
        self.n_slots = n_classes or len(self.target)
        self.failure: BaseException | None = None  # makes every thread drop its tree

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """After Ctrl-C or an error in here, the other threads do not finish their trees."""
        try:
            yield
        except BaseException as failure:
            self.failure = failure
            raise


class Growth:
    """One tree while it grows.

    Weights and targets are divided by powers of two, which rounds nothing and keeps their
    squares finite.
    """

    def __init__(self, examples: Examples, weight: Floats, rules: Rules, seed: int) -> None:
        """``rules`` gives the least weight and gain as shares of the whole weight."""
        self.examples, columns = examples, examples.columns
        rows = np.flatnonzero(weight > 0).astype(np.uint32)
        self.weight_unit = _unit(weight.max())
        scaled = weight / self.weight_unit
        total = float(scaled.sum())
        np.maximum(scaled, LIGHTEST, out=scaled)
        self.sample = Sample(
            *columns.short_and_long, columns.is_categorical, examples.target, scaled, rows
        )
        self.nonzeros = None if rules.is_random else columns.nonzeros(rows)

        unit = examples.target_unit
        self.impurity_units = (unit, 1.0 if rules.criterion == POISSON else unit)
        self.rules = rules._replace(
            min_weight_leaf=rules.min_weight_leaf * total * (1 - 1e-12) - 1e-15 * total,
            min_gain=self._as_gain(rules.min_gain, total) * (1 - 1e-12),
            one_row=weight_of_a_row(weight) / self.weight_unit if examples.n_categories else 0.0,
        )
        self.nodes, self._grafting = np.zeros(1, NODE), Lock()
        self.n_nodes = 1
        root = self.nodes[0]
        root["stop"], root["seed"], root["feature"] = len(rows), seed, LEAF

    def grow_fully(self) -> None:
        """Split nodes until the rules allow no more."""
        n_jobs = self.examples.n_jobs
        budget = SHARED_BUDGET if thread_count(n_jobs) > 1 else SOLO_BUDGET

        def grow_from(index: int) -> list[int]:
            return self._split(index, budget, self._scratch_space(index))

        waiting = [0]
        while waiting:
            waiting = [index for left in map_items(grow_from, waiting, n_jobs) for index in left]

    def grow_best_first(self, max_leaves: int) -> None:
        """Always take the split that gains most, until there are ``max_leaves`` leaves."""
        work = self._scratch_space(0)
        offers: list[tuple[float, int, list[int]]] = []
        new_leaves = [0]
        for n_leaves in range(1, max_leaves + 1):
            for leaf in new_leaves:
                while (children := self._split(leaf, 1, work)) == [leaf]:
                    pass  # a long search has paused
                if children:
                    heapq.heappush(offers, (-self.nodes[leaf]["gain"], leaf, children))
            if not offers or n_leaves == max_leaves:
                break
            new_leaves = heapq.heappop(offers)[2]
        self.nodes["feature"][[leaf for _, leaf, _ in offers]] = LEAF

    def prune(self, alpha: float) -> None:
        """Undo the splits that do not lower the mean impurity by ``alpha`` for each leaf."""
        prune(self.nodes, self._in_order(), self._as_gain(alpha, float(self.nodes[0]["weight"])))

    def finish(self) -> tuple[Tree, Floats]:
        """The tree in the user's own units, and each feature's share of the gain."""
        order, columns = self._in_order(), self.examples.columns
        position = np.empty(self.n_nodes, np.int32)
        position[order] = np.arange(len(order))
        self.nodes = nodes = self.nodes.take(order)
        splits = np.flatnonzero(nodes["feature"] != LEAF)
        split = {name: nodes[name][splits] for name in SPLIT_FIELDS}
        feature, left, right = split["feature"], splits + 1, position[split["child"] + 1]

        tree = Tree(len(nodes), len(columns.ranks))
        tree.children_left[splits], tree.children_right[splits] = left, right
        tree.feature[splits] = feature
        tree.n_node_samples[:] = nodes["stop"] - nodes["start"]
        with np.errstate(over="ignore"):
            tree.weighted_n_node_samples[:] = nodes["weight"] * self.weight_unit
            tree.impurity[:] = nodes["impurity"] * self.impurity_units[0] * self.impurity_units[1]
        tree.value = self._values(nodes, tree.children_right)

        tree.threshold[splits] = columns.threshold(feature, split["below"], split["above"])
        left_is_heavier = nodes["weight"][left] > nodes["weight"][right] * (1 + TIE)
        tree.missing_go_to_left[splits] = np.where(
            split["has_missing"], split["ordering"], left_is_heavier
        )
        if self.examples.n_categories:
            self._list_categories(tree, nodes, splits[columns.is_categorical[feature]])
        gains = np.bincount(feature, split["gain"], tree.n_features)
        return tree.sealed(), gains / (gains.sum() or 1.0)

    def _as_gain(self, impurity: float, total_weight: float) -> float:
        return float(impurity) / self.impurity_units[0] / self.impurity_units[1] * total_weight

    def _scratch_space(self, index: int) -> Work:
        node, examples = self.nodes[index], self.examples
        n_rows, n_features = int(node["stop"] - node["start"]), examples.n_features
        return scratch_space(n_rows, n_features, len(examples.target), examples.n_slots)

    def _split(self, index: int, budget: int, work: Work) -> list[int]:
        """Grow a branch from this node, and return the nodes that still wait to be split."""
        if self.examples.failure:
            raise self.examples.failure
        branch = np.empty(min(2 * len(work.key) + 1, 2 * budget + 1, BRANCH_NODES), NODE)
        branch[0], waiting = self.nodes[index], np.empty(MAX_WAITING, np.int64)
        n_categories = self.examples.n_categories
        table = np.zeros((n_categories, 2)) if n_categories else None
        X = self.examples.columns.X if self.rules.is_random else None
        options = table, self.nonzeros, X, (None,) * self.rules.criterion
        n_nodes, n_waiting = split_nodes(
            branch, waiting, budget, self.sample, self.rules, work, *options
        )
        shift = self._graft(branch[:n_nodes], index)
        return [node + shift if node else index for node in waiting[:n_waiting].tolist()]

    def _graft(self, branch: Array, index: int) -> int:
        """Put a branch's root at ``index``, and append the rest. Return how far those moved."""
        with self._grafting:
            start, stop = self.n_nodes, self.n_nodes + len(branch) - 1
            if stop > len(self.nodes):
                grown = np.empty(min(2 * stop, 2 * len(self.sample.rows)), NODE)
                grown[:start].view(BYTES)[:] = self.nodes[:start].view(BYTES)
                self.nodes = grown
            branch["child"] += start - 1
            self.nodes[start:stop].view(BYTES)[:] = branch[1:].view(BYTES)
            self.nodes[index], self.n_nodes = branch[0], stop
        return start - 1

    def _in_order(self) -> Ints:
        order = np.empty(self.n_nodes, np.int64)
        return order[: _walk(self.nodes, order)]

    def _values(self, nodes: Array, children_right: Ints) -> Floats:
        values = np.zeros((len(nodes), self.examples.n_slots))
        if self.rules.criterion >= SQUARED_ERROR:
            _average_targets(nodes, children_right, self.sample, values)
            values *= self.examples.target_unit
            return values[:, :, np.newaxis]
        _weigh_classes(nodes, children_right, self.sample, values)
        values /= nodes["weight"][:, np.newaxis]
        return values[:, np.newaxis]

    def _list_categories(self, tree: Tree, nodes: Array, splits: Ints) -> None:
        """Read the categories that go left off the rows that went left."""
        columns, n_categories = self.examples.columns, self.examples.n_categories
        starts, sizes = nodes["start"][splits + 1], tree.n_node_samples[splits + 1]
        node = np.repeat(splits, sizes)
        places = np.arange(len(node)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        rank = columns.ranks[tree.feature[node], self.sample.rows[places]]
        pairs = np.sort(node * n_categories + rank)
        node, rank = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], n_categories)

        tree.threshold[splits] = np.nan
        tree.missing_go_to_left[splits] = np.isin(splits, node[rank == MISSING])
        node, rank = node[rank != MISSING], rank[rank != MISSING]
        tree.categories = columns.value(tree.feature[node], rank).astype(np.int64)
        tree.n_categories = np.bincount(node, minlength=tree.node_count)


def _unit(largest: float) -> float:
    """The power of two at or just under a number."""
    return math.ldexp(1.0, math.frexp(largest)[1] - 1)


@kernel(borrows=True)
def _walk(nodes: Array, order: Ints) -> int:
    """List the nodes, each before its left and then its right branch, and count them.

    The right children that wait their turn are stacked at the far end of ``order``.
    """
    n_listed, top = 0, len(order) - 1
    order[top] = 0
    while top < len(order):
        order[n_listed] = index = order[top]
        n_listed += 1
        if nodes[index].feature == LEAF:
            top += 1
        else:
            order[top], order[top - 1] = nodes[index].child + 1, nodes[index].child
            top -= 1
    return n_listed


@kernel(borrows=True)
def _weigh_classes(nodes: Array, children_right: Ints, sample: Sample, totals: Floats) -> None:
    """Each class's weight in each node: from the rows in a leaf, and from the children above."""
    for index in range(len(nodes) - 1, -1, -1):
        right = children_right[index]
        if right == LEAF:
            for place in range(nodes[index].start, nodes[index].stop):
                row = sample.rows[place]
                totals[index, unsigned(sample.target[0, row])] += sample.weight[row]
        else:
            for label in range(totals.shape[1]):
                totals[index, label] = totals[index + 1, label] + totals[right, label]


@kernel(borrows=True)
def _average_targets(nodes: Array, children_right: Ints, sample: Sample, means: Floats) -> None:
    """Each output's mean in each node, in the same way."""
    for index in range(len(nodes) - 1, -1, -1):
        node, right = nodes[index], children_right[index]
        for output in range(means.shape[1]):
            if right != LEAF:
                on_left = nodes[index + 1].weight * means[index + 1, output]
                on_right = nodes[right].weight * means[right, output]
                means[index, output] = (on_left + on_right) / node.weight
                continue
            for _ in range(2):  # the second pass corrects the rounding of the first
                mean, excess = means[index, output], 0.0
                for place in range(node.start, node.stop):
                    row = sample.rows[place]
                    excess += sample.weight[row] * (sample.target[output, row] - mean)
                means[index, output] = mean + excess / node.weight
