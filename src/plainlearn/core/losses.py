"""Losses: how wrong a score is, and which way to move it.

A model turns a row into a score z (or one score for each output). Each loss here takes a block of
scores, in float32 or float64, and returns the loss of every row and its slope, dL/dz, in the shape
and type of the scores. The chain rule does the rest: for z = Xw, the gradient is Xᵀ · slope.

    squared         ½ (z - y)²                       y is a number
    log             -y log σ(z) - (1-y) log(1-σ(z))  y is 0 or 1, and σ(z) = 1 / (1 + exp(-z))
    softmax         log Σ exp(z) - z[y]              y is the position of the right class
    hinge           max(0, 1 - tz)                   y is 0 or 1, and t = 2y - 1
    squared hinge   max(0, 1 - tz)²

Given several outputs, every loss but softmax treats them as independent and adds them up.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.probabilities import normalise, shifted


class RowLosses(NamedTuple):
    """The loss of each row, and its derivative with respect to each score."""

    loss: Floats
    slope: Floats


Loss = Callable[[Floats, Array], RowLosses]


def squared_loss(scores: Floats, y: Array) -> RowLosses:
    """Half the squared error.

    >>> squared_loss(np.array([5.0]), np.array([2.0]))
    RowLosses(loss=array([4.5]), slope=array([3.]))
    """
    error = np.subtract(scores, y, dtype=scores.dtype)
    loss = 0.5 * error**2
    slope = error
    return RowLosses(_sum_outputs(loss), slope)


def log_loss(scores: Floats, y: Array) -> RowLosses:
    """Cross-entropy of a sigmoid, written so that no score overflows it or rounds it away."""
    lesser_odds = np.exp(-np.abs(scores))  # of the side that the score speaks against
    mistake = np.subtract(~np.signbit(scores), y, dtype=scores.dtype)  # 1, 0 or -1
    loss = mistake * scores + np.log1p(lesser_odds)
    slope = mistake - np.copysign(lesser_odds / (1 + lesser_odds), scores)  # σ(z) - y
    return RowLosses(_sum_outputs(loss), slope)


def softmax_loss(scores: Floats, y: Ints) -> RowLosses:
    """Cross-entropy of a softmax over each row of scores."""
    right_class = np.arange(len(scores)), y
    log_odds = shifted(scores)
    probability = np.exp(log_odds)
    loss = np.log(normalise(probability)) - log_odds[right_class]
    slope = probability
    slope[right_class] -= 1
    return RowLosses(loss, slope)


def log_loss_bend(slopes: Floats) -> Floats:
    """The second derivative p(1 - p), from the first, which is p or p - 1."""
    size = np.abs(slopes)
    return size * (1 - size)


def hinge_loss(scores: Floats, y: Array) -> RowLosses:
    """How far a row falls short of a margin of 1. At the corner, the slope is taken as 0."""
    side = 2 * y.astype(scores.dtype) - 1
    loss = np.maximum(1 - side * scores, 0)
    slope = -side * (loss > 0)
    return RowLosses(_sum_outputs(loss), slope)


def rounded_hinge_loss(
    scores: Floats, y: Array, width: float, most_pull: float = 1, edge: Floats | float = 1
) -> RowLosses:
    """The hinge with a parabola for its corner at ``edge``: the slope grows by 1 each ``width``."""
    side = 2 * y.astype(scores.dtype) - 1
    shortfall = edge - side * scores
    pull = np.clip(shortfall / width, 0, most_pull)
    loss = pull * (shortfall - 0.5 * width * pull)
    slope = -side * pull
    return RowLosses(_sum_outputs(loss), slope)


def squared_hinge_loss(scores: Floats, y: Array) -> RowLosses:
    """The square of the hinge, which has no corner."""
    side = 2 * y.astype(scores.dtype) - 1
    shortfall = np.maximum(1 - side * scores, 0)
    loss = shortfall**2
    slope = -2 * side * shortfall
    return RowLosses(_sum_outputs(loss), slope)


def _sum_outputs(loss: Floats) -> Floats:
    return loss if loss.ndim == 1 else np.einsum("ij->i", loss)  # sum() is slow on short rows
