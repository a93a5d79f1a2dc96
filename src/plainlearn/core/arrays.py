"""Names for the array types, and the one memory layout that kernels see.

Numba compiles a kernel again for every dtype, order and even for read-only arrays. So data is
handed over in one form: C order and read-only, which also proves that we never change it.
"""

import math
import threading
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from plainlearn.core.threads import map_blocks

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a two-dimensional array, or a CSR array
Data: TypeAlias = Any  # whatever a user passes: arrays, lists, frames, sparse matrices

CACHED_CELLS = 1 << 16  # half a megabyte of float64 stays in a core's own cache
_MOST_KEPT_BYTES = 8 << 20
_CACHE_LINE = 64
_kept = threading.local()

# Each block of rows frees megabytes that the next one asks for again. Linux's allocator hands them
# back to the system, and mapping them anew can outlast the arithmetic. But it keeps up to twice the
# largest block that it has seen freed (M_MMAP_THRESHOLD in `man mallopt`), so show it one.
np.empty(31 << 20, np.uint8)


def aligned(shape: tuple[int, ...], dtype: DTypeLike, reuse: str | None = None) -> Array:
    """An empty array that starts on a cache line, or every vector load would straddle two.

    With ``reuse``, it takes the memory of this thread's last array of that name. Dask's workers
    hand freed memory straight back to the system, and getting it again can outlast the work.
    """
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE
    room = vars(_kept).get(reuse or "")
    if room is None or len(room) < n_bytes:
        room = np.empty(n_bytes, np.uint8)
        if reuse and n_bytes <= _MOST_KEPT_BYTES:
            vars(_kept)[reuse] = room
    return np.ndarray(shape, dtype, room, -room.__array_interface__["data"][0] % _CACHE_LINE)


def cached_rows(n_columns: int) -> int:
    """How many rows fit in the cache at once."""
    return max(16, CACHED_CELLS // max(n_columns, 1))


def shared_rows(n_rows: int, work_per_row: int) -> int:
    """The rows in a block, so that threads get equal shares of one quick pass over them.

    The unit of work is reading one number. A little is not worth sending to another core's cache.
    """
    work = n_rows * work_per_row
    n_blocks = 1 if work < 3 * CACHED_CELLS else 2 * math.ceil(work / (8 * CACHED_CELLS))
    return max(16, math.ceil(n_rows / n_blocks))


def read_only(array: Array) -> Array:
    """A view that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def kernel_ready(X: Matrix, dtype: DTypeLike = np.float64) -> Matrix:
    """The same numbers, read-only and in C order; copied only if they have to be."""
    if sparse.issparse(X):
        return X
    if X.dtype == dtype and X.flags.c_contiguous and X.flags.aligned:
        return read_only(X)
    ordered = np.empty(X.shape, dtype)
    # Turning columns into rows is several times faster when each block stays in the cache.
    block_rows = shared_rows(len(X), 4 * X[:1].size)
    map_blocks(lambda rows: _copy(X[rows], ordered[rows]), len(X), block_rows)
    return read_only(ordered)


def usual_floats(X: Array) -> Array:
    """Float32 or float64 in either order, as it is; any other kind as ``kernel_ready``."""
    is_usual = X.dtype in (np.float64, np.float32) and X.flags.forc and X.flags.aligned
    return read_only(X) if is_usual else kernel_ready(X)


def _copy(source: Array, ordered: Array) -> None:
    """NumPy is slow on rows of only a few values, so a frame's columns go one at a time."""
    is_narrow = source.ndim == 2 and source.shape[1] <= 6 and len(source) > 500
    if is_narrow and not source.flags.c_contiguous:
        for column, target in zip(source.T, ordered.T, strict=True):
            np.copyto(target, column, "unsafe")
    else:
        np.copyto(ordered, source, "unsafe")


def csr_rows(X: Matrix, rows: slice) -> Matrix:
    """A run of rows that shares X's memory; ``X[rows]`` would copy them."""
    if rows.stop - rows.start == X.shape[0]:
        return X
    stored = slice(X.indptr[rows.start], X.indptr[rows.stop])
    starts = X.indptr[rows.start : rows.stop + 1] - stored.start
    return csr_from(X.data[stored], X.indices[stored], starts, (len(starts) - 1, X.shape[1]))


def csr_from(values: Floats, columns: Ints, starts: Ints, shape: tuple[int, int]) -> Matrix:
    """A CSR array around these very arrays. SciPy's constructor would check and might copy them."""
    X = sparse.csr_array(shape)
    X.data, X.indices, X.indptr = values, columns, starts
    return X


def as_csr(X: Matrix) -> Matrix:
    """X itself if it is sparse. An array is converted several times as fast as SciPy would."""
    if sparse.issparse(X):
        return X
    stored, edges = np.flatnonzero(X != 0), X.shape[1] * np.arange(len(X) + 1)
    starts = np.searchsorted(stored, edges)
    columns = stored - np.repeat(edges[:-1], np.diff(starts))
    return sparse.csr_array((X.take(stored), columns, starts), X.shape)
