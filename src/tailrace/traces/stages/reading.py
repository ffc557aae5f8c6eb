"""The read stage: span files to chunks of records, grouped by a hash of the trace id."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from tailrace.sdk import InputError, Job, read_text
from tailrace.sdk.arrays import Array, join_records, offsets_of
from tailrace.sdk.contract import InputFile, Json
from tailrace.sdk.errors import shown
from tailrace.sdk.lazy import lazy
from tailrace.sdk.summary import counted
from tailrace.traces.graphs.splitting import SAMPLED, join_samples, survey_names
from tailrace.traces.ids.maps import IdMaps
from tailrace.traces.ids.vocabulary import MAX_NAME_LENGTH, MAX_NAMES, USAGE, NameCodes, join_usage
from tailrace.traces.layout import BUCKETS, TEST, UNSPLIT, SideFiles
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.detect import detect_format, likely_expansion
from tailrace.traces.readers.labels import Labels
from tailrace.traces.readers.tables.reader import read_table
from tailrace.traces.spans import LINE_BITS, NO_SERVICE, ZIPKIN, Name, SpanBatch, bucket_of
from tailrace.traces.stages.record_files import write_records

_QUOTED_REPLIES, _LISTED_STRAYS = 3, 10

_read_json = lazy("tailrace.traces.readers.exports.json_files:read_json")
_read_frames = lazy("tailrace.traces.readers.exports.protobuf:read_frames")
_read_protobuf = lazy("tailrace.traces.readers.exports.protobuf:read_protobuf")
_plain_message = lazy("tailrace.traces.readers.exports.replies:plain_message")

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


def reading_warnings(read: Sequence[Json], *, strays: bool = True) -> list[str]:
    """The warnings about files that gave no spans, from the results of the read shards."""
    warnings = []
    if count := sum(result["reply_count"] for result in read):
        replies = [reply for result in read for reply in result["replies"]][:_QUOTED_REPLIES]
        quoted = "; ".join(f"{name}: {shown(message, 200)}" for name, message in replies)
        subject = "1 reply is an error" if count == 1 else f"{count:,} replies are errors"
        warnings.append(f"{subject} from the server, so traces may be missing: {quoted}.")
    if strays and (count := sum(result["stray_count"] for result in read)):
        names = [name for result in read for name in result["strays"]][:_LISTED_STRAYS]
        warnings.append(f"no spans were found in {counted(count, 'files')}: {', '.join(names)}")
    return warnings


class _Reader:
    def __init__(self, job: Job[TraceOptions], chunk_spans: int) -> None:
        self._job, self._chunk_spans = job, chunk_spans
        side = SideFiles.of(job)
        self._labels, self._has_label_file = Labels(side.labels, job.options), bool(side.labels)
        self._given = IdMaps.given(side)
        self._codes = NameCodes()
        self._pending: list[Array] = []
        self._usage, self._samples = [np.zeros(0, USAGE)], [np.zeros(0, SAMPLED)]
        self._chunks: list[str] = []
        self._strays: list[str] = []
        self._replies: list[tuple[str, str]] = []
        self._spans = self._reply_count = 0
        self._has_partial_names = False

    def read(self, index: int, split: int) -> None:
        file = self._job.inputs[index]
        left, expansion = file.size, likely_expansion(file)
        spans_before, replies = self._spans, list[str]()
        for batch in self._batches(file, split, replies):
            batch.spans["position"] += index << LINE_BITS
            batch.spans["split"] = split
            self._add(file, batch, split)
            done = min(left, batch.size // expansion)
            self._job.meter.advance(done)
            left -= done
        self._job.meter.advance(left)
        self._reply_count += len(replies)
        self._replies = [*self._replies, *((file.name, reply[:200]) for reply in replies)][:_QUOTED_REPLIES]
        if self._spans == spans_before and not replies:
            self._strays.append(file.name)

    def _batches(self, file: InputFile, split: int, replies: list[str]) -> Iterable[SpanBatch]:
        options, threads = self._job.options, self._job.threads
        kind = detect_format(file, options.encoding, has_column_map=bool(options.column_map))
        if kind in ("json", "log"):
            return _read_json(file.path, options.encoding, replies, threads, is_log=kind == "log")
        if kind == "frames":
            return _read_frames(file.path, replies)
        if kind == "protobuf":
            return _read_protobuf(file.path)
        if kind == "reply":
            replies.append(_plain_message(read_text(file.path, encoding=options.encoding)))
        elif kind or split != UNSPLIT:
            labels = False if split < TEST else True if split == TEST and not self._has_label_file else None
            return read_table(file.path, options, labels=labels, is_dropped=self._is_dropped, threads=threads)
        return ()

    def _is_dropped(self, name: Name) -> bool:
        drops = self._job.options.unknown_operations in (None, "drop")
        return drops and self._given is not None and not self._given.knows(name)

    def _add(self, file: InputFile, batch: SpanBatch, split: int) -> None:
        spans = batch.spans
        own_codes = spans["name"].copy()
        spans["name"] = self._encode(file, batch.names)[own_codes]
        if split >= TEST:
            self._labels.apply(spans)
        usage, sample = survey_names(self._job.options, spans, len(self._codes.names))
        self._usage.append(usage)
        self._samples.append(sample)
        if (is_zipkin := spans["flags"] & ZIPKIN != 0).any():
            is_partial = np.array(
                [service == NO_SERVICE or not operation for service, operation in batch.names]
            )
            self._has_partial_names |= bool(is_partial[own_codes[is_zipkin]].any())
        self._spans += len(spans)
        self._pending.append(spans)
        if sum(map(len, self._pending)) >= self._chunk_spans or len(self._pending) >= 4096:
            self._write_chunk()

    def _encode(self, file: InputFile, names: list[Name]) -> Array:
        known = len(self._codes.names)
        codes = self._codes.codes_of(names)
        for name in self._codes.names[known:]:
            if max(map(len, name)) > MAX_NAME_LENGTH:
                cause = f"the name {shown(max(name, key=len))} is longer than {MAX_NAME_LENGTH:,} characters."
                raise InputError(file.path, cause)
        if len(self._codes.names) > MAX_NAMES:
            cause = f"over {MAX_NAMES:,} different operations. Take ids and parameters out of their names."
            raise InputError(file.path, cause)
        return codes

    def _write_chunk(self) -> None:
        spans, self._pending = join_records(self._pending), []
        buckets = bucket_of(spans)
        bounds = offsets_of(np.bincount(buckets, minlength=BUCKETS))
        spans = spans.take(np.argsort(buckets, kind="stable"))
        self._chunks.append(write_records(self._job, "spans", spans=spans, bounds=bounds))
        codes = np.concatenate([np.arange(len(usage)) for usage in self._usage])
        self._usage = [join_usage(codes, join_records(self._usage), len(self._codes.names))]
        self._samples = [join_samples(self._samples)]

    def finish(self) -> Json:
        if self._pending:
            self._write_chunk()
        index = write_records(
            self._job,
            "index",
            {
                "names": self._codes.names,
                "chunks": self._chunks,
                "has_partial_names": self._has_partial_names,
            },
            usage=self._usage[0],
            sample=self._samples[0],
            labels_seen=self._labels.seen,
        )
        return {
            "index": index,
            "spans": self._spans,
            "replies": self._replies,
            "reply_count": self._reply_count,
            "strays": self._strays[:_LISTED_STRAYS],
            "stray_count": len(self._strays),
        }
