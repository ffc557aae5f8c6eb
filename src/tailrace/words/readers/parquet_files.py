"""Documents from parquet. Only the text and group columns are read, a few pages at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.arrays import offsets_of
from tailrace.sdk.contract import shown
from tailrace.sdk.storage import FileInfo
from tailrace.sdk.tables import open_parquet
from tailrace.sdk.text import EXPANSION_ALLOWANCE, MAX_EXPANSION
from tailrace.words.options import WordsOptions
from tailrace.words.readers.documents import (
    BLOCK_BYTES,
    BadRow,
    Block,
    Documents,
    Stream,
    find_field,
    from_columns,
    missing_field,
    nested_column,
)
from tailrace.words.text.strings import Strings, spans

_MOST_ROWS = 1 << 15
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.null())


class ParquetSource:
    def __init__(self, file: FileInfo, options: WordsOptions) -> None:
        self._file = file
        with open_parquet(file.path) as parquet:
            self._metadata, schema = parquet.metadata, parquet.schema_arrow
            self._paths = [self._find(schema, options.doc_column, "doc_column")]
            if options.group_column:
                self._paths.append(self._find(schema, options.group_column, "group_column"))
            self._names = [".".join(path) for path in self._paths]
            leaves = [column.path for column in parquet.schema]
            for name in self._names:
                if leaves.count(name) != 1:
                    raise InputError(file.path, f"{leaves.count(name)} columns are called {shown(name)}.")
            self._leaves = [leaves.index(name) for name in self._names]
            self._first_rows = offsets_of(np.array([group.num_rows for group in self._groups()], np.int64))
            self._check_sizes()
        self.most_parts = max(1, self._metadata.num_row_groups)

    def _groups(self) -> Iterator[Any]:
        return map(self._metadata.row_group, range(self._metadata.num_row_groups))

    def _find(self, schema: pa.Schema, wanted: str, option: str) -> list[str]:
        kind: Any = _as_mapping(schema)
        path = find_field(kind, wanted)
        if path is None:
            raise InputError(self._file.path, missing_field("column", wanted, option, kind))
        for name in path:
            kind = kind[name]
        is_single = isinstance(kind, pa.DataType) and not pa.types.is_nested(kind)
        if not is_single or (option == "doc_column" and kind not in _TEXT_TYPES):
            held = kind if isinstance(kind, pa.DataType) else "struct"
            cause = f"it holds {held}, not text. Cast it to string, or name another with the {option} option."
            raise InputError(self._file.path, cause, f"column {shown(wanted)}")
        return path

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

    def _read_group(self, group: int, size: int) -> Stream:
        row, end = map(int, self._first_rows[group : group + 2])
        for columns in self._batches(group, end - row) if end > row else ():
            share = size * len(columns[0]) // max(1, end - row)
            yield Block(partial(self._parse, columns, row), share)
            row, size = row + len(columns[0]), size - share
        if row != end:
            raise InputError(
                self._file.path, "damaged: rows are missing or repeated.", f"row group {group + 1}"
            )

    def _batches(self, group: int, rows: int) -> Iterator[list[pa.Array]]:
        chunks = [self._metadata.row_group(group).column(leaf) for leaf in self._leaves]
        # A small dictionary can stand for any amount of text, so it is expanded a block at a time.
        coded = [name for name, chunk in zip(self._names, chunks, strict=True) if _is_coded(chunk)]
        plain_bytes = sum(chunk.total_uncompressed_size for chunk in chunks if not _is_coded(chunk))
        batch_rows = max(1, min(_MOST_ROWS, BLOCK_BYTES * rows // max(1, plain_bytes)))
        options = {"read_dictionary": coded, "buffer_size": BLOCK_BYTES, "pre_buffer": False}
        with open_parquet(self._file.path, metadata=self._metadata, **options) as parquet:
            for batch in parquet.iter_batches(batch_rows, [group], self._names, use_threads=False):
                columns = [nested_column(batch, path) for path in self._paths]
                sizes = np.sum([_expanded_sizes(column) for column in columns], axis=0)
                for piece in spans(sizes, BLOCK_BYTES):
                    yield [column[piece] for column in columns]

    def _parse(self, columns: list[pa.Array], first_row: int) -> Documents:
        try:
            return from_columns(*map(_as_strings, columns))
        except BadRow as bad:
            raise InputError(self._file.path, bad.cause, f"row {first_row + bad.row + 1:,}") from None
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, IndexError) as error:
            raise InputError(self._file.path, f"a column cannot be read as text ({error}).") from None


def _as_mapping(fields: Any) -> dict[str, Any]:
    """Names and value types, with a mapping for each struct."""
    kinds = {f.name: f.type.value_type if pa.types.is_dictionary(f.type) else f.type for f in fields}
    return {name: _as_mapping(kind) if pa.types.is_struct(kind) else kind for name, kind in kinds.items()}


def _is_coded(chunk: Any) -> bool:
    """Whether the pages after a chunk's dictionary are so small that they hold little but references."""
    if not chunk.has_dictionary_page:
        return False
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    return bool(chunk.total_compressed_size - dictionary_bytes <= 4 * chunk.num_values + (16 << 10))


def _expanded_sizes(column: pa.Array) -> Any:
    """The bytes that each row will take beyond those that it takes now."""
    if not pa.types.is_dictionary(column.type) or not len(column.dictionary):
        return np.zeros(len(column), np.int64)
    indices = column.indices
    rows = np.frombuffer(indices.buffers()[1], str(indices.type), indices.offset + len(indices))
    return Strings.from_arrow(_as_strings(column.dictionary)).lengths.take(
        rows[indices.offset :], mode="clip"
    )


def _as_strings(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _as_strings(column.dictionary).take(column.indices)
    return column if column.type in (pa.string(), pa.large_string()) else column.cast(pa.large_string())
