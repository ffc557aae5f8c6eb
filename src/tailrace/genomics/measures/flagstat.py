"""The counts of `samtools flagstat`, and its layout."""

from __future__ import annotations

import json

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


def _percents(counts: dict[str, list[int]], name: str, base: str) -> list[float | None]:
    # samtools divides in single precision, which can show in the last digit.
    pairs = zip(counts[name], counts[base], strict=True)
    return [float(np.float32(count) / np.float32(whole)) * 100 if whole else None for count, whole in pairs]


def flagstat_text(counts: dict[str, list[int]], layout: str = "default") -> str:
    """`layout` is one of samtools' three: `default`, `tsv` or `json`."""
    if layout == "json":
        return _as_json(counts)
    lines = []
    for name, (text, *_, base) in _LINES.items():
        shares = ["N/A" if p is None else f"{p:.2f}%" for p in _percents(counts, name, base)] if base else []
        passed, failed = counts[name]
        if layout == "tsv":
            lines.append(f"{passed}\t{failed}\t{text.removeprefix('in ')}")
            lines += ["\t".join([*shares, f"{text} %"])] if shares else []
        else:
            lines.append(f"{passed} + {failed} {text}" + (f" ({' : '.join(shares)})" if shares else ""))
    return "".join(f"{line}\n" for line in lines)


def _as_json(counts: dict[str, list[int]]) -> str:
    parts: list[dict[str, float | None]] = [{}, {}]
    for name, (text, *_, base) in _LINES.items():
        key = "total" if name == "total" else text.replace("mapQ>=5", "mapQ >= 5")
        for side, part in enumerate(parts):
            part[key] = counts[name][side]
            if base:
                share = _percents(counts, name, base)[side]
                part[f"{key} %"] = None if share is None else round(share, 2)
    return json.dumps({"QC-passed reads": parts[0], "QC-failed reads": parts[1]}, indent=1) + "\n"
