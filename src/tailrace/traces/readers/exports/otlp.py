"""OpenTelemetry's protocol, OTLP, as JSON. It leaves out a field whose value is zero or empty."""

from __future__ import annotations

import re
from typing import Annotated, TypeAlias

import numpy as np
from msgspec import Meta, Raw

from tailrace.sdk.arrays import Array
from tailrace.traces.readers.exports.rows import Fields, Row, route_in
from tailrace.traces.spans import FAILED, NO_START, kind_flag, to_microseconds

#: What OpenTelemetry's own SDKs call a service that has no name.
UNKNOWN_SERVICE = "unknown_service"
ERROR_CODES = (2, "2", "STATUS_CODE_ERROR", "ERROR", "Error")

_SNAKE_CASE_KEY = re.compile(
    rb'"(?:(?:resource|scope|instrumentation_library)_spans|(?:trace|span|parent_span)_id'
    rb'|(?:start|end)_time_unix_nano|string_value)"(?=\s*:)'
)
_Nanoseconds: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]


def in_camel_case(document: memoryview) -> bytes | None:
    """Protobuf's JSON may also keep the fields' own names. None if this document has none of those."""
    renamed, count = _SNAKE_CASE_KEY.subn(
        lambda key: re.sub(rb"_(.)", lambda letter: letter[1].upper(), key[0]), document
    )
    return renamed if count else None


def span_times(start: int | None, end: int | None) -> tuple[int | None, float | None]:
    """From nanoseconds to a start in microseconds and a duration in milliseconds. 0 means not known."""
    if not start:
        return None, None
    return round(start, -3) // 1000, (end - start) / 10**6 if end else None


def time_columns(start: Array, end: Array) -> dict[str, Array]:
    """`span_times` for many spans, as the fields of SPAN."""
    return {
        "start": np.where(start == 0, NO_START, to_microseconds(start)),
        "duration": np.where((start == 0) | (end == 0), np.nan, (end - start) / 10**6),
    }


class _Status(Fields):
    code: int | str | None = None


class _Span(Fields):
    traceId: str
    spanId: str
    startTimeUnixNano: _Nanoseconds | None = None
    endTimeUnixNano: _Nanoseconds | None = None
    parentSpanId: str | None = None
    name: str | None = None
    kind: int | str | None = None
    attributes: Raw = Raw()
    status: _Status | None = None


class Scope(Fields):
    spans: list[_Span] | None = None


class _Value(Fields):
    stringValue: str | None = None


class _Attribute(Fields):
    key: str = ""
    value: _Value | None = None


class Resource(Fields):
    attributes: list[_Attribute] | None = None


class ResourceSpans(Fields):
    resource: Resource | None = None
    scopeSpans: list[Scope] | None = None
    instrumentationLibrarySpans: list[Scope] | None = None  # Their name before OTLP 0.15.

    def rows(self) -> list[Row]:
        attributes = (self.resource and self.resource.attributes) or ()
        names = (a.value.stringValue for a in attributes if a.key == "service.name" and a.value)
        service = next(names, None) or UNKNOWN_SERVICE
        return [
            (
                span.traceId,
                span.spanId,
                span.parentSpanId or "",
                *span_times(span.startTimeUnixNano, span.endTimeUnixNano),
                service,
                span.name or "",
                route_in(span.attributes, span.name),
                (FAILED if span.status and span.status.code in ERROR_CODES else 0) | kind_flag(span.kind),
                0,
            )
            for scope in self.scopeSpans or self.instrumentationLibrarySpans or ()
            for span in scope.spans or ()
        ]


class Request(Fields):
    resourceSpans: list[ResourceSpans] | None = None
    batches: list[ResourceSpans] | None = None  # Grafana Tempo's first API calls the list this.
