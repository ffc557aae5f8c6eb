"""Fix what takes a whole trace to see: trace ids that were cut short, spans in parts, and shared span ids."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tailrace.sdk.arrays import NONE, Array, last_by, lowest_by
from tailrace.sdk.arrow import find_pairs, number_pairs
from tailrace.traces.graphs.shared_ids import mark_servers, separate_ids
from tailrace.traces.graphs.zipkin import merge_parts
from tailrace.traces.layout import LATENCY, NORMAL, SPLITS, TEST, UNSPLIT
from tailrace.traces.spans import SHARED, TRACEVAE, ZIPKIN, Name, number_traces


def repair_traces(
    spans: Array, names: Sequence[Name], code_of: Callable[[Name], int], *, join_short_ids: bool | None
) -> tuple[Array, int]:
    """Change `spans`, which are whole traces. Returns each one's trace number, and a bound on those."""
    is_exported = spans["flags"] & TRACEVAE == 0
    if join_short_ids is not False:
        short, full = find_short_ids(spans)
        is_joined = is_exported[short] | bool(join_short_ids)
        spans["trace_high"][short[is_joined]] = spans["trace_high"][full[is_joined]]
        labelled = is_joined & (spans["label"][full] != NORMAL)
        spans["label"][short[labelled]] = spans["label"][full[labelled]]
    ids, count = number_traces(spans)
    splits = spans["split"]
    if splits.max() == UNSPLIT and splits.min() == TEST:  # A trace that reaches into a merge's scored day.
        splits[:] = lowest_by(ids, splits, count)[ids]
    # The same trace id in the files of two splits is two traces.
    traces, count = ids * len(SPLITS) + splits, count * len(SPLITS)
    if is_exported.any():
        _spread_labels(spans, traces, count, is_exported)
        ranks = np.zeros(len(spans), np.int64)
        if (spans["flags"] & ZIPKIN).any():
            ranks = merge_parts(spans, traces, names, code_of)
        mark_servers(spans, traces, names)
        if ranks.any() or (spans["flags"] & SHARED).any():
            separate_ids(spans, traces, names, ranks)
    return traces, count


def _spread_labels(spans: Array, traces: Array, count: int, is_exported: Array) -> None:
    """Outside TraceVAE's table a label is of a whole trace, even if only one piece of it has it."""
    labelled = np.flatnonzero(spans["label"] != NORMAL)
    if len(labelled):
        strongest = lowest_by(traces[labelled], spans["label"][labelled], count)[traces]
        takes = is_exported & (strongest <= LATENCY)
        spans["label"][takes] = strongest[takes]


def find_short_ids(spans: Array) -> tuple[Array, Array]:
    """The spans whose trace id is the low half of exactly one longer id, and a span with that id for each."""
    is_short = spans["trace_high"] == 0
    short, long = np.flatnonzero(is_short), np.flatnonzero(~is_short)
    if not len(short) or not len(long):
        return short[:0], short[:0]
    groups, count = number_pairs(spans["trace_low"], spans["split"])
    full = np.append(long, NONE)[last_by(groups[long], count)]
    full[groups[long[spans["trace_high"][long] != spans["trace_high"][full[groups[long]]]]]] = NONE
    # With a root of its own beside the long id's, a short id is another trace.
    roots = [rows[spans["parent_id"][rows] == 0] for rows in (long, short)]
    is_new = find_pairs(*((groups[rows], spans["span_id"][rows]) for rows in roots)) == NONE
    full[np.intersect1d(groups[roots[0]], groups[roots[1][is_new]])] = NONE
    found = full[groups[short]]
    return short[found != NONE], found[found != NONE]
