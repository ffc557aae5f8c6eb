"""FASTQ, single, interleaved or in two files, as unaligned records."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from tailrace.genomics.readers.streams import peeked
from tailrace.genomics.records.batches import (
    FLAG,
    MATE_UNMAPPED,
    MAX_RECORD_BYTES,
    NAME,
    PAIRED,
    READ1,
    READ2,
    Reads,
    Records,
    as_array,
    in_twos,
)
from tailrace.genomics.records.columns import BadRow, Column, byte_set, require, side_by_side
from tailrace.genomics.records.header import Header
from tailrace.genomics.records.parts import Parts
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.contract import shown
from tailrace.sdk.kernels import lean_kernel

_HEADER = Header(["@HD\tVN:1.6\tSO:unsorted"])
_LINE_OF_COLUMN = {"metadata": 0, "base": 1, "plus": 2, "qual": 3}
_CONTROLS = byte_set(set(range(32)) - set(b"\t"))
_RETURN = ord("\r")


def read_fastq(source: object, chunks: Iterator[bytes]) -> Reads:
    return bare_reads(source, _parse(source, chunks))


def read_mates(
    first: object, first_chunks: Iterator[bytes], second: object, chunks: Iterator[bytes]
) -> Reads:
    batches = _interleave(first, _parse(first, first_chunks), second, _parse(second, chunks))
    return Reads(first, _HEADER, map(_flag_as_pairs, batches), is_bare=True)


def bare_reads(source: object, batches: Iterator[Records]) -> Reads:
    """Reads that do not say whether they are paired. They are if the first two share a name."""

    def flagged() -> Iterator[Records]:
        first, every = peeked(in_twos(batches), None)
        if first and len(first) > 1 and first.name(0) == first.name(1):
            yield from map(_flag_as_pairs, checked_pairs(source, filter(None, every)))
        else:
            yield from filter(None, every)

    return Reads(source, _HEADER, flagged(), is_bare=True)


def bare_records(parts: Parts) -> Records:
    """Raises `BadRow`. As in bwa and samtools, a /1 or /2 is no part of the name."""
    names = parts.names
    require(names.sizes > 0, "metadata", "the read has no name")
    sound = (names.find(_CONTROLS) == names.sizes) & (parts.comments.find(_CONTROLS) == parts.comments.sizes)
    require(sound, "metadata", "the title has a control character")
    suffixes = names.after(names.sizes - 2).where(names.sizes > 2)
    numbered = suffixes.equals(b"/1") | suffixes.equals(b"/2")
    return replace(parts, names=names.before(names.sizes - 2 * numbered)).records()


def checked_pairs(source: object, batches: Iterable[Records]) -> Iterator[Records]:
    """Batches of whole pairs, each read next to its mate."""
    done = 0
    for batch in in_twos(batches):
        row = 0 if len(batch) == 1 else _first_out_of_step(batch)
        if row is not None:
            cause = f"{shown(batch.name(row))} is not followed by its mate, so the mates are out of step."
            advice = "Pairs must be whole and adjacent, as after `tailrace genomics sort -n`."
            raise InputError(source, f"{cause} {advice}", f"read {done + row + 1:,}")
        done += len(batch)
        yield batch


def to_fastq(records: Records, *, numbered: bool = True) -> Bytes:
    """The reads as they were sequenced. If `numbered`, mates get /1 and /2."""
    parts, flags = Parts.of(records).as_sequenced(), records.fields["flag"] & (READ1 | READ2)
    suffixes = Column(
        as_array(b"/1/2"), 2 * (flags == READ2), 2 * (numbered & np.isin(flags, [READ1, READ2]))
    )
    return side_by_side(
        [b"@", parts.titles(suffixes), b"\n", parts.bases, b"\n+\n", parts.qualities, b"\n"]
    ).data


def _first_out_of_step(pairs: Records) -> int | None:
    names = Column(pairs.data, pairs.starts + NAME, pairs.fields["name_size"])
    same = names[0::2].equals(names[1::2])
    return None if same.all() else 2 * int(same.argmin())


def _flag_as_pairs(pairs: Records) -> Records:
    pairs.data[pairs.starts[0::2] + FLAG] |= PAIRED | MATE_UNMAPPED | READ1
    pairs.data[pairs.starts[1::2] + FLAG] |= PAIRED | MATE_UNMAPPED | READ2
    return pairs[:]  # Without the fields that were copied before.


def _interleave(
    first: object, firsts: Iterator[Records], second: object, seconds: Iterator[Records]
) -> Iterator[Records]:
    left, right, done = next(firsts, None), next(seconds, None), 0
    while left and right:
        count = min(len(left), len(right))
        pairs = Records.join([left[:count], right[:count]]).take(
            np.arange(2 * count).reshape(2, -1).T.ravel()
        )
        if (row := _first_out_of_step(pairs)) is not None:
            cause = f"{shown(pairs.name(row + 1))} stands opposite {shown(pairs.name(row))} of {first}"
            raise InputError(
                second, f"{cause}, so the mates are out of step.", f"read {done + row // 2 + 1:,}"
            )
        yield pairs
        left, right, done = (
            left[count:] or next(firsts, None),
            right[count:] or next(seconds, None),
            done + count,
        )
    if left or right:
        short, long = (second, first) if left else (first, second)
        raise InputError(
            short, f"it ends after {done:,} reads, but {long} has more: the mates are out of step."
        )


def _parse(source: object, chunks: Iterator[bytes]) -> Iterator[Records]:
    held, line, needed = bytearray(), 1, 0
    for chunk in itertools.chain(chunks, [None]):
        held += chunk if chunk is not None else b"" if held.endswith(b"\n") else b"\n"
        if chunk is not None and len(held) < needed:
            continue
        data = as_array(held)
        ends = np.flatnonzero(data == ord("\n"))
        starts = np.append(0, ends + 1)
        lines = Column(data, starts[:-1], np.maximum(ends - starts[:-1] - (data[ends - 1] == _RETURN), 0))
        firsts = np.empty(len(lines) // 4, np.int64)
        count, used = _find_reads(lines.sizes, firsts)
        if count:
            yield _records(source, lines, firsts[:count], line)
        held, line = held[starts[used] :], line + used
        if len(held) > MAX_RECORD_BYTES:
            cause = f"the read is longer than {MAX_RECORD_BYTES >> 20} MiB, the limit."
            raise InputError(source, cause, f"line {line:,}")
        needed = min(2 * len(held), MAX_RECORD_BYTES)  # So that a long read is not scanned again and again.
    if held.strip():
        raise InputError(
            source, "the file is cut short in this read, which needs four lines.", f"line {line:,}"
        )


def _records(source: object, lines: Column, firsts: Ints, first_line: int) -> Records:
    titles, bases, pluses, qualities = (lines[firsts + number] for number in range(4))
    try:
        layout = {"metadata": titles.before(1).equals(b"@"), "plus": pluses.before(1).equals(b"+")}
        # The reads before a broken one come first, since one of them may be the cause.
        sound = int(np.append(layout["metadata"] & layout["plus"], False).argmin())
        records = bare_records(Parts.unaligned(titles[:sound].after(1), bases[:sound], qualities[:sound]))
        require(
            layout["metadata"][: sound + 1], "metadata", "expected the title of a read, which starts with @"
        )
        require(layout["plus"], "plus", "expected a line that starts with +. A read must be on four lines")
    except BadRow as bad:
        line = first_line + firsts[bad.row] + _LINE_OF_COLUMN[bad.column]
        raise InputError(source, f"{bad.cause}.", f"line {line:,}") from None
    return records


@lean_kernel
def _find_reads(line_sizes: Ints, firsts: Ints) -> tuple[int, int]:
    """Note each read's first line, passing over empty lines between reads. Returns reads and lines used."""
    count = line = 0
    while True:
        while line < len(line_sizes) and line_sizes[line] == 0:
            line += 1
        if line + 4 > len(line_sizes):
            return count, line
        firsts[count] = line
        count, line = count + 1, line + 4
