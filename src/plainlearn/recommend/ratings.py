"""From (user, item) ids of any type to a sparse matrix of ratings.

Ids are numbered, and the numbers are the matrix's rows and columns. Columns of text are read a
block at a time, so ten million names never exist as ten million Python strings at once.
"""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Array, Data, Floats, Ints, Matrix
from plainlearn.core.checks import is_chunked
from plainlearn.core.threads import row_blocks

UNKNOWN = -1
_BLOCK_ROWS = 1 << 18
_MANY_RATINGS = 1 << 22
_LARGEST = 1e100
_MISSING = "X has a missing id. Drop those rows, or give them an id of their own."


class Ids:
    """The distinct users, or the distinct items, and the position of each."""

    def __init__(self, role: str, labels: Array) -> None:
        self.role, self.labels = role, labels

    @classmethod
    def found_in(cls, role: str, *columns: Data) -> "Ids":
        """The columns' ids: sorted if they can be compared, else in order of appearance."""
        parts = [_distinct(part) for column in columns for part in _blocks(column)]
        return cls(role, _distinct(_joined(parts)))

    def __len__(self) -> int:
        return len(self.labels)

    def extended(self, column: Data) -> "Ids":
        """These ids in their places, followed by the column's new ones."""
        seen = Ids.found_in(self.role, column).labels
        new = seen[self.positions(seen) == UNKNOWN]
        return Ids(self.role, _joined([self.labels, new])) if len(new) else self

    def position(self, label: Any) -> int:
        """Where one id stands, or UNKNOWN."""
        if not isinstance(label, Hashable):
            raise TypeError(f"Ask about one {self.role} at a time; got {label!r}.")
        return int(self.positions(as_ids([label]))[0])

    def positions(self, column: Data) -> Ints:
        """Where each of the column's ids stands, or UNKNOWN."""
        found = np.empty(len(column), np.int32)
        for rows in row_blocks(len(column), _BLOCK_ROWS):
            found[rows] = self._look_up(_as_array(column[rows]))
        return found

    def _look_up(self, ids: Array) -> Ints:
        if ids.dtype.kind == self.labels.dtype.kind != "O":
            order, in_order = self._sorted
            nearest = np.minimum(np.searchsorted(in_order, ids), len(order) - 1)
            found = np.where(in_order[nearest] == ids, order[nearest], UNKNOWN)
        else:
            where = self._dictionary.get
            found = np.array([where(label, UNKNOWN) for label in ids.tolist()], np.int32)
        if len(strangers := ids[found == UNKNOWN]):
            _require_present(strangers)
            self._warn_of_wrong_type(strangers[:1].tolist()[0])
        return found

    def _warn_of_wrong_type(self, stranger: Any) -> None:
        """A file that reads 7 as "7" would otherwise turn everybody into a stranger in silence."""
        is_digits = isinstance(stranger, str) and stranger.isdecimal()
        twin = int(stranger) if is_digits else str(stranger)
        if twin in self._dictionary:
            warnings.warn(
                f"The {self.role} {stranger!r} is unknown, but {twin!r} is known. "
                "Give ids the type that they had in fit.",
                stacklevel=2,
            )

    @cached_property
    def _sorted(self) -> tuple[Ints, Array]:
        order = np.argsort(self.labels).astype(np.int32)
        return order, self.labels[order]

    @cached_property
    def _dictionary(self) -> dict[Any, int]:
        return {label: position for position, label in enumerate(self.labels.tolist())}


def column_names(pairs: Data) -> list[str]:
    """The names of a data frame's columns, or none."""
    names = list(pairs.columns) if nw.dependencies.is_into_dataframe(pairs) else []
    return names if all(isinstance(name, str) for name in names) else []


def split_pairs(pairs: Data, fitted_names: Sequence[str] = ()) -> tuple[Data, Data]:
    """The column of users and the column of items, each in its own type."""
    if any(map(str.__eq__, column_names(pairs), reversed(fitted_names))):
        raise ValueError(f"The columns are swapped: in fit they were {', '.join(fitted_names)}.")
    expected = "X must have one (user, item) row for each rating"
    if sparse.issparse(pairs):
        raise TypeError(
            f"{expected}. For a sparse matrix, take R = R.tocoo() and pass "
            "np.column_stack([R.row, R.col]) and R.data."
        )
    if is_chunked(pairs) or nw.dependencies.is_polars_lazyframe(pairs):
        raise TypeError(f"{expected}, in memory. Call its compute() or collect() first.")
    if nw.dependencies.is_into_dataframe(pairs):
        columns = list(nw.from_native(pairs, eager_only=True).iter_columns())
    elif hasattr(pairs, "__array__") and np.ndim(pairs) == 2:
        if np.ma.is_masked(pairs):
            raise ValueError(_MISSING)
        columns = list(np.asarray(pairs).T)
    else:
        rows = list(pairs)
        kinds = set(map(type, rows))
        if any(issubclass(kind, str | Mapping) or not hasattr(kind, "__len__") for kind in kinds):
            raise ValueError(f"{expected}; for a single pair, pass [(user, item)].")
        if len(set(map(len, rows))) > 1:
            raise ValueError(f"{expected}, but its rows differ in length.")
        values, width = list(chain.from_iterable(rows)), len(rows[0]) if rows else 0
        columns = [as_ids(values[column::width]) for column in range(width)]
    if not columns or len(columns[0]) == 0:
        raise ValueError(f"{expected}, but it is empty.")
    if len(columns) != 2:
        raise ValueError(f"{expected}, but it has {len(columns)} columns.")
    return columns[0], columns[1]


def as_ids(values: Data) -> Array:
    """An array of the values as they are. NumPy alone would turn ``[1, "a"]`` into text."""
    values = list(values)
    types = set(map(type, values))
    if len(types) == 1 and issubclass(types.pop(), int | float | np.generic):
        plain = np.array(values)
        if plain.dtype.kind != "f" or not isinstance(values[0], int):  # huge ints stay exact
            return plain
    return np.fromiter(values, object, len(values))


def rating_matrix(users: Ints, items: Ints, ratings: Floats, shape: tuple[int, int]) -> Matrix:
    """CSR with one entry for each rated pair, even a zero. Repeated ratings are averaged."""
    if max(ratings.max(), -ratings.min()) > _LARGEST:
        raise ValueError(f"Ratings beyond ±{_LARGEST:g} cannot be squared. Use a smaller unit.")
    matrix = sparse.csr_array((ratings, (users, items)), shape)  # adds the repeats up
    if matrix.nnz < len(ratings):
        ones = np.ones(len(ratings), np.int32)
        matrix.data /= sparse.csr_array((ones, (users, items)), shape).data
    return matrix


def spread_of(ratings: Matrix) -> float:
    """The standard deviation, or for ratings that are all equal their size."""
    size = float(np.abs([ratings.data.min(), ratings.data.max()]).max()) or 1.0
    if size < 1 / _LARGEST:
        raise ValueError(f"Ratings below {1 / _LARGEST:g} cannot be squared. Use a larger unit.")
    return float(ratings.data.std()) if np.ptp(ratings.data) else size


def save_memory(ratings: Matrix) -> None:
    """A fit holds each rating twice, so millions go to float32, if it keeps their differences."""
    if ratings.nnz >= _MANY_RATINGS:
        lowest, highest = ratings.data.min(), ratings.data.max()
        if 1e-20 < max(-lowest, highest) < min(10 * (highest - lowest), 1e20):
            ratings.data = ratings.data.astype(np.float32)


def overwritten(old: Matrix, new: Matrix) -> Matrix:
    """The old ratings and the new, which win where both have a pair and may add users."""
    is_added = np.arange(new.shape[0]) >= old.shape[0]
    changed = np.flatnonzero(is_added | (np.diff(new.indptr) > 0))
    returning = changed[changed < old.shape[0]]
    before, after = old[returning].tocoo(), new[changed].tocoo()
    rows, items = np.r_[after.row, before.row], np.r_[after.col, before.col]
    _, first = np.unique(rows.astype(np.int64) * old.shape[1] + items, return_index=True)
    ratings = np.r_[after.data, before.data]
    merged = rating_matrix(rows[first], items[first], ratings[first], after.shape)

    source = np.arange(new.shape[0])
    source[changed] = old.shape[0] + np.arange(len(changed))
    return sparse.vstack([old, merged], format="csr")[source]


def _blocks(column: Data) -> Iterator[Array]:
    """Numbers come all at once: one sort is faster than many, and leaves no pieces behind."""
    are_numbers = _as_array(column[:1]).dtype.kind in "iuf"
    for rows in row_blocks(len(column), max(are_numbers * len(column), _BLOCK_ROWS)):
        yield _as_array(column[rows])


def _as_array(column: Data) -> Array:
    if not isinstance(column, nw.Series):
        return column
    if column.null_count():
        raise ValueError(_MISSING)
    return column.to_numpy()


def _joined(parts: list[Array]) -> Array:
    if len({part.dtype.kind for part in parts}) == 1:
        return np.concatenate(parts)
    return as_ids(label for part in parts for label in part.tolist())


def _distinct(ids: Array) -> Array:
    if ids.dtype.kind != "O":
        in_order = np.sort(ids)  # np.unique hashes, which is far slower for a million ids
        distinct = in_order[np.r_[True, in_order[1:] != in_order[:-1]]]
        _require_present(distinct)
        return distinct
    labels = list(dict.fromkeys(ids.tolist()))
    _require_present(np.fromiter(labels, object, len(labels)))
    try:
        return as_ids(sorted(labels))
    except TypeError:
        return as_ids(labels)


def _require_present(ids: Array) -> None:
    blanks = {"NoneType", "NAType"}  # the second is pandas'
    has_blank = ids.dtype.kind == "O" and blanks & {kind.__name__ for kind in set(map(type, ids))}
    if has_blank or np.any(ids != ids):  # only NaN differs from itself
        raise ValueError(_MISSING)
