"""`all_spans.parquet`, beside each store: every span of its traces, also those that no graph holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError, atomic_write
from tailrace.sdk.arrays import Array, join_records, offsets_of, records
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.sdk.storage.atomic import syncing_meanwhile
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.files import open_parquet
from tailrace.traces.spans import FAILED, SPAN, Name, SpanBatch

VERSION = 1
_VERSION_KEY, _PARTIAL_KEY = b"tailrace_format_version", b"tailrace_only_graphs"
_ROW_GROUP = 1 << 16
_IDS = {
    "trace_high": "trace_id_high",
    "trace_low": "trace_id_low",
    "span_id": "span_id",
    "parent_id": "parent_id",
}
_TEXT = pa.dictionary(pa.int32(), pa.string())
_SCHEMA = pa.schema(
    dict.fromkeys(_IDS.values(), pa.int64())
    | {"service": _TEXT, "operation": _TEXT, "start": pa.timestamp("us"), "latency": pa.float64()}
    | {"error": pa.bool_()}
)


def write_span_file(path: Location, batches: Iterable[SpanBatch], *, only_graphs: bool = False) -> None:
    """Each trace's spans must be consecutive. `only_graphs` records that some spans are not known."""
    import pyarrow.parquet as pq

    schema = _SCHEMA.with_metadata(
        {_VERSION_KEY: str(VERSION)} | ({_PARTIAL_KEY: "1"} if only_graphs else {})
    )
    options: dict[str, Any] = {
        "use_dictionary": ["service", "operation"],
        # Random ids do not compress.
        "compression": {name: "none" if name == "span_id" else "snappy" for name in schema.names},
        "write_statistics": False,
        "write_page_checksum": True,
    }
    with (
        atomic_write(path, durable=False) as file,
        syncing_meanwhile(file),
        pq.ParquetWriter(file, schema, **options) as writer,
    ):
        names, columns = None, list[_NameColumn]()
        for batch in _even_batches(batches):
            if batch.names is not names:
                names, columns = batch.names, [_NameColumn(batch.names, part) for part in (0, 1)]
            writer.write_batch(_as_columns(batch.spans, columns))


def _even_batches(batches: Iterable[SpanBatch]) -> Iterator[SpanBatch]:
    """Row groups must not depend on shards or memory, so that the file's bytes do not."""
    rest, names = np.zeros(0, SPAN), list[Name]()
    for batch in batches:
        if len(rest) and batch.names is not names:
            yield SpanBatch(rest, names, 0)
            rest = rest[:0]
        spans, names = batch.spans, batch.names
        if len(rest):
            lacking = _ROW_GROUP - len(rest)
            rest, spans = join_records([rest, spans[:lacking]]), spans[lacking:]
            if len(rest) < _ROW_GROUP:
                continue
            yield SpanBatch(rest, names, 0)
        whole = len(spans) - len(spans) % _ROW_GROUP
        yield from (SpanBatch(spans[at : at + _ROW_GROUP], names, 0) for at in range(0, whole, _ROW_GROUP))
        rest = spans[whole:]
    if len(rest):
        yield SpanBatch(rest, names, 0)


class _NameColumn:
    """The services (`part` 0) or the operations (1) of a list of names."""

    def __init__(self, names: Sequence[Name], part: int) -> None:
        codes: dict[bytes, int] = {}
        self._codes = np.array(
            [codes.setdefault(name[part].encode(), len(codes)) for name in names], np.int32
        )
        bounds = offsets_of(np.array(list(map(len, codes)))).astype(np.int32)
        # From buffers, because pyarrow imports pandas to convert Python's values.
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(b"".join(codes))]
        self._texts = pa.Array.from_buffers(pa.string(), len(codes), buffers)

    def of(self, name_codes: Array) -> pa.Array:
        used = to_arrow(self._codes[name_codes]).dictionary_encode()
        return pa.DictionaryArray.from_arrays(used.indices, self._texts.take(used.dictionary), safe=False)


def _as_columns(spans: Array, names: Sequence[_NameColumn]) -> pa.RecordBatch:
    durations = np.ascontiguousarray(spans["duration"])
    is_timed = _bits(~np.isnan(durations))
    columns = [
        *(to_arrow(spans[field]) for field in _IDS),
        *(column.of(spans["name"]) for column in names),
        to_arrow(spans["start"]).view(pa.timestamp("us")),
        pa.Array.from_buffers(pa.float64(), len(spans), [is_timed, pa.py_buffer(durations)]),
        pa.Array.from_buffers(pa.bool_(), len(spans), [None, _bits(spans["flags"] & FAILED)]),
    ]
    return pa.RecordBatch.from_arrays(columns, schema=_SCHEMA)


def _bits(mask: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


@contextmanager
def _opened(path: Location) -> Iterator[Any]:
    with open_parquet(path) as file:
        version = (file.schema_arrow.metadata or {}).get(_VERSION_KEY, b"")
        if version.isdigit() and int(version) > VERSION:
            raise InputError(path, f"format {int(version)} is newer than {VERSION}. Upgrade Tailrace.")
        if not version.isdigit() or not file.schema_arrow.equals(_SCHEMA):
            raise InputError(path, "Tailrace did not write this file. Convert the spans again.")
        yield file


def has_all_spans(path: Location) -> bool:
    if not path.is_file():
        return False
    with _opened(path) as file:
        return _PARTIAL_KEY not in file.schema_arrow.metadata


def read_span_file(path: Location) -> Iterator[SpanBatch]:
    """Batches of whole traces."""
    from tailrace.traces.readers.names import encode_names

    with _opened(path) as file:
        rest = None
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            table = table if rest is None else pa.concat_tables([rest, table])
            columns = dict(zip(table.column_names, (c.combine_chunks() for c in table.columns), strict=True))
            codes, names = encode_names(columns["service"], columns["operation"])
            latency = columns["latency"]
            spans = records(
                SPAN,
                len(table),
                **{field: to_numpy(columns[column]) for field, column in _IDS.items()},
                name=codes,
                start=to_numpy(columns["start"].view(pa.int64())),
                duration=to_numpy(latency.fill_null(np.nan) if latency.null_count else latency),
                flags=FAILED * to_numpy(columns["error"].cast(pa.int8())),
            )
            end = len(spans)
            if group + 1 < file.num_row_groups:  # The last trace may go on in the next row group.
                others = (spans["trace_low"] != spans["trace_low"][-1]) | (
                    spans["trace_high"] != spans["trace_high"][-1]
                )
                end = int(np.flatnonzero(others)[-1]) + 1 if others.any() else 0
            rest = table.slice(end)
            if end:
                yield SpanBatch(spans[:end], names, 0)


def find_trace(path: Location, trace_ids: Sequence[tuple[int, int]]) -> SpanBatch | None:
    """The spans of the first trace in the file that has one of these ids, each as its two halves."""
    for batch in read_span_file(path):
        halves = batch.spans["trace_high"].view(np.uint64), batch.spans["trace_low"].view(np.uint64)
        for high, low in trace_ids:
            if (is_wanted := (halves[0] == high % 2**64) & (halves[1] == low % 2**64)).any():
                return SpanBatch(batch.spans.compress(is_wanted), batch.names, 0)
    return None
