"""Which columns of a table to use, and as what."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from plainlearn.evaluate.display import Grid, clipped, listed
from plainlearn.features.encoder import ColumnPlan, TableEncoder
from plainlearn.features.summaries import is_named_as_identifier
from plainlearn.tables import find_column

Names = str | Sequence[str] | None

LONGEST_PLAN = 25
LONGEST_NAME = 80
FEW_DISTINCT_ROWS = 25  # so few kinds of row are bound to repeat


def find_columns(frame: pl.DataFrame, wanted: Names) -> list[str]:
    """The frame's own names for these."""
    names = [wanted] if isinstance(wanted, str) else wanted or ()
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
        alike.setdefault((column.use, reason), []).append(clipped(column.name, LONGEST_NAME))
    alike.pop(("target", ""), None)
    rows = []
    for (use, reason), names in sorted(alike.items(), key=lambda item: item[0][0] == "left out"):
        shown = listed(names, most=LONGEST_PLAN)
        rows.append((use, f"{shown} ({reason})" if reason else shown))
    return Grid((), rows, "ll")
