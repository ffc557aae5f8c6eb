"""JSON whose records are not one to a line: an array, perhaps inside an object, or objects that span lines.

Each record is put on one line, and `json_records.py` does the parsing.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Set
from contextlib import closing
from functools import partial
from itertools import chain
from typing import BinaryIO

from tailrace.sdk import InputError
from tailrace.sdk.compressed import as_stream
from tailrace.sdk.json_values import CLOSING_BRACKET, END_OF_DATA, LINE_BREAK_IN_STRING, find_values
from tailrace.words.options import WordsOptions
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import MAX_DOCUMENT_BYTES, TOO_LONG, Block, Stream, with_file_size
from tailrace.words.readers.json_records import JsonRecords
from tailrace.words.readers.json_wrappers import Wrapper


class JsonArraySource:
    unit, most_parts = "record", 1
    note: str | None = None

    def __init__(self, content: Content, options: WordsOptions, wrapper: Wrapper | None = None) -> None:
        self._content, self._wrapper = content, wrapper
        #: The text before the first record of an array, and that after the last once it has been read.
        self._opening = wrapper.opening if wrapper else b"[" if content.first_text.startswith("[") else b""
        self._closing = b""
        with closing(self._as_lines()) as blocks:
            lines = (data for data, _ in blocks)
            self._records = JsonRecords(
                content.path, lines, wrapper.options if wrapper else options, self.unit
            )

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        blocks = (
            Block(partial(self._records.parse, data), len(data), partial(int, first))
            for data, first in self._as_lines()
        )
        return iter([with_file_size(blocks, self._content.file.size, self._content.is_compressed)])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        separator = b"\n" if self._opening else b""
        target.write(self._opening)
        for data, first in self._as_lines():
            for number, line in enumerate(data.split(b"\n")[:-1], first):
                if number not in rows:
                    target.write(separator + line)
                    separator = b",\n" if self._opening else b"\n"
        target.write(b"\n" + self._closing)

    def _as_lines(self) -> Generator[tuple[bytes, int], None, None]:
        """Blocks of records that are one to a line, each with its first record's number."""
        chunks, pending, number, scanned = self._content.utf8_chunks(), bytearray(), 1, 0
        brackets, outcome = self._opening.count(b"["), END_OF_DATA
        for chunk in chain(chunks, [None]):
            pending += b"\n" if chunk is None else chunk
            if brackets:
                if pending.count(b"[") < brackets:
                    continue
                pending, brackets = pending.split(b"[", brackets)[-1], 0
            # An unfinished record is scanned from its start again, so wait until it has doubled.
            if chunk is not None and len(pending) < min(2 * scanned, MAX_DOCUMENT_BYTES):
                continue
            data = bytes(pending)
            bounds, outcome, stopped_at, *_ = find_values(data)
            if bounds:
                flat = data.replace(b"\n", b" ")
                yield b"\n".join([*(flat[start:end] for start, end in bounds), b""]), number
            used = bounds[-1][1] if bounds else 0
            del pending[: stopped_at if outcome == CLOSING_BRACKET else used]
            number, scanned = number + len(bounds), len(pending)
            if outcome != END_OF_DATA:
                break
            if scanned > MAX_DOCUMENT_BYTES:
                raise InputError(self._content.path, TOO_LONG, f"record {number:,}")
        if cause := self._fault_at_end(outcome, bytes(pending), chunks):
            raise InputError(self._content.path, cause, f"record {number:,}")

    def _fault_at_end(self, outcome: int, rest: bytes, chunks: Iterator[bytes]) -> str | None:
        if outcome == LINE_BREAK_IN_STRING:
            return "a string is not closed on its line. The file is cut short, or a quote is not escaped."
        if outcome == END_OF_DATA:
            is_cut = self._opening or rest.strip(b", \t\r\n")
            return "the file is cut short: it ends inside its JSON." if is_cut else None
        if not self._opening or rest.startswith(b"}"):
            return "a closing bracket has no opening one."
        if self._wrapper:
            self._closing = rest + as_stream(chunks).read(MAX_DOCUMENT_BYTES)
            return self._wrapper.problem_with(self._closing)
        self._closing = b"]\n"
        if any(data.strip() for data in chain([rest[1:]], chunks)):
            return "more follows the end of the array. A file holds one array, or one object on each line."
        return None
