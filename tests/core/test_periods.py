"""Hours, days, weeks and months, and the feeds that gather them."""

import json
from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tailrace
from tailrace import TailraceError, UsageError
from tailrace.config.periods import Period
from tailrace.config.workspace import Workspace
from tailrace.runner.publish import Held
from tests import lines

ZURICH = ZoneInfo("Europe/Zurich")
ZONES = ["UTC", "Europe/Zurich", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]


@given(
    st.sampled_from(["hour", "day", "week", "month"]),
    st.sampled_from(ZONES),
    st.sampled_from([(3, 28), (4, 4), (9, 5), (10, 3), (10, 24), (12, 30)]),
    st.integers(0, 48 * 60),
)
def test_periods_cover_all_time_once(unit, zone, day, minutes):
    period = Period(unit, ZoneInfo(zone))
    instant = datetime.fromtimestamp(datetime(2026, *day, tzinfo=UTC).timestamp() + 60 * minutes, UTC)

    last = period.at(instant)
    names = list(period.between(period.back(last, 30), last))

    assert len(names) == 31 and names == sorted(names) and all(map(period.has, names))
    bounds = [[moment.timestamp() for moment in period.bounds(name)] for name in names]
    assert all(earlier[1] == later[0] for earlier, later in pairwise(bounds))
    assert bounds[-1][0] <= instant.timestamp() < bounds[-1][1]


@pytest.mark.parametrize(("day", "partitions", "hours"), [("2026-03-29", 23, 23), ("2026-10-25", 24, 25)])
def test_a_day_on_which_the_clocks_change(day, partitions, hours):
    period = Period("hour", ZURICH)

    bounds = [period.bounds(name) for name in period.between(*period.covering(day, day))]

    assert len(bounds) == partitions
    assert sum(end.timestamp() - start.timestamp() for start, end in bounds) == hours * 3600


@pytest.mark.parametrize("name", ["2026-3-1", "20260301", "2026-02-30", "2026-03-01T05", "2026-03", "x"])
def test_only_the_plain_form_is_a_day(name):
    assert not Period("day", ZURICH).has(name)


def write(lab, name, text):
    (lab.home / name).parent.mkdir(parents=True, exist_ok=True)
    (lab.home / name).write_text(text)


def run(lab, feed, partition, **arguments):
    return tailrace.run(feed, partition, home=lab.home, **arguments)


def states(lab, feed):
    return {status["partition"]: status["state"] for status in tailrace.status(feed, home=lab.home)}


def counts(result):
    return json.loads((result.path / "lines.json").read_text())


@pytest.mark.parametrize(
    ("period", "date", "path", "partition"),
    [
        ("hour", "{date:%Y/%m/%d/%H}", "2026/03/01/05", "2026-03-01T05"),
        ("week", "{date:%G-W%V}", "2026-W09", "2026-W09"),
        ("month", "{date:%b%y}", "Mar26", "2026-03"),
    ],
)
def test_a_pattern_names_any_period(lab, period, date, path, partition):
    lab.configure(f"feeds: {{news: {{pipeline: lines, period: {period}, input: 'in/{date}/*'}}}}")
    write(lab, f"in/{path}/a.txt", "x\n")

    (planned,) = tailrace.backfill("news", "2026-03-01", "2026-03-01", dry_run=True, home=lab.home)
    run(lab, "news", planned["partition"])

    assert states(lab, "news") == {partition: "published"}


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ("a: {pipeline: lines, input: 'in/{date:%F/%H}'}", "Set `period: hour`"),
        ("a: {pipeline: lines, period: month, input: 'in/{date}'}", "names one day"),
        ("a: {pipeline: lines, period: hour, after: lines}", "cannot be made from the days of lines"),
        (
            "a: {pipeline: lines, period: month, after: b}, b: {pipeline: lines, period: week}",
            "the weeks of b",
        ),
        ("a: {pipeline: lines, window: 7}", "a window needs after"),
        ("a: {pipeline: lines, after: lines, window: 0}", "from 1 to 10,000, or all"),
        ("a: {pipeline: lines, after: [lines, b]}, b: {pipeline: lines, after: a}", "cycle: a -> b -> a"),
    ],
)
def test_periods_that_do_not_fit_are_refused(lab, feeds, message):
    lab.configure(f"feeds: {{{feeds}}}")

    with pytest.raises(UsageError, match=message):
        Workspace(lab.home).feed("a")


@pytest.fixture
def publish(lab):
    """Publishes a partition of `shout`, whose files other feeds can read."""
    lines.install(lab.home, "shout", lines.SHOUT)

    def publish(partition, count=1, feed="shout"):
        write(lab, f"landing/{feed}/{partition}/a.txt", f"{partition}\n" * count)
        return run(lab, feed, partition)

    return publish


def test_a_week_is_held_while_it_lacks_a_day_and_is_stale_when_one_changes(lab, publish):
    lab.configure("feeds: {weekly: {pipeline: lines, after: shout, period: week}}")
    for day in (5, 6, 7, 9, 10, 11, 12):
        publish(f"2026-01-{day:02}")

    with pytest.raises(Held, match=r"failed, held or absent: shout/2026-01-08\. .*\[missing-sources\]"):
        run(lab, "weekly", "2026-W02")
    publish("2026-01-08")
    assert counts(run(lab, "weekly", "2026-W02")) == {f"shout/2026-01-{d:02}/a.txt": 1 for d in range(5, 12)}
    assert states(lab, "weekly") == {"2026-W02": "published", "2026-W03": "missing"}

    publish("2026-01-06", 2)
    assert states(lab, "weekly")["2026-W02"] == "stale"
    tailrace.rollback("shout", "2026-01-06", home=lab.home)
    assert states(lab, "weekly")["2026-W02"] == "published"


def test_a_month_that_has_not_ended_waits(lab, publish):
    lab.configure("feeds: {monthly: {pipeline: lines, after: shout, period: month}}")
    today = str(Workspace(lab.home).today())
    publish(today)

    with pytest.raises(TailraceError, match="was not run: it waits for shout/"):
        run(lab, "monthly", today[:7])

    assert tailrace.problems("monthly", home=lab.home) == []


def test_a_window_is_shorter_at_the_start_but_never_leaves_out_a_failed_first_day(lab, publish):
    lab.configure("feeds: {recent: {pipeline: lines, after: shout, window: 3}}")
    for day in (2, 3, 4, 5):
        publish(f"2026-01-0{day}")

    assert [len(counts(run(lab, "recent", f"2026-01-0{day}"))) for day in (2, 3, 4, 5)] == [1, 2, 3, 3]

    write(lab, "landing/shout/2026-01-01/a.txt", "late\n")
    assert list(states(lab, "recent").values()) == ["stale", "stale", "published", "published"]
    with pytest.raises(Held, match="shout/2026-01-01"):
        run(lab, "recent", "2026-01-03")


def test_a_window_of_all_takes_the_named_partitions_up_to_its_own(lab, publish):
    lab.configure("feeds: {joined: {pipeline: lines, after: shout, window: all}}")
    for name in ("run-1", "run-2", "run-3", "2026-01-01"):
        publish(name)

    assert list(counts(run(lab, "joined", "run-2"))) == ["shout/run-1/a.txt", "shout/run-2/a.txt"]


def test_two_feeds_are_joined(lab, publish):
    lab.configure("feeds: {other: {pipeline: shout}, joined: {pipeline: lines, after: [shout, other]}}")
    publish("2026-01-05")
    with pytest.raises(Held, match="other/2026-01-05"):
        run(lab, "joined", "2026-01-05")

    publish("2026-01-05", 2, "other")

    assert counts(run(lab, "joined", "2026-01-05")) == {
        "shout/2026-01-05/a.txt": 1,
        "other/2026-01-05/a.txt": 2,
    }


def test_a_pipeline_adds_up_its_own_datasets_without_their_inputs(lab):
    lab.configure("feeds: {recent: {pipeline: words, after: words, window: 2}}")
    for day, text in (("2026-01-01", "the river"), ("2026-01-02", "the mill")):
        write(lab, f"landing/words/{day}/a.txt", text)
        run(lab, "words", day)
        (lab.home / f"landing/words/{day}/a.txt").unlink()

    run(lab, "recent", "2026-01-02")

    found = tailrace.query("SELECT word, count FROM recent.words", home=lab.home)
    assert dict(found.to_numpy().tolist()) == {"the": 2, "river": 1, "mill": 1}
