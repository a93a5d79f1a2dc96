"""Every kind of column, as an order of the node's rows in which to look for one cut.

    numbers             by rank
    numbers with gaps   twice: with the missing values last (ordering 0), and first (ordering 1)
    categories          by each category's mean target, or its share of one class

Of the 2^m ways to part m categories, the best is always a cut in the order of their means, for
amounts and for two classes (Fisher 1958, On grouping for maximum homogeneity). With more
classes, we try the order by each class in turn, which may miss the best subset.

With so many subsets to choose from, one of them fits the noise: a column of row numbers parts any
two classes perfectly. So to be chosen, a subset must beat the other splits by more than ``luck``.
"""

import math
from typing import Any

import numpy as np

from plainlearn.core.arrays import Floats, Ints
from plainlearn.core.kernels import step
from plainlearn.trees.growing.impurity import is_squared
from plainlearn.trees.growing.ranks import MISSING
from plainlearn.trees.growing.records import Rules, Sample, Totals, Work, unsigned, wide
from plainlearn.trees.growing.sorting import LOW_HALF, sort_items

MEAN_BITS = 30
ROWS_PER_CATEGORY = 1.5  # in ``luck``; anything from 1 to 2 predicts about as well
WEIGHT, AMOUNT, KEY = 0, 1, 1  # the columns of the table of categories; keys replace amounts


@step
def load_ranks(node: Any, line: int, sample: Sample, keys: Ints) -> None:
    """Copy out the ranks that a node's rows have in one column."""
    rows = sample.rows[node.start : node.stop]
    if sample.short_ranks.size:
        for i in range(len(rows)):
            keys[i] = sample.short_ranks[unsigned(line), rows[i]]
    else:
        for i in range(len(rows)):
            keys[i] = sample.long_ranks[unsigned(line), rows[i]]


@step
def order_rows(
    feature: int, ordering: int, sample: Sample, totals: Totals, work: Work, table: Any
) -> tuple[int, int, int]:
    """Turn the ranks in ``work.key`` into the keys of this ordering.

    Returns the lowest key, the highest, and how many orderings there are. ``table`` holds two
    zeros for each category, or is None if X has no categories.
    """
    lowest = highest = work.key[0]
    for i in range(totals.n_rows):
        lowest, highest = min(lowest, work.key[i]), max(highest, work.key[i])
    low, high = wide(lowest), wide(highest)

    if low == high:
        return low, high, 1
    if table is not None and sample.is_categorical[feature]:
        n_categories = _order_categories(ordering, totals, work, table)
        one_will_do = n_categories == 2 or (totals.n_slots == 2 and totals.n_outputs == 1)
        return 0, n_categories - 1, 1 if one_will_do else totals.n_slots
    if low != MISSING:
        return low, high, 1
    if ordering == 0:
        for i in range(totals.n_rows):
            work.key[i] = high + 1 if work.key[i] == MISSING else work.key[i]
        return low, high + 1, 2
    return low, high, 2


@step
def luck(n_categories: int, totals: Totals, rules: Rules) -> float:
    """The gain that a subset of so many categories could owe to noise, with a margin.

    Each category past two is one more fitted mean. As in Mallows' Cp, it costs a row or two's
    impurity.
    """
    impurity = (totals.perfect_score - totals.score) / totals.weight
    if is_squared(totals.criterion) and totals.n_outputs == 1:
        impurity /= max(totals.n_slots - 1, 1)  # one split parts only one class from the others
    return (n_categories - 2) * ROWS_PER_CATEGORY * rules.one_row * impurity


def weight_of_a_row(weight: Floats) -> float:
    """Weights that count copies say how many rows there are. Any others are only shares."""
    weight = weight[weight > 0]
    unit = min(float(weight.min()), 1.0)
    with np.errstate(over="ignore"):
        copies = weight / unit
    if np.allclose(copies, np.rint(copies), rtol=1e-12, atol=0):
        return unit
    return float((weight / len(weight)).sum())


@step
def keep_one_cut(
    node: Any, feature: int, share: float, X: Floats, sample: Sample, work: Work
) -> None:
    """For ``splitter="random"``: leave only the cut at this share of the feature's range."""
    rows, lowest, highest = sample.rows[node.start : node.stop], math.inf, -math.inf
    for row in rows:
        lowest = X[row, feature] if X[row, feature] < lowest else lowest
        highest = X[row, feature] if X[row, feature] > highest else highest
    threshold = lowest * (1 - share) + highest * share
    threshold = threshold if lowest <= threshold < highest else lowest
    below, above = 0, LOW_HALF  # the keys next to the threshold, which all the rows will take
    for i in range(len(rows)):
        if X[rows[i], feature] <= threshold:
            below = max(below, wide(work.key[i]))
        elif X[rows[i], feature] > threshold:
            above = min(above, wide(work.key[i]))
    for i in range(len(rows)):
        if not math.isnan(X[rows[i], feature]):
            work.key[i] = below if work.key[i] <= below else above


@step
def _order_categories(slot: int, totals: Totals, work: Work, table: Floats) -> int:
    """Replace each category by its place in the order of mean amounts in this slot."""
    items, n_rows = work.items, totals.n_rows
    output, slot = (slot, 0) if totals.n_outputs > 1 else (0, slot)
    n_categories = 0
    for i in range(n_rows):
        category = work.key[i]
        items[n_categories] = category
        n_categories += table[category, WEIGHT] == 0
        table[category, WEIGHT] += work.weight[i]
        table[category, AMOUNT] += work.amount[output, i] * (work.slot[i] == slot)

    largest = 1e-300
    for j in range(n_categories):
        table[items[j], AMOUNT] /= table[items[j], WEIGHT]
        largest = max(largest, abs(table[items[j], AMOUNT]))
    for j in range(n_categories):  # as whole numbers, means that differ only by rounding tie
        mean = table[items[j], AMOUNT] / largest + 1
        items[j] |= wide(mean * (1 << MEAN_BITS - 1) + 0.5) << 32
    sort_items(items, n_categories, 0, 63, work.spare, work.counts)

    for j in range(n_categories):
        table[items[j] & LOW_HALF, KEY] = j
    for i in range(n_rows):
        work.key[i] = unsigned(table[work.key[i], KEY])
    for j in range(n_categories):
        table[items[j] & LOW_HALF, WEIGHT] = table[items[j] & LOW_HALF, AMOUNT] = 0.0
    return n_categories
