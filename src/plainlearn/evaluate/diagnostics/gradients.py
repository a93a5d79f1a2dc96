"""Checking a gradient against the definition of a derivative.

    ∂J/∂θᵢ ≈ (J(θ + h eᵢ) - J(θ - h eᵢ)) / 2h

This central difference costs two evaluations for every entry, far too many for training. But it
needs nothing except the cost, so it cannot share a mistake with the gradient's own code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import clone

from plainlearn.core.arrays import Data, Floats, Ints
from plainlearn.nn.layer import Layer, Run, Sequential

_ROUNDING = 100 * np.finfo(np.float64).eps  # of a cost, relative to its size
_MOST_REFINEMENTS = 12

CostAndGradient = Callable[[Floats], tuple[float, Floats]]
Blocks = list[tuple[str, tuple[int, ...]]]  # the name and shape of each part of a flat vector


@dataclass(frozen=True, repr=False, eq=False)
class GradientCheck:
    """What ``check_gradient`` found. It is true if the check passed, and prints as a verdict.

    Attributes
    ----------
    entries : array of int
        The positions in the flat gradient that were checked.
    analytic, numeric : array
        The gradient under test at those positions, and the central differences.
    wrong : array of int
        The positions where they disagree, the worst first.
    worst : str or None
        The name of the worst one, such as "parameters[2]".
    """

    entries: Ints
    analytic: Floats
    numeric: Floats
    wrong: Ints
    worst: str | None

    @property
    def passed(self) -> bool:
        """Whether every entry agrees."""
        return not len(self.wrong)

    @property
    def relative_difference(self) -> float:
        """‖analytic - numeric‖ / ‖analytic + numeric‖. Right code gives about 1e-9 or less."""
        difference = np.linalg.norm(self.analytic - self.numeric)
        with np.errstate(all="ignore"):
            return float(difference and difference / np.linalg.norm(self.analytic + self.numeric))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        count, overall = len(self.entries), f"relative difference {self.relative_difference:.1e}"
        if self.passed:
            return f"The gradient is right in all {count} entries checked ({overall})."
        at = np.searchsorted(self.entries, self.wrong[0])
        return (
            f"The gradient is wrong in {len(self.wrong)} of {count} entries ({overall}).\n"
            f"The worst is {self.worst}: {self.analytic[at]:.6g} should be {self.numeric[at]:.6g}."
        )


def check_gradient(
    subject: Any,
    *data: Data,
    parameters: Data = None,
    step: float = 1e-4,
    tolerance: float = 1e-5,
    max_entries: int = 1000,
) -> GradientCheck:
    """Compare a gradient with central differences, and point at the entry that is wrong.

    Call it in one of three ways::

        check_gradient(model, X, y)              # any model that has cost_and_gradient
        check_gradient(function, theta, *args)   # function(theta, *args) -> (cost, gradient)
        check_gradient(layer, x)                 # the slopes of a layer's input and weights

    Parameters
    ----------
    parameters : array, optional
        Where to check a model. By default, a little off its starting point: at zero a penalty has
        no slope, and a ReLU has none that is defined.
    step : float, default=1e-4
        The h of the difference, times the entry's size if that is above 1.
    tolerance : float, default=1e-5
        The relative difference allowed in each entry, beyond rounding.
    max_entries : int, default=1000
        Of a longer gradient, a fixed random sample is checked, with some from every array.

    Examples
    --------
    >>> def cost(theta):
    ...     return theta[0] ** 2 + theta[1] ** 3, [2 * theta[0], 2 * theta[1] ** 2]
    >>> check_gradient(cost, [1.0, 2.0])
    The gradient is wrong in 1 of 2 entries (relative difference 2.0e-01).
    The worst is parameters[1]: 8 should be 12.
    """
    if not (step > 0 and tolerance >= 0 and max_entries >= 1):
        raise ValueError("step and max_entries must be positive, and tolerance not negative.")
    function, point, blocks = _as_function(subject, data, parameters)
    cost, gradient = function(point.copy())
    if not np.isfinite(cost):
        raise ValueError(f"The cost is {cost} at these parameters, so it has no slope to check.")
    if np.size(gradient) != point.size:
        raise ValueError(f"There are {point.size} parameters, but {np.size(gradient)} slopes.")

    entries = _sample(blocks, max_entries)
    analytic = np.array(gradient, np.float64).ravel()[entries]
    steps = step * np.maximum(np.abs(point[entries]), 1)
    allowed = tolerance * np.abs(analytic) + _ROUNDING * abs(cost) / steps
    numeric = np.array(
        [
            _refined(partial(_central_difference, function, point, entry), *of_entry)
            for entry, *of_entry in zip(entries, steps, analytic, allowed, strict=True)
        ]
    )
    error = np.where(np.isfinite(analytic - numeric), np.abs(analytic - numeric), np.inf)
    by_error = np.argsort(-error, kind="stable")
    wrong = entries[by_error[(np.isinf(error) | (error > allowed))[by_error]]]
    worst = _name(int(wrong[0]), blocks) if len(wrong) else None
    return GradientCheck(entries, analytic, numeric, wrong, worst)


def _central_difference(function: CostAndGradient, point: Floats, entry: int, h: float) -> float:
    above, below = point.copy(), point.copy()
    above[entry] += h
    below[entry] -= h
    width = above[entry] - below[entry]
    return (function(above)[0] - function(below)[0]) / width


def _refined(slope: Callable[[float], float], h: float, claimed: float, allowed: float) -> float:
    """The slope, with shorter steps while a corner or a sharp bend may explain a disagreement."""
    estimate = first = slope(h)
    for _ in range(_MOST_REFINEMENTS):
        if abs(estimate - claimed) <= allowed:
            break
        if abs(estimate - claimed) <= _ROUNDING * abs(first) < np.inf:
            return claimed  # the limit is 0, as for θ³ at 0, and no step ever reaches it
        h /= 10
        finer = slope(h)
        is_settled = abs(finer - estimate) <= max(allowed, 1e-6 * abs(estimate))
        if is_settled and abs(finer - claimed) > allowed:
            break
        estimate = finer
    return estimate


def _sample(blocks: Blocks, max_entries: int) -> Ints:
    """Positions to check. Small arrays go first and leave their unused share to the large ones."""
    sizes = np.array([np.prod(shape, dtype=int) for _, shape in blocks])
    starts, random = np.cumsum(sizes) - sizes, np.random.default_rng(0)
    chosen: list[int] = []
    for done, block in enumerate(np.argsort(sizes)):
        count = min(sizes[block], max((max_entries - len(chosen)) // (len(sizes) - done), 1))
        chosen.extend(starts[block] + random.choice(sizes[block], count, replace=False))
    return np.sort(np.array(chosen, np.intp))


def _name(entry: int, blocks: Blocks) -> str:
    for name, shape in blocks:
        if entry < np.prod(shape, dtype=int):
            return f"{name}{[int(i) for i in np.unravel_index(entry, shape)] or ''}"
        entry -= int(np.prod(shape, dtype=int))
    raise IndexError(entry)


# Every kind of subject becomes a function of one flat vector.


def _as_function(subject: Any, data: Any, given: Data) -> tuple[CostAndGradient, Floats, Blocks]:
    if hasattr(subject, "cost_and_gradient") and data:
        point = _nudged(subject.initial_parameters(*data[:2])) if given is None else _flat(given)
        return (
            lambda flat: subject.cost_and_gradient(flat, *data),
            point,
            [("parameters", point.shape)],
        )
    if isinstance(subject, Layer) and len(data) == 1:
        return _layer_as_function(subject, np.asarray(data[0]))
    if callable(subject) and not isinstance(subject, type) and (data or given is not None):
        theta, *arguments = data if given is None else (given, *data)
        shape = np.shape(theta)

        def function(flat: Floats) -> tuple[float, Floats]:
            result = subject(flat.reshape(shape), *arguments)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError("The function must return two things: the cost and its gradient.")
            return np.asarray(result[0], np.float64).item(), result[1]

        return function, _flat(theta), [("parameters", shape)]
    raise TypeError(
        "check_gradient takes a model that has cost_and_gradient, with X and y; a function, with "
        f"its parameters; or a layer, with an input. It got {subject!r} and {len(data)} more."
    )


def _layer_as_function(layer: Layer, x: Floats) -> tuple[CostAndGradient, Floats, Blocks]:
    """The cost is a fixed random mix of the layer's outputs, so every one of them matters."""
    layer, random = clone(layer), np.random.RandomState(0)
    shape, weights = Sequential([layer]).plan(x.shape[1:])
    mix = random.normal(size=(len(x), *shape))
    arrays = {"x": x.astype(np.float64)}
    arrays |= {weight.name.removeprefix("0."): _nudged(weight.draw(random)) for weight in weights}

    def cost_and_slopes(changed: dict[str, Floats]) -> tuple[float, dict[str, Floats]]:
        given_x, *given_weights = (array.copy() for array in (arrays | changed).values())
        same_dropout = Run(training=True, random=np.random.default_rng(0))
        y, backward = layer.forward(given_x, same_dropout, *given_weights)
        if y.shape != mix.shape:
            raise ValueError(f"{layer!r} plans an output of {mix.shape}, but gives {y.shape}.")
        slopes = backward(mix.copy())
        if not isinstance(slopes, tuple | list) or len(slopes) != len(arrays):
            raise TypeError(f"backward must return a tuple of the slopes of {list(arrays)}.")
        return float(np.vdot(y, mix)), dict(zip(arrays, slopes, strict=True))

    # Tokens have no slope, and neither have the statistics that a layer keeps.
    has_slope = [cost_and_slopes({})[1]["x"] is not None, *(weight.trained for weight in weights)]
    names = list(compress(arrays, has_slope))

    def function(flat: Floats) -> tuple[float, Floats]:
        parts = np.split(flat, np.cumsum([arrays[name].size for name in names]))
        shaped = {n: part.reshape(arrays[n].shape) for n, part in zip(names, parts, strict=False)}
        cost, slopes = cost_and_slopes(shaped)
        return cost, _flat([slopes[name] for name in names])

    return function, _flat([arrays[n] for n in names]), [(n, arrays[n].shape) for n in names]


def _flat(values: Data) -> Floats:
    """An array, or a list of arrays, as one float64 vector."""
    parts = values if isinstance(values, list | tuple) else [values]
    return np.concatenate([np.ravel(part) for part in parts], dtype=np.float64)


def _nudged(point: Floats) -> Floats:
    return point + np.random.default_rng(0).normal(0, 0.05, point.shape)
