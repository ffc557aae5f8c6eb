"""A workspace that release 1.1.0 left on Airflow 3.3 opens intact, and goes on.

That release ran its demo. Then two days were held, one was rolled back, and Airflow was stopped while one run
was between its stages and another waited for a file. The archive lacks the logs, the cache, the secrets,
and the datasets of traces, words and genomics, which the smaller archives of tests/releases cover.
"""

import shutil
import tarfile

import pytest

import tailrace
from tailrace.airflow.local.demo import set_up
from tailrace.config.workspace import Workspace
from tailrace.store.outbox import unsent
from tailrace.store.pending_runs import feeds_with_pending_runs, read_pending
from tests.conftest import ROOT
from tests.e2e.stack import SAMPLES, DagRun, Stack, wait_until

CUT_SHORT = [("pods", "2026-12-04"), ("pods", "2026-12-05")]
HELD = [("crawl", "2026-12-04"), ("pods", "2026-12-01")]
ROLLED_BACK = ("pods", "2026-12-02")


@pytest.fixture
def home(tmp_path):
    with tarfile.open(ROOT / "tests" / "releases" / "demo" / "1.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "workspace"


def by_day(home, key):
    days = {(day["feed"], day["partition"]): day[key] for day in tailrace.status(home=home)}
    return {day: value for day, value in days.items() if day not in CUT_SHORT and day[0] != "traces"}


def versions(home):
    return set(home.glob("published/*/.versions/*/2*"))


def test_each_day_says_what_it_waits_for(home):
    states, details = by_day(home, "state"), by_day(home, "detail")

    assert [states.pop(day) for day in (*HELD, ROLLED_BACK)] == ["held", "held", "published"]
    assert set(states.values()) == {"stale"}
    assert details["crawl", "2026-12-01"] == "the pipeline's logic changed since release 1.1.0"
    assert details["long_words", "2026-12-01"] == "its source crawl 2026-12-01 is stale"
    assert details[HELD[1]].startswith("rows_out is 138, below the minimum of 500.")
    assert details[ROLLED_BACK].startswith("1,440 rows, rolled back by release")


def test_a_held_day_can_still_be_approved(home):
    tailrace.approve(*HELD[1], home=home)

    assert tailrace.history(*HELD[1], home=home)[0]["state"] == "current"


def test_the_demo_replaces_its_outdated_samples_unless_they_were_edited(home):
    labels = home / "landing" / "traces" / "2026-12-02" / "labels.csv"
    landed = labels.read_bytes()
    labels.write_bytes(landed + b"\n")
    set_up(str(home))
    assert labels.read_bytes() == landed + b"\n"

    labels.write_bytes(landed)
    set_up(str(home))

    assert labels.read_bytes() == (SAMPLES / "traces" / "day-2" / "labels.csv").read_bytes() != landed


@pytest.mark.slow
def test_only_its_stopped_runs_go_on_until_a_backfill_makes_the_stale_days(home):
    stack, stored, current = Stack(home), versions(home), by_day(home, "version")
    shutil.rmtree(home / "landing" / "traces")  # It has no dataset, so upkeep would take it.
    (home / "landing" / "pods" / "2026-12-05" / "more.csv.part").unlink()

    def is_idle():
        workspace = Workspace(home)
        pending = [read_pending(workspace, feed) for feed in feeds_with_pending_runs(workspace)]
        return not any([*unsent(workspace), *pending])

    with stack.up():
        manual = list(stack.api.runs("tailrace_pods", run_type="manual"))
        for run in manual:
            DagRun(stack, "tailrace_pods", run["dag_run_id"]).wait()
        assert sorted(run["conf"]["partition"][-2:] for run in manual) == ["03", "04", "05"]

        with (home / "tailrace.yaml").open("a") as settings:
            settings.write("upkeep_days: 10000\n")  # So that upkeep takes every day for a recent one.
        stack.trigger("tailrace_upkeep").wait()
        wait_until(is_idle)
        assert sorted((path.parts[-4], path.parts[-2]) for path in versions(home) - stored) == CUT_SHORT
        assert by_day(home, "version") == current
        events = [event["extra"] for event in stack.api.list("assets/events", "asset_events")]
        assert [event["partition"] for event in events if event.get("action") == "rolled back"] == [
            ROLLED_BACK[1]
        ]

        for feed in ("pods", "crawl"):
            tailrace.backfill(feed, wait=True, home=home)

    assert [day for day, state in by_day(home, "state").items() if state != "published"] == HELD
    assert by_day(home, "version")[ROLLED_BACK] == current[ROLLED_BACK]
    assert all(map(tailrace.verify, stored))
