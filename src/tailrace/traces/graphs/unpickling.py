"""Load a stored graph without letting its pickle run code, exhaust memory or crash the interpreter."""

from __future__ import annotations

import io
import pickle
import re
from datetime import datetime
from functools import cache
from typing import Any

from tailrace.sdk.errors import shown
from tailrace.traces.graphs.model import (
    CLASSES,
    GRAPH_VERSION,
    MODULE,
    TraceGraph,
    TraceGraphNode,
    TraceGraphNodeFeatures,
    TraceGraphSpan,
)

_GLOBALS = {(MODULE, name): kind for name, kind in CLASSES.items()} | {("datetime", "datetime"): datetime}
_PLAIN = (str, bool, int, float, type(None))
_MAX_DATA_VALUES = 10_000


class BadGraph(ValueError):
    """The text completes "the graph ..."."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _GLOBALS:
            raise BadGraph(f"refers to {shown(f'{module}.{name}')}, which is not allowed in a store")
        return _GLOBALS[module, name]


def unpickle_graph(data: bytes) -> TraceGraph:
    _check_opcodes(data)
    # In one frame, so that frames of its own cannot make the unpickler skip bytes that the check read.
    framed = pickle.PROTO + b"\x04" + pickle.FRAME + len(data).to_bytes(8, "little") + data
    try:
        graph = _Unpickler(io.BytesIO(framed)).load()
        _check_graph(graph, len(data))
    except BadGraph:
        raise
    except (
        pickle.UnpicklingError,
        EOFError,
        AttributeError,
        LookupError,
        OverflowError,
        TypeError,
        ValueError,
    ) as error:
        raise BadGraph(f"is damaged ({str(error)[:200]})") from None
    return graph


@cache
def _harmless_opcodes() -> re.Pattern[bytes]:
    """A run of what protocols 3 to 5 write for a graph. A tuple may stand only where a graph has one."""
    counted = b"(?:%s)" % b"|".join(b"\\x%02x.{%d}" % (size, size) for size in range(256))
    between = rb"(?:\x94|q.|r..\0\0|\x95.{8})*+"  # Memoising, and the start of a frame.
    integer = rb"(?:K.|M..|J....|\x8a%s)" % counted
    opcodes = [
        rb"h.",
        rb"[\x94N(})\]\x81\x88\x89\x93aebsu0R]",
        rb"\x86%s(?:r...\0)?(?:\x95.{8})?b" % between,
        rb"\x85%s(?:r...\0)?(?:\x95.{8})?R" % between,
        rb"G.{8}|j....|q.|r..\0\0|\x95.{8}",
        rb"%s(?:(?:\x95.{8})?%s(?:\x95.{8})?\x86)?" % (integer, integer),
        rb"[\x8cC]%s" % counted,
        rb"\x80[\x03-\x05]|c[^\n]*\n[^\n]*\n",
    ]
    return re.compile(b"(?:%s)*+" % b"|".join(opcodes), re.DOTALL)


def _check_opcodes(data: bytes) -> None:
    """Python's unpickler trusts a memo index of billions, and tuples nested until hashing them crashes."""
    at, pattern = 0, _harmless_opcodes()
    while match := pattern.match(data, at):
        at = match.end()
        opcode, number = data[at : at + 1], int.from_bytes(data[at + 1 : at + 5], "little")
        if opcode == pickle.STOP:
            return
        if opcode == pickle.BINUNICODE and number < len(data) - at:
            at += 5 + number
        elif opcode == pickle.LONG_BINPUT and number < len(data):
            at += 5
        else:
            break
    raise BadGraph(f"is damaged, or not a trace graph (byte {at} of its pickle is not allowed in a store)")


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise BadGraph(f"is damaged (its {part} is not as TraceVAE writes it)")


def _is_int64(*values: Any) -> bool:
    return all(type(value) is int and -(2**63) <= value < 2**64 for value in values)


def _check_graph(graph: Any, size: int) -> None:
    """Also brings a graph of an older version up to date."""
    _require(type(graph) is TraceGraph, "class")
    version = getattr(graph, "version", 0)
    _require(type(version) is int and 0 <= version <= GRAPH_VERSION, "version")
    graph.version = GRAPH_VERSION
    _require(type(graph.trace_id) is tuple and len(graph.trace_id) == 2, "trace id")
    _require(_is_int64(*graph.trace_id, graph.parent_id, graph.node_count, graph.max_depth), "id or size")
    _require(type(graph.data) is dict and _is_plain(graph.data), "data")
    seen, spans = set(), 0
    for node, _ in graph.walk():
        _require(
            type(node) is TraceGraphNode and id(node) not in seen and type(node.children) is list, "tree"
        )
        seen.add(id(node))
        spans += len(node.spans)
        _require(type(node.spans) is list and spans < size, "list of spans")
        _check_node(node)
        node.scores = None if version < 1 else node.scores
        node.anomaly = None if version < 2 else node.anomaly


def _check_node(node: Any) -> None:
    features = node.features
    _require(type(features) is TraceGraphNodeFeatures, "features")
    _require(_is_int64(node.node_id, node.service_id, node.operation_id, features.span_count), "node")
    for latency in (features.avg_latency, features.max_latency, features.min_latency):
        _require(type(latency) is float or _is_int64(latency), "latency")
    for span in node.spans:
        is_sound = (
            type(span) is TraceGraphSpan
            and type(span.span_id) is int
            and -(2**63) <= span.span_id < 2**64
            and type(span.start_time) is datetime
            and (type(span.latency) is float or _is_int64(span.latency))
        )
        _require(is_sound, "span")
        span.start_time.replace()  # Unpickling does not check that such a day and hour exist; this does.


def _is_plain(data: dict[Any, Any]) -> bool:
    """Whether it is small and can be written as JSON."""
    queue: list[tuple[Any, int]] = [(data, 0)]
    for value, depth in queue:
        if type(value) in (dict, list):
            if depth > 8 or (type(value) is dict and not all(type(key) is str for key in value)):
                return False
            queue += [(item, depth + 1) for item in (value.values() if type(value) is dict else value)]
        if len(queue) > _MAX_DATA_VALUES or type(value) not in (dict, list, *_PLAIN):
            return False
    return True
