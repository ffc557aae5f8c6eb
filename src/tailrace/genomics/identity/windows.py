"""Choose the windows of the genome in which a sample's alleles are counted.

The sort notes how many bases each window has. Of the well-covered ones, those with the lowest keys are taken.
A key depends only on the contig and the position, so two samples of one assay get nearly the same windows.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import xxhash

from tailrace.genomics.records.batches import (
    CONTIG,
    FLAG,
    LENGTH,
    MAPQ,
    POSITION,
    QC_FAILED,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
    Arrays,
    Records,
    int32_at,
    uint16_at,
)
from tailrace.genomics.records.header import Header
from tailrace.sdk.arrays import Array, Bytes, Ints, offsets_of, scramble
from tailrace.sdk.kernels import lean_kernel

WINDOW = 512
LOWEST_MAPQ = 20
NOT_USED = UNMAPPED | SECONDARY | SUPPLEMENTARY | QC_FAILED
#: Read groups past this many share their counts with earlier ones.
MOST_GROUPS = 64

#: Windows for a sample, and for all of its read groups together. The second bounds the counts at 64 MiB.
_MOST_WINDOWS, _MOST_GROUP_WINDOWS = 4096, 16384
#: Of a genome over 4.3 Gb, only so much is surveyed.
_SURVEYED_WINDOWS = 1 << 23
_STEP = 1 << 19
_LOW_DEPTH, _TYPICAL_FACTOR = 4, 4
_FULL = (1 << 32) - 1


def window_keys(contigs: Sequence[tuple[str, int]], windows: Ints) -> Ints:
    """For rows of a contig's number and a window's number in it. No key is negative."""
    numbers, rows = np.unique(windows[:, 0], return_inverse=True)
    seeds = [xxhash.xxh3_64_intdigest(ascii(tuple(contigs[n])).encode()) >> 2 for n in numbers.tolist()]
    return scramble(np.array(seeds, np.int64)[rows] + windows[:, 1]) & (1 << 60) - 1


class DepthSurvey:
    """Bases in each window, for records in any order."""

    def __init__(self) -> None:
        self._starts, self._bases = np.zeros(1, np.int64), np.zeros(0, np.uint32)

    def cover(self, header: Header) -> None:
        """Make room for a header's contigs. A later header may only add to them."""
        if len(header.contigs) >= len(self._starts):
            self._starts = offsets_of(-(-np.array([size for _, size in header.contigs], np.int64) // WINDOW))
            self._bases = np.pad(
                self._bases, (0, min(self._starts[-1], _SURVEYED_WINDOWS) - len(self._bases))
            )

    def observe(self, records: Records) -> Records:
        _add_bases(records.data, records.offsets, self._starts, self._bases)
        return records

    def arrays(self) -> Arrays:
        """For `add`, in another process."""
        covered = np.flatnonzero(self._bases).astype(np.uint32)
        return {"windows": covered, "bases": self._bases[covered]}

    def add(self, other: Arrays) -> None:
        sums = self._bases[other["windows"]].astype(np.int64) + other["bases"]
        self._bases[other["windows"]] = np.minimum(sums, _FULL)

    def choose(self, header: Header) -> Ints:
        """Rows of a contig's number and a window's number in it, in the genome's order."""
        groups = int(np.clip(len(header.of_kind("RG")), 1, MOST_GROUPS))
        count, typical = min(_MOST_WINDOWS, _MOST_GROUP_WINDOWS // groups), self._typical_bases()
        chosen, ranks = np.zeros((0, 2), np.int64), np.zeros(0, np.int64)
        for first in range(0, len(self._bases), _STEP):
            covered = first + np.flatnonzero(self._bases[first : first + _STEP])
            bases, contigs = self._bases[covered], np.searchsorted(self._starts, covered, side="right") - 1
            windows = np.stack([contigs, covered - self._starts[contigs]], axis=1)
            # Off-target reads and collapsed repeats come last.
            is_typical = (bases >= typical / _TYPICAL_FACTOR) & (bases <= typical * _TYPICAL_FACTOR)
            tiers = np.where(is_typical, 0, np.where(bases >= _LOW_DEPTH * WINDOW, 1, 2))
            ranks = np.append(ranks, tiers << 60 | window_keys(header.contigs, windows))
            best = np.sort(np.argpartition(ranks, min(count, len(ranks)) - 1)[:count])
            chosen, ranks = np.concatenate([chosen, windows])[best], ranks[best]
        return chosen

    def _typical_bases(self) -> float:
        """Half of all bases lie in windows with at least so many."""
        bases = np.sort(self._bases[:: 1 + len(self._bases) // _STEP])
        sums = np.cumsum(bases, dtype=np.int64)
        return float(bases[np.searchsorted(sums, sums[-1] / 2)]) if len(bases) else 0


@lean_kernel
def _add_bases(data: Bytes, offsets: Ints, starts: Ints, bases: Array) -> None:
    for row in range(len(offsets) - 1):
        at = offsets[row]
        contig, place = int32_at(data, at + CONTIG), max(int32_at(data, at + POSITION), 0)
        if contig < 0 or uint16_at(data, at + FLAG) & NOT_USED or data[at + MAPQ] < LOWEST_MAPQ:
            continue
        end, first = place + int32_at(data, at + LENGTH), starts[contig]
        room = min(starts[contig + 1], len(bases)) - first
        for window in range(place // WINDOW, min((end - 1) // WINDOW + 1, room)):
            inside = min(end, (window + 1) * WINDOW) - max(place, window * WINDOW)
            bases[first + window] = min(np.int64(bases[first + window]) + inside, _FULL)
