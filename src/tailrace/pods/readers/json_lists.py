"""Read a JSON list of jobs of any length. Only the fields that the job's type names become objects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec

from tailrace.sdk import InputError
from tailrace.sdk.compressed import BLOCK_BYTES, as_stream
from tailrace.sdk.json_values import CLOSING_BRACKET, END_OF_DATA, LINE_BREAK_IN_STRING, find_values
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.text import open_utf8

T = TypeVar("T")

MAX_JOB_BYTES = 64 << 20

_MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)


class JsonJobs(Generic[T]):
    """A file may hold several outputs in a row, each with one list."""

    def __init__(self, path: Location, kind: type[T], title: str, encoding: str | None) -> None:
        """`title` finishes "not a job as in ..."."""
        self._path, self._title, self._encoding = path, title, encoding
        self._decode = msgspec.json.Decoder(kind).decode
        self.count = 0
        #: Once the jobs have been read: each output, with a zero in place of its jobs.
        self.outputs: list[Any] = []

    def in_lists(self, opening: bytes = rb"\[", output: Any = tuple[int]) -> Iterator[T]:
        """The pattern `opening` ends where a list's jobs start, and `output` is the type around that list."""
        return self._read(self._chunks(), re.compile(opening), output)

    def in_a_row(self) -> Iterator[T]:
        """The jobs follow one another, as in JSON Lines."""
        return self._read(chain([b"["], self._chunks(), [b"]"]), re.compile(rb"\["), tuple[int])

    def _chunks(self) -> Iterator[bytes]:
        with open_utf8(self._path, encoding=self._encoding) as stream:
            yield from iter(partial(stream.read, BLOCK_BYTES), b"")

    def _read(self, chunks: Iterator[bytes], opening: re.Pattern[bytes], output: Any) -> Iterator[T]:
        stream, pending, around, is_in_list = as_stream(chunks), b"", list[bytes](), False
        # An unfinished job is scanned from its start again, so it is given twice as much.
        while more := stream.read(max(BLOCK_BYTES, min(len(pending), MAX_JOB_BYTES - len(pending)))):
            pending += more
            while is_in_list or (match := opening.search(pending)):
                if not is_in_list and match:
                    around.append(pending[: match.end()] + b"0")
                    pending = pending[match.end() :]
                bounds, stop, stopped_at, *_ = find_values(pending)
                for start, end in bounds:
                    yield self._job(pending[start:end])
                if stop == LINE_BREAK_IN_STRING:
                    raise self._malformed("a string is not closed on its line")
                if is_in_list := stop != CLOSING_BRACKET:
                    pending = pending[bounds[-1][1] if bounds else 0 :]
                    break
                pending = pending[stopped_at:]
            self._check_size(pending)
        if is_in_list:
            raise self._malformed("it ends inside the list of jobs")
        self.outputs = self._outputs(b"".join([*around, pending, b"\n"]), output, len(around))

    def _job(self, text: bytes) -> T:
        self._check_size(text)
        try:
            job = self._decode(text)
        except msgspec.ValidationError as error:
            raise self._error(f"not a job as in {self._title} ({error}).") from None
        except _MALFORMED as error:
            raise self._malformed(error) from None
        self.count += 1
        return job

    def _outputs(self, text: bytes, kind: Any, lists: int) -> list[Any]:
        bounds, stop, *_ = find_values(text)
        try:
            outputs = [msgspec.json.decode(text[start:end], type=kind) for start, end in bounds]
        except _MALFORMED as error:
            raise self._malformed(error) from None
        if stop != END_OF_DATA or not 0 < len(outputs) == lists or text[bounds[-1][1] :].strip():
            raise self._malformed("the text around the list of jobs is not as expected")
        return outputs

    def _check_size(self, text: bytes) -> None:
        if len(text) > MAX_JOB_BYTES:
            raise self._error(f"longer than {format_size(MAX_JOB_BYTES)}, the limit for a job in JSON.")

    def _malformed(self, cause: object) -> InputError:
        return self._error(f"not valid JSON, or cut short ({cause}).")

    def _error(self, cause: str) -> InputError:
        return InputError(self._path, cause, f"job {self.count + 1}")
