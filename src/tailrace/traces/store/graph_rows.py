"""The rows of the `graphs` and `errors` tables."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.sdk.arrays import Array, offsets_of, owners, runs
from tailrace.sdk.arrow import to_arrow, to_arrow_text, to_numpy
from tailrace.traces.store.packing import PackedGraphs
from tailrace.traces.store.parquet import nullable, timestamps, trace_ids

GRAPH_COLUMNS = {
    "key": pa.int64(),
    "trace_id": pa.string(),
    "parent_id": pa.int64(),
    "start": pa.timestamp("us"),
    "latency": pa.float64(),
    **dict.fromkeys(("nodes", "spans", "depth", "root_operation_id"), pa.int64()),
    "structure": pa.string(),
    "edge_ids": pa.string(),
    "errors": pa.int64(),
}


def graph_columns(packed: PackedGraphs, edge_ids: Array, first_key: int) -> dict[str, pa.Array]:
    """There is an edge id for each node that is not a root."""
    graphs = packed.graphs
    columns = root_columns(graphs)
    root, depth = (pc.cast(columns[name], pa.string()) for name in ("root_operation_id", "depth"))
    edges = _joined_numbers(edge_ids, graphs["node_count"] - 1)
    return {
        "key": to_arrow(first_key + np.arange(len(graphs))),
        **columns,
        "structure": pc.binary_join_element_wise(root, depth, _operation_sets(packed), to_arrow_text(":")),
        "edge_ids": pc.binary_join_element_wise(to_arrow_text("["), edges, *map(to_arrow_text, ("]", ""))),
    }


def root_columns(graphs: Array) -> dict[str, pa.Array]:
    """The columns that a graph also has if no store holds it."""
    counts = {"nodes": graphs["node_count"], "spans": graphs["span_count"], "depth": graphs["depth"]}
    counts |= {
        "parent_id": graphs["parent_id"],
        "root_operation_id": graphs["operation"],
        "errors": graphs["errors"],
    }
    return {
        "trace_id": trace_ids(graphs),
        "start": timestamps(graphs["start"]),
        "latency": nullable(graphs["duration"]),
        **{name: to_arrow(column.astype(np.int64)) for name, column in counts.items()},
    }


def sqlite_rows(columns: dict[str, pa.Array]) -> list[tuple[Any, ...]]:
    columns = columns | {"start": pc.cast(columns["start"], pa.string())}
    return list(zip(*(_as_list(columns[name]) for name in GRAPH_COLUMNS), strict=True))


def _as_list(column: pa.Array) -> list[Any]:
    return (
        column.to_pylist() if column.null_count or column.type == pa.string() else to_numpy(column).tolist()
    )


def error_rows(packed: PackedGraphs, first_key: int) -> list[tuple[int, ...]]:
    """The rows of the `errors` table."""
    keys = first_key + owners(packed.graphs["errors"])
    columns = keys, *(packed.errors[name] for name in ("node_id", "span_id", "operation"))
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _operation_sets(packed: PackedGraphs) -> pa.Array:
    keys = np.sort(owners(packed.graphs["node_count"]) << 32 | packed.nodes["operation"])
    keys = keys[runs(keys)[0]]
    return _joined_numbers(keys & 0xFFFFFFFF, np.bincount(keys >> 32))


def _joined_numbers(numbers: Array, counts: Array) -> pa.Array:
    """Each run of numbers as text, with commas."""
    lists = pa.LargeListArray.from_arrays(
        to_arrow(offsets_of(counts)), pc.cast(to_arrow(numbers), pa.string())
    )
    return pc.binary_join(lists, to_arrow_text(","))
