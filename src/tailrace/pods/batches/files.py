"""A file of batches, which can be read many times, whole or in part."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tailrace.pods.batches.columns import Batch, length, select
from tailrace.sdk import atomic_write
from tailrace.sdk.storage import Location
from tailrace.sdk.work_files import BlockWriter, read_block, read_index

_KIND = "pod-batches/1"


class BatchFile:
    """It holds at least one batch, which may be empty, so that a list with no rows has its columns."""

    def __init__(self, path: Location) -> None:
        self.path = path
        index = read_index(path, _KIND)
        self.columns: list[str] = index["columns"]
        self._blocks, self._lengths = index["blocks"], index["lengths"]

    @classmethod
    def write(cls, path: Location, batches: Iterable[Batch]) -> BatchFile:
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        blocks, lengths = [], []
        with atomic_write(path, durable=False) as file:
            writer = BlockWriter(file, _KIND)
            for batch in batches:
                record, sink = pa.record_batch(batch), pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, record.schema, options=options) as stream:
                    stream.write_batch(record)
                blocks.append(writer.add(sink.getvalue()))
                lengths.append(length(batch))
            writer.finish({"columns": list(batch), "blocks": blocks, "lengths": lengths})
        return cls(path)

    def __len__(self) -> int:
        return sum(self._lengths)

    def read(self, *names: str) -> Iterator[Batch]:
        """Every batch, with all its columns, or with `line` and those of `names` that the list has."""
        for block in self._blocks:
            yield self._decode(block, ("line", *names) if names else self.columns)

    def whole(self, *names: str) -> Batch:
        """The same as `read`, as one batch."""
        batches = list(self.read(*names))
        columns = {name: [batch[name] for batch in batches] for name in batches[0]}
        return {
            name: pa.concat_arrays(parts) if isinstance(parts[0], pa.Array) else np.concatenate(parts)
            for name, parts in columns.items()
        }

    def rows(self, first: int, end: int, most: int) -> Iterator[Batch]:
        """The rows from `first` up to `end`, in batches of one to `most` rows."""
        offset = 0
        for block, count in zip(self._blocks, self._lengths, strict=True):
            start, stop = max(first - offset, 0), min(end - offset, count)
            if start < stop:
                batch = self._decode(block, self.columns)
                for row in range(start, stop, most):
                    yield select(batch, slice(row, min(row + most, stop)))
            offset += count

    def _decode(self, block: list[int], names: Iterable[str]) -> Batch:
        positions = [position for position, name in enumerate(self.columns) if name in names]
        options = pa.ipc.IpcReadOptions(included_fields=positions, use_threads=False)
        record = pa.ipc.open_stream(read_block(self.path, block), options=options).read_next_batch()
        return {
            name: column if pa.types.is_string(column.type) else column.to_numpy()
            for name, column in zip(record.schema.names, record.columns, strict=True)
        }


@dataclass(frozen=True)
class Scratch:
    """Where a shard keeps the lists that it works on, and how much memory it has for them."""

    folder: Location
    memory: int

    def store(self, batches: Iterable[Batch]) -> BatchFile:
        return BatchFile.write(self.folder / uuid.uuid4().hex, batches)

    @property
    def most_keys(self) -> int:
        """How many keys to sort at once. Sorting holds several copies of twice as many, and amounts."""
        return max(1, self.memory // 512)
