"""The perceptron: learn from mistakes alone.

Give each row a side t, 1 or -1. Visit the rows in turn, and whenever t · (b + w·x) ≤ 0, nudge the
boundary towards getting that row right:

    w ← w + rate · t · x        b ← b + rate · t

If a line can separate the classes with margin γ, and no row is longer than R, this makes at most
(R/γ)² mistakes. So an epoch without one must come, and the fit runs until it does. If no line
can, the perceptron never settles. The loop over the rows is in ``perceptron_rule.py``.

Sources: Rosenblatt, "The perceptron" (1958); Novikoff, "On convergence proofs on perceptrons"
(1962).
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_array

from plainlearn.core.affine import affine
from plainlearn.core.arrays import Data, Floats, Ints
from plainlearn.core.estimator import (
    CLASS_WEIGHT,
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    fitting,
    one_of,
    real,
    whole,
)
from plainlearn.core.linear_classifier import LinearClassifier
from plainlearn.core.objective import positive_classes
from plainlearn.core.rows import MemoryRows, Rows
from plainlearn.linear.batches import shuffle_seed
from plainlearn.linear.perceptron_rule import Lessons, Rule, intercept_share

# Class weights differ by contest, so they wait; and products need no sorted columns.
_INTAKE = {"class_weight": None, "keep_sparse": "any order"}


class Perceptron(LinearClassifier):
    """The first learning machine. With more than two classes, each is told from all the others.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}, optional
        Shrinks the weights by ``eta0 * alpha`` for every row visited.
    alpha : float, default 0.0001
    l1_ratio : float, default 0.15
        The share of an "elasticnet" penalty that is L1.
    fit_intercept : bool, default True
        On 200 columns or more that are nearly all zeros, such as words, b is damped: its rate is
        multiplied by the typical product of two rows, kept between 0.01 and 1.
    max_iter : int, default 1000
        The most epochs.
    tol : float, optional
        If given, also give up after ``n_iter_no_change`` epochs that fail to lower the mean
        shortfall, max(0, -t · score), by ``tol``.
    shuffle : bool, default True
        Visit the rows in a new random order each epoch.
    eta0 : float, default 1.0
        The learning rate. Without a penalty it only scales the weights.
    early_stopping : bool, default False
        Hold out ``validation_fraction`` of the rows, and give up after ``n_iter_no_change``
        epochs that do not classify them better.
    validation_fraction : float, default 0.1
    n_iter_no_change : int, default 5
    class_weight : dict or "balanced", optional
        Multiplies the rate for each class's rows; with more classes, in its own contest only.
    warm_start : bool, default False
        Start from the last fit's coefficients.
    n_jobs : int, optional
        The most threads to share the classes among; all cores by default.
    random_state : int or RandomState, default 0
    verbose : int
        Accepted for scikit-learn's sake; ``history_`` and callbacks show progress.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        One more than the number of rows visited.
    history_ : History
        The share of visits that were mistakes, and the parameters, for each epoch.

    Examples
    --------
    >>> X, both = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> model = Perceptron().fit(X, both)
    >>> model.predict(X), model.history_.loss[-1]
    (array([0, 0, 0, 1]), 0.0)
    """

    _parameter_constraints = {
        "penalty": [None, one_of("l2", "l1", "elasticnet")],
        "alpha": [NOT_NEGATIVE],
        "l1_ratio": [real(0, 1, "both")],
        "fit_intercept": ["boolean"],
        "max_iter": [whole(1)],
        "tol": [None, NOT_NEGATIVE],
        "shuffle": ["boolean"],
        "verbose": ["verbose"],
        "eta0": [POSITIVE],
        "n_jobs": N_JOBS,
        "random_state": ["random_state"],
        "early_stopping": ["boolean"],
        "validation_fraction": [real(0, 1, "neither")],
        "n_iter_no_change": [whole(1)],
        "class_weight": CLASS_WEIGHT,
        "warm_start": ["boolean"],
    }
    stored_form = LinearClassifier.stored_form | {"t_": "float"}

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = None,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        coef_init: Data = None,
        intercept_init: Data = None,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
    ) -> Self:
        """Correct mistakes until an epoch has none. ``X_val`` also serves ``early_stopping``."""
        rows = self._labelled_rows(X, y, sample_weight, **_INTAKE)
        held_out = self._validation_rows(X_val, y_val, target="labels", classes=self.classes_)
        if self.early_stopping and held_out is None:
            rows, held_out = _hold_out(rows, self.validation_fraction, self.random_state)
        theta = self._start(rows, self.warm_start, coef_init, intercept_init)
        self.t_ = 1.0
        if not self._train(self._lessons(rows, theta), held_out, self.max_iter, X, y):
            self._warn_stopped_short(
                "It still makes mistakes, and always will unless a line separates the classes. "
                "Scale the columns, raise max_iter, or use LogisticRegression or LinearSVC."
            )
        return self

    @fitting
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Take one epoch on these rows. The first call must list all ``classes``."""
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        rows = self._next_rows(X, y, sample_weight, classes, **_INTAKE)
        self.t_ = getattr(self, "t_", 1.0)
        self._train(self._lessons(rows, self._start(rows, True)), None, 1, X, y)
        return self

    def _start(self, rows: Rows, resume: bool, coef: Data = None, intercept: Data = None) -> Floats:
        theta = np.zeros((len(positive_classes(len(self.classes_))), 1 + rows.n_features))
        if resume and hasattr(self, "coef_"):
            theta = self._resumed(theta.shape)
        for name, given, part in (
            ("coef", coef, theta[:, 1:]),
            ("intercept", intercept, theta[:, 0]),
        ):
            if given is not None:
                if np.size(given) != part.size:
                    raise ValueError(f"{name}_init must have shape {part.shape} for this data.")
                part[:] = check_array(np.reshape(given, part.shape), ensure_2d=False)
        return theta

    def _lessons(self, rows: Any, theta: Floats) -> Lessons:
        is_own = positive_classes(len(self.classes_))[:, None] == np.arange(len(self.classes_))
        nudges = np.where(is_own, self.eta0, -self.eta0) * self._contest_factors(rows)
        strength = 0.0 if self.penalty is None else float(self.eta0 * self.alpha)
        l1 = strength * {"l1": 1.0, "elasticnet": self.l1_ratio}.get(str(self.penalty), 0.0)
        keep = max(0.0, 1 - (strength - l1))
        share = intercept_share(rows) if self.fit_intercept else 0.0
        rules = [Rule(own, share, keep, float(l1)) for own in nudges]
        seed = shuffle_seed(self.random_state, int(self.t_)) if self.shuffle else None
        return Lessons(rows, rules, theta, seed)

    def _train(self, lessons: Lessons, held_out: Any, n_epochs: int, X: Data, y: Data) -> bool:
        """Run epochs, and say whether they ended before they ran out."""
        theta, first = lessons.theta, self.t_ == 1
        patience = _Patience(len(theta), self.tol or 0.0, self.n_iter_no_change)
        learning = np.arange(len(theta))  # the outputs that still have something to learn
        with self._training(X, y, n_epochs, resume=not first) as training:
            if first:
                training.history.keep(self._flat(theta))
            for self.n_iter_ in range(1, n_epochs + 1):
                mistakes, shortfall = lessons.epoch(learning)
                self.t_ += len(lessons.order)
                errors: Any = None if held_out is None else _error_shares(theta, held_out)
                goes_on = mistakes > 0
                if self.early_stopping or self.tol is not None:
                    watched = errors[learning] if self.early_stopping else shortfall
                    goes_on &= patience.remains(learning, watched)
                learning = learning[goes_on]
                is_cancelled = training.step(
                    mistakes.sum() / len(theta),
                    validation_loss=None if errors is None else errors.mean(),
                    parameters=self._flat(theta),
                    fitted=lambda: self._attributes(theta),
                )
                if is_cancelled or not len(learning):
                    break
            self.__dict__.update(self._attributes(theta))
        return is_cancelled or not len(learning)


def _hold_out(rows: Any, share: float, random: Any) -> tuple[Rows, Rows]:
    """The rows with a share of each class given no weight, and that share."""
    from sklearn.model_selection import train_test_split  # slow to import, and seldom needed

    positions = np.arange(rows.n_rows)
    _, held = train_test_split(positions, test_size=share, stratify=rows.y, random_state=random)
    kept = replace(rows, weight=rows.weight * ~np.isin(positions, held))
    return kept, MemoryRows(rows.X[held], rows.y[held], rows.weight[held], rows.classes)


def _error_shares(theta: Floats, rows: MemoryRows) -> Floats:
    """The share of the rows that each output puts on the wrong side."""
    is_positive = rows.y[:, None] == positive_classes(len(rows.classes))
    is_wrong = (affine(rows.X, theta[:, 1:].T, theta[:, 0]) > 0) != is_positive
    return rows.weight @ is_wrong / (rows.weight.sum() or 1)


class _Patience:
    """Counts, for each output, the epochs since it last beat its best by ``tol``."""

    def __init__(self, n_outputs: int, tol: float, limit: int) -> None:
        self.best, self.waited = np.full(n_outputs, np.inf), np.zeros(n_outputs, int)
        self.tol, self.limit = tol, limit

    def remains(self, outputs: Ints, loss: Floats) -> Any:
        is_better = loss < self.best[outputs] - self.tol
        self.waited[outputs] = np.where(is_better, 0, self.waited[outputs] + 1)
        self.best[outputs] = np.minimum(self.best[outputs], loss)
        return self.waited[outputs] < self.limit
