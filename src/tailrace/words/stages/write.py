"""The `write` stage: one shard sorts the sums by count, and writes the profile."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from tailrace.sdk.contract import Json, Results
from tailrace.sdk.summary import counted
from tailrace.words.counting.counts import BY_KEY, Counts, SortedCounts
from tailrace.words.counting.counts_file import CountsFile
from tailrace.words.counting.sorting import ResourceBudget, sort_counts
from tailrace.words.matching.describing import encoded
from tailrace.words.profiles.bad_records import BAD_RECORDS, ListedRecord, from_counts
from tailrace.words.profiles.documents import DOCUMENTS
from tailrace.words.profiles.sources import names_of
from tailrace.words.profiles.summary import (
    TOKENIZER_VERSIONS,
    BadFile,
    Ngrams,
    Origin,
    SearchedQuestions,
    TokenizerFile,
)
from tailrace.words.profiles.writing import write_profile
from tailrace.words.readers.tar_files import UNREAD_MEMBERS
from tailrace.words.stages.counted import Counted, with_counts
from tailrace.words.stages.merge import merged_path
from tailrace.words.stages.units import WordsJob, describer_of, map_waiting
from tailrace.words.text.tokenizer import unicode_version
from tailrace.words.text.tokens import token_counter

_DOUBTS_SHOWN = 5


def plan(job: WordsJob, results: Results) -> list[Json]:
    started = min((result["started"] for result in results["count"]), default=time.time())
    return [{"started": started, "merged": len(results["merge"])}]


def run(job: WordsJob, shard: Json) -> Json:
    names = names_of(job.inputs)

    def write(inputs: Counted) -> Json:
        merged = map_waiting(job, CountsFile, [merged_path(job, number) for number in range(shard["merged"])])

        def from_merged(name: str) -> Iterator[Counts]:
            for file in merged:  # Their ranges of keys follow each other.
                yield from file.read(name, "", None, job.threads, job.meter)

        def counts(name: str) -> SortedCounts:
            if merged and name == "ngrams":  # Each shard took a range of hashes.
                return sort_counts(from_merged(name), BY_KEY, budget)
            return from_merged(name) if merged else inputs.merged(name)

        job.meter.start(sum(file.rows for file in merged or inputs.files), "keys")
        origin, budget = _origin(job, inputs, names), ResourceBudget.of(job).share(0.5)
        rows, notes = (_bad_records(inputs, names), _documents(job, inputs, names)), _notes(inputs, names)
        charts = write_profile(job.output, counts, *rows, origin, job.options, budget, shard["started"])
        unread = {names[file]: reason for file, reason in inputs.unread.items()}
        return {
            "charts": charts,
            "warnings": [note for note in notes if UNREAD_MEMBERS not in note],
            "doubts": [["unread-members", note] for note in notes if UNREAD_MEMBERS in note][:_DOUBTS_SHOWN],
            "unread": unread,
            "descriptions": [names[file] for file in inputs.descriptions],
        }

    return with_counts(job, write)


def _origin(job: WordsJob, inputs: Counted, names: list[str]) -> Origin:
    options, tokens, sets = job.options, token_counter(job), describer_of(job).test_sets
    return Origin(
        tokenizer=options.tokenizer,
        tokenizer_version=TOKENIZER_VERSIONS[options.tokenizer],
        unicode_version=unicode_version(options.tokenizer),
        group_column=options.group_column,
        ngrams=Ngrams(size=options.ngrams) if options.ngrams else None,
        source_files=len(inputs.inputs),
        source_bytes=sum(job.inputs[file].size for file in inputs.inputs),
        bad_files=[
            BadFile(name=names[file], problem=": ".join(filter(None, [fault.place, fault.cause])))
            for file, fault in sorted(inputs.faults.items())
        ],
        count_tokens=TokenizerFile(name=tokens.name, sha256=tokens.sha256) if tokens else None,
        near_duplicates=options.near_duplicates,
        test_sets=SearchedQuestions(files=sets.names, questions=len(sets.texts), sha256=sets.sha256)
        if sets
        else None,
    )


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
