"""Numbers that may stand for a gap or a date. Only the user can know, so they just get a note."""

import re
from datetime import date, timedelta
from typing import Any

import polars as pl

from plainlearn.tables.layout import Typed, quoted
from plainlearn.tables.names import words_of

_GAP_CODES = (-99, -999, -9999, -99999)
_DAY_ZERO = date(1899, 12, 30)  # spreadsheets count days from here
_DAYS_OF_A_LIFE = 7306, 62_094  # 1920 to 2070
_RECENT_DAYS = 36_526, 51_136  # 2000 to 2040
_NAMES_A_DATE = re.compile(
    r"\b(dates?|datetime|timestamp|time|day|week|month|period|when|dob|born|birth\w*|due|start|end"
    r"|created|updated|tag|jour|fecha|data)\b|datum|ed (at|on)$|дата|日期|时间|تاریخ"
)


def with_doubts(typed: Typed) -> Typed:
    """The same column, with a note if its numbers may stand for something else."""
    if typed.column.kind != "number" or (low := typed.values.min()) is None:
        return typed
    note = _as_gap_code(typed.values, low) or _as_serial_dates(typed, low)
    return typed._replace(notes=(*typed.notes, note)) if note else typed


def _as_gap_code(values: pl.Series, low: Any) -> str | None:
    """Surveys and loggers write -999 for a gap."""
    if low not in _GAP_CODES or ((values < 0) & (values != low)).any():
        return None
    return (
        f"The only negative value in column {quoted(values.name)} is {low:g}. If it stands for "
        f"a gap, use --missing={low:g}."
    )


def _as_serial_dates(typed: Typed, low: Any) -> str | None:
    """A date that has lost its format is a count of days. Its name or its order gives it away."""
    if low < _DAYS_OF_A_LIFE[0] or typed.column.unit:
        return None
    values = typed.values.drop_nulls()
    high: Any = values.max()
    is_named = high < _DAYS_OF_A_LIFE[1] and _NAMES_A_DATE.search(words_of(values.name))
    is_recent = _RECENT_DAYS[0] <= low < high < _RECENT_DAYS[1]
    if not (is_named or (is_recent and len(values) >= 8 and values.is_sorted())):
        return None
    return (
        f"Column {quoted(values.name)} is read as numbers, but may hold a spreadsheet's dates "
        f"({low:g} is {_DAY_ZERO + timedelta(int(low))}). If so, format it as dates there."
    )
