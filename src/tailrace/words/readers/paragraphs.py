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
        held, size = [first], len(first)
        for line in lines:
            if not line.strip(_BLANK):
                break
            held.append(line)
            size = self._checked(size + len(line), row)
        return Record(row, _joined(held))

    def _checked(self, size: int, row: int) -> int:
        if size > MAX_DOCUMENT_BYTES:
            raise self._error(row, TOO_LONG)
        return size

    def _error(self, row: int, cause: str) -> InputError:
        return InputError(self._content.path, cause, f"line {row + 1:,}")


class WikiSource(ParagraphSource):
    def __init__(self, content: Content, options: WordsOptions) -> None:
        super().__init__(content)
        self._has_ids = options.lists_documents

    def _record(self, row: int, first: str, lines: Iterator[str]) -> Record:
        if not (tag := WIKI_START.match(first)):
            raise self._error(row, f"expected wikiextractor's <doc id=...>, not {shown(first.strip(), 30)}.")
        held: list[str] = []
        size = 0
        for line in lines:
            if line.strip(_BLANK) == "</doc>":
                name = tag["id"].encode(errors="replace") if self._has_ids else None
                return Record(row, _joined(held).strip(), None, name)
            if WIKI_START.match(line):
                break
            held.append(line)
            size = self._checked(size + len(line), row)
        raise self._error(row, "cut short: the article that starts here has no </doc>.")


def _joined(lines: list[str]) -> bytes:
    return "\n".join(line.rstrip("\r\n") for line in lines).encode(errors="surrogateescape")
