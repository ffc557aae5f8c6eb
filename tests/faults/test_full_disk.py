import tempfile

import pytest

from tailrace import TransientError
from tailrace.sdk.errors import explain
from tests.faults.conftest import DAY, PIPELINES, Partition, fill


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_full_disk_is_a_passing_fault_and_loses_nothing(small_disk, monkeypatch, pipeline):
    monkeypatch.setattr(tempfile, "tempdir", str(small_disk))
    partition = Partition(small_disk / "home", pipeline)
    size = sum(file.stat().st_size for file in partition.dataset.rglob("*"))

    for leaving in (0, 24 << 10, size // 4, size // 2):
        partition.swap()
        fill(small_disk, leaving)
        with pytest.raises((OSError, TransientError)) as caught:
            partition.run()
        assert any(words in explain(caught.value) for words in ("No space left", "disk is full"))
        assert partition.result() == partition.results[3 - partition.sample]
        (small_disk / "filler").unlink()
        partition.check_recovers()


def test_the_command_reports_a_full_disk_in_one_line(small_disk, tailrace):
    partition = Partition(small_disk / "home", "pods")
    partition.swap()
    fill(small_disk, 100 << 10)

    result = tailrace("run", "pods", "--partition", DAY, "--home", partition.home, status=1)

    assert "No space left on device" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
