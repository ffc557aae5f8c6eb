"""The store stage: each store's graphs, from every build shard, in order into one SQLite file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tailrace.sdk import Job
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.atomic import local_output, syncing_meanwhile
from tailrace.sdk.threads import in_background
from tailrace.traces.graphs.forest import Forest
from tailrace.traces.ids.maps import Names
from tailrace.traces.layout import ALL_SPANS, SET_ASIDE, store_path
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import Name, SpanBatch
from tailrace.traces.stages.numbering import Numbering
from tailrace.traces.stages.record_files import RecordFile, advance_together, write_records
from tailrace.traces.store.span_files import write_span_file
from tailrace.traces.store.writer import write_store

_MEMORY_PER_SPAN = 1000
_SMALL_ROUND, _SPANS_PER_READ = 1 << 17, 1 << 13


def write_stores(job: Job[TraceOptions], shard: Json) -> Json:
    numbering = Numbering.load(job, shard["numbering"])
    job.meter.start(sum(task["spans"] for task in shard["tasks"]), "spans")
    profiles = {}
    for task in shard["tasks"]:
        parts = [RecordFile(job, name) for name in task["parts"]]
        spans = min(max(_SMALL_ROUND, _SPANS_PER_READ * len(parts)), job.memory // _MEMORY_PER_SPAN)
        if task["store"] == SET_ASIDE:
            from tailrace.traces.stages.set_aside import write_set_aside

            write_set_aside(job, advance_together(parts, "spans", spans), numbering.names)
            continue
        path = store_path(job.output, task["name"])
        with (
            in_background(write_span_file, job.threads) as write_spans,
            local_output(path, durable=False) as local,
            syncing_meanwhile(local),
        ):
            write_spans(path.with_name(ALL_SPANS), _all_spans(job, task["span_parts"], numbering.names))
            forests = _in_order(parts, spans)
            profile = write_store(local, task["store"], forests, Names(numbering.ids), job.threads, job.meter)
        profiles[task["store"]] = write_records(job, "profile", profile)
    return {"profiles": profiles}


def _all_spans(job: Job[TraceOptions], parts: Sequence[str], names: list[Name]) -> Iterator[SpanBatch]:
    for part in (RecordFile(job, name) for name in parts):
        for start in range(0, part.length("spans"), _SMALL_ROUND):
            yield SpanBatch(part.read("spans", start, start + _SMALL_ROUND), names, 0)


def _in_order(parts: Sequence[RecordFile], spans: int) -> Iterator[Forest]:
    done = [{"nodes": 0, "spans": 0} for _ in parts]
    for heads in advance_together(parts, "graphs", spans):
        forests = []
        for part, graphs, starts in zip(parts, heads, done, strict=True):
            arrays = {}
            for section, counts in (("nodes", graphs["node_count"]), ("spans", graphs["span_count"])):
                start, starts[section] = starts[section], starts[section] + int(counts.sum())
                arrays[section] = part.read(section, start, starts[section])
            forests.append(Forest(graphs, **arrays))
        forest = Forest.join(forests)
        yield forest.take(np.argsort(forest.graphs["position"], kind="stable"))
