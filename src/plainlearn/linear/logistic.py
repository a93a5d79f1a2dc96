"""Logistic regression: a linear score, read as the log-odds of a class.

With two classes, P(second class) = σ(b + w·x), where σ(z) = 1 / (1 + exp(-z)). With more, each
class has a score, and their softmax gives the probabilities. The fit minimises

    Σ weight · -log P(the row's own class)  +  1/C · (l1_ratio Σ|w| + (1 - l1_ratio) ½ Σw²)

The cost is convex, so it has one bottom. Newton's method reaches it in a few passes over the rows,
whatever the units of the columns. To follow a fit, read ``core/newton.py``, which solves two
classes on a table of ordinary size. A softmax, an L1 penalty, and rows that are many or come in
chunks take the variations in ``core/quasi_newton/``. Wide data is first narrowed (``subspace.py``).

Source: Cox, "The regression analysis of binary sequences" (1958).
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import Array, Data, Floats
from plainlearn.core.estimator import (
    CLASS_WEIGHT,
    INFINITY,
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    fitting,
    one_of,
    real,
    whole,
)
from plainlearn.core.linear_classifier import LinearClassifier
from plainlearn.core.losses import log_loss, log_loss_bend, softmax_loss
from plainlearn.core.moments import measure
from plainlearn.core.newton import Contest, Round, is_plain, newton, until_optimal
from plainlearn.core.objective import CostInTheOpen, Objective, one_vs_all, positive_classes
from plainlearn.core.probabilities import log_softmax, probabilities
from plainlearn.core.quasi_newton.search import Search
from plainlearn.core.quasi_newton.working_set import by_working_sets, is_mostly_idle
from plainlearn.core.rows import Rows
from plainlearn.core.subspace import Space, smallest_space
from plainlearn.linear.likelihood import examine
from plainlearn.linear.summary import Summary

SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class LogisticRegression(CostInTheOpen, LinearClassifier):
    """A linear classifier that gives probabilities. Its columns need no scaling.

    Parameters
    ----------
    C : float, default 1.0
        The inverse of the penalty's strength λ. ``np.inf`` means no penalty, and allows
        ``summary``.
    l1_ratio : float, default 0.0
        The share of the penalty that is L1, which sets some weights to exactly zero.
    tol : float, default 1e-4
        Stop when a step would lower the cost by less than ``tol**2`` of itself.
    fit_intercept : bool, default True
        The intercept is never penalised.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    max_iter : int, default 100
        The most rounds: each is one Newton step or, on large problems, several cheaper ones.
    warm_start : bool, default False
        Start from the last fit's coefficients.
    n_jobs : int, optional
        The most threads to use; all cores by default.
    solver, dual, intercept_scaling, random_state, verbose
        Accepted for scikit-learn's sake. Every route leads to the same optimum.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)
    likelihood_ : Likelihood or None
        What ``summary`` needs; None under a penalty.
    history_ : History
        The cost (as in ``cost_and_gradient``) and the parameters after each round.

    Examples
    --------
    >>> hours = [[1], [2], [3], [4], [5], [6]]
    >>> model = LogisticRegression().fit(hours, ["fail", "fail", "pass", "fail", "pass", "pass"])
    >>> model.predict([[1.5], [5.5]])
    array(['fail', 'pass'], dtype='<U4')
    >>> model.predict_proba([[3.5]]).round(2)
    array([[0.5, 0.5]])
    """

    fits_in_chunks = True
    _parameter_constraints = {
        "C": [POSITIVE, INFINITY],
        "l1_ratio": [real(0, 1, "both")],
        "dual": ["boolean"],
        "tol": [NOT_NEGATIVE],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [POSITIVE],
        "class_weight": CLASS_WEIGHT,
        "random_state": ["random_state"],
        "solver": [one_of(*SOLVERS)],
        "max_iter": [whole(0)],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "n_jobs": N_JOBS,
    }
    stored_form = LinearClassifier.stored_form | {
        "n_iter_": "int[1]",
        "likelihood_": "Likelihood | none",
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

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
        """Find the most likely parameters. ``X_val`` and ``y_val`` are only for ``history_``."""
        rows = self._labelled_rows(X, y, sample_weight, finite=False)
        held_out = self._validation_rows(X_val, y_val, target="labels", classes=self.classes_)
        self._require_weighted_classes(rows, sample_weight)
        moments = measure(self, rows)
        objective = self._objective(rows).centred(moments)
        space = smallest_space(objective, moments)

        theta, start, is_optimal = objective.zeros(), None, False
        if self.warm_start and hasattr(self, "coef_"):
            theta = objective.from_user(self._resumed(theta.shape))
            # A start that is worse than guessing, as after a change of units, only leads astray.
            if objective.at(theta).cost <= moments.weight * np.log(len(self.classes_)):
                start = space.enter(theta)
        with self._training(X, y, self.max_iter) as training:
            record = self._recorder(training, objective, moments.weight, held_out)
            for reached in space.follow(until_optimal(self._rounds(space, start), self.max_iter)):
                theta, is_optimal = reached.theta, reached.is_optimal
                if record(theta, reached.cost) or is_optimal:
                    break
            else:
                self._warn_stopped_short()
            self.__dict__.update(self._attributes(objective.to_user(theta)))
            self.n_iter_ = np.array([len(training.history.loss)])
        self.likelihood_ = examine(objective, theta) if np.inf == self.C and is_optimal else None
        return self

    def _rounds(self, space: Space, start: Floats | None) -> Iterator[Round]:
        """The plain method where it suits. Otherwise, or if it crawls, its variations."""
        objective: Any = space.objective
        if objective.n_outputs == 1 and is_plain(objective):
            contest = Contest(side=2.0 * objective.rows.y - 1)
            start = yield from newton(objective, space.moments, contest, start, self.tol)
        elif objective.n_outputs > 1 and is_mostly_idle(objective):
            yield from by_working_sets(space, start, self.tol)
        yield from Search(objective, log_loss_bend, space.moments, self.tol).rounds(start)

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class, in the order of ``classes_``."""
        return probabilities(self._scores(X))

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of ``predict_proba``, exact even where that rounds to 0."""
        scores = self._scores(X)
        if scores.ndim == 1:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        return log_softmax(scores)

    def summary(self, level: float = 0.95) -> Summary:
        """Standard errors, intervals and p-values of a fit with ``C=np.inf``.

        With more than two classes, each is compared with the first. Weight k counts as k rows.
        """
        check_is_fitted(self)
        if self.likelihood_ is None:
            raise ValueError(
                "summary() needs a converged fit with no penalty, since a penalty biases the "
                "coefficients. Fit with C=np.inf."
            )
        return self.likelihood_.summary(self, self._theta(), level)

    def _objective(self, rows: Rows) -> Objective:
        positives = positive_classes(len(rows.classes))
        loss = softmax_loss if len(positives) > 1 else partial(one_vs_all, log_loss, positives)
        l2, l1 = (1 - self.l1_ratio) / self.C, self.l1_ratio / self.C
        return Objective(rows, loss, len(positives), self._all_free(rows), l2, l1)

    def _objective_on(self, X: Data, y: Data) -> Objective:
        return self._objective(self._rows_to_score(X, y))

    def _attributes(self, theta: Floats) -> dict[str, Array]:
        if len(theta) > 1:  # a softmax ignores what the intercepts share
            theta = np.column_stack([theta[:, 0] - theta[:, 0].mean(), theta[:, 1:]])
        return super()._attributes(theta)
