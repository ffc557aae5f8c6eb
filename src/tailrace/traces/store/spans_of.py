"""A store's spans with their parents: from the file beside it, or else as well as its graphs tell."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from tailrace.sdk.arrays import NONE, Array, last_by, offsets_of, owners, records
from tailrace.sdk.arrow import number_pairs
from tailrace.sdk.storage.locations import Location
from tailrace.traces.graphs.forest import Forest
from tailrace.traces.layout import ALL_SPANS
from tailrace.traces.spans import FAILED, SPAN, SpanBatch
from tailrace.traces.store.database import Database
from tailrace.traces.store.forests import read_forests
from tailrace.traces.store.names import StoredNames
from tailrace.traces.store.span_files import has_all_spans, read_span_file


def _keeps_errors(store_file: Location) -> bool:
    with closing(Database(store_file)) as database:
        return database.has_errors


def knows_errors(store_file: Location) -> bool:
    """A store that was merged from one of format 1 has the table of errors, but not all of them."""
    spans = store_file.parent / ALL_SPANS
    return _keeps_errors(store_file) and (not spans.is_file() or has_all_spans(spans))


def knows_all_spans(store_file: Location) -> bool:
    """Stores of TraceVAE's and of format 1 do not. A file beside such a store is left from another one."""
    return _keeps_errors(store_file) and has_all_spans(store_file.parent / ALL_SPANS)


def read_spans(store_file: Location, *, only_graphs: bool) -> Iterator[SpanBatch]:
    """Batches of whole traces, or with `only_graphs`, of whole graphs."""
    if not only_graphs:
        yield from read_span_file(store_file.parent / ALL_SPANS)
        return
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
