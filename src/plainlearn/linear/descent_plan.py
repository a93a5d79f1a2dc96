"""What gradient descent is asked to do: the loss, the rows, and how to visit them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints
from plainlearn.core.losses import Loss, hinge_loss, log_loss, squared_hinge_loss, squared_loss
from plainlearn.core.moments import Moments
from plainlearn.core.objective import Objective, Point

SQUARED, LOG, HINGE, SQUARED_HINGE = range(4)


class LossKind(NamedTuple):
    """A loss, its code in kernels, and the most that it bends (for the hinge, a fair stand-in)."""

    function: Loss
    code: int
    bend: float

    @property
    def can_run_away(self) -> bool:
        """Whether a worse score means a steeper slope without limit, so overshoots can grow."""
        return self.code in (SQUARED, SQUARED_HINGE)


def _squared_loss_of_side(scores: Floats, is_positive: Ints) -> Any:
    return squared_loss(scores, 2.0 * is_positive - 1)


REGRESSION_LOSS = LossKind(squared_loss, SQUARED, 1.0)
CLASS_LOSSES = {
    "log_loss": LossKind(log_loss, LOG, 0.25),
    "hinge": LossKind(hinge_loss, HINGE, 1.0),
    "squared_hinge": LossKind(squared_hinge_loss, SQUARED_HINGE, 2.0),
    "squared_error": LossKind(_squared_loss_of_side, SQUARED, 1.0),
}


@dataclass
class Plan:
    """What descent is asked to do. ``weight`` is the m that turns summed costs into means."""

    objective: Objective
    loss: LossKind
    moments: Moments
    weight: float
    batch_size: int | None
    decay: float
    seed: int | None  # of the shuffle, if there is one

    @property
    def is_noisy(self) -> bool:
        """Whether the cost can rise however small the rate is."""
        return self.batch_size is not None or self.loss.code == HINGE

    @property
    def shrink(self) -> float:
        """λ/m"""
        return self.objective.l2 / self.weight

    def at(self, theta: Floats) -> Point:
        """The cost, and its gradient unless small batches will find their own."""
        if self.batch_size is None:
            return self.objective.at(theta)
        with np.errstate(over="ignore", invalid="ignore"):  # callers look at the cost
            return Point(
                theta, self.objective.loss_at(theta) + self.objective.penalty(theta), np.empty(0)
            )
