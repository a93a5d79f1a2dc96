"""How mixed a group of rows is, from a few sums.

Each row adds its weight w to the group's weight W, and an *amount* to one *slot* of the sums S.
A row of class k adds w to slot k. A row with the target y adds w y to the only slot, or with
several targets, each to a slot of its own. A group's *score* is higher the purer it is:

    gini, squared_error    score = Σ S[k]² / W
    entropy, poisson       score = Σ S[k] log(S[k] / W)
    misclassification      score = max S[k]

The perfect score is what the rows would get if each stood *alone*, and the shortfall from it
is the textbook impurity:

    W * impurity = Σ alone - score
    gain of a split = score(left) + score(right) - score(both)

The absolute error is the one impurity that no sums give: see ``medians``.

Breiman, Friedman, Olshen and Stone (1984), Classification and Regression Trees.
"""

import math
from typing import Any

from plainlearn.core.kernels import step
from plainlearn.trees.growing.records import Sample, Totals, Work, unsigned

GINI, ENTROPY, MISCLASSIFICATION, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(6)
CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "misclassification": MISCLASSIFICATION,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}
ROUNDING = 1e-15
TIE = 1e-10  # gains this close count as equal, so that rounding never picks the winner
BITS_PER_NAT = 1 / math.log(2)


@step
def load_classes(node: Any, sample: Sample, criterion: int, work: Work) -> Totals:
    """Copy out a node's rows. Only the classes that are present get a slot: few, deep down."""
    rows, n_classes = sample.rows[node.start : node.stop], len(work.total)
    for cell in range(2 * n_classes):
        work.sums[cell] = 0.0
    for i in range(len(rows)):
        weight, label = sample.weight[rows[i]], unsigned(sample.target[0, rows[i]])
        work.weight[i] = work.amount[0, i] = weight
        work.slot[i] = label
        work.sums[2 * label + (i & 1)] += weight  # two sums, so that neither waits for the last

    n_slots, weight = 0, 0.0
    for label in range(n_classes):
        work.slot_of_class[label] = n_slots
        work.total[n_slots] = total = work.sums[2 * label] + work.sums[2 * label + 1]
        weight += total
        n_slots += total > 0
    if n_slots < n_classes:
        for i in range(len(rows)):
            work.slot[i] = work.slot_of_class[work.slot[i]]

    score = scores(work.total, 0, work.total, n_slots, weight, weight, criterion)[0]
    perfect, unit = (0.0, BITS_PER_NAT) if criterion == ENTROPY else (weight, 1.0)
    is_pure = n_slots == 1 or perfect - score <= ROUNDING * weight
    score = perfect if is_pure else score
    return Totals(criterion, 1, n_slots, len(rows), weight, score, perfect, unit, 1.0, -1.0)


@step
def load_amounts(node: Any, sample: Sample, criterion: int, work: Work) -> Totals:
    """Copy out a node's rows, with targets centred and scaled so that squares lose nothing.

    Only the outputs that vary in the node get a slot.
    """
    rows, n_slots = sample.rows[node.start : node.stop], 0
    weight = spread = largest = 0.0
    for i in range(len(rows)):
        work.weight[i], work.slot[i], work.alone[i] = sample.weight[rows[i]], 0, 0.0
        weight += work.weight[i]
    for output in range(len(sample.target)):
        first, total, own_spread = sample.target[output, rows[0]], 0.0, 0.0
        for i in range(len(rows)):
            work.amount[unsigned(n_slots), i] = y = sample.target[output, rows[i]]
            total += work.weight[i] * y
            own_spread = max(own_spread, abs(y - first))
        work.total[n_slots] = total / weight
        spread, largest = max(spread, own_spread), max(largest, total / weight)
        n_slots += own_spread > 0
    if n_slots == 0:
        return Totals(criterion, 1, 1, len(rows), weight, 0.0, 0.0, 1.0, 0.0, 1.0)

    scale, centre, perfect = largest if criterion == POISSON else spread, 0.0, 0.0
    for slot in range(n_slots):
        centre, total = 0.0 if criterion == POISSON else work.total[slot], 0.0
        for i in range(len(rows)):
            y = (work.amount[slot, i] - centre) / scale
            work.amount[slot, i] = amount = work.weight[i] * y
            alone = amount * (math.log(y) if criterion == POISSON and y > 0 else y)
            work.alone[i] += alone
            total += amount
            perfect += alone
        work.total[slot] = total
    score = scores(work.total, 0, work.total, n_slots, weight, weight, criterion)[0]
    unit = (scale if criterion == POISSON else scale * scale) / len(sample.target)
    return Totals(
        criterion, n_slots, n_slots, len(rows), weight, score, perfect, unit, centre, scale
    )


@step
def add_row(i: int, at: int, totals: Totals, work: Work) -> None:
    """Add a row's amounts to the sums that start at ``work.sums[at]``."""
    work.sums[unsigned(at + work.slot[i])] += work.amount[0, i]
    output = 1
    while output < totals.n_outputs:
        work.sums[unsigned(at + output)] += work.amount[output, i]
        output += 1


@step
def is_squared(criterion: int) -> bool:
    """Gini is the squared error of the classes, written as vectors of zeros and a one."""
    return (criterion == GINI) | (criterion == SQUARED_ERROR)


@step
def scores(
    sums: Any, at: int, total: Any, n_slots: int, left_weight: float, weight: float, criterion: int
) -> tuple[float, float]:
    """The scores of the left side, whose sums start at ``sums[at]``, and of all the rest."""
    right_weight = max(weight - left_weight, ROUNDING * weight)
    if criterion == GINI and n_slots == 2:  # the commonest case, without a loop
        a, b = sums[unsigned(at)], sums[unsigned(at + 1)]
        c, d = total[0] - a, total[1] - b
        return (a * a + b * b) / left_weight, (c * c + d * d) / right_weight
    left_score = right_score = 0.0
    if is_squared(criterion):
        for slot in range(n_slots):
            left = sums[unsigned(at + slot)]
            right = total[slot] - left
            left_score += left * left
            right_score += right * right
        return left_score / left_weight, right_score / right_weight
    for slot in range(n_slots):
        left = sums[unsigned(at + slot)]
        right = total[slot] - left
        if criterion == MISCLASSIFICATION:
            left_score, right_score = max(left_score, left), max(right_score, right)
        else:
            left_score += left * math.log(left / left_weight) if left > 0 else 0.0
            right_score += right * math.log(right / right_weight) if right > 0 else 0.0
    return left_score, right_score
