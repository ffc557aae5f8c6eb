"""Documents from CSV and TSV.

The header is found as for any table. The rows are parsed strictly, because in a corpus a stray quote would
otherwise join documents without a sign, and a row that looks like a comment is still a document.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Set
from itertools import islice
from typing import BinaryIO

from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.sdk.summary import counted
from tailrace.sdk.tables.csv_layout import find_layout
from tailrace.words.options import WordsOptions
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import (
    MAX_DOCUMENT_BYTES,
    TOO_LONG,
    BadRecord,
    Record,
    Stream,
    blocks_of,
    with_file_size,
)
from tailrace.words.readers.fields import CANDIDATES, FieldFinder
from tailrace.words.readers.formats import Format

_UNCLOSED = "a quoted cell starts in this row and is never closed."
_STRAY_QUOTE = "a quoted cell has a quote inside that is not doubled, or text after its closing quote."
_SWALLOWED_ROWS = "a quoted cell spans lines that each look like a row."
_QUOTE_FAULTS = (_UNCLOSED, _STRAY_QUOTE, _SWALLOWED_ROWS)

csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))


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
            lines = io.StringIO(head, newline="").readlines()[: None if content.is_all_in_head else -1]
            telling = (_STRAY_QUOTE, _UNCLOSED) if content.is_all_in_head else (_STRAY_QUOTE,)
            self._has_quoting = not any(row in telling for _, row in self._rows(lines))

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
        blocks = blocks_of(self._records(), self._group is not None)
        return iter([with_file_size(blocks, self._content.file.size, self._content.is_compressed)])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        self._content.copy_lines((record.row + 1 for record in self._records()), rows, target)

    def _records(self) -> Iterator[Record | BadRecord]:
        advice = " Set input_format to raw-tsv if quotes are plain text here, or else to tsv."
        for row, cells in self._rows(self._content.lines()):
            if cells in _QUOTE_FAULTS:
                # After such a fault it is not known where the next row starts, so the whole file is bad.
                cause = f"{cells}{advice if self._separator == chr(9) else ''}"
                raise InputError(self._content.path, cause, f"line {row + 1:,}")
            if len(cells) < self._width or any(cells[self._width :]):
                why = "Is a separator unquoted?" if cells[self._width :] else "Is a line break unquoted?"
                yield BadRecord(row, f"the row has {counted(len(cells), 'cells')}, not {self._width}. {why}")
                continue
            text = "\n".join([cells[column] for column in self._texts]).encode(errors="surrogateescape")
            group = None if self._group is None else cells[self._group].encode(errors="surrogateescape")
            name = None if self._id is None else cells[self._id].encode(errors="surrogateescape")
            yield Record(row, text, group or None, name)

    def _rows(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str] | str]]:
        """The cells of each row below the header, or else its fault, with the line that it starts on."""
        row_lines: list[str] = []
        row = self._header_end

        def remembered() -> Iterator[str]:
            for line in islice(lines, self._header_end, None):
                if len(line) > MAX_DOCUMENT_BYTES:
                    raise InputError(self._content.path, TOO_LONG, f"line {row + 1:,}")
                row_lines.append(line)
                yield line

        reader = csv.reader(
            remembered(),
            delimiter=self._separator,
            quoting=csv.QUOTE_MINIMAL if self._has_quoting else csv.QUOTE_NONE,
            skipinitialspace=self._is_padded,
            strict=True,
        )
        try:
            for cells in reader:
                if len(row_lines) > 1 and self._look_like_rows(row_lines):
                    yield row, _SWALLOWED_ROWS
                elif not self._is_filler(cells):
                    yield row, cells
                row += len(row_lines)
                row_lines.clear()
        except csv.Error as error:
            yield row, _STRAY_QUOTE if "expected after" in str(error) else _UNCLOSED

    def _look_like_rows(self, lines: list[str]) -> bool:
        is_in_doubt = self._separator == "\t" and self._width > 1 and not self._quoting_is_named
        return is_in_doubt and all(line.count("\t") == self._width - 1 for line in lines)

    def _is_filler(self, cells: list[str]) -> bool:
        """A blank line, a spreadsheet's row of separators, or the header of a file that was appended."""
        if len(cells) == self._width == 1:
            return False
        if not any(cell.strip("\x1a \t") for cell in cells):
            return True
        return bool(self._header) and [cells[0].lstrip("\ufeff"), *cells[1:]] == self._header
