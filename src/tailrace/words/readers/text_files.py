"""Documents from plain text and JSON Lines: blocks of whole lines, from any part of a file."""

from __future__ import annotations

import codecs
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.storage import FileInfo, read_range
from tailrace.sdk.text import open_decompressed, open_utf8
from tailrace.words.options import WordsOptions
from tailrace.words.readers.documents import (
    BLOCK_BYTES,
    MAX_DOCUMENT_BYTES,
    NOT_UTF8,
    TOO_LONG,
    BadRow,
    Block,
    Documents,
    Stream,
    check_text,
)
from tailrace.words.readers.json_records import Records
from tailrace.words.text.strings import Strings

_STREAM_BYTES = 64 << 20
_PEEK_BYTES = 1 << 16
_USUAL_EXPANSION = 4
_LINE_END = re.compile(rb"\r\n?|\n")


class TextSource:
    """A position counts the bytes of the file's text as UTF-8, without a byte-order mark."""

    def __init__(self, file: FileInfo, options: WordsOptions, *, is_json: bool) -> None:
        with open_decompressed(file.path) as stream:
            is_marked = stream.read(4).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self._file, self._encoding = file, None if is_marked else options.encoding
        self._is_one_document = options.text_document == "file" and not is_json
        self._records: Records | None = None
        raw = read_range(file.path, 0, min(file.size, _PEEK_BYTES))
        self._mark_bytes = len(codecs.BOM_UTF8) if raw.startswith(codecs.BOM_UTF8) else 0
        with closing(self._chunks()) as chunks:
            is_as_stored = next(chunks, b"").startswith(raw[self._mark_bytes :])
        self._can_seek = is_as_stored and not (self._encoding or self._is_one_document)
        self.most_parts = max(1, file.size) if self._can_seek else 1
        if is_json:
            with closing(self._chunks()) as chunks, self._placing_faults(0):
                blocks = (data for _, data in self._whole_lines(chunks, 0))
                self._records = Records(file.path, (line for b in blocks for line in b.splitlines()), options)

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        if not self._can_seek:
            return iter([self._read_all()])
        size = self._file.size - self._mark_bytes
        start, end = size * part // parts, size * (part + 1) // parts
        return (self._read_lines(*ends) for ends in pairwise([*range(start, end, _STREAM_BYTES), end]))

    def _read_all(self) -> Stream:
        if self._is_one_document:
            yield Block(self._parse_whole, self._file.size)
            return
        left = self._file.size
        for position, data in self._whole_lines(self._chunks(), 0):
            size = min(left, len(data) // _USUAL_EXPANSION)
            left -= size
            yield Block(partial(self._parse, data, position), size)
        yield Block(partial(self._parse, b"", 0), left)

    def _read_lines(self, start: int, end: int) -> Stream:
        """The lines that begin from `start` up to `end`."""
        first, last = self._next_line(start), self._next_line(end)
        chunks = (self._read(*ends) for ends in pairwise([*range(first, last, BLOCK_BYTES), last]))
        for position, data in self._whole_lines(chunks, first):
            yield Block(partial(self._parse, data, position), len(data))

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
        raise self._fault(position, 0, TOO_LONG)

    def _chunks(self) -> Generator[bytes, None, None]:
        with open_utf8(self._file.path, encoding=self._encoding, legacy=False) as stream:
            yield from iter(partial(stream.read, BLOCK_BYTES), b"")

    def _whole_lines(self, chunks: Iterable[bytes], position: int) -> Iterator[tuple[int, bytes]]:
        held: list[bytes | memoryview] = []
        for chunk in chunks:
            # A CR at the very end may be half of a CRLF.
            if cut := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
                data = b"".join([*held, memoryview(chunk)[:cut]])
                yield position, data
                held, position = [], position + len(data)
            held.append(chunk[cut:])
            if sum(map(len, held)) > MAX_DOCUMENT_BYTES + 1:
                raise self._fault(position, 0, TOO_LONG)
        if data := b"".join(held):
            yield position, data

    def _parse(self, data: bytes, position: int) -> Documents:
        data = _with_unix_endings(data)
        with self._placing_faults(position):
            lines = _valid_lines(data)
            return self._records.parse(data, lines) if self._records else Documents(lines)

    def _parse_whole(self) -> Documents:
        held = bytearray()
        for chunk in self._chunks():
            held += chunk
            if len(held) > MAX_DOCUMENT_BYTES:
                raise InputError(self._file.path, f"{TOO_LONG} Count it with text_document=line.")
        data = _with_unix_endings(bytes(held))
        with self._placing_faults(0):
            _valid_lines(data)
        return Documents(Strings.of([data]))

    @contextmanager
    def _placing_faults(self, position: int) -> Iterator[None]:
        try:
            yield
        except BadRow as bad:
            raise self._fault(position, bad.row, bad.cause) from None

    def _fault(self, position: int, lines_on: int, cause: str) -> InputError:
        """Only a fault needs a line's number, so only then are the lines before it counted."""
        line, last = 1 + lines_on, b""
        with closing(self._chunks()) as chunks:
            while position > 0 and (chunk := next(chunks, b"")[:position]):
                line += _with_unix_endings(chunk).count(b"\n") - (last + chunk[:1] == b"\r\n")
                position, last = position - len(chunk), chunk[-1:]
        return InputError(self._file.path, cause, f"line {line:,}")


def _with_unix_endings(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _valid_lines(data: bytes) -> Strings:
    codes = np.frombuffer(data, np.uint8)
    stops = np.flatnonzero(codes == ord("\n"))
    if data and not data.endswith(b"\n"):
        stops = np.append(stops, len(data))
    lines = Strings.gather(codes, np.append(0, stops + 1)[:-1], stops)
    check_text(lines.to_arrow(pa.string()), MAX_DOCUMENT_BYTES, TOO_LONG, NOT_UTF8)
    return lines
