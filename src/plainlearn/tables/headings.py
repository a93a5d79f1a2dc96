"""Finding where a table starts: titles, the header, and a second row of names or units.

The header is the row that does not look like the rows below it: it has words where they have
numbers or dates. Every row that is left out gets a note.
"""

import re
from collections import Counter
from itertools import pairwise, zip_longest
from typing import NamedTuple

from plainlearn.tables.gaps import GAPS
from plainlearn.tables.layout import Layout, ReadOptions, TableError, counted, quoted
from plainlearn.tables.names import distinct_names, loose

Row = list[str]

SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 30
_CELLS_TO_JUDGE = 2000  # a wide table shows its kinds in fewer rows

_NUMBER = re.compile(r"[-+−(]?[$€£¥₹]? ?[-(]?[.,]?\d+([.,'\s]\d+)*\.?(e[-+]?\d+)? ?[-)%$€£]?|-?inf")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ t].*)?|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}")
_UNIT_OR_CAPTION = re.compile(
    r"^[^(\[]*[/°²³?]|(\S+ ){4}"
    r"|^([kMmcµun]?([gmsVAWNJLl]|Hz|Pa|Wh)|[hdKCF]|min|sec|deg|ppm|rpm|lbs?|USD|EUR|(day|year)s)$"
)


class Heading(NamedTuple):
    """The columns' names, the rows above the table, and the row at which the data starts."""

    names: list[str]
    header: Row | None
    skipped_rows: int
    data_start: int
    notes: tuple[str, ...]

    @property
    def first_place(self) -> int:
        """How many rows lie between the header and the data."""
        return self.data_start - self.skipped_rows - bool(self.header)


def looks_like(cell: str) -> str:
    """A first impression of one cell: "gap", "date", "number", "boolean" or "text"."""
    cell = cell.strip().lower()
    if not cell or cell in GAPS:
        return "gap"
    if cell.removeprefix("-").replace(".", "", 1).isdecimal():  # most cells, without a pattern
        return "number"
    if cell[0].isalpha() and cell != "inf":
        return "boolean" if cell in ("true", "false") else "text"
    if _DATE.fullmatch(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(cell) else "text"


def filled(row: Row) -> list[str]:
    """The cells that are not blank."""
    return list(filter(None, map(str.strip, row)))


def find_heading(rows: list[Row], options: ReadOptions) -> Heading:
    """Where the table starts among a file's first rows."""
    used = [at for at in range(options.skip_rows or 0, len(rows)) if "".join(rows[at]).strip()]
    if not used:
        raise TableError("There is no table: the file is empty, or all its rows were skipped.")
    body = [rows[at] for at in used[len(used) // 2 :]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    kinds = _value_kinds(body[-min(20, 3 + _CELLS_TO_JUDGE // width) :])
    if options.skip_rows is None:
        used = _without_titles(rows, used, width)
    candidates = used[: _MOST_TITLE_ROWS if options.skip_rows is None else 1]

    at = None
    if options.header is not False:
        at = _find_header(rows, candidates, kinds, width, options.like)
    if at is None and options.header:
        at = used[0]
    if at is None:
        note = "No row looks like a header, so the columns are numbered (see --header)."
        notes = _title_note(rows[: used[0]]) + (note,) * (options.header is None)
        width = max(width, len(rows[used[0]]))
        return Heading(distinct_names([None] * width), None, used[0], used[0], notes)

    is_settled = options.header or options.skip_rows is not None or options.like
    return _heading_at(at, rows, kinds, bool(is_settled))


def _heading_at(at: int, rows: list[Row], kinds: dict[int, str], is_settled: bool) -> Heading:
    """The heading around the header: group names above it, and more names or units below it."""
    names, start, notes = rows[at], at + 1, _title_note(rows[:at])
    below, further = [*rows[start : start + 2], [], []][:2]
    is_rival = _is_rival(below, names, kinds)
    if is_rival and not is_settled and not _n_recurring(below, rows[start:]):
        raise TableError(
            f"The header could be {shown(names)} or, below it, {shown(below)}. Use "
            f"--skip-rows {at} for the first or --skip-rows {start} for the second."
        )
    if at and len(filled(rows[at - 1])) > 1 and len(rows[at - 1]) == len(names):
        names = [name.strip() or above for name, above in zip(names, rows[at - 1], strict=True)]
    has_labels = len(filled(below)) > len(kinds)
    is_data = (is_rival and has_labels) or (kinds and _has_words_for_values(further, kinds))
    if _is_subheading(below, kinds) and not is_data:
        start += 1
        if _spans_columns(names, below):
            names = _joined(names, below)
            notes += (f"The header runs on into a second row: {shown(below)}.",)
        else:
            notes += (f"Left out a row of units or captions below the header: {shown(below)}.",)
    return Heading(distinct_names(names), rows[at], at, start, notes)


def _value_kinds(body: list[Row]) -> dict[int, str]:
    """The columns that mostly hold numbers, dates or booleans, and which of these."""
    kinds = {}
    for position, column in enumerate(zip_longest(*body, fillvalue="")):
        seen = [kind for kind in map(looks_like, column) if kind != "gap"]
        if seen and (usual := max(seen, key=seen.count)) != "text":
            kinds[position] = usual
    return kinds


def _without_titles(rows: list[Row], used: list[int], width: int) -> list[int]:
    """Drop comments, and leading rows that have one cell of words above a wider table."""
    is_wide = any(len(filled(rows[at])) > 1 for at in used)

    def is_title(row: Row) -> bool:
        if row[0].startswith(("# ", "```")) and (len(row) != width or width == 1):
            return True
        is_index_header = len(row) == 2 and not row[0].strip()
        is_lone = len(filled(row)) == 1 and not is_index_header
        return is_wide and is_lone and (len(row) < width or looks_like(filled(row)[0]) == "text")

    first = next((index for index, at in enumerate(used) if not is_title(rows[at])), 0)
    return used[first:]


def _known_header(rows: list[Row], used: list[int], like: Layout) -> int | None:
    """The first row that mostly holds an earlier table's names."""
    names = {loose(column.name) for column in like.columns}
    for at in used:
        words = [cell for cell in filled(rows[at]) if looks_like(cell) != "number"]
        if 2 * sum(loose(word) in names for word in words) > len(words):
            return at
    return None


def _find_header(
    rows: list[Row], used: list[int], kinds: dict[int, str], width: int, like: Layout | None
) -> int | None:
    """The best of the rows above the data that could name its columns."""
    if like and (known := _known_header(rows, used, like)) is not None:
        return known
    if like and not like.header and not kinds:
        return None

    fullest = min(width, max(len(filled(rows[at])) for at in used))
    above_data = []
    for at in used:
        cells = filled(rows[at])
        is_caption = at + 1 not in used or cells[0].endswith(":")
        if _could_name(rows[at:], kinds):
            above_data.append(at)
            is_whole = _is_whole_header(rows[at:], kinds, width) if kinds else True
            n_names = len(set(cells) if kinds else cells)
            if is_whole and not is_caption and n_names >= fullest - 1:  # one may be blank or repeat
                break
        elif 2 * len(cells) > fullest and (above_data or not is_caption):
            break

    def merit(at: int) -> tuple[int, int, bool]:
        """Group names and units are less varied than a header; a title has a gap under it."""
        names = set(filled(rows[at]))
        n_words = sum(looks_like(name) == "text" and not name.endswith(":") for name in names)
        return len(names), n_words, at + 1 in used

    best = max(above_data, key=merit, default=None)
    return None if best is None or (not kinds and _recurs(rows[best], rows[best + 1 :])) else best


def _could_name(rows: list[Row], kinds: dict[int, str]) -> bool:
    """Whether the first row differs from the data in the columns that hold values."""
    if rows[0] == ["", "0"] and rows[1:] and rows[1][:1] == ["0"]:  # a pandas Series and its index
        return True
    alike, n_unlike = _compared(rows[0], kinds)
    return not kinds or n_unlike >= max(len(alike), 1) or _has_numbered_names(rows, kinds)


def _is_whole_header(rows: list[Row], kinds: dict[int, str], width: int) -> bool:
    """Whether the first row spans the table in words, with no row of years or the like under it."""
    are_words = all(looks_like(cell) == "text" for cell in filled(rows[0]))
    return are_words and len(rows[0]) >= width and not _has_numbered_names([*rows[1:], []], kinds)


def _compared(row: Row, kinds: dict[int, str]) -> tuple[list[int], int]:
    """Where the row has values like those of the data, and in how many columns something else."""
    seen = {at: looks_like(row[at]) for at in kinds if at < len(row)}
    alike = [at for at, kind in seen.items() if kind == kinds[at]]
    return alike, sum(kind != "gap" for kind in seen.values()) - len(alike)


def _has_numbered_names(rows: list[Row], kinds: dict[int, str]) -> bool:
    alike, n_unlike = _compared(rows[0], kinds)
    cells = [rows[0][at].strip() for at in alike]
    if not cells or not all(map(str.isdecimal, cells)):
        return False
    below = rows[1 : min(20, 4 + _CELLS_TO_JUDGE // len(alike))]
    under = [[other[at] for at in alike] for other in below if len(other) > alike[-1]]
    return _is_numbering(cells, under, has_names=n_unlike > 0)


def _is_numbering(cells: Row, under: list[Row], has_names: bool) -> bool:
    """Whether whole numbers are names, as years, wavelengths and 0, 1, 2 can be."""

    def whole(row: Row) -> list[int]:
        return [int(cell) for cell in row if cell.strip().isdecimal() and len(cell) < 6]

    def step(row: Row) -> int:
        numbers = whole(row)
        steps = {after - before for before, after in pairwise(numbers)}
        return steps.pop() if len(steps) == 1 and len(numbers) == len(row) else 0

    numbers = whole(cells)
    if not (numbers and under) or len(numbers) < len(cells):
        return False
    if step(cells) and len(cells) > (2 if has_names else 4):
        return not all(map(step, under))
    are_years = all(1800 <= number <= 2100 for number in numbers)
    if are_years and len(cells) == 1:
        return not any(map(whole, under))
    # Data would have more numbers of this size and form beneath it.
    near = range(min(numbers) - 50, max(numbers) + 50)
    if are_years and len(numbers) > 3 and numbers == sorted(set(numbers)):  # in uneven steps too
        return 2 * sum(n in near for row in under for n in whole(row)) < len(under) * len(numbers)
    is_run = abs(step(cells)) in (1, 5, 10) if are_years else (numbers[0], step(cells)) == (0, 1)
    return is_run and not all(sum(n in near for n in whole(row)) == len(row) for row in under)


def _recurs(row: Row, below: list[Row]) -> bool:
    """In a table of words alone, a first row whose words come again below it is data."""
    has_sentence = any(len(cell.split()) > 4 for cell in row)
    return 2 * _n_recurring(row, below) + has_sentence > len(row) or (
        len(row) == 1 and below.count(row) > 1
    )


def _n_recurring(row: Row, below: list[Row]) -> int:
    others = [other for other in below if other != row and len(other) == len(row)]
    return sum(any(other[at] == cell for other in others) for at, cell in enumerate(row) if cell)


def _is_rival(row: Row, header: Row, kinds: dict[int, str]) -> bool:
    """Whether the row under the header could be the header too: a new word for every column."""
    if not (kinds and all(at < len(row) and row[at].strip() for at in kinds)):
        return False
    words = filled(row)
    if not all(word[0].isalpha() and looks_like(word) == "text" for word in words):
        return False
    is_full = len(set(words)) == len(words) >= len(filled(header))
    n_units = sum(bool(_UNIT_OR_CAPTION.search(row[at].strip())) for at in kinds)
    return is_full and bool(row[0].strip() or not header[0].strip()) and 2 * n_units < len(kinds)


def _is_subheading(row: Row, kinds: dict[int, str]) -> bool:
    """Whether the row is a rule, units over the values alone, or a caption for every column."""
    cells = {position: cell.strip() for position, cell in enumerate(row) if cell.strip()}
    words = [cell for cell in cells.values() if cell != "-"]
    if not words:
        return 0 < len(cells) < len(row)
    if all(re.fullmatch(r":?[-=]{3,}:?", word) for word in words):
        return True
    if all(at in kinds or cell == "-" for at, cell in cells.items()):
        return all(map(_is_word, words))
    is_varied = len({cells.get(at) for at in kinds}) > 1  # unlike "absent" in every column
    return is_varied and _has_words_for_values(row, kinds)


def _has_words_for_values(row: Row, kinds: dict[int, str]) -> bool:
    return all(at < len(row) and _is_word(row[at]) for at in kinds)


def _is_word(cell: str) -> bool:
    return looks_like(cell) == "text" and not re.search(r"\d\d|^\W?\d", cell)


def _spans_columns(names: Row, below: Row) -> bool:
    """Whether a name is merged or repeated over several columns that the row below tells apart."""
    over = [name.strip() for name, word in zip(names, below, strict=False) if word.strip()]
    return ("" in over or len(set(over)) < len(over)) and any(map(str.isalpha, "".join(below)))


def _joined(groups: Row, names: Row) -> Row:
    """Each name after that of its group.

    >>> _joined(["Town", "Size", ""], ["", "width", "height"])
    ['Town', 'Size width', 'Size height']
    """
    spread: Row = []
    for group in groups:
        spread.append(group.strip() or (spread[-1] if spread else ""))
    return [
        f"{group} {name}" if name.strip() else own
        for own, group, name in zip_longest(groups, spread, names, fillvalue="")
    ]


def _title_note(rows: list[Row]) -> tuple[str, ...]:
    titles = [row for row in rows if filled(row)]
    if not titles:
        return ()
    count = counted(len(titles), "row")
    return (f"Skipped {count} above the table, from {shown(titles[0])} (see --skip-rows).",)


def shown(row: Row) -> str:
    """A row as a note shows it."""
    return quoted(" ".join(filled(row)))
