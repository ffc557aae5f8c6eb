"""What is measured of whole strings: characters, lines, and a fingerprint."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.compiler.intrinsics import WINDOW, bytes_between, load, load_eight
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import Strings

_C1, _C2 = np.uint64(0x87C37B91114253D5), np.uint64(0x4CF5AD432745937F)
_F1, _F2 = np.uint64(0xFF51AFD7ED558CCD), np.uint64(0xC4CEB9FE1A85EC53)
_N1, _N2, _FIVE = np.uint64(0x52DCE729), np.uint64(0x38495AB5), np.uint64(5)


def characters_and_lines(strings: Strings) -> tuple[Ints, Ints]:
    """Code points, and lines as LF ends them. The last line needs no LF."""
    characters, lines = np.empty((2, len(strings)), np.int64)
    _measure(strings.data, strings.offsets, characters, lines)
    return characters, lines


@lean_kernel
def _measure(data: Bytes, offsets: Ints, characters: Ints, lines: Ints) -> None:
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        at, size, continuations, breaks = start, end - start, 0, 0
        while at < end and at + WINDOW <= len(data):
            within = ~(-1 << end - at) if end - at < WINDOW else -1
            continuations += _count_bits(bytes_between(data, at, 0x80, 0xBF) & within)
            breaks += _count_bits(bytes_between(data, at, 10, 10) & within)
            at += WINDOW
        for index in range(at, end):
            continuations += data[np.uint64(index)] & 0xC0 == 0x80
            breaks += data[np.uint64(index)] == 10
        characters[row] = size - continuations
        lines[row] = breaks + (size > 0 and data[start + size - 1] != 10)


@inline_kernel
def _count_bits(bits: int) -> int:
    """The compiler turns this loop into one instruction."""
    count = 0
    while bits:
        bits, count = bits & bits - 1, count + 1
    return count


def fingerprints(strings: Strings) -> Strings:
    """Each string's 128-bit MurmurHash3 (x64, seed 0). A library's would take the GIL for each string."""
    hashes = np.empty((len(strings), 2), np.uint64)
    _murmur(strings.data, strings.offsets, hashes)
    return Strings.from_rows(hashes.view(np.uint8))


def halves(fingerprints: Strings) -> Ints:
    """A row of two numbers for each fingerprint."""
    return np.frombuffer(fingerprints.content.tobytes(), np.int64).reshape(-1, 2)


@lean_kernel
def _murmur(data: Bytes, offsets: Ints, hashes: Any) -> None:
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        first = second = np.uint64(0)
        while at + 16 <= end:
            first ^= _rotate(np.uint64(load_eight(data, at)) * _C1, 31) * _C2
            first = (_rotate(first, 27) + second) * _FIVE + _N1
            second ^= _rotate(np.uint64(load_eight(data, at + 8)) * _C2, 33) * _C1
            second = (_rotate(second, 31) + first) * _FIVE + _N2
            at += 16
        first ^= _rotate(np.uint64(load(data, at, min(end - at, 8))) * _C1, 31) * _C2
        second ^= _rotate(np.uint64(load(data, at + 8, max(end - at - 8, 0))) * _C2, 33) * _C1
        size = np.uint64(end - offsets[row])
        first = (first ^ size) + (second ^ size)
        first, second = avalanche(first), avalanche((second ^ size) + first)
        hashes[row, 0], hashes[row, 1] = first + second, first + second + second


@inline_kernel
def _rotate(value: Any, bits: int) -> Any:
    return value << np.uint64(bits) | value >> np.uint64(64 - bits)


@inline_kernel
def avalanche(value: Any) -> Any:
    shift = np.uint64(33)
    value = (value ^ value >> shift) * _F1
    value = (value ^ value >> shift) * _F2
    return value ^ value >> shift
