"""A program written against a release keeps working, so no released name may go."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT


@pytest.fixture(scope="module")
def names_today():
    command = [sys.executable, "-m", "scripts.public_names"]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())


@pytest.mark.xdist_group("public_names")
@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("*.names")), ids=lambda path: path.stem)
def test_every_released_name_is_still_there(release, names_today):
    released = release.read_text().splitlines()

    assert released
    assert [name for name in released if name not in names_today] == []
