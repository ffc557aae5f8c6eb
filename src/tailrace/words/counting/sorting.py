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
from tailrace.words.counting.counts import BATCH_BYTES, Counts, Order, SortedCounts
from tailrace.words.counting.counts_file import CountsFile, write_counts

_MOST_OPEN_RUNS = 64


@dataclass(frozen=True)
class ResourceBudget:
    """The scratch folder, threads and memory that a piece of work may use."""

    scratch: Path
    threads: int
    memory: int

    @classmethod
    def of(cls, job: Job[Any]) -> ResourceBudget:
        return cls(job.scratch, job.threads, job.memory)

    def for_one_thread(self) -> ResourceBudget:
        return replace(self, threads=1, memory=self.memory // self.threads)

    def share(self, fraction: float) -> ResourceBudget:
        return replace(self, memory=int(self.memory * fraction))


def spill(run: SortedCounts, budget: ResourceBudget, *, compress: bool = True) -> SortedCounts:
    """Move a run from memory to the scratch folder."""
    path = budget.scratch / f"{secrets.token_hex(12)}.counts"
    with path.open("wb") as file:
        write_counts([("", run)], file, budget.threads, compress=compress)
    return _read_and_remove(path)


def _read_and_remove(path: Path) -> Iterator[Counts]:
    yield from CountsFile(path).read("")
    path.unlink()


class Sorter:
    """Takes any amount of counts, and gives them back as sorted runs."""

    def __init__(self, order: Order, budget: ResourceBudget) -> None:
        self._order, self._budget = order, budget
        self._runs: list[SortedCounts] = []
        self._held: list[Counts] = []
        self._held_bytes = 0

    def add(self, batch: Counts) -> None:
        if self._held_bytes > self._budget.memory // 4:  # Sorting needs up to four times what is held.
            self._runs.append(spill(self._drain(), self._budget))
        self._held.append(batch)
        self._held_bytes += batch.nbytes

    def finish(self) -> list[SortedCounts]:
        return [*self._runs, self._drain()]

    def _drain(self) -> SortedCounts:
        unsorted = Counts.concat(self._held)
        self._held, self._held_bytes = [], 0
        return self._order.sort(unsorted, self._budget.threads)


def sort_counts(batches: Iterable[Counts], order: Order, budget: ResourceBudget) -> SortedCounts:
    """The batches are all read before this returns."""
    sorter = Sorter(order, budget)
    for batch in batches:
        sorter.add(batch)
    return merge_runs(sorter.finish(), order, budget)


def merge_runs(runs: Sequence[SortedCounts], order: Order, budget: ResourceBudget) -> SortedCounts:
    """Merge runs, in several passes if memory does not hold a few batches of each."""
    # Each thread has two rounds in flight, and needs about five times the size of the one that it sorts.
    most = max(2, min(_MOST_OPEN_RUNS, budget.memory // (16 * BATCH_BYTES * budget.threads)))
    while len(runs) > most:
        groups = [runs[start : start + most] for start in range(0, len(runs), most)]
        runs = [
            spill(merge_runs(group, order, budget), budget) if group[1:] else group[0] for group in groups
        ]
    if len(runs) == 1:
        return runs[0]
    return chain.from_iterable(map_ordered(order.merge, _rounds(runs, order), budget.threads))


def _rounds(runs: Sequence[SortedCounts], order: Order) -> Iterator[list[Counts]]:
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
