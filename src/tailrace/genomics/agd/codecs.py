"""AGD's two binary kinds of record: bases at three bits each, and alignments as protobuf messages.

The decoders assume only that each row lies within its data, and check everything else.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.records.batches import (
    FIELDS,
    USES_READ,
    as_array,
    byte_at,
    cigar_length,
    put_int32,
    uint32_at,
)
from tailrace.genomics.records.columns import Column, require
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.kernels import lean_kernel

_LETTERS = as_array(b"ACTGN")
_CODES = np.array([b"ACTG".find(byte) % 5 for byte in range(256)], np.int64)
_END, _CODES_A_WORD = 7, 21

_OPERATIONS = as_array(b"MIDNSHP=XBPPPPPP")
_OPERATION_OF = np.array([b"MIDNSHP=XB".find(byte) for byte in range(256)], np.int64)
_ZERO, _STAR = b"0*"
_MAX_OPERATIONS = 65535
_SOFT_CLIP, _HARD_CLIP = 4, 5

# A result as a row of numbers. The two positions are sub-messages of two numbers each.
_NUMBERS = ("flag", "mapq", "contig", "position", "mate_contig", "mate_position", "template")
_FLAG, _MAPQ, _PLACE, _MATE_PLACE, _TEMPLATE = 0, 1, 2, 4, 6
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_MOST_BYTES_BESIDE_CIGAR = 96


def encode_bases(bases: Column) -> Column:
    """Letters other than ACGT become N."""
    words = Column.blank(8 * (bases.sizes // _CODES_A_WORD + 1))
    _encode_bases(bases.data, bases.starts, bases.sizes, words.data.view("<i8"))
    return words


def decode_bases(words: Column) -> Column:
    """Raises `BadRow`."""
    require((words.sizes > 0) & (words.sizes % 8 == 0), "base", "compacted bases must fill whole words")
    counts = words.sizes // 8
    letters = Column.blank(counts * _CODES_A_WORD)
    _decode_bases(words.joined().view("<i8"), counts, letters.data, letters.sizes)
    require(letters.sizes >= 0, "base", "the bases have an unknown code, or no end mark in their last word")
    return letters


def encode_results(fields: NDArray[Any], cigars: Column) -> Column:
    numbers = np.stack([fields[name] for name in _NUMBERS], axis=1).astype(np.int64)
    results = Column.blank(_MOST_BYTES_BESIDE_CIGAR + 3 * cigars.sizes)
    _encode_results(numbers, cigars.data, cigars.starts, cigars.sizes, results.data, results.sizes)
    return results


def decode_results(results: Column, column: str) -> tuple[NDArray[Any], Column]:
    """The fixed fields and the binary CIGARs. Raises `BadRow`."""
    numbers = np.zeros((len(results), len(_NUMBERS)), np.int64)
    numbers[:, _PLACE:_TEMPLATE] = -1
    cigars = Column.blank(2 * results.sizes)
    _decode_results(results.data, results.starts, results.sizes, numbers, cigars.data, cigars.sizes)
    require(cigars.sizes >= 0, column, "the result does not parse")
    require(cigars.sizes <= 4 * _MAX_OPERATIONS, column, f"the CIGAR has over {_MAX_OPERATIONS:,} operations")
    fields = np.zeros(len(results), FIELDS)
    for name, values in zip(_NUMBERS, numbers.T, strict=True):
        fields[name] = values
        require(fields[name] == values, column, f"its {name.replace('_', ' ')} is out of range")
    return fields, cigars


def soften_clips(cigars: Column, lengths: Ints) -> None:
    """Where a row still has the bases that its CIGAR hard-clips, make those clips soft, in place."""
    _soften_clips(cigars.data, cigars.starts, cigars.sizes, lengths)


@lean_kernel
def _soften_clips(data: Bytes, starts: Ints, sizes: Ints, lengths: Ints) -> None:
    for row in range(len(starts)):
        start, end = starts[row], starts[row] + sizes[row]
        if cigar_length(data, start, end, USES_READ | 1 << _HARD_CLIP) == lengths[row]:
            for at in range(start, end, 4):
                if data[at] & 15 == _HARD_CLIP:
                    data[at] += _SOFT_CLIP - _HARD_CLIP


@lean_kernel
def _encode_bases(data: Bytes, starts: Ints, sizes: Ints, words: Ints) -> None:
    at = 0
    for row in range(len(starts)):
        word = shift = 0
        for letter in data[starts[row] : starts[row] + sizes[row]]:
            word, shift = word | _CODES[letter] << shift, shift + 3
            if shift == 3 * _CODES_A_WORD:
                words[at] = word
                at, word, shift = at + 1, 0, 0
        words[at] = word | _END << shift
        at += 1


@lean_kernel
def _decode_bases(words: Ints, counts: Ints, letters: Bytes, sizes: Ints) -> None:
    for row in range(len(counts)):
        size = code = 0
        for word in words[: counts[row]]:
            for _ in range(_CODES_A_WORD):
                code, word = word & 7, word >> 3
                if code >= len(_LETTERS):
                    break
                letters[size] = _LETTERS[code]
                size += 1
            if code >= len(_LETTERS):
                break
        sizes[row] = size if code == _END and size // _CODES_A_WORD == counts[row] - 1 else -1
        words, letters = words[counts[row] :], letters[counts[row] * _CODES_A_WORD :]


@lean_kernel
def _put_number(out: Bytes, at: int, key: int, value: int) -> int:
    if value == 0:
        return at
    out[at] = key
    while True:
        rest = value >> 7 & (1 << 57) - 1
        at += 1
        out[at] = value & 127 | (128 if rest else 0)
        if not rest:
            return at + 1
        value = rest


@lean_kernel
def _digits(value: int) -> int:
    count = 1
    while value >= 10:
        count, value = count + 1, value // 10
    return count


@lean_kernel
def _encode_results(numbers: Ints, data: Bytes, starts: Ints, sizes: Ints, out: Bytes, used: Ints) -> None:
    for row in range(len(starts)):
        values, cigar = numbers[row], range(starts[row], starts[row] + sizes[row], 4)
        at = _put_number(out, _put_number(out, 0, 1 << 3, values[_FLAG]), 2 << 3, values[_MAPQ])
        for field, place in ((3, _PLACE), (4, _MATE_PLACE)):
            end = _put_number(out, _put_number(out, at + 2, 1 << 3, values[place]), 2 << 3, values[place + 1])
            out[at], out[at + 1] = field << 3 | _SIZED, end - at - 2
            at = end
        text_size = 0
        for operation in cigar:
            text_size += _digits(uint32_at(data, operation) >> 4) + 1
        at = _put_number(out, _put_number(out, at, 5 << 3, values[_TEMPLATE]), 6 << 3 | _SIZED, text_size)
        for operation in cigar:
            length = uint32_at(data, operation) >> 4
            end = at + _digits(length)
            for digit in range(end - 1, at - 1, -1):
                out[digit], length = _ZERO + length % 10, length // 10
            out[end], at = _OPERATIONS[data[operation] & 15], end + 1
        out, used[row] = out[used[row] :], at


@lean_kernel
def _varint(message: Bytes, at: int) -> tuple[int, int]:
    """A number and where it ends, which is past the message's end if it is malformed."""
    value = 0
    for shift in range(0, 70, 7):
        if at >= len(message):
            break
        value |= (byte_at(message, at) & 127) << shift
        at += 1
        if message[at - 1] < 128:
            return value, at
    return 0, len(message) + 1


@lean_kernel
def _field(message: Bytes, at: int) -> tuple[int, int, int]:
    """A field's key, its value or size, and where it ends: past the message's end if it is malformed."""
    key, at = _varint(message, at)
    kind = key & 7
    if kind in (_FIXED64, _FIXED32):
        return key, 0, at + (8 if kind == _FIXED64 else 4)
    value, at = _varint(message, at)
    if key < 8 or not (kind == _VARINT or (kind == _SIZED and 0 <= value <= len(message))):
        return key, 0, len(message) + 1
    return key, value, at + (value if kind == _SIZED else 0)


@lean_kernel
def _parse_place(message: Bytes, place: Ints) -> bool:
    at = place[0] = place[1] = 0
    while at < len(message):
        key, value, at = _field(message, at)
        if key in (1 << 3, 2 << 3):
            place[(key >> 3) - 1] = value
    return at == len(message)


@lean_kernel
def _parse_cigar(text: Bytes, out: Bytes) -> int:
    """The size of the binary CIGAR, or -1."""
    if len(text) == 1 and text[0] == _STAR:
        return 0
    size, length = 0, -1
    for letter in text:
        if _ZERO <= letter <= _ZERO + 9 and length < 1 << 28:
            length = max(length, 0) * 10 + letter - _ZERO
        elif 0 <= length < 1 << 28 and _OPERATION_OF[letter] >= 0:
            put_int32(out, size, length << 4 | _OPERATION_OF[letter])
            size, length = size + 4, -1
        else:
            return -1
    return size if length < 0 else -1


@lean_kernel
def _parse_result(message: Bytes, values: Ints, cigar: Bytes) -> int:
    at = cigar_size = 0
    while at < len(message) and cigar_size >= 0:
        key, value, at = _field(message, at)
        if at > len(message):
            return -1
        if key in (1 << 3, 2 << 3, 5 << 3):
            values[_TEMPLATE if key == 5 << 3 else (key >> 3) - 1] = value
        elif key in (3 << 3 | _SIZED, 4 << 3 | _SIZED):
            if not _parse_place(message[at - value : at], values[_PLACE if key >> 3 == 3 else _MATE_PLACE :]):
                return -1
        elif key == 6 << 3 | _SIZED:
            cigar_size = _parse_cigar(message[at - value : at], cigar)
    return cigar_size


@lean_kernel
def _decode_results(data: Bytes, starts: Ints, sizes: Ints, numbers: Ints, out: Bytes, used: Ints) -> None:
    for row in range(len(starts)):
        room = used[row]
        used[row] = _parse_result(data[starts[row] : starts[row] + sizes[row]], numbers[row], out)
        out = out[room:]
