import base64
import gzip
import json
import random
import re

import pandas as pd
import pytest

from benchmarks.generators.traces import EXPORTS, shop_spans, write_export
from tailrace.sdk import json_values
from tailrace.sdk.errors import InputError
from tailrace.traces import TraceStore, csv_to_db
from tailrace.traces.readers.exports import json_files
from tests.traces.helpers import ACCEPTING, by_name, call, convert, graphs, span, write_csv, write_maps


@pytest.fixture(scope="module")
def shop():
    return shop_spans(30, day=1).iloc[:, :11]


@pytest.fixture(scope="module")
def shop_graphs(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    shop.to_csv(folder / "spans.csv", index=False)
    convert(folder / "spans.csv", folder / "out")
    assert len(graphs(folder / "out")) > 20
    return graphs(folder / "out")


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


@pytest.mark.parametrize("kind", EXPORTS)
@pytest.mark.parametrize("name", ["spans.json", "no suffix é'", "spans.gz"])
def test_an_export_gives_the_graphs_of_the_table(kind, name, shop, shop_graphs, tmp_path):
    (tmp_path / "in").mkdir()
    write_export(tmp_path / "in" / name, shop, kind)

    convert(tmp_path / "in", tmp_path / "out")

    assert graphs(tmp_path / "out") == shop_graphs


@pytest.mark.parametrize("kind", EXPORTS)
def test_documents_larger_than_a_block_are_read_in_pieces(kind, shop, shop_graphs, tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "BLOCK_BYTES", 997)
    write_export(tmp_path / "compact.json", shop, kind)
    documents = [json.loads(line) for line in (tmp_path / "compact.json").read_text().splitlines()]
    if kind == "otlp":
        documents = [{"resourceSpans": [batch for d in documents for batch in d["resourceSpans"]]}]
    (tmp_path / "pretty.json").write_text(json.dumps(documents[0], indent=1), encoding="utf-16")

    for name in ("compact", "pretty"):
        convert(tmp_path / f"{name}.json", tmp_path / name)
        assert graphs(tmp_path / name) == shop_graphs


def test_parquet_gives_the_graphs_of_the_table(shop, shop_graphs, tmp_path):
    shop.astype({"serviceName": "category", "spanId": "uint64"}).to_parquet(tmp_path / "spans")

    convert(tmp_path / "spans", tmp_path / "out")

    assert graphs(tmp_path / "out") == shop_graphs


def test_traces_spread_over_files_and_repeated_in_formats_give_one_graph_each(shop, shop_graphs, tmp_path):
    (tmp_path / "in").mkdir()
    for number, kind in enumerate(EXPORTS):
        write_export(tmp_path / "in" / f"{kind}.json", shop.iloc[number::3].iloc[::-1], kind)
    write_export(tmp_path / "in/again.json", shop, "otlp")

    summary = convert(tmp_path / "in", tmp_path / "out", shards=3)

    assert graphs(tmp_path / "out") == shop_graphs
    assert summary.set_aside["duplicate"] >= len(shop)


def zipkin(span_id, parent, service, name="call", **more):
    ids = {"traceId": "a", "id": f"{span_id:x}", **({"parentId": f"{parent:x}"} if parent else {})}
    return (
        ids
        | {"name": name, "timestamp": 10**15, "duration": 1500, "localEndpoint": {"serviceName": service}}
        | more
    )


def shape(tree):
    name, _, children = tree
    return {name: [shape(child) for child in children]} if children else name


def test_a_shared_zipkin_span_goes_beneath_its_client_with_the_children(tmp_path):
    spans = [
        zipkin(3, 2, "api", "query"),
        zipkin(2, 1, "api", "serve", shared=True),
        zipkin(2, 1, "web"),
        zipkin(1, 0, "web", "home"),
        zipkin(4, 1, "lonely", shared=True),
    ]

    summary = convert(write_json(tmp_path / "z.json", spans), tmp_path / "out")

    assert summary.rows_out == 5
    (tree,) = by_name(tmp_path / "out")
    assert shape(tree) == {"web/home": ["lonely/call", {"web/call": [{"api/serve": ["api/query"]}]}]}
    assert tree[2][0][1] == [4]


def test_a_zipkin_span_with_no_times_is_kept_and_counted(tmp_path):
    spans = [zipkin(1, 0, "web"), zipkin(2, 1, "api", timestamp=None, duration=None)]

    summary = convert(write_json(tmp_path / "z.json", spans), tmp_path / "out")

    assert graphs(tmp_path / "out")[0]["nodes"][1]["spans"] == [[2, "2001-09-09T01:46:40.000000", 0.0]]
    assert summary.details["untimed"] == 1


def test_jaeger_prefers_child_of_and_ignores_other_traces(tmp_path):
    def jaeger(span_id, *references):
        listed = [dict(zip(("refType", "traceID", "spanID"), r, strict=True)) for r in references]
        times = {"startTime": 1, "duration": 1}
        return {
            "traceID": "A",
            "spanID": span_id,
            "operationName": span_id,
            "references": listed,
            "processID": "p",
        } | times

    spans = [
        jaeger("1"),
        jaeger("2", ("CHILD_OF", "b", "3"), ("FOLLOWS_FROM", "000a", "1")),
        jaeger("3", ("FOLLOWS_FROM", "a", "1"), ("CHILD_OF", "a", "2")),
    ]
    trace = {"spans": spans, "processes": {"p": {"serviceName": "s"}}}

    convert(write_json(tmp_path / "j.json", trace), tmp_path / "out")

    assert list(map(shape, by_name(tmp_path / "out"))) == [{"s/1": [{"s/2": ["s/3"]}]}]


def test_otlp_takes_base64_ids_and_keeps_every_digit_of_its_times(tmp_path):
    trace, root, child = (
        base64.b64encode(data).decode() for data in (b"\xff" * 16, b"\x80" + bytes(7), b"\xfb" * 8)
    )
    start = 1_767_225_600_000_002_500
    spans = [
        {
            "traceId": trace,
            "spanId": root,
            "name": None,
            "startTimeUnixNano": start,
            "endTimeUnixNano": start + 1,
        },
        {"traceId": trace, "spanId": child, "parentSpanId": root}
        | {"startTimeUnixNano": str(start + 1), "endTimeUnixNano": str(start + 1_000_002)},
    ]

    convert(
        write_json(tmp_path / "o.json", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}),
        tmp_path / "out",
    )

    (graph,) = graphs(tmp_path / "out")
    assert graph["trace_id"] == [-1, -1]
    assert [node["spans"][0] for node in graph["nodes"]] == [
        [-(2**63), "2026-01-01T00:00:00.000002", 1e-6],
        [int.from_bytes(b"\xfb" * 8, signed=True), "2026-01-01T00:00:00.000003", 1.000001],
    ]


@pytest.mark.parametrize(
    ("name", "spans", "stored"),
    [
        ("jaeger-api.json", 2, 1),  # One span, twice.
        ("jaeger-multi.json", 4, 4),
        ("otlp-example.json", 1, 1),
        ("zipkin-yelp.json", 16, 16),
        ("zipkin-skew.json", 4, 4),
        ("zipkin-messaging-kafka.json", 28, 28),
    ],
)
def test_real_exports_lose_no_span(name, spans, stored, reference_data, tmp_path):
    summary = convert(reference_data / "traces/formats" / name, tmp_path, min_nodes=1)

    assert (summary.rows_in, summary.rows_out) == (spans, stored)


def test_one_real_trace_is_the_same_tree_in_three_files(reference_data, tmp_path):
    trees = []
    for name in ("jaeger-multi.json", "otlp-multi.json", "otlp-multi.jsonl"):
        convert(reference_data / "traces/formats" / name, tmp_path / name)
        trees.append(by_name(tmp_path / name))

    assert len(trees[0]) == 1
    assert trees[0] == trees[1] == trees[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"traceId":"a","id":"1"},\n{"traceId":"a"', "line 2: the JSON is cut short"),
        ('[{"traceId":"a","id":"1"},\n\n{"traceId" "a"}]', "line 3: not valid JSON"),
        ('[{"traceId":"a","id":"1"},{"traceId":"a","id":"xyz"}]', "span 2: 'xyz' is not a span id"),
        ('[{"traceId":"a","id":"1","timestamp":"soon"}]', "at $[0].timestamp"),
        ('[{"traceId":"a","id":"1","duration":"NaN"}]', "at $[0].duration"),
        ('[{"traceId":"a","id":"1","binaryAnnotations":[]}]', "Zipkin's v1 format"),
        ('{"hello":1}', "not a Jaeger, Zipkin v2 or OTLP export"),
        ('{"spans":[{"traceID":"a","spanID":"1","startTime":1,"duration":1}]}', "which is not listed"),
        ('{"data":[]}', "there are no spans here"),
        ("", "there are no spans here"),
        ("[" * 10_000, "nested over 400 levels"),
        (json.dumps([zipkin(1, 0, "s" * 20_000)]), "longer than 16,384 characters"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_export_is_named_with_its_place_and_cause(text, message, tmp_path):
    (tmp_path / "bad.json").write_text(text)

    with pytest.raises(InputError, match=f"bad.json.*{re.escape(message)}"):
        convert(tmp_path / "bad.json", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", EXPORTS)
def test_damaged_exports_raise_only_our_error(kind, shop, tmp_path, monkeypatch):
    # In plain Python, an index out of bounds raises.
    monkeypatch.setattr(json_values, "_scan", json_values._scan.py_func)
    monkeypatch.setattr(json_files, "BLOCK_BYTES", 300)
    write_export(tmp_path / "whole.json", shop.head(4), kind)
    whole, rng, refused = (tmp_path / "whole.json").read_bytes(), random.Random(1), 0
    for _ in range(120):
        at = rng.randrange(len(whole))
        insert = rng.choice(
            [b"", b'"', b"\\", b"[", b"]", b"{", b"}", b",", b"\xff", b"-", b"9" * 30, b"null"]
        )
        data = whole[:at] + insert + whole[at + rng.choice([0, 1, 20, len(whole)]) :]
        (tmp_path / "bad.json").write_bytes(gzip.compress(data) if at % 5 == 0 else data)
        try:
            list(json_files.read_json(tmp_path / "bad.json", None, []))
        except InputError:
            refused += 1

    assert 40 < refused < 120


def test_table_names_are_literal_and_numbers_exact(tmp_path):
    rows = [
        span(
            2**64 - 1,
            2**63,
            0,
            "NA/null",
            duration="0.30000000000000004",
            startTime="2026-01-01T01:00:00.25+01:00",
        ),
        span(-1, 2, -(2**63), "007/"),
    ]

    convert(write_csv(tmp_path / "spans.csv", rows), tmp_path / "out")

    assert by_name(tmp_path / "out") == [("NA/null", [-(2**63)], [("007/", [2], [])])]
    root = graphs(tmp_path / "out")[0]["nodes"][0]
    assert root["spans"] == [[-(2**63), "2026-01-01T00:00:00.250000", 0.1 + 0.2]]


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_graphs(shop, shop_graphs, tmp_path):
    saved = shop.rename(columns=str.upper).to_csv(sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "spans.csv").write_text(
        "sep=;\r\nSpans of Monday\r\n" + saved + ";;;\r\n", encoding="utf-16", newline=""
    )

    convert(tmp_path / "spans.csv", tmp_path / "out")

    assert graphs(tmp_path / "out") == shop_graphs


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("duration", "", "has no value"),
        ("duration", "1e200", "too large"),
        ("spanId", "1.2E+18", "rounded by a spreadsheet"),
        ("parentSpanId", "", "has no value"),
        ("startTime", "01/02/2026 10:00:00", "day or the month first"),
        ("DBhash", "x", "is not a number"),
    ],
)
def test_a_bad_cell_is_named_by_file_line_and_column(column, value, cause, tmp_path):
    rows = call(1) + call(2)
    rows[2][column] = value

    with pytest.raises(InputError, match=f"spans.csv, line 4, column {column}: .*{cause}"):
        convert(write_csv(tmp_path / "spans.csv", rows), tmp_path / "out")


def test_rows_that_are_set_aside_anyway_need_no_valid_time(tmp_path):
    rows = [
        *call(1),
        span(1, 3, 1, "db/get", startTime="?", DBhash=5),
        span(1, 4, 1, "new/op", startTime="?"),
    ]
    write_csv(tmp_path / "train.csv", rows)
    write_maps(tmp_path, {"web": 1, "db": 2}, {"web/home": 1, "db/get": 2})

    summary = csv_to_db(tmp_path, tmp_path / "out", "train", ACCEPTING)

    assert (summary.rows_out, summary.set_aside["database_row"], summary.set_aside["unknown_operation"]) == (
        2,
        1,
        1,
    )
    with TraceStore(tmp_path / "out/processed/train") as store:
        assert store.spans()["start_time"].tolist() == [pd.Timestamp("2026-01-01")] * 2
