"""The best place to cut a node's rows, in the order of their keys.

The textbook sorts the rows and scores every cut. We find the same cut, but sort very few rows:

1. Add the rows up in bins of neighbouring keys, and score the cuts between bins.
2. Put a ceiling on the cuts inside each bin. Pooling rows never raises their score, so no such
   cut beats setting each of the bin's rows apart:

       ceiling = score(rows before the bin) + Σ alone(rows in it) + score(rows after it)

3. Sort and scan only the rows of bins whose ceiling reaches the best score so far. For most
   features there is no such bin.

A column with few values gets a bin for each, and step 1 is all. A small node is one bin.
"""

import math

import numpy as np

from plainlearn.core.kernels import step
from plainlearn.trees.growing.impurity import (
    ENTROPY,
    GINI,
    POISSON,
    ROUNDING,
    SQUARED_ERROR,
    TIE,
    add_row,
    is_squared,
    scores,
)
from plainlearn.trees.growing.records import MAX_BINS, Rules, Totals, Work, unsigned, wide
from plainlearn.trees.growing.sorting import LOW_HALF, bit_length, sort_items

NO_CUT = -1
SMALL_NODE = 16  # rows; sorting them all is quicker than binning
LARGE_NODE = 4096  # rows; from here on the second ceiling pays
ROWS_PER_BIN = 4
CROWDED = 32  # rows in a bin
FEW_KEYS = 32  # with more, two rows in a row seldom share a bin
FEW_CLASSES = 8


@step
def best_cut(
    low: int, high: int, to_beat: float, totals: Totals, rules: Rules, work: Work
) -> tuple[float, int, int]:
    """The first best cut, if it beats ``to_beat``.

    Returns its gain, the last key on its left, and how many rows had to be sorted.
    """
    key_bits, n_rows = bit_length(high - low), totals.n_rows
    if _has_many_classes(totals):  # each bin then costs more, so use as few as a smaller node would
        n_rows = n_rows * FEW_CLASSES // totals.n_slots
    shift = _bin_width_bits(high - low, key_bits, n_rows)
    # Adding to a sum must wait for the last addition, so crowded bins are split into lanes.
    lane_bits = 2 if shift == 0 and high - low < min(totals.n_rows // CROWDED, FEW_KEYS) else 0
    n_bins = (((high - low) >> shift) + 1) << lane_bits
    _empty_bins(n_bins + 1, totals.n_slots, work)

    floor = -np.inf
    if n_bins > 1:
        _fill_bins(low, shift, lane_bits, totals, work)
        gain, last_bin = _scan_bins(n_bins, lane_bits, to_beat, totals, rules, work)
        if shift == 0:
            return gain, NO_CUT if last_bin == NO_CUT else low + last_bin, 0
        floor = totals.score + gain - rounding_of(totals)
        if totals.n_rows > LARGE_NODE and is_squared(totals.criterion):
            _lower_ceilings(n_bins, floor, totals, work)

    n_items = _shortlist(low, shift, n_bins, floor, totals.n_rows, work)
    sort_items(work.items, n_items, 32, 32 + key_bits, work.spare, work.counts)
    gain, last_key = _scan_rows(n_items, shift, to_beat, totals, rules, work)
    return gain, NO_CUT if last_key == NO_CUT else low + last_key, n_items


@step
def _has_many_classes(totals: Totals) -> bool:
    return (totals.criterion == GINI) & (totals.n_slots > FEW_CLASSES)


@step
def _bin_width_bits(span: int, key_bits: int, n_rows: int) -> int:
    """Each bin covers 2 to this power of keys: one key if they are few, and all in a small node."""
    if span < min(n_rows // 2 + 1, MAX_BINS):
        return 0
    if n_rows <= SMALL_NODE:
        return key_bits
    shift = 1
    while span >> shift >= min(n_rows // ROWS_PER_BIN, MAX_BINS):
        shift += 1
    return shift


@step
def _empty_bins(n_bins: int, n_slots: int, work: Work) -> None:
    for b in range(n_bins):
        work.bins[b].n_rows, work.bins[b].weight = 0, 0.0
        work.bins[b].alone = work.bins[b].ceiling = 0.0
    for cell in range(n_bins * n_slots):
        work.sums[cell] = 0.0


@step
def _fill_bins(low: int, shift: int, lane_bits: int, totals: Totals, work: Work) -> None:
    """Add each row to the entry after its bin's, ready for the running totals."""
    last_lane = (1 << lane_bits) - 1
    for i in range(totals.n_rows):
        b = unsigned(((work.key[i] - low) >> shift << lane_bits) + (i & last_lane) + 1)
        work.bins[b].n_rows += 1
        add_row(unsigned(i), b * totals.n_slots, totals, work)
        if totals.criterion >= SQUARED_ERROR:  # for classes, these two follow from the sums
            work.bins[b].weight += work.weight[i]
            work.bins[b].alone += work.alone[i]


@step
def _scan_bins(
    n_bins: int, lane_bits: int, to_beat: float, totals: Totals, rules: Rules, work: Work
) -> tuple[float, int]:
    """Score the cut after each bin. Leave each bin its ceiling, and the sums of all before it."""
    bins, sums, n_slots = work.bins, work.sums, totals.n_slots
    best, score_before = NO_CUT, 0.0
    n_rows, weight = 0, 0.0
    for b in range(n_bins):
        through, at = bins[b + 1], (b + 1) * n_slots
        amount = 0.0
        for slot in range(n_slots):
            amount += sums[unsigned(at + slot)]
            sums[unsigned(at + slot)] += sums[unsigned(at + slot - n_slots)]
        if totals.criterion < SQUARED_ERROR:
            through.weight, through.alone = amount, 0.0 if totals.criterion == ENTROPY else amount
        through.n_rows = n_rows = n_rows + through.n_rows
        through.weight = weight = weight + through.weight
        if (b + 1) & ((1 << lane_bits) - 1):  # a cut comes only after a bin's last lane
            continue
        left, right = scores(
            sums, at, work.total, n_slots, max(weight, 1e-300), totals.weight, totals.criterion
        )
        bins[b].ceiling = score_before + through.alone + right
        score_before = left
        gain = left + right - totals.score
        if beats(gain, to_beat) and is_allowed(n_rows, weight, at, totals, rules, work):
            to_beat, best = gain, b >> lane_bits
    return to_beat, best


@step
def _lower_ceilings(n_bins: int, floor: float, totals: Totals, work: Work) -> None:
    """A second ceiling for squared scores, which is far lower for large bins of noisy rows.

    Let R be the sum of the residuals on the left; then gain = |R|² W / (W_left W_right). Inside
    a bin, R strays from the mean of its values at the two edges by at most half the sum of the
    rows' |residuals|, and that sum is at most sqrt(bin's weight * Σ residual²).
    """
    for b in range(n_bins):
        before, through = work.bins[b].weight, work.bins[b + 1].weight
        balance = min(before * (totals.weight - before), through * (totals.weight - through))
        if work.bins[b].ceiling < floor or balance <= 0:
            continue
        centre, squares = 0.0, work.bins[b + 1].alone + TIE * totals.weight
        for slot in range(totals.n_slots):
            mean, at = work.total[slot] / totals.weight, b * totals.n_slots + slot
            first, last = work.sums[at], work.sums[at + totals.n_slots]
            residuals = first + last - mean * (before + through)
            centre += residuals * residuals
            squares += mean * (mean * (through - before) - 2 * (last - first))
        reach = (math.sqrt(centre) + math.sqrt((through - before) * squares)) / 2
        ceiling = totals.score + reach * reach * totals.weight / balance
        work.bins[b].ceiling = min(work.bins[b].ceiling, ceiling)


@step
def _shortlist(low: int, shift: int, n_bins: int, floor: float, n_rows: int, work: Work) -> int:
    """List the key and index of each row whose bin's ceiling reaches the floor."""
    n_items, any_bin = 0, False
    for b in range(n_bins):
        any_bin |= work.bins[b].ceiling >= floor
    if any_bin:
        for i in range(n_rows):
            key = wide(work.key[i]) - low
            work.items[unsigned(n_items)] = key << 32 | i  # overwritten, unless the row is kept
            n_items += work.bins[unsigned(key >> shift)].ceiling >= floor
    return n_items


@step
def _scan_rows(
    n_items: int, shift: int, to_beat: float, totals: Totals, rules: Rules, work: Work
) -> tuple[float, int]:
    """Move the sorted rows to the left one by one, and score the cut after each distinct key.

    A row changes only one class's sum, so gini's two sums of squares are quick to keep up. With
    many classes, that rough score picks the few cuts that are worth scoring in full.
    """
    best, has_many_classes = NO_CUT, _has_many_classes(totals)
    left_squares, right_squares, last_at = 0.0, 0.0, -1
    slack = TIE * totals.weight * totals.weight
    work.items[n_items] = -1
    for j in range(n_items):
        key, i = work.items[j] >> 32, unsigned(work.items[j] & LOW_HALF)
        before, at = work.bins[unsigned(key >> shift)], (key >> shift) * totals.n_slots
        before.n_rows = n_rows = before.n_rows + 1
        before.weight = weight = before.weight + work.weight[i]
        right_weight = max(totals.weight - weight, ROUNDING * totals.weight)
        add_row(i, at, totals, work)
        is_worth_scoring = work.items[j + 1] >> 32 != key
        if has_many_classes:
            moved, on_left = work.weight[i], work.sums[unsigned(at + work.slot[i])]
            left_squares += moved * (2 * on_left - moved) if at == last_at else np.inf
            right_squares -= moved * (2 * (work.total[work.slot[i]] - on_left) + moved)
            rough = left_squares / weight + (right_squares + slack) / right_weight
            is_worth_scoring &= rough - totals.score >= to_beat
        if is_worth_scoring:
            left, right = scores(
                work.sums, at, work.total, totals.n_slots, weight, totals.weight, totals.criterion
            )
            left_squares, right_squares, last_at = left * weight, right * right_weight, at
            gain = left + right - totals.score
            if beats(gain, to_beat) and is_allowed(n_rows, weight, at, totals, rules, work):
                to_beat, best = gain, key
    return to_beat, best


@step
def rounding_of(totals: Totals) -> float:
    """More than rounding can move any score in this node."""
    return TIE * (abs(totals.score) + abs(totals.perfect_score))


@step
def beats(gain: float, to_beat: float) -> bool:
    return gain > to_beat * (1 + TIE)


@step
def is_allowed(
    n_rows: int, weight: float, at: int, totals: Totals, rules: Rules, work: Work
) -> bool:
    """Whether the left side, whose sums start at ``at``, and the right side could be leaves."""
    if totals.criterion == POISSON and rules.forbids_zero:  # a rate of zero has an infinite loss
        for slot in range(totals.n_slots):
            left, total = work.sums[at + slot], work.total[slot]
            if min(left, total - left) < TIE * total:
                return False
    return (
        min(n_rows, totals.n_rows - n_rows) >= rules.min_rows_leaf
        and min(weight, totals.weight - weight) >= rules.min_weight_leaf
    )
