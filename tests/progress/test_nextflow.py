"""Nextflow's logs: real ones of versions 21 to 26, and generated ones."""

import gzip
import json
import os
import random
import re
import socket
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager
from dataclasses import astuple, replace
from datetime import datetime

import pytest

from benchmarks.generators.nextflow import SESSION, nextflow_log, record
from benchmarks.generators.progress import START, TRIES, Node, Workflow
from benchmarks.progress_errors import by_current_rate, median_error
from benchmarks.progress_nextflow import replay, samples
from tailrace.progress import NextflowLog
from tailrace.progress.nextflow.records import RecordReader
from tailrace.progress.workflow_log import WorkflowLog
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import locate
from tailrace.sdk.text import open_utf8
from tests.progress.logs import until
from tests.progress.test_monitor import monitor


def fan(*failures):
    """A split of 10 s, six parts of 20 s on two slots, and a merge of 10 s."""
    parts = [Node("part", 20, [0], tries) for tries in [*failures, *[0] * 6][:6]]
    return Workflow([Node("split", 10), *parts, Node("merge", 10, range(1, 7))], slots=2)


FAN = fan()
LATER = START + 900


def generated(workflow=FAN, start=START, **options):
    return "".join(nextflow_log(workflow, start, **options))


def halfway(start=START, **options):
    """Three tasks are complete and two have just begun, 30 s in."""
    return until(generated(FAN, start, **options), "Submitted process > part (s5)")


def write(path, text, at=START + 1000):
    """A log has no year, so the file's time must fit it."""
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    os.utime(path, (at + 100, at + 100))
    return path


def write_run(path, workflow, start=START):
    return write(path, generated(workflow, start), start)


@pytest.fixture
def read(tmp_path):
    return lambda text: NextflowLog(write(tmp_path / "read.log", text), at_last_event=True).poll()


@pytest.fixture
def log(tmp_path):
    return tmp_path / ".nextflow.log"


def rotate(log):
    for number in range(8, -1, -1):
        if (older := log.with_name(log.name + (f".{number}" if number else ""))).exists():
            older.rename(f"{log}.{number + 1}")


@pytest.fixture(scope="module")
def real_logs(reference_data):
    folder = reference_data / "nextflow"
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected) == len(list(folder.glob("*.log.zst")))
    return {folder / name: figures for name, figures in expected.items()}


def text_of(path):
    with open_utf8(path) as file:
        return file.read()


def as_nextflow_counts(snapshot):
    counts = snapshot.counts
    return {
        "state": snapshot.state,
        "succeeded": counts.complete - snapshot.cached,
        "cached": snapshot.cached,
        "failed": counts.failed + snapshot.restarts,
        "ignored": snapshot.ignored,
        "retries": snapshot.restarts,
        "aborted": counts.aborted,
    }


def test_real_logs_give_nextflows_own_results_also_from_their_task_lines_alone(real_logs, read):
    for path, expected in real_logs.items():
        snapshot = WorkflowLog(path).poll()
        from_lines = as_nextflow_counts(read(text_of(path).replace(b"WorkflowStats[", b"")))
        if path.name.startswith("v24-slurm-failed"):  # It submits a task after its final counts.
            from_lines["aborted"] -= 1

        assert as_nextflow_counts(snapshot).items() <= expected.items(), path.name
        assert from_lines.items() <= expected.items(), path.name
        assert snapshot.message or snapshot.state == "completed", path.name


def test_any_prefix_of_a_real_log_parses_and_is_not_taken_for_a_success(real_logs, read, log):
    for path, expected in real_logs.items():
        data, follower = text_of(path)[:150_000], NextflowLog(log, at_last_event=True)
        for end in sorted(random.Random(path.name).sample(range(len(data)), 8)):
            write(log, data[:end])
            followed = follower.poll()

            assert replace(followed, name="") == replace(read(data[:end]), name=""), path.name
            assert followed.state in ("waiting", "running", expected["state"]), path.name
            assert followed.state != "completed" or b"Goodbye" in data[:end], path.name
        log.unlink()


def test_a_real_run_over_new_year_has_its_length(reference_data):
    snapshot = NextflowLog(reference_data / "nextflow" / "v22-signal-over-new-year.log.zst").poll()

    assert snapshot.elapsed_seconds == pytest.approx(15 * 86400 + 16 * 3600 + 54 * 60 + 51, abs=1)


def test_with_no_earlier_run_there_are_counts_but_no_share_and_no_time_left(log):
    write(log, halfway())
    snapshot = NextflowLog(log.parent).poll(START + 35)

    assert (snapshot.state, astuple(snapshot.counts)) == ("running", (0, 2, 3, 0, 0, 5))
    assert (snapshot.share_done, snapshot.eta_seconds, snapshot.started_at) == (None, None, START)
    text = monitor("--at-last-event", "-P", "-m", 7, log.parent).stdout
    assert "%" not in text and "part  2 complete, 2 running, 20 s each" in text


def test_the_total_and_time_left_come_from_an_earlier_run_that_completed_the_same_pipeline(log):
    other = Workflow([Node("other", 5), Node("split", 5)], 1)
    for workflow in (FAN, other, fan(TRIES)):
        write_run(log, workflow)
        rotate(log)
    write(log, halfway(LATER))

    snapshot = NextflowLog(log.parent, at_last_event=True).poll()

    assert (snapshot.share_done, astuple(snapshot.counts)) == (3 / 8, (3, 2, 3, 0, 0, 8))
    assert snapshot.eta_seconds == pytest.approx(50, rel=0.1)
    log.with_name(f"{log.name}.3").unlink()
    assert NextflowLog(log.parent, at_last_event=True).poll().share_done is None
    with pytest.raises(InputError, match="found no Nextflow run"):
        NextflowLog(log, history=f"{log}.1")


@pytest.mark.parametrize("count", [30, 40, 50])
def test_the_time_left_follows_a_change_in_the_number_of_samples(count):
    rng = random.Random(0)
    cuts = list(replay(samples(rng, count), samples(rng)))

    assert cuts[4][0].counts.total == 3 * count + 2
    assert median_error(cuts) < min(0.05, median_error(cuts, by_current_rate) / 2)


def test_cached_retried_and_ignored_tasks_are_counted_and_the_run_completes(log):
    work = log.parent / "work"
    write(log, generated(fan(1, TRIES), cached=["split"], ignored=["part"], work=str(work)))
    (folder,) = NextflowLog(log).poll().failed_folders.values()
    os.makedirs(folder)
    (work / folder / ".command.sh").write_text("#!/bin/bash -ue\nsort in > out\n")

    snapshot = NextflowLog(log).poll()

    assert (snapshot.state, astuple(snapshot.counts)) == ("completed", (0, 0, 6, 1, 0, 7))
    assert (snapshot.cached, snapshot.restarts, snapshot.ignored, snapshot.share_done) == (1, 6, 1, 1)
    assert snapshot.failed_commands == {"part (s3)": "sort in > out"}
    (log.parent / "copy").mkdir()
    assert NextflowLog(log.rename(log.parent / "copy" / log.name)).poll().failed_commands == {}


def test_a_failed_task_has_its_command_and_work_folder(log):
    write_run(log, fan(TRIES))

    said = monitor(log.parent, status=1).stderr

    assert "(part (s2)); Process `part (s2)` terminated with an error exit status (1)" in said
    assert "part (s2): run part (s2)\n    gzip out\n    work folder: /lab/flow/work/" in said


def later(*messages, **options):
    return "".join(record(START + 31, message, **options) for message in messages)


GOODBYE = later("> Execution complete -- Goodbye")
DONE = "Task completed > TaskHandler[name: a (b; c); status: COMPLETED; exit: {}; workDir: /w x/ab/cdef01]"
MISSING = "Error executing process > 'a (b; c)'\nCaused by:\n  Missing output\nWork dir:\n  /w x/ab/cdef01"


@pytest.mark.parametrize(
    ("ending", "state", "failed"),
    [
        (
            later("Session aborted -- Cause: SIGTERM") + later("Pipeline failed", level="ERROR") + GOODBYE,
            "aborted",
            [],
        ),
        (later("Adieu"), "aborted", []),
        (later("Session aborted -- Cause: "), "failed", []),
        (
            later("Execution cancelled -- Finishing pending tasks", "Session aborted -- Cause: SIGINT"),
            "failed",
            [],
        ),
        (later("Setting fail-on-ignore flag due to ignored task 'x'") + GOODBYE, "failed", []),
        (later(DONE.format("0; error: -"), MISSING) + GOODBYE, "failed", ["a (b; c)"]),
        (later(DONE.format("-; error: Timeout\nafter 1h")) + GOODBYE, "completed", ["a (b; c)"]),
        (later("Error executing process > 'never (1)'") + GOODBYE, "failed", ["never (1)"]),
        (
            later("[-/null] NOTE: Error submitting process 'x (1)' for execution\nfull -- Error is ignored")
            + GOODBYE,
            "completed",
            ["x (1)"],
        ),
        (later("Pipeline completed with errors", level="ERROR") + GOODBYE, "completed", []),
        (later("Execution complete -- Goodbye", logger="nextflow.Nextflow"), "running", []),
        (later(f"Command error:\n  {GOODBYE}~> {DONE.format('1; error: -')}"), "running", []),
    ],
)
def test_what_precedes_goodbye_decides(read, ending, state, failed):
    snapshot = read(halfway() + ending)

    assert (snapshot.state, snapshot.failed_nodes, snapshot.counts.complete) == (state, failed, 3)


def test_tasks_of_one_name_are_told_apart_and_stored_ones_are_not_counted(read):
    text = re.sub(r" \(s\d\)", "", generated(fan(TRIES, TRIES), ignored=["part"]))
    stored = until(text, "Starting process") + later("[skipping] Stored process > index")

    assert read(text).failed_nodes == ["part", "part #2"]
    assert read(stored).counts.total == 0


def test_a_resumed_run_is_followed_and_other_commands_are_passed_over(log):
    follower = NextflowLog(log.parent)
    assert follower.poll().state == "waiting"
    write(log, record(START, "$> nextflow pull lab/flow"))
    assert follower.poll().state == "waiting"
    rotate(log)
    write_run(log, fan(TRIES))
    for command in ("log", "run main.nf -preview"):
        rotate(log)
        write(log, record(LATER, f"$> nextflow {command}") + GOODBYE)
        assert follower.poll().state == "failed"

    rotate(log)
    write(log, generated(FAN, LATER, cached=["split"]))

    assert (follower.poll().state, follower.poll().cached) == ("completed", 1)
    assert NextflowLog(f"{log}.3").poll().state == "failed"


def test_a_live_log_that_is_rotated_is_followed_and_only_its_new_bytes_are_read(log):
    follower, text = NextflowLog(write(log, halfway())), generated()
    follower.poll()
    rotate(log)
    refusal = record(START + 32, "Unable to acquire lock on session", "ERROR", "nextflow.cli.Launcher")
    write(log, record(START + 32, "$> nextflow run main.nf -resume") + refusal)
    assert follower.poll().state == NextflowLog(log).poll().state == "running"

    line = until(text[text.index("Task completed") :], "\n")
    assert 512 < text.index(line) < len(halfway()) - 512 - len(line)
    write(log.with_name(f"{log.name}.1"), text.replace(line, "Adieu\n".ljust(len(line))))

    assert (follower.poll().state, NextflowLog(log).poll().state) == ("completed", "aborted")


def test_a_second_run_beside_the_followed_one_does_not_give_its_result(log):
    follower = NextflowLog(write(log, halfway()))
    follower.poll()
    rotate(log)
    write_run(log, Workflow([Node("quick", 1)], 1), START + 32)
    first = log.with_name(f"{log.name}.1")

    write(first, until(generated(), "Submitted process > merge"))
    assert follower.poll().state == "running"
    write(first, until(generated(), "Submitted process > merge") + record(START + 75, "Adieu"))
    assert [follower.poll().state, follower.poll().state] == ["aborted", "completed"]


@contextmanager
def child(code, *arguments):
    command = [sys.executable, "-c", f"import fcntl, sys; {code}; print(flush=True); input()", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_a_run_has_died_once_nothing_holds_its_lock(log):
    lock = log.parent / ".nextflow" / "cache" / SESSION / "db" / "LOCK"
    lock.parent.mkdir(parents=True)
    write(log, halfway())
    with child("file = open(sys.argv[1], 'w'); fcntl.lockf(file, fcntl.LOCK_EX)", lock):
        alive = NextflowLog(log).poll()

    dead = NextflowLog(log).poll()

    assert (alive.state, alive.is_silent) == ("running", False)
    assert (dead.state, dead.counts.aborted, dead.ended_at) == ("failed", 2, pytest.approx(START + 30))
    write(log, until(halfway(), "Session UUID"))  # A resumed run that has yet to take the lock.
    assert NextflowLog(log).poll().state == "running"


def test_a_run_on_this_machine_has_died_once_its_process_is_gone(log):
    with child("pass") as process:
        text = halfway(time.time() - 40, process=f"{process.pid}@{socket.gethostname()}")
        log.write_text(text + record(time.time(), "No samples found", "ERROR", "nextflow.Nextflow"))
        assert NextflowLog(log).poll().state == "running"
        reused = write(log.with_name("old.log"), text, time.time() - 4000)
        assert NextflowLog(reused).poll().state == "failed"

    assert "Its last error was: No samples found" in monitor(log, status=1).stderr


def test_status_dumps_show_life_but_not_progress(log):
    write(log, halfway() + record(START + 9000, "!! executor local > tasks to be completed: 2"))

    snapshot = NextflowLog(log).poll(START + 9030)

    assert (snapshot.is_silent, round(snapshot.idle_seconds)) == (False, 9000)
    assert NextflowLog(log).poll(START + 200_000).is_silent


@pytest.mark.parametrize(
    "months", [("Dec", "Jan"), ("déc.", "janv."), ("de des.", "de gen."), ("12月", "1月")]
)
def test_the_year_and_a_month_in_any_language_follow_from_the_files_time(log, months):
    start = datetime(2023, 12, 31, 23, 59, 30).timestamp()
    write(log, generated(FAN, start).replace("Dec-", f"{months[0]}-").replace("Jan-", f"{months[1]}-"), start)

    snapshot = NextflowLog(log).poll()

    assert (snapshot.started_at, snapshot.ended_at) == (start, pytest.approx(start + 80, abs=0.1))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \n\n"),
        lambda text: text.replace("Caused by:", "\x1b[0;31mCaused by:\x1b[0m"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: generated() + text,
        str.rstrip,
    ],
)
@pytest.mark.parametrize("workflow", [FAN, fan(TRIES)], ids=["completed", "failed"])
def test_other_ways_of_saving_a_log_give_the_same_result(read, save, workflow):
    assert read(save(generated(workflow))) == read(generated(workflow))


def test_a_launch_folder_on_another_store_is_followed():
    folder = locate("memory://progress/launch")
    (folder / ".nextflow.log").write_text(generated())

    assert WorkflowLog(folder).poll().state == "completed"


def test_what_nextflow_prints_is_refused_with_what_to_give(write_log):
    path = write_log("N E X T F L O W  ~  version 25.04.6\n", "slurm-1.out")

    assert "Give its launch folder" in monitor(path, status=2).stderr


@pytest.mark.filterwarnings("error")
def test_a_damaged_log_gives_a_snapshot(log):
    rng = random.Random(0)
    lines = generated(fan(1, TRIES), cached=["split"], ignored=["part"]).splitlines(keepends=True)
    others = generated(fan(TRIES)).splitlines(keepends=True)

    def damaged(end):
        kept = lines[:end]
        for _ in range(rng.randrange(6)):
            line = rng.choice(lines + others)
            kept[rng.randrange(end)] = rng.choice(["", line, line[:-9] + "\n", "Feb-30" + line[6:]])
        return "".join(kept)

    for _ in range(200):
        write(log.with_name(f"{log.name}.1"), damaged(len(lines)))
        snapshot = NextflowLog(write(log, damaged(rng.randrange(1, len(lines))))).poll(START + 200)

        json.dumps(snapshot.to_json(), allow_nan=False)
        assert (snapshot.eta_seconds or 0) >= 0 and 0 <= (snapshot.share_done or 0) <= 1


def test_little_is_kept_of_a_record_that_never_ends():
    reader, block = RecordReader(time.time), b"a" * (1 << 20) + b"\n"
    reader.parse(record(START, "$> nextflow run main.nf").encode())

    tracemalloc.start()
    for _ in range(40):
        reader.parse(block)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert held < 24 << 20
