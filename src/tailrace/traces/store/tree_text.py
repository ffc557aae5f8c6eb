"""A graph as text."""

from __future__ import annotations

from collections.abc import Iterator

from tailrace.sdk.contract import format_value, printable
from tailrace.traces.graphs.model import TraceGraphNode
from tailrace.traces.store.reader import TraceStore


def tree_lines(store: TraceStore, key: int, store_name: str) -> Iterator[str]:
    """A heading, then a line for each node: its name, when it began, and how long it took."""
    from tailrace.traces.readers.hex_ids import format_trace_id

    graph = store[key]
    starts = [span.start_time for span in graph.root.spans]
    heading = [f"trace {format_trace_id(*graph.trace_id)}", f"{store_name} key {key}", *map(str, starts[:1])]
    if graph.parent_id:
        heading.append(f"its parent span {graph.parent_id % 2**64:016x} is missing")
    yield ", ".join(heading)

    def offset(node: TraceGraphNode) -> float:
        """Milliseconds after the root's start."""
        delays = ((span.start_time - start).total_seconds() for span in node.spans for start in starts[:1])
        return 1000 * min(delays, default=0.0)

    rows, stack = [], [(graph.root, "", "")]
    while stack:
        node, branch, indent = stack.pop()
        name = " ".join("/".join(store.name(node)).split())
        rows.append((branch + printable(name), f"{offset(node):+,.1f} ms", _latency(node)))
        for number, child in enumerate(sorted(node.children, key=offset)[::-1]):
            stack.append(
                (child, indent + ("├─ " if number else "└─ "), indent + ("│  " if number else "   "))
            )
    names, offsets = (max(len(row[column]) for row in rows) for column in (0, 1))
    yield from (f"{name:{names}}  {start:>{offsets}}  {latency}" for name, start, latency in rows)


def _latency(node: TraceGraphNode) -> str:
    features = node.features
    mean, least, most = map(format_value, (features.avg_latency, features.min_latency, features.max_latency))
    return (
        f"{mean} ms" if features.span_count == 1 else f"{features.span_count} x {mean} ms ({least} to {most})"
    )
