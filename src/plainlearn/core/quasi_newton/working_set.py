"""A softmax under an L1 penalty, a few columns at a time.

A weight at zero stays there unless the loss pulls on it by more than l1, and most words are never
pulled that hard. So the search runs on the other columns alone. After each round, one pass over
all of them shows whether more must join. If none must, its optimum is that of the whole problem.
"""

from collections.abc import Iterator

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.core.losses import log_loss_bend
from plainlearn.core.newton import Round
from plainlearn.core.objective import Objective
from plainlearn.core.quasi_newton.search import Search
from plainlearn.core.rows import MemoryRows
from plainlearn.core.subspace import SomeColumns, Space

NEARLY = 0.7  # of l1; a column that is pulled this hard may soon be needed


def is_mostly_idle(objective: Objective) -> bool:
    """Whether an L1 penalty is likely to hold most columns at zero, and they can be picked."""
    rows = objective.rows
    is_wide = isinstance(rows, MemoryRows) and rows.n_features**2 > max(rows.X.size, 1 << 16)
    return bool(objective.l1 and is_wide)


def by_working_sets(space: Space, start: Floats | None, tol: float) -> Iterator[Round]:
    """Choose the columns afresh when one is missing, or when half of them have fallen idle."""
    objective = space.objective
    theta = objective.zeros() if start is None else start * objective.free
    pull = _pull(objective, theta)
    while True:
        chosen = theta[:, 1:].any(axis=0) | (pull >= min(NEARLY, pull.max()))
        part = SomeColumns(objective, space.moments, chosen)
        rounds = Search(part.objective, log_loss_bend, part.moments, tol).rounds(part.enter(theta))
        for theta, cost, is_optimal in part.follow(rounds):
            pull = _pull(objective, theta)
            is_complete = not (pull[~chosen] > 1).any()
            yield Round(theta, cost, is_optimal and is_complete)
            if not is_complete or (pull >= NEARLY).sum() < chosen.sum() / 2:
                break


def _pull(objective: Objective, theta: Floats) -> Floats:
    """The hardest pull on any weight of each column, as a share of l1."""
    return np.abs(objective.at(theta).gradient[:, 1:]).max(axis=0) / objective.l1
