"""Whatever table a user passes, as polars columns of a few known kinds."""

import datetime
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.utils import check_array

from plainlearn.core.arrays import Array, Data
from plainlearn.tables.dtypes import standard_form

_PLAIN_NUMBERS = {
    *(pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64),
    *(pl.UInt8, pl.UInt16, pl.UInt32),
}


class Frame(NamedTuple):
    """A table's size and names. Columns are converted only when they are asked for by position.

    ``read`` gives one column. ``read_numbers`` gives several as the rows of a matrix, with NaN for
    a gap, at about the same cost; it takes only those that are marked in ``is_number``.
    """

    n_rows: int
    names: list[str]
    is_named: bool
    read: Callable[[int], pl.Series]
    is_number: list[bool]
    read_numbers: Any = None

    def column(self, at: int) -> pl.Series:
        """One column, in standard form."""
        return standard_form(self.read(at).rename(""))


def as_frame(X: Data) -> Frame:
    """A pandas, polars or Arrow table, an array, or a list of rows (lists or dicts)."""
    if sparse.issparse(X):
        raise TypeError("TableEncoder takes a table, not sparse data; models take that directly.")
    if isinstance(X, list) and X and isinstance(X[0], dict):
        keys = list(dict.fromkeys(name for row in X for name in row))
        return Frame(
            len(X),
            *_named(keys),
            read=lambda at: _from_objects([row.get(keys[at]) for row in X]),
            is_number=[False] * len(keys),
        )
    if narwhals.dependencies.is_pandas_dataframe(X):
        return Frame(
            len(X),
            *_named(X.columns.tolist()),
            read=lambda at: _from_pandas(X.iloc[:, at]),
            is_number=[isinstance(one, np.dtype) and one.kind in "iuf" for one in X.dtypes],
            read_numbers=lambda positions: X.take(positions, axis=1).to_numpy(np.float64).T,
        )
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    elif narwhals.dependencies.is_pyarrow_table(X):
        X = pl.DataFrame(X)
    if isinstance(X, pl.DataFrame):
        names = X.columns
        return Frame(
            X.height,
            names,
            is_named=bool(names),
            read=X.to_series,
            is_number=[type(one) in _PLAIN_NUMBERS for one in X.dtypes],
            read_numbers=lambda positions: X[[names[at] for at in positions]].to_numpy().T,
        )
    rows = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
    array = check_array(rows, dtype=None, ensure_all_finite=False, estimator="TableEncoder")
    return Frame(
        len(array),
        *_named(range(array.shape[1])),
        read=lambda at: _from_array(array[:, at]),
        is_number=[array.dtype.kind in "iuf"] * array.shape[1],
        read_numbers=lambda positions: array.T[positions],
    )


def _named(labels: Sequence[object]) -> tuple[list[str], bool]:
    is_named = any(isinstance(label, str) for label in labels)
    names = [str(label) if is_named else f"x{at}" for at, label in enumerate(labels)]
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise ValueError(f"The table has two columns named {twice!r}.")
    return names, is_named


def _from_pandas(column: Data) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _from_array(column.to_numpy())
    if column.dtype == "category" and column.dtype.categories.inferred_type == "string":
        return _from_pandas(column.astype(object)).cast(pl.Categorical)
    if column.dtype != object:
        with suppress(TypeError, ValueError):  # Arrow has no type for some of pandas'
            return pl.Series(column)
    return _from_objects(column.astype(object).to_numpy(object, na_value=None).tolist())


def _from_array(values: Array) -> pl.Series:
    kind = values.dtype.kind
    if kind in "mM":
        return pl.Series(values.astype(f"{kind}8[us]"))
    if kind == "f":
        return pl.Series(np.array(values, np.float32 if values.itemsize == 4 else np.float64))
    if kind in "iub":
        return pl.Series(np.array(values, values.dtype.newbyteorder("=")))
    return _from_objects(values.tolist())


def _from_objects(values: list[object]) -> pl.Series:
    """Python objects of one kind keep it; a mixture becomes text."""
    values = [None if _is_missing(value) else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {bool, np.bool_}:
        return pl.Series([None if value is None else bool(value) for value in values])
    if types and all(issubclass(one, Real | Decimal) for one in types):
        exact = pl.Series(values, dtype=pl.Int64, strict=False) if types == {int} else None
        if exact is not None and exact.null_count() == values.count(None):
            return exact
        return pl.Series(np.array(values, dtype=np.float64))
    timelike = datetime.date | datetime.time | datetime.timedelta
    if len(types) == 1 and issubclass(types.pop(), timelike):
        return pl.Series(values)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _is_missing(value: object) -> bool:
    return type(value).__name__ == "NAType" or (not hasattr(value, "__len__") and value != value)
