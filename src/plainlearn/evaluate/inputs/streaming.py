"""A table that is too large for memory, read a batch at a time.

It is read three times. The survey settles which columns to use and what the target is; the second
reading fits the encoder; the third encodes the rows for the model (shelf.py). Each step merges
what it learns from the batches, so the result is that of the whole table at once.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from plainlearn.core.arrays import Array
from plainlearn.evaluate.display import Progress, counted
from plainlearn.evaluate.inputs.columns import Names, Planner, find_columns, used_columns
from plainlearn.evaluate.inputs.problems import Problem, require_target
from plainlearn.evaluate.inputs.shelf import Shelf
from plainlearn.evaluate.inputs.sources import (
    Source,
    batch_rows,
    is_frame,
    open_batches,
    paths_of,
    summed_notes,
)
from plainlearn.evaluate.inputs.targets import NO_TARGET, Target, tidy_target, understand_target
from plainlearn.evaluate.table_model import TableModel
from plainlearn.tables import Table
from plainlearn.tables.names import label_counts, merge_spellings

SAMPLE_ROWS = 2000
MOST_TALLIED = 10_000  # different values of a target: far more than it may have classes

Read = Callable[[], Iterator[Table]]


def rereadable(source: Source, reading: dict[str, Any]) -> Read:
    """A function that starts reading the source from its top."""
    paths = [] if isinstance(source, str) and source == "-" else paths_of(source)
    if not (is_frame(source) or paths) or any(p.is_fifo() or p.is_char_device() for p in paths):
        raise ValueError("--stream reads the table three times, so it needs a file, not a pipe.")
    return lambda: open_batches(source, batch_rows(1), **reading)


class Stream:
    """A table in batches, and what one reading of it shows. Its size does not grow with the rows.

    With ``has_answers`` False nothing is predicted, and a ``target`` is only left out.
    """

    def __init__(
        self,
        read: Read,
        target: str | None,
        has_answers: bool,
        drop: Names,
        keep: Names,
        progress: Progress,
    ) -> None:
        self._read, self._progress = read, progress
        self._n_read = self.n_rows = 0
        self._notes: Counter[str] = Counter()
        self._tallies: list[pl.DataFrame] = []
        self._samples: list[pl.DataFrame] = []
        self._lots, self._generator = np.empty(0), np.random.default_rng(0)
        for table in read():
            if not self._n_read:
                if has_answers:
                    require_target(table.frame, target)
                names = find_columns(table.frame, [] if target is None else [target])
                planner = Planner(table.frame, drop, keep, dict.fromkeys(names, "target"))
                self._target = names[0] if has_answers else None
            planner.see(table.frame)
            self._see(table)
            progress(f"Surveyed {counted(self._n_read, 'row')}", None)
        self._plan = planner.plan()

    def _see(self, table: Table) -> None:
        self._layout, self._n_read = table.layout, self._n_read + table.frame.height
        self._notes.update(table.layout.notes)
        frame = self._with_answers(table.frame)
        if frame.is_empty():
            return
        self.n_rows += frame.height
        if self._target is not None:
            tally = _stacked([*self._tallies, label_counts(frame[self._target])])
            self._tallies = [tally.group_by("label").sum().sort("label").head(MOST_TALLIED)]
        # Each row draws a lot, and those with the lowest so far are a fair sample of them all.
        lots = np.concatenate([self._lots, self._generator.random(frame.height)])
        lowest = np.argsort(lots)[:SAMPLE_ROWS]
        self._lots, self._samples = lots[lowest], [_stacked([*self._samples, frame])[lowest]]

    def _with_answers(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self._target is None:
            return frame
        return frame.filter(tidy_target(frame[self._target]).is_not_null())

    def pose(self, task: str | None) -> Problem:
        """The problem of the whole table, though it holds only a sample of the rows."""
        target, notes = NO_TARGET, summed_notes(self._notes)
        if self._target is not None:
            target = understand_target(self._target_values(), self.n_rows, task)
        if n_blank := self._n_read - self.n_rows:
            notes.append(f"Left out {counted(n_blank, 'row')} with no {self._target}.")
        features, y = self._split(self._samples[0], target)
        rows = np.arange(len(y))
        return Problem(features, y, rows, None, None, target, self._plan, self._layout, notes, rows)

    def _target_values(self) -> pl.Series:
        """The different values, with each label in its commonest spelling."""
        if not self._tallies:
            return pl.Series(self._target, [], pl.String)
        [tally] = self._tallies
        values = tally["label"]
        if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
            values = pl.Series(
                list(merge_spellings(zip(values.cast(pl.String), tally["count"], strict=True)))
            )
        return tidy_target(values).rename(str(self._target))

    def _split(self, frame: pl.DataFrame, target: Target) -> tuple[pl.DataFrame, Array]:
        """The columns to learn from, and the answers."""
        features = used_columns(frame, self._plan)
        if self._target is None:
            return features, np.zeros(frame.height)
        answers = frame[self._target]
        if answers.dtype.is_integer():  # decimals may come only in other batches
            answers = answers.cast(self._tallies[0]["label"].dtype)
        return features, target.values_of(tidy_target(answers, target.classes))

    def _batches(self, target: Target, doing: str) -> Iterator[tuple[pl.DataFrame, Array]]:
        n_done = 0
        for table in self._read():
            frame = self._with_answers(table.frame)
            self._progress(doing, n_done / self.n_rows)
            n_done += frame.height
            if frame.height:
                yield self._split(frame, target)
        if n_done != self.n_rows:
            raise ValueError("The table changed while it was being read.")

    def fit(self, model: TableModel, target: Target) -> None:
        """Fit the model's encoder, and then its estimator, to every row."""
        encoder = clone(model.encoder)
        for features, _ in self._batches(target, "Measuring the columns"):
            encoder.partial_fit(features)
        step = batch_rows(len(encoder.scale_))
        with Shelf(target, self._progress) as shelf:
            for features, y in self._batches(target, "Encoding the rows"):
                for start in range(0, len(y), step):
                    rows = slice(start, start + step)
                    shelf.put(encoder.transform(features[rows]), y[rows])
            shelf.feed(lambda Z, y: model.fit_encoded(encoder, Z, y))


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """A column of whole numbers may have decimals in a later batch, or be blank in an early one."""
    return pl.concat(frames, how="vertical_relaxed")
