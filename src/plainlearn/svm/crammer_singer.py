"""One margin for all classes: each row's own class must outscore every other by 1.

With s[k] = z[k] - z[own] + 1 for another class k, and s[own] = 0, the fit minimises

    ½ Σ w²  +  C · Σ weight · max(s)

Each row shares one unit of pull p among the classes that have its largest s. The maximum has
corners, so it is rounded off over a ``width``, to width · log Σ p[k] exp(s[k] / width). That is
the loss of a softmax whose classes have a head start, which Newton's method can minimise. Its
probabilities are the next pulls, and once they stay as they were, the rounding has left no trace.

Sources: Crammer and Singer, "On the algorithmic implementation of multiclass kernel-based vector
machines" (2001); Tseng and Bertsekas, "On the convergence of the exponential multiplier method for
convex programming" (1993).
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from plainlearn.core.arrays import Floats, Ints
from plainlearn.core.losses import RowLosses, log_loss_bend, softmax_loss
from plainlearn.core.moments import Moments
from plainlearn.core.newton import Round
from plainlearn.core.objective import Objective
from plainlearn.core.probabilities import log_softmax
from plainlearn.core.quasi_newton.search import Search


def worst_shortfall(scores: Floats, y: Ints) -> RowLosses:
    """max(s) for each row. Its slope is 1 for the worst rival, and -1 for the row's own class."""
    shortfalls, classes = _shortfalls(scores, y), np.eye(scores.shape[1])
    return RowLosses(shortfalls.max(axis=1), classes[shortfalls.argmax(axis=1)] - classes[y])


def _shortfalls(scores: Floats, y: Ints) -> Floats:
    own = np.take_along_axis(scores, y[:, None], axis=1)
    return scores - own + (y[:, None] != np.arange(scores.shape[1]))


def all_classes_at_once(objective: Objective, moments: Moments, tol: float) -> Iterator[Round]:
    """One round for each width, until the cost is within tol / 100 of its least value."""
    rows: Any = objective.rows
    theta, width = objective.zeros(), 1.0
    is_rival = rows.y[:, None] != np.arange(len(theta))
    log_pull = np.zeros(is_rival.shape)
    while True:
        # In units of the width, this is logistic regression with a weaker penalty.
        ahead = replace(rows, y=np.column_stack([rows.y, log_pull + is_rival / width]))
        rounded = replace(objective, rows=ahead, loss=_head_start_loss, l2=objective.l2 * width)
        search = Search(rounded, log_loss_bend, moments, tol)
        *_, found = islice(search.rounds(theta / width), 100)
        theta = found.theta * width
        shortfalls = _shortfalls(objective.scores(theta), rows.y)
        shortfalls[rows.weight == 0] = 0
        log_pull = log_softmax(log_pull + shortfalls / width)
        loss = rows.weight @ shortfalls.max(axis=1)
        cost = loss + objective.penalty(theta)
        gap = loss - rows.weight @ np.vecdot(np.exp(log_pull), shortfalls)  # as in linear_dual.py
        yield Round(theta, float(cost), found.is_optimal and gap <= tol / 100 * cost)
        width, log_pull = max(width / 3, 1e-6), log_pull.clip(-20)  # or it could never recover


def _head_start_loss(scores: Floats, y: Floats) -> RowLosses:
    return softmax_loss(scores + y[:, 1:], y[:, 0].astype(np.intp))
