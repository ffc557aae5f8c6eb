"""A version goes only on proof that it can, and only after there has been time to notice."""

import shutil
import time
from unittest.mock import patch

import pytest

import tailrace
from tailrace.config.workspace import Workspace
from tailrace.runner.publish import Held
from tailrace.store import removal
from tailrace.store.partition import list_current
from tailrace.store.pointers import list_pointers
from tests.core.conftest import DAY, publish
from tests.store.interruptions import killed_at

AT_ONCE = "keep_replaced_days: 0\n"


def test_clean_keeps_the_datasets_of_a_copy_that_has_no_links(day):
    day.deliver(10, 20, 30)
    day.configure(AT_ONCE)
    shutil.rmtree(day.home / "landing")
    day.published().unlink()

    day.clean(keep=1)

    assert (day.rows(), day.stored()) == (30, [10, 20, 30])


@pytest.mark.parametrize("command", ["clean", "run"])
@pytest.mark.parametrize("damage", ["lost", "emptied", "changed"])
@pytest.mark.parametrize("file", ["ledger", "copy"])
def test_the_command_that_meets_a_damaged_ledger_removes_nothing_and_repairs_it(day, file, damage, command):
    day.deliver(10, 20, 30)
    day.configure(AT_ONCE)
    path, intact = getattr(day, file), day.ledger.read_bytes()
    changed = intact.replace(b'"replaced"', b'"removing"', 1)
    path.unlink() if damage == "lost" else path.write_bytes(b"" if damage == "emptied" else changed)

    getattr(day, command)()

    assert (day.stored(), path.read_bytes()) == ([10, 20, 30], intact)


def test_nothing_goes_while_a_manifest_is_unreadable(day):
    day.deliver(10, 20, 30, 40)
    day.configure(AT_ONCE)
    manifest = day.versions()[1] / "manifest.json"
    intact = manifest.read_bytes()
    manifest.write_text("{")

    day.clean()
    assert day.stored() == [10, 20, 30, 40]

    manifest.write_bytes(intact)
    day.clean()
    assert day.stored() == [30, 40]


def test_nothing_goes_while_one_byte_of_the_current_version_is_wrong(day):
    day.deliver(10, 20, 30)
    day.configure(AT_ONCE)
    result = day.published() / "lines.json"
    result.write_text(result.read_text().replace("30", "31"))

    day.clean()

    assert day.stored() == [10, 20, 31]


def test_a_replaced_version_stays_for_seven_days_whatever_keep_versions_says(day):
    day.deliver(10)
    day.run(options={"keep_blank": True})

    for days, stored in ((6.9, [10, 11]), (7.1, [11])):
        with patch.object(removal, "time", wraps=time) as clock:
            clock.time.return_value = time.time() + days * 24 * 3600
            day.clean(keep=1)
        assert day.stored() == stored


def test_the_last_version_whose_inputs_are_gone_stays(day):
    day.configure(AT_ONCE)
    day.deliver(10, 20, 30)
    day.run(options={"keep_blank": True})

    day.clean(keep=1)

    assert day.stored() == [20, 31]


@pytest.mark.parametrize("waste", ["damaged", "forced", "raced"])
def test_a_damaged_version_or_a_double_does_not_push_out_an_intact_one(day, waste):
    day.configure(AT_ONCE)
    day.deliver(10)
    slow = day.begin(options={"keep_blank": True})
    day.run(options={"keep_blank": True})

    if waste == "damaged":
        (day.published() / "report.html").unlink()
    publish(slow) if waste == "raced" else day.run(force=waste == "forced")

    assert day.stored() == [10, 11]


def test_no_version_goes_that_is_later_than_the_current_one(day):
    day.deliver(10, 20, 30, 40)
    tailrace.rollback("lines", DAY, day.versions()[0].name, home=day.home)
    day.configure(AT_ONCE)

    day.clean(keep=1)

    assert day.stored() == [10, 20, 30, 40]


def test_deliveries_that_have_shrunk_never_replace_the_good_one(day):
    day.configure(AT_ONCE, has_check=False)
    day.deliver(1000)

    for count in (100, 102, 104):
        with pytest.raises(Held, match="fewer than the 1,000"):
            day.deliver(count)

    assert (day.rows(), day.stored()) == (1000, [1000, 104])


def test_a_removal_that_is_killed_at_any_point_is_finished_later(day):
    day.deliver(10, 20, 30)
    day.configure(AT_ONCE)
    day.clean(keep=3)

    for scene, nth in day.at_each_point():
        with killed_at(scene.home, nth) as writes:
            scene.clean()
        assert all(tailrace.verify(version["path"]) for version in scene.history())
        scene.clean()
        assert scene.stored() == [20, 30] and len(scene.versions()) == 2
        if len(writes) < nth:
            break
    assert nth > 10


def test_a_listing_of_pointers_leaves_out_an_erased_partition(day, plain_store):
    day.configure(f"published: {plain_store(day.home)}\n")
    day.deliver(10)
    root = Workspace(day.home).published / "lines"
    assert list(list_pointers(root)) == list_current(root) == [DAY]

    day.do("erase", yes=True)

    assert list(list_pointers(root)) == list_current(root) == []
