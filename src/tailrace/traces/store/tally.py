"""Running totals for each operation and call edge of a store."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tailrace.sdk.arrays import NONE, Array, records
from tailrace.traces.ids.maps import Names
from tailrace.traces.store.latencies import FIGURES, Columns, Latencies

#: The columns of the table `operations`, without the names.
OPERATION = np.dtype(
    [(name, "i8") for name in ("id", "service_id", "nodes", "spans")]
    + [(name, "f8") for name in FIGURES]
    + [("errors", "i8")]
)
EDGE = np.dtype(
    [("caller_id", "i8"), ("callee_id", "i8"), ("calls", "i8"), ("mean_latency", "f8"), ("errors", "i8")]
)


class Tally:
    """An operation's latencies are the mean latencies of its nodes, as the model sees them."""

    def __init__(self) -> None:
        self._operations = Latencies(service_id=0, nodes=0, spans=0, errors=0)
        self._edges = Columns(calls=0, timed=0, latency=0.0, errors=0)

    def add(self, nodes: Array) -> Array:
        """Count PACKED_NODE records. Returns the edge id of each that is not a root."""
        totals = self._operations
        rows = totals.rows_of(nodes["operation"])
        totals.add("service_id", rows, nodes["service"], np.maximum)
        totals.add("nodes", rows, 1)
        totals.add("spans", rows, nodes["span_count"])
        totals.add("errors", rows, nodes["errors"])
        totals.add_latencies(rows, nodes["avg_latency"], nodes["max_latency"])

        called = nodes.compress(nodes["caller"] != NONE)
        edges = self._edges.rows_of(called["caller"].astype(np.int64) << 32 | called["operation"])
        self._edges.add("calls", edges, called["span_count"])
        self._edges.add("timed", edges, called["timed"])
        self._edges.add("latency", edges, called["timed"] * np.nan_to_num(called["avg_latency"]))
        self._edges.add("errors", edges, called["errors"])
        return edges

    def operations(self) -> Array:
        totals = self._operations
        counts = {name: totals.columns[name] for name in ("service_id", "nodes", "spans", "errors")}
        return records(OPERATION, len(totals.keys), id=totals.keys, **counts, **totals.figures())

    def edges(self) -> Array:
        """In the order of their ids."""
        totals = self._edges
        return records(
            EDGE,
            len(totals.keys),
            caller_id=totals.keys >> 32,
            callee_id=totals.keys & 0xFFFFFFFF,
            calls=totals.columns["calls"],
            mean_latency=totals.mean("latency", "timed"),
            errors=totals.columns["errors"],
        )

    def edge_rows(self, names: Names) -> Iterator[tuple[object, ...]]:
        services = dict(
            zip(self._operations.keys.tolist(), self._operations.columns["service_id"].tolist(), strict=True)
        )
        for number, edge in enumerate(self.edges()):
            caller, callee, *figures = edge.item()
            yield (
                number,
                caller,
                callee,
                *names.of(services[caller], caller),
                *names.of(services[callee], callee),
                *figures,
            )


def operation_rows(operations: Array, names: Names) -> Iterator[tuple[object, ...]]:
    for operation in operations:
        id_, service_id, *figures = operation.item()
        yield id_, service_id, *names.of(service_id, id_), *figures
