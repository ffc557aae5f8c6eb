"""The `roll_up` stage, which adds up the profiles of a feed's partitions and reads none of their text."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tailrace.sdk import Summary
from tailrace.sdk.contract import Json, Results, SourceDataset
from tailrace.words.profiles.merging import Part, merge_profiles, summarise_merge
from tailrace.words.profiles.sources import sources_of_dataset, with_digest
from tailrace.words.profiles.summary import profile_in
from tailrace.words.stages.units import WordsJob

#: These shape a sum, and follow the newest source unless the roll-up's feed sets them.
_INHERITED = ("top_ngrams", "kit_output")


def plan(job: WordsJob, results: Results) -> list[Json]:
    return [{}]


def run(job: WordsJob, shard: Json) -> Json:
    has_one_feed = len({source.feed for source in job.sources}) == 1
    parts = [_part(source, "" if has_one_feed else f"{source.feed}/") for source in job.sources]
    theirs, fields = job.sources[-1].manifest.get("options", {}), type(job.options).model_fields
    unset = [
        name for name in _INHERITED if name in theirs and getattr(job.options, name) == fields[name].default
    ]
    options = job.options.model_copy(update={name: theirs[name] for name in unset})
    result = merge_profiles(replace(job, options=options), parts)
    if any(digest and n > 1 for digest, n in Counter(d for part in parts for d in part.digests).items()):
        cause = "several of the sources hold the same partition, which would be counted twice."
        result["doubts"].append(["repeated-files", f"{cause} Roll up a feed that has no window."])
    return result


def _part(source: SourceDataset, feed: str) -> Part:
    profile = profile_in(source.folder)
    sources = sources_of_dataset(profile, source)
    # The files of a roll-up are named after their partitions already.
    prefix = feed if any(corpus.digest for corpus in sources.corpora) else f"{feed}{source.partition}/"
    return Part(profile, with_digest(profile, sources, source.partition), lambda name: prefix + name)


def finish(job: WordsJob, results: Results) -> Summary:
    return summarise_merge(job, results["roll_up"][0])
