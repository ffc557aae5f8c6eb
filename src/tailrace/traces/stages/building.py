"""The build stage: all the spans of some traces to graphs, a memory's worth at a time."""

from __future__ import annotations

from collections import Counter

import numpy as np

from tailrace.sdk import Job
from tailrace.sdk.arrays import Array, join_records, records, windows
from tailrace.sdk.contract import Json
from tailrace.sdk.threads import map_ordered
from tailrace.traces.graphs.builder import GraphBuilder
from tailrace.traces.graphs.splitting import Splitter
from tailrace.traces.layout import SET_ASIDE, STORES
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import REASONS, SPAN, SPAN_ASIDE, STORED
from tailrace.traces.stages.numbering import Numbering
from tailrace.traces.stages.record_files import RecordFile, write_records

_MEMORY_PER_SPAN = 800
# Small windows stay in the processor's cache; few windows spare the store stage many small reads.
_SMALL_WINDOW, _FEW_WINDOWS = 1 << 16, 32


def build_graphs(job: Job[TraceOptions], shard: Json) -> Json:
    builder = _Shard(job, shard)
    total = int(builder.sizes.sum())
    job.meter.start(total, "spans")
    limit = min(max(_SMALL_WINDOW, total // _FEW_WINDOWS), job.memory // job.threads // _MEMORY_PER_SPAN)
    counts: Counter[str] = Counter()
    parts: dict[str, list[str]] = {}
    for written, counted in map_ordered(builder.build, windows(builder.sizes, limit), job.threads):
        counts.update(counted)
        for target, name in written.items():
            parts.setdefault(target, []).append(name)
    return {"numbering": shard["numbering"], "parts": parts, "counts": counts}


class _Shard:
    def __init__(self, job: Job[TraceOptions], shard: Json) -> None:
        numbering = Numbering.load(job, shard["numbering"])
        self._job, self._vocabulary = job, numbering.vocabulary()
        self._splitter = Splitter(job.options, numbering.cuts)
        first, end = shard["buckets"]
        self._chunks: list[tuple[RecordFile, Array, Array]] = []
        for names, codes in numbering.sources:
            files, recoded = (RecordFile(job, name) for name in names), np.array(codes)
            self._chunks += [(file, file.read("bounds", first, end + 1), recoded) for file in files]
        #: The spans in each of this shard's buckets.
        self.sizes = np.sum([np.diff(bounds) for _, bounds, _ in self._chunks], axis=0)

    def build(self, window: tuple[int, int]) -> tuple[dict[str, str], Counter[str]]:
        """The work file written for each store, and what became of the spans."""
        if not self.sizes[slice(*window)].any():
            return {}, Counter()
        spans = self._gather(*window)
        as_read = spans.copy() if self._job.options.write_set_aside else None
        builder = GraphBuilder(spans, self._vocabulary, self._splitter, self._job.options)
        written = {}
        for index, store in enumerate(STORES):
            if forest := builder.forest(index):
                written[store] = write_records(self._job, store, **vars(forest))
                builder.counts[store] = len(forest.spans)
        if as_read is not None:
            rows = np.flatnonzero(builder.fates != STORED)
            rows = rows[np.argsort(spans["position"][rows])]
            columns = {field: as_read[field][rows] for field in SPAN.fields or ()}
            aside = records(SPAN_ASIDE, len(rows), reason=builder.fates[rows], **columns)
            written[SET_ASIDE] = write_records(self._job, SET_ASIDE, spans=aside)
        builder.counts.update(dict(zip(REASONS, np.bincount(builder.fates).tolist(), strict=False)))
        self._job.meter.advance(len(spans))
        return written, builder.counts

    def _gather(self, first: int, end: int) -> Array:
        """Chunks are in input order, and so is each bucket in one. So each trace's spans are, too."""
        pieces = [file.read("spans", bounds[first], bounds[end]) for file, bounds, _ in self._chunks]
        spans = join_records(pieces)
        recoded = (codes[piece["name"]] for piece, (*_, codes) in zip(pieces, self._chunks, strict=True))
        spans["name"] = np.concatenate(list(recoded))
        return spans
