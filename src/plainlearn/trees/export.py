"""A tree's rules as text, and as scikit-learn draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from plainlearn.trees.growing.records import LEAF
from plainlearn.trees.structure import Tree


def export_text(
    decision_tree: Any,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The rules of a fitted decision tree, one line for each branch and leaf.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier or DecisionTreeRegressor
    feature_names, class_names : lists of str, optional
        By default, the names that the tree was fitted with, or ``feature_0`` and so on.
    max_depth : int or None, default 10
        Deeper branches are summed up in one line.
    spacing : int, default 3
        The indent of each level.
    decimals : int, default 2
    show_weights : bool, default False
        Show the weight of each class in a classifier's leaves.

    Examples
    --------
    >>> from plainlearn import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(categorical_features=[0])
    >>> print(export_text(tree.fit([[0], [1], [2], [3], [4]], [5, 9, 5, 9, 9])))
    |--- feature_0 in {0, 2}
    |   |--- value: [5.00]
    |--- feature_0 not in {0, 2}
    |   |--- value: [9.00]
    """
    tree = _tree_of(decision_tree)
    if spacing < 1 or decimals < 0 or (max_depth or 0) < 0:
        raise ValueError("spacing must be 1 or more, and decimals and max_depth 0 or more.")
    numbered = [f"feature_{index}" for index in range(tree.n_features)]
    fitted_names = getattr(decision_tree, "feature_names_in_", numbered)
    features = _names("feature_names", feature_names, fitted_names)
    classes = None
    if is_classifier(decision_tree):
        classes = [_names("class_names", class_names, own) for own in decision_tree._class_lists()]

    lines, depths = [], tree.compute_node_depths()
    waiting: list[tuple[int, int | str]] = [(0, 0)]  # at some depth: a node, or a finished line
    while waiting:
        depth, node = waiting.pop()
        if isinstance(node, str):
            text = node
        elif tree.children_left[node] == LEAF:
            text = _answer(tree, node, classes, decimals, show_weights)
        elif max_depth is not None and depth > max_depth:
            text = f"truncated branch of depth {depths[_branch(tree, node)].max() - depth}"
        else:
            yes, no = _conditions(tree, node, features[tree.feature[node]], decimals)
            waiting += [(depth + 1, int(tree.children_right[node])), (depth, no)]
            waiting.append((depth + 1, int(tree.children_left[node])))
            text = yes
        lines.append(("|" + " " * spacing) * depth + "|" + "-" * spacing + f" {text}\n")
    return "".join(lines)


def plot_tree(decision_tree: Any, **options: Any) -> list[Any]:
    """``sklearn.tree.plot_tree``, with all its options, for a plainlearn tree.

    scikit-learn's function turns away any class but its own. It cannot show splits on
    categories; ``plainlearn.plot.tree`` can.
    """
    return _draw("plot_tree", decision_tree, **options)


def export_graphviz(decision_tree: Any, out_file: Any = None, **options: Any) -> str | None:
    """``sklearn.tree.export_graphviz``, with all its options: the tree in the DOT language.

    Examples
    --------
    >>> from plainlearn import DecisionTreeClassifier
    >>> "x[0] <= 1.5" in export_graphviz(DecisionTreeClassifier().fit([[1], [2]], [0, 1]))
    True
    """
    return _draw("export_graphviz", decision_tree, out_file=out_file, **options)


def _draw(function: str, decision_tree: Any, **options: Any) -> Any:
    from sklearn import tree as drawing  # noqa: TID251 (it only draws)

    if np.isnan(_tree_of(decision_tree).threshold).any():
        raise ValueError(
            f"{function} cannot show splits on categories. Use plainlearn.plot.tree or export_text."
        )
    with config_context(skip_parameter_validation=True):
        return getattr(drawing, function)(decision_tree, **options)


def _tree_of(decision_tree: Any) -> Tree:
    check_is_fitted(decision_tree)
    tree = getattr(decision_tree, "tree_", None)
    if not isinstance(tree, Tree):
        raise TypeError("Give one plainlearn decision tree, such as forest.estimators_[0].")
    return tree


def _names(parameter: str, given: Any, default: Any) -> list[str]:
    if given is not None and len(given) != len(default):
        raise ValueError(f"{parameter} must contain {len(default)} elements, got {len(given)}")
    return [str(name) for name in (default if given is None else given)]


def _conditions(tree: Tree, node: int, name: str, decimals: int) -> tuple[str, str]:
    """What holds for the rows that go left, and for those that go right."""
    threshold = tree.threshold[node]
    if np.isnan(threshold):
        codes = [*tree.left_categories(node), *["missing"] * int(tree.missing_go_to_left[node])]
        listed = "{" + ", ".join(map(str, codes)) + "}"
        return f"{name} in {listed}", f"{name} not in {listed}"
    if np.isinf(threshold):
        present, missing = f"{name} is not missing", f"{name} is missing"
        return (present, missing) if threshold > 0 else (missing, present)
    return f"{name} <= {threshold:.{decimals}f}", f"{name} >  {threshold:.{decimals}f}"


def _answer(
    tree: Tree, node: int, classes: list[list[str]] | None, decimals: int, show_weights: bool
) -> str:
    def listed(numbers: Any) -> str:
        return "[" + ", ".join(f"{number:.{decimals}f}" for number in numbers) + "]"

    if classes is None:
        return f"value: {listed(tree.value[node, :, 0])}"
    weight, outputs = (
        tree.weighted_n_node_samples[node],
        [*zip(classes, tree.value[node], strict=True)],
    )
    weights = ", ".join(listed(shares[: len(names)] * weight) for names, shares in outputs)
    winners = ", ".join(names[shares.argmax()] for names, shares in outputs)
    return f"weights: {weights} " * bool(show_weights) + f"class: {winners}"


def _branch(tree: Tree, node: int) -> slice:
    """A node and all that are under it, which follow it up to its rightmost leaf."""
    last = node
    while tree.children_right[last] != LEAF:
        last = tree.children_right[last]
    return slice(node, last + 1)
