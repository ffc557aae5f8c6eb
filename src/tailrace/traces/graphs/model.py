"""A trace graph as Python objects, with the attributes that TraceVAE's classes have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

#: Where a store says that its classes live.
MODULE = "tracegnn.data.trace_graph"
GRAPH_VERSION = 2


class _Stored:
    __slots__ = ()

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        # Without this method, pickle would let a store set attributes on the classes themselves.
        if state[0] is not None:
            raise ValueError("an object has a state that is not made of slots")
        for slot, value in state[1].items():
            setattr(self, slot, value)


@dataclass(slots=True)
class TraceGraphSpan(_Stored):
    span_id: int
    start_time: datetime
    latency: float


@dataclass(slots=True)
class TraceGraphNodeFeatures(_Stored):
    span_count: int
    max_latency: float
    min_latency: float
    avg_latency: float


@dataclass(slots=True)
class TraceGraphNode(_Stored):
    """The calls of one operation under one parent node."""

    node_id: int
    service_id: int
    operation_id: int
    features: TraceGraphNodeFeatures
    children: list[TraceGraphNode]
    spans: list[TraceGraphSpan]
    scores: Any
    anomaly: Any


@dataclass(slots=True)
class TraceGraph(_Stored):
    """`parent_id` is not 0 where the root's parent span is missing."""

    version: int
    trace_id: tuple[int, int]
    parent_id: int
    root: TraceGraphNode
    node_count: int
    max_depth: int
    data: dict[str, Any]

    def walk(self) -> Iterator[tuple[TraceGraphNode, TraceGraphNode | None]]:
        """Each node with its parent, breadth first."""
        queue: list[tuple[TraceGraphNode, TraceGraphNode | None]] = [(self.root, None)]
        for node, parent in queue:
            yield node, parent
            queue += [(child, node) for child in node.children]

    def as_dict(self) -> dict[str, Any]:
        """The graph as plain values: one line of `tailrace traces dump`."""
        return {
            "version": self.version,
            "trace_id": list(self.trace_id),
            "parent_id": self.parent_id,
            "node_count": self.node_count,
            "max_depth": self.max_depth,
            "data": self.data,
            "nodes": [_node_as_dict(node, parent) for node, parent in self.walk()],
        }


def _node_as_dict(node: TraceGraphNode, parent: TraceGraphNode | None) -> dict[str, Any]:
    return {
        "node_id": node.node_id,
        "parent": parent and parent.node_id,
        "service_id": node.service_id,
        "operation_id": node.operation_id,
        "span_count": node.features.span_count,
        "avg_latency": float(node.features.avg_latency),
        "max_latency": float(node.features.max_latency),
        "min_latency": float(node.features.min_latency),
        "spans": [
            [s.span_id, s.start_time.isoformat("T", "microseconds"), float(s.latency)] for s in node.spans
        ],
    }


CLASSES: dict[str, Any] = {
    kind.__name__: kind for kind in (TraceGraph, TraceGraphNode, TraceGraphNodeFeatures, TraceGraphSpan)
}
SLOTS: dict[str, tuple[str, ...]] = {name: kind.__slots__ for name, kind in CLASSES.items()}
