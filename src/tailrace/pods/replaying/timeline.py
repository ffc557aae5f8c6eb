"""GPU use and fragmentation after each event of a replay or a simulation."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.sdk.arrays import Array, runs

MEASURES = ("pods_waiting", "pods_running", "gpus_in_use", "gpus_fragmented", "gpus_unusable")

_COLUMNS = ["gpus", "node", "arrival_seconds", "start_seconds", "end_seconds"]
#: Thousandths of a GPU, and MIG's sevenths, are whole numbers of these parts, which add up exactly.
_PARTS = 7000


def timeline(pods: pa.Table, node_gpus: Mapping[str, float]) -> pa.Table:
    """A row for each moment at which something changed, with the state from then on.

    Fragmented GPUs are the free ones of nodes that are partly in use. Unusable GPUs are the free ones of
    nodes that have too few left for a pod, averaged over the workload's GPU pods.
    """
    capacity = np.rint(np.array([*node_gpus.values(), 0]) * _PARTS)  # The last stands for any other node.
    sizes = np.rint(pods["gpus"].to_numpy() * _PARTS)
    sizes = np.sort(sizes[sizes > 0])

    def waste(total: Array, used: Array) -> Array:
        free = np.maximum(0, total - used)
        too_large = 1 - np.searchsorted(sizes, free, side="right") / len(sizes) if len(sizes) else 0
        return np.stack([free * (used > 0), free * too_large])

    created = pods.select(_COLUMNS).filter(pods["created_seconds"].is_valid())
    arrival, start, end = (
        created[f"{name}_seconds"].cast("float64").to_numpy() for name in ("arrival", "start", "end")
    )
    is_placed, has_ended = created["node"].is_valid().to_numpy(), ~np.isnan(end)
    waiting = np.concatenate([start[is_placed], end[has_ended & ~is_placed]])
    moments = np.concatenate([start[is_placed], end[has_ended & is_placed]])
    seconds = np.unique(np.concatenate([[0], arrival, waiting, moments]))

    def so_far(times: Array, changes: Array | None = None) -> Array:
        return np.bincount(np.searchsorted(seconds, times), changes, len(seconds)).cumsum()

    # Each node's changes in turn, in the order of time.
    rows = np.concatenate([np.flatnonzero(is_placed), np.flatnonzero(has_ended & is_placed)])
    signs = np.where(np.arange(len(rows)) < is_placed.sum(), 1, -1)
    names = pa.array(list(node_gpus), pa.string())
    nodes = pc.index_in(created["node"].cast(pa.string()), names).fill_null(len(names)).to_numpy()[rows]
    order = np.lexsort([moments, nodes])
    nodes, moments, signs = nodes[order], moments[order], signs[order]
    changes = signs * np.rint(created["gpus"].to_numpy() * _PARTS)[rows[order]]
    firsts, counts = runs(nodes)
    used = changes.cumsum()
    used -= (used - changes)[firsts].repeat(counts)
    wasted = waste(capacity[nodes], used) - waste(capacity[nodes], used - changes)
    at_first = waste(capacity, np.zeros_like(capacity)).sum(axis=1)
    gpus = [so_far(moments, changes), *(at_first[n] + so_far(moments, wasted[n]) for n in range(2))]
    columns = [
        so_far(arrival) - so_far(waiting),
        so_far(moments, signs).astype(np.int64),
        *(np.abs(parts / _PARTS).round(6) for parts in gpus),
    ]
    return pa.table({"seconds": seconds, **dict(zip(MEASURES, columns, strict=True))})


def means_between(states: pa.Table, measure: str, bounds: Array) -> Array:
    """The measure's mean over time between each two neighbouring bounds. The last state lasts for ever."""
    seconds, values = states["seconds"].to_numpy(), states[measure].to_numpy()
    areas = np.concatenate([[0], np.cumsum(values[:-1] * np.diff(seconds))])
    last = np.searchsorted(seconds, bounds, side="right") - 1
    return np.diff(areas[last] + values[last] * (bounds - seconds[last])) / np.diff(bounds)
