"""Turns a chart into the JSON that the browser draws, or into a table where it cannot be drawn."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any

from tailrace.sdk.contract import Json
from tailrace.sdk.errors import TailraceError, printable, shown
from tailrace.sdk.summary import Chart

_VIEWS = {"mark", "layer", "facet", "repeat", "concat", "hconcat", "vconcat"}
#: As many series as colours can tell apart.
_SERIES_PER_CHART = 8


def in_groups(series: Sequence[Json], draw: Callable[[Sequence[Json]], Iterable[Chart]]) -> Iterator[Chart]:
    """Charts of all the series, a few at a time. If there are several groups, each title names its own."""
    for start in range(0, len(series), _SERIES_PER_CHART):
        group = series[start : start + _SERIES_PER_CHART]
        names = " to ".join(dict.fromkeys([group[0]["name"], group[-1]["name"]]))
        for chart in draw(group):
            yield replace(chart, title=f"{chart.title}: {names}") if len(group) < len(series) else chart


def specification(section: Chart) -> Json:
    """The chart as Vega-Lite, in values that JSON can hold."""
    chart = section.chart
    spec = _as_json(chart if isinstance(chart, Mapping) else chart.to_dict(validate=False))
    if not _VIEWS & spec.keys():
        raise TailraceError("it is not a Vega-Lite specification, since it has no `mark` and no `layer`.")
    for data in _data_sources(spec):
        if not str(data.get("url", "data:")).startswith("data:"):
            raise TailraceError(
                f"it loads {shown(data['url'])}, and a report works offline. Put the rows in `data.values`."
            )
    return spec


def _data_sources(view: Json) -> Iterator[Json]:
    if isinstance(view.get("data"), dict):
        yield view["data"]
    for key in ("layer", "concat", "hconcat", "vconcat"):
        for part in view.get(key, ()):
            yield from _data_sources(part)
    if "spec" in view:
        yield from _data_sources(view["spec"])


def _as_json(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isprintable() else printable(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {_as_json(str(key)): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_json(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return _as_json(value.tolist())
    if isinstance(value, numbers.Real | Decimal):
        return _as_json(float(value))
    if isinstance(value, date):
        return value.isoformat()
    raise TailraceError(f"it holds a value of type {type(value).__name__}, which JSON cannot.")
