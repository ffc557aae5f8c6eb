"""Add stored profiles together, without their text."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tailrace.sdk import Job, Summary
from tailrace.sdk.contract import Json
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import one_line
from tailrace.sdk.meter import Meter
from tailrace.sdk.threads import prefetched
from tailrace.words.counting.counters import count_nulls
from tailrace.words.counting.counts import BY_COUNT, BY_KEY, Counts, SortedCounts
from tailrace.words.counting.groups import GROUP_FIGURES
from tailrace.words.counting.lengths import without_measure
from tailrace.words.counting.sorting import ResourceBudget, Sorter, merge_runs, sort_counts
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.bad_records import read_bad_records
from tailrace.words.profiles.documents import read_documents, renamed, without_columns
from tailrace.words.profiles.rules import check_same_tokenizer, doubts_about_tables, unicode_versions
from tailrace.words.profiles.sources import SOURCES, Sources
from tailrace.words.profiles.summary import Ngrams, Origin, Profile
from tailrace.words.profiles.tables import RARER_NGRAMS, read_table
from tailrace.words.profiles.writing import write_profile, write_words
from tailrace.words.report import summarise

_BYTES_PER_TABLE = 16 << 20  # For each thread, while a table is open for merging.
#: What a sum has only if all its parts have it alike.
_OPTIONAL = {
    "ngrams": "phrases are left out: not every profile has phrases of the same size.",
    "group_column": "groups are left out: not every profile has the same group column.",
    "count_tokens": "tokens are left out: not every profile counted them with the same tokenizer.json.",
    "near_duplicates": "near-duplicates are left out: not every profile has signatures.",
    "test_sets": "leaks are left out: not every profile was made with the same test sets.",
}


class Part(NamedTuple):
    """A profile that is added."""

    profile: Profile
    sources: Sources
    rename: Callable[[str], str] = str  #: Gives the name of each of its files in the sum.

    @property
    def digests(self) -> set[str | None]:
        return {corpus.digest for corpus in self.sources.corpora}


def without_repeats(parts: Sequence[Part]) -> tuple[list[Part], list[str], list[Doubt]]:
    """The parts that no other holds, a warning for each of the rest, and a doubt if some share files."""
    keys, kept, warnings = [part.sources.file_keys() for part in parts], list(range(len(parts))), []

    def holds(outer: int, inner: int) -> bool:
        digests, has_all_files = parts[inner].digests, parts[inner].sources.is_complete and keys[inner]
        return bool(has_all_files and keys[inner] <= keys[outer]) or digests <= parts[outer].digests - {None}

    for inner in reversed(range(len(parts))):
        if (outer := next((n for n in kept if n != inner and holds(n, inner)), None)) is not None:
            kept.remove(inner)
            repeat, holder = parts[inner].profile.folder, parts[outer].profile.folder
            warnings.append(f"{repeat} is in {holder} already, and is not added twice.")
    repeats = [key[0] for key, count in Counter(key for n in kept for key in keys[n]).items() if count > 1]
    cause = f"files that several of the profiles hold would be counted twice: {len(repeats):,}, such as"
    doubts = (
        [Doubt("repeated-files", f"{cause} {one_line(min(repeats))}. Merge the days again.")]
        if repeats
        else []
    )
    return [parts[number] for number in kept], warnings[::-1], doubts


def with_distinct_names(parts: Sequence[Part]) -> list[Part]:
    """Files that have namesakes in other parts are called by their paths."""
    counts = Counter(file.name for part in parts for file in part.sources.files)

    def renaming(part: Part) -> Callable[[str], str]:
        paths = {name: path for name, path in part.sources.paths_by_name().items() if counts[name] > 1}
        return lambda name: paths.get(name, name)

    return [part._replace(rename=renaming(part)) for part in parts]


def merge_profiles(job: Job[WordsOptions], parts: Sequence[Part]) -> Json:
    """Write the sum. Returns what `summarise_merge` takes."""
    profiles, budget = [part.profile for part in parts], ResourceBudget.of(job).share(0.5)
    check_same_tokenizer(profiles)
    origin = _merged_origin(parts, job.options)
    job.meter.start(sum(profile.summary.distinct_words for profile in profiles), "words")

    def rows(name: str) -> Iterator[Counts]:
        for profile in profiles:
            if name == "nulls":
                yield count_nulls(profile.summary.null_documents)
                continue
            if name == "ngrams" and f"{RARER_NGRAMS}.parquet" in profile.summary.outputs:
                yield from read_table(profile, RARER_NGRAMS)
            for batch in read_table(profile, name):
                if name == "groups":  # This figure does not add up; it is counted again.
                    batch.values[:, GROUP_FIGURES.index("distinct_words")] = 0
                if name == "lengths" and not origin.count_tokens:
                    batch = without_measure(batch, "tokens")
                job.meter.advance(len(batch) if name == "words" else 0)
                yield batch

    def counts(name: str) -> SortedCounts:
        if name == "words" and (
            threads := min(job.threads, budget.memory // (len(profiles) * _BYTES_PER_TABLE))
        ):
            return _summed_words(profiles, replace(budget, threads=threads), job.meter)
        return sort_counts(prefetched(rows(name), job.threads), BY_KEY, budget)

    def documents() -> Iterator[pa.RecordBatch]:
        unwanted = [] if origin.near_duplicates else ["signature"]
        unwanted += [] if origin.test_sets else ["leak_file", "leak_row"]
        for profile, _, rename in parts:
            for batch in read_documents(profile.folder, is_signed=bool(origin.near_duplicates)):
                yield without_columns(renamed(batch, rename), unwanted)

    bad_records = (
        [record._replace(file=rename(record.file)) for record in batch]
        for profile, _, rename in parts
        for batch in read_bad_records(profile)
    )
    _joined_sources(parts).write(job.output / SOURCES, durable=False)
    started = time.time()
    vocabulary = write_words(job.output, sort_counts(counts("words"), BY_COUNT, budget), origin, job.threads)
    charts = write_profile(
        job.output, vocabulary, counts, bad_records, documents(), origin, job.options, budget, started
    )
    lost = [name for name in _OPTIONAL if not getattr(origin, name)]
    return {
        "charts": charts,
        "warnings": [_OPTIONAL[name] for name in lost if any(getattr(p.summary, name) for p in profiles)],
        "doubts": [[doubt.kind, doubt.message] for doubt in doubts_about_tables(profiles)],
    }


def _summed_words(profiles: Sequence[Profile], budget: ResourceBudget, meter: Meter) -> SortedCounts:
    """Most words were seen once. Those end each table in order of their keys, and need only be merged."""
    others, tails = Sorter(BY_KEY, budget), list[SortedCounts]()

    def metered(profile: Profile) -> Iterator[Counts]:
        for batch in read_table(profile, "words"):
            meter.advance(len(batch))
            yield batch

    def heads() -> Iterator[Counts]:
        for batches in map(metered, profiles):
            for batch in batches:
                cut = int(np.count_nonzero(batch.count > 1))
                yield batch[:cut]
                if cut < len(batch):
                    tails.append(chain([batch[cut:]], batches))
                    break

    for batch in prefetched(heads(), budget.threads):
        others.add(batch)
    return merge_runs([*others.finish(), *tails], BY_KEY, budget)


def summarise_merge(job: Job[WordsOptions], result: Json) -> Summary:
    summary = summarise(job.output, **result)
    return replace(summary, on_purpose=list(summary.set_aside))  # The parts set these aside, and said so.


def _joined_sources(parts: Sequence[Part]) -> Sources:
    corpora = []
    for _, sources, rename in parts:
        for corpus in sources.corpora:
            files = [
                file.model_copy(update={"name": file.name and rename(file.name)}) for file in corpus.files
            ]
            corpora.append(corpus.model_copy(update={"files": files}))
    return Sources(corpora=corpora, is_complete=all(part.sources.is_complete for part in parts))


def _merged_origin(parts: Sequence[Part], options: WordsOptions) -> Origin:
    summaries = [part.profile.summary for part in parts]
    first, ngrams = summaries[0], None

    def if_alike(name: str, key: Callable[[Any], Any] = str) -> Any:
        values = [getattr(summary, name) for summary in summaries]
        return values[0] if all(values) and len(set(map(key, values))) == 1 else None

    if common := if_alike("ngrams", lambda ngrams: ngrams.size):
        # A phrase may have just missed the tables of every profile but one.
        ngrams = Ngrams(
            size=common.size, max_undercount=sum(s.ngrams.max_missed for s in summaries if s.ngrams)
        )
    similarity = if_alike("near_duplicates", bool)
    return Origin(
        tokenizer=first.tokenizer,
        tokenizer_version=first.tokenizer_version,
        unicode_version=", ".join(unicode_versions([part.profile for part in parts])),
        group_column=if_alike("group_column"),
        ngrams=ngrams,
        source_files=sum(summary.source_files for summary in summaries),
        source_bytes=sum(summary.source_bytes for summary in summaries),
        bad_files=[
            file.model_copy(update={"name": rename(file.name)})
            for profile, _, rename in parts
            for file in profile.summary.bad_files
        ],
        count_tokens=if_alike("count_tokens", lambda file: file.sha256),
        near_duplicates=similarity and (options.near_duplicates or summaries[-1].near_duplicates),
        test_sets=if_alike("test_sets", lambda sets: sets.sha256),
    )
