"""The work of one fold: encode its rows once, then train and test each model on them.

Nothing here sees the fold's test rows before it has finished learning. Encoders are fitted on
the training rows, and tuning makes folds of its own inside them.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import ParameterGrid

from plainlearn.core.arrays import Array, Floats
from plainlearn.evaluate.contest.folds import Fold, make_folds
from plainlearn.evaluate.diagnostics.mistakes import losing_margins
from plainlearn.evaluate.display import messages
from plainlearn.evaluate.inputs.problems import Problem
from plainlearn.evaluate.metrics import Answers, Metric, class_scores
from plainlearn.evaluate.registry import ENCODINGS, Entry
from plainlearn.evaluate.table_model import TableModel
from plainlearn.features import TableEncoder

NARROW_FEATURES = 200  # an entry's max_rows holds up to this width, and shrinks beyond it
LEAST_SAMPLE = 2000
INNER_FOLDS = 3
ROWS_FOR_ONE_INNER_FOLD = 5000


class Contest(NamedTuple):
    """The rules that all folds share."""

    entries: list[Entry]
    metric: Metric
    tune: bool
    all_rows: bool
    seed: int

    def row_limit(self, entry: Entry, problem: Problem) -> int:
        """The most rows that this model may learn from in a fold."""
        if self.all_rows:
            return len(problem.y)
        width = sum(column.n_features for column in problem.plan)
        return max(LEAST_SAMPLE, int(round(entry.max_rows * min(1, NARROW_FEATURES / width), -3)))


class Trial(NamedTuple):
    """One model in one fold. ``margins`` ranks its mistaken classes, as in ``worst_errors``."""

    answers: Answers
    margins: Floats
    seconds: float
    warnings: list[str]


Outcome = Trial | str  # a failure is its one-line cause


def assemble(entry: Entry, problem: Problem, settings: dict[str, Any], seed: int) -> TableModel:
    """The entry's estimator with the encoder that it wants, not yet fitted."""
    model = entry.build(problem.target.task, settings, seed)
    encoder = TableEncoder(**ENCODINGS[entry.encoding], keep=problem.features.columns)
    return TableModel(model, encoder, problem.target.name or None, entry.scales_target)


def run_fold(
    problem: Problem, contest: Contest, fold: Fold, announce: Callable[[str], object] | None = None
) -> list[Outcome]:
    """Every model's outcome in one fold."""
    arena = Arena(problem, contest, fold)
    tuner = Tuner(problem.take(fold.train), contest) if contest.tune else None
    outcomes = []
    for entry in contest.entries:
        if announce:
            announce(entry.name)
        outcomes.append(arena.attempt(entry, tuner.best_settings(entry) if tuner else {}))
    return outcomes


class Arena:
    """One fold's rows, encoded at most once in each way."""

    def __init__(self, problem: Problem, contest: Contest, fold: Fold) -> None:
        self.problem, self.contest, self.fold = problem, contest, fold
        self._encoded: dict[str, tuple[TableEncoder, Floats, Floats]] = {}

    def attempt(self, entry: Entry, settings: dict[str, Any]) -> Outcome:
        """Train and test one model. Its failure must not stop the others."""
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                answers, margins, seconds = self._train_and_test(entry, settings)
        except Exception as error:
            return " ".join(str(error).split()) or type(error).__name__
        return Trial(answers, margins, seconds, messages(caught))

    def _train_and_test(
        self, entry: Entry, settings: dict[str, Any]
    ) -> tuple[Answers, Array, float]:
        problem, (train, test) = self.problem, self.fold
        model = assemble(entry, problem, settings, self.contest.seed)
        encoder, Z_train, Z_test = self._encode(entry.encoding, model.encoder)
        limit = self.contest.row_limit(entry, problem)

        started = time.perf_counter()
        model.fit_encoded(encoder, Z_train[:limit], problem.y[train[:limit]])
        scores = class_scores(model.model_, Z_test) if problem.has_classes else None
        if scores is not None and hasattr(model, "predict_proba"):
            predicted = model.classes_[scores.argmax(axis=1)]
        else:
            predicted = model.predict_encoded(Z_test)
        seconds = time.perf_counter() - started

        if not np.isfinite(predicted if scores is None else scores).all():
            raise ValueError("Some of its predictions are not finite numbers.")
        actual = problem.y[test]
        if scores is None:
            return Answers(actual, predicted, predicted), np.ones(len(test)), seconds
        answers = Answers(actual, predicted, scores[:, -1])
        return answers, losing_margins(scores, model.classes_, actual), seconds

    def _encode(self, encoding: str, encoder: Any) -> tuple[TableEncoder, Floats, Floats]:
        if encoding not in self._encoded:
            users = [entry for entry in self.contest.entries if entry.encoding == encoding]
            limit = max(self.contest.row_limit(entry, self.problem) for entry in users)
            Z_train = encoder.fit_transform(self.problem.features[self.fold.train[:limit]])
            Z_test = encoder.transform(self.problem.features[self.fold.test])
            self._encoded[encoding] = encoder, Z_train, Z_test
        return self._encoded[encoding]


class Tuner:
    """Chooses settings by cross-validation on the rows that it is given, and on no others."""

    def __init__(self, problem: Problem, contest: Contest) -> None:
        try:
            folds = make_folds(problem, INNER_FOLDS, contest.seed).folds
        except ValueError:  # too few rows to split again, so the defaults stand
            folds = []
        if len(problem.y) >= ROWS_FOR_ONE_INNER_FOLD:
            folds = folds[-1:]
        self.arenas = [Arena(problem, contest, fold) for fold in folds]
        self.metric = contest.metric

    def best_settings(self, entry: Entry) -> dict[str, Any]:
        """The best point of the entry's grid. Of equals, its defaults come first."""
        if not (entry.grid and self.arenas):
            return {}
        candidates: list[dict[str, Any]] = [{}, *ParameterGrid(dict(entry.grid))]
        return min(candidates, key=lambda settings: self._shortfall(entry, settings))

    def _shortfall(self, entry: Entry, settings: dict[str, Any]) -> float:
        outcomes = [arena.attempt(entry, settings) for arena in self.arenas]
        trials = [outcome for outcome in outcomes if isinstance(outcome, Trial)]
        if len(trials) < len(outcomes):
            return np.inf
        return float(np.nan_to_num(self.metric.shortfall(overall(self.metric, trials)), nan=np.inf))


def pooled(trials: list[Trial]) -> Answers:
    """The answers of all the folds, end to end."""
    return Answers(*map(np.concatenate, zip(*(trial.answers for trial in trials), strict=True)))


def overall(metric: Metric, trials: list[Trial]) -> float:
    """One score for all the folds.

    Pooling the answers is right even when a fold lacks a class. AUC alone is averaged, because
    the raw scores of models from different folds are not on one scale.
    """
    if metric.name != "auc":
        return float(metric.compute(pooled(trials)))
    scores = np.array([metric.compute(trial.answers) for trial in trials])
    return float(np.nanmean(scores)) if np.isfinite(scores).any() else np.nan
