"""The source that follows a Tailrace run. Its jobs are the shards, and its categories the stages."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Sequence
from datetime import datetime

from tailrace.config.workspace import Workspace
from tailrace.progress.runs.history import RECENT_RUNS, expect, usual_weights, working_seconds
from tailrace.progress.runs.jobs import run_time_left, shard_share, shard_state
from tailrace.progress.snapshot import (
    COMPLETE,
    FAILED,
    MAX_LISTED,
    WAITING,
    Category,
    Counts,
    Memory,
    Snapshot,
    State,
    idle_seconds,
    per_minute,
)
from tailrace.sdk.partitions import check_partition
from tailrace.store.catalog import Catalog
from tailrace.store.partition import StoredPartition
from tailrace.store.run_records import RunRecord, StageProgress, read_progress

__all__ = ["PipelineRun", "earlier_runs", "run_snapshot", "shard_share", "shard_states"]

# A day that was skipped for want of data may still get it, so that run is not the end.
_STATES: dict[str, State] = {
    "waiting": "waiting",
    "skipped": "waiting",
    "running": "running",
    "published": "completed",
    "unchanged": "completed",
    "failed": "failed",
    "held": "failed",
}
_PUBLISHING_SHARE = 0.05
_NO_SHARDS = "not needed for this input"


class PipelineRun:
    """Follow the run of one partition that is going on, or else its latest."""

    def __init__(
        self,
        pipeline: str,
        partition: str,
        *,
        home: str | os.PathLike[str] | None = None,
        memory: Memory | None = None,
    ) -> None:
        self._workspace = Workspace(home)
        self._pipeline, self._partition = self._workspace.feed(pipeline).name, check_partition(partition)
        self._memory = {} if memory is None else memory

    def poll(self, now: float | None = None) -> Snapshot:
        records = Catalog(self._workspace).runs(self._pipeline, partition=self._partition)
        record = min(records, key=lambda run: (run.is_over, run.state == "skipped"), default=None)
        if record is None:
            return self._without_a_record()
        if record.state == "held" and record.version and self._versions().ledger().current == record.version:
            record = record.model_copy(update={"state": "published", "message": "held, and then approved."})
        history = [] if record.is_over else earlier_runs(self._workspace, self._pipeline)
        return run_snapshot(record, read_progress(self._workspace, record), history, now, self._memory)

    def _versions(self) -> StoredPartition:
        return StoredPartition(self._workspace.published, self._pipeline, self._partition)

    def _without_a_record(self) -> Snapshot:
        name = f"{self._pipeline} {self._partition}"
        if (dataset := self._versions().current()) is None:
            return Snapshot(name, message="no run has started", kind="tailrace")
        published_at = datetime.fromisoformat(dataset.manifest.published_at).timestamp()
        return Snapshot(
            name, "completed", share_done=1.0, started_at=published_at, eta_seconds=0.0, kind="tailrace"
        )


def earlier_runs(workspace: Workspace, pipeline: str) -> list[RunRecord]:
    return Catalog(workspace).runs(pipeline, states=["published"], limit=RECENT_RUNS)


def run_snapshot(
    record: RunRecord,
    stages: Sequence[StageProgress],
    history: Sequence[RunRecord],
    now: float | None = None,
    memory: Memory | None = None,
) -> Snapshot:
    name, state = f"{record.pipeline} {record.partition}", _STATES[record.state]
    now = (record.ended or record.updated) if record.is_over else time.time() if now is None else now
    elapsed = max(now - record.started, 0.0)
    if state == "waiting":
        return Snapshot(
            name, started_at=record.started, elapsed_seconds=elapsed, message=record.message, kind="tailrace"
        )
    stages = [] if record.state == "unchanged" else stages
    shards = [shard for stage in stages for shard in stage.shards]
    states = [shard_states(stage, state, now) for stage in stages]
    categories = [_category(stage, its_states) for stage, its_states in zip(stages, states, strict=True)]
    shares = [category.share_done or 0.0 for category in categories]
    left = 0.0 if state == "completed" else None
    idle = None
    if state == "running":
        left = run_time_left(record, stages, expect(record, stages, history), now)
        # A shard that hangs still writes its heartbeat, so only a count that moves is an event.
        seen = record.id, [(shard.started, shard.done, shard.finished) for shard in shards]
        last_write = max([record.updated, *(shard.updated for shard in shards)])
        idle = idle_seconds({} if memory is None else memory, seen, now, last_write)
    completions = sum(shard.finished and shard.updated >= record.started for shard in shards)
    stopped = [f"{s.stage} {s.shard + 1}" for s in shards if state == "failed" and not s.finished]
    return Snapshot(
        name,
        state,
        Counts.of(state for its_states in states for state in its_states),
        share_done=1.0 if state == "completed" else _share_done(record, stages, history, shares),
        started_at=record.started,
        elapsed_seconds=elapsed,
        idle_seconds=idle,
        eta_seconds=left,
        average_per_minute=per_minute(completions, elapsed),
        categories=categories,
        failed_nodes=stopped[:MAX_LISTED],
        message=record.message,
        kind="tailrace",
    )


def shard_states(stage: StageProgress, run_state: State, now: float) -> list[int]:
    """A stage that is not planned yet counts as one waiting shard."""
    if run_state == "completed":
        return [COMPLETE] * (stage.planned or 0)
    begun = [
        FAILED if run_state == "failed" and not s.finished else shard_state(s, now) for s in stage.shards
    ]
    return begun + [WAITING] * ((1 if stage.planned is None else stage.planned) - len(begun))


def _category(stage: StageProgress, states: Sequence[int]) -> Category:
    counts = Counts.of(states)
    is_done = counts.complete == counts.total
    share = 1.0 if is_done else sum(map(shard_share, stage.shards)) / counts.total
    seconds = [working_seconds(shard) for shard in stage.shards if shard.finished]
    note = (stage.if_empty or _NO_SHARDS) if stage.planned == 0 else ""
    return Category(stage.name, counts, share, statistics.fmean(seconds) if seconds else None, note)


def _share_done(
    record: RunRecord, stages: Sequence[StageProgress], history: Sequence[RunRecord], shares: Sequence[float]
) -> float:
    """Each stage takes its part of what is left of the bar, by its time in earlier runs or else its weight.

    A stage's part depends only on what was known when it was planned, so the bar never moves back.
    """
    left = 0.0 if all(share == 1 for share in shares) else 1.0
    for position, (stage, share) in enumerate(zip(stages, shares, strict=True)):
        if stage.planned:
            later = [
                other.model_copy(update={"planned": None, "shards": []}) for other in stages[position + 1 :]
            ]
            known = [*stages[: position + 1], *later]
            work = expect(record, known, history).work or usual_weights(known)
            weights = [work.get(other.name, 0) for other in [stage, *later]]
            left *= 1 - share * weights[0] / sum(weights)
    return (1 - _PUBLISHING_SHARE) * (1 - left)
