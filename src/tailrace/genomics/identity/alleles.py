"""Each read group's counts of A, C, G and T in the chosen windows, and the file that keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cramjam
import numpy as np

from tailrace.genomics.duplicates.ends import hash_tag, origin_of
from tailrace.genomics.identity.windows import LOWEST_MAPQ, MOST_GROUPS, NOT_USED, WINDOW, window_keys
from tailrace.genomics.records import batches as bam
from tailrace.genomics.records.batches import Arrays, Records, byte_at, int32_at, layout, uint16_at, uint32_at
from tailrace.genomics.records.header import Header, value_of
from tailrace.genomics.records.tags import find_tag, reference_ends, tag_key, true_cigar
from tailrace.sdk import atomic_write
from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.kernels import lean_kernel
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.work_files import BlockWriter, read_block, read_index

SUFFIX = ".alleles"
#: A count stops here, and its site is not used.
FULL = (1 << 16) - 1

_KIND = "alleles/1"
_LOWEST_QUALITY = 13
#: Near a read's end or an indel, an aligner may prefer a mismatch to the right gap.
_EDGE = 5
_MATE_POSITION = 28
_READ_GROUP = tag_key("RGZ")
_ALLELE_OF = np.array([{1: 0, 2: 1, 4: 2, 8: 3}.get(code, -1) for code in range(16)])


class AlleleCounter:
    """Counts add up, so they are the same however the records are cut into ranges."""

    def __init__(self, header: Header, windows: Ints) -> None:
        ids = [value_of(line, "ID") or "" for line in header.of_kind("RG")] or [""]
        self._groups = [" + ".join(ids[number::MOST_GROUPS]) for number in range(min(len(ids), MOST_GROUPS))]
        self._hashes = np.array([origin_of(0, name) for name in ids], np.int64)
        self._contigs, self._windows = header.contigs, windows
        self._places = windows[:, 0] << 32 | windows[:, 1] * WINDOW
        self._counts = np.zeros((len(self._groups), 4, len(windows) * WINDOW), np.uint16)

    def measure(self, records: Records) -> Arrays:
        """Any thread may call this."""
        contigs = records.fields["contig"].astype(np.int64) << 32
        firsts = np.searchsorted(self._places, contigs + records.fields["position"] - WINDOW, side="right")
        lasts = np.searchsorted(self._places, contigs + reference_ends(records))
        rows = np.flatnonzero((firsts < lasts) & (contigs >= 0))
        if not len(rows):
            return {}
        first, last = int(firsts[rows].min()), int(lasts[rows].max())
        counts = np.zeros((len(self._groups), 4, (last - first) * WINDOW), np.uint16)
        places = self._places[first:last]
        _count(records.data, records.offsets, rows, firsts[rows] - first, places, self._hashes, counts)
        return {"alleles": counts, "alleles_from": np.array([first])}

    def add(self, found: Arrays) -> None:
        if "alleles" in found:
            own = self._counts[:, :, found["alleles_from"][0] * WINDOW :][:, :, : found["alleles"].shape[2]]
            own += np.minimum(found["alleles"], FULL - own)

    def write(self, path: Location) -> None:
        numbers, rows = np.unique(self._windows[:, 0], return_inverse=True)
        with atomic_write(path, durable=False) as file:
            writer = BlockWriter(file, _KIND)
            index = {
                "groups": self._groups,
                "contigs": [self._contigs[number] for number in numbers.tolist()],
                "windows": np.stack([rows, self._windows[:, 1]], axis=1).tolist(),
                "counts": [
                    writer.add(cramjam.zstd.compress(counts.astype("<u2").tobytes(), level=1))
                    for counts in self._counts
                ],
            }
            writer.finish(index)


@dataclass(frozen=True)
class Alleles:
    """A sample's file of counts. A position is a window's row times `WINDOW`, plus a place in the window."""

    path: Location
    groups: Sequence[str]
    contigs: Sequence[tuple[str, int]]
    windows: Ints  #: Rows of a number in `contigs` and a window's number in that contig.
    blocks: Sequence[Sequence[int]]

    @classmethod
    def open(cls, path: Location) -> Alleles:
        index = read_index(path, _KIND)
        windows = np.array(index["windows"], np.int64).reshape(-1, 2)
        return cls(path, index["groups"], index["contigs"], windows, index["counts"])

    @cached_property
    def keys(self) -> Ints:
        return window_keys(self.contigs, self.windows)

    def counts(self, group: int) -> Array:
        """By allele and position."""
        data = cramjam.zstd.decompress(read_block(self.path, self.blocks[group]))
        return np.frombuffer(data, "<u2").reshape(4, len(self.windows) * WINDOW)


@lean_kernel
def _group_of(data: Bytes, tags: int, end: int, hashes: Ints) -> int:
    """The number of a record's read group, or -1."""
    if len(hashes) == 1:
        return 0
    tag, after = find_tag(data, tags, end, _READ_GROUP)
    own = hash_tag(data[tag:after])
    for number in range(len(hashes)):
        if hashes[number] == own:
            return number % MOST_GROUPS
    return -1


@lean_kernel
def _last_position(data: Bytes, at: int) -> int:
    """Overlapping mates show one molecule, which must count once. So the left one ends at the other."""
    flag, own = uint16_at(data, at + bam.FLAG), int32_at(data, at + bam.POSITION)
    mate = int32_at(data, at + _MATE_POSITION)
    is_beside = int32_at(data, at + bam.MATE_CONTIG) == int32_at(data, at + bam.CONTIG)
    is_left = own < mate or (own == mate and flag & bam.READ2 != 0)
    has_mate = flag & (bam.PAIRED | bam.MATE_UNMAPPED) == bam.PAIRED
    return mate + _EDGE if has_mate and is_beside and is_left else (1 << 31) - 1


@lean_kernel
def _count(
    data: Bytes, offsets: Ints, rows: Ints, firsts: Ints, places: Ints, hashes: Ints, counts: Array
) -> None:
    for number in range(len(rows)):
        at, end = offsets[rows[number]], offsets[rows[number] + 1]
        _, bases, qualities, tags = layout(data, at)
        if uint16_at(data, at + bam.FLAG) & (NOT_USED | bam.DUPLICATE) or data[at + bam.MAPQ] < LOWEST_MAPQ:
            continue
        group = _group_of(data, tags, end, hashes)
        if group < 0:
            continue
        contig = int32_at(data, at + bam.CONTIG) << 32
        place, limit = contig + int32_at(data, at + bam.POSITION), contig + _last_position(data, at)
        read, window, own = 0, firsts[number], counts[group]
        cigar, cigar_end = true_cigar(data, at, end)
        for operation in range(cigar, cigar_end, 4):
            kind, length = data[operation] & 15, uint32_at(data, operation) >> 4
            if (bam.USES_READ & bam.USES_REFERENCE) >> kind & 1 and read + length <= tags - qualities:
                start, stop = place + _EDGE, min(place + length - _EDGE, limit)
                while start < stop and window < len(places) and places[window] < stop:
                    shift = window * WINDOW - places[window]
                    for site in range(max(start, places[window]), min(stop, places[window] + WINDOW)):
                        cycle = read + site - place
                        allele = _ALLELE_OF[byte_at(data, bases + (cycle >> 1)) >> 4 * (~cycle & 1) & 15]
                        if allele >= 0 and data[qualities + cycle] >= _LOWEST_QUALITY:
                            own[allele, site + shift] += own[allele, site + shift] < FULL
                    if places[window] + WINDOW > stop:
                        break
                    window += 1
            place += length * (bam.USES_REFERENCE >> kind & 1)
            read += length * (bam.USES_READ >> kind & 1)
