"""Whatever goes wrong while a version is held, approved or rolled back, one whole version is current."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from signal import SIGKILL

import pytest

import tailrace
from tailrace import TailraceError
from tests.conftest import ROOT
from tests.core.conftest import DAY, Lab
from tests.faults.conftest import fill
from tests.faults.versions import COMMANDS, Scene


def kill_at(scene, action, nth):
    command = [
        sys.executable,
        "-m",
        "tests.faults.interrupted",
        int(SIGKILL),
        nth,
        scene.home,
        *COMMANDS[action],
    ]
    return subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)


def local_scene(home, action):
    return Scene(home, lambda text: Lab(home).land(a=text), action)


@pytest.mark.parametrize("action", COMMANDS)
@pytest.mark.parametrize("points", [2, pytest.param(10, marks=pytest.mark.slow)])
def test_a_kill_at_any_step_leaves_one_whole_current_version(tmp_path, action, points):
    changes = int(kill_at(local_scene(tmp_path / "count", action), action, 0).stdout.split()[-1])

    for nth in random.Random(points).sample(range(1, changes + 1), min(points, changes)):
        scene = local_scene(tmp_path / str(nth), action)

        assert kill_at(scene, action, nth).returncode == -SIGKILL

        scene.check_recovers()


@pytest.mark.parametrize("action", COMMANDS)
def test_a_full_disk_leaves_one_whole_current_version(small_disk, action):
    for leaving in (0, 4 << 10, 8 << 10):
        scene = local_scene(small_disk / str(leaving), action)
        fill(small_disk, leaving)

        with suppress(OSError, TailraceError):
            scene.act()

        (small_disk / "filler").unlink()
        scene.check_recovers()


@pytest.mark.parametrize("seed", range(4))
def test_a_run_an_approval_and_a_rollback_at_once_leave_one_whole_current_version(tmp_path, seed):
    scene = local_scene(tmp_path, "approve")
    Lab(tmp_path).land(a="x\n" * 5)
    writers = [tailrace.run, tailrace.run, tailrace.approve, tailrace.rollback]
    random.Random(seed).shuffle(writers)

    def write(function):
        with suppress(TailraceError):  # Such as an approval that came too late.
            function("lines", DAY, home=tmp_path)

    with ThreadPoolExecutor(len(writers)) as pool:
        list(pool.map(write, writers))

    assert scene.current_rows() in (1, 2, 5, 99)
    assert [version["state"] for version in tailrace.history("lines", DAY, home=tmp_path)].count(
        "current"
    ) == 1
