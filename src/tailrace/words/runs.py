"""Sorting and merging runs of counts, in memory while they fit and through the scratch folder beyond."""

from __future__ import annotations

import bisect
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tailrace.sdk import Job
from tailrace.sdk.threads import map_ordered
from tailrace.words.counts import BATCH_BYTES, Counts, Order, Run
from tailrace.words.run_files import RunFile, write_runs

_MOST_OPEN_RUNS = 64


@dataclass(frozen=True)
class Room:
    """What a piece of work may use."""

    scratch: Path
    threads: int
    memory: int

    @classmethod
    def of(cls, job: Job[Any]) -> Room:
        return cls(job.scratch, job.threads, job.memory)

    def for_one_thread(self) -> Room:
        return replace(self, threads=1, memory=self.memory // self.threads)

    def share(self, fraction: float) -> Room:
        return replace(self, memory=int(self.memory * fraction))


def spill(run: Run, room: Room) -> Run:
    """Move a run from memory to the scratch folder."""
    path = room.scratch / f"{secrets.token_hex(12)}.run"
    with path.open("wb") as file:
        write_runs([("", run)], file, room.threads)
    return _read_and_remove(path)


def _read_and_remove(path: Path) -> Iterator[Counts]:
    yield from RunFile(path).run("")
    path.unlink()


class Sorter:
    """Takes any amount of counts, and gives them back as sorted runs."""

    def __init__(self, order: Order, room: Room) -> None:
        self._order, self._room = order, room
        self._runs: list[Run] = []
        self._held: list[Counts] = []
        self._held_bytes = 0

    def add(self, batch: Counts) -> None:
        if self._held_bytes > self._room.memory // 4:  # Sorting needs up to four times what is held.
            self._runs.append(spill(self._drain(), self._room))
        self._held.append(batch)
        self._held_bytes += batch.nbytes

    def finish(self) -> list[Run]:
        return [*self._runs, self._drain()]

    def _drain(self) -> Run:
        unsorted = Counts.concat(self._held)
        self._held, self._held_bytes = [], 0
        return self._order.sort(unsorted, self._room.threads)


def sort_counts(batches: Iterable[Counts], order: Order, room: Room) -> Run:
    """The batches are all read before this returns."""
    sorter = Sorter(order, room)
    for batch in batches:
        sorter.add(batch)
    return merge_runs(sorter.finish(), order, room)


def merge_runs(runs: Sequence[Run], order: Order, room: Room) -> Run:
    """Merge runs, in several passes if memory does not hold a few batches of each."""
    # Each thread has two rounds in flight, and needs about five times the size of the one that it sorts.
    most = max(2, min(_MOST_OPEN_RUNS, room.memory // (16 * BATCH_BYTES * room.threads)))
    while len(runs) > most:
        groups = [runs[start : start + most] for start in range(0, len(runs), most)]
        runs = [spill(merge_runs(group, order, room), room) if group[1:] else group[0] for group in groups]
    if len(runs) == 1:
        return runs[0]
    return chain.from_iterable(map_ordered(order.merge, _rounds(runs, order), room.threads))


def _rounds(runs: Sequence[Run], order: Order) -> Iterator[list[Counts]]:
    """Slices of the runs, such that every row of a round comes before every row of the next."""
    unfinished = {index: iter(run) for index, run in enumerate(runs)}
    heads = [Counts.empty()] * len(runs)
    while True:
        for index in list(unfinished):
            # Topping up early keeps rounds large, however the runs' batches are cut.
            while index in unfinished and heads[index].nbytes < BATCH_BYTES // 2:
                if more := next(unfinished[index], None):
                    heads[index] = Counts.concat([heads[index], more])
                else:
                    del unfinished[index]
        if not unfinished:
            yield heads
            return
        limit = min(order.position(heads[index], len(heads[index]) - 1) for index in unfinished)
        cuts = [bisect.bisect(range(len(head)), limit, key=partial(order.position, head)) for head in heads]
        yield [head[:cut] for head, cut in zip(heads, cuts, strict=True)]
        heads = [head[cut:] for head, cut in zip(heads, cuts, strict=True)]
