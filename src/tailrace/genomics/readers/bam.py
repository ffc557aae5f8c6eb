"""BAM: its header and records, and the places at which a file can be split."""

from __future__ import annotations

import itertools
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from tailrace.genomics.readers import bgzf
from tailrace.genomics.readers.streams import chunks_of
from tailrace.genomics.records.batches import NAME, RECORD_FAULTS, Reads, Records, as_array, leading_records
from tailrace.genomics.records.header import MAX_CONTIGS, MAX_HEADER_BYTES, Header
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Bytes, Ints, offsets_of
from tailrace.sdk.storage.locations import Location

MAGIC = b"BAM\x01"
_SPLIT_SEARCH_BYTES = 512 << 10
_RECORDS_TO_TRUST = 8


def read_bam(source: object, chunks: Iterator[bytes], threads: int) -> Reads:
    reader = bgzf.BlockReader(source, chunks)
    header = _read_header(source, reader)
    return Reads(source, header, _read_records(source, reader, header, threads))


def read_range(path: Location, start: int, stop: int | None, runtime: Runtime) -> Reads:
    """The records between two virtual offsets from `split_points`. 0 and None are the file's ends."""
    first, last = start >> 16, None if stop is None else stop >> 16
    chunks = chunks_of(path, runtime.meter, first, last)
    if last is not None:  # The block in which the range ends counts towards the next one's progress.
        chunks = itertools.chain(chunks, chunks_of(path, None, last, last + bgzf.MAX_BLOCK_BYTES))
    reader = bgzf.BlockReader(path, chunks, first, stop)
    header = _read_header(path, bgzf.BlockReader(path, chunks_of(path)) if start else reader)
    reader.read(start & 0xFFFF)
    return Reads(path, header, _read_records(path, reader, header, runtime.threads, start, stop))


def _read_header(source: object, reader: bgzf.BlockReader) -> Header:
    room = MAX_HEADER_BYTES

    def read(size: int) -> bytes:
        nonlocal room
        if (room := room - size) < 0:
            raise InputError(source, f"the header is larger than {MAX_HEADER_BYTES >> 20} MiB, the limit.")
        if len(data := reader.read(size)) < size:
            raise InputError(source, "the file ends within its header.")
        return data

    def number() -> int:
        return int.from_bytes(read(4), "little")

    def text() -> str:
        return read(number()).rstrip(b"\0").decode(errors="surrogateescape")

    if read(4) != MAGIC:
        raise InputError(source, "not a BAM file.")
    lines, count = text(), number()
    if count > MAX_CONTIGS:
        raise InputError(source, f"the header lists {count:,} contigs; the limit is {MAX_CONTIGS:,}.")
    contigs = []
    for _ in range(count):
        if not (name := text()):
            raise InputError(source, "the header is damaged: a contig has no name.")
        contigs.append((name, number()))
    return Header.parse(lines, contigs)


def _read_records(
    source: object,
    reader: bgzf.BlockReader,
    header: Header,
    threads: int,
    start: int = 0,
    stop: int | None = None,
) -> Iterator[Records]:
    def place() -> str:
        return f"record {done + 1:,}" + (f" after byte {start >> 16:,}" if start else "")

    pending: list[Bytes] = []
    done = missing = 0
    for stretch in reader.rest(threads):
        missing -= len(stretch) - bgzf.HEADROOM
        if missing > 0:
            pending.append(stretch[bgzf.HEADROOM :])
            continue
        spare = bgzf.HEADROOM - sum(map(len, pending))
        if spare >= 0:
            data = stretch[spare:]
            np.concatenate([data[:0], *pending], out=data[: bgzf.HEADROOM - spare])
        else:
            data = np.concatenate([*pending, stretch[bgzf.HEADROOM :]])
        records, fault = leading_records(data, len(header.contigs))
        done += len(records)
        if fault:
            raise InputError(source, f"{RECORD_FAULTS[fault]}.", place())
        pending = [rest := data[records.nbytes :].copy()]
        missing = 4 + int.from_bytes(rest[:4].tobytes(), "little") - len(rest) if len(rest) >= NAME else 0
        if len(records):
            yield records
    if any(map(len, pending)):
        if stop is not None:
            raise InputError(
                source, "the file could not be split here. Run it with shards set to 1.", place()
            )
        raise InputError(source, "the file ends within this record.", place())


def split_points(path: Location, size: int, pieces: int) -> list[int]:
    """Virtual offsets of records that cut a file into about `pieces` even ones.

    BAM does not mark where records start, so each is a place from which sound records follow one
    another. The reader of the piece before proves it right, by ending exactly there.
    """
    reader = bgzf.BlockReader(path, chunks_of(path))
    header = _read_header(path, reader)
    first = next(reader.blocks, (size,))[0]
    wanted = (first + (size - first) * piece // pieces for piece in range(1, pieces))
    found = {_record_after(path, at, len(header.contigs)) for at in wanted}
    return sorted(point for point in found if point)


def _record_after(path: Location, start: int, contigs: int) -> int | None:
    data = b"".join(chunks_of(path, start=start, end=start + _SPLIT_SEARCH_BYTES))
    at = data.find(bgzf.MAGIC)
    while at >= 0 and not ((size := bgzf.block_size(data, at)) and bgzf.block_size(data, at + size)):
        at = data.find(bgzf.MAGIC, at + 1)
    if at < 0:
        return None
    reader = bgzf.BlockReader(path, iter([data[at:]]), start + at)
    blocks: list[bytearray] = []
    # The search ends within a block. Real damage is reported when the piece is read.
    with suppress(InputError):
        blocks += (reader.inflate(block) for block in itertools.islice(reader.blocks, 8))
    content = as_array(b"".join(blocks))
    for offset in range(len(blocks[0]) if blocks else 0):
        records, fault = leading_records(content[offset:], contigs)
        if not fault and len(records) >= _RECORDS_TO_TRUST:
            return (start + at) << 16 | offset
    return None


@dataclass(frozen=True)
class BlockMap:
    """Where each block starts in a file, and how many bytes of records lie before it."""

    starts: Ints
    places: Ints

    def virtual_offsets(self, places: Ints) -> Ints:
        """Turn counts of record bytes into what an index stores."""
        blocks = np.searchsorted(self.places, places, side="right") - 1
        return self.starts[blocks] << 16 | places - self.places[blocks]


def read_mapped(path: Location, threads: int) -> tuple[Reads, Callable[[int], BlockMap]]:
    """The reads, and a function that takes the size of all their records and gives the file's blocks."""
    reader, starts, sizes = bgzf.BlockReader(path, chunks_of(path)), array("q"), array("q")

    def noted(block: tuple[int, memoryview]) -> tuple[int, memoryview]:
        starts.append(block[0])
        sizes.append(int.from_bytes(block[1][-4:], "little"))
        return block

    def block_map(record_bytes: int) -> BlockMap:
        places = offsets_of(np.array(sizes))
        return BlockMap(np.array(starts), places[:-1] - (places[-1] - record_bytes))

    reader.blocks = map(noted, reader.blocks)
    header = _read_header(path, reader)
    return Reads(path, header, _read_records(path, reader, header, threads)), block_map


class BamWriter(bgzf.BlockWriter):
    """Writes the header in blocks of its own; the stream that follows is the records."""

    def __init__(self, file: BinaryIO, header: Header, level: int) -> None:
        super().__init__(file, level)
        compressed = bgzf.compress_whole(_encode_header(header), level)
        file.write(compressed)
        self._header_bytes = len(compressed)

    def block_map(self) -> BlockMap:
        starts = self._header_bytes + offsets_of(np.array(self.sizes, np.int64))
        return BlockMap(starts, np.arange(len(starts)) * bgzf.BLOCK_BYTES)


def _encode_header(header: Header) -> bytes:
    def sized(text: str) -> bytes:
        data = text.encode(errors="surrogateescape")
        return struct.pack("<I", len(data)) + data

    contigs = (sized(f"{name}\0") + struct.pack("<I", length) for name, length in header.contigs)
    return b"".join([MAGIC, sized(header.text), struct.pack("<I", len(header.contigs)), *contigs])


def write_bam(file: BinaryIO, reads: Reads, level: int, runtime: Runtime) -> None:
    BamWriter(file, reads.header, level).write_all((batch.bytes for batch in reads.batches), runtime.threads)


def plain_bam(header: Header, batches: Iterable[Records]) -> Iterator[Any]:
    """BAM without its blocks, which htslib reads too, and with no checksums to compute."""
    yield _encode_header(header)
    yield from (batch.bytes.data for batch in batches)
