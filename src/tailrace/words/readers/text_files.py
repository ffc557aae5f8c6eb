"""Documents from plain text and JSON Lines: blocks of whole lines, from any part of a file."""

from __future__ import annotations

import codecs
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import closing, suppress
from functools import partial
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import read_range
from tailrace.words.options import WordsOptions
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import (
    BLOCK_BYTES,
    FEW_BYTES,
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
from tailrace.words.readers.json_records import JsonRecords
from tailrace.words.text.lines import count_line_ends, line_bounds
from tailrace.words.text.strings import Strings

_STREAM_BYTES = 64 << 20
_PEEK_BYTES = 1 << 16
_LINE_END = re.compile(rb"\r\n?|\n")


class LineSource:
    """A position counts the bytes of the file's text as UTF-8, without a byte-order mark."""

    unit = "line"

    def __init__(self, content: Content, options: WordsOptions, *, is_json: bool) -> None:
        self._content, self._file = content, content.file
        self._mark_bytes = len(codecs.BOM_UTF8) if content.head.startswith(codecs.BOM_UTF8) else 0
        self._can_seek = content.encoding == "utf-8" and not content.is_compressed
        self.most_parts = max(1, self._file.size) if self._can_seek else 1
        self._line_at, self._lock = {0: 1}, threading.Lock()
        self._parse: Callable[[bytes], Documents] = _parse_lines
        self.note: str | None = None
        if is_json:
            with closing(content.utf8_chunks()) as chunks:
                blocks = (data for data, _ in self._whole_lines(chunks, 0))
                records = JsonRecords(content.path, blocks, options, self.unit)
            self._parse = records.parse

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        if parts == 1 and self._content.is_all_in_head:
            data = _with_unix_endings(b"".join(self._content.utf8_chunks()))
            return iter([iter([Block(partial(self._parse, data), self._file.size, lambda: 1)])])
        if not self._can_seek:
            blocks = self._blocks(self._content.utf8_chunks(), 0)
            return iter([with_file_size(blocks, self._file.size, self._content.is_compressed)])
        size = self._file.size - self._mark_bytes
        start, end = size * part // parts, size * (part + 1) // parts
        return (self._read_lines(*ends) for ends in pairwise([*range(start, end, _STREAM_BYTES), end]))

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        for data, first_line in self._whole_lines(self._content.utf8_chunks(), 0):
            lines = enumerate(data.splitlines(keepends=True), first_line())
            target.write(b"".join(line for number, line in lines if number not in rows))

    def _read_lines(self, start: int, end: int) -> Stream:
        """The lines that begin from `start` up to `end`."""
        first, last = self._next_line(start), self._next_line(end)
        yield from self._blocks(self._read_between(first, last), first)

    def _blocks(self, chunks: Iterable[bytes], position: int) -> Stream:
        for data, first_line in self._whole_lines(chunks, position):
            yield Block(partial(self._parse, data), len(data), first_line)

    def _read_between(self, start: int, end: int) -> Iterator[bytes]:
        return (self._read(*ends) for ends in pairwise([*range(start, end, BLOCK_BYTES), end]))

    def _read(self, start: int, end: int) -> bytes:
        end = min(end + self._mark_bytes, self._file.size)
        return read_range(self._file.path, min(start + self._mark_bytes, end), end)

    def _next_line(self, position: int) -> int:
        """Where the first line begins that does not begin before `position`."""
        if position == 0:
            return 0
        for at in range(position - 1, position + MAX_DOCUMENT_BYTES, _PEEK_BYTES):
            data = self._read(at, at + _PEEK_BYTES + 1)  # One more, which may be the LF of a CRLF.
            match = _LINE_END.search(data)
            if match and match.start() < _PEEK_BYTES:
                return at + match.end()
            if len(data) <= _PEEK_BYTES:
                return at + len(data)
        raise InputError(self._file.path, TOO_LONG, f"line {self._line_number(position):,}")

    def _whole_lines(self, chunks: Iterable[bytes], start: int) -> Iterator[tuple[bytes, Callable[[], int]]]:
        """Blocks of lines that end in LF, each with a function that gives its first line's number."""
        held: list[bytes | memoryview] = []
        lines = 0
        for chunk in chunks:
            # A CR at the very end may be half of a CRLF.
            if cut := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
                data = _with_unix_endings(b"".join([*held, memoryview(chunk)[:cut]]))
                yield data, partial(self._line_number, start, lines)
                held, lines = [], lines + count_line_ends(data)
            held.append(chunk[cut:])
            if sum(map(len, held)) > MAX_DOCUMENT_BYTES + 1:
                raise InputError(self._file.path, TOO_LONG, f"line {self._line_number(start, lines):,}")
        if data := b"".join(held):
            yield _with_unix_endings(data), partial(self._line_number, start, lines)

    def _line_number(self, position: int, lines_on: int = 0) -> int:
        """Few blocks need their number, so the lines before a stream are counted only when one does."""
        with self._lock:
            if position not in self._line_at:
                known = max(at for at in self._line_at if at < position)
                line, last = self._line_at[known], b""
                for chunk in self._read_between(known, position):
                    line += count_line_ends(_with_unix_endings(chunk)) - (last + chunk[:1] == b"\r\n")
                    last = chunk[-1:]
                self._line_at[position] = line
            return self._line_at[position] + lines_on


class WholeFileSource:
    """A text file that is one document."""

    unit, most_parts = "line", 1

    def __init__(self, content: Content) -> None:
        self._content = content
        self.note: str | None = None

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        return iter([iter([Block(self._parse, self._content.file.size, lambda: 1)])])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        if not rows:
            target.writelines(self._content.utf8_chunks())

    def _parse(self) -> Documents:
        held = bytearray()
        for chunk in self._content.utf8_chunks():
            held += chunk
            if len(held) > MAX_DOCUMENT_BYTES:
                raise InputError(self._content.path, f"{TOO_LONG} Count it with text_document=line.")
        data = _with_unix_endings(bytes(held))
        try:
            data.decode()
        except UnicodeDecodeError as error:
            bad = BadRecord(data.count(b"\n", 0, error.start), NOT_UTF8)
            return Documents(Strings.of([]), np.empty(0, np.int64), bad_records=[bad])
        return Documents(Strings.of([data]), np.zeros(1, np.int64))


def _with_unix_endings(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _parse_lines(data: bytes) -> Documents:
    if len(data) <= FEW_BYTES:
        with suppress(UnicodeDecodeError):
            data.decode()
            texts = data.splitlines()
            return Documents(Strings.of(texts), np.arange(len(texts)))
    lines = Strings.gather(np.frombuffer(data, np.uint8), *line_bounds(data))
    return from_columns(lines.to_arrow(pa.large_string()), not_utf8=NOT_UTF8)
