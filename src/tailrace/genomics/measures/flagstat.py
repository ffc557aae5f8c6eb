"""The counts of `samtools flagstat`, and its layout."""

from __future__ import annotations

import numpy as np

from tailrace.genomics.records import batches as flag
from tailrace.genomics.records.batches import Records
from tailrace.sdk.arrays import Ints

# Two bits above the flags, for the last two lines.
_MATE_ELSEWHERE, _CONFIDENT = 0x1000, 0x2000
_CONFIDENT_MAPQ = 5
_NOT_PRIMARY = flag.SECONDARY | flag.SUPPLEMENTARY
_NOT_BOTH_MAPPED = _NOT_PRIMARY | flag.UNMAPPED | flag.MATE_UNMAPPED

# Name: the line's text, the bits that must be set, those that must not, and the base of its percentage.
_LINES = {
    "total": ("in total (QC-passed reads + QC-failed reads)", 0, 0, ""),
    "primary": ("primary", 0, _NOT_PRIMARY, ""),
    "secondary": ("secondary", flag.SECONDARY, 0, ""),
    "supplementary": ("supplementary", flag.SUPPLEMENTARY, flag.SECONDARY, ""),
    "duplicates": ("duplicates", flag.DUPLICATE, 0, ""),
    "primary_duplicates": ("primary duplicates", flag.DUPLICATE, _NOT_PRIMARY, ""),
    "mapped": ("mapped", 0, flag.UNMAPPED, "total"),
    "primary_mapped": ("primary mapped", 0, _NOT_PRIMARY | flag.UNMAPPED, "primary"),
    "paired": ("paired in sequencing", flag.PAIRED, _NOT_PRIMARY, ""),
    "read1": ("read1", flag.PAIRED | flag.READ1, _NOT_PRIMARY, ""),
    "read2": ("read2", flag.PAIRED | flag.READ2, _NOT_PRIMARY, ""),
    "properly_paired": ("properly paired", flag.PAIRED | flag.PROPER, _NOT_PRIMARY | flag.UNMAPPED, "paired"),
    "both_mapped": ("with itself and mate mapped", flag.PAIRED, _NOT_BOTH_MAPPED, ""),
    "singletons": ("singletons", flag.PAIRED | flag.MATE_UNMAPPED, _NOT_PRIMARY | flag.UNMAPPED, "paired"),
    "mate_on_other_contig": (
        "with mate mapped to a different chr",
        flag.PAIRED | _MATE_ELSEWHERE,
        _NOT_BOTH_MAPPED,
        "",
    ),
    "mate_on_other_contig_mapq5": (
        "with mate mapped to a different chr (mapQ>=5)",
        flag.PAIRED | _MATE_ELSEWHERE | _CONFIDENT,
        _NOT_BOTH_MAPPED,
        "",
    ),
}


def no_flags() -> Ints:
    return np.zeros((len(_LINES), 2), np.int64)


def count_flags(records: Records) -> Ints:
    """For each line, the records that passed quality control and those that failed it."""
    fields = records.fields
    elsewhere, confident = fields["contig"] != fields["mate_contig"], fields["mapq"] >= _CONFIDENT_MAPQ
    counts = np.bincount(fields["flag"] & 0xFFF | elsewhere * _MATE_ELSEWHERE | confident * _CONFIDENT)
    kinds = np.flatnonzero(counts)
    counted = np.array([kinds & (needed | barred) == needed for _, needed, barred, _ in _LINES.values()])
    failed = kinds & flag.QC_FAILED > 0
    return (counted * counts[kinds]) @ np.stack([~failed, failed], axis=1)


def named_counts(counts: Ints) -> dict[str, list[int]]:
    return dict(zip(_LINES, counts.tolist(), strict=True))


def flagstat_text(counts: dict[str, list[int]]) -> str:
    def percent(count: int, base: int) -> str:
        # samtools divides in single precision, which can show in the last digit.
        return f"{float(np.float32(count) / np.float32(base)) * 100:.2f}%" if base else "N/A"

    lines = []
    for name, (text, *_, base) in _LINES.items():
        shares = f" ({' : '.join(map(percent, counts[name], counts[base]))})" if base else ""
        lines.append(f"{counts[name][0]} + {counts[name][1]} {text}{shares}\n")
    return "".join(lines)
