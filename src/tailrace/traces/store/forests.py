"""Read a store as Forests."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tailrace.sdk.arrays import NONE
from tailrace.sdk.arrow import find_pairs
from tailrace.traces.graphs.forest import Forest
from tailrace.traces.graphs.pickling import unpickle_own
from tailrace.traces.graphs.recovery import forest_of
from tailrace.traces.graphs.unpickling import BadGraph, unpickle_graph
from tailrace.traces.store.database import Database

_BATCH_BYTES = 4 << 20


def read_forests(database: Database) -> Iterator[Forest]:
    """Its graphs in order. Each one's position is its key."""
    pickles, size = [], 0
    for key in range(database.count):
        pickles.append(database.pickle(key))
        size += len(pickles[-1])
        if size >= _BATCH_BYTES or key == database.count - 1:
            keys = range(key + 1 - len(pickles), key + 1)
            forest = unpickle_own(pickles) or Forest.join(
                list(map(_load, [database] * len(keys), keys, pickles))
            )
            forest.graphs["position"] = keys
            if failed := database.failed_spans(keys):
                failed_keys, _, failed_ids = np.array(failed).T
                spans = np.repeat(keys, forest.graphs["span_count"]), forest.spans["span_id"]
                forest.spans["failed"] = find_pairs((failed_keys, failed_ids), spans) != NONE
            yield forest
            pickles, size = [], 0


def _load(database: Database, key: int, data: bytes) -> Forest:
    try:
        return forest_of(unpickle_graph(data))
    except BadGraph as fault:
        raise database.fault(key, fault) from None
