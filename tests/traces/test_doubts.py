"""What may be wrong or partial is a doubt that names its cure, and sound data has none."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tailrace.airflow.local import demo
from tailrace.sdk.direct import direct_job, run_stages
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.storage.locations import find_files
from tailrace.traces import TraceOptions, compare, preprocess
from tailrace.traces.pipeline import PIPELINE
from tests.traces.helpers import (
    graphs,
    request,
    span,
    trace_numbers,
    write_csv,
    write_maps,
    write_zipkin,
    zipkin_span,
)

NORMAL = [request(n, n) for n in range(1, 101)]


def doubts(folder, **options):
    """The messages of each kind."""
    try:
        preprocess(folder, folder.parent / "out", TraceOptions(**options))
    except DoubtfulResult as error:
        return {d.kind: " ".join(o.message for o in error.doubts if o.kind == d.kind) for d in error.doubts}
    return {}


@pytest.fixture
def day(tmp_path):
    return write_zipkin(tmp_path / "in/normal.json", NORMAL).parent


def label(folder, *traces):
    (folder / "labels.csv").write_text("traceId,label\n" + "".join(f"{trace:x},drop\n" for trace in traces))


def wide(trace):
    return request(trace, 5) + [zipkin_span(trace, 3 + n, 1, f"step/{'x' * n}", 5, 1) for n in range(38)]


@pytest.mark.parametrize(
    ("traces", "kind", "words", "cure"),
    [
        ([wide(200)], "lost-rows", "Set max_nodes to 40", {"max_nodes": 40}),
        ([request(n, 5)[:1] for n in range(200, 220)], "lost-rows", "set min_nodes to 1", {"min_nodes": 1}),
        (
            [request(n, 5, error=True) for n in range(200, 320)],
            "lost-rows",
            "failed_traces",
            {"failed_traces": "keep"},
        ),
        (
            [[zipkin_span(n, 5, 4, "a/x", n, 2), zipkin_span(n, 6, 5, "b/y", n, 1)] for n in range(1, 11)],
            "orphans",
            "set orphans to reattach",
            {"orphans": "reattach"},
        ),
        (
            [request(n, 5, None) for n in range(200, 220)],
            "untimed-spans",
            "20 of 240 spans",
            {"accept": ["untimed-spans"]},
        ),
    ],
)
def test_much_of_a_loss_is_a_doubt_that_its_option_cures(traces, kind, words, cure, day):
    write_zipkin(day / "more.json", traces)

    assert words in doubts(day)[kind]
    assert doubts(day, **cure) == {}


@pytest.mark.parametrize(
    ("trace", "words", "cure"),
    [
        (request(200, 5)[:1], "lower min_nodes", {"min_nodes": 1}),
        (wide(200), "raise max_nodes", {"max_nodes": 40}),
    ],
)
def test_one_labelled_anomaly_that_is_dropped_is_a_doubt(trace, words, cure, day):
    write_zipkin(day / "more.json", [trace])
    label(day, 200)

    assert words in doubts(day)["lost-anomalies"]
    assert doubts(day, **cure) == {}
    assert trace_numbers(day.parent / "out", "test-drop") == [200]


def test_a_label_that_matches_no_trace_is_a_doubt(day):
    label(day, 5, 999)

    assert "1 of 2 labelled traces" in doubts(day)["lost-anomalies"]


def test_a_trace_that_its_labels_cut_is_a_doubt(tmp_path):
    rows = [
        span(t, n, n - 1, f"s/{n}", label=2 * (t == 1 and n == 3)) for t in range(1, 21) for n in (1, 2, 3)
    ]
    folder = write_csv(tmp_path / "in/test.csv", rows).parent

    assert "set mixed_labels to whole" in doubts(folder)["lost-anomalies"]
    assert doubts(folder, mixed_labels="whole") == {}


def test_a_new_call_that_is_cut_from_its_trace_is_a_doubt(day):
    write_maps(day, {"front": 1, "back": 2}, {"front/home": 1, "back/get": 2})
    write_zipkin(day / "more.json", [[zipkin_span(1, 3, 2, "miner/run", 1.002, 5)]])

    assert "'miner/run'" in doubts(day)["new-calls"]
    assert doubts(day, unknown_operations="extend") == doubts(day, unknown_operations="drop") == {}


def test_a_stray_test_file_that_hides_the_rest_is_a_doubt(day):
    write_zipkin(day / "test.json", [request(900, 5)])

    assert "(normal.json) lie unread beside test.json" in doubts(day)["unread-files"]


def test_a_large_file_in_no_known_format_is_a_doubt_and_a_note_is_not(day):
    (day / "notes.txt").write_text("Exported on Monday.")
    assert doubts(day) == {}

    (day / "spans.avro").write_bytes(b"Obj" * 30_000)
    assert "spans.avro" in doubts(day)["unread-files"]


def search_page(traces, total, **more):
    spans = [
        {
            "traceID": f"{trace:x}",
            "spanID": str(n),
            "parentSpanID": str(n - 1),
            "startTime": 10**15,
            "duration": 9,
        }
        | {"operationName": "x" * n, "process": {"serviceName": "web"}}
        for trace in traces
        for n in (1, 2)
    ]
    return json.dumps({**more, "hits": {"total": total, "hits": [{"_source": span} for span in spans]}})


@pytest.mark.parametrize(
    ("total", "more", "words"),
    [
        ({"value": 4, "relation": "eq"}, {"timed_out": False, "_shards": {"total": 5, "failed": 0}}, None),
        (4, {"timed_out": True}, "the search timed out"),
        (4, {"_shards": {"total": 5, "failed": 2}}, "2 of 5 shards failed"),
        ({"value": 9000}, {}, "4 of 9,000 hits"),
        ({"value": 4, "relation": "gte"}, {}, "4 of 4 hits or more"),
    ],
)
def test_a_search_is_partial_unless_its_pages_have_all_hits(total, more, words, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for page in (1, 2):
        (folder / f"{page}.json").write_text(search_page([page], total, **more))

    found = doubts(folder, shards=2)

    assert words in found["partial-reply"] if words else not found
    if words:
        with pytest.raises(DoubtfulResult, match=words):
            compare(folder, folder)


def run_in_period(folder, output, start, length=timedelta(days=1)):
    with direct_job(TraceOptions(), find_files([folder]), output) as job:
        return run_stages(PIPELINE, replace(job, partition="that day", bounds=(start, start + length)))


def test_spans_of_another_period_are_a_doubt_but_those_just_outside_are_not(day, tmp_path):
    midnight, hour = datetime(2026, 1, 1, tzinfo=UTC), timedelta(hours=1)

    assert run_in_period(day, tmp_path / "a", midnight + hour / 60, hour).rows_out == 200
    with pytest.raises(
        DoubtfulResult, match=r"200 of 200 spans start outside that day, from 2026-01-01T00:00"
    ):
        run_in_period(day, tmp_path / "b", midnight + hour, hour)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_the_samples_raise_no_doubt_on_the_demos_days(number, samples, tmp_path):
    demo._land(samples / f"traces/day-{number}", tmp_path / "in", False)
    day = demo.DAYS[number - 1]

    assert not run_in_period(
        tmp_path / "in", tmp_path / "out", datetime(day.year, day.month, day.day, tzinfo=UTC)
    ).doubts


def test_failed_traces_are_no_normal_data_unless_nothing_else_is_there(day, tmp_path):
    outage = write_zipkin(day / "outage.json", [request(n, n, error=True) for n in range(101, 131)])
    label(day, 101)

    summary = preprocess(day, tmp_path / "out")
    preprocess(outage, tmp_path / "alone")

    assert [len(graphs(tmp_path / "out", store)) for store in ("train", "val", "test", "test-drop")] == [
        80,
        10,
        10,
        1,
    ]
    assert (summary.set_aside["failed_trace"], summary.figures["errors"]) == (58, 60)
    assert len(graphs(tmp_path / "alone", "test")) == 30
