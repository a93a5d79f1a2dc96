"""Two ways to a linear SVM's optimum through the pulls of its rows.

A row with side t and shortfall s = 1 - tz pulls on the boundary with a strength α: 0 outside the
margin, and inside it 1 (hinge) or 2s (squared hinge). Under the hinge, a row on the very edge may
pull with anything from 0 to 1. At the optimum the pulls are in balance:

    w = C Σ weight · α t x        Σ weight · α t = 0

Given any balanced pulls, the *gap* Σ weight · (loss - αs + ½ give · α²) is at least the distance
of the cost from its least value, so it says when to stop. ``give`` is 0, or ½ if squared.

Sources: Hsieh, Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent method for
large-scale linear SVM" (2008); Yan and Li, "An efficient augmented Lagrangian method for support
vector machine" (2020).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix
from plainlearn.core.kernels import kernel
from plainlearn.core.losses import RowLosses, rounded_hinge_loss
from plainlearn.core.moments import Moments
from plainlearn.core.newton import Contest, Round, has_few_columns, is_plain, newton, until_optimal
from plainlearn.core.objective import Objective, measured_from, move_origin, score, sum_rows
from plainlearn.core.quasi_newton.search import Search
from plainlearn.core.row_access import (
    AHEAD,
    add_row,
    dot_row,
    fetch_row,
    kernel_rows,
    shuffle,
    squared_norms,
)
from plainlearn.core.subspace import Space

PATIENCE = 12  # rounds of Newton's method, beyond which a problem counts as stiff
LEAST_WORK = 200_000  # multiplications in a round of sweeps, to outweigh its bookkeeping


@dataclass
class Margin:
    """The problem of telling the class ``positive`` from the rest."""

    objective: Objective
    moments: Moments
    positive: int
    is_squared: bool
    tol: float

    @cached_property
    def side(self) -> Floats:
        rows: Any = self.objective.rows
        return np.where(rows.y == self.positive, 1.0, -1.0)

    @property
    def weight(self) -> Floats:
        rows: Any = self.objective.rows
        return rows.weight

    @property
    def give(self) -> float:
        """The shortfall that one unit of pull allows."""
        return 0.5 if self.is_squared else 0.0

    @property
    def most_pull(self) -> float:
        return np.inf if self.is_squared else 1.0

    def by_newton(self, width: float, edge: Any, start: Floats | None) -> Iterator[Round]:
        """Minimise the loss with its corner at ``edge``, and rounded off over ``width``."""
        objective: Any = self.objective
        softness, most_pull = width + self.give, self.most_pull
        # Conjugate gradients get nowhere on a stiff corner.
        if is_plain(objective) and (has_few_columns(objective) or not width):
            contest = Contest(self.side, edge, softness, most_pull)
            start = yield from newton(objective, self.moments, contest, start, self.tol)
        if width:
            rows = replace(objective.rows, y=np.column_stack([self.side > 0, edge]))
            loss = partial(_rounded_loss, softness, most_pull)
            objective = replace(objective, rows=rows, loss=loss)
        bend = partial(_rounded_bend, softness, most_pull)
        yield from Search(objective, bend, self.moments, self.tol).rounds(start)

    def judge(self, theta: Floats, pull: Floats, shortfall: Floats) -> Round:
        """The cost at θ, and whether the gap is small enough."""
        # Pass over rows that do not count, and those that only rounding puts off the edge.
        shortfall = np.where((self.weight == 0) | (np.abs(shortfall) < 1e-11), 0, shortfall)
        loss = np.maximum(shortfall, 0) ** (2 if self.is_squared else 1)
        cost = self.weight @ loss + self.objective.penalty(theta)
        gap = self.weight @ (loss - pull * (shortfall - 0.5 * self.give * pull))
        # Near the optimum, the hinge's gap goes with the error of a score, not with its square.
        allowed = max(self.tol**2 if self.is_squared else self.tol / 100, 1e-14)
        return Round(theta, float(cost), bool(gap <= allowed * cost))


def by_multipliers(margin: Margin) -> Iterator[Round]:
    """Round the loss's corner off over a ``width``, so that Newton's method can minimise it.

    Each row's pull then grows steadily from its last value α: it is α + s / width, within its
    limits. Once that leaves the pulls as they were, the rounding has left no trace. A narrower
    width gets there in fewer rounds, but they are stiffer, so it shrinks as the pulls settle.
    """
    objective, moments = margin.objective, margin.moments
    theta, pull = objective.zeros(), np.zeros(len(margin.side))
    # At this width, one row bends the cost about as much as the penalty does.
    gentle = max(2.0, margin.weight.mean() * moments.variance.mean() / objective.l2)
    width = gentle if margin.is_squared else 2.0
    while True:
        rounds = margin.by_newton(width, 1 + width * pull, theta)
        is_gamble = width < gentle and not pull.any()
        *earlier, found = until_optimal(rounds, PATIENCE if is_gamble else 100)
        if is_gamble and not found.is_optimal:
            width = gentle
            continue
        theta, shortfall = found.theta, 1 - margin.side * objective.scores(found.theta)[:, 0]
        pull = np.clip((width * pull + shortfall) / (width + margin.give), 0, margin.most_pull)
        reached = margin.judge(theta, pull, shortfall)
        yield reached._replace(is_optimal=reached.is_optimal and found.is_optimal)
        width = max(width / (10 if len(earlier) < 4 else 3), 1e-6)


def _rounded_loss(softness: float, most_pull: float, scores: Floats, y: Floats) -> RowLosses:
    return rounded_hinge_loss(scores, y[:, :1], softness, most_pull, edge=y[:, 1:])


def _rounded_bend(softness: float, most_pull: float, slopes: Floats) -> Floats:
    return ((slopes != 0) & (np.abs(slopes) < most_pull)) / softness


class CentredRows(NamedTuple):
    """X less ``shift``, and the squared length of each row. All classes share them."""

    X: Matrix
    shift: Floats
    norms: Floats

    @classmethod
    def of(cls, space: Space) -> "CentredRows":
        """A free intercept lets us centre, where that is worth a copy and fills in few zeros."""
        objective, moments = space.objective, space.moments
        rows: Any = objective.rows
        least = 9 if sparse.issparse(rows.X) else 0.25
        shift = moments.mean * (objective.free[0] & (moments.mean**2 > least * moments.variance))
        X = measured_from(shift, rows.X)
        return cls(X, shift, np.where(rows.weight > 0, squared_norms(X), 0))


class _Pulls(NamedTuple):
    """For each row: α, t, C · weight, and the change in α that makes up a unit of shortfall."""

    pull: Floats
    side: Floats
    strength: Floats
    ease: Floats
    give: float
    most_pull: float
    spring: float


def by_coordinates(
    margin: Margin, centred: CentredRows, most_pulling: float = np.inf
) -> Iterator[Round]:
    """Set one row's pull at a time to its best value. It needs no matrix, which suits wide data.

    The pulls cannot be kept in balance one at a time, so any imbalance pushes b through a spring,
    and after each sweep b goes on by that push. It comes to rest only when they balance.
    The search gives up if more than ``most_pulling`` rows pull.
    """
    objective, (X, shift, norms) = margin.objective, centred
    to_objective = (0 if objective.origin is None else objective.origin) - shift
    strength, pull = margin.weight / objective.l2, np.zeros(len(norms))
    # Soft beside a row's own leverage, yet firm enough that all rows together can move b.
    spring = float(objective.free[0] * (0.01 * (strength @ norms) + 4) / strength.sum())
    ease = 1 / (strength * (norms + spring) + margin.give + 1e-300)
    pulls = _Pulls(pull, margin.side, strength, ease, margin.give, margin.most_pull, spring)
    theta, shortfall, push = objective.zeros(), np.ones(len(norms)), strength * margin.side
    X_rows, n_rows = kernel_rows(X), len(norms)
    n_visits = max(4 * n_rows, LEAST_WORK * n_rows // (X.size + 10 * n_rows))
    momentum = _Momentum(margin, X, pulls)
    for n_rounds in count(1):
        # Rows held at a limit by a clear margin sit this round out, and the rest get more sweeps.
        is_held = np.where(shortfall < 0, pull == 0, pull == margin.most_pull)
        awake = np.flatnonzero((~is_held | (np.abs(shortfall) < 0.01)) & (strength > 0))
        n_sweeps = min(n_visits // max(len(awake), 1), 20 + 10 * n_rounds)
        _sweep_pulls(X_rows, awake, n_sweeps, pulls, theta[0], push @ pull, n_rounds)
        shortfall = 1 - margin.side * score(theta, X)[:, 0]
        reached = margin.judge(move_origin(theta, to_objective), pull, shortfall)
        is_balanced = not spring or abs(push @ pull) <= margin.tol / 100 * (strength @ pull)
        yield reached._replace(is_optimal=reached.is_optimal and is_balanced)
        if np.count_nonzero(pull) > most_pulling:
            return
        momentum.carry_on(theta, shortfall)


class _Momentum:
    """Nesterov's momentum between rounds. Without it, word counts take thousands of sweeps."""

    def __init__(self, margin: Margin, X: Matrix, pulls: _Pulls) -> None:
        self.margin, self.X, self.pulls = margin, X, pulls
        self.pull, self.intercept, self.floor = pulls.pull.copy(), 0.0, 0.0  # a round ago
        self.streak = -2  # the first rounds do well enough alone

    def carry_on(self, theta: Floats, shortfall: Floats) -> None:
        """While the cost less the gap keeps rising, move θ and the pulls further the same way."""
        pull, side, strength, _, give, most_pull, _ = self.pulls
        earned = np.where(pull > 0, shortfall - 0.5 * give * pull, 0) * pull
        floor = float(self.margin.weight @ earned) + self.margin.objective.penalty(theta)
        self.streak = self.streak + 1 if floor > self.floor else 0
        moved, intercept_moved = pull - self.pull, theta[0, 0] - self.intercept
        self.pull, self.intercept, self.floor = pull.copy(), theta[0, 0], floor
        if self.streak > 1:
            share = (self.streak - 1) / (self.streak + 2)
            np.clip(pull + share * moved, 0, most_pull, out=pull)
            pushes = strength * side * (pull - self.pull)
            theta[:, 1:] += sum_rows(self.X, pushes[:, None])[:, 1:]
            theta[0, 0] += share * intercept_moved


@kernel(borrows=True)
def _sweep_pulls(
    X: Any, order: Ints, n_sweeps: int, pulls: _Pulls, theta: Floats, imbalance: float, seed: int
) -> None:
    """Visit these rows at random, keeping θ and Σ strength · α t up to date with their pulls."""
    pull, side, strength, ease, give, most_pull, spring = pulls
    intercept, w = theta[0], theta[1:]
    for _ in range(n_sweeps):
        seed = shuffle(order, seed)
        for at in range(len(order)):
            fetch_row(X, order[min(at + AHEAD, len(order) - 1)])
            row = order[at]
            shortfall = 1 - side[row] * (intercept + dot_row(X, row, w))
            best = pull[row] + (shortfall - give * pull[row]) * ease[row]
            best = min(max(best, 0.0), most_pull)
            if best != pull[row]:
                push = (best - pull[row]) * strength[row] * side[row]
                pull[row] = best
                add_row(X, row, push, w)
                intercept += spring * push
                imbalance += push
        intercept += spring * imbalance
    theta[0] = intercept
