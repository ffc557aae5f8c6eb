"""Run records under `state/runs/`, and the heartbeats under `work/<run>/progress/`."""

from __future__ import annotations

import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import Field, model_validator

from tailrace.config.workspace import Workspace
from tailrace.sdk.compiler.compiling import seconds_compiling
from tailrace.sdk.errors import InputError
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.sdk.storage.scratch import host_tag, is_temporary
from tailrace.sdk.storage.stored import Damaged, Part, Stored
from tailrace.sdk.threads import map_ordered
from tailrace.store import upgrade

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1.0
#: Silence after which a run is shown as failed. A scheduler's may be waiting for a retry, so they get longer.
PROCESS_SILENCE, SCHEDULED_SILENCE = 120.0, 1800.0
#: Silence after which its files may be removed or taken over as well.
ABANDONED_SILENCE = 24 * 3600.0

RunState = Literal["waiting", "running", "published", "unchanged", "skipped", "failed", "held"]
#: What a run does next. `cleared` marks an earlier attempt, which is kept only to be shown.
RunAction = Literal["decide", "build", "recheck", "cleared"]


class Heartbeat(Stored):
    """One shard's progress. Times are Unix seconds."""

    stage: str
    shard: int
    started: float
    updated: float
    finished: bool = False
    done: int = 0
    total: int | None = None
    unit: str = ""
    phase: tuple[float, float] = (0, 1)  #: The shares of the whole step that `done` runs between.
    compiling: float = 0  #: The seconds of this step that went to compiling kernels.
    worker: str = ""  #: The host's name.


class StageProgress(Part):
    name: str
    if_empty: str = ""  #: What to say if it has no shards.
    weight: float = 1  #: Its usual time beside the other stages'.
    planned: int | None = None  #: How many shards; None until the stage before it has ended.
    shards: list[Heartbeat] = Field(default_factory=list)  #: Those that have started.


class Process(Part):
    host: str
    pid: int
    started: float

    @classmethod
    def this(cls) -> Process:
        import psutil

        return cls(host=host_tag(), pid=os.getpid(), started=psutil.Process().create_time())

    def is_alive(self) -> bool | None:
        """None if it ran on another machine."""
        import psutil

        if self.host != host_tag():
            return None
        try:
            process = psutil.Process(self.pid)
            # The start tells a reused id; it shifts a little when the clock is set.
            return abs(process.create_time() - self.started) < 30 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class RunRecord(Stored):
    """One run of one partition. Times are Unix seconds. Pass it through `settle` before showing it."""

    format_version: int = 3
    id: str
    pipeline: str  #: The feed's name.
    partition: str  #: Empty if the run was refused before it had one.
    state: RunState = "running"
    message: str = ""  #: What it waits for, why it was skipped or failed, or what it published.
    started: float = Field(default_factory=time.time)
    updated: float = Field(default_factory=time.time)
    ended: float | None = None
    process: Process | None = None  #: Set if one process does the whole run.
    dag_id: str | None = None  #: With the next, what the scheduler calls this run. They are only labels.
    dag_run_id: str | None = None
    action: RunAction = "decide"
    cause: str = ""  #: Of its decision.
    decided_at: float = 0  #: When it looked at its inputs and the ledger.
    overrides: str | None = None  #: The time of the rollback that it knowingly undoes.
    wait_until: float | None = None
    work: str = ""  #: Its folder under `work/`: its id, or that of the failed run that it resumes.
    source: str | None = None  #: The folder or file that it read.
    listing: str | None = None  #: The token of the files that it saw there.
    feed_digest: str | None = None  #: Of the feed's settings and code, as it saw them.
    input_bytes: int = 0
    version: str | None = None  #: The dataset that it published, held, or found current.
    stages: list[StageProgress] = Field(default_factory=list)  #: Their shards are filled in at the end.
    request: dict[str, Any] = Field(default_factory=dict)  #: What it was asked, so that it can start again.
    options: dict[str, Any] = Field(default_factory=dict)  #: Those that were set, with their values.
    option_sources: dict[str, str] = Field(default_factory=dict)
    warnings: list[str] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, values: Any) -> Any:
        return upgrade.run_record(values) if isinstance(values, dict) else values

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")


def records_folder(workspace: Workspace, feed: str) -> Location:
    return workspace.state / "runs" / feed


def feed_of(run_id: str) -> str:
    """Run ids are `<feed>-<token>`."""
    return run_id.rpartition("-")[0]


def record_path(workspace: Workspace, run_id: str) -> Location:
    return records_folder(workspace, feed_of(run_id)) / f"{run_id}.json"


def read_record(workspace: Workspace, run_id: str) -> RunRecord | None:
    return RunRecord.read(record_path(workspace, run_id))


def save_record(workspace: Workspace, record: RunRecord) -> None:
    record.updated = time.time()
    record.write(record_path(workspace, record.id))


def keep_attempt(workspace: Workspace, record: RunRecord) -> None:
    """Keep a copy of an ended run's record, which the scheduler is about to use for another attempt."""
    if record.is_over:
        copy_id = f"{record.id}_{round(record.updated * 1000):x}"
        record.model_copy(update={"id": copy_id, "action": "cleared"}).write(record_path(workspace, copy_id))


def _progress_folder(workspace: Workspace, record: RunRecord) -> Location:
    return workspace.work / (record.work or record.id) / "progress"


def note_planned(workspace: Workspace, record: RunRecord, stage: str, shards: int) -> None:
    """Record a stage's number of shards, as the heartbeat of shard -1."""
    beat = Heartbeat(stage=stage, shard=-1, started=time.time(), updated=time.time(), total=shards)
    beat.write(_progress_folder(workspace, record) / f"{stage}.plan.json", durable=False)


def read_progress(workspace: Workspace, record: RunRecord) -> list[StageProgress]:
    """Every stage of a run, in order, with its shards so far."""
    if record.is_over and any(stage.planned is not None for stage in record.stages):
        return record.stages
    beats = _read_beats(workspace, record)
    return [
        StageProgress(
            name=stage.name,
            if_empty=stage.if_empty,
            weight=stage.weight,
            planned=next((b.total for b in beats if b.stage == stage.name and b.shard < 0), None),
            shards=[b for b in beats if b.stage == stage.name and b.shard >= 0],
        )
        for stage in record.stages
    ]


def _read_beats(workspace: Workspace, record: RunRecord) -> list[Heartbeat]:
    files = [f.path for f in list_files(_progress_folder(workspace, record)) if not is_temporary(f.name)]
    return sorted(filter(None, map_ordered(_read_beat, files, threads=8)), key=lambda beat: beat.shard)


def _read_beat(path: Location) -> Heartbeat | None:
    try:
        return Heartbeat.read(path)
    except InputError:  # They are not synced, so a power cut can leave one empty.
        return None


@contextmanager
def heartbeat(
    workspace: Workspace, record: RunRecord, stage: str, shard: int, meter: Meter
) -> Iterator[Heartbeat]:
    """Write and log a step's progress while the block runs."""
    path = _progress_folder(workspace, record) / f"{stage}.{shard}.json"
    beat = Heartbeat(stage=stage, shard=shard, started=time.time(), updated=0, worker=os.uname().nodename)
    stop, compiling_before = threading.Event(), seconds_compiling()

    def write() -> None:
        beat.updated, beat.done, beat.total, beat.unit = time.time(), meter.done, meter.total, meter.unit
        beat.phase, beat.compiling = meter.phase, seconds_compiling() - compiling_before
        try:
            beat.write(path, durable=False)
        except Exception as error:  # Progress is not worth failing the work for.
            log.debug("could not write progress: %s", error)

    def keep_writing() -> None:
        logged = time.monotonic()
        while not stop.wait(HEARTBEAT_SECONDS):
            write()
            if time.monotonic() - logged >= 10 and meter.unit:
                logged = time.monotonic()
                log.info("%s: %s", meter.label, meter)

    meter.plan_phases()
    write()
    thread = threading.Thread(target=keep_writing, daemon=True)
    thread.start()
    try:
        yield beat
        beat.finished = True
    finally:
        stop.set()
        thread.join()
        write()


def _has_died(workspace: Workspace, record: RunRecord, silence: float) -> bool:
    if record.process and (alive := record.process.is_alive()) is not None:
        return not alive
    signs = [record.updated, record.wait_until or 0]
    if time.time() - max(signs) < silence:
        return False
    signs += [file.modified for file in list_files(_progress_folder(workspace, record))]
    return time.time() - max(signs) >= silence


def _is_between_tasks(workspace: Workspace, record: RunRecord) -> bool:
    """A scheduled run with no step cut short may be waiting for a pool or a worker, which can take hours."""
    steps = [beat for beat in _read_beats(workspace, record) if beat.shard >= 0]
    have_finished = bool(steps) and all(beat.finished for beat in steps)
    return have_finished and not _has_died(workspace, record, ABANDONED_SILENCE)


def settle(workspace: Workspace, record: RunRecord) -> RunRecord:
    """The record as it should be shown: a run that stopped sending heartbeats has failed."""
    silence = PROCESS_SILENCE if record.process else SCHEDULED_SILENCE
    if record.is_over or not _has_died(workspace, record, silence):
        return record
    if not record.process and _is_between_tasks(workspace, record):
        return record
    latest = read_record(workspace, record.id)  # It may have ended well since `record` was read.
    if latest and latest.is_over:
        return latest
    message = "the run stopped sending heartbeats: its process was killed, or its machine went down."
    return record.model_copy(update={"state": "failed", "message": message})


def may_continue(workspace: Workspace, run_id: str) -> bool:
    """Whether a run could still touch its files. More patient than `settle`, since removing is final."""
    try:
        record = read_record(workspace, run_id) if re.fullmatch(r"[\w-]+", run_id) else None
    except Damaged:  # Records are replaced whole, so no live run wrote this one.
        return False
    return record is not None and not record.is_over and not _has_died(workspace, record, ABANDONED_SILENCE)
