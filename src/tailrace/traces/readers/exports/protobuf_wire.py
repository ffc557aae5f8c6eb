"""OTLP spans straight from protobuf's wire format: in columns, and without the interpreter lock."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import Array, Bytes, Ints, offsets_of, records
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.sdk.compiler.intrinsics import copy, load_eight, swap_bytes
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.traces.readers.exports.otlp import UNKNOWN_SERVICE, time_columns
from tailrace.traces.readers.names import encode_names, kind_flags, with_routes
from tailrace.traces.spans import FAILED, SPAN, SpanBatch

# The columns that the kernel fills. The last three are numbers of texts, and text 0 is empty.
_HIGH, _LOW, _ID, _PARENT, _START, _END, _KIND, _STATUS, _SERVICE, _NAME, _ROUTE = range(11)
# A field's tag is its number times eight, plus one of these wire types.
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_FIRST, _SECOND = 1 << 3 | _BYTES, 2 << 3 | _BYTES
_TRACE_ID, _SPAN_ID, _PARENT_ID, _SPAN_NAME, _ATTRIBUTE, _SPAN_STATUS = (
    number << 3 | _BYTES for number in (1, 2, 4, 5, 9, 15)
)
_SPAN_KIND, _STATUS_CODE = 6 << 3 | _VARINT, 3 << 3 | _VARINT
_START_TIME, _END_TIME = 7 << 3 | _FIXED64, 8 << 3 | _FIXED64
_STATUS_ERROR = 2
_BAD = -1
_SMALLEST_SPAN, _SMALLEST_TEXT = 39, 3
_SERVICE_KEY, _ROUTE_KEY = (np.frombuffer(key, np.uint8) for key in (b"service.name", b"http.route"))


def parse_messages(messages: Sequence[bytes]) -> tuple[SpanBatch | None, Array]:
    """The spans of the messages that hold only plain, valid spans, and which messages those are."""
    data = np.frombuffer(b"".join(messages), np.uint8)
    bounds = offsets_of(np.fromiter(map(len, messages), np.int64, len(messages)))
    # Only what is written takes memory.
    rows = np.empty((len(data) // _SMALLEST_SPAN + 1, _ROUTE + 1), np.int64)
    text, text_bounds = np.empty(len(data), np.uint8), np.zeros(len(data) // _SMALLEST_TEXT + 2, np.int32)
    is_plain = np.zeros(len(messages), bool)
    count, text_count = _read_messages(data, bounds, rows, text, text_bounds, is_plain)
    if not count:
        return None, is_plain
    buffers = [None, pa.py_buffer(text_bounds), pa.py_buffer(text)]
    texts = pa.Array.from_buffers(pa.string(), text_count, buffers).dictionary_encode()
    try:
        texts.dictionary.validate(full=True)
    except pa.ArrowInvalid:
        return None, np.zeros(len(messages), bool)
    columns, text_codes = rows[:count].T, to_numpy(texts.indices)
    services, operations, routes = (
        pa.DictionaryArray.from_arrays(to_arrow(text_codes[numbers]), texts.dictionary, safe=False)
        for numbers in columns[_SERVICE:]
    )
    codes, names, listed_routes = with_routes(*encode_names(services, operations), routes)
    spans = records(
        SPAN,
        count,
        position=1 + np.arange(count),
        **dict(zip(("trace_high", "trace_low", "span_id", "parent_id"), columns, strict=False)),
        **time_columns(columns[_START], columns[_END]),
        name=codes,
        flags=FAILED * (columns[_STATUS] == _STATUS_ERROR) | kind_flags(to_arrow(columns[_KIND])),
    )
    names = [(service or UNKNOWN_SERVICE, name) for service, name in names]
    return SpanBatch(spans, names, len(data), listed_routes), is_plain


@inline_kernel
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The number, and where it ends: past `end` if it is damaged."""
    value = shift = 0
    while at < end and shift < 64:
        byte = data[np.uint64(at)]
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return value, at
    return 0, end + 1


@inline_kernel
def _field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The tag or _BAD, where the value starts (or a varint's value), and where the field ends."""
    tag, at = _varint(data, at, end)
    value, stop = at, end + 1
    if tag & 7 == _VARINT:
        value, stop = _varint(data, at, end)
    elif tag & 7 == _BYTES:
        size, value = _varint(data, at, end)
        stop = value + size if 0 <= size <= end else end + 1
    elif tag & 7 == _FIXED64 or tag & 7 == _FIXED32:
        stop = at + (8 if tag & 7 == _FIXED64 else 4)
    return (tag, value, stop) if stop <= end and 8 <= tag < 1 << 32 else (_BAD, end, end)


@inline_kernel
def _attribute(data: Bytes, at: int, end: int, key: Bytes) -> tuple[int, int]:
    """Where the text of a key and value lies. (0, 0) if it has another key, and _BAD if it is damaged."""
    is_key, value_at, value_end = False, end, end
    while at < end:
        tag, start, at = _field(data, at, end)
        if tag == _BAD:
            return _BAD, _BAD
        if tag == _FIRST:
            is_key = at - start == len(key)
            for index in range(len(key) if is_key else 0):
                is_key &= data[start + index] == key[index]
        elif tag == _SECOND:
            value_at, value_end = start, at
    if not is_key:
        return 0, 0
    if value_at == value_end:
        return end, end
    tag, start, stop = _field(data, value_at, value_end)
    if tag == _BAD or stop != value_end:
        return _BAD, _BAD
    return (start, stop) if tag == _FIRST else (end, end)


@inline_kernel
def _add_text(data: Bytes, start: int, stop: int, text: Bytes, bounds: Array, count: int) -> tuple[int, int]:
    """The text's number, and the new count of texts."""
    if start == stop:
        return 0, count
    bounds[count + 1] = copy(data, start, stop, text, bounds[count])
    return count, count + 1


@lean_kernel
def _read_span(data: Bytes, at: int, end: int, row: Ints, text: Bytes, bounds: Array, texts: int) -> int:
    """Returns the new count of texts, or _BAD."""
    for column in range(_SERVICE):
        row[column] = 0
    has_trace = has_id = False
    name_at = name_end = route_at = route_end = 0
    while at < end:
        tag, value, at = _field(data, at, end)
        if tag == _TRACE_ID and at - value == 16:
            row[_HIGH] = swap_bytes(load_eight(data, value))
            row[_LOW] = swap_bytes(load_eight(data, value + 8))
            has_trace = True
        elif tag == _SPAN_ID and at - value == 8:
            row[_ID], has_id = swap_bytes(load_eight(data, value)), True
        elif tag == _PARENT_ID and (at - value == 8 or at == value):
            row[_PARENT] = swap_bytes(load_eight(data, value)) if at > value else 0
        elif tag in (_BAD, _TRACE_ID, _SPAN_ID, _PARENT_ID):
            return _BAD
        elif tag == _SPAN_NAME:
            name_at, name_end = value, at
        elif tag == _SPAN_KIND:
            row[_KIND] = value
        elif tag in (_START_TIME, _END_TIME):
            row[_START if tag == _START_TIME else _END] = load_eight(data, value)
        elif tag == _ATTRIBUTE and not route_end:
            route_at, route_end = _attribute(data, value, at, _ROUTE_KEY)
        elif tag == _SPAN_STATUS:
            while value < at:
                tag, code, value = _field(data, value, at)
                if tag == _BAD:
                    return _BAD
                row[_STATUS] = code if tag == _STATUS_CODE else row[_STATUS]
    # A metric or a log record has no such ids and times. A time past 2262 is negative here.
    if not (has_trace and has_id and row[_START] | row[_END] > 0) or route_at == _BAD:
        return _BAD
    row[_NAME], texts = _add_text(data, name_at, name_end, text, bounds, texts)
    row[_ROUTE], texts = _add_text(data, route_at, route_end, text, bounds, texts)
    return texts


@lean_kernel
def _read_resource_spans(
    data: Bytes, at: int, end: int, rows: Array, count: int, text: Bytes, bounds: Array, texts: int
) -> tuple[int, int]:
    """Returns the new counts of spans and of texts. The second is _BAD unless all is plain."""
    first, service_at, service_end = count, 0, 0
    while at < end:
        outer, inner_at, at = _field(data, at, end)
        if outer == _BAD:
            return count, _BAD
        # The first field is the resource, with its attributes. The second is a scope, with its spans.
        while outer in (_FIRST, _SECOND) and inner_at < at:
            tag, start, inner_at = _field(data, inner_at, at)
            if outer == tag == _FIRST and not service_end:
                service_at, service_end = _attribute(data, start, inner_at, _SERVICE_KEY)
            elif outer == tag == _SECOND:
                texts = _read_span(data, start, inner_at, rows[count], text, bounds, texts)
                count += 1
            if _BAD in (tag, texts, service_at):
                return count, _BAD
    service, texts = _add_text(data, service_at, service_end, text, bounds, texts)
    for row in range(first, count):
        rows[row, _SERVICE] = service
    return count, texts


@lean_kernel
def _read_messages(
    data: Bytes, ends: Ints, rows: Array, text: Bytes, bounds: Array, is_plain: Array
) -> tuple[int, int]:
    # Not plain literals, for which the callees would be compiled a second time.
    count: Any = np.int64(0)
    texts: Any = np.int64(1)
    for message in range(len(is_plain)):
        at, end, new_count, new_texts = ends[message], ends[message + 1], count, texts
        while at < end and new_texts != _BAD:
            tag, start, at = _field(data, at, end)
            if tag == _FIRST:
                new_count, new_texts = _read_resource_spans(
                    data, start, at, rows, new_count, text, bounds, new_texts
                )
            else:
                new_texts = _BAD
        if new_texts != _BAD and new_count > count:
            is_plain[message], count, texts = True, new_count, new_texts
    return count, texts
