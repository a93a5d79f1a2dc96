"""``assess``: how well a fitted model does on new rows whose answers are known."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.evaluate.diagnostics.mistakes import WorstErrors, losing_margins, rank_errors
from plainlearn.evaluate.display import (
    DATA,
    Block,
    Grid,
    Notes,
    Result,
    clipped,
    counted,
    listed,
    number,
    percent,
)
from plainlearn.evaluate.inputs.columns import columns_of, find_columns
from plainlearn.evaluate.inputs.sources import Source, open_table
from plainlearn.evaluate.inputs.targets import tidy_target
from plainlearn.evaluate.jobs.prediction import Watch
from plainlearn.evaluate.metrics import Answers, Task, class_scores, metric_named, metrics_for
from plainlearn.evaluate.table_model import TableModel, as_supervised
from plainlearn.features import TableEncoder
from plainlearn.tables import Table

WIDEST_MATRIX = 12
SEEN_BEFORE = (
    "These seem to be the very rows that the model was fitted on, so the scores flatter it. "
    "For honest ones, use other rows, or compare."
)


class Confusion(NamedTuple):
    """``counts[i, j]`` rows of class ``labels[i]`` were predicted as ``labels[j]``."""

    labels: list[Any]
    counts: Ints
    recall: Floats
    precision: Floats

    def grid(self) -> Grid:
        """The matrix, or only each class's figures if it would be too wide to read."""
        n_shown = len(self.labels) if len(self.labels) <= WIDEST_MATRIX else 0
        names = [clipped(label, 32) for label in self.labels]
        headings = names[:n_shown]
        if sum(len(name) + 2 for name in headings) + max(map(len, names)) > 56:
            headings = [f"({i})" for i in range(1, n_shown + 1)]
            names = [f"{mark} {name}" for mark, name in zip(headings, names, strict=True)]
        rows = [
            (name, *(f"{n:,}" for n in counts[:n_shown]), *(percent(one, 0) for one in shares))
            for name, counts, *shares in zip(names, *self[1:], strict=True)
        ]
        return Grid(("", *headings, "Recall", "Precision"), rows, "l" + "r" * (n_shown + 2))


def confusion_of(actual: Array, predicted: Array) -> Confusion:
    """Count each pair of actual and predicted class."""
    labels, codes = _coded(actual, predicted)
    counts = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(counts, tuple(codes), 1)
    with np.errstate(invalid="ignore"):
        recall, precision = (counts.diagonal() / counts.sum(axis) for axis in (1, 0))
    return Confusion(labels, counts, recall, precision)


def _coded(actual: Array, predicted: Array) -> tuple[list[Any], Ints]:
    """The labels in order, and two rows of positions among them. Only the labels are sorted."""
    both = np.concatenate([actual, predicted]).tolist()
    position = {label: at for at, label in enumerate(sorted(set(both)))}
    return list(position), np.fromiter(map(position.get, both), np.intp).reshape(2, -1)


@dataclass(frozen=True, repr=False)
class Assessment(Result):
    """Scores, and either the ``confusion`` or the mean and percentiles of the ``residuals``.

    A residual is actual minus predicted. Rows in ``worst`` count from 1, below the header.
    """

    target: str
    task: Task
    n_rows: int
    scores: dict[str, float]
    confusion: Confusion | None
    residuals: dict[str, float] | None
    worst: WorstErrors
    notes: list[str]
    actual: Array = field(metadata=DATA)
    predicted: Array = field(metadata=DATA)

    def blocks(self) -> list[Block]:
        metrics = map(metric_named, self.scores)
        blocks: list[Block] = [
            f"Predicted {self.target} for {counted(self.n_rows, 'row')}.",
            Grid((), [(m.title, m.show(self.scores[m.name])) for m in metrics], "lr"),
        ]
        if self.confusion:
            blocks += [
                "Actual classes (down) and their predictions (across):",
                self.confusion.grid(),
            ]
        if self.residuals:
            cells = [number(value) for value in self.residuals.values()]
            grid = Grid(list(self.residuals), [cells], "r" * len(cells))
            blocks += ["Residuals (actual minus predicted):", grid]
        return [*blocks, *self.worst.blocks()[:2], Notes(self.notes)]


def assess(model: Any, source: Source, target: str | None = None, **reading: Any) -> Assessment:
    """Score a fitted model on new, labelled rows. This is the ``evaluate`` command.

    ``target`` is needed only if the answers are not under the name that they had in training.

    Examples
    --------
    >>> from plainlearn.evaluate import fit_table
    >>> days = pl.DataFrame({"sky": ["clear", "grey"] * 4, "rain": ["no", "yes"] * 4})
    >>> model = fit_table(days, "rain", "tree").model
    >>> later = pl.DataFrame({"sky": ["clear", "grey", "grey"], "rain": ["No", "yes", "no"]})
    >>> assess(model, later).confusion.counts.tolist()
    [[1, 1], [0, 1]]
    """
    model, watch = as_supervised(model), Watch()
    table = open_table(source, **model.reading_options(reading, needs_target=True))
    labelled = labelled_rows(model, table, target)
    watch.see(model, table)
    rows, actual, notes = table.frame[labelled.rows], labelled.actual, labelled.notes
    Z = model.encode(rows)
    if _are_training_rows(model, rows):
        notes.insert(0, SEEN_BEFORE)
    predicted = model.predict_encoded(Z)

    confusion = residuals = margins = None
    if is_classifier(model):
        scores = class_scores(model.model_, Z)
        margins = losing_margins(scores, model.classes_, actual)
        confusion = confusion_of(actual, predicted)
        codes = _coded(actual, predicted)[1]
        has_auc = scores is not None and set(confusion.labels) == set(model.classes_.tolist())
        answers = Answers(codes[0], codes[1], codes[1] if scores is None else scores[:, -1])
        metrics = metrics_for("classification", len(model.classes_) if has_auc else 0)
    else:
        residuals = _summary(actual - predicted)
        answers, metrics = Answers(actual, predicted, predicted), metrics_for("regression", 0)
    worst = rank_errors(actual, predicted, 5, margins)
    return Assessment(
        target=labelled.name,
        task=metrics[0].task,
        n_rows=len(actual),
        scores={metric.name: float(metric.compute(answers)) for metric in metrics},
        confusion=confusion,
        residuals=residuals,
        worst=replace(worst, rows=table.places[labelled.rows[worst.rows]] + 1),
        notes=notes + watch.notes(),
        actual=actual,
        predicted=predicted,
    )


def _are_training_rows(model: TableModel, rows: pl.DataFrame) -> bool:
    """The encoder keeps a summary of each column, which no other rows are likely to share."""

    def summaries(encoder: Any) -> list[Any]:
        every = [column.summary for column in encoder._to_stored()["columns"]]
        # A model file leaves out the rarest words.
        return [one._replace(counts={}) if one.kind == "text" else one for one in every]

    learned = summaries(model.encoder_) if model.encoder_ is not None else []
    names = [summary.name for summary in learned]
    if not (learned and learned[0].rows == rows.height and set(names) <= set(rows.columns)):
        return False
    return summaries(TableEncoder().partial_fit(columns_of(rows, names))) == learned


def _summary(residuals: Floats) -> dict[str, float]:
    names = ("least", "5%", "25%", "median", "75%", "95%", "most")
    values = np.percentile(residuals, (0, 5, 25, 50, 75, 95, 100)).tolist()
    return {"mean": float(residuals.mean()), **dict(zip(names, values, strict=True))}


class Labelled(NamedTuple):
    """The column of answers, the rows that have one, and those answers in the model's terms."""

    name: str
    rows: Ints
    actual: Array
    notes: list[str]


def labelled_rows(model: TableModel, table: Table, target: str | None) -> Labelled:
    """Find the answers in a table."""
    target = target or model.target
    if target is None:
        raise ValueError("This model does not know its target's name. Give it with --target.")
    [name] = find_columns(table.frame, [target])
    classes = model.classes_ if is_classifier(model) else None
    column = tidy_target(table.frame[name], classes)
    rows = np.flatnonzero(column.is_not_null().to_numpy())
    if not len(rows):
        raise ValueError(f"No row has a value for '{name}', so there is nothing to score against.")
    notes = []
    if n_blank := len(column) - len(rows):
        notes.append(f"Left out {counted(n_blank, 'row')} with no {name}.")

    actual = _like_classes(column[rows], classes)
    if classes is not None and (unknown := sorted(set(actual.tolist()) - set(classes.tolist()))):
        names = listed(f"'{label}'" for label in unknown)
        if set(actual.tolist()).isdisjoint(classes.tolist()) and len(unknown) > 1:
            known = listed(f"'{label}'" for label in classes)
            raise ValueError(f"'{name}' holds {names}, but the model's answers are {known}.")
        notes.append(f"The model has never seen {names}, so it gets all such rows wrong.")
    return Labelled(name, rows, actual, notes)


def _like_classes(column: pl.Series, classes: Array | None) -> Array:
    """The values in the type of the model's own answers, so that the two can be compared."""
    if classes is not None and classes.dtype.kind in "OUT":
        return tidy_target(column.cast(pl.String), classes).to_numpy()
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise ValueError(f"The model answers with numbers, but '{column.name}' holds text.")
    values = column.to_numpy()
    if classes is None:
        return values.astype(np.float64)
    alike = values.astype(classes.dtype)
    return alike if (alike == values).all() else values
