"""OTLP as protobuf, and the collector's files in which each message follows its length."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from tailrace.sdk import InputError
from tailrace.sdk.compressed import (
    as_stream,
    check_expansion,
    compression_of,
    decompressed_blocks,
    open_decompressed,
)
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.threads import map_ordered
from tailrace.traces.readers.exports.documents import MAX_RECORD_BYTES, read_documents
from tailrace.traces.readers.exports.json_files import decode_documents
from tailrace.traces.readers.exports.otlp import ERROR_CODES, UNKNOWN_SERVICE, span_times
from tailrace.traces.readers.exports.protobuf_wire import parse_messages
from tailrace.traces.readers.exports.rows import MAX_PARSERS, Row, in_batches, in_groups
from tailrace.traces.readers.server_notes import ServerNotes
from tailrace.traces.spans import FAILED, SpanBatch, kind_flag

_TOO_LARGE = f"the message is larger than {format_size(MAX_RECORD_BYTES)}, the limit."


class _Message(NamedTuple):
    data: bytes
    place: str | None


def read_protobuf(path: Location) -> Iterator[SpanBatch]:
    """A file that is one message."""
    with open_decompressed(path) as stream:
        message = stream.read(MAX_RECORD_BYTES + 1)
    if len(message) > MAX_RECORD_BYTES:
        raise InputError(path, _TOO_LARGE)
    return _read_messages(path, [_Message(message, None)], ServerNotes(), 1)


def read_frames(path: Location, notes: ServerNotes, threads: int = 1) -> Iterator[SpanBatch]:
    return _read_messages(path, _framed_messages(path), notes, threads)


def _read_messages(
    path: Location, messages: Iterable[_Message], notes: ServerNotes, threads: int
) -> Iterator[SpanBatch]:
    """A kernel reads plain spans. The protobuf library reads any other message, and says what is wrong."""
    errors: list[InputError] = []
    groups, done = in_groups(messages, lambda message: len(message.data), errors), 0
    for group, quick, is_plain in map_ordered(
        lambda group: (group, *parse_messages([message.data for message in group])),
        groups,
        min(threads, MAX_PARSERS),
    ):
        others = {
            at: _rows_of(path, group[at], notes) for at, plain in enumerate(is_plain.tolist()) if not plain
        }
        batches: Iterable[SpanBatch] = [quick] if quick else []
        if any(others.values()):  # The spans must stay in the file's order.
            rows = (
                others[at] if at in others else _rows_of(path, group[at], notes) for at in range(len(group))
            )
            batches = in_batches(path, zip(rows, (len(message.data) for message in group), strict=True), done)
        elif quick:
            quick.spans["position"] += done
        for batch in batches:
            done += len(batch.spans)
            yield batch
    if errors:
        raise errors[0]


def _rows_of(path: Location, message: _Message, notes: ServerNotes) -> list[Row]:
    if message.data[:1] != b"{":
        return _decode(path, *message)
    try:
        documents = decode_documents(path, read_documents(path, iter([message.data])), notes)
        return [row for rows, _ in documents for row in rows]
    except InputError as error:
        raise InputError(path, error.cause, message.place) from None


def _framed_messages(path: Location) -> Iterator[_Message]:
    """Each message has four bytes of length before it. It may be compressed, and is JSON or protobuf."""
    stored = expanded = 0
    with open_decompressed(path) as stream:
        for number in count(1):
            place = f"message {number}"
            if not (prefix := stream.read(4)):
                return
            if (size := int.from_bytes(prefix)) > MAX_RECORD_BYTES:
                raise InputError(path, f"{_TOO_LARGE} Is the file damaged?", place)
            message = stream.read(size)
            if len(prefix) + len(message) < 4 + size:
                raise InputError(path, "the file is cut short. Is the collector still writing it?", place)
            if compression_of(message):
                blocks = decompressed_blocks(f"{path}, {place}", io.BytesIO(message))
                message = as_stream(blocks).read(MAX_RECORD_BYTES + 1)
            if len(message) > MAX_RECORD_BYTES:
                raise InputError(path, _TOO_LARGE, place)
            stored, expanded = stored + size, expanded + len(message)
            check_expansion(path, stored, expanded)
            yield _Message(message, place)


def _decode(path: Location, message: bytes, place: str | None) -> list[Row]:
    """Protobuf does not say what a message is, and metrics and logs nest just as spans do."""
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    traces = _parse(TracesData, message)
    spans = _items(traces, "resource_spans", "scope_spans", "spans")
    if any(len(span.trace_id) == 16 and len(span.span_id) == 8 and _is_timed(span) for span in spans):
        return [row for batch in traces.resource_spans for row in _rows(batch)]
    metrics = _items(_parse(MetricsData, message), "resource_metrics", "scope_metrics", "metrics")
    if metrics and all(metric.name and metric.name.isprintable() for metric in metrics):
        return []
    logs = _items(_parse(LogsData, message), "resource_logs", "scope_logs", "log_records")
    if logs and not any(span.trace_id for span in spans):
        return []
    if traces is None or any(len(span.trace_id) != 16 for span in spans):
        raise InputError(path, "not OTLP spans, metrics or logs in protobuf. Is the file damaged?", place)
    return [row for batch in traces.resource_spans for row in _rows(batch)]


def _parse(kind: Any, message: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return kind.FromString(message)
    except DecodeError:
        return None


def _items(data: Any, resources: str, scopes: str, items: str) -> list[Any]:
    listed = getattr(data, resources, ())
    return [item for batch in listed for scope in getattr(batch, scopes) for item in getattr(scope, items)]


def _is_timed(span: Any) -> bool:
    return bool(span.start_time_unix_nano or span.end_time_unix_nano)


def _attribute(owner: Any, key: str) -> str:
    return next((pair.value.string_value for pair in owner.attributes if pair.key == key), "")


def _rows(batch: Any) -> list[Row]:
    service = _attribute(batch.resource, "service.name") or UNKNOWN_SERVICE
    return [
        (
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            *span_times(span.start_time_unix_nano, span.end_time_unix_nano),
            service,
            span.name,
            _attribute(span, "http.route") if "/" in span.name else "",
            (FAILED if span.status.code in ERROR_CODES else 0) | kind_flag(span.kind),
            0,
        )
        for scope in batch.scope_spans
        for span in scope.spans
    ]
