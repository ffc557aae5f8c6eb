"""Name the product whose JSON is not read, so that its file does not pass for a damaged one."""

from __future__ import annotations

import re

UNKNOWN_FORMAT = (
    "not a Jaeger, Zipkin v2 or OTLP export: expected data, spans, resourceSpans, or traceId and id"
)
_HEAD_BYTES = 1 << 16
#: A document is a product's if it has all of these keys.
_KEYS = {
    ("resource_name", "trace_id"): "Datadog",
    ("resource", "trace_id", "span_id", "service"): "Datadog",
    ("span-id", "span-name"): "Lightstep",
    ("segmentId", "spanId"): "SkyWalking",
    ("traceSegmentId",): "SkyWalking",
    ("Segments", "Document"): "AWS X-Ray",
    ("TraceSummaries",): "AWS X-Ray",
    ("trace_id", "subsegments"): "AWS X-Ray",
    ("trace.trace_id",): "Honeycomb",
    ("trace.id", "duration.ms"): "New Relic",
    ("processor", "@timestamp", "trace"): "Elastic APM",
    ("operation_Id",): "Azure Monitor",
    ("projectId", "traceId", "spans"): "Google Cloud Trace",
    ("span_id", "op", "start_timestamp"): "Sentry",
}
_OUR_KEYS = {"traceID", "spanID", "traceId", "spanId", "resourceSpans", "scopeSpans", "batches", "processes"}
_OUR_KEYS |= {"resource_spans", "localEndpoint", "context", "SpanContext"}


def foreign_format(document: memoryview) -> str | None:
    """Why JSON that gave no spans is refused. None if it is in one of our formats, and so has an error."""
    keys = {key.decode() for key in re.findall(rb'"([\w.@-]{1,40})"\s*:', document[:_HEAD_BYTES])}
    for marks, product in _KEYS.items():
        if keys.issuperset(marks):
            return (
                f"this is {product}'s JSON, which is not read. Export the spans as OTLP, Jaeger or Zipkin "
                "v2, "
                "or as a table for the option column_map"
            )
    return None if keys & _OUR_KEYS else UNKNOWN_FORMAT
