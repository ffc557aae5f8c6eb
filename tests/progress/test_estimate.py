import random

import pytest

from benchmarks.generators.progress import SHAPES, START, TRIES, Node, Workflow, independent, log_lines, rerun
from benchmarks.progress import replay
from benchmarks.progress_errors import median_error
from tailrace.progress import MakeflowLog
from tests.progress.logs import COMPLETED, RUNNING, until


@pytest.mark.parametrize(
    ("name", "history", "limit"),
    [
        ("completed", None, 0.05),
        ("uneven300", None, 0.05),
        ("phases", None, 0.10),
        ("phases", "phases_earlier", 0.03),
        ("public_cluster_100", None, 0.20),
    ],
)
def test_error_on_recorded_logs(makeflow_logs, name, history, limit):
    text = (makeflow_logs / f"{name}.makeflowlog").read_text()

    assert median_error(replay(text, history and makeflow_logs / f"{history}.makeflowlog")) <= limit


@pytest.mark.parametrize("shape", SHAPES)
def test_error_on_other_shapes(shape, write_log):
    rng = random.Random(100)
    workflow = SHAPES[shape](rng)
    text, earlier = "".join(log_lines(workflow)), write_log("".join(log_lines(rerun(workflow, rng))))

    assert median_error(replay(text)) <= (0.35 if shape == "heavy tail" else 0.10)
    assert median_error(replay(text, earlier)) <= 0.07


@pytest.mark.parametrize("earlier", ["twice as fast", "unrelated times", "fewer jobs"])
def test_an_earlier_run_that_differs_does_not_mislead(earlier, write_log):
    rng = random.Random(1)
    workflow = independent(rng)
    other = {
        "twice as fast": rerun(workflow, rng, speed=2),
        "unrelated times": independent(rng),
        "fewer jobs": independent(rng, jobs=40),
    }[earlier]
    text, history = "".join(log_lines(workflow)), write_log("".join(log_lines(other)))

    assert median_error(replay(text, history)) <= median_error(replay(text)) + 0.015


def test_there_is_no_estimate_before_a_job_has_ended_unless_there_is_history(write_log):
    path = write_log(until(COMPLETED, " 0 1 1000 "))

    assert MakeflowLog(path).poll(START + 4).eta_seconds is None
    assert MakeflowLog(path, history=write_log(COMPLETED)).poll(START + 4).eta_seconds == pytest.approx(
        76, abs=3
    )


def test_time_left_falls_while_jobs_age_and_rises_once_they_are_overdue(write_log):
    log = MakeflowLog(write_log(RUNNING), history=write_log(COMPLETED))

    fresh, older, overdue = (log.poll(START + seconds).eta_seconds for seconds in (31, 45, 1000))

    assert (fresh, older) == pytest.approx((49, 35), abs=3)
    assert overdue > fresh


def test_failed_jobs_and_their_descendants_are_not_work_to_do(read):
    works = [Node("work", 10)] * 10
    doomed = [Node("work", 10, [40])] * 30
    text = "".join(log_lines(Workflow([*works, *doomed, Node("check", 1, failures=TRIES)], slots=1)))

    snapshot = read(until(text, " 4 1 1004 "))

    assert (snapshot.counts.failed, snapshot.counts.waiting) == (1, 34)
    assert snapshot.eta_seconds == pytest.approx(50, abs=3)


def test_a_long_workflow_is_estimated_without_playing_every_job(read):
    lines = log_lines(Workflow([Node("work", 10)] * 20_000, slots=50), verbose=False, files=False)

    snapshot = read("".join(next(lines) for _ in range(10_000)))

    assert snapshot.eta_seconds == pytest.approx(3010, rel=0.01)
