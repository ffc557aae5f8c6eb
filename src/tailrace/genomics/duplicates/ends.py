"""The table of read ends that the sort emits: all that deciding duplicates needs to know of a record."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from tailrace.genomics.duplicates.tables import TableWriter
from tailrace.genomics.records.batches import (
    CLIPS,
    CONTIG,
    FLAG,
    NAME,
    PAIRED,
    POSITION,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
    USES_REFERENCE,
    Records,
    byte_at,
    cigar_length,
    int32_at,
    layout,
    uint16_at,
    uint32_at,
)
from tailrace.genomics.records.tags import find_tag, true_cigar
from tailrace.genomics.sorter.keys import longest_name
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.kernels import lean_kernel
from tailrace.sdk.threads import in_background

# The columns. NUMBER counts records as they came. START and END are unclipped, from 1. PLACE is the
# contig and the position, SCORE the score and the flag. Mates agree in ORIGIN and all after it: the name.
NUMBER, START, END, PLACE, SCORE, ORIGIN, NAME_WORDS = range(7)
MATE_KEY = slice(ORIGIN, None)

_BATCHES_BEHIND = 6
_LOWEST_SCORING_QUALITY = 15
_READ_GROUP = int.from_bytes(b"RGZ", "little")


@contextmanager
def writing_ends(file: BinaryIO, threads: int) -> Iterator[Callable[[Records, int], None]]:
    """Yields a function that takes records and their source's number. Given a spare thread, it works there.

    Reads of different sources or read groups are never mates, whatever their names.
    """
    table, count = TableWriter(file, MATE_KEY), 0

    def write(records: Records, source: int) -> None:
        nonlocal count
        rows = np.zeros((len(records), NAME_WORDS + (longest_name(records) + 6) // 8), np.int64)
        table.add(rows[: _describe(records.data, records.offsets, count, source, rows)])
        count += len(records)

    with in_background(write, threads, _BATCHES_BEHIND) as hand_over:
        yield hand_over
    table.finish()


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
def _describe(data: Bytes, offsets: Ints, first_number: int, source: int, rows: Ints) -> int:
    count = 0
    for number in range(len(offsets) - 1):
        at, end = offsets[number], offsets[number + 1]
        flag, contig = uint16_at(data, at + FLAG), int32_at(data, at + CONTIG)
        if flag & (SECONDARY | SUPPLEMENTARY | UNMAPPED) or contig < 0:
            continue
        row, position = rows[count], int32_at(data, at + POSITION)
        name_end, _, qualities, tags = layout(data, at)
        cigar, cigar_end = true_cigar(data, at, end)
        length = max(1, cigar_length(data, cigar, cigar_end, USES_REFERENCE))
        row[NUMBER] = first_number + number
        row[START] = position + 1 - _clipped(data, cigar, cigar_end, 4)
        row[END] = position + length + _clipped(data, cigar_end - 4, cigar - 4, -4)
        row[PLACE] = contig << 32 | position + 1
        row[SCORE] = _score(data[qualities:tags]) << 16 | flag
        origin = source
        if flag & PAIRED:
            tag, tag_end = find_tag(data, tags, end, _READ_GROUP)
            for letter in data[tag:tag_end]:
                origin = origin * 0x100000001B3 + letter
        row[ORIGIN] = origin
        for letter in range(name_end - 1 - at - NAME):
            row[NAME_WORDS + (letter >> 3)] |= byte_at(data, at + NAME + letter) << 56 - 8 * (letter & 7)
        count += 1
    return count
