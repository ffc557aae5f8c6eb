"""Start, follow, cancel and undo a backfill. The dispatcher runs its days."""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from tailrace.config.workspace import Workspace, this_user
from tailrace.plan.backfill import Plan
from tailrace.runner.history import History
from tailrace.sdk.errors import InputError, TailraceError, UsageError
from tailrace.store.backfill_records import (
    BackfillDay,
    BackfillRecord,
    DayState,
    edit_backfill,
    prune_backfills,
    read_backfill,
    recent_backfills,
)
from tailrace.store.partition import StoredPartition
from tailrace.store.pending_runs import PendingRun, ask_for_runs, cancel_runs, read_pending
from tailrace.store.run_records import read_record

log = logging.getLogger(__name__)

_OUTCOMES: dict[str, DayState] = {
    "published": "done",
    "unchanged": "done",
    "held": "held",
    "skipped": "skipped",
}
#: After this long, a day that is in no queue will not get into one.
_LOST_AFTER_SECONDS = 60


def start_backfill(
    workspace: Workspace, plan: Plan, by: str | None = None, token: str | None = None
) -> BackfillRecord:
    """The same `token` never starts a second backfill, and returns the first."""
    days = [BackfillDay(feed=day.feed, partition=day.partition) for day in plan.days]
    name = f"{plan.feed}-{token or secrets.token_hex(6)}"
    record = BackfillRecord(
        id=name,
        feed=plan.feed,
        by=by or this_user(),
        first=plan.first,
        last=plan.last,
        choices=plan.choices,
        days=days,
    )
    if (first := edit_backfill(workspace, record)).started != record.started:
        return first
    prune_backfills(workspace)
    for feed in record.feeds:  # Sources first, or their readers would not wait for them.
        choices = plan.choices if feed == plan.feed else {}
        runs = [
            PendingRun(partition=day.partition, backfill=name, choices=choices)
            for day in days
            if day.feed == feed
        ]
        ask_for_runs(workspace, feed, runs)
    return record


def note_progress(
    workspace: Workspace,
    feed: str,
    pending: Sequence[PendingRun],
    ended: Sequence[PendingRun],
    blocked_by: str | None,
) -> Iterator[BackfillRecord]:
    """Write into their backfills' records how far a feed's runs are. Yields each backfill that this ends."""
    over = {run.token for run in ended}
    for name in dict.fromkeys(run.backfill for run in pending if run.backfill):
        record = None
        with suppress(InputError):
            record = read_backfill(workspace, name)
        if record is None:
            continue
        known = {day.partition: day for day in record.days if day.feed == feed and not day.is_over}
        news = {
            run.partition: day
            for run in pending
            if run.backfill == name and run.partition in known
            if (day := _day_of(workspace, feed, run, run.token in over, blocked_by)) != known[run.partition]
        }

        def store(stored: BackfillRecord, news: dict[str, BackfillDay] = news) -> None:
            stored.days = [
                news.get(d.partition, d) if d.feed == feed and not d.is_over else d for d in stored.days
            ]

        if news and (record := edit_backfill(workspace, record, store)).ended:
            yield record


def _day_of(
    workspace: Workspace, feed: str, run: PendingRun, has_ended: bool, blocked_by: str | None
) -> BackfillDay:
    day = BackfillDay(feed=feed, partition=run.partition, dag_run_id=run.run)
    record = read_record(workspace, run.record) if run.record else None
    if run.state == "cancelled":
        day.state = "cancelled"
    elif not has_ended and record:
        day.state, day.detail = "running", record.message if record.state == "waiting" else ""
    elif not has_ended:
        day.detail = f"it cannot start, as {why}." if (why := run.blocked_by or blocked_by) else ""
    elif record is None:
        day.state, day.detail, day.ended = "failed", "its run ended before it began any work.", time.time()
    else:
        day.state, day.detail = _OUTCOMES.get(record.state, "failed"), record.message
        day.ended, day.has_warnings = record.ended or time.time(), bool(record.warnings)
        day.version = record.version if record.state in ("published", "held") else None
        changes = (
            StoredPartition(workspace.published, feed, run.partition).ledger().changes if day.version else []
        )
        day.replaced = next(
            (c.replaced for c in changes if (c.action, c.version) == ("published", day.version)), None
        )
    return day


def follow(workspace: Workspace, record: BackfillRecord) -> BackfillRecord:
    """The record as it is now. A day whose pending run is lost, as after a kill at the start, has failed."""
    if record.ended or time.time() - record.started < _LOST_AFTER_SECONDS:
        return read_backfill(workspace, record.id) or record
    queued = {
        (feed, r.partition)
        for feed in record.feeds
        for r in read_pending(workspace, feed)
        if r.backfill == record.id
    }
    record = read_backfill(workspace, record.id) or record  # A day is over here before it leaves its queue.

    def lost(stored: BackfillRecord) -> list[BackfillDay]:
        return [day for day in stored.days if not day.is_over and (day.feed, day.partition) not in queued]

    def fail(stored: BackfillRecord) -> None:
        for day in lost(stored):
            day.state, day.detail = (
                ("cancelled", "") if stored.cancelled_by else ("failed", "it was never queued.")
            )

    return edit_backfill(workspace, record, fail) if lost(record) else record


def wait_for_backfill(
    workspace: Workspace,
    record: BackfillRecord,
    on_poll: Callable[[BackfillRecord], object] = lambda record: None,
) -> BackfillRecord:
    """Returns once every day has ended. It asks nothing of the scheduler, and so outlasts a restart."""
    while True:
        on_poll(record := follow(workspace, record))
        if record.ended:
            return record
        time.sleep(0.5)


def cancel_backfill(workspace: Workspace, record: BackfillRecord, by: str | None = None) -> BackfillRecord:
    """Withdraw the days that have not begun. Those at work finish, and go on through their chain."""
    if (record := follow(workspace, record)).ended:
        return record
    name = record.id
    cancelled = {
        (feed, partition)
        for feed in reversed(record.feeds)  # Readers first, or they would start once their sources are gone.
        for partition in cancel_runs(workspace, feed, lambda run: run.backfill == name)
    }

    def store(stored: BackfillRecord) -> None:
        stored.cancelled_by = by or this_user()
        for day in stored.days:
            if (day.feed, day.partition) in cancelled and not day.is_over:
                day.state, day.detail = "cancelled", ""

    return edit_backfill(workspace, record, store)


def latest_to_undo(workspace: Workspace, feed: str) -> BackfillRecord:
    for record in recent_backfills(workspace):
        if record.feed == feed and (not record.ended or any(day.version for day in record.days)):
            return record
    raise UsageError(f"no backfill of {feed} has changed anything, so there is nothing to undo.")


def undo_backfill(workspace: Workspace, record: BackfillRecord, by: str | None = None) -> list[BackfillDay]:
    """Put back the version that each day had, or none if it had none. Nothing is recomputed.

    Returns the days that the backfill changed, as `done`, or as `failed` with the reason.
    """
    if not (record := follow(workspace, record)).ended:
        raise UsageError(f"this backfill of {record.feed} is still going on. Cancel it, or wait for its end.")
    by, outcomes = by or this_user(), []
    # Readers go first, so that they are up to date by the time that their sources' events arrive.
    for day in reversed([day for day in record.days if day.version]):
        outcome = day.model_copy(update={"state": "done"})
        try:
            outcome.detail = _undo_day(workspace, day, by, is_reader=day.feed != record.feed)
        except TailraceError as error:
            outcome.state, outcome.detail = "failed", str(error)
        outcomes.append(outcome)
    edit_backfill(workspace, record, lambda stored: setattr(stored, "undone_by", by))
    return outcomes[::-1]


def _undo_day(workspace: Workspace, day: BackfillDay, by: str, *, is_reader: bool) -> str:
    history = History(workspace, day.feed, day.partition)
    ledger = StoredPartition(workspace.published, day.feed, day.partition).ledger()
    if ledger.held == day.version:
        history.reject(by, day.version)
        return "its held version is dropped"
    if day.version in ledger.named("rolled back", "dropped"):
        return "it was undone already"
    # An approval after the backfill has replaced a version too.
    replaced = next(
        (c.replaced for c in ledger.changes if c.version == day.version and c.action == "approved"),
        day.replaced,
    )
    # A reader follows its source, so a pin would only keep it from following the next change.
    history.go_back(day.version, replaced, by, pin=not is_reader)
    return f"rolled back to {replaced}" if replaced else "it has no current version, as before"
