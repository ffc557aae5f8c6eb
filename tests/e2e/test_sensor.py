import re
import subprocess
import time

import psutil
import pytest

from tailrace.airflow.scheduling.client import Refused
from tests.e2e.stack import DagRun, wait_until
from tests.progress.logs import COMPLETED, FAILED, RUNNING, fan, until
from tests.progress.test_nextflow import FAN, write_run
from tests.progress.test_real_snakemake import COMMAND, SNAKEFILE, SNAKEMAKE

MODES = ("deferrable", "reschedule", "poke")


def write_log(airflow, run_id, name, text):
    """Append what the log still lacks of `text`, as makeflow would."""
    path = airflow.home / "logs" / run_id / f"{name}.makeflowlog"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text[file.tell() :])
    return path


def progress_once(run, task, complete):
    """What a sensor has published, once that counts `complete` jobs."""

    def published():
        try:
            progress = run.xcom(task, "progress")
        except Refused:
            assert run.state() != "failed", run.logs()[-5000:]
            return None
        return progress if (progress["counts"] or {}).get("complete") == complete else None

    return wait_until(published)


def test_every_mode_publishes_progress_while_it_waits_and_returns_the_end(airflow):
    completed = fan(start=int(time.time()) - 30)  # An old log would be silent, with no time left.
    write_log(airflow, "modes", "a", until(completed, " 3 1 1003 "))
    run = airflow.trigger("sensor_modes", dag_run_id="modes")

    for mode in MODES:
        progress = progress_once(run, mode, 3)
        assert (progress["state"], progress["share_done"]) == ("running", 3 / 8)
        assert progress["eta_seconds"] > 0 and progress["current_per_minute"] > 0
    wait_until(
        lambda: run.states() == dict(zip(MODES, ["deferred", "up_for_reschedule", "running"], strict=True))
    )
    write_log(airflow, "modes", "a", until(completed, " 7 1 1007 "))
    for mode in MODES:
        progress_once(run, mode, 7)
    write_log(airflow, "modes", "a", completed)
    run.wait()

    results = [run.xcom(mode) for mode in MODES]
    assert results == [run.xcom("deferrable", "progress")] * 3
    assert (results[0]["state"], results[0]["counts"]["complete"]) == ("completed", 8)


@pytest.mark.slow
def test_the_form_takes_its_path_as_typed_and_failed_jobs_fail_the_task_once(airflow):
    path = write_log(airflow, "{{ 6 * 7 }} é", "a", RUNNING)
    run = airflow.trigger("tailrace_progress", {"log": str(path.relative_to(airflow.home))})

    assert progress_once(run, "watch", 3)["name"] == str(path)
    path.write_text(FAILED)
    run.wait("failed")

    assert "2 of 8 jobs failed (nodes 2, 5) and 1 never started" in run.logs()
    assert run.xcom("watch", "progress")["failed_commands"]["2"] == "./part 2 > 2.out"
    assert run.tasks()["watch"]["try_number"] == 1


@pytest.mark.slow
def test_the_form_refuses_paths_outside_the_allowed_roots_and_unknown_keys(airflow, tmp_path):
    outside, inside = tmp_path / "a.makeflowlog", airflow.allowed / "a.makeflowlog"
    for path in (outside, inside):
        path.write_text(COMPLETED)
    refusals = [
        ({"logs": [str(inside), str(outside)]}, "outside the workspace"),
        ({"log": str(inside), "history": str(outside)}, "outside the workspace"),
        ({"pipeline": "pods", "partition": "../words"}, "cannot name a partition"),
        ({"log": str(inside), "precent": 50}, "precent"),
        ({}, "names nothing to watch"),
    ]

    runs = [(airflow.trigger("tailrace_progress", form), cause) for form, cause in refusals]

    airflow.trigger("tailrace_progress", {"log": str(inside), "history": str(inside)}).wait()
    for run, cause in runs:
        assert cause in run.wait("failed").xcom("watch", "progress_error")
        assert run.tasks()["watch"]["try_number"] == 1


@pytest.mark.slow
@pytest.mark.skipif(not SNAKEMAKE, reason="snakemake is neither in .tools/snakemake nor on PATH")
def test_the_form_follows_a_real_snakemake_by_its_folder(airflow):
    folder = airflow.home / "flows" / "align"
    folder.mkdir(parents=True)
    (folder / "Snakefile").write_text(SNAKEFILE)
    run = airflow.trigger("tailrace_progress", {"log": "flows/align"})

    with subprocess.Popen(COMMAND, cwd=folder, stderr=subprocess.DEVNULL):
        try:
            progress = progress_once(run, "watch", 2)
        finally:
            (folder / "go").touch()
    run.wait("failed")

    assert (progress["kind"], progress["state"], progress["share_done"]) == ("snakemake", "running", 0.4)
    assert f"log: {folder}/logs/b.log" in run.xcom("watch", "progress_error")


@pytest.mark.slow
def test_limits(airflow):
    for name, text in {"running": RUNNING, "completed": COMPLETED, "failed": FAILED}.items():
        write_log(airflow, "limits", name, text)

    run = airflow.trigger("sensor_limits", dag_run_id="limits").wait("failed")

    failed = dict.fromkeys(["stall", "timeout", "two_things"], "failed")
    assert run.states() == {"percent": "success", "soft": "skipped", **failed}
    assert {task["try_number"] for task in run.tasks().values()} == {1}
    assert [log["share_done"] for log in run.xcom("percent")["logs"]] == [3 / 8, 1]
    last_seen = run.xcom("percent", "progress")["logs"][0]
    assert (last_seen["is_watched"], last_seen["eta_seconds"]) == (False, None)
    assert "stalled" in run.xcom("stall", "progress_error")
    assert "no run has started since 2026-01-02" in run.xcom("timeout", "progress_error")
    assert "name one thing" in run.xcom("two_things", "progress_error")


@pytest.mark.slow
def test_a_dag_run_is_followed_from_before_it_exists(airflow):
    same = {"dag_run_id": "tasks", "logical_date": "2026-02-03T00:00:00Z"}
    watcher = airflow.trigger("sensor_watcher", **same)
    wait_until(lambda: watcher.states() == {"by_date": "deferred", "by_id": "up_for_reschedule"})
    work = airflow.trigger("sensor_work", **same)

    assert progress_once(watcher, "by_date", 0)["counts"]["total"] == 4
    assert progress_once(work, "own_run", 0)["counts"]["total"] == 2
    write_log(airflow, "tasks", "a", COMPLETED)
    watcher.wait()

    assert [watcher.xcom(task)["counts"]["complete"] for task in ("by_date", "by_id")] == [4, 2]
    assert watcher.xcom("by_id")["average_per_minute"] > 0  # So it remembered its earlier pokes.
    assert work.wait().xcom("own_run")["state"] == "completed"


@pytest.mark.slow
def test_a_deferred_sensor_outlives_a_restart_of_the_triggerer(airflow):
    write_log(airflow, "restart", "a", RUNNING)
    run = airflow.trigger("sensor_work", dag_run_id="restart")
    wait_until(lambda: [run.states()[task] for task in ("work", "own_run")] == ["deferred"] * 2)
    first_seen = run.xcom("own_run", "progress_memory")["first_seen"]
    components = psutil.Process(airflow.process.pid).children()
    [triggerer] = [process for process in components if "triggerer" in " ".join(process.cmdline())]

    triggerer.terminate()
    wait_until(lambda: not triggerer.is_running())
    write_log(airflow, "restart", "a", until(COMPLETED, " 7 1 1007 "))
    progress_once(run, "work", 7)
    write_log(airflow, "restart", "a", COMPLETED)
    run.wait()

    assert run.xcom("own_run", "progress_memory")["first_seen"] == first_seen
    assert [run.tasks()[task]["try_number"] for task in ("work", "own_run")] == [1, 1]


@pytest.mark.slow
def test_a_scheduled_run_waits_for_a_workflow_of_its_own_interval(airflow):
    log = airflow.home / "flows" / "nightly" / ".nextflow.log"
    log.parent.mkdir(parents=True)
    write_run(log, FAN)
    manual = airflow.trigger("tailrace_progress", {"log": "flows/nightly"})
    airflow.api.call("PATCH", "dags/sensor_scheduled", {"is_paused": False})
    [scheduled] = wait_until(lambda: list(airflow.api.runs("sensor_scheduled")))
    run = DagRun(airflow, "sensor_scheduled", scheduled["dag_run_id"])

    wait_until(lambda: run.states() == {"waits": "deferred", "accepts": "success"})
    assert "before this DAG run's interval began at 2026-01-02" in run.xcom("waits", "progress")["message"]
    assert re.search(r"completed, ended [\d,]+d \d\dh ago", manual.wait().logs())

    log.rename(f"{log}.1")
    write_run(log, FAN, start := int(time.time()) - 100)

    result = run.wait().xcom("waits")
    assert (result["kind"], result["started_at"], result["counts"]["complete"]) == ("nextflow", start, 8)
