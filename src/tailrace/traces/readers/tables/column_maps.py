"""Which column of a span table holds what: the layouts that are known, and the option `column_map`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from tailrace.sdk.errors import shown
from tailrace.sdk.options import unknown_key

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

#: The keys that name a column, each with the headers that such a column usually has.
USUAL_HEADERS = {
    "trace_id": ("traceid", "trace"),
    "span_id": ("spanid", "id", "rpcid", "span"),
    "parent_id": ("parentspanid", "parentid", "parentspan", "parent", "pid"),
    "service": ("servicename", "service", "podname", "pod", "cmdbid", "app", "application"),
    "operation": ("operationname", "spanname", "operation", "name", "endpoint", "interface", "url", "method"),
    "start": ("starttime", "starttimeunixnano", "start", "timestamp", "time", "ts"),
    "duration": ("duration", "latency", "elapsed", "elapsedtime", "rt"),
    "end": ("endtime", "endtimeunixnano", "end"),
    "status": ("statuscode", "status", "error"),
    "kind": ("spankind",),
    "route": ("httproute",),
}
#: The columns that a table of a known layout may lack.
OPTIONAL = ("status", "kind", "route")
_CHOICES = {
    "ids": ("hex", "decimal", "text"),
    "time_unit": (*NANOSECONDS, "date"),
    "duration_unit": tuple(NANOSECONDS),
    "service_form": ("name", "pod"),
    "operation_form": ("name", "url"),
}
_FREE_TEXT = ("root", "errors")
_REQUIRED = ("trace_id", "span_id", "parent_id", "service", "start")

#: A header that has all of a layout's columns, apart from the optional ones, is read with that map.
KNOWN_LAYOUTS: dict[str, dict[str, str]] = {
    "ClickHouse": {
        "trace_id": "TraceId",
        "span_id": "SpanId",
        "parent_id": "ParentSpanId",
        "service": "ServiceName",
        "operation": "SpanName",
        "start": "Timestamp",
        "duration": "Duration",
        "duration_unit": "ns",
        "status": "StatusCode",
        "kind": "SpanKind",
        "errors": "otlp",
    },
    "RCAEval": {
        "trace_id": "traceID",
        "span_id": "spanID",
        "parent_id": "parentSpanID",
        "service": "serviceName",
        "operation": "operationName",
        "start": "startTime",
        "time_unit": "us",
        "duration": "duration",
        "duration_unit": "us",
        "status": "statusCode",
        "errors": "grpc",
    },
    "Nezha": {
        "trace_id": "TraceID",
        "span_id": "SpanID",
        "parent_id": "ParentID",
        "service": "PodName",
        "service_form": "pod",
        "operation": "OperationName",
        "start": "StartTimeUnixNano",
        "time_unit": "ns",
        "duration": "Duration",
        "duration_unit": "us",
        "root": "root",
    },
    "GAIA": {
        "trace_id": "trace_id",
        "span_id": "span_id",
        "parent_id": "parent_id",
        "service": "service_name",
        "operation": "url",
        "operation_form": "url",
        "start": "start_time",
        "end": "end_time",
        "status": "status_code",
        "errors": "http",
    },
}
#: A column that is not read, but sets the layout apart from others whose units may differ.
MARKS = {"RCAEval": "startTimeMillis", "Nezha": "EndTimeUnixNano", "GAIA": "host_ip"}


def check_entries(column_map: Mapping[str, str]) -> None:
    """Raise ValueError for a key or a choice that does not exist."""
    for key, value in column_map.items():
        if key not in (known := [*USUAL_HEADERS, *_CHOICES, *_FREE_TEXT]):
            raise ValueError(unknown_key(key, known))
        if key in _CHOICES and value not in _CHOICES[key]:
            raise ValueError(f"{key} is {shown(value)}, and must be one of {', '.join(_CHOICES[key])}")


def columns_of(column_map: Mapping[str, str]) -> list[str]:
    return [column for key, column in column_map.items() if key in USUAL_HEADERS and column]


def missing_keys(column_map: Mapping[str, str]) -> list[str]:
    missing = [key for key in _REQUIRED if not column_map.get(key)]
    if not column_map.get("duration") and not column_map.get("end"):
        missing.append("duration (or end)")
    elif column_map.get("duration") and "duration_unit" not in column_map:
        missing.append("duration_unit")
    return missing


def suggest_map(header: Sequence[str], given: Mapping[str, str]) -> str:
    """A map for the user to finish. Its columns are guessed from their names, and its units never are."""
    entries = {}
    for key, usual in USUAL_HEADERS.items():
        patterns = (re.compile(rf"{word}(?:unix)?(?:[mun]?s|millis|micros|nanos)?") for word in usual)
        found = (column for pattern in patterns for column in header if pattern.fullmatch(_letters(column)))
        entries[key] = given[key] if given.get(key) in header else next(found, "?")
    del entries["duration" if entries["duration"] == "?" and entries["end"] != "?" else "end"]
    entries = {key: column for key, column in entries.items() if key not in OPTIONAL or column != "?"}
    entries |= {"ids": "hex", "time_unit": "?"} | ({"duration_unit": "?"} if "duration" in entries else {})
    entries |= {key: value for key, value in given.items() if key not in USUAL_HEADERS}
    return ",".join(f"{key}={value}" for key, value in entries.items())


def _letters(column: str) -> str:
    return re.sub(r"[\W_]+", "", column).lower()
