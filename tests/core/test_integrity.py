"""Nothing damaged is published or called current, and one partition's fault stays its own."""

import os
import random
import shutil
import time

import pytest

import tailrace
from tailrace import InputError
from tailrace.airflow.local.logs import excess_logs
from tailrace.config.workspace import Workspace
from tailrace.plan.status import partition_states
from tailrace.runner.housekeeping import find_leftovers
from tailrace.store.catalog import Catalog
from tests import lines
from tests.core.conftest import DAY, publish

RIGHT = {"a.txt": 2, "b.txt": 1}
OTHER_DAY = "2026-01-06"


def flip_a_byte(path, chance):
    data = bytearray(path.read_bytes())
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(4)
    path.write_bytes(data)


def clean(lab, **arguments):
    found = [*find_leftovers(Workspace(lab.home), **arguments), *excess_logs(Workspace(lab.home))]
    for leftover in found:
        leftover.remove()
    return [leftover.kind for leftover in found]


@pytest.mark.parametrize("seed", range(3))
def test_a_flipped_byte_in_any_work_file_is_made_again_on_a_resume(lab, seed):
    chance, number = random.Random(seed), 0
    while True:
        run = lab.begin(force=True)
        run.stages.run_all()
        run.fail("stopped.")
        files = sorted(path for path in run.work.folder.rglob("*") if path.is_file())
        if number == len(files):
            break
        flip_a_byte(files[number], chance)
        shutil.rmtree(lab.home / "published", ignore_errors=True)

        assert tailrace.verify(lab.run().path) and lab.counts() == RIGHT, files[number]
        assert lab.run().manifest["figures"] == {"lines": 3}
        number += 1


@pytest.mark.parametrize("name", ["files/0.json", "output/lines.json"])
@pytest.mark.parametrize(
    "harm", [os.unlink, lambda path: path.write_text(path.read_text().replace("2", "7"))]
)
def test_work_that_is_damaged_during_a_run_is_made_again_before_publishing(lab, name, harm):
    run = lab.begin()
    run.stages.run_all()
    harm(run.work.folder / name)

    publish(run)

    assert lab.counts() == RIGHT and tailrace.verify(lab.published())


def test_a_file_that_a_shard_opened_by_itself_is_checked_too(lab):
    plain = '(job.output / "lines.json").write_text(json.dumps(counts))'
    lines.install(
        lab.home, source=lines.LINES.replace('write_json(job.output / "lines.json", counts)', plain)
    )
    run = lab.begin()
    run.stages.run_all()
    run.fail("stopped.")
    (run.work.output / "lines.json").write_text("{}")

    lab.run()

    assert lab.counts() == RIGHT


def test_force_hashes_an_input_that_kept_its_size_and_time(lab):
    before, file = lab.run().manifest["inputs"][1]["sha256"], lab.land() / "b.txt"
    times = file.stat().st_atime_ns, file.stat().st_mtime_ns
    file.write_text("x\ny\nz\n")
    os.utime(file, ns=times)

    assert lab.run(force=True).manifest["inputs"][1]["sha256"] != before


@pytest.mark.parametrize(
    ("harm", "detail"),
    [
        (lambda folder: (folder / "lines.json").unlink(), "lines.json: missing"),
        (lambda folder: (folder / "lines.json").write_text(""), "lines.json: 0 bytes, not"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "manifest.json").unlink(), "manifest"),
        (shutil.rmtree, "missing"),
    ],
)
@pytest.mark.parametrize("was_indexed", [True, False])
def test_a_damaged_dataset_shows_and_is_mended(lab, harm, detail, was_indexed):
    folder = lab.run().path
    if was_indexed:
        lab.states()
    harm(folder)

    (status,) = partition_states(Workspace(lab.home), "lines")

    assert (status.state, status.needs_a_run) == ("damaged", True)
    assert detail in status.detail or "manifest" in status.detail
    assert lab.run().recomputed and lab.states() == {DAY: "published"} and lab.counts() == RIGHT


def test_a_copy_without_links_gets_back_the_version_that_was_current(lab):
    first = lab.run().path
    lab.run(force=True)
    tailrace.rollback("lines", DAY, home=lab.home)
    shutil.rmtree(lab.land())
    lab.published().unlink()

    assert lab.states() == {DAY: "published"} and lab.published().resolve() == first


def test_a_damaged_run_record_stops_no_other_day_and_is_cleaned_up(lab):
    failed = lab.begin()
    failed.fail("stopped.")
    (lab.home / "state" / "runs" / "lines" / f"{failed.record.id}.json").write_text("")
    lab.land(OTHER_DAY, a="x\n")

    assert lab.run(OTHER_DAY).recomputed
    assert clean(lab) + clean(lab) == ["work of a dead run", "old run record"]


@pytest.mark.parametrize("place", [f"landing/lines/{DAY}/me", "landing/lines/me", "published/lines/me"])
def test_a_looping_link_affects_no_other_partition(lab, place):
    lab.land(OTHER_DAY, a="x\n")
    lab.run(OTHER_DAY)
    (lab.home / place).symlink_to("me")

    assert lab.states()[OTHER_DAY] == "published"
    assert not lab.run(OTHER_DAY).recomputed


@pytest.mark.parametrize(
    ("name", "target"), [("latest", "."), ("up", ".."), ("0.txt", "a.txt"), ("again", "deep")]
)
def test_no_file_is_counted_twice_through_a_link(lab, name, target):
    lab.land(OTHER_DAY, other="x\n")
    (lab.land() / "deep").mkdir()
    (lab.land() / "deep" / "c.txt").write_text("c\n")
    (lab.land() / name).symlink_to(target)

    lab.run()

    assert lab.counts() == RIGHT | {"deep/c.txt": 1}


def test_a_file_name_cannot_forge_a_line_of_output(lab, tailrace):
    (lab.land() / "x\nFAKE.doc").touch()
    said = tailrace("run", "lines", "--partition", DAY, "--home", lab.home, status=1).stderr
    (lab.land() / "x\nFAKE.txt").write_bytes("é".encode() + b"\xff")
    said += tailrace("run", "lines", "--partition", DAY, "--home", lab.home, status=2).stderr

    assert "x\\nFAKE.doc" in said and "x\\nFAKE.txt" in said and "\nFAKE" not in said


def test_clean_applies_the_bounds_of_records_cache_logs_and_failed_work(lab):
    lab.configure("keep_runs: 2\nmax_cache: 2K\nkeep_logs_days: 5")
    for _ in range(4):
        lab.run()
    old = time.time() - 6 * 86400
    for number, name in enumerate(
        ["cache/lines/old/a", "cache/lines/new", "airflow/logs/dag_id=x/run_id=old/a.log"]
    ):
        (lab.home / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.home / name).write_bytes(bytes(1500))
        for path in (lab.home / name, (lab.home / name).parent):
            os.utime(path, (old + number,) * 2)
    (lab.home / "airflow/logs/dag_id=x/run_id=new").mkdir()
    lab.land(OTHER_DAY, a="x\n")
    lab.begin(OTHER_DAY).fail("stopped.")

    assert clean(lab, work_days=7) == ["old run record", "old run record", "cache entry", "old Airflow log"]
    assert clean(lab) == ["work of a dead run"]
    assert len(Catalog(Workspace(lab.home)).runs("lines", partition=DAY)) == 2
    assert [path.name for path in (lab.home / "cache" / "lines").iterdir()] == ["new"]


def test_clean_cuts_a_long_server_log_down_to_its_end(lab):
    lab.configure("max_server_log: 1K")
    log = lab.home / "airflow" / "logs" / "scheduler.log"
    log.parent.mkdir(parents=True)
    log.write_text("".join(f"line {number}\n" for number in range(1000)))

    clean(lab)

    assert log.read_text().splitlines() == [f"line {number}" for number in range(944, 1000)]


def test_a_dangling_link_is_named(lab):
    (lab.land() / "c.txt").symlink_to("gone")

    with pytest.raises(InputError, match=r"c\.txt: this link to gone leads nowhere"):
        lab.run()
