"""Documents from Arrow's own files and streams, which Hugging Face's `save_to_disk` and Feather write."""

from __future__ import annotations

from collections.abc import Iterator, Set
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.compressed import check_expansion, open_decompressed
from tailrace.sdk.storage.locations import open_read, read_range
from tailrace.words.options import WordsOptions
from tailrace.words.readers.columns import without_rows
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import Block, Stream, with_file_size
from tailrace.words.readers.json_columns import open_columns

FILE_MAGIC, STREAM_MAGIC = b"ARROW1", b"\xff\xff\xff\xff"
_END_OF_STREAM = STREAM_MAGIC + bytes(4)
_ALL = slice(None)


class ArrowSource:
    """Arrow's file format needs to seek, so `content` may be compressed only if it is a stream."""

    unit = "row"
    note: str | None = None

    def __init__(self, content: Content, options: WordsOptions) -> None:
        if content.head.startswith(b"FEA1"):
            raise InputError(content.path, "this is Feather 1, which is not read. Save it as Feather 2.")
        self._content, self._is_file_format = content, content.head.startswith(FILE_MAGIC)
        with self._reader() as reader:
            self._schema = reader.schema
            self.most_parts = max(1, reader.num_record_batches) if self._is_file_format else 1
        paths, self._blocks = open_columns(content.path, self._schema, options, self._batches)
        self._names, size = [path[0] for path in paths], content.file.size
        is_plain_stream = not (self._is_file_format or content.is_compressed)
        if is_plain_stream and read_range(content.path, max(0, size - 8), size) != _END_OF_STREAM:
            # Arrow takes a stream that stops between two batches for a whole one.
            raise InputError(content.path, "damaged or cut short: its Arrow stream has no end marker.")

    @contextmanager
    def _reader(self, columns: list[int] | None = None) -> Iterator[Any]:
        """With `columns`, the caller reads every batch. Without, it reads only the schema."""
        path, options = self._content.path, pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
        with (open_decompressed if self._content.is_compressed else open_read)(path) as file:
            try:
                open_reader = pa.ipc.open_file if self._is_file_format else pa.ipc.open_stream
                yield open_reader(file, options=options)
                if columns and not self._is_file_format and file.read(1):
                    raise InputError(path, "more follows the end of its Arrow stream. Were two files joined?")
            except (pa.ArrowException, OSError, UnicodeDecodeError, MemoryError, OverflowError) as error:
                if getattr(error, "errno", None):  # The storage failed, and the file may be fine.
                    raise
                if isinstance(error, MemoryError):
                    cause = "a batch does not fit in memory. It is damaged, or needs smaller batches."
                    raise InputError(path, cause) from None
                raise InputError(path, f"damaged or cut short, as an Arrow file ({error}).") from None

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        blocks = self._read(self.most_parts * part // parts, self.most_parts * (part + 1) // parts)
        return iter([with_file_size(blocks, self._content.file.size // parts, self._content.is_compressed)])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        with (pa.ipc.new_file if self._is_file_format else pa.ipc.new_stream)(target, self._schema) as writer:
            for table in without_rows(self._batches(self._schema.names), rows):
                writer.write_table(table)

    def _read(self, start: int, stop: int) -> Stream:
        @cache  # Few blocks need their number, so the earlier batches are read only when one does.
        def rows_before() -> int:
            return sum(map(len, self._batches(self._names, slice(start)))) if start else 0

        def numbered(block: Block) -> Block:
            return block._replace(first_row=lambda: rows_before() + block.first_row())

        row = 1
        for batch in self._batches(self._names, slice(start, stop)):
            yield from map(numbered, self._blocks(batch, row, batch.nbytes))
            row += len(batch)

    def _batches(self, names: list[str], wanted: slice = _ALL) -> Iterator[pa.RecordBatch]:
        """Of a stream, all are wanted."""
        file, expanded = self._content.file, 0
        with self._reader([n for n, name in enumerate(self._schema.names) if name in names]) as reader:
            is_file = self._is_file_format
            for batch in (
                map(reader.get_batch, range(reader.num_record_batches)[wanted]) if is_file else reader
            ):
                _check_structure(batch)
                expanded += batch.nbytes
                check_expansion(file.path, file.size, expanded)
                yield batch


def _check_structure(batch: pa.RecordBatch) -> None:
    """Arrow trusts a file's offsets. Text is checked later, where a bad record can be set aside by itself."""
    batch.validate()
    for column in batch.columns:
        column.view(_with_binary(column.type)).validate(full=True)


def _with_binary(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_binary(field.type)) for field in kind])
    if isinstance(kind, pa.ListType | pa.LargeListType):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(_with_binary(kind.value_type))
    binary = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}
    return next((to for text, to in binary.items() if kind == text), kind)
