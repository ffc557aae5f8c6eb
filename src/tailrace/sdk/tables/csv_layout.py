"""Find a CSV file's separator and header row, and cut the rest into runs of whole records."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import BinaryIO

import numpy as np

from tailrace.sdk.errors import InputError
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.cells import evident_marks

MAX_RECORD_BYTES = 16 << 20
HEAD_BYTES = 1 << 20

_SEPARATORS = ",;\t|"
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;\t]*[\r\n]', re.IGNORECASE)
_TITLE_ROWS = 50
_SAMPLE_ROWS = 300
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet workbook or zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet workbook",
}

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


def column_key(name: str) -> str:
    """What is left of a column's name once spelling is set aside: `CPU Milli` is `cpu_milli`."""
    return re.sub(r"[\s_\-#\ufeff\u200b]+", "", name).casefold()


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    header_end: int  #: Lines up to and including the header.
    padded: bool  #: The header has spaces around its names, so those around cells mean nothing either.
    decimal_marks: dict[str, str | None]  #: By `column_key`. None where it cannot be told.
    quoted: bool = True  #: If not, a quotation mark is a character like any other.

    def records(self, text: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        """Each record with the line on which it starts."""
        return _records(text, self.separator, self.padded, first_line, self.quoted)


def _records(
    text: str, separator: str, padded: bool, first_line: int = 1, quoted: bool = True
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        skipinitialspace=padded,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = first_line
    for cells in reader:
        yield line, cells
        line = first_line + reader.line_num


def find_layout(path: Location, head: bytes, expected: Collection[str]) -> Layout:
    """The header is the first row with the most `expected` names; failing that, the first of the widest."""
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(path, f"this is {kind}. Save the table as CSV.")
    text = head.decode(errors="replace")
    if not text.strip():
        raise InputError(path, "the file is empty: expected a header row.")
    declared = _DECLARED_SEPARATOR.match(text)
    separators = [separator for separator in _SEPARATORS if separator == "," or separator in text]
    keys = {column_key(name) for name in expected}

    def merit(candidate: tuple[str, int, list[str]]) -> tuple[int, int]:
        names = {column_key(cell) for cell in candidate[2]} - {""}
        has_index = bool(names) and not candidate[2][0]  # pandas leaves its index column unnamed.
        return len(names & keys), 0 if names & keys else len(names) + has_index

    separator, line, header = max(
        (
            (separator, line, cells)
            for separator in (declared[1] if declared else separators)
            for line, cells in islice(_records(text, separator, True), bool(declared), _TITLE_ROWS)
        ),
        key=merit,
        default=(",", 1, []),
    )
    rows = list(islice(_records(text, separator, False), _TITLE_ROWS + _SAMPLE_ROWS))
    as_typed = next((cells for start, cells in rows if start == line), [])
    columns = zip_longest(header, *(cells for start, cells in rows if start > line), fillvalue="")
    return Layout(
        separator=separator,
        header=[cell.strip() for cell in header],
        header_end=line + sum(cell.count("\n") for cell in header),
        padded=any(cell != cell.strip() for cell in as_typed),
        decimal_marks=_decimal_marks(columns, separator),
    )


def headless_layout(head: bytes, header: Sequence[str]) -> Layout:
    """The layout of a file that has no header row: its separator is the one that gives rows of this width."""
    text = head.decode(errors="replace")
    title_rows = int(bool(_DECLARED_SEPARATOR.match(text)))

    def full_rows(separator: str) -> list[list[str]]:
        sample = islice(_records(text, separator, False), title_rows, _SAMPLE_ROWS)
        width = len(header)
        return [cells[:width] for _, cells in sample if len(cells) >= width and not any(cells[width:])]

    separator = max(_SEPARATORS, key=lambda separator: len(full_rows(separator)))
    rows = full_rows(separator)
    padded = bool(rows) and all(cell.startswith(" ") for cell in rows[0][1:])
    columns = zip(header, *rows, strict=True)
    return Layout(separator, list(header), title_rows, padded, _decimal_marks(columns, separator))


def _decimal_marks(columns: Iterable[Sequence[str]], separator: str) -> dict[str, str | None]:
    """Each column is its name and some cells. One that shows no mark follows the others, if they agree."""
    evident = {
        column_key(name): evident_marks(cells) if re.search("[.,]", "".join(cells)) else set[str]()
        for name, *cells in columns
    }
    others = set().union(*evident.values())
    # With commas between cells, a decimal comma is rare. With semicolons, 1.234 may well be a thousand.
    if separator == "," or (separator != ";" and not others):
        others.add(".")
    choices = {key: marks or others for key, marks in evident.items()}
    return {key: min(marks) if len(marks) == 1 else None for key, marks in choices.items()}


def split_records(
    path: Location, stream: BinaryIO, layout: Layout, size: int
) -> Iterator[tuple[range, bytes]]:
    """Yield what follows the header as runs of whole records, each with the numbers of its lines."""
    pending = stream.read(HEAD_BYTES)
    newline = b"\r" if pending.count(b"\r") > 2 * pending.count(b"\n") else b"\n"
    line = layout.header_end + 1
    pending = b"".join(pending.splitlines(keepends=True)[layout.header_end :]) if pending else b""
    while True:
        block = stream.read(size)
        pending += block
        end = _last_record_end(pending if block else pending + newline, layout, newline)
        if not block and end <= len(pending):
            place = f"line {line + pending.count(newline, 0, end)}"
            raise InputError(path, "a quoted cell starts in this row and is never closed.", place)
        if len(pending) - end > MAX_RECORD_BYTES:
            cause = (
                f"a row is longer than {format_size(MAX_RECORD_BYTES)}, or has a quote that is never closed."
            )
            raise InputError(path, cause, f"line {line + pending.count(newline, 0, end)}")
        records, pending = pending[:end], pending[end:]
        if records:
            breaks = _count_byte(records, newline)
            yield range(line, line + breaks + (not records.endswith(newline))), records
            line += breaks
        if not block:
            return


def _count_byte(data: bytes, byte: bytes) -> int:
    """`data.count(byte)`, five times as fast and without the GIL."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte[0]))


def _last_record_end(data: bytes, layout: Layout, newline: bytes) -> int:
    end = data.rfind(newline) + 1
    if not layout.quoted or b'"' not in data or data.count(b'"', 0, end) % 2 == 0:
        return end
    # A line break lies inside quotes, or a quote inside plain text: only a real scan can tell which.
    separator = re.escape(layout.separator.encode())
    cell = b'(?:%s"(?:[^"]++|"")*+"|(?!%s"))[^%s%s]*+' % (*[b" *" * layout.padded] * 2, separator, newline)
    whole_records = re.match(b"(?:%s(?:%s%s)*+%s)*+" % (cell, separator, cell, newline), data)
    return whole_records.end() if whole_records else 0
