"""Put right what takes a whole trace to see: trace ids that were cut short, and Zipkin's parts of spans."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tailrace.sdk.arrays import NONE, Array, last_by
from tailrace.sdk.arrow import find_pairs, number_pairs
from tailrace.traces.graphs.zipkin import apply_zipkin_rules
from tailrace.traces.layout import SPLITS
from tailrace.traces.spans import ZIPKIN, Name, number_traces


def repair_traces(
    spans: Array, names: Sequence[Name], code_of: Callable[[Name], int], *, join_short_ids: bool
) -> tuple[Array, int]:
    """Change `spans`, which are whole traces. Returns each one's trace number, and a bound on those."""
    if join_short_ids:
        short, whole = find_short_ids(spans)
        spans["trace_high"][short] = spans["trace_high"][whole]
        labelled = spans["label"][whole] != 0
        spans["label"][short[labelled]] = spans["label"][whole[labelled]]
    ids, count = number_traces(spans)
    # The same trace id in the files of two splits is two traces.
    traces = ids * len(SPLITS) + spans["split"]
    if (spans["flags"] & ZIPKIN).any():
        apply_zipkin_rules(spans, traces, names, code_of)
    return traces, count * len(SPLITS)


def find_short_ids(spans: Array) -> tuple[Array, Array]:
    """The spans whose trace id is the low half of exactly one longer id, and a span with that id for each."""
    is_short = spans["trace_high"] == 0
    short, long = np.flatnonzero(is_short), np.flatnonzero(~is_short)
    if not len(short) or not len(long):
        return short[:0], short[:0]
    low, split = spans["trace_low"], spans["split"]
    lows, count = number_pairs(low[long], split[long])
    differs = spans["trace_high"][long] != spans["trace_high"][long[last_by(lows, count)[lows]]]
    long = long[np.bincount(lows[differs], minlength=count)[lows] == 0]
    found = find_pairs((low[long], split[long]), (low[short], split[short]))
    return short[found != NONE], long[found[found != NONE]]
