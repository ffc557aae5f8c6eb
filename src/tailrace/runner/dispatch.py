"""The dispatcher: the one sender of events, and the one starter of pending runs.

A scheduler calls `dispatch` every second or so. All its state is stored, so it can stop at any point.
"""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.checks import warnings_of
from tailrace.plan.sources import DatasetSource
from tailrace.runner.backfills import note_progress
from tailrace.runner.follow_up import due_rechecks, mark_downstream_pending
from tailrace.runner.run import Run
from tailrace.sdk.errors import TailraceError
from tailrace.store import outbox
from tailrace.store.backfill_records import BackfillRecord
from tailrace.store.partition import StoredPartition
from tailrace.store.pending_runs import (
    PendingRun,
    ask_for_runs,
    edit_pending,
    feeds_with_pending_runs,
    read_pending,
)
from tailrace.store.run_records import read_record

log = logging.getLogger(__name__)

#: How many of a feed's oldest pending partitions may have been started.
AT_ONCE = 8


@dataclass(frozen=True)
class ActiveRun:
    partition: str | None  #: None if it chooses that only when it begins.
    blocked_by: str | None = None  #: Why it cannot begin, if it cannot.


class Scheduler(Protocol):
    def active_runs(self) -> Mapping[str, Mapping[str, ActiveRun]]:
        """The runs that have not ended, by feed and name."""

    def why_blocked(self, feed: str) -> str | None:
        """Why no run of the feed can start, if none can."""

    def name_for(self, run: PendingRun) -> str: ...

    def start(self, feed: str, run: PendingRun) -> bool:
        """Start it under its name. Returns False if a run of that name has been started before."""

    def send_event(self, feed: str, description: Mapping[str, Any]) -> bool:
        """Returns False if it cannot be sent yet."""

    def report(self, backfill: BackfillRecord) -> None:
        """Tell people that a backfill has ended."""


def describe_version(
    workspace: Workspace, feed: str, partition: str, name: str, action: str | None
) -> dict[str, Any] | None:
    """A run's result, which is also what an event says. `action` is None if nothing changed."""
    stored = StoredPartition(workspace.published, feed, partition)
    version, dataset = stored.ledger().versions.get(name), stored.open_readable(name)
    if version is None or dataset is None:
        return None
    manifest = dataset.manifest
    return {
        "pipeline": feed,
        "partition": partition,
        "path": str(dataset.folder),
        "version": name,
        "recomputed": action == "published",
        "action": action,
        "rows_in": manifest.rows_in,
        "rows_out": manifest.rows_out,
        "figures": manifest.figures,
        "warnings": warnings_of(version, manifest),
    }


def dispatch(workspace: Workspace, scheduler: Scheduler) -> bool:
    """Returns whether anything is under way. Only one process may be in here at a time."""
    # In this order, a run is off the list only once the runs of its readers are on theirs.
    active = scheduler.active_runs()
    changed = _send_events(workspace, scheduler)
    is_busy = False
    for name in sorted({*feeds_with_pending_runs(workspace), *active, *changed}):
        with _apart(name):
            is_busy |= _dispatch_feed(workspace, scheduler, name, active.get(name, {}), changed[name])
    return is_busy


@contextmanager
def _apart(feed: str) -> Iterator[None]:
    """One feed's errors must not keep the others waiting. Whatever failed is tried again next time."""
    try:
        yield
    except (TailraceError, OSError) as error:
        log.warning("%s: %s", feed, error)


def _send_events(workspace: Workspace, scheduler: Scheduler) -> dict[str, set[str]]:
    """Returns the partitions that have changed, by feed."""
    by_feed, changed = defaultdict[str, list[outbox.Event]](list), defaultdict[str, set[str]](set)
    for event in outbox.unsent(workspace):
        by_feed[event.feed].append(event)
    for feed, events in by_feed.items():
        with _apart(feed):
            sent = []
            for event in events:
                name, action = event.change.version, event.change.action
                description = name and describe_version(workspace, feed, event.partition, name, action)
                if description and not scheduler.send_event(feed, description):
                    break
                sent.append(event)
            if sent:
                changed[feed] = {event.partition for event in sent}
                with _apart(
                    feed
                ):  # Upkeep finds what is missed here, and the events must not be sent for ever.
                    mark_downstream_pending(workspace, feed, changed[feed])
            for event in sent:
                event.note.unlink(missing_ok=True)
    return changed


def _dispatch_feed(
    workspace: Workspace, scheduler: Scheduler, name: str, active: Mapping[str, ActiveRun], changed: set[str]
) -> bool:
    feed, before = workspace.feeds.get(name), read_pending(workspace, name)
    if not (before or active or changed):
        return False
    blocked_by = scheduler.why_blocked(name) if feed else f"{name} cannot be used"
    gone = [run for run in before if run.run and run.run not in active]
    # One that was marked as started just before a kill has yet to be.
    restarted = {
        run.run
        for run in gone
        if run.state == "started" and not run.is_foreign and not blocked_by and scheduler.start(name, run)
    }
    ended = [run for run in gone if run.run not in restarted]
    for run in ended:
        record = read_record(workspace, run.record) if run.record else None
        # Asked again, since someone may have cleared the run a moment ago.
        if record and not record.is_over and run.run not in scheduler.active_runs().get(name, {}):
            Run(workspace, record).fail("its run was ended from outside while it was at work.")
    for backfill in note_progress(workspace, name, before, ended, blocked_by):
        scheduler.report(backfill)
    awaited = _awaiting_sources(workspace, feed, before) if feed and feed.after else set()

    def update(pending: list[PendingRun]) -> list[PendingRun]:
        pending[:] = [run for run in pending if run.token not in {one.token for one in ended}]
        _follow_foreign(pending, active)
        for run in pending:
            if not run.run:
                run.blocked_by = blocked_by
            else:
                run.blocked_by = active[run.run].blocked_by if run.run in active else None
        return [] if blocked_by else start_next(pending, awaited, scheduler)

    trial = [run.model_copy() for run in before]
    if update(trial) or trial != before:  # Most of the time there is nothing to write.
        for run in edit_pending(workspace, name, update):
            scheduler.start(name, run)
    changed = changed | {run.partition for run in ended}
    rechecks = (
        [PendingRun(partition=p) for p in due_rechecks(workspace, feed, changed)] if feed and changed else []
    )
    ask_for_runs(workspace, name, rechecks)
    return any(run.not_before <= time.time() and not run.blocked_by for run in [*trial, *rechecks])


def _follow_foreign(pending: list[PendingRun], active: Mapping[str, ActiveRun]) -> None:
    """List the runs that a schedule or a person has started, so that later partitions wait for them too."""
    known = {run.run for run in pending}
    pending += [
        PendingRun(partition=run.partition, state="started", run=name, is_foreign=True)
        for name, run in active.items()
        if run.partition and name not in known
    ]


def _first_in_line(pending: Sequence[PendingRun]) -> set[str]:
    """The oldest partitions, so that none waits for one that cannot start. Others go ahead of a backfill."""
    due = [
        run
        for run in pending
        if not run.is_foreign and run.state != "cancelled" and run.not_before <= time.time()
    ]
    lines = [due, [run for run in due if run.backfill is None]]
    return {partition for line in lines for partition in sorted({run.partition for run in line})[:AT_ONCE]}


def _awaiting_sources(workspace: Workspace, feed: Feed, pending: Sequence[PendingRun]) -> set[str]:
    """The partitions that read one with a pending run. So a roll-up runs once, after the last of them."""
    waiting = {run.partition for run in pending if run.state == "queued"}
    coming = [
        (source, run.partition)
        for source in (feed.after if waiting else ())
        for run in read_pending(workspace, source)
        if run.state != "cancelled" and run.not_before <= time.time()
    ]
    return set(DatasetSource(workspace, feed).reading(coming)) if coming else set()


def start_next(
    pending: list[PendingRun], awaiting_sources: set[str], scheduler: Scheduler
) -> list[PendingRun]:
    """Mark the runs that can start now, and return one for each name. Equal requests share a run."""
    busy = {run.partition for run in pending if run.run and not run.blocked_by}
    ready = _first_in_line(pending) - busy - awaiting_sources
    queued = [
        run
        for run in pending
        if run.state == "queued" and run.partition in ready and run.not_before <= time.time()
    ]
    started = []
    for _, of_partition in groupby(
        sorted(queued, key=lambda run: (run.partition, not run.backfill)), lambda run: run.partition
    ):
        first, *others = of_partition
        name = scheduler.name_for(first)
        for run in [first, *(run for run in others if run.choices == first.choices)]:
            run.state, run.run = "started", name
        started.append(first)
    return started
