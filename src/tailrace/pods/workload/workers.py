"""Turn jobs into pods: one for each worker, with its part of the job's totals."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import JOB_LABEL, LABEL, Batch, length, numbers, select
from tailrace.pods.batches.files import BatchFile
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.layouts import Layout
from tailrace.sdk.arrays import Array, offsets_of

BATCH_PODS = 32768

_TIMES = ("created", "scheduled", "deleted")


def gpu_demand(gpus: Array, gpu_milli: Array, options: PodsOptions) -> Array:
    """The thousandths of a GPU that the target's scheduler counts."""
    return gpus * (1000 if options.counts_whole_gpus else gpu_milli)


def job_total(jobs: Batch, name: str, layout: Layout) -> Array:
    return jobs[name] if name in layout.totals else jobs[name] * numbers(jobs, "workers", 1)


def as_pods(jobs: BatchFile, layout: Layout, options: PodsOptions) -> Iterator[Batch]:
    """The pods, sped up. They also have `gpu_demand` and, if the list has deletion times, `lifetime`."""
    times = (batch[name] for batch in jobs.read(*_TIMES) for name in _TIMES if name in batch)
    earliest = np.fmin.reduce([np.fmin.reduce(column, initial=np.nan) for column in times], initial=np.nan)
    for batch in jobs.read():
        batch = _retimed(batch, earliest, options.speedup)
        if options.ignore_models:
            batch.pop("gpu_models", None)
        for pods in _workers(batch, layout, options) if "workers" in batch else [batch]:
            yield pods | {"gpu_demand": gpu_demand(pods["gpus"], pods["gpu_milli"], options)}


def _retimed(jobs: Batch, earliest: float, speedup: float) -> Batch:
    """Squeeze the times towards the earliest, and add `lifetime`: how long each pod holds its node."""
    if speedup != 1:
        jobs = jobs | {name: earliest + (jobs[name] - earliest) / speedup for name in _TIMES if name in jobs}
    if "deleted" not in jobs:
        return jobs
    scheduled, created = numbers(jobs, "scheduled"), numbers(jobs, "created")
    began = np.where(np.isnan(scheduled), np.where(np.isnan(created), earliest, created), scheduled)
    return jobs | {"lifetime": np.maximum(jobs["deleted"] - began, 0)}


def _workers(jobs: Batch, layout: Layout, options: PodsOptions) -> Iterator[Batch]:
    """At least one batch. In each, `worker` is a pod's number within its job."""
    if options.gang:
        amounts = (name for name in ("cpu", "memory", "disk", "gpus") if name in jobs)
        jobs = jobs | {f"{name}_of_job": job_total(jobs, name, layout) for name in amounts}
    listed_gpus = jobs.pop("gpus_by_worker", None)
    if listed_gpus is not None:
        listed_gpus = pc.split_pattern(listed_gpus, ",").flatten().cast(pa.float64()).to_numpy()
    starts = offsets_of(jobs["workers"].astype(np.int64))
    for first in range(0, max(starts[-1], 1), BATCH_PODS):
        positions = np.arange(first, min(first + BATCH_PODS, starts[-1]))
        rows = np.searchsorted(starts, positions, side="right") - 1
        pods = select(jobs, rows) | {"worker": positions - starts[rows]}
        pods[LABEL + JOB_LABEL] = pods["name"]
        pods["name"] = pc.binary_join_element_wise(pods["name"], pc.cast(pods["worker"], pa.string()), "-")
        for name in layout.totals:
            if name in pods:
                pods |= _divided(pods, name)
        if listed_gpus is not None:
            pods["gpus"] = listed_gpus[positions]
        if "gpu_models" in pods and length(pods):
            pods["gpu_models"] = pc.if_else(pods["gpus"] > 0, pods["gpu_models"], None)
        yield pods


def _divided(pods: Batch, name: str) -> Batch:
    """Each pod's part of a total. The first workers take one more, so that the parts add up exactly."""

    def part(total: Array) -> Array:
        workers = pods["workers"]
        # Whole cores stay whole, unless there are too few to go round.
        unit = np.where((total % 1000 == 0) & (total >= 1000 * workers), 1000, 1) if name == "cpu" else 1
        each, rest = np.divmod(total / unit, workers)
        return (each + (pods["worker"] < rest)) * unit

    parts = {name: part(pods[name])}
    if (limit := f"{name}_limit") in pods:
        parts[limit] = parts[name] + part(pods[limit] - pods[name])
    return parts
