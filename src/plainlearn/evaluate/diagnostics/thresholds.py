"""Where to cut a score into yes and no. With skewed classes, one half is rarely the place."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from plainlearn.core.arrays import Data
from plainlearn.core.thresholds import Cuts, all_cuts, best_cut
from plainlearn.evaluate.display import Block, Result, listed


@dataclass(frozen=True, repr=False)
class Threshold(Result):
    """Say ``positive`` when ``score >= threshold``. ``curve`` judges every other threshold too."""

    threshold: float
    precision: float
    recall: float
    f1: float
    positive: Any
    curve: Cuts

    def blocks(self) -> list[Block]:
        return [
            f"Say {self.positive!r} when the score is at least {self.threshold:.6g}: precision "
            f"{self.precision:.1%}, recall {self.recall:.1%}, F1 {self.f1:.3f}."
        ]


def best_threshold(
    y: Data,
    scores: Data,
    *,
    precision: float | None = None,
    positive: Any = None,
    sample_weight: Data = None,
) -> Threshold:
    """The threshold with the best F1, or with the best recall at a required ``precision``.

    Every distinct score is tried, so the answer is exact. Use rows that the model has not seen.

    Parameters
    ----------
    y : the true labels
    scores : array of shape (n_rows,) or (n_rows, n_classes)
        Higher means more likely positive. All of ``predict_proba`` may be given.
    precision : float, optional
        The share of the flagged rows that must be right.
    positive : label, optional
        The class to find. By default it is the later of two, as in ``classes_[1]``.
    sample_weight : array of shape (n_rows,), optional

    Examples
    --------
    >>> best_threshold([0, 1, 0, 1], [0.1, 0.3, 0.35, 0.4])
    Say 1 when the score is at least 0.3: precision 66.7%, recall 100.0%, F1 0.800.
    """
    y, scores = column_or_1d(y), np.asarray(scores, np.float64)
    if any(label is None or label != label for label in set(y.tolist())):
        raise ValueError("y has missing values. Give every row a label.")
    classes = np.unique(y).tolist()
    if positive is None and len(classes) != 2:
        raise ValueError(f"y should have two classes, but has {listed(classes) or 'none'}.")
    positive = classes[1] if positive is None else positive
    if positive not in classes:
        raise ValueError(f"No row is labelled {positive!r}; y has {listed(classes)}.")
    if scores.ndim == 2 and scores.shape[1] in (1, len(classes)):
        scores = scores[:, classes.index(positive) if scores.shape[1] > 1 else 0]
    cut = best_cut(scores, y == positive, precision=precision, sample_weight=sample_weight)
    curve = all_cuts(scores, y == positive, sample_weight)
    return Threshold(cut.threshold, cut.precision, cut.recall, cut.f1, positive, curve)
