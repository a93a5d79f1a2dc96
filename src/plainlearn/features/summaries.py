"""What TableEncoder learns of a column: a summary of bounded size, which merges across batches."""

import math
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from plainlearn.core.arrays import Array, Floats
from plainlearn.features.frames import Frame
from plainlearn.features.words import UNSPACED, count_words
from plainlearn.tables.columns import Hints, type_column
from plainlearn.tables.dtypes import as_text, evenly_sampled, kind_of, standard_form
from plainlearn.tables.layout import Ambiguous, Column
from plainlearn.tables.names import label_counts, literal, merge_spellings, words_of

MOST_COUNTED = 10_000  # labels or words; the rarest are forgotten
AMBIGUOUS = "ambiguous"
_SAMPLE_ROWS = 20_000
_FEWEST_TO_JUDGE = 10
_FEW_LEVELS = 30
_STEPPED = {
    word + plural
    for words in (
        "time second minute hour day week month quarter year period age step epoch cycle",
        "dose level size depth height length width weight distance speed temp temperature",
        "experience quantity degree angle woche monat jahr alter jour mois día mes año edad",
        "день месяц год возраст 天 天数 月份 年龄 时间 روز ماه سال سن",
    )
    for word in words.split()
    for plural in ("", "s")
}
_MICROSECONDS_A_YEAR = 365.2425 * 86_400e6


class Spread(NamedTuple):
    """The count, mean, standard deviation and range of some numbers."""

    n: int = 0
    mean: float = 0.0
    deviation: float = 0.0
    low: float = 0.0
    high: float = 0.0

    @classmethod
    def of_each(cls, columns: Array) -> list["Spread"]:
        """The spread of the finite values in each row of a matrix."""
        values = np.array(columns, np.float64, order="C")
        gaps = np.flatnonzero(~np.isfinite(values))
        n = values.shape[1] - np.bincount(gaps // values.shape[1], minlength=len(values))
        values.put(gaps, np.nan)
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        # Measured from the lowest value in units of the range, squares neither overflow nor vanish.
        unit = np.where(high / 2 > low / 2, high / 2 - low / 2, 1.0)
        values *= 0.5
        values -= low[:, None] / 2
        values /= unit[:, None]
        values.put(gaps, 0)
        mean = values.sum(axis=1) / n.clip(1)
        values -= mean[:, None]
        values.put(gaps, 0)
        deviation = np.sqrt(np.square(values, out=values).sum(axis=1) / n.clip(1))
        figures = n, 2 * (low / 2 + mean * unit), 2 * deviation * unit, low, high
        rows = zip(*(one.tolist() for one in figures), strict=True)
        return [cls._make(row) if row[0] else cls() for row in rows]

    def merge(self, other: "Spread") -> "Spread":
        """The spread of both sets together (Chan, Golub and LeVeque, 1979)."""
        if not (self.n and other.n):
            return self if self.n else other
        n = self.n + other.n
        share, rest = other.n / n, self.n / n
        half_step = other.mean / 2 - self.mean / 2
        deviation = math.hypot(
            self.deviation * math.sqrt(rest),
            other.deviation * math.sqrt(share),
            2 * math.sqrt(share * rest) * half_step,
        )
        mean = 2 * (self.mean / 2 + share * half_step)
        return Spread(n, mean, deviation, min(self.low, other.low), max(self.high, other.high))


class Summary(NamedTuple):
    """One column, over all the rows seen so far."""

    name: str
    kind: str = "empty"  # or number, boolean, date, time, label, text
    rows: int = 0
    missing: int = 0
    spreads: dict[str, Spread] = {}  # of the value, or a date's parts
    counts: dict[str, int] = {}  # rows by label or word, commonest first
    uncounted: int = 0  # distinct labels beyond those in ``counts``
    is_serial: bool | None = None  # whether the numbers count things off; None if too few to say
    spelling: str = ""  # the decimal mark or date order of values that come as text


def summarise(frame: Frame, at: int, before: Summary) -> Summary:
    """The summary so far, with one more batch of the column added."""
    given = frame.read(at).alias(literal(before.name))
    values = standard_form(given)
    if before.kind == "empty":
        kind, spelling = _kind_and_spelling(values, given.dtype)
        before = before._replace(kind=kind, spelling=spelling)
    values, rows = as_learned(values, before), before.rows + len(values)
    if before.kind in ("label", "text"):
        return _with_counts(values, before._replace(rows=rows))
    if before.kind == "empty":
        return before._replace(rows=rows, missing=rows)
    parts = numeric_parts(values, PARTS[before.kind])
    spreads = [Spread.of_each(numbers[None])[0] for numbers in parts]
    return _with_spreads(before, before.kind, spreads, frame, lambda: values)


def summarise_numbers(frame: Frame, positions: list[int], earlier: list[Summary]) -> list[Summary]:
    """``summarise`` for several columns that hold numbers, and held nothing else before."""
    spreads = Spread.of_each(frame.read_numbers(positions))
    return [
        _with_spreads(before, "number", [spread], frame, partial(frame.column, at))
        if spread.n
        else summarise(frame, at, before)
        for at, before, spread in zip(positions, earlier, spreads, strict=True)
    ]


def _with_spreads(
    before: Summary, kind: str, new: list[Spread], frame: Frame, read: Callable[[], pl.Series]
) -> Summary:
    spreads = dict(zip(PARTS[kind], new, strict=True))
    spreads |= {part: spread.merge(spreads[part]) for part, spread in before.spreads.items()}
    is_serial, rows = before.is_serial, before.rows + frame.n_rows
    is_best_evidence = is_serial is None or frame.n_rows > before.rows
    if kind == "number" and frame.is_named and is_best_evidence:
        is_serial = _could_be_serial(spreads["value"], new[0].n) and _is_serial(read(), before.name)
    missing = rows - spreads[PARTS[kind][0]].n
    return Summary(before.name, kind, rows, missing, spreads, {}, 0, is_serial, before.spelling)


def _kind_and_spelling(values: pl.Series, given_type: pl.DataType) -> tuple[str, str]:
    """Text may hold dates or numbers, unless its type says that it holds labels."""
    if values.null_count() == len(values):
        return "empty", ""
    if values.dtype != pl.String:
        return kind_of(values), ""
    sample = evenly_sampled(values, 500)
    is_categorical = given_type in (pl.Categorical, pl.Enum)
    if not is_categorical and sample.str.contains(r"\d[-/.,: 年]|\d{4}$").sum() > len(sample) / 2:
        try:
            typed, column, _ = type_column(values, Hints("."))
        except Ambiguous:
            return "label", AMBIGUOUS
        # Digits kept as text are codes; many decimals are measurements that a blank made text.
        is_measured = typed.dtype == pl.Float64 and sample.n_unique() > _FEW_LEVELS
        if column.kind in ("date", "time") or is_measured:
            return column.kind, column.spelling
    return "text" if _is_free_text(sample) else "label", ""


def _is_free_text(sample: pl.Series) -> bool:
    """Free text has several words a cell, and too many different cells to be a category."""
    counts = list(Counter(sample.to_list()).values())
    is_varied = len(counts) > _FEW_LEVELS or counts.count(1) > 0.4 * len(sample)
    if len(sample) < 4 or not is_varied:
        return False
    words = sample.str.count_matches(r"\S+") + sample.str.count_matches(f"[{UNSPACED}]") / 2
    return bool(words.to_numpy().mean() >= 3)


def as_learned(values: pl.Series, summary: Summary) -> pl.Series:
    """A column as the kind that it had in training, whatever type it arrives in."""
    if summary.kind in ("label", "text"):
        return as_text(values)
    kind = kind_of(values)
    if summary.kind in ("empty", kind) or (summary.kind, kind) == ("number", "boolean"):
        return values
    hints = Hints("," if summary.spelling == "," else ".", summary.spelling or None)
    return type_column(values, hints, Column(values.name, summary.kind)).values


def _with_counts(values: pl.Series, summary: Summary) -> Summary:
    if summary.kind == "text":
        counts, words = count_words(values)
        rows_with = np.bincount(counts.indices, minlength=len(words))
        table = pl.DataFrame({"label": pl.Series(words, dtype=pl.String), "count": rows_with})
        present = int((values.str.strip_chars() != "").sum())
    else:
        table = label_counts(values).filter(pl.col("label").str.strip_chars() != "")
        present = int(table["count"].sum())
    commonest = table
    if table.height > MOST_COUNTED:
        commonest = table.top_k(MOST_COUNTED, by=["count", "label"], reverse=[False, True])
    merged = merge_spellings((Counter(summary.counts) + Counter(dict(commonest.rows()))).items())
    kept = dict(list(merged.items())[:MOST_COUNTED])
    return summary._replace(
        missing=summary.missing + len(values) - present,
        counts=kept,
        uncounted=summary.uncounted + table.height - commonest.height + len(merged) - len(kept),
    )


PARTS = {
    "number": ("value",),
    "boolean": ("value",),
    "date": ("year", "month", "day", "weekday", "hour"),
    "time": ("hour",),
}


def numeric_parts(values: pl.Series, parts: tuple[str, ...]) -> list[Floats]:
    """The numbers that stand for a column, with NaN for a gap. Years and hours have fractions."""
    if parts == ("value",):
        return [np.asarray(_as_array(values), np.float64)]
    if values.dtype == pl.Time:
        return [values.to_physical().to_numpy() / 3600e9]
    moments = values.cast(pl.Datetime("us"))
    microseconds, days = moments.to_physical(), values.cast(pl.Date)
    makers = {
        "year": lambda: 1970 + microseconds.to_numpy() / _MICROSECONDS_A_YEAR,
        "month": lambda: days.dt.month().to_numpy(),
        "day": lambda: days.dt.day().to_numpy(),
        "weekday": lambda: days.dt.weekday().to_numpy(),
        "hour": lambda: (microseconds % 86_400_000_000).to_numpy() / 3600e6,
    }
    return [np.asarray(makers[part](), np.float64) for part in parts]


def _as_array(values: pl.Series) -> Array:
    """With gaps, polars would turn small integers into float32, and has no NumPy type for huge."""
    is_direct = not values.has_nulls() and type(values.dtype) not in (pl.Int128, pl.UInt128)
    return (values if is_direct else values.cast(pl.Float64)).to_numpy()


def is_named_as_identifier(name: str) -> bool:
    """Whether a name says that the column tells rows apart.

    >>> [is_named_as_identifier(name) for name in ("PassengerId", "order_no", "Unnamed: 0", "paid")]
    [True, True, True, False]
    """
    ends = r"(.* )?(id|uuid|guid|key|no|nr|number)|id .*|.*(编号|序号|شناسه)"
    rows = r"index( level \d+)?|idx|row( ?(num|names?|id))?|unnamed \d+"
    return bool(re.fullmatch(f"{ends}|{rows}|", words_of(name)))


def _is_named_as_measurement(name: str) -> bool:
    """Whether a name is that of something set in even steps. R calls row numbers "X", not "x".

    >>> [_is_named_as_measurement(name) for name in ("x", "Week No", "Load (kN)", "X", "day_id")]
    [True, True, True, False, False]
    """
    words = words_of(name).split() or [""]
    if name in ("x", "y", "z", "t", "T") or not _STEPPED.isdisjoint(words):
        return words[-1] not in ("id", "key") and words[0] != "index"
    return bool(re.search(r"[(\[].{1,6}[)\]]$", name)) and not is_named_as_identifier(name)


def _could_be_serial(spread: Spread, n_new: int) -> bool:
    """Whether the ends are whole, and far enough apart for the new values to differ."""
    n = min(n_new, _SAMPLE_ROWS)
    has_room = n < _FEWEST_TO_JUDGE or spread.high - spread.low + 1 >= 0.3 * n
    return has_room and spread.low.is_integer() and spread.high.is_integer()


def _is_serial(values: pl.Series, name: str) -> bool | None:
    """Whether whole numbers count things off, also in a shuffled sample of the rows.

    Among n measurements spread over a range r, about n² / 2r repeat by chance (the birthday
    problem). Serial numbers lie as close together, yet do not repeat.
    """
    numbers = _as_array(values.slice(0, _SAMPLE_ROWS))
    numbers = numbers[~np.isnan(numbers)]
    if not (np.isfinite(numbers).all() and (numbers == np.round(numbers)).all()):
        return False
    if len(numbers) < _FEWEST_TO_JUDGE:
        return None
    distinct = np.unique(numbers)
    n, low, high = len(numbers), float(distinct[0]), float(distinct[-1])
    if _is_named_as_measurement(name):
        return False
    if is_named_as_identifier(name):
        return len(distinct) >= max(_FEWEST_TO_JUDGE, 0.3 * n)
    is_time = 1800 <= low <= high <= 2100 or 1e9 <= low <= high <= 2.2e9
    if is_time or low < 0 or len(distinct) < 0.9 * n or np.diff(distinct).min() != 1:
        return False
    return n * n / (2 * (high - low)) >= 4 + 10 * (n - len(distinct))
