"""Backfills and the runs that wait, as the pages show them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fastapi import HTTPException

from tailrace.airflow.compat import page_queries
from tailrace.airflow.scheduling.dag_runs import ACTIVE, DagRun
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.backfill import Plan, PlannedDay
from tailrace.runner.backfills import follow
from tailrace.sdk.errors import shown
from tailrace.store.backfill_records import BackfillRecord, read_backfill, recent_backfills
from tailrace.store.catalog import Catalog
from tailrace.store.pending_runs import PendingRun, feeds_with_pending_runs, read_pending


def require_backfill(workspace: Workspace, feed: Feed, backfill_id: str) -> BackfillRecord:
    record = read_backfill(workspace, backfill_id)
    if record is None or record.feed != feed.name:
        raise HTTPException(404, f"{feed.name} has no backfill {shown(backfill_id)}.")
    return record


def backfills_of(
    workspace: Workspace, feeds: Collection[str], *, only_going: bool = False
) -> list[BackfillRecord]:
    """Newest first, each with its days' present states."""
    stored = [r for r in recent_backfills(workspace) if r.feed in feeds and not (only_going and r.ended)]
    records = [follow(workspace, record) for record in stored]
    return [record for record in records if not (only_going and record.ended)]


def undone_days(workspace: Workspace, record: BackfillRecord) -> set[str]:
    """As FEED/PARTITION, the days of an undone backfill whose version really was taken back."""
    undone = set()
    for feed in record.feeds if record.undone_by else ():
        made = {day.partition: day.version for day in record.days if day.feed == feed and day.version}
        for partition, (ledger, _) in Catalog(workspace).partitions(feed, made.__contains__).items():
            if made[partition] not in ledger.named("current", "held", "replaced"):
                undone.add(f"{feed}/{partition}")
    return undone


@dataclass(frozen=True)
class Queue:
    """One feed's runs that have been asked for and have not ended, whoever asked."""

    feed: str
    runs: Sequence[tuple[str | None, DagRun]]  #: Airflow's, each with its partition if that is known yet.
    pending: Sequence[PendingRun]  #: Those that the dispatcher has yet to hand to Airflow.
    is_paused: bool
    has_dag: bool

    @cached_property
    def partitions(self) -> set[str]:
        started = {partition for partition, run in self.runs if partition and not run.is_stuck}
        return started | {run.partition for run in self.pending}

    def runs_of(self, partition: str) -> list[DagRun]:
        return [run for its_partition, run in self.runs if its_partition == partition]


def read_queues(workspace: Workspace, feeds: Collection[str]) -> dict[str, Queue]:
    # In the order in which a run moves on, so that none is missed in between.
    listed = {
        feed: read_pending(workspace, feed) for feed in feeds_with_pending_runs(workspace) if feed in feeds
    }
    dag_ids = {feed: dag_id_of(feed) for feed in feeds}
    runs, paused = page_queries.runs_in(dag_ids.values(), ACTIVE), page_queries.dags(dag_ids.values())

    def queue_of(feed: str, dag_id: str) -> Queue:
        pending, period = listed.get(feed, []), workspace.feeds.period_of(feed)
        # A cancelled run ends as soon as Airflow starts it, having done nothing.
        cancelled = {run.run for run in pending} - {run.run for run in pending if run.state != "cancelled"}
        own = [run for run in runs if run.dag_id == dag_id and run.run_id not in cancelled]
        return Queue(
            feed,
            [(run.partition(period), run) for run in own],
            [run for run in pending if run.state == "queued"],
            paused.get(dag_id, False),
            dag_id in paused,
        )

    return {feed: queue_of(feed, dag_id) for feed, dag_id in dag_ids.items()}


def explain_plan(workspace: Workspace, plan: Plan) -> tuple[list[PlannedDay], list[PlannedDay]]:
    """A plan's days as its list shows them: those that a person has rolled back, and the others."""
    queues = read_queues(workspace, {day.feed for day in plan.days})
    own = {day.partition for day in plan.days if day.feed == plan.feed}
    stored = Catalog(workspace).partitions(plan.feed, own.__contains__) if plan.choices else {}
    pinned = {(plan.feed, partition) for partition, (ledger, _) in stored.items() if ledger.pin}
    rolled_back, others = list[PlannedDay](), list[PlannedDay]()
    for day in plan.days:
        if day.state != "running" and day.partition in queues[day.feed].partitions:
            day = replace(day, state="queued", detail=f"a run of it is queued already; {day.detail}")
        (rolled_back if (day.feed, day.partition) in pinned else others).append(day)
    return rolled_back, others
