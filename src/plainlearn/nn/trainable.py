"""The settings that steer a network's training, and the records that training keeps."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from plainlearn.core.arrays import Data, Floats
from plainlearn.core.estimator import (
    INFINITY,
    NOT_NEGATIVE,
    POSITIVE,
    Estimator,
    one_of,
    real,
    whole,
)
from plainlearn.core.history import Iterative
from plainlearn.nn.inputs import Examples
from plainlearn.nn.optimizers import OPTIMIZERS


@dataclass(kw_only=True, eq=False, repr=False)
class Trainable(Iterative, Estimator):
    """What a ``Trainer`` reads and writes. ``MLPClassifier`` describes the parameters."""

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float | None = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000

    _parameter_constraints = {
        "solver": [one_of("adam", "sgd", "lbfgs")],
        "batch_size": [one_of("auto"), whole(1)],
        "learning_rate": [one_of("constant", "invscaling", "adaptive")],
        "max_iter": [whole(0)],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "momentum": [real(0, 1, closed="both")],
        "n_iter_no_change": [whole(1), INFINITY],
        "max_fun": [whole(1)],
        "tol": [NOT_NEGATIVE, None],
        **{name: [NOT_NEGATIVE] for name in ("alpha", "power_t")},
        **{name: [POSITIVE] for name in ("learning_rate_init", "epsilon")},
        **{name: [real(0, 1)] for name in ("validation_fraction", "beta_1", "beta_2")},
        **{name: ["boolean"] for name in ("shuffle", "warm_start", "early_stopping")},
        "nesterovs_momentum": ["boolean"],
    }
    stored_form = {
        "optimizer_": "Optimizer | none",
        "history_": "History",
        "n_iter_": "int",
        "t_": "int",
        "loss_": "float | absent",
        "best_loss_": "float | none",
        "validation_scores_": "list[float] | none",
        "best_validation_score_": "float | none",
    }

    @property
    def loss_curve_(self) -> list[float]:
        """The loss at each iteration."""
        return self.history_.loss

    def _set_aside(
        self, rows: Examples, random: np.random.RandomState
    ) -> tuple[Examples, Examples | None]:
        """The rows to train on, and a share for early stopping to watch."""
        if not self.early_stopping or self.solver == "lbfgs":
            return rows, None
        from sklearn.model_selection import train_test_split  # slow to import

        n_rows = len(rows.weight)
        if n_rows * self.validation_fraction <= 1:
            raise ValueError("The validation set is too small. Increase 'validation_fraction'.")
        kept, held = train_test_split(
            np.arange(n_rows),
            test_size=self.validation_fraction,
            random_state=random,
            stratify=self._strata(rows),
        )
        return rows.take(kept), rows.take(held)

    def _strata(self, rows: Examples) -> Data:
        """What must keep its proportions when rows are held out."""
        return None

    def _reset_progress(
        self, parameters: Floats, resume: bool, keep_optimizer: bool = False
    ) -> None:
        """Start counting afresh. A warm start adds to the records, but is not judged by them."""
        earlier, kind = dict(vars(self)) if resume else {}, OPTIMIZERS.get(self.solver)
        self.n_iter_, self.t_ = 0, earlier.get("t_", 0)
        scores = earlier.get("validation_scores_") or []
        self.validation_scores_ = scores if self.early_stopping else None
        self.best_validation_score_ = -np.inf if self.early_stopping else None
        self.best_loss_ = None if self.early_stopping else np.inf
        if keep_optimizer and type(earlier["optimizer_"]) is kind:
            self.optimizer_ = copy.deepcopy(earlier["optimizer_"])
            self.best_loss_ = earlier["best_loss_"] or np.inf
        else:
            self.optimizer_ = kind(parameters) if kind else None
