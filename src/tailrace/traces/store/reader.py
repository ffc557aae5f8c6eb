"""The Python reader."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from tailrace.sdk.storage.locations import PathLike, locate
from tailrace.sdk.storage.scratch import scratch_folder
from tailrace.traces.graphs.model import TraceGraph, TraceGraphNode
from tailrace.traces.graphs.unpickling import BadGraph, unpickle_graph
from tailrace.traces.layout import STORE_FILE
from tailrace.traces.store import queries
from tailrace.traces.store.database import Database, store_file

if TYPE_CHECKING:
    import pandas as pd

    from tailrace.traces.store.names import StoredNames


class TraceStore:
    """A store of ours or of TraceVAE's, read-only: a sequence of graphs, which can also give pandas frames.

    `path` is the store's folder, such as `dataset/processed/train`. Names come from the dataset's
    `id_manager`, or from the folder given as `id_manager`.
    """

    def __init__(self, path: PathLike, id_manager: PathLike | None = None) -> None:
        self._database = Database(store_file(locate(path)))
        self._id_manager = None if id_manager is None else locate(id_manager)
        self._resources = ExitStack()
        self._resources.callback(self._database.close)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *fault: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._database.count

    def __getitem__(self, index: int) -> TraceGraph:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no graph {index} among {len(self):,}")
        key = operator.index(index) % len(self)
        try:
            return unpickle_graph(self._database.pickle(key))
        except BadGraph as fault:
            raise self._database.fault(key, fault) from None

    def __iter__(self) -> Iterator[TraceGraph]:
        return map(self.__getitem__, range(len(self)))

    def find(self, trace_id: str | tuple[int, int]) -> list[int]:
        """The keys of a trace's graphs. The id is spelled as in the input, or is its high and low halves."""
        from tailrace.traces.readers.span_ids import format_trace_id, readings_of

        query = "SELECT key FROM graphs WHERE trace_id = ? ORDER BY key"
        with self._database.explained():
            for halves in readings_of(trace_id) if isinstance(trace_id, str) else [trace_id]:
                if rows := self._tables.connection.execute(query, [format_trace_id(*halves)]).fetchall():
                    return [key for (key,) in rows]
        return []

    def name(self, node: TraceGraphNode) -> tuple[str, str]:
        """A node's service and operation. An id with no name is shown as `#12`."""
        return self._names.of(node.service_id, node.operation_id)

    def failed_spans(self, key: int) -> list[tuple[int, int]]:
        """The node id and span id of each span in a graph whose status is an error."""
        return [
            (node_id, span_id) for _, node_id, span_id in self._database.failed_spans(range(key, key + 1))
        ]

    def stats(self, top: int = 10) -> dict[str, Any]:
        """The store's size, its `top` commonest structures and its `top` slowest operations."""
        with self._database.explained():
            tables = self._tables.connection
            return queries.sizes(tables) | {
                "structures": queries.commonest_structures(tables, top),
                "operations": queries.slowest_operations(tables, top),
            }

    def graphs(self) -> pd.DataFrame:
        """The `graphs` table, by key."""
        return self._frame("graphs").drop(columns="edge_ids")

    def edges(self) -> pd.DataFrame:
        """The `edges` table, by id."""
        return self._frame("edges")

    def operations(self) -> pd.DataFrame:
        """The `operations` table, by id."""
        return self._frame("operations")

    def nodes(self) -> pd.DataFrame:
        """A row for each node of each graph."""
        from tailrace.traces.store import forests, frames

        return frames.nodes_frame(forests.read_forests(self._database))

    def spans(self) -> pd.DataFrame:
        """A row for each span of each node."""
        from tailrace.traces.store import forests, frames

        return frames.spans_frame(forests.read_forests(self._database))

    def _frame(self, table: str) -> pd.DataFrame:
        from tailrace.traces.store.frames import table_frame

        with self._database.explained():
            return table_frame(self._tables, table)

    @cached_property
    def _names(self) -> StoredNames:
        from tailrace.traces.store.names import StoredNames

        return StoredNames(self._database, self._id_manager)

    @cached_property
    def _tables(self) -> Database:
        """TraceVAE's stores have no tables to query, so these are made in a temporary file."""
        if self._database.has_tables:
            return self._database
        from tailrace.traces.store.forests import read_forests
        from tailrace.traces.store.packing import pack
        from tailrace.traces.store.writer import write_store

        path = self._resources.enter_context(scratch_folder()) / STORE_FILE
        graphs = (pack(forest, "train") for forest in read_forests(self._database))
        write_store(path, graphs, self._names.from_maps, 1)
        tables = Database(path)
        self._resources.callback(tables.close)
        return tables
