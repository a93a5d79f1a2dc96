"""The backward pass of a ``DenseChain``, for use inside kernels.

With a for a layer's inputs, and δ for the slopes of the cost with respect to its weighted sums:

    δ of the layer below = δ Wᵀ · g'(a)        dW = aᵀ δ        db = Σ δ, over the rows
"""

from typing import NamedTuple

from numpy.typing import DTypeLike

from plainlearn.core.arrays import Floats
from plainlearn.core.kernels import kernel, step
from plainlearn.core.simd import if_less, multiply_add, splat
from plainlearn.nn.compiled_forward import (
    RELU,
    SIGMOID,
    TANH,
    DenseChain,
    Feed,
    Units,
    columns_of,
    weights_of,
)
from plainlearn.nn.instructions import get, put
from plainlearn.nn.products import Grid, multiply


class Tables(NamedTuple):
    """The output and the slope of every unit, for some rows."""

    a: Units
    delta: Units

    @classmethod
    def of(cls, chain: DenseChain, n_rows: int, dtype: DTypeLike) -> "Tables":
        return cls(chain.new_units(n_rows, dtype), chain.new_units(n_rows, dtype))


@step
def backward(chain: DenseChain, theta: Floats, tables: Tables, rows: slice, panel: Floats) -> None:
    """Fill in these rows of δ, given the last layer's."""
    values, starts, columns = tables.delta.grid
    for layer in range(len(chain.activations) - 1, 0, -1):
        (W, b), below = weights_of(chain, theta, layer), columns_of(chain, layer - 1)
        above = Grid(values, starts[rows], columns[columns_of(chain, layer)])
        delta = tables.delta.table[rows, below]
        multiply(above, W.T, b[:0], delta, panel)
        _activate_backward(chain.activations[layer - 1], tables.a.table[rows, below], delta, panel)


@step
def _activate_backward(activation: int, outputs: Floats, delta: Floats, panel: Floats) -> None:
    zero, one = splat(panel, 0), splat(panel, 1)
    for i in range(len(delta)):
        for j in range(0, delta.shape[1], len(zero)):
            a, slope = get(outputs, i, j), get(delta, i, j)
            if activation == RELU:
                slope = if_less(zero, a, slope, zero)
            elif activation == SIGMOID:
                slope = slope * a * (one - a)
            elif activation == TANH:
                slope = slope * (one - a * a)
            put(delta, i, j, slope)


@kernel(borrows=True, inner=True)
def find_gradient(
    chain: DenseChain,
    X: Feed,
    fed: slice,
    tables: Tables,
    layer: int,
    inputs: slice,
    gradient: Floats,
    panel: Floats,
) -> None:
    """dW for a run of a layer's inputs, and db if there is room. The tables hold ``X[fed]``."""
    n_rows, n_inputs = fed.stop - fed.start, inputs.stop - inputs.start
    table = gradient.reshape(-1, chain.sizes[layer + 1])
    dW, delta = table[:n_inputs, :], tables.delta.table[:n_rows, columns_of(chain, layer)]
    if layer == 0 and len(X.ends):
        _multiply_sparse_columns(X, fed.start, inputs.start, delta, dW)
    else:
        a, rows, columns = X.grid.values, X.grid.rows[fed], X.grid.columns
        if layer > 0:
            a, rows, columns = tables.a.grid
            columns = columns[columns_of(chain, layer - 1)]
        multiply(Grid(a, columns[inputs], rows[:n_rows]), delta, delta[:0], dW, panel)
    if len(table) > n_inputs:
        for j in range(0, table.shape[1], panel.shape[1]):
            total = splat(panel, 0)
            for i in range(n_rows):
                total = total + get(delta, i, j)
            put(table, n_inputs, j, total)


@step
def _multiply_sparse_columns(X: Feed, first: int, top: int, delta: Floats, dW: Floats) -> None:
    """Xᵀδ, for as many of X's columns from ``top`` on as dW has rows."""
    values, zero = X.grid.values, splat(X.grid.values, 0)
    for feature in range(len(dW)):
        for j in range(0, dW.shape[1], len(zero)):
            put(dW, feature, j, zero)
    for i in range(len(delta)):
        at, end = X.grid.rows[first + i], X.ends[first + i]
        beyond = end
        while at < beyond:  # bisect for the first of those columns
            middle = (at + beyond) >> 1
            at, beyond = (middle + 1, beyond) if X.features[middle] < top else (at, middle)
        while at < end and X.features[at] < top + len(dW):
            feature, x = X.features[at] - top, splat(values, values[at])
            for j in range(0, dW.shape[1], len(zero)):
                put(dW, feature, j, multiply_add(x, get(delta, i, j), get(dW, feature, j)))
            at += 1
