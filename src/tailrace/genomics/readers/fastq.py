"""FASTQ, single, interleaved or in two files, as unaligned records."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tailrace.genomics.records.batches import (
    MAX_RECORD_BYTES,
    READ1,
    READ2,
    Reads,
    Records,
    as_array,
)
from tailrace.genomics.records.columns import BadRow, Column, byte_set, either, require, side_by_side
from tailrace.genomics.records.header import Header
from tailrace.genomics.records.mates import interleaved, paired_by_name, without_slash_number
from tailrace.genomics.records.parts import Parts
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.kernels import lean_kernel

_HEADER = Header(["@HD\tVN:1.6\tSO:unsorted"])
_LINE_OF_COLUMN = {"metadata": 0, "base": 1, "plus": 2, "qual": 3}
_CONTROLS = byte_set(set(range(32)) - set(b"\t"))
_RETURN = ord("\r")
_DIGITS = 10 ** np.arange(11, -1, -1)


def read_fastq(source: object, chunks: Iterator[bytes]) -> Reads:
    return bare_reads(source, _parse(source, chunks))


def read_mates(
    first: object, first_chunks: Iterator[bytes], second: object, chunks: Iterator[bytes]
) -> Reads:
    batches = interleaved(first, _parse(first, first_chunks), second, _parse(second, chunks))
    return Reads(first, _HEADER, batches, is_bare=True)


def bare_reads(source: object, batches: Iterator[Records]) -> Reads:
    """Reads with no flags of their own, so that only their names can say which are mates."""
    return Reads(source, _HEADER, paired_by_name(batches), is_bare=True)


def bare_records(parts: Parts) -> Records:
    """Raises `BadRow`."""
    names = parts.names
    require(names.sizes > 0, "metadata", "the read has no name")
    sound = (names.find(_CONTROLS) == names.sizes) & (parts.comments.find(_CONTROLS) == parts.comments.sizes)
    require(sound, "metadata", "the title has a control character")
    return replace(parts, names=without_slash_number(names)).records()


def to_fastq(records: Records, *, numbered: bool = True) -> Bytes:
    """The reads as they were sequenced. If `numbered`, mates get /1 and /2."""
    parts, flags = Parts.of(records).turned(), records.fields["flag"] & (READ1 | READ2)
    suffixes = Column(
        as_array(b"/1/2"), 2 * (flags == READ2), 2 * (numbered & np.isin(flags, [READ1, READ2]))
    )
    return fastq_text(parts.titles(suffixes), parts.bases, parts.qualities)


def fastq_for_program(names: Column, parts: Parts) -> Bytes:
    """Trimming can leave a read with no bases, which stops snap and fastp. An N stands in for them."""
    is_empty = parts.bases.sizes == 0
    bases = either(is_empty, Column.constant(b"N", is_empty), parts.bases)
    return fastq_text(names, bases, either(is_empty, Column.constant(b"!", is_empty), parts.qualities))


def fastq_text(titles: Column, bases: Column, qualities: Column) -> Bytes:
    return side_by_side([b"@", titles, b"\n", bases, b"\n+\n", qualities, b"\n"]).data


def serial_names(numbers: Ints) -> Column:
    """Names of one length, under which reads go to a program that reorders or drops them."""
    digits = (numbers[:, None] // _DIGITS % 10 + ord("0")).astype(np.uint8)
    return Column.packed(digits.ravel(), np.full(len(numbers), len(_DIGITS)))


def serial_numbers(data: Bytes, starts: Ints) -> Ints:
    """The numbers in the `serial_names` that start at these places."""
    return (data[starts[:, None] + np.arange(len(_DIGITS))] - ord("0")) @ _DIGITS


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
