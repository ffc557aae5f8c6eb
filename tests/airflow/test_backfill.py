from datetime import UTC, date, datetime, timedelta

import pytest

import tailrace
from tailrace.airflow.scheduling.dag_runs import DagRun
from tailrace.airflow.scheduling.names import is_catching_up
from tailrace.config.workspace import Workspace, this_user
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


def test_only_backfills_and_old_scheduled_runs_give_way():
    today = date.today()
    late = [f"backfill__{today}", f"catchup__{today}__ab", f"scheduled__{today - timedelta(days=5)}T00:00:00"]

    assert all(map(is_catching_up, late))
    assert not any(map(is_catching_up, [f"scheduled__{today}T00:00:00", "manual__2020-01-01", "upkeep__x"]))


def test_a_scheduled_runs_partition_is_in_the_workspaces_time_zone(tmp_path):
    (tmp_path / "tailrace.yaml").write_text("timezone: Asia/Tokyo")
    run = DagRun("tailrace_words", "any", "scheduled", "queued", datetime(2026, 1, 4, 15, tzinfo=UTC), {})

    assert run.partition(Workspace(tmp_path).feed("words").period) == "2026-01-05"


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
    forced = [day[2] for day in planned(home, "lines", None, "2025-01-02", force=True)]
    assert forced == [f"forced; this undoes the rollback by {this_user()}", "forced"]


def test_options_take_in_the_published_days_that_they_would_change(home):
    land(home, "lines", "2025-01-01", publish=True)
    land(home, "lines", "2025-01-02", publish=True, keep_blank=True)
    change = "options changed: keep_blank"

    assert planned(home, "lines", options={"keep_blank": "yes"}) == [("lines", "2025-01-01", change)]
    assert planned(home, "lines", reset_options=True) == [("lines", "2025-01-02", change)]
    assert planned(home, "lines", options={"threads": "1"}) == []


@pytest.mark.parametrize(
    ("feed", "span", "options", "words"),
    [
        ("lines", ("2025-1-5",), {}, "'2025-1-5' is not a date"),
        ("lines", ("2025-01-06", "2025-01-05"), {}, "is after the last"),
        ("lines", (), {"keep_blanks": "1"}, "Did you mean keep_blank"),
        ("lines", (), {"shards": "0"}, "shards is '0'"),
        ("fetched", ("1205-01-01",), {}, "over 10,000 days"),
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
