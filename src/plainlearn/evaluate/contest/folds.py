"""Splitting rows so that a model is always tested on what it could not have known.

Copies of a row stay on one side of every split, and so does a group. With a time column, each
fold learns from the past and is tested on what came next.
"""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold, TimeSeriesSplit

from plainlearn.core.arrays import Array, Ints
from plainlearn.evaluate.display import counted, listed
from plainlearn.evaluate.inputs.problems import Problem, originals

MAX_TEST_ROWS = 20_000  # in one fold: a score is then good to a fraction of a percent
FEW_GROUPS = 500  # balancing the classes group by group is slow, and matters only with few


class Fold(NamedTuple):
    """Rows to learn from, in random order, and rows to be tested on."""

    train: Ints
    test: Ints


class Folds(NamedTuple):
    """The folds, how they were made, and what the user should know about them.

    ``units`` has a number for each row, shared by all the rows that had to stay together.
    """

    folds: list[Fold]
    units: Ints
    description: str
    notes: list[str]


def make_folds(problem: Problem, n_folds: int, seed: int) -> Folds:
    """Up to ``n_folds`` folds; fewer if there are not enough rows, groups or times."""
    if n_folds < 2:
        raise ValueError(f"Cross-validation needs at least 2 folds; got {n_folds}.")
    notes: list[str] = []
    if problem.times is not None:
        splits, kind = _forward_splits(problem.times, n_folds), "forward-in-time"
        units = np.arange(len(problem.y))
    else:
        original = originals(problem)
        units = _units(original, problem.groups)
        splits = _shuffled_splits(problem, original, units, n_folds, seed, notes)
        kind = "shuffled" if problem.groups is None else "grouped"

    if problem.has_classes:
        mixed = [(train, test) for train, test in splits if len(train) and np.ptp(problem.y[train])]
        if not mixed:
            raise ValueError("Split this way, no fold has two classes to learn from.")
        if n_pure := len(splits) - len(mixed):
            notes.append(f"Left out {counted(n_pure, 'fold')} with only one class to learn from.")
        splits = mixed

    folds = []
    for train, test in splits:
        if len(test) > MAX_TEST_ROWS:
            test = np.sort(problem.shuffled(test, seed)[:MAX_TEST_ROWS])
        folds.append(Fold(problem.shuffled(train, seed), test))
    if any(len(fold.test) == MAX_TEST_ROWS for fold in folds):
        notes.append(f"To save time, each fold is scored on {MAX_TEST_ROWS:,} of its rows.")
    return Folds(folds, units, counted(len(folds), f"{kind} fold"), notes)


def _forward_splits(times: Ints, n_folds: int) -> list[tuple[Ints, Ints]]:
    """Rows of the same moment are never parted."""
    moments, moment_of_row = np.unique(times, return_inverse=True)
    if len(moments) < 3:
        raise ValueError(f"--time needs at least 3 different times; there are {len(moments)}.")
    splitter = TimeSeriesSplit(min(n_folds, len(moments) - 1))
    return [
        (np.flatnonzero(moment_of_row <= past[-1]), np.flatnonzero(np.isin(moment_of_row, future)))
        for past, future in splitter.split(moments)
    ]


def _shuffled_splits(
    problem: Problem, original: Ints, unit: Ints, n_folds: int, seed: int, notes: list[str]
) -> list[tuple[Ints, Ints]]:
    is_original = original == np.arange(len(original))
    if n_copies := int((~is_original).sum()):
        notes.append(
            f"Found {counted(n_copies, 'duplicate row')}. Copies stay in one fold, so that they "
            "cannot flatter the scores."
        )
    is_scored = np.ones(len(original), bool)
    if problem.has_classes:
        sizes = np.bincount(problem.y[is_original], minlength=len(problem.target.classes))
        is_rare = _rare_classes(problem, sizes, n_folds)
        is_scored, n_folds = ~is_rare[problem.y], min(n_folds, int(np.sort(sizes)[-2]))
        if is_rare.any():
            names = listed(f"'{label}'" for label in problem.target.classes[is_rare])
            notes.append(f"Too few rows to test, so learned but not scored: {names}.")

    scored = np.flatnonzero(is_scored)
    labels = problem.y[scored] if problem.has_classes else None
    splits = []
    for held_out in _held_out_units(unit[scored], labels, n_folds, seed):
        is_held_out = np.isin(unit, held_out)
        splits.append((np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out & is_scored)))
    return [(train, test) for train, test in splits if len(test)]


def _rare_classes(problem: Problem, sizes: Ints, n_folds: int) -> Array:
    """The classes too small for every fold, or, if those are many, too small for any."""
    for least, tolerated in ((n_folds, 0.1), (2, 0.5)):
        is_rare = sizes < least
        if (~is_rare).sum() >= 2 and sizes[is_rare].sum() <= tolerated * sizes.sum():
            return is_rare
    names = listed(f"'{label}'" for label in problem.target.classes[is_rare])
    raise ValueError(
        f"'{problem.target.name}' has only one row of {names}. A class needs two: one to learn "
        "from and one to test on."
    )


def _units(original: Ints, groups: Ints | None) -> Ints:
    """A number shared by all the rows that must stay together."""
    if groups is None:
        return original
    size = groups.max() + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, groups[original])), (size, size))
    return connected_components(links, directed=False)[1][groups]


def _held_out_units(unit: Ints, labels: Ints | None, n_folds: int, seed: int) -> Iterable[Ints]:
    """Deal the units into folds, with the classes in proportion."""
    units, first_row = np.unique(unit, return_index=True)
    if len(units) < 2:
        raise ValueError("All the rows are in one group, so none can be held out for testing.")
    settings = {"n_splits": min(n_folds, len(units)), "shuffle": True, "random_state": seed}
    if labels is None:
        return [units[test] for _, test in KFold(**settings).split(units)]
    with warnings.catch_warnings(action="ignore"):  # about small classes, which are seen to
        if len(units) < len(unit) and len(units) <= FEW_GROUPS:
            splits = StratifiedGroupKFold(**settings).split(unit, labels, unit)
            return [unit[test] for _, test in splits]
        splits = StratifiedKFold(**settings).split(units, labels[first_row])
        return [units[test] for _, test in splits]
