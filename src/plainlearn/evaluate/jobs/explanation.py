"""``explain``: what drives a model, in the user's own column names and units."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from plainlearn.core.arrays import Floats
from plainlearn.evaluate.display import (
    Block,
    Grid,
    Notes,
    Result,
    bar,
    clipped,
    counted,
    listed,
    number,
)
from plainlearn.evaluate.importances import reliance, sample_for, scores_lost
from plainlearn.evaluate.inputs.sources import Source, open_table
from plainlearn.evaluate.jobs.assessment import labelled_rows
from plainlearn.evaluate.jobs.prediction import Watch
from plainlearn.evaluate.metrics import metrics_for
from plainlearn.evaluate.table_model import TableModel, as_supervised
from plainlearn.tables import Table, TableError

MOST_OUTPUTS_SHOWN = 4


class Coefficients(NamedTuple):
    """Each output is its intercept plus ``values[output] @ features``, in the user's units.

    Features come in order of influence.
    """

    meaning: str
    outputs: list[str]
    features: list[str]
    values: Floats
    intercepts: Floats

    def blocks(self, top: int) -> list[Block]:
        """The largest coefficients."""
        outputs, values = self.outputs[:MOST_OUTPUTS_SHOWN], self.values[:MOST_OUTPUTS_SHOWN]
        rows = [
            (name, *column) for name, column in zip(self.features[:top], values.T, strict=False)
        ]
        rows.append(("(intercept)", *self.intercepts[: len(outputs)]))
        is_cut = len(self.features) > top or len(self.outputs) > len(outputs)
        return [
            f"What one unit of each column adds to {self.meaning}"
            f"{' (--json has them all)' if is_cut else ''}:",
            Grid(("", *outputs), rows, "l" + "r" * len(outputs)),
        ]


class Rule(NamedTuple):
    """A condition, nested ``depth`` deep, and the answer for the training rows that meet it.

    The answer is None if the next rules refine it. ``share`` is that of the answered class.
    """

    depth: int
    condition: str
    answer: Any
    share: float | None
    n_rows: int
    is_cut: bool

    def cells(self) -> tuple[str, ...]:
        """The rule as a table row."""
        condition = "|  " * self.depth + self.condition + " ..." * self.is_cut
        if self.answer is None:
            return (condition,)
        if self.share is None:
            return condition, number(self.answer), f"{self.n_rows:,}"
        return condition, f"{clipped(self.answer, 20)} ({self.share:.0%})", f"{self.n_rows:,}"


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    """``importances`` by column, for any model; also ``coefficients`` or ``rules``, if it has them.

    ``measure`` says what an importance is.
    """

    model: str
    target: str | None
    measure: str
    importances: dict[str, float]
    coefficients: Coefficients | None
    rules: list[Rule]
    notes: list[str]
    top: int

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [f"{self.model}, predicting {self.target or 'its target'}."]
        if self.importances:
            largest = max(self.importances.values())
            rows = [
                (
                    name,
                    f"{value:.1%}" if "RMSE" not in self.measure else value,
                    bar(value / largest),
                )
                for name, value in list(self.importances.items())[: self.top]
                if largest > 0
            ]
            if rows and (n_more := len(self.importances) - self.top) > 0:
                rows.append((f"({counted(n_more, 'smaller one')})", "", ""))
            heading = f"{self.measure}:" if rows else "No one column matters by itself."
            blocks += [heading, Grid((), rows, "lrl")]
        blocks += self.coefficients.blocks(self.top) if self.coefficients else []
        if self.rules:
            more = " (... goes on: see --depth)" * any(rule.is_cut for rule in self.rules)
            blocks += [f"Its rules{more}:", self.rules_grid()]
        return [*blocks, Notes(self.notes)]

    def rules_grid(self) -> Grid:
        """The rules as a table."""
        return Grid(("If", "Then", "Rows"), [rule.cells() for rule in self.rules], "llr")


def explain(
    model: Any,
    source: Source = None,
    target: str | None = None,
    *,
    top: int = 10,
    depth: int = 3,
    **reading: Any,
) -> Explanation:
    """Say which columns a model relies on, and show its coefficients or rules.

    A column's importance is found by shuffling it. With labelled rows in ``source`` it is the
    score that is lost; otherwise it is how far the predictions move. Columns that say the same
    thing share their importance, and none of this shows what causes what.

    ``top`` is how many columns are printed, and ``depth`` how many levels of a tree.

    Examples
    --------
    >>> import polars as pl
    >>> from plainlearn.evaluate import fit_table
    >>> rooms = pl.DataFrame({"area": [31.5, 52.0, 40.5, 75.0], "rent": [630, 1040, 810, 1500]})
    >>> model = fit_table(rooms, "rent", "linear").model
    >>> explain(model).coefficients.values.round(6)
    array([[20.]])
    """
    model = as_supervised(model)
    if model.encoder_ is None:
        raise ValueError("Only a model that starts with a TableEncoder knows its columns.")
    measure = "Each column's share in moving the predictions"
    importances, notes = getattr(model, "importances_", {}), []
    if source is not None:
        reading = model.reading_options(reading, needs_target=True)
        table, watch = open_table(source, **reading), Watch()
        watch.see(model, table)
        notes = watch.review.messages()
        try:
            measure, importances = _scores_lost(model, table, target)
        except TableError:  # the table has no answers
            if target is not None:
                raise
            sample = table.frame[sample_for(model, table.frame.height)]
            importances = reliance(model, model.encode(sample))
    coefficients, rules = _coefficients(model), _rules(model, depth)
    if not (importances or coefficients or rules):
        raise ValueError("This model has no coefficients or rules. Give a FILE to try it on.")
    name = type(model.model_).__name__
    return Explanation(name, model.target, measure, importances, coefficients, rules, notes, top)


def _scores_lost(
    model: TableModel, table: Table, target: str | None
) -> tuple[str, dict[str, float]]:
    if not (target or model.target):
        raise TableError("The target has no name.")
    labelled = labelled_rows(model, table, target)
    sample = sample_for(model, len(labelled.rows))
    Z, actual = model.encode(table.frame[labelled.rows[sample]]), labelled.actual[sample]
    metric = metrics_for("classification" if is_classifier(model) else "regression", 0)[0]
    effects = scores_lost(model, Z, actual, metric)
    change = "lost in" if metric.best else "added to"
    return f"What is {change} {metric.title} when a column is shuffled", effects


def _coefficients(model: TableModel) -> Coefficients | None:
    """Undo the scaling of the features and the target."""
    inner, encoder = model.model_, model.encoder_
    if not hasattr(inner, "coef_") or (hasattr(inner, "support_") and len(inner.classes_) > 2):
        return None  # SVC's coefficients are for pairs of classes
    scaled = np.atleast_2d(inner.coef_) * model.target_scale_
    values = scaled / encoder.scale_
    intercepts = inner.intercept_ * model.target_scale_ + model.target_offset_
    intercepts = intercepts - values @ encoder.offset_
    order = np.argsort(-np.abs(scaled).max(axis=0), kind="stable")

    meaning, outputs = "the prediction", [model.target or "target"] * len(values)
    if is_classifier(model):
        outputs = [str(label) for label in model.classes_[-len(values) :]]
        is_log_odds = len(values) == 1 and hasattr(inner, "predict_proba")
        meaning = "the log-odds of the class" if is_log_odds else "the score of each class"
    features = encoder.get_feature_names_out()[order].tolist()
    return Coefficients(meaning, outputs, features, values[:, order], intercepts)


def _rules(model: TableModel, depth: int) -> list[Rule]:
    """The top of a tree, as nested conditions."""
    if not hasattr(model.model_, "tree_"):
        return []
    tree, rules = model.model_.tree_, []
    waiting = [(0, "always", 0)]
    while waiting:
        node, condition, level = waiting.pop()
        has_branches = bool(tree.children_left[node] >= 0)
        is_refined = has_branches and level < depth
        if is_refined:
            yes, no = _conditions(model, node)
            waiting.append((tree.children_right[node], no, level + 1))
            waiting.append((tree.children_left[node], yes, level + 1))
        answer, share = (None, None) if is_refined else _answer(model, node)
        n_rows, is_cut = int(tree.n_node_samples[node]), has_branches and not is_refined
        rules.append(Rule(max(level - 1, 0), condition, answer, share, n_rows, is_cut))
    return rules[1:] or rules  # the root has no condition


def _conditions(model: TableModel, node: int) -> tuple[str, str]:
    """What holds for the rows that go left, and for those that go right."""
    tree, encoder = model.model_.tree_, model.encoder_
    feature, threshold = tree.feature[node], tree.threshold[node]
    name, levels = encoder.get_feature_names_out()[feature], encoder.feature_levels_[feature]
    if np.isinf(threshold):
        given, blank = f"{name} is given", f"{name} is blank"
        return (given, blank) if threshold > 0 else (blank, given)
    if np.isnan(threshold):
        codes = tree.left_categories(node)
        left = listed((levels[code] if levels else code for code in codes), most=8, last="or")
        right = levels[1 - codes[0]] if len(levels or ()) == 2 == len(codes) + 1 else ""
        sides = [f"{name} is {left}", f"{name} is {right or 'anything else'}"]
    else:
        value = threshold * encoder.scale_[feature] + encoder.offset_[feature]
        shown = f"{value:.7g}" if abs(value) < 1e5 else f"{value:.12g}"
        sides = [f"{name} <= {shown}", f"{name} > {shown}"]
    source = encoder.feature_sources_[feature]
    if any(column.missing for column in encoder.plan_ if column.name == source):
        sides[0 if tree.missing_go_to_left[node] else 1] += " or blank"
    return sides[0], sides[1]


def _answer(model: TableModel, node: int) -> tuple[Any, float | None]:
    value = model.model_.tree_.value[node, 0]
    if is_classifier(model):
        return model.classes_[value.argmax()], value.max()
    return value[0] * model.target_scale_ + model.target_offset_, None
