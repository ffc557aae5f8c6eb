"""The store stage: each store's graphs, from every build shard, in order into one SQLite file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from tailrace.sdk import Job
from tailrace.sdk.arrays import Array
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.atomic import local_output, syncing_meanwhile
from tailrace.sdk.threads import in_background
from tailrace.traces.datasets.tables import graphs_writer, write_graphs_aside
from tailrace.traces.datasets.timeline import make_timeline
from tailrace.traces.datasets.traffic import Traffic
from tailrace.traces.graphs.forest import Forest
from tailrace.traces.ids.maps import Names
from tailrace.traces.layout import ALL_SPANS, SET_ASIDE, STORES, TABLES, store_path
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import Name
from tailrace.traces.stages.numbering import Numbering
from tailrace.traces.stages.record_files import RecordFile, advance_together, write_records
from tailrace.traces.store.parquet import NameColumns
from tailrace.traces.store.span_files import write_span_file
from tailrace.traces.store.writer import Profile, write_store

_MEMORY_PER_SPAN, _MEMORY_PER_NAME = 1000, 2000
_SMALL_ROUND, _SPANS_PER_READ = 1 << 17, 1 << 13


def write_stores(job: Job[TraceOptions], shard: Json) -> Json:
    numbering = Numbering.load(job, shard["numbering"])
    job.meter.start(sum(task["spans"] for task in shard["tasks"] if task["store"] != TABLES), "spans")
    # The totals of each operation are held by every step that runs at once.
    job = replace(job, threads=1) if len(numbering.names) * _MEMORY_PER_NAME > job.memory else job
    ids, names = Names(numbering.ids), NameColumns(numbering.names)
    results: Json = {}

    def survey(task: Json) -> None:
        results[TABLES] = _survey(job, task, numbering.names, has_tables=shard["has_tables"])

    with in_background(survey, job.threads) as start_survey:
        for task in shard["tasks"]:
            store = task["store"]
            if store == TABLES:
                start_survey(task)
                continue
            parts = [RecordFile(job, name) for name in task["parts"]]
            spans = min(max(_SMALL_ROUND, _SPANS_PER_READ * len(parts)), job.memory // _MEMORY_PER_SPAN)
            if store == SET_ASIDE:
                from tailrace.traces.stages.set_aside import write_set_aside

                write_set_aside(job, advance_together(parts, "spans", spans), numbering.names)
                continue
            path, labels = (
                store_path(job.output, task["name"]),
                [task["name"] if s == store else s for s in STORES],
            )
            with (
                in_background(write_span_file, job.threads) as write_spans,
                local_output(path, durable=False) as local,
                syncing_meanwhile(local),
                graphs_writer(job.output, store)
                if shard["has_tables"] and parts
                else nullcontext(_ignore) as add,
            ):
                write_spans(
                    path.with_name(ALL_SPANS), _read(job, task["span_parts"]), names, numbering.header, labels
                )
                profile = write_store(local, store, _in_order(job, parts, spans), ids, job.threads, add)
            notes = {"sizes": profile.sizes, "structures": profile.structures}
            results[store] = write_records(
                job, "profile", notes, operations=profile.operations, edges=profile.edges
            )
    return {"profiles": results}


def load_profile(job: Job[TraceOptions], name: str) -> Profile:
    file = RecordFile(job, name)
    return Profile(**file.notes, operations=file.read("operations"), edges=file.read("edges"))


def _ignore(columns: object) -> None:
    pass


def _survey(job: Job[TraceOptions], task: Json, names: list[Name], *, has_tables: bool) -> str:
    """Count all spans, for the figures, the report and the SQL tables. Returns the work file."""
    traffic, read = Traffic(names), partial(_read, job, task["span_parts"])
    for spans in read():
        traffic.add(spans)
    if has_tables:
        write_graphs_aside(job.output, _read(job, task["parts"], "graphs"))
    notes = traffic.chart_data() | {"timeline": make_timeline(traffic, read)}
    arrays = {
        "operations": traffic.operations(),
        "edges": traffic.edges(),
        "starts": traffic.starts.by_time(),
    }
    return write_records(job, "traffic", notes, **arrays)


def _read(job: Job[TraceOptions], parts: Sequence[str], section: str = "spans") -> Iterator[Array]:
    """Each part has whole traces, and no more of them than a build shard's thread held at once."""
    return (RecordFile(job, name).read(section) for name in parts)


def _in_order(job: Job[TraceOptions], parts: Sequence[RecordFile], spans: int) -> Iterator[Forest]:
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
        job.meter.advance(len(forest.spans))
        yield forest.take(np.argsort(forest.graphs["position"], kind="stable"))
