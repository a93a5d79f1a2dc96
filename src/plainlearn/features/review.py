"""How a new table differs from the training rows, in ways that make predictions doubtful."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.features.codings import Coding, Levels, Numbers
from plainlearn.features.summaries import PARTS, Spread, as_learned, numeric_parts
from plainlearn.tables.dtypes import as_text
from plainlearn.tables.layout import counted, quoted
from plainlearn.tables.names import label_counts, merge_spellings

MOST_UNSEEN = 1000  # values listed for a column; the rest are counted together
_REST = "(others)"


class OutOfRange(NamedTuple):
    """How many values lie far from the training range, their range, and that range."""

    count: int  # type: ignore[assignment]
    low: float
    high: float
    trained_low: float
    trained_high: float


class Review(NamedTuple):
    """What ``TableEncoder.review`` found.

    Attributes
    ----------
    unseen : dict
        For each column that has any, the values that training never saw, with their counts.
    out_of_range : dict
        An ``OutOfRange`` for each column with values far from its training range. Dates are
        given in years.
    filled : ndarray of shape (n_rows,)
        How many of the columns in use were blank in each row. Labels and text that were
        mostly blank in training, such as remarks, do not count.
    """

    unseen: dict[str, dict[str, int]]
    out_of_range: dict[str, OutOfRange]
    filled: Ints

    def messages(self) -> list[str]:
        """One sentence for each finding. Rows are numbered from 1."""
        messages = []
        for name, counts in self.unseen.items():
            values = [f"{quoted(value)} ({counted(n, 'row')})" for value, n in counts.items()]
            messages.append(
                f"Column {quoted(name)} has values not seen in training: {_few(values)}."
            )
        for name, far in self.out_of_range.items():
            messages.append(
                f"Column {quoted(name)} has {counted(far.count, 'value')} ({far.low:g} to "
                f"{far.high:g}) far from its training range ({far.trained_low:g} to "
                f"{far.trained_high:g}). Is it in another unit, or from another time?"
            )
        if len(rows := np.flatnonzero(self.filled)):
            worst = rows[np.argsort(-self.filled[rows], kind="stable")[:5]]
            shown = [f"row {row + 1} ({counted(self.filled[row], 'cell')})" for row in worst]
            messages.append(
                f"Blank cells were filled in for {counted(len(rows), 'row')}: "
                f"{_few(shown, len(rows))}."
            )
        return messages

    def merge(self, other: "Review") -> "Review":
        """The review of these rows followed by the other's."""
        unseen = {
            name: _bounded(Counter(self.unseen.get(name)) + Counter(other.unseen.get(name)))
            for name in self.unseen | other.unseen
        }
        out_of_range = self.out_of_range | other.out_of_range
        for name in self.out_of_range.keys() & other.out_of_range.keys():
            a, b = self.out_of_range[name], other.out_of_range[name]
            out_of_range[name] = OutOfRange(
                a.count + b.count, min(a.low, b.low), max(a.high, b.high), *a[3:]
            )
        return Review(unseen, out_of_range, np.concatenate([self.filled, other.filled]))


def review_columns(codings: list[Coding], columns: list[pl.Series], n_rows: int) -> Review:
    """Compare each column with the summary that its coding was made from."""
    review = Review({}, {}, np.zeros(n_rows, np.uint16))
    for coding, values in zip(codings, columns, strict=True):
        summary = coding.summary
        if isinstance(coding, Numbers):
            part = PARTS[summary.kind][0]
            [numbers] = numeric_parts(as_learned(values, summary), (part,))
            is_blank: Array = ~np.isfinite(numbers)
            if far := _far_values(numbers[~is_blank], summary.spreads[part]):
                review.out_of_range[summary.name] = far
        elif isinstance(coding, Levels):
            codes = coding.codes(values, coding.unknown if summary.uncounted else coding.unseen)
            is_blank = codes == coding.gap
            if len(strangers := as_text(values).filter(pl.Series(codes == coding.unseen))):
                review.unseen[summary.name] = _bounded(dict(label_counts(strangers).rows()))
        else:
            is_blank = (as_text(values).fill_null("").str.strip_chars() == "").to_numpy()
        if isinstance(coding, Numbers) or 2 * summary.missing < summary.rows:
            review.filled[is_blank] += 1
    return review


def _far_values(numbers: Floats, trained: Spread) -> OutOfRange | None:
    """Far means half the training range beyond it, or a fraction of its smallest size."""
    margin = trained.high / 2 - trained.low / 2
    is_far = (numbers < trained.low - margin) | (numbers > trained.high + margin)
    if trained.low > 0:
        is_far |= (numbers > 0) & (numbers < trained.low / 5)
    # Amounts in thousands still lie between 0 and the largest amount, but only at its very start.
    sizes = np.abs(numbers)
    is_shrunk = len(sizes) >= 20 and sizes.max() < abs(trained.mean) / 4 and np.median(sizes) > 0
    is_shrunk = is_shrunk and len(np.unique(sizes)) >= 10  # not just January of a sorted file
    far = numbers if is_shrunk else numbers[is_far]
    if not len(far):
        return None
    return OutOfRange(len(far), float(far.min()), float(far.max()), trained.low, trained.high)


def _bounded(counts: dict[str, int]) -> dict[str, int]:
    merged = list(merge_spellings(counts.items()).items())
    kept = dict(merged[:MOST_UNSEEN])
    if rest := sum(count for _, count in merged[MOST_UNSEEN:]):
        kept[_REST] = kept.get(_REST, 0) + rest
    return kept


def _few(items: list[str], total: int | None = None) -> str:
    more = (total or len(items)) - len(items[:5])
    return ", ".join(items[:5]) + (f" and {more:,} more" if more else "")
