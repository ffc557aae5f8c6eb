"""A store's spans with their parents, from any format: from the file beside it, or else from its graphs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from tailrace.sdk.arrays import NONE, Array, last_by, offsets_of, owners, records
from tailrace.sdk.arrow import number_pairs
from tailrace.sdk.storage.locations import Location
from tailrace.traces.graphs.forest import Forest
from tailrace.traces.layout import ALL_SPANS, TEST_STORES
from tailrace.traces.spans import FAILED, SPAN, SpanBatch, trace_hash
from tailrace.traces.store.database import Database
from tailrace.traces.store.forests import read_forests
from tailrace.traces.store.names import StoredNames
from tailrace.traces.store.span_files import Header, read_header, read_span_file


def header_of(store_file: Location) -> Header:
    """Stores of TraceVAE's and of format 1 have only graphs. A file beside one is left from another store."""
    with closing(Database(store_file)) as database:
        header = read_header(store_file.parent / ALL_SPANS) if database.has_errors else None
    header = header or Header({}, only_graphs=True, version=0)
    return header if header.made_with else replace(header, made_with={"operation_names": "literal"})


def knows_errors(store_file: Location) -> bool:
    """A store that was merged from one of format 1 has the table of errors, but not all of them."""
    header = header_of(store_file)
    with closing(Database(store_file)) as database:
        return database.has_errors and not (header.version and header.only_graphs)


def read_spans(store_file: Location, *, only_graphs: bool) -> Iterator[SpanBatch]:
    """Batches of whole traces, or with `only_graphs`, of whole graphs."""
    name = store_file.parent.name
    for batch in _read_graphs(store_file) if only_graphs else read_span_file(store_file.parent / ALL_SPANS):
        if name in TEST_STORES[1:]:  # Older formats record a label only by the store that a trace is in.
            batch.spans["label"] = TEST_STORES.index(name)
        yield batch


def read_to_rebuild(store_files: Sequence[Location]) -> Iterator[SpanBatch]:
    """All that one dataset knows of its spans, with their positions, labels and database rows."""
    position = 0
    for file in store_files:
        if header_of(file).version > 1:
            yield from read_span_file(file.parent / ALL_SPANS, to_rebuild=True)
            continue
        for batch, _ in read_older_spans(file):
            batch.spans["position"] = position + np.arange(len(batch.spans))
            position += len(batch.spans)
            yield batch


def read_older_spans(store_file: Location) -> Iterator[tuple[SpanBatch, Array]]:
    """For formats that do not record what became of a span: each batch, and which spans are stored."""
    if header_of(store_file).only_graphs:
        for batch in read_spans(store_file, only_graphs=True):
            yield batch, np.ones(len(batch.spans), bool)
        return
    keys = (trace_hash(batch.spans) ^ batch.spans["span_id"] for batch in _read_graphs(store_file))
    stored = np.sort(np.concatenate([np.array([np.iinfo(np.int64).max]), *keys]))
    for batch in read_spans(store_file, only_graphs=False):
        own, parents = (trace_hash(batch.spans) ^ batch.spans[field] for field in ("span_id", "parent_id"))
        is_stored, is_below = (stored[np.searchsorted(stored, wanted)] == wanted for wanted in (own, parents))
        # A graph has all its spans' children, except those that are never part of one.
        batch.spans["is_database"] = is_below & ~is_stored
        yield batch, is_stored


def _read_graphs(store_file: Location) -> Iterator[SpanBatch]:
    with closing(Database(store_file)) as database:
        names = StoredNames(database)
        for forest in read_forests(database):
            yield _from_graphs(forest, names)


def _from_graphs(forest: Forest, names: StoredNames) -> SpanBatch:
    nodes, graph = forest.nodes, owners(forest.graphs["span_count"])
    codes, count = number_pairs(nodes["service"], nodes["operation"])
    examples = nodes[last_by(codes, count)][["service", "operation"]].tolist()
    parents = _likely_parents(forest)
    spans = records(
        SPAN,
        len(graph),
        trace_high=forest.graphs["trace_high"][graph],
        trace_low=forest.graphs["trace_low"][graph],
        parent_id=np.where(
            parents == NONE, forest.graphs["parent_id"][graph], forest.spans["span_id"][parents]
        ),
        name=np.repeat(codes, nodes["span_count"]),
        flags=FAILED * forest.spans["failed"],
        **{field: forest.spans[field] for field in ("span_id", "start", "duration")},
    )
    return SpanBatch(spans, [names.of(*ids) for ids in examples], 0)


def _likely_parents(forest: Forest) -> Array:
    """A graph keeps only a span's parent node. This takes that node's last span to start before it."""
    node = owners(forest.nodes["span_count"])
    above = forest.parent_rows()[node]
    start = np.unique(forest.spans["start"], return_inverse=True)[1]
    keys = node << 32 | start
    order = np.argsort(keys, kind="stable")
    latest = np.searchsorted(keys[order], above << 32 | start, "right") - 1
    first = offsets_of(forest.nodes["span_count"])[above]
    return np.where(above == NONE, NONE, order[np.clip(np.maximum(latest, first), 0, len(order) - 1)])
