"""Gradient descent: feel the slope of the cost, step down it, and repeat.

For m rows with scores z = b + w·x, a loss L and a penalty λ:

    J(b, w) = 1/m · Σ L(z, y)  +  λ/2m · Σ w²
    θ ← θ - rate · ∇J(θ)            for θ = (b, w), starting from zero

Batch descent takes the gradient from all rows, mini-batch descent from a few, and stochastic
descent from one. An epoch is one visit to every row. The loss decides what is learnt: squared
error gives linear regression, the log loss logistic regression, and the hinge a linear SVM.

The loop is in ``descent_loop.py``, the step itself in ``epochs.py`` and ``batches.py``, and the
choice of a rate in ``automatic_rate.py``.

Sources: Cauchy (1847); Robbins and Monro, "A stochastic approximation method" (1951).
"""

from functools import partial
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from plainlearn.core.arrays import Data, Floats
from plainlearn.core.estimator import CLASS_WEIGHT, fitting, one_of
from plainlearn.core.linear_classifier import LinearClassifier
from plainlearn.core.objective import CostInTheOpen, Objective, one_vs_all, positive_classes
from plainlearn.core.probabilities import one_vs_all_probabilities
from plainlearn.core.rows import Rows, training_rows
from plainlearn.linear.descent_loop import Descent
from plainlearn.linear.descent_plan import CLASS_LOSSES, REGRESSION_LOSS, LossKind, Plan
from plainlearn.linear.objective import SquaredCost


class GDRegressor(SquaredCost, RegressorMixin, Descent):
    """Linear regression by gradient descent.

    Parameters
    ----------
    learning_rate : float or "auto", default "auto"
        A number gives exactly the textbook update, from zero. "auto" steps as if the columns were
        standardised, at a rate that is safe for them; on the full batch it adds momentum. Unless
        ``tol`` is None, small batches give way to the full batch once they gain little.
    decay : float, default 0.0
        Step t, counted from 0, uses ``learning_rate / (1 + decay * t)``.
    batch_size : int, optional
        The rows in each step: 1 is stochastic descent. By default, all of them.
    alpha : float, default 0.0
        The λ of the penalty λ/2m · Σw², as in ``Ridge``. In ``partial_fit``, m counts the rows of
        that call.
    fit_intercept : bool, default True
    max_iter : int, default 1000
        The most epochs.
    tol : float, None or "auto", default "auto"
        Stop once the standardised gradient is below ``tol`` relative to the cost; with small
        batches, once five epochs change the cost by less than ``tol`` of itself. It never alters
        a step. "auto" is 1e-6, but lets a numeric ``learning_rate`` run all its epochs. A fit
        that ends short of ``tol`` warns. None runs every epoch, and never warns.
    shuffle : bool, default True
        Whether small batches visit the rows in a new random order each epoch.
    random_state : int or RandomState, optional

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_, n_steps_ : int
        The epochs, and the updates, so far.
    learning_rate_ : float
        The latest rate, before ``decay``. For "auto", it applies to standardised columns.
    history_ : History
        The cost after each epoch, and the path of (intercept, weights) from the start.
    baseline_cost_ : float
        The cost of scoring every row 0, against which divergence is judged.
    n_samples_seen_, weight_seen_, mean_, var_
        The count, total weight, column means and variances of the rows so far.

    Examples
    --------
    >>> X, y = [[150], [160], [170], [180]], [452, 482, 512, 542]
    >>> GDRegressor().fit(X, y).predict([[200]]).round(3)
    array([602.])
    >>> GDRegressor(learning_rate=0.01).fit(X, y)
    Traceback (most recent call last):
    ValueError: GDRegressor diverged: ... learning_rate=3.7e-05 is safe on this data. ...
    """

    _auto_tol = 1e-6
    stored_form = {"coef_": "float[features]", "intercept_": "float"} | Descent._progress_form

    def __init__(
        self,
        *,
        learning_rate: float | str = "auto",
        decay: float = 0.0,
        batch_size: int | None = None,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | str | None = "auto",
        shuffle: bool = True,
        random_state: Any = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.decay = decay
        self.batch_size = batch_size
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.random_state = random_state

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
    ) -> Self:
        """Descend from the start. ``X_val`` and ``y_val`` are only for ``history_``."""
        rows = self._rows(X, y, sample_weight, first=True)
        return self._fit(rows, self._validation_rows(X_val, y_val, target="number"), X, y)

    @fitting
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Take one epoch on these rows, from wherever the model is."""
        first = not hasattr(self, "coef_")
        return self._partial_fit(self._rows(X, y, sample_weight, first), first, X, y)

    def predict(self, X: Data) -> Floats:
        """b + w·x"""
        return self._scores(X)

    def _rows(self, X: Data, y: Data, sample_weight: Data, first: bool) -> Rows:
        options: Any = {"keep_sparse": True, "many_passes": True, "finite": False}
        return training_rows(self, X, y, sample_weight, target="number", first=first, **options)

    def _loss(self) -> LossKind:
        return REGRESSION_LOSS

    def _start(self, plan: Plan, first: bool) -> Floats:
        theta = super()._start(plan, first)
        if first and self.learning_rate == "auto" and self.fit_intercept:
            theta[0, 0] = plan.objective.rows.reduce(lambda b: b.weight @ b.y) / plan.weight
        return theta

    def _attributes(self, theta: Floats) -> dict[str, Any]:
        return {"intercept_": float(theta[0, 0]), "coef_": theta[0, 1:].copy()}


class GDClassifier(CostInTheOpen, LinearClassifier, Descent):
    """Logistic regression or a linear SVM, by gradient descent.

    With more than two classes, each is told apart from all the others.

    Parameters
    ----------
    loss : {"log_loss", "hinge", "squared_hinge", "squared_error"}, default "log_loss"
        Only the log loss gives probabilities. The squared error aims at scores of -1 and 1.
        The automatic rate rounds the hinge's corner off, less and less, and ends near the least
        cost, to about half a percent. ``LinearSVC`` finds that cost itself, and sooner.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    learning_rate, decay, batch_size, alpha, fit_intercept, max_iter, tol, shuffle, random_state
        As in ``GDRegressor``, except that ``tol="auto"`` is 1e-4. ``alpha`` is ``1 / C``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_, n_steps_, learning_rate_, history_
        As in ``GDRegressor``, like its other attributes.

    Examples
    --------
    >>> model = GDClassifier(learning_rate=0.5, max_iter=1, tol=None).fit([[-1], [3]], [0, 1])
    >>> model.coef_  # 0 - 0.5 · mean(½ · -1, -½ · 3)
    array([[0.5]])
    """

    _auto_tol = 1e-4
    _parameter_constraints = Descent._parameter_constraints | {
        "loss": [one_of(*CLASS_LOSSES)],
        "class_weight": CLASS_WEIGHT,
    }
    stored_form = LinearClassifier.stored_form | Descent._progress_form

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float | str = "auto",
        decay: float = 0.0,
        batch_size: int | None = None,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        max_iter: int = 1000,
        tol: float | str | None = "auto",
        shuffle: bool = True,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.decay = decay
        self.batch_size = batch_size
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.random_state = random_state

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
    ) -> Self:
        """Descend from the start. ``X_val`` and ``y_val`` are only for ``history_``."""
        rows = self._labelled_rows(X, y, sample_weight, finite=False)
        held_out = self._validation_rows(X_val, y_val, target="labels", classes=self.classes_)
        return self._fit(rows, held_out, X, y)

    @fitting
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Take one epoch on these rows. The first call must list all ``classes``."""
        first = not hasattr(self, "coef_")
        return self._partial_fit(self._next_rows(X, y, sample_weight, classes), first, X, y)

    @available_if(lambda self: self.loss == "log_loss")
    def predict_proba(self, X: Data) -> Floats:
        """Each class's σ(score), scaled so that a row's probabilities add up to 1."""
        return one_vs_all_probabilities(self._scores(X))

    def _loss(self) -> LossKind:
        return CLASS_LOSSES[self.loss]

    def _objective(self, rows: Rows) -> Objective:
        positives = positive_classes(len(rows.classes))
        loss = partial(one_vs_all, self._loss().function, positives)
        return Objective(rows, loss, len(positives), self._all_free(rows), self.alpha)

    def _objective_on(self, X: Data, y: Data) -> Objective:
        return self._objective(self._rows_to_score(X, y))
