"""Backfills and Airflow's queue, as the pages show them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fastapi import HTTPException

from tailrace.airflow.compat import page_queries
from tailrace.airflow.ui.caching import remembered
from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.scheduling.backfill_progress import follow
from tailrace.scheduling.backfill_record import BackfillRecord, read_backfill, recent_backfills
from tailrace.scheduling.dag_runs import ACTIVE, DagRun
from tailrace.scheduling.names import dag_id_of
from tailrace.sdk.errors import shown


def require_backfill(workspace: Workspace, feed: Feed, backfill_id: str) -> BackfillRecord:
    record = read_backfill(workspace, backfill_id)
    if record is None or record.feed != feed.name:
        raise HTTPException(404, f"{feed.name} has no backfill {shown(backfill_id)}.")
    return record


def followed(workspace: Workspace, record: BackfillRecord) -> BackfillRecord:
    def find_runs(dag_id: str, states: Sequence[str]) -> list[DagRun]:
        return page_queries.runs_in([dag_id], states)

    key = ("backfill", record.id, record.is_submitted, record.cancelled_by)
    return record if record.ended else remembered(key, lambda: follow(workspace, record, find_runs))


def backfills_of(
    workspace: Workspace, feeds: Collection[str], *, only_going: bool = False
) -> list[BackfillRecord]:
    """Newest first, each with its days' present states."""
    stored = [r for r in recent_backfills(workspace) if r.feed in feeds and not (only_going and r.ended)]
    records = [followed(workspace, record) for record in stored]
    return [record for record in records if not (only_going and record.ended)]


@dataclass(frozen=True)
class Queue:
    """One feed's DAG runs that have not ended, whoever started them."""

    feed: str
    runs: Sequence[tuple[str | None, DagRun]]  #: Each with its partition, if that is known yet.
    is_paused: bool

    @property
    def partitions(self) -> set[str]:
        return {partition for partition, run in self.runs if partition and not run.is_stuck}

    def runs_of(self, partition: str) -> list[DagRun]:
        return [run for its_partition, run in self.runs if its_partition == partition]


def read_queues(workspace: Workspace, feeds: Collection[str]) -> dict[str, Queue]:
    dag_ids = {feed: dag_id_of(feed) for feed in feeds}
    runs, paused = page_queries.runs_in(dag_ids.values(), ACTIVE), page_queries.paused_dags(dag_ids.values())
    return {
        feed: Queue(feed, [(r.partition(workspace), r) for r in runs if r.dag_id == dag_id], dag_id in paused)
        for feed, dag_id in dag_ids.items()
    }
