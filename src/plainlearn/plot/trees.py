"""A decision tree as boxes: a question in each branch, and an answer in each leaf."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from rich.cells import cell_len
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from plainlearn.evaluate.display import counted, listed, number
from plainlearn.plot import canvas, scatter
from plainlearn.plot.scatter import Names

MOST_TIPS = 128
LINE_LENGTH = 16
FONT_SIZE = 9
LETTER_INCHES, LINE_INCHES = 0.075, 0.16  # at that size


class Place(NamedTuple):
    """Where a node is drawn. A tip is a leaf, or a branch that is cut off."""

    across: float
    depth: int
    is_tip: bool


def tree(
    model: Any,
    *,
    feature_names: Names = None,
    class_names: Names = None,
    max_depth: int | None = 3,
    ax: Axes | None = None,
) -> Axes:
    """The top ``max_depth`` levels of a fitted decision tree. "Yes" goes left.

    A box takes the colour of its commonest class, the stronger the purer it is; for amounts, the
    stronger the higher its mean. Several targets get a line each, and the first sets the colour.
    A dashed box has more levels below it. A new figure grows to fit the tree; on your own ``ax``,
    the text shrinks instead.

    Examples
    --------
    >>> from plainlearn import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [5]], ["cat", "cat", "dog"])
    >>> print(tree(model, feature_names=["weight"]).texts[0].get_text())
    weight ≤ 3.5?
    3 rows
    """
    check_is_fitted(model)
    if not hasattr(model, "tree_"):
        raise TypeError("plot.tree draws one decision tree, such as forest.estimators_[0].")
    if feature_names is None:
        numbered = [f"x{index + 1}" for index in range(model.n_features_in_)]
        feature_names = getattr(model, "feature_names_in_", numbered)
    if len(feature_names) != model.n_features_in_:
        raise ValueError(f"The tree has {model.n_features_in_} columns, not {len(feature_names)}.")
    classes = None
    if is_classifier(model):
        each = model.classes_ if isinstance(model.classes_, list) else [model.classes_]
        classes = [scatter.name_classes(own, class_names) for own in each]
    nodes, places = model.tree_, _arrange(model.tree_, max_depth)
    texts = {
        node: (
            _answer(nodes, node, classes) if at.is_tip else _question(nodes, node, feature_names)
        )
        + f"\n{counted(nodes.n_node_samples[node], 'row')}"
        for node, at in places.items()
    }
    room = (sum(p.is_tip for p in places.values()), 1 + max(p.depth for p in places.values()))
    wanted = np.multiply(room, _box_inches(list(texts.values())))
    ax = canvas.axes(ax, (max(wanted[0] + 0.2, 3), wanted[1] + 0.4))
    font_size = FONT_SIZE * min(1, *(np.array(ax.bbox.size) / ax.figure.dpi / wanted / 0.8))

    for node, place in places.items():
        is_cut = place.is_tip and nodes.children_left[node] >= 0
        fill = _fill(nodes, node, classes is not None)
        box: dict[str, Any] = {"boxstyle": "round,pad=0.4", "facecolor": fill}
        box |= {"edgecolor": canvas.GREY, "linewidth": 0.8, "linestyle": "--" if is_cut else "-"}
        style: dict[str, Any] = {"size": font_size, "color": canvas.INK, "bbox": box}
        ax.text(place.across, place.depth, texts[node], ha="center", va="center", **style)
        if not place.is_tip:
            children = places[nodes.children_left[node]], places[nodes.children_right[node]]
            _draw_branches(ax, place, children, font_size)
    ax.set(xlim=(-0.5, room[0] - 0.5), ylim=(room[1] - 0.55, -0.45))
    ax.set_axis_off()
    return ax


def _arrange(nodes: Any, max_depth: int | None) -> dict[int, Place]:
    """Tips stand in a row, one apart, and each other node stands midway above its children."""
    depths, waiting = {}, [(0, 0)]
    tips: dict[int, float] = {}
    while waiting:
        node, depth = waiting.pop()
        depths[node] = depth
        if nodes.children_left[node] < 0 or (max_depth is not None and depth >= max_depth):
            tips[node] = float(len(tips))
        else:
            waiting += [(nodes.children_right[node], depth + 1)]
            waiting += [(nodes.children_left[node], depth + 1)]
        if len(tips) > MOST_TIPS:
            raise ValueError(
                f"Over {MOST_TIPS} leaves would be too small to read. Lower max_depth."
            )
    across = dict(tips)
    for node in reversed([node for node in depths if node not in tips]):
        across[node] = (across[nodes.children_left[node]] + across[nodes.children_right[node]]) / 2
    return {node: Place(across[node], depth, node in tips) for node, depth in depths.items()}


def _box_inches(texts: list[str]) -> tuple[float, float]:
    """The room for the largest box and the gap beside it, across and down."""
    lines = [text.splitlines() for text in texts]
    width = max(cell_len(line) for box in lines for line in box)
    return LETTER_INCHES * (width + 3), LINE_INCHES * (max(map(len, lines)) + 3.5)


def _draw_branches(ax: Axes, parent: Place, children: tuple[Place, Place], size: float) -> None:
    fork = parent.depth + 0.5
    for child, word, side in zip(children, ("yes", "no"), ("left", "right"), strict=True):
        across = [parent.across, parent.across, child.across, child.across]
        ax.plot(across, [parent.depth, fork, fork, child.depth], color=canvas.GREY, linewidth=0.9)
        ax.text(
            child.across, fork - 0.02, word, ha=side, va="bottom", size=0.8 * size, c=canvas.GREY
        )


def _question(nodes: Any, node: int, feature_names: Any) -> str:
    name, threshold = feature_names[nodes.feature[node]], nodes.threshold[node]
    if np.isnan(threshold):
        codes = [*nodes.left_categories(node), *["missing"] * int(nodes.missing_go_to_left[node])]
        return _wrapped(name, f"is {listed(codes, most=4, last='or')}?")
    if np.isinf(threshold):
        return _wrapped(name, "is given?" if threshold > 0 else "is missing?")
    # Four digits would turn "year ≤ 2007.5" into another rule.
    cut = f"{round(threshold, 2):.15g}" if abs(threshold) >= 100 else number(threshold)
    return _wrapped(name, f"≤\N{NO-BREAK SPACE}{cut}?").replace("\N{NO-BREAK SPACE}", " ")


def _answer(nodes: Any, node: int, classes: list[Any] | None) -> str:
    if classes is None:
        return "\n".join(map(number, nodes.value[node, :, 0]))
    outputs = zip(classes, nodes.value[node], strict=True)
    return "\n".join(_wrapped(names[p.argmax()], f"({p.max():.0%})") for names, p in outputs)


def _wrapped(name: Any, rest: str) -> str:
    """A name of up to two lines, and what is said about it."""
    text = f"{canvas.shortened(name, 2 * LINE_LENGTH - 4)} {rest}"
    return "\n".join(map(canvas.literal, textwrap.wrap(text, LINE_LENGTH)))


def _fill(nodes: Any, node: int, has_classes: bool) -> tuple[float, ...]:
    value = nodes.value[node, 0]
    if has_classes:
        lead = value.max() - (np.sort(value)[-2] if len(value) > 1 else 0)
        return canvas.tint(canvas.colour(value.argmax()), 0.45 * lead)
    means = nodes.value[:, 0, 0]
    return canvas.tint(canvas.BLUE, 0.7 * (value[0] - means.min()) / (np.ptp(means) or 1))
