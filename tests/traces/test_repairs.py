"""Shared span ids, impossible durations and ids in names, in every format; and the rarer formats."""

import json
import re

import pandas as pd
import pytest
import yaml
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tailrace.sdk import InputError
from tailrace.traces import TraceOptions, TraceStore, compare, score
from tailrace.traces.readers.templates import template_of
from tests.traces.helpers import (
    MIDNIGHT,
    by_name,
    call,
    convert,
    request,
    write_csv,
    write_maps,
    write_zipkin,
)

OTLP_KINDS = {None: 0, "server": 2, "client": 3, "producer": 4, "consumer": 5}


def plain(number, parent, name, at, ms, kind=None, route=None, trace=1):
    service, operation = name.split("/", 1)
    start = MIDNIGHT + round(1000 * at)
    ids = {"trace": f"{trace:032x}", "id": f"{number:016x}", "parent": f"{parent:016x}" if parent else ""}
    times = {"start": start, "end": start + round(1000 * ms)}
    return ids | times | {"service": service, "operation": operation, "kind": kind, "route": route}


def attributes(span):
    return {
        key: span[field] for key, field in (("span.kind", "kind"), ("http.route", "route")) if span[field]
    }


def jaeger(span):
    return {
        "traceID": span["trace"],
        "spanID": span["id"],
        "parentSpanID": span["parent"],
        "operationName": span["operation"],
        "startTime": span["start"],
        "duration": (span["end"] - span["start"]) % 2**64,
        "tags": [{"key": key, "type": "string", "value": value} for key, value in attributes(span).items()],
        "process": {"serviceName": span["service"]},
    }


def otlp(spans):
    def batch(span):
        fields = {"trace_id": span["trace"], "span_id": span["id"], "parent_span_id": span["parent"]}
        one = {key: bytes.fromhex(value) for key, value in fields.items()} | {
            "name": span["operation"],
            "kind": OTLP_KINDS[span["kind"]],
            "start_time_unix_nano": 1000 * span["start"],
            "end_time_unix_nano": 1000 * span["end"],
            "attributes": [{"key": key, "value": {"string_value": v}} for key, v in attributes(span).items()],
        }
        service = {"key": "service.name", "value": {"string_value": span["service"]}}
        return {"resource": {"attributes": [service]}, "scope_spans": [{"spans": [one]}]}

    return TracesData(resource_spans=map(batch, spans))


def go(span):
    def typed(pairs):
        return [
            {"Key": key, "Value": {"Type": "STRING", "Value": value}} for key, value in pairs.items()
        ] or None

    times = (
        pd.Timestamp(span[edge], unit="us").strftime("%Y-%m-%dT%H:%M:%S.%f000Z") for edge in ("start", "end")
    )
    return {
        "Name": span["operation"],
        "SpanContext": {"TraceID": span["trace"], "SpanID": span["id"]},
        "Parent": {"TraceID": span["trace"], "SpanID": span["parent"] or "0" * 16},
        "SpanKind": OTLP_KINDS[span["kind"]],
        **dict(zip(("StartTime", "EndTime"), times, strict=True)),
        "Attributes": typed(attributes(span)),
        "Status": {"Code": "Unset"},
        "Resource": typed({"service.name": span["service"]}),
    }


FORMATS = {
    "jaeger.json": lambda spans: "\n".join(json.dumps(jaeger(span)) for span in spans),
    "otlp-lines.json": lambda spans: json.dumps(MessageToDict(otlp(spans))) + "\n",
    "otlp-wrapped.json": lambda spans: json.dumps({"result": MessageToDict(otlp(spans))}),
    "snake-case.json": lambda spans: json.dumps(MessageToDict(otlp(spans), preserving_proto_field_name=True)),
    "otlp.pb": lambda spans: otlp(spans).SerializeToString(),
    "go.json": lambda spans: "\n".join(json.dumps(go(span), indent="\t") for span in spans),
    "go.log": lambda spans: "listening\n" + "".join(json.dumps(go(span)) + "\n" for span in spans),
    "table.csv": lambda spans: pd.DataFrame(spans).to_csv(index=False),
}
COLUMNS = {"trace_id": "trace", "span_id": "id", "parent_id": "parent", "time_unit": "us"}
COLUMNS |= {name: name for name in ("service", "operation", "start", "end", "kind", "route")}


@pytest.fixture(params=FORMATS)
def write(request, tmp_path):
    def write(spans, folder="in"):
        content, file = FORMATS[request.param](spans), tmp_path / folder / request.param
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return write


def names(tree):
    name, _, children = tree
    return {name: list(map(names, children))} if children else name


def test_a_client_and_its_server_that_share_an_id_are_both_kept(write, tmp_path):
    spans = [
        plain(1, 0, "web/home", 0, 90),
        plain(3, 2, "db/get", 3, 1),
        plain(2, 1, "stock/count", 2, 50),  # It has no kind, and outlasts its client.
        plain(2, 1, "web/call", 1, 6),
        plain(2, 1, "stock/count", 2, 50),
        plain(4, 1, "web/self", 20, 5, "server"),
        plain(4, 1, "web/self", 20, 6, "client"),
    ]

    summary = convert(write(spans), tmp_path / "out", column_map=COLUMNS)

    calls = [{"web/call": [{"stock/count": ["db/get"]}]}, {"web/self": ["web/self"]}]
    assert list(map(names, by_name(tmp_path / "out"))) == [{"web/home": calls}]
    assert summary.set_aside["duplicate"] == 1


@pytest.mark.parametrize("ms", [-66_000, 3 * 365 * 86_400_000])
def test_an_impossible_duration_is_untimed_and_in_no_mean(ms, write, tmp_path):
    spans = [plain(1, 0, "web/home", 0, 9, trace=trace) for trace in (1, 2)]
    spans += [
        plain(2, 1, "db/get", 1, 4),
        plain(3, 1, "db/get", 2, ms),
        plain(2, 1, "db/get", 1, ms, trace=2),
    ]

    summary = convert(write(spans), tmp_path / "out", column_map=COLUMNS)

    ranges = yaml.safe_load((tmp_path / "out/id_manager/latency_range.yml").read_text())
    assert (summary.details["untimed"], ranges[1]["mean"]) == (2, 4)
    with TraceStore(tmp_path / "out/processed/train") as store:
        assert store.nodes()["avg_latency"].tolist() == [9, 4, 9, 0]
        assert store.edges()[["calls", "mean_latency"]].values.tolist() == [[3, 4]]


def test_a_route_gives_the_template_of_a_path(write, tmp_path):
    spans = [
        plain(1, 0, "web/GET /users/ann", 0, 9, route="/users/{name}"),
        plain(2, 1, "db/get /rows/17", 1, 4),
    ]

    convert(write(spans), tmp_path / "folded", column_map=COLUMNS)
    convert(write(spans), tmp_path / "literal", column_map=COLUMNS, operation_names="literal")

    assert names(by_name(tmp_path / "folded")[0]) == {"web/GET /users/{name}": ["db/get /rows/{id}"]}
    assert names(by_name(tmp_path / "literal")[0]) == {"web/GET /users/ann": ["db/get /rows/17"]}


def test_a_wait_in_a_queue_is_blamed_on_the_consumer(write, tmp_path):
    def day(wait, folder):
        steps = [
            (1, 0, "web/post", 0, 9),
            (2, 1, "web/publish", 1, 5, "producer"),
            (3, 2, "mail/send", 6 + wait, 4, "consumer"),
        ]
        return write([plain(*step, trace=trace) for trace in range(1, 31) for step in steps], folder)

    before, after, options = day(20, "before"), day(30_000, "after"), TraceOptions(column_map=COLUMNS)
    convert(before, tmp_path / "dataset", column_map=COLUMNS)

    found = compare(tmp_path / "dataset", after, options)
    worst = score(tmp_path / "dataset", after, tmp_path / "scores", options).details["worst"][0]

    assert found.cause == worst["service"] == "mail"
    assert "queue from web/publish to mail/send rose from 20 ms to 30,000 ms" in found.services[0].reasons[0]
    assert worst["reason"] == "wait in a queue"


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("GET /orders/7/items/12345?page=2", "GET /orders/{id}/items/{id}?page={id}"),
        ("get_account/42", "get_account/{id}"),
        ("GET /v2/u/3F2504E0-4F89-11D3-9A0C-0305E82C3301", "GET /v2/u/{id}"),
        ("GET /s3/9fceb02d0ae598e95dc970b74767f19372d61af8.json", "GET /s3/{id}.json"),
        ("send order-991 to 10.0.0.12", "send order-{id} to {id}"),
        ("GET /c/cus_9s6XKzkN4iz8i3/01ARZ3NDEKTSV4RRFFQ69G5FAV/ORD1234567", "GET /c/cus_{id}/{id}/{id}"),
    ],
)
def test_ids_in_a_name_are_folded(name, template):
    assert template_of(name) == template


@pytest.mark.parametrize(
    "name",
    [
        *(
            "GET /api/v2/s3/ec2",
            "grpc.health.v1.Health/Check",
            "HTTP/1.1 GET",
            "HTTP/2",
            "GET /api/2.0/jobs",
            "1413",
        ),
        *(
            "oauth2",
            "Travel2Controller.queryInfo",
            "SELECT ts.trip2",
            "hash SHA-256",
            "Ed25519Sign",
            "defaced",
            "v1beta1",
        ),
        "getSha256OfS3ObjectV2",
    ],
)
def test_versions_and_words_with_digits_stay(name):
    assert template_of(name) == name


@given(
    st.lists(st.sampled_from(["/", " ", "-", "_", ".", "v", "a", "GET", "7", "123456", "0badc0de"])).map(
        "".join
    )
)
def test_a_template_is_its_own_template(name):
    assert template_of(template_of(name)) == template_of(name)


@given(st.integers(0, 10**20) | st.uuids() | st.binary(min_size=8, max_size=32).map(bytes.hex))
def test_any_number_uuid_or_hash_gives_the_same_template(id_):
    assert template_of(f"GET /v2/orders/{id_}/items") == "GET /v2/orders/{id}/items"


def test_names_stay_in_tracevaes_table_and_where_given_maps_have_them(tmp_path):
    convert(write_csv(tmp_path / "table.csv", call(1, "db/get 7")), tmp_path / "table")
    write_zipkin(tmp_path / "in/spans.json", [request(n, n, callee=f"back/get {n}") for n in (1, 2)])
    write_maps(
        tmp_path / "in", {"front": 1, "back": 2}, {"front/home": 1, "back/get 1": 2, "back/get {id}": 3}
    )
    convert(tmp_path / "in", tmp_path / "given")

    assert names(by_name(tmp_path / "table")[0]) == {"web/home": ["db/get 7"]}
    assert [names(tree)["front/home"] for tree in by_name(tmp_path / "given")] == [
        ["back/get 1"],
        ["back/get {id}"],
    ]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (
            {"data": [{"id": "a", "attributes": {"trace_id": "1", "resource_name": "GET /"}}]},
            "Datadog's JSON",
        ),
        (
            {"data": {"trace": {"spans": [{"traceId": "1", "segmentId": "2", "spanId": 0}]}}},
            "SkyWalking's JSON",
        ),
        ({"data": [{"attributes": {"spans": [{"span-id": "1", "span-name": "get"}]}}]}, "Lightstep's JSON"),
        ({"Traces": [{"Id": "1", "Segments": [{"Document": "{}"}]}]}, "AWS X-Ray's JSON"),
        ({"data": {"rows": [1]}}, "not a Jaeger, Zipkin v2 or OTLP export"),
    ],
)
def test_another_products_json_is_refused_by_its_name(document, words, tmp_path):
    (tmp_path / "spans.json").write_text(json.dumps(document))

    with pytest.raises(InputError, match=re.escape(words)):
        convert(tmp_path / "spans.json", tmp_path / "out")
