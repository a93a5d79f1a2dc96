"""k-means: k centres, placed so that every row lies close to one of them.

    inertia = sum over rows of  w * |x - nearest centre|²        (w is the row's weight)

Lloyd's algorithm lowers the inertia by turns. With the centres fixed, each row is best served by
the nearest. With the rows' clusters fixed, each centre is best placed at its cluster's mean.
Neither turn can raise the inertia, so the centres come to rest, though where depends on the start.
The *distortion* of Ng's course is the inertia divided by the number of rows.

``seeding`` and ``mending`` choose the start, ``assign`` finds each row's nearest centre, and
``lloyd`` the means. Sparse X goes through ``sparse_rows``, unless it has so few zeros that it is
faster dense.

Lloyd, "Least squares quantization in PCM" (1982).
"""

import warnings
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from plainlearn.cluster import sparse_rows
from plainlearn.cluster.assign import Assigner, Centres, squared_errors
from plainlearn.cluster.lloyd import Clusters
from plainlearn.cluster.seeding import careful_start, random_rows, starting_sample
from plainlearn.core.arrays import Data, Floats, Ints, cached_rows, kernel_ready, shared_rows
from plainlearn.core.checks import check_features
from plainlearn.core.distances import fill_distances, magnitude, pack, require_not_vanishing
from plainlearn.core.estimator import NOT_NEGATIVE, Estimator, fitting, one_of, whole
from plainlearn.core.history import History, Iterative, Training
from plainlearn.core.rows import Block, MemoryRows, Rows, training_rows
from plainlearn.core.sketch import WIDTH, Frame, frame_of, frame_positions
from plainlearn.core.sparse_distances import dense_if_full
from plainlearn.core.stored import require
from plainlearn.core.threads import map_blocks

_MAX_CLUSTERS = 1 << 24  # labels pass through float32
_STARTS_BY_CHANCE = 10
_FAR_APART = 1e4  # times the inertia; a scatter beyond this comes from outliers
_MOST_TRACED = 1 << 16  # values in the centres of sparse rows; a path of more would outweigh X


class _Run(NamedTuple):
    clusters: Clusters
    history: History
    ending: str  # "converged", "max_iter" or "callback"


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Iterative, Estimator):
    """Group the rows around k centres. Sparse X stays sparse.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres.
    init : {"k-means++", "random"}, array or callable, default="k-means++"
        The start: k-means++ with its mistakes mended, random rows, the centres
        themselves, or ``init(X, n_clusters, random_state)``.
    n_init : int or "auto", default="auto"
        How many starts to run; the lowest inertia wins. "auto" is 10 for random rows or a
        callable, and otherwise 1: mending finds clear clusters more surely than restarts.
    max_iter : int, default=300
        The most steps in one run.
    tol : float, default=1e-4
        Stop when the centres' squared moves add up to this share of the columns' mean variance.
    verbose : int, default=0
        Print the inertia at each step.
    random_state : int or RandomState, optional
        Makes the starts repeatable.
    copy_x, algorithm
        Accepted as hints. X is never changed.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : array of shape (n_rows,)
        Each training row's nearest centre.
    inertia_ : float
        The weighted sum of squared distances from rows to their centres.
    n_iter_ : int
        The steps of the winning run.
    history_ : History
        The winning run: the inertia after each step in ``loss``, and the centres, from the
        start on, in ``path``. Of very wide centres for sparse X, only the first and last are kept.

    Examples
    --------
    >>> model = KMeans(2, init=[[0], [1]]).fit([[0], [2], [10], [12]])
    >>> model.cluster_centers_.ravel(), model.labels_.tolist(), model.inertia_
    (array([ 1., 11.]), [0, 0, 1, 1], 4.0)
    >>> [centres.ravel().tolist() for centres in model.history_.path[:3]]
    [[0.0, 1.0], [0.0, 8.0], [1.0, 11.0]]
    """

    _parameter_constraints = {
        "n_clusters": [whole(1, _MAX_CLUSTERS)],
        "init": [one_of("k-means++", "random"), callable, "array-like"],
        "n_init": [one_of("auto"), whole(1)],
        "max_iter": [whole(1)],
        "tol": [NOT_NEGATIVE],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "copy_x": ["boolean"],
        "algorithm": [one_of("lloyd", "elkan")],
    }
    stored_form = {
        "cluster_centers_": "float[clusters, features]",
        "labels_": "int32[_]",
        "inertia_": "float",
        "n_iter_": "int",
        "history_": "History",
    }

    fits_in_chunks = True

    cluster_centers_: Floats
    labels_: Ints

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Run Lloyd's algorithm from each start, and keep the best run. ``y`` is ignored."""
        rows = self._rows(X, sample_weight, many_passes=True)
        assigner, n_starts = self._training_assigner(rows), self._n_starts()
        random = check_random_state(self.random_state)
        with self._training(X, y, n_starts * int(self.max_iter)) as training:
            best = run = self._run(assigner, random, training)
            for _ in range(n_starts - 1):
                if run.ending == "callback":
                    break
                run = self._run(assigner, random, training)
                # A run must win by more than rounding, or it only renumbers the same clusters.
                best = run if run.clusters.inertia < best.clusters.inertia * (1 - 1e-10) else best
            self.__dict__.update(_fitted(best.clusters, best.history))
        self._warn_if_unfinished(best)
        return self

    def _run(self, assigner: Assigner, random: Any, training: Training) -> _Run:
        clusters = self._start(assigner, random)
        history = training.history = History()
        history.keep(clusters.centres)
        scatter, ending = clusters.total_scatter(), "max_iter"
        is_traced = assigner.frame is not None or clusters.centres.size <= _MOST_TRACED
        for step in range(1, int(self.max_iter) + 1):
            means, move = clusters.next_centres()
            if move > 0:
                clusters.assign(means)
            if self.verbose:
                print(f"Step {step}, inertia {clusters.inertia:.10g}.")
            is_stopped = training.step(
                clusters.inertia,
                parameters=clusters.centres if is_traced else None,
                fitted=lambda: _fitted(clusters, history),
            )
            if is_stopped or move == 0 or self._is_small(move, clusters, scatter):
                ending = "callback" if is_stopped else "converged"
                break
        if not is_traced:
            history.keep(clusters.centres)
        return _Run(clusters, history, ending)

    def _is_small(self, move: float, clusters: Clusters, scatter: float) -> bool:
        # One far outlier makes any move look small. Then compare with the clusters' own spread.
        spread = scatter if scatter < _FAR_APART * clusters.inertia else clusters.inertia
        variance = spread / (clusters.total_weight * self.n_features_in_)
        return bool(move <= self.tol * variance and clusters.weights.all())

    def _start(self, assigner: Assigner, random: Any) -> Clusters:
        rows, k, init = assigner.rows, int(self.n_clusters), self.init
        if isinstance(init, str) and init == "k-means++":
            return careful_start(assigner, k, random)
        if isinstance(init, str):
            return Clusters(assigner, random_rows(rows, k, random))
        if callable(init):
            X = rows.X if isinstance(rows, MemoryRows) else starting_sample(rows, k, random).X
            init = init(X, k, random_state=random)
        init = init.toarray() if sparse.issparse(init) else init
        centres = check_array(init, dtype=np.float64, order="C", copy=True, input_name="init")
        if centres.shape != (k, rows.n_features):
            raise ValueError(
                f"The shape of the initial centers {centres.shape} does not match the number of "
                f"clusters and of features, {(k, rows.n_features)}."
            )
        magnitude(self, centres)
        return Clusters(assigner, centres)

    def _n_starts(self) -> int:
        if not (isinstance(self.init, str) or callable(self.init)):
            return 1  # given centres end the same way every time
        if self.n_init == "auto":
            return 1 if self.init == "k-means++" else _STARTS_BY_CHANCE
        return int(self.n_init)

    def _rows(self, X: Data, sample_weight: Data, **needs: bool) -> Rows:
        rows = training_rows(self, X, None, sample_weight, keep_sparse=True, finite=False, **needs)
        if isinstance(rows, MemoryRows):
            rows.X = dense_if_full(rows.X)
        return rows

    def _training_assigner(self, rows: Rows) -> Assigner:
        if rows.n_rows < self.n_clusters:
            raise ValueError(f"n_samples={rows.n_rows} should be >= n_clusters={self.n_clusters}.")
        largest, heaviest = rows.reduce(_extremes, lambda a, b: np.maximum(a, b))
        require_not_vanishing(largest)
        if not 1e-50 <= heaviest <= 1e50:
            raise ValueError("The largest sample_weight must be from 1e-50 to 1e50. Rescale them.")
        some = rows.take(frame_positions(rows.n_rows)).X
        frame = None if sparse.issparse(some) else frame_of(some)
        return Assigner(rows, int(self.n_clusters), frame)

    def _warn_if_unfinished(self, run: _Run) -> None:
        n_found = np.count_nonzero(run.clusters.weights)
        if run.ending == "max_iter":
            problem = f"The centres were still moving after max_iter={self.max_iter} steps."
        elif run.ending == "converged" and n_found < self.n_clusters:
            problem = (
                f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
                f"({self.n_clusters}): X has too few different rows."
            )
        else:
            return
        warnings.warn(problem, ConvergenceWarning, stacklevel=4)

    def predict(self, X: Data) -> Ints:
        """The number of each row's nearest centre."""
        X = check_features(self, X, keep_sparse="any order", dtype=None, finite=False)
        centres = kernel_ready(self.cluster_centers_)
        if sparse.issparse(X):
            magnitude(self, X)
            return sparse_rows.nearest(X, centres)
        ready = Centres(centres, self._frame)
        # Reading a row costs about as much as meeting 24 centres, in float32 vectors of 32.
        n_rows = shared_rows(len(X), (X.shape[1] + 4) * (len(centres) + 24) // 32)
        n_rows += -n_rows % WIDTH  # whole panels
        labels = map_blocks(lambda rows: ready.label_once(X[rows], _magnitude), len(X), n_rows)
        return np.concatenate(labels)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Minus the inertia of these rows, so that higher is better."""
        rows = self._rows(X, sample_weight, first=False)
        centres = kernel_ready(self.cluster_centers_)
        frame = None if sparse.issparse(rows.take(np.arange(1)).X) else self._frame

        def inertia(block: Block, labels: Ints) -> float:
            _magnitude(block.X)
            return float(np.sum(block.weight * squared_errors(block.X, centres, labels)))

        return -Assigner(rows, len(centres), frame).reduce(centres, inertia)

    def transform(self, X: Data) -> Floats:
        """The distance from each row to each centre."""
        dtype = np.float32 if sparse.issparse(X) and X.dtype == np.float32 else np.float64
        X = check_features(self, X, keep_sparse="any order", dtype=None, finite=False)
        if sparse.issparse(X):
            magnitude(self, X)
            squares = sparse_rows.squared_distances(X, kernel_ready(self.cluster_centers_))
            return np.sqrt(squares, out=squares).astype(dtype, copy=False)
        panels, k = pack(self.cluster_centers_), len(self.cluster_centers_)
        distances = np.empty((len(X), k), np.float32 if X.dtype == np.float32 else np.float64)

        def measure(rows: slice) -> None:
            part, out = kernel_ready(X[rows]), distances[rows]
            squares = out if out.dtype == np.float64 else np.empty(out.shape)
            magnitude(self, part)
            fill_distances(part, panels, squares)
            np.sqrt(squares, out=out)

        map_blocks(measure, len(X), cached_rows(X.shape[1] + k))
        return distances

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _from_stored(self, fields: dict[str, Any]) -> None:
        centres, labels = fields["cluster_centers_"], fields["labels_"]
        require(centres.size > 0 and np.isfinite(centres).all(), "k-means needs finite centres")
        require(np.all((labels >= 0) & (labels < len(centres))), "a label names no centre")
        super()._from_stored(fields)
        self._frame = _frame_among(centres)


# A blank model gives its name to errors, so that no fitted one travels to the rows.
_magnitude = partial(magnitude, KMeans())


def _frame_among(centres: Floats) -> Frame:
    """Any frame gives the same labels, so this one still serves if a user moves the centres."""
    return frame_of(centres[frame_positions(len(centres))])


def _extremes(block: Block) -> Floats:
    return np.array([_magnitude(block.X), block.weight.max()])


def _fitted(clusters: Clusters, history: History) -> dict[str, Any]:
    return {
        "cluster_centers_": clusters.centres,
        "labels_": clusters.labels().copy(),
        "inertia_": clusters.inertia,
        "n_iter_": len(history.loss),
        "history_": history,
        "_frame": _frame_among(clusters.centres),
    }
