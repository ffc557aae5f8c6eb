"""A feed's days as a calendar."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import get_args

from tailrace.airflow.ui.caching import folder_stamp, remembered
from tailrace.airflow.ui.runs import feeds_with_work
from tailrace.airflow.ui.trends import Trend, trends_of
from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.sources import source_of
from tailrace.plan.status import PartitionStatus, State, partition_states
from tailrace.sdk.partitions import as_day
from tailrace.store.partition import LEDGERS, list_stored
from tailrace.store.run_records import records_folder

_CARDS_IN_VIEW = 6
#: A survey makes thousands of quick system calls. Beside another, it waits for Python's lock after each one.
_one_survey_on_disk = threading.Lock()


@dataclass(frozen=True)
class Day:
    date: date
    week: int
    status: PartitionStatus | None


@dataclass(frozen=True)
class Calendar:
    feed: Feed
    days: Sequence[Day]
    dated: Sequence[PartitionStatus]
    named: Sequence[PartitionStatus]  #: The partitions that are not days.
    years: Sequence[int]  #: Those with data, also outside the days shown.

    @property
    def counts(self) -> dict[str, int]:
        tally = Counter(map(look_of, self.dated))
        return {look: tally[look] for look in ("published", "warnings", *get_args(State)[1:])}

    @property
    def months(self) -> list[Day]:
        """The days above whose weeks a month's name fits."""
        firsts = [day for day in self.days if day.date.day == 1 or day is self.days[0]]
        ends = [*(day.week for day in firsts[1:]), self.days[-1].week + 1]
        return [day for day, end in zip(firsts, ends, strict=True) if end - day.week >= 2]

    @cached_property
    def trends(self) -> list[Trend]:
        return trends_of(self.feed, self.dated)


def look_of(status: PartitionStatus) -> str:
    """Its state, except that a published day with warnings must not look like a clean one."""
    return "warnings" if status.state == "published" and status.warnings else status.state


def last_weeks(today: date, weeks: int) -> tuple[date, date]:
    return today - timedelta(days=today.weekday(), weeks=weeks - 1), today


def recent_calendar(
    workspace: Workspace, feed: Feed, days: tuple[date, date], *, is_card: bool = False
) -> Calendar:
    """What runs and people do shows at once. A change among the input files waits for the next survey."""
    watched = [records_folder(workspace, feed.name)]
    watched += [workspace.published / name / LEDGERS for name in (feed.name, *feed.after)]
    key = ("calendar", feed.name, days, is_card, repr(feed.checks), *map(folder_stamp, watched))
    sharers = _CARDS_IN_VIEW if is_card else 1

    def read() -> Calendar:
        with _one_survey_on_disk if isinstance(workspace.published, Path) else nullcontext():
            return _read_calendar(workspace, feed, *days, is_card)

    return remembered(key, read, times=10 * sharers)


def _read_calendar(workspace: Workspace, feed: Feed, first: date, last: date, is_card: bool) -> Calendar:
    dated = partition_states(workspace, feed.name, (first, last))
    by_name = {status.partition: status for status in dated}
    dates = (first + timedelta(days=offset) for offset in range((last - first).days + 1))
    days = [Day(d, ((d - first).days + first.weekday()) // 7, by_name.get(d.isoformat())) for d in dates]
    names = {*source_of(workspace, feed).partitions(), *list_stored(workspace.published / feed.name)}
    all_days = [day for day in map(as_day, names) if day]
    # A second survey costs half as much again. Without it, a card misses only runs that found no files.
    has_named = not is_card or len(all_days) < len(names) or feed.name in feeds_with_work(workspace)
    named = partition_states(workspace, feed.name, undated=True) if has_named else []
    return Calendar(feed, days, dated, named, sorted({day.year for day in all_days}))
