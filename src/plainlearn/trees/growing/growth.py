"""From ranked columns to a finished tree: grow it, prune it, and give its nodes their values.

The compiled loop in ``splits`` stops after a few milliseconds of work and hands back the nodes
that still wait. These are shared among the threads, and Ctrl-C is heard in between.
"""

import heapq
from threading import Lock
from typing import Any

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.threads import map_items, thread_count
from plainlearn.trees.growing import finishing
from plainlearn.trees.growing.examples import Examples, power_of_two
from plainlearn.trees.growing.impurity import ABSOLUTE_ERROR, BITS_PER_NAT, POISSON, SQUARED_ERROR
from plainlearn.trees.growing.medians import find_medians
from plainlearn.trees.growing.orderings import weight_of_a_row
from plainlearn.trees.growing.pruning import prune
from plainlearn.trees.growing.records import (
    BOUNDED_NODE,
    LEAF,
    NODE,
    PLACE,
    FullSearch,
    Rules,
    Sample,
    Work,
    scratch_space,
)
from plainlearn.trees.growing.sparse_ranks import SparseColumns
from plainlearn.trees.growing.splits import MAX_WAITING, split_nodes
from plainlearn.trees.structure import Tree

SHARED_BUDGET = 1 << 22  # the effort of one call, when other threads want work too
SOLO_BUDGET = 1 << 25
BRANCH_NODES = 1 << 14  # the most that one call adds
BYTES = np.uint8  # NumPy copies records field by field, and bytes many times faster
LIGHTEST = 1e-100  # of the heaviest row; the square of a smaller weight could vanish


class Growth:
    """One tree while it grows.

    Weights and targets are divided by powers of two, which rounds nothing and keeps their
    squares finite.
    """

    def __init__(self, examples: Examples, weight: Floats, rules: Rules, seed: int) -> None:
        """``rules`` gives the least weight and gain as shares of the whole weight."""
        self.examples, columns = examples, examples.columns
        rows = (weight > 0).nonzero()[0].astype(np.uint32)
        self.weight_unit = power_of_two(weight.max())
        scaled = weight / self.weight_unit
        total = float(scaled.sum())
        np.maximum(scaled, LIGHTEST, out=scaled)
        short, long = columns.short_and_long
        self.sample = Sample(short, long, examples.is_categorical, examples.target, scaled, rows)
        self.places = None
        if isinstance(columns, SparseColumns):
            self.places = np.full(examples.n_rows, -1, np.int32)
            self.places[rows] = np.arange(len(rows))

        self.impurity_units = _impurity_units(examples, rules.criterion)
        self.rules = rules._replace(
            min_weight_leaf=rules.min_weight_leaf * total * (1 - 1e-12) - 1e-15 * total,
            min_gain=self._as_gain(rules.min_gain, total) * (1 - 1e-12),
            one_row=weight_of_a_row(weight) / self.weight_unit if columns.n_categories else 0.0,
        )
        self.is_full = rules.criterion == ABSOLUTE_ERROR or examples.is_constrained
        self.nodes = np.zeros(1, BOUNDED_NODE if self.is_full else NODE)
        self.n_nodes, self._grafting = 1, Lock()
        self.nodes["stop"], self.nodes["seed"], self.nodes["feature"] = len(rows), seed, LEAF
        if self.is_full:
            self.nodes["lower"], self.nodes["upper"] = -np.inf, np.inf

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
        scratch = self._scratch_space(0)
        offers: list[tuple[float, int, list[int]]] = []
        new_leaves = [0]
        for n_leaves in range(1, max_leaves + 1):
            for leaf in new_leaves:
                while (children := self._split(leaf, 1, scratch)) == [leaf]:
                    pass  # a long search has paused
                if children:
                    heapq.heappush(offers, (-self.nodes[leaf]["gain"], leaf, children))
            if not offers or n_leaves == max_leaves:
                break
            new_leaves = heapq.heappop(offers)[2]
        self.nodes["feature"][[leaf for _, leaf, _ in offers]] = LEAF

    def prune(self, alpha: float) -> None:
        """Undo the splits that do not lower the mean impurity by ``alpha`` for each leaf."""
        prune(self.nodes[: self.n_nodes], self._as_gain(alpha, float(self.nodes[0]["weight"])))

    def finish(self) -> tuple[Tree, Floats]:
        """The tree in the user's own units, and each feature's share of the gain."""
        nodes, examples = self.nodes[: self.n_nodes], self.examples
        units = self.weight_unit, *self.impurity_units
        tree, order, gains = finishing.write_out(
            nodes, examples.n_features, examples.columns, units
        )
        tree.value = self._values(order, tree.children_right)
        if examples.columns.n_categories:
            finishing.list_categories(tree, nodes["start"][order], self.sample, examples.columns)
        return tree.sealed(), gains / (gains.sum() or 1.0)

    def _as_gain(self, impurity: float, total_weight: float) -> float:
        return float(impurity) / self.impurity_units[0] / self.impurity_units[1] * total_weight

    def _scratch_space(self, index: int) -> tuple[Work, Any, Any]:
        """Room to search this node and its branches; None for each kind that is not needed."""
        examples, n_outputs = self.examples, len(self.examples.target)
        n_rows = int(self.nodes["stop"][index] - self.nodes["start"][index])
        work = scratch_space(n_rows, examples.n_features, n_outputs, examples.n_slots)
        nonzeros = None if self.places is None else examples.columns.nonzeros(self.places)
        if not self.is_full:
            return work, nonzeros, None
        has_medians = self.rules.criterion == ABSOLUTE_ERROR
        n_places = n_rows + 2 if has_medians else 0
        full = FullSearch(
            directions=examples.directions,
            target_ranks=examples.target_ranks if has_medians else np.empty((0, 0), np.uint32),
            place=np.empty((n_outputs, n_places), np.uint32),
            line=np.empty((n_outputs, n_places), PLACE),
            gains=np.empty((2, n_places)),
            medians=np.empty((2, n_places)),
        )
        return work, nonzeros, full

    def _split(self, index: int, budget: int, scratch: tuple[Work, Any, Any]) -> list[int]:
        """Grow a branch from this node, and return the nodes that still wait to be split."""
        if self.examples.failure:
            raise self.examples.failure
        work, nonzeros, full = scratch
        size = min(2 * len(work.key) + 1, 2 * budget + 1, BRANCH_NODES)
        branch, waiting = np.empty(size, self.nodes.dtype), np.empty(MAX_WAITING, np.int64)
        branch[:1].view(BYTES)[:] = self.nodes[index : index + 1].view(BYTES)
        n_categories = self.examples.columns.n_categories
        table = np.zeros((n_categories, 2)) if n_categories else None
        X = self.examples.X if self.rules.is_random else None
        options = table, nonzeros, X, full, (None,) * self.rules.criterion
        n_nodes, n_waiting = split_nodes(
            branch, waiting, budget, self.sample, self.rules, work, *options
        )
        shift = self._graft(branch[:n_nodes], index)
        return [node + shift if node else index for node in waiting[:n_waiting].tolist()]

    def _graft(self, branch: Array, index: int) -> int:
        """Put a branch's root at ``index``, and append the rest. Return how far those moved."""
        with self._grafting:
            start, stop = self.n_nodes, self.n_nodes + len(branch) - 1
            if start == 1:
                self.nodes, self.n_nodes = branch, stop
                return 0
            if stop > len(self.nodes):
                grown = np.empty(min(2 * stop, 2 * len(self.sample.rows)), branch.dtype)
                grown[:start].view(BYTES)[:] = self.nodes[:start].view(BYTES)
                self.nodes = grown
            branch["child"] += start - 1
            self.nodes[start:stop].view(BYTES)[:] = branch[1:].view(BYTES)
            self.nodes[index], self.n_nodes = branch[0], stop
        return start - 1

    def _values(self, order: Ints, right: Ints) -> Floats:
        """What each node answers, in the shape of ``Tree.value``."""
        examples, criterion = self.examples, self.rules.criterion
        values = np.zeros((len(order), examples.n_slots))
        if criterion == ABSOLUTE_ERROR:
            work, _, full = self._scratch_space(0)
            find_medians(self.nodes, order, self.sample, work, full, values)
        elif criterion >= SQUARED_ERROR:
            finishing.average_targets(self.nodes, order, right, self.sample, values)
        else:
            finishing.share_classes(self.nodes, order, right, self.sample, values)

        if examples.is_constrained:
            bounds = self.nodes["lower"][order], self.nodes["upper"][order]
            values[:, -1] = np.clip(values[:, -1], *bounds)
            values[:, :-1] = 1 - values[:, -1:]  # the first of two classes
        if not examples.n_classes:
            values *= examples.target_unit
            return values[:, :, np.newaxis]
        if not examples.are_indicators:
            return values[:, np.newaxis]
        is_a_class = np.arange(max(examples.n_classes)) < np.c_[examples.n_classes]
        shares = np.zeros((len(order), *is_a_class.shape))
        shares[:, is_a_class] = values
        return shares


def _impurity_units(examples: Examples, criterion: int) -> tuple[float, float]:
    """Two factors that turn the kernels' impurity into the user's. Their product could overflow."""
    if examples.are_indicators:  # the mean over the columns of y, and not over all their classes
        per_class = BITS_PER_NAT if criterion == POISSON else 1.0
        return examples.n_slots / len(examples.n_classes), per_class
    return examples.target_unit, examples.target_unit if criterion == SQUARED_ERROR else 1.0
