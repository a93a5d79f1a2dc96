"""Parquet files, and folders of them.

pyarrow reads them, since it checks the counts that a file states before it acts on them. polars
does not, and one damaged byte can make it abort the whole process.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from plainlearn.tables import sources
from plainlearn.tables.columns import Hints, type_column
from plainlearn.tables.layout import Grid, Layout, TableError
from plainlearn.tables.names import distinct_names

BATCH_CELLS = 2_000_000
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(content: Path | IO[bytes], *, whole: bool) -> Iterator[Grid]:
    """The rows of a Parquet file, or of all those under a folder in order of name."""
    with sources.reporting_damage("Parquet"):
        if isinstance(content, Path) and content.is_dir():
            parts = _folder_parts(content, whole)
        else:
            parts = _file_parts(content, whole)
        place = 0
        for cells in _batches(parts):
            yield Grid.starting_at(place, cells, Layout("parquet"))
            place += cells.height


def _batches(parts: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Small files are joined, since the first batch decides what each column's text stands for."""
    waiting, n_cells = [], 0
    for part in parts:
        waiting.append(part)
        n_cells += part.height * part.width
        if 2 * n_cells >= BATCH_CELLS:
            yield pl.concat(waiting)
            waiting, n_cells = [], 0
    if waiting:
        yield pl.concat(waiting)


def _file_parts(content: Path | IO[bytes], whole: bool) -> Iterator[pl.DataFrame]:
    with parquet.ParquetFile(
        content if isinstance(content, Path) else io.BytesIO(content.read()),
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's 9999-12-31 would overflow
        arrow_extensions_enabled=False,
        pre_buffer=False,
        buffer_size=1 << 20,
    ) as file:
        stated, n_rows, n_read = file.schema_arrow, file.metadata.num_rows, 0
        sources.require_shape(n_rows if whole else 1, len(stated))
        schema = pa.schema(
            zip(distinct_names(stated.names), map(_plain, stated.types), strict=True)
        )
        for batch in file.iter_batches(BATCH_CELLS // max(len(schema), 1)):
            batch.validate(full=True)
            n_read += len(batch)
            yield pl.DataFrame(pa.record_batch(batch.columns, schema=schema))
        if n_read != n_rows:
            raise ValueError(f"it has {n_read} rows, but states {n_rows}")


def _plain(kind: pa.DataType) -> pa.DataType:
    """A type that polars knows: not another library's own, nor a zone such as +05:30."""
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return pa.timestamp(kind.unit, "UTC")
    return getattr(kind, "storage_type", kind)


def _folder_parts(folder: Path, whole: bool) -> Iterator[pl.DataFrame]:
    paths = sorted(path for path in folder.rglob("*.parquet") if path.is_file())
    if not paths:
        raise TableError(f"{str(folder)!r} is a folder with no .parquet files in it.")
    keys = _partition_keys([path.parent.relative_to(folder) for path in paths])
    schema = None
    for at, path in enumerate(paths):
        for cells in _file_parts(path, whole):
            cells = cells.with_columns(
                key.new_from_index(at, cells.height) for key in keys if key.name not in cells
            )
            schema = schema or cells.schema
            blank = [one.name for one in cells if one.dtype == pl.Null and one.name in schema]
            cells = cells.cast({name: schema[name] for name in blank})
            if dict(cells.schema) != dict(schema):
                raise TableError(f"{str(path)!r} has other columns or types than the files before.")
            yield cells[schema.names()]


def _partition_keys(folders: list[Path]) -> list[pl.Series]:
    """The columns that folder names such as year=2024 stand for, with a value for each file."""
    rows = [dict(part.split("=", 1) for part in one.parts if "=" in part) for one in folders]
    return [
        type_column(
            pl.Series(name, [unquote(row.get(name, "")) for row in rows]).replace(_NO_VALUE, None),
            Hints("."),
        ).values
        for name in rows[0]
    ]
