import logging

import pytest
from pydantic import TypeAdapter

from tailrace.progress import MakeflowLog, Snapshot, views
from tailrace.progress.goal import Goal
from tailrace.progress.waiting import Waiter, unwatched
from tests.progress.logs import ABORTED, COMPLETED, FAILED, RUNNING

log = logging.getLogger(__name__)


def waiter(paths, **goal):
    return Waiter(lambda: [MakeflowLog(path, at_last_event=True) for path in paths], Goal(**goal), log)


@pytest.mark.parametrize(
    ("texts", "goal", "outcome", "state"),
    [
        ([RUNNING], {}, "waiting", "running"),
        ([RUNNING], {"percent": 37.5}, "done", "running"),
        ([RUNNING, COMPLETED], {"percent": 50}, "waiting", "running"),
        (["", COMPLETED], {}, "waiting", "running"),
        ([COMPLETED, COMPLETED], {}, "done", "completed"),
        ([RUNNING, FAILED], {}, "failed", "failed"),
        ([ABORTED, COMPLETED], {"percent": 1}, "failed", "aborted"),
        ([FAILED], {"started_after": 2e9}, "waiting", "waiting"),
    ],
)
def test_outcome(write_log, texts, goal, outcome, state):
    look = waiter(list(map(write_log, texts)), **goal).look()

    assert (look.outcome, look.progress["state"]) == (outcome, state)


def test_several_logs_add_up_and_end_with_the_slowest(write_log):
    progress = waiter([write_log(RUNNING), write_log(COMPLETED)]).look().progress

    assert (progress["counts"]["complete"], progress["share_done"]) == (11, 11 / 16)
    assert progress["eta_seconds"] == progress["logs"][0]["eta_seconds"] > 0


def test_one_log_of_unknown_size_leaves_the_whole_unknown(write_log, tmp_path):
    progress = waiter([write_log(RUNNING), tmp_path / "later"]).look().progress

    assert [progress[key] for key in ("counts", "share_done", "eta_seconds")] == [None] * 3


def test_the_last_look_at_work_that_goes_on_has_no_time_left(write_log):
    progress = waiter([write_log(RUNNING), write_log(COMPLETED)], percent=30).look().progress

    last = unwatched(progress)

    snapshots = TypeAdapter(list[Snapshot]).validate_python(last["logs"])
    assert [views.outlook(snapshot) for snapshot in snapshots] == ["Stopped watching at 37 %", ""]
    assert [last["eta_seconds"], *(snapshot.eta_seconds for snapshot in snapshots)] == [None, None, 0]
    assert progress["eta_seconds"] > 0


def test_a_malformed_log_fails_the_wait(write_log):
    look = waiter([write_log("# STARTED 1\nnonsense\n")]).look()

    assert look.outcome == "failed" and "line 2" in look.message


def test_a_passing_fault_is_waited_out(write_log):
    path, faults = write_log(COMPLETED), [ConnectionResetError("the store is away")]

    def open_sources():
        if faults:
            raise faults.pop()
        return [MakeflowLog(path)]

    watching = Waiter(open_sources, Goal(), log)

    assert [watching.look().outcome for _ in range(2)] == ["waiting", "done"]


def test_only_news_is_logged(write_log, caplog):
    caplog.set_level(logging.INFO)
    watching = waiter([path := write_log(RUNNING)])

    for text in (RUNNING, RUNNING, RUNNING, COMPLETED):
        path.write_text(text)
        watching.look()

    assert [message.split(": ")[1].split(",")[0] for message in caplog.messages] == ["running", "completed"]
