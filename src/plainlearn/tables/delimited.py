"""CSV and its relatives: bytes to blocks of text, and the separator and heading of the first."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import IO

import numpy as np

from plainlearn.tables import sources
from plainlearn.tables.headings import SAMPLE_ROWS, Heading, Row, find_heading, looks_like
from plainlearn.tables.layout import Grid, Layout, ReadOptions, TableError
from plainlearn.tables.margins import without_empty_rows, without_footnotes
from plainlearn.tables.names import distinct_names
from plainlearn.tables.splitting import Splitter, split_lines

BLOCK_BYTES = 8 << 20
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "cp1256", "gb18030", "cp932"]

_SEPARATORS = "\t;|,"  # on a tie the rarer character wins, since commas also occur inside cells
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_BYTES = 1 << 16


def read_text(file: IO[bytes], options: ReadOptions) -> Iterator[Grid]:
    """The cells of delimited text, a block at a time."""
    text = _Text(file, options.encoding)
    blocks = text.blocks()
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    separator, heading, n_lines = _understand_start(first, options)
    layout = Layout("text", None, separator, None, bool(heading.header), heading.skipped_rows)

    splitter = Splitter(separator, heading.names, n_lines)
    block = b"".join(first.split(b"\n", n_lines)[n_lines:])
    place, notes = heading.first_place, heading.notes
    for following in chain(blocks, [None]):
        cells, split_notes = splitter.split(block, is_last=following is None)
        layout = replace(layout, encoding=text.encoding or "utf-8", notes=notes + split_notes)
        grid = Grid.starting_at(place, cells, layout)
        if following is None:
            grid = without_footnotes(grid)
            if not (options.encoding or "utf" in (text.encoding or "utf")):
                grid = grid.noting(f"The text seems to be {text.encoding}; if not, see --encoding.")
        yield without_empty_rows(grid, heading.header)
        block, place, notes = following or b"", place + cells.height, ()


class _Text:
    """A file as blocks of whole lines, in UTF-8 with plain line ends."""

    def __init__(self, file: IO[bytes], encoding: str | None) -> None:
        self.file, self.encoding = file, encoding

    def blocks(self) -> Iterator[bytes]:
        rest = b""
        for block in self._decoded():
            end = block.rfind(b"\n") + 1 if len(rest) + len(block) >= BLOCK_BYTES else 0
            if end:
                yield b"".join((rest, memoryview(block)[:end]))
            rest = block[end:] if end else rest + block
            if len(rest) > sources.MAX_LINE_BYTES:
                raise TableError(f"A line is over the limit of {sources.MAX_LINE_BYTES >> 20} MiB.")
        if rest:
            yield rest.rstrip(b"\x1a")

    def _decoded(self) -> Iterator[bytes]:
        """ASCII is the same in every encoding, so the choice waits for the first other byte."""
        decoder, line_ends, has_returns = None, io.IncrementalNewlineDecoder(None, True), False
        try:
            while block := self.file.read(BLOCK_BYTES):
                if self.encoding is None and not block.isascii():
                    block += self.file.readline(_SAMPLE_BYTES)
                    self.encoding = _detect_encoding(block)
                if self.encoding:
                    "".encode(self.encoding)  # refuses codecs that are not for text
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                has_returns = has_returns or b"\r" in block
                if decoder or has_returns:
                    text = decoder.decode(block) if decoder else block.decode()
                    block = line_ends.decode(text).encode()
                yield block
            if decoder:
                decoder.decode(b"", final=True)  # refuses a last character that is cut short
        except LookupError as error:
            raise TableError(f"--encoding {self.encoding!r} is not a known encoding.") from error
        except UnicodeError as error:
            raise TableError(
                f"The file is not all {self.encoding} text. Name its encoding with --encoding."
            ) from error


def _detect_encoding(block: bytes) -> str:
    import chardet

    first_sign = int(np.argmax(np.frombuffer(block, np.uint8) > 127))
    sample = block[max(0, first_sign - 100) :]  # chardet reads only the start of what it is given
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=ENCODINGS)
    best = [one["encoding"] for one in guesses if one["confidence"] == guesses[0]["confidence"]]
    if best[0] is None:
        raise _not_text()
    names = [codecs.lookup(str(name)).name for name in best]
    if len({sample.decode(name, "replace") for name in names}) > 1:
        raise TableError(f"The text could be {' or '.join(names)}. Say which with --encoding.")
    return names[0]


def _not_text() -> TableError:
    return TableError(
        "This is not a table in a known format (text, gzip, xlsx, Parquet or MATLAB). "
        "If it is text, name its encoding with --encoding."
    )


def _understand_start(block: bytes, options: ReadOptions) -> tuple[str, Heading, int]:
    """The separator, the heading, and the number of lines above the data."""
    if block[:1000].count(0) > max(2, len(block[:1000]) // 4):
        raise _not_text()
    skipped = options.skip_rows or 0
    head = list(islice(io.BytesIO(block), skipped + SAMPLE_ROWS))
    # Long lines make a shorter sample, but one that still reaches past the titles.
    n_sampled = max(skipped + 12, int(np.sum(np.cumsum(list(map(len, head))) < _SAMPLE_BYTES)))
    lines = [line.decode() for line in head[:n_sampled]]
    if lines and re.match(r'\s*(\[\s*)?\{\s*("|$)|\s*<(\?xml|!doctype|html)|%PDF', lines[0], re.I):
        raise TableError("This is JSON, markup or PDF, not a table. Save it as CSV or xlsx.")

    hint = re.fullmatch(r'"?sep=(.)"?\n', lines[0]) if lines else None
    if hint:
        lines[0] = "\n"
    separator = options.separator or (hint[1] if hint else _find_separator(lines[skipped:]))
    separator = _SEPARATOR_NAMES.get(separator, separator)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise TableError(f"--separator takes one character, 'tab' or 'space', not {separator!r}.")

    records = list(split_lines(lines, separator))
    rows = [row for row, _ in records]
    if separator == " ":
        rows = _with_comments_whole(_with_names_whole(rows, [lines[n - 1] for _, n in records]))
    sources.require_shape(1, max(map(len, rows), default=0))
    heading = find_heading(rows, options)
    n_lines = records[heading.data_start - 1][1] if heading.data_start else 0
    # Between commas, one cell too many is more often a decimal comma, which has no quotes.
    is_like_r = separator in " \t" or "".join(lines[n_lines : n_lines + 1]).startswith('"')
    if heading.header and is_like_r and _has_row_names(rows[heading.data_start :], heading.header):
        heading = heading._replace(names=distinct_names([None, *heading.header]))
    return separator, heading, n_lines


def _has_row_names(rows: list[Row], header: Row) -> bool:
    """R's write.table starts each row with a name of its own, which the header leaves out."""
    rows = [row for row in rows if row]
    is_one_longer = {len(row) for row in rows} == {len(header) + 1}
    is_named = len({row[0] for row in rows}) == len(rows)
    return is_one_longer and is_named and any(row[-1].strip() for row in rows)


def _with_names_whole(rows: list[Row], lines: list[str]) -> list[Row]:
    """Above aligned columns, wide gaps part the names: ``body mass   height`` is two of them."""
    width = max(map(len, rows[len(rows) // 2 :]), default=0)
    parted = (re.split(r"\s\s+|\t", line.strip()) for line in lines)
    pairs = zip(rows, parted, strict=True)
    return [names if len(row) > width == len(names) > 1 else row for row, names in pairs]


def _with_comments_whole(rows: list[Row]) -> list[Row]:
    """A comment is one cell, unless it names each number below it, as NumPy and gnuplot write."""
    result = []
    for row, below in pairwise([*rows, []]):
        if row[:1] == ["#"]:
            is_header = list(map(looks_like, below)) == ["number"] * (len(row) - 1)
            row = row[1:] if is_header and ":" not in "".join(row) else [" ".join(row)]
        result.append(row)
    return result


def _find_separator(lines: list[str]) -> str:
    """The character that splits the most lines into the same number of cells."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(("# ", "```"))] or lines

    def agreement(separator: str) -> float:
        if separator != " " and not any(separator in line for line in lines):
            return 0
        rows = [row for row, _ in split_lines(lines, separator)]
        width, count = Counter(map(len, reversed(rows))).most_common(1)[0]
        # A quote left inside a cell is a sign of having split in the wrong places.
        has_quotes = any(row[0].endswith('"') or row[-1].endswith('"') for row in rows[:1])
        return (count - has_quotes / 2) / len(rows) if width > 1 else 0

    if not lines:
        return ","
    if re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0]):
        return " "
    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if _is_one_column(lines, best):
        return "\t"
    words = [word for line in lines[-10:] for word in line.split()[:100]]
    numbers = sum(looks_like(word) in ("number", "date") for word in words) / len(words)
    could_be_prose = scores[best] or len(lines[0].split()) == 1
    is_aligned = best == "\t" and all(re.search(r"\d  +-?\d", line) for line in lines)
    to_beat = 0.6 if is_aligned else max(scores[best], 0.6)  # a tab can be one more blank
    if agreement(" ") > to_beat and numbers > (0.5 if could_be_prose else 0):
        return " "
    return best if scores[best] else ","


def _is_one_column(lines: list[str], separator: str) -> bool:
    """Whether a name stands over single values, such as 1,5 or 3 May 2024, that would split."""
    if len(lines) < 2 or (separator in lines[0]) or not re.search("[, ]", "".join(lines[1:])):
        return False
    if any(mark in line for line in lines for mark in '\t"'):
        return False
    value = re.compile(r"-?\d+([,.\xa0\u202f]\d{3})*([,.]\d+)?")
    return looks_like(lines[0]) == "text" and all(
        value.fullmatch(line.strip()) or looks_like(line) in ("date", "gap") for line in lines[1:]
    )
