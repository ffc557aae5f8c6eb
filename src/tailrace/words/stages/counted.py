"""The count stage's results, as the later stages read them."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from tailrace.sdk import InputError
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.atomic import remove_tree
from tailrace.sdk.storage.locations import Location
from tailrace.words.counting.counts import BATCH_BYTES, BY_KEY, SortedCounts
from tailrace.words.counting.counts_file import CountsDamaged, CountsFile
from tailrace.words.counting.phrase_tally import BY_BUCKET, common_phrases
from tailrace.words.counting.sorting import ResourceBudget, merge_runs
from tailrace.words.stages.cache import CountsCache
from tailrace.words.stages.count import PLAN
from tailrace.words.stages.unit_counter import UnitCounter
from tailrace.words.stages.units import (
    Unit,
    WordsJob,
    as_one_error,
    map_waiting,
    phrases_kept,
    units_from_json,
)

log = logging.getLogger(__name__)
T = TypeVar("T")

_MOST_REPAIRS = 3  # Of one file. More means that the storage loses or damages whatever is written.


class Counted:
    """Files are named by their place among the job's inputs."""

    def __init__(self, job: WordsJob, opened: Sequence[tuple[Unit, CountsFile]], plan: Json) -> None:
        self._job = job
        self.unread: dict[int, str] = dict(plan["unread"])
        self.descriptions: list[int] = plan["descriptions"]
        #: The first fault of each file that is set aside.
        self.faults: dict[int, InputError] = {}
        for unit, file in opened:
            for position, cause, place in file.about["faults"]:
                bad = unit[position].file
                self.faults.setdefault(bad, InputError(job.inputs[bad].path, cause, place))
        self.inputs = sorted({piece.file for unit, _ in opened for piece in unit} - self.faults.keys())
        if not self.inputs:  # An empty profile must not replace a good one.
            raise as_one_error(list(self.faults.values()))
        # A fault in one part of a file rules out the counts of its other parts.
        self.units = [(u, file) for u, file in opened if u[0].parts == 1 or u[0].file not in self.faults]
        self.files = [file for _, file in self.units]
        self.notes = {unit[at].file: note for unit, file in self.units for at, note in file.about["notes"]}

    def merged(self, name: str, low: str = "", high: str | None = None) -> SortedCounts:
        """A table's rows over all files, with keys from `low` up to `high`. Of phrases, the most common."""
        job = self._job
        threads = job.threads if len(self.files) == 1 else 1
        runs = [file.read(name, low, high, threads, job.meter) for file in self.files]
        budget = ResourceBudget.of(job).share(0.5)
        if name != "ngrams":
            return merge_runs(runs, BY_KEY, budget)
        run = merge_runs(runs, BY_BUCKET, budget)
        return common_phrases(run, phrases_kept(job.options), budget).split(BATCH_BYTES)


def with_counts(job: WordsJob, use: Callable[[Counted], T]) -> T:
    """Call `use`. Counts that turn out lost or damaged are made again, and then it is called again."""
    plan, cache = json.loads((job.work / PLAN).read_bytes()), CountsCache(job)
    units = units_from_json(plan["units"])
    repaired: list[Location] = []
    while True:
        files = map_waiting(job, cache.open, units)
        lost = [unit for unit, file in zip(units, files, strict=True) if file is None]
        damaged = [cache.path(unit) for unit in lost]
        if not lost:
            try:
                return use(Counted(job, list(zip(units, filter(None, files), strict=True)), plan))
            except CountsDamaged as damage:
                lost = [unit for unit in units if cache.path(unit) == damage.path][:1]
                if not lost:
                    raise
                damaged = [damage.path]
                remove_tree(damage.path)
        if repaired.count(damaged[0]) >= _MOST_REPAIRS:
            raise CountsDamaged(damaged[0])
        repaired += damaged
        log.info("The counts of %d files are gone or damaged, and are made again.", sum(map(len, lost)))
        UnitCounter(job, verifies_parts=True).count(lost)
