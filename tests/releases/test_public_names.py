"""A program written against a release keeps working, so no name that its manual shows may go."""

import subprocess
import sys
from pathlib import Path

import pytest

from scripts.public_names import documented
from tests.conftest import ROOT


@pytest.fixture(scope="module")
def names_today():
    command = [sys.executable, "-m", "scripts.public_names", "--all"]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())


@pytest.mark.xdist_group("public_names")
@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("*.names")), ids=lambda path: path.stem)
def test_every_released_name_is_still_there(release, names_today):
    released = release.read_text().splitlines()

    assert released
    assert [name for name in released if name not in names_today] == []


def test_a_release_pins_only_the_python_names_and_tasks_that_its_manual_shows(tmp_path):
    (tmp_path / "sdk.md").write_text("`Pipeline` takes `name`, and is never outdated.")
    (tmp_path / "python.md").write_text("`<group_id>.publish` returns the result.")
    pinned = ["python tailrace.sdk.Pipeline.name", "dag tailrace_words task words.publish", "setting data"]
    pinned += ["python tailrace.airflow.plugin.TailracePlugin"]
    private = ["python tailrace.sdk.Pipeline.outdated", "dag tailrace_words task words.plan_merge"]

    assert documented(pinned + private, tmp_path) == pinned
