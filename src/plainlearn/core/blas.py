"""Keeps BLAS to one thread, so that products give the same bits on any number of cores.

BLAS splits a product differently on one thread and on two, which changes the rounding. So while
any of our calls runs, BLAS is held to one thread, and we share out fixed blocks of rows instead.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_UNTHREADED_WORK = 8192  # BLAS never shares out a product with fewer multiplications


@cache
def _libraries() -> list[Any]:
    """The BLAS libraries with one limit for the whole process, as in NumPy's and SciPy's wheels."""
    found = ThreadpoolController().select(internal_api="openblas")  # takes 3 ms, so only once
    return [one for one in found.lib_controllers if one.threading_layer == "pthreads"]


def _set_threads(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)
        # Or only this thread could lift the limit, and the last caller out may be another.
        library.clear_controlling_thread()


class _Hold:
    """The first caller in sets the limit, and the last one out restores it."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.callers: set[object] = set()
        self.usual: list[int] | None = None

    def enter(self, caller: object) -> None:
        with self.lock:
            self.callers.add(caller)
            if self.usual is None:
                self.usual = [library.get_num_threads() for library in _libraries()]
                _set_threads([1] * len(self.usual))

    def leave(self, caller: object) -> None:
        with self.lock:
            self.callers.discard(caller)
            if not self.callers and self.usual is not None:
                _set_threads(self.usual)
                self.usual = None

    def start_afresh(self) -> None:
        """After a fork, the threads that held the limit are gone."""
        self.lock, self.callers = Lock(), set()
        self.leave(None)


_hold = _Hold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hold.start_afresh)


@contextmanager
def one_blas_thread(work: int = _UNTHREADED_WORK) -> Iterator[None]:
    """Hold BLAS and LAPACK to one thread, unless ``work`` multiplications are too few to matter."""
    if work < _UNTHREADED_WORK:
        yield
        return
    caller = object()
    try:
        _hold.enter(caller)
        yield
    finally:
        _hold.leave(caller)
