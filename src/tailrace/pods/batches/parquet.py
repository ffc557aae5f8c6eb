"""Write a list's rows as parquet."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

import pyarrow as pa

from tailrace.sdk import atomic_write
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.threads import prefetched

_TIMES = ["created", "scheduled", "deleted"]
#: Few rows share a value here, so a dictionary would only make the file larger and slower to write.
_DISTINCT = {"name", "job", "lifetime", "running_seconds", *_TIMES}
_LABEL_COLUMNS = ["labels.key_value.key", "labels.key_value.value"]


def write_parquet(path: Location, batches: Iterable[pa.RecordBatch], threads: int) -> None:
    """There is at least one batch, which may be empty."""
    import pyarrow.parquet as pq

    rest = prefetched(batches, threads, ahead=1)
    first = next(rest)
    repeating = [name for name in first.schema.names if name not in _DISTINCT] + _LABEL_COLUMNS
    with (
        atomic_write(path, durable=False) as file,
        # Only the times follow the order of the rows, so only their statistics let a query skip any.
        pq.ParquetWriter(
            file, first.schema, compression="zstd", use_dictionary=repeating, write_statistics=_TIMES
        ) as writer,
    ):
        for batch in chain([first], rest):
            writer.write_batch(batch)
