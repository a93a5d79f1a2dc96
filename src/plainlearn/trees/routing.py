"""Prediction: the leaves that rows reach in some trees, and the mean of those leaves' values.

All the trees of an ensemble are packed into one array of small nodes, which ``descent`` walks.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints, Matrix, usual_floats
from plainlearn.core.checks import check_features, require_finite
from plainlearn.core.row_access import kernel_rows
from plainlearn.core.threads import map_blocks, thread_count
from plainlearn.trees.descent import FORK, Detours, Walk, add_leaves, descend_dense, descend_sparse
from plainlearn.trees.growing.records import LEAF

MOST_STEPS = 4  # down a tree, between looks at which rows have arrived
DENSE_BLOCK_CELLS = 15_000  # a block of X and one tree's nodes should fit in the cache together
SPARSE_BLOCK_CELLS = 1 << 15
SPARE_LINES = 8  # for the features that no tree asks about; in one, each sum would await the last
FEW_WALKS = 1 << 11  # of rows times trees: over before a second thread could help
MANY_WALKS = 1 << 17  # the most in one stretch, whose answers should stay in the cache


def check_rows(model: Any, X: Any) -> Matrix:
    """X for a Router, which needs no copy of float32 or of a frame, and finds infinity itself."""
    X = check_features(model, X, keep_sparse="any order", dtype=None, finite=False)
    return usual_floats(X) if isinstance(X, np.ndarray) else X


class Router:
    """Answers for some trees. Each method takes the model, for its ``n_jobs`` and its name."""

    def __init__(self, trees: Sequence[Any], values: Iterable[Floats] | None = None) -> None:
        """``values`` has, for each tree, a row for each node; by default, the tree's own."""
        values = values or (tree.value.reshape(tree.node_count, -1) for tree in trees)
        sizes = [tree.node_count for tree in trees]
        self.roots, n_forks = np.cumsum([0, *sizes[:-1]]), sum(sizes)
        self.n_features, self.n_steps = trees[0].n_features, min(max(sizes) // 2, MOST_STEPS)
        self.forks = np.empty(n_forks, FORK)
        categories = np.concatenate([tree.categories for tree in trees], dtype=np.float64)
        spans = np.zeros((n_forks, 2), np.int64)
        self.detours = Detours(np.empty(n_forks, bool), spans, categories)
        self.node_of_fork = np.empty(n_forks, np.int32)
        self.values = np.empty((n_forks, trees[0].value[0].size))
        self.shrink = 0.5 ** (len(trees) - 1).bit_length()  # exact, and keeps every sum finite
        first_category = 0
        for tree, value, root in zip(trees, values, self.roots, strict=False):
            self._pack(tree, value, root, first_category)
            first_category += len(tree.categories)
        self.has_categories = np.isnan(self.forks["threshold"]).any()

    def _pack(self, tree: Any, value: Floats, root: int, first_category: int) -> None:
        splits = np.flatnonzero(tree.children_left != LEAF)
        nodes = np.zeros(tree.node_count, np.int64)
        nodes[1::2], nodes[2::2] = tree.children_left[splits], tree.children_right[splits]
        here = slice(root, root + len(nodes))
        fork_of_node = np.empty_like(nodes)
        fork_of_node[nodes] = np.arange(here.start, here.stop)

        left, forks = tree.children_left[nodes], self.forks[here]
        is_leaf = left == LEAF
        forks["threshold"] = np.where(is_leaf, np.inf, tree.threshold[nodes])
        forks["feature"] = np.where(is_leaf, 0, tree.feature[nodes])
        forks["child"] = fork_of_node[np.where(is_leaf, nodes, left)]
        self.detours.missing_go_right[here] = ~is_leaf & (tree.missing_go_to_left[nodes] == 0)
        if len(tree.categories):
            stops = first_category + np.cumsum(tree.n_categories)[nodes]
            self.detours.category_spans[here] = np.c_[stops - tree.n_categories[nodes], stops]
        self.node_of_fork[here], self.values[here] = nodes, value.take(nodes, axis=0) * self.shrink

    def leaves(self, model: Any, X: Matrix) -> Ints:
        """The leaf that each row reaches in each tree."""
        leaves = np.empty((X.shape[0], len(self.roots)), np.int64)

        def note(rows: slice, reached: Ints) -> None:
            leaves[rows] = self.node_of_fork.take(reached).T

        self._route(model, X, note)
        return leaves

    def mean(self, model: Any, X: Matrix) -> Floats:
        """For each row, the mean over the trees of its leaves' values."""
        means = np.empty((X.shape[0], self.values.shape[1]))
        self._route(model, X, lambda rows, reached: self._average(reached, means[rows]))
        return means

    def argmax(self, model: Any, X: Matrix) -> Ints:
        """For each row, the column in which ``mean`` is largest."""
        best = np.empty(X.shape[0], np.int64)

        def choose(rows: slice, reached: Ints) -> None:
            if len(reached) == 1:
                self._argmax_of_fork.take(reached[0], out=best[rows], mode="clip")
            else:
                means = np.empty((reached.shape[1], self.values.shape[1]))
                self._average(reached, means).argmax(axis=1, out=best[rows])

        self._route(model, X, choose)
        return best

    @cached_property
    def _argmax_of_fork(self) -> Ints:
        return self.values.argmax(axis=1)

    def _average(self, reached: Ints, means: Floats) -> Floats:
        if len(reached) == 1:
            return self.values.take(reached[0], axis=0, out=means, mode="clip")
        means.fill(0)
        add_leaves(self.values, reached, means)
        means /= len(reached) * self.shrink
        return means

    def _route(self, model: Any, X: Matrix, use: Callable[[slice, Ints], object]) -> None:
        """Hand ``use`` the forks that each stretch of rows has reached."""
        n_rows, n_trees, n_jobs = X.shape[0], len(self.roots), getattr(model, "n_jobs", None)
        descend = self._dense_descent(X) if isinstance(X, np.ndarray) else self._sparse_descent(X)
        share = -(-n_rows // thread_count(n_jobs))
        n_shares = -(-share * max(n_trees, self.values.shape[1]) // MANY_WALKS)
        stretch = max(-(-share // n_shares), FEW_WALKS // n_trees, 128)

        def route(detours: Detours | None) -> bool:
            def route_stretch(rows: slice) -> bool:
                reached = np.empty((n_trees, rows.stop - rows.start), np.uint32)
                if is_done := descend(rows, reached, detours):
                    use(rows, reached)
                return is_done

            return all(map_blocks(route_stretch, n_rows, stretch, n_jobs))

        if self.has_categories or not route(None):
            require_finite(model, X, allow_nan=True)
            route(self.detours)

    def _dense_descent(self, X: Floats) -> Callable[..., bool]:
        width = self.n_features
        cells, block_rows = X.ravel("K"), min(max(DENSE_BLOCK_CELLS // width, 128), 1024)

        def descend(rows: slice, reached: Ints, detours: Detours | None) -> bool:
            walk = self._walk(self.forks, block_rows, reached)
            return descend_dense(X, rows.start, cells[rows.start * width :], walk, detours)

        return descend

    def _sparse_descent(self, X: Matrix) -> Callable[..., bool]:
        stored, (forks, column_of, n_columns) = kernel_rows(X), self._for_sparse_rows
        block_rows = min(max(SPARSE_BLOCK_CELLS // n_columns, 24), X.shape[0])

        def descend(rows: slice, reached: Ints, detours: Detours | None) -> bool:
            walk, block = self._walk(forks, block_rows, reached), np.zeros((n_columns, block_rows))
            return descend_sparse(stored, rows.start, column_of, block, walk, detours)

        return descend

    @cached_property
    def _for_sparse_rows(self) -> tuple[Array, Ints, int]:
        """Forks that number only the features that are asked about, to keep the blocks small."""
        is_asked = np.bincount(self.forks["feature"], minlength=self.n_features) > 0
        spare, own = np.arange(self.n_features) % SPARE_LINES, SPARE_LINES + np.cumsum(is_asked) - 1
        column_of, forks = np.where(is_asked, own, spare).astype(np.uint32), self.forks.copy()
        forks["feature"] = column_of[forks["feature"]]
        return forks, column_of, int(own[-1]) + 1

    def _walk(self, forks: Array, block_rows: int, reached: Ints) -> Walk:
        rows, at = np.empty(block_rows, np.uint32), np.empty(block_rows, np.uint32)
        return Walk(self.roots, forks, self.n_steps, rows, at, reached)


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
