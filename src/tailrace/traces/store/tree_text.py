"""A graph as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tailrace.sdk.contract import format_value, printable
from tailrace.traces.graphs.model import TraceGraphNode
from tailrace.traces.readers.span_ids import format_trace_id
from tailrace.traces.store.reader import TraceStore

# Deeper nodes show their depth as a number. Indenting them would take the square of the depth in text.
_INDENTED_LEVELS = 40
_MAX_PADDED_WIDTH = 200


def tree_lines(store: TraceStore, key: int, store_name: str) -> Iterator[str]:
    """A heading, then a line for each node: its name, when it began, how long it took, and its errors."""
    graph = store[key]
    errors = Counter(node_id for node_id, _ in store.failed_spans(key))
    starts = [span.start_time for span in graph.root.spans]
    heading = [f"trace {format_trace_id(*graph.trace_id)}", f"{store_name} key {key}", *map(str, starts[:1])]
    if graph.parent_id:
        heading.append(f"its parent span {graph.parent_id % 2**64:016x} is missing")
    yield ", ".join(heading)

    def offset(node: TraceGraphNode) -> float:
        """Milliseconds after the root's start."""
        delays = ((span.start_time - start).total_seconds() for span in node.spans for start in starts[:1])
        return 1000 * min(delays, default=0.0)

    rows, stack = [], [(graph.root, 0, "", "")]
    while stack:
        node, depth, branch, indent = stack.pop()
        name = printable(" ".join("/".join(store.name(node)).split()))
        rows.append((branch + name, f"{offset(node):+,.1f} ms", _outcome(node, errors[node.node_id])))
        for number, child in enumerate(sorted(node.children, key=offset)[::-1]):
            fork, below = ("├─ ", "│  ") if number else ("└─ ", "   ")
            if depth >= _INDENTED_LEVELS:
                fork, below = f"[depth {depth + 1}] ", ""
            stack.append((child, depth + 1, indent + fork, indent + below))
    names, offsets = (min(_MAX_PADDED_WIDTH, max(len(row[column]) for row in rows)) for column in (0, 1))
    yield from (f"{name:{names}}  {start:>{offsets}}  {outcome}" for name, start, outcome in rows)


def _outcome(node: TraceGraphNode, errors: int) -> str:
    features = node.features
    mean, least, most = map(format_value, (features.avg_latency, features.min_latency, features.max_latency))
    if features.span_count == 1:
        return f"{mean} ms" + "  ERROR" * errors
    return f"{features.span_count} x {mean} ms ({least} to {most})" + f"  ERROR in {errors}" * bool(errors)
