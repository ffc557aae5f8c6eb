"""Sort and mark: each step, and both in one process."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from tailrace.genomics.duplicates.ends import writing_ends
from tailrace.genomics.duplicates.libraries import Libraries, SourceLibraries
from tailrace.genomics.duplicates.marking import Duplicates, find_duplicates
from tailrace.genomics.duplicates.metrics import Counts
from tailrace.genomics.identity.windows import DepthSurvey
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.records.batches import CONTIG, DUPLICATE, FLAG, MATE_CONTIG, Reads, Records
from tailrace.genomics.records.editing import rebuilt, tag_set, tags_among, tags_of, without_tags
from tailrace.genomics.records.header import Header, HeaderUnion, Translation
from tailrace.genomics.records.tags import rename_ids
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.merging import Merger
from tailrace.genomics.sorter.runs import SortedRun
from tailrace.genomics.sorter.sorting import Sorter
from tailrace.sdk import atomic_write
from tailrace.sdk.storage.locations import Location, file_info

_DUPLICATE_TYPE, _DUPLICATE_TAGS = tag_set(["dt"]), tag_set(["dt", "do", "DT"])


@dataclass(frozen=True)
class Sorted:
    """What one sorter leaves. `ends` is its table of read ends, if duplicates are to be marked."""

    runs: Sequence[SortedRun]
    ends: Location | None


def united(
    reads: Reads, translation: Translation, header: Header, survey: DepthSurvey | None
) -> Iterator[Records]:
    """The records under the united `header`, which `survey` is shown."""
    batches = (_translated(records, translation) for records in reads.batches)
    if survey is None:
        return batches
    survey.cover(header)
    return map(survey.observe, batches)


def unmarked(records: Records) -> Records:
    """Without an earlier marking, whose flags would stay beside ours and take every copy of a fragment."""
    places = records.starts + FLAG + 1
    if not (records.data[places] & DUPLICATE >> 8).any():
        return records
    records.data[places] &= 0xFF ^ DUPLICATE >> 8
    records = records[:]
    if (tags_among(tags_of(records)) & _DUPLICATE_TAGS).any():
        return rebuilt(records, tags=[without_tags(tags_of(records), _DUPLICATE_TAGS)])
    return records


def _translated(records: Records, translation: Translation) -> Records:
    """The records as they are under a united header. Their bytes may be changed in place."""
    numbers = translation.contigs
    if numbers != range(len(numbers)):
        table = np.array([*numbers, -1], "<i4")
        for name, at in (("contig", CONTIG), ("mate_contig", MATE_CONTIG)):
            new = table[records.fields[name]].view(np.uint8).reshape(-1, 4)
            records.data[records.starts[:, None] + at + np.arange(4)] = new
    return rename_ids(records, translation.renamed) if translation.renamed else records[:]


def sort_to_runs(
    batches: Iterable[tuple[int, Records]],
    folder: Location,
    options: GenomicsOptions,
    runtime: Runtime,
    *,
    shared: bool,
) -> Sorted:
    """Each batch comes with the number of its source. With `shared`, other processes will merge."""
    marks = options.marks
    table = folder / f"{secrets.token_hex(4)}_intermediate.ends" if marks else None

    def noted() -> Iterator[Records]:
        for source, records in batches:
            if add_ends and options.optical_distance:  # The merge adds this tag anew.
                records = rebuilt(records, tags=[without_tags(tags_of(records), _DUPLICATE_TYPE)])
            if add_ends:
                add_ends(records, source)
            yield records
            totals.update(records=len(records), bytes=records.nbytes)

    runtime.goodput.log("sort_head")
    with runtime.goodput.step("sort") as totals, ExitStack() as stack:
        file = stack.enter_context(atomic_write(table, durable=shared)) if table else None
        add_ends = stack.enter_context(writing_ends(file, options, runtime.threads)) if file else None
        runs = Sorter(options.order, folder, runtime, shared=shared, with_origins=marks).sort(noted())
    runtime.goodput.log("sort_tail", num_records=totals["records"])
    return Sorted(runs, table)


def mark_duplicates(
    parts: Sequence[Sorted],
    libraries: Sequence[SourceLibraries],
    options: GenomicsOptions,
    runtime: Runtime,
    stems: Sequence[Location] = (),
) -> Duplicates:
    with runtime.goodput.step("mark") as totals:
        ends = [(part.ends, sum(map(len, part.runs))) for part in parts if part.ends]
        totals.update(
            records=sum(count for _, count in ends), bytes=sum(file_info(path).size for path, _ in ends)
        )
        runs = [run for part in parts for run in part.runs]
        return find_duplicates(ends, runs, Libraries(libraries), options, runtime, stems)


@dataclass(frozen=True)
class SortedWhole:
    """All of one output's records, sorted and marked in this process."""

    header: Header
    merger: Merger
    counts: Counts | None  #: Those of the duplicates, if they were marked.


def sort_whole(
    sources: Generator[Reads],
    options: GenomicsOptions,
    runtime: Runtime,
    combined: Collection[str] = (),
    survey: DepthSurvey | None = None,
) -> SortedWhole:
    """Sort the sources, which are read one after another. `survey` is shown their records."""
    union, libraries = HeaderUnion(combined), []

    def batches() -> Iterator[tuple[int, Records]]:
        for number, reads in enumerate(sources):
            translation = union.add(reads.source, reads.header)
            libraries.append(SourceLibraries.of(reads, translation))
            yield from ((number, records) for records in united(reads, translation, union.header, survey))

    with closing(sources):
        result = sort_to_runs(batches(), runtime.scratch, options, runtime, shared=False)
    found = mark_duplicates([result], libraries, options, runtime) if result.ends else None
    merger = Merger(result.runs, options.order, found.marks if found else None, runtime)
    return SortedWhole(union.header, merger, found.counts if found else None)
