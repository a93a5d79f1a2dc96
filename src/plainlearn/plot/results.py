"""How well a model did: its rank, its confusions, its residuals, and bars for importances."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import ConfusionMatrixDisplay, PredictionErrorDisplay
from sklearn.utils import check_consistent_length, column_or_1d

from plainlearn.core.arrays import Data
from plainlearn.evaluate.jobs.assessment import confusion_of
from plainlearn.evaluate.metrics import metric_named
from plainlearn.plot import canvas, scatter

MOST_COUNTED_CLASSES = 15
MOST_NAMED_CLASSES = 30
LONGEST_TICK = 24


def ranking(comparison: Any, *, ax: Axes | None = None) -> Axes:
    """Each model's score in ``compare``, with its spread and its score in every fold.

    A model that is far behind gets an arrow at the edge, so as not to squash the contenders.

    Examples
    --------
    >>> from plainlearn import compare
    >>> ranking(compare(models=["lda"])).get_xlabel()
    'balanced accuracy'
    """
    standings = [standing for standing in comparison.ranking if not standing.error]
    metric, names = metric_named(comparison.metric), [standing.model for standing in standings]
    gaps = np.abs([standing.score - standings[0].score for standing in standings])
    is_near = gaps <= max(3 * np.median(gaps), 5 * standings[0].spread)
    in_sight = np.concatenate([standings[row].fold_scores for row in np.flatnonzero(is_near)])
    is_near |= gaps <= np.nanmax(np.abs(in_sight - standings[0].score), initial=0)
    ax = canvas.axes(ax, (6.4, 1.3 + 0.3 * len(names)))
    key: dict[str, Any] = {}
    for row, standing in enumerate(standings):
        if is_near[row]:
            key |= _draw_standing(ax, row, standing, standing.model == comparison.winner)
            continue
        score = metric.show(standing.score)
        edge, side, text = (
            (0.01, "left", f"← {score}") if metric.best else (0.99, "right", f"{score} →")
        )
        ax.text(
            edge, row, text, ha=side, va="center", size="small", transform=ax.get_yaxis_transform()
        )
    above: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False}
    ax.legend(
        key.values(), key, ncols=4, fontsize="small", columnspacing=0.8, handlelength=1, **above
    )
    canvas.shorten_ticks(ax.xaxis)
    if metric.is_percentage:
        ax.xaxis.set_major_formatter(canvas.percent)
        ax.set_xlim(right=min(ax.get_xlim()[1], 1 + 0.04 * np.ptp(ax.get_xlim())))
    _name_rows(ax, names)
    title = metric.title + ("" if metric.best else " (lower is better)")
    return canvas.label_axes(ax, title, "", grid="x")


def _draw_standing(ax: Axes, row: int, standing: Any, has_won: bool) -> dict[str, Any]:
    """One model's line, and its parts by their labels."""
    folds, ends = standing.fold_scores, standing.score + np.array([-1, 1]) * standing.spread
    band = canvas.tint(canvas.BLUE, 0.3)
    drawn = ax.plot(ends, [row] * 2, color=band, lw=8, solid_capstyle="butt", label="± spread")
    drawn += ax.plot(folds, [row] * len(folds), "|", color=canvas.GREY, label="one fold")
    style: dict[str, Any] = {"marker": "o", "color": canvas.BLUE, "ms": 7, "label": "score"}
    if has_won:
        style = {"marker": "*", "color": canvas.AMBER, "ms": 14, "label": "winner"}
    drawn += ax.plot(standing.score, row, linestyle="", mec=canvas.INK, mew=0.6, **style)
    return {str(artist.get_label()): artist for artist in drawn}


def confusion_matrix(actual: Data, predicted: Data, *, ax: Axes | None = None) -> Axes:
    """How many rows of each class were taken for each other.

    A cell's shade is its share of the actual class, so that a rare class shows as clearly as a
    common one.

    Examples
    --------
    >>> ax = confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    >>> [text.get_text() for text in ax.texts]
    ['1', '1', '0', '1']
    """
    check_consistent_length(actual, predicted)
    labels, counts, *_ = confusion_of(column_or_1d(actual), column_or_1d(predicted))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [canvas.literal(label, LONGEST_TICK) for label in labels]
    side = min(3.8 + 0.3 * len(names), 9)
    ax = canvas.axes(ax, (side + 0.4, side))
    is_counted = len(names) <= MOST_COUNTED_CLASSES
    display = ConfusionMatrixDisplay(shares, display_labels=names)
    display.plot(
        ax=ax,
        cmap="Blues",
        include_values=is_counted,
        colorbar=False,
        im_kw={"vmin": 0, "vmax": 1},
    )
    for place in np.ndindex(counts.shape) if is_counted else ():
        ink = "white" if shares[place] > 0.6 else canvas.INK if counts[place] else canvas.GREY
        size = "medium" if len(names) <= 6 else "x-small"
        display.text_[place].set(text=f"{counts[place]:,}", color=ink, fontsize=size)
    every = 1 + (len(names) - 1) // MOST_NAMED_CLASSES
    places, is_tight = range(0, len(names), every), len(names) * max(map(len, names)) > 36
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    slant = slant if is_counted else {"rotation": 90}
    ax.set_xticks(places, names[::every], **(slant if is_tight else {}))
    ax.set_yticks(places, names[::every])
    return canvas.label_axes(ax, "predicted", "actual")


def residuals(actual: Data, predicted: Data, *, ax: Axes | None = None) -> Axes:
    """Each row's error against its prediction. A good model leaves a level, even band.

    Examples
    --------
    >>> residuals([3, 5, 9], [2.5, 5.5, 8]).get_ylabel()
    'actual − predicted'
    """
    actual, predicted = (scatter.read_columns(values, 1).ravel() for values in (actual, predicted))
    check_consistent_length(actual, predicted)
    ax = canvas.axes(ax)
    PredictionErrorDisplay(y_true=actual, y_pred=predicted).plot(
        ax,
        scatter_kwargs=scatter.dot_style(len(actual)) | {"color": canvas.BLUE},
        line_kwargs={"color": canvas.INK, "linewidth": 1, "zorder": 4},
    )
    canvas.shorten_ticks(ax.xaxis)
    canvas.shorten_ticks(ax.yaxis)
    return canvas.label_axes(ax, "predicted", "actual − predicted", grid="y")


def bars(
    names: Sequence[Any],
    values: Data,
    *,
    spreads: Data = None,
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A level bar for each name, from the top down, with whiskers of ± ``spreads``.

    Examples
    --------
    >>> bars(["age", "height"], [0.7, 0.3], label="importance").get_xlabel()
    'importance'
    """
    names, values = list(names), np.array(list(values), float)
    check_consistent_length(names, values, spreads)
    ax = canvas.axes(ax, (6.4, min(1.1 + 0.32 * len(names), 20)))
    whiskers = {"ecolor": canvas.INK, "elinewidth": 1, "capsize": 3}
    ax.barh(range(len(names)), values, 0.68, xerr=spreads, color=canvas.BLUE, error_kw=whiskers)
    _name_rows(ax, names)
    canvas.shorten_ticks(ax.xaxis)
    return canvas.label_axes(ax, label or "value", "", grid="x")


def _name_rows(ax: Axes, names: Sequence[Any]) -> None:
    ax.set_yticks(range(len(names)), [canvas.literal(name, LONGEST_TICK) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
