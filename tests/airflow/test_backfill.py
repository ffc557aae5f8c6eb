from datetime import UTC, date, datetime, timedelta

from tailrace.core.workspace.home import Workspace
from tailrace.scheduling.backfill import longest_stretch
from tailrace.scheduling.names import is_catching_up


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
