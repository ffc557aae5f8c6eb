"""The rows of a table in TraceVAE's columns as spans."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array, records
from tailrace.sdk.arrow import to_numpy
from tailrace.sdk.tables.csv_layout import column_key
from tailrace.sdk.tables.files import Rows, TableFile
from tailrace.traces.layout import DROP, LATENCY, NORMAL
from tailrace.traces.readers.names import encode_names
from tailrace.traces.readers.tables.statuses import read_errors
from tailrace.traces.spans import (
    FAILED,
    FIRST_START,
    LAST_START,
    MAX_DURATION,
    NO_START,
    SPAN,
    TRACEVAE,
    SpanBatch,
    to_microseconds,
)

ID_COLUMNS = {
    "trace_high": "traceIdHigh",
    "trace_low": "traceIdLow",
    "span_id": "spanId",
    "parent_id": "parentSpanId",
}
COLUMNS = [
    *ID_COLUMNS.values(),
    "startTime",
    "nanosecond",
    "duration",
    "DBhash",
    "serviceName",
    "operationName",
]
_LABEL_COLUMNS = ["graphStructureLabel", "graphLatencyLabel"]
_STATUS = "status"


def columns_to_read(table: TableFile, labels: bool | None) -> list[str]:
    """`labels` says whether the label columns are needed, ignored, or (None) read if they are there."""
    has_labels = any(map(table.has, _LABEL_COLUMNS))
    if labels and not has_labels:
        cause = (
            f"a test file needs the columns {' and '.join(_LABEL_COLUMNS)}. Add them, or give a label file."
        )
        raise InputError(table.path, cause, "header")
    has_status = list(map(column_key, table.columns)).count(_STATUS) == 1
    return COLUMNS + _LABEL_COLUMNS * (has_labels and labels is not False) + [_STATUS] * has_status


def convert_tracevae(rows: Rows) -> SpanBatch:
    codes, names = encode_names(rows.text("serviceName"), rows.text("operationName"))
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
        flags=TRACEVAE | (FAILED * read_errors(rows, _STATUS, "http") if _STATUS in rows.columns else 0),
        is_database=to_numpy(rows.ids("DBhash")) != 0,
        **{field: to_numpy(rows.ids(column)) for field, column in ID_COLUMNS.items()},
    )
    return SpanBatch(spans, names, text_size(rows))


def text_size(rows: Rows) -> int:
    # Arrow keeps four bytes for each cell where the text has one separator.
    return sum(column.nbytes - 3 * len(rows) for column in rows.columns.values())


def _starts(rows: Rows) -> Array:
    seconds = to_numpy(rows.times("startTime").view(pa.int64()), fill=NO_START)
    starts = seconds + to_microseconds(to_numpy(rows.integers("nanosecond")))
    outside = (starts < FIRST_START) | (starts > LAST_START)
    rows.refuse(outside & (seconds != NO_START), "startTime", "is not in the years 1 to 9999")
    return np.where(outside, NO_START, starts)


def _labels(rows: Rows) -> Array:
    structure, latency = (to_numpy(rows.integers(column)) != 0 for column in _LABEL_COLUMNS)
    return np.select([structure, latency], [DROP, LATENCY], NORMAL)
