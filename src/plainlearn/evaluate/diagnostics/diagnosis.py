"""Bias or variance? What to try next when a model is not good enough.

Set three errors side by side: the goal, the error on the training rows, and the error on rows
that the model has not seen.

    bias      = training error - goal               it cannot even fit what it was shown
    variance  = validation error - training error   it fits accidents of those rows

More rows cure only variance; a richer model cures only bias. Both are judged against the error
of doing nothing, so that the verdict does not depend on the target's units.

Ng, "Machine Learning", the lectures on advice for applying machine learning.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing, check_consistent_length, check_random_state, column_or_1d

import plainlearn
from plainlearn.core.arrays import Array, Data, Floats, Ints
from plainlearn.evaluate.baseline import BaselineClassifier, BaselineRegressor
from plainlearn.evaluate.display import Block, Grid, Result, number
from plainlearn.evaluate.metrics import Answers, metric_named
from plainlearn.features.frames import as_frame

# As shares of the error of doing nothing:
NOTABLE_BIAS = 0.05
NOTABLE_VARIANCE = 0.10
GLARING_VARIANCE = 0.25  # worth naming even when the goal is reached
MODEST_GOAL = 0.5
GOAL_WITHOUT_REFERENCE = 0.2

_POWERS = [0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]
_COMPLEXITY_PARAMETERS: dict[str, list[Any]] = {
    "C": _POWERS,
    "alpha": _POWERS,
    "max_depth": [1, 2, 3, 5, 8, 12, None],
    "n_neighbors": [1, 3, 5, 9, 17, 33],
    "n_estimators": [1, 3, 10, 30, 100],
    "degree": [1, 2, 3],
}
_ADVICE = {
    "high bias": [
        "Add columns that say more about the target, or products and powers of these.",
        "Use a more flexible model, or a weaker penalty.",
        "Do not collect more rows yet: they would not help.",
    ],
    "high variance": [
        "Collect more rows.",
        "Use a simpler model, or a stronger penalty.",
        "Try fewer columns.",
    ],
    "neither": ["Look through the worst errors for ideas for new columns."],
}

Verdict = Literal["high bias", "high variance", "neither"]


class Curve(NamedTuple):
    """Errors as one thing varies: a row for each of ``values``, and a column for each fold."""

    varies: str
    values: list[Any]
    training_errors: Floats
    validation_errors: Floats

    @property
    def training(self) -> Floats:
        """The mean training error at each value."""
        return self.training_errors.mean(axis=1)

    @property
    def validation(self) -> Floats:
        """The mean validation error at each value."""
        return self.validation_errors.mean(axis=1)

    @property
    def best(self) -> Any:
        """The value with the least validation error."""
        return self.values[int(np.argmin(self.validation))]

    def grid(self) -> Grid:
        """The curve as a table."""
        rows = zip(map(str, self.values), self.training, self.validation, strict=True)
        return Grid((self.varies, "training", "validation"), list(rows), "rrr")


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """A verdict, what to try next, and the curves behind them. ``measure`` names the error."""

    verdict: Verdict
    advice: list[str]
    measure: str
    training_error: float
    validation_error: float
    baseline_error: float
    goal: float
    learning_curve: Curve
    validation_curve: Curve | None

    def blocks(self) -> list[Block]:
        verdict = (
            "neither high bias nor high variance" if self.verdict == "neither" else self.verdict
        )
        return [
            f"Verdict: {verdict}. The {self.measure} is {number(self.training_error)} on training "
            f"rows and {number(self.validation_error)} on unseen rows. Doing nothing gives "
            f"{number(self.baseline_error)}, and the goal is {number(self.goal)}.",
            *(curve.grid() for curve in (self.learning_curve, self.validation_curve) if curve),
            Grid(("What to try next",), [(line,) for line in self.advice], "l"),
        ]


class _Split(NamedTuple):
    X: Data
    y: Array
    X_val: Data
    y_val: Array
    is_balanced: bool = False  # whether each class counts alike in the error


def diagnose(
    model: Any,
    X: Data,
    y: Data,
    *,
    X_val: Data = None,
    y_val: Data = None,
    cv: Any = 5,
    sizes: Sequence[int] | None = None,
    parameter: str | Literal[False] | None = None,
    values: Sequence[Any] | None = None,
    goal: float | None = None,
    balanced: bool = False,
    shuffle: bool = True,
    random_state: Any = 0,
) -> Diagnosis:
    """Draw up learning and validation curves, and say whether bias or variance is the trouble.

    Errors are the share of wrong answers for a classifier, and mean squared error otherwise.

    Parameters
    ----------
    model : classifier or regressor
        It is cloned, never changed.
    X, y : the training data
    X_val, y_val : optional
        One validation set, to use in place of cross-validation.
    cv : int, splitter or list of (training rows, validation rows)
    sizes : list of int, optional
        The numbers of training rows on the learning curve. All the rows are always its last point.
    parameter, values : optional
        What the validation curve varies. By default it is the model's penalty, depth or number
        of neighbours, if it has one. ``parameter=False`` skips that curve.
    goal : float, optional
        The error that you believe is within reach. By default it is what a random forest
        reaches on the same folds, or half the error of doing nothing if that is less.
    balanced : bool
        For skewed classes: the error is the share missed of each class, averaged.
    shuffle : bool
        If False, the folds and the learning curve take the rows in their given order.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 60).reshape(-1, 1)
    >>> diagnose(plainlearn.LinearRegression(), x, x.ravel() ** 2).verdict
    'high bias'
    """
    if not (is_classifier(model) or is_regressor(model)):
        raise ValueError(f"diagnose needs a classifier or a regressor, not {type(model).__name__}.")
    generator = check_random_state(random_state) if shuffle else None
    splits = _make_splits(model, _Split(X, y, X_val, y_val), cv, generator)
    splits = [split._replace(is_balanced=balanced and is_classifier(model)) for split in splits]
    learning = _learning_curve(model, splits, sizes)
    validation = None if parameter is False else _validation_curve(model, splits, parameter, values)

    training_error, validation_error = float(learning.training[-1]), float(learning.validation[-1])
    baseline_error = _baseline_error(model, splits)
    reachable = _reachable_error(model, splits, baseline_error) if goal is None else goal
    goal = min(reachable, MODEST_GOAL * baseline_error) if goal is None else goal
    errors = (training_error, validation_error, baseline_error, goal)
    verdict = _verdict(*errors)

    advice = list(_ADVICE[verdict])
    if verdict == "high bias" and reachable >= validation_error:
        advice[1] = "A more flexible model may not help: a random forest does no better."
    if validation and validation.validation.min() < validation_error - 0.02 * baseline_error:
        reached = number(validation.validation.min())
        advice.insert(0, f"Set {validation.varies}={validation.best}, which reaches {reached}.")
    measure = "share of wrong answers" if is_classifier(model) else "mean squared error"
    measure = "share of each class missed" if splits[0].is_balanced else measure
    return Diagnosis(verdict, advice, measure, *errors, learning, validation)


def _verdict(training: float, validation: float, baseline: float, goal: float) -> Verdict:
    bias, variance = training - goal, validation - training
    is_at_goal = validation <= goal + NOTABLE_BIAS * baseline
    if variance > max(bias, (GLARING_VARIANCE if is_at_goal else NOTABLE_VARIANCE) * baseline):
        return "high variance"
    return "high bias" if bias > NOTABLE_BIAS * baseline else "neither"


def _make_splits(model: Any, data: _Split, cv: Any, generator: Any) -> list[_Split]:
    """Folds whose training rows are shuffled, so that the first few are a fair sample."""
    X, y = data.X.tocsr() if sparse.issparse(data.X) else data.X, column_or_1d(data.y)
    check_consistent_length(X, y)
    if (data.X_val is None) != (data.y_val is None):
        raise ValueError("Give both X_val and y_val, or neither.")

    def take(rows: Ints) -> tuple[Data, Array]:
        rows = generator.permutation(rows) if generator else rows
        return _safe_indexing(X, rows), y[rows]

    if data.X_val is not None:
        return [_Split(*take(np.arange(len(y))), data.X_val, column_or_1d(data.y_val))]
    if cv is None or isinstance(cv, Integral):
        splitter = StratifiedKFold if is_classifier(model) else KFold
        cv = splitter(
            5 if cv is None else cv, shuffle=generator is not None, random_state=generator
        )
    return [_Split(*take(train), *take(test)) for train, test in check_cv(cv).split(X, y)]


def _errors(model: Any, splits: list[_Split], size: int | None = None) -> Floats:
    """Training errors and validation errors, fold by fold, after learning from ``size`` rows."""

    def error(fitted: Any, X: Data, y: Array) -> float:
        predicted = fitted.predict(X)
        if not is_classifier(model):
            return np.mean((predicted - y.astype(float)) ** 2)
        if splits[0].is_balanced:
            return 1 - metric_named("balanced_accuracy").compute(Answers(y, predicted, predicted))
        return np.mean(predicted != y)

    errors = []
    for split in splits:
        X, y = _safe_indexing(split.X, slice(size)), split.y[:size]
        fitted = clone(model).fit(X, y)
        errors.append((error(fitted, X, y), error(fitted, split.X_val, split.y_val)))
    return np.array(errors).T


def _curve(varies: str, points: list[tuple[Any, Floats]]) -> Curve:
    errors = np.array([errors for _, errors in points])
    return Curve(varies, [value for value, _ in points], errors[:, 0], errors[:, 1])


def _learning_curve(model: Any, splits: list[_Split], sizes: Sequence[int] | None) -> Curve:
    most = max(len(split.y) for split in splits)
    whole = _errors(model, splits)
    if sizes is None:
        sizes = [round(share * most) for share in (0.1, 0.2, 0.4, 0.7)]
    points = []
    for size in sorted({int(size) for size in sizes if 0 < size < most}):
        try:
            points.append((size, _errors(model, splits, size)))
        except ValueError:  # too few rows for this model: one class, or fewer than its neighbours
            continue
    return _curve("rows", [*points, (most, whole)])


def _validation_curve(
    model: Any, splits: list[_Split], parameter: str | None, values: Sequence[Any] | None
) -> Curve | None:
    if parameter is None and values is not None:
        raise ValueError("Name the parameter that takes these values.")
    parameter = parameter or _complexity_parameter(model)
    if parameter is None:
        return None
    if values is None:
        values = _COMPLEXITY_PARAMETERS.get(parameter.rpartition("__")[2])
        if values is None:
            raise ValueError(f"Give the values of {parameter} to try.")
        if parameter.endswith("n_neighbors"):
            values = [k for k in values if k <= min(len(split.y) for split in splits)]
    variants = [(value, clone(model).set_params(**{parameter: value})) for value in values]
    return _curve(parameter, [(value, _errors(variant, splits)) for value, variant in variants])


def _complexity_parameter(model: Any) -> str | None:
    """The parameter, also of a step in a pipeline, that most directly trades bias for variance."""
    by_last_name = {name.rpartition("__")[2]: name for name in model.get_params()}
    return next(
        (by_last_name[name] for name in _COMPLEXITY_PARAMETERS if name in by_last_name), None
    )


def _baseline_error(model: Any, splits: list[_Split]) -> float:
    baseline = BaselineClassifier() if is_classifier(model) else BaselineRegressor()
    blank = [s._replace(X=np.ones((len(s.y), 1)), X_val=np.ones((len(s.y_val), 1))) for s in splits]
    return float(_errors(baseline, blank)[1].mean())


def _reachable_error(model: Any, splits: list[_Split], baseline_error: float) -> float:
    """No model can remove noise. A forest shows how much of the error is not noise."""
    X = splits[0].X
    if sparse.issparse(X) or np.ndim(X[:1]) != 2:  # words or images, which a forest handles poorly
        return GOAL_WITHOUT_REFERENCE * baseline_error
    kind = "RandomForestClassifier" if is_classifier(model) else "RandomForestRegressor"
    forest = getattr(plainlearn, kind)(n_estimators=30, random_state=0)
    if splits[0].is_balanced:
        forest.set_params(class_weight="balanced", min_samples_leaf=5)
    if hasattr(X, "columns"):
        forest = make_pipeline(plainlearn.TableEncoder(keep=list(as_frame(X).names)), forest)
    return float(_errors(forest, splits)[1].mean())
