"""Tables of integers too large for memory, read back in groups that keep equal keys together."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from tailrace.genomics.formats.records import plain_kernel
from tailrace.genomics.workfiles import WorkDamaged
from tailrace.sdk.arrays import Ints

BUCKETS = 1024

_SECTION_BYTES = 16 << 20
# A section is its width, where each bucket starts, the rows by bucket, and a checksum.
_HEAD = struct.Struct(f"<{BUCKETS + 2}q")
_MULTIPLIER = 0x5851F42D4C957F2D


def stacked(parts: Sequence[Ints]) -> Ints:
    """Narrower rows are filled up with zeros."""
    width = max(part.shape[1] for part in parts)
    return np.concatenate(
        [p if p.shape[1] == width else np.pad(p, [(0, 0), (0, width - p.shape[1])]) for p in parts]
    )


def _checksum(head: bytes, body: bytes | memoryview) -> bytes:
    return xxhash.xxh3_64_digest(body, seed=xxhash.xxh3_64_intdigest(head))


def section(rows: Ints, key: slice) -> list[bytes | memoryview]:
    """What to append to a table's file. Rows that agree in the columns `key` share a bucket, in order."""
    if not len(rows):
        return []
    starts, out = np.zeros(BUCKETS + 1, np.int64), np.empty_like(rows)
    _by_bucket(rows, *key.indices(rows.shape[1])[:2], np.empty(len(rows), np.int64), starts, out)
    head = _HEAD.pack(rows.shape[1], 0, *starts[:-1].tolist())
    body = out.reshape(-1).view(np.uint8).data
    return [head, body, _checksum(head, body)]


class TableWriter:
    """Gathers rows into sections."""

    def __init__(self, file: BinaryIO, key: slice) -> None:
        self._file, self._key = file, key
        self._held: list[Ints] = []

    def add(self, rows: Ints) -> None:
        self._held.append(rows)
        if sum(part.nbytes for part in self._held) >= _SECTION_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._held:
            self._file.writelines(section(stacked(self._held), self._key))
        self._held = []


class Table:
    """The rows of some files, as one table."""

    def __init__(self, paths: Sequence[Path]) -> None:
        #: For each file, each section's place, width and bucket starts.
        self._sections = [self._scan(path) for path in paths]
        self._paths = paths
        self._width = max((width for sections in self._sections for _, width, _ in sections), default=1)

    @staticmethod
    def _scan(path: Path) -> list[tuple[int, int, Ints]]:
        sections, size = [], path.stat().st_size
        with path.open("rb") as file:
            while head := file.read(_HEAD.size):
                numbers = np.frombuffer(head.ljust(_HEAD.size), np.int64)
                width, starts = int(numbers[0]), numbers[1:]
                sections.append((file.tell(), width, starts))
                body = file.read(min(max(0, 8 * width * int(starts[-1])), size))
                if _checksum(head, body) != file.read(8):
                    raise WorkDamaged(path)
        return sections

    def groups(self, group_bytes: int) -> list[tuple[int, int]]:
        """Ranges of buckets of about that size."""
        starts = sum(
            (starts for sections in self._sections for *_, starts in sections), np.zeros(BUCKETS + 1)
        )
        cuts = np.searchsorted(starts, np.arange(0, starts[-1], max(1, group_bytes // (8 * self._width))))
        bounds = np.union1d(cuts, BUCKETS).tolist()
        return list(zip(bounds[:-1], bounds[1:], strict=True))  # noqa: RUF007

    def read(self, buckets: tuple[int, int]) -> tuple[Ints, Ints]:
        """The rows, and how many of them each file gave."""
        first, last = buckets
        counts = np.array([sum(int(s[last] - s[first]) for *_, s in sections) for sections in self._sections])
        rows, at = np.zeros((counts.sum(), self._width), np.int64), 0
        for path, sections in zip(self._paths, self._sections, strict=True):
            with path.open("rb") as file:
                for place, width, starts in sections:
                    target = rows[at : at + starts[last] - starts[first]]
                    part = target if width == self._width else np.empty((len(target), width), np.int64)
                    file.seek(place + 8 * width * int(starts[first]))
                    file.readinto(part.reshape(-1).view(np.uint8).data)
                    if part is not target:
                        target[:, :width] = part
                    at += len(target)
        return rows, counts


def first_alike(rows: Ints, key: slice) -> Ints:
    """For each row, the first one with the same values in the columns `key`."""
    slots, firsts = np.full(2 << len(rows).bit_length(), -1, np.int32), np.empty(len(rows), np.int64)
    _first_alike(rows, *key.indices(rows.shape[1])[:2], slots, firsts)
    return firsts


@plain_kernel
def _hash(values: Ints) -> int:
    """Zeros are passed over, so that the width of a table makes no difference."""
    mixed = 0
    for value in values:
        if value:
            mixed = (mixed ^ value ^ value >> 32) * _MULTIPLIER
            mixed ^= mixed >> 29 & (1 << 35) - 1
    return mixed


@plain_kernel
def _by_bucket(rows: Ints, first: int, last: int, buckets: Ints, ends: Ints, out: Ints) -> None:
    """Leaves in `ends` where each bucket ends."""
    for row in range(len(rows)):
        buckets[row] = _hash(rows[row, first:last]) >> 40 & BUCKETS - 1
        ends[buckets[row] + 1] += 1
    for bucket in range(BUCKETS):
        ends[bucket + 1] += ends[bucket]
    for row in range(len(rows)):
        target = ends[buckets[row]]
        ends[buckets[row]] += 1
        for column in range(rows.shape[1]):
            out[target, column] = rows[row, column]


@plain_kernel
def first_difference(one: Ints, other: Ints, start: int, end: int) -> int:
    while start < end and one[start] == other[start]:
        start += 1
    return start


@plain_kernel
def _first_alike(rows: Ints, first: int, last: int, slots: NDArray[np.int32], firsts: Ints) -> None:
    for row in range(len(rows)):
        slot = _hash(rows[row, first:last]) & len(slots) - 1
        while slots[slot] >= 0 and first_difference(rows[row], rows[slots[slot]], first, last) < last:
            slot = slot + 1 & len(slots) - 1
        if slots[slot] < 0:
            slots[slot] = row
        firsts[row] = slots[slot]
