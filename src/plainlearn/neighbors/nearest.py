"""Look up the training rows most like a query: the k nearest, or all within a radius."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from plainlearn.core.arrays import Array, Data, Floats, Ints, Matrix
from plainlearn.core.estimator import INFINITY, NOT_NEGATIVE, fitting
from plainlearn.neighbors.base import NeighborsModel


class NearestNeighbors(NeighborsModel):
    """Exact search for the nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours ``kneighbors`` finds, unless it is told otherwise.
    radius : float, default=1.0
        How far ``radius_neighbors`` looks, unless it is told otherwise.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        How to search; the answer is the same. Either tree means a k-d tree.
    leaf_size : int, default=30
        Accepted as a hint. Leaves are sized to the CPU's vectors.
    metric : str, callable or DistanceMetric, default="minkowski"
        "minkowski", "euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine" and
        "haversine" are fast, as are "mahalanobis" and "seuclidean". SciPy's other
        metrics, "nan_euclidean" and functions of two rows are measured pair by pair. With
        "precomputed", X holds the distances; if it is sparse, only its stored entries count.
        Other sparse X stays sparse for Euclidean, Manhattan and cosine distance, and functions.
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan, and 2 Euclidean.
    metric_params : dict, optional
        Further arguments of the metric.
    n_jobs : int, optional
        The most threads to search with. By default, all cores.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_, effective_metric_params_
        The metric under its usual name, and its arguments.

    Examples
    --------
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [6, 8]])
    >>> search.kneighbors([[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    >>> search.radius_neighbors([[0, 0]], radius=5, return_distance=False)[0]
    array([0, 1])
    """

    _parameter_constraints = NeighborsModel._parameter_constraints | {
        "radius": [NOT_NEGATIVE, INFINITY, None]
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Remember the rows. ``y`` is ignored."""
        self._remember(self._check_rows(X, fitting=True))
        return self

    def radius_neighbors(
        self,
        X: Data = None,
        radius: Data = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The distances and numbers of the training rows within ``radius``, rim included.

        Each is an object array with one array for each query, in training order, or nearest first
        with ``sort_results``. ``radius`` is one number, or one for each query. Without ``X``, the
        queries are the training rows, and none counts as its own neighbour.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, starts = self._within(X, radius, sort_results)
        if return_distance:
            return _split(distances, starts), _split(rows, starts)
        return _split(rows, starts)

    def radius_neighbors_graph(
        self,
        X: Data = None,
        radius: Data = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Matrix:
        """``radius_neighbors`` as a sparse matrix: of ones, or with mode="distance"."""
        return self._graph(*self._within(X, radius, sort_results), mode)

    def _within(self, X: Data, radius: Data, nearest_first: bool) -> tuple[Floats, Ints, Ints]:
        """All the queries' distances and rows end to end, and where each query's begin."""
        queries = self._queries(X)
        n_queries = queries.shape[0]
        radii = np.asarray(self.radius if radius is None else radius, np.float64)
        if radii.shape not in ((), (n_queries,)) or not np.all(radii >= 0):
            raise ValueError("radius must be zero or more: one number, or one for each query.")
        radii = np.broadcast_to(radii, n_queries)
        distances, rows, counts = self._index.within(queries, radii, self.n_jobs)
        starts = np.concatenate([[0], counts.cumsum()])
        if X is None or nearest_first:
            query = np.repeat(np.arange(n_queries), counts)
            kept = np.lexsort((distances, query)) if nearest_first else np.arange(len(rows))
            kept = kept[rows[kept] != query] if X is None else kept
            distances, rows = distances[kept], rows[kept]
            starts = np.searchsorted(query[kept], np.arange(n_queries + 1))
        return distances, rows, starts


def _split(values: Array, starts: Ints) -> Array:
    parts = (values[start:stop] for start, stop in pairwise(starts.tolist()))
    return np.fromiter(parts, object, len(starts) - 1)
