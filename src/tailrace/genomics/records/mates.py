"""Which reads are mates: by their names in FASTQ, and by their names and flags in BAM."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.records.batches import FLAG, MATE_UNMAPPED, PAIRED, READ1, READ2, Records
from tailrace.genomics.records.columns import Column, side_by_side
from tailrace.genomics.records.editing import names_of, rebuilt
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.errors import shown
from tailrace.sdk.kernels import lean_kernel

_UNRELATED, _EQUAL = -1, 0
_SLASH, _POINT, _UNDERSCORE, _ZERO = b"/._0"
_READS_TO_TELL_STYLE = 64
#: Mates that lie apart show long before this many lone reads have been seen.
_LONE_NAMES_KEPT = 1_000_000


def without_slash_number(names: Column) -> Column:
    """As in bwa and samtools, a closing /1 or /2 is no part of a name. Old Illumina runs have /3 for /2."""
    endings = names.after(names.sizes - 2).where(names.sizes > 2)
    numbered = endings.equals(b"/1") | endings.equals(b"/2") | endings.equals(b"/3")
    return names.before(names.sizes - 2 * numbered)


def interleaved(
    first: object, firsts: Iterator[Records], second: object, seconds: Iterator[Records]
) -> Iterator[Records]:
    """The reads of two files of mates, as pairs. `first` and `second` name the files."""
    left, right, done = next(firsts, None), next(seconds, None), 0
    while left and right:
        count = min(len(left), len(right))
        places = _number_places(names_of(left)[:count], names_of(right)[:count])
        for row in np.flatnonzero(places == _UNRELATED)[:1].tolist():
            cause = f"{shown(right.name(row))} stands opposite {shown(left.name(row))} of {first}"
            raise InputError(second, f"{cause}, so the mates are out of step.", f"read {done + row + 1:,}")
        pairs = Records.join([left[:count], right[:count]]).take(
            np.arange(2 * count).reshape(2, -1).T.ravel()
        )
        yield _as_pairs(pairs, np.arange(0, 2 * count, 2), places)
        left, right = left[count:] or next(firsts, None), right[count:] or next(seconds, None)
        done += count
    if left or right:
        short, long = (second, first) if left else (first, second)
        cause = f"it ends after {done:,} reads, but {long} has more: the mates are out of step."
        raise InputError(short, cause)


def paired_by_name(batches: Iterator[Records]) -> Iterator[Records]:
    """Flag as mates the neighbours whose names say that they are. All other reads stay single."""
    start: list[Records] = []
    while sum(map(len, start)) < _READS_TO_TELL_STYLE and (batch := next(batches, None)):
        start.append(batch)
    if not start:
        return
    has_numbers = _has_mate_numbers(Records.join(start)[:_READS_TO_TELL_STYLE])
    waiting: list[Records] = []
    for batch in itertools.chain(start, batches):
        batch = Records.join([*waiting, batch])
        names = names_of(batch)
        places = _number_places(names[:-1], names[1:])
        firsts, settled = _first_mates(places >= _EQUAL if has_numbers else places == _EQUAL)
        waiting = [batch[settled:]] if settled < len(batch) else []
        if settled:
            yield _as_pairs(batch[:settled], firsts, places[firsts])
    yield from waiting


def pairs_and_singles(source: object, batches: Iterable[Records]) -> Iterator[tuple[Records, Records]]:
    """Split primary records into whole pairs, with read 1 first, and reads that have no mate beside them.

    If two such reads turn out to be mates, the file is not grouped by name, which is an error.
    """
    waiting: list[Records] = []
    lone_names, done = set[int](), 0
    for batch in itertools.chain(batches, [None]):
        if batch is None and not waiting:
            return
        records = Records.join([*waiting, *filter(None, [batch])])
        names, flags = names_of(records), records.fields["flag"]
        is_paired = flags & PAIRED > 0
        firsts, settled = _first_mates(names[:-1].equals(names[1:]) & is_paired[:-1] & is_paired[1:])
        settled = len(records) if batch is None or not is_paired[-1] else settled
        waiting = [records[settled:]] if settled < len(records) else []
        firsts_in_order = firsts + (flags[firsts] & (READ1 | READ2) == READ2)
        paired = np.stack([firsts_in_order, 2 * firsts + 1 - firsts_in_order], axis=1).ravel()
        is_single = np.ones(settled, np.bool_)
        is_single[paired] = False
        for row in np.flatnonzero(is_single & is_paired[:settled]).tolist():
            if (key := hash(records.name(row))) in lone_names:
                cause = f"{shown(records.name(row))} is not next to its mate, so the mates are out of step."
                advice = "Group the reads by name first, with `tailrace genomics sort -n`."
                raise InputError(source, f"{cause} {advice}", f"read {done + row + 1:,}")
            if len(lone_names) < _LONE_NAMES_KEPT:
                lone_names.add(key)
        done += settled
        yield _rows(records, paired), _rows(records, np.flatnonzero(is_single))


def are_one_read(names: Column, others: Column) -> NDArray[np.bool_]:
    """Whether the names are equal but for mates' numbers, which `names` may have lost already."""
    is_cut = others.before(others.sizes - 2).equals(names)
    return is_cut | (_number_places(names, others) != _UNRELATED)


def _rows(records: Records, rows: Ints) -> Records:
    return records[: len(rows)] if np.array_equal(rows, np.arange(len(rows))) else records.take(rows)


def _has_mate_numbers(records: Records) -> bool:
    """Whether the names go like SRR1.7.1 and SRR1.7.2. Single reads named SRR1.1, SRR1.2 and so on do not."""
    names = names_of(records)
    places = _number_places(names[:-1], names[1:])
    firsts = _first_mates(places > _EQUAL)[0].tolist()
    stems = {records.name(row)[: places[row]] for row in firsts}
    if len(records) == 2:
        return any(stem[-1].isdigit() and not stem.isalnum() for stem in stems)
    return len(stems) > 1 and 4 * len(firsts) > len(records)


def _as_pairs(records: Records, firsts: Ints, places: Ints) -> Records:
    """Flag the rows `firsts` and those after them as mates, and cut the mates' numbers from their names."""
    records.data[records.starts[firsts] + FLAG] |= PAIRED | MATE_UNMAPPED | READ1
    records.data[records.starts[firsts + 1] + FLAG] |= PAIRED | MATE_UNMAPPED | READ2
    records = records[:]  # A new batch, since the old one has cached the old flags.
    if not places.any():
        return records
    names, cuts = names_of(records), np.zeros(len(records), np.int64)
    cuts[firsts] = cuts[firsts + 1] = places
    return rebuilt(records, names=side_by_side([names.before(cuts), names.after(cuts + 2 * (cuts > 0))]))


def _first_mates(fits_next: NDArray[np.bool_]) -> tuple[Ints, int]:
    """Pair neighbours from the start. Returns each pair's first row, and how many rows are settled.

    The last row is not, unless it ends a pair: its mate may open the next batch.
    """
    rows = np.arange(len(fits_next))
    run_starts = np.maximum.accumulate(np.where(fits_next, 0, rows + 1))
    firsts = np.flatnonzero(fits_next & ((rows - run_starts) % 2 == 0))
    return firsts, len(rows) + int(len(firsts) > 0 and firsts[-1] == len(rows) - 1)


def _number_places(names: Column, others: Column) -> Ints:
    """For each two names: `_EQUAL`, `_UNRELATED`, or where the mate's number and its separator start."""
    places = np.empty(len(names), np.int64)
    _compare_names(names.data, names.starts, names.sizes, others.data, others.starts, others.sizes, places)
    return places


@lean_kernel
def _number_place(name: Bytes, other: Bytes) -> int:
    """A mate's number follows a slash, as in `x/1:UMI`, or is the name's last number, as in `SRR1.7.1`."""
    if len(name) != len(other):
        return _UNRELATED
    at = 0
    while at < len(name) and name[at] == other[at]:
        at += 1
    if at == len(name):
        return _EQUAL
    if at < 2 or not (_ZERO < name[at] <= _ZERO + 4 and _ZERO < other[at] <= _ZERO + 4):
        return _UNRELATED
    separator = name[at - 1]
    if separator != _SLASH and separator != _POINT and separator != _UNDERSCORE:
        return _UNRELATED
    for later in range(at + 1, len(name)):
        is_digit, is_next = _ZERO <= name[later] <= _ZERO + 9, later == at + 1
        if name[later] != other[later] or (is_digit and (is_next or separator != _SLASH)):
            return _UNRELATED
        if is_next and name[later] == _SLASH:
            return _UNRELATED
    return at - 1


@lean_kernel
def _compare_names(
    data: Bytes, starts: Ints, sizes: Ints, other: Bytes, other_starts: Ints, other_sizes: Ints, places: Ints
) -> None:
    for row in range(len(places)):
        name = data[starts[row] : starts[row] + sizes[row]]
        places[row] = _number_place(name, other[other_starts[row] : other_starts[row] + other_sizes[row]])
