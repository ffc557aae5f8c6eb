"""The read stage: span files to chunks of records, grouped by a hash of the trace id."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tailrace.sdk import InputError, Job
from tailrace.sdk.arrays import Array, join_records, offsets_of, records
from tailrace.sdk.contract import InputFile, Json, shown
from tailrace.traces.graphs.splitting import SAMPLED, join_samples, survey
from tailrace.traces.ids.maps import IdMaps
from tailrace.traces.ids.vocabulary import MAX_NAME_LENGTH, MAX_NAMES, USAGE, join_usage
from tailrace.traces.layout import BUCKETS, TEST, UNSPLIT, SideFiles
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.detect import detect_format, likely_expansion
from tailrace.traces.readers.labels import Labels
from tailrace.traces.readers.table import read_table
from tailrace.traces.spans import LINE_BITS, Name, SpanBatch, trace_hash
from tailrace.traces.stages.record_files import write_records

# A chunk is held twice while it is sorted, and the readers need room beside it.
_MEMORY_PER_SPAN = 400
_SMALL_CHUNK = 1 << 18
_INPUT_BYTES_PER_CHUNK_SPAN = 2000


def read_files(job: Job[TraceOptions], shard: Json) -> Json:
    size = sum(job.inputs[index].size for index, _ in shard["files"])
    job.meter.start(size, "bytes")
    # Large input gets large chunks, since every later shard reads a piece of each.
    wanted = max(_SMALL_CHUNK, size // _INPUT_BYTES_PER_CHUNK_SPAN)
    reader = _Reader(job, min(wanted, job.memory // _MEMORY_PER_SPAN))
    for index, split in shard["files"]:
        reader.read(index, split)
    return reader.finish()


class _Reader:
    def __init__(self, job: Job[TraceOptions], chunk_spans: int) -> None:
        self._job, self._chunk_spans = job, chunk_spans
        side = SideFiles.of(job)
        self._labels, self._has_label_file = Labels(side.labels, job.options.encoding), bool(side.labels)
        self._given = IdMaps.given(side)
        self._codes: dict[Name, int] = {}
        self._pending: list[Array] = []
        self._usage, self._samples = [np.zeros(0, USAGE)], [np.zeros(0, SAMPLED)]
        self._chunks: list[str] = []
        self._strays: list[str] = []
        self._spans = self._untimed = 0

    def read(self, index: int, split: int) -> None:
        file = self._job.inputs[index]
        left, expansion = file.size, likely_expansion(file)
        for batch in self._batches(file, split):
            batch.spans["position"] += index << LINE_BITS
            batch.spans["split"] = split
            self._add(file, batch, split)
            done = min(left, batch.size // expansion)
            self._job.meter.advance(done)
            left -= done
        self._job.meter.advance(left)

    def _batches(self, file: InputFile, split: int) -> Iterator[SpanBatch]:
        encoding = self._job.options.encoding
        kind = detect_format(file, encoding)
        if kind == "json":
            from tailrace.traces.readers.json_export import read_export

            yield from read_export(file.path, encoding)
        elif kind or split != UNSPLIT:
            labels = False if split < TEST else True if split == TEST and not self._has_label_file else None
            yield from read_table(
                file.path, encoding, labels=labels, is_dropped=self._is_dropped, threads=self._job.threads
            )
        else:
            self._strays.append(file.name)

    def _is_dropped(self, name: Name) -> bool:
        drops = self._job.options.unknown_operations in (None, "drop")
        return drops and self._given is not None and not self._given.knows(name)

    def _add(self, file: InputFile, batch: SpanBatch, split: int) -> None:
        spans = batch.spans
        spans["name"] = self._encode(file, batch.names)[spans["name"]]
        if split >= TEST:
            self._labels.apply(spans)
        calls = spans.compress(~spans["is_database"])
        ranks, sample = survey(self._job.options, calls, split)
        usage = records(USAGE, len(calls), spans=1, position=calls["position"], rank=ranks)
        self._usage.append(join_usage(calls["name"], usage, len(self._codes)))
        self._samples.append(sample)
        self._spans += len(spans)
        self._untimed += batch.untimed
        self._pending.append(spans)
        if sum(map(len, self._pending)) >= self._chunk_spans or len(self._pending) >= 4096:
            self._write_chunk()

    def _encode(self, file: InputFile, names: list[Name]) -> Array:
        known = len(self._codes)
        codes = [self._codes.setdefault(name, len(self._codes)) for name in names]
        for code, name in zip(codes, names, strict=True):
            if code >= known and max(map(len, name)) > MAX_NAME_LENGTH:
                cause = f"the name {shown(max(name, key=len))} is longer than {MAX_NAME_LENGTH:,} characters."
                raise InputError(file.path, cause)
        if len(self._codes) > MAX_NAMES:
            cause = f"over {MAX_NAMES:,} different operations. Take ids and parameters out of their names."
            raise InputError(file.path, cause)
        return np.array(codes)

    def _write_chunk(self) -> None:
        spans, self._pending = join_records(self._pending), []
        buckets = (trace_hash(spans) & (BUCKETS - 1)).astype(np.uint16)
        bounds = offsets_of(np.bincount(buckets, minlength=BUCKETS))
        spans = spans.take(np.argsort(buckets, kind="stable"))
        self._chunks.append(write_records(self._job, "spans", spans=spans, bounds=bounds))
        codes = np.concatenate([np.arange(len(usage)) for usage in self._usage])
        self._usage = [join_usage(codes, join_records(self._usage), len(self._codes))]
        self._samples = [join_samples(self._samples)]

    def finish(self) -> Json:
        if self._pending:
            self._write_chunk()
        index = write_records(
            self._job,
            "index",
            {"names": list(self._codes), "chunks": self._chunks, "strays": self._strays},
            usage=self._usage[0],
            sample=self._samples[0],
            labels_seen=self._labels.seen,
        )
        return {"index": index, "spans": self._spans, "untimed": self._untimed}
