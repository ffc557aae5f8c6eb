"""The monitor beside real Snakemakes, which live in environments of their own."""

import json
import os
import signal
import subprocess
import time

import pytest

from benchmarks.progress_snakemake import SNAKEMAKE, installed
from tailrace.progress import SnakemakeLog
from tailrace.progress.liveness import was_written_here
from tests.progress.test_monitor import following, monitor

pytestmark = pytest.mark.skipif(not SNAKEMAKE, reason="snakemake is neither in .tools/snakemake nor on PATH")

SNAKEFILE = """
rule all:
    input: expand("aligned/{sample}", sample=["a", "b"])
rule fetch:
    output: "raw/{sample}"
    shell: "touch {output}"
rule align:
    input: "raw/{sample}"
    output: "aligned/{sample}"
    log: "logs/{sample}.log"
    retries: 1
    shell:
        '''
        until [ -e go ]; do sleep 0.05; done
        [ {wildcards.sample} = a ] || cat mended 2> {log}
        touch {output}
        '''
"""
COMMAND = [SNAKEMAKE, "--cores", "2", "--keep-going", "--scheduler", "greedy"]


def test_a_run_is_followed_from_before_its_start_to_its_failure_and_on_to_its_rerun(tmp_path):
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    with (
        following("-f", "json", "--wait-for-log", 300, tmp_path) as process,
        subprocess.Popen(COMMAND, cwd=tmp_path, stderr=subprocess.DEVNULL) as snakemake,
    ):
        seen = (json.loads(line) for line in process.stdout)
        try:
            halfway = next(s for s in seen if s["share_done"] == 0.4 and s["counts"]["running"] == 2)
            # A second start finds the folder locked. Its log is the newest, but it must not hide the run.
            assert subprocess.run(COMMAND, cwd=tmp_path, capture_output=True).returncode == 1
            assert SnakemakeLog(tmp_path).poll().counts.running == 2
        finally:
            (tmp_path / "go").touch()
        *_, last = seen
        assert (snakemake.wait(), process.wait()) == (1, 1)

    assert (halfway["state"], halfway["eta_seconds"] is not None) == ("running", True)
    assert {c["name"]: c["share_done"] for c in halfway["categories"]} == {"fetch": 1, "align": 0, "all": 0}
    assert (last["state"], last["failed_nodes"], last["restarts"]) == ("failed", ["align[sample=b]"], 1)
    assert last["failed_logs"] == {"align[sample=b]": [str(tmp_path / "logs" / "b.log")]}

    log = SnakemakeLog(tmp_path)
    assert log.poll().state == "failed"
    (tmp_path / "mended").touch()
    for more in ([], ["--dag"]):
        subprocess.run([*COMMAND, *more], cwd=tmp_path, capture_output=True, check=True)
        assert (log.poll().state, log.poll().counts.complete) == ("completed", 2)


@pytest.fixture(params=["snakemake7", "snakemake8", pytest.param("snakemake", marks=pytest.mark.slow)])
def command(request):
    return [installed(request.param) or pytest.skip(f"no .tools/{request.param}"), *COMMAND[1:]]


TWO_STEPS = """
rule all:
    input: "b"
checkpoint a:
    output: "a"
    shell: "touch {output}"
rule b:
    output: "b"
"""
AFTER_CHECKPOINT = "    input: lambda w: {}\n    shell: 'touch b'\n"
FATAL = {
    "missing input": ("    input: 'absent'\n    shell: 'touch b'\n", "MissingInputException"),
    "bad template": ("""    input: 'a'\n    shell: "awk '{print $1}' a > b"\n""", "NameError"),
    "params": (
        "    input: 'a'\n    params: lambda w, input: int(open(input[0]).read())\n    shell: 'touch b'\n",
        "ValueError",
    ),
    "input function after a checkpoint": (
        AFTER_CHECKPOINT.format("{}[checkpoints.a.get().output[0]]"),
        "KeyError",
    ),
    "missing input after a checkpoint": (
        AFTER_CHECKPOINT.format("checkpoints.a.get().output[0] + 'x'"),
        "MissingInputException",
    ),
}


@pytest.mark.parametrize(
    "case", [case if case == "bad template" else pytest.param(case, marks=pytest.mark.slow) for case in FATAL]
)
def test_an_error_that_stops_snakemake_fails_the_run(tmp_path, command, case):
    rule, cause = FATAL[case]
    (tmp_path / "Snakefile").write_text(TWO_STEPS + rule)
    command.remove("--keep-going")
    with (tmp_path / "job.out").open("w") as captured:
        assert subprocess.run(command, cwd=tmp_path, stderr=captured).returncode == 1

    for path in (tmp_path, tmp_path / "job.out"):
        for arguments in ([], ["--at-last-event"]):
            assert cause in monitor("--once", *arguments, path, status=1).stderr


def test_a_killed_snakemake_fails_by_itself(tmp_path, command):
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    paths = [tmp_path, tmp_path / "job.out"]
    logs = list(map(SnakemakeLog, paths))
    with (
        paths[1].open("w") as captured,
        subprocess.Popen(command, cwd=tmp_path, stderr=captured, start_new_session=True) as snakemake,
    ):
        try:
            for log in logs:
                while (seen := log.poll()).share_done != 0.4 or seen.counts.running != 2:
                    assert not seen.has_ended, seen.message
                    time.sleep(0.1)
                assert not log.poll(time.time() + 10**6).is_silent  # Its process shows that it is alive.
            snakemake.kill()
            snakemake.wait()
            last = [log.poll() for log in logs]  # Its jobs are still there.
        finally:
            os.killpg(snakemake.pid, signal.SIGKILL)

    (own_log,) = (tmp_path / ".snakemake" / "log").iterdir()
    if "snakemake7" not in command[0] or was_written_here(own_log):  # Version 7 logs no host.
        last.append(SnakemakeLog(tmp_path).poll())
    assert {(seen.state, seen.counts.aborted, "is gone" in seen.message) for seen in last} == {
        ("failed", 2, True)
    }


@pytest.mark.slow
def test_a_question_about_a_workflow_does_not_hide_its_run(tmp_path, command):
    (tmp_path / "Snakefile").write_text(TWO_STEPS + "    shell: 'touch b'\n")
    for more in ([], ["--dag"], ["--summary"], ["--dry-run", "--forceall"], ["--unlock"]):
        subprocess.run([*command, *more], cwd=tmp_path, capture_output=True, check=True)
        if "snakemake7" in command[0] and not was_written_here(max((tmp_path / ".snakemake/log").iterdir())):
            pytest.skip("version 7 logs no host, and this machine cannot tell that it ran here")

        assert SnakemakeLog(tmp_path).poll().state == "completed", more
