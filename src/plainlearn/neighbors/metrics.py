"""The distances that neighbours can be found by.

The fast searches measure Minkowski's distance, (Σ |gap|^p)^(1/p). With p = 1 it is Manhattan's,
with p = 2 Euclid's, which is searched as its square, and with p = ∞ Chebyshev's: the widest gap.
No other p gives less than that gap, so it rules out most rows before any power is taken.

Two more are Euclidean in disguise. For points a and b on the unit sphere:

    cosine      1 - cos(angle) = |a - b|² / 2          a and b are the rows scaled to length one
    haversine   angle = 2 arcsin(|a - b| / 2)          a and b are places on the globe

Both stay accurate for tiny angles. Any other metric is measured by scikit-learn's
``pairwise_distances``, a block of queries at a time, or comes measured already.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix, kernel_ready, read_only
from plainlearn.core.distances import CHEBYSHEV, MANHATTAN, SQUARED
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import kernel_rows
from plainlearn.neighbors.found import Found, offer

_SPARSE_METRICS = ("euclidean", "sqeuclidean", "manhattan", "cosine", "precomputed")
BLOCK_PAIRS = 1 << 20  # distances that one thread holds at once


@runtime_checkable
class MetricObject(Protocol):
    """Like scikit-learn's ``DistanceMetric``."""

    def pairwise(self, X: Matrix, Y: Matrix) -> Floats: ...


class Disguise(NamedTuple):
    """How to search by one metric, and answer in another. By default, they are the same."""

    power: float = SQUARED
    points: Callable[[Matrix, bool], Matrix] = lambda X, are_queries: X
    reported: Callable[[Floats], Floats] = np.asarray  # from searched distances to the user's
    searched: Callable[[Floats], Floats] = np.asarray  # and back


def _directions(X: Matrix, are_queries: bool) -> Matrix:
    """Rows scaled to length one.

    A row of zeros has no direction, and is at distance 1 from everything. So it is pointed along
    an extra axis: there is one for training rows and one for queries.
    """
    is_sparse, (n_rows, n_features) = sparse.issparse(X), X.shape
    extra = np.zeros((n_rows, 2))
    extra[:, int(are_queries)] = (abs(X).sum(axis=1) == 0) if is_sparse else ~X.any(axis=1)
    if is_sparse:
        directions = sparse.hstack([X, sparse.csr_array(extra)], format="csr")
        _scale_to_one(directions.data, directions.indptr.astype(np.int64))
        return directions
    directions = np.ascontiguousarray(np.hstack([X, extra]))
    _scale_to_one(directions.ravel(), (n_features + 2) * np.arange(n_rows + 1))
    return read_only(directions)


@kernel(borrows=True)
def _scale_to_one(values: Floats, starts: Ints) -> None:
    """Squares are added in order, so that leaving out the zeros changes no bit."""
    for i in range(len(starts) - 1):
        row, largest, square = values[starts[i] : starts[i + 1]], 0.0, 0.0
        for f in range(len(row)):
            largest = max(largest, abs(row[f]))
        for f in range(len(row)):
            row[f] /= largest
        for f in range(len(row)):
            square += row[f] * row[f]
        for f in range(len(row)):
            row[f] /= np.sqrt(square)


def _places(X: Floats, are_queries: bool) -> Floats:
    cos, sin = np.cos(X.T), np.sin(X.T)
    return kernel_ready(np.column_stack([cos[0] * cos[1], cos[0] * sin[1], sin[0]]))


def _angles(squared_chords: Floats) -> Floats:
    return 2 * np.arcsin(np.minimum(np.sqrt(squared_chords) / 2, 1))


def _squared_chords(angles: Floats) -> Floats:
    return (2 * np.sin(np.minimum(angles, np.pi) / 2)) ** 2


_FAST_METRICS = {
    "sqeuclidean": Disguise(SQUARED),
    "manhattan": Disguise(MANHATTAN),
    "chebyshev": Disguise(CHEBYSHEV),
    "euclidean": Disguise(SQUARED, reported=np.sqrt, searched=np.square),
    "cosine": Disguise(SQUARED, _directions, lambda squares: squares / 2, lambda radii: radii * 2),
    "haversine": Disguise(SQUARED, _places, _angles, _squared_chords),
}


def fast_disguise(metric: Any, options: dict[str, Any]) -> Disguise | None:
    """How the fast searches can serve this metric, if they can."""
    if not isinstance(metric, str):
        return None
    if metric == "minkowski" and set(options) == {"p"}:
        return Disguise(float(options["p"]))
    return None if options else _FAST_METRICS.get(metric)


def takes_sparse(metric: Any, options: dict[str, Any]) -> bool:
    """Whether sparse rows can stay sparse. Functions and objects get the rows as they came."""
    return not isinstance(metric, str) or (metric in _SPARSE_METRICS and not options)


class AnyMetric:
    """Searches all the points under any metric that scikit-learn knows."""

    def __init__(self, points: Matrix, metric: Any, options: dict[str, Any]) -> None:
        self.points, self.metric, self.options = points, metric, options
        self.block_queries = max(1, BLOCK_PAIRS // points.shape[0])

    def search(self, queries: Matrix, found: Found, chosen: Ints | None = None) -> None:
        distances = self.measure(queries if chosen is None else queries[chosen], self.points)
        if not sparse.issparse(distances):
            rows = np.broadcast_to(np.arange(distances.shape[1]), distances.shape)
            chosen = np.arange(len(rows)) if chosen is None else chosen
            return offer_all(chosen, kernel_ready(distances), rows, found)
        fewest, k = np.diff(distances.indptr).min(), found.rows.shape[1]
        if fewest < k and not found.within_radius:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only {fewest}. "
                "Ask for fewer, or store more distances in each row of the graph."
            )
        return _offer_stored(kernel_rows(distances), found)

    def measure(self, queries: Matrix, points: Matrix) -> Matrix:
        if self.metric == "precomputed":
            return queries
        from sklearn.metrics import pairwise_distances  # slow to import, and seldom needed

        if isinstance(self.metric, MetricObject):
            distances = self.metric.pairwise(queries, points)
        else:
            distances = pairwise_distances(queries, points, self.metric, **self.options)
        if np.isnan(distances).any() and self.metric != "nan_euclidean":
            raise ValueError(f"The metric {self.metric!r} is not defined for some of these rows.")
        return np.fmin(distances, np.inf)  # rows with no known column in common come last


@kernel(borrows=True)
def offer_all(queries: Ints, distances: Floats, rows: Ints, found: Found) -> None:
    for i in range(len(queries)):
        for j in range(distances.shape[1]):
            offer(found, queries[i], distances[i, j], rows[i, j])


@kernel(borrows=True)
def _offer_stored(graph: Any, found: Found) -> None:
    """In a graph of distances, only the stored entries are neighbours, stored zeros among them."""
    for q in range(len(found.rows)):
        for at in range(graph.starts[q], graph.starts[q + 1]):
            offer(found, q, graph.values[at], int(graph.columns[at]))
