"""Rows that are not data: footnotes, totals, empty rows and repeats of the header.

A row is a total only if its numbers add up, since a firm can be called "Total". Every row that is
left out gets a note.
"""

import math
import re

import numpy as np
import polars as pl

from plainlearn.tables.headings import Row, filled, looks_like, shown
from plainlearn.tables.layout import Grid, TableError, counted
from plainlearn.tables.names import fold
from plainlearn.tables.numerals import read_numbers

Sums = dict[str, tuple[float, int]]  # by column, the sum and the count of its numbers

_TOTAL = "(grand )?totals?|sum|summe|gesamt|totale|итого|всего|合计|总计|合計|جمع"
_MEAN = "average|mean|mittelwert|среднее|平均"
_SUMMARY = rf"^({_TOTAL}|{_MEAN}):?$"
_SUBTOTAL = r"^(.* )?(sub-?)?total:?$|^(zwischensumme|小计|小計)$"
_FOOTNOTE = re.compile(r"# |```|\*.* |(source|notes?)\s*:|\(\d+ rows?( affected)?\)")
_FOOTER_ROWS = 20
_COLUMNS_CHECKED = 10
_ROUNDING = 0.005  # a total is often of the numbers before they were rounded for show


def without_footnotes(grid: Grid) -> Grid:
    """The rows above any footnotes."""
    cells, notes, n_rows = grid.cells, [], grid.cells.height
    for at in reversed(range(cells.height)[-_FOOTER_ROWS:]):
        if not filled(row := _row(cells, at)):
            continue
        if not _is_footnote(row, is_apart=at > 0 and not filled(_row(cells, at - 1))):
            break
        notes.append(f"Left out a footnote below the table: {shown(row)}.")
        n_rows = at
    return grid.rows(slice(n_rows)).noting(*reversed(notes))


def _row(cells: pl.DataFrame, at: int) -> Row:
    return [cell or "" for cell in cells.row(at)]


def _is_footnote(row: Row, is_apart: bool) -> bool:
    first, others = fold(filled(row)[0]), filled(row)[1:]
    is_sentence = is_apart and " " in first and looks_like(first) == "text"
    is_note = len(row) > 1 and bool(is_sentence or _FOOTNOTE.match(first))
    return not others and (is_note or first == "```")


def without_totals(grid: Grid, earlier: Sums) -> Grid:
    """The rows above any totals or means of them and of the ``earlier`` batches."""
    notes: list[str] = []
    while grid.layout.format in ("text", "workbook") and not grid.cells.is_empty():
        row, above = _row(grid.cells, -1), grid.cells.head(-1)
        if not _is_summary(row, above, earlier):
            if _has_new_label(row, above):
                if earlier and _is_subtotal(above, row).any():
                    raise TableError("The table has subtotals. Read it whole (without --stream).")
                notes.append(f"Kept {shown(row)} as data: it does not sum up the rows above it.")
            break
        notes.append(f"Left out a row of totals or means below the table: {shown(row)}.")
        is_subtotal = _is_subtotal(above, row)
        grid = grid.rows(np.append(~is_subtotal.to_numpy(), False))
        if is_subtotal.any():
            notes.append(f"Left out {counted(int(is_subtotal.sum()), 'row')} of subtotals.")
    return grid.noting(*reversed(notes))


def _is_summary(row: Row, above: pl.DataFrame, earlier: Sums) -> bool:
    """One number that adds up confirms a label; with no label, all of them must."""
    is_labelled = _has_new_label(row, above)
    if row[0].strip() and not is_labelled:
        return False
    numbers = [at for at, cell in enumerate(row) if looks_like(cell) == "number"]
    if is_labelled:
        data = above.filter(~_is_labelled(above, row, f"{_SUMMARY}|{_SUBTOTAL}"))
        is_mean = bool(re.match(_MEAN, fold(filled(row)[0])))
        checked = numbers[:_COLUMNS_CHECKED]
        return any(_adds_up(data.to_series(at), row[at], earlier, is_mean) for at in checked)
    return 0 < len(numbers) == len(filled(row)) and all(
        _adds_up(above.to_series(at), row[at], earlier, False, fewest=3) for at in numbers
    )


def _has_new_label(row: Row, above: pl.DataFrame) -> bool:
    """Whether the row is called "Total" or the like, and is the only one."""
    label = fold(next(filter(str.strip, row), ""))
    return bool(re.match(_SUMMARY, label)) and not _is_labelled(above, row, f"^{label}$").any()


def _is_subtotal(cells: pl.DataFrame, row: Row) -> pl.Series:
    return _is_labelled(cells, row, _SUBTOTAL) & ~_is_labelled(cells, row, _SUMMARY)


def _is_labelled(cells: pl.DataFrame, row: Row, pattern: str) -> pl.Series:
    """The rows with such a label in the column where ``row`` has its own."""
    labels = cells.to_series(next(at for at, cell in enumerate(row) if cell.strip()))
    return labels.str.strip_chars().str.contains(f"(?i){pattern}").fill_null(False)


def _adds_up(column: pl.Series, cell: str, earlier: Sums, is_mean: bool, fewest: int = 1) -> bool:
    text = pl.concat([column, pl.Series([cell])]).str.strip_chars()
    total, count = earlier.get(column.name, (0, 0))
    for decimal in ".,":
        values = read_numbers(text, decimal).values.cast(pl.Float64)
        stated, parts = values[-1], values.head(-1).drop_nulls()
        if stated and count + (parts != 0).sum() >= fewest:
            found = (total + float(parts.sum())) / (count + len(parts) if is_mean else 1)
            if math.isclose(found, stated, rel_tol=_ROUNDING):
                return True
    return False


def without_empty_rows(grid: Grid, header: Row | None) -> Grid:
    """The rows that hold data: neither blank, nor the header again, as in files joined together."""
    cells = grid.cells
    first = cells.to_series()  # it rules out nearly every row, so the rest are hardly looked at
    blank = _rows_equal_to(cells, [""] * cells.width, (first < "!").fill_null(True))
    repeats = _rows_equal_to(cells, header, first == header[0]) if header and header[1:] else []
    notes = [f"Left out {counted(len(blank), 'empty row')}."] * bool(blank)
    notes += [f"Left out {counted(len(repeats), 'repeat')} of the header."] * bool(repeats)
    if not notes:
        return grid
    return grid.rows(~np.isin(np.arange(cells.height), blank + repeats)).noting(*notes)


def _rows_equal_to(cells: pl.DataFrame, row: Row, suspects: pl.Series) -> list[int]:
    at = suspects.arg_true()
    for column, cell in zip(cells, row, strict=False):
        if at.is_empty():
            break
        at = at.filter(column.gather(at).str.strip_chars().fill_null("") == cell.strip())
    return at.to_list()
