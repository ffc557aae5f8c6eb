"""The rows of the `graphs` and `errors` tables."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.sdk.arrays import Array, offsets_of, owners, runs
from tailrace.sdk.arrow import to_arrow, to_arrow_text
from tailrace.traces.graphs.forest import Forest


def graph_columns(forest: Forest, edge_ids: Array) -> list[list[Any]]:
    """All but `key`. There is an edge id for each node that is not a root."""
    graphs = forest.graphs
    root_spans = forest.spans[forest.span_bounds()[:-1]]
    roots = forest.nodes["operation"][forest.node_bounds()[:-1]].tolist()
    digits = np.stack([graphs["trace_high"], graphs["trace_low"]], axis=1, dtype=">i8").tobytes()
    depths = graphs["depth"].tolist()
    return [
        digits.hex(" ", 16).split(),
        graphs["parent_id"].tolist(),
        pc.cast(to_arrow(root_spans["start"]).view(pa.timestamp("us")), pa.string()).to_pylist(),
        root_spans["duration"].tolist(),
        graphs["node_count"].tolist(),
        graphs["span_count"].tolist(),
        depths,
        roots,
        [
            f"{root}:{depth}:{rest}"
            for root, depth, rest in zip(roots, depths, _operation_sets(forest), strict=True)
        ],
        [f"[{listed}]" for listed in _joined_numbers(edge_ids, graphs["node_count"] - 1)],
        np.bincount(_failed_spans(forest)[1], minlength=len(graphs)).tolist(),
    ]


def error_rows(forest: Forest, first_key: int) -> list[tuple[int, ...]]:
    """The rows of the `errors` table."""
    failed, graphs = _failed_spans(forest)
    nodes = np.searchsorted(offsets_of(forest.nodes["span_count"]), failed, "right") - 1
    node_ids = nodes - forest.node_bounds()[graphs]
    columns = first_key + graphs, node_ids, forest.spans["span_id"][failed], forest.nodes["operation"][nodes]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _failed_spans(forest: Forest) -> tuple[Array, Array]:
    """The index of each span that failed, and of its graph."""
    failed = np.flatnonzero(forest.spans["failed"])
    return failed, np.searchsorted(forest.span_bounds(), failed, "right") - 1


def _operation_sets(forest: Forest) -> list[str]:
    keys = np.sort(owners(forest.graphs["node_count"]) << 32 | forest.nodes["operation"])
    keys = keys[runs(keys)[0]]
    return _joined_numbers(keys & 0xFFFFFFFF, np.bincount(keys >> 32))


def _joined_numbers(numbers: Array, counts: Array) -> list[str]:
    """Each run of numbers as text, with commas."""
    lists = pa.LargeListArray.from_arrays(
        to_arrow(offsets_of(counts)), pc.cast(to_arrow(numbers), pa.string())
    )
    return pc.binary_join(lists, to_arrow_text(",")).to_pylist()
