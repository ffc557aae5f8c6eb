"""Count every span of a run, stored or not, by operation, by call and by time."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tailrace.sdk.arrays import NONE, Array, records
from tailrace.sdk.contract import Json
from tailrace.traces.analysis.bursts import EventCounts
from tailrace.traces.spans import FAILED, Name
from tailrace.traces.store.latencies import FIGURES, Columns, Latencies

OPERATION_TOTALS = np.dtype(
    [(name, "i8") for name in ("name", "store", "nodes", "spans", "errors")]
    + [(name, "f8") for name in FIGURES]
)
EDGE_TOTALS = np.dtype(
    [(name, "i8") for name in ("caller", "name", "store", "calls", "errors")] + [("mean_latency", "f8")]
)
_STORE_BITS = 3
_CHARTED_OPERATIONS = 20


class Traffic:
    def __init__(self, names: Sequence[Name]) -> None:
        self.names = names
        self.starts = EventCounts()
        self._operations = Latencies(nodes=0, spans=0, errors=0)
        self._edges = Columns(calls=0, timed=0, latency=0.0, errors=0)

    def add(self, spans: Array) -> None:
        """`spans` are BUILT_SPAN records."""
        keys = spans["name"].astype(np.int64) << _STORE_BITS | spans["store"]
        failed, durations = spans["flags"] & FAILED != 0, np.ascontiguousarray(spans["duration"])
        rows = self._operations.rows_of(keys)
        self._operations.add("nodes", rows, spans["begins_node"])
        self._operations.add("spans", rows, 1)
        self._operations.add("errors", rows[failed], 1)
        self._operations.add_latencies(rows, durations)
        self.starts.add(0, spans["start"])

        called = spans["caller"] != NONE
        edges = self._edges.rows_of(spans["caller"][called].astype(np.int64) << 32 | keys[called])
        is_timed = ~np.isnan(durations[called])
        self._edges.add("calls", edges, 1)
        self._edges.add("timed", edges, is_timed)
        self._edges.add("latency", edges, np.where(is_timed, durations[called], 0))
        self._edges.add("errors", edges[failed[called]], 1)

    def operations(self) -> Array:
        totals = self._operations
        counts = {name: totals.columns[name] for name in ("nodes", "spans", "errors")}
        return records(
            OPERATION_TOTALS, len(totals.keys), **_unpacked(totals.keys), **counts, **totals.figures()
        )

    def edges(self) -> Array:
        totals = self._edges
        counts = {name: totals.columns[name] for name in ("calls", "errors")}
        ends = {"caller": totals.keys >> 32, **_unpacked(totals.keys & 0xFFFFFFFF)}
        return records(
            EDGE_TOTALS, len(totals.keys), **ends, **counts, mean_latency=totals.mean("latency", "timed")
        )

    def percentiles(self, *percents: int) -> list[Array]:
        """Of each name's latencies, over all the stores."""
        return self._operations.percentiles(percents, self._operations.keys >> _STORE_BITS, len(self.names))

    def _by_name(self, column: str) -> Array:
        totals = self._operations
        return np.bincount(totals.keys >> _STORE_BITS, totals.columns[column], len(self.names)).astype(
            np.int64
        )

    def service_spans(self) -> Counter[str]:
        spans: Counter[str] = Counter()
        for (service, _), count in zip(self.names, self._by_name("spans").tolist(), strict=True):
            spans[service] += count
        return +spans

    def chart_data(self) -> Json:
        spans, errors, (p50, p99) = self._by_name("spans"), self._by_name("errors"), self.percentiles(50, 99)
        longest, edges = np.full(len(self.names), np.nan), self.edges()
        np.fmax.at(longest, self._operations.keys >> _STORE_BITS, self._operations.columns["longest"])
        calls: Counter[tuple[str, str]] = Counter()
        for caller, callee, count in zip(
            *(edges[field].tolist() for field in ("caller", "name", "calls")), strict=True
        ):
            calls[self.names[caller][0], self.names[callee][0]] += count
        return {
            "operation_count": int(np.count_nonzero(spans)),
            "operations": [
                {"name": "/".join(self.names[code]), "p50": p50[code], "p99": p99[code], "max": longest[code]}
                for code in self._highest(p99, ~np.isnan(p99))
            ],
            "errors": [
                [*self.names[code], int(errors[code]), int(spans[code])]
                for code in self._highest(errors, errors > 0)
            ],
            "service_spans": dict(sorted(self.service_spans().items(), key=lambda item: (-item[1], item[0]))),
            "service_calls": [[*pair, count] for pair, count in calls.most_common()],
        }

    def _highest(self, values: Array, is_listed: Array) -> list[int]:
        """Names settle ties, since their codes depend on the shards."""
        codes = np.flatnonzero(is_listed).tolist()
        return heapq.nsmallest(_CHARTED_OPERATIONS, codes, lambda code: (-values[code], self.names[code]))


def _unpacked(keys: Array) -> dict[str, Array]:
    return {"name": keys >> _STORE_BITS, "store": keys & (1 << _STORE_BITS) - 1}
