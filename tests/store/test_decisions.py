"""What people and checks have decided survives races and damage."""

import shutil
import sqlite3

import pytest

from tailrace import TailraceError, UsageError
from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import Request
from tailrace.runner.advance import advance
from tailrace.runner.publish import Held, Overtaken
from tailrace.runner.run import Run, new_record
from tailrace.store import outbox
from tailrace.store.catalog import Catalog
from tailrace.store.run_records import Process
from tailrace.store.versions import PartitionVersions
from tests.core.conftest import DAY, publish
from tests.store.interruptions import interrupted_at, killed_at

BLANK = {"keep_blank": True}


def begin_recheck(day, **request):
    run = Run(Workspace(day.home), new_record("lines", DAY, process=Process.this()))
    run.request = Request(DAY, **request)
    advance(run, through="count")
    assert run.record.action == "recheck"
    return run


@pytest.mark.parametrize("force", [False, True])
def test_a_run_that_is_under_way_does_not_undo_a_rollback(day, force):
    day.deliver(10)
    day.land_rows(20)
    slow = day.begin(force=force)
    day.run()
    day.do("rollback", by="ada")

    with pytest.raises(Overtaken, match="ada rolled back"):
        publish(slow)

    assert day.rows() == 10


def test_a_run_with_no_options_does_not_drop_those_that_were_set_while_it_worked(day):
    day.land_rows(10)
    with_options, plain = day.begin(options=BLANK), day.begin()
    publish(with_options)

    with pytest.raises(Overtaken):
        publish(plain)

    assert not day.run().recomputed and day.rows() == 11


def test_a_run_does_not_publish_the_options_of_a_version_that_was_rejected_while_it_worked(day):
    day.hold(90, options=BLANK)
    day.land_rows(10)
    slow = day.begin()
    day.do("reject")

    with pytest.raises(Overtaken):
        publish(slow)

    assert day.run().manifest["rows_out"] == 10


def test_a_run_whose_version_is_rejected_at_once_does_not_report_success(day, monkeypatch):
    day.deliver(10)
    change = PartitionVersions.change

    def change_then_reject(versions, edit, event=None):
        result = change(versions, edit, event)
        if event:
            day.do("reject")
        return result

    monkeypatch.setattr(PartitionVersions, "change", change_then_reject)

    with pytest.raises(Overtaken, match="dropped"):
        day.deliver(90)


def test_withdrawing_one_hold_does_not_drop_a_later_one(day):
    day.deliver(10)
    day.hold(90)
    day.land_rows(10)
    slow = begin_recheck(day)
    day.hold(96)

    publish(slow)

    assert day.listed() == {10: "current", 96: "held"}


def test_a_check_that_passes_later_does_not_undo_a_rollback(day):
    day.deliver(10, 50)
    day.hold(50, options=BLANK)
    day.configure("", has_check=False)
    shutil.rmtree(day.home / "landing")
    under_way = begin_recheck(day, is_automatic=True)
    day.do("rollback")

    publish(under_way)
    with pytest.raises(Held):
        begin_recheck(day, is_automatic=True)

    assert day.listed() == {10: "current", 50: "earlier", 51: "held"}


def test_approving_says_that_it_undoes_a_rollback_and_refuses_if_that_is_news(day, caplog):
    day.deliver(10, 50)
    day.hold(50, options=BLANK)

    with (
        interrupted_at(day.home, 1, lambda: day.do("rollback", by="ada")),
        pytest.raises(UsageError, match="has just been rolled back"),
    ):
        day.do("approve")
    day.do("approve")

    assert "approving it undoes the rollback by ada" in caplog.text and day.rows() == 51


@pytest.mark.parametrize("file", ["ledger", "copy"])
def test_a_rollback_survives_the_loss_of_a_ledger(day, file):
    day.deliver(10, 20)
    day.do("rollback")
    getattr(day, file).write_bytes(b"")

    assert not day.run().recomputed and day.rows() == 10


@pytest.mark.parametrize("is_remote", [False, True], ids=["link", "pointer"])
def test_with_both_ledgers_lost_a_person_decides_and_readers_follow(day, plain_store, is_remote):
    day.configure(f"published: {plain_store(day.home)}\n" if is_remote else "")
    day.deliver(10, 20)
    day.do("rollback")
    day.ledger.unlink()
    day.copy.unlink()

    with pytest.raises(Held, match="Approve it or reject it"):
        day.run()
    assert day.rows() == 10
    approved = day.do("approve")

    assert PartitionVersions(Workspace(day.home), "lines", DAY).pointer.read() == approved["version"]


@pytest.mark.parametrize("file", ["manifest.json", "lines.json"])
def test_damage_to_the_current_version_releases_no_hold_and_both_show(day, file):
    day.configure("", has_check=False)
    day.deliver(10)
    day.hold(0)
    (day.published() / file).unlink()

    day.hold(0)

    assert day.status()["state"] == "held" and "Its current version is damaged" in day.detail()
    assert [(v["state"], bool(v["damaged"])) for v in day.history()] == [("held", False), ("current", True)]


def test_a_damaged_held_version_is_made_again_with_its_options(day):
    day.hold(90, options=BLANK)
    (day.versions()[0] / "manifest.json").unlink()

    day.hold(90)

    assert day.do("approve")["rows_out"] == 91


def test_a_repair_keeps_the_manual_options_the_approval_and_the_rollback(day):
    day.hold(90, options=BLANK)
    day.do("approve")
    day.deliver(20)
    day.do("rollback")
    (day.published() / "manifest.json").unlink()

    day.deliver(90, 20)

    assert day.rows() == 91 and day.status()["state"] == "published"


def test_a_repair_keeps_a_rejection(day):
    day.deliver(10)
    day.hold(90)
    day.do("reject")
    (day.published() / "lines.json").unlink()

    day.deliver(10, 90)

    assert day.rows() == 10 and "rejected" in day.detail()


def test_rejecting_a_double_of_the_current_version_does_not_block_its_repair(day):
    day.hold(90)
    day.do("approve")
    day.hold(90, force=True)
    day.do("reject")
    (day.published() / "lines.json").unlink()

    assert day.run().recomputed and day.rows() == 90


def test_reject_drops_the_held_version_and_its_options_until_a_run_is_forced(day):
    day.deliver(50)
    day.hold(50, options=BLANK)

    day.do("reject")

    assert day.listed() == {50: "current"}
    assert not day.run().recomputed and not day.run(options=BLANK).recomputed
    day.hold(50, options=BLANK, force=True)


def test_the_commands_take_several_partitions_or_one_version(day, tailrace):
    days, home = [DAY, "2026-01-06", "2026-01-07"], ["--home", day.home]
    for name in days:
        day.land(name, a="x\n" * 90)
        with pytest.raises(Held):
            day.run(name)
    seen = day.history(days[2])[0]["version"]

    with pytest.raises(UsageError, match="another version is held now"):
        day.do("approve", version=seen)
    refusal = tailrace("approve", "lines", days[0], "2026-01-09", days[1], *home, status=2).stderr
    tailrace("reject", "lines", days[2], "--version", seen[:24], *home)

    assert "lines 2026-01-09: no version is held" in refusal
    assert day.states() == {days[0]: "published", days[1]: "published", days[2]: "missing"}


def test_history_marks_what_is_rolled_back_and_what_is_damaged(day, tailrace):
    day.deliver(10, 20, 30)
    day.do("rollback")
    (day.versions()[0] / "manifest.json").write_text("{")

    rows = tailrace("history", "lines", DAY, "--home", day.home).stdout.splitlines()[1:]

    for row, marks in zip(rows, ["earlier, rolled back", "current", "earlier, damaged"], strict=True):
        assert f" {marks} " in row


def test_nothing_is_committed_while_a_file_is_in_the_links_place(day):
    day.deliver(10, 20)
    day.published().unlink()
    day.published().write_text("my notes")

    with pytest.raises(TailraceError, match="is in the way"):
        day.do("rollback")

    assert day.published().read_text() == "my notes" and day.listed()[20] == "current"


def test_a_rollback_killed_at_any_point_has_an_event_if_and_only_if_it_was_made(day):
    day.deliver(10, 20)
    shutil.rmtree(outbox.folder(Workspace(day.home)))
    outcomes = set()

    for scene, nth in day.at_each_point():
        with killed_at(scene.home, nth) as writes:
            scene.do("rollback")
        events = [event.change.action for event in outbox.unsent(Workspace(scene.home))]
        outcomes.add((scene.rows(), *events))
        assert scene.counts() == {"a.txt": scene.rows()}
        if len(writes) < nth:
            break

    assert outcomes == {(20,), (10, "rolled back")}


def test_a_catalog_of_another_version_is_rebuilt(day):
    day.deliver(10)
    before = Catalog(Workspace(day.home)).partitions("lines")
    with sqlite3.connect(day.home / "catalog.db") as catalog:
        catalog.executescript(
            "UPDATE tailrace_version SET version_num = '99'; UPDATE datasets SET ledger = ''"
        )

    assert Catalog(Workspace(day.home)).partitions("lines") == before
