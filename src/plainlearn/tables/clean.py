"""The usual case, quickly: columns of numbers as a program writes them, with nothing to decide.

A call to polars costs as much as casting a few thousand cells, so short columns are laid end to
end and cast together. Whatever is in any doubt is left for columns.py, which would give the same
answer for these columns too.
"""

import numpy as np
import polars as pl

from plainlearn.core.arrays import Array
from plainlearn.core.threads import map_items
from plainlearn.tables.gaps import GAPS
from plainlearn.tables.layout import Column, Typed
from plainlearn.tables.numerals import FITS_EITHER_MARK

_STACKED_CELLS = 400_000
_FIRST_ROWS = 20


def read_clean_numbers(cells: pl.DataFrame, names: list[str]) -> dict[str, Typed]:
    """Those of the named columns of text that hold only plain numbers and gaps."""
    if not names:
        return {}
    first_rows = cells.head(_FIRST_ROWS)
    start = _Stack([first_rows.get_column(name) for name in names])
    is_number = start.text.cast(pl.Float64, strict=False).is_not_null()
    is_whole = start.text.cast(pl.Int64, strict=False).is_not_null()
    has_reals, is_blank = start.any(is_number & ~is_whole), ~start.any(start.text.is_not_null())
    is_proven = dict(zip(names, start.any(is_number & _shows_point(start.text)), strict=True))

    def columns(wanted: Array) -> list[pl.Series]:
        return [cells.get_column(names[at]) for at in np.flatnonzero(wanted)]

    hopeful = start.any(is_number) | is_blank
    typed: dict[str, Typed] = {}
    for group in map_items(_whole_numbers, _groups(columns(hopeful & ~has_reals))):
        typed |= group
    rest = _groups([column for column in columns(hopeful) if column.name not in typed])
    for group in map_items(lambda group: _real_numbers(group, is_proven), rest):
        typed |= group
    return typed


def _groups(columns: list[pl.Series]) -> list[list[pl.Series]]:
    size = max(_STACKED_CELLS // len(columns[0]), 1) if columns else 1
    return [columns[at : at + size] for at in range(0, len(columns), size)]


class _Stack:
    """Equally long columns of text, laid end to end."""

    def __init__(self, columns: list[pl.Series]) -> None:
        self.names, self.height = [column.name for column in columns], len(columns[0])
        self.text = pl.concat(columns, rechunk=len(columns) > 1)

    def any(self, flags: pl.Series) -> Array:
        """For each column, whether one of its cells is flagged."""
        return np.bincount(self._owners(flags), minlength=len(self.names)) > 0

    def _owners(self, flags: pl.Series) -> Array:
        return (flags.arg_true().to_numpy() if flags.any() else np.zeros(0, int)) // self.height

    def typed(self, values: pl.Series, is_doubtful: Array, spelling: str) -> dict[str, Typed]:
        """The columns that are not in doubt, and in which all but the ``values`` are gaps."""
        gaps: dict[int, list[str]] = {}
        if values.null_count() > self.text.null_count():
            is_unread = values.is_null() & self.text.is_not_null()
            unread = {"owner": self._owners(is_unread), "word": self.text.filter(is_unread)}
            words = pl.DataFrame(unread).unique()
            is_gap = words["word"].str.to_lowercase().is_in(GAPS)
            is_doubtful[words["owner"].filter(~is_gap).to_numpy()] = True
            for owner, word in sorted(words.filter(is_gap).rows()):
                gaps.setdefault(owner, []).append(word)
        typed = {}
        for at in np.flatnonzero(~is_doubtful).tolist():
            name, column = self.names[at], values.slice(at * self.height, self.height)
            if (missing := column.null_count()) < self.height:
                facts = Column(name, "number", spelling, missing, tuple(gaps.get(at, ())))
                typed[name] = Typed(column.alias(name), facts)
        return typed


def _whole_numbers(columns: list[pl.Series]) -> dict[str, Typed]:
    stack = _Stack(columns)
    is_doubtful = stack.any((stack.text >= "00") & (stack.text < "1"))  # a code, such as 00501
    return stack.typed(stack.text.cast(pl.Int64, strict=False), is_doubtful, "")


def _real_numbers(columns: list[pl.Series], is_proven: dict[str, bool]) -> dict[str, Typed]:
    stack = _Stack(columns)
    values = stack.text.cast(pl.Float64, strict=False)
    values = values.fill_nan(None) if values.is_nan().any() else values
    is_doubtful = np.array([not is_proven[name] for name in stack.names])
    if is_doubtful.any():
        is_doubtful = ~stack.any(values.is_not_null() & _shows_point(stack.text))
    return stack.typed(values, is_doubtful, ".")


def _shows_point(text: pl.Series) -> pl.Series:
    """The numbers that can be read in one way only: 1.2 and 1e-9, but not 1.200."""
    return text.str.contains(r"[.eE]") & ~text.str.contains(FITS_EITHER_MARK)
