"""Decide duplicates from the table of read ends, by the rules of `samtools markdup`.

Mates meet by name. Then each read enters contests: against the pairs with the same two ends, and for its
own end, which any paired read takes from a single one. Whoever loses a contest is a duplicate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tailrace.genomics.duplicates.ends import END, MATE_KEY, NAME_WORDS, NUMBER, PLACE, SCORE, START
from tailrace.genomics.duplicates.tables import (
    Section,
    Table,
    TableWriter,
    first_alike,
    first_difference,
    section,
)
from tailrace.genomics.records.batches import PAIRED, QC_FAILED, READ1, READ2, REVERSE
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.runs import SortedRun
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.kernels import lean_kernel
from tailrace.sdk.threads import map_ordered

# An entry in a contest is the read's number, the contest's key, then its rank. The lowest rank wins.
_PAIR_KEY, _END_KEY = slice(1, 4), slice(1, 2)
_NOBODY = -1
_GROUP_BYTES = 8 << 20
_MOST_THREADS = 4
_SIGN = -(1 << 63)
_END_SPAN = 1 << 37


def find_duplicates(ends: Sequence[tuple[Path, int]], runs: Sequence[SortedRun], runtime: Runtime) -> Bytes:
    """The marks that `Merger` takes. `ends` has each sorter's table and number of records, in order."""
    table, threads = Table([path for path, _ in ends]), min(runtime.threads, _MOST_THREADS)
    first_numbers = np.cumsum([0, *(count for _, count in ends)])
    bits = np.zeros((first_numbers[-1] + 7) // 8, np.uint8)
    paths = [runtime.scratch / "pair-contests", runtime.scratch / "end-contests"]
    keys = [_PAIR_KEY, _END_KEY]

    def mark(numbers: Ints) -> None:
        np.bitwise_or.at(bits, numbers >> 3, (128 >> (numbers & 7)).astype(np.uint8))

    # A first round within each group keeps a pile-up from filling one bucket of the second.
    def first_round(buckets: tuple[int, int]) -> list[tuple[Section, Ints]]:
        rows, counts = table.read(buckets)
        rows[:, NUMBER] += np.repeat(first_numbers[:-1], counts)
        outcomes = zip(map(_contest, _entries(rows), keys), keys, strict=True)
        return [(section(winners, key), losers) for (winners, losers), key in outcomes]

    with ExitStack() as stack:
        files = [
            TableWriter(stack.enter_context(p.open("wb")), key) for p, key in zip(paths, keys, strict=True)
        ]
        groups = table.groups(_GROUP_BYTES)
        runtime.meter.start(len(groups), "groups of reads", "mark")
        for outcomes in map_ordered(first_round, groups, threads, ahead=1):
            for file, (winners, losers) in zip(files, outcomes, strict=True):
                file.add_section(winners)
                mark(losers)
            runtime.meter.advance()
        for file in files:
            file.finish()
    for path, key in zip(paths, keys, strict=True):
        for losers in _second_round(Table([path]), key, threads):
            mark(losers)
        path.unlink()
    return _in_sorted_order(bits, runs)


def _second_round(table: Table, key: slice, threads: int) -> Iterator[Ints]:
    return map_ordered(
        lambda buckets: _contest(table.read(buckets)[0], key)[1], table.groups(_GROUP_BYTES), threads
    )


def _in_sorted_order(bits: Bytes, runs: Sequence[SortedRun]) -> Bytes:
    marks, first = [np.zeros(0, np.uint8)], 0
    for run in runs:
        marked = np.unpackbits(bits[first // 8 : (first + len(run) + 7) // 8])[first % 8 :]
        marks.append(np.packbits(marked[run.origins()]))
        first += len(run)
    return np.concatenate(marks)


def _entries(rows: Ints) -> list[Ints]:
    mates, queues = np.full(len(rows), _NOBODY), np.full((len(rows), 3), _NOBODY)
    _find_mates(rows, first_alike(rows, MATE_KEY), queues, mates)
    pairs = np.empty((len(rows), rows.shape[1] - NAME_WORDS + 6), np.int64)
    ends = np.empty((len(rows), 4), np.int64)
    pair_count, end_count = _enter(rows, mates, pairs, ends)
    return [pairs[:pair_count], ends[:end_count]]


def _contest(entries: Ints, key: slice) -> tuple[Ints, Ints]:
    """The winning entries, and the numbers of the reads that lost."""
    firsts, best = first_alike(entries, key), np.arange(len(entries))
    _find_best(entries, key.stop, firsts, best)
    won = best[firsts] == np.arange(len(entries))
    losers = entries[~won, 0]
    return entries.compress(won, axis=0), losers[losers != _NOBODY]


@lean_kernel
def _find_mates(rows: Ints, firsts: Ints, queues: Ints, mates: Ints) -> None:
    """Where a name repeats, each read takes the earliest one that still waits for its kind of mate."""
    head, tail, following = queues[:, 0], queues[:, 1], queues[:, 2]
    for row in range(len(rows)):
        name, flag = firsts[row], rows[row, SCORE]
        if not flag & PAIRED:
            continue
        waiting, kind = head[name], flag & (READ1 | READ2)
        if waiting == _NOBODY:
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
def _enter(rows: Ints, mates: Ints, pairs: Ints, ends: Ints) -> tuple[int, int]:
    pair_count = end_count = 0
    for row in range(len(rows)):
        read, end = rows[row], ends[end_count]
        if read[SCORE] & QC_FAILED:
            continue
        end_count += 1
        is_reverse = read[SCORE] & REVERSE != 0
        end[1] = _end_key(read, read[END if is_reverse else START]) * 2 + is_reverse
        if mates[row] == _NOBODY:
            end[0], end[2], end[3] = read[NUMBER], -(read[SCORE] >> 16), read[PLACE]
            continue
        end[0], end[2], end[3] = _NOBODY, _SIGN, 0
        mate, pair = rows[mates[row]], pairs[pair_count]
        pair_count += 1
        pair[1], pair[2], pair[3] = _pair_key(read, mate)
        pair[0], pair[4], pair[-1] = read[NUMBER], -(read[SCORE] >> 16) - (mate[SCORE] >> 16), read[PLACE]
        for word in range(len(read) - NAME_WORDS):
            pair[5 + word] = read[NAME_WORDS + word] ^ _SIGN
    return pair_count, end_count


@lean_kernel
def _find_best(entries: Ints, rank: int, firsts: Ints, best: Ints) -> None:
    """Equal ranks go to the read that came first."""
    for row in range(len(entries)):
        if firsts[row] != row:
            entry, holder = entries[row], entries[best[firsts[row]]]
            column = first_difference(entry, holder, rank, len(entry)) % len(entry)
            if entry[column] < holder[column]:
                best[firsts[row]] = row
