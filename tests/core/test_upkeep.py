"""What upkeep starts, and what people are told of data that has not come."""

from datetime import timedelta

import pytest

import tailrace
from tailrace.config.workspace import Workspace
from tailrace.plan.gaps import find_gaps
from tailrace.runner.upkeep import check_silence, queue_late_partitions
from tailrace.store.pending_runs import edit_pending
from tests import lines
from tests.core.conftest import DAY


def ago(lab, days):
    return (Workspace(lab.home).today() - timedelta(days=days)).isoformat()


def late(lab):
    workspace = Workspace(lab.home)
    edit_pending(workspace, "lines", list.clear)
    return queue_late_partitions(workspace, workspace.feed("lines"))


def test_a_first_look_takes_only_recent_days_that_are_missing_or_stale(lab):
    for days in range(5):
        lab.land(ago(lab, days), a="x\n")
    lab.run(ago(lab, 1))
    lab.run(ago(lab, 2))
    lab.land(ago(lab, 2), b="late\n")

    assert late(lab) == [ago(lab, 3), ago(lab, 2)]


def test_any_day_whose_files_arrive_or_change_is_taken_once_however_old(lab):
    lab.run()
    lab.land("2019-01-01", a="there before the first look\n")
    assert late(lab) == []

    lab.land(c="late\n")
    lab.land("2020-02-02", a="x\n")

    assert late(lab) == ["2020-02-02", DAY]
    assert late(lab) == []


def test_new_logic_or_options_wait_for_a_backfill(lab):
    lab.land(ago(lab, 1), a="x\n")
    lab.run(ago(lab, 1))
    late(lab)

    lab.configure("lines: {keep_blank: yes}")
    assert late(lab) == []
    lines.install(lab.home, source=lines.LINES.replace("version=1", "version=2"))
    lab.land(ago(lab, 1), a="x\n")  # Only its time changes.
    assert late(lab) == [] and lab.states()[ago(lab, 1)] == "stale"


def test_new_logic_that_reads_more_files_waits_for_a_backfill_too(lab):
    lab.configure("lines: {accept: unread-files}")
    (lab.land(ago(lab, 1), a="x\n" * 100) / "b.md").write_text("x\n")
    lab.run(ago(lab, 1))
    newer = lines.LINES.replace("version=1", "version=2").replace('(".txt")', '((".txt", ".md"))')
    lines.install(lab.home, source=newer)

    assert late(lab) == [] and lab.detail(ago(lab, 1)) == "the pipeline's logic changed"


def test_a_held_day_stays_held_under_new_logic_until_a_backfill(lab):
    lab.configure("checks: {lines: [{figure: lines, max: 1}]}")
    lab.land(day := ago(lab, 1), a="x\n")
    lab.run(day)
    lab.land(day, b="y\n")
    with pytest.raises(tailrace.TailraceError, match="is held"):
        lab.run(day)
    lines.install(lab.home, source=lines.LINES.replace("version=1", "version=2"))

    assert late(lab) == [] and lab.states()[day] == "held"
    assert "above the maximum of 1. A backfill makes it again" in lab.detail(day)
    assert [d["state"] for d in tailrace.backfill("lines", day, day, dry_run=True, home=lab.home)] == ["held"]


@pytest.mark.parametrize(
    ("days_ago", "is_overdue"),
    [
        ([3, 2, 1], False),
        ([4, 3, 2], False),  # Yesterday's files may be late.
        ([5, 4, 3], True),
        ([12, 11, 8, 7, 6, 5, 4], False),  # It pauses at weekends.
        ([9, 8], False),  # It never had a rhythm.
        ([402, 401, 400], False),  # An archive.
    ],
)
def test_a_feed_is_overdue_when_it_is_silent_for_longer_than_its_rhythm(lab, days_ago, is_overdue):
    (lab.home / "landing" / "lines" / DAY).rename(lab.home / "aside")
    for days in days_ago:
        lab.land(ago(lab, days), a="x\n")
    workspace = Workspace(lab.home)

    assert find_gaps(workspace, workspace.feed("lines")).is_overdue == is_overdue


def test_each_silence_alerts_once(lab):
    lab.configure("max_days_without_data: {lines: 1, pods: 9}")
    workspace, alerts = Workspace(lab.home), []
    for days in (5, 5, 3, 3, 2):
        lab.land(ago(lab, days), a="x\n")
        check_silence(workspace, workspace.feed("lines"), alerts.append)

    assert [alert.split(",")[0] for alert in alerts] == [f"no data since {ago(lab, days)}" for days in (5, 3)]
    assert check_silence(workspace, workspace.feed("pods"), alerts.append) == "it has never had data."


def test_status_names_the_days_that_never_came_and_check_fails_for_what_needs_a_person(lab, tailrace):
    lab.run()
    lab.land("2026-01-09", a="x\ny\n")
    lab.run("2026-01-09")

    said = tailrace("status", "--check", "--home", lab.home).stderr
    assert "no data came for 2026-01-06 to 2026-01-08" in said and "no data since 2026-01-09" in said

    lab.land(c="late\n")
    said = tailrace("status", "--check", "--home", lab.home, status=1).stderr
    assert f"lines {DAY} is stale: c.txt is new" in said


def test_a_feed_whose_input_cannot_be_opened_hides_no_other(lab):
    lab.run()
    lab.configure('feeds: {other: {pipeline: lines, input: "s3://key:secret@bucket/{date}"}}')

    (problem,) = tailrace.problems(home=lab.home)

    assert problem.startswith("other: ") and "secret" not in problem
    assert [status["partition"] for status in tailrace.status(home=lab.home)] == [DAY]
