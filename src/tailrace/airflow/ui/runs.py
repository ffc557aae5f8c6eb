"""Tailrace runs as the pages show them."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tailrace.airflow.compat.page_queries import telling_tasks
from tailrace.airflow.ui.caching import folder_stamp, remembered
from tailrace.airflow.ui.rendering import airflow_url
from tailrace.config.workspace import Workspace
from tailrace.progress import Snapshot
from tailrace.progress.pipeline_run import earlier_runs, run_snapshot, shard_share, shard_states
from tailrace.sdk.storage.locations import list_folders
from tailrace.store.catalog import Catalog
from tailrace.store.run_records import (
    Heartbeat,
    RunRecord,
    StageProgress,
    feed_of,
    read_progress,
    read_record,
    records_folder,
    settle,
)

#: How many runs a page shows with their bars.
MAX_RUNS = 12
_STATE_NAMES = ("waiting", "running", "completed", "failed")


@dataclass(frozen=True)
class ShardView:
    beat: Heartbeat
    state: str
    share: float


@dataclass(frozen=True)
class RunView:
    record: RunRecord
    snapshot: Snapshot
    stages: Sequence[StageProgress]
    now: float

    def shards(self, stage: StageProgress) -> list[ShardView]:
        """Those that have begun."""
        states = shard_states(stage, self.snapshot.state, self.now)
        return [
            ShardView(beat, _STATE_NAMES[state], shard_share(beat))
            for beat, state in zip(stage.shards, states, strict=False)
        ]


def view_run(workspace: Workspace, record: RunRecord) -> RunView:
    name = record.pipeline
    history = [] if record.is_over else remembered(("history", name), lambda: earlier_runs(workspace, name))
    stages, now = read_progress(workspace, record), time.time()
    if not record.is_over and all(stage.planned is None for stage in stages):
        # It may have ended and removed its heartbeats since its record was read. Its bar must not fall to 0.
        latest = read_record(workspace, record.id)
        if latest and latest.is_over:
            return view_run(workspace, latest)
    return RunView(record, run_snapshot(record, stages, history, now), stages, now)


def feeds_with_work(workspace: Workspace) -> set[str]:
    """The feeds that have a run at work, or what a failed one left. This spares listing years of records."""
    return set(map(feed_of, list_folders(workspace.work)))


def unfinished_runs(workspace: Workspace, feeds: Iterable[str]) -> list[RunRecord]:
    """Those that work come before those that wait, and then the oldest first."""

    def of_feed(name: str) -> list[RunRecord]:
        def read() -> list[RunRecord]:
            return Catalog(workspace).runs(name, states=["waiting", "running"])

        return remembered(
            ("unfinished", name, folder_stamp(records_folder(workspace, name))), read, times=1000
        )

    found = (settle(workspace, run) for name in feeds for run in of_feed(name))
    return sorted((run for run in found if not run.is_over), key=lambda r: (r.state == "waiting", r.started))


@dataclass(frozen=True)
class TaskLog:
    address: str  #: Of the page in Airflow that shows it.
    has_failed: bool


def task_logs(runs: Iterable[tuple[str | None, str | None]]) -> dict[tuple[str, str], TaskLog]:
    """By DAG and run, the log of the run's most telling task."""
    tasks = telling_tasks([(dag_id, run_id) for dag_id, run_id in runs if dag_id and run_id])
    logs = {}
    for (dag_id, run_id), (task_id, index, state) in tasks.items():
        steps = ["dags", dag_id, "runs", run_id, "tasks", task_id, *(["mapped", index] if index >= 0 else [])]
        logs[dag_id, run_id] = TaskLog(airflow_url(*steps), state == "failed")
    return logs
