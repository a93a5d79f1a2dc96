"""Work spread over the cores, with the same answer on any number of them.

Block edges depend on the data alone and results come back in block order, so sums are always
added in the same order. Kernels and NumPy release the GIL, which makes plain threads enough.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache
from numbers import Integral
from threading import local
from typing import Any, TypeVar

import joblib

from plainlearn.core.pool import Pool

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = local()
_pool = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.start_afresh)


class threads:
    """Limit every model to ``n`` threads: from now on, or for the span of a ``with`` block.

    ``None`` means all cores. The limit holds for the whole process.

    >>> with threads(1):
    ...     thread_count()
    1
    """

    limit: int | None = None

    def __init__(self, n: int | None) -> None:
        if n is not None and (not isinstance(n, Integral) or n < 1):
            raise ValueError(f"threads takes a whole number from 1 up, or None; got {n!r}.")
        self._previous, threads.limit = threads.limit, n

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        threads.limit = self._previous


def thread_count(n_jobs: int | None = None) -> int:
    """The threads that a call may use. ``n_jobs=-1`` is all cores, ``-2`` all but one."""
    if getattr(_this_thread, "is_mapping", False):
        return 1  # the cores are already taken
    allowed = threads.limit or _cores()
    if n_jobs is None:
        return allowed
    return max(1, min(allowed, n_jobs if n_jobs > 0 else allowed + 1 + n_jobs))


def map_items(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None
) -> list[Result]:
    """``[function(item) for item in items]``, on several threads.

    Keep each item well under a second: Ctrl-C waits for the items that have started.
    """
    n_threads = min(thread_count(n_jobs), len(items)) if len(items) > 1 else 1
    if n_threads == 1:
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    waiting = list(reversed(range(len(items))))

    def take_items() -> None:
        while waiting:
            try:
                index = waiting.pop()
            except IndexError:  # another thread took the last one
                return
            results[index] = function(items[index])

    def work() -> None:
        _this_thread.is_mapping = True
        try:
            take_items()  # in Python 3.12, Ctrl-C at the turn of a loop here could skip the finally
        finally:
            _this_thread.is_mapping = False  # first, since Ctrl-C can strike after any call
            waiting.clear()  # an error or Ctrl-C stops the other threads too

    _pool.share(work, n_threads - 1)
    return results


def map_blocks(
    function: Callable[[slice], Result], n_rows: int, block_rows: int, n_jobs: int | None = None
) -> list[Result]:
    """Call ``function`` on consecutive slices of ``block_rows`` rows.

    >>> map_blocks(lambda rows: (rows.start, rows.stop), 5, 2)
    [(0, 2), (2, 4), (4, 5)]
    """
    return map_items(function, row_blocks(n_rows, block_rows), n_jobs)


def row_blocks(n_rows: int, block_rows: int) -> list[slice]:
    """Consecutive slices that cover ``n_rows``."""
    return [slice(at, min(at + block_rows, n_rows)) for at in range(0, n_rows, block_rows)]


@cache
def _cores() -> int:
    """The container's cores, or this process's share of them inside a joblib or Dask worker."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    cores = int(joblib.cpu_count())
    return min(cores, int(share)) if share.isdigit() and int(share) > 0 else cores
