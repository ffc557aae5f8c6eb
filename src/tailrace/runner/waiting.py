"""Which of the earlier partitions that a check compares with are still on their way."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.runner.work import runs_with_work
from tailrace.sdk.errors import InputError
from tailrace.store.pending_runs import read_pending
from tailrace.store.run_records import read_record, settle
from tailrace.store.stored_feed import StoredFeed


@dataclass(frozen=True)
class Delay:
    reason: str
    can_wait: bool = True  #: False if that partition will not move by itself.


def find_delay(
    workspace: Workspace, feed: Feed, partition: str, count: int, *, in_process: bool = False
) -> Delay | None:
    """What could still change the last `count` good partitions before this one, if anything.

    A run `in_process` does not wait for the scheduler's queue, since the scheduler may be down.
    """
    if not (count and feed.period.has(partition)):
        return None
    stored = StoredFeed(workspace, feed.name, feed.period)
    # Those that are on their way are listed first, so that one that ends in between is not missed.
    coming = _coming(workspace, feed, feed.period.start(partition), is_source=False)
    good = [name for name, _ in islice(stored.published_before(partition), count)] if coming else []
    oldest = feed.period.start(good[-1]) if len(good) == count else datetime.min
    delays = []
    for run in (run for run in coming if run.start >= oldest):
        name = f"{run.feed} {run.partition}"
        if run.is_at_work:
            delays.append(Delay(f"{name} is still running"))
        elif run.blocked_by:
            delays.append(Delay(f"{name} cannot start, as {run.blocked_by}", can_wait=False))
        elif not (in_process and run.partition in good):
            delays.append(Delay(f"{name} is queued", can_wait=not in_process))
    return min(delays, key=lambda delay: delay.can_wait, default=None)


@dataclass(frozen=True)
class _Coming:
    start: datetime
    feed: str
    partition: str
    is_at_work: bool
    blocked_by: str | None = None


def _coming(workspace: Workspace, feed: Feed, before: datetime, *, is_source: bool) -> list[_Coming]:
    """Newest first. In a chain, a partition may still be in a feed further up."""
    found = []
    for source in filter(None, map(workspace.feeds.get, feed.after)):
        found += _coming(workspace, source, before, is_source=True)
    # A source's run counts until it is off the list, which is after its readers' runs have been asked for.
    over = ("cancelled",) if is_source else ("cancelled", "ended")
    runs = [
        (run.partition, run.state in ("begun", "ended"), run.blocked_by)
        for run in read_pending(workspace, feed.name)
        if run.state not in over and run.not_before <= time.time()
    ]
    for work, record in runs_with_work(workspace, feed.name):
        with suppress(InputError):
            owner = record and read_record(workspace, work.owner())
            runs += [(owner.partition, True, None)] if owner and not settle(workspace, owner).is_over else []
    for partition, is_at_work, blocked_by in runs:
        if feed.period.has(partition) and (start := feed.period.start(partition)) < before:
            found.append(_Coming(start, feed.name, partition, is_at_work, blocked_by))
    return sorted(found, key=lambda run: run.start, reverse=True)
