"""Measure a workload: totals for the manifest, and a few hundred points for the report's charts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tailrace.pods.batches.columns import Batch, numbers, texts
from tailrace.pods.batches.files import BatchFile
from tailrace.pods.batches.sorting import Keyed, sums_in_order
from tailrace.sdk.contract import Json
from tailrace.sdk.threads import map_ordered

TIME_STEPS = 240
TOP_MODELS = 10

_SHARE_CLASSES = {
    "none": 0,
    "up to ¼": 0.25,
    "up to ½": 0.5,
    "under 1": 0.999,
    "1": 1,
    "2": 2,
    "3 or 4": 4,
    "5 to 8": 8,
    "over 8": np.inf,
}
#: Each figure's column, whose whole small units add up exactly, and how many of them make the unit shown.
_RESOURCES = {"gpus": ("gpu_demand", 1000), "cpu_cores": ("cpu", 1000), "memory_gib": ("memory", 1024)}


def capacity(nodes: Batch) -> dict[str, float]:
    nodes = nodes | {"gpu_demand": nodes["gpus"] * 1000}
    return {name: round(float(nodes[column].sum()) / unit, 3) for name, (column, unit) in _RESOURCES.items()}


class Figures:
    """Give `add` each batch of a list's pods. What needs sorting is then measured from their file."""

    def __init__(self) -> None:
        self._totals: dict[str, float] = {}
        self._shares = np.zeros(len(_SHARE_CLASSES), np.int64)
        self._models: Counter[str] = Counter()
        self._first, self._last = np.inf, -np.inf

    def add(self, pods: Batch) -> None:
        for name, (column, _) in _RESOURCES.items():
            if column in pods:
                self._totals[name] = self._totals.get(name, 0) + float(np.nansum(pods[column]))
        classes = np.searchsorted(list(_SHARE_CLASSES.values()), pods["gpu_demand"] / 1000)
        self._shares += np.bincount(classes, minlength=len(_SHARE_CLASSES))
        for entry in (
            texts(pods, "gpu_models")
            .filter((pods["gpus"] > 0) | (pods["gpu_demand"] > 0))
            .value_counts()
            .to_pylist()
        ):
            for model in set((entry["values"] or "any").split("|")):
                self._models[model[:40]] += entry["counts"]
        for name in ("created", "deleted"):
            self._first = np.fmin.reduce(numbers(pods, name), initial=self._first)
            self._last = np.fmax.reduce(numbers(pods, name), initial=self._last)

    def requested(self) -> dict[str, float]:
        return {name: round(total / _RESOURCES[name][1], 3) for name, total in self._totals.items()}

    def chart_points(self, pods: BatchFile, most_keys: int, threads: int) -> Json:
        began = "scheduled" if "scheduled" in pods.columns else "created"
        measures: list[Callable[[int], Any]] = [
            partial(self._demand, pods),
            partial(_percentiles, pods, "created", "scheduled"),
            partial(_percentiles, pods, began, "deleted"),
        ]
        threads = min(threads, 2)  # The demand takes as long as the other two.
        keys_each = max(1, most_keys // threads)
        demand, waiting, running = map_ordered(lambda measure: measure(keys_each), measures, threads)
        return {
            "demand": demand,
            "gpu_shares": dict(zip(_SHARE_CLASSES, self._shares.tolist(), strict=True)),
            "gpu_models": dict(
                sorted(self._models.items(), key=lambda item: (-item[1], item[0]))[:TOP_MODELS]
            ),
            "waiting": waiting,
            "running": running,
        }

    def _demand(self, pods: BatchFile, most_keys: int) -> Json | None:
        """The most that is requested at once in each step of time. Waiting pods count."""
        if "created" not in pods.columns or not self._last > self._first:
            return None
        steps = np.linspace(self._first, self._last, TIME_STEPS + 1)[:-1]
        columns, units = zip(*(_RESOURCES[name] for name in self._totals), strict=True)

        def changes() -> Iterator[Keyed]:
            yield steps, np.zeros((TIME_STEPS, len(columns)))
            for batch in pods.read("created", "deleted", *columns):
                amounts = np.column_stack([np.fmax(batch[column], 0) for column in columns])
                yield np.fmax(batch["created"], self._first), amounts
                yield np.fmin(numbers(batch, "deleted"), np.inf), -amounts

        peaks, level = np.zeros((TIME_STEPS, len(columns))), np.zeros(len(columns))
        for moments, sums in sums_in_order(changes, most_keys):
            levels = level + sums.cumsum(axis=0)
            step_of = np.searchsorted(steps, moments, side="right") - 1
            reached, starts = np.unique(step_of, return_index=True)
            peaks[reached] = np.maximum(peaks[reached], np.maximum.reduceat(levels, starts))
            level = levels[-1]
        curves = (np.vstack([peaks, peaks[-1]]) / units).round(3).T.tolist()
        seconds = [*steps.round(3).tolist(), float(self._last)]
        return {"seconds": seconds, **dict(zip(self._totals, curves, strict=True))}


def _percentiles(pods: BatchFile, begin: str, end: str, most_keys: int) -> list[float]:
    """The 0th to the 100th percentile of the seconds between two times, over the pods that have both."""
    if begin not in pods.columns or end not in pods.columns:
        return []

    def durations() -> Iterator[Keyed]:
        for batch in pods.read(begin, end, "lifetime"):
            # A lifetime leaves out the time for which a job was suspended.
            seconds = np.clip(batch[end] - batch[begin], 0, batch["lifetime"] if end == "deleted" else None)
            yield np.unique(seconds[~np.isnan(seconds)], return_counts=True)

    total = sum(int(counts.sum()) for _, counts in durations())
    ranks = np.maximum(1, -(-np.arange(101) * total // 100))
    found: list[float] = []
    for seconds, counts in sums_in_order(durations, most_keys):
        positions = np.searchsorted(counts.cumsum(), ranks[len(found) :])
        found += seconds[positions[positions < len(seconds)]].round(3).tolist()
        ranks = ranks - counts.sum()
    return found
