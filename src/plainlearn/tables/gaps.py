"""The words that stand for a missing value, and when such a word is a real label instead."""

import polars as pl

from plainlearn.tables.layout import Column

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# Among labels only these exact spellings are gaps: "None" is an answer, and "Na" is sodium.
LABEL_GAPS = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "?", *_SHEET_ERRORS}
# Among numbers and dates all of these are, in any case.
GAPS = {word.lower() for word in LABEL_GAPS} | {
    *("none", "nil", "nat", "n.a.", "n.a", "n/d", "missing", "unknown", "not available"),
    *("-", "--", "---", "–", "—", ".", "..", "...", "*", "k.a.", "无", "缺失"),
    *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz_"),  # SAS and Stata
}
_ANSWERS = {"none", "unknown", "无"}


def blanked(text: pl.Series, unwanted: pl.Series) -> pl.Series:
    """The column with some cells made missing."""
    return text.set(unwanted.fill_null(False), None) if unwanted.any() else text


def spellings(text: pl.Series) -> tuple[str, ...]:
    """The distinct cells, in order."""
    return tuple(sorted(set(text.unique().to_list()) - {None})) if len(text) else ()


def without_gaps(text: pl.Series) -> tuple[pl.Series, tuple[str, ...]]:
    """A column of numbers or dates without the usual words for a gap, and the words it had."""
    # None of them starts with a digit, which spares lower-casing nearly every cell.
    suspects = text.filter((text < "0") | (text >= ":"))
    gaps = tuple(word for word in spellings(suspects) if word.lower() in GAPS)
    return (blanked(text, text.is_in(gaps)) if gaps else text), gaps


def without_given(text: pl.Series, words: tuple[str, ...]) -> tuple[pl.Series, tuple[str, ...]]:
    """The same for the user's own words, where -999 also covers -999.0."""
    is_gap = text.is_in(words)
    if numbers := pl.Series(words).cast(pl.Float64, strict=False).drop_nulls().to_list():
        is_gap |= text.cast(pl.Float64, strict=False).is_in(numbers)
    return blanked(text, is_gap), spellings(text.filter(is_gap))


def gaps_among_labels(
    text: pl.Series, known: Column | None, measured: list[Column]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The labels that stand for a gap, and those that only look so.

    It goes by the earlier table if there was one, or else by this file's ``measured`` columns.
    """
    in_file = {gap for column in measured for gap in column.gaps if gap.lower() not in _ANSWERS}
    suspects = LABEL_GAPS | (set(known.gaps) if known else in_file)
    found = set(spellings(text.filter(text.is_in(suspects))))
    labels = set(known.labels) if known else set()
    if "NA" in found and not (known and "NA" in known.gaps):
        others = text.unique()
        others = others.filter(~others.is_in(["NA", "NO", "OK"]))
        is_among_codes = others.str.contains("^([A-Z]{2}|EMEA|APAC|LATAM)$").sum() > len(others) / 5
        gaps_are_blank = "NA" not in in_file and any(one.missing for one in measured)
        if is_among_codes or (gaps_are_blank and not known):  # Namibia, or North America
            labels.add("NA")
    return tuple(sorted(found - labels)), tuple(sorted(labels))
