"""A trace as text: a stored graph, or else the spans that were set aside."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from tailrace.sdk.arrays import NONE
from tailrace.sdk.errors import printable
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.summary import format_value
from tailrace.traces.graphs.linking import link_spans
from tailrace.traces.graphs.model import TraceGraphNode
from tailrace.traces.readers.span_ids import format_trace_id, readings_of
from tailrace.traces.spans import FAILED, NO_START
from tailrace.traces.store.reader import TraceStore
from tailrace.traces.store.span_files import find_trace

# Deeper calls show their depth as a number. Indenting them would take the square of the depth in text.
_INDENTED_LEVELS = 40
_MAX_PADDED_WIDTH = 200


@dataclass
class _Call:
    name: tuple[str, str]
    offset: float  #: Milliseconds after the root's start.
    outcome: str
    children: list[_Call] = field(default_factory=list)


def tree_lines(store: TraceStore, key: int, store_name: str) -> Iterator[str]:
    """A heading, then a line for each node: its name, when it began, how long it took, and its errors."""
    graph = store[key]
    errors = Counter(node_id for node_id, _ in store.failed_spans(key))
    starts = [span.start_time for span in graph.root.spans][:1]
    heading = [f"trace {format_trace_id(*graph.trace_id)}", f"{store_name} key {key}", *map(str, starts)]
    if graph.parent_id:
        heading.append(f"its parent span {graph.parent_id % 2**64:016x} is missing")
    yield ", ".join(heading)
    calls: dict[int, _Call] = {}
    for node, parent in graph.walk():
        delays = ((span.start_time - start).total_seconds() for span in node.spans for start in starts)
        call = _Call(store.name(node), 1000 * min(delays, default=0.0), _outcome(node, errors[node.node_id]))
        calls[id(node)] = call
        if parent:
            calls[id(parent)].children.append(call)
    yield from _draw([calls[id(graph.root)]])


def set_aside_lines(span_file: Location, trace_id: str | tuple[int, int]) -> Iterator[str]:
    """The same for a trace that no graph holds, with a line for each span. Nothing if it is not there."""
    batch = find_trace(span_file, list(readings_of(trace_id)) if isinstance(trace_id, str) else [trace_id])
    if batch is None:
        return
    spans = batch.spans
    rows, parents = link_spans(np.zeros(len(spans), np.int64), spans["span_id"], spans["parent_id"])
    first = int(spans["start"].min()) if spans["start"].min() < NO_START else 0
    spans["start"][spans["start"] == NO_START] = first
    name = format_trace_id(*spans[["trace_high", "trace_low"]][0].tolist())
    yield f"trace {name}, set aside, {datetime(1970, 1, 1) + timedelta(microseconds=first)}"
    calls = []
    for code, start, duration, flags in spans[rows][["name", "start", "duration", "flags"]].tolist():
        taken = "no duration" if math.isnan(duration) else f"{format_value(duration)} ms"
        calls.append(
            _Call(batch.names[code], (start - first) / 1000, taken + "  ERROR" * bool(flags & FAILED))
        )
    roots: list[_Call] = []
    for call, parent in zip(calls, parents.tolist(), strict=True):
        (roots if parent == NONE else calls[parent].children).append(call)
    yield from _draw(roots) if roots else ["Its spans' parents form a cycle."]


def _draw(roots: list[_Call]) -> Iterator[str]:
    def latest_first(calls: list[_Call]) -> list[_Call]:
        return sorted(calls, key=lambda call: call.offset)[::-1]

    rows, stack = [], [(root, 0, "", "") for root in latest_first(roots)]
    while stack:
        call, depth, branch, indent = stack.pop()
        name = printable(" ".join("/".join(call.name).split()))
        rows.append((branch + name, f"{call.offset:+,.1f} ms", call.outcome))
        for number, child in enumerate(latest_first(call.children)):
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
