from datetime import UTC, date, datetime, timedelta

import pytest

import tailrace
from tailrace.airflow.ui.trends import trends_of
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.runner import Run, new_record
from tailrace.core.workspace.status import partition_states
from tailrace.scheduling.backfill import longest_stretch
from tailrace.scheduling.backfill_progress import follow
from tailrace.scheduling.backfill_record import BackfillDay, BackfillRecord, read_backfill, recent_backfills
from tailrace.scheduling.dag_runs import DagRun
from tailrace.scheduling.names import is_catching_up
from tests import lines

SETTINGS = """
feeds:
  loud: {pipeline: shout}
  counted: {pipeline: lines, after: loud}
  fetched: {pipeline: lines, fetch: ["false"]}
checks:
  lines: [{figure: lines, min: 2}, {figure: lines, max_change: 0.25, action: warn}]
"""


@pytest.fixture
def home(tmp_path):
    lines.install(tmp_path)
    lines.install(tmp_path, "shout", lines.SHOUT)
    (tmp_path / "tailrace.yaml").write_text(SETTINGS)
    return tmp_path


def land(home, feed, partition, text="one\ntwo\n", *, publish=False, **options):
    (home / "landing" / feed / partition).mkdir(parents=True, exist_ok=True)
    (home / "landing" / feed / partition / "a.txt").write_text(text)
    if publish:
        tailrace.run(feed, partition, options=options, home=home)


def planned(home, feed, *span, **choices):
    days = tailrace.backfill(feed, *span, **choices, dry_run=True, home=home)
    return [(day["feed"], day["partition"], day["detail"]) for day in days]


def january(*days):
    return [date(2026, 1, day) for day in days]


def test_a_stretch_spans_days_that_have_a_run_but_no_others():
    assert longest_stretch(january(1, 2, 4, 7, 8), taken=january(5, 6)) == january(4, 7, 8)
    assert longest_stretch([], taken=[]) == []


def test_only_backfills_and_old_scheduled_runs_give_way():
    today = date.today()
    late = [f"backfill__{today}", f"catchup__{today}__ab", f"scheduled__{today - timedelta(days=5)}T00:00:00"]

    assert all(map(is_catching_up, late))
    assert not any(map(is_catching_up, [f"scheduled__{today}T00:00:00", "manual__2020-01-01", "upkeep__x"]))


def test_a_runs_day_is_that_of_the_workspaces_time_zone(tmp_path):
    (tmp_path / "tailrace.yaml").write_text("timezone: Asia/Tokyo")

    assert Workspace(tmp_path).day_at(datetime(2026, 1, 4, 15, tzinfo=UTC)) == date(2026, 1, 5)


def test_a_plan_leaves_what_a_person_decided_unless_it_is_forced(home):
    for text in ("one\ntwo\n", "one\ntwo\nthree\n"):
        land(home, "lines", "2025-01-01", text, publish=True)
    tailrace.rollback("lines", "2025-01-01", home=home)
    with pytest.raises(tailrace.TailraceError, match="is held"):
        land(home, "lines", "2025-01-02", "alone\n", publish=True)
    for name in ("2025-01-03", "named"):
        land(home, "lines", name)

    assert [day[1] for day in planned(home, "lines")] == ["2025-01-03", "named"]
    assert [day[1] for day in planned(home, "lines", "2025-01-01", options={"keep_blank": True})] == [
        "2025-01-02",
        "2025-01-03",
    ]
    assert [day[2] for day in planned(home, "lines", None, "2025-01-02", force=True)] == ["forced"] * 2


def test_options_take_in_the_published_days_that_they_would_change(home):
    land(home, "lines", "2025-01-01", publish=True)
    land(home, "lines", "2025-01-02", publish=True, keep_blank=True)
    change = "options change: keep_blank"

    assert planned(home, "lines", options={"keep_blank": "yes"}) == [("lines", "2025-01-01", change)]
    assert planned(home, "lines", reset_options=True) == [("lines", "2025-01-02", change)]
    assert planned(home, "lines", options={"threads": "1"}) == []


@pytest.mark.parametrize(
    ("feed", "span", "options", "words"),
    [
        ("lines", ("2025-1-5",), {}, "'2025-1-5', is not a date"),
        ("lines", ("2025-01-06", "2025-01-05"), {}, "is after the last"),
        ("lines", (), {"keep_blanks": "1"}, "Did you mean keep_blank"),
        ("lines", (), {"shards": "0"}, "shards is '0'"),
        ("fetched", ("0205-01-01",), {}, "The limit is 3,660"),
    ],
)
def test_a_mistake_is_refused_before_any_run_starts(home, feed, span, options, words):
    with pytest.raises(tailrace.UsageError, match=words):
        planned(home, feed, *span, options=options)


def test_a_plan_carries_through_a_chain_and_counts_unfetched_days(home):
    land(home, "loud", "2025-01-01", publish=True)
    land(home, "loud", "2025-01-02")

    assert planned(home, "loud") == [
        ("loud", "2025-01-02", "data has landed, but is not published"),
        ("counted", "2025-01-01", "data has landed, but is not published"),
        ("counted", "2025-01-02", "follows loud"),
    ]
    assert [day[2] for day in planned(home, "fetched", "2025-01-01", "2025-01-03")] == ["not fetched yet"] * 3


def test_a_backfill_ends_with_its_chain_and_then_keeps_its_outcome(home):
    workspace, day, active = Workspace(home), "2025-01-01", {"tailrace_loud": "first"}

    def note(feed, run_id, state):
        record = new_record(feed, day, run_id, dag_id=f"tailrace_{feed}", dag_run_id=run_id)
        Run(workspace, record).set_state(state)
        return record

    def find_runs(dag_id, states):
        found = [active[dag_id]] if dag_id in active and "running" in states else []
        return [DagRun(dag_id, run_id, "manual", "running", None, {}, False) for run_id in found]

    def states():
        return [
            day.state for day in follow(workspace, read_backfill(workspace, "b") or record, find_runs).days
        ]

    before_clearing = note("loud", "first", "failed")
    days = [BackfillDay(feed="loud", partition=day, dag_run_id="first", since=before_clearing.started)]
    days += [BackfillDay(feed="counted", partition=day, after="loud")]
    record = BackfillRecord(id="b", feed="loud", by="ada", days=days, is_submitted=True)

    assert states() == ["queued", "queued"]
    note("loud", "first", "published")
    assert states() == ["running", "queued"]
    active.clear()
    assert states() == ["done", "queued"]
    note("counted", "second", "running")
    assert states() == ["done", "running"]
    note("counted", "second", "held")
    assert states() == ["done", "held"]
    note("counted", "third", "published")
    (home / "state" / "backfills" / "damaged.json").write_text("{")
    assert states() == ["done", "held"]
    assert [(found.id, found.state) for found in recent_backfills(workspace)] == [("b", "held")]


def test_a_chart_has_a_gap_for_a_day_without_data_and_shows_the_checks_limit(home):
    for day, count in {"2025-01-01": 3, "2025-01-02": 8, "2025-01-05": 4}.items():
        land(home, "lines", day, "line\n" * count, publish=True)
    workspace = Workspace(home)

    (trend,) = trends_of(workspace.feed("lines"), partition_states(workspace, "lines"))

    assert [[(p.x, p.y) for p in stretch] for stretch in trend.stretches] == [
        [(0, 62.5), (25, 0)],
        [(100, 50)],
    ]
    assert [tick.value for tick in trend.ticks] == [0, 2, 4, 6, 8]
    assert [(limit.name, limit.y) for limit in trend.limits] == [("min", 75)]
    assert trend.band[1] == [(25, 53.1), (100, 14.1)]  # A quarter above the medians 3 and 5.5.
