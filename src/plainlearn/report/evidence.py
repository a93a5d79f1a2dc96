"""What the page needs beyond the comparison: a learning curve, and each column's importance.

Both come from models that are fitted again on the comparison's own folds and tested on the rows
held out there, so groups, time and duplicates are respected just as they were for the ranking.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.evaluate import Comparison, Curve, Diagnosis, TableModel, diagnose
from plainlearn.evaluate.contest.folds import Fold
from plainlearn.evaluate.contest.trials import assemble
from plainlearn.evaluate.importances import sample_for, scores_lost
from plainlearn.evaluate.metrics import Metric, metrics_for
from plainlearn.evaluate.registry import entry_named

MOST_FOLDS = 5
FOLDS_WHEN_LARGE = 2
LARGE = 5000  # training rows
MOST_TRAINING_ROWS = 50_000
MOST_TEST_ROWS = 5000


class Importances(NamedTuple):
    """The score that is lost when each column is shuffled, largest first."""

    metric: Metric
    columns: list[str]
    losses: Floats
    spreads: Floats
    has_formula: bool  # whether the model also has coefficients or rules to show


class _RootCurve(Curve):
    """Roots of mean squares. Over the folds, it is still the squares that are averaged."""

    @property
    def training(self) -> Floats:
        return np.sqrt(np.mean(self.training_errors**2, axis=1))

    @property
    def validation(self) -> Floats:
        return np.sqrt(np.mean(self.validation_errors**2, axis=1))


def learning_diagnosis(comparison: Comparison, name: str) -> Diagnosis:
    """The learning curve of the model of this name, and its verdict."""
    problem, folds = comparison.problem, _folds(comparison, name)
    with warnings.catch_warnings(action="ignore"):  # fits on a few rows are bound to complain
        found = diagnose(
            _unfitted(comparison, name),
            problem.features,
            problem.y,
            cv=folds,
            parameter=False,
            balanced=comparison.metric != "accuracy",
            shuffle=False,  # a fold's rows are shuffled already, with every class near the front
        )
    return found if problem.has_classes else _in_target_units(found)


def _in_target_units(found: Diagnosis) -> Diagnosis:
    """The roots of mean squared errors, which can be set beside the ranking."""
    varies, sizes, *errors = found.learning_curve
    figures = ("training_error", "validation_error", "baseline_error", "goal")
    roots = {name: getattr(found, name) ** 0.5 for name in figures}
    curve = _RootCurve(varies, sizes, *np.sqrt(errors))
    return replace(found, measure="RMSE", learning_curve=curve, **roots)


def held_out_importances(comparison: Comparison) -> Importances:
    """How much worse the winner does on unseen rows when one column at a time is shuffled."""
    problem, metric = comparison.problem, metrics_for(comparison.problem.target.task, 0)[0]
    by_fold = []
    for train, test in _folds(comparison, comparison.winner):
        model = _unfitted(comparison, comparison.winner)
        with warnings.catch_warnings(action="ignore"):  # the comparison has reported them
            model.fit(problem.features[train], problem.y[train])
            test = test[sample_for(model, len(test))]
            Z = model.encode(problem.features[test])
        by_fold.append(scores_lost(model, Z, problem.y[test], metric))
    columns = problem.features.columns
    losses = np.array([[fold.get(name, 0.0) for fold in by_fold] for name in columns])
    order = np.argsort(-losses.mean(axis=1), kind="stable")
    has_formula = hasattr(model.model_, "coef_") or hasattr(model.model_, "tree_")
    mean, spread = losses[order].mean(axis=1), losses[order].std(axis=1)
    return Importances(metric, [columns[at] for at in order], mean, spread, has_formula)


def _unfitted(comparison: Comparison, name: str) -> TableModel:
    is_tuned = comparison.contest.tune and name == comparison.winner
    settings = comparison.fitted.settings if is_tuned else {}
    return assemble(entry_named(name), comparison.problem, settings, comparison.contest.seed)


def _folds(comparison: Comparison, name: str) -> list[Fold]:
    """The last few folds, cut down to one size that is quick to fit."""
    problem, contest = comparison.problem, comparison.contest
    # Forward in time, the early folds have too few rows to say much.
    is_few = problem.times is not None or len(comparison.folds[-1].train) > LARGE
    folds = comparison.folds[-(FOLDS_WHEN_LARGE if is_few else MOST_FOLDS) :]
    limit = min(MOST_TRAINING_ROWS, contest.row_limit(entry_named(name), problem))
    size = min(limit, *(len(fold.train) for fold in folds))
    return [
        Fold(train[:size], problem.shuffled(test, contest.seed)[:MOST_TEST_ROWS])
        for train, test in folds
    ]
