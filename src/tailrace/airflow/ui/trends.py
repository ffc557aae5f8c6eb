"""A feed's figures over its periods, laid out as charts. `x` and `y` run from 0 to 100, from the top left."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tailrace.config.feed import Feed
from tailrace.config.periods import Period
from tailrace.plan.checks import DRIFT, MEDIAN_OF, limits_of
from tailrace.plan.status import PartitionStatus
from tailrace.sdk.limits import Limit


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
    stretches: Sequence[Sequence[Point]]  #: Periods in a row. One with no value leaves a gap.
    ticks: Sequence[Line]
    limits: Sequence[Line]
    band: Sequence[
        Sequence[tuple[float, float]]
    ]  #: The edges, as `x` and `y`, of what a `max_change` allows.
    dates: Sequence[tuple[str, float]]  #: The marks on the axis of time, each with its `x`.
    zero: float  #: The `y` on which the areas stand.

    @property
    def points(self) -> list[Point]:
        return [point for stretch in self.stretches for point in stretch]


def trends_of(feed: Feed, dated: Sequence[PartitionStatus]) -> list[Trend]:
    """The figures of the latest dataset, then drift, then the others that a check names."""
    published = [(status, status.manifest) for status in dated if status.manifest]
    if not published:
        return []
    figures = {s.partition: _drift(s) | manifest.all_figures() for s, manifest in published}
    latest, span = published[-1][1], (min(figures), max(figures))
    trends = []
    for name in dict.fromkeys(
        [*latest.figures, DRIFT, *(check.figure for check in feed.checks if not check.table)]
    ):
        if values := {
            day: its[name] for day, its in figures.items() if math.isfinite(its.get(name, math.nan))
        }:
            limits = list(_limits(feed, name))
            trends.append(_trend(feed.period, name, values, limits, _band(feed, name, values), span))
    return trends


def table_of(trends: Sequence[Trend]) -> dict[str, list[float | None]]:
    """By partition, oldest first, the value in each of the charts."""
    columns = [{point.partition: point.value for point in trend.points} for trend in trends]
    return {name: [column.get(name) for column in columns] for name in sorted(set().union(*columns))}


def _drift(status: PartitionStatus) -> dict[str, float]:
    found = status.review.comparison.verdict.figures if status.review.comparison else {}
    return {DRIFT: found[DRIFT]} if DRIFT in found else {}


def _checks(feed: Feed, figure: str) -> list[Limit]:
    return [one for one in limits_of(feed, feed.options()[0]) if one.figure == figure and not one.table]


def _limits(feed: Feed, figure: str) -> Iterator[tuple[str, float]]:
    for check in _checks(feed, figure):
        yield from (
            (name, bound) for name, bound in (("min", check.min), ("max", check.max)) if bound is not None
        )


def _band(feed: Feed, figure: str, values: dict[str, float]) -> list[dict[str, float]]:
    """The lowest and highest value that each period may have, going by those before it as they are now."""
    changes = [(c.max_change, bool(c.against)) for c in _checks(feed, figure) if c.max_change is not None]
    if not changes:
        return []
    (change, by_weekday), medians = min(changes), {}
    earlier = defaultdict[str, list[float]](list)
    for name, value in values.items():
        alike = earlier[f"{feed.period.start(name):%u %H}" if by_weekday else ""]
        if alike:
            medians[name] = statistics.median(alike[-MEDIAN_OF:])
        alike.append(value)
    edges = [{name: m + side * change * abs(m) for name, m in medians.items()} for side in (-1, 1)]
    return [edge for edge in edges if edge and (min(edge.values()) >= 0 or min(values.values()) < 0)]


def _trend(
    period: Period,
    figure: str,
    values: dict[str, float],
    limits: Sequence[tuple[str, float]],
    band: Sequence[dict[str, float]],
    span: tuple[str, str],
) -> Trend:
    shown = [0, *values.values(), *(limit for _, limit in limits)]  # An area is read as standing on zero.
    shown += [value for edge in band for value in edge.values()]
    is_whole = all(isinstance(value, int) for value in values.values())
    marks = _round_marks(min(shown), max(shown), is_bytes="bytes" in figure.split("_"), is_whole=is_whole)
    first, length = period.start(span[0]), period.start(span[1]) - period.start(span[0])

    def y(value: float) -> float:
        return round(100 * (marks[-1] - value) / (marks[-1] - marks[0]), 1)

    def x(name: str) -> float:
        return round(100 * (period.start(name) - first) / length, 2) if length else 50

    stretches: list[list[Point]] = []
    for name, value in values.items():
        if period.back(name) not in values:
            stretches.append([])
        stretches[-1].append(Point(name, value, x(name), y(value)))
    dates = sorted({*span, period.at(first + length / 2)})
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
