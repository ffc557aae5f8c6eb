"""A pipeline's days as a calendar, and its key figures over those days."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import get_args

from tailrace.core.contract.partitions import as_day
from tailrace.core.storage.locations import list_folders
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.publishing import list_current
from tailrace.core.workspace.status import PartitionStatus, State, partition_states


@dataclass(frozen=True)
class Day:
    date: date
    week: int
    status: PartitionStatus | None


@dataclass(frozen=True)
class Point:
    """`x` and `y` run from 0 to 100, from the top left."""

    partition: str
    value: float
    x: float
    y: float


@dataclass(frozen=True)
class Trend:
    figure: str
    points: Sequence[Point]
    low: float
    high: float


@dataclass(frozen=True)
class Calendar:
    days: Sequence[Day]
    dated: Sequence[PartitionStatus]
    named: Sequence[PartitionStatus]  #: The partitions that are not days.
    years: Sequence[int]  #: Those with data, also outside the days shown.

    @property
    def counts(self) -> dict[State, int]:
        tally = Counter(status.state for status in self.dated)
        return {state: tally[state] for state in get_args(State)}

    @property
    def months(self) -> list[Day]:
        """The days above whose weeks a month's name fits."""
        firsts = [day for day in self.days if day.date.day == 1 or day is self.days[0]]
        ends = [*(day.week for day in firsts[1:]), self.days[-1].week + 1]
        return [day for day, end in zip(firsts, ends, strict=True) if end - day.week >= 2]

    @property
    def trends(self) -> list[Trend]:
        """Each figure of the latest dataset, over the days that have it."""
        figures = {status.partition: status.manifest.figures for status in self.dated if status.manifest}
        series = (
            (name, {day: its[name] for day, its in figures.items() if math.isfinite(its.get(name, math.nan))})
            for name in (figures[max(figures)] if figures else ())
        )
        return [_trend(name, values) for name, values in series if values]


def last_weeks(today: date, weeks: int) -> tuple[date, date]:
    return today - timedelta(days=today.weekday(), weeks=weeks - 1), today


def read_calendar(workspace: Workspace, pipeline: str, first: date, last: date) -> Calendar:
    dated = partition_states(workspace, pipeline, (first, last))
    by_name = {status.partition: status for status in dated}
    dates = (first + timedelta(days=offset) for offset in range((last - first).days + 1))
    days = [Day(d, ((d - first).days + first.weekday()) // 7, by_name.get(d.isoformat())) for d in dates]
    names = [*list_folders(workspace.landing / pipeline), *list_current(workspace.published / pipeline)]
    years = sorted({day.year for day in map(as_day, names) if day})
    return Calendar(days, dated, partition_states(workspace, pipeline, undated=True), years)


def _trend(figure: str, values: dict[str, float]) -> Trend:
    ordinals = [date.fromisoformat(day).toordinal() for day in values]
    low, high = min(values.values()), max(values.values())
    top, bottom = max(high, 0), min(low, 0)  # An area is read as standing on zero.

    def scaled(value: float, start: float, end: float) -> float:
        return round(100 * (value - start) / (end - start), 1) if end != start else 100

    points = [
        Point(day, value, scaled(ordinal, ordinals[0], ordinals[-1]), scaled(value, top, bottom))
        for ordinal, (day, value) in zip(ordinals, values.items(), strict=True)
    ]
    return Trend(figure, points, low, high)
