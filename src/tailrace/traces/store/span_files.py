"""`all_spans.parquet`, beside each store: every span of its traces, also those that no graph holds."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array, owners, records
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.files import open_parquet
from tailrace.traces.layout import LABELS, STORES
from tailrace.traces.spans import DATABASE_ROW, FAILED, KINDS, NO_START, REASONS, SPAN, SpanBatch, trace_runs
from tailrace.traces.store import parquet

VERSION = 2
_PARTIAL_KEY, _MADE_WITH_KEY = b"tailrace_only_graphs", b"tailrace_made_with"
_IDS = {
    "trace_high": "trace_id_high",
    "trace_low": "trace_id_low",
    "span_id": "span_id",
    "parent_id": "parent_id",
}
_TEXT = pa.dictionary(pa.int32(), pa.string())
_FIRST_COLUMNS = (
    dict.fromkeys(_IDS.values(), pa.int64())
    | {"service": _TEXT, "operation": _TEXT, "start": pa.timestamp("us"), "latency": pa.float64()}
    | {"error": pa.bool_()}
)
SCHEMA = pa.schema(
    {"trace_id": _TEXT, **_FIRST_COLUMNS}
    | dict.fromkeys(("kind", "label", "store", "set_aside"), _TEXT)
    | {"position": pa.int64()}
)
_SCHEMAS = {1: pa.schema(_FIRST_COLUMNS), VERSION: SCHEMA}
_KIND_OF_FLAGS = np.array(
    [next((n for n, kind in enumerate(KINDS.values()) if flags & kind), len(KINDS)) for flags in range(256)]
)


@dataclass(frozen=True)
class Header:
    made_with: Json  #: The RECORDED options, `ids_given` and `tracevae_table`.
    only_graphs: bool = False  #: Some spans are not known, as in a merge of TraceVAE's stores.
    version: int = VERSION


def write_span_file(
    path: Location,
    batches: Iterable[Array],
    names: parquet.NameColumns,
    header: Header,
    stores: Sequence[str],
) -> None:
    """`batches` are BUILT_SPAN records, trace by trace. `stores` are what the dataset calls STORES."""
    metadata = {parquet.VERSION_KEY: str(VERSION), _MADE_WITH_KEY: json.dumps(header.made_with)}
    schema = SCHEMA.with_metadata(metadata | ({_PARTIAL_KEY: "1"} if header.only_graphs else {}))
    options: dict[str, Any] = {
        "use_dictionary": [field.name for field in schema if field.type == _TEXT],
        # Random ids do not compress.
        "compression": {name: "none" if name == "span_id" else "snappy" for name in schema.names},
        "write_statistics": False,
    }
    with parquet.parquet_writer(path, schema, **options) as write:
        for spans in parquet.row_groups(batches):
            write(span_table(spans, names, stores))


def span_table(spans: Array, names: parquet.NameColumns, stores: Sequence[str] = STORES) -> pa.Table:
    firsts, sizes = trace_runs(spans)
    traces = to_arrow(owners(sizes).astype(np.int32))
    columns = [
        pa.DictionaryArray.from_arrays(traces, parquet.trace_ids(spans[firsts]), safe=False),
        *(to_arrow(spans[field]) for field in _IDS),
        *names.of(spans["name"]),
        parquet.timestamps(spans["start"]),
        parquet.nullable(spans["duration"]),
        pa.Array.from_buffers(pa.bool_(), len(spans), [None, parquet.bits(spans["flags"] & FAILED)]),
        parquet.words(_KIND_OF_FLAGS[spans["flags"]], list(KINDS)),
        parquet.words(spans["label"], LABELS),
        parquet.words(spans["store"], stores),
        parquet.words(spans["fate"], REASONS),
        to_arrow(spans["position"]),
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMA)


@contextmanager
def _opened(path: Location) -> Iterator[tuple[Any, Header]]:
    with open_parquet(path) as file:
        metadata = file.schema_arrow.metadata or {}
        version = int(text) if (text := metadata.get(parquet.VERSION_KEY, b"")).isdigit() else 0
        if version > VERSION:
            raise InputError(path, f"format {version} is newer than {VERSION}. Upgrade Tailrace.")
        try:
            made_with = dict(json.loads(metadata.get(_MADE_WITH_KEY, "{}")))
        except (ValueError, TypeError):
            version = 0
        if not version or not file.schema_arrow.equals(_SCHEMAS[version]):
            raise InputError(path, "Tailrace did not write this file. Convert the spans again.")
        yield file, Header(made_with, _PARTIAL_KEY in metadata, version)


def read_header(path: Location) -> Header | None:
    if not path.is_file():
        return None
    with _opened(path) as (_, header):
        return header


def read_span_file(path: Location, *, to_rebuild: bool = False) -> Iterator[SpanBatch]:
    """Batches of whole traces. Positions and database rows are known only `to_rebuild` the graphs."""
    from tailrace.traces.readers.names import encode_names

    with _opened(path) as (file, header):
        wanted = list(_FIRST_COLUMNS)
        if header.version > 1:
            wanted += ["kind", "label", *(("set_aside", "position") if to_rebuild else ())]
        rest = None
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, wanted, use_threads=False)
            table = table if rest is None else pa.concat_tables([rest, table])
            columns = dict(zip(table.column_names, (c.combine_chunks() for c in table.columns), strict=True))
            codes, names = encode_names(columns["service"], columns["operation"])
            spans, end = _as_spans(columns, codes), len(table)
            if group + 1 < file.num_row_groups:  # The last trace may go on in the next row group.
                end = int(trace_runs(spans)[0][-1])
            rest = table.slice(end)
            if end:
                yield SpanBatch(spans[:end], names, 0)


def _as_spans(columns: dict[str, pa.Array], codes: Array) -> Array:
    spans = records(
        SPAN,
        len(codes),
        **{field: to_numpy(columns[column]) for field, column in _IDS.items()},
        name=codes,
        start=_filled(columns["start"].view(pa.int64()), np.int64(NO_START)),
        duration=_filled(columns["latency"], np.float64(np.nan)),
        flags=FAILED * to_numpy(columns["error"].cast(pa.int8())),
    )
    if "kind" in columns:
        spans["flags"] |= _coded(columns["kind"], KINDS)
        spans["label"] = _coded(columns["label"], {word: code for code, word in enumerate(LABELS)})
    if "position" in columns:
        spans["position"] = to_numpy(columns["position"])
        spans["is_database"] = _coded(columns["set_aside"], {REASONS[DATABASE_ROW]: 1})
    return spans


def _filled(column: pa.Array, value: np.generic) -> Array:
    return to_numpy(pc.coalesce(column, to_arrow(np.array([value]))[0]) if column.null_count else column)


def _coded(column: pa.Array, codes: dict[str, int]) -> Array:
    """0 for null, and for any other word."""
    lookup = np.array([*(codes.get(word, 0) for word in column.dictionary.to_pylist()), 0], np.uint8)
    return lookup[_filled(column.indices, np.int32(-1))]


def find_trace(path: Location, trace_ids: Sequence[tuple[int, int]]) -> SpanBatch | None:
    """The spans of the first trace in the file that has one of these ids, each as its two halves."""
    for batch in read_span_file(path):
        halves = batch.spans["trace_high"].view(np.uint64), batch.spans["trace_low"].view(np.uint64)
        for high, low in trace_ids:
            if (is_wanted := (halves[0] == high % 2**64) & (halves[1] == low % 2**64)).any():
                return SpanBatch(batch.spans.compress(is_wanted), batch.names, 0)
    return None
