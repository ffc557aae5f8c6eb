"""Running totals for each operation and call edge of a store."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tailrace.sdk.arrays import NONE, Array, offsets_of, records
from tailrace.traces.graphs.forest import Forest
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

    def add(self, forest: Forest) -> Array:
        """Count a forest. Returns the edge id of each node that is not a root."""
        nodes, totals, errors = forest.nodes, self._operations, forest.node_errors()
        rows = totals.rows_of(nodes["operation"])
        totals.add("service_id", rows, nodes["service"], np.maximum)
        totals.add("nodes", rows, 1)
        totals.add("spans", rows, nodes["span_count"])
        totals.add("errors", rows, errors)
        totals.add_latencies(rows, nodes["avg_latency"], nodes["max_latency"])

        parents, timed = forest.parent_rows(), nodes["span_count"]
        if (is_untimed := np.isnan(forest.spans["duration"])).any():
            timed = timed - np.add.reduceat(is_untimed.astype(np.int64), offsets_of(timed)[:-1])
        callees = np.flatnonzero(parents != NONE)
        edges = self._edges.rows_of(rows[parents[callees]] << 32 | rows[callees])
        self._edges.add("calls", edges, nodes["span_count"][callees])
        self._edges.add("timed", edges, timed[callees])
        self._edges.add("latency", edges, timed[callees] * np.nan_to_num(nodes["avg_latency"][callees]))
        self._edges.add("errors", edges, errors[callees])
        return edges

    def operations(self) -> Array:
        totals = self._operations
        counts = {name: totals.columns[name] for name in ("service_id", "nodes", "spans", "errors")}
        return records(OPERATION, len(totals.keys), id=totals.keys, **counts, **totals.figures())

    def edges(self) -> Array:
        """In the order of their ids."""
        totals, ids = self._edges, self._operations.keys
        return records(
            EDGE,
            len(totals.keys),
            caller_id=ids[totals.keys >> 32],
            callee_id=ids[totals.keys & 0xFFFFFFFF],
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
