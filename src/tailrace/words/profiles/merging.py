"""Add stored profiles together, without their text."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from tailrace.sdk import InputError, Job, Summary
from tailrace.words.counting.counters import count_nulls
from tailrace.words.counting.counts import BY_KEY, Counts, SortedCounts
from tailrace.words.counting.groups import GROUP_FIGURES
from tailrace.words.counting.lengths import without_measure
from tailrace.words.counting.sorting import ResourceBudget, sort_counts
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.bad_records import read_bad_records
from tailrace.words.profiles.summary import Ngrams, Origin, Profile, ProfileSummary
from tailrace.words.profiles.tables import read_table
from tailrace.words.profiles.writing import write_profile
from tailrace.words.report import summarise


def check_same_tokenizer(profiles: Sequence[Profile]) -> None:
    first = profiles[0]
    for other in profiles:
        if other.summary.tokenizer != first.summary.tokenizer:
            raise InputError(
                other.folder,
                f"made with the {other.summary.tokenizer} tokenizer, and {first.folder} with the "
                f"{first.summary.tokenizer} one, so their words differ. Profile one of them again.",
            )


def merge_profiles(job: Job[WordsOptions], profiles: Sequence[Profile]) -> Summary:
    check_same_tokenizer(profiles)
    summaries, budget = [profile.summary for profile in profiles], ResourceBudget.of(job).share(0.5)
    origin = _merged_origin(summaries)
    job.meter.start(sum(summary.distinct_words for summary in summaries), "words")

    def rows(name: str) -> Iterator[Counts]:
        for profile in profiles:
            if name == "nulls":
                yield count_nulls(profile.summary.null_documents)
                continue
            for batch in read_table(profile, name):
                if name == "groups":  # This figure does not add up; it is counted again.
                    batch.values[:, GROUP_FIGURES.index("distinct_words")] = 0
                if name == "lengths" and not origin.count_tokens:
                    batch = without_measure(batch, "tokens")
                job.meter.advance(len(batch) if name == "words" else 0)
                yield batch

    def counts(name: str) -> SortedCounts:
        return sort_counts(rows(name), BY_KEY, budget)

    bad_records = (batch for profile in profiles for batch in read_bad_records(profile))
    charts = write_profile(job.output, counts, bad_records, origin, job.options, budget, time.time())
    return summarise(job.output, charts, list(_differences(summaries, origin)))


def _merged_origin(summaries: Sequence[ProfileSummary]) -> Origin:
    first, ngrams = summaries[0], None
    if first.ngrams and all(s.ngrams and s.ngrams.size == first.ngrams.size for s in summaries):
        # A phrase may have just missed the list of every profile but one.
        missed = sum(s.ngrams.max_unlisted for s in summaries if s.ngrams)
        ngrams = Ngrams(size=first.ngrams.size, max_undercount=missed)
    tokenizers = {summary.count_tokens and summary.count_tokens.sha256 for summary in summaries}
    return Origin(
        tokenizer=first.tokenizer,
        unicode_version=", ".join(sorted({v for s in summaries for v in s.unicode_version.split(", ")})),
        group_column=first.group_column
        if all(s.group_column == first.group_column for s in summaries)
        else None,
        ngrams=ngrams,
        source_files=sum(summary.source_files for summary in summaries),
        source_bytes=sum(summary.source_bytes for summary in summaries),
        bad_files=[file for summary in summaries for file in summary.bad_files],
        count_tokens=first.count_tokens if len(tokenizers) == 1 else None,
    )


def _differences(summaries: Sequence[ProfileSummary], merged: Origin) -> Iterator[str]:
    if not merged.ngrams and any(summary.ngrams for summary in summaries):
        yield "phrases are left out: not every profile has phrases of the same size."
    if not merged.group_column and any(summary.group_column for summary in summaries):
        yield "groups are left out: not every profile has the same group column."
    if not merged.count_tokens and any(summary.count_tokens for summary in summaries):
        yield "tokens are left out: not every profile counted them with the same tokenizer.json."
    if merged.unicode_version != summaries[0].unicode_version:
        yield f"the profiles used different Unicode tables ({merged.unicode_version}); rare words may differ."
