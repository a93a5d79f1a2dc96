"""Predictions for new rows, and what the user should know about those rows."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_outlier_detector, is_regressor

from plainlearn.core.arrays import Array
from plainlearn.core.files import PathLike
from plainlearn.evaluate.display import Block, Grid, Notes, Result, counted, listed
from plainlearn.evaluate.inputs.sources import (
    Source,
    batch_rows,
    beside,
    open_batches,
    open_table,
    paths_of,
    summed_notes,
)
from plainlearn.evaluate.table_model import TableModel, as_table_model
from plainlearn.tables import Table, write_csv

ROWS_NAMED = 10


@dataclass
class Watch:
    """What was odd about the rows so far. It keeps counts, and none of the rows."""

    n_rows: int = 0
    n_filled: int = 0
    first_filled: list[int] = field(default_factory=list)
    review: Any = None
    reading_notes: Counter[str] = field(default_factory=Counter)

    def see(self, model: TableModel, table: Table) -> Array:
        """Take in some rows, and return how many blank cells had to be filled in each."""
        filled = np.zeros(table.frame.height, np.int64)
        if model.encoder_ is not None:
            review = model.encoder_.review(table.frame)
            filled = review.filled
            review = review._replace(filled=filled[:0])
            self.review = self.review.merge(review) if self.review else review
        rows = table.places[filled > 0] + 1
        self.first_filled = [*self.first_filled, *rows[:ROWS_NAMED].tolist()][:ROWS_NAMED]
        self.n_filled += len(rows)
        self.n_rows += table.frame.height
        self.reading_notes.update(table.layout.notes)
        return filled

    def notes(self) -> list[str]:
        """The warnings, in words."""
        notes = summed_notes(self.reading_notes)
        notes += self.review.messages() if self.review else []
        if self.n_filled:
            rows = listed(self.first_filled, self.n_filled, most=ROWS_NAMED)
            notes.append(
                f"Blank cells were filled in for {counted(self.n_filled, 'row')}, whose "
                f"predictions are less sure: {'row' if self.n_filled == 1 else 'rows'} {rows}."
            )
        return notes


@dataclass(frozen=True, repr=False)
class Predictions(Result):
    """An account of a file of predictions. ``counts`` is the number of rows given each class."""

    n_rows: int
    out: str
    columns: list[str]
    counts: dict[Any, int]
    n_filled_rows: int
    unseen: dict[str, Any]
    out_of_range: dict[str, Any]
    notes: list[str]

    def blocks(self) -> list[Block]:
        commonest = sorted(self.counts.items(), key=lambda item: -item[1])[:ROWS_NAMED]
        where = "" if self.out == "-" else f" to {self.out}"
        return [
            f"Wrote {counted(self.n_rows, 'prediction')}{where}.",
            Grid(("Prediction", "Rows"), [(label, f"{n:,}") for label, n in commonest], "lr"),
            Notes(self.notes),
        ]


def predict_table(model: Any, source: Source, **reading: Any) -> pl.DataFrame:
    """The rows in order, plus ``prediction``, each class's probability, and ``filled_cells``.

    A row that the reader leaves out, such as an empty one, stays as a blank row. Unseen
    categories, values far outside the training range and blank cells give a warning.

    Examples
    --------
    >>> from plainlearn.evaluate import fit_table
    >>> days = pl.DataFrame({"sky": ["clear", "grey"] * 4, "rain": ["no", "yes"] * 4})
    >>> predict_table(fit_table(days, "rain", "tree").model, days[:1]).row(0, named=True)
    {'sky': 'clear', 'rain': 'no', 'prediction': 'no', 'probability_no': 1.0,
     'probability_yes': 0.0, 'filled_cells': 0}
    """
    model, watch = as_table_model(model), Watch()
    table = open_table(source, **model.reading_options(reading))
    rows = beside(table.frame, table.places, _answers(model, table, watch))
    for note in watch.notes():
        warnings.warn(note, stacklevel=2)
    return rows


def predict_file(
    model: Any,
    source: Source,
    out: PathLike,
    *,
    progress: Callable[[str], object] | None = None,
    **reading: Any,
) -> Predictions:
    """Write what ``predict_table`` returns as CSV, a batch at a time, so in constant memory.

    The input's cells are written back as they were spelled. ``out="-"`` is standard output.
    """
    model, watch = as_table_model(model), Watch()
    counts = Counter(dict.fromkeys(getattr(model, "classes_", np.array([])).tolist(), 0))
    added: dict[str, str] = {}  # for each new column, the name that it got
    n_rows = batch_rows(getattr(model.model_, "n_features_in_", 1))

    def batches() -> Iterator[pl.DataFrame]:
        n_written = 0
        for table in open_batches(source, n_rows, **model.reading_options(reading)):
            answers = _answers(model, table, watch)
            if "prediction" in answers and not is_regressor(model):
                counts.update(answers["prediction"].tolist())
            rows = beside(table.cells, table.places - n_written, answers)
            n_written += rows.height
            added.update(zip(answers, rows.columns[table.cells.width :], strict=True))
            yield rows
            if progress:
                progress(f"Predicted {counted(watch.n_rows, 'row')}")

    write_csv(batches(), out, inputs=paths_of(source))
    unseen, far = (watch.review.unseen, watch.review.out_of_range) if watch.review else ({}, {})
    notes = watch.notes()
    if clashes := [name for name in added if added[name] != name]:
        notes.append(
            f"The table has a column '{clashes[0]}' already. It is kept, and the new one is "
            f"'{added[clashes[0]]}'."
        )
    columns = list(added.values())
    return Predictions(
        watch.n_rows, str(out), columns, dict(counts), watch.n_filled, unseen, far, notes
    )


def _answers(model: TableModel, table: Table, watch: Watch) -> dict[str, Array]:
    if table.frame.is_empty():
        raise ValueError("The table has no rows to predict.")
    Z = model.encode(table.frame)
    if hasattr(model, "predict_proba") and hasattr(model, "classes_"):
        probabilities = model.model_.predict_proba(Z)
        answers = {"prediction": model.classes_[probabilities.argmax(axis=1)]}
        for label, column in zip(model.classes_, probabilities.T, strict=True):
            answers[f"probability_{label}"] = column
    elif not hasattr(model.model_, "predict"):
        coordinates = model.model_.transform(Z)
        names = model.model_.get_feature_names_out(model.encoder_.get_feature_names_out())
        answers = dict(zip(names, coordinates.T, strict=True))
    elif (predicted := model.predict_encoded(Z)).ndim == 1:
        answers = {"prediction": predicted}
    else:
        answers = {f"prediction_{i}": column for i, column in enumerate(predicted.T, 1)}
    if is_outlier_detector(model):
        answers["log_density"] = model.model_.score_samples(Z)
    return answers | {"filled_cells": watch.see(model, table)}
