"""The rules of `samtools markdup`, as contests that each have one winner.

Mates meet by name. A read with a mate competes with the pairs that have the same two ends. A single read
competes for its own end, and loses to any paired read that ends there. A read that loses is a duplicate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tailrace.genomics.duplicates.ends import BARCODE, END, MATE_KEY, NAME_WORDS, NUMBER, PLACE, SCORE, START
from tailrace.genomics.duplicates.tables import first_alike, first_difference
from tailrace.genomics.records.batches import (
    PAIRED,
    QC_FAILED,
    READ1,
    READ2,
    REVERSE,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
)
from tailrace.sdk.arrays import Array, Ints
from tailrace.sdk.kernels import lean_kernel

# An entry in a contest is a row: the read's number, the contest's key, and its rank. The lowest rank wins.
PAIR_KEY, END_KEY = slice(1, 4), slice(1, 3)
#: In place of a number, for an entry that cannot lose.
NOBODY = -1
#: The bits of an entry's first column that are the read's number. Those above them are its library's.
NUMBER_BITS = 44
NUMBER_MASK = (1 << NUMBER_BITS) - 1
NOT_EXAMINED = SECONDARY | SUPPLEMENTARY | UNMAPPED

_SIGN = -(1 << 63)
_END_SPAN = 1 << 37


class Entries(NamedTuple):
    """The entries of one kind of contest, and the row of the table of ends that each came from."""

    table: Ints
    rows: Ints


def entries_of(rows: Ints) -> tuple[Entries, Entries]:
    """The entries for pairs and for ends. Only reads with the same value in BARCODE compete."""
    mates, queues = np.full(len(rows), NOBODY), np.full((len(rows), 3), NOBODY)
    _find_mates(rows, first_alike(rows, MATE_KEY), queues, mates)
    examined = rows[:, SCORE] & (NOT_EXAMINED | QC_FAILED) == 0
    paired, every = np.flatnonzero(examined & (mates != NOBODY)), np.flatnonzero(examined)
    pairs = np.empty((len(paired), rows.shape[1] - NAME_WORDS + 6), np.int64)
    ends = np.empty((len(every), 5), np.int64)
    _enter_pairs(rows, mates, paired, pairs)
    _enter_ends(rows, mates, every, ends)
    return Entries(pairs, paired), Entries(ends, every)


def contest(entries: Ints, key: slice) -> tuple[Ints, Ints]:
    """The winning entries, and the numbers of the reads that lost."""
    won = np.ones(len(entries), np.bool_)
    _find_winners(entries, key.stop, first_alike(entries, key), np.arange(len(entries)), won)
    losers = entries[~won, 0]
    return entries.compress(won, axis=0), losers[losers != NOBODY]


@lean_kernel
def _find_mates(rows: Ints, firsts: Ints, queues: Ints, mates: Ints) -> None:
    """Where a name repeats, each read takes the earliest one that still waits for its kind of mate."""
    head, tail, following = queues[:, 0], queues[:, 1], queues[:, 2]
    for row in range(len(rows)):
        name, flag = firsts[row], rows[row, SCORE]
        if flag & (PAIRED | NOT_EXAMINED) != PAIRED:
            continue
        waiting, kind = head[name], flag & (READ1 | READ2)
        if waiting == NOBODY:
            head[name] = tail[name] = row
        elif kind in (READ1, READ2) and kind == rows[waiting, SCORE] & (READ1 | READ2):
            following[tail[name]] = row
            tail[name] = row
        else:
            mates[row], mates[waiting], head[name] = waiting, row, following[waiting]


@lean_kernel
def _end_key(read: Ints, position: int) -> int:
    return (read[PLACE] >> 32) * 2 * _END_SPAN + _END_SPAN + position


@lean_kernel
def _pair_key(read: Ints, mate: Ints) -> tuple[int, int, int]:
    """Mates on opposite strands are known by their 5' ends; on one strand, by the template's outer ends."""
    is_reverse, is_mate_reverse = read[SCORE] & REVERSE != 0, mate[SCORE] & REVERSE != 0
    own, other = read[END if is_reverse else START], mate[END if is_mate_reverse else START]
    is_left = (read[PLACE] >> 32, own) <= (mate[PLACE] >> 32, other)
    if is_reverse != is_mate_reverse:
        return _end_key(read, own), _end_key(mate, other), 2 * is_reverse + is_left
    own, other = read[START if is_left else END], mate[END if is_left else START]
    is_first = read[SCORE] & READ1 != 0
    return _end_key(read, own), _end_key(mate, other), 4 + 2 * (is_first != is_reverse) + is_left


@lean_kernel
def _enter_pairs(rows: Ints, mates: Ints, chosen: Ints, pairs: Ints) -> None:
    """The higher score of both mates wins, and then the name that sorts first."""
    for number in range(len(chosen)):
        read, mate, pair = rows[chosen[number]], rows[mates[chosen[number]]], pairs[number]
        pair[1], pair[2], orientation = _pair_key(read, mate)
        pair[3] = read[BARCODE] << 3 | orientation
        pair[0], pair[4], pair[-1] = read[NUMBER], -(read[SCORE] >> 16) - (mate[SCORE] >> 16), read[PLACE]
        for word in range(len(read) - NAME_WORDS):
            pair[5 + word] = read[NAME_WORDS + word] ^ _SIGN


@lean_kernel
def _enter_ends(rows: Ints, mates: Ints, chosen: Ints, ends: Ints) -> None:
    for number in range(len(chosen)):
        read, end = rows[chosen[number]], ends[number]
        is_reverse = read[SCORE] & REVERSE != 0
        end[1], end[2] = _end_key(read, read[END if is_reverse else START]) * 2 + is_reverse, read[BARCODE]
        if mates[chosen[number]] == NOBODY:
            end[0], end[3], end[4] = read[NUMBER], -(read[SCORE] >> 16), read[PLACE]
        else:
            end[0], end[3], end[4] = NOBODY, _SIGN, 0


@lean_kernel
def outranks(entry: Ints, other: Ints, start: int, end: int) -> bool:
    """By the rank in the columns from `start` to `end`. Of two equal ranks, the read that came first wins."""
    column = first_difference(entry, other, start, end)
    if column == end:
        return entry[0] & NUMBER_MASK < other[0] & NUMBER_MASK
    return entry[column] < other[column]


@lean_kernel
def _find_winners(entries: Ints, rank: int, firsts: Ints, best: Ints, won: Array) -> None:
    for row in range(len(entries)):
        first = firsts[row]
        if first == row:
            continue
        if outranks(entries[row], entries[best[first]], rank, entries.shape[1]):
            won[best[first]], best[first] = False, row
        else:
            won[row] = False
