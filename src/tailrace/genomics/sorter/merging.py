"""The second half of the sort: runs in, ranges of keys out, each independent of the others.

The blocks of all runs are ranked by their first records. A range runs from one block's first record to
another's, so it is split on (key, run, row): a pile-up on one key divides like anything else.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.options import Order
from tailrace.genomics.records.batches import DUPLICATE, FLAG, Records
from tailrace.genomics.records.columns import Column, either
from tailrace.genomics.records.editing import rebuilt, tags_of
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.engines import engine_for
from tailrace.genomics.sorter.runs import MemoryRun, SortedRun
from tailrace.sdk.arrays import Bytes, Ints, offsets_of

R = TypeVar("R")

_RANGE_BYTES = 8 << 20
#: Each range also reads one block of each run that lies before it. This keeps that a small share.
_RANGE_BLOCKS_A_RUN = 12
_COPIES_OF_A_RANGE = 3
_ALLOWANCE = 128 << 20
# As in samtools, these tell optical duplicates from those of the library.
_OPTICAL_TAG, _LIBRARY_TAG = b"dtZSQ\0", b"dtZLB\0"


class Merger:
    """Merges share `shard[0]` of `shard[1]`, and flags the records that `Duplicates.marks` has."""

    def __init__(
        self,
        runs: Sequence[SortedRun],
        order: Order,
        marks: Bytes | None,
        runtime: Runtime,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        self._runs, self._order, self._marks = runs, order, marks
        self._mark_starts = offsets_of(np.array([(len(run) + 7) // 8 for run in runs], np.int64))
        #: About how many bytes each range has.
        self.sizes: list[int] = []
        self.engine = engine_for(sum(int(run.places[-1]) for run in runs))
        self._adds_tags = marks is not None and len(marks) > 1
        if self._adds_tags:
            #: For each run, how many duplicates lie before each block. Their tags move what follows them.
            self._tagged_before = [
                offsets_of(self._marked(number, 0, len(run))[0])[run.rows] for number, run in enumerate(runs)
            ]
        if not runs:
            return
        blocks = np.array([len(run.heads) for run in runs])
        ranking = self.engine.permutation(Records.join([run.heads for run in runs]), order)
        places = offsets_of(np.concatenate([np.diff(run.places) for run in runs])[ranking])
        start, end = np.searchsorted(places, [places[-1] * n // shard[1] for n in (shard[0], shard[0] + 1)])
        range_bytes = self._fit_memory(runtime)
        cuts = np.union1d(np.searchsorted(places, np.arange(places[start], places[end], range_bytes)), end)
        ranks = np.empty(len(ranking), np.int64)
        ranks[ranking] = np.arange(len(ranking))
        #: How many blocks of each run start before each cut, and which run's block starts at it.
        self._before = self.engine.count_below(np.split(ranks, np.cumsum(blocks)[:-1]), cuts)
        self._owners = np.append(np.repeat(np.arange(len(runs)), blocks)[ranking], -1)[cuts]
        self.sizes = np.diff(places[cuts]).tolist()

    def _fit_memory(self, runtime: Runtime) -> int:
        """Choose how many ranges are in hand at once, and return their size."""
        held = sum(int(run.places[-1]) for run in self._runs if isinstance(run, MemoryRun))
        spare = (max(0, runtime.memory - held) // 2 + _ALLOWANCE) // _COPIES_OF_A_RANGE
        overlap = sum(int(run.places[-1]) // len(run.heads) for run in self._runs)
        wanted = max(_RANGE_BYTES, _RANGE_BLOCKS_A_RUN * overlap)
        size = max(min(wanted, spare // runtime.threads - overlap), min(overlap, wanted), _RANGE_BYTES // 4)
        self._threads = int(np.clip(spare // (size + overlap), 1, runtime.threads))
        return size

    def map(self, finish: Callable[[Records, int], R]) -> Generator[R]:
        """Call `finish` with each range's records and their place in the whole merged stream."""
        if len(self.sizes) > 1:
            yield from self.engine.drive(
                lambda number: finish(*self._merge(number)), len(self.sizes), self._threads
            )
        elif self.sizes:
            yield finish(*self._merge(0))

    def _merge(self, number: int) -> tuple[Records, int]:
        lower, upper = self._owners[number : number + 2]
        firsts = np.maximum(self._before[:, number] - 1, 0)
        lasts = self._before[:, number + 1] + (np.arange(len(self._runs)) == upper)
        records, row_starts, marked = self._load(firsts, lasts)
        rows = (
            self.engine.permutation(records, self._order) if len(self._runs) > 1 else np.arange(len(records))
        )

        def rank_of_cut(owner: int, cut: int) -> int:
            run = self._runs[owner]
            row = row_starts[owner] + run.rows[self._before[owner, cut]] - run.rows[firsts[owner]]
            return int(np.argmax(rows == row))

        start, end = rank_of_cut(lower, number), rank_of_cut(upper, number + 1) if upper >= 0 else len(rows)
        unread = sum(int(run.places[first]) for run, first in zip(self._runs, firsts, strict=True))
        merged = records.take(rows[start:end]) if len(self._runs) > 1 else records[start:end]
        place = unread + int(records.sizes[rows[:start]].sum())
        if not self._adds_tags:
            return merged, place
        tagged = sum(int(before[first]) for before, first in zip(self._tagged_before, firsts, strict=True))
        tagged += int(marked[0, rows[:start]].sum())
        is_duplicate, is_optical = marked[:, rows[start:end]]
        tags = either(
            is_optical,
            Column.constant(_OPTICAL_TAG, is_duplicate),
            Column.constant(_LIBRARY_TAG, is_duplicate),
        )
        return rebuilt(merged, tags=[tags_of(merged), tags]), place + tagged * len(_LIBRARY_TAG)

    def _marked(self, number: int, start: int, end: int) -> NDArray[np.bool_]:
        """The marks of some rows of a run."""
        assert self._marks is not None
        bits = self._marks[:, self._mark_starts[number] :][:, start // 8 : (end + 7) // 8]
        return np.unpackbits(bits, axis=1)[:, start % 8 :][:, : end - start].view(np.bool_)

    def _load(self, firsts: Ints, lasts: Ints) -> tuple[Records, Ints, NDArray[np.bool_]]:
        """Those blocks of each run, with duplicates flagged; each run's first row; and the marks."""
        spans = list(zip(self._runs, firsts.tolist(), lasts.tolist(), strict=True))
        places = offsets_of(np.array([run.places[last] - run.places[first] for run, first, last in spans]))
        row_starts = offsets_of(np.array([run.rows[last] - run.rows[first] for run, first, last in spans]))
        data, marked = (
            np.empty(places[-1], np.uint8),
            np.zeros((1 + self._adds_tags, row_starts[-1]), np.bool_),
        )
        for number, (run, first, last) in enumerate(spans):
            if first == last:
                continue
            run.load(first, last, data[places[number] : places[number + 1]])
            if self._marks is not None:
                marked[:, row_starts[number] : row_starts[number + 1]] = self._marked(
                    number, *run.rows[[first, last]]
                )
        records = Records.of(data)
        data[records.starts[marked[0]] + FLAG + 1] |= DUPLICATE >> 8
        return records, row_starts, marked
