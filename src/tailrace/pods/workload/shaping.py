"""Cut and scale a workload. A row is kept or dropped whole, so a job's workers stay together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tailrace.pods.options import PodsOptions
from tailrace.pods.readers.inputs import ListFile
from tailrace.pods.readers.lists import LABEL, MAX_PODS, check_names
from tailrace.sdk import InputError
from tailrace.sdk.contract import shown
from tailrace.sdk.tables import Problems

GANG_LABEL = "scheduling.x-k8s.io/pod-group"

_TIMES = ["created", "scheduled", "deleted"]
#: Each filter's option, and the field that it reads.
_FILTERS = {"gpu_models": "gpu_models", "qos": "qos", "phases": "phase"}
_FIELDS_NEEDED = {
    "times": ["created", "deleted"],
    "start": ["created"],
    "end": ["created"],
    "pin": ["node_ip"],
    **{option: [name] for option, name in _FILTERS.items()},
}


@dataclass
class Workload:
    """A pod list on its way through the shaping, with an account of what was done to it."""

    file: ListFile
    pods: pd.DataFrame
    set_aside: dict[str, int] = field(default_factory=dict)
    rows_copied: int = 0
    warnings: list[str] = field(default_factory=list)

    def keep(self, mask: pd.Series, reason: str) -> None:
        self.set_aside[reason] = int((~mask).sum())
        self.pods = self.pods[mask]


def pod_counts(pods: pd.DataFrame) -> pd.Series:
    """How many pods each row stands for."""
    return pods["workers"] if "workers" in pods else pd.Series(1.0, pods.index)


def gpu_milli_requested(pods: pd.DataFrame) -> pd.Series:
    return pods["gpus"] * pods["gpu_milli"] * pod_counts(pods)


def shape(file: ListFile, pods: pd.DataFrame, nodes: pd.DataFrame | None, options: PodsOptions) -> Workload:
    """Apply the window, the filters, the load and the speedup, in that order."""
    _check_fields(file, pods, options)
    workload = Workload(file, pods)
    if options.start or options.end:
        workload.keep(pods["created"].fillna(0).between(*options.window, inclusive="left"), "outside_window")
    for option, name in _FILTERS.items():
        if wanted := getattr(options, option):
            _filter(workload, name, wanted)
    if options.load:
        _scale(workload, nodes, options.load, options.seed)
    if workload.pods.empty and not pods.empty:
        workload.warnings.append("the options leave no pod.")
    _check_size(file, pod_counts(workload.pods).sum())
    workload.pods = _retimed(workload.pods, options.speedup)
    return workload


def _check_fields(file: ListFile, pods: pd.DataFrame, options: PodsOptions) -> None:
    for option, names in _FIELDS_NEEDED.items():
        missing = [file.layout.columns.get(name, f"for {name}") for name in names if name not in pods]
        if missing and getattr(options, option):
            raise InputError(
                file.path, f"the {option} option needs a column {' and '.join(missing)}.", "header"
            )


def _check_size(file: ListFile, pods: float) -> None:
    if pods > MAX_PODS:
        raise InputError(
            file.path, f"it would give {pods:,.0f} pods; the limit for one list is {MAX_PODS:,}."
        )


def _filter(workload: Workload, name: str, wanted: list[str]) -> None:
    pods = workload.pods
    cells = (
        pods[name].mask(pods[name].isna() & (pods["gpus"] > 0), "any") if name == "gpu_models" else pods[name]
    )
    named = {cell: set(cell.casefold().split("|")) for cell in cells.dropna().unique()}
    keys = {value.casefold() for value in wanted}
    workload.keep(cells.isin([cell for cell, values in named.items() if values & keys]), f"other_{name}")
    found = sorted({value for cell in named for value in cell.split("|")})
    for value in wanted:
        if not any(value.casefold() in values for values in named.values()):
            column, others = workload.file.layout.columns[name], ", ".join(map(shown, found[:12]))
            workload.warnings.append(f"no pod has {shown(value)} in {column}. There are: {others or 'none'}.")


def _scale(workload: Workload, nodes: pd.DataFrame | None, load: float, seed: int) -> None:
    """Take the list as many whole times as fit under the load, then rows at random while they still do."""
    file, pods = workload.file, workload.pods
    demand = gpu_milli_requested(pods).to_numpy()
    if nodes is None or not nodes["gpus"].any():
        raise InputError(
            file.path, "the load option needs a node list with GPUs. Name one as the nodes option."
        )
    if not demand.any():
        raise InputError(file.path, "the load option needs pods that request GPUs, and none is left.")
    rounds, rest = divmod(round(load * nodes["gpus"].sum() * 1000), int(demand.sum()))
    _check_size(file, rounds * pod_counts(pods).sum())
    # NumPy promises the same raw bits in every release, and no such thing for its shuffles.
    order = np.argsort(np.random.PCG64(seed).random_raw(len(pods)), kind="stable")
    drawn = pd.Series(False, pods.index)
    drawn.iloc[order] = (demand[order].cumsum() <= rest) & (rest > 0)
    if rounds == 0:
        workload.keep(drawn, "not_sampled")
        return
    rows = np.concatenate([np.tile(np.arange(len(pods)), rounds), np.flatnonzero(drawn)])
    grown = pods.iloc[rows].reset_index(drop=True)
    copy = pd.Series(np.arange(len(rows)) // len(pods))
    grown["name"] += ("-copy-" + copy.astype(str)).where(copy > 0, "")
    problems = Problems()
    check_names(file, grown, problems)
    problems.raise_if_any()
    workload.pods, workload.rows_copied = grown, len(grown) - len(pods)


def _retimed(pods: pd.DataFrame, speedup: float) -> pd.DataFrame:
    """Squeeze the times towards the earliest, and add `lifetime`: how long each pod holds its node."""
    times = pods[[name for name in _TIMES if name in pods]]
    first = times.min().min()
    if speedup != 1:
        pods = pods.assign(
            **{name: first + (times[name] - first) / speedup for name in _TIMES if name in pods}
        )
    if "deleted" not in pods:
        return pods
    began = (
        pods.get("scheduled", pd.Series(np.nan, pods.index)).fillna(pods.get("created", first)).fillna(first)
    )
    return pods.assign(lifetime=(pods["deleted"] - began).clip(lower=0))


def one_row_per_object(frame: pd.DataFrame, first: int, end: int, batch_size: int) -> Iterator[pd.DataFrame]:
    """The pods or nodes from `first` up to `end`, in batches, with each job's workers spelled out."""
    counts = pod_counts(frame).to_numpy(np.int64)
    starts = counts.cumsum() - counts
    for start in range(first, end, batch_size):
        stop = min(start + batch_size, end)
        if "workers" not in frame:
            yield frame.iloc[start:stop]
            continue
        positions = np.arange(start, stop)
        rows = np.searchsorted(starts, positions, side="right") - 1
        jobs = frame.iloc[rows].reset_index(drop=True)
        names = jobs["name"] + "-" + pd.Series(positions - starts[rows]).astype(str)
        yield jobs.assign(**{LABEL + GANG_LABEL: jobs["name"], "name": names})
