"""What a trained machine does with its support vectors:  f(x) = Σ β_i K(x_i, x) + b."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from plainlearn.core import checks
from plainlearn.core.arrays import (
    Array,
    Data,
    Floats,
    Ints,
    Matrix,
    cached_rows,
    csr_rows,
    kernel_ready,
)
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.estimator import Estimator
from plainlearn.core.stored import require
from plainlearn.core.threads import map_blocks
from plainlearn.svm import voting
from plainlearn.svm.points import Kernel, Points, cheapest_form
from plainlearn.svm.similarity import Landmarks


class SupportVectors(Estimator):
    """The fitted half of ``SVC``, which documents the attributes."""

    stored_form = {
        "classes_": "label[classes]",
        "class_weight_": "float[classes]",
        "support_": "int32[support]",
        "support_vectors_": "float[support, features] | sparse[support, features] | float[0, 0]",
        "n_support_": "int32[classes]",
        "dual_coef_": "float[_, support]",
        "intercept_": "float[pairs]",
        "coef_": "float[pairs, features] | absent",
        "gamma_": "float",
        "n_iter_": "int[pairs]",
        "fit_status_": "int",
        "shape_fit_": "plain",
        "history_": "History",
    }

    _kernel: Kernel  # as it was fitted, whatever becomes of the parameters
    _callable: Any = None  # a user's kernel function, and the training rows that it needs

    def decision_function(self, X: Data) -> Floats:
        """f(x), which is positive for the second of two classes.

        With more classes: each class's votes plus a tie-breaking fraction, or with
        ``decision_function_shape="ovo"`` each pair's f(x), positive for its first class.
        """
        check_is_fitted(self, "classes_")
        if len(self.classes_) == 2:
            return self._score(X, np.ravel)
        if self.decision_function_shape == "ovo":
            return self._score(X, np.asarray)
        return self._score(X, lambda scores: voting.tally(scores, len(self.classes_), True))

    def predict(self, X: Data) -> Array:
        """The class with the most votes."""
        check_is_fitted(self, "classes_")
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

        def winners(scores: Floats) -> Ints:
            if len(self.classes_) == 2:
                return (scores[:, 0] > 0).astype(np.intp)
            return voting.tally(scores, len(self.classes_), self.break_ties).argmax(axis=1)

        return self.classes_[self._score(X, winners)]

    def _score(self, X: Data, finish: Callable[[Floats], Array]) -> Array:
        """``finish`` of every machine's f(x), a tile of rows at a time."""
        if self._callable:
            X = self._call_kernel(X)
        else:
            needs: Any = {"precomputed": False, "linear": "any order"}.get(self._kernel.name, True)
            X = checks.check_features(self, X, keep_sparse=needs)
        sums_of, tile_rows = self._summer(X)

        @np.errstate(over="ignore", invalid="ignore")
        def score(rows: slice) -> Array:
            if not np.isfinite(sums := sums_of(rows)).all():
                raise ValueError("X has values too large for this kernel: the scores overflow.")
            return finish(sums + self.intercept_)

        with one_blas_thread(X.size * len(self.intercept_) * (self._kernel.name == "linear")):
            return np.concatenate(map_blocks(score, X.shape[0], tile_rows))

    def _summer(self, X: Matrix) -> tuple[Callable[[slice], Floats], int]:
        """A function that gives every machine's Σ β K on some rows, and how many it should take."""
        if self._kernel.name == "linear":  # the support vectors add up to one
            w, tile_rows = self.coef_.T, cached_rows(max(len(self.coef_), X.size // X.shape[0]))
            if sparse.issparse(X):
                w = np.ascontiguousarray(w)  # or SciPy would copy it for every tile
                return lambda rows: csr_rows(X, rows) @ w, 4 * tile_rows
            return lambda rows: X[rows] @ w, tile_rows
        origin, is_sparse, landmarks = self._support_as_landmarks()
        points = Points(self._kernel, X, origin, is_sparse)

        def sums(rows: slice) -> Floats:
            tile = landmarks.compare(points, np.arange(rows.start, rows.stop))
            return voting.pair_sums(tile, self.dual_coef_, self.n_support_)

        return sums, landmarks.tile_rows

    def _chosen_kernel(self) -> Kernel:
        name = "precomputed" if callable(self.kernel) else self.kernel
        return Kernel(name, self.gamma_, self.coef0, self.degree)

    def _call_kernel(self, X: Data) -> Floats:
        function, training_rows = self._callable
        matrix = function(X, training_rows)
        matrix = kernel_ready(matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix))
        expected = tuple(A.shape[0] if hasattr(A, "shape") else len(A) for A in (X, training_rows))
        if matrix.shape != expected or not np.isfinite(matrix).all():
            raise ValueError(f"The kernel must return finite numbers, in the shape {expected}.")
        return matrix

    def _support_as_landmarks(self) -> tuple[Any, bool, Landmarks]:
        """The origin, whether rows are held as CSR, and the support vectors; made on first use."""
        kernel = self._kernel
        if kernel not in self._packed:
            X = cheapest_form(self.support_vectors_)
            rows = self.support_ if kernel.name == "precomputed" else np.arange(X.shape[0])
            origin, is_sparse = kernel.origin(X, rows), sparse.issparse(X)
            landmarks = Landmarks(Points(kernel, X, origin, is_sparse), rows)
            self._packed[kernel] = origin, is_sparse, landmarks
        return self._packed[kernel]

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(
            fields | {"_packed": LocalCache(), "shape_fit_": tuple(fields["shape_fit_"])}
        )
        self._kernel = self._chosen_kernel()
        n_classes, n_support = len(self.classes_), len(self.support_)
        require(0 <= self.gamma_ < np.inf, "gamma_ must be finite, and not negative.")
        require(n_classes >= 2, "An SVC has two classes or more.")
        require(len(self.dual_coef_) == n_classes - 1, "dual_coef_ must have a row for each rival.")
        require(
            2 * len(self.intercept_) == n_classes * (n_classes - 1), "Each pair has an intercept."
        )
        counted = self.n_support_.min() >= 0 and self.n_support_.sum() == n_support
        require(counted, "n_support_ must add up to the number of support vectors.")
        require((self.kernel == "linear") == hasattr(self, "coef_"), "Only a linear SVC has coef_.")
        if self.kernel == "precomputed":
            in_range = (self.support_ >= 0) & (self.support_ < self.n_features_in_)
            require(in_range.all(), "support_ must point at training rows.")
        else:
            shape = n_support, self.n_features_in_
            require(self.support_vectors_.shape == shape, "The support vectors are missing.")
        if self.kernel == "linear" and sparse.issparse(self.support_vectors_):
            self.coef_: Floats = np.asfortranarray(self.coef_)  # as ``fit`` leaves it


class LocalCache(dict):
    """A cache that is left behind by pickling: packing suits this CPU's vectors only."""

    def __reduce__(self) -> Any:
        return type(self), ()
