"""JSON whose records are not one to a line: an array of any size, or objects that span lines.

A kernel finds where each record ends and puts it on one line, and `json_records.py` does the parsing.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Bytes
from tailrace.sdk.kernels import lean_kernel
from tailrace.words.options import WordsOptions
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import MAX_DOCUMENT_BYTES, TOO_LONG, Block, Stream, with_file_size
from tailrace.words.readers.json_records import JsonRecords

_NEEDS_MORE, _AT_CLOSING_BRACKET, _STRING_NOT_CLOSED = range(3)
_QUOTE, _BACKSLASH, _COMMA, _SPACE, _LF, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b'"\\, \n{}[]'


class JsonArraySource:
    unit, most_parts = "record", 1

    def __init__(self, content: Content, options: WordsOptions) -> None:
        self._content, self._is_array = content, content.first_text.startswith("[")
        with closing(self._as_lines()) as blocks:
            self._records = JsonRecords(content.path, (data for data, _ in blocks), options, self.unit)
        self.note = self._records.note

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        blocks = (
            Block(partial(self._records.parse, data), len(data), partial(int, first))
            for data, first in self._as_lines()
        )
        return iter([with_file_size(blocks, self._content.file.size, self._content.is_compressed)])

    def _as_lines(self) -> Generator[tuple[bytes, int], None, None]:
        """Blocks of records that are one to a line, each with its first record's number."""
        chunks, pending, number, scanned = self._content.utf8_chunks(), bytearray(), 1, 0
        is_before_array, outcome = self._is_array, _NEEDS_MORE
        for chunk in chain(chunks, [None]):
            pending += b"\n" if chunk is None else chunk
            if is_before_array and b"[" in pending:
                pending, is_before_array = pending.partition(b"[")[2], False
            # An unfinished record is scanned from its start again, so wait until it has doubled.
            if chunk is not None and len(pending) < min(2 * scanned, MAX_DOCUMENT_BYTES):
                continue
            lines = np.empty(len(pending) * 2, np.uint8)
            outcome, used, size, count = _put_on_lines(np.frombuffer(bytes(pending), np.uint8), lines)
            if count:
                yield lines[:size].tobytes(), number
            del pending[:used]
            number, scanned = number + count, len(pending)
            if outcome != _NEEDS_MORE:
                break
            if scanned > MAX_DOCUMENT_BYTES:
                raise InputError(self._content.path, TOO_LONG, f"record {number:,}")
        if cause := self._fault_at_end(outcome, bytes(pending), chunks):
            raise InputError(self._content.path, cause, f"record {number:,}")

    def _fault_at_end(self, outcome: int, rest: bytes, chunks: Iterator[bytes]) -> str | None:
        if outcome == _STRING_NOT_CLOSED:
            return "a string is not closed on its line. The file is cut short, or a quote is not escaped."
        if outcome == _NEEDS_MORE:
            return (
                "the file is cut short: it ends inside its JSON." if self._is_array or rest.strip() else None
            )
        if not self._is_array or rest.startswith(b"}"):
            return "a closing bracket has no opening one."
        if any(data.strip() for data in chain([rest[1:]], chunks)):
            return "more follows the end of the array. A file holds one array, or one object on each line."
        return None


@lean_kernel
def _put_on_lines(data: Bytes, lines: Bytes) -> tuple[int, int, int, int]:
    """Copy each whole value of `data` to a line of `lines`.

    Returns why it stopped, the bytes that it used and that it wrote, and the number of values.
    """
    at = used = written = size = count = depth = 0
    while at < len(data):
        byte = data[np.uint64(at)]
        is_gap, is_closing = byte <= _SPACE or byte == _COMMA, byte in (_CLOSE, _CLOSE_LIST)
        if depth == 0 and (is_gap or is_closing):
            if size > written:
                lines[size] = _LF
                written = size = size + 1
                count += 1
            if is_closing:
                return _AT_CLOSING_BRACKET, at, written, count
            used = at = at + 1
            continue
        lines[np.uint64(size)] = _SPACE if byte == _LF else byte
        at, size, depth = at + 1, size + 1, depth + (byte in (_OPEN, _OPEN_LIST)) - is_closing
        is_in_string, is_escaped = byte == _QUOTE, False
        while is_in_string and at < len(data):
            byte = lines[np.uint64(size)] = data[np.uint64(at)]
            if byte == _LF:
                return _STRING_NOT_CLOSED, used, written, count
            is_in_string, is_escaped = byte != _QUOTE or is_escaped, byte == _BACKSLASH and not is_escaped
            at, size = at + 1, size + 1
        if depth == 0 and is_closing:
            lines[size] = _LF
            used, count = at, count + 1
            written = size = size + 1
    return _NEEDS_MORE, used, written, count
