"""The first half of the sort: records in, runs out, within a limit on memory."""

from __future__ import annotations

import secrets
from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from tailrace.genomics.options import Order
from tailrace.genomics.records.batches import Records
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.engines import engine_for
from tailrace.genomics.sorter.keys import longest_name
from tailrace.genomics.sorter.runs import MemoryRun, SortedRun
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.threads import in_background, map_ordered

#: Memory is used in slots, so that an input a little too large spills only a little.
_SLOTS = 4
_MAX_SLOT_BYTES = 4 << 30
_MIN_BYTES = 16 << 10
#: Beside a record: its offset and rank, and its share of what TensorFlow needs to sort one slot.
_ROW_BYTES = 56
_MERGE_BYTES_A_THREAD = 48 << 20


class _Slot:
    def __init__(self, buffer: Bytes, order: Order) -> None:
        self.capacity, self._data = len(buffer), buffer
        self._ends: list[Ints] = [np.zeros(1, np.int64)]
        self._key_bytes_a_letter = 0 if order == "coordinate" else 2
        self._rows = self._size = self._longest_name = 0

    def fill(self, records: Records) -> Records:
        """Take as many as fit, and return the others."""
        if self._key_bytes_a_letter:
            self._longest_name = max(self._longest_name, longest_name(records))
        ends = records.offsets[1:] - records.offsets[0] + self._size
        rows = np.arange(self._rows + 1, self._rows + 1 + len(records))
        needed = ends + rows * (_ROW_BYTES + self._key_bytes_a_letter * self._longest_name)
        count = int(np.searchsorted(needed, self.capacity, side="right"))
        if count == self._rows == 0:
            count, self._data = 1, np.empty(ends[0], np.uint8)  # One record larger than the slot.
            self.capacity = 0
        if count:
            self._data[self._size : ends[count - 1]] = records[:count].bytes
            self._ends.append(ends[:count])
            self._rows, self._size = self._rows + count, int(ends[count - 1])
        return records[count:]

    def records(self) -> Records:
        self._ends = [np.concatenate(self._ends)]
        return Records(self._data, self._ends[0])


class Sorter:
    """Runs come out in the order of the input, which is how the merge keeps ties in that order.

    With `shared`, other processes will read the runs, so all of them are stored.
    """

    def __init__(
        self, order: Order, folder: Location, runtime: Runtime, *, shared: bool, with_origins: bool
    ) -> None:
        self._order, self._folder, self._runtime = order, folder, runtime
        self._shared, self._with_origins = shared, with_origins
        # An earlier attempt of this shard may still be writing its own runs, so the names must be unique.
        self._token = secrets.token_hex(4)
        self._budget = max(
            runtime.memory // 2, runtime.memory - runtime.threads * _MERGE_BYTES_A_THREAD, _MIN_BYTES
        )
        self._slots: deque[_Slot] = deque()
        self._stored: list[SortedRun] = []
        #: The buffers of spilled slots. Filling a new one costs several times as much, in page faults.
        self._free: list[Bytes] = []
        self._size, self._spills, self._engine = 0, 0, engine_for(0)

    def sort(self, batches: Iterable[Records]) -> list[SortedRun]:
        """With `shared`, a full slot is sorted and stored while the next one fills, so no aligner waits."""
        threads = self._runtime.threads
        with in_background(self._spill, threads if self._shared else 1, behind=1) as spill:
            for records in batches:
                self._add(records, spill)
            while self._slots and (self._shared or self._spills > 2 * _SLOTS):
                spill(self._slots.popleft())
        self._free.clear()
        held = map_ordered(
            lambda slot: MemoryRun(slot.records(), self._order, self._engine), self._slots, min(threads, 2)
        )
        return [*self._stored, *held]

    def _add(self, records: Records, spill: Callable[[_Slot], object]) -> None:
        self._size += records.nbytes
        self._engine = engine_for(self._size)
        while len(records := self._slots[-1].fill(records) if self._slots else records):
            # Once much has been spilled, fewer and larger runs matter more than spilling little.
            share = _SLOTS if self._spills < 2 * _SLOTS else 2
            capacity = min(self._budget // share, _MAX_SLOT_BYTES)
            room = 0 if self._shared else self._budget - capacity
            while sum(slot.capacity or capacity for slot in self._slots) > room:
                spill(self._slots.popleft())
                self._spills += 1
            self._slots.append(_Slot(self._buffer(capacity), self._order))

    def _buffer(self, size: int) -> Bytes:
        while self._free:
            if len(buffer := self._free.pop()) == size:
                return buffer
        return np.empty(size, np.uint8)

    def _spill(self, slot: _Slot) -> None:
        records = slot.records()
        run = MemoryRun(records, self._order, self._engine)
        path = self._folder / f"{self._token}_{len(self._stored)}_intermediate.run"
        self._stored.append(
            run.store(path, self._runtime, with_origins=self._with_origins, durable=self._shared)
        )
        self._free.append(records.data)
