"""Error analysis: the rows that a model gets most wrong are the best source of new ideas."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length, column_or_1d

from plainlearn.core.arrays import Array, Data, Floats, Ints
from plainlearn.evaluate.display import Block, Grid, Result, counted
from plainlearn.evaluate.metrics import class_scores


@dataclass(frozen=True, repr=False)
class WorstErrors(Result):
    """Errors, worst first.

    ``rows`` are positions from 0. ``sizes`` is actual minus predicted for an amount; for a class
    it is by how much the wrong class outscored the right one. ``confusions`` counts every
    (actual, predicted) pair of classes that was mixed up, commonest first.
    """

    rows: Ints
    actual: Array
    predicted: Array
    sizes: Floats
    n_wrong: int
    n_rows: int
    confusions: list[tuple[Any, Any, int]]

    def blocks(self) -> list[Block]:
        if not self.n_wrong:
            return [f"No errors in {counted(self.n_rows, 'row')}."]
        rows = list(zip(self.rows, self.actual, self.predicted, self.sizes, strict=True))
        if not self.confusions:
            heading = f"The largest errors in {counted(self.n_rows, 'row')}:"
            return [heading, Grid(("Row", "Actual", "Predicted", "Residual"), rows, "rrrr")]
        return [
            f"Wrong in {self.n_wrong:,} of {counted(self.n_rows, 'row')}. The surest errors:",
            Grid(("Row", "Actual", "Predicted", "By"), rows, "rllr"),
            Grid(("Actual", "Taken for", "Rows"), self.confusions[:5], "llr"),
        ]


def worst_errors(model: Any, X: Data, y: Data, n: int = 10) -> WorstErrors:
    """The ``n`` rows that a fitted model gets most wrong. Give it rows that it was not fitted on.

    Examples
    --------
    >>> from plainlearn import LinearRegression
    >>> model = LinearRegression().fit([[0], [1]], [0, 1])
    >>> worst_errors(model, [[2], [3], [4]], [2.5, 13, 3], n=2)
    The largest errors in 3 rows:
    <BLANKLINE>
      Row  Actual  Predicted  Residual
        1      13          3        10
        2       3          4        -1
    """
    actual, predicted = column_or_1d(y), column_or_1d(model.predict(X))
    check_consistent_length(actual, predicted)
    if not is_classifier(model):
        return rank_errors(actual, predicted, n)
    margins = losing_margins(class_scores(model, X), model.classes_, actual)
    return rank_errors(actual, predicted, n, margins)


def losing_margins(scores: Floats | None, classes: Array, actual: Array) -> Floats:
    """By how much each row's best score beats the score of its actual class."""
    if scores is None:
        return np.ones(len(actual))
    # A class that the model has never met gets the row's lowest score.
    of_actual = np.where(actual[:, None] == classes, scores, scores.min(axis=1, keepdims=True))
    return scores.max(axis=1) - of_actual.max(axis=1)


def rank_errors(
    actual: Array, predicted: Array, n: int, margins: Floats | None = None
) -> WorstErrors:
    """The worst of some answers: classes by their ``margins`` if given, else amounts."""
    if n < 1:
        raise ValueError(f"n must be at least 1; got {n}.")
    if margins is None:
        sizes = actual.astype(float) - predicted.astype(float)
        if np.isnan(sizes).any():
            raise ValueError("y has missing values, so some errors cannot be measured.")
        wrong, confusions = np.flatnonzero(sizes), []
    else:
        sizes, wrong = margins, np.flatnonzero(actual != predicted)
        pairs = Counter(zip(actual[wrong].tolist(), predicted[wrong].tolist(), strict=True))
        confusions = [(*pair, count) for pair, count in pairs.most_common()]
    rows = wrong[np.argsort(-np.abs(sizes[wrong]), kind="stable")[:n]]
    found = (rows, actual[rows], predicted[rows], sizes[rows])
    return WorstErrors(*found, len(wrong), len(actual), confusions)
