"""Running totals for each operation and call edge of a store, in memory that does not grow with it."""

from __future__ import annotations

from collections import Counter

import numpy as np

from tailrace.sdk.arrays import NONE, Array, last_by, offsets_of
from tailrace.sdk.arrow import number_after
from tailrace.sdk.contract import Json
from tailrace.traces.graphs.forest import Forest
from tailrace.traces.ids.maps import Names

# Percentiles come from counts of latencies cut to ten binary places, so they are at most 0.1 % low.
_DROPPED_BITS = 13
_PENDING_LATENCIES = 1 << 20


class _Totals:
    """Columns of figures, with a row for each key in order of appearance."""

    def __init__(self, **empty: float) -> None:
        self.keys = np.zeros(0, np.int64)
        self._empty = empty
        self.columns = {name: np.full(0, value) for name, value in empty.items()}

    def rows_of(self, keys: Array) -> Array:
        known = len(self.keys)
        self.keys, rows = number_after(self.keys, keys)
        for name, column in self.columns.items():
            self.columns[name] = np.concatenate([column, np.full(len(self.keys) - known, self._empty[name])])
        return rows

    def add(self, name: str, rows: Array, values: Array, combine: np.ufunc = np.add) -> None:
        combine.at(self.columns[name], rows, np.ascontiguousarray(values, self.columns[name].dtype))


class Tally:
    """An operation's latencies are the mean latencies of its nodes, as the model sees them."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._operations = _Totals(
            service=0,
            nodes=0,
            spans=0,
            errors=0,
            origin=0.0,
            sum=0.0,
            squares=0.0,
            least=np.inf,
            longest=-np.inf,
        )
        self._edges = _Totals(calls=0, latency=0.0, errors=0)
        self._bins, self._counts = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._pending: list[Array] = []

    def add(self, forest: Forest) -> Array:
        """Count a forest. Returns the edge id of each node that is not a root."""
        nodes, totals = forest.nodes, self._operations
        known = len(totals.keys)
        rows = totals.rows_of(nodes["operation"])
        if len(totals.keys) > known:
            examples = nodes[last_by(rows, len(totals.keys))[known:]]
            totals.columns["service"][known:] = examples["service"]
            # Sums of differences from a typical value keep a small deviation from drowning in a large mean.
            totals.columns["origin"][known:] = examples["avg_latency"]
        latencies = np.ascontiguousarray(nodes["avg_latency"])
        differences = latencies - totals.columns["origin"][rows]
        totals.add("nodes", rows, np.ones(len(rows), np.int64))
        totals.add("spans", rows, nodes["span_count"])
        errors = forest.node_errors()
        totals.add("errors", rows, errors)
        totals.add("sum", rows, differences)
        totals.add("squares", rows, differences**2)
        totals.add("least", rows, latencies, np.fmin)
        totals.add("longest", rows, nodes["max_latency"], np.fmax)
        self._pending.append(rows << 32 | latencies.astype(np.float32).view(np.uint32) >> _DROPPED_BITS)
        if sum(map(len, self._pending)) > _PENDING_LATENCIES:
            self._count_pending()

        parents = forest.parent_rows()
        callees = np.flatnonzero(parents != NONE)
        edges = self._edges.rows_of(rows[parents[callees]] << 32 | rows[callees])
        calls = nodes["span_count"][callees]
        self._edges.add("calls", edges, calls)
        self._edges.add("latency", edges, calls * latencies[callees])
        self._edges.add("errors", edges, errors[callees])
        return edges

    def _count_pending(self) -> None:
        bins, counts = np.unique(np.concatenate([self._bins[:0], *self._pending]), return_counts=True)
        if len(self._bins):
            bins, places = np.unique(np.concatenate([self._bins, bins]), return_inverse=True)
            counts = np.bincount(places, np.concatenate([self._counts, counts])).astype(np.int64)
        self._bins, self._counts, self._pending = bins, counts, []

    def _percentiles(self, *percents: int) -> list[Array]:
        """By nearest rank."""
        self._count_pending()
        values = (self._bins << _DROPPED_BITS).astype(np.uint32).view(np.float32)
        order = np.lexsort((values, self._bins >> 32)) if np.signbit(values).any() else slice(None)
        nodes, least = self._operations.columns["nodes"], self._operations.columns["least"]
        ranks = (offsets_of(nodes)[:-1] - (-nodes * percent // 100) for percent in percents)
        below = np.cumsum(self._counts[order])
        return [np.maximum(values[order][np.searchsorted(below, rank)], least) for rank in ranks]

    def operations(self) -> list[Json]:
        """The rows of the `operations` table, in order of appearance."""
        columns = self._operations.columns
        shift = columns["sum"] / columns["nodes"]
        p50, p99 = self._percentiles(50, 99)
        figures = {
            "nodes": columns["nodes"],
            "spans": columns["spans"],
            "mean_latency": columns["origin"] + shift,
            "std_latency": np.sqrt(np.maximum(columns["squares"] / columns["nodes"] - shift**2, 0)),
            "p50_latency": p50,
            "p99_latency": p99,
            "max_latency": columns["longest"],
            "errors": columns["errors"],
        }
        fields = ["id", "service_id", "service", "operation", *figures]
        listed = (column.tolist() for column in (columns["service"], *figures.values()))
        return [
            dict(zip(fields, (operation, service, *self._names.of(service, operation), *rest), strict=True))
            for operation, service, *rest in zip(self._operations.keys.tolist(), *listed, strict=True)
        ]

    def edges(self, operations: list[Json]) -> tuple[list[tuple[object, ...]], Counter[tuple[str, str]]]:
        """The rows of the `edges` table, and the calls between each two services."""
        rows: list[tuple[object, ...]] = []
        between: Counter[tuple[str, str]] = Counter()
        columns = (self._edges.columns[name].tolist() for name in ("calls", "latency", "errors"))
        for (edge, key), calls, latency, errors in zip(
            enumerate(self._edges.keys.tolist()), *columns, strict=True
        ):
            caller, callee = operations[key >> 32], operations[key & 0xFFFFFFFF]
            names = caller["service"], caller["operation"], callee["service"], callee["operation"]
            rows.append((edge, caller["id"], callee["id"], *names, calls, latency / calls, errors))
            between[caller["service"], callee["service"]] += calls
        return rows, between
