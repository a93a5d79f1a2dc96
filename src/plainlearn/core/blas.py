"""Matrix products that give the same bits on any number of threads.

BLAS splits a product differently on one thread and on two, which changes the rounding. So while
any of our calls runs, BLAS is held to one thread, and we share out fixed blocks of rows instead.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from math import prod
from threading import Lock
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from scipy import sparse
from threadpoolctl import ThreadpoolController

from plainlearn.core.arrays import Array, Floats, Matrix, csr_rows, kernel_ready, shared_rows
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import dot_row, kernel_rows
from plainlearn.core.threads import map_blocks

_UNTHREADED_WORK = 8192  # BLAS never shares out a product with fewer multiplications
_MANY_OUTPUTS = 16
_OFFSETS_AT_ONCE = 256
_FEW_OUTPUTS = 3  # for more, one sweep over sparse rows that serves them all is faster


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


def affine(X: Matrix, weights: Floats, offset: Floats | float = 0.0) -> Floats:
    """``X @ weights + offset`` in float64, for CSR or for dense X of any dtype and order.

    Overflow is silent: callers look at the answer.
    """
    n_rows, n_outputs = X.shape[0], prod(weights.shape[1:])
    scores = np.empty((n_rows, *weights.shape[1:]))
    if scores.size == 0:
        return scores
    offsets = np.full((1 + _OFFSETS_AT_ONCE // n_outputs, n_outputs), offset, np.float64)
    multiply = _sparse_product(X, weights) if sparse.issparse(X) else _dense_product(X, weights)

    def score(rows: slice) -> None:
        multiply(rows, scores[rows])
        _add_repeatedly(offsets.reshape(-1), scores[rows].reshape(-1))

    block_rows = shared_rows(n_rows, _work_per_row(X, n_outputs))
    if n_outputs > _MANY_OUTPUTS:  # BLAS rearranges all the weights anew for every block
        block_rows = max(block_rows, min(n_outputs, 256))
    with one_blas_thread(n_rows * weights.size):
        map_blocks(score, n_rows, block_rows)
    return scores


def _work_per_row(X: Matrix, n_outputs: int) -> int:
    """Values to convert or look up cost more. So do more outputs, whose blocks are thus kept
    under the million multiplications that OpenBLAS does without rearranging anything.
    """
    is_ready = isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.c_contiguous
    reading = 4 if sparse.issparse(X) else 0.2 if is_ready else 1.5
    return int(X.size / X.shape[0] * (reading + min(n_outputs, _MANY_OUTPUTS) / 3)) + 2 * n_outputs


def _dense_product(X: Array, weights: Floats) -> Callable[[slice, Floats], None]:
    weights = np.asarray(weights, np.float64, order="K" if weights.flags.forc else "C")

    @np.errstate(over="ignore", invalid="ignore")
    def multiply(rows: slice, scores: Floats) -> None:
        np.dot(kernel_ready(X[rows]), weights, out=scores)  # matmul keeps the GIL for few scores

    return multiply


def _sparse_product(X: Matrix, weights: Floats) -> Callable[[slice, Floats], None]:
    if prod(weights.shape[1:]) > _FEW_OUTPUTS:
        by_column = np.ascontiguousarray(weights)  # or SciPy would copy them for every block
        return lambda rows, scores: np.copyto(scores, csr_rows(X, rows) @ by_column)
    stored, by_output = kernel_rows(X), kernel_ready(np.atleast_2d(weights.T))
    return lambda rows, scores: _dot_each(stored, rows.start, by_output, scores.reshape(-1))


@kernel(reorder=True, borrows=True)
def _dot_each(X: Any, first_row: int, weights: Floats, scores: Floats) -> None:
    for row in range(len(scores) // len(weights)):
        for output in range(len(weights)):
            scores[row * len(weights) + output] = dot_row(X, first_row + row, weights[output])


@kernel(borrows=True)
def _add_repeatedly(offsets: Floats, scores: Floats) -> None:
    """Rows of scores are short, so the offsets of several rows are added in one long run."""
    for start in range(0, len(scores), len(offsets)):
        run = scores[start : start + len(offsets)]
        for k in range(len(run)):
            run[k] += offsets[k]
