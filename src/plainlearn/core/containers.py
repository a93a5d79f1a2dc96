"""The numbers inside the usual containers, reached without scikit-learn's slower, general checks.

Anything at all doubtful is left for those checks to judge.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Array, Data, Matrix

_SPARSE_FORMATS = ("csr", "csc", "coo")
_NUMBERS = frozenset("fiub")  # NumPy's kinds for floats, integers and booleans
_TIMES = frozenset("mM")  # and for durations and dates


class Unpacked(NamedTuple):
    numbers: Matrix
    names: list[str] | None = None


def unpack(X: Data) -> Unpacked | None:
    """A matrix of numbers with at least one row and column, and their names; or else None."""
    found = None
    if type(X) is np.ndarray or (sparse.issparse(X) and X.format in _SPARSE_FORMATS):
        found = Unpacked(X)
    elif type(X) is list:
        with suppress(ValueError):  # rows of unequal length
            found = Unpacked(np.array(X))
    elif type(X).__name__ == "DataFrame":
        library = type(X).__module__.partition(".")[0]
        if library == "pandas":
            found = _from_pandas(X)
        elif library == "polars" and not has_dates(X):  # it would count dates in days, unasked
            found = Unpacked(X.to_numpy(), X.columns)
    return found if found and _is_matrix(found.numbers) else None


def _is_matrix(numbers: Matrix) -> bool:
    return numbers.ndim == 2 and 0 not in numbers.shape and numbers.dtype.kind in _NUMBERS


def _from_pandas(frame: Data) -> Unpacked | None:
    names, types = frame.columns.tolist(), set(frame.dtypes.tolist())
    name_types = {*map(type, names)}
    if name_types not in ({str}, {int}) or len(set(names)) != len(names):
        return None
    if any(dtype.kind not in _NUMBERS or hasattr(dtype, "fill_value") for dtype in types):
        return None  # text, dates, categories or sparse columns
    if all(isinstance(dtype, np.dtype) for dtype in types):
        numbers = frame.to_numpy(np.result_type(*types))
    else:  # nullable or Arrow columns
        numbers = frame.to_numpy(np.float64, na_value=np.nan)
    return Unpacked(numbers, names if name_types == {str} else None)


def has_dates(X: Data) -> bool:
    """Whether an array or any column of a frame holds dates or durations."""
    types: Any = getattr(X, "dtypes", getattr(X, "dtype", None))
    return any(
        dtype.is_temporal()
        if hasattr(dtype, "is_temporal")
        else getattr(dtype, "kind", 0) in _TIMES
        for dtype in set(types if np.iterable(types) else [types])
    )


def unmasked(values: Data) -> Array:
    """The numbers under a mask are not data."""
    is_masked = isinstance(values, np.ma.MaskedArray) and values.mask.any()
    return values.astype(np.float64).filled(np.nan) if is_masked else values
