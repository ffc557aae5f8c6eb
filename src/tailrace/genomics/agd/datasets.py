"""AGD datasets as BAM records, and back.

Two columns of our own make the round trip lossless. `tags` holds the optional tags. `original` holds
the whole record wherever the other columns would not give back the same bytes.
"""

from __future__ import annotations

import itertools
import json
import re
import string
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tailrace.genomics.agd import codecs
from tailrace.genomics.agd.chunks import (
    COMPACTED,
    STRUCTURED,
    TEXT,
    chunk_error,
    encode_chunk,
    read_chunk,
)
from tailrace.genomics.agd.metadata import BARE_COLUMNS, Chunk, Contig, Dataset, Extension, Metadata
from tailrace.genomics.readers.fastq import bare_reads, bare_records
from tailrace.genomics.records.batches import (
    PAIRED,
    RECORD_FAULTS,
    SECONDARY,
    SUPPLEMENTARY,
    Reads,
    Records,
    leading_records,
)
from tailrace.genomics.records.columns import BadRow, Column, byte_set, either, require
from tailrace.genomics.records.mates import without_slash_number
from tailrace.genomics.records.parts import Parts
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError
from tailrace.sdk.arrays import offsets_of
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.sdk.threads import map_ordered

_KINDS = {
    "base": COMPACTED,
    "qual": TEXT,
    "metadata": TEXT,
    "results": STRUCTURED,
    "tags": TEXT,
    "original": TEXT,
}
_NOT_PLAIN_BASES = ~byte_set(b"ACGTN")
#: Long reads get chunks of fewer rows.
_CHUNK_BYTES = 64 << 20
_MEMORY_A_THREAD = 512 << 20


def _threads(runtime: Runtime) -> int:
    return min(runtime.threads, 1 + runtime.memory // _MEMORY_A_THREAD)


def read_agd(dataset: Dataset, runtime: Runtime, chunks: slice = slice(None)) -> Reads:
    metadata, header = dataset.metadata, dataset.header()
    known = _KINDS if metadata.tailrace else [*BARE_COLUMNS, "results"]
    names = [name for name in metadata.columns if name in known or re.fullmatch(r"secondary\d+", name)]

    def read(chunk: Chunk) -> Records:
        columns = {}
        try:
            for name in names:
                kind, rows, size = read_chunk(dataset, chunk, name)
                runtime.meter.advance(size)
                if name in BARE_COLUMNS and kind not in (TEXT, _KINDS[name]):
                    raise chunk_error(dataset, chunk, name, f"it cannot have records of type {kind}")
                columns[name] = codecs.decode_bases(rows) if name == "base" and kind == COMPACTED else rows
            return _checked_records(columns, len(header.contigs), is_ours=bool(metadata.tailrace))
        except BadRow as bad:
            raise chunk_error(dataset, chunk, bad.column, bad.cause, bad.row) from None

    batches = filter(None, map_ordered(read, metadata.records[chunks], _threads(runtime), ahead=1))
    return Reads(dataset.path, header, batches) if "results" in names else bare_reads(dataset.path, batches)


def _aligned(columns: Mapping[str, Column], results: str) -> Parts:
    parts = Parts.unaligned(columns["metadata"], columns["base"], columns["qual"])
    fields, cigars = codecs.decode_results(columns[results], results)
    return replace(parts, fields=fields, cigars=cigars, tags=columns.get("tags", parts.tags))


def _from_persona(parts: Parts) -> Parts:
    """Persona's aligners add only results, so names and bases stay as they were in the FASTQ file."""
    is_paired = parts.fields["flag"] & PAIRED > 0
    names = parts.names.before(
        np.where(is_paired, without_slash_number(parts.names).sizes, parts.names.sizes)
    )
    codecs.soften_clips(parts.cigars, parts.bases.sizes)
    return replace(parts.turned(), names=names)


def _checked_records(columns: Mapping[str, Column], contigs: int, *, is_ours: bool) -> Records:
    if "results" not in columns:
        return bare_records(Parts.unaligned(columns["metadata"], columns["base"], columns["qual"]))
    parts, every_row = _aligned(columns, "results"), np.arange(len(columns["results"]))
    records = (parts if is_ours else _from_persona(parts)).records()
    if "original" in columns:
        whole = either(columns["original"].sizes > 0, columns["original"], _as_column(records))
        records = Records(whole.data, offsets_of(whole.sizes))
    found = [("results", every_row, records)]
    for name in (name for name in columns if name.startswith("secondary")):
        rows = np.flatnonzero(columns[name].sizes)
        parts = _aligned(columns, name).take(rows)
        # Persona's bwa puts supplementary records in these columns too.
        parts.fields["flag"][parts.fields["flag"] & SUPPLEMENTARY == 0] |= SECONDARY
        found.append((name, rows, (parts if is_ours else _from_persona(parts)).records()))
    for name, rows, batch in found:
        sound, fault = leading_records(batch.data, contigs)
        matching = np.append(sound.offsets[1 : len(batch) + 1] == batch.offsets[1 : len(sound) + 1], False)
        if (bad := int(matching.argmin())) < len(batch):
            is_original = "original" in columns and columns["original"].sizes[rows[bad]]
            cause = RECORD_FAULTS.get(fault, "it is not a whole BAM record")
            raise BadRow("original" if is_original else name, int(rows[bad]), cause)
    if len(found) == 1:
        return records
    order = np.argsort(np.concatenate([rows for _, rows, _ in found]), kind="stable")
    return Records.join([batch for *_, batch in found]).take(order)


def _as_column(records: Records) -> Column:
    return Column(records.data, records.starts, records.sizes)


def _columns_of(records: Records, is_bare: bool) -> dict[str, Column]:
    parts = Parts.of(records)
    columns = {"base": codecs.encode_bases(parts.bases), "qual": parts.qualities, "metadata": parts.titles()}
    if is_bare:
        plain = parts.bases.find(_NOT_PLAIN_BASES) == parts.bases.sizes
        require(
            plain, "base", "AGD holds only the bases A, C, G, T and N. Convert to BAM first, to keep others"
        )
        return columns
    columns |= {"results": codecs.encode_results(parts.fields, parts.cigars), "tags": parts.tags}
    again = _aligned(columns | {"base": codecs.decode_bases(columns["base"])}, "results").records()
    return columns | {"original": _as_column(records).where(~_as_column(again).equals(_as_column(records)))}


def _chunks(batches: Iterator[Records], rows: int, keep_mates: bool) -> Iterator[Records]:
    """Batches of `rows` records, or more where a read's records would be split."""
    held: list[Records] = []
    count = size = 0
    last_name = ""
    for batch in batches:
        while len(batch):
            wanted = min(
                rows - count, int(np.searchsorted(batch.offsets, batch.offsets[0] + _CHUNK_BYTES - size))
            )
            if wanted <= 0 and keep_mates and size < 2 * _CHUNK_BYTES and batch.name(0) == last_name:
                wanted = 1
            if wanted > 0:
                piece, batch = batch[:wanted], batch[wanted:]
                held.append(piece)
                count, size, last_name = count + len(piece), size + piece.nbytes, piece.name(len(piece) - 1)
            else:
                yield Records.join(held)
                held, count, size = [], 0, 0
    if held:
        yield Records.join(held)


def write_agd(target: Location, reads: Reads, rows: int, level: int, runtime: Runtime) -> None:
    """`target` is the JSON file, which is written last. Until then, a dataset that was there stays whole."""
    name, header = target.stem, reads.header
    old = None
    with suppress(InputError):
        old = Dataset.open(target)
    # Not the names of the old dataset's chunks, nor of any other's in the folder, which may be the input's.
    stems = (file.name.rpartition(".")[0] for file in list_files(target.parent, recursive=False))
    taken = {stem.rstrip(string.digits) for stem in stems if stem[-1:].isdigit()}
    prefix = next(p for p in (name + "_" * n for n in itertools.count(1)) if p not in taken)
    metadata = Metadata(
        name=name,
        columns=list(BARE_COLUMNS if reads.is_bare else _KINDS),
        records=[],
        sort=header.order if re.fullmatch(r"[\w-]+", header.order or "") else None,
        reference_contigs=[
            Contig.model_construct(name=contig, length=length, index=index)
            for index, (contig, length) in enumerate(header.contigs)
        ],
        tailrace=Extension.model_construct(header=list(header.lines)),
    )
    dataset = Dataset(target, metadata)

    def listed() -> Iterator[tuple[Chunk, Records]]:
        first = 0
        for records in _chunks(reads.batches, rows, keep_mates=header.order != "coordinate"):
            metadata.records.append(Chunk(path=f"{prefix}{first}", first=first, last=first + len(records)))
            yield metadata.records[-1], records
            first += len(records)

    def write(task: tuple[Chunk, Records]) -> None:
        chunk, records = task
        try:
            columns = _columns_of(records, reads.is_bare)
        except BadRow as bad:
            raise InputError(reads.source, f"{bad.cause}.", f"read {chunk.first + bad.row + 1:,}") from None
        for column, values in columns.items():
            with runtime.goodput.compressing(int(values.sizes.sum())) as output:
                output.append(encode_chunk(name, chunk, _KINDS[column], values, level))
            write_bytes(dataset.file(chunk, column), output[0])

    try:
        for _ in map_ordered(write, listed(), _threads(runtime), ahead=1):
            pass
        write_bytes(target, json.dumps(metadata.model_dump(exclude_none=True), indent=1).encode() + b"\n")
    except BaseException:
        _remove_chunks(dataset)
        raise
    if old and old.metadata.tailrace and old.metadata.name == name:
        _remove_chunks(old)


def _remove_chunks(dataset: Dataset) -> None:
    for file in dataset.files():
        with suppress(OSError):
            file.unlink()
