"""Are several rows about one patient, shop or school?

If so, a model can score well by recognising each one, and yet be of no use for the next.
"""

import re

import numpy as np
import polars as pl

from plainlearn.core.arrays import Array
from plainlearn.features.summaries import is_named_as_identifier

LEAST_SUBJECTS = 10
_NAMES = re.compile(
    "(subj(ect)?|patient|participant|person|customer|client|user|student|player|household|family"
    "|firm|company|store|school|animal)(.?(id|name|code))?",
    re.IGNORECASE,
)


def subject_column(frame: pl.DataFrame, target: str, y: Array) -> str | None:
    """The first column that seems to name the subject of several different rows."""
    is_first = frame.hash_rows().is_first_distinct()
    frame, y = frame.filter(is_first), y[is_first.to_numpy()]
    for column in frame:
        is_label = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        if column.name == target or not (is_label or column.dtype.is_integer()):
            continue
        if is_named_as_identifier(column.name) or _NAMES.fullmatch(column.name):
            if _repeats(column.n_unique(), column.count()):
                return column.name
        elif _is_laid_out_by(column, frame, y):
            return column.name
    return None


def _repeats(n_values: int, n_rows: int) -> bool:
    return LEAST_SUBJECTS <= n_values <= 0.8 * n_rows


def _is_laid_out_by(column: pl.Series, frame: pl.DataFrame, y: Array) -> bool:
    """Whether each value's rows come together, and share their answer or run through time."""
    stays = column[1:].eq_missing(column[:-1]).to_numpy()
    n_runs = len(column) - int(stays.sum())
    if not (_repeats(n_runs, len(column)) and n_runs == column.n_unique()):
        return False
    if (y[1:] == y[:-1])[stays].all():
        return True
    clocks = (one for one in frame if one.dtype.is_integer() or one.dtype.is_temporal())
    return any(_starts_afresh(clock, stays) for clock in clocks)


def _starts_afresh(clock: pl.Series, stays: Array) -> bool:
    """Whether it rises within every run of rows, and mostly falls back for the next."""
    rises = (clock[1:] > clock[:-1]).fill_null(False).to_numpy()
    return bool(rises[stays].all() and np.mean(rises[~stays]) < 0.5)
