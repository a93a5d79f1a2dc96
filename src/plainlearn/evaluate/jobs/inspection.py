"""``inspect_table``: how a file was read, and what is in each column."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from plainlearn.evaluate.display import Block, Grid, Notes, Result, clipped, counted, listed, number
from plainlearn.evaluate.inputs.columns import plan_columns
from plainlearn.evaluate.inputs.sources import Source, open_table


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
    notes, layout = list(table.layout.notes), table.layout.to_dict()
    read_as = {column.name: column for column in table.layout.columns}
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
