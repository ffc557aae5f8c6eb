"""What a run found: its row count, its figures, and the pieces of its report."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tailrace.sdk.doubts import Doubt
from tailrace.sdk.resources import format_size


@dataclass(frozen=True)
class Summary:
    """Everything but `chart_data` goes into the manifest, so all of it must be JSON and stay small.

    `figures` are the few headline numbers, most telling first, with snake_case names: the UI draws
    them over time. `unit` says what a row is, in the plural.
    """

    unit: str
    rows_in: int
    rows_out: int
    set_aside: Mapping[str, int] = field(default_factory=dict)
    figures: Mapping[str, int | float] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    chart_data: Mapping[str, Any] = field(default_factory=dict)
    doubts: Sequence[Doubt] = ()
    #: The reasons in `set_aside` that are no loss, such as a filter that the user set, or repeats.
    on_purpose: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.rows_in != self.rows_out + sum(self.set_aside.values()):
            raise AssertionError(
                f"{self.rows_in} {self.unit} in, but {self.rows_out} out and {dict(self.set_aside)} set aside"
            )

    def headline(self) -> str:
        aside = ", ".join(
            # Only a reason such as `null_documents` names what is counted. `mixed_labels` does not.
            counted(count, label(reason)) if reason.endswith(self.unit) else f"{count:,} {label(reason)}"
            for reason, count in self.set_aside.items()
            if count
        )
        line = f"{counted(self.rows_in, self.unit)} in, {self.rows_out:,} out"
        return f"{line}; set aside: {aside}" if aside else line


@dataclass(frozen=True)
class Table:
    """A table in a report or a page. Cells are shown as text."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""


@dataclass(frozen=True)
class Chart:
    """A chart in a report: a Vega-Lite specification as a dict, or an Altair chart.

    Its data must be inline. `wide` gives it the page's width, and not half of it.
    """

    title: str
    chart: Any
    note: str = ""
    wide: bool = False


Section = Table | Chart

_ACRONYMS = {word.lower(): word for word in ("BAM", "CPU", "CPUs", "CSV", "GiB", "GPU", "GPUs", "QoS")}


def label(name: str) -> str:
    return " ".join(_ACRONYMS.get(word, word) for word in name.split("_"))


def heading(name: str) -> str:
    text = label(name)
    return text[:1].upper() + text[1:]


def format_value(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def format_figure(name: str, value: Any) -> str:
    """A figure with the unit that its name ends in: `1.0 GiB` for `input_bytes`, `25 %` for `empty_share`."""
    unit = _UNIT.search(name)
    if not unit or isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        return format_value(value)
    return ("-" if value < 0 else "") + _FORMATS[unit[1]](abs(value))


def figure_heading(name: str) -> str:
    """The heading to put beside `format_figure`, which already shows the unit: `Input` for `input_bytes`."""
    return heading(_UNIT.sub("", name) or name)


def listed(names: Sequence[str], most: int = 10) -> str:
    """`a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(number: int | float, plural_unit: str) -> str:
    """`1,200 documents`, but `1 document`. In a phrase, the first regular plural changes."""
    singular = _PLURAL.sub(lambda ending: "y" if ending[1] else "", plural_unit, count=1)
    return f"{format_value(number)} {singular if number == 1 else plural_unit}".rstrip()


def format_duration(seconds: float) -> str:
    """`12.3 ms` or `12.3 s`, and from a minute on the two largest units, such as `2h 05m`."""
    if 0 < seconds < 0.9995:
        return f"{format_value(float(f'{1000 * seconds:.3g}'))} ms"
    if seconds < 59.95:
        return f"{seconds:.3g} s"
    if round(seconds) < 3600:
        return "{}m {:02}s".format(*divmod(round(seconds), 60))
    if round(seconds / 60) < 24 * 60:
        return "{}h {:02}m".format(*divmod(round(seconds / 60), 60))
    return "{:,}d {:02}h".format(*divmod(round(seconds / 3600), 24))


def _percentage(percent: float) -> str:
    # Nearly all must not look like all.
    return "99.99 %" if 99.99 < percent < 100 else f"{format_value(percent)} %"


_FORMATS: dict[str, Callable[[float], str]] = {
    "bytes": format_size,
    "bytes_per_second": lambda rate: f"{format_size(rate)}/s",
    "seconds": format_duration,
    "ms": lambda milliseconds: format_duration(milliseconds / 1000) if milliseconds else "0 ms",
    "percent": _percentage,
    "share": lambda share: _percentage(100 * share),
}
_UNIT = re.compile(rf"(?:^|_)({'|'.join(_FORMATS)})$")
_PLURAL = re.compile(r"(?:(ies)|(?:(?<=ss|sh)|(?<=[^a]ch)|(?<=x))es|(?<=[^\Wsui])s)\b")
