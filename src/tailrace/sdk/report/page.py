"""`report.html`: one offline file with a run's warnings, figures, charts and tables."""

from __future__ import annotations

import base64
import hashlib
import numbers
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from tailrace import __version__
from tailrace.sdk.contract import Json, Pipeline
from tailrace.sdk.errors import TailraceError, explain, printable, shown
from tailrace.sdk.report import charts
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.summary import (
    Chart,
    Section,
    Summary,
    Table,
    counted,
    figure_heading,
    format_figure,
    format_value,
    heading,
    label,
)

REPORT = "report.html"
#: A browser takes seconds to lay out more rows than this.
MAX_TABLE_ROWS = 10_000

_TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class _Card:
    """A table as text, or a chart with the specification to draw."""

    section: Section
    spec: Json | None = None
    #: For each cell, its text, and its number if it has one.
    cells: Sequence[Sequence[tuple[str, int | float | None]]] = ()


def write_report(
    target: Location,
    pipeline: Pipeline[Any],
    summary: Summary,
    partition: str = "",
    more: Sequence[Section] = (),
) -> list[str]:
    """Write the report, leaving out whatever cannot be drawn. Returns a warning for each such part."""
    problems: list[str] = []
    sections: list[Section] = []
    with _tolerating(problems, f"The report lacks charts or tables, since {pipeline.name}'s `report` failed"):
        sections.extend(pipeline.report(summary))
    if any(summary.set_aside.values()):
        rows = [(label(reason), count) for reason, count in summary.set_aside.items() if count]
        sections.append(Table(f"{heading(summary.unit)} set aside", ["Reason", "Count"], rows))
    results, about_run = _cards(sections, problems), _cards(more, problems)

    library, compressed = b"", b""
    if any(card.spec for card in (*results, *about_run)):
        from tailrace.sdk.report.vega import chart_library

        with _tolerating(problems, "The report's charts cannot be drawn. Install Tailrace again"):
            library, compressed = chart_library()

    script = (_TEMPLATES / "report.js").read_bytes()
    page = report_template().render(
        pipeline=pipeline,
        partition=partition,
        summary=summary,
        warnings=[*summary.warnings, *problems],
        results=sorted(results, key=lambda card: card.spec is None),
        about_run=about_run,
        style=(_TEMPLATES / "report.css").read_text("utf-8"),
        script=script.decode(),
        library=_base64(compressed),
        # The page's policy lets only these scripts run.
        hashes=[_base64(hashlib.sha256(code).digest()) for code in (script, library) if code],
        version=__version__,
    )
    write_bytes(target, page.encode(errors="backslashreplace"))
    return problems


def timeline(stages: Sequence[Mapping[str, Any]]) -> list[Section]:
    """The stages of a manifest, as a chart and a table."""
    ran = [stage for stage in stages if stage["shards"]]
    if not ran:
        return []
    spans = [{"Stage": s["name"], "Start": s["start_seconds"], "End": s["end_seconds"]} for s in ran]
    times = [{"field": end, "title": f"{end} (s)", "format": ",.2f"} for end in ("Start", "End")]
    chart = {
        "data": {"values": spans},
        "height": 28 * len(ran),
        "mark": {"type": "bar", "cornerRadius": 2},
        "encoding": {
            "x": {"field": "Start", "type": "quantitative", "title": "Seconds since the first shard began"},
            "x2": {"field": "End"},
            "y": {"field": "Stage", "type": "nominal", "sort": None, "title": None},
            "tooltip": [{"field": "Stage"}, *({**time, "type": "quantitative"} for time in times)],
        },
    }
    rows = [
        (
            stage["name"],
            stage["shards"],
            format_figure("seconds", stage["seconds"]),
            _amount(stage["done"], stage["unit"]),
            _amount(round(stage["per_second"]), stage["unit"]),
        )
        for stage in ran
    ]
    columns = ["Stage", "Shards", "Time worked", "Done", "Per second"]
    return [Chart("Stage timeline", chart, wide=True), Table("Throughput", columns, rows)]


def _amount(count: float, unit: str) -> str:
    if not (count or unit):
        return ""
    return format_figure(unit, count) if unit == "bytes" else counted(count, unit)


@contextmanager
def _tolerating(problems: list[str], consequence: str) -> Iterator[None]:
    """Turn an error into a warning. The data is whole, and must be published with or without its report."""
    try:
        yield
    except Exception as error:
        cause = explain(error) or f"{type(error).__name__}: {error}"
        frames = traceback.extract_tb(error.__traceback__)
        if foreign := [frame for frame in frames if Path(frame.filename).parent != _TEMPLATES.parent]:
            cause += f" ({foreign[0].filename}, line {foreign[0].lineno})"
        problems.append(f"{consequence}: {cause}")


def _cards(sections: Sequence[Section], problems: list[str]) -> list[_Card]:
    cards = []
    for section in sections:
        title = section.title if isinstance(section, Section) else section
        with _tolerating(problems, f"The report lacks {shown(title)}"):
            if isinstance(section, Chart):
                cards.append(_Card(section, spec=charts.specification(section)))
            elif isinstance(section, Table):
                cards.append(_table_card(section))
            else:
                raise TailraceError("it is neither a Chart nor a Table.")
    return cards


def _table_card(table: Table) -> _Card:
    columns, rows, note = list(map(str, table.columns)), list(table.rows), table.note
    if len(rows) > MAX_TABLE_ROWS:
        note = f"The first {MAX_TABLE_ROWS:,} of {len(rows):,} rows. {note}"
    cells = []
    for number, row in enumerate(rows[:MAX_TABLE_ROWS], 1):
        if len(row) != len(columns):
            widths = f"{counted(len(row), 'cells')}, and the table has {counted(len(columns), 'columns')}"
            raise TailraceError(f"its row {number} has {widths}.")
        cells.append(list(map(_cell, columns, row)))
    return _Card(replace(table, columns=columns, note=note), cells=cells)


def _cell(column: str, value: Any) -> tuple[str, int | float | None]:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return format_value(value), None
    number = int(value) if isinstance(value, numbers.Integral) else float(value)
    return format_figure(column, number), number


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _as_text(value: Any) -> Any:
    """Control characters and bytes that are not UTF-8 are shown by their codes."""
    is_odd = isinstance(value, str) and not hasattr(value, "__html__") and not value.isprintable()
    return printable(value) if is_odd else value


@cache
def report_template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(counted=counted, figure_heading=figure_heading, format_figure=format_figure)
    # Vega-Lite lists a tooltip's fields in the order of a row's keys.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(REPORT)
