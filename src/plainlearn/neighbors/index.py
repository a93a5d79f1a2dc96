"""Training rows made searchable: the choice of search, and the sharing out of queries.

kdtree     up to 15 columns, if a trial shows that the tree skips enough
brute      other dense rows
inverted   sparse rows with many zeros
whitened   Mahalanobis distance, by way of one of the above
metrics    any other distance, pair by pair
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix, cached_rows, csr_rows, kernel_ready
from plainlearn.core.csr import kernel_csr
from plainlearn.core.distances import SQUARED, TILE, require_not_vanishing
from plainlearn.core.sketch import frame_positions
from plainlearn.core.sparse_distances import dense_if_full
from plainlearn.core.threads import map_blocks, thread_count
from plainlearn.neighbors.brute import BLOCK_QUERIES, FEW_ROWS, BruteForce
from plainlearn.neighbors.found import Found, room_for_nearest, room_within, sort_nearest
from plainlearn.neighbors.inverted import InvertedIndex
from plainlearn.neighbors.kdtree import KDTree
from plainlearn.neighbors.metrics import AnyMetric, Disguise, fast_disguise
from plainlearn.neighbors.whitened import Whitened, whitening_of

_MAX_TREE_FEATURES = 15
_BLOCK_SLOTS = 1 << 16  # neighbours that one thread keeps track of at once
_CACHED_BYTES = 16 << 20
_ROUNDED_UP = 1 + 1e-14  # so that a row on the rim of a radius is not lost
_THREADED_WORK = 1 << 20
_FIRST_RADIUS_SLOTS = 256


class Recipe(NamedTuple):
    """How to search. ``k`` is the usual number of neighbours."""

    metric: Any
    options: dict[str, Any]
    algorithm: str
    k: int


class Index:
    """Finds the nearest rows of X, or all those within a radius.

    It keeps the rows for itself, so later changes to the caller's array do no harm. ``check``
    sees each part of them, and returns its largest value. A tree is built at once, and is the
    only copy. Any other search is prepared by the first query, which takes longer than that anyway.
    """

    def __init__(
        self, X: Matrix, recipe: Recipe, check: Callable[[Matrix], float] = lambda X: 1.0
    ) -> None:
        self.recipe, (self.n_rows, self.n_features) = recipe, X.shape
        fast = fast_disguise(recipe.metric, recipe.options)
        self.is_fast, self.disguise = fast is not None, fast or Disguise()
        self.tree: KDTree | None = None
        self._copy: Matrix = None
        if self.is_fast and sparse.issparse(X) and X.shape[1] <= _MAX_TREE_FEATURES:
            X = X.toarray()
        if self.is_fast and _may_use_tree(X, recipe.algorithm):
            X = kernel_ready(X)
            require_not_vanishing(check(X))
            points = self.disguise.points(X, False)
            self.tree = _tree_if_faster(points, self.disguise.power, recipe)
            if self.tree is not None and points is X:
                return
        self._copy = _checked_copy(X, check)

    def __reduce__(self) -> tuple[Any, ...]:
        """Panels are laid out for one CPU, so a pickle holds the rows and is indexed afresh."""
        return Index, (self.X, self.recipe)

    @property
    def X(self) -> Matrix:
        if sparse.issparse(self._copy) and not self._copy.has_canonical_format:
            self._copy = kernel_csr(self._copy)
        return self.tree.points() if self.tree and self._copy is None else self._copy

    @cached_property
    def searcher(self) -> KDTree | BruteForce | InvertedIndex | Whitened | AnyMetric:
        if self.tree:
            return self.tree
        if not self.is_fast:
            plain = AnyMetric(self.X, self.recipe.metric, self.recipe.options)
            whitening = whitening_of(plain) if self.n_rows > FEW_ROWS else None
            euclidean = partial(Index, recipe=self.recipe._replace(metric="euclidean", options={}))
            return Whitened(plain, whitening, euclidean) if whitening else plain
        points, power = self.disguise.points(dense_if_full(self.X), False), self.disguise.power
        if sparse.issparse(points):
            return InvertedIndex(points, power)
        return BruteForce(points, power)

    def nearest(self, X: Matrix, k: int, n_jobs: int | None) -> tuple[Floats, Ints]:
        """The distances and numbers of each query's k nearest rows, nearest first."""
        n_queries = X.shape[0]
        distances, rows = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)

        def search(part: slice) -> None:
            found = room_for_nearest(part.stop - part.start, k)
            self.searcher.search(self._queries(X, part), found)
            sort_nearest(found.distances, found.rows)
            distances[part], rows[part] = self.disguise.reported(found.distances), found.rows

        map_blocks(search, n_queries, self._block_queries(n_queries, k, n_jobs), n_jobs)
        return distances, rows

    def within(self, X: Matrix, radii: Floats, n_jobs: int | None) -> tuple[Floats, Ints, Ints]:
        """The distances and rows up to each query's radius, end to end, and how many each has."""
        n_slots = _FIRST_RADIUS_SLOTS
        with np.errstate(over="ignore"):
            bars = self.disguise.searched(radii) * _ROUNDED_UP

        def search(part: slice) -> tuple[Floats, Ints, Ints]:
            nonlocal n_slots  # a block that runs out of room searches again, and warns the rest
            queries, found = self._queries(X, part), room_within(bars[part], n_slots)
            self.searcher.search(queries, found)
            if (most := int(found.counts.max())) >= found.rows.shape[1]:
                found, n_slots = room_within(bars[part], most), min(3 * most, self.n_rows)
                self.searcher.search(queries, found)
            return self._in_row_order(found, radii[part])

        block = min(BLOCK_QUERIES, self._block_queries(len(radii), 1, n_jobs))
        if len(radii) > 8 * TILE:
            search(slice(0, TILE))  # to learn how much room is needed
        distances, rows, counts = zip(*map_blocks(search, len(radii), block, n_jobs), strict=True)
        return np.concatenate(distances), np.concatenate(rows), np.concatenate(counts)

    def _queries(self, X: Matrix, part: slice) -> Matrix:
        """Some rows of X, as sparse or dense as the points that they are to meet."""
        queries = csr_rows(X, part) if sparse.issparse(X) else X[part]
        if isinstance(self.searcher, InvertedIndex):
            queries = queries if sparse.issparse(X) else sparse.csr_array(queries)
        elif self.is_fast and sparse.issparse(X):
            queries = kernel_ready(queries.toarray())
        return self.disguise.points(queries, True)

    def _in_row_order(self, found: Found, radii: Floats) -> tuple[Floats, Ints, Ints]:
        slots, query = np.arange(found.rows.shape[1]), np.arange(len(radii)).repeat(found.counts)
        is_filled = (slots > 0) & (slots <= found.counts[:, None])
        distances, rows = self.disguise.reported(found.distances[is_filled]), found.rows[is_filled]
        if isinstance(self.searcher, KDTree):  # the others go through the rows in order
            order = np.argsort(query * self.n_rows + rows)
            distances, rows = distances[order], rows[order]
        if (is_inside := distances <= radii.repeat(found.counts)).all():
            return distances, rows, found.counts
        counts = np.bincount(query[is_inside], minlength=len(radii))
        return distances[is_inside], rows[is_inside], counts

    def _block_queries(self, n_queries: int, k: int, n_jobs: int | None) -> int:
        """Queries do not affect each other, so the blocks may follow the number of threads."""
        most = min(self.searcher.block_queries, max(TILE, _BLOCK_SLOTS // k))
        if n_queries <= 2 * TILE or n_queries * self.n_rows * self.n_features < _THREADED_WORK:
            return most
        n_threads = thread_count(n_jobs)
        n_blocks = n_threads * -(-n_queries // (most * n_threads))  # as many for each thread
        return min(most, TILE * -(-n_queries // (TILE * n_blocks)))


def _checked_copy(X: Matrix, check: Callable[[Matrix], float]) -> Matrix:
    """Each block is checked right after it is copied, while it is still in the cache."""
    if sparse.issparse(X):
        require_not_vanishing(check(X))
        return X.copy()
    own = np.empty(X.shape)

    def copy(rows: slice) -> float:
        own[rows] = X[rows]
        return check(own[rows])

    require_not_vanishing(max(map_blocks(copy, len(X), 2 * cached_rows(X.shape[1]))))
    return kernel_ready(own)


def _may_use_tree(X: Matrix, algorithm: str) -> bool:
    suits = algorithm == "auto" and X.shape[0] > FEW_ROWS and X.shape[1] <= _MAX_TREE_FEATURES
    return (suits or algorithm.endswith("tree")) and not sparse.issparse(X)


def _tree_if_faster(points: Floats, power: float, recipe: Recipe) -> KDTree | None:
    """Whether a tree pays depends on how the data fill their space, so try it on a few rows."""
    tree, (n_rows, n_features) = KDTree(points, power), points.shape
    if recipe.algorithm != "auto":
        return tree
    trial = kernel_ready(points[frame_positions(n_rows)])
    k = min(recipe.k + 1, n_rows)
    leaves = tree.search(trial, room_for_nearest(len(trial), k)) / len(trial)
    # Rough processor cycles for one query.
    tree_cost = leaves * (50 * n_features + 100) * (3 if points.nbytes > _CACHED_BYTES else 1)
    brute_cost = 2000 + n_rows * (n_features + 4) / (24 if power == SQUARED else 8)
    return tree if tree_cost < brute_cost else None
