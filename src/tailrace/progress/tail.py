"""Read the lines that were added to a growing text file."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import BinaryIO

from tailrace.sdk.compressed import compression_of, refuse_lfs_pointer
from tailrace.sdk.errors import InputError
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location, file_info, open_read, read_range
from tailrace.sdk.text import detect_encoding, open_utf8

#: A job that merges a million files names them all on one line.
MAX_LINE = 64 << 20

_BLOCK = 2 << 20
_SAMPLE = 512


class Tail:
    """A position in one file. Once `is_stale`, start again with a new `Tail`."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self._offset = 0
        self._lines = 0
        # The first and last bytes that were read. If either changes, the file has been replaced.
        self._first = self._last = b""
        self._rest = b""  # A line that has no ending yet.
        self._archive_stamp: str | None = None

    @property
    def unended_line(self) -> bytes:
        return self._rest

    def end_last_line(self) -> tuple[int, bytes]:
        """Take the line that has no ending yet as if it had one, with its number."""
        line, self._rest = self._rest + b"\n", b""
        return self._lines + 1, line

    def is_stale(self) -> bool:
        """Whether the file no longer begins with what was read: it was truncated or replaced."""
        if self._archive_stamp is not None:
            return file_info(self.path).stamp != self._archive_stamp
        return (
            file_info(self.path).size < self._offset
            or read_range(self.path, 0, len(self._first)) != self._first
            or read_range(self.path, self._offset - len(self._last), self._offset) != self._last
        )

    def read(self) -> Iterator[tuple[int, bytes]]:
        """Yield blocks of new, whole lines that end in `\\n`, each with the number of its first line."""
        if self._archive_stamp is not None:
            return
        info = file_info(self.path)
        if self._offset < min(info.size, _SAMPLE):
            self._first = read_range(self.path, 0, _SAMPLE)
            refuse_lfs_pointer(self.path, self._first)
        if compression_of(self._first) or detect_encoding(self._first) != "utf_8":
            # Nothing appends to a compressed or re-encoded copy, and it cannot be read from the middle.
            self._archive_stamp = info.stamp
            with open_utf8(self.path) as stream:
                yield from self._blocks(stream)
        elif info.size > self._offset:
            with open_read(self.path) as file:
                file.seek(self._offset)
                yield from self._blocks(file)

    def _blocks(self, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
        while data := file.read(_BLOCK):
            splits_crlf = self._last.endswith(b"\r") and data.startswith(b"\n")
            self._offset += len(data)
            self._last = (self._last + data[-_SAMPLE:])[-_SAMPLE:]
            data = data[1:] if splits_crlf else data
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = data.rfind(b"\n") + 1
            if len(self._rest) + (data.find(b"\n") if end else len(data)) > MAX_LINE:
                cause = f"longer than {format_size(MAX_LINE)}, the limit for a line."
                raise InputError(self.path, cause, f"line {self._lines + 1}")
            if not end:
                self._rest += data
                continue
            block, self._rest = self._rest + data[:end], data[end:]
            first_line = self._lines + 1
            self._lines += block.count(b"\n")
            yield first_line, block.removeprefix(codecs.BOM_UTF8) if first_line == 1 else block
