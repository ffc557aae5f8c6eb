"""Spans from Jaeger, Zipkin v2 and OTLP JSON, as one document or one a line."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec
import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import records
from tailrace.sdk.storage import Location
from tailrace.traces.readers.hex_ids import SPAN_BYTES, TRACE_BYTES, BadId, parse_ids
from tailrace.traces.readers.json_documents import Document, read_documents
from tailrace.traces.readers.json_formats import Export, Row, rows_of
from tailrace.traces.spans import NO_START, SPAN, Name, SpanBatch

_BATCH_SPANS = 1 << 14


def read_export(path: Location, encoding: str | None = None) -> Iterator[SpanBatch]:
    rows: list[Row] = []
    done = size = 0
    for more, length in _read_rows(path, encoding):
        rows += more
        size += length
        if len(rows) >= _BATCH_SPANS:
            yield _convert(path, rows, done, size)
            rows, done, size = [], done + len(rows), 0
    if rows:
        yield _convert(path, rows, done, size)


def _read_rows(path: Location, encoding: str | None) -> Iterator[tuple[list[Row], int]]:
    """Each document's rows, and its length."""
    # Not strict, because OTLP writes 64-bit numbers as strings.
    decoder = msgspec.json.Decoder(Export, strict=False)
    listed = 0
    for document in read_documents(path, encoding):
        listed = listed if document.continues else 0
        try:
            export = decoder.decode(document.text)
            yield rows_of(export), document.end - document.start
        except (msgspec.DecodeError, ValueError) as error:
            raise _explain(path, document, error, listed) from None
        listed += len(export) if isinstance(export, list) else export.listed()


def _explain(path: Location, document: Document, error: Exception, listed: int) -> InputError:
    cause = str(error)
    if isinstance(error, UnicodeDecodeError):
        cause = "not valid UTF-8. Save the file as UTF-8"
    elif "truncated" in cause:
        return InputError(
            path, "the JSON is cut short.", f"line {document.line(len(document.text.tobytes().rstrip()))}"
        )
    elif syntax := re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", cause):
        return InputError(path, f"not valid JSON: {syntax[1]}.", f"line {document.line(int(syntax[2]))}")
    elif value := re.fullmatch(r"(.*) - at `(.*)`", cause):
        # The first index counts from where this piece of the document began.
        where = re.sub(r"\[(\d+)\]", lambda index: f"[{int(index[1]) + listed}]", value[2], count=1)
        cause = f"{value[1][0].lower()}{value[1][1:]} at {where}"
    return InputError(path, f"{cause}.", f"from line {document.line()}")


def _convert(path: Location, rows: list[Row], done: int, size: int) -> SpanBatch:
    traces, ids, parents, starts, durations, services, operations, shared = zip(*rows, strict=True)
    try:
        high, low = parse_ids(traces, TRACE_BYTES).T
        (span_id,), (parent_id,) = (
            parse_ids(ids, SPAN_BYTES).T,
            parse_ids(parents, SPAN_BYTES, optional=True).T,
        )
    except BadId as fault:
        raise InputError(path, str(fault), f"span {done + fault.index + 1}") from None
    codes: dict[Name, int] = {}
    start = np.array([NO_START if start is None else start for start in starts])
    duration = np.array(durations, float)  # None becomes NaN.
    spans = records(
        SPAN,
        len(rows),
        position=done + 1 + np.arange(len(rows)),
        trace_high=high,
        trace_low=low,
        span_id=span_id,
        parent_id=parent_id,
        start=start,
        duration=np.nan_to_num(duration),
        name=[codes.setdefault(name, len(codes)) for name in zip(services, operations, strict=True)],
        is_shared=shared,
    )
    return SpanBatch(spans, list(codes), size, int(np.sum((start == NO_START) | np.isnan(duration))))
