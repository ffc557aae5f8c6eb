"""Span tables, as CSV or parquet, in TraceVAE's columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array, last_by, records
from tailrace.sdk.arrow import number_pairs, to_numpy
from tailrace.sdk.storage import Location
from tailrace.sdk.tables import Problems, Rows, TableFile, open_table
from tailrace.sdk.threads import map_ordered, prefetched
from tailrace.traces.layout import DROP, LATENCY, NORMAL
from tailrace.traces.spans import (
    FIRST_START,
    LAST_START,
    MAX_DURATION,
    NO_START,
    SPAN,
    Name,
    SpanBatch,
    to_microseconds,
)

ID_COLUMNS = {
    "trace_high": "traceIdHigh",
    "trace_low": "traceIdLow",
    "span_id": "spanId",
    "parent_id": "parentSpanId",
}
_COLUMNS = [
    *ID_COLUMNS.values(),
    "startTime",
    "nanosecond",
    "duration",
    "DBhash",
    "serviceName",
    "operationName",
]
# One thread parses, and cannot feed more than these.
_MAX_CONVERTERS = 3
_LABEL_COLUMNS = ["graphStructureLabel", "graphLatencyLabel"]


def read_table(
    path: Location,
    encoding: str | None,
    *,
    labels: bool | None,
    is_dropped: Callable[[Name], bool],
    threads: int,
) -> Iterator[SpanBatch]:
    """`labels` says whether the label columns are needed, ignored, or (None) read if they are there.

    Database rows, and rows whose name `is_dropped`, are set aside later and so need not be valid.
    """
    table, problems = open_table(path, _COLUMNS, encoding=encoding), Problems()
    columns = _COLUMNS + _label_columns(table, labels)
    batches = prefetched(table.batches(columns, problems=problems), threads)
    for rows, batch, is_clean in map_ordered(_try_convert, batches, min(threads - 1, _MAX_CONVERTERS)):
        if not is_clean:
            dropped = np.array([is_dropped(name) for name in batch.names])[batch.spans["name"]]
            if len(kept := rows.filter(~dropped & ~batch.spans["is_database"])):
                _convert(kept)
        if not problems.total:
            yield batch
    problems.raise_if_any()


def _label_columns(table: TableFile, labels: bool | None) -> list[str]:
    table.require(_COLUMNS)
    present = any(map(table.has, _LABEL_COLUMNS))
    if labels and not present:
        cause = (
            f"a test file needs the columns {' and '.join(_LABEL_COLUMNS)}. Add them, or give a label file."
        )
        raise InputError(table.path, cause, "header")
    return _LABEL_COLUMNS if present and labels is not False else []


def _try_convert(rows: Rows) -> tuple[Rows, SpanBatch, bool]:
    faults = Problems(limit=1)
    batch = _convert(replace(rows, problems=faults))
    return rows, batch, not faults.total


def _convert(rows: Rows) -> SpanBatch:
    codes, names = _names(rows)
    duration = to_numpy(rows.floats("duration"))
    rows.refuse(np.abs(duration) > MAX_DURATION, "duration", "is too large for a duration")
    spans = records(
        SPAN,
        len(rows),
        position=rows.lines(),
        start=_starts(rows),
        duration=duration,
        name=codes,
        label=_labels(rows) if _LABEL_COLUMNS[0] in rows.columns else NORMAL,
        is_database=to_numpy(rows.ids("DBhash")) != 0,
        **{field: to_numpy(rows.ids(column)) for field, column in ID_COLUMNS.items()},
    )
    # Arrow keeps four bytes for each cell where the text has one separator.
    return SpanBatch(spans, names, sum(column.nbytes - 3 * len(rows) for column in rows.columns.values()))


def _names(rows: Rows) -> tuple[Array, list[Name]]:
    columns = [rows.text(column).dictionary_encode() for column in ("serviceName", "operationName")]
    indexes = [to_numpy(column.indices) for column in columns]
    codes, count = number_pairs(*indexes)
    examples = last_by(codes, count)
    services, operations = (column.dictionary.to_pylist() for column in columns)
    pairs = zip(*(index[examples].tolist() for index in indexes), strict=True)
    return codes, [(services[service], operations[operation]) for service, operation in pairs]


def _starts(rows: Rows) -> Array:
    seconds = to_numpy(rows.times("startTime").view(pa.int64()), fill=NO_START)
    starts = seconds + to_microseconds(to_numpy(rows.integers("nanosecond")))
    outside = (starts < FIRST_START) | (starts > LAST_START)
    rows.refuse(outside & (seconds != NO_START), "startTime", "is not in the years 1 to 9999")
    return np.where(outside, NO_START, starts)


def _labels(rows: Rows) -> Array:
    structure, latency = (to_numpy(rows.integers(column)) != 0 for column in _LABEL_COLUMNS)
    return np.select([structure, latency], [DROP, LATENCY], NORMAL)
