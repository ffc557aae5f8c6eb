"""How far a backfill has come, from Airflow's DAG runs and Tailrace's run records."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from tailrace.core.workspace.catalog import Catalog
from tailrace.core.workspace.expecting import stop_expecting
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.runs import RunRecord
from tailrace.scheduling.backfill_record import BackfillDay, BackfillRecord, DayState, edit_backfill
from tailrace.scheduling.dag_runs import ACTIVE, FindRuns
from tailrace.scheduling.names import dag_id_of
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.partitions import as_day

#: A backfill that is not fully submitted after this long has lost the process that was doing so.
_SUBMITTING_SECONDS = 1800
#: An Asset event that has started no run after this long never will.
_EVENT_SECONDS = 180
_OUTCOMES: dict[str, DayState] = {
    "published": "done",
    "unchanged": "done",
    "failed": "failed",
    "held": "held",
    "skipped": "skipped",
}


def follow(workspace: Workspace, stored: BackfillRecord, find_runs: FindRuns) -> BackfillRecord:
    """The record with each day's present state. Once all days have ended, that is stored for good."""
    if stored.ended or (not stored.is_submitted and time.time() - stored.started < _SUBMITTING_SECONDS):
        return stored
    record = stored.model_copy(deep=True)
    by_feed: dict[str, list[BackfillDay]] = defaultdict(list)
    for day in record.days:
        by_feed[day.feed].append(day)
    watchers: dict[str, _FeedWatcher] = {}
    for feed, days in by_feed.items():
        watcher = watchers[feed] = _FeedWatcher(workspace, feed, days, find_runs, bool(record.cancelled_by))
        for day in (day for day in days if not day.is_over):
            watcher.update(day, watchers.get(day.after or ""))
    if record.days_over == len(record.days):
        _conclude(workspace, record, by_feed, find_runs)
    return record


class _FeedWatcher:
    def __init__(
        self, workspace: Workspace, feed: str, days: Sequence[BackfillDay], find: FindRuns, is_cancelled: bool
    ) -> None:
        self._workspace, self._feed, self._is_cancelled = workspace, feed, is_cancelled
        self.days = {day.partition: day for day in days}
        # Airflow first: a run that has ended there has left its last word in its record.
        self._active = {run.run_id for run in find(dag_id_of(feed), ACTIVE) if not run.is_stuck}
        self._records: dict[str, list[RunRecord]] = defaultdict(list)
        for record in runs_of(workspace, feed, list(self.days)):
            self._records[record.partition].append(record)
        self.found: dict[str, RunRecord] = {}

    def update(self, day: BackfillDay, source: _FeedWatcher | None) -> None:
        upstream = source.found.get(day.partition) if source else None
        since = max(day.since, upstream.started if upstream else 0)
        records = [r for r in self._records[day.partition] if r.started > since and r.dag_run_id]
        record = next((r for r in records if day.dag_run_id in (None, r.dag_run_id)), None)
        if source and not (upstream and upstream.state == "published"):
            day.state, day.detail = _without_new_input(source.days[day.partition])
        elif record:
            self._take(day, record)
        elif upstream:
            is_lost = not self._active and time.time() - upstream.updated > _EVENT_SECONDS
            day.state, day.detail = ("failed", "Airflow did not start it.") if is_lost else ("queued", "")
        elif day.dag_run_id not in self._active:
            day.state, day.detail = self._never_began(day)

    def _never_began(self, day: BackfillDay) -> tuple[DayState, str]:
        if self._is_cancelled:
            return "cancelled", ""
        if day.dag_run_id is None:
            return "failed", "Airflow did not take its run."
        return "failed", self._refusals.get(day.dag_run_id, "its DAG run ended before it began any work.")

    @cached_property
    def _refusals(self) -> dict[str | None, str]:
        """By DAG run, why those failed that were refused before they had a partition."""
        records = Catalog(self._workspace).runs(self._feed, partition="")
        return {record.dag_run_id: record.message for record in reversed(records)}

    def _take(self, day: BackfillDay, record: RunRecord) -> None:
        self.found[day.partition] = record
        day.dag_run_id, day.detail = record.dag_run_id, record.message
        # A chained run may have begun since Airflow was asked.
        if record.dag_run_id in self._active or (day.after and not record.is_over):
            day.state = "running"
        elif record.is_over:
            day.state, day.ended = _OUTCOMES[record.state], record.ended
            day.has_warnings = bool(record.warnings)
        else:
            day.state, day.detail = "failed", "its DAG run was ended while it was at work."


def _without_new_input(source: BackfillDay) -> tuple[DayState, str]:
    if not source.is_over:
        return "queued", f"follows {source.feed}"
    if source.state == "done":
        return "done", f"{source.feed} did not change."
    return "cancelled" if source.state == "cancelled" else "skipped", f"{source.feed} did not publish it."


def runs_of(workspace: Workspace, feed: str, partitions: Sequence[str]) -> list[RunRecord]:
    """The records of these partitions, and perhaps of others. Newest first."""
    are_days = all(map(as_day, partitions))  # Databases differ in how they order other names.
    return Catalog(workspace).runs(feed, between=(min(partitions), max(partitions)) if are_days else None)


def _conclude(
    workspace: Workspace, record: BackfillRecord, by_feed: dict[str, list[BackfillDay]], find_runs: FindRuns
) -> None:
    for feed, days in by_feed.items():
        failed = {run.run_id for run in find_runs(dag_id_of(feed), ["failed"])}
        for day in (day for day in days if day.state == "done" and day.dag_run_id in failed):
            day.state, day.detail = "failed", "published, but a task of its DAG run failed. Its log says why."
    record.ended = max((day.ended for day in record.days if day.ended), default=time.time())

    def store(stored: BackfillRecord) -> None:
        stored.days, stored.ended = record.days, record.ended

    with suppress(TailraceError, OSError):  # Whoever looks next works it out again.
        edit_backfill(workspace, record, store)
        for feed, days in by_feed.items():
            stop_expecting(workspace, feed, [day.partition for day in days if not (day.ended or day.after)])
