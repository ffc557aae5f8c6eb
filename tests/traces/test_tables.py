"""Span tables in other layouts than TraceVAE's."""

import re
import shlex
import uuid

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.sdk import InputError, UsageError
from tailrace.traces import TraceOptions, TraceStore
from tailrace.traces.readers.span_ids import BadId, hash_id_column, parse_id_column, parse_ids
from tests.traces.helpers import by_name, call, convert, small_spans, small_timings, timings, write_csv

SPANS = pd.DataFrame(small_spans())
FAILED = SPANS["status"] == 500
STARTS = pd.to_datetime(SPANS["start"], unit="us")
ENDS = pd.to_datetime(SPANS["start"] + SPANS["duration"], unit="us")

LAYOUTS = {
    "clickhouse": {
        "Timestamp": STARTS.dt.strftime("%Y-%m-%d %H:%M:%S.%f000"),
        "TraceId": SPANS["trace"],
        "SpanId": SPANS["id"],
        "ParentSpanId": SPANS["parent"],
        "SpanName": SPANS["operation"],
        "ServiceName": SPANS["service"],
        "Duration": SPANS["duration"] * 1000,
        "StatusCode": FAILED.map({True: "STATUS_CODE_ERROR", False: "Unset"}),
    },
    "rcaeval": {
        "time": "00:00",
        "traceID": SPANS["trace"],
        "spanID": SPANS["id"],
        "serviceName": SPANS["service"],
        "methodName": None,
        "operationName": SPANS["operation"],
        "startTimeMillis": SPANS["start"] // 1000,
        "startTime": SPANS["start"],
        "duration": SPANS["duration"],
        "statusCode": (FAILED * 14.0).where(SPANS.index != 4),
        "parentSpanID": SPANS["parent"].replace("", None),
    },
    "nezha": {
        "TraceID": SPANS["trace"],
        "SpanID": SPANS["id"],
        "ParentID": SPANS["parent"].replace("", "root"),
        "PodName": SPANS["service"] + "-7c9d5b6f48-x2k4q",
        "OperationName": SPANS["operation"],
        "StartTimeUnixNano": SPANS["start"] * 1000,
        "EndTimeUnixNano": (SPANS["start"] + SPANS["duration"]) * 1000,
        "Duration": SPANS["duration"],
    },
    "gaia": {
        "timestamp": "2026-01-01 00:01:00",
        "host_ip": "0.0.0.4",
        "service_name": SPANS["service"],
        "trace_id": SPANS["trace"].str[16:].str.lstrip("0"),
        "span_id": SPANS["id"].str.lstrip("0"),
        "parent_id": SPANS["parent"].replace("", "0"),
        "start_time": STARTS,
        "end_time": ENDS,
        "url": "http://0.0.0.4:9388" + SPANS["operation"].radd("/") + "?uuid=" + SPANS.index.astype(str),
        "status_code": SPANS["status"],
        "message": "a call,\nin two lines",
    },
}
OWN = {
    "t": SPANS["trace"],
    "s": SPANS["id"],
    "p": SPANS["parent"],
    "app": SPANS["service"],
    "op": SPANS["operation"],
}
OWN |= {"at": SPANS["start"], "took": SPANS["duration"]}
MAP = {"trace_id": "t", "span_id": "s", "parent_id": "p", "service": "app", "operation": "op", "start": "at"}
MAP |= {"time_unit": "us", "duration": "took", "duration_unit": "us"}


def read(tmp_path, columns, form="csv", **column_map):
    frame = pd.DataFrame(columns)
    (frame.to_csv if form == "csv" else frame.to_parquet)(tmp_path / f"spans.{form}", index=form == "csv")
    entries = {key: value for key, value in column_map.items() if value is not None}
    convert(tmp_path / f"spans.{form}", tmp_path / "out", column_map=entries or None)
    return timings(tmp_path / "out")


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_known_layout_is_read_by_its_header(layout, form, tmp_path):
    wanted = small_timings(errors=layout != "nezha")
    if layout == "gaia":  # Its operation is the path of the URL.
        wanted = [[(name.replace("/", "//", 1), *rest) for name, *rest in graph] for graph in wanted]

    assert read(tmp_path, LAYOUTS[layout], form) == wanted


def as_decimal(ids):
    return [str(int(text, 16)) if text else "-1" for text in ids]


@pytest.mark.parametrize(
    ("columns", "entries"),
    [
        ({}, {}),
        (
            {"at": SPANS["start"] / 10**6, "took": SPANS["duration"] / 10**6},
            {"time_unit": "s", "duration_unit": "s"},
        ),
        (
            {"at": SPANS["start"] // 1000, "took": SPANS["duration"] / 1000},
            {"time_unit": "ms", "duration_unit": "ms"},
        ),
        (
            {"at": (STARTS + pd.Timedelta(hours=2)).dt.strftime("%Y-%m-%dT%H:%M:%S.%f+02:00")},
            {"time_unit": None},
        ),
        (
            {"at": STARTS, "took": ENDS},
            {"time_unit": None, "duration": None, "duration_unit": None, "end": "took"},
        ),
        ({key: as_decimal(OWN[key]) for key in "tsp"}, {"ids": "decimal", "root": "-1"}),
        ({key: OWN[key].str.upper().radd("0x").replace("0x", "\\N") for key in "tsp"}, {}),
        ({key: "req é " + OWN[key] for key in "tsp"}, {"ids": "text", "root": "req é "}),
        ({"t": [str(uuid.UUID(text)) for text in OWN["t"]]}, {}),
    ],
    ids=["hex", "seconds", "ms", "zone", "end", "decimal", "0x", "text", "uuid"],
)
def test_a_column_map_gives_the_units_and_the_form_of_the_ids(columns, entries, tmp_path):
    assert read(tmp_path, OWN | columns, **MAP | entries) == small_timings(errors=False)


@pytest.mark.parametrize("as_bytes", [bytes.fromhex, str.encode], ids=["raw", "text"])
def test_parquet_may_hold_ids_as_bytes(as_bytes, tmp_path):
    columns = OWN | {key: OWN[key].map(as_bytes) for key in "tsp"}

    assert read(tmp_path, columns, "parquet", **MAP) == small_timings(errors=False)
    with TraceStore(tmp_path / "out/processed/train") as store:
        assert store.find(OWN["t"][0]) == [0]


@pytest.mark.parametrize(("ids", "trace"), [("text", "order #7"), ("decimal", "1234")])
def test_a_trace_is_found_and_labelled_by_the_id_that_its_table_has(ids, trace, tmp_path):
    columns = OWN | {key: as_decimal(OWN[key]) for key in "tsp"}
    columns["t"][:3] = [trace] * 3
    (tmp_path / "in").mkdir()
    pd.DataFrame(columns).to_csv(tmp_path / "in/spans.csv")
    (tmp_path / "in/labels.csv").write_text(f"traceId,label\n{trace},latency\n")

    convert(tmp_path / "in", tmp_path / "out", column_map=MAP | {"ids": ids, "root": "-1"})

    with TraceStore(tmp_path / "out/processed/test-latency") as store:
        assert store.find(trace) == [0]


@pytest.mark.parametrize(
    ("good", "bad", "rule"),
    [
        ("OK", "DEADLINE_EXCEEDED", None),
        ("Unset.", "Error", None),
        ("\uff2f\uff2b", "Error", None),
        ("404", "503", None),
        ("1", "2", "otlp"),
        ("0", "1", "grpc"),
        ("True", "False", "false"),
    ],
)
def test_a_status_column_marks_errors(good, bad, rule, tmp_path):
    columns = OWN | {"outcome": FAILED.map({True: bad, False: good})}

    assert read(tmp_path, columns, **MAP, status="outcome", errors=rule) == small_timings()


@pytest.mark.parametrize(
    ("pod", "service"),
    [
        ("ts-order-other-service-6cdbf9b4cc-h7mqk", "ts-order-other-service"),
        ("cart-dc4d75dd-fw6ft", "cart"),
        ("agent-x2k4q", "agent"),
        ("kafka-12", "kafka"),
        ("ts-travel-order", "ts-travel-order"),
    ],
)
def test_a_pod_name_loses_its_generated_suffix(pod, service, tmp_path):
    assert read(tmp_path, LAYOUTS["nezha"] | {"PodName": pod})[0][0][0] == f"{service}/GET /list"


def test_a_column_map_overrides_part_of_a_known_layout(tmp_path):
    assert read(tmp_path, LAYOUTS["nezha"], service_form="name")[0][0][0] == "web-7c9d5b6f48-x2k4q/GET /list"


def test_a_refusal_shows_the_real_header_and_a_map_that_works_once_it_has_units(tmp_path):
    headers = ["trace.id", "span_id", "Parent", "service", "name", "timestamp", "latency_us"]
    columns = dict(zip(headers, OWN.values(), strict=True))

    with pytest.raises(InputError, match=r"It has: '', 'trace\.id', 'span_id'") as refusal:
        read(tmp_path, columns)
    suggested = shlex.split(re.search("--column-map .*", str(refusal.value))[0])[1]

    assert suggested.endswith("time_unit=?,duration_unit=?")
    options = TraceOptions.parse({"column_map": suggested.replace("?", "us")})
    assert read(tmp_path, columns, **options.column_map) == small_timings(errors=False)


@pytest.mark.parametrize(
    ("columns", "entries", "message"),
    [
        ({}, {"duration_unit": None}, "column_map lacks duration_unit"),
        ({}, {"time_unit": None}, "column at: the times are numbers. In column_map, set time_unit"),
        ({}, {"time_unit": "s"}, "line 2, column at: .* is not in the years 1 to 9999"),
        ({}, {"service": "ap"}, "no column 'ap', which column_map names"),
        ({"p": SPANS["parent"].replace("", "top")}, {}, "line 2, column p: 'top' is not a span id.*root"),
        ({"s": SPANS["id"].where(SPANS.index != 5, "")}, {}, "line 7, column s: the cell is not a span id"),
        ({"s": SPANS.index % 3}, {}, "column s: '0' is also the parent that marks a root"),
        ({"code": FAILED * 2}, {"status": "code"}, "line 4, column code: '2' may or may not be an error"),
    ],
)
def test_what_cannot_be_told_is_refused_and_never_guessed(columns, entries, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, OWN | columns, **MAP | entries)


def test_a_table_that_only_resembles_a_known_layout_does_not_get_its_units(tmp_path):
    with pytest.raises(InputError, match="not a known layout"):
        read(tmp_path, {key: value for key, value in LAYOUTS["rcaeval"].items() if key != "startTimeMillis"})


def test_a_wrong_key_or_unit_in_the_map_is_named():
    for text, message in (("trace=t", "Did you mean trace_id"), ("time_unit=min", "must be one of s, ms")):
        with pytest.raises(UsageError, match=message):
            TraceOptions.parse({"column_map": text})


def test_tracevaes_status_column_marks_errors(tmp_path):
    rows = [
        row | {"status": status}
        for row, status in zip(call(1) + call(2), ["0", "500", "404", "TimeoutException"], strict=True)
    ]

    convert(write_csv(tmp_path / "spans.csv", rows), tmp_path / "out")

    assert [span[3] for graph in timings(tmp_path / "out") for span in graph] == [False, True, False, True]


def test_the_option_encoding_reads_a_legacy_table(tmp_path):
    path = write_csv(tmp_path / "spans.csv", call(1, "Dvořák/get"))
    path.write_bytes(path.read_text().encode("cp1250"))

    convert(path, tmp_path / "out", encoding="cp1250")

    assert by_name(tmp_path / "out")[0][2][0][0] == "Dvořák/get"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.text("0aF9xé-", max_size=18), min_size=1, max_size=6), st.integers(0, 2))
def test_a_column_of_ids_is_read_as_each_id_alone_is(texts, offset):
    column = pa.array(["pad"] * offset + texts)[offset:]
    try:
        wanted = parse_ids(texts, 8).tolist()
    except BadId as fault:
        with pytest.raises(BadId) as refusal:
            parse_id_column(column, 8)
        assert refusal.value.index == fault.index
    else:
        assert parse_id_column(column, 8).tolist() == wanted


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=20), min_size=1, max_size=6, unique=True))
def test_text_ids_stay_distinct_and_do_not_depend_on_their_batch(texts):
    together = hash_id_column(pa.array(texts), 16).tolist()

    assert together == [hash_id_column(pa.array([text]), 16)[0].tolist() for text in texts]
    assert len(set(map(tuple, together))) == len(texts)
