"""Spans from a file of JSON documents, or from a program's log that has such documents among its lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain

import msgspec
import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.text import open_utf8
from tailrace.sdk.threads import map_ordered, prefetched
from tailrace.traces.readers.exports.documents import Document, read_documents
from tailrace.traces.readers.exports.otlp import in_camel_case
from tailrace.traces.readers.exports.otlp_lines import parse_lines
from tailrace.traces.readers.exports.records import Export, Record, rows_of
from tailrace.traces.readers.exports.replies import message_of, without_spans
from tailrace.traces.readers.exports.rows import MAX_PARSERS, Row, in_batches, in_groups
from tailrace.traces.readers.exports.vendors import foreign_format
from tailrace.traces.readers.exports.zipkin_lists import parse_zipkin
from tailrace.traces.readers.server_notes import ServerNotes
from tailrace.traces.spans import SpanBatch

BLOCK_BYTES = 4 << 20

# Arrow takes a while to start on a text, which a smaller file does not repay.
_FEW_BYTES = 256 << 10
_LOGGED_JSON = re.compile(rb'\{"resource(?:Spans|_spans)?": ?[\[{]|\{"Name":.{0,999}"SpanContext":')
# Not strict, because OTLP writes 64-bit numbers as strings.
_DECODER = msgspec.json.Decoder(Export, strict=False)


def read_json(
    path: Location,
    encoding: str | None,
    notes: ServerNotes,
    threads: int = 1,
    *,
    is_log: bool = False,
    piece: tuple[int, int] | None = None,
) -> Iterator[SpanBatch]:
    """What the servers' replies say of missing spans is added to `notes`."""
    with open_utf8(path, encoding=encoding, piece=piece) as stream:
        blocks = _only_json(_whole_lines(stream)) if is_log else _whole_lines(stream)
        first = next(blocks, b"")
        blocks, line, done = chain([first], blocks), 1, 0
        # OTLP lines are what collectors write by the million, so they have a quicker parser. At the first
        # block that it cannot take, the general one carries on, and explains any fault.
        is_plain = [bool(re.match(rb'\s*\{ ?"resource(Spans|Metrics|Logs)"', first))]
        if not is_plain[0] and len(first) >= _FEW_BYTES and b'"localEndpoint"' in first[:_FEW_BYTES]:
            yield from _read_zipkin(
                path, read_documents(path, prefetched(blocks, threads, 1)), notes, threads
            )
            return
        parsed = map_ordered(
            lambda block: (block, parse_lines(block) if is_plain[0] else None),
            blocks,
            min(threads, MAX_PARSERS) if is_plain[0] else 1,
        )
        for block, batch in parsed:
            if batch is None:
                is_plain[0] = False
                documents = read_documents(path, chain([block], (later for later, _ in parsed)), line)
                yield from in_batches(path, decode_documents(path, documents, notes), done)
                return
            batch.spans["position"] += done
            done += len(batch.spans)
            line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            if len(batch.spans):
                yield batch


def _read_zipkin(
    path: Location, documents: Iterator[Document], notes: ServerNotes, threads: int
) -> Iterator[SpanBatch]:
    """At the first documents that the quick parser cannot take, the general one carries on."""
    errors: list[InputError] = []
    is_plain, listed, done = True, 0, 0
    parsed = map_ordered(
        lambda group: (group, parse_zipkin(group) if is_plain else None),
        in_groups(documents, lambda document: document.end - document.start, errors),
        min(threads, MAX_PARSERS),
    )
    for group, result in parsed:
        if result is None:
            is_plain = False
            rest = chain(group, chain.from_iterable(later for later, _ in parsed))
            yield from in_batches(path, decode_documents(path, rest, notes, listed), done)
            break
        batch, lengths = result
        for document, length in zip(group, lengths, strict=True):
            listed = listed + length if document.continues else length
        batch.spans["position"] += done
        done += len(batch.spans)
        yield batch
    if errors:
        raise errors[0]


def _whole_lines(stream: BufferedReader) -> Iterator[bytes]:
    """Blocks that end with a line, unless that line is longer than a block."""
    while block := stream.read(BLOCK_BYTES):
        yield block + stream.readline(BLOCK_BYTES)


def _only_json(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Blank out a log's other text. Java logs a document as the end of a line, and Python indents it."""
    is_indented = continues = False
    for block in blocks:
        kept = []
        for line in block.splitlines(keepends=True):
            is_indented |= line.rstrip() == b"{"
            match = _LOGGED_JSON.search(line)
            start = 0 if is_indented or continues else match.start() if match else None
            kept.append(b"\n" * line.endswith(b"\n") if start is None else line[start:])
            is_indented &= line.rstrip() != b"}"
            continues = start is not None and not line.endswith(b"\n")
        yield b"".join(kept)


def decode_documents(
    path: Location, documents: Iterable[Document], notes: ServerNotes, listed: int = 0
) -> Iterator[tuple[list[Row], int]]:
    """Each document's rows, and its size. If the first continues a list, `listed` records came before."""
    total_hits = None
    for document in documents:
        if not document.continues:
            listed, total_hits = 0, None
        try:
            export, rows = _decode(document.text)
        except (msgspec.DecodeError, ValueError) as error:
            if (message := without_spans(document.text)) is None:
                raise _explain(path, document, error, listed) from None
            if message:
                notes.errors.append(message)
            continue
        if isinstance(export, Record):
            if export.errors:
                notes.errors.append(message_of(export.errors))
            if export.hits or export.status:
                notes.partial += export.why_partial()
            if total_hits := total_hits or export.total_hits():
                notes.hits[total_hits] += export.listed()
        listed += export.listed() if isinstance(export, Record) else len(export)
        yield rows, document.end - document.start


def _decode(text: memoryview) -> tuple[Export, list[Row]]:
    """OTLP with snake_case names is rare, so it is looked for only in a document that gives no spans."""
    try:
        export = _DECODER.decode(text)
        if (rows := rows_of(export)) or not (renamed := in_camel_case(text)):
            return export, rows
    except (msgspec.DecodeError, ValueError) as error:
        if _is_bad_syntax(error) or not (renamed := in_camel_case(text)):
            raise
    export = _DECODER.decode(renamed)
    return export, rows_of(export)


def _is_bad_syntax(error: Exception) -> bool:
    is_wrong_shape = isinstance(error, msgspec.ValidationError)
    return isinstance(error, msgspec.DecodeError | UnicodeDecodeError) and not is_wrong_shape


def _explain(path: Location, document: Document, error: Exception, listed: int) -> InputError:
    cause = str(error)
    if not _is_bad_syntax(error) and (foreign := foreign_format(document.text)):
        cause = foreign
    elif isinstance(error, UnicodeDecodeError):
        cause = "not valid UTF-8. Save the file as UTF-8, or set the option encoding"
    elif "truncated" in cause:
        return InputError(
            path, "the JSON is cut short.", f"line {document.line(len(document.text.tobytes().rstrip()))}"
        )
    elif syntax := re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", cause):
        return InputError(path, f"not valid JSON: {syntax[1]}.", f"line {document.line(int(syntax[2]))}")
    elif value := re.fullmatch(r"(.*) - at `(.*)`", cause):
        # The first index counts from where this piece of the document began.
        where = re.sub(r"\[(\d+)\]", lambda index: f"[{int(index[1]) + listed}]", value[2], count=1)
        cause = f"{value[1][0].lower()}{value[1][1:]} at {where}"
    return InputError(path, f"{cause}.", f"from line {document.line()}")
