"""What a layer is, and backpropagation through a chain of them.

A layer is a function y = f(x, weights) of a batch of rows. Its ``forward`` returns y together with
a function ``backward``, written directly under it, that applies the chain rule: given dy, the
derivative of the cost with respect to y, it returns dx and then the derivative for each weight.
Backpropagation (Rumelhart, Hinton and Williams, 1986) is calling those in reverse order.

A layer holds only its settings, never weights or activations, and changes neither x nor dy. So one
layer can serve several models, and several threads, at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod, sqrt
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from plainlearn.core.arrays import Floats, Ints
from plainlearn.core.stored import Storable

Shape = tuple[Any, ...]  # of one row; None stands for the length of a sequence that may vary
Gradients = tuple[Any, ...]  # dx, then one array for each weight
Output = tuple[Floats, Callable[[Floats], Gradients]]


class Weight(NamedTuple):
    """An array that a layer asks for. It starts at random within ``spread`` of ``centre``."""

    name: str
    shape: tuple[int, ...]
    centre: float | Floats = 0.0
    spread: float = 0.0
    penalised: bool = False  # by alpha
    trained: bool = True  # by the gradient; otherwise it is a statistic that the layer keeps

    @property
    def size(self) -> int:
        return prod(self.shape)

    def draw(self, random: np.random.RandomState) -> Floats:
        """Starting values."""
        if not self.spread:
            return np.full(self.shape, self.centre, np.float64)
        return random.uniform(self.centre - self.spread, self.centre + self.spread, self.shape)


def matrix(name: str, *shape: int) -> Weight:
    """Weights into ``shape[-1]`` units, scaled so that signals neither grow nor fade with depth.

    The scale is that of Glorot and Bengio (2010).
    """
    n_inputs, n_outputs = prod(shape[:-1]), shape[-1]
    return Weight(name, shape, spread=sqrt(6 / (n_inputs + n_outputs)), penalised=True)


class Plan(NamedTuple):
    """The shape of a layer's output for one row, and the weights that the layer needs."""

    shape: Shape
    weights: Sequence[Weight] = ()


class Run(NamedTuple):
    """The circumstances of one pass through the layers."""

    training: bool = False
    random: np.random.Generator | None = None  # without it, nothing is dropped out
    lengths: Ints | None = None  # of each sequence, if some are padded at the end
    needs_dx: bool = True  # False while x is the data itself: backward may return None for dx

    def real_steps(self, x: Floats) -> Floats:
        """Whether each step of each sequence in x is data, not padding."""
        if self.lengths is None:
            return np.ones(x.shape[:-1], bool)
        return np.arange(x.shape[1]) < self.lengths[:, None]


@dataclass
class Layer(Storable, BaseEstimator):
    """The base of every layer. Write ``forward``, and ``plan`` if it has weights or reshapes.

    Examples
    --------
    >>> from plainlearn import check_gradient
    >>> class Square(Layer):
    ...     def forward(self, x, run):
    ...         return x * x, lambda dy: (2 * x * dy,)
    >>> check_gradient(Square(), [[1.0, -2.0]]).passed
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
    is_random: ClassVar[bool] = False  # draws from run.random
    mixes_rows: ClassVar[bool] = False  # in training, a row's output depends on the whole batch

    # forward(x, run, *weights) -> (y, backward), with the weights in the order of the plan
    forward: ClassVar[Callable[..., Output]]

    def plan(self, shape: Shape) -> Plan:
        """What becomes of a row of this shape. Raises ValueError if the layer cannot take it."""
        return Plan(shape)

    def all_layers(self) -> list["Layer"]:
        """This layer and every layer inside it."""
        return [self]


def expect(fits: object, wanted: str, shape: Shape) -> None:
    """Refuse an input of the wrong shape."""
    if not fits:
        raise ValueError(f"it needs input of shape {wanted}, but gets {shape}.")


def last_size(shape: Shape) -> int:
    """The number of features at each position of an input, which must not vary."""
    expect(shape and shape[-1] is not None, "(..., features)", shape)
    return shape[-1]


class Chain(Layer):
    """Layers applied one after another. ``plan`` must come before ``forward``."""

    def inner_layers(self, shape: Shape) -> Sequence[Layer]:
        """The layers to apply to an input of this shape."""
        raise NotImplementedError

    def plan(self, shape: Shape) -> Plan:
        weights: list[Weight] = []
        self.links: list[tuple[Layer, Plan, slice]] = []
        for index, layer in enumerate(self.inner_layers(shape)):
            plan = _plan_or_explain(layer, index, shape)
            self.links.append((layer, plan, slice(len(weights), len(weights) + len(plan.weights))))
            weights += [weight._replace(name=f"{index}.{weight.name}") for weight in plan.weights]
            shape = plan.shape
        return Plan(shape, weights)

    def all_layers(self) -> list[Layer]:
        return [self, *(inner for layer, _, _ in self.links for inner in layer.all_layers())]

    def forward(self, x: Floats, run: Run, *weights: Floats) -> Output:
        backwards = []
        for layer, plan, own in self.links:
            x, layer_backward = layer.forward(x, run, *weights[own])
            if plan.weights or run.needs_dx:  # the layers before the first weight need no gradient
                backwards.append((layer_backward, x.shape))
                run = run if run.needs_dx else run._replace(needs_dx=True)
            if run.lengths is not None and None not in plan.shape:  # each sequence is now a vector
                run = run._replace(lengths=None)

        def backward(dy: Floats) -> Gradients:
            gradients: list[Floats] = []
            for layer_backward, shape in reversed(backwards):
                if np.shape(dy) != shape:  # kernels would read past its end
                    raise ValueError(f"A backward pass gave dx of {np.shape(dy)}, not {shape}.")
                dy, *own_gradients = layer_backward(dy)
                gradients = own_gradients + gradients
            return dy, *gradients

        return x, backward


def _plan_or_explain(layer: Layer, index: int, shape: Shape) -> Plan:
    if not (isinstance(layer, Layer) and hasattr(layer, "forward")):
        raise TypeError(f"Layer {index} should be a layer such as Dense(10), but is {layer!r}.")
    layer._validate_params()
    try:
        return layer.plan(shape)
    except ValueError as error:
        raise ValueError(f"Layer {index}, {layer!r}, does not fit: {error}") from None


@dataclass
class Sequential(Chain):
    """Several layers as one.

    Parameters
    ----------
    layers : list of Layer
    """

    layers: Sequence[Layer]
    _parameter_constraints = {"layers": [list, tuple]}

    def inner_layers(self, shape: Shape) -> Sequence[Layer]:
        return self.layers


@dataclass
class Residual(Sequential):
    """y = x + layers(x). The gradient passes straight through, however deep the network is.

    Parameters
    ----------
    layers : list of Layer
        They must give back the shape that they are given (He et al., 2016).
    """

    def plan(self, shape: Shape) -> Plan:
        plan = super().plan(shape)
        if plan.shape != shape:
            raise ValueError(
                f"it cannot add its output of shape {plan.shape} to its input {shape}."
            )
        return plan

    def forward(self, x: Floats, run: Run, *weights: Floats) -> Output:
        change, inner_backward = super().forward(x, run._replace(needs_dx=True), *weights)

        def backward(dy: Floats) -> Gradients:
            dx, *gradients = inner_backward(dy)
            return dy + dx, *gradients

        return x + change, backward
