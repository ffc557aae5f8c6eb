"""The spans that Python's console exporter and Go's stdout exporter print."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Raw

from tailrace.traces.readers.exports.otlp import ERROR_CODES, UNKNOWN_SERVICE
from tailrace.traces.readers.exports.rows import Fields, Row, decode_attributes, route_in
from tailrace.traces.spans import FAILED, kind_flag

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class _PythonContext(Fields):
    trace_id: str
    span_id: str


class _GoContext(Fields):
    TraceID: str
    SpanID: str


class PrintedSpan(Fields):
    # Python's.
    context: _PythonContext | None = None
    parent_id: str | None = None
    name: str | None = None
    kind: str | int | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    attributes: Raw = Raw()
    status: Any = None
    resource: Any = None

    # Go's.
    SpanContext: _GoContext | None = None
    Parent: _GoContext | None = None
    Name: str | None = None
    SpanKind: str | int | None = None
    StartTime: datetime | None = None
    EndTime: datetime | None = None
    Attributes: Raw = Raw()
    Status: Any = None
    Resource: Raw = Raw()

    def python_row(self, context: _PythonContext) -> Row:
        resource = self.resource if isinstance(self.resource, dict) else {}
        attributes = resource.get("attributes", resource)  # Older SDKs print the attributes alone.
        service = attributes.get("service.name") if isinstance(attributes, dict) else None
        has_failed = isinstance(self.status, dict) and self.status.get("status_code") in ERROR_CODES
        return (
            context.trace_id.removeprefix("0x"),
            context.span_id.removeprefix("0x"),
            (self.parent_id or "").removeprefix("0x"),
            *_times(self.start_time, self.end_time),
            str(service or UNKNOWN_SERVICE),
            self.name or "",
            route_in(self.attributes, self.name),
            FAILED * has_failed | kind_flag(self.kind),
            0,
        )

    def go_row(self, context: _GoContext) -> Row:
        service = decode_attributes(self.Resource).get("service.name") if self.Resource else None
        # Where Go prints the code as a number, 1 is an error, unlike in OTLP.
        has_failed = isinstance(self.Status, dict) and self.Status.get("Code") in ("Error", 1)
        return (
            context.TraceID,
            context.SpanID,
            self.Parent.SpanID if self.Parent else "",
            *_times(self.StartTime, self.EndTime),
            str(service or UNKNOWN_SERVICE),
            self.Name or "",
            route_in(self.Attributes, self.Name),
            FAILED * has_failed | kind_flag(self.SpanKind),
            0,
        )


def _times(started: datetime | None, ended: datetime | None) -> tuple[int | None, float | None]:
    start, end = map(_microseconds, (started, ended))
    return start, None if start is None or end is None else (end - start) / 1000


def _microseconds(moment: datetime | None) -> int | None:
    if moment is None:
        return None
    return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND) or None
