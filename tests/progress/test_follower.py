"""What holds for every kind of workflow: folders, silence, old logs, and a process that is gone."""

import os
import shutil
import signal
import subprocess
import time

import pytest
from pydantic import TypeAdapter

from benchmarks.generators.progress import START
from tailrace.progress import MakeflowLog, Snapshot, views
from tailrace.progress.goal import Goal
from tailrace.progress.liveness import was_written_here
from tailrace.progress.workflow_log import WorkflowLog
from tests.progress import test_nextflow as nextflow
from tests.progress import test_snakemake as snakemake
from tests.progress.logs import COMPLETED, FAILED, MAKEFLOW_ENVIRONMENT, RUNNING, until
from tests.progress.test_monitor import monitor, states

#: The file's place in a folder, a run of 80 s, and the same run after 30 s.
KINDS = {
    "makeflow": ("w.mf.makeflowlog", COMPLETED, RUNNING),
    "snakemake": (
        ".snakemake/log/a.snakemake.log",
        snakemake.generated(),
        until(snakemake.generated(), "jobid: 3\n"),
    ),
    "nextflow": (".nextflow.log", nextflow.generated(), nextflow.halfway()),
}


def add_log(folder, kind, *, has_ended):
    name, ended, running = KINDS[kind]
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return nextflow.write(folder / name, ended if has_ended else running)


@pytest.mark.parametrize("kind", KINDS)
def test_a_folder_is_followed_from_before_it_has_a_log(tmp_path, kind):
    log = WorkflowLog(tmp_path)
    assert (log.poll().state, log.exists()) == ("waiting", False)

    add_log(tmp_path, kind, has_ended=True)

    assert (log.poll().kind, log.poll().state, log.exists()) == (kind, "completed", True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_log_of_any_name_is_known_by_its_lines(write_log, kind):
    assert WorkflowLog(write_log(KINDS[kind][1], "log")).poll().kind == kind


def test_a_folder_of_several_makeflow_logs_is_refused(write_log, tmp_path):
    write_log(COMPLETED), write_log(FAILED)

    assert "several makeflow logs: 0.makeflowlog, 1.makeflowlog" in monitor(tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("begins", "has_ended", "kind"),
    [(20, False, "snakemake"), (20, True, "snakemake"), (900, True, "nextflow")],
)
def test_a_run_that_began_during_another_kinds_run_is_part_of_that_one(tmp_path, begins, has_ended, kind):
    add_log(tmp_path, "snakemake", has_ended=has_ended)
    nextflow.write_run(tmp_path / ".nextflow.log", nextflow.FAN, START + begins)

    assert WorkflowLog(tmp_path).poll(START + 1000).kind == kind


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_silence_shows_as_such_with_no_time_left(tmp_path, kind):
    (tmp_path / "earlier").mkdir()
    history = add_log(tmp_path / "earlier", kind, has_ended=True)
    log = WorkflowLog(add_log(tmp_path, kind, has_ended=False), history=history)

    quiet, silent = log.poll(START + 600), log.poll(START + 3600)

    assert (quiet.is_silent, quiet.eta_seconds > 0) == (False, True)
    assert (silent.state, silent.is_silent, silent.eta_seconds) == ("running", True, None)
    assert "% silent: " in views.block(silent) and "running," not in views.one_line(silent).split("(")[0]


def test_a_silence_is_long_only_beside_the_jobs_durations(write_log):
    slow = nextflow.Workflow([nextflow.Node("align", 3600)] * 3, slots=1)
    log = WorkflowLog(write_log(until(snakemake.generated(workflow=slow), "jobid: 1\n"), "log"))

    assert [log.poll(START + hours * 3600).is_silent for hours in (9, 12)] == [False, True]


@pytest.mark.parametrize("kind", KINDS)
def test_an_ended_run_says_how_long_ago_that_was(tmp_path, kind):
    days = round((time.time() - START - 80) / 3600) // 24
    add_log(tmp_path, kind, has_ended=True)

    assert WorkflowLog(tmp_path).poll().to_json()["ended_at"] == pytest.approx(START + 80, abs=0.1)
    assert f"Ended: {days:,}d " in monitor(tmp_path).stdout


@pytest.mark.parametrize(
    ("text", "seconds", "state"),
    [
        (COMPLETED, 79, "completed"),
        (COMPLETED, 81, "waiting"),
        (FAILED, 9000, "waiting"),
        (RUNNING, 40, "waiting"),
    ],
)
def test_a_run_that_ended_or_fell_silent_before_the_interval_does_not_count(write_log, text, seconds, state):
    goal = Goal(ended_after=START + seconds)

    assert goal.without_earlier_run(MakeflowLog(write_log(text)).poll()).state == state


def test_a_run_that_began_before_the_interval_and_goes_on_counts(write_log):
    snapshot = MakeflowLog(write_log(RUNNING)).poll(START + 50)

    assert Goal(ended_after=START + 40).without_earlier_run(snapshot) == snapshot


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_copy_that_lost_its_last_line_ending_has_ended(tmp_path, kind):
    path = add_log(tmp_path, kind, has_ended=True)

    assert states("--once", nextflow.write(path, path.read_text().rstrip())) == ["completed"]


@pytest.mark.skipif(not shutil.which("makeflow"), reason="makeflow is not on PATH")
def test_a_killed_makeflow_fails_by_itself(tmp_path):
    (tmp_path / "w").write_text("a:\n\tuntil [ -e go ]; do sleep 0.05; done\n")
    log, run = WorkflowLog(tmp_path), ["makeflow", "-T", "local", "w"]
    options = {"env": MAKEFLOW_ENVIRONMENT, "stdout": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(run, cwd=tmp_path, **options) as makeflow:
        try:
            while not (seen := log.poll()).counts:
                assert not seen.has_ended and makeflow.poll() is None
                time.sleep(0.05)
            assert (seen.state, MakeflowLog(tmp_path).poll().state) == ("running", "running")
            os.killpg(makeflow.pid, signal.SIGKILL)
            makeflow.wait()
            last = log.poll()
        finally:
            (tmp_path / "go").touch()

    assert (last.state, last.counts.aborted) == ("failed", 1) and "Makeflow is gone" in last.message
    if was_written_here(tmp_path / "w.makeflowlog"):
        assert states("--once", tmp_path, status=1) == ["failed"]


def test_a_stored_snapshot_of_version_1_is_read(write_log):
    keys = (
        "name state counts share_done started_at elapsed_seconds idle_seconds eta_seconds current_per_minute"
        " average_per_minute categories failed_nodes failed_commands message"
    )
    current = MakeflowLog(write_log(FAILED)).poll().to_json()
    stored = {key: current[key] for key in keys.split()} | {"version": 1}
    for category in stored["categories"]:
        del category["note"], category["cached"], category["ignored"]

    snapshot = TypeAdapter(Snapshot).validate_python(stored)

    assert "2 of 8 jobs failed (nodes 2, 5)" in views.failure(snapshot)
    assert views.tally(snapshot.categories[1]) == "4 of 6, 2 failed"
