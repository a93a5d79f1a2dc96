"""One epoch of mini-batch or stochastic gradient descent.

Each batch B of rows takes the step

    w ← w - rate · (mean over B of L'(z, y) · x  +  λ/m · w)

The penalty shrinks every weight by the same factor. So w is held as ``scale · v``: shrinking
changes one number, and a step on sparse rows touches only the columns that they store.

Source: Bottou, "Stochastic gradient descent tricks" (2012).
"""

import math
import zlib
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from plainlearn.core.arrays import Floats, Ints, kernel_ready, read_only
from plainlearn.core.kernels import kernel, step
from plainlearn.core.objective import measured_from, positive_classes
from plainlearn.core.row_access import (
    AHEAD,
    add_row,
    dot_row,
    fetch,
    fetch_row,
    kernel_rows,
    shuffle,
    squared_norms,
)
from plainlearn.core.rows import MemoryRows
from plainlearn.core.threads import map_items
from plainlearn.linear.descent_plan import HINGE, LOG, SQUARED, Plan
from plainlearn.linear.scaled_view import ScaledView

_INSTALMENTS = 32  # the most in an epoch


def shuffle_seed(random_state: Any, n_steps: int = 0) -> int:
    """A state for ``shuffle``. Seeding one of NumPy's generators would outlast a small epoch."""
    if not isinstance(random_state, Integral):
        random_state = check_random_state(random_state).randint(2**31 - 1)
    return zlib.crc32(f"{random_state} {n_steps}".encode()) >> 1


class Pace(NamedTuple):
    """How the batches step. Step t, counted from ``n_steps``, has rate / (1 + decay · t)."""

    loss_code: int
    batch_size: int
    least_divisor: int  # a last batch with fewer rows is averaged as if it had this many
    rate: float
    decay: float
    n_steps: int
    fade: float  # the share of the rate that is lost with each batch of this epoch
    shrink: float  # λ/m
    # On scaled columns λ/m differs by column, so it is paid only once in each ``period`` batches.
    column_shrink: Floats
    period: int
    fit_intercept: bool


class MiniBatches:
    """The rows, held ready to be visited a batch at a time; in ``view``, if there is one."""

    def __init__(self, plan: Plan, view: ScaledView | None) -> None:
        rows = plan.objective.rows
        assert isinstance(rows, MemoryRows) and plan.batch_size is not None
        self.plan, self.view, self.seed = plan, view, plan.seed
        self.X = rows.X if view is None else view.rows(measured_from(plan.objective.origin, rows.X))
        self.order = np.flatnonzero(rows.weight)
        self.weight = read_only(rows.weight * (len(self.order) / plan.weight))
        self.size = min(plan.batch_size, len(self.order))
        self.count = -(-len(self.order) // self.size)
        self.least_divisor = 1 if view is None else self.size
        # An output's target is y itself; or 1 for the rows of its own class, and -1 for the rest.
        self.y = kernel_ready(rows.y)
        self.own_classes = [-1] if rows.classes is None else positive_classes(len(rows.classes))

    @cached_property
    def _lengths(self) -> tuple[Floats, float]:
        """Each row's squared length, with the intercept's 1; and the most that may set the rate."""
        lengths = np.where(self.weight > 0, 1 + squared_norms(self.X), 1)
        typical = self.weight @ lengths / self.weight.sum()
        return lengths, np.inf if self.view is None else 2 * typical

    @cached_property
    def sharpest_bend(self) -> float:
        """How much more sharply than all the rows a batch may bend, through one long row."""
        last_size = len(self.order) - (self.count - 1) * self.size
        heaviest = np.max(self.weight * np.minimum(*self._lengths))
        return float(heaviest / max(last_size, self.least_divisor))

    def _weights_at(self, rate: float) -> Floats:
        """Rows too long to set the rate would overshoot, so they count less until it has fallen."""
        if self.view is None:
            return self.weight
        lengths, limit = self._lengths
        limit /= min(1, max(rate * self.plan.loss.bend * self.sharpest_bend, 1e-100))
        return read_only(self.weight * np.minimum(1, limit / lengths))

    def visit(self, theta: Floats, rate: float, n_steps: int, fade: float) -> Floats:
        """The parameters after one epoch, over which the rate loses the share ``fade``."""
        plan, view = self.plan, self.view
        if self.seed is not None:
            self.seed = shuffle(self.order, self.seed)
        theta = theta.copy() if view is None else view.enter(theta)
        by_column = view is not None and plan.shrink > 0
        pace = Pace(
            plan.loss.code,
            self.size,
            self.least_divisor,
            float(rate),
            plan.decay,
            n_steps,
            fade=fade / self.count,
            shrink=0.0 if by_column else plan.shrink,
            column_shrink=plan.shrink * view.unit**2 if view and by_column else np.empty(0),
            period=-(-self.count // _INSTALMENTS) if by_column else self.count,
            fit_intercept=bool(plan.objective.free[0]),
        )
        rows = kernel_rows(self.X), self.y, self._weights_at(rate), self.order

        def descend(output: int) -> None:
            _step_through(*rows, self.own_classes[output], theta[output], np.empty(self.size), pace)

        map_items(descend, range(len(theta)), None if self.X.size > 1 << 14 else 1)
        return theta if view is None else view.leave(theta)


@kernel(borrows=True)
def _step_through(
    X: Any,
    y: Floats,
    weight: Floats,
    order: Ints,
    own_class: int,
    theta: Floats,
    slopes: Floats,
    pace: Pace,
) -> None:
    """Update one output's θ = (b, w) in place, visiting the rows in ``order``.

    ``slopes`` is room for one batch.
    """
    intercept, v, scale = theta[0], theta[1:], 1.0
    owed, due = 0.0, pace.period  # the rates since the last instalment, and when the next falls
    for batch, start in enumerate(range(0, len(order), pace.batch_size)):
        size = min(pace.batch_size, len(order) - start)
        for at in range(size):  # the whole batch is scored before anything moves
            coming = order[min(start + at + AHEAD, len(order) - 1)]
            fetch_row(X, coming)
            fetch(y, coming)
            fetch(weight, coming)
            row = order[start + at]
            target = y[row] if own_class < 0 else 2.0 * (y[row] == own_class) - 1
            score = intercept + scale * dot_row(X, row, v)
            slopes[at] = weight[row] * slope_of(pace.loss_code, score, target)

        rate = pace.rate * (1 - pace.fade * batch) / (1 + pace.decay * (pace.n_steps + batch))
        scale = shrunk(v, scale, 1 - rate * pace.shrink)
        length = rate / max(size, pace.least_divisor)
        for at in range(size):
            if slopes[at] != 0:
                add_row(X, order[start + at], -length / scale * slopes[at], v)
                intercept -= length * slopes[at] * pace.fit_intercept
        owed += rate
        if batch + 1 == due or start + size == len(order):
            for j in range(len(pace.column_shrink)):
                v[j] /= 1 + owed * pace.column_shrink[j]
            owed, due = 0.0, due + pace.period
    theta[0] = intercept
    for j in range(len(v) if scale != 1 else 0):
        v[j] *= scale


@step
def slope_of(loss_code: int, score: float, target: float) -> float:
    """The slopes of ``core/losses.py``, for one score. A class's target is -1 or 1."""
    if loss_code == SQUARED:
        return score - target
    if loss_code == LOG:
        return -target / (1 + math.exp(min(target * score, 700.0)))
    shortfall = max(1 - target * score, 0.0)
    return -target * (shortfall > 0) if loss_code == HINGE else -2 * target * shortfall


@step
def shrunk(v: Floats, scale: float, factor: float) -> float:
    """The scale of ``factor · scale · v``. One too small to divide by is folded into v."""
    scale *= factor
    if abs(scale) > 1e-9:
        return scale
    for j in range(len(v)):
        v[j] *= scale
    return 1.0
