"""Start a planned backfill, wait for it, and cancel it. The command, Python and the pages all use these."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

from tailrace.core.workspace.expecting import stop_expecting
from tailrace.core.workspace.history import this_user
from tailrace.core.workspace.home import Workspace
from tailrace.scheduling.backfill import Backfill
from tailrace.scheduling.backfill_plan import Plan
from tailrace.scheduling.backfill_progress import follow, runs_of
from tailrace.scheduling.backfill_record import (
    BackfillDay,
    BackfillRecord,
    edit_backfill,
    prune_backfills,
    read_backfill,
)
from tailrace.scheduling.client import AirflowClient, ignoring, run_path
from tailrace.scheduling.dag_runs import ACTIVE, DagRun, list_runs, require_unpaused, withdraw
from tailrace.scheduling.names import dag_id_of


def start_backfill(
    client: AirflowClient, workspace: Workspace, plan: Plan, by: str | None = None, token: str | None = None
) -> BackfillRecord:
    """The same `token` never starts a second backfill, and returns the first."""
    require_unpaused(client, dag_id_of(plan.feed))
    days = [BackfillDay(feed=day.feed, partition=day.partition, after=day.after) for day in plan.days]
    by_feed = {feed: list(its_days) for feed, its_days in groupby(days, lambda day: day.feed)}
    for feed, its_days in by_feed.items():
        _note_earlier_runs(workspace, feed, its_days, list_runs(client, dag_id_of(feed), ACTIVE))
        for day in its_days if feed != plan.feed and client.is_paused(dag_id_of(feed)) else ():
            day.state, day.detail = "cancelled", f"{dag_id_of(feed)} is paused."
    name = f"{plan.feed}-{token or secrets.token_hex(6)}"
    record = BackfillRecord(id=name, feed=plan.feed, by=by or this_user(), choices=plan.choices, days=days)
    if (first := edit_backfill(workspace, record)).started != record.started:
        return first
    prune_backfills(workspace)

    def store(stored: BackfillRecord) -> None:
        stored.days, stored.airflow_ids, stored.is_submitted = days, record.airflow_ids, True

    try:
        for feed, its_days in by_feed.items():
            runs = Backfill(client, workspace, feed, plan.choices if feed == plan.feed else {})
            _submit(runs, [day for day in its_days if not (day.after or day.is_over)], record)
    finally:
        record = edit_backfill(workspace, record, store)
    return cancel_backfill(client, workspace, record, record.cancelled_by) if record.cancelled_by else record


def _note_earlier_runs(
    workspace: Workspace, feed: str, days: Sequence[BackfillDay], active: Sequence[DagRun]
) -> None:
    # A DAG run that has not ended is joined, even if its record says that its work is over.
    joined = {run.run_id for run in active if run.state == "running"}
    records = runs_of(workspace, feed, [day.partition for day in days])
    latest = {r.partition: r.started for r in reversed(records) if r.is_over and r.dag_run_id not in joined}
    for day in days:
        day.since = latest.get(day.partition, 0)


def _submit(runs: Backfill, days: Sequence[BackfillDay], record: BackfillRecord) -> None:
    try:
        if days:
            runs.submit([day.partition for day in days])
    finally:  # What was started before a fault can still be followed and cancelled.
        record.airflow_ids += filter(None, [runs.airflow_id])
        for day in days:
            day.dag_run_id = runs.runs.get(day.partition)


def wait_for_backfill(
    client: AirflowClient,
    workspace: Workspace,
    record: BackfillRecord,
    on_poll: Callable[[BackfillRecord], object] = lambda record: None,
) -> BackfillRecord:
    """Returns once every day has ended, also those of the feeds further down the chain."""
    while True:
        stored = read_backfill(workspace, record.id) or record  # Someone may have cancelled it.
        on_poll(now := follow(workspace, stored, partial(list_runs, client)))
        if now.ended:
            return now
        time.sleep(1)


def cancel_backfill(
    client: AirflowClient, workspace: Workspace, record: BackfillRecord, by: str | None = None
) -> BackfillRecord:
    """Withdraw the days that have not begun. Those at work finish, and go on through their chain."""
    if follow(workspace, record, partial(list_runs, client)).ended:
        return record
    # Noted first, or someone who is watching would take the withdrawn days for failed ones.
    record = edit_backfill(
        workspace, record, lambda stored: setattr(stored, "cancelled_by", by or this_user())
    )
    try:
        _withdraw_days(client, workspace, record)
    except BaseException:  # It goes on, and someone may try again.
        edit_backfill(workspace, record, lambda stored: setattr(stored, "cancelled_by", None))
        raise
    return record


def _withdraw_days(client: AirflowClient, workspace: Workspace, record: BackfillRecord) -> None:
    for airflow_id in record.airflow_ids:
        with ignoring(404, 409):  # It has ended.
            client.call("PUT", f"backfills/{airflow_id}/cancel")
    reason = f"Its backfill was cancelled by {record.cancelled_by}."
    for feed, days in groupby(
        follow(workspace, record, partial(list_runs, client)).days, lambda day: day.feed
    ):
        unbegun = {d.dag_run_id: d for d in days if d.dag_run_id and d.state in ("queued", "cancelled")}
        # The last days go first, while Airflow is still starting the first.
        for run in reversed(list_runs(client, dag_id_of(feed), ACTIVE)):
            if (day := unbegun.get(run.run_id)) and not _has_a_task_at_work(client, run):
                withdraw(client, run, f"Partition {day.partition}. {reason}")
        stop_expecting(workspace, feed, [day.partition for day in unbegun.values()])


def _has_a_task_at_work(client: AirflowClient, run: DagRun) -> bool:
    """Ending such a run would kill the task, and leave its day as failed."""
    path = f"{run_path(run.dag_id, run.run_id)}/taskInstances"
    states = ["queued", "running", "deferred", "success"]
    return run.state == "running" and bool(client.call("GET", path, state=states, limit=1)["total_entries"])
