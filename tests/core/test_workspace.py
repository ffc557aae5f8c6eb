import shutil
import sqlite3
from contextlib import closing

import pytest

import tailrace
from tailrace import InputError, TailraceError, UsageError
from tailrace.config.workspace import Workspace
from tailrace.plan.status import partition_states
from tailrace.runner.housekeeping import find_leftovers
from tailrace.sdk.storage import locations
from tailrace.store.catalog import Catalog
from tests.core.conftest import DAY, Lab


def test_status_tells_the_five_states_apart(lab):
    for day in ("2026-01-06", "2026-01-07", "2026-01-08", "2026-01-09"):
        lab.land(day, a="x\n")
    lab.run()
    lab.run("2026-01-06")
    lab.land("2026-01-06", a="changed\n")
    lab.begin("2026-01-08").fail("no luck.")
    lab.begin("2026-01-09")

    assert list(lab.states().values()) == ["published", "stale", "missing", "failed", "running"]


def test_named_partitions_can_be_listed_apart_from_days(lab):
    for name in ("pilot", "2026-01-31", "2026-02-30"):
        lab.land(name, a="x\n")
        lab.begin(name).fail("no luck.")

    found = partition_states(Workspace(lab.home), "lines", undated=True)

    assert [(status.partition, status.state) for status in found] == [
        ("2026-02-30", "failed"),
        ("pilot", "failed"),
    ]


def test_status_reads_no_input_that_it_has_hashed_before(lab, monkeypatch):
    lab.run()
    lab.land(a="one\n\ntwo\n")
    assert lab.states() == {DAY: "published"}
    monkeypatch.setattr(locations, "checksum", pytest.fail)

    assert lab.states() == {DAY: "published"}


def test_archiving_a_landing_folder_leaves_its_dataset_published(lab):
    lab.run()
    shutil.rmtree(lab.land())

    assert lab.states() == {DAY: "published"}


def indexed(lab):
    catalog = Catalog(Workspace(lab.home))
    return catalog.partitions("lines"), catalog.runs("lines")


def test_a_deleted_catalog_is_rebuilt(lab):
    lab.run()
    lab.land("2026-01-06", a="x\n")
    lab.begin("2026-01-06").fail("no luck.")
    partitions, runs = indexed(lab)

    (lab.home / "catalog.db").unlink()

    assert indexed(lab) == (partitions, runs)
    assert DAY in partitions and len(runs) == 2


@pytest.mark.parametrize("version", ["2", "99"])
def test_a_catalog_of_another_version_is_rebuilt(lab, version):
    lab.run()
    before = indexed(lab)
    with closing(sqlite3.connect(lab.home / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE tailrace_version SET version_num = ?", [version])
        catalog.execute("ALTER TABLE datasets DROP COLUMN ledger")

    assert indexed(lab) == before


@pytest.mark.parametrize("keep_links", [True, False])
def test_a_moved_workspace_works(lab, tmp_path, keep_links):
    lab.run()
    moved = Lab(tmp_path / "elsewhere")
    shutil.copytree(lab.home, moved.home, symlinks=keep_links, copy_function=shutil.copyfile)
    shutil.rmtree(lab.home)

    assert moved.states() == {DAY: "published"}
    assert not moved.run().recomputed
    moved.land(c="more\n")
    assert moved.run().path.is_relative_to(moved.home)
    assert len(moved.counts()) == 3


def test_verify_names_each_damaged_file(lab):
    folder = lab.run().path
    assert tailrace.verify(lab.published()) == "2 files match the manifest"
    (folder / "lines.json").write_text((folder / "lines.json").read_text().replace("2", "7"))
    (folder / "report.html").unlink()
    (folder / "extra.txt").touch()

    with pytest.raises(TailraceError) as caught:
        tailrace.verify(lab.published())

    assert sorted(caught.value.problems) == [
        "extra.txt: not in the manifest",
        "lines.json: the checksum differs",
        "report.html: missing",
    ]


def test_a_manifest_from_a_later_release_is_refused_not_replaced(lab):
    manifest = lab.run().path / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 3', '"format_version": 4'))

    with pytest.raises(InputError, match="Upgrade Tailrace"):
        lab.run()


def test_the_previous_version_is_kept_and_only_our_files_are_removed(lab):
    lab.configure("keep_replaced_days: 0")
    first = lab.run().path
    (first / "my notes.txt").write_text("keep me")
    second, third, fourth = (lab.land(c="x\n" * n) and lab.run().path for n in (1, 2, 3))

    assert lab.versions() == [first, third, fourth]
    assert not second.exists()
    assert sorted(file.name for file in first.iterdir()) == ["manifest.json", "my notes.txt"]


def test_a_folder_of_the_users_in_the_datasets_place_is_left_alone(lab):
    lab.published().mkdir(parents=True)
    (lab.published() / "thesis.txt").write_text("mine")

    with pytest.raises(TailraceError, match="is in the way"):
        lab.run()

    assert (lab.published() / "thesis.txt").read_text() == "mine"


def test_clean_removes_dead_work_and_old_versions_and_nothing_else(lab):
    old, current = lab.run().path, lab.run(force=True).path
    lab.configure("keep_replaced_days: 0")
    for day in ("2026-01-06", "2026-01-07"):
        lab.land(day, a="x\n")
    dead, live = lab.begin("2026-01-06"), lab.begin("2026-01-07")
    dead.fail("no luck.")
    (lab.home / "work" / "lines-of-the-user").mkdir()

    leftovers = list(find_leftovers(Workspace(lab.home), keep=1))
    assert [leftover.location for leftover in leftovers] == [str(dead.work.folder), str(old)]
    for leftover in leftovers:
        leftover.remove()

    assert lab.versions() == [current]
    assert {folder.name for folder in (lab.home / "work").iterdir()} == {live.work.name, "lines-of-the-user"}


def test_a_form_may_name_only_data_in_the_workspace_and_the_allowed_roots(lab, tmp_path):
    for name in ("exports", "exports-private"):
        (tmp_path / name).mkdir()
    (tmp_path / "exports" / "link").symlink_to(tmp_path / "exports-private")
    (lab.home / "landing" / "link").symlink_to(tmp_path / "exports-private")
    lab.configure(f"allowed_roots: [{tmp_path / 'exports'}, 's3://lake/open']")
    workspace = Workspace(lab.home)

    assert workspace.allowed("landing/lines") == lab.home / "landing" / "lines"
    assert workspace.allowed("landing/link/x") == lab.home / "landing" / "link" / "x"
    assert workspace.allowed(f"file://{tmp_path}/exports/a b.txt") == tmp_path / "exports" / "a b.txt"
    assert str(workspace.allowed("s3://lake/open/day")) == "s3://lake/open/day"
    outside = ["..", ".", "~", "landing/../../x", "airflow/airflow.cfg", "tailrace.yaml", "a\0b"]
    outside += [f"{tmp_path}/exports-private", f"{tmp_path}/exports/link/x", f"{tmp_path}/exports/.."]
    outside += [
        "s3://lake/opened",
        "s3://lake/open/../shut",
        "s3://lake/open::zip://x",
        "http://127.0.0.1:1/x",
    ]
    for typed in outside:
        with pytest.raises(UsageError, match="allowed_roots"):
            workspace.allowed(typed)
