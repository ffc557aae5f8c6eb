"""The rows of any span table as spans, by a column map."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array, records
from tailrace.sdk.arrow import to_numpy
from tailrace.sdk.tables.cells import bare
from tailrace.sdk.tables.files import Rows
from tailrace.traces.readers.names import encode_names, kind_flags, with_routes
from tailrace.traces.readers.span_ids import (
    MAX_TEXT_BYTES,
    SPAN_BYTES,
    TRACE_BYTES,
    BadId,
    hash_id_column,
    parse_id_column,
    raw_id_column,
)
from tailrace.traces.readers.tables.column_maps import NANOSECONDS
from tailrace.traces.readers.tables.statuses import read_errors
from tailrace.traces.readers.tables.tracevae import text_size
from tailrace.traces.spans import (
    FAILED,
    FIRST_START,
    LAST_START,
    MAX_DURATION,
    NO_START,
    SPAN,
    SpanBatch,
    to_microseconds,
)

_NO_PARENT = ("", "0", "null", "none", "nan", "\\n")
# Kubernetes draws generated suffixes from these characters, so that they spell no words.
_GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"
# The pod of a Deployment or a CronJob; of a DaemonSet or a Job; and of a StatefulSet.
_POD_SUFFIX = re.compile(
    rf"-(?:(?=[a-z]*[0-9])[a-z0-9]{{6,10}}|{_GENERATED}{{6,10}})-[a-z0-9]{{5}}$|-{_GENERATED}{{5}}$|-[0-9]+$"
)


def convert_mapped(column_map: Mapping[str, str], rows: Rows) -> SpanBatch:
    services, operations = rows.text(column_map["service"]), None
    if column_map.get("operation"):
        operations = rows.text(column_map["operation"])
        if column_map.get("operation_form") == "url":
            operations = pc.replace_substring_regex(operations, r"^\w+://[^/?#]*|[?#].*$", "")
    codes, names = encode_names(services, operations)
    if column_map.get("service_form") == "pod":
        names = [(_POD_SUFFIX.sub("", pod) or pod, operation) for pod, operation in names]
    routes = None
    if column_map.get("route"):
        codes, names, routes = with_routes(codes, names, rows.text(column_map["route"], optional=True))
    form = column_map.get("ids", "hex")
    high, low = read_ids(rows, column_map["trace_id"], form, TRACE_BYTES).T
    root = [bare(column_map.get("root", "")).lower(), *_NO_PARENT]
    if form == "text" and "root" in column_map:
        root = [root[0], ""]  # Any other word may be a span's id.
    start, duration = _times(rows, column_map)
    status = column_map.get("status")
    spans = records(
        SPAN,
        len(rows),
        position=rows.lines(),
        trace_high=high,
        trace_low=low,
        span_id=read_ids(rows, column_map["span_id"], form, SPAN_BYTES)[:, 0],
        parent_id=read_ids(rows, column_map["parent_id"], form, SPAN_BYTES, root)[:, 0],
        start=start,
        duration=duration,
        name=codes,
        flags=FAILED * read_errors(rows, status, column_map.get("errors")) if status else 0,
    )
    if column_map.get("kind"):
        spans["flags"] |= kind_flags(rows.text(column_map["kind"], optional=True))
    # The children of such a span would pass for roots.
    is_root_mark = (
        _is_among(rows.text(column_map["span_id"]), root) if form == "text" else spans["span_id"] == 0
    )
    cause = "is also the parent that marks a root. In column_map, set ids to text, and root to the real mark"
    rows.refuse(is_root_mark, column_map["span_id"], cause)
    return SpanBatch(spans, names, text_size(rows), routes)


def read_ids(rows: Rows, column: str, form: str, size: int, zero: Collection[str] = ()) -> Array:
    """A row of int64 for each id. The words in `zero`, which are lower-case, mean no id."""
    stored = rows.columns[column]
    is_bytes = stored.type in (pa.binary(), pa.large_binary(), pa.binary(size))
    if form == "hex" and is_bytes and (raw := raw_id_column(stored, size)) is not None:
        rows.refuse(~raw.any(axis=1) & (not zero), column, "has no value")
        return raw
    texts = rows.text(column, optional=bool(zero))
    if form == "decimal":
        return _decimal_ids(rows, column, texts, size, zero)
    if form == "text":
        lengths = to_numpy(pc.binary_length(texts))
        rows.refuse((lengths == 0) & (not zero), column, "has no value")
        rows.refuse(lengths > MAX_TEXT_BYTES, column, f"is longer than {MAX_TEXT_BYTES} bytes")
        ids = hash_id_column(pc.utf8_slice_codeunits(texts, 0, MAX_TEXT_BYTES), size)
    else:
        try:
            ids = parse_id_column(texts, size, zero)
        except BadId as fault:
            cause = f"{fault.cause}. In column_map, set ids to decimal or text"
            cause += ", or root to the parent that a root has" * bool(zero)
            rows.refuse(np.arange(len(rows)) == fault.index, column, cause)
            return np.ones((len(rows), size // 8), np.int64)
        zero = [word for word in zero if re.fullmatch("0*[1-9a-f][0-9a-f]*", word)]  # The rest are 0 already.
    if zero:
        ids[_is_among(texts, zero)] = 0
    return ids


def _decimal_ids(rows: Rows, column: str, texts: pa.Array, size: int, zero: Collection[str]) -> Array:
    ids = np.zeros((len(rows), size // 8), np.int64)
    is_id = ~_is_among(texts, zero) if zero else np.ones(len(rows), bool)
    if size == TRACE_BYTES:
        for row in np.flatnonzero(to_numpy(pc.binary_length(texts)) >= 20).tolist():
            text = texts[row].as_py()
            if re.fullmatch("[0-9]{20,39}", text) and 2**64 <= int(text) < 2**128:
                ids[row], is_id[row] = np.frombuffer(int(text).to_bytes(16), ">i8"), False
    if is_id.any():
        ids[is_id, -1] = to_numpy(rows.filter(is_id).ids(column))
    return ids


def _is_among(texts: pa.Array, words: Collection[str]) -> Array:
    pattern = rf"^\s*({'|'.join(map(re.escape, words))})\s*$"
    return to_numpy(pc.match_substring_regex(texts, pattern, ignore_case=True).cast(pa.int8())) != 0


def _times(rows: Rows, column_map: Mapping[str, str]) -> tuple[Array, Array]:
    """Each start in microseconds, or NO_START, and each duration in milliseconds, or NaN."""
    unit = column_map.get("time_unit", "date")
    start, nanoseconds = _moments(rows, column_map["start"], unit)
    if column := column_map.get("duration"):
        values = rows.floats(column, optional=True)
        duration = np.where(_is_null(values), np.nan, to_numpy(values))
        per_unit = NANOSECONDS[column_map["duration_unit"]]
        # One division or multiplication by a whole number, so that 1500 us is exactly 1.5 ms.
        duration = duration * (per_unit // 10**6) if per_unit >= 10**6 else duration / (10**6 // per_unit)
        rows.refuse(np.abs(duration) > MAX_DURATION, column, "is too large for a duration")
    else:
        end, end_nanoseconds = _moments(rows, column_map["end"], unit)
        duration = ((end - start) * 1000.0 + (end_nanoseconds - nanoseconds)) / 10**6
        duration[(start == NO_START) | (end == NO_START)] = np.nan
    return start, duration


def _moments(rows: Rows, column: str, unit: str) -> tuple[Array, Array]:
    """Microseconds since 1970, or NO_START, and the nanoseconds that rounding took away."""
    values, unit = _read_moments(rows, column, unit)
    numbers, per_unit, is_null = to_numpy(values), NANOSECONDS[unit], _is_null(values)
    rough = numbers * (per_unit / 1000)
    outside = (rough < FIRST_START) | (rough >= LAST_START)
    rows.refuse(outside, column, "is not in the years 1 to 9999. Check time_unit in column_map")
    numbers, rest = np.where(outside, 0, numbers), np.zeros(len(rows), np.int64)
    if numbers.dtype.kind == "f":
        microseconds = np.rint(numbers * (per_unit / 1000)).astype(np.int64)
    elif unit == "ns":
        microseconds = to_microseconds(numbers)
        rest = numbers - microseconds * 1000
    else:
        microseconds = numbers * (per_unit // 1000)
    return np.where(is_null, NO_START, microseconds), rest


def _read_moments(rows: Rows, column: str, unit: str) -> tuple[pa.Array, str]:
    """The column as numbers since 1970, and their unit."""
    stored = rows.columns[column]
    if unit != "date" and not pa.types.is_timestamp(stored.type):
        whole = _cast(stored, pa.int64())
        if whole is None and unit == "ns" and not pa.types.is_floating(stored.type):
            whole = rows.integers(column, optional=True)  # A float cannot hold 19 digits.
        return rows.floats(column, optional=True) if whole is None else whole, unit
    if not pa.types.is_timestamp(stored.type):
        texts = rows.text(column, optional=True)
        if re.fullmatch(r"[-+]?[0-9][0-9.,eE+]*", bare(texts[0].as_py())):
            cause = "the times are numbers. In column_map, set time_unit to s, ms, us or ns."
            raise InputError(rows.source.path, cause, f"column {column}")
        has_seconds = pc.min(pc.binary_length(texts)).as_py() >= len("2026-01-31 13:45:00")
        stored = texts if has_seconds else None
    times = None if stored is None else _cast(stored, pa.timestamp("ns"), pa.timestamp("ns", "UTC"))
    if times is None:
        return rows.times(column, optional=True).view(pa.int64()), "us"
    return times.view(pa.int64()), "ns"


def _cast(column: pa.Array, *kinds: pa.DataType) -> pa.Array | None:
    """The column as the first of `kinds` that fits every cell."""
    for kind in kinds:
        try:
            column[:64].cast(kind)  # Arrow formats an error for every bad cell, so a few are tried first.
            return column.cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
    return None


def _is_null(column: pa.Array) -> Array:
    return to_numpy(column.is_null().cast(pa.int8())) != 0
