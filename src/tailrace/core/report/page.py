"""`report.html`: one offline file, with no scripts, that shows a run's figures and charts."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from tailrace import __version__
from tailrace.core.contract.pipeline import Pipeline
from tailrace.core.contract.summary import Chart, Section, Summary, Table, format_value, heading, label
from tailrace.core.errors import printable
from tailrace.core.storage.atomic import write_bytes
from tailrace.core.storage.locations import Location

REPORT = "report.html"

_INK, _GRID = "#44506a", "#e6e9f0"
_THEME = {
    "font": "Helvetica, Arial, sans-serif",
    # Room for labels in a browser whose font is wider than the one that they were measured in.
    "padding": {"left": 16, "right": 5, "top": 5, "bottom": 5},
    "view": {"stroke": None},
    "mark": {"color": "#2f6fd0"},
    "axis": {"labelColor": _INK, "titleColor": _INK, "gridColor": _GRID, "domainColor": _GRID},
    "legend": {"labelColor": _INK, "titleColor": _INK},
}


def write_report(
    target: Location,
    pipeline: Pipeline[Any],
    summary: Summary,
    partition: str = "",
    more: Sequence[Section] = (),
) -> None:
    sections = [*pipeline.report(summary), *more]
    if any(summary.set_aside.values()):
        rows = [(label(reason), count) for reason, count in summary.set_aside.items() if count]
        sections.append(Table(f"{summary.unit.capitalize()} set aside", ["Reason", "Count"], rows))
    page = _template().render(
        pipeline=pipeline,
        partition=partition,
        summary=summary,
        charts=[(section, _as_image(section)) for section in sections if isinstance(section, Chart)],
        tables=[section for section in sections if isinstance(section, Table)],
        version=__version__,
    )
    write_bytes(target, page.encode(errors="backslashreplace"))


def timeline(stages: Sequence[Mapping[str, Any]]) -> list[Section]:
    """The stages of a manifest, as a chart and a table."""
    import altair as alt

    ran = [stage for stage in stages if stage["shards"]]
    if not ran:
        return []
    spans = [{key: stage[key] for key in ("name", "start_seconds", "end_seconds")} for stage in ran]
    bars = alt.Chart(alt.Data(values=spans), height=28 * len(ran)).mark_bar(cornerRadius=2)
    chart = bars.encode(
        x=alt.X("start_seconds:Q", title="Seconds since the first shard began"),
        x2="end_seconds:Q",
        y=alt.Y("name:N", sort=None, title=None),
    )
    rows = [(s["name"], s["shards"], s["seconds"], s["done"], s["unit"], round(s["per_second"])) for s in ran]
    columns = ["Stage", "Shards", "Seconds of work", "Done", "Unit", "Per second"]
    return [Chart("Stage timeline", chart), Table("Throughput", columns, rows)]


def _as_image(section: Chart) -> str:
    import vl_convert

    spec = (
        dict(section.chart) if isinstance(section.chart, Mapping) else section.chart.to_dict(validate=False)
    )
    spec["config"] = {**spec.get("config", {}), **_THEME}
    if "mark" in spec or "layer" in spec:
        spec["width"] = 900 if section.wide else 420
        spec["autosize"] = {"type": "fit-x", "contains": "padding"}
        spec.setdefault("height", 260)
    svg = vl_convert.vegalite_to_svg(_without_controls(spec), allowed_base_urls=[])
    # As an image, nothing in a chart can run or restyle the page.
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _without_controls(value: Any) -> Any:
    """XML cannot hold control characters, which users' text may."""
    if isinstance(value, dict):
        return {key: _without_controls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_controls(item) for item in value]
    return printable(value) if isinstance(value, str) else value


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(loader=jinja2.PackageLoader("tailrace.core.report"), autoescape=True)
    environment.filters.update(heading=heading, value=format_value)
    return environment.get_template(REPORT)
