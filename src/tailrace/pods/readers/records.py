"""Present a list that is no table, such as JSON or `scontrol` output, as a table of text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.sdk.tables.files import Problems, TableFile
from tailrace.sdk.tables.rows import Source

#: The line on which a record starts, and its cells.
Record = tuple[int, Sequence[str]]

_BATCH_ROWS = 16384


class RecordTable(TableFile):
    def __init__(
        self, source: Source, columns: Sequence[str], records: Callable[[], Iterable[Record]]
    ) -> None:
        super().__init__(source, columns)
        self._records = records

    def _read(self, positions: list[int], batch_bytes: int, problems: Problems | None) -> Iterator[Any]:
        records = iter(self._records())
        while batch := list(islice(records, _BATCH_ROWS)):
            arrays = [pa.array([cells[p] for _, cells in batch], pa.string()) for p in positions]
            yield arrays, partial(np.array, [line for line, _ in batch])
