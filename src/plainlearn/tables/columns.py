"""Typing columns of text, each as a whole: a decimal in row 24,000 counts like one in row 1.

Two passes: first every column that speaks for itself; then the rest, with what the others showed
about the file's decimal mark, its order of day and month, and its word for a missing value.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from plainlearn.core.threads import map_items
from plainlearn.tables.clean import read_clean_numbers
from plainlearn.tables.dates import read_dates, read_times
from plainlearn.tables.doubts import with_doubts
from plainlearn.tables.dtypes import as_text, evenly_sampled, kind_of, standard_form
from plainlearn.tables.gaps import (
    GAPS,
    LABEL_GAPS,
    blanked,
    gaps_among_labels,
    spellings,
    without_gaps,
    without_given,
)
from plainlearn.tables.layout import (
    Ambiguous,
    Column,
    Layout,
    ReadOptions,
    TableError,
    Typed,
    counted,
    quoted,
)
from plainlearn.tables.names import find_column
from plainlearn.tables.numerals import CURRENCY, TYPED_MARK, Reading, are_codes, read_numbers

_TRUTH = {"true": True, "false": False}
_LOOSE_TRUTH = _TRUTH | {"yes": True, "no": False, "1": True, "0": False, "1.0": True, "0.0": False}
# What most of a few cells must look like before a whole column is tried as that kind.
_SIGNS = {
    "boolean": r"^(?i:true|false)$",
    "number": rf"^\W*({CURRENCY})?\W*\d[\d\s.,'’٫٬]*([eE][-+]?\d+)?\D{{0,9}}[23]?$"
    r"|^[-+]?(?i:inf|infinity)$",
    "date": r"\d[-/. 年]\w+[-/., 月]+\d|^\d{4}[-/年]\d|[\p{L}\d][-/ ]\d{4}$|\p{L} \d+\w*,? \d"
    r"|^\d\d[A-Za-z]{3}\d{4}",
    "time": r"^\d\d?:\d\d",
}
_ANY_SIGN = re.compile(r"\d|true|false|inf", re.IGNORECASE)  # without one, a cell is just words
_PROBE_CELLS = 60
_MOST_STRAYS = 0.1
_NO_GAPS: tuple[str, ...] = ()


class Hints(NamedTuple):
    """What settles a column that does not speak for itself."""

    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] | None = None


def type_columns(
    cells: pl.DataFrame, layout: Layout, options: ReadOptions, known: dict[str, Column]
) -> list[Typed]:
    """Type every column. Those in ``known`` keep the kind that they had in an earlier table."""
    kept_as_text = [find_column(cells.columns, name) for name in options.text or ()]
    known = known | {name: Column(name, "text") for name in kept_as_text}
    missing = None if options.missing is None else tuple(options.missing)
    told = Hints(options.decimal, options.date_order, missing)

    clean = {}
    if told.missing is None and layout.format in ("text", "workbook"):
        others = {name for name, one in known.items() if one.kind not in ("number", "empty")}
        clean = read_clean_numbers(cells, [name for name in cells.columns if name not in others])

    def first_pass(column: pl.Series) -> Typed | None:
        if column.name in clean:
            return clean[column.name]
        hints, earlier = told, known.get(column.name)
        if layout.format == "workbook" and not column.str.contains(TYPED_MARK).any():
            hints = told._replace(decimal=".")  # a workbook's own numbers, not typed text
        if layout.format == "parquet" and _is_digits_on_purpose(column):
            earlier = earlier or Column(column.name, "text")
        try:
            return type_column(column, hints, earlier)
        except Ambiguous:
            return None

    columns = cells.get_columns()
    first = map_items(first_pass, columns, None if cells.height > 10_000 else 1)
    settled = [typed.column for typed in first if typed]
    result = []
    for column, typed in zip(columns, first, strict=True):
        earlier = known.get(column.name)
        if typed is None:
            evidence = [settled, [earlier] if earlier else [], list(known.values())]
            typed = _settle(column, told, earlier, evidence, layout.separator)
        if typed.column.kind == "text" and told.missing is None:
            typed = _with_label_gaps(typed, earlier, settled)
        if column.name in kept_as_text:
            typed = typed._replace(values=typed.values.cast(pl.Categorical))
        result.append(typed if earlier else with_doubts(typed))
    return result


def _is_digits_on_purpose(cells: pl.Series) -> bool:
    if cells.dtype != pl.String or not cells.count():
        return False
    return all(part.str.contains(r"^\d+$").all() for part in (cells.head(_PROBE_CELLS), cells))


def _settle(
    cells: pl.Series,
    told: Hints,
    known: Column | None,
    evidence: list[list[Column]],
    separator: str | None,
) -> Typed:
    """Read an ambiguous column as the first group of columns that agrees on a spelling does."""

    def agreed(kind: str) -> str | None:
        groups = ({one.spelling for one in group if one.kind == kind} - {""} for group in evidence)
        return next((spellings.pop() for spellings in groups if len(spellings) == 1), None)

    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    has_commas = cells.str.contains(",", literal=True).any()
    customary = "." if separator == "," or (separator != ";" and not has_commas) else None
    hints = told._replace(
        decimal=told.decimal or agreed("number") or customary,
        date_order=told.date_order or agreed("date"),
    )
    return type_column(cells, hints, known)


def type_column(cells: pl.Series, hints: Hints, known: Column | None = None) -> Typed:
    """Type one column, or raise ``Ambiguous``."""
    known = None if known and known.kind == "empty" else known
    if cells.dtype != pl.String:
        values = standard_form(cells)
        kind = kind_of(values)
        if kind != "text" and not hints.missing and (known is None or known.kind == kind):
            return Typed(values, Column(cells.name, kind, missing=values.null_count()))
        if known is None or known.kind == kind:
            known = Column(cells.name, kind)
        cells, hints = as_text(values), hints._replace(decimal=".")

    text = cells.str.strip_chars()
    text, gaps = blanked(text, text == ""), _NO_GAPS
    if hints.missing:
        text, gaps = without_given(text, hints.missing)
    typed = _as_known(text, hints, known) if known else _as_found(text, hints)
    column = replace(typed.column, missing=typed.values.null_count(), gaps=gaps + typed.column.gaps)
    return Typed(typed.values.rename(cells.name), column, typed.notes)


def _as_found(text: pl.Series, hints: Hints) -> Typed:
    """Try the kinds that a few cells suggest; keep the first that the whole column bears out."""
    probe = _probe(text, GAPS if hints.missing is None else set())
    if not probe and LABEL_GAPS.issuperset(gaps := spellings(text)):
        return Typed(text.clear(len(text)), Column(text.name, "empty", gaps=gaps))

    notes: tuple[str, ...] = ()
    for kind in _suggested_kinds(probe):
        typed, strays = _read_as(kind, text, hints)
        if kind == "number" and are_codes(text, typed.values):
            break
        if strays.is_empty():
            return typed
        if _are_slips(strays, typed):
            return _noting_strays(typed, strays)
        if kind != "boolean" and typed.values.count() > len(strays):
            notes = (
                f"Column {quoted(text.name)} is read as text, since cells such as "
                f"{quoted(strays[0])} are not {kind}s. If those are gaps, see --missing.",
            )
    return Typed(text, Column(text.name, "text"), notes)


def _probe(text: pl.Series, gaps: set[str]) -> list[str]:
    """A few cells from all along the column; or if those are all gaps, the first that are not."""
    cells = evenly_sampled(text, _PROBE_CELLS).to_list()
    probe = [cell for cell in cells if cell.lower() not in gaps]
    return probe or without_gaps(text)[0].drop_nulls().head(_PROBE_CELLS).to_list()


def _suggested_kinds(probe: list[str]) -> list[str]:
    if not _ANY_SIGN.search("\n".join(probe)):
        return []
    signs = {kind: pl.first().str.contains(sign).mean() for kind, sign in _SIGNS.items()}
    shares = pl.Series(probe).to_frame().select_seq(**signs).row(0, named=True)
    return [kind for kind, share in shares.items() if share > 0.5]


def _as_known(text: pl.Series, hints: Hints, known: Column) -> Typed:
    if known.kind == "text":
        return Typed(text, Column(text.name, "text"))
    typed, strays = _read_as(known.kind, text, hints, known)
    if len(strays) > typed.values.count():
        raise TableError(
            f"Column {quoted(text.name)} held {known.kind}s{known.unit and ' in ' + known.unit} "
            f"before, but here it has {quoted(strays[0])}. If that is a gap, see --missing."
        )
    return _noting_strays(typed, strays) if len(strays) else typed


def _read_as(
    kind: str, text: pl.Series, hints: Hints, known: Column | None = None
) -> tuple[Typed, pl.Series]:
    """The column as this kind, and the strays: cells that are neither of this kind nor gaps."""
    text, gaps = without_gaps(text) if hints.missing is None else (text, _NO_GAPS)
    if kind == "number":
        reading = read_numbers(text, hints.decimal, known.unit if known else None)
    elif kind == "date":
        reading = read_dates(text, hints.date_order)
    elif kind == "time":
        reading = read_times(text)
    else:
        truth = _LOOSE_TRUTH if known else _TRUTH
        reading = Reading(
            text.str.to_lowercase().replace_strict(truth, default=None, return_dtype=pl.Boolean)
        )
    column = Column(text.name, kind, reading.spelling, gaps=gaps, unit=reading.unit)
    return Typed(reading.values, column), text.filter(reading.values.is_null()).drop_nulls()


def _are_slips(strays: pl.Series, typed: Typed) -> bool:
    """Whether a few odd cells are slips among measurements, and not labels such as 3+ or C536."""
    values = typed.values.drop_nulls()
    if typed.column.kind not in ("number", "date") or len(values) < 3:
        return False
    if len(strays) > max(1, _MOST_STRAYS * len(values)):
        return False
    is_varied = values.dtype != pl.Int64 or values.n_unique() > min(10, len(values) // 2)
    return is_varied and not strays.str.contains(r"^([A-Z]+-?\d+|\d+[A-Z])$").any()


def _noting_strays(typed: Typed, strays: pl.Series) -> Typed:
    note = (
        f"Column {quoted(typed.column.name)} has {counted(len(strays), 'cell')} that cannot be "
        f"read as a {typed.column.kind}, such as {quoted(strays[0])}, and so counted as missing "
        "(see --text)."
    )
    return typed._replace(notes=(note,))


def _with_label_gaps(typed: Typed, known: Column | None, others: list[Column]) -> Typed:
    text = typed.values
    measured = [column for column in others if column.kind not in ("text", "empty")]
    gaps, labels = gaps_among_labels(text, known, measured)
    values = blanked(text, text.is_in(gaps)) if gaps else text
    notes = tuple(
        f"{quoted(gap)} in column {quoted(text.name)} counts as missing (see --missing)."
        for gap in gaps
        if not known and not any(gap in column.gaps for column in measured)
    )
    column = replace(typed.column, missing=values.null_count(), gaps=gaps, labels=labels)
    return Typed(values, column, typed.notes + notes)
