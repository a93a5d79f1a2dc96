"""Training rows that never sit in memory together: a Dask collection, or a file read in batches.

Each chunk is checked and summarised exactly as an array in memory would be, and only the
summaries travel. One first pass, the survey, finds what no single chunk knows: the number of
rows, the classes and their total weights.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Data, Ints, read_only
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.checks import class_factors, require_some_weight
from plainlearn.core.rows import Block, Intake, MemoryRows, Summary

Merge = Callable[[Any, Any], Any]
Columns = list[str] | int  # their names, or else their number

_CHANGED = (
    "The rows changed during the fit. Every pass must find the same chunks, so a function that "
    "reads batches must start again on every call."
)


class Chunk(NamedTuple):
    """Some rows as the user holds them, unchecked."""

    X: Data
    y: Data = None
    weight: Data = None


class Source(Protocol):
    def map_reduce(self, function: Callable[[int, Chunk], Any], merge: Merge) -> Any:
        """Merge ``function(number, chunk)`` over the chunks, in order."""


@dataclass(frozen=True)
class Batches:
    """Training data that is read afresh for each pass: ``model.fit(Batches(read))``.

    ``read()`` yields ``(X,)``, ``(X, y)`` or ``(X, y, sample_weight)``, the same every time.

    >>> from plainlearn import LinearRegression
    >>> def read():
    ...     for x in range(5):
    ...         yield [[x]], [3 * x + 2]
    >>> LinearRegression().fit(Batches(read), None).coef_.round(6)
    array([3.])
    """

    read: Callable[[], Iterable[tuple[Data, ...]]]

    def map_reduce(self, function: Callable[[int, Chunk], Any], merge: Merge) -> Any:
        results = (function(number, Chunk(*batch)) for number, batch in enumerate(self.read()))
        return reduce(merge, results, None)


class Survey(NamedTuple):
    """What the first pass learns. ``first_row`` stands in for X where only columns matter."""

    sizes: dict[int, int]
    columns: Columns
    first_row: Data
    classes: Any
    class_totals: Counter[Any]
    total_weight: float

    def merge(self, other: "Survey") -> "Survey":
        if other.columns != self.columns:
            raise ValueError(
                f"The chunks differ in their columns: {self.columns}, {other.columns}."
            )
        totals = self.class_totals.copy()
        totals.update(other.class_totals)
        return Survey(
            self.sizes | other.sizes,
            self.columns,
            self.first_row,
            None if self.classes is None else np.union1d(self.classes, other.classes),
            totals,
            self.total_weight + other.total_weight,
        )


class ChunkedRows:
    """The ``Rows`` of a source of chunks."""

    def __init__(self, model: Any, source: Source, intake: Intake) -> None:
        self._source, self._kind, self._intake = source, type(model), intake
        survey = self._survey(intake)
        if survey is None:
            raise ValueError("X has no rows.")
        require_some_weight(survey.total_weight)
        self.n_features = intake.features(model, survey.first_row).shape[1]
        self.n_rows, self.classes = sum(survey.sizes.values()), survey.classes
        self._columns = survey.columns
        starts = np.cumsum([0, *survey.sizes.values()]).tolist()
        self._spans = dict(zip(survey.sizes, map(range, starts, starts[1:]), strict=True))
        self._intake = replace(intake, classes=self.classes, finite=False)
        self._factors = None
        if intake.class_weight is not None:
            totals = np.array(
                [survey.class_totals[label] for label in self.classes.tolist()], float
            )
            self._factors = class_factors(intake.class_weight, self.classes, totals)

    def _survey(self, intake: Intake) -> Survey | None:
        kind = self._kind

        def look_at(number: int, chunk: Chunk) -> Survey:
            rows, columns = _checked(kind, intake, chunk)
            totals: Counter[Any] = Counter()
            if rows.classes is not None:
                weights = np.bincount(rows.y, rows.weight, len(rows.classes))
                totals.update(dict(zip(rows.classes.tolist(), weights.tolist(), strict=True)))
            sizes = {number: rows.n_rows}
            first_row, weight = _first_row(chunk.X), rows.weight.sum()
            return Survey(sizes, columns, first_row, rows.classes, totals, weight)

        return over_chunks(self._source, look_at, Survey.merge)

    def reduce(
        self,
        summarise: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary] = operator.add,
        block_rows: int | None = None,
    ) -> Summary:
        return self._over_rows(lambda rows: rows.reduce(summarise, merge, block_rows), merge)

    def take(self, positions: Ints) -> Block:
        wanted, order = np.unique(positions, return_inverse=True)

        def take_here(rows: MemoryRows) -> list[Block]:
            first, stop = np.searchsorted(wanted, [rows.start, rows.start + rows.n_rows])
            return [rows.take(wanted[first:stop] - rows.start)] if stop > first else []

        X, y, weight, _ = zip(*self._over_rows(take_here, operator.add), strict=True)
        return MemoryRows(_stack(X), _stack(y), _stack(weight)).take(order)

    def require_finite(self, model: Any) -> None:
        self._survey(replace(self._intake, finite=True))

    def _over_rows(self, function: Callable[[MemoryRows], Any], merge: Merge) -> Any:
        kind, intake, spans, factors = self._kind, self._intake, self._spans, self._factors
        surveyed = self._columns

        def on_chunk(number: int, chunk: Chunk) -> tuple[int, Any]:
            rows, columns = _checked(kind, intake, chunk)
            if (rows.n_rows, columns) != (len(spans.get(number, ())), surveyed):
                raise ValueError(_CHANGED)
            rows.start = spans[number].start
            if factors is not None:
                rows.weight = read_only(rows.weight * factors[rows.y])
            with one_blas_thread():
                return rows.n_rows, function(rows)

        def merge_counted(a: tuple[int, Any], b: tuple[int, Any]) -> tuple[int, Any]:
            return a[0] + b[0], merge(a[1], b[1])

        n_rows, result = over_chunks(self._source, on_chunk, merge_counted) or (0, None)
        if n_rows != self.n_rows:
            raise ValueError(_CHANGED)
        return result


def over_chunks(source: Source, function: Callable[[int, Chunk], Any], merge: Merge) -> Any:
    """Empty chunks give None, which merges as nothing."""
    return source.map_reduce(
        lambda number, chunk: function(number, chunk) if count_rows(chunk.X) else None,
        lambda a, b: b if a is None else a if b is None else merge(a, b),
    )


def count_rows(X: Data) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def chunked_rows(model: Any, X: Data, y: Data, weight: Data, intake: Intake) -> ChunkedRows:
    """The rows of ``Batches``, or of a Dask array or frame."""
    if not isinstance(X, Batches):
        from plainlearn.core.on_dask import DaskChunks

        return ChunkedRows(model, DaskChunks(X, y, weight), intake)
    if y is not None or weight is not None:
        raise ValueError("With Batches, y and sample_weight come inside each batch.")
    return ChunkedRows(model, X, intake)


def _checked(kind: type, intake: Intake, chunk: Chunk) -> tuple[MemoryRows, Columns]:
    """A blank model takes the chunk's column names, so the real one need not be shipped."""
    blank = kind()
    rows = replace(intake, first=True, many_passes=False).rows(blank, *chunk)
    return rows, list(getattr(blank, "feature_names_in_", ())) or rows.n_features


def _first_row(X: Data) -> Data:
    if hasattr(X, "head"):
        return X.head(1)
    return X.tocsr()[:1] if sparse.issparse(X) else np.array(X[:1])


def _stack(parts: tuple[Any, ...]) -> Any:
    if parts[0] is None:
        return None
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], "csr")
    return np.concatenate(parts)
