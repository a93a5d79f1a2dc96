"""``X @ weights + offset``: how every linear model scores rows, by the route that suits X."""

from typing import Any

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import (
    Array,
    Floats,
    Matrix,
    csr_rows,
    kernel_ready,
    shared_rows,
    usual_floats,
)
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import dot_row, kernel_rows
from plainlearn.core.threads import map_blocks

_FEW_WEIGHTS = 32  # up to here, a plain loop is as fast as BLAS, and needs no copy of X
_MANY_OUTPUTS = 16  # beyond this, BLAS spends its time rearranging the weights
_OFFSETS_AT_ONCE = 256  # a run long enough for vector instructions
_FEW_OUTPUTS = 3  # for more, one sweep over sparse rows that serves them all is faster


def affine(X: Matrix, weights: Floats, offset: Floats | float = 0.0) -> Floats:
    """``X @ weights + offset`` in float64, for sparse X or for dense X of any dtype and order.

    Few weights take a loop of ours, and many take BLAS or SciPy. Overflow is silent: callers
    look at the answer.
    """
    scores = np.empty((X.shape[0], *weights.shape[1:]))
    if scores.size == 0:
        return scores
    n_rows, n_outputs = len(scores), scores[0].size
    table, offsets = scores.reshape(n_rows, n_outputs), np.full(n_outputs, offset, np.float64)
    weights = weights.reshape(X.shape[1], n_outputs)
    if sparse.issparse(X) and X.format != "csr":  # converting it would outlast the product
        with np.errstate(over="ignore", invalid="ignore"):
            np.add(X @ weights, offsets, out=table)
    elif n_outputs <= _FEW_OUTPUTS and sparse.issparse(X):
        _by_loop(_score_sparse, kernel_rows(X), 5 * X.nnz, weights, offsets, table)
    elif weights.size <= _FEW_WEIGHTS and not sparse.issparse(X):
        X = usual_floats(X)
        if n_outputs == 1 and not X.flags.c_contiguous:
            _by_loop(_score_columns, X, X.size, weights, offsets, table)
        else:
            _by_loop(_score_narrow, X, 2 * X.size, weights, offsets, table)
    else:
        with one_blas_thread(n_rows * weights.size):
            _by_library(X, weights, offsets, table)
    return scores


def _by_loop(
    loop: Any, X: Any, work: int, weights: Floats, offsets: Floats, scores: Floats
) -> None:
    """For so little arithmetic, converting X for a library would take longer than all of it."""
    by_output = kernel_ready(weights.T)
    block_rows = shared_rows(len(scores), (work // len(scores) + 2) * len(offsets))
    map_blocks(
        lambda rows: loop(X, rows.start, by_output, offsets, scores[rows]), len(scores), block_rows
    )


def _by_library(X: Matrix, weights: Floats, offsets: Floats, scores: Floats) -> None:
    (n_rows, n_outputs), is_sparse = scores.shape, sparse.issparse(X)
    order: Any = "F" if weights.flags.f_contiguous and not is_sparse else "C"
    weights = np.asarray(weights, np.float64, order)  # or they would be copied for every block
    offsets = np.repeat(offsets[None], 1 + _OFFSETS_AT_ONCE // n_outputs, axis=0).reshape(-1)

    @np.errstate(over="ignore", invalid="ignore")
    def score(rows: slice) -> None:
        if is_sparse:
            scores[rows] = csr_rows(X, rows) @ weights
        else:  # matmul would keep the GIL when there are few scores
            np.dot(kernel_ready(X[rows]), weights, out=scores[rows])
        _add_repeatedly(offsets, scores[rows].reshape(-1))

    # OpenBLAS is fastest under a million multiplications, where it rearranges nothing. With many
    # outputs it must, and rearranges all the weights anew for each block.
    work = X.size // n_rows * (1 + min(n_outputs, _MANY_OUTPUTS) // 3) + 2 * n_outputs
    least_rows = min(n_outputs, 256) if n_outputs > _MANY_OUTPUTS else 1
    map_blocks(score, n_rows, max(shared_rows(n_rows, work), least_rows))


@kernel(reorder=True, borrows=True)
def _score_sparse(X: Any, first: int, weights: Floats, offsets: Floats, scores: Floats) -> None:
    for row in range(len(scores)):
        for output in range(len(weights)):
            scores[row, output] = dot_row(X, first + row, weights[output]) + offsets[output]


@kernel(borrows=True)
def _score_narrow(X: Array, first: int, weights: Floats, offsets: Floats, scores: Floats) -> None:
    """Terms are added from left to right, so that X's dtype and order cannot change a bit."""
    rows = X[first:]
    for output in range(len(weights)):
        for row in range(len(scores)):
            total = 0.0
            for j in range(X.shape[1]):
                total += rows[row, j] * weights[output, j]
            scores[row, output] = total + offsets[output]


@kernel(borrows=True)
def _score_columns(X: Array, first: int, weights: Floats, offsets: Floats, scores: Floats) -> None:
    """The same sums for one output, a column at a time: that is how a frame lies in memory."""
    totals = scores.reshape(len(scores))
    for row in range(len(scores)):
        totals[row] = 0.0
    for j in range(X.shape[1]):
        column, weight = X.T[j][first:], weights[0, j]
        for row in range(len(scores)):
            totals[row] += column[row] * weight
    for row in range(len(scores)):
        totals[row] += offsets[0]


@kernel(borrows=True)
def _add_repeatedly(offsets: Floats, scores: Floats) -> None:
    """Rows of scores are short, so the offsets of several rows are added in one long run."""
    for start in range(0, len(scores), len(offsets)):
        run = scores[start : start + len(offsets)]
        for k in range(len(run)):
            run[k] += offsets[k]
