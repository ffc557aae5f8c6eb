"""Wait until the earlier days that a check compares with have been published, whatever order
Airflow runs them in.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from tailrace.airflow.compat.execution_api import count_active_runs
from tailrace.airflow.deferral import seconds_to_exit
from tailrace.airflow.workspace import open_workspace
from tailrace.core.workspace.earlier_days import EarlierDays
from tailrace.core.workspace.expecting import expected_runs, owed_runs
from tailrace.core.workspace.feeds import Feed
from tailrace.scheduling.names import dag_id_of
from tailrace.sdk.errors import TailraceError

#: How far back to look for days on their way, while there are too few good days to set a bound.
_DAYS_BACK = 366
#: A queued day may be queued behind the runs that wait for it, as in a backfill that runs backwards.
_STANDSTILL_SECONDS = 90


@dataclass(frozen=True)
class Delay:
    reason: str
    is_moving: bool  #: Whether some run is at work, so that waiting may help.


def find_delay(earlier: EarlierDays) -> Delay | None:
    """What the checks must wait for, if anything. In a chain, a day may still be in a feed further up."""
    if not earlier.matters_at_all:
        return None
    feed: Feed | None = earlier.feed
    while feed:
        if delay := _delay_in(feed, earlier):
            return delay
        feed = earlier.workspace.feeds.get(feed.after) if feed.after else None
    return None


def _delay_in(feed: Feed, earlier: EarlierDays) -> Delay | None:
    from tailrace.core.workspace.catalog import Catalog
    from tailrace.core.workspace.lateness import states_with_unfetched

    workspace, dag_id = earlier.workspace, dag_id_of(feed.name)
    last = date.fromisoformat(earlier.partition) - timedelta(days=1)
    first = date.fromisoformat(earlier.oldest) if earlier.oldest else last - timedelta(days=_DAYS_BACK)
    states = states_with_unfetched(workspace, feed, (first, last))

    def is_moving() -> bool:
        # A run that has noted no request yet is waiting for its files, which needs no free slot.
        runs = Catalog(workspace).runs(feed.name, states=["running", "waiting"])
        return any(run.state == "running" or (run.state == "waiting" and not run.request) for run in runs)

    if running := [status.partition for status in states if status.state == "running"]:
        return Delay(f"{feed.name} {running[-1]} is still running", is_moving())
    due = [status.partition for status in states if status.needs_a_run]
    expected = sorted((expected_runs(workspace, feed.name) | owed_runs(workspace, feed.name)) & set(due))
    # With no other run in the DAG, a note that one is expected is left from a run that was cancelled.
    is_queued = bool(expected) and bool(feed.after or count_active_runs(dag_id) > (feed is earlier.feed))
    starts = [workspace.start_of(date.fromisoformat(day)) for day in due]
    if not (is_queued or (starts and count_active_runs(dag_id, starts))):
        return None
    return Delay(
        f"{feed.name} {expected[-1]} is queued" if is_queued else "an earlier day is queued", is_moving()
    )


class EarlierDaysTrigger(BaseTrigger):
    """Fires when the wait is over. The event's `obstacle` says why the checks cannot be made, or is None."""

    def __init__(self, feed: str, partition: str, count: int, until: float) -> None:
        super().__init__()
        self.feed, self.partition, self.count, self.until = feed, partition, count, until

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {name: getattr(self, name) for name in ("feed", "partition", "count", "until")}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        await asyncio.sleep(seconds_to_exit())
        pause, moved, logged = 0.5, time.time(), None
        while delay := await asyncio.to_thread(self._look):
            if delay.reason != logged:
                self.log.info("Waiting: %s.", logged := delay.reason)
                moved = time.time()
            moved = time.time() if delay.is_moving else moved
            if time.time() > min(self.until, moved + _STANDSTILL_SECONDS):
                break
            await asyncio.sleep(pause := min(pause * 1.2, 10))
        yield TriggerEvent({"obstacle": delay and f"{delay.reason}, and could not be waited for"})

    def _look(self) -> Delay | None:
        try:
            workspace = open_workspace()
            return find_delay(EarlierDays(workspace, workspace.feed(self.feed), self.partition, self.count))
        except (TailraceError, OSError) as error:
            return Delay(f"the earlier days cannot be looked at ({error})", is_moving=False)
