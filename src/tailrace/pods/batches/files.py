"""A file of batches, which can be read many times, whole or in part."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.pods.batches.columns import Batch, concatenate, length, select
from tailrace.sdk import atomic_write
from tailrace.sdk.storage.locations import Location, read_range
from tailrace.sdk.work_files import BlockWriter, check_block, read_block, read_index

_KIND = "pod-batches/1"
_TEXT_SCHEMA = pa.schema([("text", pa.string())])


class BatchFile:
    """It holds at least one batch, which may be empty, so that a list with no rows has its columns.

    Each column of each batch is a block of its own, so that a pass over a few columns reads only those.
    """

    def __init__(self, path: Location) -> None:
        self.path = path
        index = read_index(path, _KIND)
        #: For each column, the NumPy type of its numbers, or None for text.
        self._types: dict[str, str | None] = index["types"]
        self._blocks: list[dict[str, list[int]]] = index["blocks"]
        self._lengths: list[int] = index["lengths"]
        self.columns = list(self._types)

    @classmethod
    def write(cls, path: Location, batches: Iterable[Batch]) -> BatchFile:
        blocks, lengths = [], []
        with atomic_write(path, durable=False) as file:
            writer = BlockWriter(file, _KIND)
            for batch in batches:
                blocks.append({name: writer.add(_encoded(column)) for name, column in batch.items()})
                lengths.append(length(batch))
            types = {name: None if isinstance(c, pa.Array) else c.dtype.str for name, c in batch.items()}
            writer.finish({"types": types, "blocks": blocks, "lengths": lengths})
        return cls(path)

    def __len__(self) -> int:
        return sum(self._lengths)

    def read(self, *names: str) -> Iterator[Batch]:
        """Every batch, with all its columns, or with `line` and those of `names` that the list has."""
        for block in self._blocks:
            yield self._decode(block, ("line", *names) if names else self.columns)

    def whole(self, *names: str) -> Batch:
        """The same as `read`, as one batch."""
        return concatenate(list(self.read(*names)))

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

    def _decode(self, blocks: dict[str, list[int]], names: Iterable[str]) -> Batch:
        wanted = {name: block for name, block in blocks.items() if name in names}
        if len(wanted) < len(blocks):
            contents: dict[str, Any] = {name: read_block(self.path, block) for name, block in wanted.items()}
        else:  # In one request, because the file may lie on an object store.
            (start, *_), (last, size, _) = min(blocks.values()), max(blocks.values())
            data = memoryview(read_range(self.path, start, last + size))
            contents = {name: data[offset - start :][:size] for name, (offset, size, _) in blocks.items()}
            for name, content in contents.items():
                check_block(self.path, blocks[name], content)
        return {name: _decoded(content, self._types[name]) for name, content in contents.items()}


def _encoded(column: Any) -> Any:
    if not isinstance(column, pa.Array):
        return np.ascontiguousarray(column)
    return pa.record_batch([column], schema=_TEXT_SCHEMA).serialize()


def _decoded(content: Any, number_type: str | None) -> Any:
    if number_type:
        return np.frombuffer(content, number_type)
    return pa.ipc.read_record_batch(pa.py_buffer(content), _TEXT_SCHEMA).column(0)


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
