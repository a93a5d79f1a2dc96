"""What the last layer's scores z mean, and so which loss trains them.

softmax       one of several classes       probabilities exp(z) / Σ exp(z)
one-vs-all    the same, as Ng teaches it   an independent sigmoid σ(z) for each class
yes or no     two classes, or many labels  σ(z) for each question
squared       amounts                      z itself
Poisson       counts                       exp(z)
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from plainlearn.core.arrays import Array, Floats
from plainlearn.core.losses import Loss, RowLosses, log_loss, softmax_loss, squared_loss


class Objective(NamedTuple):
    """A loss, and the ways to judge a network that is trained on it."""

    loss: Loss
    output: str  # the function that turns scores into predictions
    merit: Callable[[Floats, Array, Floats], float]  # accuracy or R², from scores, y and weights
    guess: Callable[[Array, Floats], Floats] | None = None  # scores from y and weights alone

    def mean_loss(self, scores: Floats, y: Array, weight: Floats) -> float:
        return float(self.loss(scores, y).loss @ weight / weight.sum())

    def guessing_loss(self, y: Array, weight: Floats, n_outputs: int) -> float:
        """The loss of scores that ignore X. Even odds lose as much on one row as on any other."""
        if self.guess is None:
            return self.mean_loss(np.zeros((1, n_outputs)), y[:1], weight[:1])
        return self.mean_loss(np.broadcast_to(self.guess(y, weight), y.shape), y, weight)


def poisson_loss(scores: Floats, y: Array) -> RowLosses:
    """Half the Poisson deviance, which is 0 where exp(z) = y."""
    rate = np.exp(scores)
    loss = xlogy(y, y) - y * scores + rate - y
    return RowLosses(loss.sum(axis=1), np.subtract(rate, y, dtype=scores.dtype))


def _share(is_right: Array, weight: Floats) -> float:
    return float(weight[is_right].sum() / weight.sum())


def _r2(predicted: Floats, y: Floats, weight: Floats) -> float:
    from sklearn.metrics import r2_score  # slow to import, and only early stopping needs it

    return float(r2_score(y, predicted, sample_weight=weight))


def _mean(y: Array, weight: Floats) -> Floats:
    return weight @ y / weight.sum()


SOFTMAX = Objective(
    softmax_loss,
    "softmax",
    merit=lambda z, y, weight: _share(z.argmax(axis=1) == y, weight),
)
ONE_VS_ALL = Objective(
    log_loss,
    "logistic",
    merit=lambda z, y, weight: _share(z.argmax(axis=1) == y.argmax(axis=1), weight),
)
YES_OR_NO = Objective(
    log_loss,
    "logistic",
    merit=lambda z, y, weight: _share(((z > 0) == y).all(axis=1), weight),
)
SQUARED = Objective(squared_loss, "identity", merit=_r2, guess=_mean)
POISSON = Objective(
    poisson_loss,
    "exp",
    merit=lambda z, y, weight: _r2(np.exp(z), y, weight),
    guess=lambda y, weight: np.log(np.maximum(_mean(y, weight), 1e-300)),
)
