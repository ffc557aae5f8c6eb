"""Whatever is typed into the settings gives feeds that work, or a message."""

import random
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tailrace import TailraceError
from tailrace.config.periods import Period
from tailrace.config.workspace import Workspace

SETTINGS = """\
timezone: UTC
keep_replaced_days: 7
upkeep_days: 3
one_task_below: 32M
executor_config: {news: {image: a}}
feeds:
  news: {pipeline: words, input: "crawl/{date}/*", keep_days: 400, options: {accept: [unread-files]}}
  spans: {pipeline: traces, period: hour, input: "otel/{date:%Y/%m/%d/%H}/*", require_success: no}
  monthly: {pipeline: words, after: news, period: month}
  recent: {pipeline: words, after: [news], window: 7}
checks:
  news: [{figure: documents, max_change: 0.5, against: weekday}, {table: words, figure: count, min: 1}]
"""
ODD = [
    "",
    "0",
    "-1",
    "1e999",
    "nan",
    "9" * 5000,
    "[]",
    "[[a]]",
    "{}",
    "{a: b}",
    "~",
    "é",
    "٣",
    "²",
    '"{"',
    "recent",
]


def test_an_odd_value_gives_feeds_or_one_of_our_errors(tmp_path):
    rng, values, outcomes = random.Random(0), list(re.finditer(r'"[^"]*"|[\w.-]+', SETTINGS)), set()
    for _ in range(200):
        value = rng.choice(values)
        text = SETTINGS[: value.start()] + rng.choice(ODD) + SETTINGS[value.end() :]
        (tmp_path / "tailrace.yaml").write_text(text)
        try:
            outcomes.add("problems" if Workspace(tmp_path).feeds.problems else "usable")
        except TailraceError:
            outcomes.add("refused")

    assert outcomes == {"usable", "problems", "refused"}


@pytest.mark.parametrize("unit", ["hour", "day", "week", "month"])
def test_every_instant_lies_in_the_period_that_is_named_for_it(unit):
    rng = random.Random(0)
    for zone in ("UTC", "Europe/Zurich", "America/Sao_Paulo", "Australia/Lord_Howe"):
        period = Period(unit, ZoneInfo(zone))
        for _ in range(50):
            instant = datetime(2015, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(10**7))
            name = period.at(instant)
            start, end = period.bounds(name)

            assert period.has(name) and start.timestamp() <= instant.timestamp() < end.timestamp()
            assert list(period.between(period.back(name), name)) == [period.back(name), name]
