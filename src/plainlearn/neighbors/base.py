"""What every neighbours model does: remember the training rows, and find the nearest of them."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import NotFittedError

from plainlearn.core.arrays import Data, Floats, Ints, Matrix, kernel_ready
from plainlearn.core.checks import check_features
from plainlearn.core.distances import magnitude
from plainlearn.core.estimator import INFINITY, N_JOBS, POSITIVE, Estimator, one_of, whole
from plainlearn.core.stored import require
from plainlearn.neighbors.index import Index, Recipe
from plainlearn.neighbors.metrics import MetricObject, takes_sparse

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "p": "minkowski"}
_MINKOWSKI = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_METRICS = one_of(
    *_ALIASES,
    *_MINKOWSKI.values(),
    *("minkowski", "cosine", "precomputed", "braycurtis", "canberra", "correlation", "dice"),
    *("hamming", "haversine", "jaccard", "mahalanobis", "rogerstanimoto", "russellrao"),
    *("seuclidean", "sokalsneath", "sqeuclidean", "yule", "nan_euclidean"),
)


class NeighborsModel(Estimator):
    """The base of the neighbours models."""

    _parameter_constraints = {
        "n_neighbors": [whole(1), None],
        "algorithm": [one_of("auto", "brute", "kd_tree", "ball_tree")],
        "leaf_size": [whole(1)],
        "metric": [_METRICS, callable, MetricObject],
        "p": [POSITIVE, INFINITY, None],
        "metric_params": [dict, None],
        "n_jobs": N_JOBS,
    }
    stored_form = {"X": "float[rows, features] | sparse[rows, features]"}

    n_neighbors: Any
    algorithm: str
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    def _remember(self, X: Matrix) -> None:
        metric, options = self._effective_metric()
        if metric == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed distances must be a square matrix, not {X.shape}.")
        if metric == "haversine" and X.shape[1] != 2:
            raise ValueError("Haversine needs 2 columns: latitude and longitude in radians.")
        self.effective_metric_, self.effective_metric_params_ = metric, options
        self.n_samples_fit_ = X.shape[0]
        recipe = Recipe(metric, options, self.algorithm, int(self.n_neighbors or 1))
        self._index = Index(X, recipe, self._largest_value)

    def _effective_metric(self) -> tuple[Any, dict[str, Any]]:
        metric = _ALIASES.get(self.metric, self.metric)
        options = {k: v for k, v in (self.metric_params or {}).items() if v is not None}
        if metric == "mahalanobis" and "V" in options:
            options["VI"] = np.linalg.inv(options.pop("V"))
        if metric != "minkowski":
            return metric, options
        p = options.pop("p", self.p)
        if p is None or not p > 0:
            raise ValueError("The Minkowski metric needs p > 0: 1 is Manhattan, and 2 Euclidean.")
        return (
            (_MINKOWSKI[p], {}) if p in _MINKOWSKI and not options else (metric, options | {"p": p})
        )

    def _check_rows(self, X: Data, *, fitting: bool = False) -> Matrix:
        metric, options = self._effective_metric() if fitting else self._index.recipe[:2]
        if metric == "precomputed" and sparse.issparse(X) and X.format in ("bsr", "dia", "dok"):
            raise TypeError(f"{X.format} is not supported due to its handling of explicit zeros.")
        keep_sparse: Any = takes_sparse(metric, options) and ("any order" if fitting else True)
        return check_features(
            self, X, fitting=fitting, keep_sparse=keep_sparse, dtype=None, finite=False
        )

    def _largest_value(self, X: Matrix) -> float:
        """Raises unless the metric can measure all the values."""
        if self.effective_metric_ == "nan_euclidean":
            X = np.where(np.isnan(X), 0, X)
        values = X.data if sparse.issparse(X) else X
        if self.effective_metric_ == "precomputed" and values.min(initial=0) < 0:
            raise ValueError("Negative values in data passed to precomputed distance matrix.")
        return magnitude(self, X)

    def _queries(self, X: Data) -> Matrix:
        """The checked queries; None stands for the training rows."""
        if not hasattr(self, "_index"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")
        if X is None:
            return self._index.X
        X = kernel_ready(self._check_rows(X))
        self._largest_value(X)
        return X

    def kneighbors(
        self, X: Data = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each query's nearest training rows, and the numbers of those rows.

        Both have one row for each query, nearest first; of equally distant rows, the earlier
        comes first. Without ``X``, the queries are the training rows, and none counts as its own
        neighbour. With ``return_distance=False``, only the numbers are returned.
        """
        queries = self._queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        n_searched = int(k) + (X is None)
        if n_searched > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {queries.shape[0]}"
            )
        distances, rows = self._index.nearest(queries, n_searched, self.n_jobs)
        if X is None:
            distances, rows = _without_self(distances, rows)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Data = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Matrix:
        """``kneighbors`` as a sparse queries x rows matrix: of ones, or with mode="distance"."""
        distances, rows = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(distances.ravel(), rows.ravel(), starts, mode)

    def _graph(self, distances: Floats, rows: Ints, starts: Ints, mode: str) -> Matrix:
        if mode not in ("connectivity", "distance"):
            raise ValueError(f'Unsupported mode {mode!r}: use "connectivity" or "distance".')
        values = distances if mode == "distance" else np.ones(len(rows))
        as_array = get_config()["sparse_interface"] == "sparray"
        kind = sparse.csr_array if as_array else sparse.csr_matrix
        return kind((values, rows, starts), shape=(len(starts) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _to_stored(self) -> dict[str, Any]:
        return {"X": self._index.X}

    def _from_stored(self, fields: dict[str, Any]) -> None:
        require(min(fields["X"].shape) > 0, "a neighbours model needs training rows")
        self._validate_params()
        is_usable = takes_sparse(*self._effective_metric()) or not sparse.issparse(fields["X"])
        require(is_usable, "this metric needs dense rows")
        self._remember(fields["X"])


def _without_self(distances: Floats, rows: Ints) -> tuple[Floats, Ints]:
    """Drop each row from its own list; if earlier duplicates crowded it out, drop the last."""
    is_other = rows != np.arange(len(rows))[:, None]
    is_other[:, -1] &= ~is_other.all(axis=1)
    return distances[is_other].reshape(len(rows), -1), rows[is_other].reshape(len(rows), -1)
