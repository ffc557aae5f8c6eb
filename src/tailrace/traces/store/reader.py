"""The Python reader."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tailrace.sdk import UsageError
from tailrace.sdk.contract import Meter
from tailrace.sdk.storage import PathLike, locate, scratch_folder
from tailrace.traces.graphs.model import TraceGraph, TraceGraphNode
from tailrace.traces.graphs.unpickling import BadGraph, unpickle_graph
from tailrace.traces.layout import ID_MANAGER, STORE_FILE
from tailrace.traces.store import queries
from tailrace.traces.store.database import Database, store_file

if TYPE_CHECKING:
    import pandas as pd

    from tailrace.traces.ids.maps import Names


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
        """The keys of a trace's graphs. The id is hexadecimal, or its high and low halves."""
        from tailrace.traces.readers.hex_ids import TRACE_BYTES, BadId, format_trace_id, parse_ids

        try:
            halves = parse_ids([trace_id], TRACE_BYTES)[0].tolist() if isinstance(trace_id, str) else trace_id
        except BadId as fault:
            raise UsageError(str(fault)) from None
        with self._database.explained():
            query = "SELECT key FROM graphs WHERE trace_id = ? ORDER BY key"
            return [key for (key,) in self._tables.connection.execute(query, [format_trace_id(*halves)])]

    def name(self, node: TraceGraphNode) -> tuple[str, str]:
        """A node's service and operation. An id with no name is shown as `#12`."""
        stored = self._stored_names.get(node.operation_id)
        return stored or self._names.of(node.service_id, node.operation_id)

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
    def _stored_names(self) -> dict[int, tuple[str, str]]:
        if not self._database.has_tables:
            return {}
        with self._database.explained():
            rows = self._database.connection.execute("SELECT id, service, operation FROM operations")
            return {id_: (service, operation) for id_, service, operation in rows}

    @cached_property
    def _names(self) -> Names:
        from tailrace.traces.ids.maps import IdMaps, Names

        if self._id_manager is not None:
            return Names(IdMaps.read(self._id_manager))
        file = self._database.file
        root = (file.absolute() if isinstance(file, Path) else file).parent.parent.parent
        return Names(IdMaps.find(root / ID_MANAGER) or IdMaps())

    @cached_property
    def _tables(self) -> Database:
        """TraceVAE's stores have no tables to query, so these are made in a temporary file."""
        if self._database.has_tables:
            return self._database
        from tailrace.traces.store.forests import read_forests
        from tailrace.traces.store.writer import write_store

        path = self._resources.enter_context(scratch_folder()) / STORE_FILE
        write_store(path, "train", read_forests(self._database), self._names, 1, Meter())
        tables = Database(path)
        self._resources.callback(tables.close)
        return tables
