import subprocess
import sys
from signal import SIGINT, SIGKILL, SIGTERM

import pytest

import tailrace
from tailrace.store.versions import PartitionVersions
from tests.conftest import ROOT
from tests.faults.conftest import DAY, PIPELINES


def run_until(partition, signal, nth):
    partition.swap()
    arguments = [int(signal), nth, partition.home, "run", partition.pipeline, "--partition", DAY]
    command = [sys.executable, "-m", "tests.faults.interrupted", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def interrupt_at(partition, choose_points):
    changes = int(run_until(partition, SIGKILL, 0).stdout.split()[-1])
    for signal, nth in choose_points(changes):
        result = run_until(partition, signal, nth)
        assert result.returncode == (-signal if signal == SIGKILL else 128 + signal), (nth, result.stderr)
        assert "Traceback" not in result.stderr
        partition.check_recovers()


@pytest.mark.parametrize("partition", PIPELINES, indirect=True)
def test_an_interrupted_run_loses_nothing(partition):
    interrupt_at(partition, lambda n: [(SIGKILL, n // 2), (SIGTERM, n // 3), (SIGINT, n * 2 // 3)])


@pytest.mark.slow
@pytest.mark.parametrize("partition", PIPELINES, indirect=True)
def test_a_run_killed_at_many_points_loses_nothing(partition):
    interrupt_at(partition, lambda n: [(SIGKILL, n * ninth // 9) for ninth in range(1, 9)])


@pytest.mark.slow
@pytest.mark.parametrize("partition", ["lines"], indirect=True)
@pytest.mark.parametrize(("signal", "step"), [(SIGKILL, 1), (SIGTERM, 5)])
def test_a_run_killed_before_any_of_its_writes_loses_nothing(partition, signal, step):
    interrupt_at(partition, lambda n: [(signal, nth) for nth in range(1, n + 1, step)])


@pytest.mark.parametrize("partition", ["lines"], indirect=True)
def test_a_killed_run_is_shown_as_failed(partition):
    run_until(partition, SIGKILL, 30)

    assert partition.state() == "failed"


@pytest.mark.parametrize("partition", PIPELINES, indirect=True)
def test_two_runs_at_once_both_publish_whole(partition):
    partition.swap()
    command = [sys.executable, "-m", "tailrace", "run", partition.pipeline, "--partition", DAY, "--force"]
    runs = [subprocess.Popen([*command, "--home", partition.home], stderr=subprocess.PIPE) for _ in range(2)]

    messages = [run.communicate()[1] for run in runs]

    assert [run.returncode for run in runs] == [0, 0], messages
    partition.check_recovers()


@pytest.mark.parametrize("partition", ["lines"], indirect=True)
def test_a_run_that_commits_after_a_later_one_leaves_no_double(partition, monkeypatch):
    def store_after_another_run(*arguments):
        monkeypatch.setattr(PartitionVersions, "store", store)
        tailrace.run("lines", DAY, force=True, home=partition.home)
        return store(*arguments)

    partition.swap()
    store = PartitionVersions.store
    monkeypatch.setattr(PartitionVersions, "store", store_after_another_run)

    tailrace.run("lines", DAY, force=True, home=partition.home)

    partition.check_recovers()
