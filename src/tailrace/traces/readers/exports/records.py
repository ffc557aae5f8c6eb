"""Tell which format a JSON object is of, by the fields that it has, and give its spans as rows."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
from msgspec import UNSET, Raw, UnsetType, field

from tailrace.traces.readers.exports import jaeger, otlp
from tailrace.traces.readers.exports.rows import Duration, Fields, Microseconds, Row
from tailrace.traces.spans import CLIENT, FAILED, NO_SERVICE, SERVER, SHARED, ZIPKIN, pack_endpoint

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_ZIPKIN_KINDS: dict[Any, int] = {"CLIENT": CLIENT, "SERVER": SERVER, "client": CLIENT, "server": SERVER}

_pack_endpoint = lru_cache(maxsize=4096)(pack_endpoint)


class _Endpoint(Fields):
    serviceName: str | None = None
    ipv4: str | None = None
    ipv6: str | None = None
    port: int | None = None


class _Context(Fields):
    trace_id: str
    span_id: str


class _Hits(Fields):
    hits: list[Record]


class Record(Fields):
    """An object of any of the formats."""

    # A Zipkin span.
    id: str | None = None
    traceId: str = ""
    parentId: str | None = None
    name: str | None = None
    timestamp: Microseconds | None = None
    duration: Duration | None = None
    kind: str | int | None = None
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
    source: Record | None = field(default=None, name="_source")
    # An OTLP request: bare, as Tempo 1 names its list, and as Jaeger 3 and Tempo 2 wrap it.
    resourceSpans: list[otlp.ResourceSpans] | UnsetType | None = UNSET
    batches: list[otlp.ResourceSpans] | None = None
    result: otlp.Request | None = None
    trace: otlp.Request | None = None
    resourceMetrics: Raw = Raw()
    resourceLogs: Raw = Raw()
    # One element of an OTLP request's list, as Java's logging exporter writes it.
    resource: Any = None
    scopeSpans: list[otlp.Scope] | None = None
    instrumentationLibrarySpans: list[otlp.Scope] | None = None
    # A span from Python's console exporter.
    context: _Context | None = None
    parent_id: str | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    status: Any = None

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
            return [self._console_row(self.context)]
        if self.resourceMetrics or self.resourceLogs:
            return []
        raise ValueError(
            "not a Jaeger, Zipkin v2 or OTLP export: expected data, spans, resourceSpans, or traceId and id"
        )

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
        flags = ZIPKIN | _ZIPKIN_KINDS.get(self.kind, 0) | (SHARED if self.shared else 0)
        return (
            self.traceId,
            span_id,
            self.parentId or "",
            self.timestamp or None,
            None if self.duration is None else self.duration / 1000,
            host.serviceName or NO_SERVICE,
            self.name or "",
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
            self.duration or 0.0,
            self.operationName,
            self.references,
            self.parentSpanID,
            process=self.process,
            tags=self.tags,
            tag=self.tag,
        )
        return span.row(None)

    def _console_row(self, context: _Context) -> Row:
        resource = self.resource if isinstance(self.resource, dict) else {}
        attributes = resource.get("attributes", resource)  # Older SDKs print the attributes alone.
        service = attributes.get("service.name") if isinstance(attributes, dict) else None
        start, end = map(_microseconds, (self.start_time, self.end_time))
        has_failed = isinstance(self.status, dict) and self.status.get("status_code") in otlp.ERROR_CODES
        return (
            context.trace_id.removeprefix("0x"),
            context.span_id.removeprefix("0x"),
            (self.parent_id or "").removeprefix("0x"),
            start,
            None if start is None or end is None else (end - start) / 1000,
            str(service or otlp.UNKNOWN_SERVICE),
            self.name or "",
            FAILED if has_failed else 0,
            0,
        )


def _microseconds(moment: datetime | None) -> int | None:
    if moment is None:
        return None
    return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND) or None


Export: TypeAlias = Record | list[Record | list[Record]]


def rows_of(export: Export) -> list[Row]:
    if isinstance(export, Record):
        return export.rows()
    nested = (item if isinstance(item, list) else (item,) for item in export)
    return [row for records in nested for record in records for row in record.rows()]
