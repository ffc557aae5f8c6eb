"""Whole runs on a store that ignores the conditions of a write, which the proxy plays."""

import pytest

import tailrace as api
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.storage.atomic import NoConditionalWrites
from tests.cluster.datasets import contents
from tests.cluster.lake import DAY, kill


@pytest.fixture(autouse=True)
def without_conditions(s3, monkeypatch):
    monkeypatch.setattr(s3, "ignored_headers", ("If-Match", "If-None-Match"))


def current_sample(lake, on_disk):
    """Which sample the current version was made from. It must be whole, and the only current one."""
    states = [version["state"] for version in api.history("pods", DAY, home=lake.home)]
    assert states.count("current") == 1 and api.verify(lake.current("pods"))
    found = contents(lake.current("pods"))
    return next(sample for sample in ("day-1", "day-2") if on_disk("pods", sample) == found)


def hold_the_second_sample(lake):
    lake.configure("checks: {pods: [{figure: pods, max: 1200}]}\n")
    lake.land("pods")
    lake.run("pods")
    lake.land("pods", sample="day-2")
    with pytest.raises(TailraceError, match="1,200"):
        lake.run("pods")


def test_a_day_is_held_approved_and_rolled_back(lake, on_disk):
    hold_the_second_sample(lake)
    seen = [current_sample(lake, on_disk)]
    for action in (api.approve, api.rollback):
        action("pods", DAY, home=lake.home)
        seen.append(current_sample(lake, on_disk))

    assert seen == ["day-1", "day-2", "day-1"]


def test_a_dead_runs_work_is_done_afresh(lake, s3, on_disk):
    lake.land("pods")
    with s3.holding(lambda request: request.matches("PUT", r"/manifest\.json$"), passes=False) as hold:
        child = lake.start("pods")
        hold.wait()
        kill(child)

    with s3.recording() as requests:
        lake.run("pods")

    assert [request for request in requests if request.matches("PUT", "/results/")]
    assert current_sample(lake, on_disk) == "day-1"
    assert lake.keys("work") == set()


def test_trace_ids_are_refused_by_name_and_doctor_says_so(lake, tailrace):
    lake.land("traces")

    with pytest.raises(NoConditionalWrites, match=rf"s3://{lake.bucket}/state/traces/ids\.json"):
        lake.run("traces")

    assert lake.states() == {("traces", DAY): "failed"}
    findings = tailrace("doctor", "--home", lake.home).stdout
    assert f"s3://{lake.bucket}/state lacks conditional writes" in findings
