"""The quick readers give what the general ones do, and a file in pieces gives what the whole file does."""

import json
import random

import pandas as pd
import pytest
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from benchmarks.generators.traces import shop_spans, write_csv, write_export
from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import file_info
from tailrace.traces import TraceOptions
from tailrace.traces.ids import yaml_files
from tailrace.traces.readers import pieces
from tailrace.traces.readers.exports import json_files, protobuf, rows
from tailrace.traces.readers.exports.protobuf_wire import parse_messages
from tailrace.traces.readers.server_notes import ServerNotes
from tailrace.traces.readers.templates import fold_names
from tests.traces.helpers import contents, convert


def plain(batches):
    """Each span as text, since NaN is not equal to itself."""
    listed = []
    for batch in map(fold_names, batches):
        fields = [field for field in batch.spans.dtype.names if field != "name"]
        names = [batch.names[code] for code in batch.spans["name"]]
        listed += map(repr, zip(batch.spans[fields].tolist(), names, strict=True))
    return listed


def otlp_message(rng):
    message = TracesData()
    for _ in range(rng.randint(1, 3)):
        batch = message.resource_spans.add()
        for key in rng.sample(
            ["host.name", "service.name", "service.name", "service.nam"], rng.randint(0, 4)
        ):
            batch.resource.attributes.add(key=key).value.string_value = rng.choice(["", "web", "café"])
        for _ in range(rng.randint(1, 4)):
            start = rng.choice([0, 1_700_000_000_000_000_500, rng.getrandbits(61)])
            span = batch.scope_spans.add().spans.add(
                trace_id=rng.randbytes(16),
                span_id=rng.randbytes(8),
                parent_span_id=rng.randbytes(rng.choice([0, 8])),
                name=rng.choice(["", "get", "GET /users/ann", "x" * 200]),
                kind=rng.randrange(6),
                start_time_unix_nano=start,
                end_time_unix_nano=rng.choice([0, start + 1500]) if start else 5,
                flags=rng.choice([0, 257]),
            )
            span.attributes.add(key="size").value.double_value = 1.5
            if rng.random() < 0.5:
                span.attributes.add(key="http.route").value.string_value = "/users/{name}"
            span.status.code, span.status.message = rng.randrange(3), rng.choice(["", "no"])
    return message.SerializeToString()


def by_library(*messages):
    return plain(rows.in_batches("f", [(protobuf._decode("f", message, None), 0) for message in messages]))


def test_the_protobuf_kernel_reads_what_the_library_does_even_after_damage():
    rng, compared = random.Random(1), 0
    for _ in range(60):
        message = otlp_message(rng)
        assert plain([parse_messages([message])[0]]) == by_library(message)
        for _ in range(5):
            damaged = bytearray(message[: rng.choice([None, None, rng.randrange(1, len(message))])])
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
            if batch := parse_messages([bytes(damaged)])[0]:
                # Damage in a field that the kernel skips stops only the library.
                is_valid = protobuf._parse(TracesData, bytes(damaged)) is not None
                assert not is_valid or plain([batch]) == by_library(bytes(damaged))
                compared += is_valid
    assert compared > 30


def test_frames_of_every_kind_keep_their_order(tmp_path, monkeypatch):
    rng, metrics, short_id = (
        random.Random(2),
        MetricsData(),
        TracesData.FromString(otlp_message(random.Random(3))),
    )
    metrics.resource_metrics.add().scope_metrics.add().metrics.add(
        name="sixteen.letters.", description="8 bytes."
    )
    short_id.resource_spans[0].scope_spans[0].spans[0].span_id = b"four"
    messages = [otlp_message(rng) for _ in range(40)]
    messages[5:5], messages[20:20] = [metrics.SerializeToString()], [short_id.SerializeToString()]
    (tmp_path / "f").write_bytes(b"".join(len(message).to_bytes(4) + message for message in messages))
    monkeypatch.setattr(rows, "_GROUP_BYTES", 3000)

    assert plain(protobuf.read_frames(tmp_path / "f", ServerNotes(), 2)) == by_library(*messages)


def zipkin_record(rng):
    host = {"serviceName": rng.choice(["web", "", None]), "ipv4": rng.choice(["10.0.0.1", None])}
    tags = [{"error": ""}, {"error": "false"}, {"otel.status_code": "Error"}, {"http.route": "/u/{name}"}, {}]
    optional = {
        "parentId": rng.choice([f"{rng.getrandbits(60):x}", None]),
        "name": rng.choice(["get", "GET /u/ann", "é"]),
        "kind": rng.choice(["CLIENT", "SERVER", "CONSUMER", "PRODUCER"]),
        "timestamp": rng.choice([0, 1_700_000_000_000_123]),
        "duration": rng.choice([0, 1234, 0.1, None]),
        "shared": rng.random() < 0.5,
        "localEndpoint": host | {"port": rng.choice([80, None]), "ipv6": rng.choice(["::1", None])},
        "tags": rng.choice(tags),
        "annotations": [{"timestamp": 1, "value": "ws"}],
    }
    ids = {"traceId": f"{rng.getrandbits(rng.choice([64, 128])):x}", "id": f"{rng.getrandbits(64):016x}"}
    return ids | {key: value for key, value in optional.items() if rng.random() < 0.8}


ZIPKIN_FORMS = {
    "spans": json.dumps,
    "traces": lambda spans: json.dumps([spans[at : at + 7] for at in range(0, len(spans), 7)], indent=1),
    "lines": lambda spans: "\n".join(map(json.dumps, spans)),
    "lists": lambda spans: "\n".join(json.dumps(spans[at : at + 7]) for at in range(0, len(spans), 7)),
}


@pytest.mark.parametrize("form", ZIPKIN_FORMS)
@pytest.mark.parametrize(
    "odd", [{}, {"tags": {"error": True}}, {"timestamp": -1}, {"id": "xyz"}, {"binaryAnnotations": []}]
)
def test_zipkin_in_columns_gives_the_same_spans_and_errors(form, odd, tmp_path, monkeypatch):
    rng = random.Random(4)
    spans = [zipkin_record(rng) for _ in range(150)]
    spans[120] |= odd
    (tmp_path / "z.json").write_text(ZIPKIN_FORMS[form](spans))
    monkeypatch.setattr(json_files, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(rows, "_GROUP_BYTES", 6000)

    def read():
        try:
            return list(json_files.read_json(tmp_path / "z.json", None, ServerNotes(), 2))
        except InputError as error:
            return str(error)

    general = read()
    monkeypatch.setattr(json_files, "_FEW_BYTES", 4000)
    quick = read()

    if isinstance(general, str):
        assert quick == general
    else:
        assert len(quick) > len(general)
        assert plain(quick) == plain(general)


def write_untidy_csv(path, frame):
    frame = frame.assign(note=["two\nlines" if row % 150 == 0 else "a, b" for row in range(len(frame))])
    text = frame.to_csv(index=False, lineterminator="\r\n").replace("\r\n", "\r\n\r\n", 5)
    path.write_text(f"\ufeffAn export\r\n{text}", newline="")


WRITERS = {
    "spans.csv": write_untidy_csv,
    "spans.parquet": lambda path, frame: frame.to_parquet(path, row_group_size=100),
    "spans.jsonl": lambda path, frame: write_export(path, frame, "otlp"),
}


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "SMALLEST_PIECE", 10_000)


@pytest.mark.parametrize("name", WRITERS)
def test_one_file_in_pieces_gives_the_same_bytes(name, small_pieces, tmp_path):
    WRITERS[name](tmp_path / name, shop_spans(150, 1))
    assert len(pieces.cut_into_pieces(file_info(tmp_path / name), 4, TraceOptions())) >= 3

    for shards in (1, 4):
        convert(tmp_path / name, tmp_path / str(shards), shards=shards, write_set_aside=True, max_nodes=6)

    assert contents(tmp_path / "4") == contents(tmp_path / "1")


def test_an_error_in_a_later_piece_names_its_line_in_the_file(small_pieces, tmp_path):
    frame = shop_spans(150, 1).astype({"duration": object})
    frame.loc[900, "duration"] = "slow"
    write_csv(tmp_path / "spans.csv", frame)

    with pytest.raises(InputError, match="line 902, column duration"):
        convert(tmp_path / "spans.csv", tmp_path / "out", shards=4)


def test_a_file_is_not_cut_where_a_piece_could_be_misread(small_pieces, tmp_path):
    frame = shop_spans(150, 1)
    frame.assign(note="two\nlines").to_csv(tmp_path / "quoted.csv", index=False)
    frame.to_csv(tmp_path / "dates.csv", index=False, date_format="%d/%m/%Y %H:%M:%S")
    frame.to_csv(tmp_path / "wide.csv", index=False, encoding="utf-16")
    pd.concat([frame] * 3).to_csv(tmp_path / "packed.csv", index=False, compression="gzip")

    for file in tmp_path.iterdir():
        assert not pieces.cut_into_pieces(file_info(file), 2, TraceOptions()), file.name


@pytest.mark.parametrize("more", ["", "# A comment\n"])
def test_plain_id_files_give_what_yaml_does(more, tmp_path):
    (tmp_path / "ids.yml").write_text(f"'': 0\n'web/GET /a: b # c': 12\n7/1.0: 3\n{more}")
    (tmp_path / "ranges.yml").write_text(f"3:\n  mean: 1.5\n  p99: 30.0\n  std: -0.25\n{more}")

    assert yaml_files.read_map(tmp_path / "ids.yml") == {"": 0, "web/GET /a: b # c": 12, "7/1.0": 3}
    assert yaml_files.read_ranges(tmp_path / "ranges.yml") == {3: {"mean": 1.5, "p99": 30.0, "std": -0.25}}
