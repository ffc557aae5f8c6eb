"""Templates to responses. Every value is escaped, and the pages may load nothing but our own files."""

from __future__ import annotations

import json
import re
from calendar import month_abbr
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

import jinja2
from fastapi.responses import HTMLResponse
from markupsafe import Markup, escape

from tailrace import __version__
from tailrace.airflow.ui import ICON, MOUNT, airflow_path
from tailrace.config.workspace import Workspace
from tailrace.progress import views
from tailrace.sdk.errors import printable
from tailrace.sdk.resources import format_size
from tailrace.sdk.summary import (
    counted,
    figure_heading,
    format_duration,
    format_figure,
    format_value,
    heading,
    label,
)

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
#: The ids that the overview and its scripts use, which a feed could also be called.
_IDS_IN_USE = (
    "running",
    "offline",
    "tip",
    "message",
    "backfill",
    "feeds",
    "start",
    "confirm",
    "refusal",
    "question",
)


def render(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_environment.get_template(template).render(values), status, _HEADERS)


def page(template: str, workspace: Workspace, /, **values: Any) -> HTMLResponse:
    return render(template, timezone=workspace.settings.timezone, **values)


def _quoted(name: object) -> str:
    return quote(str(name), safe="", errors="surrogateescape")


def url(*names: object, **query: object) -> str:
    """The address of one of our pages. Each name is one step of its path."""
    given = {key: value for key, value in query.items() if value is not None}
    return _BASE + "/".join(map(_quoted, names)) + (f"?{urlencode(given)}" if given else "")


def airflow_url(*names: object) -> str:
    return airflow_path("/") + "/".join(map(_quoted, names))


@jinja2.pass_context
def _moment(context: Any, when: float | str) -> str:
    moment = datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when)
    return f"{moment.astimezone(ZoneInfo(context['timezone'])):%Y-%m-%d %H:%M:%S %Z}"


def _amount(count: float, unit: str) -> str:
    return format_size(count) if unit == "bytes" else counted(count, unit)


def _axis_mark(value: float, figure: str) -> str:
    """A round value, short enough for the margin of a chart."""
    text = format_figure(figure, value)
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if abs(value) >= size and text == format_value(value):
            return f"{value / size:g} {letter}"
    return text.replace(".0 ", " ")


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _with_code(text: str) -> Markup:
    """Help and messages put commands and names between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(_as_text(text)))))


def _field_text(value: Any) -> str:
    """An option's value as a form's field takes it."""
    if isinstance(value, dict):
        value = [f"{key}={_setting(item)}" for key, item in value.items()]
    return "\n".join(map(_setting, value)) if isinstance(value, list) else _setting(value)


def _as_text(value: Any) -> Any:
    """Control characters and bytes that are not UTF-8 are shown by their codes."""
    is_odd = isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable()
    return printable(value) if is_odd else value


_BASE = airflow_path(f"{MOUNT}/")
_environment = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [jinja2.PackageLoader(__package__), jinja2.PackageLoader("tailrace.sdk.report")]
    ),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals.update(url=url, airflow_url=airflow_url, icon=ICON, version=__version__)
_environment.filters.update(
    label=label,
    value=format_value,
    size=format_size,
    duration=format_duration,
    failure=views.failure,
    failure_details=views.failure_details,
    outlook=views.outlook,
    ended_ago=views.ended_ago,
    job_tally=views.tally,
    counted=counted,
    axis_mark=_axis_mark,
    card_id=lambda feed: f"{feed}.feed" if feed in _IDS_IN_USE else feed,
    heading=heading,
    figure_heading=figure_heading,
    figure=lambda value, name: format_figure(name, value),
    moment=_moment,
    amount=_amount,
    setting=_setting,
    field_text=_field_text,
    split_at_slash=lambda name: name.split("/", 1),
    with_code=_with_code,
    month_name=month_abbr.__getitem__,
    percent=lambda share: f"{int(100 * share + 1e-9)} %",
    sentence=lambda text: text[:1].upper() + text[1:],
)
