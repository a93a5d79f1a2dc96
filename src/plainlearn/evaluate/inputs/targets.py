"""The column to predict: is it a class or an amount, and which rows have one?"""

from typing import NamedTuple

import numpy as np
import polars as pl

from plainlearn.core.arrays import Array
from plainlearn.evaluate.display import counted, listed
from plainlearn.evaluate.metrics import Task
from plainlearn.tables import tidy_labels

MOST_NUMBERED_CLASSES = 10
MOST_DOUBTFUL = 50  # up to this many whole numbers might be classes too
MOST_CLASSES = 1000


class Target(NamedTuple):
    """The target's name, the task, and any doubt about that task. Amounts have no ``classes``."""

    name: str
    task: Task
    doubt: str
    classes: Array

    @property
    def has_classes(self) -> bool:
        """Whether the task is classification."""
        return self.task == "classification"

    def values_of(self, column: pl.Series) -> Array:
        """A tidy column with no gaps, as amounts or as positions among the classes."""
        if not self.has_classes:
            return column.cast(pl.Float64).to_numpy()
        classes = pl.Series(self.classes.tolist())
        positions = column.cast(classes.dtype).replace_strict(classes, range(len(classes)))
        return positions.to_numpy().astype(np.intp)

    def labels(self, y: Array) -> Array:
        """The user's own labels for the result of ``values_of``."""
        return self.classes[y] if self.has_classes else y

    def describe(self) -> str:
        """What is being predicted, in a phrase."""
        if self.task == "regression":
            return f"{self.name}, an amount{self.doubt}"
        return f"{self.name}, one of {counted(len(self.classes), 'class')}{self.doubt}"


NO_TARGET = Target("", "unsupervised", "", np.array([]))


def tidy_target(column: pl.Series, known: Array | None = None) -> pl.Series:
    """The column with every kind of gap as null, and one spelling for each label."""
    if column.dtype.is_float() or column.dtype.is_decimal():
        column = column.cast(pl.Float64)
        return column.set(~column.is_finite().fill_null(True), None)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        spellings = [] if known is None else [str(label) for label in known]
        return tidy_labels(column.cast(pl.String), spellings).replace("", None)
    return column


def understand_target(column: pl.Series, n_rows: int, task: str | None) -> Target:
    """What a target is, judged by the different values that it takes in so many rows."""
    name, n_distinct = column.name, len(column)
    if n_distinct < 2:
        found = f"is always {column[0]}" if n_distinct else "is empty"
        raise ValueError(f"The target '{name}' {found}, so there is nothing to predict.")
    if task not in (None, "classification", "regression"):
        raise ValueError(f"The task is 'classification' or 'regression', not '{task}'.")

    is_number = column.dtype.is_numeric()
    is_whole = is_number and bool(((column % 1 == 0) & (column.abs() < 2**53)).all())
    is_coded = n_distinct == 2 or (
        is_whole and n_distinct <= min(MOST_NUMBERED_CLASSES, n_rows / 2)
    )
    if task == "regression" or (task is None and is_number and not is_coded):
        if not (is_number or column.dtype == pl.Boolean):
            raise ValueError(f"The target '{name}' is not an amount. {_non_numbers(column)}")
        is_guess = task is None and is_whole and n_distinct <= min(MOST_DOUBTFUL, n_rows / 2)
        doubt = " (if it holds classes, use --task classification)" if is_guess else ""
        _refuse_extreme_amounts(column)
        return Target(name, "regression", doubt, np.array([]))

    if column.dtype.is_temporal() and task is None and n_distinct > MOST_NUMBERED_CLASSES:
        raise ValueError(
            f"The target '{name}' holds dates or times. Predict a number, such as the days that "
            "something takes; or, if each is a class, use --task classification."
        )
    if not (is_number or task):
        _refuse_spoiled_amounts(column, n_distinct)
    if n_distinct > min(MOST_CLASSES, max(2, 0.75 * n_rows)):
        raise ValueError(
            f"The target '{name}' has {n_distinct:,} different values in {n_rows:,} rows: "
            "too many to learn as classes."
        )
    if column.dtype != pl.Boolean and not column.dtype.is_integer():
        column = column.cast(pl.Int64 if is_whole else pl.String)
    is_guess = is_number and task is None and n_distinct > 2
    doubt = " (if it is an amount, use --task regression)" if is_guess else ""
    return Target(name, "classification", doubt, column.sort().to_numpy())


def _refuse_extreme_amounts(column: pl.Series) -> None:
    amounts = column.cast(pl.Float64).to_numpy()
    if not 1e-100 < np.abs(amounts).max() < 1e100:
        raise ValueError(
            f"The values of '{column.name}' are too large or too small for their errors to be "
            "squared. Change their unit."
        )


def _refuse_spoiled_amounts(column: pl.Series, n_distinct: int) -> None:
    """One stray word among prices must not turn each price into a class."""
    numbers = column.cast(pl.String).cast(pl.Float64, strict=False).drop_nulls()
    if len(numbers) > max(MOST_NUMBERED_CLASSES, n_distinct / 2):
        raise ValueError(
            f"The target '{column.name}' looks like an amount, but is text. {_non_numbers(column)} "
            "If it holds classes, use --task classification."
        )


def _non_numbers(column: pl.Series) -> str:
    texts = column.cast(pl.String)
    words = texts.filter(texts.cast(pl.Float64, strict=False).is_null())
    if words.is_empty():
        return "Its numbers are stored as text."
    shown = listed([f"'{word}'" for word in words[:3]], len(words), most=3)
    return f"It holds {shown}; --missing WORD marks a word as a gap."
