"""Sort spans into chunks of records, grouped by a hash of the trace id, and note how their names are used."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError, Job
from tailrace.sdk.arrays import Array, join_records, offsets_of
from tailrace.sdk.contract import Json
from tailrace.sdk.errors import shown
from tailrace.traces.graphs.splitting import SAMPLED, join_samples, survey_names
from tailrace.traces.ids.vocabulary import MAX_NAME_LENGTH, MAX_NAMES, USAGE, NameCodes, join_usage
from tailrace.traces.layout import BUCKETS, TEST, SideFiles
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.labels import Labels
from tailrace.traces.spans import (
    LINE_BITS,
    NO_SERVICE,
    NO_START,
    TRACEVAE,
    YEAR_MS,
    ZIPKIN,
    Name,
    SpanBatch,
    bucket_of,
    possible_durations,
)
from tailrace.traces.stages.record_files import write_records

# A chunk is held twice while it is sorted, and the readers need room beside it.
_MEMORY_PER_SPAN = 400
_SMALL_CHUNK = 1 << 18
_INPUT_BYTES_PER_CHUNK_SPAN = 2000


class SpanSorter:
    """Takes the spans of one read shard, whose inputs have `size` bytes."""

    def __init__(self, job: Job[TraceOptions], size: int) -> None:
        self._job, self.span_count = job, 0
        # Large input gets large chunks, since every later shard reads a piece of each.
        wanted = max(_SMALL_CHUNK, size // _INPUT_BYTES_PER_CHUNK_SPAN)
        self._chunk_spans = min(wanted, job.memory // _MEMORY_PER_SPAN)
        self._labels = Labels(SideFiles.of(job).labels, job.options)
        self._codes = NameCodes()
        self._pending: list[Array] = []
        self._usage, self._samples = np.zeros(0, USAGE), [np.zeros(0, SAMPLED)]
        self._chunks: list[str] = []
        self._lengths: dict[int, int] = {}
        self._found = dict.fromkeys(
            ("partial_names", "short_ids", "long_ids", "test_spans", "exports"), False
        )

    def add(self, index: int, split: int, batch: SpanBatch) -> None:
        """`batch` is from the input with this `index`."""
        spans, own_codes = batch.spans, batch.spans["name"].copy()
        self._lengths[index] = max(self._lengths.get(index, 0), int(spans["position"].max()) + 1)
        spans["position"] += index << LINE_BITS
        spans["split"], spans["name"] = split, self._encode(index, batch.names)[own_codes]
        _untime_impossible(spans)
        if split >= TEST:
            self._labels.apply(spans)
            self._found["test_spans"] = True
        usage, sample = survey_names(self._job.options, spans, len(self._codes.names))
        codes = np.concatenate([np.arange(len(self._usage)), np.arange(len(usage))])
        self._usage = join_usage(codes, join_records([self._usage, usage]), len(usage))
        self._samples.append(sample)

        if (is_zipkin := spans["flags"] & ZIPKIN != 0).any():
            is_partial = np.array(
                [service == NO_SERVICE or not operation for service, operation in batch.names]
            )
            self._found["partial_names"] |= bool(is_partial[own_codes[is_zipkin]].any())
        self._found["exports"] |= not spans["flags"][0] & TRACEVAE
        self._found["short_ids"] |= not spans["trace_high"].all()
        self._found["long_ids"] |= bool(spans["trace_high"].any())
        self.span_count += len(spans)
        self._pending.append(spans)
        if sum(map(len, self._pending)) >= self._chunk_spans or len(self._pending) >= 4096:
            self._write_chunk()

    def _encode(self, index: int, names: list[Name]) -> Array:
        known, path = len(self._codes.names), self._job.inputs[index].path
        codes = self._codes.codes_of(names)
        for name in self._codes.names[known:]:
            if max(map(len, name)) > MAX_NAME_LENGTH:
                cause = f"the name {shown(max(name, key=len))} is longer than {MAX_NAME_LENGTH:,} characters."
                raise InputError(path, cause)
        if len(self._codes.names) > MAX_NAMES:
            cause = f"over {MAX_NAMES:,} different operations. Take ids and parameters out of their names."
            raise InputError(path, cause)
        return codes

    def _write_chunk(self) -> None:
        spans, self._pending = join_records(self._pending), []
        buckets = bucket_of(spans)
        bounds = offsets_of(np.bincount(buckets, minlength=BUCKETS))
        spans = spans.take(np.argsort(buckets, kind="stable"))
        self._chunks.append(write_records(self._job, "spans", spans=spans, bounds=bounds))
        self._samples = [join_samples(self._samples)]

    def finish(self) -> Json:
        if self._pending:
            self._write_chunk()
        arrays = {"usage": self._usage, "sample": self._samples[0], "labels_missed": self._labels.missed}
        arrays["lengths"] = np.array(list(self._lengths.items()), np.int64).ravel()
        index = write_records(
            self._job, "index", {"names": self._codes.names, "chunks": self._chunks}, **arrays
        )
        pa.default_memory_pool().release_unused()  # The later stages allocate elsewhere.
        return {"index": index, "spans": self.span_count, "found": self._found}


def _untime_impossible(spans: Array) -> None:
    durations = spans["duration"]
    # An end with no start is often exported as a span that began in 1970.
    spans["start"][(durations > YEAR_MS) & (np.abs(spans["start"]) < 1000 * YEAR_MS)] = NO_START
    # TraceVAE's graphs keep a negative duration. The figures leave it out all the same.
    is_kept = (durations < 0) & (spans["flags"] & TRACEVAE != 0)
    spans["duration"] = np.where(is_kept, durations, possible_durations(durations))
