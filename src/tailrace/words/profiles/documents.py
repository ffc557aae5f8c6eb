"""`documents.parquet`: a row for each document, with its signature, its cluster and any question it holds."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import Location
from tailrace.words.counting.sorting import ResourceBudget
from tailrace.words.matching.describing import SCHEMA, nullable
from tailrace.words.matching.matcher import Matcher
from tailrace.words.profiles.summary import Origin
from tailrace.words.profiles.tables import read_checked, table_writer
from tailrace.words.text.minhash import SIGNATURE_BYTES
from tailrace.words.text.strings import Strings

DOCUMENTS = "documents"

_SCHEMA = SCHEMA.append(pa.field("cluster", pa.int64()))
_NULLABLE = ("id", "signature", "leak_file", "leak_row", "cluster")
_ROW_GROUP_ROWS = 1 << 15


class DocumentFigures(NamedTuple):
    near_duplicates: int | None = None
    leaks: int | None = None


def write_documents(
    folder: Location, batches: Iterable[pa.RecordBatch], origin: Origin, budget: ResourceBudget
) -> DocumentFigures:
    """Write the table. With `origin.near_duplicates`, the rows wait in a scratch file for their clusters."""
    batches, clusters, first, leaks = in_row_groups(batches, SCHEMA), None, 0, 0
    if origin.near_duplicates:
        matcher, waiting = Matcher(origin.near_duplicates, budget), budget.scratch / secrets.token_hex(12)
        with waiting.open("wb") as file, pa.ipc.new_stream(file, SCHEMA) as stream:
            for batch in batches:
                matcher.add(batch)
                stream.write_batch(batch)
        clusters = matcher.finish().clusters
        batches = pa.ipc.open_stream(pa.OSFile(bytes(waiting)))
        waiting.unlink()
    with table_writer(folder, DOCUMENTS, _SCHEMA, origin) as writer:
        for batch in batches:
            own = (
                np.zeros(len(batch), np.int64)
                if clusters is None
                else clusters[first : first + len(batch)] + 1
            )
            writer.write_batch(batch.append_column("cluster", nullable(own, own > 0)))
            first, leaks = first + len(batch), leaks + len(batch) - batch["leak_row"].null_count
    near = None if clusters is None else int(np.count_nonzero(clusters != np.arange(len(clusters))))
    return DocumentFigures(near, leaks if origin.test_sets else None)


def in_row_groups(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Cut at the same rows however they arrived, so that the file has the same bytes."""
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        held.append(batch.select(schema.names).replace_schema_metadata())
        rows += len(batch)
        while rows >= _ROW_GROUP_ROWS:
            joined = pa.concat_batches(held)
            yield joined[:_ROW_GROUP_ROWS]
            held, rows = [joined[_ROW_GROUP_ROWS:]], rows - _ROW_GROUP_ROWS
    if rows:
        yield pa.concat_batches(held)


def read_documents(folder: Location, *, is_signed: bool = False) -> Iterator[pa.RecordBatch]:
    for batch in read_checked(folder, DOCUMENTS, _SCHEMA, _NULLABLE):
        sizes = {"fingerprint": 16} | ({"signature": SIGNATURE_BYTES} if is_signed else {})
        for column, size in sizes.items():
            if (Strings.from_arrow(batch[column]).lengths != size).any():
                cause = f"not a profile's table: a {column} does not have {size} bytes."
                raise InputError(folder / f"{DOCUMENTS}.parquet", cause)
        yield batch


def renamed(batch: pa.RecordBatch, rename: Callable[[str], str]) -> pa.RecordBatch:
    files = batch["file"].dictionary_encode()
    names = Strings.of([rename(name).encode() for name in files.dictionary.to_pylist()])
    return batch.set_column(0, "file", names.to_arrow(pa.string()).take(files.indices))


def without_columns(batch: pa.RecordBatch, names: Iterable[str]) -> pa.RecordBatch:
    """The columns stay, with nulls."""
    for name in names:
        batch = batch.set_column(_SCHEMA.names.index(name), name, pa.nulls(len(batch), batch[name].type))
    return batch
