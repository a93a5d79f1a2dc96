"""The training loop that every network shares.

An epoch shuffles the rows, and for each small batch finds the gradient and takes a step. Training
ends when the loss, or the score on held-out rows, has stopped improving. L-BFGS instead uses all
the rows for every step, which is better when they are few.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from plainlearn.core.arrays import Floats, Ints
from plainlearn.core.checks import all_finite
from plainlearn.core.history import Training
from plainlearn.core.lbfgs import minimise
from plainlearn.core.threads import row_blocks
from plainlearn.nn.compiled_cost import CompiledCost
from plainlearn.nn.cost import Cost
from plainlearn.nn.inputs import Examples
from plainlearn.nn.network import Network
from plainlearn.nn.objectives import Objective
from plainlearn.nn.optimizers import OPTIMIZERS, Optimizer

_BLOWN_UP = 1000  # a loss this many times the one at the start is divergence, though it is finite
_TRIAL_BATCHES = 50
_SCALING = "Networks need inputs and targets of a size near 1: StandardScaler sees to that."
_OVERFLOW = f"The cost or its gradient is too large to compute. {_SCALING}"


@dataclass
class Trainer:
    """One fit. It improves ``parameters`` in place, and notes its progress on the model."""

    model: Any
    parameters: Floats
    rows: Examples
    held_out: Examples | None
    random: np.random.RandomState
    record: Training

    def __post_init__(self) -> None:
        model, weight = self.model, self.rows.weight
        self.network: Network = model._network
        self.objective: Objective = model._objective
        mean = model.optimizer_.mean_weight_with(weight) if model.optimizer_ else weight.mean()
        batch_size = min(200 if model.batch_size == "auto" else int(model.batch_size), len(weight))
        kind = CompiledCost if self.network.trains_compiled(self.rows.inputs, batch_size) else Cost
        self.cost = kind(self.network, self.rows, self.objective, model.alpha, mean, batch_size)

    def train(self) -> None:
        """Go on until the model stops improving, and warn if it has not learned enough."""
        model = self.model
        with np.errstate(all="ignore"):  # overflow is reported as divergence
            if model.solver == "lbfgs":
                is_done = self._descend_by_lbfgs()
            else:
                is_done = self._descend(model.max_iter)
            is_useless = model.loss_ > 2 * self._guessing_loss > 0
        if not is_done and model.tol is not None:
            trouble = f"has not converged by iteration {model.n_iter_}. Raise max_iter."
        elif is_useless and model.n_iter_ > model.n_iter_no_change:
            trouble = "has stopped at a loss far above that of a constant guess."
        else:
            return
        warnings.warn(f"{type(model).__name__} {trouble} {_SCALING}", ConvergenceWarning, 4)

    def train_one_epoch(self) -> None:
        """One pass over the rows, as ``partial_fit`` makes."""
        with np.errstate(all="ignore"):
            self._descend(n_epochs=1)

    def _descend(self, n_epochs: int) -> bool:
        """Stochastic gradient descent. Returns whether it found a reason to stop."""
        model, start, best = self.model, self.parameters.copy(), None
        order = np.arange(len(self.rows.weight))
        batch_rows = np.bincount(order // self.cost.batch_size)
        is_done, ceiling = False, 0.0
        while model.n_iter_ < n_epochs and not is_done:
            if model.shuffle:
                order = order[self.random.permutation(len(order))]
            costs = self._take_steps(self.parameters, model.optimizer_, self._rate(), order)
            model.t_ += len(order)

            loss = float(costs @ batch_rows) / len(order)
            ceiling = ceiling or _BLOWN_UP * max(costs[0], 1)
            if not (loss <= ceiling < np.inf and all_finite(self.parameters)):
                self._raise_if_diverged(loss, start, order)

            scores = self._held_out_scores()
            is_done = self._report(loss, scores)
            gain = self._gain_in_merit(scores) if model.early_stopping else self._gain_in_loss(loss)
            if model.early_stopping and gain > 0:
                best = self.parameters.copy()
            is_done |= model.tol is not None and self._has_stalled(gain)
        if best is not None:
            self.parameters[:] = best
        return is_done

    def _take_steps(
        self, parameters: Floats, optimizer: Optimizer, rate: float, order: Ints
    ) -> Floats:
        """Take a step for each batch, and return the batches' costs."""
        noise = None
        if self.network.is_random:  # t_ keeps a seeded partial_fit from repeating its dropout
            noise = np.random.default_rng([self.random.randint(2**31 - 1), self.model.t_])
        rates = optimizer.next_rates(rate, ceil(len(order) / self.cost.batch_size), self.model)
        return self.cost.descend(parameters, order, optimizer.rule(self.model), rates, noise)

    def _descend_by_lbfgs(self) -> bool:
        """L-BFGS on all the rows. Returns whether it found a reason to stop."""
        if self.network.is_random or self.network.mixes_rows:
            raise ValueError("Dropout and BatchNorm need batches: use solver='adam' or 'sgd'.")

        def on_step(parameters: Floats, cost: float) -> bool:
            self.parameters[:] = parameters
            return self._report(cost, self._held_out_scores())

        tol = self.model.tol
        found = minimise(
            lambda trial: self.cost.and_gradient(trial.astype(self.parameters.dtype)),
            self.parameters,
            max_steps=self.model.max_iter,
            max_evaluations=self.model.max_fun,
            gradient_tol=self._scaled(tol or 0),
            cost_tol=0 if tol is None else self._scaled(2.2e-9),  # SciPy's default
            on_step=on_step,
        )
        if not np.isfinite(found.cost):
            raise ValueError(_OVERFLOW)
        self.parameters[:], self.model.loss_ = found.parameters, found.cost
        return not found.stopped_short

    # When to stop

    def _held_out_scores(self) -> Floats | None:
        if self.held_out is None:
            return None
        return self.network.scores(self.network.split(self.parameters), self.held_out.inputs)

    def _report(self, loss: float, scores: Any) -> bool:
        """Record an iteration. Returns whether a callback asks to stop."""
        model, held_out = self.model, self.held_out
        model.n_iter_, model.loss_ = model.n_iter_ + 1, float(loss)
        if model.verbose:
            print(f"Iteration {model.n_iter_}, loss = {loss:.8f}")
        return self.record.step(
            loss,
            validation_loss=self.objective.mean_loss(scores, *held_out[1:]) if held_out else None,
            fitted=lambda: model._weight_attributes(self.parameters.copy()),
        )

    def _gain_in_loss(self, loss: float) -> float:
        """By how much this epoch's loss beats the best one so far."""
        gain = self.model.best_loss_ - loss
        self.model.best_loss_ = min(self.model.best_loss_, float(loss))
        return gain

    def _gain_in_merit(self, scores: Any) -> float:
        """By how much this epoch's accuracy or R² on the held-out rows beats the best so far."""
        assert self.held_out is not None
        model, merit = self.model, self.objective.merit(scores, *self.held_out[1:])
        if model.verbose:
            print(f"Validation score: {merit:f}")
        gain = merit - model.best_validation_score_
        model.validation_scores_ = [*model.validation_scores_, merit]
        model.best_validation_score_ = max(model.best_validation_score_, merit)
        return gain

    def _has_stalled(self, gain: float) -> bool:
        """Whether to stop. An adaptive learning rate is cut instead, until it is tiny."""
        model, optimizer = self.model, self.model.optimizer_
        tol = model.tol if model.early_stopping else self._scaled(model.tol)
        optimizer.n_stalls = optimizer.n_stalls + 1 if gain < tol else 0
        if optimizer.n_stalls <= model.n_iter_no_change:
            return False
        if (model.solver, model.learning_rate) != ("sgd", "adaptive") or self._rate() <= 1e-6:
            # Momentum can swing through a low loss and out again. Do not stop in mid-swing.
            return model.early_stopping or model.loss_ <= 2 * model.best_loss_ + model.tol
        optimizer.n_stalls, optimizer.n_slowdowns = 0, optimizer.n_slowdowns + 1
        return False

    def _rate(self) -> float:
        model = self.model
        if (model.solver, model.learning_rate) == ("sgd", "invscaling"):
            return model.learning_rate_init / (model.t_ + 1) ** model.power_t
        return model.learning_rate_init * 0.2**model.optimizer_.n_slowdowns

    @cached_property
    def _guessing_loss(self) -> float:
        return self.objective.guessing_loss(*self.rows[1:], *self.network.output_shape)

    def _scaled(self, tolerance: float) -> float:
        """Targets that vary little have a small loss from the start, so tolerances shrink too."""
        return tolerance * (min(1, 2 * self._guessing_loss) or 1)

    # When the steps are too long

    def _raise_if_diverged(self, loss: float, start: Floats, order: Ints) -> None:
        """The loop's ceiling came from one batch alone, so first ask all of them."""
        start_loss = self._loss_at(start, order)
        if not np.isfinite(start_loss):
            raise ValueError(_OVERFLOW)
        if loss <= _BLOWN_UP * start_loss:
            if not all_finite(self.parameters):
                raise ValueError(_OVERFLOW)
            return
        rate = self._safe_rate(start, np.resize(order, _TRIAL_BATCHES * self.cost.batch_size))
        remedy = f" With the data as it is, learning_rate_init={rate:.0e} is safe." if rate else ""
        raise ValueError(
            f"Training diverged: the loss went from {start_loss:.3g} to {loss:.3g} in epoch "
            f"{self.model.n_iter_ + 1}. {_SCALING}{remedy}"
        )

    def _safe_rate(self, start: Floats, order: Ints) -> float | None:
        """A tenth of the largest power of ten at which a short trial lowers the loss."""
        before = self._loss_at(start, order)
        for power in np.ceil(np.log10(self._rate())) - np.arange(1, 30):
            parameters, optimizer = start.copy(), OPTIMIZERS[self.model.solver](start)
            costs = self._take_steps(parameters, optimizer, 10**power, order)
            if costs.max() < _BLOWN_UP * before and self._loss_at(parameters, order) < before:
                return 10 ** (power - 1)
        return None

    def _loss_at(self, parameters: Floats, order: Ints) -> float:
        """The mean cost of the batches, with no step taken."""
        parameters = parameters.copy()  # BatchNorm would update its statistics
        batches = (order[part] for part in row_blocks(len(order), self.cost.batch_size))
        return float(np.mean([self.cost.and_gradient(parameters, batch)[0] for batch in batches]))
