"""The report's charts and tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tailrace.pods.charts import colour_by_series, distribution, quantity, step_lines, time_unit
from tailrace.pods.simulating.report import sections
from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json
from tailrace.sdk.report.charts import in_groups
from tailrace.sdk.summary import Section, format_value

_RESOURCES = {"gpus": "GPUs", "cpu_cores": "CPU cores", "memory_gib": "Memory (GiB)"}


def report(summary: Summary) -> list[Section]:
    records = summary.details["pod_lists"]
    return [
        *(
            section
            for record in records
            if "simulation" in record
            for section in sections(record["simulation"], summary.chart_data[record["name"]]["simulation"])
        ),
        *in_groups(records, lambda group: _Charts(group, summary.chart_data).all()),
        *_tables(summary),
    ]


class _Charts:
    """Each method but `all` yields one chart, or none if no list has the data for it."""

    def __init__(self, records: Sequence[Json], points: Mapping[str, Json]) -> None:
        self.records = records
        self.points = {record["name"]: points[record["name"]] for record in records}
        self.colour = colour_by_series(list(self.points))

    def all(self) -> Iterator[Chart]:
        for name in _RESOURCES:
            yield from self.demand(name)
        yield from self.mix("gpu_shares", "GPUs per pod", "")
        yield from self.mix(
            "gpu_models", "GPU models asked for", "A pod counts for each model that it allows."
        )
        yield from self.durations("waiting", "Waiting time", "From creation to scheduling.")
        yield from self.durations("running", "Running time", "Until deletion, for pods that began and ended.")

    def demand(self, resource: str) -> Iterator[Chart]:
        series = {name: p["demand"] for name, p in self.points.items() if resource in (p["demand"] or {})}
        if not series:
            return
        unit, unit_seconds = time_unit(max(d["seconds"][-1] - d["seconds"][0] for d in series.values()))
        values = [
            {"series": name, "time": (seconds - demand["seconds"][0]) / unit_seconds, "amount": amount}
            for name, demand in series.items()
            for seconds, amount in zip(demand["seconds"], demand[resource], strict=True)
        ]
        capacities = {
            record["node_list"]: record["capacity"][resource]
            for record in self.records
            if record["name"] in series and "capacity" in record
        }
        # On a linear scale, a trace that is a thin sample of its cluster would lie flat on the axis.
        lowest_peak = min(max(demand[resource]) for demand in series.values())
        is_dwarfed = max(capacities.values(), default=0) > 10 * lowest_peak > 0
        y = quantity("amount", _RESOURCES[resource])
        if is_dwarfed:
            y |= {"scale": {"type": "symlog"}, "axis": {"values": [0, *(10**n for n in range(1, 10))]}}
        limits = {"values": [{"text": f"capacity of {name}", "amount": a} for name, a in capacities.items()]}
        caption = {"type": "text", "align": "left", "x": 4, "dy": -7}
        layers = [
            step_lines(values, f"{unit} since the first event", y, self.colour),
            {"data": limits, "mark": {"type": "rule", "strokeDash": [5, 4]}, "encoding": {"y": y}},
            {"data": limits, "mark": caption, "encoding": {"y": y, "text": {"field": "text"}}},
        ]
        title = f"{_RESOURCES[resource]} requested over time"
        note = "The most requested at once, waiting pods included." + " Logarithmic scale." * is_dwarfed
        yield Chart(title, {"layer": layers}, note, wide=resource == "gpus")

    def mix(self, key: str, title: str, note: str) -> Iterator[Chart]:
        classes = dict.fromkeys(name for points in self.points.values() for name in points[key])
        values = [
            {"series": name, "class": kind, "pods": points[key][kind]}
            for kind in classes
            for name, points in self.points.items()
            if points[key].get(kind)
        ]
        encoding = {
            "x": quantity("pods", "Pods", axis={"tickCount": 5}),
            "y": {"field": "class", "sort": None, "title": None},
            "yOffset": {"field": "series"},
            "color": self.colour,
        }
        if values:
            bars = {
                "data": {"values": values},
                "mark": {"type": "bar", "tooltip": True},
                "encoding": encoding,
            }
            yield Chart(title, bars, note)

    def durations(self, key: str, title: str, note: str) -> Iterator[Chart]:
        percentiles = {name: points[key] for name, points in self.points.items()}
        if any(percentiles.values()):
            yield Chart(title, distribution(percentiles, self.colour), note)


def _tables(summary: Summary) -> Iterator[Table]:
    pod_lists, node_lists = summary.details["pod_lists"], summary.details["node_lists"]
    if pod_lists:
        columns = ["List", "Layout", "Rows", "Pods", "Node list", "Fit no node"]
        keys = ["name", "layout", "rows", "pods", "node_list", "fit_no_node"]
        yield Table("Pod lists", columns, [[record.get(key) for key in keys] for record in pod_lists])
        yield Table(
            "Requests against capacity",
            ["List", "Resource", "All pods", "Most at once", "Capacity", "All pods, of capacity"],
            [
                row
                for record in pod_lists
                for row in _request_rows(record, summary.chart_data[record["name"]])
            ],
        )
    if node_lists:
        rows = [[r["name"], r["layout"], r["nodes"], *map(r["capacity"].get, _RESOURCES)] for r in node_lists]
        yield Table("Node lists", ["List", "Layout", "Nodes", *_RESOURCES.values()], rows)
    shaping = {name: value for name, value in summary.details["shaping"].items() if value not in (None, [])}
    if shaping != {"seed": 0, "speedup": 1}:
        rows = [[n, ", ".join(v) if isinstance(v, list) else str(v)] for n, v in shaping.items()]
        yield Table("Shaping", ["Option", "Value"], rows, "The same lists and options give the same pods.")


def _request_rows(record: Json, points: Json) -> Iterator[list[Any]]:
    for resource, total in record["requested"].items():
        peak = max(points["demand"][resource]) if points["demand"] else None
        capacity = record.get("capacity", {}).get(resource)
        share = f"{format_value(round(100 * total / capacity, 1))} %" if capacity else None
        yield [record["name"], _RESOURCES[resource], total, peak, capacity, share]
