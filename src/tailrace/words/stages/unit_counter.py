"""Count units of files into their files of counts, on several threads."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tailrace.sdk import InputError, atomic_write
from tailrace.sdk.arrays import Ints
from tailrace.sdk.threads import prefetched
from tailrace.words.counting.counters import Counters, table_names
from tailrace.words.counting.counts import BY_KEY, SortedCounts
from tailrace.words.counting.counts_file import write_counts
from tailrace.words.counting.phrase_tally import BY_BUCKET, common_phrases, in_buckets
from tailrace.words.counting.sorting import ResourceBudget, Sorter, merge_runs
from tailrace.words.matching.describing import places_of
from tailrace.words.profiles.bad_records import BAD_RECORDS, as_counts
from tailrace.words.readers.content import HEAD_BYTES
from tailrace.words.readers.documents import FEW_BYTES, Block, Documents, Source, Stream
from tailrace.words.readers.sources import open_source
from tailrace.words.stages.block_queue import BlockQueue
from tailrace.words.stages.cache import CountsCache
from tailrace.words.stages.units import Unit, WordsJob, describer_of, phrases_kept, size_of
from tailrace.words.text.tokens import token_counter

_BAD_RECORDS_SHARE = 1 / 64  # Of a thread's memory.


class _PlacedBlock(NamedTuple):
    position: int  #: Of its file, in the unit.
    source: Source
    block: Block


class _Counted(NamedTuple):
    tables: dict[str, list[SortedCounts]]
    notes: dict[int, str]  #: By position in the unit.
    bad_records: int


class UnitCounter:
    def __init__(self, job: WordsJob, *, verifies_parts: bool) -> None:
        """Without `verifies_parts`, the parts of a large file are left for the merge stage to verify.

        That reads the file once more in all, and not once more for each part.
        """
        self._job, self._verifies_parts = job, verifies_parts
        self._cache, self._tokens, self._stop = CountsCache(job), token_counter(job), threading.Event()
        self._describer = describer_of(job)
        self._spare_tables: list[Ints] | None = None

    def count(self, units: Sequence[Unit]) -> None:
        budget, sizes = ResourceBudget.of(self._job), [size_of(self._job, unit) for unit in units]
        self._job.meter.start(total := sum(sizes), "bytes")
        tiny, small, large = [], [], []
        for unit, size in zip(units, sizes, strict=True):
            is_local = isinstance(self._job.inputs[unit[0].file].path, Path)
            if is_local and unit[1:] and size < len(unit) * FEW_BYTES and not self._tokens:
                tiny.append(unit)  # Opening these files is all the work, and threads would wait for the GIL.
            elif size * 2 * budget.threads <= total:
                small.append(unit)  # One thread to each of these avoids merging the threads' counts.
            else:
                large.append(unit)
        with self._tokens.on_callers_threads() if self._tokens else nullcontext():
            for unit in tiny:
                self._count_unit(unit, replace(budget, threads=1))
            self._spare_tables = []
            with ThreadPoolExecutor(budget.threads) as pool:
                try:
                    list(pool.map(self._count_unit, small, [budget.for_one_thread()] * len(small)))
                except BaseException:
                    self._stop.set()
                    raise
            self._spare_tables = None
            for unit in large:
                self._count_unit(unit, budget)

    def _count_unit(self, unit: Unit, budget: ResourceBudget) -> None:
        job, faults = self._job, {}
        if job.cache and self._cache.open(unit):  # From an earlier try, or from a file with the same content.
            job.meter.advance(size_of(job, unit))
            return
        try:
            counted = self._count_pieces(unit, (), budget)
        except InputError:
            # Threads meet faults in any order, and the one that is listed must not depend on that.
            faults = self._first_faults(unit) if job.options.skip_bad_files else {}
            if not faults:
                raise
            counted = self._count_pieces(unit, faults, budget)
        is_verified = self._verifies_parts or unit[0].parts == 1
        for position, piece in enumerate(unit):
            source = job.inputs[piece.file]
            if source.checksum and source.size < HEAD_BYTES and position not in faults:
                continue  # It was checked as it was read.
            source.check_unchanged()
            if is_verified:
                source.check_content()
        about = self._cache.label(unit, bool(faults or counted.bad_records)) | {
            "notes": sorted(counted.notes.items()),
            "faults": [(position, fault.cause, fault.place) for position, fault in faults.items()],
        }
        tables = (
            (name, self._merged(unit, name, counted.tables.pop(name), budget)) for name in [*counted.tables]
        )
        target = self._cache.path(unit) if is_verified else self._cache.unverified_path(unit)
        # Not durable: what a power cut leaves of it fails its checksums, and is counted again.
        with atomic_write(target, durable=False) as file:
            # A direct command reads its counts back at once, so it compresses them only if they may be large.
            compress = bool(job.cache) or size_of(job, unit) > job.memory
            write_counts(tables, file, budget.threads, lambda: about, compress=compress)

    def _merged(
        self, unit: Unit, name: str, runs: list[SortedCounts], budget: ResourceBudget
    ) -> SortedCounts:
        job = self._job
        if name != "ngrams":
            return merge_runs(runs, BY_KEY, budget)
        # A thread's phrases are added up only as they are read.
        run = merge_runs([prefetched(run, budget.threads, ahead=1) for run in runs], BY_BUCKET, budget)
        if job.cache is None and len(unit) == len(job.inputs) and unit[0].parts == 1:  # No others are added.
            return in_buckets(common_phrases(run, phrases_kept(job.options), budget.share(0.5)))
        return run

    def _count_pieces(self, unit: Unit, left_out: Collection[int], budget: ResourceBudget) -> _Counted:
        notes: dict[int, str] = {}
        positions = [position for position in range(len(unit)) if position not in left_out]
        queue = BlockQueue(stream for at in positions for stream in self._streams(unit, at, notes))

        def work(share: ResourceBudget) -> _Counted:
            counters = Counters(self._job.options, self._tokens, self._describer, share, self._spare_tables)
            bad_records, bad_count = Sorter(BY_KEY, share.share(_BAD_RECORDS_SHARE)), 0
            try:
                for placed in queue.blocks():
                    documents = self._parse(unit, placed)
                    position, source, block = placed
                    if self._job.options.lists_documents:
                        places = places_of(documents, position, source.unit, block.first_row())
                        documents = replace(documents, places=places)
                    counters.add(documents)
                    if bad := documents.bad_records:
                        bad_records.add(as_counts(position, source.unit, block.first_row(), bad))
                        bad_count += len(bad)
                    self._job.meter.advance(0 if left_out else placed.block.size)
            except BaseException:
                queue.is_closed = True
                raise
            tables = {} if queue.is_closed else counters.finish() | {BAD_RECORDS: bad_records.finish()}
            return _Counted(tables, notes, bad_count)

        with ThreadPoolExecutor(budget.threads) as pool:
            others = [pool.submit(work, budget.for_one_thread()) for _ in range(budget.threads - 1)]
            results = [work(budget.for_one_thread()), *(other.result() for other in others)]
        names = [*table_names(self._job.options), BAD_RECORDS]
        tables = {name: [run for result in results for run in result.tables.pop(name)] for name in names}
        return _Counted(tables, notes, sum(result.bad_records for result in results))

    def _streams(self, unit: Unit, position: int, notes: dict[int, str]) -> Iterator[Iterator[_PlacedBlock]]:
        file, part, parts = unit[position]
        source = open_source(self._job.inputs[file], self._job.options)

        def placed(stream: Stream) -> Iterator[_PlacedBlock]:
            for block in stream:
                yield _PlacedBlock(position, source, block)
            if source.note:
                notes[position] = source.note

        return map(placed, source.streams(part, parts))

    def _parse(self, unit: Unit, placed: _PlacedBlock) -> Documents:
        if self._stop.is_set():
            raise InterruptedError
        documents = placed.block.parse()
        if documents.bad_records and not self._job.options.skip_bad_records:
            row, cause = documents.bad_records[0]
            place = f"{placed.source.unit} {placed.block.first_row() + row:,}"
            raise RecordError(self._job.inputs[unit[placed.position].file].path, cause, place)
        return documents

    def _first_faults(self, unit: Unit) -> dict[int, InputError]:
        faults = {}
        for position in range(len(unit)):
            try:
                for stream in self._streams(unit, position, {}):
                    for placed in stream:
                        self._parse(unit, placed)
            except InputError as error:
                faults[position] = error
        return faults


class RecordError(InputError):
    """A fault in one record. Its message also names the option that would set it aside."""

    def __init__(self, file: object, cause: str, place: str) -> None:
        super().__init__(file, cause, place)
        self.args = (f"{self} To set such records aside and count the rest, use skip_bad_records.",)
