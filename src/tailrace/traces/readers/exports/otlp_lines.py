"""OTLP requests, one on each line, parsed by Arrow: in columns, and without the interpreter lock."""

from __future__ import annotations

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from tailrace.sdk.arrays import Array, records
from tailrace.sdk.arrow import to_arrow, to_arrow_text, to_numpy
from tailrace.traces.readers.exports.otlp import ERROR_CODES, UNKNOWN_SERVICE, time_columns
from tailrace.traces.readers.names import encode_names, kind_flags, with_routes
from tailrace.traces.readers.span_ids import id_columns
from tailrace.traces.spans import FAILED, SPAN, SpanBatch

_LINE_WITHOUT_SPANS = re.compile(rb'\n\{ ?(?:"resource(?:Metrics|Logs)"|\})')
_NAMED_KIND = re.compile(rb'"kind": ?"')
_NUMBERED_TIME = re.compile(rb'"startTimeUnixNano": ?[0-9]')


@cache
def _parse_options(
    times: pa.DataType, codes: pa.DataType, kinds: pa.DataType, has_routes: bool
) -> json.ParseOptions:
    text = pa.string()
    span = dict.fromkeys(("traceId", "spanId", "parentSpanId", "name"), text)
    span |= {"startTimeUnixNano": times, "endTimeUnixNano": times, "status": pa.struct({"code": codes})}
    attribute = pa.struct({"key": text, "value": pa.struct({"stringValue": text})})
    span |= {"kind": kinds} | ({"attributes": pa.list_(attribute)} if has_routes else {})
    batch = {
        "resource": pa.struct({"attributes": pa.list_(attribute)}),
        "scopeSpans": pa.list_(pa.struct({"spans": pa.list_(pa.struct(span))})),
    }
    schema = pa.schema({"resourceSpans": pa.list_(pa.struct(batch))})
    return json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")


def parse_lines(block: bytes) -> SpanBatch | None:
    """None unless every line is a plain, valid request. The general reader then takes the block."""
    times = pa.int64() if _NUMBERED_TIME.search(block, 0, 1 << 16) else pa.string()
    kinds = pa.string() if _NAMED_KIND.search(block, 0, 1 << 16) else pa.int64()
    has_routes = b'"http.route"' in block
    for codes in (pa.int64(), pa.string()):
        try:
            reading = json.ReadOptions(use_threads=False, block_size=len(block) + 1)
            table = json.read_json(
                pa.py_buffer(block), reading, _parse_options(times, codes, kinds, has_routes)
            )
            return _convert(block, table.column(0).combine_chunks())
        except (pa.ArrowException, ValueError):
            continue
    return None


def _convert(block: bytes, requests: pa.Array) -> SpanBatch | None:
    if requests.null_count and requests.null_count != len(_LINE_WITHOUT_SPANS.findall(b"\n" + block)):
        return None
    resource, scopes = requests.flatten().flatten()
    (listed,) = scopes.flatten().flatten()
    traces, ids, parents, operations, starts, ends, status, kinds, *of_spans = listed.flatten().flatten()
    (attributes,) = resource.flatten()
    keys, _ = attributes.flatten().flatten()
    if any(column.null_count for column in (scopes, scopes.flatten(), keys, traces, ids)):
        return None
    if not len(traces):
        return SpanBatch(np.zeros(0, SPAN), [], len(block))
    batch_of_span = _parents(scopes)[_parents(listed)]
    empty = to_arrow_text("")
    services = _attribute(attributes, "service.name").take(to_arrow(batch_of_span))
    codes, names = encode_names(pc.coalesce(services, empty), pc.coalesce(operations, empty))
    routes = None
    if of_spans:
        codes, names, routes = with_routes(
            codes, names, pc.coalesce(_attribute(of_spans[0], "http.route"), empty)
        )
    start, end = (integers(times) for times in (starts, ends))
    if min(start.min(), end.min()) < 0:
        return None
    (code,) = status.flatten()
    distinct = code.dictionary_encode(null_encoding="encode")
    is_error = np.array([value in ERROR_CODES for value in distinct.dictionary.to_pylist()])
    spans = records(
        SPAN,
        len(traces),
        position=1 + np.arange(len(traces)),
        **id_columns(traces, ids, parents),
        **time_columns(start, end),
        name=codes,
        flags=FAILED * is_error[to_numpy(distinct.indices)] | kind_flags(kinds),
    )
    return SpanBatch(
        spans, [(service or UNKNOWN_SERVICE, name) for service, name in names], len(block), routes
    )


def _parents(lists: pa.Array) -> Array:
    return to_numpy(pc.list_parent_indices(lists))


def integers(column: pa.Array) -> Array:
    """A missing value is 0."""
    return to_numpy(pc.coalesce(column.cast(pa.int64()), to_arrow(np.zeros(1, np.int64))[0]))


def _attribute(attributes: pa.Array, key: str) -> pa.Array:
    """The first value for `key` in each list of attributes, or null."""
    keys, values = attributes.flatten().flatten()
    is_name = pc.and_kleene(pc.equal(keys, to_arrow_text(key)), values.is_valid())
    found = to_numpy(pc.indices_nonzero(is_name)).astype(np.int64)[::-1]
    chosen = np.full(len(attributes), len(keys))
    chosen[_parents(attributes)[found]] = found
    return pa.concat_arrays([values.flatten()[0], pa.nulls(1, pa.string())]).take(to_arrow(chosen))
