"""Reading a table: open the source, split it into cells, name the columns, type them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from plainlearn.tables import sources
from plainlearn.tables.columns import type_columns
from plainlearn.tables.delimited import read_text
from plainlearn.tables.layout import Column, Grid, Layout, ReadOptions, Table, TableError, quoted
from plainlearn.tables.margins import Sums, without_totals
from plainlearn.tables.matlab import read_matlab
from plainlearn.tables.names import distinct_names, match_names
from plainlearn.tables.sources import Source
from plainlearn.tables.workbooks import read_workbook


def read_table(source: Source, **options: Any) -> pl.DataFrame:
    """Read a table from CSV or other delimited text, gzip, a workbook, Parquet or a MATLAB file.

    Parameters
    ----------
    source : path, "-" for standard input, or a binary file
    **options
        The fields of ``ReadOptions``, which settle what a file leaves ambiguous.

    Returns
    -------
    polars.DataFrame
        ``understand_table`` also returns how the file was read, and which rows were left out.

    Raises
    ------
    TableError
        If the file is missing, damaged, too large or ambiguous.

    Examples
    --------
    >>> from io import BytesIO
    >>> read_table(BytesIO(b"Prices\\n\\nzip;price\\n01067;1.200,5\\n80331;n/a\\n")).rows()
    [('01067', 1200.5), ('80331', None)]
    """
    return understand_table(source, **options).frame


def understand_table(source: Source, **options: Any) -> Table:
    """As ``read_table``, but return the frame with its original cells and its ``Layout``.

    >>> from io import BytesIO
    >>> layout = understand_table(BytesIO(b"day;rain\\n31.01.2024;0,5\\n")).layout
    >>> [(column.name, column.kind, column.spelling) for column in layout.columns]
    [('day', 'date', 'dmy'), ('rain', 'number', ',')]
    """
    settings = ReadOptions(**options)
    grids, n_rows = [], 0
    for grid in _grids(source, settings, whole=True):
        grids.append(grid)
        n_rows += grid.cells.height
        sources.require_shape(n_rows, grid.cells.width)
    notes = tuple(note for grid in grids for note in grid.layout.notes)
    parts, layouts, places = zip(*grids, strict=True)
    whole = Grid(pl.concat(parts), replace(layouts[-1], notes=notes), np.concatenate(places))
    cells, layout, kept = without_totals(whole, {})
    layout = replace(layout, _places=kept)
    return _typed(_without_margin_columns(cells, layout, settings), layout, settings)


def read_batches(source: Source, batch_rows: int = 100_000, **options: Any) -> Iterator[Table]:
    """Read a table in batches of at most ``batch_rows`` rows.

    Text and Parquet of any size take constant memory. The first several megabytes decide each
    column's kind, unless ``like`` does. A note comes with the first batch that it may concern,
    and each layout has the spellings seen so far. A batch of whole numbers is Int64 even if other
    batches of that column are Float64.

    >>> from io import BytesIO
    >>> [batch.frame.height for batch in read_batches(BytesIO(b"x\\n1\\n2\\n3\\n"), 2)]
    [2, 1]
    """
    if batch_rows < 1:
        raise TableError(f"A batch needs at least one row, not {batch_rows}.")
    settings = ReadOptions(**options)
    names: list[str] = []
    so_far: dict[str, Column] = {}
    sums: Sums = {}
    for grid in _grids(source, settings, whole=False):
        cells, layout, places = without_totals(grid, sums)
        if cells.is_empty():
            continue
        names = names or _without_margin_columns(cells, layout, settings).columns
        for column in cells.drop(names):
            if not _is_blank(column):
                raise TableError(f"The unnamed {column.name} has values far down. Give it a name.")
        frame, cells, layout = _typed(cells[names], layout, settings, so_far)
        so_far = {new.name: _carried_on(so_far.get(new.name), new) for new in layout.columns}
        layout = replace(layout, columns=tuple(so_far.values()))
        for name, values in zip(names, frame, strict=True):
            if values.dtype.is_numeric():
                total, count = sums.get(name, (0.0, 0))
                sums[name] = total + float(values.sum()), count + values.count()
        for start in range(0, frame.height, batch_rows):
            rows = slice(start, start + batch_rows)
            yield Table(frame[rows], cells[rows], replace(layout, _places=places[rows]))
            layout = replace(layout, notes=())


def _grids(source: Source, options: ReadOptions, *, whole: bool) -> Iterator[Grid]:
    """The source's cells, in parts that each have at least one row."""
    with sources.opened(source, whole=whole) as (form, content):
        if form == "parquet":
            from plainlearn.tables.parquet import read_parquet  # pyarrow is slow to import

            grids = read_parquet(content, whole=whole)
        else:
            readers = {"workbook": read_workbook, "matlab": read_matlab}
            grids = readers.get(form, read_text)(content, options)
        held = None  # one part is held back, to carry the notes of any empty part after it
        for grid in grids:
            if held and (held.cells.is_empty() or grid.cells.is_empty()):
                layout = replace(grid.layout, notes=held.layout.notes + grid.layout.notes)
                grid = (held if grid.cells.is_empty() else grid)._replace(layout=layout)
            elif held:
                yield held
            held = grid
    if held is None or held.cells.is_empty():
        raise TableError("The table has no rows of data. If its one row is data, use --no-header.")
    yield held


def _without_margin_columns(
    cells: pl.DataFrame, layout: Layout, options: ReadOptions
) -> pl.DataFrame:
    """Drop columns with neither name nor values, as a separator at the end of each line makes."""
    if not layout.header and options.like and cells.width <= len(options.like.columns):
        return cells
    is_margin = [one.name == f"column_{at}" and _is_blank(one) for at, one in enumerate(cells, 1)]
    if not any(is_margin):
        return cells
    if not layout.header:  # there, a blank column between others keeps the positions right
        used = [at for at, margin in enumerate(is_margin) if not margin] or [0]
        return cells[:, used[0] if layout.format == "workbook" else 0 : used[-1] + 1]
    return cells[
        [name for name, margin in zip(cells.columns, is_margin, strict=True) if not margin]
    ]


def _is_blank(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return False
    return not ((cells[0] or "").strip() or (cells.str.strip_chars() != "").any())


def _typed(
    cells: pl.DataFrame,
    layout: Layout,
    options: ReadOptions,
    so_far: dict[str, Column] | None = None,
) -> Table:
    named, known = cells.clone(), {}
    if options.like:
        named.columns = _names_as_before(cells.columns, layout.header, options.like)
        known = {column.name: column for column in options.like.columns}
        if options.like.separator != layout.separator:  # another separator, another decimal mark
            numbers = [column for column in known.values() if column.kind == "number"]
            known |= {column.name: replace(column, spelling="") for column in numbers}
    typed = type_columns(named, layout, options, known | (so_far or {}))
    layout = replace(
        layout,
        columns=tuple(one.column for one in typed),
        notes=layout.notes + tuple(note for one in typed for note in one.notes),
        missing=None if options.missing is None else tuple(options.missing),
    )
    return Table(pl.DataFrame([one.values for one in typed]), cells, layout)


def _names_as_before(names: list[str], has_header: bool, like: Layout) -> list[str]:
    """The earlier table's names for these columns: matched loosely, or else by position."""
    before = [column.name for column in like.columns]
    matches = match_names(before, names)
    if has_header and (like.header or matches):
        renamed = {name: earlier for earlier, name in matches.items()}
        return distinct_names(renamed.get(name, name) for name in names)
    if len(names) == len(before) - 1:
        return [name for name in before if name != (like.target or before[-1])]
    if len(names) != len(before):
        raise TableError(
            f"Without a header, columns are matched by position; but this table has {len(names)} "
            f"columns and the earlier one had {len(before)}."
        )
    return before


def _carried_on(earlier: Column | None, new: Column) -> Column:
    """What is known of a column after one more batch. Rows already handed out cannot be reread."""
    if earlier is None or earlier.kind == "empty":
        return new
    if earlier.spelling and new.spelling and earlier.spelling != new.spelling:
        raise TableError(
            f"Column {quoted(new.name)} changes its spelling from {earlier.spelling!r} to "
            f"{new.spelling!r} part of the way down (see --decimal and --date-order)."
        )
    gaps = tuple(sorted({*earlier.gaps, *new.gaps}))
    spelling, unit = earlier.spelling or new.spelling, earlier.unit or new.unit
    return replace(new, spelling=spelling, gaps=gaps, unit=unit)
