"""The earlier days that a check compares with, and which of them are still on their way."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.manifest import missing_outputs
from tailrace.core.workspace.publishing import Dataset, PartitionVersions, list_current
from tailrace.core.workspace.runs import read_record, settle
from tailrace.core.workspace.work import runs_with_work
from tailrace.sdk.errors import InputError
from tailrace.sdk.partitions import as_day

log = logging.getLogger(__name__)

#: How many good days a `max_change` takes the median of.
MEDIAN_DAYS = 7


def days_needed(feed: Feed) -> int:
    """How many earlier good days the feed's checks look at before a version is made current."""
    needs = [
        MEDIAN_DAYS if check.max_change is not None else int(check.figure == "drift") for check in feed.checks
    ]
    return max(needs, default=0)


@dataclass
class EarlierDays:
    """The last `count` good days before a partition, as they are at this moment."""

    workspace: Workspace
    feed: Feed
    partition: str
    count: int

    @cached_property
    def good(self) -> list[Dataset]:
        """Newest first. A good day has a current version that is whole."""
        return list(islice(self._good(), self.count))

    @property
    def matters_at_all(self) -> bool:
        return bool(self.count and as_day(self.partition))

    @property
    def oldest(self) -> str:
        """The first day whose publishing could change the good days. Empty if any earlier day could."""
        return self.good[-1].manifest.partition if len(self.good) == self.count else ""

    def afresh(self) -> EarlierDays:
        return replace(self)

    def running(self) -> list[str]:
        """The days that could change the good days, and that a run is working on."""
        days = set()
        for work, record in runs_with_work(self.workspace, self.feed.name) if self.matters_at_all else ():
            if record and as_day(record.partition) and self.oldest <= record.partition < self.partition:
                with suppress(InputError):
                    owner = read_record(self.workspace, work.owner())
                    if owner and not settle(self.workspace, owner).is_over:
                        days.add(record.partition)
        return sorted(days)

    def _good(self) -> Iterator[Dataset]:
        published = self.workspace.published
        days = list_current(published / self.feed.name) if as_day(self.partition) else ()
        for day in sorted((day for day in days if day < self.partition and as_day(day)), reverse=True):
            with suppress(InputError):
                dataset = PartitionVersions(published, self.feed.name, day).current()
                if dataset and not missing_outputs(dataset.folder, dataset.manifest):
                    yield dataset


def wait_in_process(earlier: EarlierDays, on_wait: Callable[[str], object]) -> str | None:
    """Wait while earlier days are running. Returns why the check cannot be made, if they take too long."""
    started, said = time.monotonic(), None
    while days := earlier.afresh().running():
        minutes = earlier.workspace.settings.wait_minutes
        if time.monotonic() - started > minutes * 60:
            return f"{days[-1]} was still running after {minutes:g} minutes"
        if days[-1] != said:
            on_wait(f"the checks need {(said := days[-1])}, which is still running.")
        time.sleep(0.2)
    return None
