"""What the kernels that grow a tree hand to one another."""

from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints

LEAF = -1  # in place of a feature or a child
UNDEFINED = -2  # the feature and threshold of a leaf in a finished Tree
NOT_LISTED = -1
MAX_BINS = 1024
MAX_RADIX_BITS = 11

unsigned: Any = np.uint32  # an index that cannot be negative needs no test for counting backwards
wide: Any = np.int64  # a 32-bit number, made safe to shift and multiply


def record(fields: list[tuple[str, type]]) -> Any:
    """A dtype whose fields are attributes, in a kernel and in plain Python."""
    return np.dtype((np.record, np.dtype(fields, align=True)))


_NODE_FIELDS: list[tuple[str, type]] = [
    ("start", np.int32),  # the node holds rows[start:stop]
    ("stop", np.int32),
    ("depth", np.int32),
    ("seed", np.uint32),
    ("weight", np.float64),
    ("impurity", np.float64),
    # The best split, or the best so far:
    ("gain", np.float64),
    ("feature", np.int32),
    ("ordering", np.int32),  # which of the feature's orderings is cut; 1 sends gaps left
    ("below", np.int32),  # the keys on either side of the cut; see ``splits._part_rows``
    ("above", np.int32),
    ("child", np.int32),  # the left child; the right one is the node after it
    ("has_missing", np.bool_),
    # How far the search has come:
    ("varies", np.bool_),  # whether a feature that is not constant has been drawn
    ("n_searched", np.int32),
]
NODE = record(_NODE_FIELDS)
# Under monotonic constraints, a node's value has bounds, and its children's meet in the middle.
# By the absolute error, gains within a margin are tied.
# These come first, or Numba would take such a node for a plain one, with a warning.
BOUNDED_NODE = record([(x, float) for x in ("lower", "upper", "middle", "margin")] + _NODE_FIELDS)
# One row in a line of them, sorted by y; see ``medians``.
PLACE = record([("y", float), ("weight", float), ("before", np.uint32), ("after", np.uint32)])

# Entry b + 1 first gathers bin b. A scan then turns rows and weight into totals of all before.
BIN = record(
    [
        ("n_rows", np.int64),
        ("weight", np.float64),
        ("alone", np.float64),
        ("ceiling", np.float64),  # no cut inside the bin can score more than this
    ]
)


class Sample(NamedTuple):
    """The data that one tree learns from."""

    # [features, rows], in 16 bits if they fit and else in 32; the other array is empty.
    short_ranks: Ints
    long_ranks: Ints
    is_categorical: Array
    target: Floats  # [outputs, rows]: an amount, or the position of a class
    weight: Floats
    rows: Ints  # those that have weight, kept so that each node's rows lie together


class Lists(NamedTuple):
    """The nonzero values of the columns that are mostly zero, by column and again by row."""

    dense_line: Ints  # for any other column, its line in the ``Sample``'s ranks; else NOT_LISTED
    zero_rank: Ints
    starts: Ints  # a column's items are items[starts[feature]:starts[feature + 1]], lowest first
    items: Ints  # a rank, followed by a 32-bit row
    row_starts: Ints  # these three are CSR, with NOT_LISTED for the rank of all other entries
    features: Ints
    ranks: Ints


class Nonzeros(NamedTuple):
    """The lists, as one thread reads them for one tree; see ``zeros``."""

    lists: Lists
    place: Ints  # where each row is in ``Sample.rows``; -1 if it is not there
    found: Ints  # one feature's items in the node being searched, from found[1] on
    # The items of a small node, in a chain for each feature. A link of 0 ends a chain.
    first_link: Ints
    next_link: Ints
    linked_item: Ints
    linked_feature: Ints


class FullSearch(NamedTuple):
    """What ``full_search`` needs, and one thread's scratch space for it."""

    directions: Ints  # for each feature: 1 if the answer may only rise with it, -1 fall, or 0
    # The rest is for the absolute error.
    target_ranks: Ints  # [outputs, rows]
    place: Ints  # [outputs, rows of the node]: where in the line
    line: Array  # [outputs, places]
    gains: Floats  # [sides, cuts]
    medians: Floats


class Rules(NamedTuple):
    """How splits are judged, and when to stop."""

    criterion: int
    is_random: bool  # whether each feature offers one random threshold, and not its best
    max_depth: int
    max_features: int
    min_rows_split: int
    min_rows_leaf: int
    min_weight_leaf: float
    min_gain: float
    forbids_zero: bool = False  # whether a leaf needs some of every amount, as Poisson's loss does
    one_row: float = 0.0  # the weight of one observation; see ``orderings.luck``


class Totals(NamedTuple):
    """The node being searched, as a whole. See ``impurity`` for the terms."""

    criterion: int
    n_outputs: int
    n_slots: int
    n_rows: int
    weight: float
    score: float
    perfect_score: float
    unit: float  # turns a difference of scores into weighted impurity
    # A group's value (its mean, or its share of the second class) is centre + scale * S[0] / W.
    centre: float
    scale: float


class Work(NamedTuple):
    """One thread's scratch space."""

    # For each row of the node being searched:
    weight: Floats
    amount: Floats  # [outputs, rows]
    alone: Floats  # only for amounts
    slot: Ints
    key: Ints
    best_key: Ints  # the keys that gave the best split so far
    # For each slot or class:
    total: Floats
    slot_of_class: Ints
    # For each bin, or bin and slot:
    bins: Array
    sums: Floats
    # For sorting:
    items: Ints
    spare: Ints
    counts: Ints
    features: Ints  # a deck to draw from


def scratch_space(n_rows: int, n_features: int, n_outputs: int, n_slots: int) -> Work:
    """Room to search any node of at most ``n_rows`` rows."""
    n_bins = min(n_rows, MAX_BINS) + 2
    return Work(
        weight=np.empty(n_rows),
        amount=np.empty((n_outputs, n_rows)),
        alone=np.empty(n_rows),
        slot=np.empty(n_rows, np.uint32),
        key=np.empty(n_rows, np.uint32),
        best_key=np.empty(n_rows, np.uint32),
        total=np.empty(n_slots),
        slot_of_class=np.empty(n_slots, np.uint32),
        bins=np.empty(n_bins, BIN),
        sums=np.empty(n_bins * n_slots),
        items=np.empty(n_rows + 2, np.int64),
        spare=np.empty(n_rows + 1, np.int64),
        counts=np.empty(1 << MAX_RADIX_BITS, np.uint32),
        features=np.arange(n_features, dtype=np.uint32),
    )
