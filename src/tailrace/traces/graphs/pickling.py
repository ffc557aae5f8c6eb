"""Write graphs as the pickles that TraceVAE loads, without making a Python object for any of them.

A pickle is a prologue that memoises every class and slot name, a record of fixed width for each node, one
for each span, and one for the graph. A record puts its object into a list that an earlier one memoised.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from tailrace.sdk.arrays import NONE, Array, offsets_of, records, runs
from tailrace.traces.graphs.forest import GRAPH, NODE, NODE_SPAN, Forest
from tailrace.traces.graphs.model import CLASSES, GRAPH_VERSION, MODULE, SLOTS
from tailrace.traces.layout import TEST_STORES
from tailrace.traces.spans import FIRST_START, LAST_START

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
        layout: Any = {"names": [], "formats": [], "offsets": []}
        self._template = b""
        for piece in code:
            if not isinstance(piece, bytes):
                for key, value in zip(layout, (*piece, len(self._template)), strict=True):
                    layout[key].append(value)
            self._template += piece if isinstance(piece, bytes) else bytes(np.dtype(piece[1]).itemsize)
        self.kind = np.dtype(layout | {"itemsize": len(self._template)})
        self.tail = self._template[layout["offsets"][-1] + np.dtype(layout["formats"][-1]).itemsize :]

    def fill(self, count: int, bounds: Array, **columns: Array) -> Iterator[memoryview]:
        """Write `count` records, and give those between each two bounds."""
        data = np.empty(count * self.kind.itemsize, np.uint8)
        data.reshape(count, self.kind.itemsize)[:] = np.frombuffer(self._template, np.uint8)
        fields = data.view(self.kind)
        for name, column in columns.items():
            fields[name] = column
        cuts = (bounds * self.kind.itemsize).tolist()
        return map(data.data.__getitem__, map(slice, cuts, cuts[1:]))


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
_NODE_FIELDS = ("service", "operation", "span_count", *_LATENCIES)
_GRAPH_FIELDS = ("trace_high", "trace_low", "parent_id", "node_count", "depth")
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
            ("date", ">u4"),  # Two bytes of year, then the month and the day.
            *((field, "u1") for field in ("hour", "minute")),
            ("second_and_fraction", ">u4"),
            pickle.TUPLE1 + pickle.REDUCE,
        ],
        latency=_float("duration"),
    )
)


@cache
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


def _or_zero(latencies: Array) -> Array:
    """The model cannot take the NaN of an untimed span."""
    return np.where(np.isnan(latencies), 0, latencies)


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
        **{name: _or_zero(nodes[name]) if name in _LATENCIES else nodes[name] for name in _NODE_FIELDS},
    )
    span_records = _SPAN.fill(
        len(spans),
        forest.span_bounds(),
        list_memo=np.repeat(memo + 1, nodes["span_count"]),
        span_id=spans["span_id"],
        duration=_or_zero(spans["duration"]),
        **_calendar_fields(spans["start"]),
    )
    fields = {name: graphs[name] for name in _GRAPH_FIELDS}
    graph_records = _graph_record(store).fill(len(graphs), np.arange(len(graphs) + 1), **fields)
    return map(b"".join, zip(repeat(_PROLOGUE), node_records, span_records, graph_records))


def unpickle_own(pickles: Sequence[bytes]) -> Forest | None:
    """The reverse of `pickle_graphs`; None unless it would have written exactly these bytes."""
    store = next((name for name in TEST_STORES[1:] if pickles[0].endswith(_graph_record(name).tail)), "train")
    try:
        forest = _read_records(pickles, _graph_record(store).kind)
    except (ValueError, IndexError):
        return None
    ids, nodes, starts = forest.node_ids(), forest.nodes, forest.spans["start"]
    is_sound = (
        (np.where(ids == 0, nodes["parent"] == NONE, (nodes["parent"] >= 0) & (nodes["parent"] < ids))).all()
        and min(nodes["service"].min(), nodes["operation"].min(), nodes["span_count"].min() - 1) >= 0
        and np.array_equal(offsets_of(nodes["span_count"])[forest.node_bounds()], forest.span_bounds())
        and FIRST_START <= starts.min() <= starts.max() <= LAST_START
    )
    return forest if is_sound and list(pickle_graphs(forest, store)) == list(pickles) else None


def _read_records(pickles: Sequence[bytes], graph_kind: np.dtype[Any]) -> Forest:
    tails = np.frombuffer(b"".join([data[-graph_kind.itemsize :] for data in pickles]), graph_kind)
    cuts = (len(_PROLOGUE) + tails["node_count"].astype(np.int64) * _NODE.kind.itemsize).tolist()
    pairs = [(memoryview(data), cut) for data, cut in zip(pickles, cuts, strict=True)]
    nodes = np.frombuffer(b"".join([data[len(_PROLOGUE) : cut] for data, cut in pairs]), _NODE.kind)
    span_records = [data[cut : -graph_kind.itemsize] for data, cut in pairs]
    spans = np.frombuffer(b"".join(span_records), _SPAN.kind)
    if tails["node_count"].min() < 1 or tails["node_count"].sum() != len(nodes):
        raise ValueError("the counts do not fit")
    counts = np.array(list(map(len, span_records))) // _SPAN.kind.itemsize
    parents = (nodes["list_memo"].astype(np.int64) - _FIRST_NODE) // 3
    return Forest(
        records(GRAPH, len(tails), span_count=counts, **{name: tails[name] for name in _GRAPH_FIELDS}),
        records(NODE, len(nodes), parent=parents, **{name: nodes[name] for name in _NODE_FIELDS}),
        records(
            NODE_SPAN, len(spans), span_id=spans["span_id"], start=_starts(spans), duration=spans["duration"]
        ),
    )


def _starts(spans: Array) -> Array:
    date, hour, minute, rest = (
        spans[name].astype(np.int64) for name in ("date", "hour", "minute", "second_and_fraction")
    )
    year, month, day = date >> 16, date >> 8 & 0xFF, date & 0xFF
    days = ((year - 1970) * 12 + month - 1).astype("M8[M]").astype("M8[D]").view(np.int64) + day - 1
    return (((days * 24 + hour) * 60 + minute) * 60 + (rest >> 24)) * 10**6 + (rest & 0xFFFFFF)


def _calendar_fields(microseconds: Array) -> dict[str, Array]:
    seconds = microseconds // 10**6
    minutes = seconds // 60
    hours = minutes // 60
    days = hours // 24
    firsts, lengths = runs(days)  # The calendar is slow, and most spans share a day with the one before.
    dates = days[firsts].astype("M8[D]")
    months = dates.astype("M8[M]")
    year, month = np.divmod(months.view(np.int64), 12)
    return {
        "date": np.repeat(year + 1970 << 16 | month + 1 << 8 | (dates - months).view(np.int64) + 1, lengths),
        "hour": hours - days * 24,
        "minute": minutes - hours * 60,
        "second_and_fraction": (seconds - minutes * 60) << 24 | (microseconds - seconds * 10**6),
    }
