"""How a column becomes features: the choice of a coding from its summary, and the codings.

A coding converts a whole column at once, and returns a function that gives any block of its
rows. The encoder can then fill its matrix block by block, without leaving the cache.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from plainlearn.core.arrays import Array, Ints
from plainlearn.features.summaries import (
    AMBIGUOUS,
    PARTS,
    Summary,
    as_learned,
    is_named_as_identifier,
    numeric_parts,
)
from plainlearn.features.words import count_words
from plainlearn.tables.dtypes import as_text
from plainlearn.tables.layout import counted
from plainlearn.tables.names import case_matters, fold, trimmed

Blocks = Callable[[slice], Array]

OTHER, MISSING = "(other)", "(missing)"
MOST_LEVELS = 2000
_CYCLE_DAYS = {"month": 366, "day": 31, "weekday": 7, "hour": 1}


class Settings(NamedTuple):
    """The encoder's parameters, as the codings need them."""

    one_hot: bool
    scale: bool
    max_levels: int = 0  # these two matter only while choosing
    max_words: int = 0


class Feature(NamedTuple):
    """One output column. The user's value is feature * scale + offset."""

    name: str
    offset: float = 0.0
    scale: float = 1.0
    fill: float = np.nan  # the user's value that stands in for a gap
    levels: list[str] | None = None


class Choice(NamedTuple):
    """All that was decided about a column. ``members`` are its parts, levels or words, in order."""

    use: str
    reason: str
    members: tuple[str, ...] = ()
    pools_rare: bool = False
    keeps_case: bool = False


def choose(summary: Summary, settings: Settings, keep: bool) -> Choice:
    """How to use a column, why, and which features it gives."""
    use, reason = _choose_use(summary, settings, keep)
    if use == "left out":
        return Choice(use, reason)
    if use == "text":
        return Choice(use, reason, _useful_words(summary, settings))
    if use != "category":
        return Choice(use, reason, _useful_parts(summary))
    counts = level_counts(summary)
    pools_rare = len(counts) + summary.uncounted > settings.max_levels
    levels = sorted(sorted(list(counts)[: settings.max_levels - pools_rare]), key=fold)
    return Choice(use, reason, tuple(levels), pools_rare, case_matters(counts))


def _choose_use(summary: Summary, settings: Settings, keep: bool) -> tuple[str, str]:
    if summary.kind == "empty" or summary.missing == summary.rows:
        return "left out", "it has no values"
    if summary.kind == "text":
        words = _useful_words(summary, settings)
        if not words:
            return "left out", "free text in which no word tells rows apart"
        return "text", f"free text: its {counted(len(words), 'commonest word')}"
    if summary.kind == "label":
        use, reason = _use_of_labels(summary, settings, keep)
        doubt = " (these could be dates with the day or the month first; convert them to say which)"
        return use, reason + doubt * (summary.spelling == AMBIGUOUS)

    is_constant = all(spread.low == spread.high for spread in summary.spreads.values())
    if is_constant and summary.missing and summary.kind in ("number", "boolean"):
        return "category", "one value or a gap"
    if is_constant and not keep:
        return "left out", "it is constant"
    spread = summary.spreads[PARTS[summary.kind][0]]
    has_room_for_all = spread.high - spread.low + 1 >= 0.3 * spread.n  # else later batches repeat
    if summary.is_serial and has_room_for_all and not keep:
        return "left out", "an identifier: it numbers the rows"
    if summary.kind in ("date", "time"):
        return "date", "split into " + ", ".join(_useful_parts(summary))
    if summary.kind == "boolean":
        return "number", "true is 1 and false is 0"
    return "number", f"from {spread.low:.10g} to {spread.high:.10g}"


def _use_of_labels(summary: Summary, settings: Settings, keep: bool) -> tuple[str, str]:
    n_labels, n_rows = len(summary.counts) + summary.uncounted, summary.rows - summary.missing
    if n_labels == 1 and not summary.missing and not keep:
        return "left out", "it is constant"
    share = 0.3 if is_named_as_identifier(summary.name) else 0.6
    has_common_label = max(summary.counts.values(), default=0) > max(3, 0.05 * n_rows)
    if n_labels >= max(10, share * n_rows) and not has_common_label and not keep:
        return "left out", f"an identifier: {n_labels:,} different values in {n_rows:,} rows"
    reason = counted(n_labels, "level")
    if n_labels > settings.max_levels:
        reason += f"; all but the commonest {settings.max_levels - 1} count as one"
    return "category", reason


def _useful_parts(summary: Summary) -> tuple[str, ...]:
    """The parts that vary. Until its cycle repeats, a date's month or hour only echoes the year."""
    spreads = summary.spreads
    days = 365.2425 * (spreads["year"].high - spreads["year"].low) if "year" in spreads else np.inf
    useful = tuple(
        part
        for part, spread in spreads.items()
        if spread.low < spread.high and days > _CYCLE_DAYS.get(part, 0)
    )
    return useful or PARTS[summary.kind][:1]


def _useful_words(summary: Summary, settings: Settings) -> tuple[str, ...]:
    """A word in one row only, or in every row, can teach nothing."""
    useful = [word for word, n_rows in summary.counts.items() if 1 < n_rows < summary.rows]
    return tuple(sorted(useful[: settings.max_words]))


def level_counts(summary: Summary) -> dict[str, int]:
    """The rows with each label; a number that is either set or blank has one label."""
    if summary.kind == "label":
        return summary.counts
    value = summary.spreads["value"].low
    label = as_text(pl.Series([bool(value) if summary.kind == "boolean" else value]))[0]
    return {label: summary.rows - summary.missing}


class Numbers:
    """A number, or the parts of a date; gaps become the training mean, or stay NaN for trees."""

    def __init__(self, summary: Summary, choice: Choice, settings: Settings) -> None:
        self.summary, self.parts = summary, choice.members
        self.features = []
        for part in self.parts:
            spread = summary.spreads[part]
            name = summary.name if part == "value" else f"{summary.name} ({part})"
            is_scaled = settings.scale and summary.kind != "boolean"
            scaling = (spread.mean, spread.deviation or 1.0) if is_scaled else (0.0, 1.0)
            fill = spread.mean if settings.one_hot else np.nan
            self.features.append(Feature(name, *scaling, fill))

    def encode(self, values: pl.Series) -> Blocks:
        parts = numeric_parts(as_learned(values, self.summary), self.parts)
        return filled_and_scaled(parts, self.features)


def filled_and_scaled(columns: Array | list[Array], features: list[Feature]) -> Blocks:
    """The features of some columns of numbers, which are given as the rows of a matrix."""
    figures = [(one.offset, one.scale, one.fill) for one in features]
    offset, scale, fill = np.array(figures).T[:, :, None]
    numbers = np.array(columns, np.float64)
    if not (is_finite := np.isfinite(numbers)).all():
        np.copyto(numbers, fill, where=~is_finite)
    numbers -= offset
    numbers /= scale
    return numbers.T.__getitem__


class Levels:
    """A category, as one column for each level or as one column of codes.

    A value that training never saw says nothing, so like a gap among numbers it gets the
    training mean: each level's share of the rows.
    """

    def __init__(self, summary: Summary, choice: Choice, settings: Settings) -> None:
        self.summary, self.levels = summary, list(choice.members)
        counts, has_other = level_counts(summary), choice.pools_rare
        labels = self.levels + [OTHER] * has_other
        self.gap, self.unseen = len(labels), len(labels) + 1
        self.form = trimmed if choice.keeps_case else fold
        self.code_of = dict.fromkeys(map(self.form, counts), len(self.levels))
        self.code_of |= {self.form(level): code for code, level in enumerate(self.levels)}
        self.code_of[""] = self.gap
        # Where rare labels were forgotten, an unknown one is most likely one of those.
        is_pooled = has_other and (settings.one_hot or summary.uncounted)
        self.unknown = len(self.levels) if is_pooled else self.unseen

        # Row c of the table is what code c becomes.
        if not settings.one_hot:
            self.features = [Feature(summary.name, levels=labels)]
            self.table = np.append(np.arange(len(labels)), [np.nan, np.nan])[:, None]
            return
        sizes = [counts[level] for level in self.levels]
        sizes += [summary.rows - summary.missing - sum(sizes)] * has_other
        if summary.missing:
            labels, sizes = [*labels, MISSING], [*sizes, summary.missing]
        self.features = [Feature(f"{summary.name}={label}") for label in labels]
        self.table = np.eye(self.unseen + 1, len(labels))
        self.table[len(labels) :] = np.array(sizes) / summary.rows

    def encode(self, values: pl.Series) -> Blocks:
        codes = self.codes(values, self.unknown)
        return lambda rows: self.table.take(codes[rows], axis=0)

    @cached_property
    def _exact_levels(self) -> pl.Enum:
        return pl.Enum(self.levels)

    def codes(self, values: pl.Series, unknown: int) -> Ints:
        """Each row's level. Only what does not match exactly is folded, once for each spelling."""
        text = as_text(as_learned(values, self.summary))
        exact = text.cast(self._exact_levels, strict=False).to_physical().cast(pl.Int32)
        if exact.null_count() > text.null_count():
            spellings = text.filter(exact.is_null()).drop_nulls().unique()
            codes = [self.code_of.get(self.form(spelling), unknown) for spelling in spellings]
            near = text.replace_strict(spellings, codes, default=None, return_dtype=pl.Int32)
            exact = exact.fill_null(near)
        return exact.fill_null(self.gap).to_numpy()


class Words:
    """Free text, as whether it has each of the column's commonest words."""

    def __init__(self, summary: Summary, choice: Choice, settings: Settings) -> None:
        self.summary, words = summary, choice.members
        self.vocabulary = {word: column for column, word in enumerate(words)}
        self.features = [Feature(f"{summary.name} has '{word}'") for word in words]

    def encode(self, values: pl.Series) -> Blocks:
        counts, _ = count_words(as_text(values), vocabulary=self.vocabulary)
        return lambda rows: counts[rows].toarray() > 0


Coding = Numbers | Levels | Words
CODINGS: dict[str, type[Coding]] = {
    "number": Numbers,
    "date": Numbers,
    "category": Levels,
    "text": Words,
}
