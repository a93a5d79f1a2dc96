"""One epoch of the perceptron's rule: visit each row, and correct the mistakes.

Each correction changes the next score, so the rows cannot be shared among threads; only the
classes can. What a shuffled epoch mostly waits for is memory, so rows are sent for ahead of time.

Source of the L1 penalty: Langford, Li and Zhang, "Sparse online learning via truncated gradient"
(2009).
"""

from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints, kernel_ready
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import (
    AHEAD,
    add_each_row,
    add_row,
    dot_row,
    fetch,
    fetch_row,
    kernel_rows,
    shuffle,
)
from plainlearn.core.rows import MemoryRows
from plainlearn.core.threads import map_items, row_blocks
from plainlearn.linear.batches import shrunk

L1_INSTALMENTS = 16  # in each epoch; paying at every visit would touch every weight every time


class Rule(NamedTuple):
    """How one output learns."""

    nudges: Floats  # rate · t, for the rows of each class
    intercept_share: float  # of each nudge
    keep: float  # the share of w that the L2 penalty leaves at each visit
    l1: float  # what the L1 penalty takes from each |w| at each visit


def intercept_share(rows: MemoryRows) -> float:
    """How much of a nudge the intercept takes: all of it, except on rows like texts.

    A nudge from x moves the score of z by x·z through w, and by 1 through b. Two texts share so few
    words that the 1 would drown them, so it is lowered to a typical x·z, which is ‖mean row‖².
    Any lower, and a boundary far from zero would take too long to reach.
    """
    if rows.n_features < 200:
        return 1.0
    counted = np.flatnonzero(rows.weight)
    sampled, sums = np.zeros((rows.n_rows, 1)), np.zeros((1, 1 + rows.n_features))
    sampled[counted[:: len(counted) // 64 + 1]] = 1
    add_each_row(kernel_rows(rows.X), sampled, sums)
    means = sums[sums != 0][1:] / sums[0, 0]  # of the columns in use
    if len(means) > rows.n_features / 2:
        return 1.0
    return float(np.clip(np.einsum("j,j", means, means), 0.01, 1))


class Lessons:
    """The rows, held ready to be shown to each output of ``theta``, which changes in place."""

    def __init__(
        self, rows: MemoryRows, rules: list[Rule], theta: Floats, seed: int | None
    ) -> None:
        self.rules, self.theta, self.seed = rules, theta, seed
        self.data = kernel_rows(rows.X), kernel_ready(rows.y, np.intp), kernel_ready(rows.weight)
        self.order = np.flatnonzero(rows.weight)
        self.n_jobs = rows.n_jobs if rows.X.size > 1 << 16 else 1

    def epoch(self, outputs: Ints) -> Floats:
        """Each output's share of mistakes, and its mean shortfall."""
        if self.seed is not None:
            self.seed = shuffle(self.order, self.seed)
        tallies = np.array(map_items(self._teach, outputs.tolist(), self.n_jobs))
        if not (np.isfinite(tallies).all() and np.isfinite(self.theta).all()):
            raise ValueError("The perceptron's scores overflow float64. Scale X down.")
        return tallies.T / len(self.order)

    def _teach(self, output: int) -> Floats:
        theta, rule, tally = self.theta[output], self.rules[output], np.zeros(2)
        n_runs = L1_INSTALMENTS if rule.l1 else 1
        for run in row_blocks(len(self.order), -(-len(self.order) // n_runs)):
            tally += _correct_mistakes(*self.data, self.order[run], theta, rule)
            if due := rule.l1 * (run.stop - run.start):
                theta[1:] -= np.clip(theta[1:], -due, due)
        return tally


@kernel(borrows=True)
def _correct_mistakes(
    X: Any, codes: Ints, weight: Floats, order: Ints, theta: Floats, rule: Rule
) -> tuple[int, float]:
    """Visit the rows in ``order``. Returns the number of mistakes, and how far they fell short."""
    intercept, v, scale = theta[0], theta[1:], 1.0  # w = scale · v, so shrinking w is one product
    mistakes, shortfall = 0, 0.0
    for at in range(len(order)):
        coming = order[min(at + AHEAD, len(order) - 1)]
        fetch_row(X, coming)
        fetch(codes, coming)
        fetch(weight, coming)

        row = order[at]
        nudge = rule.nudges[codes[row]] * weight[row]
        score = intercept + scale * dot_row(X, row, v)
        margin = score if nudge > 0 else -score
        scale = shrunk(v, scale, rule.keep)
        if not margin > 0 and nudge != 0:
            add_row(X, row, nudge / scale, v)
            intercept += nudge * rule.intercept_share
            mistakes, shortfall = mistakes + 1, shortfall - margin
    theta[0] = intercept
    for j in range(len(v) if scale != 1 else 0):
        v[j] *= scale
    return mistakes, shortfall
