"""Where a table comes from, and how a result is set beside its rows."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plainlearn.core.arrays import Ints
from plainlearn.evaluate.display import counted, listed
from plainlearn.features.frames import as_frame
from plainlearn.tables import Layout, Table, read_batches, understand_table

Source = Any  # a path, "-" for standard input, an open binary file, or a pandas or polars frame

BATCH_ROWS = 50_000
BATCH_FEATURES = 2_500_000  # 20 MB of encoded numbers
MOST_NOTES = 10


def is_frame(source: Source) -> bool:
    """Whether the source is already in memory."""
    return hasattr(source, "columns")


def open_table(source: Source, **reading: Any) -> Table:
    """The table in a file, or a frame dressed as one."""
    if not is_frame(source):
        return understand_table(source, **reading)
    if given := [name for name, value in reading.items() if value is not None and name != "like"]:
        raise TypeError(f"Unexpected {listed(given)}: a frame needs no options for reading files.")
    given_frame = as_frame(source)
    frame = pl.DataFrame(
        {name: given_frame.column(at) for at, name in enumerate(given_frame.names)}
    )
    return Table(frame=frame, cells=frame, layout=Layout("frame"))


def open_batches(source: Source, n_rows: int, **reading: Any) -> Iterator[Table]:
    """The table in a file, so many rows at a time. A frame is one batch."""
    if is_frame(source):
        return iter([open_table(source, **reading)])
    return read_batches(source, n_rows, **reading)


def batch_rows(n_features: int) -> int:
    """How many rows to encode at once."""
    return max(100, min(BATCH_ROWS, BATCH_FEATURES // max(n_features, 1)))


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


def beside(cells: pl.DataFrame, places: Ints, added: Mapping[str, Any]) -> pl.DataFrame:
    """A table's cells with new columns on the right; one whose name is taken gets a suffix.

    Each row goes to its place, and a blank one wherever the reader left a row out, so that the
    result can be pasted next to the input.
    """
    columns, taken = [], set(cells.columns)
    for name, values in added.items():
        while name in taken:
            name += "_new"
        taken.add(name)
        columns.append(pl.Series(name, values.tolist() if values.dtype.kind == "O" else values))
    rows = cells.hstack(columns)
    if places[-1] < rows.height:
        return rows
    blank = pl.repeat(None, int(places[-1]) + 1, dtype=pl.UInt32, eager=True)
    taken_from = blank.scatter(places, np.arange(rows.height))
    return pl.DataFrame([column.gather(taken_from) for column in rows])
