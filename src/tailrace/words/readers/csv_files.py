"""Documents from CSV and TSV.

The header is found as for any table. The rows are parsed strictly, because in a corpus a stray quote would
otherwise join documents without a sign, and a row that looks like a comment is still a document.
"""

from __future__ import annotations

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Set
from functools import partial
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.errors import shown
from tailrace.sdk.summary import counted
from tailrace.sdk.tables.csv_layout import find_layout
from tailrace.words.options import WordsOptions
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import (
    MAX_BLOCK_ROWS,
    MAX_DOCUMENT_BYTES,
    NOT_UTF8,
    TOO_LONG,
    BadRecord,
    Block,
    Documents,
    Stream,
    from_columns,
    with_file_size,
)
from tailrace.words.readers.fields import CANDIDATES, FieldFinder
from tailrace.words.readers.formats import Format
from tailrace.words.readers.read_ahead import ReadAhead
from tailrace.words.text.csv_rows import IN_QUOTES, STRAY_QUOTE, CsvRows, scan_rows
from tailrace.words.text.strings import Strings

_UNCLOSED = "a quoted cell starts in this row and is never closed."
_STRAY_QUOTE = "a quoted cell has a quote inside that is not doubled, or text after its closing quote."
_SWALLOWED_ROWS = "a quoted cell spans lines that each look like a row."
_BLANK = "\x1a \t"


class _Scan(NamedTuple):
    data: Bytes
    rows: CsvRows
    first_line: int
    fault: str | None  #: Of the row after these.


class CsvSource:
    unit, most_parts = "line", 1
    note: str | None = None

    def __init__(self, content: Content, options: WordsOptions, kind: Format) -> None:
        self._content, self._quoting_is_named = content, options.input_format == "tsv"
        head = content.head.decode(content.encoding, "replace").removeprefix("\ufeff")
        columns = self._read_header(head, options, kind)
        finder = FieldFinder(options, "column")
        finder.look_at(dict.fromkeys(columns, ""))
        fields = finder.fields(content.path)
        for (name,) in fields.paths:
            if (count := columns.count(name)) > 1:
                raise InputError(content.path, f"{count} columns are called {shown(name)}.", "header")
        self._texts = [columns.index(name) for (name,) in fields.texts]
        self._group = columns.index(fields.group[0]) if fields.group else None
        self._id = columns.index(fields.id) if fields.id else None
        self._width, self._has_quoting = len(columns), kind != "raw-tsv"
        if self._has_quoting and self._separator == "\t" and not self._quoting_is_named:
            # pandas and spreadsheets quote cells in TSV. Most other programs write quotes as plain text.
            telling = (_STRAY_QUOTE, _UNCLOSED) if content.is_all_in_head else (_STRAY_QUOTE,)
            self._has_quoting = not any(scan.fault in telling for scan in self._scans([head.encode()]))

    def _read_header(self, head: str, options: WordsOptions, kind: Format) -> list[str]:
        """The columns' names. If the text's columns are given by number, there is no header."""
        names = options.text_fields or list(CANDIDATES)
        first_line = self._content.first_text.partition("\n")[0]
        is_misnamed = (
            "\t" not in first_line and bool({",", ";"} & set(first_line)) and not options.input_format
        )
        declared = "" if kind == "csv" or (is_misnamed and not names[0].isdecimal()) else "sep=\t\n"
        expected = [options.doc_column or names[0], *names, *CANDIDATES]
        layout = find_layout(self._content.path, (declared + head).encode(), expected)
        self._separator, self._is_padded = layout.separator, layout.padded
        self._header, self._header_end = layout.header, layout.header_end - bool(declared)
        rows = csv.reader(io.StringIO(head, newline=""), delimiter=layout.separator)
        first = [cell.strip() for cell in next(filter(None, rows), [])]
        if all(name.isdecimal() and name not in first for name in names):
            self._header, self._header_end, self._is_padded = [], 0, False
            return [str(number + 1) for number in range(len(first))]
        if len(first) == len(layout.header) and all(first) and len(first) > 1:  # A full row is no title.
            self._header, self._header_end = first, rows.line_num
        return self._header

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        blocks = (
            Block(partial(self._parse, scan.rows), int(scan.rows.starts[-1]), partial(int, scan.first_line))
            for scan in self._checked_scans()
        )
        return iter([with_file_size(blocks, self._content.file.size, self._content.is_compressed)])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        def starts() -> Iterator[int]:
            for scan in self._checked_scans():
                good, bad = self._records(scan.rows)
                lines = [*scan.rows.lines[good].tolist(), *(record.row for record in bad)]
                yield from (scan.first_line + line for line in sorted(lines))

        self._content.copy_lines(starts(), rows, target)

    def _scans(self, chunks: Iterable[bytes]) -> Iterator[_Scan]:
        """The rows below the header, up to the first fault. There is at least one scan."""
        window, line = ReadAhead(chain(chunks, [b"\n"])), 1
        while True:
            data, lines_above = window.data, max(0, self._header_end + 1 - line)
            rows = scan_rows(
                data,
                self._separator.encode(),
                lines_above or MAX_BLOCK_ROWS,
                has_quoting=self._has_quoting and not lines_above,
                is_padded=self._is_padded,
            )
            used, fault = int(rows.starts[-1]), None
            if rows.outcome == STRAY_QUOTE:
                fault = _STRAY_QUOTE
            elif not used and (window.is_last or len(data) > MAX_DOCUMENT_BYTES + 2) and len(data):
                fault = _UNCLOSED if rows.outcome == IN_QUOTES else TOO_LONG
            is_done = fault or (window.is_last and not len(data))
            if is_done or (used and not lines_above):
                yield _Scan(data, rows, line, fault)
            if is_done:
                return
            line += int(rows.lines[-1])
            window.advance(used)

    def _checked_scans(self) -> Iterator[_Scan]:
        """After a fault in the quotes it is not known where the next row starts, so the whole file is bad."""
        advice = " Set input_format to raw-tsv if quotes are plain text here, or else to tsv."
        for scan in self._scans(self._content.utf8_chunks()):
            row = self._row_of_rows(scan)
            if cause := scan.fault if row is None else _SWALLOWED_ROWS:
                cause += advice if self._separator == "\t" and cause != TOO_LONG else ""
                line = scan.first_line + scan.rows.lines[-1 if row is None else row]
                raise InputError(self._content.path, cause, f"line {line:,}")
            yield scan

    def _row_of_rows(self, scan: _Scan) -> int | None:
        """The first row of several lines that each look like a row, in TSV that may have no quoting."""
        starts, lines = scan.rows.starts, np.diff(scan.rows.lines)
        if self._separator != "\t" or self._width == 1 or self._quoting_is_named or not (lines > 1).any():
            return None
        tabs = np.diff(np.searchsorted(np.flatnonzero(scan.data == ord("\t")), starts))
        for row in np.flatnonzero((lines > 1) & (tabs == lines * (self._width - 1))).tolist():
            text = scan.data[starts[row] : starts[row + 1]].tobytes()
            if all(line.count(b"\t") == self._width - 1 for line in text.splitlines()):
                return int(row)
        return None

    def _parse(self, rows: CsvRows) -> Documents:
        good, bad = self._records(rows)
        firsts, kind = rows.first_cells[good], pa.large_string()
        texts = rows.cells.take((firsts[:, None] + self._texts).ravel())
        if len(self._texts) > 1:
            texts = texts.joined(np.arange(len(texts)), np.full(len(good), len(self._texts)))

        def column(number: int | None) -> pa.Array | None:
            cells = None if number is None else rows.cells.take(firsts + number)
            return None if cells is None else cells.to_arrow(kind, cells.lengths > 0)

        lines = rows.lines[good]
        return from_columns(texts.to_arrow(kind), column(self._group), lines, bad, NOT_UTF8, column(self._id))

    def _records(self, rows: CsvRows) -> tuple[Ints, list[BadRecord]]:
        """The rows that hold a document, and those that have the wrong number of cells."""
        widths, bad = np.diff(rows.first_cells), []
        is_good = widths > 0
        is_plain = widths == 1 if self._width == 1 else (widths == self._width) & ~self._may_be_filler(rows)
        for row in np.flatnonzero(is_good & ~is_plain).tolist():
            numbers = range(*rows.first_cells[row : row + 2])
            cells = [rows.cells.item(number).decode(errors="surrogateescape") for number in numbers]
            if self._is_filler(cells):
                is_good[row] = False
            elif len(cells) < self._width or any(cells[self._width :]):
                why = "Is a separator unquoted?" if cells[self._width :] else "Is a line break unquoted?"
                cause = f"the row has {counted(len(cells), 'cells')}, not {self._width}. {why}"
                bad.append(BadRecord(int(rows.lines[row]), cause))
                is_good[row] = False
        return np.flatnonzero(is_good), bad

    def _may_be_filler(self, rows: CsvRows) -> np.ndarray:
        """True for every row that `_is_filler`, and for few others."""
        joined = Strings(rows.cells.data, rows.cells.offsets[rows.first_cells])
        first, last = joined.data[joined.offsets[:-1]], joined.data[joined.offsets[1:] - 1]
        header, sizes = "".join(self._header).encode(), joined.lengths
        is_like_header = (sizes == len(header)) & (last == header[-1]) if header else False
        may_be_blank = (sizes == 0) | (np.maximum(first, last) <= ord(" "))
        return np.asarray(may_be_blank | is_like_header | (first == codecs.BOM_UTF8[0]))

    def _is_filler(self, cells: list[str]) -> bool:
        """A spreadsheet's row of separators, or the header of a file that was appended."""
        if not any(cell.strip(_BLANK) for cell in cells):
            return True
        return bool(self._header) and [cells[0].lstrip("\ufeff"), *cells[1:]] == self._header
