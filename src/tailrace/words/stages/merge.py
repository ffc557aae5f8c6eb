"""The `merge` stage: if there are very many keys, each shard adds up a range of them from every file.

It also sorts its words by count, so that any rows of the table of words can be read without the others.
"""

from __future__ import annotations

from tailrace.sdk import atomic_write
from tailrace.sdk.contract import InputFile, Json, Results
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.threads import map_ordered
from tailrace.words.counting.counters import table_names
from tailrace.words.counting.counts import BY_COUNT, SortedCounts
from tailrace.words.counting.counts_file import key_ranges, write_counts
from tailrace.words.counting.sorting import ResourceBudget, sort_counts
from tailrace.words.profiles.documents import DOCUMENTS
from tailrace.words.profiles.vocabulary import Vocabulary
from tailrace.words.stages.cache import CountsCache
from tailrace.words.stages.counted import Counted, with_counts
from tailrace.words.stages.units import WordsJob, map_waiting, shard_count, units_from_json

_KEYS_PER_SHARD = 10_000_000


def merged_path(job: WordsJob, number: int) -> Location:
    return job.work / "merged" / f"{number}.counts"


def plan(job: WordsJob, results: Results) -> list[Json]:
    def plan_ranges(counted: Counted) -> list[Json]:
        count = shard_count(job, sum(file.rows for file in counted.files), _KEYS_PER_SHARD)
        if count == 1:
            return []
        names = [name for name in table_names(job.options) if name != DOCUMENTS]  # Those rows do not add up.
        ranges = {
            name: key_ranges(counted.files, name, count, 1 if name == "ngrams" else None) for name in names
        }
        return [{"number": n, "ranges": {name: ranges[name][n] for name in ranges}} for n in range(count)]

    _verify_parts(job, results)
    return with_counts(job, plan_ranges)


def _verify_parts(job: WordsJob, results: Results) -> None:
    """Files that were counted in parts enter the cache only if they still match their checksums."""
    units = units_from_json(unit for result in results["count"] for unit in result["unverified"])
    files = [job.inputs[file] for file in sorted({unit[0].file for unit in units})]
    list(map_ordered(InputFile.check_content, files, job.threads))
    map_waiting(job, CountsCache(job).admit, units)


def run(job: WordsJob, shard: Json) -> Json:
    ranges = shard["ranges"]

    def write(counted: Counted) -> Json:
        blocks = (file.blocks_between(name, *ends) for file in counted.files for name, ends in ranges.items())
        job.meter.start(sum(block.rows for some in blocks for block in some), "keys")
        vocabulary, budget = Vocabulary(), ResourceBudget.of(job).share(0.5)

        def merged(name: str) -> SortedCounts:
            rows = counted.merged(name, *ranges[name])
            return vocabulary.watching(sort_counts(rows, BY_COUNT, budget)) if name == "words" else rows

        with atomic_write(merged_path(job, shard["number"])) as target:
            write_counts(((name, merged(name)) for name in ranges), target, job.threads, vocabulary.as_json)
        return {"words": vocabulary.words_by_count.total()}

    return with_counts(job, write)
