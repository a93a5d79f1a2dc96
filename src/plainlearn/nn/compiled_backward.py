"""The backward pass of a ``DenseChain``, for use inside kernels.

With a for a layer's inputs, and δ for the slopes of the cost with respect to its weighted sums:

    δ of the layer below = δ Wᵀ · g'(a)        dW = aᵀ δ        db = Σ δ, over the rows
"""

from plainlearn.core.arrays import Floats
from plainlearn.core.kernels import step
from plainlearn.core.simd import if_less, multiply_add, splat
from plainlearn.nn.compiled_forward import (
    RELU,
    SIGMOID,
    TANH,
    DenseChain,
    Feed,
    Units,
    layer_of,
    weights_of,
)
from plainlearn.nn.instructions import get, put
from plainlearn.nn.products import Grid, multiply, rows_of


@step
def backward(
    chain: DenseChain, theta: Floats, a: Units, delta: Units, rows: slice, panel: Floats
) -> None:
    """Fill in these rows of δ, given the last layer's."""
    for layer in range(len(chain.activations) - 1, 0, -1):
        W, b = weights_of(chain, theta, layer)
        below, outputs = layer_of(delta, layer - 1, rows).table, layer_of(a, layer - 1, rows).table
        multiply(layer_of(delta, layer, rows).grid, W.T, b[:0], below, panel)
        _activate_backward(chain.activations[layer - 1], outputs, below, panel)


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


@step
def find_gradient(
    X: Feed, fed: slice, a: Units, layer: int, run: slice, delta: Floats, out: Floats, panel: Floats
) -> None:
    """dW for a run of a layer's inputs, then db if ``out`` has room. a and δ are for ``X[fed]``."""
    n_rows, n_inputs = len(delta), run.stop - run.start
    table = out.reshape(-1, delta.shape[1])
    dW = table[:n_inputs, :]
    if layer == 0 and len(X.ends):
        _multiply_sparse_columns(X, fed.start, run.start, delta, dW)
    else:
        inputs = layer_of(a, layer - 1, slice(0, n_rows)).grid if layer else rows_of(X.grid, fed)
        multiply(Grid(inputs.values, inputs.columns[run], inputs.rows), delta, delta[:0], dW, panel)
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
