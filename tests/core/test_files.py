import errno
import gzip
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tailrace import InputError
from tailrace.sdk.contract import share_out
from tailrace.sdk.storage.atomic import atomic_folder, atomic_write, syncing_meanwhile, update_file
from tailrace.sdk.storage.locations import find_files
from tailrace.sdk.storage.scratch import scratch_folder


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_text("old")

    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "out") as file:
        file.write(b"half")
        raise KeyboardInterrupt

    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_a_disk_fault_that_only_an_early_sync_hears_of_fails_the_write(tmp_path, monkeypatch):
    (tmp_path / "out").write_text("old")
    has_failed = threading.Event()

    def fail_once(descriptor):
        if not has_failed.is_set():
            has_failed.set()
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail_once)

    with (
        pytest.raises(OSError, match="Input/output"),
        atomic_write(tmp_path / "out") as file,
        syncing_meanwhile(file),
    ):
        file.write(b"new")
        assert has_failed.wait(30)

    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_what_a_killed_writer_left_is_removed_by_the_next(tmp_path):
    script = (
        "import os, pathlib, sys; from tailrace.sdk.storage.atomic import atomic_write\n"
        "with atomic_write(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "out"])
    assert len(list(tmp_path.iterdir())) == 1

    with atomic_write(tmp_path / "out") as file:
        file.write(b"new")

    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("theirs", [{}, {"notes": "mine"}])
def test_an_output_folder_is_replaced_and_other_files_in_it_are_kept(tmp_path, theirs):
    (tmp_path / "out").mkdir()
    for name, text in {"a": "old", **theirs}.items():
        (tmp_path / "out" / name).write_text(text)

    with atomic_folder(tmp_path / "out") as folder:
        (folder / "a").write_text("new")
        (folder / "b").write_text("new")

    assert {p.name: p.read_text() for p in (tmp_path / "out").iterdir()} == {"a": "new", "b": "new", **theirs}
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_no_update_is_lost_when_writers_race(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: update_file(tmp_path / "tally", lambda old: (old or b"") + b"x"), range(40)))

    assert (tmp_path / "tally").read_bytes() == b"x" * 40


def test_files_folders_and_globs_give_each_file_once(tmp_path):
    for name in ("a.txt", "b [1].txt", ".DS_Store", "_SUCCESS"):
        (tmp_path / name).touch()

    found = find_files([tmp_path / "b [1].txt", tmp_path / "*.txt", tmp_path])

    assert [file.name for file in found] == ["b [1].txt", "a.txt"]
    with pytest.raises(InputError, match=r"c\.txt: no such file"):
        find_files([tmp_path / "c.txt"])


def test_a_compression_bomb_is_refused_within_a_memory_limit(tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bytes(1 << 24)) * 1000)  # 16 GiB
    script = (
        "import pathlib, resource, sys; from tailrace.sdk.compressed import open_decompressed\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (300 << 20,) * 2)\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)\n"
        "with open_decompressed(pathlib.Path(sys.argv[1])) as file:\n"
        "    while file.read(1 << 20): pass"
    )

    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "bomb.gz"], capture_output=True, text=True
    )

    assert "bomb.gz: it expands over 500 times" in result.stderr


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(InputError("a.csv", "is odd.", "line 2")))

    assert (type(error), str(error), error.place) == (InputError, "a.csv, line 2: is odd.", "line 2")


def test_work_is_shared_out_evenly_and_in_order():
    assert share_out("abcde", [10, 90, 20, 30, 30], 2) == [["a", "b"], ["c", "d", "e"]]
    assert share_out("ab", [0, 0], 5) == [["a"], ["b"]]


def test_an_output_folder_keeps_its_rights_and_the_shell_that_stands_in_it(tmp_path, monkeypatch):
    for name, mode in (("here", 0o755), ("private", 0o710)):
        (tmp_path / name).mkdir(mode=mode)
    monkeypatch.chdir(tmp_path / "here")

    for target in (Path(), tmp_path / "private"):
        with atomic_folder(target) as folder:
            (folder / "a").touch()

    assert os.listdir() == os.listdir(tmp_path / "private") == ["a"]
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o710


def test_a_scratch_folder_is_private_and_is_removed():
    with scratch_folder() as folder:
        assert folder.stat().st_mode & 0o777 == 0o700

    assert not folder.exists()
