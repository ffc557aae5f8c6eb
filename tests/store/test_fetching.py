"""Fetching harms nothing."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tailrace import TailraceError
from tailrace.runner.fetched_files import move_in
from tests.core.conftest import DAY
from tests.store.interruptions import killed_at

STARTED = "2026-02-01T00:00"


@pytest.fixture
def landing(day):
    """The feed fetches whatever is in the folder `served`."""
    script = 'echo >> calls; cp -R served/. "$0"'
    feed = f"fetch: [sh, -c, '{script}', '{{folder}}'], options: {{accept: [all]}}"
    day.configure(f"feeds: {{lines: {{{feed}}}}}\n")
    return day.home / "landing" / "lines" / DAY


def fill(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def serve(day, **files):
    fill(day.home / "served", {f"{stem}.txt": text for stem, text in files.items()})


def texts(folder):
    return {file.stem: file.read_text() for file in folder.glob("*.txt")}


def test_a_refetch_keeps_modes_links_and_corrections(day, landing, tmp_path, caplog):
    serve(day, a="old", b="old")
    day.run()
    (landing / "private").mkdir(mode=0o700)
    (landing / "linked").symlink_to(fill(tmp_path / "archive", {"c.txt": "big"}))
    (landing / "a.txt").write_text("corrected")
    (landing / "b.txt").chmod(0o600)
    landing.chmod(0o700)
    serve(day, a="new", b="new")

    for _ in range(2):
        day.run(refetch=True)

    assert texts(landing) == {"a": "corrected", "b": "new"} and "so they stay: a.txt" in caplog.text
    assert [(landing / name).stat().st_mode & 0o777 for name in ("", "private", "b.txt")] == [
        0o700,
        0o700,
        0o600,
    ]
    assert (landing / "linked").is_symlink()


@pytest.mark.parametrize("damage", [None, "{", '{"format_version": 2}'], ids=["lost", "cut", "emptied"])
def test_after_damage_to_the_mark_the_earlier_files_are_not_read_beside_the_new_ones(day, landing, damage):
    serve(day, first="one\n")
    day.run()
    mark = landing / ".fetched"
    mark.write_text(damage) if damage else mark.unlink()
    serve(day, second="two\n")

    day.run(refetch=not damage)

    assert day.counts() == {"second.txt": 1} and list(json.loads(mark.read_text())["files"]) == ["second.txt"]


@pytest.mark.parametrize("markers", [{}, {"_SUCCESS": ""}], ids=["nothing", "only a marker"])
def test_a_fetch_that_writes_no_data_is_not_final_and_removes_nothing(day, landing, markers):
    fill(day.home / "served", markers)
    with pytest.raises(TailraceError):
        day.run()
    serve(day, a="late")
    day.run()
    fill(day.home / "served", markers)

    with pytest.raises(TailraceError, match="wrote no file this time"):
        day.run(refetch=True)

    assert texts(landing) == {"a": "late"}


def test_two_runs_at_once_fetch_once(day, landing):
    serve(day, a="one\n")

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: day.run(), range(2)))

    assert results[0].path == results[1].path and (day.home / "calls").read_text() == "\n"


@pytest.mark.parametrize("has_checksums", [True, False], ids=["today's mark", "a mark of release 1.1"])
def test_a_refetch_killed_at_any_point_is_finished_by_the_next(day, landing, has_checksums):
    serve(day, changes="old", goes="old", corrected="old", corrected_and_goes="old")
    day.run()
    if not has_checksums:
        (landing / ".fetched.copy").unlink()
        names = sorted(file.name for file in landing.glob("*.txt"))
        (landing / ".fetched").write_text(
            json.dumps({"format_version": 1, "on": "2026-02-01", "files": names})
        )
    for file in landing.iterdir():
        os.utime(file, (1e9, 1e9))
    theirs = dict.fromkeys(["corrected", "corrected_and_goes", "added"], "mine")
    day.land(**theirs)
    serve(day, changes="newest", corrected="newest")

    for scene, nth in day.at_each_point():
        folder = scene.home / landing.relative_to(day.home)
        fetched = fill(
            scene.home / "new", dict.fromkeys(["changes.txt", "corrected.txt", "comes.txt"], "new")
        )
        before = texts(folder)
        with killed_at(scene.home, nth) as writes:
            move_in(fetched, folder, STARTED)
        if len(writes) < nth:
            break
        # A folder that is half replaced is fetched again without being asked.
        scene.run(refetch=texts(folder) == before)
        assert texts(folder) == theirs | {"changes": "newest"}
    assert nth > 8


def test_start_and_end_are_the_bounds_of_the_period(day):
    command = [
        "sh",
        "-c",
        'echo "$@" > "$0/a.txt"',
        "{folder}",
        "{start}",
        "{end}",
        "{end:%H}",
        "{partition}",
    ]
    day.configure(
        f"timezone: Europe/Paris\nfeeds: {{lines: {{period: hour, fetch: {json.dumps(command)}}}}}\n"
    )

    day.run("2026-01-05T23")

    arguments = texts(day.home / "landing" / "lines" / "2026-01-05T23")["a"].split()
    assert arguments == ["2026-01-05T23:00:00+01:00", "2026-01-06T00:00:00+01:00", "00", "2026-01-05T23"]
