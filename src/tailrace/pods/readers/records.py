"""Present a list that is no table, such as JSON or `scontrol` output, as a table of text."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.files import TableFile
from tailrace.sdk.tables.rows import Source
from tailrace.sdk.text import not_utf8, open_utf8

#: The line on which a record starts, and its cells.
Record = tuple[int, Sequence[str]]

MAX_LINE_BYTES = 16 << 20

_BATCH_ROWS = 16384


class RecordTable(TableFile):
    def __init__(
        self, source: Source, columns: Sequence[str], records: Callable[[], Iterable[Record]]
    ) -> None:
        super().__init__(source, columns)
        self._records = records

    def _read(self, positions: list[int], *_: Any, **__: Any) -> Iterator[Any]:
        records = iter(self._records())
        while batch := list(islice(records, _BATCH_ROWS)):
            arrays = [pa.array([cells[p] for _, cells in batch], pa.string()) for p in positions]
            yield arrays, partial(np.array, [line for line, _ in batch])


def numbered_lines(path: Location, encoding: str | None) -> Iterator[tuple[int, str]]:
    """Each line ends in `\\n`, but for the last one of a file that does not."""
    with open_utf8(path, encoding=encoding) as stream:
        # Latin-1 passes every byte, so that a bad one is reported with its line.
        read_line = partial(io.TextIOWrapper(stream, "latin-1").readline, MAX_LINE_BYTES + 1)
        for number, line in enumerate(iter(read_line, ""), 1):
            if len(line) > MAX_LINE_BYTES:
                cause = f"longer than {format_size(MAX_LINE_BYTES)}, the limit for a line."
                raise InputError(path, cause, f"line {number}")
            try:
                yield number, line if line.isascii() else line.encode("latin-1").decode()
            except UnicodeDecodeError:
                raise not_utf8(path, number) from None
