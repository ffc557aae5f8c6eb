import os
import shutil

import pytest

import tailrace as api
from tailrace import InputError, TailraceError, words
from tailrace.words.stages import merge, unit_counter, units
from tests.words.corpus import contents, counted, kit_profile, random_documents, rows, saved, write_parquet

DAY = "2026-03-01"


@pytest.fixture
def landing(tmp_path):
    return tmp_path / "landing/words" / DAY


@pytest.fixture
def run(tmp_path):
    return lambda **options: api.run(
        "words", DAY, options={"tokenizer": "kit", "accept": ["all"]} | options, force=True, home=tmp_path
    )


def entries(home):
    return sorted((home / "cache/words").glob("*.counts"))


def bytes_counted(result):
    return next(stage["done"] for stage in result.manifest["stages"] if stage["name"] == "count")


def test_only_an_added_file_is_counted_and_other_options_count_again(tmp_path, landing, run):
    old, new = random_documents(200), ["A late file, don't"]
    write_parquet(landing / "old.parquet", old, row_group_size=20)
    run(shards=3)
    for entry in entries(tmp_path):
        os.utime(entry, (1, 1))
    added = write_parquet(landing / "added.parquet", new)
    shutil.copy(landing / "old.parquet", landing / "copy.parquet")

    result = run()

    assert bytes_counted(result) == added.stat().st_size
    assert rows(result.path) == counted(old + old + new)
    assert [entry.stat().st_mtime > 1 for entry in entries(tmp_path)] == [True] * 4
    assert words.lookup(run(tokenizer="unicode").path, "don't")[0].count == 1


HARMS = {
    "removed": lambda path, other: path.unlink(),
    "first byte": lambda path, other: path.write_bytes(b"?" + path.read_bytes()[1:]),
    "emptied": lambda path, other: path.write_bytes(b""),
    "another entry": lambda path, other: shutil.copy(other, path),
}


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("harm", HARMS)
def test_an_entry_that_is_harmed_between_runs_or_during_one_is_made_again(
    tmp_path, landing, run, monkeypatch, harm, shards
):
    saved(landing, "a.txt", "alpha\nbeta\n" * 9)
    saved(landing, "b.txt", "gamma\ndelt\n" * 9)
    expected = contents(run(shards=shards).path)
    HARMS[harm](*entries(tmp_path)[:2])
    assert contents(run(shards=shards).path) == expected
    plan = merge.plan

    def plan_then_harm(*arguments):
        planned = plan(*arguments)
        HARMS[harm](*entries(tmp_path)[:2])
        return planned

    monkeypatch.setattr(merge, "plan", plan_then_harm)

    assert contents(run(shards=shards).path) == expected


@pytest.mark.parametrize("shards", [1, 2])
def test_a_file_that_is_swapped_after_its_hashing_is_not_cached(tmp_path, landing, run, monkeypatch, shards):
    source, count = saved(landing, "a.txt", "alpha\nalpha\n"), unit_counter.UnitCounter.count

    def swap_then_count(*arguments):
        stat = source.stat()
        source.write_text("omega\nomega\n")
        os.utime(source, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        count(*arguments)

    monkeypatch.setattr(unit_counter.UnitCounter, "count", swap_then_count)

    with pytest.raises(TailraceError, match=r"changed .*during the run"):
        run(shards=shards)
    assert entries(tmp_path) == []


def test_what_was_set_aside_is_said_again_from_the_cache(landing, run):
    saved(landing, "a.jsonl", '{"text": "a"}\n{"text": "\\ud83d"}\n')
    saved(landing, "b.parquet", "junk")
    first = run(skip_bad_files=True, skip_bad_records=True).manifest

    again = run()

    assert (bytes_counted(again), again.manifest["warnings"]) == (0, first["warnings"])
    assert all(text in " ".join(first["warnings"]) for text in ("b.parquet", "line 2"))
    assert first["details"]["unread_files"] == ["b.parquet"]
    with pytest.raises(InputError, match="line 2"):
        run(skip_bad_records=False)


def test_many_small_files_share_entries_and_a_bad_one_costs_only_itself(tmp_path, landing, run, monkeypatch):
    monkeypatch.setattr(units, "_BATCH_FILES", 32)
    for number in range(200):
        saved(landing, f"{number:03}.txt", f"file {number}\n")
    run()
    assert 1 < len(entries(tmp_path)) < 20
    saved(landing, "100-bad.txt", b"lost\n\xff\n")
    saved(landing, "100-good.txt", "late\n")

    result = run(skip_bad_files=True)

    assert 0 < bytes_counted(result) < 1000
    assert rows(result.path) == counted([*(f"file {number}" for number in range(200)), "late"])
    assert result.manifest["details"]["unread_files"] == ["100-bad.txt"]
    assert contents(result.path) == contents(kit_profile(landing, tmp_path / "direct", skip_bad_files=True))
