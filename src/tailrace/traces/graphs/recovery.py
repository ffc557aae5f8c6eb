"""Stored graphs as a Forest again."""

from __future__ import annotations

from datetime import datetime, timedelta

import numpy as np

from tailrace.sdk.arrays import NONE
from tailrace.traces.graphs.forest import GRAPH, NODE, NODE_SPAN, Forest
from tailrace.traces.graphs.model import TraceGraph
from tailrace.traces.graphs.unpickling import BadGraph

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number


def forest_of(graph: TraceGraph) -> Forest:
    nodes, spans = [], []
    places: dict[int, tuple[int, int]] = {id(None): (NONE, -1)}  # Each node's number and depth.
    for number, (node, parent) in enumerate(graph.walk()):
        if not node.spans or not (0 <= node.service_id < 2**31 and 0 <= node.operation_id < 2**31):
            raise BadGraph("has a node with no spans, or with an id out of range")
        above, depth = places[id(parent)]
        places[id(node)] = number, depth + 1
        latencies = node.features.avg_latency, node.features.max_latency, node.features.min_latency
        nodes.append((above, node.service_id, node.operation_id, len(node.spans), *latencies))
        spans += [
            (_signed(s.span_id), (s.start_time - _EPOCH) // _MICROSECOND, s.latency, False)
            for s in node.spans
        ]
    ids = map(_signed, (*graph.trace_id, graph.parent_id))
    record = 0, *ids, len(nodes), depth + 1, len(spans)
    return Forest(np.array([record], GRAPH), np.array(nodes, NODE), np.array(spans, NODE_SPAN))
