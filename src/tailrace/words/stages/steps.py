"""The stages: `count` takes files, `merge` takes ranges of keys if there are many, and `write` the rest."""

from __future__ import annotations

import json
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from tailrace.sdk import InputError, atomic_write, write_json
from tailrace.sdk.contract import InputErrors, InputFile, Json, Results, share_out
from tailrace.sdk.storage import Location
from tailrace.sdk.threads import map_ordered
from tailrace.words.counting.counters import table_names
from tailrace.words.counting.counts import BATCH_BYTES, BY_KEY, SortedCounts, most_common
from tailrace.words.counting.counts_file import CountsDamaged, CountsFile, key_ranges, write_counts
from tailrace.words.counting.sorting import ResourceBudget, merge_runs
from tailrace.words.profiles.summary import BadFile, Ngrams, Origin
from tailrace.words.profiles.writing import write_profile
from tailrace.words.stages.units import (
    Unit,
    WordsJob,
    cached_parts,
    count_units,
    counts_path,
    open_source,
    pieces_of,
    size_of,
)
from tailrace.words.text.tokenizer import unicode_version

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

_INPUT_BYTES_PER_SHARD = 512 << 20
_KEYS_PER_SHARD = 50_000_000
_FAULTS_SHOWN = 20
_UNITS = "units.json"  # Those whose counts make up the profile.


def _look_up(job: WordsJob, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map`, for calls that mostly wait for an object store."""
    is_local = all(isinstance(place, Path) for place in (job.cache or job.work, job.inputs[0].path))
    return list(map_ordered(function, items, 1 if is_local else 8))


def _shard_count(job: WordsJob, size: int, size_per_shard: int) -> int:
    # A direct command runs its shards one after another, and gains nothing from several.
    return job.shard_count(size if job.cache else 0, size_per_shard)


def plan_count(job: WordsJob, results: Results) -> list[Json]:
    cached = _look_up(job, partial(cached_parts, job), range(len(job.inputs)))
    files = [file for file, parts in enumerate(cached) if parts is None]
    if job.cache:
        log.info("Counting %d of %d files; the cache has the others.", len(files), len(job.inputs))
    total = sum(job.inputs[file].size for file in files)
    count = _shard_count(job, total, _INPUT_BYTES_PER_SHARD)
    units = []
    for file, most in zip(files, _check_files(job, files), strict=True):
        parts = max(1, min(most, math.ceil(job.inputs[file].size * count / max(1, total))))
        units += [[piece] for piece in pieces_of(file, parts)]
    groups = share_out(units, [size_of(job, unit) for unit in units], count)
    if job.cache is None and not job.options.skip_bad_files:  # No file's counts are needed on their own.
        groups = [[[piece for unit in group for piece in unit]] for group in groups]
    return [{"units": group} for group in groups]


def _check_files(job: WordsJob, files: Sequence[int]) -> list[int]:
    """Check every schema before anything is counted. Returns into how many parts each file can be cut."""

    def check(file: int) -> int | InputError:
        try:
            return open_source(job.inputs[file], job.options).most_parts
        except InputError as error:
            return error

    outcomes = _look_up(job, check, files)
    faults = [outcome for outcome in outcomes if isinstance(outcome, InputError)]
    if faults and not job.options.skip_bad_files:
        raise _as_one(faults)
    return [outcome if isinstance(outcome, int) else 1 for outcome in outcomes]


def _as_one(faults: Sequence[InputError]) -> InputError:
    return InputErrors(faults[:_FAULTS_SHOWN], len(faults)) if faults[1:] else faults[0]


def count(job: WordsJob, shard: Json) -> Json:
    started, units = time.time(), shard["units"]
    faults = [
        unit[0] | {"cause": fault.cause, "place": fault.place}
        for unit, fault in zip(units, count_units(job, units), strict=True)
        if fault
    ]
    return {"started": started, "units": units, "faults": faults}


def _faults(job: WordsJob, results: Results) -> dict[int, InputError]:
    """The first fault of each file that is set aside."""
    found = [fault for result in results["count"] for fault in result["faults"]]
    faults: dict[int, InputError] = {}
    for fault in sorted(found, key=lambda fault: (fault["file"], fault["part"])):
        file = fault["file"]
        faults.setdefault(file, InputError(job.inputs[file].path, fault["cause"], fault["place"]))
    if len(faults) == len(job.inputs):  # An empty profile must not replace a good one.
        raise _as_one(list(faults.values()))
    return faults


def _good_units(job: WordsJob, results: Results) -> list[Unit]:
    units = [unit for result in results["count"] for unit in result["units"]]
    others = sorted(set(range(len(job.inputs))) - {piece["file"] for unit in units for piece in unit})
    for file, parts in zip(others, _look_up(job, partial(cached_parts, job), others), strict=True):
        units += [[piece] for piece in pieces_of(file, parts or 1)]
    faults = _faults(job, results)
    return [unit for unit in units if unit[0]["file"] not in faults]


def plan_merge(job: WordsJob, results: Results) -> list[Json]:
    def open_if_whole(unit: Unit) -> CountsFile | None:
        with suppress(FileNotFoundError, CountsDamaged):  # The shards will count it again.
            return CountsFile(counts_path(job, unit))
        return None

    units = _good_units(job, results)
    write_json(job.work / _UNITS, units)
    files = list(filter(None, _look_up(job, open_if_whole, units)))
    count = _shard_count(job, _keys_in(files), _KEYS_PER_SHARD)
    if count == 1:
        return []
    ranges = {name: key_ranges(files, name, count) for name in table_names(job.options)}
    return [{"number": n, "ranges": {name: ranges[name][n] for name in ranges}} for n in range(count)]


def _merged_path(job: WordsJob, number: int) -> Location:
    return job.work / "merged" / f"{number}.counts"


def merge(job: WordsJob, shard: Json) -> Json:
    def merged(files: list[CountsFile], name: str) -> SortedCounts:
        run = _merged(job, files, name, *shard["ranges"][name])
        if name == "ngrams":  # No other shard has these keys, so the rest cannot be among the most common.
            return most_common(run, job.options.top_ngrams + 1).summed().split(BATCH_BYTES)
        return run

    def write(files: list[CountsFile]) -> Json:
        blocks = (f.blocks_between(name, *ends) for f in files for name, ends in shard["ranges"].items())
        job.meter.start(sum(block.rows for some in blocks for block in some), "keys")
        with atomic_write(_merged_path(job, shard["number"])) as target:
            write_counts(((name, merged(files, name)) for name in shard["ranges"]), target, job.threads)
        return {}

    return _with_counts(job, write)


def plan_write(job: WordsJob, results: Results) -> list[Json]:
    faults, options, names = _faults(job, results), job.options, Counter(file.name for file in job.inputs)

    def name_of(file: InputFile) -> str:
        return file.name if names[file.name] == 1 else str(file.path)

    origin = Origin(
        tokenizer=options.tokenizer,
        unicode_version=unicode_version(options.tokenizer),
        group_column=options.group_column,
        ngrams=Ngrams(size=options.ngrams) if options.ngrams else None,
        source_files=len(job.inputs) - len(faults),
        source_bytes=sum(file.size for number, file in enumerate(job.inputs) if number not in faults),
        bad_files=[
            BadFile(
                name=name_of(job.inputs[file]), problem=": ".join(filter(None, [fault.place, fault.cause]))
            )
            for file, fault in faults.items()
        ],
    )
    started = min((result["started"] for result in results["count"]), default=time.time())
    return [{"origin": origin.model_dump(), "started": started, "merged": len(results["merge"])}]


def write(job: WordsJob, shard: Json) -> Json:
    def write_from(files: list[CountsFile]) -> Json:
        def counts(name: str) -> SortedCounts:
            if shard["merged"]:  # Their ranges of keys follow each other.
                return (
                    batch for file in files for batch in file.read(name, "", None, job.threads, job.meter)
                )
            return _merged(job, files, name)

        job.meter.start(_keys_in(files), "keys")
        origin = Origin.model_validate(shard["origin"])
        return write_profile(
            job.output, counts, origin, job.options, ResourceBudget.of(job).share(0.5), shard["started"]
        )

    if shard["merged"]:
        return write_from(_look_up(job, CountsFile, [_merged_path(job, n) for n in range(shard["merged"])]))
    return _with_counts(job, write_from)


def _keys_in(files: Iterable[CountsFile]) -> int:
    return sum(block.rows for file in files for blocks in file.blocks.values() for block in blocks)


def _merged(
    job: WordsJob, files: list[CountsFile], name: str, low: str = "", high: str | None = None
) -> SortedCounts:
    threads = job.threads if len(files) == 1 else 1
    runs = [file.read(name, low, high, threads, job.meter) for file in files]
    return merge_runs(runs, BY_KEY, ResourceBudget.of(job).share(0.5))


def _with_counts(job: WordsJob, use: Callable[[list[CountsFile]], Json]) -> Json:
    """Call `use` with the units' run files. Any that the cache has lost or damaged are counted again."""
    units = json.loads((job.work / _UNITS).read_bytes())
    paths = [counts_path(job, unit) for unit in units]
    repaired: set[Location] = set()
    while True:
        present = _look_up(job, lambda path: path.exists(), paths)
        if lost := [unit for unit, is_there in zip(units, present, strict=True) if not is_there]:
            log.warning("Counting %d files again, whose cached counts are gone or damaged.", len(lost))
            if faults := list(filter(None, count_units(job, lost))):
                raise _as_one(faults)
        try:
            return use(_look_up(job, CountsFile, paths))
        except CountsDamaged as damage:
            if damage.path in repaired or damage.path not in paths:
                raise
            repaired.add(damage.path)
            damage.path.unlink(missing_ok=True)
