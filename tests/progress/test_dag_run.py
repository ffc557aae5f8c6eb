import pytest

from tailrace.progress import Counts
from tailrace.progress.dag_run import DagRunTasks
from tailrace.sdk.errors import UsageError


def poll(run_state, tasks, now=0, memory=None, **choice):
    memory = {} if memory is None else memory
    return DagRunTasks("etl", lambda: (run_state, tasks), memory, **choice).poll(now)


@pytest.mark.parametrize(
    ("run_state", "tasks", "choice", "state"),
    [
        (None, {}, {}, "waiting"),
        ("queued", {"a": None}, {}, "waiting"),
        ("running", {"a": "failed", "b": "running"}, {}, "running"),
        ("running", {"a": "success"}, {}, "running"),
        ("success", {"a": "success", "b": "skipped"}, {}, "completed"),
        ("success", {"a": "failed", "tidy": "success"}, {}, "failed"),
        ("failed", {"a": "skipped"}, {}, "failed"),
        ("running", {"a": "success", "b": "running"}, {"only": ["a"]}, "completed"),
        ("running", {"a_0": "success", "a_1": "up_for_retry"}, {"only": ["a"]}, "running"),
        ("running", {"a": "success", "a_1": "running"}, {"only": ["a"]}, "completed"),
        ("running", {"a": "failed", "b": "upstream_failed"}, {"only": ["b"]}, "failed"),
        ("failed", {"a": "success", "b": "failed"}, {"only": ["a"]}, "completed"),
        ("failed", {"a": "skipped"}, {"only": ["a"]}, "failed"),
        ("running", {"a": "success", "sensor": "deferred"}, {"without": ["sensor"]}, "completed"),
    ],
)
def test_state(run_state, tasks, choice, state):
    assert poll(run_state, tasks, **choice).state == state


def test_mapped_instances_are_counted_under_their_task_and_named_when_they_fail():
    snapshot = poll("failed", {"part_0": "success", "part_1": "failed", "merge": "upstream_failed"})

    assert (snapshot.counts, snapshot.failed_nodes) == (Counts(1, 0, 1, 1, 0, 3), ["part_1"])
    assert [(c.name, c.counts.total) for c in snapshot.categories] == [("merge", 1), ("part", 2)]


def test_rate_and_idle_time_carry_over_through_the_memory():
    memory, tasks = {}, {"a": "success", "b": "running", "c": None, "d": None}
    assert poll("running", tasks, 100, memory).eta_seconds is None
    tasks |= {"b": "success", "c": "running"}
    poll("running", tasks, 120, memory)

    snapshot = poll("running", tasks, 130, memory)

    assert (snapshot.average_per_minute, snapshot.eta_seconds, snapshot.idle_seconds) == (2, 60, 10)


def test_a_misspelt_task_is_an_error():
    with pytest.raises(UsageError, match="etl has no task 'lod'"):
        poll("running", {"load": None}, only=["lod"])
