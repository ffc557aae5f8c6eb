"""Hold the contests on a table of read ends that may be larger than memory, and count the outcome.

The table is read in groups that keep mates together. Its entries go to scratch tables, which are read in
groups that keep each contest together. Shards can share the first round, which is most of the work.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tailrace.genomics.duplicates import optical
from tailrace.genomics.duplicates.contests import (
    END_KEY,
    NOT_EXAMINED,
    NUMBER_BITS,
    NUMBER_MASK,
    PAIR_KEY,
    contest,
    entries_of,
)
from tailrace.genomics.duplicates.ends import (
    BARCODE,
    HAS_MORE_RECORDS,
    HASH_BITS,
    MATE_KEY,
    NUMBER,
    ORIGIN,
    SCORE,
)
from tailrace.genomics.duplicates.libraries import Libraries
from tailrace.genomics.duplicates.tables import Section, Table, TableWriter, first_alike, section
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.records.batches import MATE_UNMAPPED, PAIRED, UNMAPPED
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.runs import SortedRun
from tailrace.sdk import atomic_write
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.threads import map_ordered
from tailrace.sdk.work_files import load_arrays, save_arrays

_GROUP_BYTES = 8 << 20
_MOST_THREADS = 4
_KEYS = {"paired": PAIR_KEY, "single": END_KEY}
#: What is counted for each library. `other` records are supplementary or secondary, or unmapped.
COUNTS = (
    *("records", "paired", "examined", "unmapped", "not_primary", "with_barcode", "with_spot"),
    *(f"{kind}_{outcome}" for kind in ("paired", "single", "other") for outcome in ("duplicates", "optical")),
)


@dataclass(frozen=True)
class Duplicates:
    #: A bit for each record of the sorted runs, where each run starts a new byte. The first row marks the
    #: duplicates. If optical duplicates are to be tagged, a second row marks those.
    marks: Bytes
    counts: dict[str, dict[str, int]]  #: By library, then by name in `COUNTS`.


def pair_share(
    ends: Sequence[tuple[Location, int]],
    libraries: Libraries,
    options: GenomicsOptions,
    runtime: Runtime,
    share: tuple[int, int],
    stem: Location,
) -> None:
    """Do share `share[0]` of `share[1]` of the first round, and leave it in files named like `stem`."""
    marking = _Marking(ends, libraries, options, runtime)
    marking.first_round(share, stem, durable=True)
    places = np.flatnonzero(marking.bits)
    save_arrays(stem, {"places": places, "bits": marking.bits.ravel()[places]} | marking.counts)


def find_duplicates(
    ends: Sequence[tuple[Location, int]],
    runs: Sequence[SortedRun],
    libraries: Libraries,
    options: GenomicsOptions,
    runtime: Runtime,
    stems: Sequence[Location] = (),
) -> Duplicates:
    """`ends` has each sorter's table and its number of records, in the order of the input.

    `stems` are those of all calls of `pair_share`, if the first round was done that way.
    """
    marking = _Marking(ends, libraries, options, runtime)
    for found in runtime.map(load_arrays, stems):
        marking.bits.ravel()[found["places"]] |= found["bits"]
        for name, values in marking.counts.items():
            values += found[name]
    if stems:
        marking.second_round(stems)
    else:
        with tempfile.TemporaryDirectory(dir=runtime.scratch) as folder:
            marking.first_round((0, 1), Path(folder, "entries"), durable=False)
            marking.second_round([Path(folder, "entries")])
    if options.mark_supplementary:
        marking.mark_other_records()
    counts = {
        library: {name: int(values[number]) for name, values in marking.counts.items()}
        for number, library in enumerate(libraries.names)
        if marking.counts["records"][number]
    }
    # Only a distance that the user set adds tags, as samtools' -d does. Ours changes no record.
    rows = marking.bits[: 1 + bool(options.optical_distance)]
    return Duplicates(np.stack([_in_sorted_order(bits, runs) for bits in rows]), counts)


class _Marking:
    """A read is known here by its number in the input, with its library's number in the bits above."""

    def __init__(
        self,
        ends: Sequence[tuple[Location, int]],
        libraries: Libraries,
        options: GenomicsOptions,
        runtime: Runtime,
    ) -> None:
        self._paths, self._libraries = [path for path, _ in ends], libraries
        self._options, self._runtime, self._threads = options, runtime, min(runtime.threads, _MOST_THREADS)
        self._first_numbers = np.cumsum([0, *(count for _, count in ends)])
        given = options.optical_distance
        self._distance = libraries.optical_distance if given is None else given
        self.bits = np.zeros((1 + bool(self._distance), (self._first_numbers[-1] + 7) // 8), np.uint8)
        self.counts = {name: np.zeros(len(libraries.names), np.int64) for name in COUNTS}
        #: The scratch tables, by the count that their losers add to.
        self._keys = {f"{kind}_duplicates": key for kind, key in _KEYS.items()}
        if self._distance:
            self._keys |= {f"{kind}_optical": optical.tile_key(key) for kind, key in _KEYS.items()}

    def first_round(self, share: tuple[int, int], stem: Location, *, durable: bool) -> None:
        """Only each group's winners go on, so that no pile-up fills one group of the second round."""
        table = Table(self._paths, self._runtime, share)
        groups, enter = table.groups(_GROUP_BYTES), partial(self._enter, table)
        self._runtime.meter.start(len(groups), "groups of reads", "mark")
        with ExitStack() as stack:
            writers = {
                name: TableWriter(
                    stack.enter_context(atomic_write(stem.with_suffix(f".{name}"), durable=durable)), key
                )
                for name, key in self._keys.items()
            }
            ahead = _MOST_THREADS // self._threads  # So that two threads go on while this one writes.
            for sections, losers, counts in map_ordered(enter, groups, self._threads, ahead):
                for name, entries in sections.items():
                    writers[name].add_section(entries)
                for name, reads in losers.items():
                    self._mark(name, reads)
                for name, values in counts.items():
                    self.counts[name] += values
                self._runtime.meter.advance()
            for writer in writers.values():
                writer.finish()

    def second_round(self, stems: Sequence[Location]) -> None:
        def losers(task: tuple[str, Table, tuple[int, int]]) -> Ints:
            name, table, buckets = task
            entries, key = table.read(buckets)[0], self._keys[name]
            if name.endswith("optical"):
                return optical.near_a_better_copy(entries, key, self._distance)
            return contest(entries, key)[1]

        for name in self._keys:
            table = Table([stem.with_suffix(f".{name}") for stem in stems], self._runtime)
            tasks = [(name, table, buckets) for buckets in table.groups(_GROUP_BYTES)]
            for reads in map_ordered(losers, tasks, self._threads):
                self._mark(name, reads)

    def mark_other_records(self) -> None:
        """As `samtools markdup -S`: a duplicate whose tags or mate tell of other records takes them along."""
        table = Table(self._paths, self._runtime)

        def followers(buckets: tuple[int, int]) -> list[Ints]:
            rows = self._read(table, buckets)
            names, flags, numbers = first_alike(rows, MATE_KEY), rows[:, SCORE], rows[:, NUMBER] & NUMBER_MASK
            is_other, has_unmapped = flags & NOT_EXAMINED > 0, np.isin(names, names[flags & UNMAPPED > 0])
            leads = ~is_other & ((flags & (HAS_MORE_RECORDS | MATE_UNMAPPED) > 0) | has_unmapped)
            marked = [bits[numbers >> 3] & 128 >> (numbers & 7) > 0 for bits in self.bits]
            return [rows[is_other & np.isin(names, names[leads & bits]), NUMBER] for bits in marked]

        for found in map_ordered(followers, table.groups(_GROUP_BYTES), self._threads):
            for name, reads in zip(("other_duplicates", "other_optical"), found, strict=False):
                self._mark(name, reads)

    def _read(self, table: Table, buckets: tuple[int, int]) -> Ints:
        rows, counts = table.read(buckets)
        libraries = self._libraries.numbers_of(rows[:, ORIGIN])
        rows[:, NUMBER] += np.repeat(self._first_numbers[:-1], counts) + (libraries << NUMBER_BITS)
        return rows

    def _enter(
        self, table: Table, buckets: tuple[int, int]
    ) -> tuple[dict[str, Section], dict[str, Ints], dict[str, Ints]]:
        rows = self._read(table, buckets)
        libraries, flags = rows[:, NUMBER] >> NUMBER_BITS, rows[:, SCORE] & NOT_EXAMINED
        chosen = {"unmapped": flags & UNMAPPED > 0, "with_barcode": rows[:, BARCODE] != 0}
        chosen["not_primary"] = (flags > 0) & ~chosen["unmapped"]
        if self._options.by_library:
            rows[:, BARCODE] |= libraries << HASH_BITS
        if self._libraries.has_long_reads:
            # Long reads start at one place by chance, or by a cut. Each gets a barcode of its own.
            is_long = self._libraries.are_long(rows[:, ORIGIN]) & (rows[:, SCORE] & PAIRED == 0)
            rows[is_long, BARCODE] = ~(rows[is_long, NUMBER] & NUMBER_MASK)
        spots = optical.spots_of(rows) if self._distance else None
        sections, losers, (pairs, ends) = {}, {}, entries_of(rows)
        for (kind, key), entries in zip(_KEYS.items(), (pairs, ends), strict=True):
            winners, losers[f"{kind}_duplicates"] = contest(entries.table, key)
            sections[f"{kind}_duplicates"] = section(winners, key)
            if spots is not None:
                sections[f"{kind}_optical"] = section(
                    optical.with_spots(entries, key, spots), optical.tile_key(key)
                )
                chosen["with_spot"] = spots[:, 0] != 0
        counted = {name: libraries[mask] for name, mask in chosen.items()}
        counted |= {"records": libraries, "paired": libraries[pairs.rows], "examined": libraries[ends.rows]}
        return sections, losers, {name: self._by_library(numbers) for name, numbers in counted.items()}

    def _by_library(self, libraries: Ints) -> Ints:
        return np.bincount(libraries, minlength=len(self._libraries.names))

    def _mark(self, name: str, reads: Ints) -> None:
        numbers, bits = reads & NUMBER_MASK, self.bits[int(name.endswith("optical"))]
        np.bitwise_or.at(bits, numbers >> 3, (128 >> (numbers & 7)).astype(np.uint8))
        self.counts[name] += self._by_library(reads >> NUMBER_BITS)


def _in_sorted_order(bits: Bytes, runs: Sequence[SortedRun]) -> Bytes:
    marks, first = [np.zeros(0, np.uint8)], 0
    for run in runs:
        marked = np.unpackbits(bits[first // 8 : (first + len(run) + 7) // 8])[first % 8 :]
        marks.append(np.packbits(marked[run.origins()]))
        first += len(run)
    return np.concatenate(marks)
