"""The layers of a classic network: dense connections, activations, dropout and changes of shape.

Dense     y = xW + b           dx = dy Wᵀ     dW = xᵀ dy     db = Σ dy, over the rows
ReLU      y = max(x, 0)        dx = dy where x > 0
Sigmoid   y = 1 / (1 + e⁻ˣ)    dx = dy · y(1 - y)
Tanh      y = tanh x           dx = dy · (1 - y²)
"""

from dataclasses import dataclass
from math import prod
from numbers import Integral

import numpy as np

from plainlearn.core.arrays import Floats, kernel_ready
from plainlearn.core.estimator import real, whole
from plainlearn.core.kernels import kernel
from plainlearn.core.probabilities import sigmoid
from plainlearn.nn.layer import (
    Gradients,
    Layer,
    Output,
    Plan,
    Run,
    Shape,
    Weight,
    expect,
    last_size,
    matrix,
)


@dataclass
class Dense(Layer):
    """Every unit is a weighted sum of every feature. Steps of a sequence share the weights.

    Parameters
    ----------
    units : int
    """

    units: int
    _parameter_constraints = {"units": [whole(1)]}

    def plan(self, shape: Shape) -> Plan:
        weights = matrix("weights", last_size(shape), self.units), Weight("bias", (self.units,))
        return Plan((*shape[:-1], self.units), weights)

    def forward(self, x: Floats, run: Run, W: Floats, b: Floats) -> Output:
        return fully_connected(x, W, b, run.needs_dx)


def fully_connected(x: Floats, W: Floats, b: Floats, needs_dx: bool = True) -> Output:
    """xW + b along the last axis; x may be sparse. Convolution and attention are built on this."""
    rows = x.reshape(-1, len(W))
    y = rows @ W
    _add_to_rows(y, kernel_ready(b.reshape(y.shape[1]), y.dtype))

    def backward(dy: Floats) -> Gradients:
        dy = dy.reshape(-1, len(b))
        multiply = np.dot if len(b) == 1 else np.matmul  # matmul is slow with a single column
        dx = multiply(dy, W.T).reshape(x.shape) if needs_dx else None
        return dx, rows.T @ dy, sum_rows(dy)

    return y.reshape(*x.shape[:-1], -1), backward


def sum_rows(rows: Floats) -> Floats:
    """``rows.sum(axis=0)``, several times faster as a product."""
    return np.ones(len(rows), rows.dtype) @ rows


@kernel
def _add_to_rows(y: Floats, b: Floats) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            y[i, j] += b[j]


@dataclass
class ReLU(Layer):
    """max(x, 0), the usual activation."""

    def forward(self, x: Floats, run: Run) -> Output:
        y = _where_positive(x, x)
        return y, lambda dy: (_where_positive(y, dy),)


def _where_positive(x: Floats, values: Floats) -> Floats:
    """``np.where(x > 0, values, 0)`` in one pass and without branches."""
    kept = np.empty(x.shape, x.dtype)
    _keep_where_positive(x.ravel(), values.ravel(), kept.ravel())
    return kept


@kernel
def _keep_where_positive(x: Floats, values: Floats, kept: Floats) -> None:
    for i in range(len(x)):
        value = values[i]
        kept[i] = np.float32(0) if x[i] <= 0 else value  # NaN passes, so divergence is noticed


@dataclass
class Sigmoid(Layer):
    """The logistic function, which squashes any number to between 0 and 1."""

    def forward(self, x: Floats, run: Run) -> Output:
        y = sigmoid(x)
        return y, lambda dy: (dy * y * (1 - y),)


@dataclass
class Tanh(Layer):
    """The hyperbolic tangent, which squashes any number to between -1 and 1."""

    def forward(self, x: Floats, run: Run) -> Output:
        y = np.tanh(x)
        return y, lambda dy: (dy * (1 - y * y),)


@dataclass
class Dropout(Layer):
    """In training, silences values at random, so that no unit can rely on another.

    The rest are scaled up to keep the mean, so prediction needs no correction
    (Srivastava et al., 2014).

    Parameters
    ----------
    rate : float, default=0.5
        The share to silence.
    """

    rate: float = 0.5
    is_random = True
    _parameter_constraints = {"rate": [real(0, 1)]}

    def forward(self, x: Floats, run: Run) -> Output:
        if run.random is None:
            return x, lambda dy: (dy,)
        is_kept = run.random.random(x.shape, np.float32) >= self.rate
        factor = is_kept * x.dtype.type(1 / (1 - self.rate))
        return x * factor, lambda dy: (dy * factor,)


@dataclass
class Flatten(Layer):
    """Turns each image, or each sequence of a fixed length, into one vector."""

    def plan(self, shape: Shape) -> Plan:
        expect(None not in shape, "(fixed length, ...)", shape)
        return Plan((prod(shape),))

    def forward(self, x: Floats, run: Run) -> Output:
        return x.reshape(len(x), -1), lambda dy: (dy.reshape(x.shape),)


@dataclass
class Reshape(Layer):
    """Gives each row a new shape: 784 columns become an image with ``Reshape((28, 28, 1))``.

    Parameters
    ----------
    shape : tuple of int
    """

    shape: tuple[int, ...]
    _parameter_constraints = {"shape": [tuple, list]}

    def plan(self, shape: Shape) -> Plan:
        if not all(isinstance(size, Integral) and size > 0 for size in self.shape):
            raise ValueError("every size must be a whole number from 1 up.")
        fits = None not in shape and prod(shape) == prod(self.shape)
        expect(fits, f"{tuple(self.shape)}, or any with {prod(self.shape)} values", shape)
        return Plan(tuple(self.shape))

    def forward(self, x: Floats, run: Run) -> Output:
        return x.reshape(len(x), *self.shape), lambda dy: (dy.reshape(x.shape),)
