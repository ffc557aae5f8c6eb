"""Snakemake runs that log no end, and errors that are not the end."""

import os
import time

import pytest

from benchmarks.generators.progress import START
from tailrace.progress import SnakemakeLog
from tests.progress.logs import until
from tests.progress.test_snakemake import add_log, generated, recorded

#: Two jobs are running.
HALFWAY = until(generated(), "jobid: 3\n")
PYTHON_ERROR = 'Traceback (most recent call last):\n  File "{}", line 1, in main\nOSError: no space\n'


@pytest.fixture
def read(write_log):
    """Captured standard error from another machine, last written an hour ago."""

    def read(text):
        path = write_log(text, "job.out")
        os.utime(path, (time.time() - 3600,) * 2)
        return SnakemakeLog(path).poll(START + 40)

    return read


def lock(folder):
    path = folder / ".snakemake" / "locks" / "0.output.lock"
    path.parent.mkdir()
    path.touch()
    return path


@pytest.mark.parametrize("has_empty_locks", [False, True])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("v9-bad-template", "NameError: The name 'print $1' is unknown"),
        ("v9-input-function", "IndexError: list index out of range"),
        ("v9-missing-input-with-wildcards", "affected files: raw/a.fq"),
        ("v7-missing-input-after-checkpoint", "affected files: metadata/b.tsv"),
    ],
)
def test_an_error_that_stops_snakemake_is_the_cause(tmp_path, name, cause, has_empty_locks):
    add_log(tmp_path, recorded(name))
    if has_empty_locks:
        lock(tmp_path).unlink()

    snapshot = SnakemakeLog(tmp_path).poll()

    assert snapshot.state == "failed" and cause in snapshot.message


def test_an_error_in_mid_run_is_the_end_once_the_locks_are_gone(tmp_path):
    add_log(tmp_path, until(generated(), "3 of 8") + "InputFunctionException in rule merge:\nKeyError: 'x'\n")
    held = lock(tmp_path)
    log = SnakemakeLog(tmp_path)
    assert [log.poll().state, log.poll().state] == ["running", "running"]

    held.unlink()

    for snapshot in (log.poll(), SnakemakeLog(tmp_path).poll()):
        assert (snapshot.state, snapshot.message) == (
            "failed",
            "InputFunctionException in rule merge: KeyError: 'x'",
        )


def test_a_run_that_loses_its_locks_has_died_but_one_that_never_had_any_may_go_on(tmp_path):
    add_log(tmp_path, HALFWAY)
    held, log = lock(tmp_path), SnakemakeLog(tmp_path)
    assert log.poll(START + 40).state == "running"

    held.unlink()

    assert (log.poll(START + 40).state, log.poll(START + 40).counts.aborted) == ("failed", 2)
    assert SnakemakeLog(tmp_path).poll(START + 40).state == "running"


@pytest.mark.parametrize(
    ("ending", "state"),
    [
        (PYTHON_ERROR.format("tool.py"), "running"),
        ("Error: could not open the cache\n", "running"),
        ("RuleException:\nValueError in file Snakefile, line 9:\nno\n", "running"),
        ("host: node2\nBuilding DAG of jobs...\n", "running"),
        ("Exiting because a job execution failed.\nWorkflowError:\nhost: node2\n", "running"),
        (PYTHON_ERROR.format("/opt/lib/snakemake/cli.py"), "failed"),
        ("WorkflowError:\nSLURM sbatch failed.\n", "failed"),
        ("Cancelling snakemake on user request.\n", "aborted"),
    ],
)
def test_what_jobs_print_to_captured_output_is_not_the_end(read, ending, state):
    snapshot = read(HALFWAY + ending)

    assert (snapshot.state, snapshot.counts.complete) == (state, 3)


def test_an_error_while_no_job_runs_is_snakemakes_own(read):
    snapshot = read(until(generated(), "1 of 8") + PYTHON_ERROR.format("solver.py"))

    assert (snapshot.state, snapshot.message) == ("failed", "OSError: no space")


@pytest.mark.parametrize("before", [HALFWAY, recorded("v9-input-function"), recorded("v7-syntax-error")])
def test_a_run_that_is_appended_to_a_dead_one_stands_alone(read, before):
    assert read(before + recorded("v7-retried")) == read(recorded("v7-retried"))


def test_a_snakemake_that_a_job_or_hook_starts_does_not_give_the_result(read):
    failed = recorded("v9-failed")
    head = until(failed, "jobid: ")
    report = "Building DAG of jobs...\nCreating report...\nReport created: report.html.\n"

    assert read(head + recorded("v7-retried") + failed[len(head) :]).state == "failed"
    assert read(recorded("v7-retried") + report) == read(recorded("v7-retried"))
