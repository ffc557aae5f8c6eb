"""The report of one replay, or of several side by side."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.pods.charts import colour_by_series, curves_over_time, quantity, scheduling_charts
from tailrace.pods.pipeline import PIPELINE
from tailrace.pods.replaying.results import TIME_STEPS, Results
from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json
from tailrace.sdk.report.page import write_report
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.summary import Section, figure_heading, format_figure

_REASONS_SHOWN = 10

Replays = Mapping[str, Results]


def write_replay_report(target: Location, replays: Replays, summary: Summary) -> list[str]:
    """Returns a warning for each part that could not be drawn."""
    description = "What a scheduler did with a workload. Times are the trace's, and lag is real time."
    page = replace(PIPELINE, name="pods replay", description=description, report=lambda _: _sections(replays))
    return write_report(target, page, summary)


def _sections(replays: Replays) -> list[Section]:
    colour = colour_by_series(list(replays))
    duration = max(results.duration for results in replays.values())
    bounds = np.linspace(0, duration, TIME_STEPS + 1)
    real = {name: results for name, results in replays.items() if not results.description.is_simulated}
    return [
        *scheduling_charts({name: results.chart_points() for name, results in replays.items()}, colour),
        *([_lag(real, bounds, colour)] if real else []),
        *([_side_by_side(replays)] if len(replays) > 1 else []),
        _waits_by_size(replays),
        *_reasons(replays),
        _settings(replays),
    ]


def _lag(replays: Replays, bounds: np.ndarray, colour: Json) -> Chart:
    curves = {}
    for name, results in replays.items():
        worst = np.full(len(bounds), np.nan)
        for moment, lag in (("arrival_seconds", "creation_lag_ms"), ("end_seconds", "removal_lag_ms")):
            pods = results.pods.filter(results.pods[lag].is_valid())
            steps = np.searchsorted(bounds, pods[moment].to_numpy(), side="right") - 1
            np.fmax.at(worst, steps, pods[lag].to_numpy())
        curves[name] = bounds[~np.isnan(worst)].tolist(), worst[~np.isnan(worst)].tolist()
    chart = curves_over_time(curves, quantity("value", "Real milliseconds"), colour)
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
