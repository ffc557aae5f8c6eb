"""A feed's figures over its days, laid out as charts. `x` and `y` run from 0 to 100, from the top left."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from tailrace.config.feed import Feed
from tailrace.plan.checks import DRIFT, MEDIAN_OF, limits_of
from tailrace.plan.status import PartitionStatus

_DATE_TICKS = 4


@dataclass(frozen=True)
class Point:
    partition: str
    value: float
    x: float
    y: float


@dataclass(frozen=True)
class Line:
    """A value across the chart: a mark on its axis, or a check's limit."""

    value: float
    y: float
    name: str = ""


@dataclass(frozen=True)
class Trend:
    figure: str
    stretches: Sequence[Sequence[Point]]  #: Days in a row. A day with no value leaves a gap.
    ticks: Sequence[Line]
    limits: Sequence[Line]
    band: Sequence[
        Sequence[tuple[float, float]]
    ]  #: The edges, as `x` and `y`, of what a `max_change` allows.
    dates: Sequence[tuple[date, float]]  #: The marks on the axis of time, each with its `x`.
    zero: float  #: The `y` on which the areas stand.

    @property
    def points(self) -> list[Point]:
        return [point for stretch in self.stretches for point in stretch]


def trends_of(feed: Feed, dated: Sequence[PartitionStatus]) -> list[Trend]:
    """The figures of the latest dataset, then drift, then the others that a check names."""
    published = [(status, status.manifest) for status in dated if status.manifest]
    if not published:
        return []
    figures = {
        date.fromisoformat(s.partition): _drift(s) | manifest.all_figures() for s, manifest in published
    }
    latest, span = published[-1][1], (min(figures), max(figures))
    trends = []
    for name in dict.fromkeys([*latest.figures, DRIFT, *(check.figure for check in feed.checks)]):
        if values := {
            day: its[name] for day, its in figures.items() if math.isfinite(its.get(name, math.nan))
        }:
            limits = list(_limits(feed, name))
            trends.append(_trend(name, values, limits, _band(feed, name, values), span))
    return trends


def _drift(status: PartitionStatus) -> dict[str, float]:
    found = status.review.comparison.verdict.figures if status.review.comparison else {}
    return {DRIFT: found[DRIFT]} if DRIFT in found else {}


def _limits(feed: Feed, figure: str) -> Iterator[tuple[str, float]]:
    for check in (check for check in limits_of(feed, feed.options()[0]) if check.figure == figure):
        yield from (
            (name, bound) for name, bound in (("min", check.min), ("max", check.max)) if bound is not None
        )


def _band(feed: Feed, figure: str, values: dict[date, float]) -> list[dict[date, float]]:
    """The lowest and highest value that each day may have, going by the days before it as they are now."""
    changes = [c.max_change for c in feed.checks if c.figure == figure and c.max_change is not None]
    series = list(values.values())
    medians = {
        day: statistics.median(series[max(n - MEDIAN_OF, 0) : n])
        for n, day in enumerate(values)
        if n and changes
    }
    edges = [{day: m + side * min(changes) * abs(m) for day, m in medians.items()} for side in (-1, 1)]
    return [edge for edge in edges if edge and (min(edge.values()) >= 0 or min(series) < 0)]


def _trend(
    figure: str,
    values: dict[date, float],
    limits: Sequence[tuple[str, float]],
    band: Sequence[dict[date, float]],
    span: tuple[date, date],
) -> Trend:
    shown = [0, *values.values(), *(limit for _, limit in limits)]  # An area is read as standing on zero.
    shown += [value for edge in band for value in edge.values()]
    is_whole = all(isinstance(value, int) for value in values.values())
    marks = _round_marks(min(shown), max(shown), is_bytes="bytes" in figure.split("_"), is_whole=is_whole)
    length = (span[1] - span[0]).days

    def y(value: float) -> float:
        return round(100 * (marks[-1] - value) / (marks[-1] - marks[0]), 1)

    def x(day: date) -> float:
        return round(100 * (day - span[0]).days / length, 2) if length else 50

    stretches: list[list[Point]] = []
    for day, value in values.items():
        if day == span[0] or day - timedelta(days=1) not in values:
            stretches.append([])
        stretches[-1].append(Point(str(day), value, x(day), y(value)))
    steps = _DATE_TICKS - 1
    dates = sorted({span[0] + timedelta(days=round(length * n / steps)) for n in range(_DATE_TICKS)})
    return Trend(
        figure,
        stretches,
        [Line(mark, y(mark)) for mark in marks],
        [Line(limit, y(limit), name) for name, limit in limits],
        [[(x(day), y(value)) for day, value in edge.items()] for edge in band],
        [(day, x(day)) for day in dates],
        y(0),
    )


def _round_marks(low: float, high: float, *, is_bytes: bool, is_whole: bool) -> list[float]:
    """Up to five round values that span `low` to `high`."""
    least = max((high / 4 - low / 4) or 1, 1 if is_whole else 1e-300)
    if is_bytes:
        step = 2 ** math.ceil(math.log2(least))
    else:
        power = 10 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]
