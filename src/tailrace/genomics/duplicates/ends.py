"""The table of read ends that the sort emits: all that deciding duplicates needs to know of a record."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from tailrace.genomics.duplicates.barcodes import barcode_tags, umi_start
from tailrace.genomics.duplicates.tables import TableWriter
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.records.batches import (
    CLIPS,
    CONTIG,
    FLAG,
    NAME,
    POSITION,
    UNMAPPED,
    USES_REFERENCE,
    Records,
    as_array,
    byte_at,
    cigar_length,
    int32_at,
    layout,
    uint16_at,
    uint32_at,
)
from tailrace.genomics.records.tags import find_tag, tag_end, tag_key, true_cigar
from tailrace.genomics.sorter.keys import longest_name
from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.compiler.intrinsics import load, swap_bytes
from tailrace.sdk.kernels import lean_kernel
from tailrace.sdk.threads import in_background

# The columns. NUMBER counts records in the order of the input. START and END are unclipped, and count from 1.
# PLACE packs the contig and the position, and SCORE the score and the flag. BARCODE is a hash of the UMI.
# ORIGIN packs the source and a hash of the read group. Mates agree in it and in the name, which follows.
NUMBER, START, END, PLACE, SCORE, BARCODE, ORIGIN, NAME_WORDS = range(8)
MATE_KEY = slice(ORIGIN, None)
HASH_BITS = 40
#: Set in SCORE, above the flag's bits, for a record whose SA or XA tag tells of more records of its read.
HAS_MORE_RECORDS = 0x1000

_BATCHES_BEHIND = 6
_STRING = ord("Z")
_LOWEST_SCORING_QUALITY = 15
_READ_GROUP, _OTHER_PARTS, _OTHER_PLACES = map(tag_key, ("RGZ", "SAZ", "XAZ"))


@contextmanager
def writing_ends(
    file: BinaryIO, options: GenomicsOptions, threads: int
) -> Iterator[Callable[[Records, int], object]]:
    """Yields a function that takes records and their source's number. Given a spare thread, it works there.

    Reads of different sources or read groups are never mates, whatever their names.
    """
    table, count = TableWriter(file, MATE_KEY), 0
    barcodes = barcode_tags(options.barcode_tag)
    uses_names, notes_more = options.barcode_tag in (None, "RX"), options.mark_supplementary

    def write(records: Records, source: int) -> None:
        nonlocal count
        rows = np.zeros((len(records), NAME_WORDS + (longest_name(records) + 6) // 8), np.int64)
        _describe(records.data, records.offsets, count, source, barcodes, uses_names, notes_more, rows)
        table.add(rows)
        count += len(records)

    with in_background(write, threads, _BATCHES_BEHIND) as hand_over:
        yield hand_over
    table.finish()


def origin_of(source: int, read_group: str) -> int:
    """The ORIGIN of the records of a source that have this RG tag."""
    return source << HASH_BITS | hash_tag(as_array(f"RGZ{read_group}\0".encode(errors="surrogateescape")))


@lean_kernel
def hash_tag(tag: Bytes) -> int:
    """0 for a tag that is absent."""
    mixed = 0
    for at in range(len(tag)):
        mixed = (mixed + byte_at(tag, at)) * 0x5851F42D4C957F2D
    return mixed >> 64 - HASH_BITS & (1 << HASH_BITS) - 1


@lean_kernel
def _hash_tags(data: Bytes, at: int, end: int, barcodes: Array) -> tuple[int, int]:
    """Hashes of the RG tag, and of the values of the barcodes' tags in any order."""
    group = barcode = 0
    after = tag_end(data, at, end)
    while after <= end:
        if uint32_at(data, at) & 0xFFFFFF == _READ_GROUP:
            group = hash_tag(data[at:after])
        if barcodes[uint16_at(data, at)]:
            barcode += hash_tag(data[at + 3 : after - (data[at + 2] == _STRING)])
        at, after = after, tag_end(data, after, end)
    return group, barcode & (1 << HASH_BITS) - 1


@lean_kernel
def _clipped(data: Bytes, start: int, stop: int, step: int) -> int:
    total = 0
    for at in range(start, stop, step):
        if not CLIPS >> (data[at] & 15) & 1:
            break
        total += uint32_at(data, at) >> 4
    return total


@lean_kernel
def _score(qualities: Bytes) -> int:
    total = 0
    for at in range(len(qualities)):
        total += byte_at(qualities, at) * (qualities[at] >= _LOWEST_SCORING_QUALITY)
    return total


@lean_kernel
def _describe(
    data: Bytes,
    offsets: Ints,
    first_number: int,
    source: int,
    barcodes: Array,
    uses_names: bool,
    notes_more: bool,
    rows: Ints,
) -> None:
    for number in range(len(offsets) - 1):
        at, end, row = offsets[number], offsets[number + 1], rows[number]
        flag, contig = uint16_at(data, at + FLAG) & 0xFFF, int32_at(data, at + CONTIG)
        position = int32_at(data, at + POSITION)
        name_end, _, qualities, tags = layout(data, at)
        cigar, cigar_end = true_cigar(data, at, end)
        length = max(1, cigar_length(data, cigar, cigar_end, USES_REFERENCE))
        if contig < 0:
            flag |= UNMAPPED
        if (
            notes_more
            and min(find_tag(data, tags, end, _OTHER_PARTS)[0], find_tag(data, tags, end, _OTHER_PLACES)[0])
            < end
        ):
            flag |= HAS_MORE_RECORDS
        row[NUMBER] = first_number + number
        row[START] = position + 1 - _clipped(data, cigar, cigar_end, 4)
        row[END] = position + length + _clipped(data, cigar_end - 4, cigar - 4, -4)
        row[PLACE] = contig << 32 | position + 1
        row[SCORE] = _score(data[qualities:tags]) << 16 | flag
        group, barcode = _hash_tags(data, tags, end, barcodes)
        if uses_names and not barcode:
            name = data[at + NAME : name_end - 1]
            barcode = hash_tag(name[umi_start(name) :])
        row[BARCODE], row[ORIGIN] = barcode, source << HASH_BITS | group
        # Eight letters to a word, the first in the highest byte, so that words compare as names do.
        for letter in range(at + NAME, name_end - 1, 8):
            row[NAME_WORDS + (letter - at - NAME >> 3)] = swap_bytes(
                load(data, letter, min(8, name_end - 1 - letter))
            )
