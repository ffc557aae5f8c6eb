"""Many trace graphs as three record arrays, and the merging of span trees into them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tailrace.sdk.arrays import NONE, Array, join_records, offsets_of, owners, ranges, records, runs

GRAPH = np.dtype(
    [
        ("position", "i8"),  # Graphs are stored in this order. Those of one trace share a position.
        ("trace_high", "i8"),
        ("trace_low", "i8"),
        ("parent_id", "i8"),
        ("node_count", "i4"),
        ("depth", "i4"),
        ("span_count", "i8"),
    ]
)
NODE = np.dtype(
    [
        ("parent", "i4"),  # A node id in the same graph, or NONE.
        ("service", "i4"),
        ("operation", "i4"),
        ("span_count", "i4"),
        ("avg_latency", "f8"),
        ("max_latency", "f8"),
        ("min_latency", "f8"),
    ]
)
NODE_SPAN = np.dtype([("span_id", "i8"), ("start", "i8"), ("duration", "f8"), ("failed", "?")])

_FEW_SPANS = 64
# Each level takes a round of array operations, however few spans it has.
_MANY_LEVELS = 1000


@dataclass(frozen=True)
class Forest:
    """Nodes lie graph by graph, breadth first; spans lie node by node."""

    graphs: Array
    nodes: Array
    spans: Array

    def node_bounds(self) -> Array:
        return offsets_of(self.graphs["node_count"])

    def span_bounds(self) -> Array:
        """Where each graph's spans start, and where the last one's end."""
        return offsets_of(self.graphs["span_count"])

    def node_ids(self) -> Array:
        counts = self.graphs["node_count"]
        return ranges(np.zeros_like(counts), counts)

    def parent_rows(self) -> Array:
        """The index of each node's parent among all the nodes, or NONE."""
        firsts = np.repeat(self.node_bounds()[:-1], self.graphs["node_count"])
        return np.where(self.nodes["parent"] == NONE, NONE, firsts + self.nodes["parent"])

    def node_errors(self) -> Array:
        """How many of each node's spans failed."""
        failed = np.flatnonzero(self.spans["failed"])
        nodes = np.searchsorted(offsets_of(self.nodes["span_count"]), failed, "right") - 1
        return np.bincount(nodes, minlength=len(self.nodes))

    def between(self, start: int, stop: int) -> Forest:
        nodes, spans = (slice(*bounds[[start, stop]]) for bounds in (self.node_bounds(), self.span_bounds()))
        return Forest(self.graphs[start:stop], self.nodes[nodes], self.spans[spans])

    @classmethod
    def join(cls, forests: Sequence[Forest]) -> Forest:
        return cls(*(join_records([vars(forest)[name] for forest in forests]) for name in vars(forests[0])))


@dataclass(frozen=True)
class SpanTrees:
    """Distinct spans in the order of their first rows. `parents` are indexes into them, or NONE."""

    spans: Array
    parents: Array
    services: Array
    operations: Array


def merge_trees(trees: SpanTrees, roots: Array, graphs: Array, max_nodes: int) -> tuple[Array, Array]:
    """Fuse siblings of one operation, a level of all trees at a time.

    Sets the sizes in `graphs`, but gives up on a very deep graph once it is past `max_nodes`. Returns
    the nodes, without their latencies, and the index of each of their spans, both in a Forest's order.
    """
    children, first_child = _children(trees)
    node_count = np.ones(len(roots), np.int64)
    members, graph, sizes = roots, np.arange(len(roots)), np.ones(len(roots), np.int64)
    node_id, parent = np.zeros(len(roots), np.int64), np.full(len(roots), NONE)
    levels = [(graph, parent, sizes, members)]
    while len(members):
        graphs["depth"][graph] = len(levels) - 1
        fanout = first_child[members + 1] - first_child[members]
        if len(levels) > _MANY_LEVELS:
            fanout[np.repeat(node_count[graph] > max_nodes, sizes)] = 0
        above, members = np.repeat(owners(sizes), fanout), children[ranges(first_child[members], fanout)]
        keys = above << 32 | trees.operations[members]
        order = np.argsort(keys, kind="stable")
        starts, sizes = runs(keys[order])
        above, members = above[starts], members[order]
        graph, parent = graph[above], node_id[above]
        firsts, added = runs(graph)
        node_id = ranges(node_count[graph[firsts]], added)
        node_count[graph[firsts]] += added
        levels.append((graph, parent, sizes, members))
    graphs["node_count"] = node_count
    graph, parent, sizes, members = map(np.concatenate, zip(*levels, strict=True))
    graphs["span_count"] = np.bincount(graph, sizes, len(roots))
    order = np.argsort(graph, kind="stable")
    starts = offsets_of(sizes)[order]
    nodes = records(
        NODE,
        len(order),
        parent=parent[order],
        service=trees.services[members[starts]],
        operation=trees.operations[members[starts]],
        span_count=sizes[order],
    )
    return nodes, members[ranges(starts, sizes[order])]


def _children(trees: SpanTrees) -> tuple[Array, Array]:
    """Spans by parent, service and start, and where each span's children begin among them."""
    order = np.lexsort((trees.spans["start"], trees.parents << 32 | trees.services))
    return order, offsets_of(np.bincount(trees.parents + 1, minlength=len(order) + 1))[1:]


def add_latencies(nodes: Array, durations: Array) -> None:
    """Untimed spans are left out. A node that has no others gets NaN."""
    counts, is_timed = nodes["span_count"], ~np.isnan(durations)
    starts = offsets_of(counts)[:-1]
    nodes["max_latency"] = np.fmax.reduceat(durations, starts)
    nodes["min_latency"] = np.fmin.reduceat(durations, starts)
    if not is_timed.all():
        counts = np.add.reduceat(is_timed.astype(np.int64), starts)
        starts, durations = (
            np.where(counts, offsets_of(counts)[:-1], -1),
            np.append(durations[is_timed], np.nan),
        )
    nodes["avg_latency"] = _running_means(durations, starts, counts)


def _running_means(durations: Array, starts: Array, counts: Array) -> Array:
    """TraceVAE's arithmetic step for step: any other formula differs in the last bits."""
    means, growing = durations[starts], np.arange(len(starts))
    for k in range(2, _FEW_SPANS + 1):
        growing = growing[counts[growing] >= k]
        means[growing] += (durations[starts[growing] + k - 1] - means[growing]) * (1 / k)
    for node in growing.tolist():  # Too few are this long for whole-array steps to pay.
        mean, rest = float(means[node]), durations[starts[node] + _FEW_SPANS : starts[node] + counts[node]]
        for k, duration in enumerate(rest.tolist(), _FEW_SPANS + 1):
            mean += (duration - mean) * (1 / k)
        means[node] = mean
    return means
