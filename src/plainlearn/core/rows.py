"""Map-reduce over training rows.

Many fits need only sums over rows: moments, counts, a loss and its gradient. Such a fit never
touches X itself. It asks ``rows.reduce(summarise)``, which summarises each block of rows and
merges the summaries in a fixed order. The model's code is then the same wherever the rows live.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import (
    Data,
    Floats,
    Ints,
    Matrix,
    cached_rows,
    csr_rows,
    kernel_ready,
    read_only,
)
from plainlearn.core.checks import (
    check_chunk_weights,
    check_features,
    check_labels,
    check_targets,
    is_chunked,
    require_finite,
    require_some_weight,
    weigh_classes,
)
from plainlearn.core.csr import SparseNeeds
from plainlearn.core.threads import map_items, row_blocks

Summary = TypeVar("Summary")
Target = Literal["none", "labels", "number", "numbers"]

_MAX_RUNS = 32  # bounds the summaries held at once, however many blocks there are


class Block(NamedTuple):
    """Some rows: X is read-only float64 in C order, or CSR; y is targets, class codes or None."""

    X: Matrix
    y: Any
    weight: Floats
    start: int = 0  # the position of the first row among all rows


class Rows(Protocol):
    """Checked training data, wherever it lives."""

    @property
    def n_rows(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def classes(self) -> Any: ...

    def reduce(
        self,
        summarise: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary] = operator.add,
        block_rows: int | None = None,
    ) -> Summary:
        """Summarise every block and merge the results, in row order."""

    def take(self, positions: Ints) -> Block:
        """The few rows at these positions, in this order."""

    def require_finite(self, model: Any) -> None:
        """Raise a ValueError that names NaN or infinity, if X holds one."""


@dataclass
class MemoryRows:
    """Rows in this process's memory, summarised by threads."""

    X: Matrix
    y: Any
    weight: Floats
    classes: Any = None
    n_jobs: int | None = None
    start: int = 0
    converts: bool = True  # if False, dense blocks keep X's own type and order

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    def reduce(
        self,
        summarise: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary] = operator.add,
        block_rows: int | None = None,
    ) -> Summary:
        blocks = row_blocks(self.n_rows, block_rows or 4 * cached_rows(self._values_per_row))
        per_run = -(-len(blocks) // _MAX_RUNS)
        runs = [blocks[start : start + per_run] for start in range(0, len(blocks), per_run)]

        def summarise_run(run: list[slice]) -> Summary:
            return reduce(merge, (summarise(self.block(rows)) for rows in run))

        return reduce(merge, map_items(summarise_run, runs, self.n_jobs))

    def block(self, rows: slice) -> Block:
        """These rows, converted now, while they are about to be in the cache anyway."""
        X = csr_rows(self.X, rows) if sparse.issparse(self.X) else self.X[rows]
        X = kernel_ready(X) if self.converts else X
        y = None if self.y is None else self.y[rows]
        return Block(X, y, self.weight[rows], self.start + rows.start)

    def take(self, positions: Ints) -> Block:
        y = None if self.y is None else read_only(self.y[positions])
        return Block(kernel_ready(self.X[positions]), y, read_only(self.weight[positions]))

    def require_finite(self, model: Any) -> None:
        require_finite(model, self.X)

    @cached_property
    def _values_per_row(self) -> int:
        return self.X.size // self.n_rows  # a sparse matrix's size counts its stored values


def add_each(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Merge two tuples of sums."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


@dataclass(frozen=True)
class Intake:
    """What a model asks of its training data.

    ``classes`` are given, and ``first`` is False, on later calls of ``partial_fit``. With
    ``many_passes``, dense X is converted to float64 rows once, not on every pass.
    """

    target: Target = "none"
    classes: Data = None
    class_weight: Any = None
    first: bool = True
    keep_sparse: SparseNeeds = False
    many_passes: bool = False
    finite: bool | Literal["allow-nan"] = True

    def features(self, model: Any, X: Data) -> Matrix:
        return check_features(
            model,
            X,
            fitting=self.first,
            keep_sparse=self.keep_sparse,
            dtype=np.float64 if self.many_passes else None,
            finite=self.finite,
        )

    def rows(self, model: Any, X: Data, y: Data, sample_weight: Data) -> MemoryRows:
        """All the checks that one chunk of the data can make on its own."""
        X = self.features(model, X)
        n_rows = X.shape[0]
        rows = MemoryRows(X, None, check_chunk_weights(sample_weight, n_rows))
        if self.target == "labels":
            rows.classes, rows.y = check_labels(model, y, n_rows, self.classes)
        elif self.target != "none":
            rows.y = check_targets(model, y, n_rows, several=self.target == "numbers")
        return rows


def training_rows(
    model: Any, X: Data, y: Data = None, sample_weight: Data = None, **needs: Any
) -> Rows:
    """Check the arguments of ``fit``, wherever they live. ``needs`` are the fields of Intake."""
    intake = Intake(**needs)
    if is_chunked(X) and model.fits_in_chunks:
        from plainlearn.core.chunks import chunked_rows

        return chunked_rows(model, X, y, sample_weight, intake)
    rows = intake.rows(model, X, y, sample_weight)
    require_some_weight(sample_weight is None or rows.weight.any())
    rows.weight = weigh_classes(intake.class_weight, rows.classes, rows.y, rows.weight)
    rows.n_jobs = getattr(model, "n_jobs", None)
    return rows
