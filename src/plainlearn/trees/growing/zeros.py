"""Columns that are mostly zero, such as word counts, are judged without reading their zeros.

A cut scores the same whichever side we add up, since the other side is the rest of the node. So
we add up the side that holds no zero: the negative values from the lowest up, and the positive
ones from the highest down. That tells whether the column could beat the best split so far. Few
can, and those are searched as usual, so the tree is the same.

A large node picks its own rows out of each column's list. For a small node, it is quicker to read
its rows once, and link their values into a chain for each column.
"""

from typing import Any

import numpy as np

from plainlearn.core.arrays import Ints
from plainlearn.core.kernels import step
from plainlearn.trees.growing.cuts import rounding_of
from plainlearn.trees.growing.impurity import ABSOLUTE_ERROR, add_row, scores
from plainlearn.trees.growing.orderings import load_ranks
from plainlearn.trees.growing.ranks import MISSING
from plainlearn.trees.growing.records import (
    NOT_LISTED,
    Nonzeros,
    Sample,
    Totals,
    Work,
    unsigned,
    wide,
)
from plainlearn.trees.growing.sorting import LOW_HALF, bit_length, sort_items

# What an item in a chain costs, where one in a column's list costs 1: to link it, and to use it.
LINKING, USING = 3, 5


@step
def link_rows(node: Any, sample: Sample, max_features: int, nonzeros: Nonzeros) -> int:
    """Chain up the node's items, if that pays. Return how many links were made."""
    lists, rows = nonzeros.lists, sample.rows[node.start : node.stop]
    share = max_features / len(lists.zero_rank)
    room = min(
        int(len(lists.items) * share / (LINKING + USING * share)), len(nonzeros.next_link) - 2
    )
    for row in rows:
        room -= lists.row_starts[row + 1] - lists.row_starts[row]
        if room < 0:
            return 0
    link = 0
    for i in range(len(rows)):
        for entry in range(lists.row_starts[rows[i]], lists.row_starts[rows[i] + 1]):
            feature, rank = lists.features[unsigned(entry)], lists.ranks[unsigned(entry)]
            if rank != NOT_LISTED:
                link += 1
                nonzeros.linked_item[unsigned(link)] = wide(rank) << 32 | i
                nonzeros.linked_feature[unsigned(link)] = feature
                nonzeros.next_link[unsigned(link)] = nonzeros.first_link[feature]
                nonzeros.first_link[feature] = link
    return link


@step
def unlink_rows(n_links: int, nonzeros: Nonzeros) -> None:
    for link in range(1, n_links + 1):
        nonzeros.first_link[nonzeros.linked_feature[link]] = 0


@step
def find_nonzeros(
    node: Any, feature: int, is_linked: bool, nonzeros: Nonzeros, work: Work
) -> tuple[int, int]:
    """List the rank and index of the node's rows that are not zero here, lowest first.

    Returns how many there are, and how many items were read.
    """
    lists, found, n_found = nonzeros.lists, nonzeros.found[1:], 0
    if is_linked:
        link, all_bits = nonzeros.first_link[unsigned(feature)], 0
        while link:
            found[unsigned(n_found)] = item = nonzeros.linked_item[link]
            link, n_found, all_bits = nonzeros.next_link[link], n_found + 1, all_bits | item
        if n_found > 1:
            sort_items(found, n_found, 32, bit_length(all_bits | 1 << 32), work.spare, work.counts)
        return n_found, 1 + USING * n_found

    first, stop, n_rows = lists.starts[feature], lists.starts[feature + 1], node.stop - node.start
    for entry in range(first, stop):
        item = lists.items[unsigned(entry)]
        i = unsigned(wide(nonzeros.place[item & LOW_HALF]) - node.start)
        found[unsigned(n_found)] = item & ~LOW_HALF | i  # overwritten, unless the row is ours
        n_found += i < n_rows
    return n_found, 1 + stop - first


@step
def cannot_win(
    to_beat: float, feature: int, n_found: int, nonzeros: Nonzeros, totals: Totals, work: Work
) -> bool:
    """Whether the values found show that none of the feature's cuts is worth a search."""
    found = nonzeros.found
    if n_found == 0:
        return nonzeros.lists.dense_line[unsigned(feature)] == NOT_LISTED
    if totals.criterion == ABSOLUTE_ERROR or found[1] >> 32 == MISSING:
        return False

    best, zero = -np.inf, wide(nonzeros.lists.zero_rank[feature])
    found[0] = found[n_found + 1] = zero << 32  # ends either walk
    for direction in range(-1, 2, 2):
        j, weight = 1 if direction > 0 else n_found, 0.0
        for slot in range(totals.n_slots):
            work.sums[slot] = 0.0
        while ((found[unsigned(j)] >> 32) - zero) * direction < 0:
            key, i = found[unsigned(j)] >> 32, unsigned(found[unsigned(j)] & LOW_HALF)
            weight += work.weight[i]
            add_row(i, 0, totals, work)
            j += direction
            if found[unsigned(j)] >> 32 != key:
                n_slots, criterion = totals.n_slots, totals.criterion
                sides = scores(work.sums, 0, work.total, n_slots, weight, totals.weight, criterion)
                best = max(best, sides[0] + sides[1] - totals.score)
    return best < to_beat - rounding_of(totals)


@step
def load_listed_ranks(
    node: Any, feature: int, n_found: int, nonzeros: Nonzeros, sample: Sample, keys: Ints
) -> None:
    """Give every row the rank of zero, but for those that were found."""
    if nonzeros.lists.dense_line[feature] != NOT_LISTED:
        load_ranks(node, wide(nonzeros.lists.dense_line[feature]), sample, keys)
        return
    zero = nonzeros.lists.zero_rank[feature]
    for i in range(node.stop - node.start):
        keys[i] = zero
    for j in range(1, n_found + 1):
        keys[nonzeros.found[j] & LOW_HALF] = nonzeros.found[j] >> 32


@step
def note_places(node: Any, sample: Sample, nonzeros: Nonzeros) -> None:
    """Follow the rows of a node that has just been parted."""
    for place in range(node.start, node.stop):
        nonzeros.place[sample.rows[unsigned(place)]] = place
