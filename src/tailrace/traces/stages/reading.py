"""The read stage for span files, and what it finds about input that is missing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from tailrace.sdk import InputError, Job, read_text
from tailrace.sdk.contract import InputFile, Json
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import shown
from tailrace.sdk.lazy import lazy
from tailrace.sdk.summary import counted
from tailrace.sdk.threads import prefetched
from tailrace.traces.ids.maps import IdMaps
from tailrace.traces.layout import TEST, UNSPLIT, SideFiles
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.detect import detect_format, likely_expansion
from tailrace.traces.readers.pieces import Piece
from tailrace.traces.readers.server_notes import ServerNotes
from tailrace.traces.readers.tables.reader import read_table
from tailrace.traces.readers.templates import fold_name, fold_names
from tailrace.traces.spans import MUCH, TRACEVAE, Name, SpanBatch
from tailrace.traces.stages.sorting import SpanSorter

_LISTED = {"errors": 3, "partial": 3, "strays": 10, "unread": 10}
# A smaller file in no known format is more likely a note than spans.
_NOTE_BYTES = 64 << 10
_read_json = lazy("tailrace.traces.readers.exports.json_files:read_json")
_read_frames = lazy("tailrace.traces.readers.exports.protobuf:read_frames")
_read_protobuf = lazy("tailrace.traces.readers.exports.protobuf:read_protobuf")
_plain_message = lazy("tailrace.traces.readers.exports.replies:plain_message")


def read_files(job: Job[TraceOptions], shard: Json) -> Json:
    """A shard has some `files`, or one `piece` of one file, which is about `size` bytes."""
    size = shard.get("size") or sum(job.inputs[index].size for index, _ in shard["files"])
    job.meter.start(size, "bytes")
    reader = _Reader(job, SpanSorter(job, size))
    for index, split in shard["files"]:
        if "piece" in shard:
            reader.read_piece(index, split, tuple(shard["piece"]), size)
        else:
            reader.read(index, split)
    return reader.finish()


class _Reader:
    def __init__(self, job: Job[TraceOptions], sorter: SpanSorter) -> None:
        self._job, self._sorter = job, sorter
        side = SideFiles.of(job)
        self._has_label_file, self._given = bool(side.labels), IdMaps.given(side)
        self._folds = job.options.operation_names == "templates"
        self._listed: dict[str, list[str]] = {topic: [] for topic in _LISTED}
        self._counts: Counter[str] = Counter()
        self._hits: Counter[float] = Counter()

    def read_piece(self, index: int, split: int, piece: Piece, size: int) -> None:
        file = self._job.inputs[index]
        try:
            self._sort(index, split, size, piece)
        except InputError as error:
            # A piece does not know its first line's number, so the error comes from reading all the file.
            self._sorter = SpanSorter(self._job, file.size)
            self._sort(index, split, 0, None)
            cause = f"it cannot be read in pieces ({error.cause.rstrip('.')}). Set the option shards to 1."
            raise InputError(file.path, cause) from None
        self._counts.update(files=int(not piece[0]), bytes=0 if piece[0] else file.size)

    def read(self, index: int, split: int) -> None:
        file, spans_before = self._job.inputs[index], self._sorter.span_count
        notes = self._sort(index, split, file.size, None)
        self._counts.update(files=1, bytes=file.size)
        if self._sorter.span_count == spans_before and not notes.errors:
            self._note("strays", [file.name])

    def _sort(self, index: int, split: int, size: int, piece: Piece | None) -> ServerNotes:
        file, notes = self._job.inputs[index], ServerNotes()
        left, expansion = size, likely_expansion(file)
        for batch in self._batches(file, split, notes, piece):
            if self._folds and not batch.spans["flags"][0] & TRACEVAE:
                batch = fold_names(batch, self._given.knows if self._given else None)
            self._sorter.add(index, split, batch)
            done = min(left, batch.size // expansion)
            self._job.meter.advance(done)
            left -= done
        self._job.meter.advance(left)
        self._hits.update(notes.hits)
        self._note("errors", [f"{file.name}: {shown(message, 200)}" for message in notes.errors])
        if notes.partial:
            self._note("partial", [f"{file.name}: {', and '.join(list(dict.fromkeys(notes.partial))[:3])}"])
        return notes

    def _note(self, topic: str, texts: list[str]) -> None:
        self._counts[topic] += len(texts)
        self._listed[topic] = [*self._listed[topic], *texts][: _LISTED[topic]]

    def _batches(
        self, file: InputFile, split: int, notes: ServerNotes, piece: Piece | None
    ) -> Iterable[SpanBatch]:
        options, threads = self._job.options, self._job.threads
        kind = detect_format(file, options.encoding, has_column_map=bool(options.column_map))
        if kind in ("json", "log"):
            return _read_json(file.path, options.encoding, notes, threads, is_log=kind == "log", piece=piece)
        if kind == "frames":
            return _read_frames(file.path, notes, threads)
        if kind == "protobuf":
            return _read_protobuf(file.path)
        if kind == "reply":
            notes.errors.append(_plain_message(read_text(file.path, encoding=options.encoding)))
        elif kind or split != UNSPLIT:
            labels = False if split < TEST else True if split == TEST and not self._has_label_file else None
            batches = read_table(
                file.path, options, labels=labels, is_dropped=self._is_dropped, threads=threads, piece=piece
            )
            return prefetched(batches, threads)
        elif file.size > _NOTE_BYTES:
            self._note("unread", [file.name])
            self._counts["unread_bytes"] += file.size
        return ()

    def _is_dropped(self, name: Name) -> bool:
        if self._given is None or self._job.options.unknown_operations not in (None, "drop"):
            return False
        return not self._given.knows(fold_name(name, is_known=self._given.knows) if self._folds else name)

    def finish(self) -> Json:
        return self._sorter.finish() | {
            "listed": self._listed,
            "counts": self._counts,
            "hits": list(self._hits.items()),
        }


class Gaps:
    """What the results of the read shards say about files that gave no spans, or not all of them."""

    def __init__(self, read: Sequence[Json]) -> None:
        self._counts: Counter[str] = Counter()
        self._hits: Counter[float] = Counter()
        for result in read:
            self._counts.update(result.get("counts", {}))
            self._hits.update(dict(result.get("hits", ())))
        self._listed = {
            topic: [text for result in read for text in result.get("listed", {}).get(topic, ())][:limit]
            for topic, limit in _LISTED.items()
        }

    def server_errors(self) -> str:
        count = self._counts["errors"]
        subject = "1 reply is an error" if count == 1 else f"{count:,} replies are errors"
        quoted = "; ".join(self._listed["errors"])
        return f"{subject} from the server, so traces may be missing: {quoted}." if count else ""

    def warnings(self) -> list[str]:
        warnings = (
            [self.server_errors()] if 0 < self._counts["errors"] <= MUCH * self._counts["files"] else []
        )
        if count := self._counts["strays"]:
            warnings.append(
                f"no spans were found in {counted(count, 'files')}: {', '.join(self._listed['strays'])}"
            )
        return warnings

    def doubts(self) -> list[Doubt]:
        counts, partial = self._counts, list(self._listed["partial"])
        # The pages of one search all report its total.
        partial += [
            f"a search has {hits:,} of {int(total):,} hits{' or more' if total % 1 else ''}"
            for total, hits in sorted(self._hits.items())
            if hits < total
        ][:3]
        doubts = []
        if partial:
            advice = "Export them again, with every page of the search."
            doubts.append(
                Doubt("partial-reply", f"the server did not send all spans: {'; '.join(partial)}. {advice}")
            )
        if counts["errors"] > MUCH * counts["files"]:
            doubts.append(Doubt("partial-reply", f"{self.server_errors()} Export them again."))
        if counts["unread_bytes"] > MUCH * counts["bytes"]:
            message = (
                f"{counts['unread_bytes']:,} of {counts['bytes']:,} bytes are in no format that is read: "
            )
            advice = "Convert these files, or move them away. A table is read if its name ends in .csv."
            doubts.append(Doubt("unread-files", f"{message}{', '.join(self._listed['unread'])}. {advice}"))
        return doubts
