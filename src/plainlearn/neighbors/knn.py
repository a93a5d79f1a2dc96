"""k nearest neighbours: a new row is like the training rows that lie closest to it.

There is nothing to learn. To predict for a query, find its k nearest training rows, give each a
weight w (all equal, or 1 / distance), and combine their targets y:

    probability of class c = sum of w over the neighbours with y = c  /  sum of w
    predicted amount       = sum of w * y  /  sum of w

Distance adds up all the columns, so give them comparable units first.

Cover and Hart, "Nearest neighbor pattern classification" (1967).
"""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from plainlearn.core.arrays import Array, Data, Floats, Ints
from plainlearn.core.checks import check_labels, check_targets
from plainlearn.core.estimator import fitting, one_of
from plainlearn.core.stored import require
from plainlearn.neighbors.base import NeighborsModel


class _WeighsNeighbors(MultiOutputMixin, NeighborsModel):
    _parameter_constraints = NeighborsModel._parameter_constraints | {
        "weights": [one_of("uniform", "distance"), callable, None]
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _weighted_neighbors(self, X: Data) -> tuple[Ints, Floats]:
        """Each query's neighbours, and their weights."""
        distances, rows = self.kneighbors(X)
        if self.weights in ("uniform", None):
            return rows, np.ones(rows.shape)
        if self.weights == "distance":
            # In proportion to 1 / distance, except that exact matches take all the weight.
            nearest = distances[:, :1]
            return rows, np.divide(
                nearest, distances, np.ones(rows.shape), where=distances > nearest
            )
        weights = np.asarray(self.weights(distances), np.float64)
        if weights.shape != rows.shape or not np.isfinite(weights).all():
            raise ValueError("The weights function must return a finite weight for each distance.")
        if not weights.sum(axis=1).all():
            raise ValueError("All neighbors of some sample are getting zero weights.")
        return rows, weights


class KNeighborsClassifier(ClassifierMixin, _WeighsNeighbors):
    """Classify each row by the vote of its nearest training rows.

    Of equally distant rows the earlier is nearer, and a tied vote goes to the first class.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal votes, votes of 1 / distance, or a function from distances to votes.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        The distance and the search, as in ``NearestNeighbors``.

    Attributes
    ----------
    classes_ : array, or a list of them if y has several columns
        The labels, sorted.
    outputs_2d_ : bool
        Whether y has several columns.
    n_samples_fit_, effective_metric_, effective_metric_params_
        As in ``NearestNeighbors``.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [8]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[0.5]]).round(2)
    array([[0.33, 0.67]])
    """

    stored_form = NeighborsModel.stored_form | {"y": "label[rows] | label[rows, _]"}

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        """Remember the rows and their labels."""
        X = self._check_rows(X, fitting=True)
        self._remember_labels(y, X.shape[0])
        self._remember(X)
        return self

    def predict_proba(self, X: Data) -> Any:
        """Each class's share of the vote. ``X=None`` predicts each training row from the others."""
        shares = self._shares(X)
        return shares if self.outputs_2d_ else shares[0]

    def predict(self, X: Data) -> Array:
        """The class with the largest share of the vote."""
        winners = [shares.argmax(axis=1) for shares in self._shares(X)]
        return self._labels(winners)

    def _remember_labels(self, y: Data, n_rows: int) -> None:
        if sparse.issparse(y):
            raise ValueError("Sparse y is not supported. Pass y.toarray().")
        table = np.asarray(y)
        self.outputs_2d_ = table.ndim == 2 and table.shape[1] > 1
        columns = table.T if self.outputs_2d_ else [y]
        self._outputs = [check_labels(self, column, n_rows) for column in columns]
        classes = [classes for classes, _ in self._outputs]
        self.classes_ = classes if self.outputs_2d_ else classes[0]

    def _shares(self, X: Data) -> list[Floats]:
        rows, weights = self._weighted_neighbors(X)
        shares = []
        for classes, codes in self._outputs:
            cells = codes[rows] + len(classes) * np.arange(len(rows))[:, None]
            votes = np.bincount(cells.ravel(), weights.ravel(), len(rows) * len(classes))
            shares.append(votes.reshape(len(rows), -1) / weights.sum(axis=1, keepdims=True))
        return shares

    def _labels(self, codes: list[Ints]) -> Array:
        columns = [output[0][code] for output, code in zip(self._outputs, codes, strict=True)]
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _to_stored(self) -> dict[str, Any]:
        return super()._to_stored() | {"y": self._labels([codes for _, codes in self._outputs])}

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(fields)
        self._remember_labels(fields["y"], self.n_samples_fit_)


class KNeighborsRegressor(RegressorMixin, _WeighsNeighbors):
    """Predict for each row the mean target of its nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows are averaged.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal weights, weights of 1 / distance, or a function from distances to weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        The distance and the search, as in ``NearestNeighbors``.

    Attributes
    ----------
    n_samples_fit_, effective_metric_, effective_metric_params_
        As in ``NearestNeighbors``.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    stored_form = NeighborsModel.stored_form | {"y": "float[rows] | float[rows, _]"}

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        """Remember the rows and their targets."""
        X = self._check_rows(X, fitting=True)
        self._targets = check_targets(self, y, X.shape[0], several=True).copy()
        self._remember(X)
        return self

    def predict(self, X: Data) -> Floats:
        """The neighbours' weighted mean. ``X=None`` predicts each training row from the others."""
        rows, weights = self._weighted_neighbors(X)
        sums = np.einsum("qk,qk...->...q", weights, self._targets[rows])
        return (sums / weights.sum(axis=1)).T

    def _to_stored(self) -> dict[str, Any]:
        return super()._to_stored() | {"y": self._targets}

    def _from_stored(self, fields: dict[str, Any]) -> None:
        require(np.isfinite(fields["y"]).all(), "the targets must be finite")
        super()._from_stored(fields)
        self._targets = fields["y"]
