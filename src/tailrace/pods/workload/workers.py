"""Turn jobs into pods: one for each worker, with its part of the job's totals."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.pods.batches.columns import (
    JOB_LABEL,
    LABEL,
    Batch,
    each_distinct,
    is_given,
    length,
    numbers,
    select,
)
from tailrace.pods.batches.files import BatchFile
from tailrace.pods.gpu_types import cards, format_counts, parse_counts
from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.layouts import Layout
from tailrace.sdk.arrays import Array, offsets_of

BATCH_PODS = 32768

_TIMES = ("created", "scheduled", "deleted")


def gpu_demand(gpus: Array, gpu_milli: Array, options: PodsOptions) -> Array:
    """The thousandths of a GPU that the target's scheduler counts."""
    return gpus * (1000 if options.counts_whole_gpus else gpu_milli)


def slice_demand(batch: Batch) -> Array:
    """The thousandths of a GPU in each row's MIG slices."""
    if not has_slices(batch):
        return np.zeros(length(batch))
    milli = each_distinct(batch["slices"], lambda text: 1000 * cards(parse_counts(text)), pa.float64())
    return milli.fill_null(0).to_numpy()


def has_slices(batch: Batch) -> bool:
    return "slices" in batch and batch["slices"].null_count < length(batch)


def slices_as_shares(pods: Batch) -> Batch:
    """For whoever knows no slices: a share of one GPU, or else enough whole ones."""
    if not has_slices(pods):
        return pods
    total, is_sliced = (pods["gpus"] * 1000 + slice_demand(pods)).round(6), is_given(pods["slices"])
    return pods | {
        "gpus": np.where(is_sliced, np.ceil(total / 1000), pods["gpus"]),
        "gpu_milli": np.where(is_sliced, np.minimum(np.floor(total), 1000), pods["gpu_milli"]),
        "slices": pa.nulls(length(pods), pa.string()),
    }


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
            if options.ignore_models:
                pods = slices_as_shares(pods)
            demand = gpu_demand(pods["gpus"], pods["gpu_milli"], options) + slice_demand(pods)
            yield pods | {"gpu_demand": demand}


def _retimed(jobs: Batch, earliest: float, speedup: float) -> Batch:
    """Squeeze the times towards the earliest, and add `lifetime`: how long each pod holds its node."""
    if speedup != 1:
        jobs = jobs | {name: earliest + (jobs[name] - earliest) / speedup for name in _TIMES if name in jobs}
        jobs |= {name: jobs[name] / speedup for name in ("running", "time_limit") if name in jobs}
    if "deleted" not in jobs:
        return jobs
    scheduled, created = numbers(jobs, "scheduled"), numbers(jobs, "created")
    began = np.where(np.isnan(scheduled), np.where(np.isnan(created), earliest, created), scheduled)
    at_most = np.nan_to_num(numbers(jobs, "running"), nan=np.inf)
    return jobs | {"lifetime": np.clip(jobs["deleted"] - began, 0, at_most)}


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
        if has_slices(pods):
            pods["slices"] = _divided_slices(pods)
        if "gpu_models" in pods and length(pods):
            has_any = (pods["gpus"] > 0) | (slice_demand(pods) > 0)
            pods["gpu_models"] = pc.if_else(has_any, pods["gpu_models"], None)
        if layout.workers_are_nodes:
            pods["needs_own_node"] = pods["workers"] > 1
        yield pods


def _divided_slices(pods: Batch) -> pa.Array:
    shared = is_given(pods["slices"]) & (pods["workers"] > 1)
    parts = []
    for row in np.flatnonzero(shared).tolist():
        workers, worker = int(pods["workers"][row]), int(pods["worker"][row])
        totals = parse_counts(pods["slices"][row].as_py())
        own = {name: total // workers + (worker < total % workers) for name, total in totals.items()}
        parts.append(format_counts(own) or None)
    return pc.replace_with_mask(pods["slices"], shared, pa.array(parts, pa.string()))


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
