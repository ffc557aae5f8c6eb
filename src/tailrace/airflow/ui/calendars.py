"""A feed's hours, days, weeks or months as a calendar."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, get_args

from tailrace.airflow.ui.caching import folder_stamp, remembered
from tailrace.airflow.ui.trends import Trend, trends_of
from tailrace.config.feed import Feed
from tailrace.config.periods import Period, Unit
from tailrace.config.workspace import Workspace
from tailrace.plan.gaps import Gaps, find_gaps, in_ranges
from tailrace.plan.sources import known_partitions
from tailrace.plan.status import PartitionStatus, State, partition_states
from tailrace.store.catalog import Catalog
from tailrace.store.partition import LEDGERS
from tailrace.store.run_records import records_folder

_CARDS_IN_VIEW = 6
#: A year with more periods than this is shown a month at a time.
_MOST_CELLS = 800
#: A survey makes thousands of quick system calls. Beside another, it waits for Python's lock after each one.
_one_survey_on_disk = threading.Lock()


class _Grid(NamedTuple):
    """Periods are laid out in lines, such as a week of days. The strings are for strftime."""

    line: str
    place: str  #: A period's number within its line.
    line_label: str
    place_label: str
    on_a_card: int  #: How many of the latest periods a card shows, at least.
    on_a_page: int


_GRIDS: dict[Unit, _Grid] = {
    "hour": _Grid("%F", "%H", "%d %b", "%H", 6 * 24 + 1, 13 * 24 + 1),
    "day": _Grid("%G%V", "%u", "%d %b", "%a", 25 * 7 + 1, 52 * 7 + 1),
    "week": _Grid("%G", "%V", "%G", "%V", 54, 3 * 52),
    "month": _Grid("%Y", "%m", "%Y", "%b", 25, 49),
}


class View(NamedTuple):
    """What was asked for. With no year, it is the latest periods."""

    year: int | None = None
    month: int | None = None
    is_card: bool = False


@dataclass(frozen=True)
class Cell:
    partition: str
    column: int
    row: int
    status: PartitionStatus | None
    is_absent: bool  #: Its data never came.


@dataclass(frozen=True)
class Layout:
    cells: Sequence[Cell]
    column_labels: dict[int, str]
    row_labels: dict[int, str]
    steps: tuple[int, int]  #: How many periods later the cell to the right is, and the one below.


@dataclass(frozen=True)
class Calendar:
    feed: Feed
    view: View
    periods: Sequence[str]
    dated: Sequence[PartitionStatus]
    named: Sequence[PartitionStatus]  #: The partitions that are not periods, newest first.
    months: Sequence[tuple[int, int]]  #: The years and months with data, also outside the view.
    gaps: Gaps

    @property
    def years(self) -> list[int]:
        return sorted({year for year, _ in self.months})

    @property
    def counts(self) -> dict[str, int]:
        tally = Counter(map(look_of, self.dated))
        counts = {look: tally[look] for look in ("published", "warnings", *get_args(State)[1:])}
        return counts | {"absent": sum(cell.is_absent for cell in self.layout.cells)}

    @property
    def absent(self) -> str:
        """The periods in view whose data never came, as ranges."""
        return in_ranges(self.feed.period, [cell.partition for cell in self.layout.cells if cell.is_absent])

    @cached_property
    def trends(self) -> list[Trend]:
        return trends_of(self.feed, self.dated)

    @cached_property
    def layout(self) -> Layout:
        period, by_name = self.feed.period, {status.partition: status for status in self.dated}
        grid, absent = _GRIDS[period.unit], set(self.gaps.absent)
        starts = [period.start(name) for name in self.periods]
        lines = [list(line) for _, line in groupby(starts, lambda start: start.strftime(grid.line))]
        places = dict(sorted({int(start.strftime(grid.place)): start for start in starts}.items()))
        first_place, length = min(places), max(places) - min(places) + 1
        place_labels = {n - first_place: f"{start:{grid.place_label}}" for n, start in [*places.items()][::2]}
        # Lines are rows, as on a wall calendar, unless that would be very tall.
        are_rows = len(lines) <= 2 * length
        cells = []
        for number, line in enumerate(lines):
            for start in line:
                name, place = period.at(start), int(start.strftime(grid.place)) - first_place
                column, row = (place, number) if are_rows else (number, place)
                cells.append(Cell(name, column, row, by_name.get(name), name in absent))
        if are_rows:
            line_labels = {number: f"{line[0]:{grid.line_label}}" for number, line in enumerate(lines)}
            return Layout(cells, place_labels, line_labels, (1, length))
        return Layout(cells, _month_labels(lines), place_labels, (length, 1))


def _month_labels(lines: Sequence[Sequence[datetime]]) -> dict[int, str]:
    """Each month's name at its first line, if it fits."""
    months = [list(its) for _, its in groupby(range(len(lines)), lambda number: lines[number][-1].month)]
    return {its[0]: f"{lines[its[0]][-1]:%b}" for its in months if its[1:]}


def look_of(status: PartitionStatus) -> str:
    """Its state, except that a published day with warnings must not look like a clean one."""
    return "warnings" if status.state == "published" and status.warnings else status.state


def recent_calendar(workspace: Workspace, feed: Feed, view: View) -> Calendar:
    """What runs and people do shows at once. A change among the input files waits for the next survey."""
    watched = [records_folder(workspace, feed.name)]
    watched += [workspace.published / name / LEDGERS for name in (feed.name, *feed.after)]
    key = ("calendar", feed.name, view, feed.period.now(), feed.digest(), *map(folder_stamp, watched))
    sharers = _CARDS_IN_VIEW if view.is_card else 1

    def read() -> Calendar:
        with _one_survey_on_disk if isinstance(workspace.published, Path) else nullcontext():
            return read_calendar(workspace, feed, view)

    return remembered(key, read, times=10 * sharers)


def read_calendar(workspace: Workspace, feed: Feed, view: View) -> Calendar:
    period = feed.period
    names = known_partitions(workspace, feed.name)
    known = set(filter(period.has, names))
    months = sorted({(start.year, start.month) for start in map(period.start, known)})
    if view.year and not view.month and 52 * period.per_week > _MOST_CELLS:
        view = view._replace(month=max((month for year, month in months if year == view.year), default=1))
    periods = _periods_in(period, view)
    dated = partition_states(workspace, feed.name, (periods[0], periods[-1]))
    # A second survey costs half as much again, so a card makes it only if it may find something.
    has_named = not view.is_card or known != names or _has_named_runs(workspace, feed)
    named = partition_states(workspace, feed.name, undated=True) if has_named else []
    gaps = find_gaps(workspace, feed, known - set(periods) | {status.partition for status in dated})
    return Calendar(feed, view, periods, dated, sorted(named, key=_last_touched, reverse=True), months, gaps)


def _periods_in(period: Period, view: View) -> list[str]:
    if view.year:
        first, last = (f"{view.year}-{view.month or month:02}" for month in (1, 12))
        return list(period.between(*period.covering(first, last)))
    grid = _GRIDS[period.unit]
    first = period.back(period.now(), (grid.on_a_card if view.is_card else grid.on_a_page) - 1)
    line = period.start(first).strftime(grid.line)
    while period.start(period.back(first)).strftime(grid.line) == line:
        first = period.back(first)
    return list(period.between(first, period.now()))


def _has_named_runs(workspace: Workspace, feed: Feed) -> bool:
    runs = Catalog(workspace).runs(feed.name, states=["waiting", "running", "failed"])
    return any(not feed.period.has(run.partition) for run in runs)


def _last_touched(status: PartitionStatus) -> float:
    """A folder that has just landed has no run yet, and is the newest."""
    if status.last_started:
        return status.last_started
    return (
        datetime.fromisoformat(status.manifest.published_at).timestamp() if status.manifest else float("inf")
    )
