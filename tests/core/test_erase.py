"""Data can leave: erasing, `keep_days`, and renaming a feed."""

import gzip
import shutil
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

import tailrace
from tailrace import InputError, TailraceError, UsageError
from tailrace.config.workspace import Workspace
from tailrace.runner.housekeeping import find_leftovers
from tailrace.runner.upkeep import queue_late_partitions
from tailrace.store.catalog import Catalog
from tests import lines
from tests.core.conftest import DAY, publish

NAME = "quillonby"
DAYS = ["2026-01-01", "2026-01-02", "2026-01-03"]


def files_with(home, text):
    def content(file):
        with suppress(Exception):
            return str(pq.read_table(file).to_pylist()).encode()
        with suppress(Exception):
            return gzip.decompress(file.read_bytes())
        return file.read_bytes()

    return [
        file for file in home.rglob("*") if file.is_file() and text.encode() in content(file) + bytes(file)
    ]


def test_no_file_of_the_workspace_has_an_erased_name(tmp_path):
    home, inputs = tmp_path / "home", tmp_path / "in"
    home.mkdir()
    (home / "tailrace.yaml").write_text(
        "feeds:"
        f" {{words: {{input: '{inputs}/{{date}}'}}, recent: {{pipeline: words, after: words, window: 2}}}}"
    )
    for day, text in zip(DAYS, ["the river", f"the {NAME} {NAME}", "the mill"], strict=True):
        (inputs / day).mkdir(parents=True)
        (inputs / day / f"{text.split()[-1]}.txt").write_text(f"{text}\n" * 50)
        for feed in ("words", "recent"):
            tailrace.run(feed, day, home=home)
    tailrace.run("words", DAYS[1], force=True, home=home)
    (inputs / DAYS[1] / f"{NAME}.jsonl").write_text("{")
    with pytest.raises(InputError):
        tailrace.run("words", DAYS[1], home=home)
    catalog = Catalog(Workspace(home))
    assert catalog.runs() and catalog.datasets("words") and catalog.datasets("recent")
    places = {file.relative_to(home).parts[0] for file in files_with(home, NAME)}
    assert places >= {"published", "work", "state", "catalog.db"}

    listed = tailrace.erase("words", DAYS[1], home=home)
    assert tailrace.path("words", DAYS[1], home=home).exists()
    assert tailrace.erase("words", DAYS[1], yes=True, home=home) == listed

    gone = [(one["feed"], one["partition"]) for one in listed["partitions"]]
    assert sorted(gone) == [("recent", DAYS[1]), ("recent", DAYS[2]), ("words", DAYS[1])]
    assert listed["inputs"] == [str(inputs / DAYS[1])] and files_with(inputs, NAME)
    assert tailrace.run("recent", DAYS[2], home=home).manifest["rows_out"] == 50
    assert files_with(home, NAME) == []


def test_only_a_forced_run_publishes_an_erased_partition_again(lab, tailrace):
    lab.run()
    assert "add --yes" in tailrace("erase", "lines", "--home", lab.home, status=2).stderr
    tailrace("erase", "lines", "--yes", "--home", lab.home)
    workspace = Workspace(lab.home)
    queue_late_partitions(workspace, workspace.feed("lines"))
    lab.land(c="more\n")

    assert queue_late_partitions(workspace, workspace.feed("lines")) == [] and lab.states() == {}
    assert tailrace("backfill", "lines", "--force", "--dry-run", "--home", lab.home).stdout == ""
    with pytest.raises(TailraceError, match="it was erased by"):
        lab.run()
    assert lab.run(force=True).recomputed and lab.states() == {DAY: "published"}


def test_a_run_that_is_under_way_does_not_bring_an_erased_partition_back(lab):

    run = lab.begin()
    tailrace.erase("lines", DAY, yes=True, home=lab.home)

    with pytest.raises(TailraceError):
        publish(run)

    assert not lab.published().exists()


def test_keep_days_removes_old_partitions_and_leaves_their_roll_up_current(lab):
    lines.install(lab.home, "shout", lines.SHOUT)
    lab.configure("feeds: {shout: {keep_days: 30}, weekly: {pipeline: lines, after: shout, period: week}}")
    for day in [*(f"2026-01-{number:02}" for number in range(5, 13)), str(Workspace(lab.home).today())]:
        (lab.home / "landing" / "shout" / day).mkdir(parents=True)
        (lab.home / "landing" / "shout" / day / "a.txt").write_text(day)
        tailrace.run("shout", day, home=lab.home)
    week = tailrace.run("weekly", "2026-W02", home=lab.home).path

    for leftover in find_leftovers(Workspace(lab.home)):
        leftover.remove()

    left = [status["partition"] for status in tailrace.status("shout", home=lab.home)]
    assert left == ["2026-01-12", day]  # No week has been made from the 12th yet.
    assert tailrace.status("weekly", home=lab.home)[0]["state"] == "published" and tailrace.verify(week)
    assert "2026-W02" not in str(tailrace.backfill("shout", force=True, dry_run=True, home=lab.home)[:2])


def test_a_partition_that_is_held_after_it_was_listed_does_not_expire(lab):
    lab.configure("feeds: {lines: {keep_days: 1}}\nchecks: {lines: [{figure: rows_out, max: 50}]}")
    current = lab.run().path
    (leftover,) = find_leftovers(Workspace(lab.home))
    lab.land(c="more\n" * 100)
    with pytest.raises(TailraceError, match="held"):
        lab.run()

    leftover.remove()

    assert lab.states() == {DAY: "held"} and tailrace.verify(current)


def test_renaming_moves_a_feed_with_its_history_and_trace_ids(tmp_path, samples):
    (tmp_path / "tailrace.yaml").write_text("feeds: {spans: {pipeline: traces}}")
    shutil.copytree(samples / "traces" / "day-1", tmp_path / "landing" / "spans" / DAYS[0])
    first = tailrace.run("spans", DAYS[0], home=tmp_path).path.name
    state = {file.name: file.read_bytes() for file in (tmp_path / "state" / "spans").glob("*.json")}
    (tmp_path / "tailrace.yaml").write_text("feeds: {calls: {pipeline: traces}}")
    assert "no feed owns the 1 dataset here" in tailrace.problems(home=tmp_path)[0]

    assert tailrace.rename("spans", "calls", home=tmp_path) == 1

    assert tailrace.problems(home=tmp_path) == []
    assert [version["version"] for version in tailrace.history("calls", DAYS[0], home=tmp_path)] == [first]
    assert state and state == {f.name: f.read_bytes() for f in (tmp_path / "state" / "calls").glob("*.json")}
    assert not tailrace.run("calls", DAYS[0], home=tmp_path).recomputed


def test_renaming_never_replaces_another_feeds_datasets(lab):
    lab.configure("feeds: {other: {pipeline: lines}}")
    lab.run()
    theirs = tailrace.run("other", "pilot", input=lab.land(), home=lab.home).path

    with pytest.raises(UsageError, match="other has datasets of its own"):
        tailrace.rename("lines", "other", home=lab.home)

    assert tailrace.verify(theirs)
