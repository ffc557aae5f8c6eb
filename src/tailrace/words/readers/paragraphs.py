"""Documents of several lines in plain text: parted by blank lines, or between wikiextractor's tags."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import BinaryIO

from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.words.options import WordsOptions
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import (
    MAX_DOCUMENT_BYTES,
    TOO_LONG,
    Record,
    Stream,
    blocks_of,
    with_file_size,
)

WIKI_START = re.compile(r'<doc id="(?P<id>[^"\n]*)".*>\s*$', re.MULTILINE)

_BLANK = " \t\r\n"


class ParagraphSource:
    unit, most_parts = "line", 1
    note: str | None = None

    def __init__(self, content: Content) -> None:
        self._content = content

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        blocks = blocks_of(self._records())
        return iter([with_file_size(blocks, self._content.file.size, self._content.is_compressed)])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        self._content.copy_lines((record.row + 1 for record in self._records()), rows, target)

    def _records(self) -> Iterator[Record]:
        lines = enumerate(self._content.lines())
        for row, line in lines:
            if line.strip(_BLANK):
                yield self._record(row, line, (later for _, later in lines))

    def _record(self, row: int, first: str, lines: Iterator[str]) -> Record:
        """Read the document that starts with the line `first`."""
        held = bytearray(_encoded(first))  # A list would take 60 bytes more for each line.
        for line in lines:
            if not line.strip(_BLANK):
                break
            self._add(held, line, row)
        return Record(row, bytes(held[:-1]))

    def _add(self, held: bytearray, line: str, row: int) -> None:
        held += _encoded(line)
        if len(held) > MAX_DOCUMENT_BYTES + 1:
            raise self._error(row, TOO_LONG)

    def _error(self, row: int, cause: str) -> InputError:
        return InputError(self._content.path, cause, f"line {row + 1:,}")


class WikiSource(ParagraphSource):
    def __init__(self, content: Content, options: WordsOptions) -> None:
        super().__init__(content)
        self._has_ids = options.lists_documents

    def _record(self, row: int, first: str, lines: Iterator[str]) -> Record:
        if not (tag := WIKI_START.match(first)):
            raise self._error(row, f"expected wikiextractor's <doc id=...>, not {shown(first.strip(), 30)}.")
        held = bytearray()
        for line in lines:
            if line.strip(_BLANK) == "</doc>":
                name = tag["id"].encode(errors="replace") if self._has_ids else None
                return Record(row, bytes(held.strip()), None, name)
            if WIKI_START.match(line):
                break
            self._add(held, line, row)
        raise self._error(row, "cut short: the article that starts here has no </doc>.")


def _encoded(line: str) -> bytes:
    return line.rstrip("\r\n").encode("utf-8", "surrogateescape") + b"\n"
