"""Newton's method for one boundary, in its plain form.

Give each row a side t, 1 or -1. Its *shortfall* s = edge - t (b + w·x) says how far it is from
being safely on that side. Its loss has a slope, the *pull*, and a second derivative, the *bend*:

    log loss (edge 0)        loss = log(1 + exp(s))     pull = σ(s)     bend = pull (1 - pull)
    squared hinge (edge 1)   loss = max(0, s)²          pull = 2s       bend = 2, while s > 0

With x̃ = (1, x), the cost Σ weight · loss + ½ l2 Σ w² has the gradient and the Hessian

    g = l2 w - Σ weight · pull · t x̃            H = l2 I + Σ weight · bend · x̃ x̃ᵀ

Near θ the cost is a bowl, whose bottom is a step of -H⁻¹g away. Each round finds that step, and
goes along it for as long as the cost falls. Dividing by H undoes the columns' units, offsets and
correlations, so a handful of rounds is enough. Large problems, a softmax and an L1 penalty get
variations on the method: see ``quasi_newton/``.

Source: Nocedal and Wright, "Numerical Optimization" (2006), chapter 3.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints, kernel_ready
from plainlearn.core.hessian import FEW_COLUMNS, add_bends, blank_hessian, divide
from plainlearn.core.kernels import kernel, step
from plainlearn.core.objective import Objective, measured_from
from plainlearn.core.rows import MemoryRows

MARGIN = 1e-5  # a promise can understate what is left, so unproven ones must be this much smaller
PERFECT_FIT = 1e-11  # a mean cost that is as good as zero
ROUNDING = 1e-14  # two costs that are this close, relatively, cannot be told apart
STALE = 0.03  # the share by which a row's bend may change before the Hessian hears of it


class Round(NamedTuple):
    """Where a round ended, and whether that is the optimum."""

    theta: Floats
    cost: float
    is_optimal: bool


class Contest(NamedTuple):
    """Each row's side and edge, and which loss they suffer.

    With no ``softness`` it is the log loss. Otherwise it is a hinge with a parabola for its
    corner: the pull is s / softness, from 0 up to ``most_pull``.
    """

    side: Floats
    edge: Any = 0.0
    softness: float = 0.0
    most_pull: float = 1.0


class _Search(NamedTuple):
    """The problem, where the search stands, and room to work."""

    X: Floats
    weight: Floats
    side: Floats
    softness: float
    most_pull: float
    l2: float
    free: Array
    theta: Floats
    direction: Floats
    shortfall: Floats
    gain: Floats  # what a whole step in that direction takes off each shortfall
    push: Floats  # weight · pull · t
    bend: Floats  # times the weight


class _Hessian(NamedTuple):
    sums: Floats
    batch: Floats
    members: Ints
    factor: Floats
    counted: Floats  # each row's bend, as the sums have it
    peak: Floats  # the most that each sum on the diagonal has been


def is_plain(objective: Objective) -> bool:
    """Whether one output of this problem is small and simple enough for ``newton``."""
    rows = objective.rows
    is_dense = isinstance(rows, MemoryRows) and objective.sparse_X is None
    is_small = rows.n_features <= FEW_COLUMNS and rows.n_rows * (rows.n_features + 8) <= 1 << 20
    return is_dense and is_small and not objective.l1


def newton(
    objective: Objective, contest: Contest, start: Floats | None, tol: float
) -> Iterator[Round]:
    """Rounds from ``start`` (or zero), until the cost has less than tol² of itself left to fall."""
    rows: Any = objective.rows
    X, weight = kernel_ready(measured_from(objective.origin, rows.X)), kernel_ready(rows.weight)
    side, edge, softness, most_pull = contest
    free, width = objective.free, len(objective.free)
    way = np.zeros(width) if start is None else start[0] * free
    problem = X, weight, side, softness, most_pull, float(objective.l2), free
    search = _Search(*problem, np.zeros(width), way, *np.zeros((4, len(X))))
    search.shortfall[:] = edge
    room = np.empty((width, width)), np.zeros(len(X)), np.zeros(width)
    hessian = _Hessian(*blank_hessian(width - 1), *room)

    negligible = MARGIN * max(tol**2, 1e-17)
    perfect = 0 if objective.l2 else PERFECT_FIT * weight.sum()  # the cost may fall for ever
    cost, is_optimal = math.nan, False
    while not is_optimal:
        cost, is_optimal = _round(search, hessian, cost, negligible)
        is_optimal = is_optimal or cost <= perfect
        yield Round(search.theta[None].copy(), cost, is_optimal)


@kernel
def _round(
    search: _Search, hessian: _Hessian, cost: float, negligible: float
) -> tuple[float, bool]:
    """Move θ once. Returns the new cost, and whether it is the least."""
    if math.isnan(cost):  # nothing is known yet: go from zero to the start
        _find_gains(search)
        cost = _try(search, 1.0)[0]
        _move(search, 1.0)
    _point_downhill(search)
    _update_hessian(search, hessian)
    promise = divide(hessian.sums, search.l2, search.free, search.direction, hessian.factor)
    if promise <= negligible * cost:
        _move(search, 1.0)
        return cost, True
    _find_gains(search)
    distance, cost, is_level = _search_line(search, cost, promise)
    _move(search, distance)
    return cost, not is_level and promise <= 1e-10 * cost  # rounding hides the way down


@kernel(reorder=True, inner=True)
def _point_downhill(search: _Search) -> None:
    """Set the direction to -g."""
    push, direction = search.push, search.direction
    np.dot(push, search.X, direction[1:])
    for j in range(1, len(direction)):
        direction[j] -= search.l2 * search.theta[j]
    total = 0.0
    for row in range(len(push)):
        total += push[row]
    direction[0] = total


@kernel(borrows=True, inner=True)
def _update_hessian(search: _Search, hessian: _Hessian) -> None:
    """Correct the sums for the rows whose bend has changed, unless starting afresh is less work."""
    bend, change = search.bend, search.gain  # the gains have been spent, so their room is free
    sums, batch, members, _, counted, peak = hessian
    n_bent = n_stale = 0
    for row in range(len(bend)):
        is_stale = abs(bend[row] - counted[row]) > STALE * counted[row]
        change[row] = bend[row] - counted[row] if is_stale else 0.0
        counted[row] += change[row]
        n_bent, n_stale = n_bent + (bend[row] > 0), n_stale + is_stale
    afresh = n_stale > 0.7 * n_bent
    if not afresh:
        add_bends(search.X, change, sums, batch, members)
        for j in range(len(peak)):  # taking away nearly all of a sum leaves mostly rounding
            peak[j] = max(peak[j], sums[j, j])
            afresh |= sums[j, j] < 0.01 * peak[j]
    if afresh:
        for j in range(len(peak)):
            for k in range(j + 1):
                sums[j, k] = 0
        add_bends(search.X, bend, sums, batch, members)
        for j in range(len(peak)):
            peak[j] = sums[j, j]
        for row in range(len(bend)):
            counted[row] = bend[row]


@kernel(inner=True)
def _find_gains(search: _Search) -> None:
    """With these, trying a distance along the direction need not read X."""
    gain, side, weight, lift = search.gain, search.side, search.weight, search.direction[0]
    np.dot(search.X, search.direction[1:], gain)
    for row in range(len(gain)):  # a row that does not count must not overflow either
        found = side[row] * (gain[row] + lift)
        gain[row] = found if weight[row] else 0.0


@step
def _search_line(search: _Search, cost: float, promise: float) -> tuple[float, float, bool]:
    """A distance at which the cost has nearly levelled out, the cost there, and whether it has.

    This is Newton's method again, on one number, kept between a short and a long distance.
    """
    short, long, distance = 0.0, np.inf, 1.0
    for _ in range(60):
        reached, slope, curve = _try(search, distance)
        if abs(slope) <= 0.03 * promise and (slope <= 0 or reached <= cost * (1 + ROUNDING)):
            return distance, reached, True
        short, long = (distance, long) if slope < 0 else (short, distance)
        distance -= slope / curve
        if not short < distance < min(long, 10 * short if short else long):
            distance = min(10 * short, (short + long) / 2) if short else long / 10
    return short, _try(search, short)[0], False


@kernel(reorder=True, borrows=True, inner=True)
def _try(search: _Search, distance: float) -> tuple[float, float, float]:
    """The cost at a distance, and its two derivatives. Each row's push and bend are left there."""
    _, weight, side, softness, most_pull, l2, _, theta, direction = search[:9]
    shortfall, gain, pushes, bends = search[9:]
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
def _move(search: _Search, distance: float) -> None:
    theta, shortfall, gain = search.theta, search.shortfall, search.gain
    for j in range(len(theta)):
        theta[j] += distance * search.direction[j]
    for row in range(len(gain)):
        shortfall[row] -= distance * gain[row]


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
