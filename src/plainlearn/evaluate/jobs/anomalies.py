"""``find_anomalies``: rank a table's rows by how unlike the others their numbers are.

Given enough rows, the Gaussian also learns how the columns go together, and so sees a tall person
with short arms. A blank cell is never what makes a row odd.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import plainlearn
from plainlearn.core.arrays import Floats
from plainlearn.evaluate.display import DATA, Block, Grid, Notes, Result, counted, number
from plainlearn.evaluate.inputs.columns import Names, plan_columns, plan_grid, used_columns
from plainlearn.evaluate.inputs.sources import Source, beside, open_table
from plainlearn.features.encoder import ColumnPlan, TableEncoder

ROWS_PER_COLUMN = 10  # complete rows needed to learn how columns go together
MOST_BLAMED = 3
LEAST_BLAME = 0.15


class Blame(NamedTuple):
    """A column's ``share`` in making a row odd, with the row's value and the column's median."""

    column: str
    share: float
    value: float
    median: float


class OddRow(NamedTuple):
    """A row, counted from 1. Its ``score`` is its distance from the mean, in deviations."""

    row: int
    score: float
    blame: list[Blame]


@dataclass(frozen=True, repr=False)
class Anomalies(Result):
    """The ``oddest`` rows. ``rows`` is the table with each row's score, rank and oddest column."""

    n_rows: int
    covariance: str
    median_score: float
    oddest: list[OddRow]
    columns: list[ColumnPlan]
    notes: list[str]
    rows: pl.DataFrame = field(metadata=DATA)

    def blocks(self) -> list[Block]:
        rows = []
        for odd in self.oddest:
            head = (str(odd.row), f"{odd.score:.1f}")
            for blame in odd.blame:
                rows.append((*head, blame.column, number(blame.value), number(blame.median)))
                head = ("", "")
        how = ", alone and together" if self.covariance == "full" else ""
        return [
            f"Judged {counted(self.n_rows, 'row')} by their numbers{how}.",
            plan_grid(self.columns),
            f"The oddest rows (an ordinary one scores about {self.median_score:.1f}):",
            Grid(("Row", "Score", "Because of", "Value", "Median"), rows, "rrlrr"),
            Notes(self.notes),
        ]


def find_anomalies(
    source: Source, top: int = 10, *, drop: Names = (), keep: Names = (), **reading: Any
) -> Anomalies:
    """Rank the rows by oddness, and name the columns to blame for the ``top`` ones.

    Examples
    --------
    >>> bills = pl.DataFrame({"guests": [2, 3, 2, 4, 3, 2], "total": [41, 63, 39, 80, 590, 44]})
    >>> oddest = find_anomalies(bills).oddest[0]
    >>> oddest.row, oddest.blame[0].column
    (5, 'total')
    """
    table = open_table(source, **reading)
    plan = [_if_a_number(column) for column in plan_columns(table.frame, drop, keep)]
    numbers = used_columns(table.frame, plan)
    if not numbers.width:
        raise ValueError("Odd rows are found by their numbers, and no usable column holds any.")
    encoder = TableEncoder(categories="codes", scale=True, keep=numbers.columns)
    Z = encoder.fit_transform(numbers)
    detector = _fit_detector(Z)
    parts = detector.contributions(_with_likeliest_values(Z, detector))
    scores = np.sqrt(parts.sum(axis=1))
    parts[np.isnan(Z)] = 0

    order, values = np.argsort(-scores, kind="stable"), encoder.to_user_units(Z)
    names, medians = encoder.feature_sources_, np.nanmedian(values, axis=0)
    oddest = []
    for row in order[:top].tolist():
        shares = parts[row] / (parts[row].sum() or 1)
        blamed = np.argsort(-shares)[: np.clip(np.sum(shares >= LEAST_BLAME), 1, MOST_BLAMED)]
        cells = numbers[row].cast(pl.Float64).to_numpy().ravel()
        blame = [Blame(names[j], shares[j], cells[j], medians[j]) for j in blamed]
        oddest.append(OddRow(int(table.places[row]) + 1, float(scores[row]), blame))
    added = {
        "anomaly_score": scores,
        "anomaly_rank": np.argsort(order) + 1,
        "oddest_column": names[parts.argmax(axis=1)],
    }
    rows, typical = beside(table.cells, table.places, added), float(np.median(scores))
    notes = list(table.layout.notes)
    return Anomalies(len(Z), detector.covariance, typical, oddest, plan, notes, rows)


def _if_a_number(column: ColumnPlan) -> ColumnPlan:
    if column.use in ("number", "left out"):
        return column
    return column._replace(use="left out", reason="not a number", n_features=0)


def _fit_detector(Z: Floats) -> Any:
    """Fit to scaled columns that have NaN for a blank."""
    is_blank = np.isnan(Z)
    complete = Z[~is_blank.any(axis=1)]
    if Z.shape[1] > 1 and len(complete) >= max(ROWS_PER_COLUMN * Z.shape[1], len(Z) / 2):
        return plainlearn.GaussianAnomalyDetector(covariance="full").fit(complete)
    # Blanks filled with 1 and -1 in turn leave a scaled column's mean and variance as they are.
    in_turn = np.where(is_blank.cumsum(axis=0) % 2, 1.0, -1.0)
    return plainlearn.GaussianAnomalyDetector().fit(np.where(is_blank, in_turn, Z))


def _with_likeliest_values(Z: Floats, detector: Any) -> Floats:
    """Each blank filled with what the row's other numbers predict for it."""
    is_blank = np.isnan(Z)
    offsets = np.where(is_blank, 0, Z - detector.mean_)
    if detector.covariance == "full":
        rows, covariance = np.flatnonzero(is_blank.any(axis=1)), detector.covariance_
        patterns, pattern_of_row = np.unique(is_blank[rows], axis=0, return_inverse=True)
        for index, blank in enumerate(patterns):
            known, alike = ~blank, rows[pattern_of_row == index]
            slopes = np.linalg.pinv(covariance[known][:, known]) @ covariance[known][:, blank]
            offsets[np.ix_(alike, blank)] = offsets[np.ix_(alike, known)] @ slopes
    return offsets + detector.mean_
