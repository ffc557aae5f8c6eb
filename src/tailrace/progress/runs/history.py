"""What a pipeline's earlier runs say about this one: each stage's work, and the pauses around the stages."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from tailrace.store.run_records import Heartbeat, RunRecord, StageProgress

#: How many of the latest published runs to ask the catalog for.
RECENT_RUNS = 30

_NEAREST_RUNS = 5
_SMALL_INPUT = 1 << 20  # Bytes. Below this, start-up takes all the time, whatever the size.
_MAX_SIZE_RATIO = 30


@dataclass(frozen=True)
class Expectation:
    """Empty if no earlier run resembles this one."""

    work: dict[str, float] = field(default_factory=dict)  #: Seconds, summed over a stage's shards.
    shards: dict[str, int] = field(default_factory=dict)
    pause: float = math.nan  #: Between two stages: planning, and Airflow's scheduling.
    publishing: float = math.nan
    slots: int = 0


def expect(record: RunRecord, stages: Sequence[StageProgress], history: Sequence[RunRecord]) -> Expectation:
    if not record.input_bytes:  # Its input files are still being listed.
        return Expectation()
    alike = [run for run in history if _is_alike(run, record, stages)]
    # A run in one process has no scheduling to wait for, and does one shard at a time.
    alike = [run for run in alike if bool(run.process) == bool(record.process)] or alike
    nearest = sorted(alike, key=lambda run: abs(_size(run) - _size(record)))[:_NEAREST_RUNS]
    if not nearest or abs(_size(nearest[0]) - _size(record)) > math.log(_MAX_SIZE_RATIO):
        return Expectation()
    work, shards = {}, {}
    for position, stage in enumerate(nearest[0].stages):
        shards[stage.name] = len(stage.shards)
        seconds = {run.id: _work(run.stages[position]) for run in alike if run.stages[position].shards}
        if stage.shards:
            growth = _growth([(_size(run), math.log(seconds[run.id])) for run in alike if run.id in seconds])
            work[stage.name] = statistics.median(
                seconds[run.id] * math.exp(growth * (_size(record) - _size(run)))
                for run in nearest
                if run.id in seconds
            )
    pauses = [pause for run in nearest for pause in pauses_in(run.stages)]
    is_same_kind = bool(nearest[0].process) == bool(record.process)
    ends = [(run.ended or 0) - span(_all_shards(run))[1] for run in nearest]
    return Expectation(
        work,
        shards,
        pause=statistics.median(pauses) if pauses and is_same_kind else math.nan,
        publishing=max(statistics.median(ends), 0),
        slots=max(most_at_once(s.shards) for run in nearest for s in run.stages) if is_same_kind else 0,
    )


def usual_weights(stages: Sequence[StageProgress]) -> dict[str, float]:
    """Of the stages that may have work. Once an optional stage had none, later ones are not expected."""
    is_small = any(stage.if_empty and stage.planned == 0 for stage in stages)
    return {
        stage.name: stage.weight
        for stage in stages
        if stage.planned or (stage.planned is None and not (is_small and stage.if_empty))
    }


def working_seconds(shard: Heartbeat) -> float:
    """Its time so far without the compiling of kernels, which happens once and says nothing of its pace."""
    return max(shard.updated - shard.started - shard.compiling, 0)


def span(shards: Sequence[Heartbeat]) -> tuple[float, float]:
    return min(shard.started for shard in shards), max(shard.updated for shard in shards)


def pauses_in(stages: Sequence[StageProgress]) -> list[float]:
    spans = [span(stage.shards) for stage in stages if stage.shards]
    return [max(later[0] - earlier[1], 0) for earlier, later in pairwise(spans)]


def most_at_once(shards: Sequence[Heartbeat]) -> int:
    changes = sorted([*((shard.started, 1) for shard in shards), *((shard.updated, -1) for shard in shards)])
    running = most = 0
    for _, change in changes:
        running += change
        most = max(most, running)
    return most


def _is_alike(run: RunRecord, record: RunRecord, stages: Sequence[StageProgress]) -> bool:
    """Whether an earlier run can guide this one: it resumed no other, and needed the same stages so far.

    The stages matter because a run on BAM input, for one, says little about a run on FASTQ.
    """
    shards = _all_shards(run)
    return (
        (run.ended or math.inf) <= record.started  # Runs that end later would make the estimate jump.
        and bool(shards)
        and span(shards)[0] >= run.started
        and [stage.name for stage in run.stages] == [stage.name for stage in stages]
        and all(
            now.planned is None or bool(now.planned) == bool(then.shards)
            for now, then in zip(stages, run.stages, strict=True)
        )
    )


def _all_shards(run: RunRecord) -> list[Heartbeat]:
    return [shard for stage in run.stages for shard in stage.shards]


def _size(run: RunRecord) -> float:
    return math.log(run.input_bytes + _SMALL_INPUT)


def _work(stage: StageProgress) -> float:
    return max(sum(map(working_seconds, stage.shards)), 1e-3)


def _growth(points: Sequence[tuple[float, float]]) -> float:
    """The exponent in `time = size ** exponent`, fitted to (log size, log time) and drawn towards 1."""
    sizes, seconds = zip(*points, strict=True)
    mean_size, mean_seconds, belief = statistics.fmean(sizes), statistics.fmean(seconds), 0.1
    covariance = sum((size - mean_size) * (time - mean_seconds) for size, time in points)
    variance = sum((size - mean_size) ** 2 for size in sizes)
    return min(max((covariance + belief) / (variance + belief), 0.0), 1.2)
