"""Score each trace of a day against normal ones, and write the scores and a list of the worst."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tailrace.sdk import Summary, write_json
from tailrace.sdk.arrays import NONE, Array, last_by, records
from tailrace.sdk.contract import Json
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.atomic import atomic_folder
from tailrace.sdk.storage.locations import Location
from tailrace.traces.analysis.blame import Blame
from tailrace.traces.analysis.calls import Calls, Operations
from tailrace.traces.analysis.normal import (
    LATENCY_LIMIT,
    NEW_SET,
    REASONS,
    STRUCTURE_LIMIT,
    Normal,
    NormalCounts,
)
from tailrace.traces.analysis.sources import Paths, open_sources
from tailrace.traces.layout import SCORES, WORST
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import NO_START, SPAN, Name, bucket_of

VERSION = 1

_LISTED = 20
_SCHEMA = pa.schema(
    {
        "trace_id": pa.string(),
        "start": pa.timestamp("us"),
        "latency": pa.float64(),
        "spans": pa.int64(),
        "errors": pa.int64(),
        "structure_score": pa.float64(),
        "structure_operation": pa.string(),
        "structure_reason": pa.string(),
        "latency_score": pa.float64(),
        "latency_operation": pa.string(),
        "severity": pa.float64(),
        "operation": pa.string(),
        "reason": pa.string(),
        "service": pa.string(),
    },
    {"tailrace_format_version": str(VERSION)},
)


def score_day(normal: Paths, day: Paths, output: Location, options: TraceOptions, meter: Meter) -> Summary:
    operations, counts = Operations(), NormalCounts()
    with open_sources(normal, day, options, meter) as (usual, scored), atomic_folder(output) as folder:
        usual.only_normal = True
        for calls in usual.calls(operations):
            counts.add(calls)
        model, figures, worst = Normal(counts), Counter[str](), _SCHEMA.empty_table()
        blame = Blame(model, scored.calls(operations), operations)
        with pq.ParquetWriter(Path(folder, SCORES), _SCHEMA, compression="zstd") as writer:
            for calls in scored.calls(operations):
                table = _score(model, blame, calls, operations.names)
                writer.write_table(table)
                figures.update(_count(table))
                order = [("severity", "descending"), ("trace_id", "ascending")]
                worst = pa.concat_tables([worst, table]).sort_by(order)[:_LISTED]
        listed = [_as_json(row) for row in worst.to_pylist() if row["severity"] >= 1]
        write_json(folder / WORST, {"format_version": VERSION, "traces": listed}, durable=False)
    warnings = [*usual.warnings, *scored.warnings]
    if counts.traces < 10**STRUCTURE_LIMIT:
        warnings.append(f"{usual} has only {counts.traces} normal traces, too few to tell what is rare.")
    traces = figures["traces"]
    return Summary(
        "traces", traces, traces, figures=dict(figures), details={"worst": listed}, warnings=warnings
    )


def _count(table: pa.Table) -> dict[str, int]:
    limits = {
        "unusual": ("severity", 1),
        "unusual_structure": ("structure_score", STRUCTURE_LIMIT),
        "unusual_latency": ("latency_score", LATENCY_LIMIT),
    }
    counts = {
        name: pc.sum(pc.greater_equal(table[column], limit)).as_py()
        for name, (column, limit) in limits.items()
    }
    return {"traces": len(table), **counts}


def _as_json(row: Json) -> Json:
    return row | {"start": row["start"] and row["start"].isoformat()}


def _highest(groups: Array, values: Array, count: int) -> tuple[Array, Array]:
    """Each group's highest value, or 0, and the index of a member that has it, or NONE."""
    highest = np.zeros(count)
    np.maximum.at(highest, groups, values)
    best = np.flatnonzero((values == highest[groups]) & (values > 0))
    return highest, np.append(best, NONE)[last_by(groups[best], count)]


def _structure(model: Normal, calls: Calls) -> tuple[Array, Array, Array, Array]:
    """Each trace's score, its oddest handler, the operation that is odd there, and the reason."""
    spans, blamed, reasons, scores = model.structure_scores(calls)
    highest, best = _highest(calls.trace[spans], scores, len(calls.trace_ids))
    # For a new set of calls, the one call that is least usual there tells more than the handler's name.
    single = np.flatnonzero(reasons != NEW_SET)
    least_usual = np.append(single, NONE)[_highest(spans[single], scores[single], len(calls.trace))[1]][spans]
    better = np.flatnonzero((reasons == NEW_SET) & (least_usual != NONE))
    blamed[better], reasons[better] = blamed[least_usual[better]], reasons[least_usual[better]]
    handlers, operations, reasons = (np.append(column, NONE)[best] for column in (spans, blamed, reasons))
    return highest, handlers, operations, reasons


def _score(model: Normal, blame: Blame, calls: Calls, names: Sequence[Name]) -> pa.Table:
    count, longest, starts = len(calls.trace_ids), calls.longest, calls.trace_starts
    own_times, waits = model.latency_scores(calls, longest)
    latency, slowest = _highest(calls.trace, np.maximum(own_times, waits), count)
    is_queued = np.append(waits > own_times, False)[slowest]
    slow = np.where(is_queued, calls.operation[slowest], blame.for_slow(calls, slowest))
    structure, handlers, odd, reasons = _structure(model, calls)
    severities = structure / STRUCTURE_LIMIT, latency / LATENCY_LIMIT
    is_structure = severities[0] > severities[1]

    def named(operations: Array, parts: int = 2) -> pa.Array:
        used, places = np.unique(operations, return_inverse=True)
        texts = [None if code == NONE else "/".join(names[code][:parts]) for code in used.tolist()]
        return pa.array(texts, pa.string()).take(places)

    def worded(codes: Array) -> pa.Array:
        return pa.array([*REASONS, "slow", "wait in a queue"]).take(pa.array(codes, mask=codes == NONE))

    columns = [
        calls.trace_ids.astype(">i8").tobytes().hex(" ", 16).split(),
        pa.array(starts, pa.timestamp("us"), mask=starts >= NO_START),
        longest,
        np.bincount(calls.trace),
        np.bincount(calls.trace[calls.failed], minlength=count),
        structure,
        named(odd),
        worded(reasons),
        latency,
        named(slow),
        np.maximum(*severities),
        named(np.where(is_structure, odd, slow)),
        worded(np.select([is_structure, slow != NONE], [reasons, len(REASONS) + is_queued], NONE)),
        named(np.where(is_structure, blame.for_odd(calls, handlers, odd, reasons), slow), parts=1),
    ]
    # In an order that does not depend on how the traces were divided into batches.
    high, low = calls.trace_ids.T
    order = np.lexsort((low, high, bucket_of(records(SPAN, count, trace_high=high, trace_low=low))))
    return pa.table(columns, schema=_SCHEMA).take(order)
