"""The classes that a model file may name. Files hold no module paths, so classes can move."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache
from typing import Any

from sklearn.pipeline import Pipeline

import plainlearn
from plainlearn.core.stored import Storable, require

_WITHOUT_MODELS = ("plainlearn.cli", "plainlearn.course", "plainlearn.plot", "plainlearn.report")


def is_storable(kind: type) -> bool:
    """Our own classes and Pipeline; a user's subclass could not be rebuilt from its name."""
    is_ours = issubclass(kind, Storable) and kind.__module__.startswith("plainlearn.")
    return is_ours or kind is Pipeline


@cache
def storable_class(name: str) -> Any:
    """The class of this name, importing as little as will find it."""
    if name == "Pipeline":
        return Pipeline
    if name in plainlearn.__dict__["__all__"]:
        getattr(plainlearn, name)
    known = _imported_classes()
    if name not in known:
        known = all_storable_classes()
    require(name in known, f"it holds a {name!r}, which is not one of this release's classes")
    return known[name]


def all_storable_classes() -> dict[str, type[Storable]]:
    """Every class with a stored form, by name."""
    for package in pkgutil.iter_modules(plainlearn.__path__, "plainlearn."):
        if package.ispkg and package.name not in _WITHOUT_MODELS:
            folder = importlib.import_module(package.name).__path__
            for module in pkgutil.iter_modules(folder, f"{package.name}."):
                importlib.import_module(module.name)
    return _imported_classes()


def _imported_classes() -> dict[str, type[Storable]]:
    return {kind.__name__: kind for kind in _descendants(Storable) if is_storable(kind)}


def _descendants(kind: type[Storable]) -> Iterator[type[Storable]]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)
