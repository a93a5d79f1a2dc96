"""Writing CSV that is safe to open in a spreadsheet."""

import sys
from collections.abc import Iterable
from typing import IO

import polars as pl

from plainlearn.core.files import PathLike, written_whole
from plainlearn.tables.dtypes import standard_form

_STARTS_A_FORMULA = r"^\s*[-+=@＝＋－＠]|^[\t\r]"
_HARMLESS = r"^\s*([-+]\p{Sc}?[\d.,'\s]*\d\.?([eE][-+]?\d+)?\s?[%\p{Sc}]?|-+|\+|-inf)\s*$"


def write_csv(
    frames: pl.DataFrame | Iterable[pl.DataFrame],
    path: PathLike,
    *,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write one frame, or a stream of frames with the same columns, as UTF-8 CSV.

    Text that a spreadsheet would run as a formula gets an apostrophe in front; numbers such as
    -5 are left alone. The file appears whole or not at all, and never replaces one of ``inputs``.
    The path "-" is standard output.

    >>> write_csv(pl.DataFrame({"cell": ["=1+1", "-5"]}), "-")
    cell
    '=1+1
    -5
    """
    frames = [frames] if isinstance(frames, pl.DataFrame) else frames
    if str(path) != "-":
        with written_whole(path, inputs) as temporary, temporary.open("wb") as file:
            _write(frames, file)
    else:
        sys.stdout.flush()
        _write(frames, None)


def _write(frames: Iterable[pl.DataFrame], file: IO[bytes] | None) -> None:
    for index, frame in enumerate(frames):
        rows = pl.DataFrame([_as_plain_text(column) for column in frame])
        text = rows.write_csv(include_header=False)
        if index == 0:
            names = _as_plain_text(pl.Series(frame.columns)).to_frame().transpose()
            text = names.write_csv(include_header=False) + text
        if file is None and not hasattr(sys.stdout, "buffer"):  # a notebook's output takes text
            sys.stdout.write(text)
        else:
            (file or sys.stdout.buffer).write(text.encode())


def _as_plain_text(column: pl.Series) -> pl.Series:
    if not (column.dtype.is_numeric() or column.dtype in (pl.Datetime, pl.Date, pl.Time)):
        column = standard_form(column)
    if column.dtype != pl.String:
        return column
    # Comparing is much quicker than a pattern, and clears what starts with a digit or a letter.
    suspects = ((column < "0") | ((column > ":") & (column < "A")) | (column >= "{")).arg_true()
    text = column.gather(suspects)
    is_formula = text.str.contains(_STARTS_A_FORMULA) & ~text.str.contains(_HARMLESS)
    if not is_formula.any():
        return column
    return column.clone().scatter(suspects.filter(is_formula), "'" + text.filter(is_formula))
