"""The `write` stage: one shard sorts the sums by count, and writes the profile."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from tailrace.sdk.contract import Json, Results
from tailrace.sdk.errors import one_line
from tailrace.sdk.summary import counted
from tailrace.words.counting.counts import Counts, SortedCounts
from tailrace.words.counting.counts_file import CountsFile
from tailrace.words.counting.sorting import ResourceBudget
from tailrace.words.profiles.bad_records import BAD_RECORDS, ListedRecord, from_counts
from tailrace.words.profiles.summary import BadFile, Ngrams, Origin, TokenizerFile
from tailrace.words.profiles.writing import write_profile
from tailrace.words.stages.counted import Counted, with_counts
from tailrace.words.stages.merge import merged_path
from tailrace.words.stages.units import WordsJob, map_waiting
from tailrace.words.text.tokenizer import unicode_version
from tailrace.words.text.tokens import token_counter


def plan(job: WordsJob, results: Results) -> list[Json]:
    started = min((result["started"] for result in results["count"]), default=time.time())
    return [{"started": started, "merged": len(results["merge"])}]


def run(job: WordsJob, shard: Json) -> Json:
    names = _names(job)

    def write(inputs: Counted) -> Json:
        merged = map_waiting(job, CountsFile, [merged_path(job, number) for number in range(shard["merged"])])

        def from_merged(name: str) -> Iterator[Counts]:
            for file in merged:  # Their ranges of keys follow each other.
                yield from file.read(name, "", None, job.threads, job.meter)

        def counts(name: str) -> SortedCounts:
            return from_merged(name) if merged else inputs.merged(name)

        job.meter.start(sum(file.rows for file in merged or inputs.files), "keys")
        origin, budget = _origin(job, inputs, names), ResourceBudget.of(job).share(0.5)
        bad_records = _bad_records(inputs, names)
        charts = write_profile(job.output, counts, bad_records, origin, job.options, budget, shard["started"])
        unread = {names[file]: reason for file, reason in inputs.unread.items()}
        return {
            "charts": charts,
            "warnings": _warnings(inputs, names),
            "unread": unread,
            "descriptions": [names[file] for file in inputs.descriptions],
        }

    return with_counts(job, write)


def _names(job: WordsJob) -> list[str]:
    """What each input is called in the profile: its name, or its whole path if it has namesakes."""
    counts = Counter(file.name for file in job.inputs)
    return [one_line(file.name if counts[file.name] == 1 else str(file.path)) for file in job.inputs]


def _origin(job: WordsJob, inputs: Counted, names: list[str]) -> Origin:
    options, tokens = job.options, token_counter(job)
    return Origin(
        tokenizer=options.tokenizer,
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
    )


def _bad_records(inputs: Counted, names: list[str]) -> Iterator[list[ListedRecord]]:
    for unit, file in inputs.units:
        for batch in file.read(BAD_RECORDS):
            yield from_counts(batch, [names[piece.file] for piece in unit])


def _warnings(inputs: Counted, names: list[str]) -> list[str]:
    """What was guessed about the files, once for all the files that it applies to."""
    noted = defaultdict(list)
    for file, note in sorted(inputs.notes.items()):
        noted[note].append(names[file])
    return [
        f"{first} and {counted(len(others), 'other files')}: {note}" if others else f"{first}: {note}"
        for note, (first, *others) in noted.items()
    ]
