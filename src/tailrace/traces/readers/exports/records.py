"""Tell which format a JSON object is of, by the fields that it has, and give its spans as rows."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
from msgspec import UNSET, Raw, UnsetType, field

from tailrace.traces.readers.exports import jaeger, otlp
from tailrace.traces.readers.exports.console import PrintedSpan
from tailrace.traces.readers.exports.rows import Duration, Fields, Microseconds, Row, route_in
from tailrace.traces.readers.exports.vendors import UNKNOWN_FORMAT
from tailrace.traces.spans import FAILED, NO_SERVICE, SHARED, ZIPKIN, kind_flag, pack_endpoint

_pack_endpoint = lru_cache(maxsize=4096)(pack_endpoint)


class _Endpoint(Fields):
    serviceName: str | None = None
    ipv4: str | None = None
    ipv6: str | None = None
    port: int | None = None


class _Total(Fields):
    value: int
    relation: str = "eq"


class _Hits(Fields):
    hits: list[Record]
    total: _Total | int | None = None


class Record(PrintedSpan):
    """An object of any of the formats. They share the fields `name`, `kind`, `status` and `resource`."""

    # A Zipkin span.
    id: str | None = None
    traceId: str = ""
    parentId: str | None = None
    timestamp: Microseconds | None = None
    duration: Duration | None = None
    localEndpoint: _Endpoint | None = None
    shared: bool | None = None
    tags: Raw = Raw()
    binaryAnnotations: list[Fields] | None = None
    # A Jaeger response, or a bare trace.
    data: list[jaeger.JaegerTrace] | None = None
    errors: Any = None
    spans: list[jaeger.JaegerSpan] | None = None
    processes: dict[str, jaeger.Process] | None = None
    # One Jaeger span, as its storage keeps it.
    traceID: str = ""
    spanID: str = ""
    startTime: Microseconds | None = None
    operationName: str | None = None
    references: list[jaeger.Reference] | None = None
    parentSpanID: str | None = None
    process: jaeger.Process | None = None
    tag: Raw = Raw()
    # Elasticsearch's answer to a search, and one hit in it.
    hits: _Hits | None = None
    timed_out: Any = None
    terminated_early: Any = None
    shards: Any = field(default=None, name="_shards")
    source: Record | None = field(default=None, name="_source")
    # An OTLP request: bare, as Tempo 1 names its list, and as Jaeger 3 and Tempo 2 wrap it.
    resourceSpans: list[otlp.ResourceSpans] | UnsetType | None = UNSET
    batches: list[otlp.ResourceSpans] | None = None
    result: otlp.Request | None = None
    trace: otlp.Request | None = None
    resourceMetrics: Raw = Raw()
    resourceLogs: Raw = Raw()
    # One element of an OTLP request's list, as Java's logging exporter writes it.
    scopeSpans: list[otlp.Scope] | None = None
    instrumentationLibrarySpans: list[otlp.Scope] | None = None

    def listed(self) -> int:
        """The length of the object's list of records."""
        return len(self.data or self._resource_spans() or (self.hits.hits if self.hits else ()))

    def rows(self) -> list[Row]:
        if self.id is not None and self.traceId:
            return [self._zipkin_row(self.id)]
        if self.data is not None:
            return [span.row(trace.processes) for trace in self.data for span in trace.spans]
        if self.spans is not None:
            return [span.row(self.processes) for span in self.spans]
        if (batches := self._resource_spans()) is not None:
            return [row for batch in batches for row in batch.rows()]
        if self.traceID and self.spanID:
            return [self._jaeger_row()]
        if self.source:
            return self.source.rows()
        if self.hits:
            return [row for hit in self.hits.hits for row in hit.rows()]
        if self.context:
            return [self.python_row(self.context)]
        if self.SpanContext and self.StartTime:
            return [self.go_row(self.SpanContext)]
        if self.resourceMetrics or self.resourceLogs:
            return []
        raise ValueError(UNKNOWN_FORMAT)

    def _resource_spans(self) -> list[otlp.ResourceSpans] | None:
        if self.resourceSpans is not UNSET or self.batches is not None:
            return self.resourceSpans or self.batches or []
        if request := self.result or self.trace:
            return request.resourceSpans or request.batches or []
        if (scopes := self.scopeSpans or self.instrumentationLibrarySpans) or self.scopeSpans is not None:
            return [otlp.ResourceSpans(msgspec.convert(self.resource or {}, otlp.Resource), scopes)]
        return None

    def _zipkin_row(self, span_id: str) -> Row:
        if self.binaryAnnotations is not None:
            raise ValueError("this is Zipkin's v1 format. Export the traces from /api/v2")
        host, tags = self.localEndpoint or _Endpoint(), jaeger.read_tags(self.tags)
        flags = ZIPKIN | kind_flag(self.kind) | (SHARED if self.shared else 0)
        return (
            self.traceId,
            span_id,
            self.parentId or "",
            self.timestamp or None,
            None if self.duration is None else self.duration / 1000,
            host.serviceName or NO_SERVICE,
            self.name or "",
            route_in(self.tags, self.name),
            flags | FAILED if tags and jaeger.is_error(tags) else flags,
            _pack_endpoint(host.ipv4, host.ipv6, host.port),
        )

    def _jaeger_row(self) -> Row:
        if self.startTime is None or self.process is None:
            raise ValueError("a Jaeger span on its own needs a startTime and a process")
        span = jaeger.JaegerSpan(
            self.traceID,
            self.spanID,
            self.startTime,
            self.duration,
            self.operationName,
            self.references,
            self.parentSpanID,
            process=self.process,
            tags=self.tags,
            tag=self.tag,
        )
        return span.row(None)

    def why_partial(self) -> list[str]:
        """What a search reply says of spans that it lacks."""
        shards = self.shards if isinstance(self.shards, dict) else {}
        reasons = {
            "the search timed out": self.timed_out,
            "the search was ended early": self.terminated_early,
            f"{shards.get('failed')} of {shards.get('total')} shards failed": shards.get("failed"),
            "the server marks the trace as partial": self.status == "PARTIAL",
        }
        return [reason for reason, applies in reasons.items() if applies]

    def total_hits(self) -> float | None:
        """How many spans the search matched. Half a span is added where it stopped counting."""
        total = self.hits.total if self.hits else None
        return total.value + (total.relation == "gte") / 2 if isinstance(total, _Total) else total


Export: TypeAlias = Record | list[Record | list[Record]]


def rows_of(export: Export) -> list[Row]:
    if isinstance(export, Record):
        return export.rows()
    nested = (item if isinstance(item, list) else (item,) for item in export)
    return [row for records in nested for record in records for row in record.rows()]
