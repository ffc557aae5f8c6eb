import bz2
import gzip
import json
import lzma
import random
import re
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.generators.progress import START, write_sample
from tailrace.progress import Counts, MakeflowLog, tail
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import locate
from tests.progress.logs import ABORTED, COMPLETED, FAILED, RUNNING, at, fan, until


def test_recorded_logs_give_the_expected_verdicts(makeflow_logs):
    expected = json.loads((makeflow_logs / "expected.json").read_text())
    assert len(expected) == len(list(makeflow_logs.glob("*.makeflowlog")))
    for name, want in expected.items():
        got = MakeflowLog(makeflow_logs / name).poll().to_json()
        for key in ("state", "counts", "failed_nodes"):
            assert got[key] == want[key], name
        if want["last_started_us"] and want["ended_us"]:
            length = (want["ended_us"] - want["last_started_us"]) / 1e6
            assert got["elapsed_seconds"] == pytest.approx(length, abs=1e-5), name


def test_the_sample_is_what_the_generator_writes(samples, tmp_path):
    write_sample(tmp_path)
    sample = samples / "progress" / "nightly.makeflowlog"

    assert sample.read_text() == (tmp_path / sample.name).read_text()
    assert MakeflowLog(sample).poll().state == "completed"


def test_a_running_workflow_has_counts_rates_and_categories(read):
    snapshot = read(RUNNING)

    assert (snapshot.state, snapshot.counts) == ("running", Counts(3, 2, 3, 0, 0, 8))
    assert snapshot.elapsed_seconds == pytest.approx(30, abs=0.01)
    assert snapshot.average_per_minute == pytest.approx(6, abs=0.01)
    assert snapshot.current_per_minute == pytest.approx(6, abs=0.01)
    assert [(c.name, c.counts.complete, c.counts.total) for c in snapshot.categories] == [
        ("split", 1, 1),
        ("part", 2, 6),
        ("merge", 0, 1),
    ]
    assert snapshot.categories[1].mean_seconds == pytest.approx(20, abs=0.01)


def test_completed_marker_does_not_hide_failed_jobs(read):
    snapshot = read(FAILED)

    assert FAILED.splitlines()[-1].startswith("# COMPLETED")
    assert (snapshot.state, snapshot.failed_nodes) == ("failed", [2, 5])
    assert snapshot.failed_commands == {"2": "./part 2 > 2.out", "5": "./part 5 > 5.out"}


def test_a_failed_job_is_not_final_while_the_run_goes_on(read):
    assert read(until(FAILED, " 5 3 1005 ")).state == "running"


def test_total_and_share_are_unknown_before_the_first_event_unless_the_log_is_verbose(read):
    plain, verbose = (read(until(fan(verbose=verbose), "# STARTED")) for verbose in (False, True))

    assert (plain.state, plain.counts, plain.share_done, plain.eta_seconds) == ("running", None, None, None)
    assert (verbose.counts.total, verbose.share_done, verbose.eta_seconds) == (8, 0, None)
    assert read("").state == "waiting"


def test_a_restart_reopens_the_run_keeps_the_counts_and_rates_only_itself(read):
    text = fan(abort_at=35)
    assert read(ABORTED).state == "aborted"
    reset = read(ABORTED + text[len(ABORTED) :].splitlines(keepends=True)[0])
    assert (reset.state, reset.counts.complete) == ("running", 3)
    assert reset.started_at == pytest.approx(START + 3635, abs=0.01)

    done = read(text)

    assert done.elapsed_seconds == pytest.approx(50, abs=0.01)
    assert done.average_per_minute == pytest.approx(5 / 50 * 60, abs=0.01)
    assert done.categories[1].mean_seconds == pytest.approx(20, abs=0.01)


def test_the_days_after_a_kill_are_not_part_of_a_job(read):
    lines = [
        f"# STARTED {at(0)}",
        f"{at(0)} 0 1 7 0 1 0 0 0 1",
        f"{at(9000)} 0 0 7 1 0 0 0 0 1",
        f"# STARTED {at(9000)}",
        f"{at(9000)} 0 1 8 0 1 0 0 0 1",
        f"{at(9005)} 0 2 8 0 0 1 0 0 1",
    ]
    assert read("\n".join(lines) + "\n").categories[0].mean_seconds == pytest.approx(5)


def test_a_rerun_that_gives_up_before_starting_is_a_new_failed_run(read):
    snapshot = read(f"{COMPLETED}# FAILED {at(5000)}\n")

    assert (snapshot.state, snapshot.started_at) == ("failed", START + 5000)


@pytest.mark.parametrize(
    ("text", "state"),
    [(COMPLETED, "completed"), (FAILED, "failed"), (ABORTED, "aborted"), (RUNNING, "running")],
)
def test_in_logs_with_seconds_and_no_markers_the_counts_decide(read, text, state):
    snapshot = read(re.sub(r"(?m)^(\d{10})\d{6}", r"\1", re.sub(r"(?m)^#.*\n", "", text)))

    assert (snapshot.state, snapshot.started_at) == (state, START)


@pytest.mark.parametrize("comment", ["# FILE {} a b 2 3", "# GC {} 1 2 3", "# EVENT {} x 1", "# 2 a.out {}"])
def test_the_last_timestamp_may_be_a_comment(read, comment):
    assert read(RUNNING + comment.format(at(40)) + "\n").elapsed_seconds == pytest.approx(40, abs=0.01)


def test_a_silent_log_shows_how_long_it_has_been_so(write_log):
    snapshot = MakeflowLog(write_log(RUNNING)).poll(START + 630)

    assert snapshot.idle_seconds == pytest.approx(600, abs=0.01)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \n\n \t\n"),
        lambda text: text.replace("\n", "\n  "),
        lambda text: text.replace("\n", "\n# SOMETHING NEW 1 2\n"),
        lambda text: re.sub(r"# (STARTED|COMPLETED) ", "# \\1\t", text),
        lambda text: re.sub(r"# CATEGORY.*\n", "", text),
        lambda text: text.replace("\t", " "),
        lambda text: text.replace("\tpart\n", '\t"part"\n'),
        lambda text: text.replace("0.out", "\xe9.out").encode("cp1252"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: lzma.compress(text.encode()),
        lambda text: bz2.compress(text.encode()),
    ],
)
def test_other_ways_of_saving_a_log_give_the_same_result(read, save):
    assert read(save(FAILED)) == read(FAILED)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_log_read_in_any_pieces_equals_its_whole_lines_read_at_once(write_log, read, ending):
    data = fan(failing={2}, abort_at=35).replace("\n", ending).encode()
    path = write_log(b"", "read.makeflowlog")
    log, rng, end = MakeflowLog(path, at_last_event=True), random.Random(0), 0
    while end < len(data):
        end += rng.randrange(1, 60)
        whole = read(re.sub(rb"[^\r\n]*\Z", b"", data[:end]))
        path.write_bytes(data[:end])
        followed = log.poll()

        assert (followed.state, followed.counts) == (whole.state, whole.counts)
        assert followed.to_json()["categories"] == whole.to_json()["categories"]
        assert followed.eta_seconds == pytest.approx(whole.eta_seconds, abs=0.01)


def test_a_copy_that_lost_its_last_line_ending_says_why_it_has_not_ended(read):
    assert "counts once the line has an ending" in read(COMPLETED.rstrip()).message


def test_a_poll_reads_only_new_bytes(write_log):
    path = write_log(RUNNING)
    log = MakeflowLog(path)
    log.poll()
    middle = len(RUNNING) // 2
    path.write_text(COMPLETED[:middle] + "\n?\n" + COMPLETED[middle + 3 :])

    assert log.poll().state == "completed"
    with pytest.raises(InputError):
        MakeflowLog(path).poll()


@pytest.mark.parametrize(
    "later",
    [RUNNING, fan(start=START + 9), fan(failing={2}, start=START + 9), gzip.compress(FAILED.encode())],
    ids=["shorter", "as long", "longer", "compressed"],
)
def test_a_truncated_or_replaced_log_is_read_again(write_log, read, later):
    log = MakeflowLog(write_log(COMPLETED, "read.makeflowlog"), at_last_event=True)
    log.poll()

    expected = read(later)

    assert log.poll() == expected


def test_a_deleted_log_is_waited_for(write_log):
    log = MakeflowLog(write_log(COMPLETED))
    log.poll()
    log.path.unlink()

    assert (log.poll().state, log.poll().counts) == ("waiting", None)


def test_a_log_on_another_store_is_followed():
    path = locate("memory://progress/run.makeflowlog")
    log = MakeflowLog(path)
    states = [log.poll().state]
    for text in (RUNNING, COMPLETED):
        path.write_text(text)
        states.append(log.poll().state)

    assert states == ["waiting", "running", "completed"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("hello", "ten integers"),
        (f"{at(31)} 3 2 1003 3 1 4 0 0", "ten integers"),
        (f"{at(31)} 3 2 1003 3 1 4 0 0 8.5", "ten integers"),
        (f"{at(31)} 3 2 10# FILE {at(31)} a 2 3", "ten integers"),
        (f"{10**20} 3 2 1003 3 1 4 0 0 8", "ten integers"),
        ("-5 3 2 1003 3 1 4 0 0 8", "time is out of range"),
        (f"{at(31)} 8 2 1003 3 1 4 0 0 8", "node id"),
        (f"{at(31)} 3 7 1003 3 1 4 0 0 8", "state"),
        (f"{at(31)} 3 2 1003 3 1 4 0 0 9", "do not add up"),
        (f"{at(31)} 3 2 1003 {10**12} 0 0 0 0 {10**12}", "limit of 10,000,000"),
        ("# COMPLETED soon", "one time after the marker"),
        ("# PARENTS\t3\tx", "node ids"),
        (f"# NODE\t{10**9}\tls", "node ids below 10,000,000"),
    ],
)
def test_a_malformed_line_is_named_at_every_poll(write_log, line, cause):
    log = MakeflowLog(write_log(RUNNING))
    log.poll()
    log.path.write_text(f"{RUNNING}{line}\n{COMPLETED[len(RUNNING) :]}")

    for _ in range(2):
        with pytest.raises(InputError, match=cause) as caught:
            log.poll()
        assert caught.value.place == f"line {RUNNING.count(chr(10)) + 1}"


def test_an_endless_line_is_refused(tmp_path):
    path = tmp_path / "endless"
    with path.open("wb") as file:
        file.write(RUNNING.encode())
        file.truncate(100 * tail.MAX_LINE)

    with pytest.raises(InputError, match="the limit for a line"):
        MakeflowLog(path).poll()


def test_a_folder_and_a_missing_history_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        MakeflowLog(tmp_path).poll()
    with pytest.raises(InputError, match="no such file"):
        MakeflowLog(tmp_path / "a", history=tmp_path / "b")


def damaged(text, rng):
    lines = text.encode().splitlines(keepends=True)
    for _ in range(rng.randrange(1, 6)):
        line, other = rng.randrange(len(lines)), rng.randrange(len(lines))
        words = re.split(rb"(\s)", lines[line])
        words[rng.randrange(len(words))] = rng.choice(
            [b"0", b"1", b"3", b"9", b"-1", b"9" * 17, b"\xa0", b"\0"]
        )
        cut = lines[line][: rng.randrange(20)]
        lines[line] = rng.choice([b"", lines[other], lines[other], b"".join(words), b"".join(words), cut])
    return b"".join(lines[: rng.randrange(len(lines) // 3, len(lines))])


@pytest.mark.filterwarnings("error")
def test_a_damaged_log_gives_a_snapshot_or_our_own_error(write_log):
    rng, outcomes = random.Random(0), []
    for number in range(400):
        text = fan(failing={2}, abort_at=35, verbose=number % 3 > 0)
        history = write_log(damaged(text, rng), "history") if number % 2 else None
        try:
            snapshot = MakeflowLog(write_log(damaged(text, rng), "log"), history=history).poll(START + 50)
        except InputError:
            outcomes.append("refused")
        else:
            json.dumps(asdict(snapshot), allow_nan=False)
            assert (snapshot.eta_seconds or 0) >= 0
            outcomes.append("read")

    assert min(outcomes.count("refused"), outcomes.count("read")) > 80


@given(st.binary(max_size=200))
def test_any_bytes_give_a_snapshot_or_our_own_error(read, data):
    try:
        assert read(data + b"\n").state == "waiting"
    except InputError as error:
        assert error.file.endswith("read.makeflowlog")
