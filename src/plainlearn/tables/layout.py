"""What a user may say about a file, and what was understood of it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

_SPELLINGS = dict.fromkeys(("boolean", "time", "text", "empty"), ("",)) | {
    "number": ("", ".", ","),
    "date": ("", "dmy", "mdy", "ymd"),
}


class TableError(ValueError):
    """A file cannot be read or written as asked. The message names the cause and the remedy."""


class Ambiguous(TableError):
    """A column can be read in two ways, and nothing in it says which."""


@dataclass(frozen=True)
class Column:
    """How one column was read.

    Attributes
    ----------
    name : str
    kind : {"number", "boolean", "date", "time", "text", "empty"}
    spelling : str
        The decimal mark of numbers or the order of dates ("dmy", "mdy"), where there was a choice.
    missing : int
        The cells with no value.
    gaps : tuple of str
        The words that stood for a missing value.
    labels : tuple of str
        Words such as "NA" that often stand for one, but are real labels in this column.
    unit : str
        What was written beside each number, such as "$", "%" or "kg".
    """

    name: str
    kind: str
    spelling: str = ""
    missing: int = 0
    gaps: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    unit: str = ""


@dataclass(frozen=True)
class Layout:
    """What was understood of a file. Pass it as ``like=`` to read another file the same way.

    Attributes
    ----------
    format : {"text", "workbook", "parquet", "matlab"}
    encoding, separator, sheet : str or None
    header : bool
        Whether the file names its columns.
    skipped_rows : int
        The rows above the table.
    columns : tuple of Column
    notes : tuple of str
        Every row left out and every doubtful cell, in sentences for the user.
    missing : tuple of str or None
        The spellings of a gap, if the user gave them.
    target : str or None
        The column that new files may lack. Set it to place the columns of one with no header.
    """

    format: str
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: bool = True
    skipped_rows: int = 0
    columns: tuple[Column, ...] = ()
    notes: tuple[str, ...] = ()
    missing: tuple[str, ...] | None = None
    target: str | None = None
    _places: Any = field(default=None, repr=False, compare=False)  # see Table.places

    def to_dict(self) -> dict[str, Any]:
        """The same facts, ready for JSON."""
        facts = asdict(replace(self, _places=None))
        del facts["_places"]
        return facts

    @classmethod
    def from_dict(cls, facts: dict[str, Any]) -> "Layout":
        """The reverse of ``to_dict``."""

        def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}

        try:
            columns = tuple(Column(**with_tuples(column)) for column in facts["columns"])
            layout = cls(**with_tuples(facts | {"columns": columns}))
            words = [*(layout.missing or ()), layout.target or "", layout.sheet or ""]
            for one in columns:
                words += [one.name, one.kind, one.spelling, one.unit, *one.gaps, *one.labels]
            "".join(words)  # a TypeError, unless they are all text
        except (TypeError, KeyError, AttributeError, ValueError) as error:
            raise TableError(f"This does not describe a table's layout: {error}") from error
        if not all(one.spelling in _SPELLINGS.get(one.kind, ()) for one in columns):
            raise TableError("This layout has a column of an unknown kind or spelling.")
        return layout


class Table(NamedTuple):
    """A typed ``frame``, the same rows as the file spelled them (``cells``), and the ``layout``."""

    frame: pl.DataFrame
    cells: pl.DataFrame
    layout: Layout

    @property
    def places(self) -> NDArray[np.int64]:
        """Each row's position from 0 among all the rows below the header, left out or not."""
        places = self.layout._places
        return np.arange(self.frame.height) if places is None else places


class Typed(NamedTuple):
    """One column's values, how they were read, and anything that the user should know."""

    values: pl.Series
    column: Column
    notes: tuple[str, ...] = ()


class Grid(NamedTuple):
    """Some rows of a file, split into cells under the file's own names but not yet typed."""

    cells: pl.DataFrame
    layout: Layout
    places: NDArray[np.int64]

    @classmethod
    def starting_at(cls, place: int, cells: pl.DataFrame, layout: Layout) -> "Grid":
        """Rows that follow one another, with ``place`` others between them and the header."""
        return cls(cells, layout, np.arange(place, place + cells.height))

    def rows(self, kept: slice | NDArray[np.bool_]) -> "Grid":
        """Some of the rows."""
        cells = self.cells[kept] if isinstance(kept, slice) else self.cells.filter(pl.Series(kept))
        return Grid(cells, self.layout, self.places[kept])

    def noting(self, *notes: str) -> "Grid":
        """The same rows, with more to tell the user."""
        return self._replace(layout=replace(self.layout, notes=self.layout.notes + notes))


@dataclass(frozen=True)
class ReadOptions:
    """What settles an ambiguous file. Whatever is left as None is worked out.

    Attributes
    ----------
    encoding : str
    separator : str
        One character, "tab", or "space" for any run of blanks.
    header : bool
    skip_rows : int
        The rows above the table.
    sheet : str or int
        A sheet's name or position from 1; or a MATLAB variable, or several joined by commas.
    decimal : {".", ","}
    date_order : {"dmy", "mdy", "ymd"}
    missing : list of str
        The spellings of a gap, in place of the usual ones. A blank cell is always a gap.
    text : list of str
        Columns to keep as they are written. They come back as ``Categorical``, which tells
        ``TableEncoder`` to do the same.
    like : Layout
        An earlier file's layout. Columns of the same name get its names, types and spellings.
    """

    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] | None = None
    text: Sequence[str] | None = None
    like: Layout | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise TableError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise TableError(f"--date-order takes dmy, mdy or ymd, not {self.date_order!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise TableError(f"--skip-rows takes a count of rows, not {self.skip_rows}.")
        if self.missing is None and self.like:
            object.__setattr__(self, "missing", self.like.missing)
        for name in ("missing", "text"):
            if (words := getattr(self, name)) is not None:
                words = [words] if isinstance(words, str) else words
                object.__setattr__(self, name, tuple(map(str, words)))


def counted(count: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: object, longest: int = 40) -> str:
    """A cell as a message shows it: short, and with control codes spelled out."""
    text = str(text)
    return repr(text if len(text) <= longest else text[: longest - 1] + "…")
