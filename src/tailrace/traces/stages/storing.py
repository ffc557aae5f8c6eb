"""The store stage: join what the build shards made into the stores and span files, and count all spans."""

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
from tailrace.sdk.threads import map_ordered
from tailrace.traces.datasets.tables import graphs_writer, write_graphs_aside
from tailrace.traces.datasets.timeline import make_timeline
from tailrace.traces.datasets.traffic import Traffic
from tailrace.traces.ids.maps import IdMaps, Names
from tailrace.traces.layout import ALL_SPANS, SET_ASIDE, STORE_FILE, STORES, TABLES, store_path
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import Name
from tailrace.traces.stages.numbering import Numbering
from tailrace.traces.stages.record_files import RecordFile, advance_together, write_records
from tailrace.traces.store.packing import SECTION_SIZES, PackedGraphs
from tailrace.traces.store.parquet import NameColumns
from tailrace.traces.store.span_files import write_span_file
from tailrace.traces.store.writer import Profile, write_store

_MEMORY_PER_SPAN, _MEMORY_PER_NAME = 1000, 2000
_SMALL_ROUND, _SPANS_PER_READ = 1 << 17, 1 << 13
_MAX_TASKS = 6
_REPORTED_STRUCTURES = 12


def write_stores(job: Job[TraceOptions], shard: Json) -> Json:
    numbering = Numbering.load(job, shard["numbering"])
    job.meter.start(sum(task["spans"] for task in shard["tasks"]), "spans")
    # The totals of each operation are held by every step that runs at once.
    job = replace(job, threads=1) if len(numbering.names) * _MEMORY_PER_NAME > job.memory else job

    def run(task: Json) -> dict[str, str]:
        """Returns the task's work file for the last step, if it has one."""
        store = task["store"]
        if task["kind"] == STORE_FILE:
            return {store: _write_graphs(job, task, numbering.ids, shard)}
        if task["kind"] == SET_ASIDE:
            from tailrace.traces.stages.set_aside import write_set_aside

            parts = [RecordFile(job, name) for name in task["parts"]]
            write_set_aside(job, advance_together(parts, "spans", _round_spans(job, parts)), numbering.names)
            return {}
        profiles = {}
        if task["kind"] == TABLES:
            profiles[TABLES] = _survey(job, task, numbering.names, shard)
        else:
            path = store_path(job.output, task["name"]).with_name(ALL_SPANS)
            labels = [task["name"] if other == store else other for other in STORES]
            names = NameColumns(numbering.names if task["span_parts"] else ())
            write_span_file(path, _read(job, task["span_parts"]), names, numbering.header, labels)
        job.meter.advance(task["spans"])
        return profiles

    tasks = sorted(shard["tasks"], key=lambda task: -task["spans"])
    # A thread more than there are cores, so that the last of three long tasks does not run alone.
    threads = min(job.threads + 1, _MAX_TASKS) if job.threads > 1 else 1
    done = map_ordered(run, tasks, threads, ahead=len(tasks))
    return {"profiles": {store: name for profiles in done for store, name in profiles.items()}}


def _round_spans(job: Job[TraceOptions], parts: Sequence[RecordFile]) -> int:
    fitting = job.memory // min(job.threads, _MAX_TASKS) // _MEMORY_PER_SPAN
    return min(max(_SMALL_ROUND, _SPANS_PER_READ * len(parts)), fitting)


def _write_graphs(job: Job[TraceOptions], task: Json, ids: IdMaps, shard: Json) -> str:
    """Returns the work file of the store's profile."""
    parts = [RecordFile(job, name) for name in task["parts"]]
    names, has_tables = Names(ids if parts else IdMaps()), shard["has_tables"]
    structures = _REPORTED_STRUCTURES if shard["has_report"] else 0
    with (
        local_output(store_path(job.output, task["name"]), durable=False) as local,
        syncing_meanwhile(local),
        graphs_writer(job.output, task["store"]) if has_tables and parts else nullcontext(_ignore) as add,
    ):
        profile = write_store(local, _in_order(job, parts), names, job.threads, add, structures)
    notes = {"sizes": profile.sizes, "structures": profile.structures}
    return write_records(job, "profile", notes, operations=profile.operations, edges=profile.edges)


def load_profile(job: Job[TraceOptions], name: str) -> Profile:
    file = RecordFile(job, name)
    return Profile(**file.notes, operations=file.read("operations"), edges=file.read("edges"))


def _ignore(columns: object) -> None:
    pass


def _survey(job: Job[TraceOptions], task: Json, names: list[Name], shard: Json) -> str:
    """Count all spans, for the figures, the report and the SQL tables. Returns the work file."""
    traffic, read = Traffic(names), partial(_read, job, task["span_parts"])
    for spans in read():
        traffic.add(spans)
    if shard["has_tables"]:
        write_graphs_aside(job.output, _read(job, task["parts"], "graphs"))
    notes = traffic.chart_data() | {"timeline": make_timeline(traffic, read) if shard["has_report"] else None}
    arrays = {
        "operations": traffic.operations(),
        "edges": traffic.edges(),
        "starts": traffic.starts.by_time(),
    }
    return write_records(job, "traffic", notes, **arrays)


def _read(job: Job[TraceOptions], parts: Sequence[str], section: str = "spans") -> Iterator[Array]:
    """Each part has whole traces, and no more of them than a build shard's thread held at once."""
    return (RecordFile(job, name).read(section) for name in parts)


def _in_order(job: Job[TraceOptions], parts: Sequence[RecordFile]) -> Iterator[PackedGraphs]:
    done = [dict.fromkeys(SECTION_SIZES, 0) for _ in parts]
    for heads in advance_together(parts, "graphs", _round_spans(job, parts)):
        pieces = []
        for part, graphs, starts in zip(parts, heads, done, strict=True):
            arrays = {}
            for section, sizes in SECTION_SIZES.items():
                start, starts[section] = starts[section], starts[section] + int(graphs[sizes].sum())
                arrays[section] = part.read(section, start, starts[section])
            pieces.append(PackedGraphs(graphs, **arrays))
        packed = PackedGraphs.join(pieces)
        job.meter.advance(int(packed.graphs["span_count"].sum()))
        yield packed.take(np.argsort(packed.graphs["position"], kind="stable"))
