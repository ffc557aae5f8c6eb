"""The table of `samtools coverage`, and depth along the genome for the report."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace.genomics.measures.stats import sum_bytes
from tailrace.genomics.records.batches import (
    CONTIG,
    DUPLICATE,
    FLAG,
    MAPQ,
    POSITION,
    QC_FAILED,
    SECONDARY,
    UNMAPPED,
    USES_READ,
    USES_REFERENCE,
    Arrays,
    Records,
    int32_at,
    layout,
    uint16_at,
    uint32_at,
)
from tailrace.genomics.records.header import Header
from tailrace.genomics.records.tags import true_cigar
from tailrace.sdk.arrays import Bytes, Ints, offsets_of
from tailrace.sdk.kernels import lean_kernel

_WINDOWS = 400
_LISTED_CONTIGS = 50
NOT_COUNTED = UNMAPPED | SECONDARY | QC_FAILED | DUPLICATE
_READS, _MAPQ, _BASES, _QUALITY, _BASES_WITH_QUALITY = range(5)
_COLUMNS = "#rname\tstartpos\tendpos\tnumreads\tcovbases\tcoverage\tmeandepth\tmeanbaseq\tmeanmapq\n"


class Coverage:
    """Places are counted along the genome: all contigs end to end."""

    def __init__(self, header: Header) -> None:
        self._contigs = header.contigs
        self._starts = offsets_of(np.array([length for _, length in header.contigs], np.int64))
        self._window = max(1, -(-int(self._starts[-1]) // _WINDOWS))
        self._totals = np.zeros((len(self._contigs), 5), np.int64)
        self._covered = np.zeros(len(self._contigs), np.int64)
        self._windows = np.zeros(_WINDOWS, np.int64)
        #: Covered stretches that later records may still overlap.
        self._open = np.zeros((0, 2), np.int64)

    def measure(self, records: Records) -> Arrays:
        """Any thread may call this, for any stretch of the sorted records."""
        contigs = records.fields["contig"]
        first, last = contigs[0], contigs.max()
        totals = np.zeros((last - first + 1, 5), np.int64)
        windows, stretches = np.zeros(_WINDOWS, np.int64), np.empty((records.nbytes // 4 + 1, 2), np.int64)
        count = _cover(
            records.data, records.offsets, self._starts, self._window, first, totals, windows, stretches
        )
        if first < 0:
            return {}
        start = min(self._starts[first] + records.fields["position"][0], self._starts[first + 1])
        found = {"totals": totals, "windows": windows, "stretches": united(stretches[:count])}
        return found | {"from": np.array([first, start])}

    def add(self, found: Arrays) -> None:
        """Take what `measure` found, in the order of the records."""
        if "totals" in found:
            first, start = found["from"]
            self._totals[first:][: len(found["totals"])] += found["totals"]
            self._windows += found["windows"]
            self._settle(start)
            self._open = united(np.concatenate([self._open, found["stretches"]]))

    def _settle(self, place: int) -> None:
        count = np.searchsorted(self._open[:, 1], place, side="right")
        (starts, ends), self._open = self._open[:count].T, self._open[count:]
        np.add.at(self._covered, np.searchsorted(self._starts, starts, side="right") - 1, ends - starts)

    def text(self) -> str:
        self._settle(self._starts[-1])
        lines = [_COLUMNS]
        for number in np.argsort(self._totals[:, _READS] == 0, kind="stable").tolist():
            (name, length), covered = self._contigs[number], int(self._covered[number])
            reads, mapq, bases, quality, bases_with_quality = self._totals[number].tolist()
            shares = f"{100 * covered / max(length, 1):g}\t{bases / max(length, 1):g}"
            means = f"{quality / max(bases_with_quality, 1):.3g}\t{mapq / max(reads, 1):.3g}"
            lines.append(f"{name}\t1\t{length}\t{reads}\t{covered}\t{shares}\t{means}\n")
        return "".join(lines)

    def summary(self) -> dict[str, Any]:
        self._settle(self._starts[-1])
        genome, totals = int(self._starts[-1]), self._totals
        busiest = np.sort(np.argsort(-totals[:, _READS], kind="stable")[:_LISTED_CONTIGS])
        widths = np.diff(np.append(np.arange(0, genome, self._window), genome))
        return {
            "genome_bases": genome,
            "aligned_bases": int(totals[:, _BASES].sum()),
            "covered_bases": int(self._covered.sum()),
            "window_bases": self._window,
            "depths": (self._windows[: len(widths)] / widths).round(3).tolist(),
            "contigs": [
                {"name": self._contigs[n][0], "length": self._contigs[n][1], "start": int(self._starts[n])}
                | {
                    "reads": int(totals[n, _READS]),
                    "bases": int(totals[n, _BASES]),
                    "covered": int(self._covered[n]),
                }
                for n in busiest.tolist()
                if totals[n, _READS]
            ],
        }


def united(stretches: Ints) -> Ints:
    """Sorted, with no overlaps. Those that only touch stay apart, as they may be on two contigs."""
    if not len(stretches):
        return stretches.copy()
    starts, ends = stretches[np.argsort(stretches[:, 0], kind="stable")].T
    reach = np.maximum.accumulate(ends)
    is_new = np.append(True, starts[1:] >= reach[:-1])
    return np.stack([starts[is_new], reach[np.roll(is_new, -1)]], axis=1)


@lean_kernel
def _cover(
    data: Bytes,
    offsets: Ints,
    starts: Ints,
    window: int,
    first: int,
    totals: Ints,
    windows: Ints,
    stretches: Ints,
) -> int:
    count = 0
    for row in range(len(offsets) - 1):
        at = offsets[row]
        contig = int32_at(data, at + CONTIG)
        if not 0 <= first <= contig < len(starts) - 1 or uint16_at(data, at + FLAG) & NOT_COUNTED:
            continue
        total, place = totals[contig - first], starts[contig] + int32_at(data, at + POSITION)
        total[_READS] += 1
        total[_MAPQ] += data[at + MAPQ]
        _, _, quality, tags = layout(data, at)
        cigar, cigar_end = true_cigar(data, at, offsets[row + 1])
        for operation in range(cigar, cigar_end, 4):
            kind, length = data[operation] & 15, uint32_at(data, operation) >> 4
            start, end = max(place, starts[contig]), min(place + length, starts[contig + 1])
            if (USES_READ & USES_REFERENCE) >> kind & 1 and start < end:
                qualities = data[min(quality + start - place, tags) : min(quality + end - place, tags)]
                total[_BASES] += end - start
                total[_QUALITY] += sum_bytes(qualities)
                total[_BASES_WITH_QUALITY] += len(qualities)
                for number in range(start // window, (end - 1) // window + 1):
                    windows[number] += min(end, (number + 1) * window) - max(start, number * window)
                if count and stretches[count - 1, 0] <= start < stretches[count - 1, 1]:
                    stretches[count - 1, 1] = max(stretches[count - 1, 1], end)
                else:
                    stretches[count, 0], stretches[count, 1] = start, end
                    count += 1
            place += length * (USES_REFERENCE >> kind & 1)
            quality += length * (USES_READ >> kind & 1)
    return count
