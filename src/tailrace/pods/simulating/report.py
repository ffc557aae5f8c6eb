"""A simulation's charts and tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tailrace.pods.charts import colour_by_series, quantity, scheduling_charts, time_unit
from tailrace.sdk import Chart, Table
from tailrace.sdk.contract import Json
from tailrace.sdk.summary import Section, figure_heading, format_figure

#: As many as colours can tell apart. The table has every variant.
_MAX_CURVES = 8
_UNDER_LOAD = ("allocated_percent", "pods_never_placed")
_TIMED = (
    *("mean_wait_seconds", "p99_wait_seconds", "mean_gpu_use_share"),
    *("mean_fragmentation_share", "pods_never_placed"),
)


def figures_table(variants: Sequence[Json]) -> Table:
    names = _UNDER_LOAD if variants[0]["load"] else _TIMED

    def cell(variant: Json, name: str) -> str:
        text = format_figure(name, variant.get(name))
        return f"{text} ± {format_figure(name, margin)}" if (margin := variant["margins"].get(name)) else text

    rows = [
        [variant["policy"], variant["cluster"], *(cell(variant, name) for name in names)]
        for variant in variants
    ]
    seeds = variants[0]["seeds"]
    note = f"Means of {seeds} seeds, with 95 % intervals." if seeds > 1 else "One seed. More give intervals."
    return Table(
        f"Simulation of {variants[0]['list']}", ["Policy", "Cluster", *map(figure_heading, names)], rows, note
    )


def sections(variants: Sequence[Json], points: Sequence[Json]) -> Iterator[Section]:
    has_one_cluster = len({variant["cluster"] for variant in variants}) == 1
    names = [v["policy"] if has_one_cluster else f"{v['policy']} on {v['cluster']}" for v in variants]
    curves = dict(zip(names[:_MAX_CURVES], points, strict=False))
    colour = colour_by_series(list(curves))
    if variants[0]["load"]:
        yield _intervals(names, variants, "allocated_percent", "GPUs allocated at the end", "Percent", 1)
        yield _unallocated(curves, colour)
    else:
        unit, seconds = time_unit(max(variant.get("mean_wait_seconds", 0) for variant in variants))
        yield _intervals(names, variants, "mean_wait_seconds", "Mean wait", unit, seconds)
        yield from scheduling_charts(curves, colour)
    yield figures_table(variants)


def _intervals(
    names: list[str], variants: Sequence[Json], figure: str, title: str, unit: str, size: int
) -> Chart:
    values = []
    for name, variant in zip(names, variants, strict=True):
        mean, margin = variant.get(figure, 0) / size, variant["margins"].get(figure, 0) / size
        values.append({"series": name, "mean": mean, "low": max(0, mean - margin), "high": mean + margin})
    scale = {"zero": figure != "allocated_percent"}
    spec = {
        "data": {"values": values},
        "height": 28 * len(values),
        "encoding": {"y": {"field": "series", "sort": None, "title": None, "axis": {"labelLimit": 320}}},
        "layer": [
            {"mark": "rule", "encoding": {"x": quantity("low", unit, scale=scale), "x2": {"field": "high"}}},
            {
                "mark": {"type": "circle", "size": 70, "opacity": 1, "tooltip": True},
                "encoding": {"x": quantity("mean", unit, scale=scale)},
            },
        ],
    }
    return Chart(
        title, spec, "The mean over the seeds, and its 95 % interval if there are several.", wide=True
    )


def _unallocated(curves: dict[str, Json], colour: Json) -> Chart:
    values = [
        {"series": name, "load": load, "lost": round(max(0, min(load, 100) - allocated), 3)}
        for name, points in curves.items()
        for load, allocated in zip(points["loads"], points["allocation"], strict=True)
    ]
    x, y = quantity("load", "GPUs requested, percent of all"), quantity("lost", "Percent of all GPUs")
    spec = {
        "data": {"values": values},
        "mark": {"type": "line", "strokeWidth": 1.5, "tooltip": True},
        "encoding": {"x": x, "y": y, "color": colour},
    }
    return Chart(
        "GPUs that are wanted but stay idle", spec, "Means over the seeds. Lower is better.", wide=True
    )
