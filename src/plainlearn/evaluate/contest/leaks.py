"""What can flatter a score, and only the user can judge.

A column that gives the target away is often written down after the fact, like a cancellation date
when predicting who cancels. Cross-validation cannot see that, since the column is in the test rows
too. Nor can it know that the model is meant for new patients, or for next year.
"""

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.evaluate.display import listed
from plainlearn.evaluate.importances import features_by_column
from plainlearn.evaluate.inputs.problems import Problem, originals
from plainlearn.evaluate.registry import entry_named
from plainlearn.features import TableEncoder

TELLING_SCORE = 0.95  # balanced accuracy, or R²
SAMPLE_ROWS = 2000
LEAST_ROWS = 20


def shuffling_notes(problem: Problem) -> list[str]:
    """Warnings that shuffled folds may answer an easier question than the user's."""
    if problem.groups is not None or problem.times is not None:
        return []
    notes = []
    if problem.subject is not None:
        notes.append(
            f"Rows with the same '{problem.subject}' were both learned from and tested on. If the "
            "model is meant for new ones, name that column with --group."
        )
    if dates := [column.name for column in problem.plan if column.use == "date"]:
        notes.append(
            f"Rows were shuffled, so models knew what came later by '{dates[0]}'. If they are "
            "meant to forecast, name that column with --time."
        )
    return notes


def giveaway_notes(problem: Problem) -> list[str]:
    """A warning about the columns from which alone a tree all but knows the target."""
    scores = {name: one for name, one in _scores_alone(problem).items() if one >= TELLING_SCORE}
    if not scores:
        return []
    measure = "balanced accuracy {:.1%}" if problem.has_classes else "R² {:.3f}"
    names = listed(f"'{name}'" for name in sorted(scores, key=scores.__getitem__, reverse=True))
    subject = f"{names} alone" if len(scores) == 1 else f"Each of {names}"
    may_be_group = any(column.use == "category" for column in problem.plan if column.name in scores)
    or_group = "; if it names people or places that will be new, use --group" * may_be_group
    return [
        f"{subject} nearly gives the target away ({measure.format(max(scores.values()))}). If it "
        f"would not be known at the time of predicting, leave it out with --drop{or_group}."
    ]


def _scores_alone(problem: Problem) -> dict[str, float]:
    per_class = SAMPLE_ROWS // (2 * max(len(problem.target.classes), 1))
    sample = problem.take(problem.shuffled(np.arange(len(problem.y)), 0, per_class)[:SAMPLE_ROWS])
    is_kept = originals(sample) == np.arange(len(sample.y))
    if problem.has_classes:
        is_kept &= np.bincount(sample.y)[sample.y] >= 5
    sample = sample.take(np.flatnonzero(is_kept))
    if len(sample.y) < LEAST_ROWS or np.ptp(sample.y) == 0 or len(problem.plan) == 2:
        return {}

    encoder = TableEncoder(categories="codes", keep=sample.features.columns)
    Z = encoder.fit_transform(sample.features)
    train, test = _halves(sample)
    if not (len(train) and len(test)) or np.ptp(sample.y[test]) == 0:
        return {}
    tree, scores = entry_named("tree").build(problem.target.task), {}
    for name, own in features_by_column(encoder).items():
        tree.categorical_features = encoder.categorical_features_[own]
        predicted = tree.fit(Z[train, own], sample.y[train]).predict(Z[test, own])
        scores[name] = _share_explained(sample.y[test], predicted, problem.has_classes)
    return scores


def _halves(problem: Problem) -> tuple[Ints, Ints]:
    """Rows to learn from and rows to test on, parted in the way that the folds are."""
    if problem.times is not None:
        is_tested = problem.times > np.median(problem.times)
    elif problem.groups is not None:
        is_tested = problem.groups % 2 == 1
    else:  # one of every two rows by target, so that both have all the classes and the whole range
        pair, place = np.divmod(np.argsort(np.argsort(problem.y, kind="stable")), 2)
        is_tested = place == np.random.default_rng(0).integers(2, size=len(pair))[pair]
    return np.flatnonzero(~is_tested), np.flatnonzero(is_tested)


def _share_explained(actual: Array, predicted: Floats, has_classes: bool) -> float:
    if has_classes:
        return np.mean([np.mean(predicted[actual == one] == one) for one in np.unique(actual)])
    return 1 - np.mean((predicted - actual) ** 2) / actual.var()
