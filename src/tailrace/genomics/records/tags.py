"""Kernels for the optional tags at the end of a BAM record."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tailrace.genomics.records.batches import (
    FLAG,
    POSITION,
    UNMAPPED,
    USES_REFERENCE,
    Records,
    as_array,
    byte_at,
    cigar_length,
    int32_at,
    layout,
    put_bytes,
    put_int32,
    uint16_at,
    uint32_at,
)
from tailrace.sdk.arrays import Bytes, Ints, offsets_of
from tailrace.sdk.kernels import lean_kernel

_VALUE_SIZES = np.zeros(256, np.int64)
_VALUE_SIZES[list(b"AcCsSiIfd")] = 1, 1, 1, 2, 2, 4, 4, 4, 8
_STRING, _HEX, _ARRAY, _UINT32 = b"ZHBI"
_LONG_CIGAR = int.from_bytes(b"CGB", "little")
_SOFT_CLIP = 4
_IS_INTEGER = np.isin(np.arange(256), list(b"cCsSiI"))
_LOWER_CASE = ord("a")  # The types in lower case are signed.


@lean_kernel
def tag_end(data: Bytes, at: int, end: int) -> int:
    """Where the tag at `at` ends. Past `end`, if it is malformed."""
    if at + 4 > end:
        return end + 1
    kind = byte_at(data, at + 2)
    if kind in (_STRING, _HEX):
        at += 3
        while at < end and data[at]:
            at += 1
        return at + 1
    if kind == _ARRAY and at + 8 <= end and _VALUE_SIZES[data[at + 3]]:
        return at + 8 + _VALUE_SIZES[data[at + 3]] * uint32_at(data, at + 4)
    return at + 3 + _VALUE_SIZES[kind] if _VALUE_SIZES[kind] else end + 1


@lean_kernel
def true_cigar(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Where a record's CIGAR starts and ends. A very long one is in the CG tag, behind a stand-in."""
    cigar, bases, qualities, tag = layout(data, at)
    if bases > cigar and uint32_at(data, cigar) == (tag - qualities) << 4 | _SOFT_CLIP:
        tag, after = find_tag(data, tag, end, _LONG_CIGAR)
        if after - tag > 8 and data[tag + 3] == _UINT32:
            return tag + 8, after
    return cigar, bases


@lean_kernel
def find_tag(data: Bytes, at: int, end: int, tag_and_type: int) -> tuple[int, int]:
    """Where one of the tags at `data[at:end]` starts and ends. Both are `end` if it is not there."""
    while at < end:
        after = tag_end(data, at, end)
        if after <= end and uint32_at(data, at) & 0xFFFFFF == tag_and_type:
            return at, after
        at = after
    return end, end


@lean_kernel
def integer_tag(data: Bytes, at: int, end: int, tag: int) -> int:
    """The value of one of the tags at `data[at:end]`, of any integer type. 0 if it is not there."""
    while at < end:
        after = tag_end(data, at, end)
        if after <= end and uint16_at(data, at) == tag and _IS_INTEGER[data[at + 2]]:
            value, sign = 0, (1 << 8 * (after - at - 3) - 1) * (data[at + 2] >= _LOWER_CASE)
            for byte in range(after - at - 3):
                value |= byte_at(data, at + 3 + byte) << 8 * byte
            return (value ^ sign) - sign
        at = after
    return 0


def tag_key(tag_and_type: str) -> int:
    """What `find_tag` takes, for a text such as `RGZ`."""
    return int.from_bytes(tag_and_type.encode(), "little")


def reference_ends(records: Records) -> Ints:
    """The position after each record's last aligned base. One that is not aligned counts as one base."""
    ends = np.empty(len(records), np.int64)
    _reference_ends(records.data, records.offsets, ends)
    return ends


@lean_kernel
def _reference_ends(data: Bytes, offsets: Ints, ends: Ints) -> None:
    for row in range(len(ends)):
        at = offsets[row]
        cigar, cigar_end = true_cigar(data, at, offsets[row + 1])
        length = (
            0
            if uint16_at(data, at + FLAG) & UNMAPPED
            else cigar_length(data, cigar, cigar_end, USES_REFERENCE)
        )
        ends[row] = int32_at(data, at + POSITION) + max(length, 1)


@lean_kernel
def first_with_bad_tags(data: Bytes, offsets: Ints) -> int:
    for row in range(len(offsets) - 1):
        at, end = layout(data, offsets[row])[3], offsets[row + 1]
        while at < end:
            at = tag_end(data, at, end)
        if at > end:
            return row
    return -1


def rename_ids(records: Records, renamed: Mapping[tuple[str, str], str]) -> Records:
    """Replace string tags' values. `renamed` maps such as `("RG", "1")` to the new value."""
    texts = [
        f"{tag}Z{value}\0".encode(errors="surrogateescape")
        for (tag, old), new in renamed.items()
        for value in (old, new)
    ]
    bounds = offsets_of(np.array([len(text) for text in texts]))
    growth = np.max(np.diff(bounds)[1::2] / np.diff(bounds)[::2])
    out = np.empty(int(records.nbytes * max(growth, 1)) + 1, np.uint8)
    offsets = np.zeros_like(records.offsets)
    _replace_tags(records.data, records.offsets, as_array(b"".join(texts)), bounds, out, offsets)
    return Records(out, offsets)


@lean_kernel
def same_bytes(first: Bytes, second: Bytes) -> bool:
    if len(first) != len(second):
        return False
    at = 0
    while at < len(first) and first[at] == second[at]:
        at += 1
    return at == len(first)


@lean_kernel
def _replace_tags(data: Bytes, offsets: Ints, texts: Bytes, bounds: Ints, out: Bytes, ends: Ints) -> None:
    for row in range(len(offsets) - 1):
        copied, end, at = offsets[row], offsets[row + 1], ends[row]
        tag = layout(data, copied)[3]
        after = tag_end(data, tag, end)
        while after <= end:
            for old in range(0, len(bounds) - 1, 2):
                if same_bytes(data[tag:after], texts[bounds[old] : bounds[old + 1]]):
                    at = put_bytes(out, at, data[copied:tag])
                    at = put_bytes(out, at, texts[bounds[old + 1] : bounds[old + 2]])
                    copied = after
            tag, after = after, tag_end(data, after, end)
        ends[row + 1] = put_bytes(out, at, data[copied:end])
        put_int32(out, ends[row], ends[row + 1] - ends[row] - 4)
