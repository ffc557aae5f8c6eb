"""The fields that matter in Jaeger, Zipkin v2 and OTLP JSON, and each format's spans as plain rows."""

from __future__ import annotations

from typing import Annotated, TypeAlias

from msgspec import UNSET, Meta, Struct, UnsetType

from tailrace.sdk.contract import shown
from tailrace.traces.spans import LAST_START

#: Trace id, span id, parent id, start in microseconds, milliseconds taken, service, operation, is shared.
Row: TypeAlias = tuple[str, str, str, int | None, float | None, str, str, bool]

_Microseconds: TypeAlias = Annotated[int, Meta(ge=0, le=LAST_START)]
_Nanoseconds: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Duration: TypeAlias = Annotated[float, Meta(ge=-(2.0**64), le=2.0**64)]


class _Fields(Struct, gc=False):
    pass


class _Service(_Fields):
    serviceName: str | None = None


class _JaegerReference(_Fields):
    spanID: str
    traceID: str = ""
    refType: str = "CHILD_OF"


class _JaegerSpan(_Fields):
    traceID: str
    spanID: str
    startTime: _Microseconds
    duration: _Duration
    operationName: str | None = None
    references: list[_JaegerReference] | None = None
    parentSpanID: str | None = None  # Older servers write this in place of a reference.
    processID: str = ""
    process: _Service | None = None

    def parent(self) -> str:
        for kind in ("CHILD_OF", "FOLLOWS_FROM"):
            for reference in self.references or ():
                if reference.refType == kind and _same_trace(reference.traceID, self.traceID):
                    return reference.spanID
        return self.parentSpanID or ""


def _same_trace(one: str, other: str) -> bool:
    return one == other or not one or one.lstrip("0").lower() == other.lstrip("0").lower()


class _JaegerTrace(_Fields):
    spans: list[_JaegerSpan]
    processes: dict[str, _Service] | None = None


def _jaeger_rows(spans: list[_JaegerSpan], processes: dict[str, _Service] | None) -> list[Row]:
    rows: list[Row] = []
    for span in spans:
        process = (processes or {}).get(span.processID) or span.process
        if process is None:
            raise ValueError(
                f"span {shown(span.spanID)} is of process {shown(span.processID)}, which is not listed"
            )
        ids = span.traceID, span.spanID, span.parent()
        rows.append(
            (
                *ids,
                span.startTime,
                span.duration / 1000,
                process.serviceName or "",
                span.operationName or "",
                False,
            )
        )
    return rows


class _OtlpSpan(_Fields):
    traceId: str
    spanId: str
    startTimeUnixNano: _Nanoseconds
    endTimeUnixNano: _Nanoseconds = 0
    parentSpanId: str | None = None
    name: str | None = None


class _OtlpScope(_Fields):
    spans: list[_OtlpSpan] | None = None


class _OtlpValue(_Fields):
    stringValue: str | None = None


class _OtlpAttribute(_Fields):
    key: str = ""
    value: _OtlpValue | None = None


class _OtlpResource(_Fields):
    attributes: list[_OtlpAttribute] | None = None


class _OtlpBatch(_Fields):
    resource: _OtlpResource | None = None
    scopeSpans: list[_OtlpScope] | None = None
    instrumentationLibrarySpans: list[_OtlpScope] | None = None  # Their name before OTLP 0.15.

    def rows(self) -> list[Row]:
        attributes = (self.resource and self.resource.attributes) or ()
        names = (a.value.stringValue for a in attributes if a.key == "service.name" and a.value)
        service = next(names, None) or "unknown_service"  # What OpenTelemetry's own SDKs call it.
        return [
            (
                span.traceId,
                span.spanId,
                span.parentSpanId or "",
                round(span.startTimeUnixNano, -3) // 1000,
                (span.endTimeUnixNano - span.startTimeUnixNano) / 10**6 if span.endTimeUnixNano else None,
                service,
                span.name or "",
                False,
            )
            for scope in self.scopeSpans or self.instrumentationLibrarySpans or ()
            for span in scope.spans or ()
        ]


class Record(_Fields):
    """An object of any of the formats. The fields that it has tell which."""

    # A Zipkin span.
    id: str | None = None
    traceId: str = ""
    parentId: str | None = None
    name: str | None = None
    timestamp: _Microseconds | None = None
    duration: _Duration | None = None
    localEndpoint: _Service | None = None
    shared: bool | None = None
    binaryAnnotations: list[_Fields] | None = None
    # A Jaeger response, or a bare trace.
    data: list[_JaegerTrace] | None = None
    spans: list[_JaegerSpan] | None = None
    processes: dict[str, _Service] | None = None
    # An OTLP request. Grafana Tempo calls the list `batches`.
    resourceSpans: list[_OtlpBatch] | UnsetType | None = UNSET
    batches: list[_OtlpBatch] | None = None

    def listed(self) -> int:
        return len(self.data or self.resourceSpans or self.batches or ())

    def rows(self) -> list[Row]:
        if self.id is not None and self.traceId:
            return [self._zipkin_row(self.id)]
        if self.data is not None:
            return [row for trace in self.data for row in _jaeger_rows(trace.spans, trace.processes)]
        if self.spans is not None:
            return _jaeger_rows(self.spans, self.processes)
        if self.resourceSpans is not UNSET or self.batches is not None:
            return [row for batch in self.resourceSpans or self.batches or () for row in batch.rows()]
        raise ValueError(
            "not a Jaeger, Zipkin v2 or OTLP export: expected data, spans, resourceSpans, or traceId and id"
        )

    def _zipkin_row(self, span_id: str) -> Row:
        if self.binaryAnnotations is not None:
            raise ValueError("this is Zipkin's v1 format. Export the traces from /api/v2")
        service = (self.localEndpoint and self.localEndpoint.serviceName) or "unknown"  # As Zipkin shows it.
        taken = None if self.duration is None else self.duration / 1000
        ids = self.traceId, span_id, self.parentId or ""
        return *ids, self.timestamp or None, taken, service, self.name or "", bool(self.shared)


Export: TypeAlias = Record | list[Record | list[Record]]


def rows_of(export: Export) -> list[Row]:
    if isinstance(export, Record):
        return export.rows()
    nested = (item if isinstance(item, list) else (item,) for item in export)
    return [row for records in nested for record in records for row in record.rows()]
