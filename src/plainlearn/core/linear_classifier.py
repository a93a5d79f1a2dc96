"""What the linear classifiers share: scores, the class they point to, and the stored form.

Two classes take one score, b + w·x, whose sign picks the class. More classes take one score each,
and the highest wins.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.affine import affine
from plainlearn.core.arrays import Array, Data, Floats
from plainlearn.core.checks import check_features, class_factors
from plainlearn.core.estimator import Estimator
from plainlearn.core.history import Iterative, Training
from plainlearn.core.objective import Objective, positive_classes
from plainlearn.core.outputs import require_finite_answer
from plainlearn.core.probabilities import best_classes
from plainlearn.core.rows import Rows, training_rows
from plainlearn.core.stored import require


class LinearModel(Iterative, Estimator):
    """A model that improves θ = (b, w) step by step, and keeps it as intercept_ and coef_."""

    coef_: Any
    intercept_: Any
    fit_intercept: bool
    max_iter: int

    def _theta(self) -> Floats:
        """The fitted parameters, one row for each output, in a new array."""
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else np.atleast_2d(self.coef_)
        return np.column_stack([np.broadcast_to(self.intercept_, len(coef)), coef]).astype(float)

    def _attributes(self, theta: Floats) -> dict[str, Any]:
        return {"intercept_": theta[:, 0].copy(), "coef_": theta[:, 1:].copy()}

    def _flat(self, theta: Floats) -> Floats:
        """θ as ``cost_and_gradient`` takes it."""
        return (theta if self.fit_intercept else theta[:, 1:]).ravel()

    def _resumed(self, shape: tuple[int, ...]) -> Floats:
        """The fitted parameters, to go on from."""
        theta = self._theta()
        if theta.shape != shape:
            raise ValueError(
                "warm_start needs as many columns and classes as the last fit had: its coef_ has "
                f"shape {self.coef_.shape}, and this data needs {(shape[0], shape[1] - 1)}."
            )
        theta[:, 0] *= self.fit_intercept
        return theta

    def _scores(self, X: Data) -> Floats:
        """b + w·x, as a vector if there is one output."""
        X = check_features(self, X, keep_sparse="any format", dtype=None, finite=False)
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else np.atleast_2d(self.coef_)
        scores = affine(X, coef[0] if len(coef) == 1 else coef.T, self.intercept_)
        return require_finite_answer(self, X, scores)

    def _validation_rows(self, X_val: Data, y_val: Data, **options: Any) -> Rows | None:
        if X_val is None and y_val is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("X_val and y_val go together: pass both, or neither.")
        return training_rows(self, X_val, y_val, first=False, keep_sparse=True, **options)

    def _recorder(
        self, training: Training, objective: Objective, weight: float, held_out: Rows | None
    ) -> Callable[[Floats, float], bool]:
        """A function that adds θ and its cost to the history, and says whether to stop."""

        def record(theta: Floats, cost: float) -> bool:
            validation_loss = None
            if held_out is not None:
                validation_loss = replace(objective, rows=held_out).loss_at(theta) / held_out.n_rows
            theta = objective.to_user(theta)
            return training.step(
                cost / weight,
                validation_loss=validation_loss,
                parameters=self._flat(theta),
                fitted=lambda: self._attributes(theta),
            )

        return record

    def _warn_stopped_short(self, advice: str = "Raise max_iter.") -> None:
        message = f"{type(self).__name__} had not converged after max_iter={self.max_iter}."
        warnings.warn(f"{message} {advice}", ConvergenceWarning, stacklevel=4)


class LinearClassifier(ClassifierMixin, LinearModel):
    """A classifier whose boundaries are flat."""

    classes_: Array
    stored_form = {
        "classes_": "label[classes]",
        "coef_": "float[outputs, features] | sparse[outputs, features]",
        "intercept_": "float[outputs]",
        "n_iter_": "int",
        "history_": "History",
    }

    def decision_function(self, X: Data) -> Floats:
        """The score of each class; for two classes, one score that favours ``classes_[1]``."""
        return self._scores(X)

    def predict(self, X: Data) -> Array:
        """The class with the highest score."""
        scores = self._scores(X)
        return best_classes(self.classes_, scores)

    def sparsify(self) -> Self:
        """Hold ``coef_`` as a sparse matrix, which is smaller if most weights are zero."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold ``coef_`` as an ordinary array again."""
        check_is_fitted(self)
        self.coef_ = self._theta()[:, 1:].copy()
        return self

    def _labelled_rows(self, X: Data, y: Data, sample_weight: Data = None, **options: Any) -> Rows:
        """Check the arguments of ``fit``, apply ``class_weight`` and note the classes."""
        usual = {"class_weight": getattr(self, "class_weight", None), "keep_sparse": True}
        rows = training_rows(
            self, X, y, sample_weight, target="labels", many_passes=True, **(usual | options)
        )
        if len(rows.classes) < 2:
            raise ValueError(
                f"{type(self).__name__} needs at least 2 classes to tell apart, but y has "
                f"only one class: {rows.classes.tolist()[0]!r}."
            )
        self.classes_ = rows.classes
        return rows

    def _contest_factors(self, rows: Rows) -> Floats:
        """For each output, what ``class_weight`` multiplies the rows of each class by.

        Where one class faces several, only its own rows are reweighted, as in scikit-learn.
        """
        n_classes, class_weight = len(rows.classes), getattr(self, "class_weight", None)
        totals = np.ones(n_classes) if class_weight is None else class_totals(rows)
        factors = class_factors(class_weight, rows.classes, totals)
        return factors[None] if n_classes == 2 else np.where(np.eye(n_classes), factors, 1.0)

    def _next_rows(
        self, X: Data, y: Data, sample_weight: Data, classes: Data, **options: Any
    ) -> Rows:
        """Check the arguments of ``partial_fit``."""
        first = not hasattr(self, "coef_")
        if getattr(self, "class_weight", None) == "balanced":
            raise ValueError(
                "partial_fit cannot see all rows to balance them; give class_weight a dict."
            )
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if not (first or classes is None or np.array_equal(np.unique(classes), self.classes_)):
            raise ValueError(f"classes={classes} differs from the first call's, {self.classes_}.")
        classes = classes if first else self.classes_
        return self._labelled_rows(X, y, sample_weight, classes=classes, first=first, **options)

    def _require_weighted_classes(self, rows: Rows, sample_weight: Data) -> None:
        is_weighted = sample_weight is not None or getattr(self, "class_weight", None) is not None
        if is_weighted and np.count_nonzero(class_totals(rows)) < 2:
            raise ValueError(
                f"{type(self).__name__} needs at least 2 classes to tell apart, but the weights "
                "leave only one class."
            )

    def _rows_to_score(self, X: Data, y: Data, **options: Any) -> Rows:
        """Rows for ``cost_and_gradient``, which may be too few to show every class."""
        seen = set(np.unique(y).tolist())
        known = getattr(self, "classes_", np.array([0, 1])).tolist()
        return self._labelled_rows(X, y, classes=known if seen <= set(known) else None, **options)

    def _from_stored(self, fields: dict[str, Any]) -> None:
        n_classes = len(fields["classes_"])
        n_outputs = len(positive_classes(n_classes))
        require(n_classes > 1 and len(fields["intercept_"]) == n_outputs, "coef_ misses a class")
        super()._from_stored(fields)


def class_totals(rows: Rows) -> Floats:
    """The total weight of each class."""
    n_classes = len(rows.classes)
    return rows.reduce(lambda block: np.bincount(block.y, block.weight, n_classes), np.add, 1 << 20)
