"""Zipkin's spans, parsed by Arrow: in columns, and without the interpreter lock."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from tailrace.sdk.arrays import Array, last_by, records
from tailrace.sdk.arrow import number_pairs, to_arrow, to_arrow_text, to_numpy
from tailrace.traces.readers.exports.documents import Document
from tailrace.traces.readers.exports.jaeger import is_error
from tailrace.traces.readers.exports.otlp_lines import integers
from tailrace.traces.readers.names import encode_names, kind_flags, with_routes
from tailrace.traces.readers.span_ids import id_columns
from tailrace.traces.spans import (
    FAILED,
    LAST_START,
    NO_SERVICE,
    NO_START,
    SHARED,
    SPAN,
    ZIPKIN,
    SpanBatch,
    pack_endpoint,
)

_OPENING = re.compile(rb"\s*(\[\s*)?(\[\s*)?")
_STATUS_TAGS, _ROUTE_TAGS = ("error", "otel.status_code", "otel@status_code"), ("http.route", "http@route")


@cache
def _parse_options(depth: int) -> json.ParseOptions:
    text = pa.string()
    host = dict.fromkeys(("serviceName", "ipv4", "ipv6"), text) | {"port": pa.int64()}
    span = dict.fromkeys(("traceId", "id", "parentId", "name", "kind"), text)
    span |= {"timestamp": pa.int64(), "duration": pa.float64(), "shared": pa.bool_()}
    span |= {
        "localEndpoint": pa.struct(host),
        "tags": pa.struct(dict.fromkeys(_STATUS_TAGS + _ROUTE_TAGS, text)),
    }
    span |= {"binaryAnnotations": pa.null()}  # Only Zipkin's v1 format has any.
    kind = pa.struct(span)
    for _ in range(depth + 1):
        kind = pa.list_(kind)
    return json.ParseOptions(pa.schema({"all": kind}), True, unexpected_field_behavior="ignore")


def parse_zipkin(documents: Sequence[Document]) -> tuple[SpanBatch, list[int]] | None:
    """The spans, and the length of each document's list.

    None unless the documents are all spans, all lists of spans or all lists of traces, and are valid.
    """
    opening = _OPENING.match(documents[0].text)
    depth = opening.lastindex or 0 if opening else 0
    text = b'{"all":[%s]}' % b",".join([document.text for document in documents])
    try:
        reading = json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        listed = json.read_json(pa.py_buffer(text), reading, _parse_options(depth)).column(0).combine_chunks()
        listed.validate(full=True)
        levels = [listed.flatten()]
        for _ in range(depth):
            levels.append(levels[-1].flatten())
        if any(level.null_count for level in levels) or len(levels[0]) != len(documents) or not levels[-1]:
            return None
        lengths = pc.list_value_length(levels[0]).to_pylist() if depth else [0] * len(documents)
        return _convert(levels[-1], len(text)), lengths
    except (pa.ArrowException, ValueError):
        return None


def _convert(listed: pa.Array, size: int) -> SpanBatch:
    traces, ids, parents, operations, kinds, starts, durations, shared, hosts, tags, _ = listed.flatten()
    services, *addresses = hosts.flatten()
    *statuses, route, renamed_route = tags.flatten()
    empty, start = to_arrow_text(""), integers(starts)
    duration = to_numpy(pc.coalesce(durations, to_arrow(np.full(1, np.nan))[0]))
    is_in_range = np.count_nonzero(np.abs(duration) <= 2.0**64) == len(listed) - durations.null_count
    if traces.null_count or ids.null_count or not is_in_range or start.min() < 0 or start.max() > LAST_START:
        raise ValueError("the general reader explains this")
    codes, names = encode_names(pc.coalesce(services, empty), pc.coalesce(operations, empty))
    codes, names, routes = with_routes(codes, names, pc.coalesce(route, renamed_route, empty))
    flags = ZIPKIN | kind_flags(kinds) | SHARED * integers(shared)
    for key, column in zip(_STATUS_TAGS, statuses, strict=True):
        if column.null_count < len(column):
            distinct = column.dictionary_encode(null_encoding="encode")
            verdicts = np.array([is_error({key: value}) for value in distinct.dictionary.to_pylist()])
            flags |= FAILED * verdicts[to_numpy(distinct.indices)]
    spans = records(
        SPAN,
        len(listed),
        position=1 + np.arange(len(listed)),
        **id_columns(traces, ids, parents),
        start=np.where(start == 0, NO_START, start),
        duration=duration / 1000,
        name=codes,
        flags=flags,
        endpoint=_endpoints(*addresses),
    )
    return SpanBatch(spans, [(service or NO_SERVICE, name) for service, name in names], size, routes)


def _endpoints(ipv4: pa.Array, ipv6: pa.Array, ports: pa.Array) -> Array:
    first, second = (
        to_numpy(text.dictionary_encode(null_encoding="encode").indices) for text in (ipv4, ipv6)
    )
    codes, count = number_pairs(first.astype(np.int64) << 32 | second, integers(ports))
    examples = to_arrow(last_by(codes, count))
    distinct = (column.take(examples).to_pylist() for column in (ipv4, ipv6, ports))
    return np.array(list(map(pack_endpoint, *distinct)), np.int64)[codes]
