"""Pieces of Vega-Lite that the reports of a conversion, a replay and a simulation share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tailrace.sdk import Chart
from tailrace.sdk.contract import Json

_TIME_UNITS = {"Days": 86400, "Hours": 3600, "Minutes": 60, "Seconds": 1}
_DURATIONS = {0: "0", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 86400: "1 d", 2592000: "30 d"}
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


def quantity(field: str, title: str | None, **more: object) -> Json:
    return {"field": field, "type": "quantitative", "title": title, **more}


def colour_by_series(names: Sequence[str]) -> Json:
    """Naming every series gives each one the same colour in all charts of a report."""
    legend = {
        "orient": "bottom",
        "columns": 2,
        "labelLimit": 190,
        "columnPadding": 24,
        "symbolType": "square",
    }
    return {"field": "series", "title": None, "scale": {"domain": list(names)}, "legend": legend}


def time_unit(span_seconds: float) -> tuple[str, int]:
    """The name and the seconds of the unit that suits an axis of this length."""
    return next(
        ((name, size) for name, size in _TIME_UNITS.items() if span_seconds >= 3 * size), ("Seconds", 1)
    )


def step_lines(values: list[Json], x_title: str, y: Json, colour: Json) -> Json:
    """`values` have a `series`, a `time` and the field of `y`."""
    x = quantity("time", x_title, scale={"nice": False})
    return {
        "data": {"values": values},
        "mark": {"type": "line", "interpolate": "step-after", "strokeWidth": 1.5, "tooltip": True},
        "encoding": {"x": x, "y": y, "color": colour},
    }


def distribution(percentiles: Mapping[str, Sequence[float]], colour: Json) -> Json:
    """Cumulative curves, from the 0th to the 100th percentile of each series' seconds."""
    values: list[Json] = [
        {"series": name, "seconds": seconds, "share": percent / 100}
        for name, points in percentiles.items()
        for percent, seconds in enumerate(points)
    ]
    x = quantity("seconds", "Seconds")
    if max(value["seconds"] for value in values) >= 60:
        names = "".join(f"datum.value == {at} ? '{text}' : " for at, text in _DURATIONS.items()) + "''"
        axis = {"values": list(_DURATIONS), "labelExpr": names, "title": None}
        x |= {"scale": {"type": "symlog", "nice": False}, "axis": axis}
    y = quantity("share", "Pods at or below", axis={"format": "%"})
    return {
        "data": {"values": values},
        "mark": {"type": "line", "strokeWidth": 1.5, "tooltip": True},
        "encoding": {"x": x, "y": y, "order": quantity("share", "Pods at or below"), "color": colour},
    }


def curves_over_time(
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]], y: Json, colour: Json
) -> Json:
    """Each curve is its seconds and its values."""
    unit, unit_seconds = time_unit(max(max(seconds, default=0) for seconds, _ in curves.values()))
    values = [
        {"series": name, "time": round(second / unit_seconds, 6), "value": round(value, 4)}
        for name, (seconds, points) in curves.items()
        for second, value in zip(seconds, points, strict=True)
    ]
    return step_lines(values, f"{unit} since the first arrival", y, colour)


def scheduling_charts(runs: Mapping[str, Json], colour: Json) -> Iterator[Chart]:
    """`runs` has the chart points of each replay or simulated run."""
    for measure, (title, note) in _OVER_TIME.items():
        is_share = measure.startswith("gpus")
        y = (
            quantity("value", "Share of GPUs", axis={"format": "%"})
            if is_share
            else quantity("value", "Pods")
        )
        if curves := {name: (run["seconds"], run[measure]) for name, run in runs.items() if measure in run}:
            yield Chart(title, curves_over_time(curves, y, colour), note)
    if waits := {name: run["waits"] for name, run in runs.items() if run["waits"]}:
        yield Chart("Waiting time", distribution(waits, colour), "From arrival to binding, for placed pods.")
