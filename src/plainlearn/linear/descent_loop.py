"""The loop that ``GDRegressor`` and ``GDClassifier`` share: plan, take epochs, watch the cost."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Data, Floats
from plainlearn.core.estimator import NOT_NEGATIVE, POSITIVE, one_of, whole
from plainlearn.core.linear_classifier import LinearModel
from plainlearn.core.moments import Moments, measure
from plainlearn.core.objective import Objective
from plainlearn.core.rows import MemoryRows, Rows
from plainlearn.linear.automatic_rate import automatic
from plainlearn.linear.batches import shuffle_seed
from plainlearn.linear.descent_plan import LossKind, Plan
from plainlearn.linear.epochs import Standardised, Textbook


class Descent(LinearModel):
    """A linear model fitted by gradient descent. A subclass names the loss."""

    learning_rate: Any
    decay: float
    batch_size: int | None
    alpha: float
    tol: Any
    shuffle: bool
    random_state: Any
    weight_seen_: float
    mean_: Floats
    var_: Floats

    _auto_tol: ClassVar[float]
    _parameter_constraints = {
        "learning_rate": [POSITIVE, one_of("auto")],
        "decay": [NOT_NEGATIVE],
        "batch_size": [None, whole(1)],
        "alpha": [NOT_NEGATIVE],
        "fit_intercept": ["boolean"],
        "max_iter": [whole(1)],
        "tol": [None, NOT_NEGATIVE, one_of("auto")],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
    }
    _progress_form = {
        "n_iter_": "int",
        "n_steps_": "int",
        "learning_rate_": "float",
        "baseline_cost_": "float",
        "n_samples_seen_": "int",
        "weight_seen_": "float",
        "mean_": "float[features]",
        "var_": "float[features]",
        "history_": "History",
    }

    @property
    def fits_in_chunks(self) -> bool:  # type: ignore[override]
        """Only full-batch descent is a sum over the rows."""
        return self.batch_size is None

    def _fit(self, rows: Rows, held_out: Rows | None, X: Data, y: Data) -> Self:
        plan = self._plan(rows, first=True)
        point = plan.at(self._start(plan, first=True))
        if self.learning_rate != "auto":
            descent = Textbook(plan, float(self.learning_rate), 0)
        else:
            descent = automatic(plan, 0)
        tol = self._auto_tol if self.tol == "auto" else self.tol
        may_stop = tol and (self.tol != "auto" or self.learning_rate == "auto")

        with self._training(X, y, self.max_iter) as training:
            record = self._recorder(training, plan.objective, plan.weight, held_out)
            training.history.keep(self._flat(plan.objective.to_user(point.theta)))
            for epoch in range(1, self.max_iter + 1):
                point = descent.epoch(point)
                self._require_bounded(descent, is_last=epoch == self.max_iter, is_whole=True)
                if record(point.theta, point.cost):
                    break
                if may_stop and descent.has_settled(point, tol):
                    if (successor := descent.successor()) is None:
                        break
                    descent, point = successor, successor.plan.at(point.theta)
            else:
                if tol and descent.is_unfinished(point, tol):
                    self._warn_stopped_short(self._advice())
            self._keep(descent, point.theta)
        return self

    def _partial_fit(self, rows: Rows, first: bool, X: Data, y: Data) -> Self:
        if isinstance(rows, MemoryRows) and rows.n_rows == 1 and sparse.issparse(rows.X):
            rows = replace(rows, X=rows.X.toarray())  # no longer than the weights, and quicker
        plan = self._plan(rows, first)
        point = plan.at(self._start(plan, first))
        if self.learning_rate != "auto":
            descent = Textbook(plan, float(self.learning_rate), self.n_steps_)
        else:  # the more has been seen, the less a few new rows should move the model
            news = 20 * max(rows.n_rows, 1 + rows.n_features) / self.n_samples_seen_
            descent = Standardised(plan, min(1.0, np.sqrt(news)), self.n_steps_)

        with self._training(X, y, 1, resume=not first) as training:
            if first:
                training.history.keep(self._flat(plan.objective.to_user(point.theta)))
            point = descent.epoch(point)
            self._require_bounded(descent, is_last=True, is_whole=False)
            self._recorder(training, plan.objective, plan.weight, None)(point.theta, point.cost)
            self._keep(descent, point.theta)
        return self

    def _plan(self, rows: Rows, first: bool) -> Plan:
        """Add these rows to the moments of all that were seen, and state the problem."""
        moments = measure(self, rows)
        if first:
            self.n_iter_, self.n_steps_, self.n_samples_seen_, self.baseline_cost_ = 0, 0, 0, 0.0
        else:
            moments += Moments(self.weight_seen_, self.mean_, self.var_ * self.weight_seen_)
        self.weight_seen_, self.mean_ = float(moments.weight), moments.mean
        self.var_, self.n_samples_seen_ = moments.variance, self.n_samples_seen_ + rows.n_rows
        # Rows count by how they weigh against all that were seen, even if they come one by one.
        weight = self.weight_seen_ * (rows.n_rows / self.n_samples_seen_)

        objective = self._objective(rows)
        baseline = objective.loss_at(objective.zeros()) / weight
        if not np.isfinite(baseline):
            raise ValueError(
                "The values in y are too large to square in float64. Change their unit."
            )
        self.baseline_cost_ = max(self.baseline_cost_, baseline)
        if self.learning_rate == "auto":
            objective = objective.centred(moments)
        batch_size = self._batch_size(rows)
        is_shuffled = self.shuffle and batch_size is not None
        seed = shuffle_seed(self.random_state, self.n_steps_) if is_shuffled else None
        return Plan(objective, self._loss(), moments, weight, batch_size, float(self.decay), seed)

    def _batch_size(self, rows: Rows) -> int | None:
        if self.batch_size is None or self.batch_size >= rows.n_rows:
            return None
        return int(self.batch_size)

    def _start(self, plan: Plan, first: bool) -> Floats:
        zeros = plan.objective.zeros()
        return zeros if first else plan.objective.from_user(self._resumed(zeros.shape))

    def _require_bounded(self, descent: Textbook, is_last: bool, is_whole: bool) -> None:
        if descent.has_diverged(self.baseline_cost_ * descent.plan.weight, is_last, is_whole):
            raise ValueError(
                f"{type(self).__name__} diverged: with learning_rate={self.learning_rate} the cost "
                f"grows without bound. learning_rate={descent.safe_rate():.2g} is safe on this "
                'data. Scaled columns allow more, and learning_rate="auto" needs no scaling.'
            )

    def _advice(self) -> str:
        if self.learning_rate == "auto":
            return "Raise max_iter, or add a penalty with alpha."
        return (
            'Raise max_iter, try learning_rate="auto", or pass tol=None if this is what you meant.'
        )

    def _keep(self, descent: Textbook, theta: Floats) -> None:
        self.__dict__.update(self._attributes(descent.plan.objective.to_user(theta)))
        self.n_iter_ += len(descent.costs) - 1
        self.n_steps_, self.learning_rate_ = descent.n_steps, float(descent.rate)

    def _loss(self) -> LossKind:
        raise NotImplementedError

    def _objective(self, rows: Rows) -> Objective:
        raise NotImplementedError
