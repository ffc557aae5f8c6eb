"""The counts of duplicates, in the layouts of Picard's metrics and of `samtools markdup -s`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeAlias

#: By library, then by name in `marking.COUNTS`.
Counts: TypeAlias = Mapping[str, Mapping[str, int]]

_PICARD_COLUMNS = (
    *("LIBRARY", "UNPAIRED_READS_EXAMINED", "READ_PAIRS_EXAMINED", "SECONDARY_OR_SUPPLEMENTARY_RDS"),
    *("UNMAPPED_READS", "UNPAIRED_READ_DUPLICATES", "READ_PAIR_DUPLICATES", "READ_PAIR_OPTICAL_DUPLICATES"),
    *("PERCENT_DUPLICATION", "ESTIMATED_LIBRARY_SIZE"),
)


def summed(counts: Counts) -> Counter[str]:
    return sum(map(Counter, counts.values()), Counter[str]())


def library_size(count: Mapping[str, int]) -> int | None:
    """How many molecules the library has, if n pairs that were drawn from it show u distinct ones.

    This solves u = size * (1 - exp(-n / size)). Optical duplicates were not drawn, and so do not count.
    """
    drawn, distinct = ((count["paired"] - count[f"paired_{name}"]) // 2 for name in ("optical", "duplicates"))
    if not 0 < distinct < drawn:
        return None
    low, high = float(distinct), float(drawn) ** 2
    for _ in range(200):
        size = (low + high) / 2
        low, high = (size, high) if -size * math.expm1(-drawn / size) < distinct else (low, size)
    return int(low)


def picard_rows(counts: Counts) -> list[list[Any]]:
    return [
        [
            library,
            *(
                count["examined"] - count["paired"],
                count["paired"] // 2,
                count["not_primary"],
                count["unmapped"],
            ),
            *(count["single_duplicates"], count["paired_duplicates"] // 2),
            count["paired_optical"] // 2
            if count["with_spot"]
            else None,  # Blank, if they were not looked for.
            round((count["single_duplicates"] + count["paired_duplicates"]) / max(count["examined"], 1), 6),
            library_size(count),
        ]
        for library, count in counts.items()
    ]


def picard_text(counts: Counts) -> str:
    def cell(value: object) -> str:
        return (
            ""
            if value is None
            else f"{value:f}".rstrip("0").rstrip(".")
            if isinstance(value, float)
            else str(value)
        )

    lines = [
        "## htsjdk.samtools.metrics.StringHeader",
        "# Written by Tailrace, in the layout of Picard's MarkDuplicates.",
        "",
        "## METRICS CLASS\tpicard.sam.DuplicationMetrics",
        *("\t".join(map(cell, row)) for row in [_PICARD_COLUMNS, *picard_rows(counts)]),
    ]
    return "".join(f"{line}\n" for line in lines)


def samtools_text(counts: Counts, written: int) -> str:
    count = summed(counts)
    primary = count["paired_duplicates"] + count["single_duplicates"]
    lines = {
        "COMMAND": "tailrace genomics markdup, in the layout of samtools markdup",
        "READ": count["records"],
        "WRITTEN": written,
        "EXCLUDED": count["records"] - count["examined"],
        "EXAMINED": count["examined"],
        "PAIRED": count["paired"],
        "SINGLE": count["examined"] - count["paired"],
        "DUPLICATE PAIR": count["paired_duplicates"],
        "DUPLICATE SINGLE": count["single_duplicates"],
        "DUPLICATE PAIR OPTICAL": count["paired_optical"],
        "DUPLICATE SINGLE OPTICAL": count["single_optical"],
        "DUPLICATE NON PRIMARY": count["other_duplicates"],
        "DUPLICATE NON PRIMARY OPTICAL": count["other_optical"],
        "DUPLICATE PRIMARY TOTAL": primary,
        "DUPLICATE TOTAL": primary + count["other_duplicates"],
        "ESTIMATED_LIBRARY_SIZE": library_size(count) or 0,
    }
    return "".join(f"{name}: {value}\n" for name, value in lines.items())
