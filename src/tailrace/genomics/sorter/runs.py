"""Sorted runs, which Persona calls superchunks: sorted records in small blocks, in memory or in a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import cramjam
import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.options import Order
from tailrace.genomics.records.batches import NAME, NAME_SIZE, Records, gather
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.engines import Engine
from tailrace.sdk import atomic_write
from tailrace.sdk.arrays import Bytes, Ints, offsets_of
from tailrace.sdk.storage.locations import Location, read_range
from tailrace.sdk.work_files import BlockWriter, check_block, load_arrays, save_arrays

_KIND = "sorted-run/2"
_BLOCKS_A_RUN = 256
_BLOCK_BYTES = (512, 256 << 10)
_SPILL_TASK_BYTES = 8 << 20


class SortedRun(ABC):
    """Block `i` starts at row `rows[i]` and byte `places[i]`, with the record whose key is in `heads`."""

    rows: Ints
    places: Ints
    heads: Records

    def __len__(self) -> int:
        return int(self.rows[-1])

    @abstractmethod
    def load(self, first: int, last: int, out: Bytes) -> None:
        """Put the blocks from `first` up to `last` in `out`."""

    @abstractmethod
    def origins(self) -> NDArray[Any]:
        """For each row, how many of the run's records came before it in the input."""


class MemoryRun(SortedRun):
    def __init__(self, records: Records, order: Order, engine: Engine) -> None:
        self._records, self._engine = records, engine
        self._order = engine.permutation(records, order)
        places = offsets_of(np.diff(records.offsets)[self._order])
        block_bytes = np.clip(records.nbytes // _BLOCKS_A_RUN, *_BLOCK_BYTES)
        self.rows = np.union1d(np.searchsorted(places, np.arange(0, places[-1], block_bytes)), len(records))
        self.places = places[self.rows]
        starts = records.offsets[self._order[self.rows[:-1]]]
        sizes = NAME + records.data[starts + NAME_SIZE].astype(np.int64)
        self.heads = Records(gather(records.data, starts, sizes), offsets_of(sizes))

    def load(self, first: int, last: int, out: Bytes) -> None:
        rows, offsets = self._order[self.rows[first] : self.rows[last]], self._records.offsets
        starts = offsets[rows]
        gather(self._records.data, starts, offsets[rows + 1] - starts, out)

    def origins(self) -> NDArray[Any]:
        return self._order

    def store(self, path: Location, runtime: Runtime, *, with_origins: bool, durable: bool) -> StoredRun:
        count = len(self.heads)
        step = max(1, int(count * _SPILL_TASK_BYTES // self.places[-1]))

        def compress(task: int) -> list[Any]:
            places = self.places[task * step :][: step + 1] - self.places[task * step]
            data = np.empty(places[-1], np.uint8)
            self.load(task * step, task * step + len(places) - 1, data)
            blocks = np.split(data, places[1:-1])
            return [cramjam.lz4.compress_block(block, store_size=False) for block in blocks]

        tasks = -(-count // step)
        with runtime.goodput.storing(path.name) as totals, atomic_write(path, durable=durable) as file:
            compressed = (
                self._engine.drive(compress, tasks, min(runtime.threads, 8)) if tasks > 1 else [compress(0)]
            )
            writer = BlockWriter(file, _KIND)
            stored = [writer.add(block) for blocks in compressed for block in blocks]
            writer.finish(None)  # The index is too large for JSON, so it has a file of its own.
            totals["bytes"] = sum(block.size for block in stored)
        index: dict[str, NDArray[Any]] = {
            "rows": self.rows,
            "places": self.places,
            "heads": self.heads.data,
            "head_ends": self.heads.offsets,
        }
        index["blocks"] = np.array(stored, np.uint64)
        save_arrays(path.with_suffix(".index"), index, durable=durable)
        if with_origins:
            save_arrays(path.with_suffix(".origins"), {"origins": self._order}, durable=durable)
        return StoredRun(path)


class StoredRun(SortedRun):
    """Its file is open only during a read, so any number of runs can be merged."""

    def __init__(self, path: Location) -> None:
        self.path = path
        index = load_arrays(path.with_suffix(".index"))
        self.rows, self.places, self.heads = (
            index["rows"],
            index["places"],
            Records(index["heads"], index["head_ends"]),
        )
        self._blocks = index["blocks"]

    def load(self, first: int, last: int, out: Bytes) -> None:
        blocks, places = self._blocks[first:last].tolist(), self.places[first : last + 1].tolist()
        start = blocks[0][0]
        data = memoryview(read_range(self.path, start, blocks[-1][0] + blocks[-1][1]))
        for number, (offset, size, _) in enumerate(blocks):
            block = data[offset - start :][:size]
            check_block(self.path, blocks[number], block)
            target = out[places[number] - places[0] : places[number + 1] - places[0]]
            cramjam.lz4.decompress_block_into(block, target, output_len=len(target))

    def origins(self) -> NDArray[Any]:
        return load_arrays(self.path.with_suffix(".origins"))["origins"]
