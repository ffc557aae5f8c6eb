"""The report of one replay, or of several side by side."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.pods.charts import colour_by_series, distribution, quantity, step_lines, time_unit
from tailrace.pods.pipeline import PIPELINE
from tailrace.pods.replaying.results import Results
from tailrace.pods.replaying.timeline import means_between
from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json
from tailrace.sdk.report.page import write_report
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.summary import Section, figure_heading, format_figure

_TIME_STEPS = 240
_REASONS_SHOWN = 10
#: For each column of the timeline, its chart's title and note.
_OVER_TIME = {
    "gpus_in_use": ("GPUs in use", "What the placed pods request, as a share of the cluster's GPUs."),
    "gpus_fragmented": (
        "Fragmentation",
        "Free GPUs on nodes that are partly in use, as a share of all GPUs.",
    ),
    "gpus_unusable": (
        "Unusable GPUs",
        "Free GPUs on nodes with too few left for a pod, over the workload's GPU pods.",
    ),
    "pods_waiting": ("Pods waiting", "Pods that have arrived and have no node."),
}

Replays = Mapping[str, Results]


def write_replay_report(target: Location, replays: Replays, summary: Summary) -> list[str]:
    """Returns a warning for each part that could not be drawn."""
    description = (
        "What a Kubernetes scheduler did with a workload. Times are the trace's, and lag is real time."
    )
    page = replace(PIPELINE, name="pods replay", description=description, report=lambda _: _sections(replays))
    return write_report(target, page, summary)


def _sections(replays: Replays) -> list[Section]:
    colour = colour_by_series(list(replays))
    duration = max(results.duration for results in replays.values())
    bounds = np.linspace(0, duration, _TIME_STEPS + 1)
    return [
        *(chart for measure in _OVER_TIME for chart in _over_time(replays, measure, bounds, colour)),
        *_waiting_times(replays, colour),
        _lag(replays, bounds, colour),
        *([_side_by_side(replays)] if len(replays) > 1 else []),
        _waits_by_size(replays),
        *_reasons(replays),
        _settings(replays),
    ]


def _curves(
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]], duration: float, y: Json, colour: Json
) -> Json:
    unit, unit_seconds = time_unit(duration)
    values = [
        {"series": name, "time": round(second / unit_seconds, 6), "value": round(value, 4)}
        for name, (seconds, points) in curves.items()
        for second, value in zip(seconds.tolist(), points.tolist(), strict=True)
    ]
    return step_lines(values, f"{unit} since the first arrival", y, colour)


def _over_time(replays: Replays, measure: str, bounds: np.ndarray, colour: Json) -> Iterator[Chart]:
    """Each step shows the mean over its time, and the last point the final state."""
    is_share, curves = measure.startswith("gpus"), {}
    for name, results in replays.items():
        if whole := results.description.gpus if is_share else 1:
            own = np.append(bounds[bounds < results.duration], results.duration)
            points = np.append(
                means_between(results.states, measure, own), results.states[measure][-1].as_py()
            )
            curves[name] = own, points / whole
    title, note = _OVER_TIME[measure]
    y = quantity("value", "Share of GPUs", axis={"format": "%"}) if is_share else quantity("value", "Pods")
    if curves:
        yield Chart(title, _curves(curves, bounds[-1], y, colour), note)


def _waiting_times(replays: Replays, colour: Json) -> Iterator[Chart]:
    waits = {name: results.known("wait_seconds") for name, results in replays.items()}
    percentiles = {
        name: np.percentile(w, range(101)).round(3).tolist() for name, w in waits.items() if len(w)
    }
    if percentiles:
        yield Chart(
            "Waiting time", distribution(percentiles, colour), "From arrival to binding, for placed pods."
        )


def _lag(replays: Replays, bounds: np.ndarray, colour: Json) -> Chart:
    curves = {}
    for name, results in replays.items():
        worst = np.full(len(bounds), np.nan)
        for moment, lag in (("arrival_seconds", "creation_lag_ms"), ("end_seconds", "removal_lag_ms")):
            pods = results.pods.filter(results.pods[lag].is_valid())
            steps = np.searchsorted(bounds, pods[moment].to_numpy(), side="right") - 1
            np.fmax.at(worst, steps, pods[lag].to_numpy())
        curves[name] = bounds[~np.isnan(worst)], worst[~np.isnan(worst)]
    chart = _curves(curves, bounds[-1], quantity("value", "Real milliseconds"), colour)
    chart["mark"] = {"type": "circle", "size": 18, "tooltip": True}
    return Chart("The replay's own lag", chart, "How late the latest request of each step was sent.")


def _side_by_side(replays: Replays) -> Table:
    figures = [results.description.figures for results in replays.values()]
    rows = [
        [figure_heading(name), *(format_figure(name, own[name]) if name in own else None for own in figures)]
        for name in dict.fromkeys(name for own in figures for name in own)
    ]
    return Table("Side by side", ["Figure", *replays], rows, "Means are over each replay's own duration.")


def _waits_by_size(replays: Replays) -> Table:
    """Fragmentation hurts large pods first, which the overall waiting times hide."""
    rows: list[list[Any]] = []
    for name, results in replays.items():
        sizes, waits = np.ceil(results.pods["gpus"].to_numpy()), results.pods["wait_seconds"].to_numpy()
        for size in np.unique(sizes).tolist():
            own = waits[sizes == size]
            placed = own[~np.isnan(own)]
            measured = [placed.mean(), *np.percentile(placed, [50, 99])] if len(placed) else []
            seconds: list[Any] = [float(value) for value in measured] or [None] * 3
            rows.append([int(size), name, len(own), len(own) - len(placed), *seconds])
    columns = [
        "GPUs",
        "Replay",
        "Pods",
        "Not placed",
        "mean_wait_seconds",
        "median_wait_seconds",
        "p99_wait_seconds",
    ]
    return Table(
        "Waiting by size", columns, sorted(rows, key=lambda row: row[0]), "A share of a GPU counts as one."
    )


def _reasons(replays: Replays) -> Iterator[Table]:
    rows = []
    for name, results in replays.items():
        # The scheduler counts nodes in its reasons, and adds why preemption would not help.
        texts = (
            text.partition(" preemption: ")[0] for text in results.pods["reason"].drop_null().to_pylist()
        )
        reasons = Counter(
            re.sub(r"^\d+/\d+ nodes are available: |\b\d+ (?=[A-Za-z])", "", text) for text in texts
        )
        rows += [[name, count, reason] for reason, count in reasons.most_common(_REASONS_SHOWN)]
    if rows:
        yield Table("Why pods were not placed, or ended early", ["Replay", "Pods", "Reason"], rows)


def _settings(replays: Replays) -> Table:
    rows = []
    for name, results in replays.items():
        about = results.description
        scheduler, speedup = ", ".join(about.schedulers), about.options["speedup"]
        rows.append([name, about.folder, scheduler, speedup, len(results.pods), about.nodes, about.gpus])
    return Table("Set-up", ["Replay", "Manifests", "Scheduler", "Speedup", "Pods", "Nodes", "GPUs"], rows)
