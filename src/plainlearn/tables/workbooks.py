"""Workbooks: which sheet holds the table, and its cells as text.

fastexcel reads the values. What it does not report is looked up in the sheet's XML: how far the
sheet reaches, which cells are merged, and whether formulas were saved with their results.
"""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl

from plainlearn.tables import sources
from plainlearn.tables.headings import SAMPLE_ROWS, find_heading
from plainlearn.tables.layout import Grid, Layout, ReadOptions, TableError, counted, quoted
from plainlearn.tables.margins import without_empty_rows, without_footnotes
from plainlearn.tables.names import listed, match_names
from plainlearn.tables.numerals import TYPED_MARK, read_numbers

_VALUE = re.compile(rb'<(?:x:)?c r="([A-Z]{1,3})(\d+)"[^>/]*>')
_MERGE = re.compile(rb'<(?:x:)?mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)"')
_UNSAVED_FORMULA = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


class Survey(NamedTuple):
    """A sheet's merged cells as (column, first row, stop row), and its formulas with no result."""

    merges: Sequence[tuple[int, int, int]] = ()
    n_unsaved: int = 0


def read_workbook(file: IO[bytes], options: ReadOptions) -> Iterator[Grid]:
    """The table on the chosen sheet, or else on the only sheet that holds one."""
    import fastexcel

    content = file.read()
    with sources.reporting_damage("a workbook without a password"):
        surveys = _survey_sheets(content) if content.startswith(b"PK") else {}
        book = fastexcel.read_excel(content)
        name, notes = _choose_sheet(book, options)
        cells, first_column = _sheet_text(book, name)
    survey = surveys.get(name, Survey())
    if survey.n_unsaved:
        notes += (
            f"Found {counted(survey.n_unsaved, 'formula')} with no saved result, which count as "
            "missing. To work them out, save the file from a spreadsheet program.",
        )

    top = cells.head((options.skip_rows or 0) + SAMPLE_ROWS).fill_null("")
    heading = find_heading([list(row) for row in top.rows()], options)
    cells.columns = heading.names
    if any(column.str.contains(TYPED_MARK).any() for column in cells):
        # Only a real number can be read as a boolean, which tells 1.234 from the text "1.234".
        reals = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
        pairs = zip(cells, reals, strict=True)
        cells = pl.DataFrame([_in_one_spelling(*pair, options.decimal) for pair in pairs])
    cells = _unmerged(cells, survey, first_column, heading.data_start)
    layout = Layout("workbook", None, None, name, bool(heading.header), heading.skipped_rows)
    grid = Grid.starting_at(heading.first_place, cells.slice(heading.data_start), layout)
    yield without_empty_rows(without_footnotes(grid.noting(*notes, *heading.notes)), heading.header)


def _survey_sheets(content: bytes) -> dict[str, Survey]:
    """Each sheet's survey by name. An archive that would take too much memory is refused."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        sources.require_expansion(unpacked, len(content))
        sources.require_size(unpacked)
        members = archive.namelist()
        if "content.xml" in members or "xl/workbook.bin" in members:  # ods and xlsb
            return {}
        if "xl/workbook.xml" not in members:
            raise TableError(f"This archive is not xlsx. Unpack it; it has {listed(members, 3)}.")
        links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
        paths = {link.get("Id"): link.get("Target", "").split("xl/")[-1] for link in links}
        return {
            sheet.attrib["name"]: _survey(archive.open(f"xl/{paths[link]}"))
            for sheet in ElementTree.parse(archive.open("xl/workbook.xml")).iterfind(".//{*}sheet")
            for attribute, link in sheet.items()
            if attribute.endswith("}id") and link
        }


def _survey(sheet: IO[bytes]) -> Survey:
    merges, n_unsaved, n_rows, n_columns, rest = [], 0, 0, 0, b""
    while block := sheet.read(1 << 24):
        part, end, rest = (rest + block).rpartition(b">")
        part += end
        if places := _VALUE.findall(part):
            n_rows = max(n_rows, *(int(row) for row in {row for _, row in places}))
            n_columns = max(n_columns, *map(_column_number, {letters for letters, _ in places}))
        # A sheet is held as a full rectangle, so two cells far apart can take all the memory.
        sources.require_shape(n_rows, n_columns, sources.MAX_GRID_CELLS)
        for letters, first, last in _MERGE.findall(part):
            merges.append((_column_number(letters) - 1, int(first) - 1, int(last)))
        for formula in _UNSAVED_FORMULA.finditer(part):  # a result of "" has the type "str"
            cell = part[max(0, part.rfind(b"<c ", 0, formula.start())) : formula.start()]
            n_unsaved += b't="str"' not in cell
    return Survey(merges, n_unsaved)


def _column_number(letters: bytes) -> int:
    """A is 1, Z is 26 and AA is 27."""
    return sum((code - 64) * 26**at for at, code in enumerate(reversed(letters)))


def _choose_sheet(book: Any, options: ReadOptions) -> tuple[str, tuple[str, ...]]:
    names: list[str] = book.sheet_names
    if options.sheet is not None:
        wanted = str(options.sheet)
        positions = {str(position): name for position, name in enumerate(names, 1)}
        if chosen := match_names([wanted], names).get(wanted) or positions.get(wanted):
            return chosen, ()
        raise TableError(f"There is no sheet {quoted(wanted)}; there are {listed(names, 20)}.")
    if len(names) == 1:
        return names[0], ()

    sizes = {}
    for name in names:
        sheet = book.load_sheet(name, header_row=None, n_rows=1, dtypes="string")
        is_table = sheet.visible == "visible" and sheet.width > 1 and sheet.total_height > 1
        sizes[name] = (is_table, sheet.width * sheet.total_height)
    name, second = sorted(names, key=sizes.__getitem__, reverse=True)[:2]
    # Notes and summaries are much smaller than the data that they describe.
    if sizes[second][0] and 3 * sizes[second][1] > sizes[name][1]:
        tables = [name for name in names if sizes[name][0]]
        if not (options.like and options.like.sheet in tables):
            raise TableError(f"Several sheets hold a table: {listed(tables)}. Choose with --sheet.")
        name = str(options.like.sheet)
    others = listed([other for other in names if other != name])
    return name, (f"Read the sheet {quoted(name)}, and not {others} (see --sheet).",)


def _sheet_text(book: Any, name: str) -> tuple[pl.DataFrame, int]:
    """Every cell as text, to be typed as in a CSV file; and the blank columns on the left."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    first_column = sheet.selected_columns[0].absolute_index if sheet.width else 0
    text = sheet.to_polars()
    # As text, fastexcel rounds numbers to nine places.
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()

    def restored(cells: pl.Series, exact: pl.Series) -> pl.Series:
        was_rounded = (cells.cast(pl.Float64, strict=False) != exact).fill_null(False)
        cells = exact.cast(pl.String).zip_with(was_rounded, cells)
        # A workbook keeps a day as its midnight, and a time of day as a moment in 1899.
        return cells.str.replace(r"^1899-12-3[01] ([\d:.]+)$|^([\d-]{10}) 00:00:00$", "${1}${2}")

    return pl.DataFrame([restored(*pair) for pair in zip(text, numbers, strict=True)]), first_column


def _in_one_spelling(cells: pl.Series, reals: pl.Series, decimal: str | None) -> pl.Series:
    """The column with its real numbers in the decimal mark of those that were typed as text."""
    has_point = reals.is_not_null() & cells.str.contains(".", literal=True)
    typed = cells.filter(reals.is_null()).str.strip_chars()
    is_mixed = has_point.any() and typed.str.contains(TYPED_MARK).any()
    if not is_mixed or read_numbers(typed, decimal).spelling != ",":
        return cells
    return cells.str.replace(".", ",", literal=True).zip_with(has_point, cells)


def _unmerged(cells: pl.DataFrame, survey: Survey, first_column: int, start: int) -> pl.DataFrame:
    """A cell that is merged down several rows of data belongs to each of them."""
    origins: dict[int, Any] = {}
    for column, first, stop in survey.merges:
        at = column - first_column
        if 0 <= at < cells.width and start <= first < min(stop - 1, cells.height):
            if at not in origins:
                origins[at] = np.arange(cells.height)
            origins[at][first:stop] = first
    return cells.with_columns(cells.to_series(at).gather(rows) for at, rows in origins.items())
