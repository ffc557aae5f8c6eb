import gzip
import json
import resource
import subprocess
import sys

import pytest

from benchmarks.generators.traces import write_sample
from tests.reports import body_of, drawn_charts
from tests.traces.helpers import call, contents, convert, packed, span, store_of, write_csv

HOSTILE = "<script>\x1b[2J'\"{{7*7}}"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's é")
    rows = [
        span(171, 1, 0, "web/home", duration=30),
        span(171, 2, 1, "db/get", duration=2, nanosecond=9_000_000),
        span(171, 3, 1, "db/get", duration=4, nanosecond=12_000_000),
        span(171, 4, 1, "pay/charge", duration=5, nanosecond=1_500_000),
        span(171, 5, 4, "db/put", nanosecond=2_000_000),
    ]
    convert(write_csv(folder / "spans.csv", [*call(1), *rows, *call(2, f"x/{HOSTILE}"), *call(3)]), folder)
    return folder


@pytest.mark.parametrize("trace", [["AB"], ["0,171"], ["--key", 1]])
def test_show_prints_a_trace_as_a_tree(trace, dataset, tailrace):
    assert tailrace("traces", "show", dataset, *trace).stdout.splitlines() == [
        f"trace {171:032x}, train key 1, 2026-01-01 00:00:00",
        "web/home       +0.0 ms  30 ms",
        "├─ pay/charge  +1.5 ms  5 ms",
        "│  └─ db/put   +2.0 ms  1 ms",
        "└─ db/get      +9.0 ms  2 x 3 ms (2 to 4)",
    ]


def test_show_says_when_a_trace_is_not_there(dataset, tailrace):
    assert "no graph has the trace id 'abc'" in tailrace("traces", "show", dataset, "abc", status=2).stderr


def test_stats_gives_the_commonest_structure_and_the_slowest_operation(dataset, tailrace):
    found = json.loads(tailrace("traces", "stats", dataset / "processed/train", "--json", "--top", 1).stdout)

    assert [(row["graphs"], row["operations"]) for row in found["structures"]] == [
        (2, ["db/get", "web/home"])
    ]
    assert [(row["operation"], row["p99_latency"]) for row in found["operations"]] == [("home", 30)]


def test_names_stay_text_on_the_terminal(dataset, tailrace):
    for arguments in (["stats", dataset], ["show", dataset, "2"]):
        printed = tailrace("traces", *arguments).stdout
        assert "<script>\\x1b[2J" in printed
        assert "\x1b" not in printed


@pytest.mark.slow
def test_the_report_has_its_charts_and_names_stay_text(dataset, tailrace, tmp_path):
    tailrace(
        "traces", "preprocess", "-i", dataset / "spans.csv", "-o", tmp_path, "--report", tmp_path / "r.html"
    )

    charts = drawn_charts(tmp_path / "r.html")
    assert list(charts) == [
        "Latency by service",
        "Service map",
        "Latency by operation",
        "Commonest structures",
        "Spans set aside",
    ]
    assert {"web", "db", "pay"} <= set(charts["Service map"])
    assert "&lt;script&gt;" in body_of(tmp_path / "r.html")
    assert "<script" not in body_of(tmp_path / "r.html")


def test_bad_input_exits_with_2_and_one_line(tailrace, tmp_path):
    write_csv(tmp_path / "train.csv", call(1, duration="slow"))

    result = tailrace("traces", "csv-to-db", "-i", tmp_path, "-o", tmp_path / "out", "-n", "train", status=2)

    assert (
        result.stderr == f"tailrace: {tmp_path}/train.csv, line 3, column duration: 'slow' is not a number.\n"
    )


def test_a_full_disk_is_explained_and_keeps_the_old_store(tailrace, tmp_path):
    write_csv(tmp_path / "in/train.csv", call(1))
    command = ["traces", "csv-to-db", "-i", tmp_path / "in", "-o", tmp_path / "out", "-n", "train"]
    tailrace(*command)
    before = contents(tmp_path / "out")

    result = tailrace(
        *command, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    )

    assert "_bytes.db" in result.stderr
    assert "Traceback" not in result.stderr
    assert contents(tmp_path / "out") == before


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize(
    "data",
    [b"\x80\x04Nr\xff\xff\xff\x7f.", b"\x80\x04})" + b"\x85" * 10**6 + b"Ns.", b"\x80\x04\x8e" + b"\x7f" * 8],
    ids=["huge memo", "deep tuple", "huge bytes"],
)
def test_pickles_past_the_limits_are_refused_under_a_cap(data, tailrace, tmp_path):
    result = tailrace("traces", "dump", store_of(tmp_path, packed(data)), status=2, preexec_fn=capped)

    assert "not allowed in a store" in result.stderr


@pytest.mark.slow
def test_an_endless_json_record_is_refused_under_a_cap(tailrace, tmp_path):
    (tmp_path / "big.json.gz").write_bytes(
        gzip.compress(b'[{"traceId":"') + gzip.compress(b"a" * 2**24, 1) * 200
    )

    result = tailrace(
        "traces", "preprocess", "-i", tmp_path, "-o", tmp_path / "out", status=2, preexec_fn=capped
    )

    assert "larger than 128.0 MiB" in result.stderr


def test_the_pipeline_and_the_commands_import_nothing_heavy():
    code = "import sys, tailrace.traces.pipeline, tailrace.traces.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()

    assert not {"numpy", "pandas", "pyarrow", "numba", "sqlalchemy", "altair"} & set(loaded)


@pytest.mark.parametrize("day", ["day-1", "day-3"])
def test_converting_a_table_or_otlp_lines_imports_nothing_slow(day, samples, tmp_path):
    code = "import sys, tailrace.traces as t; t.preprocess(*sys.argv[1:]); print(*sys.modules)"
    spans = samples / "traces" / day / ("*.gz" if day == "day-3" else "")
    loaded = subprocess.check_output([sys.executable, "-c", code, spans, tmp_path], text=True).split()

    assert not {"pandas", "numba", "sqlalchemy"} & set(loaded)


def test_the_samples_are_what_the_generator_writes(samples, tmp_path):
    def unpacked(folder):
        return {
            name: gzip.decompress(data) if name.endswith(".gz") else data
            for name, data in contents(folder).items()
        }

    for day in (1, 2, 3):
        write_sample(tmp_path / f"day-{day}", day)

    assert unpacked(tmp_path) == unpacked(samples / "traces")
