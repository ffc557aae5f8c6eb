"""The calendar and the charts, for each kind of period."""

import pytest

import tailrace
from tailrace.airflow.ui.calendars import View, read_calendar
from tailrace.airflow.ui.trends import table_of
from tailrace.config.workspace import Workspace
from tests import lines

SETTINGS = """
timezone: Europe/Berlin
feeds:
  hour: {pipeline: lines, period: hour}
  day: {pipeline: lines}
  week: {pipeline: lines, period: week}
  month: {pipeline: lines, period: month}
checks:
  lines: [{figure: lines, min: 2}, {figure: lines, max_change: 0.25, action: warn}]
"""


@pytest.fixture
def home(tmp_path):
    lines.install(tmp_path)
    (tmp_path / "tailrace.yaml").write_text(SETTINGS)
    return tmp_path


def calendar_of(home, feed, counts, view):
    for partition, count in counts.items():
        (home / "landing" / feed / partition).mkdir(parents=True)
        (home / "landing" / feed / partition / "a.txt").write_text("line\n" * count)
        tailrace.run(feed, partition, home=home)
    workspace = Workspace(home)
    return read_calendar(workspace, workspace.feed(feed), view)


def test_a_chart_has_a_gap_for_a_day_without_data_and_shows_the_checks_limit(home):
    (trend,) = calendar_of(
        home, "lines", {"2025-01-01": 3, "2025-01-02": 8, "2025-01-05": 4}, View(2025)
    ).trends

    assert [[(p.x, p.y) for p in stretch] for stretch in trend.stretches] == [
        [(0, 62.5), (25, 0)],
        [(100, 50)],
    ]
    assert [tick.value for tick in trend.ticks] == [0, 2, 4, 6, 8]
    assert [(limit.name, limit.y) for limit in trend.limits] == [("min", 75)]
    assert trend.band[1] == [(25, 53.1), (100, 14.1)]  # A quarter above the medians 3 and 5.5.


@pytest.mark.parametrize(
    ("unit", "first", "absent", "last", "cells", "place"),
    [
        (
            "hour",
            "2025-03-30T01",
            "2025-03-30T03",
            "2025-03-30T04",
            31 * 24 - 1,
            (4, 29),
        ),  # 02:00 is skipped.
        ("day", "2025-01-05", "2025-01-06", "2025-01-07", 365, (1, 1)),
        ("week", "2025-W09", "2025-W10", "2025-W11", 53, (10, 0)),
        ("month", "2025-03", "2025-04", "2025-05", 12, (4, 0)),
    ],
)
def test_each_period_has_its_cell_and_one_that_never_came_is_named(
    home, unit, first, absent, last, cells, place
):
    calendar = calendar_of(home, unit, {first: 2, last: 3}, View(2025))

    places = {cell.partition: (cell.column, cell.row) for cell in calendar.layout.cells}
    assert (len(set(places.values())), places[last], calendar.absent) == (cells, place, absent)
    assert calendar.gaps.silence().startswith(f"no data since {last}")
    assert table_of(calendar.trends) == {first: [2], last: [3]} and len(calendar.trends[0].stretches) == 2
    card = calendar_of(home, unit, {}, View(is_card=True))
    assert card.periods[-1] == card.feed.period.now() and card.layout.cells[0].column == 0


def test_a_month_is_laid_out_as_on_a_wall_and_the_newest_named_partition_comes_first(home):
    calendar = calendar_of(home, "day", {"a": 2, "c": 2, "b": 2}, View(2025, 2))

    assert [(cell.column, cell.row) for cell in calendar.layout.cells[:3]] == [(5, 0), (6, 0), (0, 1)]
    assert [status.partition for status in calendar.named] == ["b", "c", "a"]
