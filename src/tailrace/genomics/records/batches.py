"""Batches of BAM records, kept as the bytes that a BAM file holds.

`find_records` validates bytes from outside. All other kernels rely on its checks to stay within bounds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.delivery.traits import Traits
from tailrace.genomics.records.header import MAX_CONTIGS, Header
from tailrace.sdk.arrays import Bytes, Ints, offsets_of
from tailrace.sdk.compiler.intrinsics import prefetch
from tailrace.sdk.kernels import lean_kernel

#: Named arrays, such as what was measured of a batch.
Arrays: TypeAlias = dict[str, NDArray[Any]]

MAX_RECORD_BYTES = 256 << 20
MAX_NAME_BYTES = 254
_FETCH_AHEAD, _FETCH_BYTES = 8, 512

PAIRED, PROPER, UNMAPPED, MATE_UNMAPPED, REVERSE = 0x1, 0x2, 0x4, 0x8, 0x10
READ1, READ2, SECONDARY, QC_FAILED, DUPLICATE, SUPPLEMENTARY = 0x40, 0x80, 0x100, 0x200, 0x400, 0x800

# Where each field lies, from the start of a record.
CONTIG, POSITION, NAME_SIZE, MAPQ, OPERATIONS, FLAG, LENGTH, MATE_CONTIG, NAME = (
    4,
    8,
    12,
    13,
    16,
    18,
    20,
    24,
    36,
)
FIELDS = np.dtype(
    [
        *[("size", "<i4"), ("contig", "<i4"), ("position", "<i4"), ("name_size", "u1"), ("mapq", "u1")],
        *[("bin", "<u2"), ("operations", "<u2"), ("flag", "<u2"), ("length", "<i4")],
        *[("mate_contig", "<i4"), ("mate_position", "<i4"), ("template", "<i4")],
    ]
)

# Sets of CIGAR operations, as one bit for each of MIDNSHP=X.
USES_READ, USES_REFERENCE, CLIPS = 0b110010011, 0b110001101, 0b000110000

_BAD_SIZE, _TOO_LARGE, _BAD_NAME, _BAD_PLACE, _BAD_CIGAR = range(1, 6)
RECORD_FAULTS = {
    _BAD_SIZE: "its fields do not fit its stated size",
    _TOO_LARGE: f"it is larger than {MAX_RECORD_BYTES >> 20} MiB, the limit for a record",
    _BAD_NAME: "its name does not end where it should",
    _BAD_PLACE: "its position is negative, or its contig is not in the header",
    _BAD_CIGAR: "its CIGAR and its sequence differ in length",
}


@dataclass(frozen=True)
class Records:
    """Record `i` is `data[offsets[i]:offsets[i + 1]]`. Slices share their bytes."""

    data: Bytes
    offsets: Ints

    @classmethod
    def of(cls, data: Bytes) -> Records:
        """Records from bytes that this package wrote."""
        records, fault = leading_records(data, MAX_CONTIGS)
        if fault or records.nbytes != len(data):
            raise AssertionError(f"record {len(records)} was damaged in memory")
        return records

    @classmethod
    def join(cls, batches: Sequence[Records]) -> Records:
        if len(batches) == 1:
            return batches[0]
        data = np.concatenate([batch.bytes for batch in batches])
        return cls(data, offsets_of(np.concatenate([batch.sizes for batch in batches])))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: slice) -> Records:
        start, stop, _ = rows.indices(len(self))
        return Records(self.data, self.offsets[start : stop + 1])

    @property
    def bytes(self) -> Bytes:
        return self.data[self.offsets[0] : self.offsets[-1]]

    @property
    def nbytes(self) -> int:
        return int(self.offsets[-1] - self.offsets[0])

    @property
    def starts(self) -> Ints:
        return self.offsets[:-1]

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def fields(self) -> NDArray[Any]:
        """A copy of each record's fields of fixed size."""
        return gather(self.data, self.starts, np.full(len(self), NAME)).view(FIELDS)

    def name(self, row: int) -> str:
        at = self.offsets[row]
        return self.data[at + NAME :][: self.data[at + NAME_SIZE] - 1].tobytes().decode(errors="replace")

    def primary(self) -> Records:
        kept = self.fields["flag"] & (SECONDARY | SUPPLEMENTARY) == 0
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def take(self, rows: NDArray[np.integer[Any]]) -> Records:
        sizes = self.sizes[rows]
        return Records(gather(self.data, self.offsets[rows], sizes), offsets_of(sizes))


@dataclass(frozen=True)
class Reads:
    """An open stream of records. `source` names it in messages."""

    source: object
    header: Header
    batches: Iterator[Records]
    is_bare: bool = False  #: Whether they hold no more than a FASTQ file does.
    library: str = ""  #: The library of the reads that have no read group, if a sample sheet names it.
    traits: Traits = field(default_factory=Traits)  #: What the first reads show, if they were looked at.


def as_array(data: Any) -> Bytes:
    """A writable array. numba would compile each kernel a second time for read-only ones."""
    array = np.frombuffer(data, np.uint8)
    return array if array.flags.writeable else array.copy()


def gather(data: Bytes, starts: Ints, sizes: Ints, out: Bytes | None = None) -> Bytes:
    out = np.empty(sizes.sum(), np.uint8) if out is None else out
    _copy_spans(data, np.ascontiguousarray(starts), np.ascontiguousarray(sizes), out)
    return out


def leading_records(data: Bytes, contigs: int) -> tuple[Records, int]:
    """The whole, sound records at the start of `data`, and the next one's key in `RECORD_FAULTS`, or 0."""
    offsets = np.empty(len(data) // NAME + 1, np.int64)
    count, fault = find_records(data, contigs, offsets)
    return Records(data, offsets[: count + 1].copy()), fault


@lean_kernel
def byte_at(data: Bytes, at: int) -> int:
    return np.int64(data[at])  # type: ignore[return-value]


@lean_kernel
def uint16_at(data: Bytes, at: int) -> int:
    return byte_at(data, at) | byte_at(data, at + 1) << 8


@lean_kernel
def uint32_at(data: Bytes, at: int) -> int:
    return uint16_at(data, at) | uint16_at(data, at + 2) << 16


@lean_kernel
def int32_at(data: Bytes, at: int) -> int:
    return (uint32_at(data, at) ^ 0x80000000) - 0x80000000


@lean_kernel
def put_int32(data: Bytes, at: int, value: int) -> None:
    for i in range(4):
        data[at + i] = value >> 8 * i & 0xFF


@lean_kernel
def put_bytes(out: Bytes, at: int, source: Bytes) -> int:
    """Copy `source` to `out[at:]` and return where it ends."""
    target = out[at:]
    for i in range(len(source)):
        target[i] = source[i]
    return at + len(source)


@lean_kernel
def layout(data: Bytes, at: int) -> tuple[int, int, int, int]:
    """Where a record's CIGAR, bases, qualities and tags start."""
    cigar = at + NAME + byte_at(data, at + NAME_SIZE)
    bases = cigar + 4 * uint16_at(data, at + OPERATIONS)
    length = uint32_at(data, at + LENGTH)
    qualities = bases + (length + 1) // 2
    return cigar, bases, qualities, qualities + length


@lean_kernel
def cigar_length(data: Bytes, start: int, end: int, operations: int) -> int:
    """The summed length of the given set of operations in the CIGAR at `data[start:end]`."""
    total = 0
    for at in range(start, end, 4):
        operation = uint32_at(data, at)
        total += (operation >> 4) * (operations >> (operation & 15) & 1)
    return total


@lean_kernel
def _fault_of(data: Bytes, at: int, end: int, contigs: int) -> int:
    cigar, bases, qualities, tags = layout(data, at)
    if tags > end:
        return _BAD_SIZE
    if cigar == at + NAME or data[cigar - 1] != 0:
        return _BAD_NAME
    contig, mate_contig = int32_at(data, at + CONTIG), int32_at(data, at + MATE_CONTIG)
    if not (-1 <= contig < contigs and -1 <= mate_contig < contigs) or int32_at(data, at + POSITION) < -1:
        return _BAD_PLACE
    aligned = bases > cigar and tags > qualities and not uint16_at(data, at + FLAG) & UNMAPPED
    return _BAD_CIGAR if aligned and cigar_length(data, cigar, bases, USES_READ) != tags - qualities else 0


@lean_kernel
def find_records(data: Bytes, contigs: int, offsets: Ints) -> tuple[int, int]:
    count = at = offsets[0] = 0
    while at + NAME <= len(data):
        for line in range(4):  # Each record says where the next one starts, so the processor cannot guess.
            prefetch(data, at + _FETCH_AHEAD * _FETCH_BYTES + 64 * line)
        end = at + 4 + uint32_at(data, at)
        if end - at > MAX_RECORD_BYTES:
            return count, _TOO_LARGE
        if end > len(data):
            break
        fault = _fault_of(data, at, end, contigs)
        if fault:
            return count, fault
        count += 1
        at = offsets[count] = end
    return count, 0


@lean_kernel
def _copy_spans(data: Bytes, starts: Ints, sizes: Ints, out: Bytes) -> None:
    at = 0
    for row in range(len(starts)):
        coming = min(row + _FETCH_AHEAD, len(starts) - 1)
        for byte in range(0, min(sizes[coming] + 63, _FETCH_BYTES), 64):
            prefetch(data, starts[coming] + byte)
        at = put_bytes(out, at, data[starts[row] : starts[row] + sizes[row]])
