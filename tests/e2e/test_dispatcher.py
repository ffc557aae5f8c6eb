"""What the dispatcher does in a real Airflow: long backfills through restarts, roll-ups, and alerts."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import pytest

import tailrace
from tailrace.config.workspace import Workspace
from tailrace.runner.publish import Held
from tailrace.runner.upkeep import queue_late_partitions
from tailrace.store import outbox
from tailrace.store.backfill_records import recent_backfills
from tailrace.store.pending_runs import read_pending
from tests import lines
from tests.e2e import long_backfill
from tests.e2e.stack import Stack, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

ROLL_UPS = """
quiet_seconds: 0
checks: {daily: [{figure: letters, max: 1000}]}
feeds:
  hourly: {pipeline: shout, period: hour}
  daily: {pipeline: join, after: hourly}
  monthly: {pipeline: lines, after: daily, period: month}
"""
JOIN = """
from tailrace.sdk import per_file

@per_file("*.txt")
def join(file, output):
    (output / file.name).write_text(file.read_text())
    return {"letters": len(file.read_text())}
"""


@pytest.fixture
def stack(tmp_path):
    stack = Stack(tmp_path / "home")
    for name, source in (("shout", lines.SHOUT), ("lines", lines.LINES), ("join", JOIN)):
        lines.install(stack.home, name, source)
    return stack


def test_a_long_backfill_ends_with_the_right_verdicts_through_two_restarts(stack, tailrace):
    (stack.home / "tailrace.yaml").write_text("retry_seconds: 1\n" + long_backfill.SETTINGS)
    long_backfill.land(stack.home, texts := long_backfill.make_days())
    workspace, patience = Workspace(stack.home), 30 * long_backfill.DAYS
    command = [sys.executable, "-m", "tailrace", "backfill", "steady", "--wait", "--home", stack.home]

    def days_over():
        return sum(record.days_over for record in recent_backfills(workspace))

    with stack.up():
        waiting = subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
        wait_until(lambda: days_over() > len(texts) / 2, patience)
    try:
        with stack.up():
            wait_until(lambda: days_over() > len(texts), patience)
        with stack.up():
            said = waiting.communicate(timeout=patience)[1]
            wait_until(lambda: not read_pending(workspace, "steady") + read_pending(workspace, "counted"))
            sent = {
                (event["extra"]["pipeline"], event["extra"]["partition"])
                for event in stack.api.list("assets/events", "asset_events")
            }
    finally:
        waiting.kill()

    long_backfill.check_outcome(
        lambda feed: tailrace("status", feed, "--json", "--home", stack.home).stdout, texts
    )
    published = [day for day, (state, _) in long_backfill.verdicts(texts).items() if state == "published"]
    assert sent == {(feed, day) for feed in ("steady", "counted") for day in published}
    counts = [int(line.split()[0]) for line in said.splitlines() if line.endswith("%)")]
    assert waiting.returncode == 1 and counts == sorted(counts) and counts[-1] == 2 * len(texts)


def test_hours_become_days_and_a_month_and_only_what_changed_is_made_again(stack):
    (stack.home / "tailrace.yaml").write_text(ROLL_UPS)
    workspace, late_hour, held_day = Workspace(stack.home), "2021-02-10T05", "2021-02-20"
    period = workspace.feed("hourly").period

    def land(hour):
        (folder := stack.home / "landing" / "hourly" / hour).mkdir(parents=True)
        (folder / f"{hour}.txt").write_text(f"{hour}\n" * (4 if hour.startswith(held_day) else 1))
        os.utime(folder / f"{hour}.txt", (time.time() - 3600,) * 2)

    def monthly():
        return next(iter(tailrace.status("monthly", home=stack.home)))

    for hour in set(period.between(*period.covering("2021-02", "2021-02"))) - {late_hour}:
        land(hour)
        tailrace.run("hourly", hour, home=stack.home)
    for number in range(1, 29):
        with suppress(Held):
            tailrace.run("daily", f"2021-02-{number:02}", home=stack.home)
    shutil.rmtree(outbox.folder(workspace))
    queue_late_partitions(workspace, workspace.feed("hourly"))

    with stack.up():
        land(late_hour)
        stack.trigger("tailrace_upkeep").wait()
        wait_until(lambda: monthly()["state"] == "held")
        assert f"absent: daily/{held_day}." in monthly()["detail"]
        tailrace.approve("daily", held_day, home=stack.home)
        wait_until(lambda: monthly()["state"] == "published")
        runs = [run for run in stack.api.runs("~") if run["dag_run_id"].startswith("upkeep__")]

    assert len(json.loads((stack.published("monthly", "2021-02") / "lines.json").read_text())) == 28 * 24
    assert [(run["dag_id"], run["conf"]["partition"]) for run in runs] == [
        ("tailrace_hourly", late_hour),
        ("tailrace_daily", "2021-02-10"),
        *[("tailrace_monthly", "2021-02")] * 2,
    ]
