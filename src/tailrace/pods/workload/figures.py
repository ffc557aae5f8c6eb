"""Measure a workload: totals for the manifest, and a few hundred points for the report's charts."""

from __future__ import annotations

import numpy as np
import pandas as pd

from tailrace.pods.workload.shaping import gpu_milli_requested, pod_counts
from tailrace.sdk.contract import Json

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


def _amounts(frame: pd.DataFrame, gpu_milli: pd.Series) -> dict[str, tuple[pd.Series, int]]:
    """Each resource in whole small units, which add up exactly, and how many of them make the unit shown."""
    amounts = {"gpus": (gpu_milli, 1000), "cpu_cores": (frame["cpu"] * pod_counts(frame), 1000)}
    if "memory" in frame:
        amounts["memory_gib"] = (frame["memory"] * pod_counts(frame), 1024)
    return amounts


def _totals(frame: pd.DataFrame, gpu_milli: pd.Series) -> dict[str, float]:
    amounts = _amounts(frame, gpu_milli)
    return {name: round(float(values.sum()) / unit, 3) for name, (values, unit) in amounts.items()}


def capacity(nodes: pd.DataFrame) -> dict[str, float]:
    return _totals(nodes, nodes["gpus"] * 1000)


def requested(pods: pd.DataFrame) -> dict[str, float]:
    return _totals(pods, gpu_milli_requested(pods))


def chart_points(pods: pd.DataFrame) -> Json:
    return {
        "demand": _demand(pods),
        "gpu_shares": _gpu_shares(pods),
        "gpu_models": _gpu_models(pods),
        "waiting": _percentiles(pods, "created", "scheduled"),
        "running": _percentiles(pods, "scheduled" if "scheduled" in pods else "created", "deleted"),
    }


def _demand(pods: pd.DataFrame) -> Json | None:
    """The most that is requested at once in each step of time. Waiting pods count."""
    times = pods.reindex(columns=["created", "deleted"])
    first, last = times.min().min(), times.max().max()
    if "created" not in pods or not last > first:
        return None
    steps = np.linspace(first, last, TIME_STEPS + 1)[:-1]
    events = np.concatenate([steps, times["created"].fillna(first), times["deleted"].fillna(np.inf)])
    moments, moment_of = np.unique(events, return_inverse=True)
    demand: Json = {"seconds": [*steps.round(3).tolist(), float(last)]}
    for name, (values, unit) in _amounts(pods, gpu_milli_requested(pods)).items():
        changes = np.bincount(moment_of[TIME_STEPS:], np.concatenate([values, -values]), len(moments))
        peaks = np.maximum.reduceat(changes.cumsum(), moment_of[:TIME_STEPS]) / unit
        demand[name] = np.append(peaks, peaks[-1]).round(3).tolist()
    return demand


def _gpu_shares(pods: pd.DataFrame) -> dict[str, int]:
    classes = np.searchsorted(list(_SHARE_CLASSES.values()), pods["gpus"] * pods["gpu_milli"] / 1000)
    counts = np.bincount(classes, pod_counts(pods), len(_SHARE_CLASSES))
    return dict(zip(_SHARE_CLASSES, map(int, counts), strict=True))


def _gpu_models(pods: pd.DataFrame) -> dict[str, int]:
    """How many GPU pods name each model. A pod may name several."""
    users = pods[pods["gpus"] > 0]
    specs = users.get("gpu_models", pd.Series(None, users.index, str)).fillna("any")
    counts: dict[str, int] = {}
    for spec, count in pod_counts(users).groupby(specs).sum().items():
        for model in set(str(spec).split("|")):
            counts[model[:40]] = counts.get(model[:40], 0) + int(count)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:TOP_MODELS])


def _percentiles(pods: pd.DataFrame, begin: str, end: str) -> list[float]:
    """The 0th to the 100th percentile of the seconds between two times, over the pods that have both."""
    if begin not in pods or end not in pods:
        return []
    seconds = (pods[end] - pods[begin]).clip(lower=0).dropna()
    if seconds.empty:
        return []
    weights = pod_counts(pods)[seconds.index]
    return np.percentile(seconds, range(101), weights=weights, method="inverted_cdf").round(3).tolist()
