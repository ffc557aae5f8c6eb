"""Documents from parquet. Only the text and group columns are read, a few pages at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.arrays import offsets_of
from tailrace.sdk.compressed import EXPANSION_ALLOWANCE, MAX_EXPANSION
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import FileInfo
from tailrace.sdk.tables.files import open_parquet
from tailrace.words.options import WordsOptions
from tailrace.words.readers.columns import without_rows
from tailrace.words.readers.documents import BLOCK_BYTES, MAX_BLOCK_ROWS, Stream
from tailrace.words.readers.fields import FieldPath
from tailrace.words.readers.json_columns import open_columns

# Column chunks up to this size are read whole, which saves copying them through a buffer.
_UNBUFFERED_BYTES = 8 << 20
_COPIED_BYTES = 64 << 20  # The largest row group of a copy.


class ParquetSource:
    unit = "row"
    note: str | None = None

    def __init__(self, file: FileInfo, options: WordsOptions) -> None:
        self._file = file
        with open_parquet(file.path) as parquet:
            self._metadata, schema = parquet.metadata, parquet.schema_arrow
            wanted, self._blocks = open_columns(
                file.path, schema, options, lambda names: parquet.iter_batches(256, columns=names)
            )
            paths, names = list(_leaf_paths(schema, [])), [column.path for column in parquet.schema]
            self._leaves = [n for n, path in enumerate(paths) if any(path[: len(w)] == w for w in wanted)]
            self._names = [names[leaf] for leaf in self._leaves]
            for name in self._names:
                if names.count(name) != 1:
                    raise InputError(file.path, f"{names.count(name)} columns are called {shown(name)}.")
            self._first_rows = offsets_of(np.array([group.num_rows for group in self._groups()], np.int64))
            self._check_sizes()
        self.most_parts = max(1, self._metadata.num_row_groups)

    def _groups(self) -> Iterator[Any]:
        return map(self._metadata.row_group, range(self._metadata.num_row_groups))

    def _check_sizes(self) -> None:
        chunks = [group.column(leaf) for group in self._groups() for leaf in self._leaves]
        expanded = sum(chunk.total_uncompressed_size for chunk in chunks)
        if expanded > EXPANSION_ALLOWANCE + MAX_EXPANSION * self._file.size:
            cause = f"it expands over {MAX_EXPANSION} times. If it is genuine, write it uncompressed."
            raise InputError(self._file.path, cause)
        if self._first_rows[-1] != self._metadata.num_rows or (np.diff(self._first_rows) < 0).any():
            raise InputError(self._file.path, "damaged: its row groups do not add up to its rows.")

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        count = self._metadata.num_row_groups
        groups = range(count * part // parts, count * (part + 1) // parts)
        size, shares = self._file.size // parts, len(groups)
        sizes = (size * (number + 1) // shares - size * number // shares for number in range(shares))
        return map(self._read_group, groups, sizes)

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        import pyarrow.parquet as pq

        def batches(parquet: Any) -> Iterator[pa.RecordBatch]:
            for number, group in enumerate(self._groups()):
                size = max(1, _COPIED_BYTES * group.num_rows // max(1, group.total_byte_size))
                yield from parquet.iter_batches(min(size, 4 * MAX_BLOCK_ROWS), [number], use_threads=False)

        with (
            open_parquet(self._file.path, pre_buffer=False, buffer_size=BLOCK_BYTES) as parquet,
            pq.ParquetWriter(target, parquet.schema_arrow, compression="zstd") as writer,
        ):
            for table in without_rows(batches(parquet), rows):
                writer.write_table(table)

    def _read_group(self, group: int, size: int) -> Stream:
        row, end = map(int, self._first_rows[group : group + 2])
        if end == row:
            return
        chunks = [self._metadata.row_group(group).column(leaf) for leaf in self._leaves]
        # These stay dictionaries until their blocks are parsed, since they may stand for any amount of text.
        coded = [name for name, chunk in zip(self._names, chunks, strict=True) if _is_coded(chunk)]
        plain_bytes = sum(chunk.total_uncompressed_size for chunk in chunks if not _is_coded(chunk))
        batch_rows = max(1, min(MAX_BLOCK_ROWS, BLOCK_BYTES * (end - row) // max(1, plain_bytes)))
        is_small = sum(chunk.total_compressed_size for chunk in chunks) <= _UNBUFFERED_BYTES
        options = {
            "read_dictionary": coded,
            "buffer_size": 0 if is_small else BLOCK_BYTES,
            "pre_buffer": False,
        }
        with open_parquet(self._file.path, metadata=self._metadata, **options) as parquet:
            for batch in parquet.iter_batches(batch_rows, [group], self._names, use_threads=False):
                share = size * len(batch) // max(1, end - row)
                yield from self._blocks(batch, row + 1, share)
                row, size = row + len(batch), size - share
        if row != end:
            raise InputError(
                self._file.path, "damaged: rows are missing or repeated.", f"row group {group + 1}"
            )


def _leaf_paths(fields: Iterable[pa.Field], parent: FieldPath, are_named: bool = True) -> Iterator[FieldPath]:
    """The path to each of parquet's own columns, in their order. The levels of a list add no name."""
    for field in fields:
        kind, path = getattr(field.type, "storage_type", field.type), [*parent, *[field.name] * are_named]
        if kind.num_fields:
            yield from _leaf_paths(map(kind.field, range(kind.num_fields)), path, pa.types.is_struct(kind))
        else:
            yield path


def _is_coded(chunk: Any) -> bool:
    """Whether the pages after a chunk's dictionary are so small that they hold little but references."""
    if not chunk.has_dictionary_page:
        return False
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    return bool(chunk.total_compressed_size - dictionary_bytes <= 4 * chunk.num_values + (16 << 10))
