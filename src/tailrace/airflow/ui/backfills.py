"""Backfills and Airflow's queue, as the pages show them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fastapi import HTTPException

from tailrace.airflow.compat import page_queries
from tailrace.airflow.scheduling.dag_runs import ACTIVE, DagRun
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.runner.backfills import follow
from tailrace.sdk.errors import shown
from tailrace.store.backfill_records import BackfillRecord, read_backfill, recent_backfills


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
        feed: Queue(
            feed,
            [(r.partition(workspace.feeds.period_of(feed)), r) for r in runs if r.dag_id == dag_id],
            dag_id in paused,
        )
        for feed, dag_id in dag_ids.items()
    }
