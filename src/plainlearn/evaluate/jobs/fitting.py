"""``fit_table``: train one named model on all the rows of a table."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from plainlearn.core.spread import is_on_cluster
from plainlearn.evaluate.contest.leaks import giveaway_notes
from plainlearn.evaluate.contest.trials import assemble
from plainlearn.evaluate.display import (
    DATA,
    Block,
    Notes,
    Progress,
    Result,
    counted,
    listed,
    messages,
)
from plainlearn.evaluate.importances import affordable_rows, reliance
from plainlearn.evaluate.inputs.columns import Names, plan_grid
from plainlearn.evaluate.inputs.problems import Problem, pose_problem
from plainlearn.evaluate.inputs.sources import Source, open_table
from plainlearn.evaluate.inputs.streaming import Stream, rereadable
from plainlearn.evaluate.registry import REGISTRY, Entry, entry_named
from plainlearn.evaluate.table_model import TableModel
from plainlearn.features.encoder import ColumnPlan

ROWS_FOR_IMPORTANCES = 300


@dataclass(frozen=True, repr=False)
class FittedTable(Result):
    """The fitted ``model``, and an account of what went into it."""

    name: str
    settings: dict[str, Any]
    target: str
    task: str
    n_rows: int
    columns: list[ColumnPlan]
    notes: list[str]
    model: TableModel = field(metadata=DATA)
    aim: str = field(metadata=DATA)

    def title(self) -> str:
        """The model's name, with any settings that are not its defaults."""
        settings = ", ".join(f"{key}={value!r}" for key, value in self.settings.items())
        return f"{self.name} ({settings})" if settings else self.name

    def blocks(self) -> list[Block]:
        aim = f" to predict {self.aim}" if self.target else ""
        return [
            f"Fitted {self.title()} on {counted(self.n_rows, 'row')}{aim}.",
            plan_grid(self.columns),
            Notes(self.notes),
        ]


def fit_table(
    source: Source,
    target: str | None,
    model: str,
    settings: Mapping[str, Any] | None = None,
    *,
    task: str | None = None,
    drop: Names = (),
    keep: Names = (),
    seed: int = 0,
    stream: bool = False,
    progress: Progress | None = None,
    **reading: Any,
) -> FittedTable:
    """Fit one of the models of ``list_models``, with ``settings`` in place of its defaults.

    With ``stream``, a file or a folder of Parquet files is read in batches, so that it need not
    fit in memory; that suits the models which only sum over rows. The other parameters are those
    of ``compare``. The result's ``model`` is ready for ``save``.

    Inside ``with joblib.parallel_config(backend="dask")``, a forest's trees or a stream's batches
    are shared out over the Dask cluster.

    Examples
    --------
    >>> import polars as pl
    >>> rooms = pl.DataFrame({"area": [31.5, 52.0, 40.5, 75.0], "rent": [630, 1040, 810, 1500]})
    >>> model = fit_table(rooms, "rent", "linear").model
    >>> model.predict(pl.DataFrame({"area": [60.0]})).round()
    array([1200.])
    """
    entry, settings, rows = entry_named(model), dict(settings or {}), None
    if task and entry.unsupervised:
        raise ValueError(f"{entry.name} has no target, so it takes no --task.")
    if stream:
        _require_fit_in_chunks(entry, settings)
    pose: Callable[..., Problem]
    if stream or entry.unsupervised:
        whole = None if stream else open_table(source, **reading)
        read = rereadable(source, reading) if whole is None else lambda: iter([whole])
        rows = Stream(read, target, not entry.unsupervised, drop, keep, progress or _ignore)
        pose = rows.pose
    else:
        pose = partial(pose_problem, open_table(source, **reading), target, drop=drop, keep=keep)
    problem = _pose_for(model, pose, task)
    fitted = fit_problem(problem, entry_named(model, problem.target.task), settings, seed, rows)
    notes = giveaway_notes(problem) + problem.notes + fitted.notes
    if is_on_cluster() and rows is None and not entry.name.endswith("forest"):
        notes.append("The cluster was not used: only forests and --stream can share out a fit.")
    return replace(fitted, notes=notes)


def _ignore(doing: str, share: float | None) -> None:
    pass


def _require_fit_in_chunks(entry: Entry, settings: dict[str, Any]) -> None:
    """Refuse now, rather than after reading a huge file."""
    able = [one.name for one in REGISTRY if one.build(one.tasks[0]).fits_in_chunks]
    if entry.name not in able:
        raise ValueError(
            f"{entry.name} needs all the rows in memory. Fit it without --stream, on a sample if "
            f"need be, or choose {listed(able, most=len(able), last='or')}."
        )
    if not entry.build(entry.tasks[0], settings).fits_in_chunks:
        raise ValueError(
            f"With those settings {entry.name} needs all the rows in memory. Leave out "
            f"{listed(settings)}, or --stream."
        )


def _pose_for(model: str, pose: Callable[..., Problem], task: str | None) -> Problem:
    """The model that is named can settle a task that the target leaves in doubt."""
    entry = entry_named(model)
    task_of_class = {entry.class_name(one): one for one in entry.tasks}
    problem = pose(task=task or task_of_class.get(model))
    holds_numbers = problem.target.classes.dtype.kind in "iub"
    is_in_doubt = task is None and (problem.target.doubt or holds_numbers)
    if is_in_doubt and problem.target.task not in entry.tasks:
        return pose(task=entry.tasks[0])
    return problem


def fit_problem(
    problem: Problem, entry: Entry, settings: dict[str, Any], seed: int, rows: Stream | None = None
) -> FittedTable:
    """Fit the model, and leave with it what ``predict`` and ``explain`` will need.

    If ``rows`` are given, the problem holds only a sample of them.
    """
    model, target = assemble(entry, problem, settings, seed), problem.target
    with warnings.catch_warnings(record=True, action="always") as caught:
        if rows is None:
            model.fit(problem.features, problem.labels(problem.y))
        else:
            rows.fit(model, target)
    n_tried = min(ROWS_FOR_IMPORTANCES, len(problem.y))
    if not entry.unsupervised and n_tried <= affordable_rows(model):
        sample = problem.shuffled(np.arange(len(problem.y)), seed)[:n_tried]
        model.importances_ = reliance(model, model.encode(problem.features[sample]))
    if problem.layout.format != "frame":
        model.layout_ = replace(problem.layout, target=target.name or None, notes=()).to_dict()
    return FittedTable(
        name=entry.name,
        settings=settings,
        target=target.name,
        task=target.task,
        n_rows=len(problem.y) if rows is None else rows.n_rows,
        columns=problem.plan,
        notes=messages(caught),
        model=model,
        aim=target.describe(),
    )
