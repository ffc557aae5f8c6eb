"""Plan the stages. A shard of `read` takes files, of `build` a range of traces, and of `store` stores."""

from __future__ import annotations

from itertools import pairwise

from tailrace.sdk import InputError, Job
from tailrace.sdk.contract import Json, Results, share_out
from tailrace.traces.layout import (
    ALL_SPANS,
    BUCKETS,
    EXPECTS,
    SET_ASIDE,
    STORES,
    TABLES,
    Destination,
    assign_splits,
)
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import REASONS
from tailrace.traces.stages.losses import count_spans, no_graph_left
from tailrace.traces.stages.numbering import Inherited, number_names
from tailrace.traces.stages.reading import Gaps

_BYTES_PER_SHARD = 256 << 20
_SPANS_PER_SHARD = 5_000_000


def _source(job: Job[TraceOptions]) -> str:
    paths = [str(job.inputs[index].path) for index in assign_splits(job.inputs) or range(len(job.inputs))]
    return paths[0] if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1:,} more"


def plan_read(job: Job[TraceOptions], results: Results, splits: dict[int, int] | None = None) -> list[Json]:
    """`splits` gives each input's split, where their names do not."""
    splits = splits or assign_splits(job.inputs)
    sizes = [job.inputs[index].size for index in splits]
    groups = share_out(list(splits.items()), sizes, job.shard_count(sum(sizes), _BYTES_PER_SHARD))
    return [{"files": group} for group in groups]


def plan_build(
    job: Job[TraceOptions], results: Results, destination: Destination, inherited: Inherited | None = None
) -> list[Json]:
    spans = sum(result["spans"] for result in results["read"])
    if not spans:
        cause = f"there are no spans here: expected {EXPECTS}. {Gaps(results['read']).server_errors()}"
        raise InputError(_source(job), cause.strip())
    numbering = number_names(job, results["read"], destination, inherited).save(job)
    count = min(BUCKETS, job.shard_count(spans, _SPANS_PER_SHARD))
    bounds = (BUCKETS * shard // count for shard in range(count + 1))
    return [{"numbering": numbering, "buckets": buckets} for buckets in pairwise(bounds)]


def plan_store(job: Job[TraceOptions], results: Results, destination: Destination) -> list[Json]:
    counts = count_spans(results)
    # Where SQL has the spans all the same, this is a doubt.
    if not destination.has_tables and not any(counts[store] for store in destination.stores):
        raise InputError(_source(job), no_graph_left(results))

    def parts(*outputs: str) -> list[str]:
        return [
            part
            for output in outputs
            for result in results["build"]
            for part in result["parts"].get(output, ())
        ]

    def task(store: str, name: str, spans: int, *listed: str) -> Json:
        span_parts = parts(*(f"{other}/{ALL_SPANS}" for other in listed))
        return {"store": store, "name": name, "spans": spans, "parts": parts(store), "span_parts": span_parts}

    # Counting a span takes about a third of the time that storing it does.
    tasks = [task(TABLES, TABLES, counts["read"] // 3, *STORES)]
    tasks += [task(store, name, counts[store], store) for store, name in destination.stores.items()]
    if job.options.write_set_aside:
        tasks.append(task(SET_ASIDE, SET_ASIDE, sum(counts[reason] for reason in REASONS)))
    groups = share_out(
        tasks, [task["spans"] for task in tasks], job.shard_count(counts["read"], _SPANS_PER_SHARD)
    )
    shared = {"numbering": results["build"][0]["numbering"], "has_tables": destination.has_tables}
    return [shared | {"tasks": group} for group in groups]
