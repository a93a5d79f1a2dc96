"""The base of every model: scikit-learn's protocol, and what surrounds each ``fit``."""

import inspect
from abc import ABCMeta
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar, cast

from sklearn.base import BaseEstimator, is_classifier, is_regressor

# The one place that reaches into scikit-learn's parameter checking, which is not public.
from sklearn.utils._param_validation import (
    Interval,
    InvalidParameterError,
    Options,
    StrOptions,
    validate_parameter_constraints,
)

from plainlearn.core.blas import one_blas_thread
from plainlearn.core.checks import refuse_chunks
from plainlearn.core.stored import Storable

F = TypeVar("F", bound=Callable[..., Any])

# Each row's answer needs no other row, so these take a Dask collection chunk by chunk.
_ROW_BY_ROW = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score_samples",
    "transform",
    "inverse_transform",
    "fit_predict",
    "fit_transform",
    "score",
)


class _KnowsDask(ABCMeta):
    """Wraps a class's methods last of all: outside ``set_output``, which would gather the rows."""

    def __init__(cls, *definition: Any, **options: Any) -> None:
        super().__init__(*definition, **options)
        for name in _ROW_BY_ROW:
            method = inspect.getattr_static(cls, name, None)
            if hasattr(method, "fn"):  # offered on a condition, through available_if
                method.fn = _knowing_dask(name, method.fn)
            elif inspect.isfunction(method) and not hasattr(method, "knows_dask"):
                setattr(cls, name, _knowing_dask(name, method))


class Estimator(Storable, BaseEstimator, metaclass=_KnowsDask):
    """A scikit-learn estimator that can be written to a model file.

    A subclass lists each parameter's allowed values in ``_parameter_constraints``.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
    _fitted_with: dict[str, Any]  # the parameters of the last fit; a model file needs them
    accepts_missing: ClassVar[bool] = False
    fits_in_chunks: bool = False  # whether fit reads its data through rows.reduce alone

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return list(_param_names(cls))

    def _validate_params(self) -> None:
        """Only what differs from a valid default is checked: the rest would outlast a small fit."""
        kind: type = type(self)
        valid = _valid_defaults(kind)
        changed = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name not in valid or value is not valid[name]
        }
        validate_parameter_constraints(self._parameter_constraints, changed, kind.__name__)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.accepts_missing
        return tags


@cache
def _param_names(kind: Any) -> list[str]:
    """Reading a signature is slow, and a forest has many trees."""
    return super(Estimator, kind)._get_param_names()


@cache
def _valid_defaults(kind: Any) -> dict[str, Any]:
    """The defaults that meet their constraints. Those of a user's subclass might not."""
    valid: dict[str, Any] = {}
    for name, parameter in inspect.signature(kind.__init__).parameters.items():
        default = {name: parameter.default}
        with suppress(InvalidParameterError):
            validate_parameter_constraints(kind._parameter_constraints, default, kind.__name__)
            valid |= default
    return valid


def _knowing_dask(name: str, method: Any) -> Any:
    if hasattr(method, "knows_dask"):
        return method

    @wraps(method)
    def answer(model: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(type(args[0] if args else kwargs.get("X")), "__dask_graph__"):
            return method(model, *args, **kwargs)
        from plainlearn.core.lazy import answer_lazily, score_in_chunks

        X, *others = args or [kwargs.pop("X")]
        if name.startswith("fit_"):
            if not model.fits_in_chunks:
                refuse_chunks(model, X)
            return answer_lazily(model.fit(X, *others, **kwargs), name.removeprefix("fit_"), X)
        if name != "score":
            return answer_lazily(model, name, X, *others, **kwargs)
        is_supervised = is_classifier(model) or is_regressor(model)
        return (score_in_chunks if is_supervised else method)(model, X, *others, **kwargs)

    vars(answer)["knows_dask"] = True
    return answer


def fitting(fit: F) -> F:
    """Decorate ``fit`` and ``partial_fit``: check the parameters and hold BLAS to one thread.

    If the fit fails or is interrupted, the model keeps the attributes it had before.
    """

    @wraps(fit)
    def guarded_fit(model: Estimator, *args: Any, **kwargs: Any) -> Any:
        model._validate_params()
        if args and not model.fits_in_chunks:
            refuse_chunks(model, args[0])
        before = dict(vars(model))
        try:
            with one_blas_thread():
                result = fit(model, *args, **kwargs)
        except BaseException:
            model.__dict__ = before
            raise
        names = model._parameter_constraints.keys() & before.keys()
        model._fitted_with = {name: before[name] for name in sorted(names)}
        return result

    return cast(F, guarded_fit)


def whole(least: int, most: int | None = None) -> Any:
    """A parameter that is a whole number in this range."""
    return Interval(Integral, least, most, closed="left" if most is None else "both")


def real(least: float | None, most: float | None = None, closed: str = "left") -> Any:
    """A parameter that is a number in this range; ``closed`` names the ends that are allowed."""
    return Interval(Real, least, most, closed=closed)


def one_of(*names: str) -> Any:
    """A parameter that is one of these words."""
    return StrOptions(set(names))


POSITIVE = real(0, closed="neither")
NOT_NEGATIVE = real(0)
N_JOBS = [None, whole(1), Interval(Integral, None, -1, closed="right")]
CLASS_WEIGHT = [None, dict, one_of("balanced")]
INFINITY = Options(Real, {float("inf")})
