"""The report's charts, as Vega-Lite specifications, and its tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json
from tailrace.sdk.summary import Section, label
from tailrace.traces.analysis.results import blame, from_to
from tailrace.traces.datasets.service_map import MAX_SERVICES, lay_out

_LABEL_WIDTH = 260
_LISTED_OPERATIONS = 12


def report(summary: Summary) -> list[Section]:
    data = summary.chart_data
    return [
        *(_timeline(data["timeline"]) if data["timeline"] else ()),
        _service_map(data["service_spans"], data["service_calls"]),
        _latencies(data["operations"]),
        _structures(data["structures"], data["store"]),
        _fates(summary),
        *_tables(summary),
    ]


def _number(field: str, **more: Any) -> Json:
    return {"field": field, "type": "quantitative", **more}


def _text(field: str, **more: Any) -> Json:
    return {"field": field, "type": "nominal", **more}


def _timeline(timeline: Json) -> Iterator[Chart]:
    points = [
        dict(zip(("service", "time", "latency", "errors"), row, strict=True)) for row in timeline["points"]
    ]
    services = list(dict.fromkeys(point["service"] for point in points))
    seconds, incident = timeline["step_seconds"], timeline["incident"]
    step = f"{seconds // 60:,} min" if seconds >= 60 else f"{seconds} s"
    time = {"field": "time", "type": "temporal", "scale": {"type": "utc"}, "title": "Time (UTC)"}
    time["axis"] = {
        "format": "%H:%M:%S" if seconds < 60 else "%H:%M" if seconds <= 600 else "%b %d %H:%M",
        "tickCount": 10,
    }
    colour = _text(
        "service",
        title=None,
        scale={"domain": services, "scheme": "tableau10"},
        legend={"orient": "bottom", "columns": 4, "labelLimit": 220},
    )
    marks, note = [], "No stretch of this period differs clearly from the rest."
    if incident:
        began, ended = incident["began"], incident["ended"]
        marks.append(
            {
                "data": {"values": [{"time": began, "end": ended}]},
                "mark": {
                    "type": "rect",
                    "color": "#d6453d",
                    "opacity": 0.18,
                    "stroke": "#d6453d",
                    "strokeOpacity": 0.5,
                },
                "encoding": {"x": time, "x2": {"field": "end"}},
            }
        )
        note = f"The red band differs from the rest of this period: {from_to(began, ended)}; "
        note += f"{blame(incident['cause'], incident['suspects'])}."

    def chart(field: str, title: str, scale: Json) -> Json:
        when = {"field": "time", "type": "temporal", "formatType": "utc", "format": "%Y-%m-%d %H:%M:%S"}
        lines = {
            "data": {"values": [point for point in points if point[field] is not None]},
            "mark": {"type": "line", "strokeWidth": 1.4, "point": {"size": 10}},
            "encoding": {
                "x": time,
                "y": _number(field, title=title, scale=scale, axis={"tickCount": 5, "tickMinStep": 1}),
                "color": colour,
                "tooltip": [_text("service"), when, _number(field, title=title, format=",")],
            },
        }
        return {"layer": [*marks, lines], "height": 220}

    is_positive = all(point["latency"] != 0 for point in points)
    latency = chart("latency", "Milliseconds", {"type": "log" if is_positive else "symlog"})
    yield Chart(
        "Latency by service", latency, f"The mean time to answer a call, every {step}. {note}", wide=True
    )
    if any(point["errors"] for point in points):
        yield Chart(
            "Errors by service",
            chart("errors", "Failed spans", {}),
            f"Failed spans in every {step}.",
            wide=True,
        )


def _service_map(spans: dict[str, int], calls: list[tuple[str, str, int]]) -> Chart:
    services, curves, rows = lay_out(spans, calls)
    columns = max(service["x"] for service in services)
    place = {
        "x": _number("x", axis=None, scale={"domain": [-0.4, columns + 0.4], "nice": False}),
        "y": _number("y", axis=None, scale={"domain": [1, 0], "nice": False}),
    }
    lines = {
        "data": {"values": curves},
        "mark": {"type": "line", "interpolate": "basis", "color": "#8fa6cc", "opacity": 0.65},
        "encoding": {
            **place,
            "detail": _text("edge"),
            "order": _number("step"),
            "strokeWidth": _number("calls", legend=None, scale={"type": "sqrt", "range": [0.5, 7]}),
            "tooltip": [_text("caller"), _text("callee"), _number("calls", format=",")],
        },
    }
    tooltip = [_text("name", title="service"), _number("spans", format=",")]
    size = _number("spans", legend=None, scale={"range": [60, 600]})
    circles = {
        "data": {"values": services},
        "mark": {"type": "circle", "opacity": 1},
        "encoding": {**place, "size": size, "tooltip": tooltip},
    }
    names = {
        "data": {"values": services},
        "mark": {"type": "text", "dy": -20, "fontSize": 12, "limit": 150},
        "encoding": {**place, "text": _text("name"), "tooltip": tooltip},
    }
    note = "Calls go from left to right. Circles grow with spans, and lines with calls."
    if len(spans) > MAX_SERVICES:
        note += f" These are the {MAX_SERVICES} busiest of {len(spans):,} services."
    chart = {"layer": [lines, circles, names], "height": max(200, 62 * rows)}
    return Chart("Service map", chart, note, wide=True)


def _latencies(operations: list[Json]) -> Chart:
    values = [
        {"name": row["name"], "figure": figure, "latency": row[key]}
        for row in operations
        for figure, key in (("longest", "max"), ("99th percentile", "p99"), ("median", "p50"))
    ]
    ticks = [0, *(digit * 10**power for power in range(9) for digit in (1, 3))]
    scale = {"type": "symlog", "nice": False, "zero": False, "padding": 12}
    colour = _text(
        "figure",
        sort=None,
        title=None,
        scale={"range": ["#8a93a6", "#e08a1e", "#2f6fd0"]},
        legend={"orient": "bottom", "columnPadding": 28},
    )
    tooltip = [
        _text("name", title="operation"),
        _text("figure"),
        _number("latency", title="ms", format=",.4~r"),
    ]
    chart = {
        "data": {"values": values},
        "encoding": {
            "x": _number("latency", title="Milliseconds", scale=scale, axis={"values": ticks}),
            "y": _text("name", sort=None, title=None, axis={"labelLimit": _LABEL_WIDTH, "grid": True}),
        },
        "layer": [
            {"mark": {"type": "line", "color": "#b9c4d9"}, "encoding": {"detail": _text("name")}},
            {
                "mark": {"type": "circle", "size": 70, "opacity": 1},
                "encoding": {"color": colour, "tooltip": tooltip},
            },
        ],
        "height": max(80, 20 * len(operations)),
    }
    note = "The slowest operations among all spans, on a logarithmic scale."
    return Chart("Latency by operation", chart, note, wide=True)


def _bars(values: list[tuple[str, int]], title: str) -> Json:
    numbers = {
        "mark": {"type": "text", "align": "left", "dx": 3},
        "encoding": {"text": _number("count", format=",")},
    }
    return {
        "data": {"values": [{"name": name, "count": count} for name, count in values]},
        "encoding": {
            "x": _number("count", title=title, axis={"tickCount": 4, "tickMinStep": 1}),
            "y": _text("name", sort=None, title=None, axis={"labelLimit": 190}),
            "tooltip": [_text("name"), _number("count", title=title.lower(), format=",")],
        },
        "layer": [{"mark": "bar"}, numbers],
    }


def _structures(structures: list[Json], store: str) -> Chart:
    values = [(f"{rank}. {row['root']}", row["graphs"]) for rank, row in enumerate(structures, 1)]
    note = f"Graphs in {store} with one root, depth and set of operations."
    return Chart("Commonest structures", _bars(values, "Graphs"), note)


def _fates(summary: Summary) -> Chart:
    values = [(label(reason), count) for reason, count in summary.set_aside.items()]
    aside = summary.rows_in - summary.rows_out
    note = f"{aside:,} of {summary.rows_in:,} spans ({aside / summary.rows_in:.1%}) are in no store."
    return Chart("Spans set aside", _bars(values, "Spans"), note)


def _tables(summary: Summary) -> Iterator[Table]:
    if errors := summary.chart_data.get("errors"):
        failing = [[*row, f"{100 * row[2] / row[3]:.3g} %"] for row in errors]
        note = "The operations with the most failed spans, whether stored or set aside."
        yield Table("Errors", ["Service", "Operation", "Errors", "Spans", "Share"], failing, note)
    rows = [[store, *sizes.values()] for store, sizes in summary.details["stores"].items()]
    yield Table("Stores", ["Store", "Graphs", "Nodes", "Spans"], rows)
    rows = [
        [rank, row["root"], row["depth"], row["graphs"], row["mean_latency"], _listed(row)]
        for rank, row in enumerate(summary.chart_data["structures"], 1)
    ]
    columns = ["Rank", "Root", "Depth", "Graphs", "Mean latency (ms)", "Other operations"]
    yield Table(f"Structures in {summary.chart_data['store']}", columns, rows)
    if unknown := summary.details.get("unknown_operations"):
        note = "Operations that the id maps, or else the training spans, lack. A new one may be the anomaly."
        yield Table("Unknown operations", ["Operation", "Spans"], list(unknown.items()), note)


def _listed(structure: Json) -> str:
    others = [name for name in structure["operations"] if name != structure["root"]]
    more = len(others) - _LISTED_OPERATIONS
    return ", ".join(others[:_LISTED_OPERATIONS]) + (f" and {more} more" if more > 0 else "")
