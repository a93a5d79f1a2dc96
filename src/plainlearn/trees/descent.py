"""Sending rows down trees.

One row's way down is a chain of loads, each waiting for the last, with a branch at every node
that the processor cannot guess. So a whole block of rows takes one step at a time, which lets
their loads overlap; and children lie side by side, which turns the branch into a sum:

    next node = first child + (x > threshold)
"""

from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.kernels import kernel, step
from plainlearn.trees.growing.records import record, unsigned

# A node in 16 bytes. A leaf is its own first child, under an infinite threshold.
FORK = record([("threshold", np.float64), ("feature", np.uint32), ("child", np.uint32)])


class Walk(NamedTuple):
    """Some trees, and room for one block of rows to walk down them."""

    roots: Ints
    forks: Array
    n_steps: int  # between looks at which rows have arrived
    rows: Ints  # those that are still on their way
    at: Ints  # the fork that each of them has come to
    reached: Ints  # [trees, rows]: the answer


class Detours(NamedTuple):
    """What only missing values and categories need. Without them, pass None and walk faster."""

    missing_go_right: Array
    category_spans: Ints  # [forks, 2]: where in ``categories`` a fork's codes start and stop
    categories: Floats


@kernel(borrows=True)
def descend_dense(X: Floats, start: int, cells: Floats, walk: Walk, detours: Any) -> bool:
    """Find the leaves of the rows from ``start`` on. Without detours, stop at a NaN or infinity.

    ``cells`` is this call's share of X to check, which also draws each block into the cache.
    """
    n_rows, n_features = walk.reached.shape[1], X.shape[1]
    for first in range(0, n_rows, len(walk.rows)):
        stop = min(first + len(walk.rows), n_rows)
        if detours is None and not _are_finite(cells[first * n_features : stop * n_features]):
            return False
        _descend(X, start + first, first, stop - first, walk, detours)
    return True


@kernel(borrows=True)
def descend_sparse(
    X: Any, start: int, column_of: Ints, block: Floats, walk: Walk, detours: Any
) -> bool:
    """The same for CSR, whose rows are copied into a block of zeros and then wiped off it again.

    The block has a line for each feature that the trees ask about, and a few for all the others.
    """
    n_rows = walk.reached.shape[1]
    if detours is None and not _are_finite(X.values[X.starts[start] : X.starts[start + n_rows]]):
        return False
    for first in range(0, n_rows, len(walk.rows)):
        size = min(len(walk.rows), n_rows - first)
        for is_wiping in range(2):
            for i in range(size):
                row = start + first + i
                for entry in range(X.starts[row], X.starts[row + 1]):
                    line = column_of[X.columns[entry]]
                    block[line, i] = 0.0 if is_wiping else block[line, i] + X.values[entry]
            if not is_wiping:
                _descend(block.T, 0, first, size, walk, detours)
    return True


@step
def _are_finite(cells: Floats) -> bool:
    are_finite = True
    for i in range(len(cells)):
        are_finite &= abs(cells[i]) < np.inf
    return are_finite


@step
def _descend(X: Floats, start: int, first: int, size: int, walk: Walk, detours: Any) -> None:
    """In each tree, move a block of rows down a level at a time, until all are at leaves."""
    forks, rows, at = walk.forks, walk.rows, walk.at
    for tree in range(len(walk.roots)):
        n_moving = size
        for i in range(size):
            rows[i], at[i] = start + i, walk.roots[tree]
        while n_moving:
            for _ in range(walk.n_steps):
                for i in range(n_moving):
                    fork = forks[at[i]]
                    x = X[rows[i], fork.feature]
                    goes_right = x > fork.threshold
                    if detours is not None and np.isnan(x) | np.isnan(fork.threshold):
                        goes_right = _goes_right(detours, at[i], x)
                    at[i] = fork.child + goes_right
            n_listed, n_moving = n_moving, 0
            for i in range(n_listed):  # the next row overwrites one that has arrived
                row, here = rows[i], at[i]
                rows[unsigned(n_moving)], at[unsigned(n_moving)] = row, here
                walk.reached[tree, unsigned(first - start + row)] = here
                n_moving += forks[here].child != here


@step
def _goes_right(detours: Detours, fork: int, x: float) -> bool:
    """The way of a missing value, or of a category: by bisecting the codes that go left."""
    if np.isnan(x):
        return detours.missing_go_right[fork]
    first = detours.category_spans[fork, 0]
    size = detours.category_spans[fork, 1] - first
    while size > 1:
        half = size >> 1
        first += half * (detours.categories[first + half] <= x)
        size -= half
    return size == 0 or detours.categories[first] != x


@kernel(borrows=True)
def add_leaves(values: Floats, reached: Ints, total: Floats) -> None:
    """To each row's total, add the values of its leaf in every tree."""
    for tree in range(len(reached)):
        for row in range(len(total)):
            leaf = reached[tree, row]
            for column in range(total.shape[1]):
                total[row, column] += values[leaf, column]
