"""The textbook's search, which sorts all of a node's rows and scores every cut.

It serves the fits that need each side's value as well as its sums: those by the absolute error,
and those under monotonic constraints.

If the answer may only rise with a feature, a cut in that feature needs left value <= right value.
That is not enough, since later splits could lift a leaf on the left above one on the right. So the
middle of the two values becomes an upper bound for the whole left branch and a lower bound for the
right, and in the end every value is clipped to its bounds.
"""

from typing import Any

from plainlearn.core.kernels import step
from plainlearn.trees.growing.cuts import NO_CUT, beats, is_allowed, rounding_of
from plainlearn.trees.growing.impurity import ABSOLUTE_ERROR, ROUNDING, TIE, add_row, scores
from plainlearn.trees.growing.medians import score_sides
from plainlearn.trees.growing.records import FullSearch, Rules, Totals, Work, unsigned, wide
from plainlearn.trees.growing.sorting import LOW_HALF, bit_length, sort_items


@step
def try_every_cut(
    node: Any,
    feature: int,
    high: int,
    to_beat: float,
    totals: Totals,
    rules: Rules,
    work: Work,
    full: FullSearch,
) -> tuple[float, int, int]:
    """Answers as ``cuts.best_cut`` does, and leaves the best cut's middle value in the node."""
    items, n_rows, n_slots = work.items, totals.n_rows, totals.n_slots
    for i in range(n_rows):
        items[i] = wide(work.key[i]) << 32 | i
    sort_items(items, n_rows, 32, 32 + bit_length(high), work.spare, work.counts)
    if totals.criterion == ABSOLUTE_ERROR:
        score_sides(totals, work, full)
    for slot in range(n_slots):
        work.sums[slot] = 0.0

    best, weight = NO_CUT, 0.0
    margin = node.margin if totals.criterion == ABSOLUTE_ERROR else rounding_of(totals) / 100
    for cut in range(n_rows - 1):
        key, i = items[cut] >> 32, unsigned(items[cut] & LOW_HALF)
        weight += work.weight[i]
        if totals.criterion == ABSOLUTE_ERROR:
            gain = full.gains[0, cut] + full.gains[1, cut]
            left_value, right_value = full.medians[0, cut], full.medians[1, cut]
        else:
            add_row(i, 0, totals, work)
            left, right = scores(
                work.sums, 0, work.total, n_slots, weight, totals.weight, totals.criterion
            )
            right_weight = max(totals.weight - weight, ROUNDING * totals.weight)
            left_value = work.sums[0] / weight
            right_value = (work.total[0] - work.sums[0]) / right_weight
            gain = left + right - totals.score
        if (
            beats(gain - margin, to_beat) & (items[cut + 1] >> 32 != key)
            and is_allowed(cut + 1, weight, 0, totals, rules, work)
            and _keeps_order(node, full.directions[feature], left_value, right_value, totals)
        ):
            to_beat, best = gain, key
            node.middle = totals.centre + totals.scale * (left_value + right_value) / 2
    return to_beat, best, n_rows


@step
def _keeps_order(node: Any, direction: int, left: float, right: float, totals: Totals) -> bool:
    """Whether two values lie in this direction, and within the node's bounds."""
    left, right = totals.centre + totals.scale * left, totals.centre + totals.scale * right
    slack = TIE * abs(totals.scale) + ROUNDING * abs(totals.centre)
    return direction == 0 or (
        direction * (left - right) <= slack
        and node.lower - slack <= min(left, right)
        and max(left, right) <= node.upper + slack
    )


@step
def bound_children(node: Any, left: Any, right: Any, direction: int) -> None:
    """Hand a node's bounds down, and part them at the middle if its feature is constrained."""
    left.lower = right.lower = node.lower
    left.upper = right.upper = node.upper
    middle = min(max(node.middle, node.lower), node.upper)
    if direction > 0:
        left.upper = right.lower = middle
    elif direction < 0:
        left.lower = right.upper = middle
