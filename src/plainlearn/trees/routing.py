"""Sending rows down trees.

One row's way down is a chain of loads, each waiting for the last, with a branch at every node
that the processor cannot guess. So a whole block of rows takes one step at a time, which lets
their loads overlap; and children lie side by side, which turns the branch into a sum:

    next node = first child + (x > threshold)

All the trees of an ensemble are packed into one array of 16-byte nodes.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints, Matrix, cached_rows, csr_rows, read_only
from plainlearn.core.kernels import kernel, step
from plainlearn.core.threads import map_blocks
from plainlearn.trees.records import LEAF, record, unsigned
from plainlearn.trees.structure import Tree

FORK = record([("threshold", np.float64), ("feature", np.uint32), ("child", np.uint32)])
STEPS_PER_CHECK = 4
SPARSE_BLOCK_CELLS = 1 << 19  # sparse rows are made dense, so many cells at a time
FEW_WALKS = 1 << 12  # of rows times trees: over before a second thread could help


class Packed(NamedTuple):
    """Trees laid out for walking. A leaf is its own first child, under an infinite threshold."""

    roots: Ints
    forks: Array
    missing_go_right: Array
    category_spans: Ints  # [forks, 2]: where in ``categories`` a fork's codes start and stop
    categories: Floats


class Router:
    """Finds the leaves that rows reach in some trees, and averages the leaves' values."""

    def __init__(self, trees: Sequence[Tree], values: Iterable[Floats] | None = None) -> None:
        """``values`` has, for each tree, a row for each node; by default, the tree's own."""
        values = values or (tree.value.reshape(tree.node_count, -1) for tree in trees)
        roots = np.cumsum([0] + [tree.node_count for tree in trees])
        categories = np.concatenate([tree.categories for tree in trees], dtype=np.float64)
        n_forks = roots[-1]
        self.packed = Packed(
            roots[:-1],
            np.empty(n_forks, FORK),
            np.empty(n_forks, bool),
            np.zeros((n_forks, 2), np.int64),
            categories,
        )
        self.node_of_fork = np.empty(n_forks, np.int32)
        self.values = np.empty((n_forks, trees[0].value[0].size))
        self.shrink = 0.5 ** (len(trees) - 1).bit_length()  # exact, and keeps every sum finite
        first_category = 0
        for tree, value, root in zip(trees, values, roots, strict=False):
            self._pack(tree, value, root, first_category)
            first_category += len(tree.categories)

    def _pack(self, tree: Tree, value: Floats, root: int, first_category: int) -> None:
        splits = np.flatnonzero(tree.children_left != LEAF)
        nodes = np.zeros(tree.node_count, np.int64)
        nodes[1::2], nodes[2::2] = tree.children_left[splits], tree.children_right[splits]
        here = slice(root, root + len(nodes))
        fork_of_node = np.empty_like(nodes)
        fork_of_node[nodes] = np.arange(here.start, here.stop)

        left, forks = tree.children_left[nodes], self.packed.forks[here]
        is_leaf = left == LEAF
        forks["threshold"] = np.where(is_leaf, np.inf, tree.threshold[nodes])
        forks["feature"] = np.where(is_leaf, 0, tree.feature[nodes])
        forks["child"] = fork_of_node[np.where(is_leaf, nodes, left)]
        self.packed.missing_go_right[here] = ~is_leaf & (tree.missing_go_to_left[nodes] == 0)
        if len(tree.categories):
            stops = first_category + np.cumsum(tree.n_categories)[nodes]
            self.packed.category_spans[here] = np.c_[stops - tree.n_categories[nodes], stops]
        self.node_of_fork[here], self.values[here] = nodes, value[nodes] * self.shrink

    def leaves(self, X: Matrix, n_jobs: int | None = None) -> Ints:
        """The leaf that each row reaches in each tree."""
        leaves = np.empty((X.shape[0], len(self.packed.roots)), np.int64)

        def note(rows: slice, reached: Ints) -> None:
            leaves[rows] = self.node_of_fork.take(reached).T

        self._route(X, note, n_jobs)
        return leaves

    def mean(self, X: Matrix, n_jobs: int | None = None) -> Floats:
        """For each row, the mean over the trees of its leaves' values."""
        means = np.empty((X.shape[0], self.values.shape[1]))
        self._route(X, lambda rows, reached: self._average(reached, means[rows]), n_jobs)
        return means

    def argmax(self, X: Matrix, n_jobs: int | None = None) -> Ints:
        """For each row, the column in which ``mean`` is largest."""
        best = np.empty(X.shape[0], np.int64)

        def choose(rows: slice, reached: Ints) -> None:
            if len(reached) == 1:
                best[rows] = self._argmax_of_fork.take(reached[0])
            else:
                means = np.empty((reached.shape[1], self.values.shape[1]))
                best[rows] = self._average(reached, means).argmax(axis=1)

        self._route(X, choose, n_jobs)
        return best

    @cached_property
    def _argmax_of_fork(self) -> Ints:
        return self.values.argmax(axis=1)

    def _average(self, reached: Ints, means: Floats) -> Floats:
        if len(reached) == 1:
            return self.values.take(reached[0], axis=0, out=means, mode="clip")
        means.fill(0)
        _add(self.values, reached, means)
        means /= len(reached) * self.shrink
        return means

    def _route(self, X: Matrix, use: Callable[[slice, Ints], object], n_jobs: int | None) -> None:
        n_trees, is_dense = len(self.packed.roots), isinstance(X, np.ndarray)

        def route_block(rows: slice) -> None:
            reached = np.empty((n_trees, rows.stop - rows.start), np.uint32)
            block = X[rows] if is_dense else read_only(csr_rows(X, rows).toarray())
            _descend(self.packed, block, reached, np.empty(reached.shape[1], np.uint32))
            use(rows, reached)

        # A block of X and one tree's nodes should fit in the cache together.
        block_rows = max(min(cached_rows(X.shape[1]) // 3, 2048), 128, FEW_WALKS // n_trees)
        if not is_dense:
            block_rows = min(max(SPARSE_BLOCK_CELLS // X.shape[1], 1), 2048)
        map_blocks(route_block, X.shape[0], block_rows, n_jobs)


class RouterCache:
    """A model's Router: built on first use, again if its trees change, and never saved."""

    def __init__(self) -> None:
        self._latest: tuple[list[Any], Router] | None = None

    def get(self, made_from: list[Any], build: Callable[[], Router]) -> Router:
        if self._latest is None or self._latest[0] != made_from:
            self._latest = made_from, build()
        return self._latest[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return RouterCache, ()


@kernel(borrows=True)
def _descend(packed: Packed, X: Floats, reached: Ints, moving: Ints) -> None:
    """In each tree, move every row down a level at a time, until all are at leaves."""
    for tree in range(len(packed.roots)):
        at, n_moving = reached[tree], len(X)
        for row in range(len(X)):
            at[row], moving[row] = packed.roots[tree], row
        while n_moving:
            for _ in range(STEPS_PER_CHECK):
                for i in range(n_moving):
                    row = moving[i]
                    fork = packed.forks[at[row]]
                    x = X[row, fork.feature]
                    goes_right = x > fork.threshold
                    if np.isnan(x) | np.isnan(fork.threshold):
                        goes_right = _goes_right(packed, at[row], x)
                    at[row] = fork.child + goes_right
            n_listed, n_moving = n_moving, 0
            for i in range(n_listed):
                row = moving[i]
                moving[unsigned(n_moving)] = row  # overwritten, if the row is at a leaf
                n_moving += packed.forks[at[row]].child != at[row]


@step
def _goes_right(packed: Packed, fork: int, x: float) -> bool:
    """The way of a missing value, or of a category: by bisecting the codes that go left."""
    if np.isnan(x):
        return packed.missing_go_right[fork]
    first = packed.category_spans[fork, 0]
    size = packed.category_spans[fork, 1] - first
    while size > 1:
        half = size >> 1
        first += half * (packed.categories[first + half] <= x)
        size -= half
    return size == 0 or packed.categories[first] != x


@kernel(borrows=True)
def _add(values: Floats, reached: Ints, total: Floats) -> None:
    for tree in range(len(reached)):
        for row in range(len(total)):
            leaf = reached[tree, row]
            for column in range(total.shape[1]):
                total[row, column] += values[leaf, column]
