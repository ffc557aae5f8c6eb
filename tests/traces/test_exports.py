"""The forms in which tracing systems hand out spans. Where an exporter is installed, it writes the input."""

import gzip
import io
import json
import random

import cramjam
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry import trace as api
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from benchmarks.generators.traces import EXPORTS
from tailrace.sdk import InputError
from tailrace.traces.readers.exports import json_files
from tailrace.traces.readers.exports.otlp_lines import parse_lines
from tailrace.traces.readers.exports.protobuf import read_frames
from tailrace.traces.readers.server_notes import ServerNotes
from tests.traces.helpers import convert, small_spans, small_timings, timings

TRACES = [small_spans()[at : at + 3] for at in range(0, 12, 3)]
JAEGER, ZIPKIN, OTLP = ([spell(spans) for spans in TRACES] for *_, spell in EXPORTS.values())
BATCHES = [batch for request in OTLP for batch in request["resourceSpans"]]
STORED = [
    span | {"process": trace["processes"][span["processID"]]} for trace in JAEGER for span in trace["spans"]
]


def sdk_spans(spans):
    def context(span, key):
        return api.SpanContext(int(span["trace"], 16), int(span[key], 16), False) if span[key] else None

    return [
        ReadableSpan(
            span["operation"],
            context(span, "id"),
            context(span, "parent"),
            Resource({"service.name": span["service"]}),
            status=api.Status(api.StatusCode.ERROR if span["status"] == 500 else api.StatusCode.OK),
            start_time=span["start"] * 1000,
            end_time=(span["start"] + span["duration"]) * 1000,
        )
        for span in spans
    ]


def console():
    printed = io.StringIO()
    ConsoleSpanExporter(out=printed).export(sdk_spans(small_spans()))
    return printed.getvalue()


def lines(documents):
    return "".join(json.dumps(document, separators=(",", ":")) + "\n" for document in documents)


def framed(messages, compress=bytes):
    return b"".join(len(data).to_bytes(4) + data for data in map(bytes, map(compress, messages)))


REQUESTS = [encode_spans(sdk_spans(spans)) for spans in TRACES]
MESSAGES = [request.SerializeToString() for request in REQUESTS]
# The name and description have the lengths of a trace id and a span id, whose field numbers they share.
METRIC = {
    "name": "requests.current",
    "description": "requests",
    "gauge": {"data_points": [{"as_double": 1.5}]},
}
METRICS = MetricsData(resource_metrics=[{"scope_metrics": [{"metrics": [METRIC]}]}])
LOG = {"time_unix_nano": 5, "body": {"string_value": "hello"}, "trace_id": bytes(16)}
LOGS = LogsData(resource_logs=[{"scope_logs": [{"log_records": [LOG]}]}])
MIXED = [METRICS.SerializeToString(), *MESSAGES, LOGS.SerializeToString()]
MIXED_JSON = lines([MessageToDict(METRICS), *OTLP[:2], {}, MessageToDict(LOGS), *OTLP[2:]])

FORMS = {
    "jaeger": lambda: lines([{"data": JAEGER}]),
    "zipkin": lambda: lines([ZIPKIN]),
    "jaeger-3": lambda: lines({"result": request} for request in OTLP),
    "tempo-2": lambda: json.dumps(
        {"trace": {"resourceSpans": BATCHES}, "metrics": {"inspectedBytes": "9"}}, indent=1
    ),
    "protojson": lambda: lines(map(MessageToDict, REQUESTS)),
    "collector": lambda: MIXED_JSON,
    "collector-then-jaeger": lambda: lines([*OTLP[:3], JAEGER[3]]),
    "collector-zstd": lambda: framed(MIXED_JSON.encode().splitlines(), cramjam.zstd.compress),
    "collector-proto": lambda: framed(MIXED),
    "collector-proto-zstd": lambda: framed(MIXED, cramjam.zstd.compress),
    "collector-proto-gzipped": lambda: gzip.compress(framed(MIXED)),
    "one-protobuf-message": lambda: b"".join(MESSAGES),
    "java": lambda: lines([*BATCHES, {"resource": {}, "scopeMetrics": []}]),
    "java-log": lambda: (
        "Started\n" + "".join(f"[otel.javaagent] INFO Exporter - {lines([b])}" for b in BATCHES)
    ),
    "python": console,
    "python-with-prints": lambda: " * Serving {app}\n" + console().replace("\n}\n", "\n}\nGET / 200\n"),
    "python-with-logs": lambda: (
        console() + lines([{"body": "hi", "severity_number": 9, "timestamp": "2026-01-01"}])
    ),
    "elasticsearch": lambda: lines(STORED),
    "elasticdump": lambda: lines({"_index": "jaeger-span", "_source": span} for span in STORED),
    "elasticsearch-search": lambda: lines(
        [{"took": 3, "hits": {"total": {"value": 12}, "hits": [{"_source": s} for s in STORED]}}]
    ),
    "elasticsearch-tag-fields": lambda: lines(
        span | {"tags": [], "tag": {"otel@status_code": "ERROR" if span["tags"][1:] else "OK"}}
        for span in STORED
    ),
}


def read(tmp_path, content, name="export"):
    (tmp_path / "in").mkdir(exist_ok=True)
    (tmp_path / "in" / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return convert(tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_spans_and_errors(form, tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "BLOCK_BYTES", 1500)

    summary = read(tmp_path, FORMS[form]())

    assert timings(tmp_path / "out") == small_timings()
    assert (summary.figures["errors"], summary.warnings[:-1]) == (1, [])


@pytest.mark.parametrize(
    ("reply", "quoted"),
    [
        ('{"data":null,"total":0,"errors":[{"code":404,"msg":"trace not found"}]}', "trace not found"),
        ('{"data":[],"errors":[{"msg":"one shard is away"}]}', "one shard is away"),
        ('{"error":{"httpCode":404,"message":"No traces found"}}', "No traces found"),
        ('{"code":5,"message":"expired","details":[]}', "expired"),
        ('{"timestamp":"2026-01-01T00:00:00Z","status":404,"error":"Not Found"}', "Not Found"),
        ("00ab not found", "00ab not found"),
        ("<html><body><h1>502 Bad Gateway</h1></body></html>", "502 Bad Gateway"),
    ],
)
def test_an_error_reply_is_quoted_and_the_rest_is_read(reply, quoted, tmp_path):
    with pytest.raises(InputError, match=f"no spans here.*'{quoted}'"):
        read(tmp_path, reply, "00ab.json")

    summary = read(tmp_path, lines(JAEGER), "others.json")

    assert summary.rows_out == 12
    assert f"00ab.json: '{quoted}'" in summary.doubts[0].message


def test_spans_of_an_unknown_format_are_not_taken_for_an_error_reply(tmp_path):
    with pytest.raises(InputError, match="line 5: not a Jaeger, Zipkin v2 or OTLP export"):
        read(tmp_path, lines([*OTLP, {"trace_id": 1, "span_id": 2, "error": 1}]))


def test_a_file_with_only_metrics_is_named(tmp_path):
    read(tmp_path, lines(OTLP))

    summary = read(tmp_path, lines([MessageToDict(METRICS)]), "metrics.json")

    assert "no spans were found in 1 file: metrics.json" in summary.warnings


def test_a_span_whose_start_is_left_out_is_untimed(tmp_path):
    text = lines(OTLP).replace(f'"startTimeUnixNano":"{small_spans()[1]["start"]}000",', "")

    summary = read(tmp_path, text)

    root, untimed, _ = timings(tmp_path / "out")[0]
    assert (summary.details["untimed"], untimed[1:3]) == (1, (root[1], 0))


def test_a_collector_file_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match="export, message 4: the file is cut short"):
        read(tmp_path, framed(MESSAGES)[:-3])


def test_damaged_protobuf_raises_only_our_error_and_never_drops_a_whole_message(tmp_path):
    rng, whole, refused = random.Random(0), framed(MESSAGES), 0
    for _ in range(300):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        (tmp_path / "bad").write_bytes(data)
        try:
            assert sum(len(batch.spans) for batch in read_frames(tmp_path / "bad", ServerNotes())) > 9
        except InputError:
            refused += 1

    assert 30 < refused < 300


def test_the_quick_parser_of_otlp_lines_agrees_with_the_general_one(tmp_path, monkeypatch):
    def as_rows(batches):
        return [
            (*repr(span[:8]).split(), batch.names[span[8]], span[-1])
            for batch in batches
            for span in batch.spans.tolist()
        ]

    rng, taken = random.Random(3), 0
    monkeypatch.setattr(json_files, "parse_lines", lambda block: None)
    values = [None, "", "0", 0, 2, "2", -1, 1.5, "x", "STATUS_CODE_ERROR", [], {}, [{}], [None], {"code": 2}]
    for _ in range(300):
        requests = json.loads(json.dumps(OTLP[:2]))
        node = rng.choice(requests)
        while (
            isinstance(
                node[key := rng.choice(range(len(node)) if isinstance(node, list) else list(node))],
                dict | list,
            )
            and rng.random() < 0.9
        ):
            node = node[key]
        if rng.random() < 0.3:
            del node[key]
        else:
            node[key] = rng.choice(values)
        (tmp_path / "o.json").write_text(lines(requests))
        if (quick := parse_lines(lines(requests).encode())) is not None:
            taken += 1
            assert as_rows([quick]) == as_rows(json_files.read_json(tmp_path / "o.json", None, [])), requests

    assert 50 < taken < 300
