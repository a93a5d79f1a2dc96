"""``compare``: cross-validate every model that suits a table, and rank them honestly."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.core.spread import is_on_cluster, spread
from plainlearn.evaluate.contest.folds import Fold, make_folds
from plainlearn.evaluate.contest.leaks import giveaway_notes, shuffling_notes
from plainlearn.evaluate.contest.luck import could_be_luck
from plainlearn.evaluate.contest.ranking import Standing, rank, ranking_grid, stand
from plainlearn.evaluate.contest.trials import Contest, Tuner, pooled, run_fold
from plainlearn.evaluate.display import DATA, Block, Notes, Progress, Result, counted, listed
from plainlearn.evaluate.inputs.columns import Names, plan_grid
from plainlearn.evaluate.inputs.problems import SAMPLE_TARGET, Problem, pose_problem, sample_table
from plainlearn.evaluate.inputs.sources import Source, open_table
from plainlearn.evaluate.jobs.fitting import FittedTable, fit_problem
from plainlearn.evaluate.metrics import metric_named, metrics_for
from plainlearn.evaluate.registry import REGISTRY, Entry, Traits, entry_named
from plainlearn.evaluate.table_model import TableModel
from plainlearn.features.encoder import ColumnPlan

SKEW = 4  # classes are skewed when the largest is this many times a smaller one


class HeldOut(NamedTuple):
    """The winner's answers for rows that it had not seen. ``rows`` are places in the table."""

    rows: Ints
    actual: Array
    predicted: Array
    margins: Floats | None  # for classes: by how much the answer outscored the actual class


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """The result of ``compare``.

    Attributes
    ----------
    winner : str
        The simplest of the models that tie for first place.
    model : TableModel
        The winner, fitted on the whole table when first asked for. ``fitted`` has its details.
    ranking : list of Standing
        Best first, by ``metric``.
    columns : list of ColumnPlan
        How each column was used.
    notes : list of str
        Warnings, and what was left out or sampled.
    skipped : dict
        The models that do not suit this table, with the reason.
    held_out : HeldOut
        The winner's out-of-fold predictions.
    problem, folds : the rows that were used, and how they were split
    """

    target: str
    task: str
    classes: Array
    n_rows: int
    metric: str
    validation: str
    columns: list[ColumnPlan]
    notes: list[str]
    ranking: list[Standing]
    skipped: dict[str, str]
    winner: str
    held_out: HeldOut = field(metadata=DATA)
    problem: Problem = field(metadata=DATA)
    folds: list[Fold] = field(metadata=DATA)
    contest: Contest = field(metadata=DATA)

    @cached_property
    def fitted(self) -> FittedTable:
        """The winner's fit on the whole table, and tuned on it if tuning was asked for."""
        entry, problem, contest = entry_named(self.winner), self.problem, self.contest
        settings = Tuner(problem, contest).best_settings(entry) if contest.tune else {}
        if entry.is_slow and len(problem.y) > (limit := 4 * contest.row_limit(entry, problem)):
            problem = problem.take(
                problem.shuffled(np.arange(len(problem.y)), contest.seed)[:limit]
            )
        return fit_problem(problem, entry, settings, contest.seed)

    @property
    def model(self) -> TableModel:
        """The fitted winner."""
        return self.fitted.model

    def verdict(self) -> str:
        """Which model won, and whether that means much."""
        tied = [standing.model for standing in self.ranking if standing.is_tied]
        if self.winner == "baseline":
            is_led = self.ranking[0].model != "baseline"
            return "No model clearly beats the baseline, which ignores every column." + is_led * (
                f" With {counted(self.n_rows, 'row')}, a lead like {self.ranking[0].model}'s "
                "can be luck."
            )
        if len(tied) == 1:
            return f"The winner is {self.winner}."
        return (
            f"{len(tied)} models tie (=) within the spread between folds. "
            f"The simplest wins: {self.winner}."
        )

    def basis(self) -> str:
        """What the models are ranked by, in a phrase."""
        metric, tuned = metric_named(self.metric), ", tuned inside each" * self.contest.tune
        direction = "" if metric.best else " (lower is better)"
        return f"{metric.title}{direction} on {self.validation}{tuned}"

    def blocks(self) -> list[Block]:
        return [
            f"Predicting {self.problem.target.describe()}, from {counted(self.n_rows, 'row')}.",
            plan_grid(self.columns),
            f"Ranked by {self.basis()}:",
            ranking_grid(self.ranking, self.winner),
            self.verdict(),
            Notes(self.notes),
        ]


def compare(
    source: Source = None,
    target: str | None = None,
    *,
    task: str | None = None,
    drop: Names = (),
    keep: Names = (),
    group: str | None = None,
    time: str | None = None,
    models: Names = (),
    metric: str | None = None,
    folds: int = 5,
    tune: bool = False,
    all_rows: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Any,
) -> Comparison:
    """Cross-validate a do-nothing baseline and every model that suits a table, and rank them.

    Inside ``with joblib.parallel_config(backend="dask")``, the folds run on the Dask cluster, with
    the same result.

    Parameters
    ----------
    source : path or frame, optional
        Without it, a small table of wines is used. ``reading`` takes ``read_table``'s options.
    target : str
        The column to predict: its name, its position from 1, or "last".
    task : "classification" or "regression", optional
        By default, text and up to ten different whole numbers are classes.
    drop, keep : lists of columns
        Columns to leave out, and columns to use even if they look like identifiers.
    group : str, optional
        Rows that share this column's value, such as one patient's visits, stay in one fold.
    time : str, optional
        Each fold learns from the earlier rows by this column, and is tested on later ones.
    models : list of str
        The models to try, by the names that ``list_models`` shows. By default, all that suit.
    metric : str, optional
        "balanced_accuracy" (the default for classes), "accuracy", "auc" or "f1"; "rmse" (the
        default for amounts), "mae" or "r2".
    folds : int
    tune : bool
        Search each model's small grid inside every fold, so that the search sees no test rows.
    all_rows : bool
        Never train on a sample, however long it takes.
    seed : int
    progress : function of (what is starting, the share done), optional

    Examples
    --------
    >>> result = compare(models=["logistic", "tree"])
    >>> result.winner, result.ranking[-1].model
    ('logistic', 'baseline')
    """
    if source is None:
        source, target = sample_table(), target or SAMPLE_TARGET
    roles = {"task": task, "group": group, "time": time}
    problem = pose_problem(open_table(source, **reading), target, drop=drop, keep=keep, **roles)
    metrics = metrics_for(problem.target.task, len(problem.target.classes), metric)
    entries, skipped = _choose_entries(problem, models)
    contest = Contest(entries, metrics[0], tune, all_rows, seed)
    split = make_folds(problem, folds, seed)

    by_model = _run_folds(problem, contest, split.folds, progress)
    standings, most_rows = [], max(len(fold.train) for fold in split.folds)
    for entry in entries:
        limit = contest.row_limit(entry, problem)
        sampled_rows = limit if limit < most_rows else None
        standings.append(stand(entry.name, by_model[entry.name], metrics, sampled_rows))
    tested = np.concatenate([fold.test for fold in split.folds])

    def is_lucky(model: str) -> bool:
        return could_be_luck(metrics[0], pooled(by_model[model]), split.units[tested])

    ranking, winner = rank(standings, metrics[0], problem.y[tested], is_lucky)
    leaks = giveaway_notes(problem) + shuffling_notes(problem)

    return Comparison(
        target=problem.target.name,
        task=problem.target.task,
        classes=problem.target.classes,
        n_rows=len(problem.y),
        metric=metrics[0].name,
        validation=split.description,
        columns=problem.plan,
        notes=leaks + problem.notes + split.notes + _notes(ranking, winner),
        ranking=ranking,
        skipped=skipped,
        winner=winner,
        held_out=_held_out(problem, split.folds, by_model[winner]),
        problem=problem,
        folds=split.folds,
        contest=contest,
    )


def _choose_entries(problem: Problem, models: Names) -> tuple[list[Entry], dict[str, str]]:
    task = problem.target.task
    able = [entry for entry in REGISTRY if entry.class_name(task)]
    if models:
        names = models.split(",") if isinstance(models, str) else models
        wanted = {"baseline", *(entry_named(name, task).name for name in names)}
        return [entry for entry in able if entry.name in wanted], {}
    sizes = np.bincount(problem.y) if problem.has_classes else np.array([0])
    sizes = sizes[sizes >= min(5, sizes.max())]  # a stray label or two is not a skew
    n_words = sum(column.n_features for column in problem.plan if column.use == "text")
    traits = Traits(
        is_skewed=bool(sizes.max() > SKEW * sizes.min()),
        is_mostly_words=2 * n_words > sum(column.n_features for column in problem.plan),
        is_only_counts=all(c.use in ("text", "category") for c in problem.plan if c.n_features),
    )
    reasons = {entry.name: entry.objection(traits) for entry in able}
    skipped = {name: reason for name, reason in reasons.items() if reason}
    return [entry for entry in able if entry.name not in skipped], skipped


def _run_folds(
    problem: Problem, contest: Contest, folds: list[Fold], progress: Progress | None
) -> dict[str, list[Any]]:
    """Each model's outcomes, fold by fold."""
    n_models, started = len(contest.entries), count()

    def announce(model: str) -> None:
        step = next(started)
        if progress:
            fold = f"fold {step // n_models + 1} of {len(folds)}"
            progress(f"{model}, {fold}", step / (n_models * len(folds)))

    # Another process could not call back, so its folds are announced as they come in.
    is_local = not is_on_cluster()
    job = partial(run_fold, problem, contest, announce=announce if is_local else None)
    by_fold = []
    for outcomes in map(job, folds) if is_local else spread(job, folds):
        by_fold.append(outcomes)
        if progress and not is_local:
            progress(f"fold {len(by_fold)} of {len(folds)} done", len(by_fold) / len(folds))
    return {entry.name: [fold[i] for fold in by_fold] for i, entry in enumerate(contest.entries)}


def _held_out(problem: Problem, folds: list[Fold], trials: list[Any]) -> HeldOut:
    rows = problem.rows[np.concatenate([fold.test for fold in folds])]
    order, answers = np.argsort(rows), pooled(trials)
    margins = np.concatenate([trial.margins for trial in trials])[order]
    actual, predicted = (problem.labels(values[order]) for values in answers[:2])
    return HeldOut(rows[order], actual, predicted, margins if problem.has_classes else None)


def _notes(ranking: list[Standing], winner: str) -> list[str]:
    notes = []
    by_size: dict[int, list[str]] = {}
    for standing in ranking:
        if standing.error:
            notes.append(f"{standing.model} failed {standing.error}")
        if standing.model == winner:
            notes += [f"{winner}: {warning}" for warning in standing.warnings]
        if standing.sampled_rows and standing.model != "baseline":
            by_size.setdefault(standing.sampled_rows, []).append(standing.model)
    if by_size:
        samples = [
            f"{size:,} rows for {listed(by_size[size], most=20)}" for size in sorted(by_size)
        ]
        notes.append(
            f"To save time, models learned from samples: {'; '.join(samples)}. "
            "--all-rows turns that off."
        )
    if entry_named(winner).settings.get("class_weight"):
        notes.append(
            f"{winner} finds rare classes by treating all classes as equally common, and so do its "
            "probabilities. To rank by plain hits, use --metric accuracy."
        )
    return notes
