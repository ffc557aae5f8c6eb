"""Cut a stream of JSON into small, whole documents, however large the file's own are."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array
from tailrace.sdk.kernels import kernel
from tailrace.sdk.storage import Location
from tailrace.sdk.text import open_utf8
from tailrace.sdk.threads import format_size

BLOCK_BYTES = 4 << 20
MAX_RECORD_BYTES = 128 << 20
MAX_DEPTH = 400

_QUOTE, _BACKSLASH, _COMMA, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'
_RECORD_LIST = re.compile(rb'"(data|resourceSpans|resource_spans|batches)"\s*:\s*\[\Z')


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


def read_documents(path: Location, encoding: str | None) -> Iterator[Document]:
    """A document larger than a block is closed after its last whole record, and opened again for the rest."""
    pending, line, continues = b"", 1, False
    with open_utf8(path, encoding=encoding) as stream:
        while block := stream.read(max(BLOCK_BYTES, len(pending))):
            data, start = pending + block, 0
            ends, list_start, last_comma, too_deep = _scan(np.frombuffer(data, np.uint8))
            if too_deep:
                place = f"line {Document(data, 0, len(data), line, False).line(too_deep)}"
                raise InputError(path, f"nested over {MAX_DEPTH} levels deep.", place)
            for end in ends:
                yield Document(data, start, end, line, continues)
                start, continues = end, False
            opening, closing = _brackets(data, start, list_start) if last_comma > list_start else (b"", b"")
            if opening:
                yield Document(data[:last_comma] + closing, start, last_comma + len(closing), line, continues)
                start, continues = last_comma + 1, True
            pending, line = opening + data[start:], line + data.count(b"\n", 0, start)
            if len(pending) > MAX_RECORD_BYTES:
                cause = f"one trace or batch is larger than {format_size(MAX_RECORD_BYTES)}, or never closed."
                raise InputError(path, cause, f"line {line}")
    if pending.strip():
        yield Document(pending, 0, len(pending), line, continues)  # Its decoding says what is wrong.


def _brackets(data: bytes, start: int, list_start: int) -> tuple[bytes, bytes]:
    """What opens and closes the unfinished document's list of records; nothing, if it is not in one."""
    if not data[start:list_start].strip():
        return b"[", b"]"
    key = _RECORD_LIST.search(data, max(start, list_start - 1024), list_start + 1)
    return (b'{"%s":[' % key[1], b"]}") if key else (b"", b"")


@kernel
def _scan(data: Array) -> tuple[list[int], int, int, int]:
    """Where each document ends; in an unfinished one, where its outer list starts and that list's last
    comma; and where the nesting gets too deep, or 0."""
    ends = [0][:0]
    depth = list_depth = list_start = last_comma = at = 0
    while at < len(data):
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            while at < len(data) and data[at] != _QUOTE:
                at += 2 if data[at] == _BACKSLASH else 1
        elif byte == _COMMA:
            if depth == list_depth:
                last_comma = at
        elif byte == _OPEN_LIST or byte == _OPEN_OBJECT:  # noqa: SIM109 - numba compiles `in` as a loop
            depth += 1
            if depth > MAX_DEPTH:
                return ends, 0, 0, at
            if byte == _OPEN_LIST and depth <= 2 and not list_depth:
                list_depth, list_start = depth, at
        elif byte == _CLOSE_LIST or byte == _CLOSE_OBJECT:  # noqa: SIM109
            if depth == list_depth:
                list_depth = 0
            depth = max(depth - 1, 0)
            if not depth:
                ends.append(at + 1)
        at += 1
    return ends, list_start, last_comma if list_depth else 0, 0
