"""How much a model relies on a column: shuffle that column's rows, and see what changes.

Breiman, "Random forests", Machine Learning, 2001, section 10.
"""

from collections.abc import Callable

import numpy as np
from sklearn.base import is_classifier

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.evaluate.metrics import Answers, Metric
from plainlearn.evaluate.table_model import TableModel
from plainlearn.features import TableEncoder

WORK = 1_500_000_000  # features to be read by the model, over all the shuffles: a few seconds
LEAST_ROWS, MOST_ROWS = 100, 2000
MOST_REPEATS = 10
SHUFFLED_ROWS = 10_000  # for each column: a small table is shuffled several times
SHUFFLES = 300  # over all columns, unless there are more columns than that


def features_by_column(encoder: TableEncoder) -> dict[str, slice]:
    """Where each of the user's columns lies among the features."""
    used = [column for column in encoder.plan_ if column.n_features]
    ends = np.cumsum([column.n_features for column in used]).tolist()
    return {one.name: slice(end - one.n_features, end) for one, end in zip(used, ends, strict=True)}


def affordable_rows(model: TableModel) -> int:
    """On how many rows every column can be shuffled in a few seconds."""
    # These models compare each row with the ones that they keep, a hundred in the time of one.
    n_kept = getattr(model.model_, "n_samples_fit_", len(getattr(model.model_, "support_", ())))
    n_columns, n_features = len(features_by_column(model.encoder_)), len(model.encoder_.scale_)
    return WORK // (n_columns * n_features * max(1, n_kept // 100))


def sample_for(model: TableModel, n_rows: int) -> Ints:
    """The rows on which to shuffle."""
    size = np.clip(affordable_rows(model), LEAST_ROWS, MOST_ROWS)
    return np.random.default_rng(0).permutation(n_rows)[:size]


def scores_lost(model: TableModel, Z: Floats, actual: Array, metric: Metric) -> dict[str, float]:
    """How much worse the score is without each column, largest first."""

    def shortfall(features: Floats) -> float:
        predicted = model.predict_encoded(features)
        return metric.shortfall(metric.compute(Answers(actual, predicted, predicted)))

    before, n_columns = shortfall(Z), len(features_by_column(model.encoder_))
    repeats = min(min(SHUFFLED_ROWS, affordable_rows(model)) // len(Z), SHUFFLES // n_columns)
    repeats = max(1, min(repeats, MOST_REPEATS))
    return _effects(model, Z, lambda shuffled: shortfall(shuffled) - before, repeats)


def reliance(model: TableModel, Z: Floats) -> dict[str, float]:
    """Each column's share in moving the predictions. It needs no labels, and suits any model."""
    has_classes = is_classifier(model)
    answer = getattr(model.model_, "predict_proba", model.model_.predict)
    before = answer(Z)

    def movement(shuffled: Floats) -> float:
        after = answer(shuffled)
        return np.mean(after != before if has_classes and after.ndim == 1 else abs(after - before))

    effects = _effects(model, Z, movement, repeats=1)
    total = sum(effects.values()) or 1.0
    return {name: effect / total for name, effect in effects.items()}


def _effects(
    model: TableModel, Z: Floats, measure: Callable[[Floats], float], repeats: int
) -> dict[str, float]:
    """For each of the user's columns, the mean of ``measure`` with that column's rows shuffled."""
    generator = np.random.default_rng(0)
    orders = [generator.permutation(len(Z)) for _ in range(repeats)]
    shuffled, effects = np.array(Z), {}
    for name, own in features_by_column(model.encoder_).items():
        total = 0.0
        for order in orders:
            shuffled[:, own] = Z[order, own]
            total += float(measure(shuffled))
        shuffled[:, own] = Z[:, own]
        effects[name] = total / repeats
    return dict(sorted(effects.items(), key=lambda item: -item[1]))
