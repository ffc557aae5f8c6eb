"""The `write` stage: one shard writes the profile.

If the merge stage found many words, other shards encode ranges of their table, which `finish` joins.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from tailrace.sdk import Summary, atomic_write
from tailrace.sdk.contract import Json, Results, share_out
from tailrace.sdk.summary import counted
from tailrace.sdk.threads import map_ordered
from tailrace.sdk.work_files import BlockWriter, read_block, read_index
from tailrace.words.counting.counts import BY_COUNT, BY_KEY, Counts, SortedCounts
from tailrace.words.counting.counts_file import CountsFile
from tailrace.words.counting.sorting import ResourceBudget, sort_counts
from tailrace.words.matching.describing import encoded
from tailrace.words.profiles import tables
from tailrace.words.profiles.bad_records import BAD_RECORDS, ListedRecord, from_counts
from tailrace.words.profiles.documents import DOCUMENTS
from tailrace.words.profiles.parquet_parts import join_parquet
from tailrace.words.profiles.sources import names_of
from tailrace.words.profiles.summary import (
    TOKENIZER_VERSIONS,
    BadFile,
    Ngrams,
    Origin,
    SearchedQuestions,
    TokenizerFile,
)
from tailrace.words.profiles.vocabulary import RankedRanges, Vocabulary
from tailrace.words.profiles.writing import write_profile, write_words
from tailrace.words.readers.tar_files import UNREAD_MEMBERS
from tailrace.words.report import summarise
from tailrace.words.stages.counted import Counted, with_counts
from tailrace.words.stages.merge import merged_path
from tailrace.words.stages.units import WordsJob, describer_of, map_waiting
from tailrace.words.text.tokenizer import unicode_version
from tailrace.words.text.tokens import token_counter

_DOUBTS_SHOWN = 5
_PARTS = "parquet-parts/1"


def plan(job: WordsJob, results: Results) -> list[Json]:
    started = min((result["started"] for result in results["count"]), default=time.time())
    merged, words = len(results["merge"]), sum(result["words"] for result in results["merge"])
    sections = range(0, words, tables.SECTION_ROWS)
    if len(sections) < 2 or job.options.kit_output:  # The kit's CSV is made from the finished table.
        return [{"started": started, "merged": merged, "has_parts": False}]
    parts = [
        {"merged": merged, "rows": [some[0], some[-1] + tables.SECTION_ROWS]}
        for some in share_out(sections, [1] * len(sections), merged)
    ]
    return [{"started": started, "merged": merged, "has_parts": True}, *parts]


def run(job: WordsJob, shard: Json) -> Json:
    merged = map_waiting(job, CountsFile, [merged_path(job, number) for number in range(shard["merged"])])
    names, budget = names_of(job.inputs), ResourceBudget.of(job).share(0.5)
    ranked = RankedRanges(merged, budget)
    if "rows" in shard:
        return _encode_words(job, ranked, *shard["rows"])

    def words(inputs: Counted, origin: Origin) -> Vocabulary:
        if shard["has_parts"]:
            return ranked.vocabulary()
        if merged:
            job.meter.advance(len(ranked))
        rows = (
            ranked.rows(0, len(ranked)) if merged else sort_counts(inputs.merged("words"), BY_COUNT, budget)
        )
        return write_words(job.output, rows, origin, job.threads)

    def write(inputs: Counted) -> Json:
        def from_merged(name: str) -> Iterator[Counts]:
            for file in merged:  # Their ranges of keys follow each other.
                yield from file.read(name, "", None, job.threads, job.meter)

        def counts(name: str) -> SortedCounts:
            if merged and name == "ngrams":  # Each shard took a range of hashes.
                return sort_counts(from_merged(name), BY_KEY, budget)
            return from_merged(name) if merged else inputs.merged(name)

        elsewhere = len(ranked) if shard["has_parts"] else 0
        job.meter.start(sum(file.rows for file in merged or inputs.files) - elsewhere, "keys")
        origin, notes = _origin(job, inputs, names), _notes(inputs, names)
        content = (words(inputs, origin), counts, _bad_records(inputs, names), _documents(job, inputs, names))
        charts = write_profile(job.output, *content, origin, job.options, budget, shard["started"])
        unread = {names[file]: reason for file, reason in inputs.unread.items()}
        return {
            "charts": charts,
            "warnings": [note for note in notes if UNREAD_MEMBERS not in note],
            "doubts": [["unread-members", note] for note in notes if UNREAD_MEMBERS in note][:_DOUBTS_SHOWN],
            "unread": unread,
            "descriptions": [names[file] for file in inputs.descriptions],
        }

    return with_counts(job, write)


def _encode_words(job: WordsJob, ranked: RankedRanges, start: int, stop: int) -> Json:
    job.meter.start(rows := min(stop, len(ranked)) - start, "keys")
    parts = tables.encoded_parts("words", ranked.rows(start, stop), _rules(job), job.threads)
    with atomic_write(job.work / (name := f"words/{start}.parts")) as file:
        writer = BlockWriter(file, _PARTS)
        writer.finish([writer.add(part) for part in parts])
    job.meter.advance(rows)
    return {"parts": name}


def finish(job: WordsJob, results: Results) -> Summary:
    result, *others = results["write"]
    if paths := [job.work / other["parts"] for other in others]:
        blocks = ((path, block) for path in paths for block in read_index(path, _PARTS))
        with tables.table_file(job.output, "words") as file:
            join_parquet(map_ordered(lambda placed: read_block(*placed), blocks, job.threads), file)
    return summarise(job.output, **result)


def _rules(job: WordsJob) -> Origin:
    """An origin with only what the options tell."""
    options = job.options
    return Origin(
        tokenizer=options.tokenizer,
        tokenizer_version=TOKENIZER_VERSIONS[options.tokenizer],
        unicode_version=unicode_version(options.tokenizer),
        group_column=options.group_column,
        ngrams=Ngrams(size=options.ngrams) if options.ngrams else None,
        near_duplicates=options.near_duplicates,
        source_files=0,
        source_bytes=0,
        bad_files=[],
    )


def _origin(job: WordsJob, inputs: Counted, names: list[str]) -> Origin:
    origin, tokens, sets = _rules(job), token_counter(job), describer_of(job).test_sets
    facts = {
        "source_files": len(inputs.inputs),
        "source_bytes": sum(job.inputs[file].size for file in inputs.inputs),
        "bad_files": [
            BadFile(name=names[file], problem=": ".join(filter(None, [fault.place, fault.cause])))
            for file, fault in sorted(inputs.faults.items())
        ],
        "count_tokens": tokens and TokenizerFile(name=tokens.name, sha256=tokens.sha256),
        "test_sets": sets
        and SearchedQuestions(files=sets.names, questions=len(sets.texts), sha256=sets.sha256),
    }
    return origin.model_copy(update=facts)


def _bad_records(inputs: Counted, names: list[str]) -> Iterator[list[ListedRecord]]:
    for unit, file in inputs.units:
        for batch in file.read(BAD_RECORDS):
            yield from_counts(batch, [names[piece.file] for piece in unit])


def _documents(job: WordsJob, inputs: Counted, names: list[str]) -> Iterator[pa.RecordBatch]:
    describer = describer_of(job)
    for unit, file in inputs.units:
        files = encoded([names[piece.file] for piece in unit])
        yield from (describer.as_batch(batch, files) for batch in file.read(DOCUMENTS))


def _notes(inputs: Counted, names: list[str]) -> list[str]:
    """What was guessed about the files, once for all the files that it applies to."""
    noted = defaultdict(list)
    for file, note in sorted(inputs.notes.items()):
        noted[note].append(names[file])
    return [
        f"{first} and {counted(len(others), 'other files')}: {note}" if others else f"{first}: {note}"
        for note, (first, *others) in noted.items()
    ]
