"""The report's charts and tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tailrace.sdk import Chart, Summary, Table
from tailrace.sdk.contract import Json, Section, label
from tailrace.traces.service_map import MAX_SERVICES, lay_out

_LABEL_WIDTH = 260
_LISTED_OPERATIONS = 12
# The reader's font may be wider than the one that the labels were measured in.
_PADDING = {"left": 28, "right": 16, "top": 5, "bottom": 5}


def report(summary: Summary) -> list[Section]:
    data = summary.chart_data
    return [
        _service_map(data["service_spans"], data["service_calls"]),
        _latencies(data["operations"], data["store"]),
        _structures(data["structures"], data["store"]),
        _fates(summary),
        *_tables(summary),
    ]


def _chart(values: list[Json], **properties: Any) -> Any:
    import altair as alt

    return alt.Chart(alt.Data(values=values), **properties)


def _service_map(spans: dict[str, int], calls: list[tuple[str, str, int]]) -> Chart:
    import altair as alt

    services, curves, rows = lay_out(spans, calls)
    columns = max(service["x"] for service in services)
    x = alt.X("x:Q", axis=None, scale=alt.Scale(domain=[-0.4, columns + 0.4], nice=False))
    y = alt.Y("y:Q", axis=None, scale=alt.Scale(domain=[1, 0], nice=False))
    width = alt.StrokeWidth("calls:Q", legend=None, scale=alt.Scale(type="sqrt", range=[0.5, 7]))
    size = alt.Size("spans:Q", legend=None, scale=alt.Scale(range=[60, 600]))
    lines = _chart(curves).mark_line(interpolate="basis", color="#8fa6cc", opacity=0.65)
    chart = alt.layer(
        lines.encode(x=x, y=y, detail="edge:N", order="step:Q", strokeWidth=width),
        _chart(services).mark_circle(opacity=1).encode(x=x, y=y, size=size),
        _chart(services)
        .mark_text(dy=-20, fontSize=12, limit=150, color="#1c2536")
        .encode(x=x, y=y, text="name:N"),
        height=max(200, 62 * rows),
    )
    note = "Calls go from left to right. Circles grow with spans, and lines with calls."
    if len(spans) > MAX_SERVICES:
        note += f" The {MAX_SERVICES} busiest of {len(spans):,} services."
    return Chart("Service map", chart, note, wide=True)


def _latencies(operations: list[Json], store: str) -> Chart:
    import altair as alt

    values = [
        {"name": f"{row['service']}/{row['operation']}", "figure": figure, "latency": row[f"{key}_latency"]}
        for row in operations
        for figure, key in (("longest", "max"), ("99th percentile", "p99"), ("median", "p50"))
    ]
    ticks = [0, *(digit * 10**power for power in range(9) for digit in (1, 3))]
    x = alt.X("latency:Q", title="Milliseconds").scale(type="symlog", nice=False, zero=False, padding=12)
    y = alt.Y("name:N", sort=None, title=None).axis(labelLimit=_LABEL_WIDTH, grid=True)
    base = _chart(values).encode(x=x.axis(values=ticks), y=y)
    colour = alt.Color("figure:N", sort=None, title=None).legend(orient="bottom", columnPadding=28)
    chart = alt.layer(
        base.mark_line(color="#b9c4d9").encode(detail="name:N"),
        base.mark_circle(size=70, opacity=1).encode(
            color=colour.scale(range=["#8a93a6", "#e08a1e", "#2f6fd0"])
        ),
        height=max(80, 20 * len(operations)),
        padding=_PADDING,
    )
    return Chart(
        "Latency by operation", chart, f"The slowest operations in {store}. Logarithmic scale.", wide=True
    )


def _bars(values: list[tuple[str, int]], title: str) -> Any:
    import altair as alt

    base = _chart([{"name": name, "count": count} for name, count in values]).encode(
        x=alt.X("count:Q", title=title).axis(tickCount=4, tickMinStep=1),
        y=alt.Y("name:N", sort=None, title=None).axis(labelLimit=190),
    )
    numbers = base.mark_text(align="left", dx=3, color="#44506a").encode(text=alt.Text("count:Q", format=","))
    return alt.layer(base.mark_bar(), numbers, padding=_PADDING)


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
