"""Where a table comes from, which of its columns to use, and where a result goes."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from plainlearn.evaluate.display import Block, Grid, Notes, Result, clipped, counted, listed, number
from plainlearn.features.encoder import ColumnPlan, TableEncoder
from plainlearn.features.frames import as_frame
from plainlearn.features.summaries import is_named_as_identifier
from plainlearn.tables import Table, find_column, read_batches, understand_table

Source = Any  # a path, "-" for standard input, an open binary file, or a pandas or polars frame
Names = str | Sequence[str]

BATCH_ROWS = 50_000
BATCH_FEATURES = 2_500_000  # 20 MB of encoded numbers
LONGEST_PLAN = 25
MOST_NOTES = 10
FEW_DISTINCT_ROWS = 25  # so few kinds of row are bound to repeat


def is_frame(source: Source) -> bool:
    """Whether the source is already in memory."""
    return hasattr(source, "columns")


def open_table(source: Source, **reading: Any) -> Table:
    """The table in a file, or a frame dressed as one. A frame has no layout."""
    if not is_frame(source):
        return understand_table(source, **reading)
    if given := [name for name, value in reading.items() if value is not None and name != "like"]:
        raise TypeError(f"Unexpected {listed(given)}: a frame needs no options for reading files.")
    given_frame = as_frame(source)
    frame = pl.DataFrame(
        {name: given_frame.column(at) for at, name in enumerate(given_frame.names)}
    )
    return Table(frame=frame, cells=frame, layout=None)  # type: ignore[arg-type]


def open_batches(source: Source, n_rows: int, **reading: Any) -> Iterator[Table]:
    """The table in a file, so many rows at a time. A frame is one batch."""
    if is_frame(source):
        return iter([open_table(source, **reading)])
    return read_batches(source, n_rows, **reading)


def batch_rows(n_features: int) -> int:
    """How many rows to encode at once."""
    return max(100, min(BATCH_ROWS, BATCH_FEATURES // max(n_features, 1)))


def reading_notes(table: Table) -> list[str]:
    """What the reader did that the user should know of."""
    return list(table.layout.notes) if table.layout else []


def summed_notes(notes: Counter[str]) -> list[str]:
    """The reader's notes on many batches, in a few lines."""
    lines = [
        note if n == 1 else f"In each of {n:,} parts of the file: {note}"
        for note, n in notes.items()
    ]
    if n_more := len(lines[MOST_NOTES:]):
        lines[MOST_NOTES:] = [f"Reading gave {counted(n_more, 'more note')} like these."]
    return lines


def paths_of(*sources: Source) -> list[Path]:
    """The files and folders that are read, which an output must not replace."""
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    return paths + [file for path in paths if path.is_dir() for file in path.rglob("*.parquet")]


def find_columns(frame: pl.DataFrame, wanted: Names) -> list[str]:
    """The frame's own names for these."""
    names = [wanted] if isinstance(wanted, str) else wanted
    return [find_column(frame.columns, str(name)) for name in names]


def plan_columns(
    frame: pl.DataFrame, drop: Names = (), keep: Names = (), roles: Mapping[str, str] = {}
) -> list[ColumnPlan]:
    """How each column is used. ``roles`` names those that are not features, and says what they are.

    It is settled once, on the whole table and without a look at the target's values, because a
    fold's share of a row number no longer looks like one.
    """
    planner = Planner(frame, drop, keep, roles)
    planner.see(frame)
    return planner.plan()


class Planner:
    """``plan_columns`` for a table that comes in batches like ``frame``."""

    def __init__(
        self, frame: pl.DataFrame, drop: Names, keep: Names, roles: Mapping[str, str]
    ) -> None:
        dropped = find_columns(frame, drop)
        self._names = frame.columns
        self._settled = {name: ColumnPlan(name, "left out", "by --drop", 0, 0) for name in dropped}
        self._settled |= {name: ColumnPlan(name, role, "", 0, 0) for name, role in roles.items()}
        self._candidates = [name for name in self._names if name not in self._settled]
        if not self._candidates:
            raise ValueError("No column is left to learn from.")
        kept = [name for name in find_columns(frame, keep) if name in self._candidates]
        self._encoder = TableEncoder(keep=kept or None)
        self._row_numbers: set[str] = set()

    def see(self, frame: pl.DataFrame) -> None:
        """Take in some rows."""
        # An identifier is still one when some rows were pasted in twice.
        is_first = frame.hash_rows().is_first_distinct()
        rows = frame.filter(is_first) if is_first.sum() > FEW_DISTINCT_ROWS else frame
        self._encoder.partial_fit(columns_of(rows, self._candidates))
        self._row_numbers |= {name for name in self._candidates if _counts_rows(rows[name])}

    def plan(self) -> list[ColumnPlan]:
        """How each column is used."""
        plans = {plan.name: plan for plan in self._encoder.plan_}
        used = [name for name, plan in plans.items() if plan.n_features]
        if not used:
            reasons = listed(f"'{name}' ({plan.reason})" for name, plan in plans.items())
            raise ValueError(f"No column tells the rows apart: {reasons}.")
        # With nothing else to go on, the encoder takes 1, 2, 3, ... for a measurement.
        if not self._encoder.keep and self._row_numbers.issuperset(used):
            raise ValueError(
                f"Only identifiers are left to learn from: {listed(used)}. See --keep."
            )
        plans |= self._settled
        return [plans[name] for name in self._names]


def _counts_rows(column: pl.Series) -> bool:
    may_count = column.dtype.is_integer() and is_named_as_identifier(column.name)
    return may_count and column.n_unique() == len(column) >= 10


def columns_of(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """These columns. ``select`` would take a name such as "*" for a pattern."""
    return pl.DataFrame([frame.get_column(name) for name in names])


def used_columns(frame: pl.DataFrame, plan: list[ColumnPlan]) -> pl.DataFrame:
    """The columns that become features."""
    return columns_of(frame, [column.name for column in plan if column.n_features])


def plan_grid(plan: list[ColumnPlan]) -> Grid:
    """The plan in a few lines: columns that are used alike share one."""
    alike: dict[tuple[str, str], list[str]] = {}
    for column in plan:
        reason = column.reason if column.use == "left out" else ""
        alike.setdefault((column.use, reason), []).append(column.name)
    alike.pop(("target", ""), None)
    rows = []
    for (use, reason), names in sorted(alike.items(), key=lambda item: item[0][0] == "left out"):
        shown = listed(names, most=LONGEST_PLAN)
        rows.append((use, f"{shown} ({reason})" if reason else shown))
    return Grid((), rows, "ll")


def beside(cells: pl.DataFrame, added: Mapping[str, Any]) -> pl.DataFrame:
    """The input rows with new columns on the right; one whose name is taken gets a suffix."""
    columns, taken = [], set(cells.columns)
    for name, values in added.items():
        while name in taken:
            name += "_new"
        taken.add(name)
        columns.append(pl.Series(name, values.tolist() if values.dtype.kind == "O" else values))
    return cells.hstack(columns)


@dataclass(frozen=True, repr=False)
class Inspection(Result):
    """What was understood of a file: its ``layout``, and each column's type, use and contents."""

    n_rows: int
    layout: dict[str, Any]
    columns: list[dict[str, Any]]
    notes: list[str]

    def blocks(self) -> list[Block]:
        facts = [self.layout.get("format"), self.layout.get("encoding")]
        if separator := self.layout.get("separator"):
            facts.append(f"separated by {separator!r}")
        if sheet := self.layout.get("sheet"):
            facts.append(f"sheet '{sheet}'")
        if self.layout.get("header") is False:
            facts.append("no header")
        how = f" ({', '.join(filter(None, facts))})" if any(facts) else ""
        rows = [
            (c["name"], c["kind"], f"{c['missing']:,}" if c["missing"] else "", c["contents"])
            for c in self.columns
        ]
        unused = [(c["name"], c["reason"]) for c in self.columns if c["use"] == "left out"]
        return [
            f"{counted(self.n_rows, 'row')} and {counted(len(self.columns), 'column')}{how}.",
            Grid(("Column", "Type", "Blank", "Contents"), rows, "llrl"),
            Grid(("A model would leave out", "Because"), unused, "ll"),
            Notes(self.notes),
        ]


def inspect_table(source: Source, **reading: Any) -> Inspection:
    """Show how a file was read, what each column holds, and how a model would use it."""
    table = open_table(source, **reading)
    notes, layout = reading_notes(table), table.layout.to_dict() if table.layout else {}
    read_as = {column.name: column for column in table.layout.columns} if table.layout else {}
    try:
        plans = {plan.name: plan for plan in plan_columns(table.frame)}
    except ValueError as error:  # a table that is of no use to a model can still be looked at
        plans, notes = {}, [*notes, str(error)]
    columns = []
    for column in table.frame:
        read, plan = read_as.get(column.name), plans.get(column.name)
        columns.append(
            {
                "name": column.name,
                "kind": read.kind if read else str(column.dtype),
                "spelling": read.spelling if read else "",
                "missing": column.null_count(),
                "distinct": column.drop_nulls().n_unique(),
                "contents": _contents(column.drop_nulls()),
                "use": plan.use if plan else None,
                "reason": plan.reason if plan else "",
            }
        )
    layout.pop("columns", None)
    return Inspection(table.frame.height, layout, columns, notes)


def _contents(column: pl.Series) -> str:
    if column.is_empty():
        return ""
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        ends: list[Any] = [column.min(), column.max()]
        return " to ".join(number(end) if isinstance(end, float) else str(end) for end in ends)
    counts = column.rename("value").to_frame().group_by("value", maintain_order=True).len()
    commonest = counts.sort("len", descending=True, maintain_order=True)["value"][:3]
    shown = [clipped(value, 24) for value in commonest]
    return listed(shown, counts.height, most=3)
