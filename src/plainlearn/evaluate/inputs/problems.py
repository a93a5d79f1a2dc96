"""From a raw table to a prediction problem: the columns to learn from, and the rows to trust."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from sklearn.datasets import load_wine

from plainlearn.core.arrays import Array, Ints
from plainlearn.evaluate.display import counted, listed
from plainlearn.evaluate.inputs.columns import (
    FEW_DISTINCT_ROWS,
    Names,
    find_columns,
    plan_columns,
    used_columns,
)
from plainlearn.evaluate.inputs.subjects import subject_column
from plainlearn.evaluate.inputs.targets import Target, tidy_target, understand_target
from plainlearn.features.encoder import ColumnPlan
from plainlearn.tables import Layout, Table

SAMPLE_TARGET = "cultivar"


@dataclass(frozen=True, repr=False)
class Problem:
    """Rows that are ready for a model.

    ``y`` holds amounts, or positions among ``target.classes``. ``rows`` says where each row was
    in the table, and ``places`` where each row of the table was in its file. Rows of one of the
    ``groups`` must stay together; ``times`` ranks rows in time. ``subject`` is any column that
    seems to say whom or what several rows are about.
    """

    features: pl.DataFrame
    y: Array
    rows: Ints
    groups: Ints | None
    times: Ints | None
    target: Target
    plan: list[ColumnPlan]
    layout: Layout
    notes: list[str]
    places: Ints
    subject: str | None = None

    @property
    def has_classes(self) -> bool:
        """Whether the task is classification."""
        return self.target.has_classes

    def labels(self, y: Array) -> Array:
        """The user's own labels for values like those of ``y``."""
        return self.target.labels(y)

    def take(self, rows: Ints) -> Self:
        """The same problem on some of its rows."""
        per_row = ("features", "y", "rows", "groups", "times")
        parts = {name: getattr(self, name) for name in per_row}
        return replace(self, **{name: p[rows] for name, p in parts.items() if p is not None})

    def shuffled(self, rows: Ints, seed: int, least: int = 5) -> Ints:
        """The rows in a random order that starts with ``least`` of every class.

        So the first so many are a random sample in which no rare class is lost.
        """
        rows = np.random.default_rng(seed).permutation(rows)
        if not self.has_classes:
            return rows
        place = pl.DataFrame({"y": self.y[rows]}).select(pl.int_range(pl.len()).over("y"))
        is_early = place.to_numpy().ravel() < least
        return np.concatenate([rows[is_early], rows[~is_early]])


def sample_table() -> pl.DataFrame:
    """The chemistry of 178 Italian wines from three cultivars, which ships with scikit-learn."""
    wine = load_wine()
    frame = pl.DataFrame(wine.data, schema=list(wine.feature_names))
    return frame.with_columns(pl.Series(SAMPLE_TARGET, np.array(["A", "B", "C"])[wine.target]))


def pose_problem(
    table: Table,
    target: str | None,
    *,
    task: str | None = None,
    drop: Names = (),
    keep: Names = (),
    group: str | None = None,
    time: str | None = None,
) -> Problem:
    """Choose the columns, leave out rows that cannot be used, and note all that was done."""
    frame, layout, notes = table.frame, table.layout, list(table.layout.notes)
    target = require_target(frame, target)
    if group is not None and time is not None:
        raise ValueError("Use --group or --time, not both: they split the rows in different ways.")
    roles = {target: "target"}
    if group is not None:
        [group] = find_columns(frame, [group])
        roles[group] = "group"
    if time is not None:
        [time] = find_columns(frame, [time])
    if target in (group, time):
        raise ValueError(f"'{target}' is the target, so it cannot also split the rows.")

    column = tidy_target(frame[target])
    merged = frame[target].filter(column.is_not_null()).n_unique() - column.drop_nulls().n_unique()
    if merged:
        notes.append(f"Merged {counted(merged, 'label')} that differed only in case or spacing.")
    is_usable = np.ones(frame.height, bool)
    for needed in [column] if time is None else [column, tidy_target(frame[time])]:
        is_blank = needed.is_null().to_numpy() & is_usable
        if is_blank.any():
            notes.append(f"Left out {counted(int(is_blank.sum()), 'row')} with no {needed.name}.")
        is_usable &= ~is_blank
    rows = np.flatnonzero(is_usable)

    understood = understand_target(column[rows].unique(maintain_order=True), len(rows), task)
    y = understood.values_of(column[rows])
    plan = plan_columns(frame, drop, keep, roles)
    groups = None if group is None else _ranks(tidy_target(frame[group])[rows])
    times = None if time is None else _time_ranks(frame[time][rows])
    features = used_columns(frame, plan)[rows]
    subject = subject_column(frame[rows], target, y)
    return Problem(
        features, y, rows, groups, times, understood, plan, layout, notes, table.places, subject
    )


def require_target(frame: pl.DataFrame, target: str | None) -> str:
    """The frame's own name for the target."""
    if target is None:
        raise ValueError(
            f"Name the column to predict with --target. There are {listed(frame.columns, most=20)}."
        )
    return find_columns(frame, [target])[0]


def _ranks(column: pl.Series) -> Ints:
    """A number for each distinct value, in their order; blanks share one."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.intp)


def _time_ranks(column: pl.Series) -> Ints:
    if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        raise ValueError(
            f"--time needs dates or numbers, but '{column.name}' holds text such as '{column[0]}'."
        )
    return _ranks(column)


def originals(problem: Problem) -> Ints:
    """For each row, the position of the first row that it is a copy of, or else its own.

    Equal rows are not always copies. With a few yes-or-no columns the same row is bound to turn
    up again, in new data too, and holding all of those out at once would test something else.
    So a repeat is a copy only if chance would hardly have made it: if the number of rows, times
    the share of rows that have each of its values, is below one.
    """
    columns = [*problem.features, pl.Series(problem.y)]
    frame = pl.DataFrame([column.rename(str(at)) for at, column in enumerate(columns)])
    own = np.arange(frame.height)
    _, first, kind = np.unique(frame.hash_rows().to_numpy(), return_index=True, return_inverse=True)
    if len(first) == frame.height or len(first) <= FEW_DISTINCT_ROWS:
        return own
    log_shares = [(pl.len().over(name) / frame.height).log() for name in frame.columns]
    log_chance = frame.select(pl.sum_horizontal(log_shares)).to_numpy().ravel()
    return np.where(log_chance + np.log(frame.height) < 0, first[kind], own)
