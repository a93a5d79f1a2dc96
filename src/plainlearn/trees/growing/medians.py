"""The absolute error: a leaf answers with its median, which a few wild targets cannot move.

    score = -Σ w |y - median|

No sums give a median, so the rows of a node are lined up in order of y, each linked to its two
neighbours. Taking one row out of the line moves the median by about one place. So taking the rows
out in the order of a feature gives the median and the error of every left side, and taking them
out in the opposite order gives those of every right side.

Measure y from the node's median. A side whose own median is m then gains

    Σ w (|y| - |y - m|) = 2 Σ w |y| over the rows between 0 and m  +  m (W - 2 W_before_m)

A wild target has no part in the right-hand form, so its size cannot drown the gain in rounding.
"""

from typing import Any

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.kernels import kernel, step
from plainlearn.trees.growing.impurity import TIE
from plainlearn.trees.growing.records import FullSearch, Sample, Totals, Work, unsigned, wide
from plainlearn.trees.growing.sorting import LOW_HALF, bit_length, sort_items


@step
def load_medians(node: Any, sample: Sample, totals: Totals, work: Work, full: FullSearch) -> Totals:
    """Line up a node's rows, and restate its totals as absolute errors."""
    n_rows, n_outputs = totals.n_rows, len(sample.target)
    error, median, nearest = 0.0, 0.0, 1.0
    for output in range(n_outputs):
        median, line = _line_up(node, output, sample, work, full), full.line[output]
        for place in range(1, n_rows + 1):
            line[place].y = (line[place].y - median) / totals.scale
            error += line[place].weight * abs(line[place].y)
            nearest = min(nearest, abs(line[place].y) if line[place].y else nearest)
    node.margin = TIE * totals.weight * nearest  # medians often tie at a gain of zero
    criterion, weight, scale = totals.criterion, totals.weight, totals.scale
    unit = scale / n_outputs
    return Totals(
        criterion, n_outputs, totals.n_slots, n_rows, weight, -error, 0.0, unit, median, scale
    )


@step
def _line_up(node: Any, output: int, sample: Sample, work: Work, full: FullSearch) -> float:
    """Put a node's rows in order of y, from place 1 on. Return their weighted median."""
    rows, line = sample.rows[node.start : node.stop], full.line[output]
    for i in range(len(rows)):
        work.items[i] = wide(full.target_ranks[output, rows[i]]) << 32 | i
    high_bit = 32 + bit_length(len(sample.weight))
    sort_items(work.items, len(rows), 32, high_bit, work.spare, work.counts)
    half = 0.0
    for place in range(1, len(rows) + 1):
        i = work.items[place - 1] & LOW_HALF
        full.place[output, i] = place
        line[place].y, line[place].weight = sample.target[output, rows[i]], sample.weight[rows[i]]
        half += line[place].weight / 2

    middle, through = 1, line[1].weight
    while through < half * (1 - TIE):
        middle += 1
        through += line[middle].weight
    return (line[middle].y + line[middle + (through <= half * (1 + TIE))].y) / 2


@step
def score_sides(totals: Totals, work: Work, full: FullSearch) -> None:
    """The gain and the median on either side of each cut in the sorted ``work.items``."""
    for side in range(2):
        for cut in range(totals.n_rows):
            full.gains[side, cut] = 0.0
        for output in range(totals.n_outputs):
            _take_rows_out(side, output, totals.n_rows, work.items, full)


@step
def _take_rows_out(side: int, output: int, n_rows: int, items: Ints, full: FullSearch) -> None:
    """Keep up the median, and the three sums in the formula above."""
    line, n_before = full.line[output], 0
    weight = weight_before = between = 0.0
    for place in range(1, n_rows + 1):
        line[place].before, line[place].after = place - 1, place + 1
        weight += line[place].weight
        weight_before += line[place].weight * (line[place].y < 0)
        n_before += line[place].y < 0

    middle = unsigned(n_before + 1)
    for n_gone in range(n_rows - 1):
        cut = n_gone if side else n_rows - 2 - n_gone
        place = full.place[output, unsigned(items[unsigned(cut + 1 - side)] & LOW_HALF)]
        gone = line[place]
        line[gone.before].after, line[gone.after].before = gone.after, gone.before
        weight -= gone.weight
        weight_before -= gone.weight * (place < middle)
        between -= gone.weight * abs(gone.y) * ((place < middle) != (gone.y < 0))
        middle = gone.after if place == middle else middle

        half = weight / 2 * (1 - TIE)
        while middle > n_rows or (weight_before >= half and line[middle].before > 0):
            middle = line[middle].before
            weight_before -= line[middle].weight
            between -= line[middle].weight * line[middle].y
        while weight_before + line[middle].weight < half and line[middle].after <= n_rows:
            weight_before += line[middle].weight
            between += line[middle].weight * line[middle].y
            middle = line[middle].after

        low = line[middle]
        is_tied = weight_before + low.weight <= weight / 2 * (1 + TIE)
        high = line[low.after if is_tied & (low.after <= n_rows) else middle]
        full.medians[side, cut] = (low.y + high.y) / 2
        full.gains[side, cut] += 2 * between + low.y * (weight - 2 * weight_before)


@kernel(borrows=True)
def find_medians(
    nodes: Array, order: Ints, sample: Sample, work: Work, full: FullSearch, medians: Floats
) -> None:
    """Each output's median in each of these nodes."""
    for position in range(len(order)):
        for output in range(medians.shape[1]):
            medians[position, output] = _line_up(nodes[order[position]], output, sample, work, full)
