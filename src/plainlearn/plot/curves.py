"""One number against another: losses, errors, distortion and variance."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import Floats
from plainlearn.plot import canvas, scatter

MOST_MARKED_STEPS = 30
WIDE_RANGE = 50  # values that differ by this factor are spread on a log scale


def loss_history(models: Any, *, log: bool = False, ax: Axes | None = None) -> Axes:
    """The loss at each step of training, and dashed, any validation loss.

    ``models`` is a fitted model, its ``history_`` or a list of losses; or a dict of those by
    their labels, to compare learning rates. ``log`` puts the loss on a log scale.

    Examples
    --------
    >>> from plainlearn import GDRegressor
    >>> X, y = [[0], [1], [2]], [1, 3, 5]
    >>> fits = {f"rate {r}": GDRegressor(learning_rate=r).fit(X, y) for r in (0.1, 0.3)}
    >>> len(loss_history(fits, log=True).lines)
    2
    """
    is_several = isinstance(models, Mapping)
    named = models if is_several else {"training": models}
    losses = {name: _losses(model) for name, model in named.items()}
    ax, lines = canvas.axes(ax), []
    for index, (name, (training, validation)) in enumerate(losses.items()):
        style: dict[str, Any] = {"color": canvas.colour(index), "markersize": 4.5}
        if is_several or len(training) <= MOST_MARKED_STEPS:
            every = 1 + len(training) // MOST_MARKED_STEPS * 3
            style |= {"marker": canvas.marker(index), "markevery": every}
        lines += ax.plot(np.arange(len(training)) + 1, training, label=canvas.entry(name), **style)
        if len(validation):
            style |= {"label": f"{canvas.entry(name)}, validation"}
            style |= {} if is_several else {"label": "validation", "color": canvas.AMBER}
            lines += ax.plot(np.arange(len(validation)) + 1, validation, "--", **style)
    if log:
        ax.set_yscale("log")
    if is_several or len(lines) > 1:
        canvas.legend(ax, lines)
    canvas.count_along_x(ax)
    return canvas.label_axes(ax, "step", "loss", grid="y")


def _losses(model: Any) -> tuple[Floats, Floats]:
    history = scatter.last_step(model)
    if hasattr(history, "fit"):
        check_is_fitted(history)
        if not hasattr(history, "history_"):
            raise ValueError(f"{type(history).__name__} takes no steps, so it has no history_.")
        history = history.history_
    if hasattr(history, "loss"):
        return np.array(history.loss), np.array(history.validation_loss)
    return np.asarray(history, float), np.zeros(0)


def learning_curve(diagnosis: Any, *, ax: Axes | None = None) -> Axes:
    """Training and validation error against the number of rows, from ``diagnose``.

    A wide gap at the right is variance. Two lines that meet above the goal are bias. The bands
    are one standard deviation between folds.

    Examples
    --------
    >>> from plainlearn import LinearRegression, diagnose
    >>> x = np.linspace(-1, 1, 60).reshape(-1, 1)
    >>> learning_curve(diagnose(LinearRegression(), x, x.ravel() ** 2)).get_ylabel()
    'mean squared error'
    """
    curve, ax = getattr(diagnosis, "learning_curve", diagnosis), canvas.axes(ax)
    lines = _draw_errors(ax, curve.values, curve)
    if hasattr(diagnosis, "goal"):
        lines.append(ax.axhline(diagnosis.goal, color=canvas.GREY, linestyle=":", label="goal"))
    canvas.count_along_x(ax)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    return _label_errors(ax, "training rows", diagnosis, lines)


def validation_curve(diagnosis: Any, *, ax: Axes | None = None) -> Axes:
    """Training and validation error against one parameter, from ``diagnose``.

    Examples
    --------
    >>> from plainlearn import Ridge, diagnose
    >>> x = np.linspace(-1, 1, 60).reshape(-1, 1)
    >>> validation_curve(diagnose(Ridge(), x, x.ravel() ** 3)).get_xlabel()
    'alpha'
    """
    curve = getattr(diagnosis, "validation_curve", diagnosis)
    if curve is None:
        raise ValueError("This diagnosis has no validation curve. Give diagnose a parameter.")
    ax, places = canvas.axes(ax), curve.values
    is_wide = all(isinstance(value, Real) for value in places) and (
        max(places) >= WIDE_RANGE * min((value for value in places if value > 0), default=np.inf)
    )
    if is_wide and min(places) > 0:
        ax.set_xscale("log")
    elif is_wide or not all(isinstance(value, Real) for value in places):
        places = list(range(len(places)))  # neither 0 nor None has a place on a log scale
        ax.set_xticks(places, [canvas.literal(value, 12) for value in curve.values])
    elif all(value % 1 == 0 for value in places):
        canvas.count_along_x(ax)
    lines = _draw_errors(ax, places, curve)
    best = int(np.argmin(curve.validation))
    lines += _circle(ax, places[best], curve.validation[best], f"best: {curve.best}")
    return _label_errors(ax, curve.varies.rpartition("__")[2], diagnosis, lines)


def _draw_errors(ax: Axes, places: Any, curve: Any) -> list[Any]:
    lines, order = [], np.argsort(places)
    places = np.asarray(places)[order]
    sides = {"training": curve.training_errors, "validation": curve.validation_errors}
    for index, (name, errors) in enumerate(sides.items()):
        mean, spread = getattr(curve, name)[order], errors[order].std(axis=1)
        colour = canvas.colour(index)
        low = np.maximum(mean - spread, 0)
        ax.fill_between(places, low, mean + spread, color=colour, alpha=0.15, linewidth=0)
        lines += ax.plot(places, mean, marker=canvas.marker(index), color=colour, label=name)
    return lines


def _label_errors(ax: Axes, varies: str, diagnosis: Any, lines: list[Any]) -> Axes:
    measure = getattr(diagnosis, "measure", "error")
    if measure.startswith("share"):
        ax.yaxis.set_major_formatter(canvas.percent)
    top = ax.get_ylim()[1]
    if hasattr(diagnosis, "baseline_error"):  # one wild fit to a few rows must not flatten the rest
        top = min(top, 2 * max(diagnosis.baseline_error, diagnosis.validation_error) or top)
    ax.set_ylim(-0.02 * top, top)
    canvas.shorten_ticks(ax.yaxis)
    canvas.legend(ax, lines)
    return canvas.label_axes(ax, varies, measure, grid="y")


def _circle(ax: Axes, x: Any, y: float, label: str) -> list[Any]:
    style: dict[str, Any] = {"markersize": 14, "markerfacecolor": "none", "markeredgewidth": 1.5}
    return ax.plot(x, y, "o", color=canvas.RED, label=canvas.entry(label), **style)


def elbow(result: Any, *, ax: Axes | None = None) -> Axes:
    """Distortion against the number of clusters, from ``plainlearn.elbow``, with its choice.

    Examples
    --------
    >>> import plainlearn
    >>> ax = elbow(plainlearn.elbow(np.random.default_rng(0).normal(size=(60, 2)), max_k=4))
    """
    if not hasattr(result, "distortions"):
        raise TypeError("plot.elbow draws the result of plainlearn.elbow(X).")
    ax = canvas.axes(ax)
    ax.plot(result.ks, result.distortions, "o-", color=canvas.BLUE)
    label = f"{'elbow' if result.is_clear else 'no clear elbow; best'} at k = {result.k}"
    canvas.legend(ax, _circle(ax, result.k, result.distortions[result.k - 1], label))
    canvas.count_along_x(ax)
    ax.set_ylim(bottom=0)
    return canvas.label_axes(ax, "clusters, k", "distortion", grid="y")


def explained_variance(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each axis's share of the variance in a fitted PCA or LDA, and their running total.

    Examples
    --------
    >>> from plainlearn import PCA
    >>> len(explained_variance(PCA().fit([[0, 0], [2, 1], [4, 1]])).patches)
    2
    """
    check_is_fitted(model)
    shares = scatter.last_step(model).explained_variance_ratio_
    ax, numbers = canvas.axes(ax), np.arange(len(shares)) + 1
    is_few = len(shares) <= MOST_MARKED_STEPS
    each = ax.bar(numbers, shares, 0.75 if is_few else 1, color=canvas.BLUE, label="each")
    style = "o-" if is_few else "-"
    total = ax.plot(numbers, np.cumsum(shares), style, color=canvas.AMBER, label="running total")
    ax.set_ylim(0, 1.04)
    ax.yaxis.set_major_formatter(canvas.percent)
    canvas.count_along_x(ax)
    canvas.legend(ax, [*total, each])
    share = "share of the variance" + (" between classes" if is_classifier(model) else "")
    return canvas.label_axes(ax, scatter.axis_noun(model), share, grid="y")
