"""The summary numbers and insert sizes of `samtools stats`, and the table of `samtools idxstats`."""

from __future__ import annotations

import math

import numpy as np

from tailrace.genomics.records import batches as flags
from tailrace.genomics.records.batches import (
    Arrays,
    Records,
    byte_at,
    cigar_length,
    int32_at,
    layout,
    uint16_at,
)
from tailrace.genomics.records.header import Header
from tailrace.genomics.records.tags import integer_tag, true_cigar
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.kernels import lean_kernel

# The sums. Those from _FIRST and _FIRST_BASES on have one each for first, last and other fragments.
_FIRST, _LAST, _OTHER, _FIRST_BASES, _LAST_BASES, _OTHER_BASES = range(6)
_MAPPED, _BOTH_MAPPED, _PROPER, _PAIRED, _DUPLICATES, _MAPQ_0, _FAILED, _SECONDARY, _SUPPLEMENTARY = range(
    6, 15
)
_MAPPED_BASES, _CIGAR_BASES, _DUPLICATE_BASES, _MISMATCHES, _QUALITY, _ELSEWHERE, _DISORDER = range(15, 22)
_INWARD, _OUTWARD, _SAME_STRAND = range(3)
_LONGEST_INSERT, _MAIN_SHARE = 8000, 0.99
_MATE_POSITION, _TEMPLATE, _MATE_REVERSE = 28, 32, 0x20
_ALIGNED, _HARD_CLIP = 0b110000011, 0b100000  # Sets of CIGAR operations: M, I, = and X; and H.
_DISTANCE = int.from_bytes(b"NM", "little")


class Stats:
    def __init__(self, header: Header) -> None:
        self._contigs = header.contigs
        self._sums, self._longest = np.zeros(_DISORDER + 1, np.int64), np.zeros(3, np.int64)
        self._inserts = np.zeros((_LONGEST_INSERT + 1, 3), np.int64)
        #: Each contig's mapped and unmapped records. The first row is for those with no contig.
        self._placed = np.zeros((len(header.contigs) + 1, 2), np.int64)
        self._last_place = -1

    def measure(self, records: Records) -> Arrays:
        """Any thread may call this."""
        sums, longest, inserts = map(np.zeros_like, (self._sums, self._longest, self._inserts))
        edges = np.full(2, -1)
        _measure(records.data, records.offsets, sums, longest, inserts, edges)
        fields, seen = records.fields, np.flatnonzero(inserts)
        kinds = 2 * (fields["contig"].astype(np.int64) + 1) + (fields["flag"] & flags.UNMAPPED > 0)
        return {
            "sums": sums,
            "longest": longest,
            "edges": edges,
            "insert_counts": np.stack([seen, inserts.ravel()[seen]]),
            "contig_counts": np.stack(np.unique(kinds, return_counts=True)),
        }

    def add(self, found: Arrays) -> None:
        """Take what `measure` found, in the order of the records."""
        self._sums += found["sums"]
        self._longest = np.maximum(self._longest, found["longest"])
        for table, (places, counts) in (
            (self._inserts, found["insert_counts"]),
            (self._placed, found["contig_counts"]),
        ):
            table.ravel()[places] += counts
        first, last = found["edges"].tolist()
        if first >= 0:
            self._sums[_DISORDER] += first < self._last_place
            self._last_place = last

    def idxstats(self) -> str:
        unplaced, *placed = self._placed.tolist()
        rows = [(*contig, *counts) for contig, counts in zip(self._contigs, placed, strict=True)]
        return "".join("\t".join(map(str, row)) + "\n" for row in [*rows, ("*", 0, 0, sum(unplaced))])

    def text(self) -> str:
        inserts = self._inserts // 2  # Both mates counted their pair.
        main = _main_inserts(inserts.sum(axis=1))
        lines = [
            "# Written by Tailrace. Tools know this layout by the words:"
            " This file was produced by samtools stats",
            "# Summary Numbers. Use `grep ^SN | cut -f 2-` to extract this part.",
            *(f"SN\t{name}:\t{value}" for name, value in self._numbers(inserts, main).items()),
            "# Insert sizes. The columns are: insert size, pairs, inward pairs, outward pairs, other pairs",
            *(
                "\t".join(map(str, ["IS", size, sum(row), *row]))
                for size, row in enumerate(inserts[: len(main)].tolist())
            ),
        ]
        return "".join(f"{line}\n" for line in lines)

    def _numbers(self, inserts: Ints, main: Ints) -> dict[str, object]:
        def ratio(part: float, whole: float) -> float:
            """samtools divides in single precision, which can show in the last digit."""
            return float(np.float32(part) / np.float32(whole)) if whole else 0

        sums, longest, sizes = self._sums.tolist(), self._longest.tolist(), np.arange(len(main))
        reads, bases, pairs = sum(sums[_FIRST:][:3]), sum(sums[_FIRST_BASES:][:3]), max(int(main.sum()), 1)
        mean = float(sizes @ main) / pairs
        spread = math.sqrt(float((sizes[1:] - mean) ** 2 @ main[1:]) / pairs)
        return {
            "raw total sequences": reads,
            "filtered sequences": 0,
            "sequences": reads,
            "is sorted": int(not sums[_DISORDER]),
            "1st fragments": sums[_FIRST],
            "last fragments": sums[_LAST],
            "reads mapped": sums[_MAPPED],
            "reads mapped and paired": sums[_BOTH_MAPPED],
            "reads unmapped": reads - sums[_MAPPED],
            "reads properly paired": sums[_PROPER],
            "reads paired": sums[_PAIRED],
            "reads duplicated": sums[_DUPLICATES],
            "reads MQ0": sums[_MAPQ_0],
            "reads QC failed": sums[_FAILED],
            "non-primary alignments": sums[_SECONDARY],
            "supplementary alignments": sums[_SUPPLEMENTARY],
            "total length": bases,
            "total first fragment length": sums[_FIRST_BASES],
            "total last fragment length": sums[_LAST_BASES],
            "bases mapped": sums[_MAPPED_BASES],
            "bases mapped (cigar)": sums[_CIGAR_BASES],
            "bases trimmed": 0,
            "bases duplicated": sums[_DUPLICATE_BASES],
            "mismatches": sums[_MISMATCHES],
            "error rate": f"{ratio(sums[_MISMATCHES], sums[_CIGAR_BASES]):e}",
            "average length": f"{ratio(bases, reads):.0f}",
            "average first fragment length": f"{ratio(sums[_FIRST_BASES], sums[_FIRST]):.0f}",
            "average last fragment length": f"{ratio(sums[_LAST_BASES], sums[_LAST]):.0f}",
            "maximum length": max(longest),
            "maximum first fragment length": longest[_FIRST],
            "maximum last fragment length": longest[_LAST],
            "average quality": f"{sums[_QUALITY] / max(bases, 1):.1f}",
            "insert size average": f"{mean:.1f}",
            "insert size standard deviation": f"{spread:.1f}",
            "inward oriented pairs": inserts[:, _INWARD].sum(),
            "outward oriented pairs": inserts[:, _OUTWARD].sum(),
            "pairs with other orientation": inserts[:, _SAME_STRAND].sum(),
            "pairs on different chromosomes": sums[_ELSEWHERE] // 2,
            "percentage of properly paired reads (%)": f"{ratio(100 * sums[_PROPER], reads):.1f}",
        }


def _main_inserts(pairs: Ints) -> Ints:
    """The counts by insert size, without the longest hundredth of the pairs."""
    if not pairs.any():
        return pairs[:0]
    return pairs[: int(np.argmax(np.cumsum(pairs) / pairs.sum() > _MAIN_SHARE)) + 1]


@lean_kernel
def sum_bytes(values: Bytes) -> int:
    total = 0
    for at in range(len(values)):
        total += byte_at(values, at)
    return total


@lean_kernel
def _orientation(flag: int, distance_to_mate: int) -> int:
    is_reverse = flag & flags.REVERSE != 0
    if is_reverse == (flag & _MATE_REVERSE != 0):
        return _SAME_STRAND
    return _OUTWARD if (distance_to_mate > 0 if is_reverse else distance_to_mate < 0) else _INWARD


@lean_kernel
def _count_primary(data: Bytes, at: int, fragment: int, sums: Ints, inserts: Ints) -> None:
    flag, length = uint16_at(data, at + flags.FLAG), int32_at(data, at + flags.LENGTH)
    sums[_FIRST + fragment] += 1
    sums[_FIRST_BASES + fragment] += length
    sums[_FAILED] += flag & flags.QC_FAILED != 0
    sums[_PAIRED] += flag & flags.PAIRED != 0
    if fragment != _OTHER:
        _, _, qualities, tags = layout(data, at)
        sums[_QUALITY] += sum_bytes(data[qualities:tags])
    if flag & flags.UNMAPPED:
        return
    sums[_MAPPED] += 1
    sums[_MAPPED_BASES] += length
    sums[_MAPQ_0] += data[at + flags.MAPQ] == 0
    if flag & (flags.PAIRED | flags.MATE_UNMAPPED) != flags.PAIRED:
        return
    is_elsewhere = int32_at(data, at + flags.CONTIG) != int32_at(data, at + flags.MATE_CONTIG)
    sums[_BOTH_MAPPED] += 1
    sums[_PROPER] += flag & flags.PROPER != 0
    sums[_ELSEWHERE] += is_elsewhere
    size = min(abs(int32_at(data, at + _TEMPLATE)), _LONGEST_INSERT)
    if size or not is_elsewhere:
        distance = int32_at(data, at + _MATE_POSITION) - int32_at(data, at + flags.POSITION)
        inserts[size, _orientation(flag, distance)] += 1


@lean_kernel
def _measure(data: Bytes, offsets: Ints, sums: Ints, longest: Ints, inserts: Ints, edges: Ints) -> None:
    """`edges` gets the places of the first and the last mapped record."""
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        flag, length = uint16_at(data, at + flags.FLAG), int32_at(data, at + flags.LENGTH)
        if flag & flags.SECONDARY:
            sums[_SECONDARY] += 1
            continue
        sums[_SUPPLEMENTARY] += flag & flags.SUPPLEMENTARY != 0
        if not length:
            continue
        if flag & flags.DUPLICATE:
            sums[_DUPLICATES] += 1
            sums[_DUPLICATE_BASES] += length
        mate = flag & (flags.READ1 | flags.READ2) if flag & flags.PAIRED else flags.READ1
        fragment = _FIRST if mate == flags.READ1 else _LAST if mate == flags.READ2 else _OTHER
        cigar, cigar_end = true_cigar(data, at, end)
        longest[fragment] = max(longest[fragment], length + cigar_length(data, cigar, cigar_end, _HARD_CLIP))
        if not flag & flags.SUPPLEMENTARY:
            _count_primary(data, at, fragment, sums, inserts)
        if flag & flags.UNMAPPED:
            continue
        sums[_MISMATCHES] += integer_tag(data, layout(data, at)[3], end, _DISTANCE)
        sums[_CIGAR_BASES] += cigar_length(data, cigar, cigar_end, _ALIGNED)
        place = max(int32_at(data, at + flags.CONTIG), 0) << 32 | int32_at(data, at + flags.POSITION) + 1
        sums[_DISORDER] += place < edges[1]
        edges[0], edges[1] = place if edges[0] < 0 else edges[0], place
