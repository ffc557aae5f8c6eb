"""The build stage: turn the spans of whole traces into stores' rows, as many as fit in memory at a time."""

from __future__ import annotations

from collections import Counter

import numpy as np

from tailrace.sdk import Job
from tailrace.sdk.arrays import offsets_of, records
from tailrace.sdk.contract import Json
from tailrace.sdk.threads import map_ordered
from tailrace.traces.graphs.builder import GraphBuilder
from tailrace.traces.graphs.splitting import Splitter
from tailrace.traces.layout import ALL_SPANS, SET_ASIDE, STORES, TABLES
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import LINE_BITS, REASONS, SPAN, SPAN_ASIDE, STORED
from tailrace.traces.stages.chunks import Chunks
from tailrace.traces.stages.numbering import Numbering
from tailrace.traces.stages.record_files import write_records
from tailrace.traces.store.packing import pack


def build_graphs(job: Job[TraceOptions], shard: Json) -> Json:
    numbering = Numbering.load(job, shard["numbering"])
    vocabulary, splitter = numbering.vocabulary(), Splitter(job.options, numbering.cuts, numbering.fills_test)
    chunks = Chunks(job, numbering.sources, *shard["buckets"])
    offsets = offsets_of(np.array(numbering.lengths))

    def build(window: tuple[int, int]) -> tuple[dict[str, str], Counter[str], Counter[int]]:
        """Returns the work file for each output, what became of the spans, and the graphs' sizes."""
        spans = chunks.gather(window)
        as_read = spans.copy() if job.options.write_set_aside else None
        builder = GraphBuilder(spans, vocabulary, splitter, job.options)
        written = {}
        for index, store in enumerate(STORES):
            if forest := builder.forest(index):
                written[store] = write_records(job, store, **vars(pack(forest, store)))
                builder.counts[store] = len(forest.spans)
        for index, listed in builder.all_spans():
            inputs, places = np.divmod(listed["position"], 1 << LINE_BITS)
            listed["position"] = offsets[inputs] + places
            written[f"{STORES[index]}/{ALL_SPANS}"] = write_records(job, "all-spans", spans=listed)
        if len(graphs := builder.graphs_aside()):
            written[TABLES] = write_records(job, "graphs-aside", graphs=graphs)
        if as_read is not None:
            rows = np.flatnonzero(builder.fates != STORED)
            rows = rows[np.argsort(spans["position"][rows], kind="stable")]
            columns = {field: as_read[field][rows] for field in SPAN.fields or ()}
            aside = records(SPAN_ASIDE, len(rows), reason=builder.fates[rows], **columns)
            written[SET_ASIDE] = write_records(job, SET_ASIDE, spans=aside)
        builder.counts.update(dict(zip(REASONS, np.bincount(builder.fates).tolist(), strict=False)))
        job.meter.advance(len(spans))
        return written, builder.counts, builder.spans_by_size

    job.meter.start(chunks.span_count, "spans")
    counts: Counter[str] = Counter()
    sizes: Counter[int] = Counter()
    parts: dict[str, list[str]] = {}
    for written, counted, sized in map_ordered(build, chunks.windows(), job.threads):
        counts.update(counted)
        sizes.update(sized)
        for output, name in written.items():
            parts.setdefault(output, []).append(name)
    return {"numbering": shard["numbering"], "parts": parts, "counts": counts, "sizes": list(sizes.items())}
