"""What the page says, section by section, as paragraphs, tables and pictures."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plainlearn import plot
from plainlearn.evaluate import Comparison, explain
from plainlearn.evaluate.contest.ranking import ranking_grid
from plainlearn.evaluate.diagnostics.mistakes import rank_errors
from plainlearn.evaluate.display import Block, Grid, Notes, counted, listed, number, percent
from plainlearn.evaluate.jobs.assessment import confusion_of
from plainlearn.evaluate.metrics import metric_named
from plainlearn.report import evidence
from plainlearn.report.pictures import Picture, picture

MOST_LINES = 12
MOST_PLANNED_COLUMNS = 300
N_WORST = 10
COLUMNS_BESIDE_ERRORS = 6

VERDICTS = {
    "high bias": "High bias: the model cannot fit even the rows that it learns from.",
    "high variance": "High variance: the model does much better on rows that it has seen.",
    "neither": "Neither high bias nor high variance: the model suits the table.",
}


class Beside(NamedTuple):
    """A picture, and what goes next to it on a wide screen."""

    picture: Picture
    parts: list[Any]


class Advice(NamedTuple):
    """A verdict, and the steps that follow from it."""

    verdict: str
    steps: list[str]


Part = Block | Beside | Advice


def summary(comparison: Comparison) -> str:
    """The opening paragraph."""
    aim, rows = comparison.problem.target.describe(), counted(comparison.n_rows, "row")
    return f"The target is {aim}, in {rows}. Every score is from rows that the model had not seen."


def headline_figures(comparison: Comparison) -> list[tuple[str, str]]:
    """The winner, its score, and the score to beat."""
    metric = metric_named(comparison.metric)
    standings = {standing.model: standing for standing in comparison.ranking}
    winner, baseline = standings[comparison.winner], standings["baseline"]
    return [
        ("Winner", winner.model),
        (f"Its {metric.title}", f"{metric.show(winner.score)} ± {metric.show(winner.spread)}"),
        ("Ignoring every column", metric.show(baseline.score)),
    ]


def all_sections(comparison: Comparison) -> dict[str, list[Part]]:
    """The parts of each section, by its heading."""
    has_classes = comparison.problem.has_classes
    columns = comparison.problem.features.columns
    drivers: list[Part] = ["Nothing: the baseline ignores every column."]
    if comparison.winner != "baseline":
        importances = evidence.held_out_importances(comparison)
        drivers, columns = _drivers(comparison, importances), importances.columns
    mistakes: Callable[[Comparison], list[Part]] = _confusion if has_classes else _residuals
    return {
        "Warnings": [Notes(comparison.notes) if comparison.notes else "None."],
        "Ranking": _ranking(comparison),
        "Confusion matrix" if has_classes else "Residuals": mistakes(comparison),
        "Learning curve": _learning(comparison),
        "What drives the model": drivers,
        "Worst errors": _worst_errors(comparison, columns[:COLUMNS_BESIDE_ERRORS]),
        "Column plan": _column_plan(comparison),
    }


def _ranking(comparison: Comparison) -> list[Part]:
    title, height = metric_named(comparison.metric).title, 1.4 + 0.27 * len(comparison.ranking)
    chart = picture(f"The {title} of each model", max(height, 2.4), plot.ranking, comparison)
    skipped = [f"{name} ({reason})" for name, reason in comparison.skipped.items()]
    grid = ranking_grid(comparison.ranking, comparison.winner)
    rows = [(marked[0], marked[2:], *cells) for marked, *cells in grid.rows]
    grid = Grid(("", "Model", *grid.headings[1:]), rows, "l" + grid.align, grid.stressed_row)
    return [
        f"{comparison.verdict()} Models are ranked by {comparison.basis()}. "
        "The spread is the standard deviation between folds, and * marks the winner.",
        Beside(chart, [grid]),
        *([f"Not tried: {listed(skipped, most=len(skipped))}."] if skipped else []),
    ]


def _out_of_fold(comparison: Comparison) -> str:
    rows = counted(len(comparison.held_out.rows), "row")
    return f"What {comparison.winner} predicted for {rows}, each held out from its training."


def _confusion(comparison: Comparison) -> list[Part]:
    actual, predicted = comparison.held_out.actual, comparison.held_out.predicted
    labels, counts, recall, precision = confusion_of(actual, predicted)
    shown = np.sort(np.argsort(recall, kind="stable")[:MOST_LINES])
    rows = [
        (str(labels[i]), f"{counts[i].sum():,}", percent(recall[i]), percent(precision[i]))
        for i in shown
    ]
    beside: list[Block] = [
        Grid(("Class", "Rows", "Recall", "Precision"), rows, "lrrr"),
        "Recall is the share of a class that was found. Precision is how often that answer was "
        "right. A cell's shade is its share of the actual class.",
    ]
    if len(shown) < len(labels):
        beside.insert(0, f"The {len(shown)} of {len(labels):,} classes that are missed most:")
    height = min(3.2 + 0.2 * len(labels), 5.2)
    chart = picture("Confusion matrix", height, plot.confusion_matrix, actual, predicted)
    return [_out_of_fold(comparison), Beside(chart, beside)]


def _residuals(comparison: Comparison) -> list[Part]:
    actual, predicted = comparison.held_out.actual, comparison.held_out.predicted
    misses = np.abs(actual - predicted)
    rows = [(f"{share}%", np.percentile(misses, share)) for share in (50, 80, 95, 100)]
    beside = [
        Grid(("Share of predictions", "Off by at most"), rows, "lr"),
        f"The mean residual, actual minus predicted, is {number(np.mean(actual - predicted))}. "
        "A level, even band is good. A curve means that the model misses a pattern; a fan, that "
        "some predictions are less sure than others.",
    ]
    chart = picture("Residuals against predictions", 3.6, plot.residuals, actual, predicted)
    return [_out_of_fold(comparison), Beside(chart, beside)]


def _learning(comparison: Comparison) -> list[Part]:
    """The winner's curve; or, if nothing beat the baseline, that of the best real model."""
    scored = [standing.model for standing in comparison.ranking if not standing.error]
    name = next((one for one in [comparison.winner, *scored] if one != "baseline"), None)
    if name is None:
        return ["There is none: the baseline does not learn from the columns."]
    try:
        found = evidence.learning_diagnosis(comparison, name)
    except ValueError as error:
        return [f"There is none, because a fit that it needs failed: {error}"]
    show: Callable[[float], str] = percent if comparison.problem.has_classes else number
    most = found.learning_curve.values[-1]
    figures = (
        f"After {counted(most, 'training row')}, the {found.measure} is "
        f"{show(found.training_error)} on those rows and {show(found.validation_error)} on unseen "
        f"ones. Ignoring every column gives {show(found.baseline_error)}. The goal, "
        f"{show(found.goal)}, is an error that should be within reach."
    )
    opening = f"How {name} does as it is given more rows."
    if 2 * most < comparison.n_rows:
        opening += f" The verdict holds for {most:,} rows; all {comparison.n_rows:,} may do better."
    if comparison.contest.tune and name == comparison.winner:
        opening += " Here and in the next section, its settings are those tuned on the whole table."
    chart = picture(f"Learning curve of {name}", 3.6, plot.learning_curve, found)
    return [opening, Beside(chart, [Advice(VERDICTS[found.verdict], found.advice), figures])]


def _drivers(comparison: Comparison, importances: evidence.Importances) -> list[Part]:
    metric, names = importances.metric, importances.columns[:MOST_LINES]
    scale, label = (100, "points of {} lost") if metric.best else (1, "{} added")
    losses, spreads = (scale * v[:MOST_LINES] for v in (importances.losses, importances.spreads))
    options = {"spreads": spreads, "label": label.format(metric.title)}
    description = f"Importance of {listed(names, most=MOST_LINES)}"
    chart = picture(description, 1.1 + 0.3 * len(names), plot.bars, names, losses, **options)
    n_columns = len(importances.columns)
    opening = (
        f"How much worse {comparison.winner} does on unseen rows when one column is shuffled"
        f"{f', for the top {len(names)} of {n_columns:,}' if n_columns > len(names) else ''}. "
        "Whiskers show the spread between folds."
    )
    caution = (
        "Columns that say the same thing share their importance. This shows what the model relies "
        "on, not what causes what."
    )
    formula = _formula(comparison) if importances.has_formula else []
    return [opening, Beside(chart, [*formula, caution])]


def _formula(comparison: Comparison) -> list[Block]:
    """The coefficients or rules of the winner, as fitted on the whole table."""
    found = explain(comparison.model)
    if found.coefficients is None:
        return ["Its first rules, fitted on all rows:", found.rules_grid()] if found.rules else []
    meaning, outputs, features, *_ = found.coefficients
    grid: Any = found.coefficients.blocks(MOST_LINES)[-1]
    is_cut = len(features) > MOST_LINES or len(outputs) >= len(grid.headings)
    rest = " (plainlearn explain --json has them all)" if is_cut else ""
    return [f"Fitted on all rows, one unit of each column adds this to {meaning}{rest}:", grid]


def _worst_errors(comparison: Comparison, columns: list[str]) -> list[Part]:
    problem, (tested, actual, predicted, margins) = comparison.problem, comparison.held_out
    worst = rank_errors(actual, predicted, N_WORST, margins)
    if not worst.n_wrong:
        return [f"There were no errors in {counted(worst.n_rows, 'row')}."]
    rows = []
    for at, size in zip(worst.rows, worst.sizes, strict=True):
        own = int(np.searchsorted(problem.rows, tested[at]))
        cells = [_as_written(problem.features.get_column(name)[own]) for name in columns]
        answers = [str(predicted[at])] if problem.has_classes else [predicted[at], size]
        truth = str(actual[at]) if problem.has_classes else _as_written(actual[at], ",")
        rows.append((f"{problem.places[tested[at]] + 1:,}", truth, *answers, *cells))
    sides = "".join("r" if problem.features.schema[name].is_numeric() else "l" for name in columns)
    headings, align, opening = ["Row", "Actual", "Predicted"], "rll", "The surest come first."
    if problem.has_classes:
        opening = f"Wrong in {worst.n_wrong:,} of {counted(worst.n_rows, 'row')}. {opening}"
    else:
        headings, align, opening = [*headings, "Residual"], "rrrr", "The largest come first."
    return [
        f"{opening} Look for mistakes in the table, and for what these rows have in common. "
        "Rows count from 1, below the header.",
        Grid([*headings, *columns], rows, align + sides),
    ]


def _as_written(value: Any, thousands: str = "") -> str:
    """A cell with enough digits to be found in the table."""
    if isinstance(value, float):
        return f"{value:{thousands}.{7 if abs(value) < 1e5 else 10}g}"
    return "" if value is None else str(value)


def _column_plan(comparison: Comparison) -> list[Part]:
    plan = sorted(comparison.columns, key=lambda column: column.n_features > 0)
    rows = [(column.name, column.use, column.reason) for column in plan[:MOST_PLANNED_COLUMNS]]
    n_more = len(plan) - len(rows)
    return [
        Grid(("Column", "Used as", "Details"), rows, "lll"),
        *([f"And {n_more:,} more: plainlearn inspect lists them all."] if n_more else []),
    ]
