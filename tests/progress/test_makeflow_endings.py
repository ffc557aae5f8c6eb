"""Logs that say COMPLETED although the work is not done, failed jobs' names, and multi-line commands."""

import json
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace.progress import MakeflowLog
from tailrace.progress.goal import Goal, WorkFailed
from tailrace.sdk.errors import InputError
from tests.progress.logs import COMPLETED, MAKEFLOW_ENVIRONMENT, at, fan
from tests.progress.test_monitor import monitor

TWO_STEPS = "a:\n\ttouch a\nb: a\n\ttouch b\n"
TOO_BIG = "CATEGORY=big\nCORES=99999\nc:\n\ttouch c\nd: c\n\ttouch d\n"


@pytest.fixture
def makeflow(tmp_path):
    """Run the real makeflow once for each string of arguments, and return its log."""
    if not shutil.which("makeflow"):
        pytest.skip("makeflow is not on PATH")

    def run(workflow, *calls):
        (tmp_path / "w").write_text(workflow)
        for arguments in calls or [""]:
            command = ["makeflow", "-T", "local", *arguments.split(), "w"]
            subprocess.run(command, cwd=tmp_path, env=MAKEFLOW_ENVIRONMENT, check=True, capture_output=True)
        log = tmp_path / "w.makeflowlog"
        assert log.read_text().splitlines()[-1].startswith("# COMPLETED")
        return log

    return run


@pytest.mark.parametrize(
    ("workflow", "calls", "cause"),
    [
        (TWO_STEPS + TOO_BIG, [""], "2 of 4 jobs never ran"),
        (TOO_BIG, [""], "no job ran"),
        (TOO_BIG, ["--log-verbose"], "2 of 2 jobs never ran"),
        ("a:\n\texit 1\nb: a\n\ttouch b\n", ["", "--clean=outputs"], "was cleaned"),
        (TWO_STEPS, ["--clean=outputs"], "was cleaned"),
        (TWO_STEPS, ["", "--clean=outputs"], "which deleted b"),
    ],
)
def test_completed_is_a_failure_while_work_is_left(makeflow, workflow, calls, cause):
    log = makeflow(workflow, *calls)

    assert cause in monitor(log, status=1).stderr
    with pytest.raises(WorkFailed, match=cause):
        Goal(percent=1).is_met(MakeflowLog(log).poll())


def test_cleaning_intermediate_files_leaves_the_run_as_it_was(makeflow):
    before = MakeflowLog(makeflow(TWO_STEPS)).poll()

    assert MakeflowLog(makeflow(TWO_STEPS, "--clean=intermediates")).poll() == before
    assert before.state == "completed"


def test_a_run_after_a_cleaning_can_complete(makeflow):
    workflow = "a:\n\ttest -e mended && touch a\n"
    log = makeflow(workflow, "", "--clean=outputs")
    (log.parent / "mended").touch()

    assert MakeflowLog(makeflow(workflow)).poll().state == "completed"


def test_a_cleaning_counts_if_the_log_cannot_show_what_it_deleted(read):
    assert read(f"{fan(files=False)}# COMPLETED {at(900)}\n").state == "failed"


@pytest.mark.parametrize("arguments", ["", "--log-verbose"])
def test_failed_jobs_are_named_by_their_targets(makeflow, arguments):
    log = makeflow("a b:\n\texit 1\nc:\n\ttouch c\nd: c\n\texit 2\n", arguments)
    snapshot = MakeflowLog(log).poll()

    assert {node: set(names.split(", ")) for node, names in snapshot.failed_outputs.items()} == {
        "0": {"a", "b"},
        "2": {"d"},
    }
    assert snapshot.restarts == 10
    assert "was to make d" in monitor(log, status=1).stderr


def test_a_command_may_span_lines(makeflow):
    command = "echo one > a\n\n# STARTED soon\n# COMPLETED 1767225600000000\n  echo two >> a\nexit 3"
    rules = [{"command": command, "outputs": ["a"]}, {"command": "true\ntouch b", "outputs": ["b"]}]
    snapshot = MakeflowLog(makeflow(json.dumps({"rules": rules}), "--json --log-verbose")).poll()

    assert (snapshot.counts.complete, snapshot.counts.failed) == (1, 1)
    assert snapshot.failed_commands == {"0": "echo one > a\necho two >> a\nexit 3"}


LATER_LINES = st.lists(
    st.sampled_from(
        ["", "  fi", "# note", "# FAILED 5", "# NODE\t3\tx", "# CATEGORY\t99\tx", f"{at(1)} 0 1 2"]
    ),
    min_size=1,
    max_size=4,
)


@given(LATER_LINES, st.integers(1, 300))
def test_a_log_with_such_commands_can_be_read_in_any_pieces(write_log, read, later, step):
    text = COMPLETED.replace(" > 2.out", "\n".join([" > 2.out", *later])).encode()
    path = write_log(b"", "pieces")
    log = MakeflowLog(path, at_last_event=True)
    for end in range(0, text.index(b"# STARTED"), 10 * step):
        path.write_bytes(text[:end])
        assert log.poll().state == "waiting"
    path.write_bytes(text)

    assert (log.poll().state, log.poll().categories) == ("completed", read(COMPLETED).categories)


def test_lines_keep_their_numbers_after_such_a_command(read):
    text = COMPLETED.replace(" > 2.out", "\necho more")

    with pytest.raises(InputError) as caught:
        read(text + "nonsense\n")
    assert caught.value.place == f"line {text.count(chr(10)) + 1}"


def test_a_stray_line_after_a_command_is_not_taken_for_part_of_it(read):
    text = COMPLETED.replace(" > 7.out\n", " > 7.out\nnonsense\n", 1)

    with pytest.raises(InputError, match=r"line 2: .*nonsense"):
        read(text)
