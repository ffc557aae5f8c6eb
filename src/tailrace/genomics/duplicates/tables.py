"""Tables of integers too large for memory, read back in groups that keep equal keys together."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.duplicates import MOST_SHARES
from tailrace.genomics.runtime import Runtime
from tailrace.sdk.arrays import Ints
from tailrace.sdk.compiler.intrinsics import prefetch
from tailrace.sdk.kernels import lean_kernel
from tailrace.sdk.storage.locations import Location, read_range
from tailrace.sdk.threads import map_ordered
from tailrace.sdk.work_files import Block, BlockWriter, check_block, read_block, read_index

BUCKETS = 1024

_SECTION_BYTES = 16 << 20
_FETCH_AHEAD = 16
_KIND = "int-table/3"
_MULTIPLIER = 0x5851F42D4C957F2D


def stacked(parts: Sequence[Ints]) -> Ints:
    """Narrower rows are filled up with zeros."""
    width = max(part.shape[1] for part in parts)
    return np.concatenate(
        [p if p.shape[1] == width else np.pad(p, [(0, 0), (0, width - p.shape[1])]) for p in parts]
    )


class Section(NamedTuple):
    """Rows in the order of their buckets, and the row at which each bucket starts."""

    rows: Ints
    starts: Ints


def section(rows: Ints, key: slice) -> Section:
    """Rows that agree in the columns `key` share a bucket, and keep their order in it."""
    ends, out = np.zeros(BUCKETS + 1, np.int64), np.empty_like(rows)
    _by_bucket(rows, *key.indices(rows.shape[1])[:2], np.empty(len(rows), np.int64), ends, out)
    return Section(out, np.append(0, ends[:-1]))


class TableWriter:
    """Writes a table as a row of sections."""

    def __init__(self, file: BinaryIO, key: slice) -> None:
        self._writer, self._key = BlockWriter(file, _KIND), key
        self._held: list[Ints] = []
        self._index: list[tuple[int, Block, list[Block]]] = []

    def add(self, rows: Ints) -> None:
        self._held.append(rows)
        if sum(part.nbytes for part in self._held) >= _SECTION_BYTES:
            self._flush()

    def add_section(self, section: Section) -> None:
        if len(section.rows):
            starts, cuts = (
                self._writer.add(section.starts),
                section.starts[:: BUCKETS // MOST_SHARES].tolist(),
            )
            blocks = [self._writer.add(section.rows[a:b].reshape(-1)) for a, b in itertools.pairwise(cuts)]
            self._index.append((section.rows.shape[1], starts, blocks))

    def finish(self) -> None:
        self._flush()
        self._writer.finish(self._index)

    def _flush(self) -> None:
        if self._held:
            self.add_section(section(stacked(self._held), self._key))
        self._held = []


class Table:
    """The rows of some files, as one table; or share `share[0]` of `share[1]` of its buckets."""

    def __init__(self, paths: Sequence[Location], runtime: Runtime, share: tuple[int, int] = (0, 1)) -> None:
        self._runtime = runtime
        self._blocks = [MOST_SHARES * number // share[1] for number in (share[0], share[0] + 1)]
        scanned = [self._scan(path) for path in paths]
        self._paths = [path for path, _ in scanned]
        #: For each file, each section's place, width and bucket starts.
        self._sections = [sections for _, sections in scanned]
        self._width = max((width for sections in self._sections for _, width, _ in sections), default=1)

    def _scan(self, path: Location) -> tuple[Path, list[tuple[int, int, Ints]]]:
        """Check the share now, since later reads take parts of blocks. From an object store, keep a copy."""

        def fetch(entry: Any) -> tuple[int, int, Ints, memoryview]:
            width, starts_block, blocks = entry
            own = blocks[self._blocks[0] : self._blocks[1]]
            place, end = own[0][0], own[-1][0] + own[-1][1]
            data = memoryview(read_range(path, place, end) if end > place else b"")
            for block in own:
                check_block(path, block, data[block[0] - place :][: block[1]])
            starts = np.frombuffer(read_block(path, starts_block), np.int64)
            first, last = starts[:: BUCKETS // MOST_SHARES][self._blocks]
            return place, width, starts.clip(first, last) - first, data

        fetched = map_ordered(fetch, read_index(path, _KIND), min(self._runtime.threads, 4), ahead=1)
        if isinstance(path, Path):
            return path, [(place, width, starts) for place, width, starts, _ in fetched]
        sections = []
        with tempfile.NamedTemporaryFile(dir=self._runtime.scratch, delete=False) as copy:
            for _, width, starts, data in fetched:
                sections.append((copy.tell(), width, starts))
                copy.write(data)
        return Path(copy.name), sections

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


@lean_kernel
def _hash(values: Ints) -> int:
    """Zeros are passed over, so that the width of a table makes no difference."""
    mixed = 0
    for value in values:
        if value:
            mixed = (mixed ^ value ^ value >> 32) * _MULTIPLIER
            mixed ^= mixed >> 29 & (1 << 35) - 1
    return mixed


@lean_kernel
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


@lean_kernel
def first_difference(one: Ints, other: Ints, start: int, end: int) -> int:
    while start < end and one[start] == other[start]:
        start += 1
    return start


@lean_kernel
def _first_alike(rows: Ints, first: int, last: int, slots: NDArray[np.int32], firsts: Ints) -> None:
    for row in range(len(rows)):
        firsts[row] = _hash(rows[row, first:last]) & len(slots) - 1  # Its first slot, until it is looked up.
    for row in range(len(rows)):
        prefetch(slots, firsts[min(row + _FETCH_AHEAD, len(rows) - 1)])
        slot = firsts[row]
        while slots[slot] >= 0 and first_difference(rows[row], rows[slots[slot]], first, last) < last:
            slot = slot + 1 & len(slots) - 1
        if slots[slot] < 0:
            slots[slot] = row
        firsts[row] = slots[slot]
