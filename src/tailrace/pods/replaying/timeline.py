"""GPU use and fragmentation after each event of a replay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cache

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import Array

MEASURES = ("pods_waiting", "pods_running", "gpus_in_use", "gpus_fragmented", "gpus_unusable")


def timeline(pods: pa.Table, node_gpus: Mapping[str, float]) -> pa.Table:
    """A row for each moment at which something changed, with the state from then on.

    Fragmented GPUs are the free ones of nodes that are partly in use. Unusable GPUs are the free ones of
    nodes that have too few left for a pod, averaged over the workload's GPU pods.
    """
    # In thousandths, which add up exactly.
    capacity = {name: round(gpus * 1000) for name, gpus in node_gpus.items()}
    rows = pods.filter(pods["created_seconds"].is_valid()).to_pylist()
    sizes = np.sort([round(gpus * 1000) for gpus in pods["gpus"].to_pylist() if gpus])

    @cache
    def waste(total: int, used: int) -> Array:
        free = max(0, total - used)
        too_large = 1 - np.searchsorted(sizes, free, side="right") / len(sizes) if len(sizes) else 0
        return np.array([free if used else 0, free * too_large])

    events = [(0.0, 0, 0, None, 0)]
    for row in rows:
        node, milli = row["node"], round(row["gpus"] * 1000)
        events.append((row["arrival_seconds"], 1, 0, None, 0))
        if node:
            events.append((row["start_seconds"], -1, 1, node, milli))
        if row["end_seconds"] is not None:
            events.append(
                (row["end_seconds"], 0, -1, node, -milli) if node else (row["end_seconds"], -1, 0, None, 0)
            )
    events.sort(key=lambda event: event[0])

    used: Counter[str] = Counter()
    changes = np.zeros((len(events), len(MEASURES)))
    changes[0, 3:] = sum(waste(total, 0) for total in capacity.values())
    for change, (_, waiting, running, node, milli) in zip(changes, events, strict=True):
        change[:3] = waiting, running, milli
        if node and milli:
            total = capacity.get(node, 0)
            change[3:] = waste(total, used[node] + milli) - waste(total, used[node])
            used[node] += milli
    seconds = np.array([event[0] for event in events])
    is_last = np.append(seconds[1:] != seconds[:-1], True)
    waiting, running, *gpus = changes.cumsum(axis=0)[is_last].T
    columns = [
        waiting.astype(np.int64),
        running.astype(np.int64),
        *(np.abs(milli.round(3)) / 1000 for milli in gpus),
    ]
    return pa.table({"seconds": seconds[is_last], **dict(zip(MEASURES, columns, strict=True))})


def means_between(states: pa.Table, measure: str, bounds: Array) -> Array:
    """The measure's mean over time between each two neighbouring bounds. The last state lasts for ever."""
    seconds, values = states["seconds"].to_numpy(), states[measure].to_numpy()
    areas = np.concatenate([[0], np.cumsum(values[:-1] * np.diff(seconds))])
    last = np.searchsorted(seconds, bounds, side="right") - 1
    return np.diff(areas[last] + values[last] * (bounds - seconds[last])) / np.diff(bounds)
