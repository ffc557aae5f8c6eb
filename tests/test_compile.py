"""`tailrace compile`, on its quickest part. `tests/e2e/test_install.py` runs it whole."""

import pytest

from tailrace.cli import compiling
from tailrace.sdk.errors import TailraceError


@pytest.fixture(autouse=True)
def only_pods(monkeypatch):
    monkeypatch.setattr(compiling, "REHEARSALS", ["pods"])


def test_the_users_workspace_is_left_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "PUBLISHED"):
        monkeypatch.setenv(f"TAILRACE_{name}", str(tmp_path / name))

    compiling.compile_kernels()

    assert "\npods: " in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_failure_names_the_part_the_command_and_the_cause(tmp_path, monkeypatch):
    (tmp_path / "samples" / "pods" / "day-1").mkdir(parents=True)
    monkeypatch.setattr(compiling, "packaged", lambda _: tmp_path)

    with pytest.raises(TailraceError, match=r"(?s)kernels of pods .*tailrace run pods .*samples/day-1: no "):
        compiling.compile_kernels()
