"""A Tailrace run as jobs for the estimator: for each stage a pause and its shards, then publishing."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tailrace.progress.estimate.jobs import Jobs
from tailrace.progress.estimate.schedule import time_left
from tailrace.progress.runs.history import (
    Expectation,
    most_at_once,
    pauses_in,
    span,
    usual_weights,
    working_seconds,
)
from tailrace.progress.snapshot import COMPLETE, RUNNING, WAITING
from tailrace.store.run_records import Heartbeat, RunRecord, StageProgress

#: A shard that has not written for this long is waiting for its retry.
_SILENT_SECONDS = 60
#: A shard's own pace counts for as much as the earlier runs once this share of it is done.
_TRUSTED_SHARE = 0.1
_LEAST_SHARE = 0.02
#: Seconds that Airflow takes to plan a stage and start its shards, until runs have shown otherwise.
_AIRFLOW_PAUSE = 3.0


@dataclass(frozen=True)
class _Job:
    state: int
    seconds: float = 0
    expected: float = math.nan
    left: float = math.nan
    started: float = 0


def shard_state(shard: Heartbeat, now: float) -> int:
    return COMPLETE if shard.finished else RUNNING if now - shard.updated < _SILENT_SECONDS else WAITING


def shard_share(shard: Heartbeat) -> float:
    (start, end), counted = shard.phase, min(shard.done / shard.total, 1) if shard.total else 0.0
    return 1.0 if shard.finished else min(start + (end - start) * counted, 0.99)


def run_time_left(
    record: RunRecord, stages: Sequence[StageProgress], expectation: Expectation, now: float
) -> float | None:
    # Nothing tells how much compiling is still to come, so a shard that is mostly that has no estimate.
    begun = (shard for stage in stages for shard in stage.shards)
    if any(shard_state(s, now) == RUNNING and s.compiling > working_seconds(s) for s in begun):
        return None
    expectation = expectation if expectation.work else _from_weights(stages)
    steps: list[list[_Job]] = []
    # When the stages so far ended, or None if one of them has not.
    free_since: float | None = record.updated
    slowdown = _slowdown(stages, expectation)
    usual_pause = 0 if record.process else _AIRFLOW_PAUSE
    pause = statistics.median(
        [*pauses_in(stages), usual_pause if math.isnan(expectation.pause) else expectation.pause]
    )
    for stage in stages:
        count = expectation.shards.get(stage.name, 1) if stage.planned is None else stage.planned
        if count:
            steps.append([] if stage.shards else [_pause(pause, free_since, now)])
            each = slowdown * expectation.work.get(stage.name, math.nan) / count
            steps.append(_shards(stage, count, each, now))
            has_ended = all(job.state == COMPLETE for job in steps[-1])
            free_since = span(stage.shards)[1] if has_ended else None
    steps.append([_pause(float(np.fmax(expectation.publishing, pause)), free_since, now)])
    steps = [step for step in steps if step]
    jobs = [job for step in steps for job in step]
    seen_slots = max([1, *(most_at_once(stage.shards) for stage in stages)])
    return time_left(
        _columns(steps, seen_slots),
        np.array([job.expected for job in jobs]),
        1 if record.process else expectation.slots,
        np.array([job.left for job in jobs]),
    )


def _from_weights(stages: Sequence[StageProgress]) -> Expectation:
    """With no earlier run to go by, the stages that have begun say how long a unit of weight takes."""
    begun = [(stage, s) for stage in stages for s in stage.shards if shard_share(s) >= _LEAST_SHARE]
    done = sum(shard_share(shard) * stage.weight / (stage.planned or 1) for stage, shard in begun)
    if not done:
        return Expectation()
    pace, weights = sum(working_seconds(shard) for _, shard in begun) / done, usual_weights(stages)
    count = max(stage.planned or 1 for stage in stages)
    return Expectation(
        work={name: max(pace * weight, 1e-3) for name, weight in weights.items()},
        shards={stage.name: count if stage.name in weights else 0 for stage in stages},
    )


def _slowdown(stages: Sequence[StageProgress], expectation: Expectation) -> float:
    """The time that the work has taken, over the time expected. Running shards count by their share done."""
    took = expected = _TRUSTED_SHARE * sum(expectation.work.values())
    for stage in stages:
        for shard in stage.shards if stage.planned and stage.name in expectation.work else ():
            if (share := shard_share(shard)) >= _LEAST_SHARE:
                took += working_seconds(shard)
                expected += share * expectation.work[stage.name] / (stage.planned or 1)
    return took / expected if expected else 1.0


def _pause(expected: float, since: float | None, now: float) -> _Job:
    """Pauses say nothing about the speed of shards, so they carry their own time left and no history."""
    if since is None:
        return _Job(WAITING, left=expected)
    age = max(now - since, 0)
    # A pause that is overdue is expected to last half as long again, up to 30 seconds.
    return _Job(RUNNING, age, left=max(expected - age, min(age / 2, 30)))


def _shards(stage: StageProgress, count: int, expected: float, now: float) -> list[_Job]:
    begun = [shard for shard in stage.shards if shard_state(shard, now) != WAITING]
    lengths = [_length(shard, expected) for shard in begun]
    if math.isnan(expected) and (paces := [length for length in lengths if not math.isnan(length)]):
        expected = statistics.fmean(paces)
    jobs = []
    for shard, length in zip(begun, lengths, strict=True):
        age = working_seconds(shard) + (0 if shard.finished else max(now - shard.updated, 0))
        jobs.append(_Job(shard_state(shard, now), age, expected, np.maximum(length - age, 0), shard.started))
    return jobs + [_Job(WAITING, expected=expected)] * (count - len(jobs))


def _length(shard: Heartbeat, expected: float) -> float:
    """A shard's whole time, going by its pace so far. NaN if it is too early to say."""
    share, age = shard_share(shard), working_seconds(shard)
    if share < _LEAST_SHARE:
        return math.nan
    prior = 0 if math.isnan(expected) else _TRUSTED_SHARE
    return age + (1 - share) * (age + (prior and prior * expected)) / (share + prior)


def _columns(steps: Sequence[Sequence[_Job]], slots: int) -> Jobs:
    """Each step is a category, and waits for the whole of the step before it."""
    jobs = [job for step in steps for job in step]
    step_of = np.repeat(np.arange(len(steps), dtype=np.int32), [len(step) for step in steps])
    seconds = np.array([job.seconds for job in jobs], float)
    return Jobs(
        state=np.array([job.state for job in jobs], np.int8),
        seconds=seconds,
        started=np.array([job.started for job in jobs], float),
        category=step_of,
        category_names=[str(step) for step in range(len(steps))],
        gate=step_of,
        gates=[np.flatnonzero(step_of == step - 1).tolist() for step in range(len(steps))],
        slots=slots,
    )
