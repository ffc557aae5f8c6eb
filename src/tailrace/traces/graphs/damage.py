"""Count what building the graphs did to the traces that a user would miss most."""

from __future__ import annotations

from collections import Counter

import numpy as np

from tailrace.sdk.arrays import Array, lowest_by
from tailrace.traces.layout import NORMAL, TEST, TRAIN
from tailrace.traces.spans import (
    DATABASE_ROW,
    FAILED,
    MIXED_LABELS,
    NO_START,
    NO_STORE,
    ORPHAN,
    REASONS,
    STORED,
    TOO_LARGE,
    TRAINING_ANOMALY,
    UNKNOWN_OPERATION,
)

#: Before a reason, the key that counts the labelled anomalies which lost spans for that reason.
ANOMALIES_LOST_TO = "anomalies:"


def count_damage(spans: Array, traces: Array, trace_count: int) -> Counter[str]:
    """`spans` are the BUILT_SPAN records of whole traces."""

    def traces_with(mask: Array) -> Array:
        return np.bincount(traces[mask], minlength=trace_count) > 0

    fates, stores, failed = spans["fate"], spans["store"], spans["flags"] & FAILED != 0
    is_stored = traces_with(fates == STORED)
    counts = {
        "traces": np.count_nonzero(np.bincount(traces)),
        "errors": failed.sum(),
        "untimed": np.sum((spans["start"] == NO_START) | np.isnan(spans["duration"])),
        "failed_in_train": traces_with(failed & (stores == TRAIN)).sum(),
        "cut_traces": np.sum(is_stored & traces_with(fates == UNKNOWN_OPERATION)),
    }
    # The user asked for the other two fates. A database row is no part of a graph, whatever its label.
    labelled = (spans["label"] != NORMAL) & ~np.isin(fates, (DATABASE_ROW, MIXED_LABELS, TRAINING_ANOMALY))
    if labelled.any():
        is_anomaly = traces_with(labelled)
        is_kept = traces_with((stores > TEST) & (stores != NO_STORE))
        # A stray span whose parent the collector lost is too small to store, but it cuts nothing.
        cuts = np.isin(fates, (UNKNOWN_OPERATION, ORPHAN, TOO_LARGE))
        is_lost = is_anomaly[traces] & (cuts | (labelled & ~is_kept[traces]))
        reasons = lowest_by(traces[is_lost], fates[is_lost], trace_count)
        is_split = sum(traces_with(stores == store).astype(int) for store in range(TEST, NO_STORE)) > 1
        is_split |= is_stored & ~is_kept
        reasons[is_anomaly & is_split] = MIXED_LABELS
        counts["anomalies"] = is_anomaly.sum()
        counts |= {ANOMALIES_LOST_TO + reason: np.sum(reasons == n) for n, reason in enumerate(REASONS)}
    return Counter({name: int(count) for name, count in counts.items()})
