import hashlib
import os
import shutil
from contextlib import suppress

import pytest

import tailrace
from tailrace import InputError, TransientError, UsageError
from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import Request
from tailrace.plan.status import partition_states
from tailrace.runner.publish import Overtaken
from tailrace.runner.run import Run, new_record
from tailrace.runner.work import WorkLost
from tailrace.sdk.contract import InputChanged
from tailrace.store import run_records as runs
from tests import lines
from tests.core.conftest import DAY, prepare, publish


def test_a_run_publishes_the_result_with_a_manifest_and_a_report(lab):
    (lab.land() / "README.md").write_text("not an input")

    manifest = lab.run().manifest

    assert lab.counts() == {"a.txt": 2, "b.txt": 1}
    assert (manifest["rows_in"], manifest["rows_out"], manifest["set_aside"]) == (4, 3, {"blank": 1})
    assert manifest["format_version"] == 3
    assert manifest["not_recognised"] == ["README.md"]
    assert manifest["inputs"][1]["path"] == f"landing/lines/{DAY}/b.txt"
    assert manifest["inputs"][1]["sha256"] == hashlib.sha256(b"three\n").hexdigest()
    assert [output["path"] for output in manifest["outputs"]] == ["lines.json", "report.html"]
    assert not os.path.isabs(os.readlink(lab.published()))
    assert list((lab.home / "work").iterdir()) == []


def test_a_rerun_recomputes_nothing_unless_forced(lab):
    first = lab.run()
    os.utime(lab.land() / "a.txt", (1, 1))

    again = lab.run(options={"threads": 1, "memory": "100M", "shards": 7})
    forced = lab.run(force=True)

    assert (again.recomputed, again.path) == (False, first.path)
    assert forced.recomputed and forced.path != first.path


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda lab: lab.land(a="one\n\nowt\n"), "a.txt changed"),
        (lambda lab: lab.land(c="new\n"), "c.txt is new"),
        (lambda lab: (lab.land() / "b.txt").unlink(), "b.txt is gone"),
        (lambda lab: lab.configure("lines: {keep_blank: yes}"), "options changed: keep_blank"),
    ],
)
def test_a_change_makes_the_dataset_stale_and_says_why(lab, change, reason):
    lab.configure("feeds: {lines: {options: {accept: fewer-rows}}}")
    lab.run()
    change(lab)

    assert (lab.states(), lab.detail()) == ({DAY: "stale"}, reason)
    assert lab.run().recomputed
    assert lab.states() == {DAY: "published"}


def test_a_new_logic_version_makes_the_dataset_stale(lab):
    lab.run()
    lines.install(lab.home, source=lines.LINES.replace("version=1", "version=2"))

    assert lab.detail() == "the pipeline's logic changed"


def test_a_dataset_that_lost_a_file_is_made_again(lab):
    (lab.run().path / "lines.json").unlink()

    assert lab.run().recomputed
    assert lab.counts() == {"a.txt": 2, "b.txt": 1}


def test_a_rerun_keeps_options_that_were_set_by_hand(lab):
    lab.run(options={"keep_blank": True})
    assert lab.states() == {DAY: "published"}
    lab.land(b="three\n\n")

    lab.run()
    assert lab.counts() == {"a.txt": 3, "b.txt": 2}
    lab.run(reset_options=True)
    assert lab.counts() == {"a.txt": 2, "b.txt": 1}


def test_bad_input_names_its_place_and_leaves_the_old_dataset(lab):
    lab.run()
    (lab.land() / "b.txt").write_bytes("é\n".encode() + b"\xff")

    with pytest.raises(InputError, match=r"b\.txt, line 2: not valid UTF-8"):
        lab.run()

    assert lab.counts() == {"a.txt": 2, "b.txt": 1}
    assert lab.states() == {DAY: "failed"}
    lab.land(b="mended\n")
    assert lab.states() == {DAY: "stale"}


@pytest.mark.parametrize(
    "change",
    [
        lambda lab: lab.land(a="other\n"),
        lambda lab: lab.land(c="late\n"),
        lambda lab: (lab.land() / "a.txt").unlink(),
    ],
)
def test_nothing_is_published_if_an_input_changes_during_the_run(lab, change):
    run = lab.begin()
    run.stages.run_all()
    change(lab)

    with pytest.raises(InputChanged):
        publish(run)

    assert not lab.published().exists()


def test_the_next_run_reuses_the_finished_shards_of_a_failed_one(lab):
    failed = lab.begin()
    failed.stages.plan("count")
    failed.stages.run_shard("count", 0)
    failed.fail("the worker went away.")

    resumed = lab.begin()

    assert resumed.stages.plan("count") == [1]
    with pytest.raises(WorkLost):
        type(failed)(failed.workspace, failed.record).stages.run_shard("count", 1)
    resumed.stages.run_all()
    publish(resumed)
    assert lab.counts() == {"a.txt": 2, "b.txt": 1}


def test_shards_of_other_inputs_are_not_reused(lab):
    failed = lab.begin()
    failed.stages.run_all()
    failed.fail("stopped.")
    lab.land(a="only one\n")

    lab.run()

    assert lab.counts() == {"a.txt": 1, "b.txt": 1}


def test_two_runs_of_one_partition_do_not_mix(lab):
    plain, with_blanks = lab.begin(), lab.begin(options={"keep_blank": True})
    plain.stages.plan("count")
    plain.stages.run_shard("count", 0)
    with_blanks.stages.run_all()
    publish(with_blanks)
    assert lab.counts()["a.txt"] == 3

    plain.stages.run_all()
    with pytest.raises(Overtaken, match="got a newer version during the run"):
        publish(plain)

    assert lab.counts()["a.txt"] == 3
    assert tailrace.verify(lab.published())


def test_of_two_runs_of_the_same_recipe_only_the_first_publishes(lab):
    first, second = lab.begin(), lab.begin()

    for run in (first, second):
        run.stages.run_all()
        publish(run)

    assert (first.record.state, second.record.state, len(lab.versions())) == ("published", "unchanged", 1)


def test_an_input_with_no_partition_gets_a_name_of_its_own(lab, tmp_path):
    lab.run()
    (tmp_path / DAY).mkdir()
    (tmp_path / DAY / "x.txt").write_text("x\n")

    result = lab.run(None, input=tmp_path / DAY)

    assert result.partition.startswith(f"input-{DAY}-")
    assert lab.counts(result.partition) == {"x.txt": 1}
    assert lab.counts() == {"a.txt": 2, "b.txt": 1}


@pytest.mark.parametrize("name", ["../x", "a/b", ".versions", "", " x", "a\nb", "x*", "é" * 61])
def test_a_partition_name_cannot_lead_elsewhere(lab, name):
    with pytest.raises(UsageError, match="cannot name a partition"):
        lab.run(name)


def test_a_folder_that_is_still_being_filled_is_refused(lab):
    (lab.land() / "c.txt.part").write_text("half")

    with pytest.raises(InputError, match=r"c\.txt\.part is still being written"):
        lab.run()


def test_a_folder_with_no_recognised_file_says_what_was_expected(lab):
    (lab.land("2026-01-06") / "a.pdf").write_text("x")

    with pytest.raises(InputError, match=r"expected text files \(\*\.txt\)\. It holds a\.pdf"):
        lab.run("2026-01-06")


def test_a_fault_while_claiming_dead_work_spares_other_runs(lab):
    lab.land("2026-01-06", a="x\n")
    live, failed = lab.begin("2026-01-06"), lab.begin()
    failed.fail("stopped.")
    (failed.work.folder / "recipe.json").write_text("{")

    assert lab.run().recomputed  # Its damaged work is not resumed.

    live.stages.run_all()
    publish(live)
    assert lab.counts("2026-01-06") == {"a.txt": 1}


def test_a_cleared_run_leaves_its_folder_to_the_run_that_resumed_it(lab):
    failed = lab.begin()
    failed.fail("stopped.")
    resumed = lab.begin()
    cleared = type(failed)(
        failed.workspace, failed.record.model_copy(update={"state": "running", "action": "decide"})
    )

    with pytest.raises(TransientError, match="a later run is working here"):
        prepare(cleared, Request(DAY, options={"keep_blank": True}))
    cleared.fail(InputChanged(lab.land(), "changed"))

    assert resumed.work.recipe().options["keep_blank"] is False


def test_choices_by_hand_are_forgotten_although_the_result_is_the_same(lab, tmp_path):
    lab.run(input=shutil.copytree(lab.land(), tmp_path / "elsewhere"), options={"keep_blank": False})

    assert lab.run().manifest["source"] == f"landing/lines/{DAY}"
    assert lab.run(reset_options=True).manifest["options_set_by_hand"] == {}
    assert not lab.run(reset_options=True).recomputed


def test_backfill_leaves_a_stale_day_that_was_made_from_an_input_named_by_hand(lab, tmp_path):
    lab.run(input=shutil.copytree(lab.land(), tmp_path / "elsewhere"))
    (tmp_path / "elsewhere" / "c.txt").write_text("new\n")

    (status,) = partition_states(Workspace(lab.home), "lines")

    assert (status.state, status.needs_a_run) == ("stale", False)
    assert status.detail == f"c.txt is new; run it again with the input {tmp_path / 'elsewhere'}"


def test_a_silent_dag_run_is_queued_unless_a_step_was_cut_short(lab, monkeypatch):
    lab.configure("quiet_seconds: 0")
    run = Run(Workspace(lab.home), new_record("lines", DAY, dag_id="tailrace_lines"))
    prepare(run, Request(DAY))
    run.stages.run_shard("count", run.stages.plan("count")[0])
    monkeypatch.setattr(runs, "SCHEDULED_SILENCE", -60)
    assert lab.states() == {DAY: "running"}

    with suppress(KeyboardInterrupt), runs.heartbeat(run.workspace, run.record, "count", 1, run.meter):
        raise KeyboardInterrupt

    assert lab.states() == {DAY: "failed"}
