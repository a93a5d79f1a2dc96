"""One row of X at a time, inside a kernel, whether X is dense or sparse.

Each operation is written once for each layout. Numba picks one when it compiles the calling
kernel, so a learning rule is written only once and pays nothing for the choice.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from scipy import sparse

from plainlearn.core.arrays import Array, Floats, Ints, Matrix, kernel_ready
from plainlearn.core.kernels import kernel

AHEAD = 6  # how many rows before its turn a row is sent for
_LINE = 8  # float64 values in a cache line


class SparseRows(NamedTuple):
    """CSR: row i stores ``values[starts[i]:starts[i + 1]]`` in those entries of ``columns``."""

    values: Floats
    columns: Ints
    starts: Ints


def kernel_rows(X: Matrix) -> Floats | SparseRows:
    """X in the form that the functions below take. Unsigned indices need no check for sign."""
    if not sparse.issparse(X):
        return kernel_ready(X)
    columns = kernel_ready(X.indices, np.int32).view(np.uint32)
    return SparseRows(kernel_ready(X.data), columns, kernel_ready(X.indptr, np.uint64))


def squared_norms(X: Matrix) -> Floats:
    """x·x for every row."""
    if not sparse.issparse(X):
        return np.einsum("ij,ij->i", X, X)
    norms = np.zeros(X.shape[0])
    _add_squares(kernel_rows(X), norms)
    return norms


@kernel(borrows=True)
def _add_squares(X: Any, norms: Floats) -> None:
    for row in range(len(norms)):
        for at in range(X.starts[row], X.starts[row + 1]):
            norms[row] += X.values[at] ** 2


def by_layout(dense: Any, csr: Any, borrows: bool = True) -> Callable[..., Any]:
    """One function for kernels to call, from its two forms. ``borrows`` is as in ``@kernel``."""

    def either(X: Any, *arguments: Any) -> Any:
        return (csr if isinstance(X, SparseRows) else dense)(X, *arguments)

    options = {"fastmath": {"reassoc", "contract", "nsz"}, "forceinline": True, "_nrt": not borrows}
    overload(either, jit_options=options, strict=False)(
        lambda X, *_: dense if isinstance(X, types.Array) else csr
    )
    return either


def _dot_dense(X: Floats, row: int, w: Floats) -> float:
    total = 0.0
    for j in range(X.shape[1]):
        total += X[row, j] * w[j]
    return total


def _dot_sparse(X: SparseRows, row: int, w: Floats) -> float:
    total = 0.0
    for at in range(X.starts[row], X.starts[row + 1]):
        total += X.values[at] * w[X.columns[at]]
    return total


dot_row = by_layout(_dot_dense, _dot_sparse)  # x·w


def _add_dense(X: Floats, row: int, factor: float, w: Floats) -> None:
    for j in range(X.shape[1]):
        w[j] += factor * X[row, j]


def _add_sparse(X: SparseRows, row: int, factor: float, w: Floats) -> None:
    for at in range(X.starts[row], X.starts[row + 1]):
        w[X.columns[at]] += factor * X.values[at]


add_row = by_layout(_add_dense, _add_sparse)  # w += factor · x


def _dot_each_dense(X: Floats, w: Floats, products: Floats) -> None:
    np.dot(X, w, products)


def _dot_each_sparse(X: SparseRows, w: Floats, products: Floats) -> None:
    for row in range(len(products)):
        products[row] = dot_row(X, row, w)


dot_each = by_layout(_dot_each_dense, _dot_each_sparse, borrows=False)  # products = X w


def _combine_dense(X: Floats, factors: Floats, total: Floats) -> None:
    np.dot(factors, X, total)


def _combine_sparse(X: SparseRows, factors: Floats, total: Floats) -> None:
    for j in range(len(total)):
        total[j] = 0
    for row in range(len(factors)):
        if factors[row] != 0:
            add_row(X, row, factors[row], total)


combine_rows = by_layout(_combine_dense, _combine_sparse, borrows=False)  # total = Σ factor · x


def _fetch_dense(X: Floats, row: int) -> None:
    for j in range(0, min(X.shape[1], 16 * _LINE) + _LINE - 1, _LINE):
        fetch(X, row * X.shape[1] + j)


def _fetch_sparse(X: SparseRows, row: int) -> None:
    start: Any = np.int64(X.starts[row])  # a fixed amount leaves no branch to guess
    for line in range(4):
        fetch(X.values, start + line * _LINE)
    fetch(X.columns, start)
    fetch(X.columns, start + 2 * _LINE)


fetch_row = by_layout(_fetch_dense, _fetch_sparse)  # in shuffled order, each row is a cache miss


@kernel(borrows=True)
def score_each(X: Any, theta: Floats, scores: Floats) -> None:
    """b + w·x for each row, one output at a time, so that its weights stay in the cache."""
    for output in range(len(theta)):
        w = theta[output, 1:]
        for row in range(len(scores)):
            scores[row, output] = theta[output, 0] + dot_row(X, row, w)


@kernel(borrows=True)
def add_each_row(X: Any, factors: Floats, sums: Floats) -> None:
    """Add Σ factor · (1, x) to ``sums``, for each column of factors."""
    for output in range(len(sums)):
        total = sums[output, 1:]
        for row in range(len(factors)):
            if factors[row, output] != 0:
                sums[output, 0] += factors[row, output]
                add_row(X, row, factors[row, output], total)


@kernel(borrows=True)
def shuffle(order: Ints, state: int) -> int:
    """Fisher and Yates's shuffle, by a congruential generator whose next state is returned."""
    for last in range(len(order) - 1, 0, -1):
        state = (state * 1103515245 + 12345) & (2**31 - 1)
        other = state * (last + 1) >> 31
        order[last], order[other] = order[other], order[last]
    return state


def _prefetch(_: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return types.void(array, types.intp), generate


def _no_prefetch(array: Array, position: int) -> None:
    pass


# Start loading array.flat[position] into the cache. It is only a hint, and safe out of bounds.
fetch = _no_prefetch if numba.config.DISABLE_JIT else intrinsic(_prefetch)
