"""Tailrace runs as the pages show them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

from tailrace.airflow.ui.caching import remembered
from tailrace.core.workspace.catalog import Catalog
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.runs import Heartbeat, RunRecord, StageProgress, read_progress
from tailrace.progress import Snapshot
from tailrace.progress.pipeline_run import earlier_runs, run_snapshot, shard_states
from tailrace.progress.runs.jobs import shard_share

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
    return RunView(record, run_snapshot(record, stages, history, now), stages, now)


def unfinished_runs(workspace: Workspace, pipelines: Sequence[str]) -> list[RunRecord]:
    """Those that work come before those that wait, and then the oldest first."""
    found = (
        run for name in pipelines for run in Catalog(workspace).runs(name, states=["waiting", "running"])
    )
    return sorted((run for run in found if not run.is_over), key=lambda r: (r.state == "waiting", r.started))
