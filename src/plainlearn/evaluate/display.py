"""How results describe themselves: as paragraphs and small tables for people, and as JSON.

Everything shown passes through ``printable`` and becomes Rich ``Text``, so a cell can neither
be read as markup nor send a control code to the terminal.
"""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

LONGEST_CELL = 500
DATA = {"json": False}  # marks a field that holds a frame or a model, which JSON leaves out

# Control codes, line separators, overrides that reverse the text after them, and what SVG forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Grid(NamedTuple):
    """A small table. ``align`` has an "l" or an "r" for each column; headings may be empty."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]
    align: str
    stressed_row: int | None = None


class Notes(NamedTuple):
    """Things that the reader should know before trusting the result."""

    lines: Sequence[str]


Block = str | Grid | Notes
Progress = Callable[[str, float | None], object]  # told what is starting, and the share done


class Result:
    """A dataclass that prints readably and converts to JSON."""

    def blocks(self) -> list[Block]:
        """The paragraphs and tables that describe this result."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, ready for ``json.dumps``."""
        return _plain_fields(self)

    def __repr__(self) -> str:
        return as_text(self.blocks())


def plain(value: Any) -> Any:
    """Dicts, lists, text and finite numbers only; NaN and infinity become None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if is_dataclass(value):
        return _plain_fields(value)
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def _plain_fields(result: Any) -> dict[str, Any]:
    names = [field.name for field in fields(result) if field.metadata.get("json", True)]
    return {name: plain(getattr(result, name)) for name in names}


def as_text(blocks: Iterable[Block], console: Console | None = None) -> str:
    """Lay the blocks out, in the width and colours of ``console`` or plainly in 80 columns."""
    console = console or Console(file=io.StringIO(), width=80, force_jupyter=False, no_color=True)
    parts = []
    for block in blocks:
        with console.capture() as capture:
            console.print(_renderable(block))
        parts.append("\n".join(line.rstrip() for line in capture.get().splitlines()))
    return "\n\n".join(part for part in parts if part)


def _renderable(block: Block) -> RenderableType:
    if isinstance(block, str):
        return Text(printable(block))
    table = Table(box=None, show_header=False, pad_edge=False, header_style="dim")
    if isinstance(block, Notes):
        table.padding = (0, 1, 0, 0)
        table.add_column(style="bold yellow")
        table.add_column(overflow="fold")
        for line in block.lines:
            table.add_row("!", Text(printable(line)))
        return table
    table.show_header = any(block.headings)
    for heading, side in zip(block.headings or [""] * len(block.align), block.align, strict=True):
        table.add_column(
            _cell(heading), justify="right" if side == "r" else "left", overflow="fold"
        )
    for index, row in enumerate(block.rows):
        table.add_row(*map(_cell, row), style="bold" if index == block.stressed_row else None)
    return Padding(table, (0, 0, 0, 2), expand=False) if block.rows else ""


def _cell(value: Any) -> Text:
    text = number(value) if isinstance(value, float) else "" if value is None else str(value)
    return Text(printable(clipped(text, LONGEST_CELL)))


def printable(text: str) -> str:
    r"""The text with each control code spelled out.

    >>> print(printable("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return _UNPRINTABLE.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


def messages(caught: Iterable[warnings.WarningMessage]) -> list[str]:
    """Each different warning that is meant for users, on one line."""
    lines = []
    for warning in caught:
        # Dask's remarks on the size of a graph are for those who write Dask code.
        if issubclass(warning.category, UserWarning) and "large graph" not in str(warning.message):
            sentences = " ".join(str(warning.message).split()).split(". ")
            # The table's columns are scaled already, so that advice would mislead.
            lines.append(". ".join(one for one in sentences if "StandardScaler" not in one))
    return list(dict.fromkeys(line.rstrip(".") + "." for line in lines))


def clipped(value: Any, longest: int) -> str:
    """The value's text, cut short if need be."""
    text = str(value)
    return text if len(text) <= longest else text[: longest - 3] + "..."


def number(value: float) -> str:
    """Four significant digits, without an exponent where people would not write one.

    >>> [number(value) for value in (1234567.8, 43.921, 0.012345, 3e-9, 0.0)]
    ['1,234,568', '43.92', '0.01235', '3e-09', '0']
    """
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def percent(share: float, decimals: int = 1) -> str:
    """'12.5%', or a dash for a share of nothing."""
    return "-" if math.isnan(share) else f"{share:.{decimals}%}"


def counted(count: int, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    plural = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{plural}"


def listed(items: Iterable[Any], total: int | None = None, most: int = 5, last: str = "and") -> str:
    """'a, b and c', or the first few and how many more there are in the ``total``."""
    words = [str(item) for item in items]
    total = len(words) if total is None else total
    if total > most:
        words = [*words[:most], f"{total - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def bar(share: float) -> str:
    """A bar of up to twenty characters."""
    return "#" * round(20 * min(share, 1)) if share > 0 else ""
