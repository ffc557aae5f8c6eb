"""The plain row that every export's spans become, and batches of such rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from msgspec import Meta, Raw, Struct, json

from tailrace.sdk import InputError
from tailrace.sdk.arrays import records
from tailrace.sdk.storage.locations import Location
from tailrace.traces.readers.span_ids import SPAN_BYTES, TRACE_BYTES, BadId, parse_ids
from tailrace.traces.spans import LAST_START, NO_START, SPAN, SpanBatch

#: Trace id, span id, parent id, start (µs), duration (ms), service, operation, route, flags, endpoint.
Row: TypeAlias = tuple[str, str, str, int | None, float | None, str, str, str, int, int]

Microseconds: TypeAlias = Annotated[int, Meta(ge=0, le=LAST_START)]
Duration: TypeAlias = Annotated[float, Meta(ge=-(2.0**64), le=2.0**64)]

T = TypeVar("T")

#: One thread reads and one sorts, and they cannot keep more than these busy.
MAX_PARSERS = 4
_BATCH_SPANS, _GROUP_BYTES = 1 << 14, 3 << 20
_MENTIONS_ROUTE = re.compile(rb'"http[.@]route"').search


class Fields(Struct, gc=False):
    """The fields that matter in a JSON object. The decoder skips the others."""


def route_in(attributes: Raw, operation: str | None) -> str:
    """The attribute `http.route`, from a list or a mapping of any format. It matters only for a path."""
    if "/" not in (operation or "") or not _MENTIONS_ROUTE(memoryview(attributes)):
        return ""
    decoded = decode_attributes(attributes)
    route = decoded.get("http.route") or decoded.get("http@route")
    return route if isinstance(route, str) else ""


def decode_attributes(attributes: Raw) -> dict[str, Any]:
    decoded = json.decode(attributes)
    if isinstance(decoded, list):
        pairs = (pair for pair in decoded if isinstance(pair, dict))
        return {str(p.get("key", p.get("Key"))): _plain(p.get("value", p.get("Value"))) for p in pairs}
    return decoded if isinstance(decoded, dict) else {}


def _plain(value: Any) -> Any:
    """OTLP and Go wrap a value in an object that gives its type."""
    return value.get("stringValue", value.get("Value")) if isinstance(value, dict) else value


def in_groups(items: Iterable[T], size_of: Callable[[T], int], errors: list[InputError]) -> Iterator[list[T]]:
    """Enough items at a time for a thread to parse.

    An error in getting them is added to `errors`. Raise it last, since an earlier item may explain it.
    """
    group, size = [], 0
    try:
        for item in items:
            group.append(item)
            if (size := size + size_of(item)) >= _GROUP_BYTES:
                yield group
                group, size = [], 0
    except InputError as error:
        errors.append(error)
    if group:
        yield group


def in_batches(
    path: Location, documents: Iterable[tuple[list[Row], int]], done: int = 0
) -> Iterator[SpanBatch]:
    """Each document comes as its rows and its size in bytes. `done` spans of the file came before."""
    rows: list[Row] = []
    size = 0
    for more, length in documents:
        rows += more
        size += length
        if len(rows) >= _BATCH_SPANS:
            yield _convert(path, rows, done, size)
            rows, done, size = [], done + len(rows), 0
    if rows:
        yield _convert(path, rows, done, size)


def _convert(path: Location, rows: list[Row], done: int, size: int) -> SpanBatch:
    traces, ids, parents, starts, durations, *names, flags, endpoints = zip(*rows, strict=True)
    try:
        high, low = parse_ids(traces, TRACE_BYTES).T
        span_id = parse_ids(ids, SPAN_BYTES)[:, 0]
        parent_id = parse_ids(parents, SPAN_BYTES, optional=True)[:, 0]
    except BadId as fault:
        raise InputError(path, str(fault), f"span {done + fault.index + 1}") from None
    codes: dict[tuple[str, ...], int] = {}
    spans = records(
        SPAN,
        len(rows),
        position=done + 1 + np.arange(len(rows)),
        trace_high=high,
        trace_low=low,
        span_id=span_id,
        parent_id=parent_id,
        start=[NO_START if start is None else start for start in starts],
        duration=np.array(durations, float),  # None becomes NaN.
        name=[codes.setdefault(name, len(codes)) for name in zip(*names, strict=True)],
        flags=flags,
        endpoint=endpoints,
    )
    return SpanBatch(spans, [(name[0], name[1]) for name in codes], size, [name[2] for name in codes])
