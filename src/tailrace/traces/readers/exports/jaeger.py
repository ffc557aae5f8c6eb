"""Jaeger's JSON, as its query service returns it and as Elasticsearch keeps it."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Raw

from tailrace.sdk.errors import shown
from tailrace.traces.readers.exports.rows import (
    Duration,
    Fields,
    Microseconds,
    Row,
    decode_attributes,
    route_in,
)
from tailrace.traces.spans import FAILED, kind_flag

# Elasticsearch does not allow dots in a field's name, so Jaeger writes @ there.
_STATUS_KEYS = ("otel.status_code", "otel@status_code")
_MENTIONS_STATUS = re.compile(rb'"(?:error|otel[.@]status_code)"').search
_KIND = re.compile(rb'"span[.@]kind"(?:\s*:\s*"(\w+)"|[^{}]{0,80}?"value"\s*:\s*"(\w+)")', re.DOTALL).search


def read_tags(tags: Raw) -> dict[str, Any]:
    """A list or a mapping of tags. Most say nothing of errors, and are not decoded but taken as empty."""
    return decode_attributes(tags) if _MENTIONS_STATUS(memoryview(tags)) else {}


def _kind_in(tags: Raw) -> int:
    """Most spans have this tag, so it is found without decoding the others."""
    found = _KIND(memoryview(tags))
    return kind_flag((found[1] or found[2]).decode()) if found else 0


def is_error(tags: dict[str, Any]) -> bool:
    """Zipkin's `error` tag holds a message, which may be empty, and Jaeger's holds true or false."""
    is_marked = str(tags.get("error", False)).lower() not in ("false", "none", "0")
    return is_marked or any(str(tags.get(key)).upper() == "ERROR" for key in _STATUS_KEYS)


class Process(Fields):
    serviceName: str | None = None


class Reference(Fields):
    spanID: str
    traceID: str = ""
    refType: str = "CHILD_OF"


class JaegerSpan(Fields):
    traceID: str
    spanID: str
    startTime: Microseconds
    duration: Duration | None = None
    operationName: str | None = None
    references: list[Reference] | None = None
    parentSpanID: str | None = None  # Older servers write this in place of a reference.
    processID: str = ""
    process: Process | None = None
    tags: Raw = Raw()
    tag: Raw = Raw()  # Elasticsearch may keep the tags as the fields of an object.

    def parent(self) -> str:
        for kind in ("CHILD_OF", "FOLLOWS_FROM"):
            for reference in self.references or ():
                if reference.refType == kind and _same_trace(reference.traceID, self.traceID):
                    return reference.spanID
        return self.parentSpanID or ""

    def row(self, processes: dict[str, Process] | None) -> Row:
        process = (processes or {}).get(self.processID) or self.process
        if process is None:
            raise ValueError(
                f"span {shown(self.spanID)} is of process {shown(self.processID)}, which is not listed"
            )
        tags = read_tags(self.tags) | read_tags(self.tag) if self.tag else read_tags(self.tags)
        return (
            self.traceID,
            self.spanID,
            self.parent(),
            self.startTime or None,
            None if self.duration is None else self.duration / 1000,
            process.serviceName or "",
            self.operationName or "",
            route_in(self.tags, self.operationName) or route_in(self.tag, self.operationName),
            (FAILED if tags and is_error(tags) else 0) | (_kind_in(self.tags) or _kind_in(self.tag)),
            0,
        )


def _same_trace(one: str, other: str) -> bool:
    return one == other or not one or one.lstrip("0").lower() == other.lstrip("0").lower()


class JaegerTrace(Fields):
    spans: list[JaegerSpan]
    processes: dict[str, Process] | None = None
