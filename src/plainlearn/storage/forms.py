"""Holds fields to the types and shapes that their class declares (see ``core.stored``)."""

import re
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from plainlearn.core.estimator import Estimator
from plainlearn.core.stored import Storable, require

_ARRAY_TYPES = {"float": "float64", "int": "int64"}
_VALUE_TYPES: dict[str, tuple[Any, type]] = {
    "float": (Real, float),
    "int": (Integral, int),
    "bool": (bool | np.bool_, bool),
    "str": (str, str),
}
_NEVER_ZERO = ("features", "classes")
_ABSENT = object()
_MISMATCH = object()  # the value does not have this form, though it may have another

Sizes = dict[str, int]


class Form(NamedTuple):
    """One alternative, parsed: ``float[rows, 3]`` has the name "float" and two sizes."""

    name: str
    sizes: tuple[str, ...] | None = None  # of an array
    dtype: np.dtype | None = None  # of an array of numbers
    items: tuple["Form", ...] = ()  # of a list


def conform(kind: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields in exactly their declared types, or a ValueError that names the odd one."""
    forms = _all_forms(kind)
    if unknown := fields.keys() - forms.keys():
        raise ValueError(f"{kind.__name__} has no field named {sorted(unknown)}")
    sizes = {"features": fields["n_features_in_"]} if "n_features_in_" in fields else {}
    conformed = {}
    for name, form in forms.items():
        value = _as_any_of(_parsed(form), fields.get(name, _ABSENT), sizes)
        if value is _MISMATCH:
            found = _describe(fields.get(name, _ABSENT))
            raise ValueError(
                f"{kind.__name__}.{name} should be {form} with sizes {sizes}, but is {found}"
            )
        if value is not _ABSENT:
            conformed[name] = value
    for size in _NEVER_ZERO:
        require(sizes.get(size, 1) > 0, f"its {kind.__name__} has no {size}")
    return conformed


@cache
def _all_forms(kind: Any) -> dict[str, str]:
    """The class's own forms, after those that describe the columns of X."""
    has_features = any("features" in form for form in kind.stored_form.values())
    count = "int" if has_features and issubclass(kind, Estimator) else "int | absent"
    columns = {"n_features_in_": count, "feature_names_in_": "label[features] | absent"}
    return columns | kind.stored_form


@cache
def _parsed(alternatives: str) -> tuple[Form, ...]:
    forms, depth, start = [], 0, 0
    for at, sign in enumerate(alternatives + "|"):
        depth += (sign == "[") - (sign == "]")
        if sign == "|" and not depth:
            forms.append(_parsed_one(alternatives[start:at].strip()))
            start = at + 1
    return tuple(forms)


def _parsed_one(form: str) -> Form:
    name, is_container, inside = form.removesuffix("]").partition("[")
    if name == "list":
        return Form(name, items=_parsed(inside))
    if not is_container:
        return Form(name)
    dtype = None if name in ("sparse", "label") else np.dtype(_ARRAY_TYPES.get(name, name))
    return Form(name, tuple(re.findall(r"\w+", inside)), dtype)


def _as_any_of(forms: tuple[Form, ...], value: Any, sizes: Sizes) -> Any:
    """Take the first alternative that fits, preferring one that needs no change of dtype."""
    if len(forms) == 1:
        return _as(forms[0], value, sizes)
    if isinstance(value, np.ndarray):
        forms = tuple(sorted(forms, key=lambda one: one.dtype is None or one.dtype != value.dtype))
    for form in forms:
        trial = dict(sizes)
        if (conformed := _as(form, value, trial)) is not _MISMATCH:
            sizes.update(trial)
            return conformed
    return _MISMATCH


def _as(form: Form, value: Any, sizes: Sizes) -> Any:
    name = form.name
    if value is _ABSENT or name == "absent":
        fits = value is _ABSENT and name == "absent"
    elif form.sizes is not None:
        return _as_array(form, value) if _has_shape(value, form.sizes, sizes) else _MISMATCH
    elif name in _VALUE_TYPES:
        accepted, exact = _VALUE_TYPES[name]
        if fits := type(value) is exact or isinstance(value, accepted):
            value = exact(value)
            fits = exact is not int or value.bit_length() <= 64
    elif name == "list":
        if fits := isinstance(value, list | tuple):
            value = [_as_any_of(form.items, item, sizes) for item in value]
            fits = id(_MISMATCH) not in map(id, value)
    elif name == "none":
        fits = value is None
    elif name == "model":
        fits = isinstance(value, Storable | Pipeline)
    else:
        fits = name == "plain" or any(parent.__name__ == name for parent in type(value).__mro__)
    return value if fits else _MISMATCH


def _has_shape(value: Any, names: tuple[str, ...], sizes: Sizes) -> bool:
    if not (isinstance(value, np.ndarray) or sparse.issparse(value)) or value.ndim != len(names):
        return False
    for name, size in zip(names, value.shape, strict=True):
        if name != "_" and size != (int(name) if name.isdigit() else sizes.setdefault(name, size)):
            return False
    return True


def _as_array(form: Form, value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return sparse.csr_array(value, dtype=np.float64) if form.name == "sparse" else _MISMATCH
    if form.dtype is None:
        return value if form.name == "label" and _are_labels(value) else _MISMATCH
    if not np.can_cast(value.dtype, form.dtype, "safe"):
        return _MISMATCH
    return np.asarray(value, form.dtype, order="C")


def _are_labels(values: np.ndarray) -> bool:
    """Labels are looked up in dictionaries, so none may be a list or the like."""
    if values.dtype == object:
        return all(kind.__hash__ is not None for kind in set(map(type, values.flat)))
    return values.dtype.itemsize > 0 and values.dtype.kind != "V"


def _describe(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{value.dtype}{list(value.shape)}"
    return "absent" if value is _ABSENT else f"a {type(value).__name__}"
