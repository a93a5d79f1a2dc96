"""The forward pass of a network that has only dense layers and their activations, as one kernel.

It computes what the layers of ``dense.py`` do. But those call NumPy a dozen times for a batch,
and each call makes a new array; in an MLP that takes longer than the arithmetic. Here a few rows
go through the whole network while their units stay in the cache, and Python is not involved.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from plainlearn.core.arrays import Floats, Ints, Matrix, aligned, kernel_ready, read_only
from plainlearn.core.kernels import kernel, step
from plainlearn.core.simd import Vector, if_less, lanes, multiply_add, splat
from plainlearn.core.threads import map_blocks
from plainlearn.nn.dense import Dense, Dropout, ReLU, Sigmoid, Tanh
from plainlearn.nn.instructions import get, put, sigmoid, sum_lanes, tanh
from plainlearn.nn.layer import Layer, Shape
from plainlearn.nn.products import Grid, grid, multiply, new_panel, rows_of

IDENTITY, RELU, SIGMOID, TANH = range(4)
_ACTIVATIONS = {ReLU: RELU, Sigmoid: SIGMOID, Tanh: TANH}
_CACHED_ROWS = 240
_WORK_FOR_TWO = 2_000_000  # multiplications that repay waking another thread
_BLOCK_WORK = 64_000_000
_UNIT_WORK = 10  # an activation takes about as long as this many multiplications


class Feed(NamedTuple):
    """Rows of X, in the order of their use. They are read where they lie.

    Row i of a sparse X is ``values[rows[i]:ends[i]]``, in those entries of ``features``.
    """

    grid: Grid
    ends: Ints
    features: Ints

    @classmethod
    def of(cls, X: Matrix, order: Ints) -> "Feed":
        if isinstance(X, np.ndarray):
            rows = Grid(read_only(X.reshape(-1)), order * X.shape[1], np.arange(X.shape[1]))
            return cls(rows, order[:0], read_only(np.zeros(0, np.int32)))
        starts, ends = (X.indptr[at].astype(np.intp) for at in (order, order + 1))
        rows = Grid(kernel_ready(X.data, X.dtype), starts, starts[:0])
        return cls(rows, ends, kernel_ready(X.indices, np.int32))


class Units(NamedTuple):
    """The outputs of all layers side by side, for a few rows: to write to, and to multiply."""

    table: Floats
    grid: Grid
    columns: Ints  # as in the DenseChain


class DenseChain(NamedTuple):
    """A stack of dense layers. Layer l turns ``sizes[l]`` numbers into ``sizes[l + 1]``."""

    sizes: Ints
    activations: Ints
    starts: Ints  # of each layer's weights and then its bias, in the vector of parameters
    columns: Ints  # where each layer's outputs begin and end in the table of units

    @classmethod
    def of(cls, layers: Sequence[Layer], input_shape: Shape) -> "DenseChain | None":
        """These layers as they predict, or None if they are not such a chain."""
        sizes, activations = [*input_shape], []
        for layer in layers:
            if type(layer) is Dense:
                sizes.append(layer.units)
                activations.append(IDENTITY)
            elif type(layer) in _ACTIVATIONS and activations[-1:] == [IDENTITY]:
                activations[-1] = _ACTIVATIONS[type(layer)]
            elif type(layer) is not Dropout:
                return None
        if len(input_shape) != 1 or None in sizes or activations[-1:] != [IDENTITY]:
            return None
        size, vector = np.array(sizes, np.intp), lanes(np.float32)
        starts = np.cumsum([0, *(size[:-1] + 1) * size[1:]])
        lefts = np.cumsum([0, *(size[1:-1] + vector - 1) // vector * vector])
        return cls(size, np.array(activations), starts, np.stack([lefts, lefts + size[1:]], 1))

    def new_units(self, n_rows: int, dtype: DTypeLike, reuse: str | None = None) -> Units:
        # An odd number of cache lines, or rows would compete for the same places in the cache.
        line = 64 // np.dtype(dtype).itemsize
        table = aligned((n_rows, (ceil(self.columns[-1, 1] / line) | 1) * line), dtype, reuse)
        return Units(table, grid(table), self.columns)

    def scores(self, parameters: Floats, X: Matrix, work: int) -> Floats:
        """The last layer's output, which takes about ``work`` multiplications."""
        n_rows, dtype = X.shape[0], parameters.dtype
        feed, scores = Feed.of(X, np.arange(n_rows)), np.empty((n_rows, self.sizes[-1]), dtype)

        def score(rows: slice) -> None:
            units = self.new_units(_CACHED_ROWS, dtype, "units")
            _score(self, parameters, feed, rows.start, units, new_panel(dtype), scores[rows])

        work += _UNIT_WORK * n_rows * int(self.columns[-1, 1])
        n_blocks = 2 * ceil(work / _BLOCK_WORK / 2) if work >= _WORK_FOR_TWO else 1
        map_blocks(score, n_rows, max(ceil(n_rows / n_blocks), min(ceil(n_rows / 2), _CACHED_ROWS)))
        return scores


@kernel(borrows=True)
def _score(
    chain: DenseChain, theta: Floats, X: Feed, first: int, units: Units, panel: Floats, out: Floats
) -> None:
    for top in range(0, len(out), len(units.table)):
        n_rows = min(len(units.table), len(out) - top)
        fed = slice(first + top, first + top + n_rows)
        forward(chain, theta, X, fed, units, slice(0, n_rows), panel)
        for i in range(n_rows):
            for j in range(0, out.shape[1], panel.shape[1]):
                put(out, top + i, j, get(units.table, i, units.columns[-1, 0] + j))


@kernel(borrows=True, inner=True)
def forward(
    chain: DenseChain, theta: Floats, X: Feed, fed: slice, a: Units, rows: slice, panel: Floats
) -> None:
    """Fill in these rows of the units' outputs, from ``X[fed]``."""
    inputs, zero = rows_of(X.grid, fed), splat(panel, 0)
    for layer in range(len(chain.activations)):
        (W, b), z = weights_of(chain, theta, layer), layer_of(a, layer, rows)
        if layer == 0 and len(X.ends):
            _multiply_sparse(X, fed.start, W, b, z.table)
        elif layer > 0 and W.shape[1] == 1:
            _multiply_column(layer_of(a, layer - 1, rows).table, W.T, b[0, 0], z.table, zero)
        else:
            multiply(inputs, W, b, z.table, panel)
        _activate(chain.activations[layer], z.table, zero)
        inputs = z.grid


@step
def weights_of(chain: DenseChain, theta: Floats, layer: int) -> tuple[Floats, Floats]:
    """W, and b as a table of one row."""
    n_inputs, n_units = chain.sizes[layer], chain.sizes[layer + 1]
    both = theta[chain.starts[layer] : chain.starts[layer + 1]].reshape(n_inputs + 1, n_units)
    return both[:n_inputs, :], both[n_inputs:, :]


@step
def layer_of(units: Units, layer: int, rows: slice) -> Units:
    """A view of one layer's units, for these rows."""
    own, whole = slice(units.columns[layer, 0], units.columns[layer, 1]), units.grid
    part = Grid(whole.values, whole.rows[rows], whole.columns[own])
    return Units(units.table[rows, own], part, units.columns)


@step
def _multiply_sparse(X: Feed, first: int, W: Floats, b: Floats, z: Floats) -> None:
    """The same sums as ``multiply`` takes, less their zero terms."""
    values = X.grid.values
    for i in range(len(z)):
        for j in range(0, z.shape[1], len(splat(values, 0))):
            total = get(b, 0, j)
            for at in range(np.uintp(X.grid.rows[first + i]), np.uintp(X.ends[first + i])):
                total = multiply_add(splat(values, values[at]), get(W, X.features[at], j), total)
            put(z, i, j, total)


@step
def _multiply_column(a: Floats, w: Floats, b: float, z: Floats, zero: Vector) -> None:
    """For a single unit, a tile would use one lane of each vector."""
    for i in range(len(z)):
        total = zero
        for k in range(0, a.shape[1], len(zero)):
            total = multiply_add(get(a, i, k), get(w, 0, k), total)
        z[i, 0] = sum_lanes(total) + b


@step
def _activate(activation: int, table: Floats, zero: Vector) -> None:
    for i in range(len(table)):
        for j in range(0, table.shape[1], len(zero)):
            z = get(table, i, j)
            z = multiply_add(z, zero, z)  # infinity becomes NaN, which no activation hides
            if activation == RELU:
                z = if_less(z, zero, zero, z)
            elif activation == SIGMOID:
                z = sigmoid(z)
            elif activation == TANH:
                z = tanh(z)
            put(table, i, j, z)
