"""The `count` stage: each shard counts files, or parts of a large one, that the cache lacks."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence

from tailrace.sdk import InputError, write_json
from tailrace.sdk.contract import Json, Results, share_out
from tailrace.words.readers.folders import Selection, select_corpus
from tailrace.words.readers.formats import EXPECTED
from tailrace.words.readers.sources import open_source
from tailrace.words.stages.cache import CountsCache
from tailrace.words.stages.unit_counter import UnitCounter
from tailrace.words.stages.units import (
    Unit,
    WordsJob,
    as_one_error,
    batch_small_files,
    map_waiting,
    shard_count,
    size_of,
    split_file,
    units_from_json,
)

log = logging.getLogger(__name__)

#: In the work folder: every unit of the profile in the order of its files, and the files left unread.
PLAN = "units.json"

_INPUT_BYTES_PER_SHARD = 512 << 20


def plan(job: WordsJob, results: Results) -> list[Json]:
    selection, cache = _select(job), CountsCache(job)
    whole = batch_small_files(job, selection.corpus)
    cached = map_waiting(job, cache.find, whole)
    missing = [unit for unit, found in zip(whole, cached, strict=True) if not found]
    if job.cache:
        log.info(
            "Counting %d of %d files; the cache has the others.", sum(map(len, missing)), len(job.inputs)
        )
    total = sum(size_of(job, unit) for unit in missing)
    count, units = shard_count(job, total, _INPUT_BYTES_PER_SHARD), []
    for unit, most in zip(missing, _check_files(job, missing), strict=True):
        parts = min(most, math.ceil(size_of(job, unit) * count / max(1, total)))
        units += split_file(unit[0].file, parts) if parts > 1 else [unit]
    groups = share_out(units, [size_of(job, unit) for unit in units], count)
    if job.cache is None and not job.options.skip_bad_files:  # No file's counts are needed on their own.
        groups = [[[piece for unit in group for piece in unit]] for group in groups]
    every_unit = sorted(unit for some in [*groups, *filter(None, cached)] for unit in some)
    write_json(
        job.work / PLAN,
        {
            "units": every_unit,
            "unread": list(selection.unread.items()),
            "descriptions": selection.descriptions,
        },
    )
    return [{"units": group} for group in groups]


def _select(job: WordsJob) -> Selection:
    if job.cache is None:  # A direct command has chosen already, since it knows which files were named.
        return Selection(list(range(len(job.inputs))), {}, [])
    selection = select_corpus(job.inputs, job.options)
    if not selection.corpus:
        raise InputError(job.inputs[0].path.parent, f"no input found: expected {EXPECTED}.")
    return selection


def _check_files(job: WordsJob, units: Sequence[Unit]) -> list[int]:
    """Check the schemas before anything is counted. Returns into how many parts each unit can be cut."""

    def check(unit: Unit) -> int | InputError:
        try:
            # Of a batch only the first file is checked, since that takes as long as counting it.
            most_parts = open_source(job.inputs[unit[0].file], job.options).most_parts
        except InputError as error:
            return error
        return 1 if unit[1:] else most_parts

    outcomes = map_waiting(job, check, units)
    faults = [outcome for outcome in outcomes if isinstance(outcome, InputError)]
    if faults and not job.options.skip_bad_files:
        raise as_one_error(faults)
    return [outcome if isinstance(outcome, int) else 1 for outcome in outcomes]


def run(job: WordsJob, shard: Json) -> Json:
    started, units = time.time(), units_from_json(shard["units"])
    UnitCounter(job, verifies_parts=job.cache is None).count(units)
    unverified = [unit for unit in units if unit[0].parts > 1] if job.cache else []
    return {"started": started, "unverified": unverified}
