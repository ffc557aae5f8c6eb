"""Depth in target regions, as `samtools depth -aa -b` gives it for each of their bases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from tailrace.genomics.measures.coverage import NOT_COUNTED, united
from tailrace.genomics.records.batches import (
    CONTIG,
    FLAG,
    POSITION,
    USES_READ,
    USES_REFERENCE,
    Arrays,
    Records,
    int32_at,
    uint16_at,
    uint32_at,
)
from tailrace.genomics.records.header import Header
from tailrace.genomics.records.tags import true_cigar
from tailrace.sdk.arrays import Bytes, Ints, offsets_of
from tailrace.sdk.contract import Json
from tailrace.sdk.kernels import lean_kernel

_DEEP = 20


class TargetDepth:
    """Places are counted along the targets, end to end. Depth is kept as its changes from base to base."""

    def __init__(self, header: Header, regions: Mapping[str, Sequence[tuple[int, int]]]) -> None:
        self._contig_starts = offsets_of(np.array([length for _, length in header.contigs], np.int64))
        spans = [
            np.minimum(np.array(regions[name], np.int64), length) + start
            for (name, length), start in zip(header.contigs, self._contig_starts, strict=False)
            if name in regions
        ]
        self._starts, ends = united(np.concatenate([np.zeros((1, 2), np.int64), *spans])).T
        self._missing_contigs = len(regions) - len(spans)
        self._before = offsets_of(ends - self._starts)
        #: Places and changes that later records may still add to, and the place and depth before them.
        self._open, self._place, self._depth = np.zeros((2, 0), np.int64), 0, 0
        self._bases = self._deep_bases = 0

    def measure(self, records: Records) -> Arrays:
        """Any thread may call this, for any stretch of the sorted records."""
        contig, position = (int(records.fields[name][0]) for name in ("contig", "position"))
        if contig < 0:
            return {}
        blocks = np.empty((records.nbytes // 4 + 1, 2), np.int64)
        count = _aligned_blocks(records.data, records.offsets, self._contig_starts, blocks)
        blocks = self._along_targets(blocks[:count])
        blocks = blocks[blocks[:, 0] < blocks[:, 1]]
        first = min(self._contig_starts[contig] + max(position, 0), self._contig_starts[contig + 1])
        changes = _summed(np.stack([blocks.ravel(), np.tile([1, -1], len(blocks))]))
        return {"target_changes": changes, "target_from": self._along_targets(np.array([first]))}

    def add(self, found: Arrays) -> None:
        """Take what `measure` found, in the order of the records."""
        if "target_from" in found:
            self._settle(int(found["target_from"][0]))
            self._open = _summed(np.concatenate([self._open, found["target_changes"]], axis=1))

    def summary(self) -> Json:
        self._settle(int(self._before[-1]) + 1)
        depths = {"aligned_bases": self._bases, "deep_bases": self._deep_bases}
        return {"bases": int(self._before[-1]), "missing_contigs": self._missing_contigs} | depths

    def _along_targets(self, places: Ints) -> Ints:
        """How many bases of targets lie before each place in the genome."""
        regions = np.searchsorted(self._starts, places, side="right") - 1
        return np.minimum(self._before[regions] + places - self._starts[regions], self._before[regions + 1])

    def _settle(self, limit: int) -> None:
        if count := int(np.searchsorted(self._open[0], limit)):
            (places, changes), self._open = self._open[:, :count], self._open[:, count:]
            widths, depths = np.diff(places, prepend=self._place), self._depth + offsets_of(changes)
            self._bases += int(widths @ depths[:-1])
            self._deep_bases += int(widths[depths[:-1] >= _DEEP].sum())
            self._place, self._depth = int(places[-1]), int(depths[-1])


def _summed(changes: Ints) -> Ints:
    places, rows = np.unique(changes[0], return_inverse=True)
    return np.stack([places, np.bincount(rows, changes[1], len(places)).astype(np.int64)])


@lean_kernel
def _aligned_blocks(data: Bytes, offsets: Ints, starts: Ints, blocks: Ints) -> int:
    count = 0
    for row in range(len(offsets) - 1):
        at = offsets[row]
        contig = int32_at(data, at + CONTIG)
        if contig < 0 or uint16_at(data, at + FLAG) & NOT_COUNTED:
            continue
        place = starts[contig] + int32_at(data, at + POSITION)
        cigar, cigar_end = true_cigar(data, at, offsets[row + 1])
        for operation in range(cigar, cigar_end, 4):
            kind, length = data[operation] & 15, uint32_at(data, operation) >> 4
            if (USES_READ & USES_REFERENCE) >> kind & 1:
                blocks[count, 0] = min(max(place, starts[contig]), starts[contig + 1])
                blocks[count, 1] = min(max(place + length, starts[contig]), starts[contig + 1])
                count += 1
            place += length * (USES_REFERENCE >> kind & 1)
    return count
