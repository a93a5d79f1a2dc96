"""Newton's method for one boundary, in its plain form.

Give each row a side t, 1 or -1. Its *shortfall* s = edge - t (b + w·x) says how far it is from
being safely on that side. Its loss has a slope, the *pull*, and a second derivative, the *bend*:

    log loss (edge 0)        loss = log(1 + exp(s))     pull = σ(s)     bend = pull (1 - pull)
    squared hinge (edge 1)   loss = max(0, s)²          pull = 2s       bend = 2, while s > 0

With x̃ = (1, x), the cost Σ weight · loss + ½ l2 Σ w² has the gradient and the Hessian

    g = l2 w - Σ weight · pull · t x̃            H = l2 I + Σ weight · bend · x̃ x̃ᵀ

Near θ the cost is a bowl, whose bottom is a step of -H⁻¹g away. Each round finds that step, and
goes along it for as long as the cost falls. Dividing by H undoes the columns' units, offsets and
correlations, so a handful of rounds is enough.

The step comes from ``hessian.py``, or for many columns from ``conjugate.py``. Large problems, a
softmax and an L1 penalty get variations on the method: see ``quasi_newton/``.

Source: Nocedal and Wright, "Numerical Optimization" (2006), chapter 3.
"""

import math
from collections.abc import Generator, Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, kernel_ready
from plainlearn.core.conjugate import by_conjugate_gradients
from plainlearn.core.hessian import FEW_COLUMNS, MARGIN, Bowl, by_hessian
from plainlearn.core.kernels import kernel, step
from plainlearn.core.moments import Moments
from plainlearn.core.objective import Objective, measured_from
from plainlearn.core.rows import MemoryRows

PERFECT_FIT = 1e-11  # a mean cost that is as good as zero
ROUNDING = 1e-14  # two costs that are this close, relatively, cannot be told apart
HIDDEN = 1e-10  # if a step that promises this share of the cost fails, rounding is to blame
MOST_WALKS = 30  # rounds of conjugate gradients, which leaves most of max_iter for a surer method


class Round(NamedTuple):
    """Where a round ended, and whether that is the optimum."""

    theta: Floats
    cost: float
    is_optimal: bool


def until_optimal(rounds: Iterator[Round], most: int) -> Iterator[Round]:
    """The rounds up to the first that is optimal, but no more than ``most``."""
    for reached in islice(rounds, most):
        yield reached
        if reached.is_optimal:
            return


def allowed_gap(tol: float, cost: float) -> float:
    """A fall in cost that would not matter. It has no units, and leaves scores right to tol."""
    return max(tol**2, 1e-17) * cost


class Contest(NamedTuple):
    """Each row's side and edge, and which loss they suffer.

    With no ``softness`` it is the log loss. Otherwise it is a hinge with a parabola for its
    corner: the pull is s / softness, from 0 up to ``most_pull``.
    """

    side: Floats
    edge: Any = 0.0
    softness: float = 0.0
    most_pull: float = 1.0


class _Rows(NamedTuple):
    weight: Floats
    side: Floats
    shortfall: Floats
    softness: float
    most_pull: float


def is_plain(objective: Objective) -> bool:
    """Whether ``newton`` suits one output: it has one core, so large problems go elsewhere."""
    rows = objective.rows
    if objective.l1 or not isinstance(rows, MemoryRows):
        return False
    if has_few_columns(objective):
        return rows.X.size + 8 * rows.n_rows <= 1 << 20  # X, and eight numbers for each row
    return objective.l2 > 0 and rows.X.size <= 1 << 21  # only a penalty proves that a walk is over


def has_few_columns(objective: Objective) -> bool:
    """Whether a Hessian is cheap. Sparse rows add only the products of the values they store."""
    n_features, X = objective.rows.n_features, objective.sparse_X
    if X is None:
        return n_features <= FEW_COLUMNS
    return n_features <= 2 * FEW_COLUMNS and X.nnz <= FEW_COLUMNS / 4 * X.shape[0]


def newton(
    objective: Objective, moments: Moments, contest: Contest, start: Floats | None, tol: float
) -> Generator[Round, None, Floats]:
    """Rounds from ``start`` (or zero), for as long as the caller asks.

    If conjugate gradients crawl, it returns the θ that another method should go on from.
    """
    data: Any = objective.rows
    X, free = kernel_ready(measured_from(objective.origin, data.X)), objective.free
    is_exact = has_few_columns(objective)
    aim = by_hessian(X) if is_exact else by_conjugate_gradients(objective, moments, X)
    side, edge, softness, most_pull = contest
    rows = _Rows(kernel_ready(data.weight), side, edge + np.zeros(len(side)), softness, most_pull)
    bowl = Bowl(float(objective.l2), free, *np.zeros((2, len(free))), *np.zeros((3, len(side))))
    if start is not None:
        bowl.direction[:] = start[0] * free
        with np.errstate(over="ignore", invalid="ignore"):
            bowl.gain[:] = X @ bowl.direction[1:]
    cost, _ = _go_along(rows, bowl, np.inf, np.inf)  # the whole way to the start

    for _ in count() if is_exact else range(MOST_WALKS):
        allowed = allowed_gap(tol, cost)
        promise = aim(bowl, allowed)
        if not promise >= 0:
            break
        if is_optimal := promise <= MARGIN * allowed:
            bowl.theta[:] += bowl.direction
        else:
            cost, is_level = _go_along(rows, bowl, cost, promise)
            is_lost_in_rounding = is_exact and not is_level and promise <= HIDDEN * cost
            is_perfect = not objective.l2 and cost <= PERFECT_FIT * moments.weight
            is_optimal = is_lost_in_rounding or is_perfect
        yield Round(bowl.theta[None].copy(), cost, is_optimal)
    return bowl.theta[None]


@kernel(borrows=True)
def _go_along(rows: _Rows, bowl: Bowl, cost: float, promise: float) -> tuple[float, bool]:
    """Move θ to where the cost has nearly levelled out. Returns that cost, and whether it has.

    The gains give every shortfall along the way, so trying a distance need not read X.
    """
    theta, direction, gain, shortfall = bowl.theta, bowl.direction, bowl.gain, rows.shortfall
    for row in range(len(gain)):  # a row that does not count must not overflow either
        signed = rows.side[row] * (gain[row] + direction[0])
        gain[row] = signed if rows.weight[row] else 0.0
    distance, cost, is_level = _search_line(rows, bowl, cost, promise)
    for j in range(len(theta)):
        theta[j] += distance * direction[j]
    for row in range(len(gain)):
        shortfall[row] -= distance * gain[row]
    return cost, is_level


@step
def _search_line(rows: _Rows, bowl: Bowl, cost: float, promise: float) -> tuple[float, float, bool]:
    """Newton's method again, on one number, kept between a short and a long distance.

    The slope starts at -promise. Once 3% of it is left, a new direction gains more than going on.
    """
    short, long, distance = 0.0, np.inf, 1.0
    for _ in range(60):
        reached, slope, curve = _try(rows, bowl, distance)
        if abs(slope) <= 0.03 * promise and (slope <= 0 or reached <= cost * (1 + ROUNDING)):
            return distance, reached, True
        short, long = (distance, long) if slope < 0 else (short, distance)
        distance -= slope / curve
        if not short < distance < min(long, 10 * short if short else long):
            distance = min(10 * short, (short + long) / 2) if short else long / 10
    return short, _try(rows, bowl, short)[0], False


@kernel(reorder=True, borrows=True, inner=True)
def _try(rows: _Rows, bowl: Bowl, distance: float) -> tuple[float, float, float]:
    """The cost at a distance, and its two derivatives. The bowl gets each row's push and bend."""
    weight, side, shortfall, softness, most_pull = rows
    l2, _, theta, direction, pushes, bends, gain = bowl
    cost = slope = curve = 0.0
    for j in range(1, len(theta)):
        w = theta[j] + distance * direction[j]
        cost += 0.5 * l2 * w * w
        slope += l2 * w * direction[j]
        curve += l2 * direction[j] * direction[j]
    for row in range(len(gain)):
        s = shortfall[row] - distance * gain[row]
        loss, pull, bend = _hinge(s, softness, most_pull) if softness else _log_loss(s)
        pushes[row], bends[row] = weight[row] * pull * side[row], weight[row] * bend
        cost += weight[row] * loss
        slope -= weight[row] * pull * gain[row]
        curve += weight[row] * bend * gain[row] * gain[row]
    return cost, slope, curve


@step
def _hinge(s: float, softness: float, most_pull: float) -> tuple[float, float, float]:
    pull = min(max(s * (1 / softness), 0.0), most_pull)
    is_bent = (pull > 0) & (pull < most_pull)
    return pull * (s - 0.5 * softness * pull), pull, 1 / softness if is_bent else 0.0


@step
def _log_loss(s: float) -> tuple[float, float, float]:
    lesser_odds = _decay(abs(s))
    greater = 1 / (1 + lesser_odds)  # of the two probabilities
    lesser = lesser_odds * greater
    return max(s, 0.0) + _log1p(lesser_odds), greater if s > 0 else lesser, greater * lesser


# The library's exp and log take one number at a time. These series take a whole vector of rows.

_EXP_TERMS = np.array([1 / math.factorial(n) for n in range(14)])
_LOG_TERMS = 2 / np.arange(1, 32, 2)


@kernel(inline=True, reorder=True, borrows=True, inner=True)
def _decay(x: float) -> float:
    """exp(-x) for x ≥ 0: a whole number of halvings, and Taylor's series for the rest."""
    halvings = min(x, 500.0) * (1 / math.log(2))
    whole = np.int32(halvings + 0.5)
    rest, value = (whole - halvings) * math.log(2), 0.0
    for n in range(13, -1, -1):
        value = value * rest + _EXP_TERMS[n]
    halved = np.int64((1023 - np.int64(whole)) << 52).view(np.float64)  # 2^-whole, from its bits
    return value * halved if x < 500 else 0.0


@kernel(inline=True, reorder=True, borrows=True, inner=True)
def _log1p(x: float) -> float:
    """log(1 + x) for x in [0, 1], as 2 (u + u³/3 + u⁵/5 + ...) with u = x / (2 + x)."""
    u, value = x / (2 + x), 0.0
    for n in range(15, -1, -1):
        value = value * (u * u) + _LOG_TERMS[n]
    return value * u
