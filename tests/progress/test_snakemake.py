"""Snakemake's logs. Those in `snakemake_logs/` are from versions 5.32 to 9.27, with paths changed."""

import gzip
import json
import os
import random
import re
import socket
import statistics
import time
from dataclasses import astuple, replace
from datetime import datetime
from pathlib import Path

import pytest

from benchmarks.generators.progress import SHAPES, START, Node, Workflow
from benchmarks.generators.snakemake import snakemake_log
from benchmarks.progress_errors import by_current_rate, median_error
from benchmarks.progress_snakemake import replay
from tailrace.progress import SnakemakeLog
from tailrace.progress.workflow_log import WorkflowLog
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import locate
from tests.progress.logs import COMPLETED, until
from tests.progress.test_monitor import monitor

#: The state, the counts (waiting, running, complete, failed, aborted, total), and the failed jobs.
EXPECTED = {
    "v5-bad-template-stderr": ("failed", (1, 0, 2, 0, 1, 4), []),
    "v5-failed-stderr": ("failed", (1, 0, 3, 1, 0, 5), ["align[s=b]"]),
    "v5-just-started": ("running", (3, 2, 0, 0, 0, 5), []),
    "v6-completed-stderr": ("completed", (0, 0, 5, 0, 0, 5), []),
    "v7-missing-input-after-checkpoint": ("failed", (2, 0, 1, 0, 0, 3), []),
    "v7-missing-output-older-wording": ("running", (1, 1, 0, 1, 0, 3), ["scan[s=b]"]),
    "v7-python-second-try-stderr": ("completed", (0, 0, 3, 0, 0, 3), []),
    "v8-python-second-try-stderr": ("completed", (0, 0, 3, 0, 0, 3), []),
    "v8-syntax-error-stderr": ("failed", None, []),
    "v9-bad-template": ("failed", (2, 0, 1, 0, 0, 3), []),
    "v9-group-second-try": ("completed", (0, 0, 3, 0, 0, 3), []),
    "v9-input-function": ("failed", (2, 0, 1, 0, 0, 3), []),
    "v9-missing-input-with-wildcards": ("failed", None, []),
    "v7-checkpoint": ("completed", (0, 0, 12, 0, 0, 12), []),
    "v7-failed": ("failed", (2, 0, 5, 1, 0, 8), ["align[s=b]"]),
    "v7-group-failed": ("failed", (0, 0, 0, 2, 0, 2), ["a", "b"]),
    "v7-hook-failed": ("failed", (0, 0, 1, 0, 0, 1), []),
    "v7-interrupted": ("aborted", (4, 0, 2, 0, 2, 8), []),
    "v7-missing-output": ("failed", (4, 0, 3, 1, 0, 8), ["align[s=b]"]),
    "v7-python-failed": ("failed", (0, 0, 0, 1, 0, 1), ["b"]),
    "v7-retried": ("completed", (0, 0, 8, 0, 0, 8), []),
    "v7-syntax-error": ("failed", None, []),
    "v8-failed": ("failed", (2, 0, 5, 1, 0, 8), ["align[s=b]"]),
    "v8-group-failed": ("failed", (0, 0, 0, 2, 0, 2), ["a", "b"]),
    "v8-retried": ("completed", (0, 0, 8, 0, 0, 8), []),
    "v8-terminated": ("aborted", (3, 0, 5, 0, 0, 8), []),
    "v9-checkpoint": ("completed", (0, 0, 12, 0, 0, 12), []),
    "v9-completed": ("completed", (0, 0, 8, 0, 0, 8), []),
    "v9-failed": ("failed", (2, 0, 5, 1, 0, 8), ["align[s=b]"]),
    "v9-group": ("completed", (0, 0, 2, 0, 0, 2), []),
    "v9-group-failed": ("failed", (0, 0, 0, 2, 0, 2), ["a", "b"]),
    "v9-hook-failed": ("failed", (0, 0, 1, 0, 0, 1), []),
    "v9-interrupted": ("aborted", (3, 0, 3, 0, 2, 8), []),
    "v9-missing-input": ("failed", None, []),
    "v9-missing-output": ("failed", (2, 0, 5, 1, 0, 8), ["align[s=b]"]),
    "v9-quiet-progress": ("completed", (0, 0, 8, 0, 0, 8), []),
    "v9-quiet-rules": ("failed", (3, 0, 5, 0, 0, 8), []),
    "v9-retried": ("completed", (0, 0, 8, 0, 0, 8), []),
    "v9-terminated": ("aborted", (3, 0, 5, 0, 0, 8), []),
}
#: A split of 10 s, six parts of 20 s on two cores, and a merge of 10 s.
FAN = Workflow([Node("split", 10), *[Node("part", 20, [0])] * 6, Node("merge", 10, range(1, 7))], slots=2)


def recorded(name):
    return (Path(__file__).parent / "snakemake_logs" / f"{name}.snakemake.log").read_text()


def generated(start=START, workflow=FAN):
    return "".join(snakemake_log(workflow, start))


def add_log(folder, text, start=START):
    name = datetime.fromtimestamp(start).strftime("%Y-%m-%dT%H%M%S.%f.snakemake.log")
    path = folder / ".snakemake" / "log" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def read(write_log):
    return lambda content: SnakemakeLog(write_log(content, "read.snakemake.log"), at_last_event=True).poll()


def rules(snapshot):
    return {rule.name: (rule.counts.complete, rule.counts.total) for rule in snapshot.categories}


@pytest.mark.parametrize("name", EXPECTED)
def test_recorded_logs_give_the_expected_verdicts(read, name):
    snapshot = read(recorded(name))

    assert (snapshot.state, snapshot.counts and astuple(snapshot.counts), snapshot.failed_nodes) == EXPECTED[
        name
    ]
    assert snapshot.restarts == (
        3 if "retried" in name else "second-try" in name or name == "v5-failed-stderr"
    )
    assert snapshot.message or snapshot.failed_nodes or snapshot.state != "failed"


@pytest.mark.parametrize("name", EXPECTED)
def test_any_prefix_parses_and_is_not_taken_for_a_success(write_log, read, name):
    data, rng = recorded(name).encode(), random.Random(name)
    path = write_log(b"", "growing.snakemake.log")
    log = SnakemakeLog(path, at_last_event=True)
    for end in sorted(rng.sample(range(len(data)), 20)):
        path.write_bytes(data[:end])
        followed, whole = log.poll(), read(data[:end])

        assert (followed.state, followed.counts, rules(followed)) == (whole.state, whole.counts, rules(whole))
        # Before version 9, `onsuccess` runs after the log was closed, so its error comes too late.
        may_be_done = b"Complete log" in data[:end] and name == "v7-hook-failed"
        assert followed.state in ("running", EXPECTED[name][0]) or may_be_done
        assert followed.state != "completed" or b"Complete log" in data[:end]


def test_a_running_workflow_has_rules_rates_and_a_time_left(read):
    snapshot = read(until(generated(), "jobid: 3\n"))

    assert (snapshot.state, astuple(snapshot.counts)) == ("running", (3, 2, 3, 0, 0, 8))
    assert rules(snapshot) == {"split": (1, 1), "part": (2, 6), "merge": (0, 1)}
    assert (snapshot.started_at, snapshot.elapsed_seconds, snapshot.current_per_minute) == (START, 30, 6)
    assert snapshot.categories[1].mean_seconds == 20
    assert snapshot.eta_seconds == pytest.approx(50, rel=0.2)


def test_jobs_with_more_threads_leave_room_for_fewer(read):
    # On eight cores, 16 light jobs take 20 s. Then ten of four threads run in pairs, of which one has ended.
    heavy = [Node("heavy", 10, range(16) if number < 2 else [14 + number]) for number in range(10)]
    text = generated(workflow=Workflow([*[Node("light", 10)] * 16, *heavy], slots=8))
    threaded = re.sub(r"(    wildcards: n=(1[6-9]|2\d)\n)", r"\1    threads: 4\n", text)

    # Four pairs are left, of 10 s each.
    assert 35 < read(threaded[: threaded.rindex("[", 0, threaded.index("19 of 26"))]).eta_seconds < 55
    assert read(text[: text.rindex("[", 0, text.index("19 of 26"))]).eta_seconds < 30


def test_a_failed_job_has_its_command_outputs_and_log(tmp_path):
    add_log(tmp_path, recorded("v9-failed"))
    snapshot = SnakemakeLog(tmp_path).poll()

    assert snapshot.failed_commands == {"align[s=b]": "echo oops > logs/b.log\ntest b != b\ntouch al/b.txt"}
    assert snapshot.failed_outputs == {"align[s=b]": "al/b.txt"}
    assert snapshot.failed_logs == {"align[s=b]": [str(tmp_path / "logs" / "b.log")]}


def test_jobs_shown_by_a_message_get_their_rule_or_share_a_bar(read):
    assert rules(read(recorded("v9-failed")))["fetch"] == (3, 3)
    assert rules(read(recorded("v8-failed"))) == {"align": (2, 3), "all, fetch, merge": (3, 5)}


def test_jobs_that_a_checkpoint_adds_are_counted_before_their_rule_is_known(read):
    assert rules(read(until(recorded("v9-checkpoint"), "5 of 12")))["(added by checkpoints)"] == (0, 2)


def test_a_run_that_closes_its_log_with_jobs_left_has_failed(read):
    snapshot = read(until(generated(), "3 of 8") + "Complete log(s): x\n")

    assert (snapshot.state, snapshot.message) == ("failed", "Snakemake ended with 5 of 8 jobs unfinished")


def test_the_quoted_log_of_a_failed_job_is_not_read_as_the_runs_own(read):
    quoted = f"Logfile logs/c.log:\n{'=' * 80}\n{recorded('v9-completed')}{'=' * 80}\n"
    text = recorded("v9-retried").replace("Trying to restart", quoted + "Trying to restart", 1)

    assert read(text) == read(recorded("v9-retried"))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \n\n"),
        lambda text: re.sub(r"(?m)^.+$", "\x1b[32m\\g<0>\x1b[0m", text),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: recorded("v9-completed") + text,
    ],
)
def test_other_ways_of_saving_a_log_give_the_same_result(read, save):
    assert read(save(recorded("v8-failed"))) == read(recorded("v8-failed"))


@pytest.mark.parametrize(
    "prefix",
    [
        "2026-01-02 10:26:{:02} [INFO] ",
        "2026-01-02 10:26:{:02},123 - snakemake.logging - WARNING - ",
        "[2026-01-02T10:26:{:02}.123+0000] {{subprocess.py:93}} INFO - ",
        "Jan  2 10:26:{:02} node1 flow[77]: ",
        "2026-01-02T10:26:{:02}.123456789Z ",
    ],
)
@pytest.mark.parametrize("name", ["v9-failed", "v6-completed-stderr", "v7-syntax-error"])
def test_lines_with_a_timestamp_before_them_give_the_same_result(write_log, read, prefix, name):
    lines = recorded(name).splitlines(keepends=True)
    path = write_log(
        "".join(prefix.format(number % 60) + line for number, line in enumerate(lines)), "job.out"
    )

    got, want = WorkflowLog(path, at_last_event=True).poll(), read(recorded(name))

    assert replace(got, name="", started_at=0) == replace(want, name="", started_at=0)


def test_version_5_may_put_its_timestamp_before_a_message_or_have_none(read):
    text = recorded("v6-completed-stderr")
    assert read(re.sub(r"(?m)^(\[.*\])\n", r"\1 ", text)) == read(text)

    untimed = read(re.sub(r"(?m)^\[.*\]\n", "", until(text, "2 of 5")))

    assert (untimed.counts.complete, untimed.eta_seconds) == (2, None)


def test_a_poll_reads_only_new_bytes(tmp_path):
    text = generated()
    path = add_log(tmp_path, head := until(text, "6 of 8"))
    log = SnakemakeLog(tmp_path)
    log.poll()
    planted, middle = "\nThis was a dry-run\n", len(head) // 2
    path.write_text(text[:middle] + planted + text[middle + len(planted) :])

    assert (log.poll().state, SnakemakeLog(tmp_path).poll().state) == ("completed", "failed")


def test_a_folder_is_followed_to_its_newest_run_which_learns_from_the_earlier(tmp_path):
    log = SnakemakeLog(tmp_path, at_last_event=True)
    assert log.poll().state == "waiting"
    add_log(tmp_path, generated())
    assert log.poll().state == "completed"

    add_log(tmp_path, until(generated(START + 900), "jobid: 0\n"), START + 900)

    snapshot = log.poll()
    assert (snapshot.state, snapshot.started_at, snapshot.counts.complete) == ("running", START + 900, 0)
    assert snapshot.eta_seconds > 50


LOCKED = "SNAKEMAKE\nBuilding DAG of jobs...\nLockException:\nError: Directory cannot be locked.\n"


@pytest.mark.parametrize(
    ("later", "seconds", "state"),
    [
        ("Unlocked working directory.\n", 900, "completed"),
        ("Building DAG of jobs...\n", 900, "completed"),
        ("Lints for snakefile Snakefile:\n", 900, "completed"),
        (LOCKED, 20, "completed"),
        (LOCKED, 900, "failed"),
        ("SNAKEMAKE\nBuilding DAG of jobs...\n", 900, "running"),
        ("", 900, "running"),
        ("", 100, "failed"),
    ],
)
def test_a_later_log_hides_a_run_only_if_it_may_be_one(tmp_path, later, seconds, state):
    add_log(tmp_path, generated())
    add_log(tmp_path, later, START + seconds)

    assert SnakemakeLog(tmp_path).poll(START + 910).state == state


@pytest.mark.parametrize("hours", [0, -8, 5.5])
def test_a_log_that_is_written_in_another_time_zone_has_true_times(tmp_path, hours):
    start = int(time.time()) - 100
    path = add_log(tmp_path, until(generated(start + 3600 * hours), "3 of 8"), start + 3600 * hours)
    os.utime(path, (start + 30, start + 30))

    snapshot = SnakemakeLog(tmp_path).poll(start + 100)

    assert (snapshot.started_at, snapshot.idle_seconds) == (start, 70)


def test_a_folder_on_another_store_is_followed():
    folder = locate("memory://progress/flow")
    add_log(folder, generated())

    assert WorkflowLog(folder).poll().state == "completed"


def test_the_monitor_tells_the_two_kinds_of_log_apart(write_log, tmp_path):
    add_log(tmp_path, recorded("v9-failed"))
    paths = [tmp_path, write_log(recorded("v7-retried"), "slurm-1.out"), write_log(COMPLETED, "log")]

    result = monitor("-f", "json", *paths, status=1)

    kinds = [json.loads(line)["kind"] for line in result.stdout.splitlines()]
    assert kinds == ["snakemake", "snakemake", "makeflow"]
    assert "1 of 8 jobs failed (align[s=b]) and 2 never started" in result.stderr
    assert f"log: {tmp_path}/logs/b.log" in result.stderr


def test_a_folder_with_no_log_is_named(tmp_path):
    assert "no Snakemake log in this folder" in monitor("--once", tmp_path, status=2).stderr
    with pytest.raises(InputError, match="found no Snakemake run"):
        SnakemakeLog(tmp_path, history=tmp_path)


def test_a_run_past_the_limit_is_refused(read):
    with pytest.raises(InputError, match="the limit is 10,000,000"):
        read("1 of 999999999 steps (0.1%) done\n")


@pytest.mark.filterwarnings("error")
def test_a_damaged_log_gives_a_snapshot(read):
    rng = random.Random(0)
    every_line = [line for name in EXPECTED for line in recorded(name).splitlines()]
    for _ in range(300):
        lines = recorded(rng.choice(list(EXPECTED))).splitlines()
        for _ in range(rng.randrange(1, 12)):
            lines[rng.randrange(len(lines))] = rng.choice(["", rng.choice(every_line), "    threads: 3"])
        snapshot = read("\n".join(lines[: rng.randrange(len(lines))]) + "\n")

        json.dumps(snapshot.to_json(), allow_nan=False)
        assert (snapshot.eta_seconds or 0) >= 0 and 0 <= (snapshot.share_done or 0) <= 1


def test_the_time_left_is_closer_than_the_current_rate_gives():
    logs = [generated(START, SHAPES[name](random.Random(0))) for name in ("barriers", "wide fan")]
    cuts = [list(replay(f"host: {socket.gethostname()}\n{log}")) for log in logs]

    ours = statistics.mean(map(median_error, cuts))
    assert ours < 0.08 and ours < statistics.mean(median_error(each, by_current_rate) for each in cuts) / 2
