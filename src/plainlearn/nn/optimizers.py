"""How a gradient g becomes a step for the parameters θ, at a learning rate η.

Momentum (Polyak, 1964) keeps a velocity, which smooths the noise of small batches:

    v = μv - ηg        θ += v,  or with Nesterov's look-ahead,  θ += μv - ηg

Adam (Kingma and Ba, 2015) divides each entry's recent mean gradient by its recent size, so that
every parameter moves by about η, whatever its scale:

    m = β₁m + (1 - β₁)g        s = β₂s + (1 - β₂)g²        θ -= η m / (√s + ε)

Both averages start at zero, and η is corrected for that.
"""

from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import CACHED_CELLS, Floats
from plainlearn.core.kernels import kernel, step
from plainlearn.core.stored import Storable, require
from plainlearn.core.threads import map_items, row_blocks

_ADAM, _MOMENTUM, _NESTEROV, _ADD = range(4)


class Rule(NamedTuple):
    """An update rule, and the one or two numbers that it remembers for each parameter."""

    kind: int
    constants: tuple[float, ...]  # three, in the parameters' type
    first: Floats
    second: Floats


class Optimizer(Storable):
    """What an update rule remembers between steps. Its settings are the model's parameters."""

    stored_form = {
        "n_stalls": "int",
        "n_slowdowns": "int",
        "n_rows": "int",
        "total_weight": "float",
    }
    n_stalls = 0  # epochs since the last real improvement
    n_slowdowns = 0  # times that an adaptive learning rate has been cut
    n_rows, total_weight = 0, 0.0

    def mean_weight_with(self, weight: Floats) -> float:
        """Note these rows. ``partial_fit`` weighs each against all so far, even one at a time."""
        self.n_rows += len(weight)
        self.total_weight += float(weight.sum())
        return self.total_weight / self.n_rows

    def rule(self, settings: Any) -> Rule:
        """This optimiser as the kernel ``move`` takes it."""
        raise NotImplementedError

    def next_rates(self, rate: float, n_steps: int, settings: Any) -> Floats:
        """The rate of each of the steps that are about to be taken."""
        return np.full(n_steps, rate, np.float64)

    def fits(self, parameters: Floats) -> bool:
        """Whether this memory belongs to parameters of that size and type."""
        arrays = [value for value in vars(self).values() if isinstance(value, np.ndarray)]
        return all((a.shape, a.dtype) == (parameters.shape, parameters.dtype) for a in arrays)


class Momentum(Optimizer):
    """Stochastic gradient descent with momentum."""

    stored_form = Optimizer.stored_form | {"velocity": "float[_] | float32[_]"}

    def __init__(self, parameters: Floats) -> None:
        self.velocity = np.zeros_like(parameters)

    def rule(self, settings: Any) -> Rule:
        kind = _NESTEROV if settings.nesterovs_momentum else _MOMENTUM
        constants = tuple(np.array([settings.momentum, 0, 0], self.velocity.dtype))
        return Rule(kind, constants, self.velocity, self.velocity)


class Adam(Optimizer):
    """Adaptive moment estimation."""

    stored_form = Optimizer.stored_form | {
        "mean": "float[_] | float32[_]",
        "mean_square": "float[_] | float32[_]",
        "n_steps": "int",
    }

    def __init__(self, parameters: Floats) -> None:
        self.mean, self.mean_square = np.zeros((2, len(parameters)), parameters.dtype)
        self.n_steps = 0

    def rule(self, settings: Any) -> Rule:
        constants = [1 - settings.beta_1, 1 - settings.beta_2, settings.epsilon]
        return Rule(_ADAM, tuple(np.array(constants, self.mean.dtype)), self.mean, self.mean_square)

    def next_rates(self, rate: float, n_steps: int, settings: Any) -> Floats:
        steps = self.n_steps + np.arange(1.0, n_steps + 1)
        self.n_steps += n_steps
        return rate * np.sqrt(1 - settings.beta_2**steps) / (1 - settings.beta_1**steps)

    def _from_stored(self, fields: dict[str, Any]) -> None:
        require(fields["n_steps"] >= 0, "Adam has taken a negative number of steps")
        super()._from_stored(fields)


OPTIMIZERS: dict[str, Any] = {"sgd": Momentum, "adam": Adam}


def adding_to(total: Floats) -> Rule:
    """A rule that moves nothing, and only adds up the gradients."""
    return Rule(_ADD, tuple(np.zeros(3, total.dtype)), total, total)


def take_step(rule: Rule, rate: float, parameters: Floats, gradient: Floats) -> None:
    """Move all the parameters, in place."""
    runs = row_blocks(len(gradient), CACHED_CELLS)
    map_items(lambda run: _move(rule, rate, parameters, gradient[run], run.start), runs)


@kernel(borrows=True)
def _move(rule: Rule, rate: float, parameters: Floats, gradient: Floats, start: int) -> None:
    move(rule, rate, parameters, gradient, start)  # a way in from Python


@kernel(borrows=True, inner=True)
def move(rule: Rule, rate: float, parameters: Floats, gradient: Floats, start: int) -> None:
    """Move the run of parameters, from ``start`` on, that this gradient belongs to."""
    run, rate = slice(start, start + len(gradient)), parameters.dtype.type(rate)
    theta, first, second = parameters[run], rule.first[run], rule.second[run]
    if rule.kind == _ADAM:
        new_in_mean, new_in_square, epsilon = rule.constants
        for i in range(len(theta)):
            g = gradient[i]
            m = _flushed(first[i] + new_in_mean * (g - first[i]))
            s = second[i] + new_in_square * (g * g - second[i])
            first[i], second[i] = m, s
            theta[i] = _flushed(theta[i] - rate * m / (np.sqrt(s) + epsilon))
    elif rule.kind == _ADD:
        for i in range(len(theta)):
            first[i] += gradient[i]
    else:
        momentum = rule.constants[0]
        for i in range(len(theta)):
            push = rate * gradient[i]
            first[i] = v = _flushed(momentum * first[i] - push)
            theta[i] += momentum * v - push if rule.kind == _NESTEROV else v


@step
def _flushed(value: float) -> Any:
    """A dead unit's weights decay for ever, and processors crawl on numbers close to underflow."""
    return np.float32(0) if abs(value) < np.float32(1e-30) else value
