"""Decisions that release 1.1.0 stored stand. That release wrote the archive, with the pipeline `lines`."""

import json
import tarfile
from pathlib import Path

import pytest

import tailrace
from tailrace.runner.publish import Held
from tests.core.conftest import DAY
from tests.store.conftest import OneDay


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("decisions-1.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return OneDay(tmp_path / "workspace")


def rows(old, partition):
    return [(v["rows_out"], v["state"], v["rolled_back"]) for v in old.history(partition)]


def test_nothing_is_stale_and_clean_removes_no_version(old):
    versions = set(old.home.glob("published/*/.versions/*/2*"))

    old.clean(keep=1)
    old.clean(keep=1)

    assert old.states() == {"held": "held", "rolled-back": "published", "cut-short": "stale"}
    assert len(versions) == 7 and all(map(tailrace.verify, versions))


def test_a_held_version_stays_held_with_its_options(old):
    with pytest.raises(Held):
        old.run("held")

    assert rows(old, "held") == [(91, "held", False), (10, "current", False)]


@pytest.mark.parametrize("lost", [None, "rolled-back"], ids=["intact", "no link"])
def test_a_rollback_stands(old, lost):
    if lost:
        old.published(lost).unlink()

    assert not old.run("rolled-back").recomputed
    assert rows(old, "rolled-back") == [(20, "earlier", True), (10, "current", False)]


def test_a_rollback_whose_only_ledger_is_lost_waits_for_a_person(old):
    old.ledger.with_name("rolled-back.json").unlink()

    with pytest.raises(Held, match="Approve it or reject it"):
        old.run("rolled-back")
    tailrace.reject("lines", "rolled-back", home=old.home)

    assert old.run("rolled-back").manifest["rows_out"] == 10


def test_a_change_that_was_recorded_and_never_made_does_not_count(old):
    assert rows(old, "cut-short") == [(10, "current", False)]
    assert old.run("cut-short").manifest["rows_out"] == 20


def test_a_manifest_that_is_unreadable_during_the_upgrade_counts_once_it_is_back(old):
    manifest = old.published("rolled-back") / "manifest.json"
    intact = manifest.read_bytes()
    manifest.write_text("{")
    assert old.states()["rolled-back"] == "damaged"

    manifest.write_bytes(intact)

    assert old.detail("rolled-back") == "10 lines, rolled back by release"


def test_a_fetched_folder_is_final_and_a_refetch_replaces_its_files(old):
    assert not tailrace.run("got", DAY, home=old.home).recomputed

    result = tailrace.run("got", DAY, refetch=True, options={"accept": ["all"]}, home=old.home)

    assert list(json.loads((result.path / "lines.json").read_bytes())) == ["2.txt"]
