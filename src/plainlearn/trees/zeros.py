"""Columns that are mostly zero, such as word counts, are judged without reading their zeros.

A cut scores the same whichever side we add up, since the other side is the rest of the node. So
we add up the side that holds no zero: the negative values from the lowest up, and the positive
ones from the highest down. That tells whether the column could beat the best split so far. Few
can, and those are searched as usual, so the tree is the same.
"""

from typing import Any

import numpy as np

from plainlearn.core.kernels import step
from plainlearn.trees.cuts import rounding_of
from plainlearn.trees.impurity import add_row, scores
from plainlearn.trees.records import Nonzeros, Sample, Totals, Work, unsigned, wide
from plainlearn.trees.sorting import LOW_HALF


@step
def cannot_win(
    node: Any, feature: int, nonzeros: Nonzeros | None, totals: Totals, work: Work
) -> bool:
    """Whether the feature's nonzero values show that none of its cuts is worth a search."""
    if nonzeros is None:
        return False
    first, stop = nonzeros.starts[feature], nonzeros.starts[feature + 1]
    if not nonzeros.is_listed[feature] or stop - first > 2 * totals.n_rows:
        return False

    items, n_items = work.items, 0
    for entry in range(first, stop):  # keep the node's own rows, and give them their index in it
        item = nonzeros.items[unsigned(entry)]
        i = unsigned(wide(nonzeros.place[item & LOW_HALF]) - node.start)
        items[unsigned(n_items + 1)] = item & ~LOW_HALF | i
        n_items += i < totals.n_rows
    items[0] = items[n_items + 1] = 0  # a key of zero ends either walk

    best = -np.inf
    for direction in range(-1, 2, 2):
        j, weight = 1 if direction > 0 else n_items, 0.0
        for slot in range(totals.n_slots):
            work.sums[slot] = 0.0
        while (items[unsigned(j)] >> 32) * direction < 0:
            key, i = items[unsigned(j)] >> 32, unsigned(items[unsigned(j)] & LOW_HALF)
            weight += work.weight[i]
            add_row(i, 0, totals, work)
            j += direction
            if items[unsigned(j)] >> 32 != key:
                side, rest = scores(
                    work.sums,
                    0,
                    work.total,
                    totals.n_slots,
                    weight,
                    totals.weight,
                    totals.criterion,
                )
                best = max(best, side + rest - totals.score)
    return n_items == 0 or best < node.gain - rounding_of(totals)


@step
def note_places(node: Any, sample: Sample, nonzeros: Nonzeros | None) -> None:
    """Follow the rows of a node that has just been parted."""
    if nonzeros is not None:
        for place in range(node.start, node.stop):
            nonzeros.place[sample.rows[place]] = place
