"""Plan the stages. A shard of `read` takes files or a piece of one, `build` traces, and `store` outputs."""

from __future__ import annotations

from itertools import groupby, pairwise

from tailrace.sdk import InputError, Job
from tailrace.sdk.contract import Json, Results, share_out
from tailrace.traces.layout import (
    ALL_SPANS,
    BUCKETS,
    EXPECTS,
    SET_ASIDE,
    STORE_FILE,
    STORES,
    TABLES,
    Destination,
    assign_splits,
)
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.pieces import cut_into_pieces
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
    sizes = {index: job.inputs[index].size for index in splits}
    count, total = job.shard_count(sum(sizes.values()), _BYTES_PER_SHARD), max(1, sum(sizes.values()))
    pieces = {
        index: [] if job.sources else cut_into_pieces(job.inputs[index], count * size // total, job.options)
        for index, size in sizes.items()
    }
    shards: list[Json] = []
    for is_cut, neighbours in groupby(splits.items(), lambda entry: bool(pieces[entry[0]])):
        files = list(neighbours)
        if is_cut:
            shards += [
                {"files": [(index, split)], "piece": piece, "size": sizes[index] // len(pieces[index])}
                for index, split in files
                for piece in pieces[index]
            ]
        else:
            own = [sizes[index] for index, _ in files]
            groups = share_out(files, own, max(1, round(count * sum(own) / total)))
            shards += [{"files": group} for group in groups]
    return shards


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

    def task(kind: str, store: str, name: str, spans: int, *listed: str) -> Json:
        span_parts = parts(*(f"{other}/{ALL_SPANS}" for other in listed))
        own = [] if kind == ALL_SPANS else parts(store)
        return {
            "kind": kind,
            "store": store,
            "name": name,
            "spans": spans,
            "parts": own,
            "span_parts": span_parts,
        }

    # Each file has one writer, and each of these takes about as long for a span.
    tasks = [task(STORE_FILE, store, name, counts[store]) for store, name in destination.stores.items()]
    tasks.append(task(TABLES, TABLES, TABLES, counts["read"], *STORES))
    tasks += [
        task(ALL_SPANS, store, name, counts[store], store) for store, name in destination.stores.items()
    ]
    if job.options.write_set_aside:
        tasks.append(task(SET_ASIDE, SET_ASIDE, SET_ASIDE, sum(counts[reason] for reason in REASONS)))
    groups = share_out(
        tasks, [task["spans"] for task in tasks], job.shard_count(counts["read"], _SPANS_PER_SHARD)
    )
    shared = {"numbering": results["build"][0]["numbering"]}
    shared |= {"has_tables": destination.has_tables, "has_report": destination.has_report}
    return [shared | {"tasks": group} for group in groups]
