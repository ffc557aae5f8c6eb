"""A workspace that several Unix users share."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import tailrace
from tests import lines
from tests.core.conftest import DAY
from tests.store.conftest import OneDay

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")

USER, GROUP = 54321, 54321


@pytest.fixture(scope="module")
def python():
    """An interpreter of this version that the second user may run, with this environment's packages."""
    name, paths = "python{}.{}".format(*sys.version_info), [str(Path(tailrace.__file__).parents[1])]
    environment = {"PYTHONPATH": os.pathsep.join([*paths, *(p for p in sys.path if "site-packages" in p)])}
    user = {"user": USER, "group": GROUP, "extra_groups": [], "umask": 0o002, "cwd": "/"}
    for program in filter(None, [sys.executable, shutil.which(name, path=os.defpath)]):

        def run(*arguments, program=program):
            command = [program, *map(str, arguments)]
            return subprocess.run(command, env=environment, capture_output=True, text=True, **user)

        with suppress(PermissionError):
            if run("-c", "import tailrace.api").returncode == 0:
                return run
    pytest.skip("no other user may read this Python or this checkout")


@contextmanager
def workspace(umask):
    """pytest's own temporary folders are closed to other users."""
    before = os.umask(umask)
    try:
        with tempfile.TemporaryDirectory() as folder:
            os.chown(folder, -1, GROUP)
            os.chmod(folder, 0o2777 & ~umask)
            day = OneDay(Path(folder) / "home")
            lines.install(day.home)
            day.configure(
                "feeds: {got: {pipeline: lines, fetch: [sh, -c, 'echo $$ > $0/a.txt', '{folder}']}}\n"
            )
            day.deliver(10, 20)
            day.hold(90)
            tailrace.run("got", DAY, home=day.home)
            tailrace.run("words", DAY, input=day.home / "landing" / "lines" / DAY, home=day.home)
            tailrace.status(home=day.home)
            yield day
    finally:
        os.umask(before)


def command(python, day, *arguments, status=0):
    result = python("-m", "tailrace", *arguments, "--home", day.home)
    assert result.returncode == status, result.stderr
    assert "denied" not in result.stderr and "Could not" not in result.stderr
    return result.stdout


@pytest.mark.slow
def test_a_second_user_of_the_group_can_use_every_command(python):
    with workspace(0o002) as day:
        for line in (
            f"status; history lines {DAY}; diff lines {DAY}; approve lines {DAY}; rollback lines {DAY}",
            f"run got --partition {DAY} --refetch; backfill lines --from {DAY} --to {DAY} --dry-run",
            f"path lines {DAY}; query; new theirs; erase got {DAY} --yes",
        ):
            for arguments in line.split(";"):
                command(python, day, *arguments.split())
        command(python, day, "run", "lines", "--partition", DAY, "--force", status=1)
        command(python, day, "reject", "lines", DAY)
        day.configure("keep_replaced_days: 0\n")
        day.land_rows(30)
        command(python, day, "run", "lines", "--partition", DAY)
        command(python, day, "clean")

        assert day.stored() == [20, 30] and day.ledger.stat().st_uid == USER


def test_a_user_who_may_only_read_can_run_status_and_query(python):
    with workspace(0o022) as day:
        day.published().unlink()  # That user cannot repair it.

        status = command(python, day, "status")
        answer = command(python, day, "query", "SELECT sum(count) FROM words.words")

    assert "held" in status and status.count(" published ") == 2
    assert answer.split()[-1] == "90"
