"""Seeing a partition's versions, and approving or rolling back."""

import getpass
import json

import pytest

import tailrace
from tailrace import TailraceError, UsageError
from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import Request
from tailrace.plan.status import partition_states
from tailrace.runner.advance import run_partition
from tailrace.runner.housekeeping import find_leftovers
from tailrace.runner.publish import Held
from tailrace.store.outbox import unsent
from tests import lines
from tests.core.conftest import DAY


def publish_each(lab, *counts):
    paths = []
    for count in counts:
        lab.land(a="x\n" * count)
        paths.append(lab.run().path)
    return paths


def hold(lab):
    lab.configure("checks: {lines: [{figure: lines, max: 50}]}")
    lab.land(a="x\n" * 99)
    with pytest.raises(Held):
        lab.run()


def scheduled(lab):
    return run_partition(Workspace(lab.home), "lines", Request(DAY, is_automatic=True)).record


def test_history_lists_the_versions_newest_first(lab, tailrace):
    first, second = publish_each(lab, 2, 3)
    hold(lab)

    listed = tailrace("history", "lines", DAY, "--json", "--home", lab.home).stdout.splitlines()

    versions = list(map(json.loads, listed))
    assert [(v["state"], v["rows_out"]) for v in versions] == [("held", 100), ("current", 4), ("earlier", 3)]
    assert [v["version"] for v in versions[1:]] == [second.name, first.name]
    assert f"published by {getpass.getuser()}" in tailrace("history", "lines", DAY, "--home", lab.home).stdout


def test_diff_shows_inputs_options_figures_and_files(lab, tailrace):
    lab.run()
    (lab.land(c="new\n") / "b.txt").unlink()
    lab.run(options={"keep_blank": True})

    found = json.loads(tailrace("diff", "lines", DAY, "--json", "--home", lab.home).stdout)

    assert [(i["name"], i["change"]) for i in found["inputs"]] == [("b.txt", "removed"), ("c.txt", "added")]
    assert found["options"] == [{"name": "keep_blank", "before": False, "after": True}]
    assert {"name": "lines", "before": 3, "after": 4} in found["figures"]
    assert [file["name"] for file in found["files"]] == ["lines.json", "report.html"]
    assert (
        "keep_blank"
        in tailrace("diff", "lines", DAY, found["after"], found["before"], "--home", lab.home).stdout
    )


def test_approving_makes_the_held_version_current_and_says_who(lab):
    publish_each(lab, 2)
    hold(lab)

    version = tailrace.approve("lines", DAY, by="ana", home=lab.home)

    assert (version["state"], lab.counts()["a.txt"], lab.states()) == ("current", 99, {DAY: "published"})
    assert [(change["action"], change["by"]) for change in version["changes"]] == [("approved", "ana")]
    assert "ana approved this version although it failed a check." in lab.warnings()
    assert not lab.run().recomputed
    assert [event.change.action for event in unsent(Workspace(lab.home))] == ["published", "approved"]
    with pytest.raises(UsageError, match="no version is held"):
        tailrace.approve("lines", DAY, home=lab.home)


@pytest.mark.parametrize("action", [tailrace.approve, tailrace.rollback])
def test_a_damaged_version_is_never_made_current(lab, action):
    earlier, current = publish_each(lab, 2, 3)
    hold(lab)
    for folder in (earlier, lab.versions()[-1]):
        (folder / "lines.json").write_text((folder / "lines.json").read_text().replace("a", "z"))

    with pytest.raises(TailraceError, match="the checksum differs"):
        action("lines", DAY, home=lab.home)

    assert lab.published().resolve() == current


def test_a_rollback_sticks_until_the_files_change_or_a_run_is_forced(lab):
    good, _ = publish_each(lab, 2, 3)

    tailrace.rollback("lines", DAY, by="ana", home=lab.home)

    (status,) = partition_states(Workspace(lab.home), "lines")
    assert (status.state, status.detail, status.needs_a_run) == (
        "published",
        "3 lines, rolled back by ana",
        False,
    )
    assert scheduled(lab).state == "unchanged" and lab.run().path == good
    assert lab.run(options={"threads": 1}).path == good
    assert lab.run(force=True).recomputed and lab.counts()["a.txt"] == 3
    tailrace.rollback("lines", DAY, home=lab.home)
    assert lab.published().resolve() == good
    lab.land(a="all\nfixed\n")
    assert lab.states() == {DAY: "stale"} and scheduled(lab).state == "published"


def test_a_rollback_sticks_although_the_bad_version_had_other_options(lab):
    (good,) = publish_each(lab, 2)
    lab.land(a="bad\n\n")
    lab.run(options={"keep_blank": True})

    tailrace.rollback("lines", DAY, home=lab.home)

    assert scheduled(lab).state == "unchanged" and lab.published().resolve() == good


def test_rolling_back_twice_goes_further_back_and_to_goes_forward_again(lab):
    lab.configure("keep_versions: 3")
    first, _, third = publish_each(lab, 2, 3, 4)

    for _ in range(2):
        tailrace.rollback("lines", DAY, home=lab.home)

    assert lab.run().path == first
    with pytest.raises(UsageError, match="no earlier version"):
        tailrace.rollback("lines", DAY, home=lab.home)
    assert tailrace.rollback("lines", DAY, to=third.name[:24], home=lab.home)["path"] == str(third)


def test_a_rollback_cannot_publish_a_version_that_was_never_current(lab):
    publish_each(lab, 2)
    hold(lab)

    with pytest.raises(UsageError, match="Use `tailrace approve`"):
        tailrace.rollback("lines", DAY, to="held", home=lab.home)
    with pytest.raises(UsageError, match="no stored version matches"):
        tailrace.rollback("lines", DAY, to="../../x", home=lab.home)


def test_pruning_spares_the_current_and_the_held_version_and_does_not_count_the_held_one(lab, monkeypatch):
    monkeypatch.setenv("TAILRACE_KEEP_REPLACED_DAYS", "0")
    _, second, third = publish_each(lab, 2, 3, 4)
    hold(lab)
    held = lab.versions()[-1]
    assert lab.versions() == [second, third, held]
    tailrace.rollback("lines", DAY, home=lab.home)

    for leftover in find_leftovers(Workspace(lab.home), keep=1):
        leftover.remove()

    assert lab.versions() == [second, third, held]  # The rollback's pin keeps the third.


def test_a_scheduled_run_leaves_a_day_that_was_corrected_by_hand(lab, tmp_path):
    (tmp_path / "right.txt").write_text("right\n")
    lab.run(input=tmp_path / "right.txt")

    assert "is left as it is" in scheduled(lab).message
    assert lab.counts() == {"right.txt": 1}


def test_a_forced_run_of_a_partition_with_no_landing_folder_reads_its_earlier_input(lab, tmp_path):
    (tmp_path / "mine.txt").write_text("mine\n")
    lab.run("mine", input=tmp_path / "mine.txt")

    assert lab.run("mine", force=True).manifest["source"] == str(tmp_path / "mine.txt")


def test_a_rollback_also_refuses_a_held_version_of_the_same_inputs(lab):
    good, _ = publish_each(lab, 2, 99)
    lab.configure("checks: {lines: [{figure: lines, max: 50}]}")
    with pytest.raises(Held):
        lab.run(force=True)
    tailrace.rollback("lines", DAY, home=lab.home)
    lab.configure("")

    assert not partition_states(Workspace(lab.home), "lines")[0].needs_a_run
    assert lab.run().path == good


def test_a_correction_by_hand_does_not_lift_a_rollback(lab, tmp_path):
    publish_each(lab, 2, 3)
    tailrace.rollback("lines", DAY, home=lab.home)
    (tmp_path / "right.txt").write_text("right\n" * 3)
    corrected = lab.run(input=tmp_path / "right.txt").path

    assert lab.run().path == corrected


def test_mending_a_side_input_lifts_a_rollback(lab):
    lines.install(
        lab.home,
        source=lines.LINES.replace(
            "    keep_blank:", '    rules: str = option("", "A file.", is_path=True)\n    keep_blank:'
        ),
    )
    lab.configure("lines: {rules: rules.txt}")
    for text in ("good", "very bad"):
        (lab.home / "rules.txt").write_text(text)
        lab.run()
    tailrace.rollback("lines", DAY, home=lab.home)
    assert not lab.run().recomputed

    (lab.home / "rules.txt").write_text("mended")

    assert lab.states() == {DAY: "stale"} and lab.run().recomputed
