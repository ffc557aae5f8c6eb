"""Arrow columns and parquet files. They are made from buffers, since pyarrow's own way imports pandas."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.sdk import atomic_write
from tailrace.sdk.arrays import Array, join_records, offsets_of
from tailrace.sdk.arrow import to_arrow
from tailrace.sdk.storage.atomic import syncing_meanwhile
from tailrace.sdk.storage.locations import Location
from tailrace.traces.spans import NO_START, Name

VERSION_KEY = b"tailrace_format_version"
ROW_GROUP = 1 << 16


def texts(values: Iterable[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    bounds = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded))).astype(np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(encoded), [None, pa.py_buffer(bounds), pa.py_buffer(b"".join(encoded))]
    )


def bits(mask: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def nullable(values: Array, is_null: Array | None = None) -> pa.Array:
    """By default, NaN is null."""
    column = to_arrow(values)
    is_null = np.isnan(values) if is_null is None else is_null
    return (
        pa.Array.from_buffers(column.type, len(column), [bits(~is_null), column.buffers()[1]])
        if is_null.any()
        else column
    )


def timestamps(starts: Array) -> pa.Array:
    return nullable(starts, starts == NO_START).view(pa.timestamp("us"))


def words(codes: Array, vocabulary: Sequence[str]) -> pa.Array:
    """A code past the end of `vocabulary` is null."""
    indices = nullable(codes.astype(np.int32), codes >= len(vocabulary))
    return pa.DictionaryArray.from_arrays(indices, texts(vocabulary), safe=False)


def trace_ids(rows: Array) -> pa.Array:
    digits = np.stack([rows["trace_high"], rows["trace_low"]], axis=1, dtype=">i8").tobytes().hex().encode()
    bounds = pa.py_buffer(np.arange(0, len(digits) + 1, 32, dtype=np.int32))
    return pa.Array.from_buffers(pa.string(), len(rows), [None, bounds, pa.py_buffer(digits)])


class NameColumns:
    """The services and the operations of a list of names, as columns."""

    def __init__(self, names: Sequence[Name]) -> None:
        self._parts = [texts(name[part] for name in names).dictionary_encode() for part in (0, 1)]

    def of(self, codes: Array) -> list[pa.Array]:
        """Each column's dictionary has only the texts that it uses."""
        used = [part.indices.take(to_arrow(codes)).dictionary_encode() for part in self._parts]
        return [
            pa.DictionaryArray.from_arrays(own.indices, part.dictionary.take(own.dictionary), safe=False)
            for own, part in zip(used, self._parts, strict=True)
        ]


def row_groups(batches: Iterable[Array]) -> Iterator[Array]:
    """Row groups must not depend on shards or memory, so that a file's bytes do not."""
    rest = None
    for batch in batches:
        if rest is not None and len(rest):
            lacking = ROW_GROUP - len(rest)
            rest, batch = join_records([rest, batch[:lacking]]), batch[lacking:]
            if len(rest) < ROW_GROUP:
                continue
            yield rest
        whole = len(batch) - len(batch) % ROW_GROUP
        yield from (batch[at : at + ROW_GROUP] for at in range(0, whole, ROW_GROUP))
        rest = batch[whole:]
    if rest is not None and len(rest):
        yield rest


@contextmanager
def parquet_writer(path: Location, schema: pa.Schema, **options: Any) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that takes tables, and gathers small ones into a row group."""
    import pyarrow.parquet as pq

    pending: list[pa.Table] = []

    def write(table: pa.Table, at_least: int = ROW_GROUP) -> None:
        pending.append(table)
        if sum(map(len, pending)) >= at_least:
            writer.write_table(pa.concat_tables(pending))
            pending.clear()

    with (
        atomic_write(path, durable=False) as file,
        syncing_meanwhile(file),
        pq.ParquetWriter(file, schema, write_page_checksum=True, **options) as writer,
    ):
        yield write
        if pending:
            write(pending.pop(), 1)
