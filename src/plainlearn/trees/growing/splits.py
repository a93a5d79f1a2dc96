"""The greedy loop: find a node's best split, part its rows, and go on with the two children.

    for each node that waits (split_nodes):
        for each feature, in random order (_find_split):
            order the rows by it, and keep the best cut if it beats the best so far (_try_feature)
        part the rows by that cut, and let both children wait

Each node has its own stretch of the rows, and carries its own seed. Nodes thus share nothing, and
any thread can split any node at any time without changing the tree.
"""

from typing import Any

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.kernels import kernel, step
from plainlearn.trees.growing.cuts import NO_CUT, best_cut
from plainlearn.trees.growing.full_search import bound_children, try_every_cut
from plainlearn.trees.growing.impurity import (
    ABSOLUTE_ERROR,
    SQUARED_ERROR,
    TIE,
    load_amounts,
    load_classes,
)
from plainlearn.trees.growing.medians import load_medians
from plainlearn.trees.growing.orderings import keep_one_cut, load_ranks, luck, order_rows
from plainlearn.trees.growing.ranks import MISSING
from plainlearn.trees.growing.records import (
    LEAF,
    MAX_BINS,
    FullSearch,
    Nonzeros,
    Rules,
    Sample,
    Totals,
    Work,
    unsigned,
    wide,
)
from plainlearn.trees.growing.references import by_reference
from plainlearn.trees.growing.sorting import LOW_HALF
from plainlearn.trees.growing.zeros import (
    cannot_win,
    find_nonzeros,
    link_rows,
    load_listed_ranks,
    note_places,
    unlink_rows,
)

MAX_WAITING = 64  # the smaller child goes first, so at most log2(rows) nodes wait
SORTING_EFFORT = 16  # for each row, where adding it to a bin is 1: a few nanoseconds
LONG_SEARCH = 1 << 27  # the effort after which one node's search pauses, to let Ctrl-C be heard
DONE = -1
LEFT_DRAW, RIGHT_DRAW, THRESHOLD_DRAW = -1, -2, -3  # the draws from 0 up pick features


@kernel(borrows=True)
def split_nodes(
    nodes: Array,
    waiting: Ints,
    budget: int,
    sample: Sample,
    rules: Rules,
    work: Work,
    table: Any,
    nonzeros: Nonzeros | None,
    X: Floats | None,
    full: FullSearch | None,
    tally: tuple[None, ...],
) -> tuple[int, int]:
    """Grow from ``nodes[0]`` until the budget of effort is spent, or ``nodes`` is full.

    Returns how many nodes there are, and how many of them are left in ``waiting``.

    Numba compiles only the code that the types of the last five arguments call for. ``table`` is
    None without categories, ``nonzeros`` unless X is mostly zero, ``X`` unless thresholds are
    random, and ``full`` without medians or monotonic constraints. The criterion is the length of
    ``tally``, which is part of its type.
    """
    sample, rules, work = by_reference(sample), by_reference(rules), by_reference(work)
    n_nodes, n_waiting, waiting[0] = 1, 1, 0
    while n_waiting and budget > 0 and n_nodes + 2 <= len(nodes):
        node = nodes[waiting[n_waiting - 1]]
        if len(tally) < SQUARED_ERROR:
            totals = load_classes(node, sample, len(tally), work)
        else:
            totals = load_amounts(node, sample, len(tally), work)
        if full is not None and len(tally) == ABSOLUTE_ERROR:
            totals = load_medians(node, sample, totals, work, full)
        node.weight = totals.weight
        node.impurity = max(totals.perfect_score - totals.score, 0.0) * totals.unit / totals.weight

        is_mixed = totals.score < totals.perfect_score
        if is_mixed and totals.n_rows >= rules.min_rows_split and node.depth < rules.max_depth:
            budget -= _find_split(node, sample, totals, rules, work, table, nonzeros, X, full)
            if node.n_searched != DONE:
                break
        n_waiting -= 1
        node.gain = max(node.gain, 0.0) * totals.unit
        if node.feature == LEAF or node.gain < rules.min_gain:
            node.feature = LEAF
            continue

        middle = _part_rows(node, sample, totals, work)
        left, right = n_nodes, n_nodes + 1
        node.child, n_nodes = left, n_nodes + 2
        _start_child(nodes[left], node, wide(node.start), middle)
        _start_child(nodes[right], node, middle, wide(node.stop))
        if nonzeros is not None:
            note_places(node, sample, nonzeros)
        if full is not None:
            bound_children(node, nodes[left], nodes[right], full.directions[node.feature])
        left_is_smaller = 2 * (middle - node.start) < totals.n_rows
        waiting[n_waiting + left_is_smaller], waiting[n_waiting + 1 - left_is_smaller] = left, right
        n_waiting += 2
    return n_nodes, n_waiting


@step
def _find_split(
    node: Any,
    sample: Sample,
    totals: Totals,
    rules: Rules,
    work: Work,
    table: Any,
    nonzeros: Any,
    X: Any,
    full: Any,
) -> int:
    """Draw features at random, and keep the best cut of any. Return the effort that it took.

    Constant features count towards ``max_features``, but the draws go on until one varies.
    A long search pauses. When it goes on, of the features searched it repeats only the best.
    """
    n_drawn, effort, best_luck, n_links, n_found = 0, 0, 0.0, 0, 0
    n_searched, node.n_searched, node.gain = node.n_searched, DONE, -np.inf
    perfect_gain = (totals.perfect_score - totals.score) * (1 - TIE)
    if nonzeros is not None:
        effort = n_links = link_rows(node, sample, rules.max_features, nonzeros)
    while n_drawn < len(work.features) and node.gain < perfect_gain:
        if n_drawn >= max(rules.max_features, n_searched) and node.varies:
            break
        if effort > LONG_SEARCH and n_drawn > n_searched:
            node.n_searched = n_drawn
            break
        feature = _draw(work.features, n_drawn, wide(node.seed))
        n_drawn += 1
        if n_drawn <= n_searched and feature != node.feature:
            continue
        if nonzeros is not None:
            n_found, n_read = find_nonzeros(node, feature, n_links > 0, nonzeros, work)
            effort += n_read
            if cannot_win(node.gain, feature, n_found, nonzeros, totals, work):
                continue
        spent, best_luck = _try_feature(
            node, feature, n_found, best_luck, sample, totals, rules, work, table, nonzeros, X, full
        )
        effort += spent
    _put_back(work.features, n_drawn)
    if nonzeros is not None:
        unlink_rows(n_links, nonzeros)
    node.gain += best_luck
    return effort


@step
def _try_feature(
    node: Any,
    feature: int,
    n_found: int,
    best_luck: float,
    sample: Sample,
    totals: Totals,
    rules: Rules,
    work: Work,
    table: Any,
    nonzeros: Any,
    X: Any,
    full: Any,
) -> tuple[int, float]:
    """Note the feature's best cut in the node, if it beats the best so far.

    Returns the effort, and the ``luck`` that has been taken off the node's gain.
    """
    ordering, n_orderings, effort = 0, 1, 0
    while ordering < n_orderings:
        if nonzeros is None:
            load_ranks(node, feature, sample, work.key)
        else:
            load_listed_ranks(node, feature, n_found, nonzeros, sample, work.key)
        low, high, n_orderings = order_rows(feature, ordering, sample, totals, work, table)
        effort += totals.n_rows + min(totals.n_rows, MAX_BINS) * totals.n_slots
        if low == high:
            break
        node.varies, lucky = True, 0.0
        if table is not None and sample.is_categorical[feature]:
            lucky = luck(high + 1, totals, rules)
        elif X is not None:
            share = _scramble(wide(node.seed), THRESHOLD_DRAW - feature) / LOW_HALF
            keep_one_cut(node, feature, share, X, sample, work)
        to_beat = node.gain + lucky
        if full is None:
            gain, last_key, n_sorted = best_cut(low, high, to_beat, totals, rules, work)
        else:
            gain, last_key, n_sorted = try_every_cut(
                node, feature, high, to_beat, totals, rules, work, full
            )
        effort += n_sorted * (SORTING_EFFORT + totals.n_slots)
        if last_key != NO_CUT:
            node.gain, best_luck, node.has_missing = gain - lucky, lucky, low == MISSING
            node.feature, node.ordering, node.below, node.above = feature, ordering, last_key, high
            for i in range(totals.n_rows):
                work.best_key[i] = work.key[i]
        ordering += 1
    return effort, best_luck


@step
def _draw(deck: Ints, n_drawn: int, seed: int) -> int:
    """One step of a Fisher-Yates shuffle."""
    pick = n_drawn + (_scramble(seed, n_drawn) * (len(deck) - n_drawn) >> 32)
    deck[pick], deck[n_drawn] = deck[n_drawn], deck[pick]
    return wide(deck[n_drawn])


@step
def _put_back(deck: Ints, n_drawn: int) -> None:
    """Restore the deck's order, touching only the places that the draws changed."""
    for place in range(n_drawn):
        if deck[place] >= n_drawn:
            deck[deck[place]] = deck[place]
        deck[place] = place


@step
def _part_rows(node: Any, sample: Sample, totals: Totals, work: Work) -> int:
    """Move the left child's rows to the front, in order. Return where the right child's begin.

    The search left the node's highest key in ``above``. It becomes the lowest key on the right.
    """
    keys, last_key, high = work.best_key, node.below, node.above
    flip = False
    if sample.is_categorical[node.feature]:  # unseen categories go right: make that the heavier
        weight = 0.0
        for i in range(totals.n_rows):
            weight += work.weight[i] * (keys[i] <= last_key)
        flip = weight > totals.weight / 2 * (1 + TIE)

    rows, n_left, above = sample.rows[node.start : node.stop], 0, high
    for i in range(len(rows)):  # write each row to both sides, and keep one: no branch to guess
        row, goes_left = rows[i], (keys[i] <= last_key) != flip
        rows[unsigned(n_left)] = work.spare[unsigned(i - n_left)] = row
        n_left += goes_left
    for i in range(len(rows) - n_left):
        rows[n_left + i] = work.spare[i]
    for i in range(len(rows)):
        above = min(above, keys[i] if keys[i] > last_key else high)

    node.above = MISSING if node.has_missing and node.ordering == 0 and above == high else above
    return node.start + n_left


@step
def _start_child(child: Any, parent: Any, start: int, stop: int) -> None:
    child.start, child.stop, child.depth = start, stop, parent.depth + 1
    child.feature, child.gain, child.n_searched, child.varies = LEAF, 0.0, 0, False
    child.seed = _scramble(wide(parent.seed), LEFT_DRAW if start == parent.start else RIGHT_DRAW)


@step
def _scramble(seed: int, draw: int) -> int:
    """A random 32-bit number that depends on nothing but the seed and the draw."""
    bits = (seed + draw * 0x9E3779B9) & LOW_HALF
    for _ in range(2):
        bits = (bits ^ bits >> 16) * 0x45D9F3B & LOW_HALF
    return bits ^ bits >> 16
