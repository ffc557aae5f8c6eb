"""Cut a stream of JSON into small, whole documents, however large the file's own are."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tailrace.sdk import InputError
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location

MAX_RECORD_BYTES = 128 << 20
MAX_DEPTH = 400

_RECORD_LIST = re.compile(rb'"(data|resourceSpans|resource_spans|batches|hits)"\s*:\s*\Z')
_WRAPPER = re.compile(rb'"(result|trace|hits)"\s*:\s*\{')
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')


@dataclass(frozen=True)
class Document:
    """`data[start:end]` is the document. If it `continues`, its list goes on from the last one's."""

    data: bytes
    start: int
    end: int
    first_line: int
    continues: bool

    @property
    def text(self) -> memoryview:
        return memoryview(self.data)[self.start : self.end]

    def line(self, offset: int | None = None) -> int:
        """The line of a byte of the document, or else of its first that is not blank."""
        if offset is None:
            offset = len(self.text) - len(bytes(self.text).lstrip())
        return self.first_line + self.data.count(b"\n", 0, self.start + offset)


def read_documents(path: Location, blocks: Iterator[bytes], line: int = 1) -> Iterator[Document]:
    """A document larger than a block is closed after its last whole record, and opened again for the rest."""
    from tailrace.sdk.json_values import END_OF_DATA, TOO_DEEP, find_values

    pending, continues = b"", False
    for block in blocks:
        data, start = pending + block, 0
        bounds, stop, stopped_at, list_start, last_comma = find_values(data, MAX_DEPTH)
        if stop == TOO_DEEP:
            place = f"line {Document(data, 0, len(data), line, False).line(stopped_at)}"
            raise InputError(path, f"nested over {MAX_DEPTH} levels deep.", place)
        for _, end in bounds:
            yield Document(data, start, end, line, continues)
            start, continues = end, False
        if stop != END_OF_DATA:
            yield Document(data, start, stopped_at + 1, line, continues)  # Decoding it says what is wrong.
            raise InputError(path, "not valid JSON.", f"from line {line}")
        opening, closing = _brackets(data, start, list_start) if last_comma > list_start else (b"", b"")
        if opening:
            yield Document(data[:last_comma] + closing, start, last_comma + len(closing), line, continues)
            start, continues = last_comma + 1, True
        pending, line = opening + data[start:], line + data.count(b"\n", 0, start)
        if len(pending) > MAX_RECORD_BYTES:
            cause = f"one trace or batch is larger than {format_size(MAX_RECORD_BYTES)}, or never closed."
            raise InputError(path, cause, f"line {line}")
    if pending.strip():
        yield Document(pending, 0, len(pending), line, continues)  # Decoding it will say what is wrong.


def _brackets(data: bytes, start: int, list_start: int) -> tuple[bytes, bytes]:
    """The text that opens an unfinished document's list of records, and the text that closes it.

    Both are empty if the open list is not one of records.
    """
    before = data[start:list_start]
    if not before.strip():
        return b"[", b"]"
    if not (key := _RECORD_LIST.search(before[-1024:])):
        return b"", b""
    outside_strings = _STRING.sub(b"", before)
    if outside_strings.count(b"{") - outside_strings.count(b"}") == 1:
        return b'{"%s":[' % key[1], b"]}"
    wrapper = _WRAPPER.search(before)
    return (b'{"%s":{"%s":[' % (wrapper[1], key[1]), b"]}}") if wrapper else (b"", b"")
