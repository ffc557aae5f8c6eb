"""The one reader of CSV and parquet tables. It takes files as people save them, and streams."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tailrace.sdk.errors import InputError, shown
from tailrace.sdk.storage.locations import Location, open_read, read_range
from tailrace.sdk.tables.csv_layout import (
    HEAD_BYTES,
    column_key,
    find_layout,
    headless_layout,
    split_records,
)
from tailrace.sdk.tables.rows import Problems, Rows, Source
from tailrace.sdk.text import not_utf8, open_utf8
from tailrace.sdk.threads import map_ordered

__all__ = ["Problems", "Rows", "TableFile", "is_parquet", "open_parquet", "open_table"]

_Batch = tuple[Sequence[pa.Array], Callable[[], NDArray[np.int64]]]
_Piece = tuple[int, int] | None
#: Gets a row that has too many cells, the header and the separator. Returns the row with its cells rejoined.
Rejoin = Callable[[list[str], list[str], str], list[str]]


def is_parquet(path: Location) -> bool:
    return read_range(path, 0, 4) == b"PAR1"


@contextmanager
def open_parquet(path: Location, **options: Any) -> Iterator[Any]:
    """Yield a `ParquetFile`. Damage found while it is read becomes an InputError."""
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        file = stack.enter_context(open_read(path, read_ahead=False))  # One column fetches only that column.
        if isinstance(path, Path):
            # An Arrow thread that frees a Python file's buffer while Python exits aborts the process.
            file = stack.enter_context(pa.OSFile(os.fsencode(path)))
        try:
            yield pq.ParquetFile(file, page_checksum_verification=True, **options)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):  # Not the file's fault.
                raise
            raise InputError(path, f"damaged or cut short, as a parquet file ({error}).") from None


def open_table(
    path: Location,
    expected: Collection[str] = (),
    *,
    encoding: str | None = None,
    header: Sequence[str] | None = None,
    rejoin: Rejoin | None = None,
) -> TableFile:
    """Read a table's header. Any of the `expected` names tells the header row from titles above it.

    `header` names the columns of a text file that has no header row. `rejoin` is for the output of programs
    that quote nothing, so that a cell may hold the separator. Between bars, their quotation marks are text.
    """
    return _ParquetFile(path) if is_parquet(path) else _CsvFile(path, expected, encoding, header, rejoin)


class TableFile(ABC):
    """Column names match whatever their letter case, spaces, `_` and `-`."""

    def __init__(self, source: Source, columns: Sequence[str]) -> None:
        self.path = source.path
        self.columns = list(columns)
        self._source = source

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.columns)

    def require(self, names: Sequence[str]) -> list[int]:
        """Each name's position; an error if one is missing or there twice."""
        if missing := [name for name in names if not self.has(name)]:
            found = ", ".join(shown(column, 40) for column in self.columns[:40])
            raise InputError(self.path, f"no column {', '.join(missing)}. It has: {found}.", "header")
        return [self._position(name) for name in names]

    def _position(self, name: str) -> int:
        alike = [i for i, column in enumerate(self.columns) if column_key(column) == column_key(name)]
        matches = [i for i in alike if self.columns[i] == name] or alike
        if len(matches) > 1:
            raise InputError(self.path, f"{len(matches)} columns are called {name}. Keep one.", "header")
        return matches[0]

    def batches(
        self,
        names: Sequence[str],
        *,
        problems: Problems | None = None,
        batch_bytes: int = 4 << 20,
        threads: int = 1,
        piece: _Piece = None,
    ) -> Iterator[Rows]:
        """The named columns, in batches that are never empty. Their columns may be read on any thread.

        A `piece` is a range of row groups in parquet, or of whole rows' bytes in uncompressed UTF-8.
        Its lines are numbered from 1.
        """
        positions = self.require(names)
        distinct = list(dict.fromkeys(positions))
        for arrays, find_lines in self._read(distinct, batch_bytes, problems, threads, piece):
            columns: Mapping[str, pa.Array] = {
                name: arrays[distinct.index(position)]
                for name, position in zip(names, positions, strict=True)
            }
            if len(arrays[0]):
                yield Rows(self._source, columns, cache(find_lines), problems)

    @abstractmethod
    def _read(
        self, positions: list[int], batch_bytes: int, problems: Problems | None, threads: int, piece: _Piece
    ) -> Iterator[_Batch]: ...


class _ParquetFile(TableFile):
    def __init__(self, path: Location) -> None:
        with open_parquet(path) as file:
            super().__init__(Source(path, "row"), file.schema_arrow.names)

    def _read(
        self, positions: list[int], batch_bytes: int, problems: Problems | None, threads: int, piece: _Piece
    ) -> Iterator[_Batch]:
        names, first = [self.columns[position] for position in positions], 1
        with open_parquet(self.path) as file:
            for batch in file.iter_batches(max(1, batch_bytes // 100), piece and range(*piece), names):
                batch.validate(full=True)
                arrays = [batch.column(name) for name in names]
                plain = [a.dictionary_decode() if pa.types.is_dictionary(a.type) else a for a in arrays]
                yield plain, partial(np.arange, first, first + len(batch))
                first += len(batch)


class _CsvFile(TableFile):
    def __init__(
        self,
        path: Location,
        expected: Collection[str],
        encoding: str | None,
        header: Sequence[str] | None,
        rejoin: Rejoin | None,
    ) -> None:
        self._encoding, self._rejoin = encoding, rejoin
        with open_utf8(path, encoding=encoding) as stream:
            head = stream.read(HEAD_BYTES)
        self._layout = headless_layout(head, header) if header else find_layout(path, head, expected)
        if rejoin and self._layout.separator == "|":
            self._layout = replace(
                self._layout, quoted=b'"' in head.splitlines()[self._layout.header_end - 1]
            )
        super().__init__(Source(path, "line", self._layout.decimal_marks), self._layout.header)

    def _read(
        self, positions: list[int], batch_bytes: int, problems: Problems | None, threads: int, piece: _Piece
    ) -> Iterator[_Batch]:
        layout = replace(self._layout, header_end=0) if piece and piece[0] else self._layout
        with open_utf8(self.path, encoding=self._encoding, piece=piece) as stream:
            runs = split_records(self.path, stream, layout, batch_bytes)
            parsed = map_ordered(lambda run: (*run, self._parse_regular(run[1], positions)), runs, threads, 1)
            for lines, data, arrays in parsed:
                if arrays is None:
                    yield self._parse_irregular(data, lines.start, positions, problems)
                else:
                    yield arrays, partial(self._find_lines, data, lines, len(arrays[0]))

    def _parse_regular(self, data: bytes, positions: list[int]) -> list[pa.Array] | None:
        """Arrow's parse, or None if some row is not plain data of the header's width."""
        from pyarrow import csv

        if self._layout.padded:
            return None
        names = [str(position) for position in positions]
        try:
            table = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(
                    column_names=[str(i) for i in range(len(self.columns))],
                    block_size=len(data) + 1,
                    use_threads=False,
                ),
                csv.ParseOptions(
                    delimiter=self._layout.separator,
                    quote_char=self._layout.quoted and b'"' in data and '"',
                    newlines_in_values=True,
                ),
                csv.ConvertOptions(
                    include_columns=names,
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=not data.isascii(),
                ),
            )
        except pa.ArrowInvalid:
            return None
        arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]
        return None if self._has_rows_without_data(arrays, positions) else arrays

    def _has_rows_without_data(self, arrays: list[pa.Array], positions: list[int]) -> bool:
        """Whether some row may be blank, or repeat the header, in every column read."""
        return all(
            # Not `equal`: a Python scalar makes pyarrow import pandas. The slow parse decides anyway.
            pc.any(pc.starts_with(array, pattern=self.columns[position])).as_py()
            or pc.min(pc.binary_length(array)).as_py() == 0
            or pc.any(pc.ascii_is_space(array)).as_py()
            for array, position in zip(arrays, positions, strict=True)
        )

    def _find_lines(self, data: bytes, lines: range, count: int) -> NDArray[np.int64]:
        if count == len(lines):
            return np.arange(lines.start, lines.stop)
        records = self._layout.records(data.decode(errors="replace"), lines.start)
        return np.array([line for line, cells in records if cells])

    def _parse_irregular(
        self, data: bytes, first: int, positions: list[int], problems: Problems | None
    ) -> _Batch:
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            line = first + data.count(b"\n", 0, error.start)
            raise not_utf8(self.path, line) from None
        found, width = problems or Problems(), len(self.columns)
        last_line = first + text.count("\n") if text[-1] not in "\r\n" else None
        lines: list[int] = []
        rows: list[Sequence[str | None]] = []
        for line, typed in self._layout.records(text, first):
            if self._rejoin and len(typed) > width:
                typed = self._rejoin(typed, self.columns, self._layout.separator)
            cells = [cell.strip() for cell in typed]
            is_comment = len(cells) != width and cells and cells[0].startswith("#")
            if is_comment or cells in (self.columns, ["\x1a"]) or not any(cells):
                continue
            is_too_wide = len(cells) > width if self._rejoin else any(cells[width:])
            if is_too_wide or (line == last_line and len(cells) <= max(positions)):
                advice = "Is a separator unquoted?" if len(cells) > width else "Was the file cut short?"
                cause = f"the row has {len(cells)} cells and the header {width}. {advice}"
                found.add(InputError(self.path, cause, f"line {line}"), line)
                continue
            lines.append(line)
            rows.append([*(cells if self._layout.padded else typed), *[None] * (width - len(cells))])
        if problems is None:
            found.raise_if_any()
        return [pa.array([row[p] for row in rows], pa.string()) for p in positions], lambda: np.array(lines)
