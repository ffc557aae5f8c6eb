"""Partitions that no schedule will run by itself, and feeds whose files have stopped coming."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.publishing import list_current
from tailrace.core.workspace.sources import FeedSource, digest
from tailrace.core.workspace.status import PartitionStatus, partition_states
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.partitions import as_day

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LateDay:
    pipeline: str  #: The feed's name.
    partition: str
    token: str  #: The same until the partition has been run again.


def states_with_unfetched(workspace: Workspace, feed: Feed, days: tuple[date, date]) -> list[PartitionStatus]:
    """The states of a range of days. If the feed fetches, a past day that it has not fetched is missing."""
    states = {status.partition: status for status in partition_states(workspace, feed.name, days)}
    if feed.fetch:
        source, last = FeedSource(workspace, feed), min(days[1], workspace.today() - timedelta(days=1))
        landed = set(source.partitions())
        for day in (str(days[0] + timedelta(days=n)) for n in range((last - days[0]).days + 1)):
            if day not in states and not (day in landed and source.listing(day).files):
                states[day] = PartitionStatus(feed.name, day, "missing", "not fetched yet", needs_a_run=True)
    return [states[day] for day in sorted(states)]


def late_days(workspace: Workspace) -> Iterator[LateDay]:
    """The `upkeep_days` before today that need a run, and the named partitions that feeds pick up."""
    today = workspace.today()
    days = (today - timedelta(days=workspace.settings.upkeep_days), today - timedelta(days=1))
    for feed in workspace.feeds.values():
        try:
            found = (
                list(_due(feed, states_with_unfetched(workspace, feed, days)))
                if feed.is_daily or feed.after
                else []
            )
            found += _due(feed, partition_states(workspace, feed.name, undated=True)) if feed.after else ()
            yield from [*found, *arrivals(workspace, feed)]
        except (TailraceError, OSError) as error:  # One feed's storage must not keep the others waiting.
            log.warning("%s could not be looked after: %s", feed.name, error)


def arrivals(workspace: Workspace, feed: Feed) -> list[LateDay]:
    """The partitions that a feed picks up by itself, and that are complete and need a run."""
    if not feed.picks_up_arrivals(workspace.settings):
        return []
    source = FeedSource(workspace, feed)
    due = _due(feed, partition_states(workspace, feed.name, undated=feed.is_daily))
    return [day for day in due if _is_complete(workspace, source, day.partition)]


def _is_complete(workspace: Workspace, source: FeedSource, partition: str) -> bool:
    try:
        return not source.listing(partition).unsettled(workspace.settings)
    except (TailraceError, OSError):
        return True  # Its run fails with the cause, which is how people hear of it.


def _due(feed: Feed, states: list[PartitionStatus]) -> Iterator[LateDay]:
    for status in states:
        if status.needs_a_run and status.state != "failed" and not _keeps_failing(status):
            run = status.run and (status.run.id, status.run.started)
            checks = [check.model_dump() for check in feed.checks]
            yield LateDay(
                feed.name, status.partition, digest([status.partition, status.detail, run, checks])[:8]
            )


def _keeps_failing(status: PartitionStatus) -> bool:
    """A damaged day whose repair has failed waits, like any failed day, until its files change."""
    return bool(status.run and status.run.state == "failed" and status.detail.endswith(status.run.message))


def _latest_day_with_data(workspace: Workspace, feed: Feed) -> date | None:
    today, source = workspace.today().isoformat(), FeedSource(workspace, feed)
    published = list_current(workspace.published / feed.name)
    for name in sorted(filter(as_day, {*published, *source.partitions()}), reverse=True):
        if name <= today and (name in published or source.listing(name).data):
            return as_day(name)
    return None


def check_data_arrives(workspace: Workspace) -> None:
    """Raise if a feed has gone more whole days without data than `max_days_without_data` allows."""
    faults = []
    for name, limit in workspace.settings.max_days_without_data.items():
        if (feed := workspace.feeds.get(name)) is None:
            faults.append(f"{name} cannot be used, so it gets no data. `tailrace doctor` says why.")
            continue
        latest, folder = _latest_day_with_data(workspace, feed), FeedSource(workspace, feed).root
        if latest is None:
            faults.append(f"{folder}: {name} has never had a day of data.")
        elif (gap := (workspace.today() - latest).days - 1) > limit:
            faults.append(
                f"{folder}: no data since {latest}. That is {gap} whole days; the limit is {limit}."
            )
    if faults:
        raise TailraceError("\n".join(faults))
