import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
import typer
from typer.testing import CliRunner

from benchmarks.generators.progress import START, Node, Workflow, log_lines
from tailrace.cli.monitor import monitor as command
from tests.progress.logs import ABORTED, COMPLETED, FAILED, MAKEFLOW_ENVIRONMENT, RUNNING, fan


def monitor(*arguments, status=0):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def states(*arguments, status=0):
    lines = monitor("-f", "json", *arguments, status=status).stdout.splitlines()
    return [json.loads(line)["state"] for line in lines]


@contextmanager
def following(*arguments, stdout=subprocess.PIPE, **options):
    command = [sys.executable, "-m", "tailrace", "monitor", "-t", "0.05", *map(str, arguments)]
    with subprocess.Popen(command, stdout=stdout, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_text_in_a_pipe_is_plain_and_has_units(write_log):
    text = monitor("--at-last-event", "-P", write_log(RUNNING), "--history", write_log(COMPLETED)).stdout

    assert "\x1b" not in text
    assert "]  37.50 % running\n" in text
    assert "elapsed: 30 s, left: 5" in text
    assert "\nTasks/Minute: current: 6.00, average: 6.00\n" in text
    assert "\n       Tasks: waiting: 3, running: 2, complete: 3, failed: 0, aborted: 0, total: 8\n" in text
    assert "part  [====>          ]  33.33 % 2 of 6, 2 running, 20 s each\n" in text


def test_every_log_is_shown_and_failed_jobs_are_named(write_log):
    result = monitor(write_log(FAILED, "a"), write_log(ABORTED, "b"), write_log(COMPLETED), status=1)

    assert result.stdout.count("Makeflow:") == 3
    assert "a: 2 of 8 jobs failed (nodes 2, 5) and 1 never started.\n  2: ./part 2 > 2.out\n" in result.stderr
    assert "b: aborted with 3 of 8 jobs done." in result.stderr


def test_sort_hide_and_minimum(write_log):
    small = "".join(log_lines(Workflow([Node("one", 1, failures=9)], slots=1)))
    logs = [write_log(text) for text in (COMPLETED, RUNNING, small)]

    assert states("--once", *logs, status=1) == ["completed", "running", "failed"]
    assert states("--once", "-S", *logs, status=1) == ["failed", "running", "completed"]
    assert states("--once", "-H", *logs, status=1) == ["running"]
    assert states("--once", "-m", 2, *logs) == ["completed", "running"]
    assert "No logs are left" in monitor("-H", logs[0]).stderr


def test_an_unreadable_log_does_not_hide_the_others(write_log, tmp_path):
    result = monitor("--once", write_log("oops\n", "bad"), tmp_path / "absent", write_log(FAILED), status=2)

    assert result.stdout.count("Makeflow:") == 1
    assert "bad, line 1: expected a makeflow event" in result.stderr
    assert "absent: no such file." in result.stderr


def test_waiting_for_a_log_has_a_limit(tmp_path):
    assert set(states(tmp_path / "absent", "--wait-for-log", 0.2, "-t", 0.01, status=2)) == {"waiting"}


def test_a_silent_log_fails_only_with_a_stall_limit(write_log):
    path = write_log(RUNNING)

    assert states("--once", path) == ["running"]
    assert "stalled, with no event for" in monitor("--stall", 60, path, status=1).stderr


def test_an_earlier_run_does_not_count_after_started_after(write_log):
    path = write_log(FAILED)

    assert states("--once", "--started-after", "2026-01-01T00:01Z", path) == ["waiting"]
    assert states("--once", "--started-after", "2026-01-01T00:01+01:00", path, status=1) == ["failed"]


def test_commands_and_names_cannot_steer_the_terminal(write_log):
    result = monitor("-P", write_log(FAILED.replace("part", "\x1b[2J"), "\x1b]0;"), status=1)

    assert "\x1b" not in result.output
    assert "./\\x1b[2J 2" in result.stdout


def test_usage(tailrace):
    assert "Example:" in monitor("-h").stdout
    monitor(status=2)
    monitor("-f", "xml", "log", status=2)
    assert "is not a time" in tailrace("monitor", "--started-after", "noon", "log", status=2).stderr


def test_a_log_is_followed_from_before_it_exists_to_its_end(tmp_path, write_log):
    path, done = tmp_path / "log", write_log(fan(start=START + 1))
    with following("-f", "json", path, done) as process:
        seen = (json.loads(line) for line in process.stdout)
        assert [next(seen)["state"], next(seen)["state"]] == ["waiting", "completed"]
        path.write_text(RUNNING)
        assert next(s for s in seen if s["state"] != "waiting")["counts"]["complete"] == 3
        with path.open("a") as file:
            file.write(COMPLETED[len(RUNNING) :])

        assert [s["name"] for s in seen if s["state"] == "completed"] == [str(path)]
        assert process.wait() == 0


def test_a_terminal_gets_a_view_that_is_redrawn(write_log):
    path, (screen, terminal), shown = write_log(RUNNING), pty.openpty(), b""
    with following(path, stdout=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        while b"37.50 %" not in shown:
            shown += os.read(screen, 4096)
        with path.open("a") as file:
            file.write(COMPLETED[len(RUNNING) :])
        with suppress(OSError):  # How Linux tells that the other end has closed.
            while data := os.read(screen, 4096):
                shown += data
        os.close(screen)

        assert process.wait() == 0
    assert b"100.00 % completed" in shown
    assert b"\x1b[2K" in shown


@pytest.mark.skipif(not shutil.which("makeflow"), reason="makeflow is not on PATH")
def test_a_real_makeflow_is_followed_while_it_runs(tmp_path):
    (tmp_path / "w.mf").write_text(
        "CATEGORY=first\n"
        "a:\n\ttouch a\n"
        "b: a\n\tuntil [ -e go ]; do sleep 0.05; done; touch b\n"
        "CATEGORY=second\n"
        "c: b\n\texit 3\n"
        "d: c\n\ttouch d\n"
    )
    run = ["makeflow", "-T", "local", "--log-verbose", "w.mf"]
    with (
        following("-f", "json", tmp_path / "w.mf.makeflowlog") as process,
        subprocess.Popen(run, cwd=tmp_path, env=MAKEFLOW_ENVIRONMENT, stdout=subprocess.DEVNULL) as makeflow,
    ):
        seen = (json.loads(line) for line in process.stdout)
        try:
            halfway = next(s for s in seen if s["share_done"] and s["counts"]["running"])
        finally:
            (tmp_path / "go").touch()
        *_, last = seen

        assert (halfway["state"], halfway["share_done"]) == ("running", 0.25)
        assert halfway["eta_seconds"] > 0
        assert (last["state"], last["failed_commands"]) == ("failed", {"2": "exit 3"})
        assert [(c["name"], c["share_done"]) for c in last["categories"]] == [("first", 1), ("second", 0)]
        assert (makeflow.wait(), process.wait()) == (0, 1)
