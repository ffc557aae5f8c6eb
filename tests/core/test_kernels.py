import os
import subprocess
import sys

import pytest

USE = "from part.outer import answer; print(answer(), sum(answer.stats.cache_hits.values()))"


@pytest.fixture
def part(tmp_path):
    folder = tmp_path / "part"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "inner.py").write_text("VALUE = 1\n")
    (folder / "outer.py").write_text(
        "from tailrace.core.compute.kernels import kernel\nfrom part.inner import VALUE\n"
        "@kernel\ndef answer():\n    return VALUE\n"
    )
    return folder


def value_and_cache_hits(part, **variables):
    command = [sys.executable, "-B", "-c", USE]
    return subprocess.check_output(command, cwd=part.parent, env=os.environ | variables, text=True).split()


def test_kernels_are_cached_where_neither_the_installation_nor_the_home_can_be_written(part, tmp_path):
    # A file in the folder's place stops even root, whom permissions do not.
    (part / "__pycache__").touch()
    variables = {"HOME": "/dev/null", "XDG_CACHE_HOME": "/dev/null", "TMPDIR": str(tmp_path)}

    assert [value_and_cache_hits(part, **variables) for _ in range(2)] == [["1", "0"], ["1", "1"]]


def test_a_change_in_another_file_of_the_part_compiles_a_kernel_again(part):
    assert value_and_cache_hits(part) == ["1", "0"]
    (part / "inner.py").write_text("VALUE = 22\n")

    assert value_and_cache_hits(part) == ["22", "0"]
