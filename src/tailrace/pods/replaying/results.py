"""The results of a replay or a simulated run: two tables and `replay.json`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tailrace.pods.replaying.timeline import MEASURES, means_between, timeline
from tailrace.sdk import InputError, atomic_write
from tailrace.sdk.arrays import Array
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.storage.stored import Stored
from tailrace.sdk.summary import format_figure
from tailrace.sdk.tables.files import open_parquet

if TYPE_CHECKING:
    from tailrace.pods.replaying.player import Record

_TEXT, _NUMBER = pa.string(), pa.float64()
_TIMES = ("arrival", "created", "start", "wait", "running", "end")
SCHEMA = pa.schema(
    dict.fromkeys(("name", "namespace", "job"), _TEXT)
    | {"gpus": _NUMBER, "outcome": _TEXT, "node": _TEXT}
    | {f"{name}_seconds": _NUMBER for name in _TIMES}
    | {"was_refused": pa.bool_(), "reason": _TEXT, "creation_lag_ms": _NUMBER, "removal_lag_ms": _NUMBER}
)
TIME_STEPS = 240
#: A delay of this share of the usual running time changes how full the cluster is.
_TOLERATED_DELAY = 0.05


class Description(Stored):
    """`replay.json`. Its format version also stands for the tables beside it."""

    tailrace_version: str
    folder: str
    server: str
    schedulers: list[str]
    options: Json
    is_complete: bool
    nodes: int
    gpus: float
    is_simulated: bool = False
    outcomes: dict[str, int] = {}  # noqa: RUF012 - pydantic copies mutable defaults.
    figures: dict[str, int | float] = {}  # noqa: RUF012
    warnings: list[str]


class Simulations(Stored):
    """`simulation.json`: each variant's figures, and the folder with the results of its first seed."""

    variants: list[Json]


@dataclass
class Results:
    description: Description
    pods: pa.Table
    states: pa.Table

    @classmethod
    def measure(cls, description: Description, pods: pa.Table, node_gpus: dict[str, float]) -> Results:
        results = cls(description, pods, timeline(pods, node_gpus))
        description.outcomes = {
            entry["values"]: entry["counts"] for entry in pods["outcome"].value_counts().to_pylist()
        }
        description.figures = results._figures()
        description.warnings += results._warnings()
        return results

    @classmethod
    def read(cls, folder: Location) -> Results:
        description = Description.read(folder / "replay.json")
        if description is None:
            raise InputError(
                folder,
                "it has no replay.json. Give a folder that `tailrace pods replay` or `simulate` wrote.",
            )
        with (
            open_parquet(folder / "pods.parquet") as pods,
            open_parquet(folder / "timeline.parquet") as states,
        ):
            return cls(description, pods.read(), states.read())

    def write(self, folder: Location) -> None:
        for name, table in (("pods", self.pods), ("timeline", self.states)):
            with atomic_write(folder / f"{name}.parquet") as file:
                pq.write_table(table, file)
        self.description.write(folder / "replay.json")

    @property
    def duration(self) -> float:
        """Seconds of the trace from the first arrival to the last event."""
        return max(self.states["seconds"][-1].as_py(), 1e-6)

    def known(self, *columns: str) -> Array:
        """The values of these columns of the pods' table, without the nulls."""
        return np.concatenate([self.pods[column].drop_null().to_numpy() for column in columns])

    def has_the_workload_of(self, other: Results) -> bool:
        if len({(len(r.pods), r.description.nodes, round(r.description.gpus, 3)) for r in (self, other)}) > 1:
            return False
        own, others = (results.pods.sort_by("name") for results in (self, other))
        return own["name"] == others["name"] and all(
            np.allclose(own[name].to_numpy(), others[name].to_numpy(), rtol=0, atol=0.002, equal_nan=True)
            for name in ("gpus", "arrival_seconds", "running_seconds")
        )

    def chart_points(self) -> Json:
        """Each step of a curve is the mean over its time, and its last point the final state."""
        bounds, waits = np.linspace(0, self.duration, TIME_STEPS + 1), self.known("wait_seconds")
        points = {
            "seconds": bounds.tolist(),
            "waits": np.percentile(waits, range(101)).round(3).tolist() if len(waits) else [],
        }
        for measure in MEASURES:
            if whole := self.description.gpus if measure.startswith("gpus") else 1:
                means = np.append(
                    means_between(self.states, measure, bounds), self.states[measure][-1].as_py()
                )
                points[measure] = (means / whole).round(4).tolist()
        return points

    def _figures(self) -> dict[str, int | float]:
        waits, starts = self.known("wait_seconds"), self.known("start_seconds")
        figures = {
            "pods_placed": len(waits),
            "pods_never_placed": self.description.outcomes.get("never_placed", 0),
        }
        measured: dict[str, float] = {}
        if len(waits):
            measured["mean_wait_seconds"] = waits.mean()
            measured["median_wait_seconds"], measured["p99_wait_seconds"] = np.percentile(waits, [50, 99])
        if gpus := self.description.gpus:
            whole = np.array([0, self.duration])
            for name, measure in SHARES.items():
                measured[f"mean_{name}_share"] = means_between(self.states, measure, whole)[0] / gpus
            measured["peak_gpu_use_share"] = self.states["gpus_in_use"].to_numpy().max() / gpus
        measured["duration_seconds"] = self.duration
        if len(waits) and not self.description.is_simulated:
            measured["p99_lag_ms"] = np.percentile(self.known("creation_lag_ms", "removal_lag_ms"), 99)
            measured["placed_per_real_second"] = (
                len(starts) * self.description.options["speedup"] / starts.max()
            )
        return figures | {name: round(float(value), 4) for name, value in measured.items()}

    def _split_jobs(self) -> int:
        """The jobs whose workers never all ran at once, so that the real job could not have run."""
        starts = pc.fill_null(self.pods["start_seconds"], math.inf)
        pods = self.pods.append_column("start", starts).filter(pc.field("created_seconds").is_valid())
        jobs = pods.group_by(["namespace", "job"]).aggregate(
            [("start", "max"), ("end_seconds", "min"), ("running_seconds", "min"), ("name", "count")]
        )
        is_split = (pc.field("start_max") > pc.field("end_seconds_min")) & (pc.field("name_count") > 1)
        return len(jobs.filter(is_split & (pc.field("running_seconds_min") > 0)))

    def _warnings(self) -> Iterator[str]:
        outcomes, speedup = self.description.outcomes, self.description.options["speedup"]
        if count := outcomes.get("never_placed"):
            yield f"pods that were never placed, and have no waiting time: {count:,}. See the column reason."
        if count := outcomes.get("evicted"):
            yield f"pods that someone else ended early: {count:,}. See the column reason."
        if self.description.is_simulated:
            return
        if count := self._split_jobs():
            yield f"jobs whose workers never all ran at once: {count:,}. A gang scheduler prevents that."
        running = self.known("running_seconds")
        direct = self.pods["wait_seconds"].filter(~self.pods["was_refused"].to_numpy()).drop_null().to_numpy()
        if running.any() and len(direct) and self.known("arrival_seconds").any():
            lags = self.known("creation_lag_ms", "removal_lag_ms") / 1000 * speedup
            delay, usual = (
                max(np.percentile(lags, 90), np.percentile(direct, 90)),
                np.median(running[running > 0]),
            )
            if delay > _TOLERATED_DELAY * usual:
                yield (
                    f"the replay and the scheduler delayed a tenth of the pods by at least "
                    f"{format_figure('seconds', delay)} of the trace's time, and the usual pod runs for "
                    f"{format_figure('seconds', usual)}. That distorts the results. Lower the speedup."
                )


#: The figures that are shares of the cluster's GPUs, each with its column of the timeline.
SHARES = {"gpu_use": "gpus_in_use", "fragmentation": "gpus_fragmented", "unusable_gpu": "gpus_unusable"}


def replayed_pods(records: Sequence[Record], speedup: float) -> pa.Table:
    return pa.Table.from_pylist([_row(record, speedup) for record in records], SCHEMA)


def _row(record: Record, speedup: float) -> Json:
    pod, start = record.pod, record.bound * speedup
    outcome, reason = _outcome(record)
    late_removal = record.ended - record.bound - pod.running / speedup if outcome == "finished" else math.nan
    numbers = {
        "arrival_seconds": pod.arrival,
        "created_seconds": record.created * speedup,
        "start_seconds": start,
        "wait_seconds": start - pod.arrival,
        "running_seconds": pod.running,
        "end_seconds": record.ended * speedup,
        "creation_lag_ms": (record.created - pod.arrival / speedup) * 1000,
        "removal_lag_ms": late_removal * 1000,
    }
    return {
        **dict(zip(("namespace", "name"), pod.key, strict=True)),
        "job": pod.job,
        "gpus": pod.gpus,
        "outcome": outcome,
        "node": record.node,
        "reason": reason,
        **{name: None if math.isnan(value) else round(value, 6) for name, value in numbers.items()},
        "was_refused": record.refusal is not None,
    }


def _outcome(record: Record) -> tuple[str, str | None]:
    if math.isnan(record.created):
        return "not_created", "The replay was stopped before it arrived."
    if record.eviction is not None:
        return "evicted", record.eviction
    if record.node is None:
        return "never_placed", record.refusal or "The scheduler had not looked at it when the replay ended."
    return "running" if math.isnan(record.ended) else "finished", None
