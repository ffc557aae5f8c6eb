"""The report's charts and tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json, Section, format_value

#: As many as colours can tell apart. The tables have every list.
MAX_CHARTED_LISTS = 8

_RESOURCES = {"gpus": "GPUs", "cpu_cores": "CPU cores", "memory_gib": "Memory (GiB)"}
_TIME_UNITS = {"Days": 86400, "Hours": 3600, "Minutes": 60, "Seconds": 1}
_DURATIONS = {0: "0", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 86400: "1 d", 2592000: "30 d"}


def report(summary: Summary) -> list[Section]:
    records = summary.details["pod_lists"]
    charts = _Charts(records[:MAX_CHARTED_LISTS], summary.chart_data)
    return [
        *(chart for name in _RESOURCES for chart in charts.demand(name)),
        *charts.mix("gpu_shares", "GPUs per pod", ""),
        *charts.mix("gpu_models", "GPU models asked for", "A pod counts for each model that it allows."),
        *charts.durations("waiting", "Waiting time", "From creation to scheduling."),
        *charts.durations("running", "Running time", "Until deletion, for pods that began and ended."),
        *_tables(summary),
    ]


class _Charts:
    """Each method yields one chart, or none if no list has the data for it."""

    def __init__(self, records: list[Json], points: Mapping[str, Json]) -> None:
        import altair

        self.alt, self.records = altair, records
        self.points = {record["name"]: points[record["name"]] for record in records}
        legend = altair.Legend(
            orient="bottom", columns=2, labelLimit=190, columnPadding=24, symbolType="square"
        )
        scale = altair.Scale(domain=list(self.points))
        self.colour = altair.Color("list:N", title=None, scale=scale, legend=legend)

    def _chart(self, values: list[Json]) -> Any:
        return self.alt.Chart(self.alt.Data(values=values))

    def demand(self, resource: str) -> Iterator[Chart]:
        series = {name: p["demand"] for name, p in self.points.items() if resource in (p["demand"] or {})}
        if not series:
            return
        span = max(demand["seconds"][-1] - demand["seconds"][0] for demand in series.values())
        unit = next((unit for unit, seconds in _TIME_UNITS.items() if span >= 3 * seconds), "Seconds")
        values = [
            {"list": name, "time": (seconds - demand["seconds"][0]) / _TIME_UNITS[unit], "amount": amount}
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
        y = self.alt.Y("amount:Q", title=_RESOURCES[resource])
        if is_dwarfed:
            y = y.scale(type="symlog").axis(values=[0, *(10**power for power in range(1, 10))])
        x = self.alt.X("time:Q", title=f"{unit} since the first event", scale=self.alt.Scale(nice=False))
        lines = self._chart(values).mark_line(interpolate="step-after", strokeWidth=1.5)
        limits = self._chart([{"text": f"capacity of {n}", "amount": a} for n, a in capacities.items()])
        chart = self.alt.layer(
            lines.encode(x=x, y=y, color=self.colour),
            limits.mark_rule(strokeDash=[5, 4], color="#44506a").encode(y=y),
            limits.mark_text(align="left", x=4, dy=-7, color="#44506a").encode(y=y, text="text:N"),
        )
        note = "The most requested at once, waiting pods included." + " Logarithmic scale." * is_dwarfed
        yield Chart(f"{_RESOURCES[resource]} requested over time", chart, note, wide=resource == "gpus")

    def mix(self, key: str, title: str, note: str) -> Iterator[Chart]:
        classes = dict.fromkeys(name for points in self.points.values() for name in points[key])
        values = [
            {"list": name, "class": kind, "pods": points[key][kind]}
            for kind in classes
            for name, points in self.points.items()
            if points[key].get(kind)
        ]
        if values:
            bars = self._chart(values).mark_bar()
            y = self.alt.Y("class:N", sort=None, title=None)
            x = self.alt.X("pods:Q", title="Pods").axis(tickCount=5)
            yield Chart(title, bars.encode(x=x, y=y, yOffset="list:N", color=self.colour), note)

    def durations(self, key: str, title: str, note: str) -> Iterator[Chart]:
        values = [
            {"list": name, "seconds": seconds, "share": percent / 100}
            for name, points in self.points.items()
            for percent, seconds in enumerate(points[key])
        ]
        if values:
            names = "".join(f"datum.value == {at} ? '{text}' : " for at, text in _DURATIONS.items()) + "''"
            axis = self.alt.Axis(values=list(_DURATIONS), labelExpr=names)
            x = self.alt.X(
                "seconds:Q", title=None, scale=self.alt.Scale(type="symlog", nice=False), axis=axis
            )
            y = self.alt.Y("share:Q", title="Pods at or below", axis=self.alt.Axis(format="%"))
            lines = self._chart(values).mark_line(strokeWidth=1.5)
            yield Chart(title, lines.encode(x=x, y=y, order="share:Q", color=self.colour), note)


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
    if any(record["set_aside"] or record["rows_copied"] for record in pod_lists):
        shaping = {
            name: value for name, value in summary.details["shaping"].items() if value not in (None, [])
        }
        rows = [[n, ", ".join(v) if isinstance(v, list) else str(v)] for n, v in shaping.items()]
        yield Table("Shaping", ["Option", "Value"], rows, "The same lists and options give the same pods.")


def _request_rows(record: Json, points: Json) -> Iterator[list[Any]]:
    for resource, total in record["requested"].items():
        peak = max(points["demand"][resource]) if points["demand"] else None
        capacity = record.get("capacity", {}).get(resource)
        share = f"{format_value(round(100 * total / capacity, 1))} %" if capacity else None
        yield [record["name"], _RESOURCES[resource], total, peak, capacity, share]
