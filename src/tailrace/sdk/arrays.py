"""Array helpers. This imports NumPy."""

from tailrace.core.compute.arrays import (
    NONE,
    Array,
    Bytes,
    Ints,
    follow,
    join_records,
    last_by,
    lowest_by,
    offsets_of,
    owners,
    ranges,
    records,
    runs,
    scramble,
    windows,
)

__all__ = [
    "NONE",
    "Array",
    "Bytes",
    "Ints",
    "follow",
    "join_records",
    "last_by",
    "lowest_by",
    "offsets_of",
    "owners",
    "ranges",
    "records",
    "runs",
    "scramble",
    "windows",
]
