"""What a run found: its row count, its figures, and the pieces of its report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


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

    def __post_init__(self) -> None:
        if self.rows_in != self.rows_out + sum(self.set_aside.values()):
            raise AssertionError(
                f"{self.rows_in} {self.unit} in, but {self.rows_out} out and {dict(self.set_aside)} set aside"
            )

    def headline(self) -> str:
        aside = ", ".join(f"{count:,} {label(reason)}" for reason, count in self.set_aside.items() if count)
        line = f"{self.rows_in:,} {self.unit} in, {self.rows_out:,} out"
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

    `wide` gives it the page's width (900), and not half of it (420).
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
