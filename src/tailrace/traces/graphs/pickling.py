"""Write graphs as the pickles that TraceVAE loads, without making a Python object for any of them.

A pickle is a prologue that memoises every class and slot name, a record of fixed width for each node, one
for each span, and one for the graph. A record puts its object into a list that an earlier one memoised.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from tailrace.traces.arrays import Array
from tailrace.traces.graphs.forest import Forest
from tailrace.traces.graphs.model import CLASSES, GRAPH_VERSION, MODULE, SLOTS
from tailrace.traces.layout import TEST_STORES

#: Fixed bytes, and the name and NumPy type of each field between them.
_Code: TypeAlias = list[bytes | tuple[str, str]]

_GLOBALS = [*((MODULE, name) for name in CLASSES), ("datetime", "datetime")]
_SLOT_NAMES = list(dict.fromkeys(slot for slots in SLOTS.values() for slot in slots))
_MEMO = {name: index for index, name in enumerate([*(name for _, name in _GLOBALS), *_SLOT_NAMES])}
# After those come a list to take the root, then three places for each node: itself, its spans, its children.
_ROOT_HOLDER = len(_MEMO)
_FIRST_NODE = _ROOT_HOLDER + 1


class _Record:
    def __init__(self, code: _Code) -> None:
        layout: dict[str, Any] = {"names": [], "formats": [], "offsets": []}
        self._template = b""
        for piece in code:
            if not isinstance(piece, bytes):
                for key, value in zip(layout, (*piece, len(self._template)), strict=True):
                    layout[key].append(value)
            self._template += piece if isinstance(piece, bytes) else bytes(np.dtype(piece[1]).itemsize)
        self.kind = np.dtype({**layout, "itemsize": len(self._template)})

    def fill(self, count: int, bounds: Array, **columns: Array) -> Iterator[memoryview]:
        """Write `count` records, and yield those between each two bounds."""
        data = bytearray(self._template) * count
        fields = np.frombuffer(data, self.kind)
        for name, column in columns.items():
            fields[name] = column
        view = memoryview(data)
        return (view[start:end] for start, end in pairwise((bounds * self.kind.itemsize).tolist()))


def _text(text: str) -> bytes:
    return pickle.SHORT_BINUNICODE + bytes([len(text)]) + text.encode()


def _remember(index: int) -> bytes:
    return pickle.BINPUT + bytes([index]) + pickle.POP


def _recall(index: int) -> bytes:
    return pickle.BINGET + bytes([index])


def _int(field: str) -> _Code:
    return [pickle.BININT, (field, "<i4")]


def _long(field: str) -> _Code:
    return [pickle.LONG1 + b"\x08", (field, "<i8")]


def _float(field: str) -> _Code:
    return [pickle.BINFLOAT, (field, ">f8")]


def _new_list(memo_field: str) -> _Code:
    return [pickle.EMPTY_LIST + pickle.LONG_BINPUT, (memo_field, "<u4")]


def _instance(kind: str, **slots: _Code) -> _Code:
    code: _Code = [_recall(_MEMO[kind]) + pickle.EMPTY_TUPLE + pickle.NEWOBJ]
    code += [pickle.NONE + pickle.EMPTY_DICT + pickle.MARK]
    for slot in SLOTS[kind]:
        code += [_recall(_MEMO[slot]), *slots[slot]]
    return [*code, pickle.SETITEMS + pickle.TUPLE2 + pickle.BUILD]


def _appended(*item: bytes | tuple[str, str]) -> _Record:
    return _Record([pickle.LONG_BINGET, ("list_memo", "<u4"), *item, pickle.APPEND + pickle.POP])


_PROLOGUE = b"".join(
    [
        pickle.PROTO + b"\x04",
        *(
            _text(module) + _text(name) + pickle.STACK_GLOBAL + _remember(_MEMO[name])
            for module, name in _GLOBALS
        ),
        *(_text(slot) + _remember(_MEMO[slot]) for slot in _SLOT_NAMES),
        pickle.EMPTY_LIST + _remember(_ROOT_HOLDER),
    ]
)
_LATENCIES = ("avg_latency", "max_latency", "min_latency")
_NODE = _appended(
    *_instance(
        "TraceGraphNode",
        node_id=_int("node_id"),
        service_id=_int("service"),
        operation_id=_int("operation"),
        features=_instance(
            "TraceGraphNodeFeatures", span_count=_int("span_count"), **{n: _float(n) for n in _LATENCIES}
        ),
        children=_new_list("children_memo"),
        spans=_new_list("spans_memo"),
        scores=[pickle.NONE],
        anomaly=[pickle.NONE],
    ),
    pickle.LONG_BINPUT,
    ("node_memo", "<u4"),
)
_SPAN = _appended(
    *_instance(
        "TraceGraphSpan",
        span_id=_long("span_id"),
        start_time=[
            _recall(_MEMO["datetime"]) + pickle.SHORT_BINBYTES + b"\x0a",
            ("year", ">u2"),
            *((field, "u1") for field in ("month", "day", "hour", "minute")),
            ("second_and_fraction", ">u4"),
            pickle.TUPLE1 + pickle.REDUCE,
        ],
        latency=_float("duration"),
    )
)


def _graph_record(store: str) -> _Record:
    data = pickle.EMPTY_DICT
    if store in TEST_STORES[1:]:
        entries = (
            _text("is_anomaly") + pickle.NEWTRUE + _text("anomaly_type") + _text(store.removeprefix("test-"))
        )
        data += pickle.MARK + entries + pickle.SETITEMS
    graph = _instance(
        "TraceGraph",
        version=[pickle.BININT1 + bytes([GRAPH_VERSION])],
        trace_id=[*_long("trace_high"), *_long("trace_low"), pickle.TUPLE2],
        parent_id=_long("parent_id"),
        root=[_recall(_FIRST_NODE)],
        node_count=_int("node_count"),
        max_depth=_int("depth"),
        data=[data],
    )
    return _Record([*graph, pickle.STOP])


def pickle_graphs(forest: Forest, store: str) -> Iterator[bytes]:
    """Each graph's pickle. The store's name decides whether it is marked as an anomaly."""
    graphs, nodes, spans = forest.graphs, forest.nodes, forest.spans
    node_id = forest.node_ids()
    memo = _FIRST_NODE + 3 * node_id
    node_records = _NODE.fill(
        len(nodes),
        forest.node_bounds(),
        list_memo=_FIRST_NODE + 3 * nodes["parent"] + 2,  # For a root, this is _ROOT_HOLDER.
        node_id=node_id,
        node_memo=memo,
        spans_memo=memo + 1,
        children_memo=memo + 2,
        **{name: nodes[name] for name in ("service", "operation", "span_count", *_LATENCIES)},
    )
    span_records = _SPAN.fill(
        len(spans),
        forest.span_bounds(),
        list_memo=np.repeat(memo + 1, nodes["span_count"]),
        span_id=spans["span_id"],
        duration=spans["duration"],
        **_calendar_fields(spans["start"]),
    )
    fields = {name: graphs[name] for name in ("trace_high", "trace_low", "parent_id", "node_count", "depth")}
    graph_records = _graph_record(store).fill(len(graphs), np.arange(len(graphs) + 1), **fields)
    for pieces in zip(node_records, span_records, graph_records, strict=True):
        yield b"".join((_PROLOGUE, *pieces))


def _calendar_fields(microseconds: Array) -> dict[str, Array]:
    seconds = microseconds // 10**6
    minutes = seconds // 60
    hours = minutes // 60
    days = (hours // 24).astype("M8[D]")
    months = days.astype("M8[M]")
    years = months.view(np.int64) // 12
    return {
        "year": years + 1970,
        "month": months.view(np.int64) - years * 12 + 1,
        "day": (days - months).view(np.int64) + 1,
        "hour": hours - days.view(np.int64) * 24,
        "minute": minutes - hours * 60,
        "second_and_fraction": (seconds - minutes * 60) << 24 | (microseconds - seconds * 10**6),
    }
