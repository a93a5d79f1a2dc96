"""Models as JSON, and back. Arrays are set aside and referred to by name.

Null, booleans, integers, finite floats, text and lists are themselves. Everything else is an
object with one key that says what it is, such as ``{"tuple": [1, 2]}``.
"""

import copy
import math
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from plainlearn.core.arrays import Array
from plainlearn.core.estimator import Estimator
from plainlearn.core.stored import Storable, require
from plainlearn.storage.classes import is_storable, storable_class
from plainlearn.storage.forms import conform

# Values that are kept as their own text. A datetime is also a date, so it comes first.
_SPELLED: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),
    "datetime": (datetime, datetime.fromisoformat),
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
    "decimal": (Decimal, Decimal),
    "uuid": (UUID, UUID),
}
_COLUMNS = ("n_features_in_", "feature_names_in_")
_OUTPUT_SETTING = "_sklearn_output_config"  # where set_output keeps its choice
_OWN_JSON = {type(None), bool, int, str}


class Writer:
    """Turns a model into JSON values, collecting its arrays on the way."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def model(self, model: Any) -> dict[str, Any]:
        if not is_storable(type(model)):
            named = model if hasattr(model, "__qualname__") else type(model)
            raise TypeError(
                f"Cannot save {named.__module__}.{named.__qualname__}: a model file holds only "
                "plainlearn's own classes, Pipeline and plain data, never code."
            )
        node: dict[str, Any] = {"class": type(model).__name__}
        if isinstance(model, BaseEstimator):
            parameters = model.get_params(deep=False)
            if isinstance(model, Pipeline):
                del parameters["memory"]  # a cache folder on this machine is no part of the model
            node["parameters"] = self._each(parameters)
        if hasattr(model, _OUTPUT_SETTING):
            node["output"] = getattr(model, _OUTPUT_SETTING).get("transform")
        if earlier := _earlier_parameters(model):
            node["fitted_with"] = self._each(earlier)
            model = copy.copy(model)
            vars(model).update(earlier)
        if isinstance(model, Storable) and _has_fields(model):
            columns = {name: getattr(model, name) for name in _COLUMNS if hasattr(model, name)}
            node["fields"] = self._each(conform(type(model), model._to_stored() | columns))
        return node

    def _each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(value) for name, value in values.items()}

    def value(self, value: Any) -> Any:
        if type(value) in _OWN_JSON:
            return value
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, int | str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list | range):
            return list(map(self.value, value))
        return self._tagged(value)

    def _tagged(self, value: Any) -> dict[str, Any]:
        match value:
            case np.ndarray() if value.dtype.kind in "OT":
                return {"objects": [list(value.shape), self.value(value.ravel().tolist())]}
            case np.ndarray():
                name = f"{len(self.arrays)}.npy"
                self.arrays[name] = value
                return {"array": name}
            case tuple():
                return {"tuple": self.value(list(value))}
            case set() | frozenset():
                return {"set": self.value(sorted(value, key=repr))}
            case dict():
                return {"dict": [self.value(list(pair)) for pair in value.items()]}
            case bytes():
                return {"bytes": value.hex()}
            case sparse.sparray() | sparse.spmatrix():
                csr = value.tocsr()
                return {"csr": self.value([list(csr.shape), csr.data, csr.indices, csr.indptr])}
            case np.random.RandomState():
                return {"random_state": self.value(value.get_state())}
            case np.dtype():
                return {"dtype": value.name}
            case type() if issubclass(value, np.number | np.bool_ | int | float):
                return {"dtype": np.dtype(value).name}
        for tag, (kind, _) in _SPELLED.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        if not isinstance(value, type | BaseEstimator) and hasattr(value, "__array__"):
            return self._tagged(np.asarray(value))  # a pandas index given as a parameter, say
        return {"model": self.model(value)}


def _earlier_parameters(model: Any) -> dict[str, Any]:
    """The parameters that have changed since the fit, with the values that they had then."""
    return {
        name: then
        for name, then in getattr(model, "_fitted_with", {}).items()
        if then is not (now := getattr(model, name))
        and not (np.isscalar(then) and type(then) is type(now) and then == now)
    }


def _has_fields(model: Storable) -> bool:
    """An estimator that is not fitted has its parameters only."""
    is_fitted = any(name.endswith("_") and not name.startswith("_") for name in vars(model))
    return is_fitted or not isinstance(model, Estimator)


class Reader:
    """Rebuilds what a Writer described, checking it on the way."""

    def __init__(self, read_array: Callable[[str], Array]) -> None:
        self._read_array = read_array

    def model(self, node: dict[str, Any]) -> Any:
        kind = storable_class(node["class"])
        if issubclass(kind, BaseEstimator):
            require(kind is not Pipeline or "memory" not in node["parameters"], "it names a cache")
            model = kind(**self._each(node["parameters"]))
        else:
            model = object.__new__(kind)
            require("fields" in node, f"its {kind.__name__} is empty")
        if kind is Pipeline:
            _require_steps(model.steps)
        if "output" in node:
            require(isinstance(node["output"], str | None), "its choice of output is not a name")
            setattr(model, _OUTPUT_SETTING, {"transform": node["output"]})
        if "fields" in node:
            fields = conform(kind, self._each(node["fields"]))
            if "fitted_with" in node:
                return _fitted_earlier(model, self._each(node["fitted_with"]), fields)
            _fill(model, fields)
        return model

    def _each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(node) for name, node in nodes.items()}

    def value(self, node: Any) -> Any:
        if type(node) not in (list, dict):
            return node
        return list(map(self.value, node)) if type(node) is list else self._tagged(node)

    def _tagged(self, node: dict[str, Any]) -> Any:
        [(tag, content)] = node.items()
        match tag:
            case "model":
                return self.model(content)
            case "tuple":
                return tuple(self.value(content))
            case "set":
                return set(self.value(content))
            case "dict":
                return dict(self.value(content))
            case "bytes":
                return bytes.fromhex(content)
            case "objects":
                shape, items = self.value(content)
                return np.fromiter(items, object, len(items)).reshape(shape)
            case "array":
                return self._read_array(content)
            case "csr":
                return _csr(*self.value(content))
            case "random_state":
                return _random_state(self.value(content))
            case "dtype":
                return np.dtype(content).type
        require(tag in _SPELLED, f"it holds a value of the unknown kind {tag!r}")
        return _SPELLED[tag][1](content)


def _require_steps(steps: Any) -> None:
    """scikit-learn looks at a Pipeline's steps only when it is fitted."""
    require(isinstance(steps, list | tuple) and steps, "its Pipeline has no steps")
    for position, step in enumerate(steps, 1):
        where = f"step {position} of its Pipeline"
        match step:
            case [str(), None | "passthrough"]:
                pass
            case [str(), Estimator() | Pipeline() as model]:
                is_last = position == len(steps)
                require(is_last or hasattr(model, "transform"), f"{where} is not a transformer")
            case _:
                raise ValueError(f"{where} is not a name with an estimator")


def _fill(model: Any, fields: dict[str, Any]) -> None:
    if isinstance(model, Estimator):
        model._validate_params()
        model._fitted_with = model.get_params(deep=False)
    for name in set(_COLUMNS) & set(fields) - set(model.stored_form):
        setattr(model, name, fields.pop(name))
    model._from_stored(fields)


def _fitted_earlier(model: Any, earlier: dict[str, Any], fields: dict[str, Any]) -> Any:
    """Rebuild the fit under its own parameters, and then change them as the user did."""
    later = model.get_params(deep=False)
    require(earlier.keys() <= later.keys(), "it was fitted with parameters that do not exist")
    _fill(copy.copy(model), copy.deepcopy(fields))  # answers may rely on either set, so check both
    vars(model).update(earlier)
    _fill(model, fields)
    vars(model).update(later)
    return model


def _csr(shape: list[int], data: Array, indices: Array, indptr: Array) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)
    # SciPy skips this if the last row ends at 0, and then reads outside the arrays.
    require(np.all(matrix.indptr[:-1] <= matrix.indptr[1:]), "a sparse matrix's rows overlap")
    return matrix


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    _, key, position, *_ = state
    require(0 <= position <= len(key) == 624, "its random state is out of range")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator
