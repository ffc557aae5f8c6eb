"""Graphs as a store's rows, made ahead of the store so that its one writer need not see a span."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import NONE, Array, join_records, offsets_of, records, windows
from tailrace.sdk.arrow import to_arrow
from tailrace.traces.graphs.forest import GRAPH, Forest
from tailrace.traces.graphs.pickling import pickle_graphs

#: `start`, `duration` and `operation` are the root's.
PACKED_GRAPH = np.dtype(
    [*GRAPH.descr, ("start", "i8"), ("duration", "f8"), ("operation", "i8"), ("errors", "i8"), ("size", "i8")]
)
PACKED_NODE = np.dtype(
    [(name, "i4") for name in ("caller", "service", "operation", "span_count", "timed", "errors")]
    + [("avg_latency", "f8"), ("max_latency", "f8")]
)
FAILED_SPAN = np.dtype([("node_id", "i4"), ("operation", "i4"), ("span_id", "i8")])
#: The field of a graph that says how many items it has in each section.
SECTION_SIZES = {"nodes": "node_count", "errors": "errors", "values": "size"}

_BATCH_SPANS = 1 << 15
_SPANS_PER_GRAPH = 6


@dataclass(frozen=True)
class PackedGraphs:
    """Nodes and failed spans lie graph by graph. A node's `caller` is its parent's operation, or NONE."""

    graphs: Array
    nodes: Array
    errors: Array
    values: Array  #: The bytes of each graph's compressed pickle.

    @classmethod
    def join(cls, parts: Sequence[PackedGraphs]) -> PackedGraphs:
        return cls(*(join_records([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def take(self, indexes: Array) -> PackedGraphs:
        def select(items: Array, at: Array) -> Array:
            buffers = [None, pa.py_buffer(at * items.itemsize), pa.py_buffer(items.view(np.uint8))]
            taken = pa.Array.from_buffers(pa.large_binary(), len(self.graphs), buffers).take(
                to_arrow(indexes)
            )
            return np.frombuffer(taken.buffers()[2], items.dtype, np.diff(at)[indexes].sum())

        return PackedGraphs(self.graphs.take(indexes), *self._owned(select))

    def between(self, start: int, stop: int) -> PackedGraphs:
        return PackedGraphs(
            self.graphs[start:stop], *self._owned(lambda items, at: items[at[start] : at[stop]])
        )

    def _owned(self, select: Callable[[Array, Array], Array]) -> list[Array]:
        """`select` gets each section's items, with where each graph's begin."""
        return [
            select(vars(self)[name], offsets_of(self.graphs[size])) for name, size in SECTION_SIZES.items()
        ]


def span_equivalents(graphs: Array) -> Array:
    """A graph's pickle and rows take as much memory as several more spans would."""
    return graphs["span_count"] + _SPANS_PER_GRAPH


def batch_bounds(graphs: Array) -> list[tuple[int, int]]:
    """Ranges of graphs that are few enough to hold as pickles or as rows."""
    return list(windows(span_equivalents(graphs), _BATCH_SPANS))


def pack(forest: Forest, store: str) -> PackedGraphs:
    """`store` is one of STORES."""
    graphs, nodes, spans = forest.graphs, forest.nodes, forest.spans
    snappy, values = pa.Codec("snappy"), []
    for bounds in batch_bounds(graphs):
        values += [snappy.compress(data, True) for data in pickle_graphs(forest.between(*bounds), store)]

    first_nodes, first_spans = forest.node_bounds(), offsets_of(nodes["span_count"])
    failed = np.flatnonzero(spans["failed"])
    failed_nodes, untimed_nodes = (
        np.searchsorted(first_spans, rows, "right") - 1
        for rows in (failed, np.flatnonzero(np.isnan(spans["duration"])))
    )
    failed_graphs = np.searchsorted(first_nodes, failed_nodes, "right") - 1
    roots, operations = spans.take(first_spans[first_nodes[:-1]]), np.ascontiguousarray(nodes["operation"])
    parents = forest.parent_rows()
    packed_graphs = records(
        PACKED_GRAPH,
        len(graphs),
        **{name: graphs[name] for name in GRAPH.names or ()},
        start=roots["start"],
        duration=roots["duration"],
        operation=operations[first_nodes[:-1]],
        errors=np.bincount(failed_graphs, minlength=len(graphs)),
        size=list(map(len, values)),
    )
    packed_nodes = records(
        PACKED_NODE,
        len(nodes),
        **{
            name: nodes[name] for name in ("service", "operation", "span_count", "avg_latency", "max_latency")
        },
        caller=np.where(parents == NONE, NONE, operations[parents]),
        timed=nodes["span_count"] - np.bincount(untimed_nodes, minlength=len(nodes)),
        errors=np.bincount(failed_nodes, minlength=len(nodes)),
    )
    errors = records(
        FAILED_SPAN,
        len(failed),
        node_id=failed_nodes - first_nodes[failed_graphs],
        operation=operations[failed_nodes],
        span_id=spans["span_id"][failed],
    )
    return PackedGraphs(packed_graphs, packed_nodes, errors, np.frombuffer(b"".join(values), np.uint8))
