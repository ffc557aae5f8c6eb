"""Sort byte strings: a radix sort from the first byte on, with seven bytes of each string at hand."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.compiler.intrinsics import load, prefetch, swap_bytes
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import Strings

# A chunk is seven bytes and then how many of them are real, or `_GOES_ON`. So "a" sorts before "a\0".
_CHUNK_BYTES, _GOES_ON = 7, 8
_FEW = 32


def sort_strings(strings: Strings) -> tuple[Ints, NDArray[np.bool_]]:
    """The rows in order of their bytes, and for each place whether its string differs from the one before."""
    size = len(strings)
    order, differs = np.arange(size), np.ones(size, np.bool_)
    if size > 1:
        chunks, spare = np.empty(size, np.int64), np.empty((size, 2), np.int64)
        pending, buckets = np.empty((size // 2, 3), np.int64), np.empty(256, np.int64)
        _sort(strings.data, strings.offsets, order, differs, chunks, spare, pending, buckets)
    return order, differs


def merge_strings(strings: Strings, middle: int) -> tuple[Ints, NDArray[np.bool_]]:
    """As `sort_strings`, where those before `middle` are distinct and in order, and so are the others."""
    order, differs = np.empty(len(strings), np.int64), np.ones(len(strings), np.bool_)
    _merge(strings.data, strings.offsets, middle, order, differs)
    return order, differs


@lean_kernel
def _merge(data: Bytes, offsets: Ints, middle: int, order: Ints, differs: NDArray[np.bool_]) -> None:
    left, right = 0, middle
    for place in range(len(order)):
        left_is_first = left < middle
        if left_is_first and right < len(order):
            depth = first = second = 0
            while depth == 0 or (first == second and first & 0xFF == _GOES_ON):
                first, second = _chunk(data, offsets, left, depth), _chunk(data, offsets, right, depth)
                depth += _CHUNK_BYTES
            left_is_first = bool(np.uint64(first) <= np.uint64(second))
            differs[np.uint64(place + 1)] = first != second
        order[np.uint64(place)] = left if left_is_first else right
        left, right = left + left_is_first, right + 1 - left_is_first


@inline_kernel
def _chunk(data: Bytes, offsets: Ints, row: int, depth: int) -> int:
    at = offsets[np.uint64(row)] + depth
    left = offsets[np.uint64(row + 1)] - at
    return swap_bytes(load(data, at, min(left, _CHUNK_BYTES))) | min(left, _GOES_ON)


@lean_kernel
def _sort(
    data: Bytes,
    offsets: Ints,
    order: Ints,
    differs: NDArray[np.bool_],
    chunks: Ints,
    spare: Ints,
    pending: Ints,
    buckets: Ints,
) -> None:
    """`pending` is a stack of ranges still to sort, each with the number of bytes that its strings share."""
    _load_chunks(data, offsets, order, chunks, 0, len(order), 0)
    waiting = _push(pending, 0, 0, len(order), 0)
    while waiting:
        waiting -= 1
        low, high, depth = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
        varying = 0
        for place in range(low + 1, high):
            varying |= chunks[np.uint64(place)] ^ chunks[low]
        if varying:
            shift = 0
            if high - low <= _FEW:
                _insertion_sort(order, chunks, low, high)
            else:
                while shift < 56 and varying >> shift + 8:
                    shift += 8
                _distribute(order, chunks, spare, buckets, low, high, shift)
            for place in range(low + 1, high + 1):
                if place == high or chunks[place] >> shift != chunks[low] >> shift:
                    waiting, low = _push(pending, waiting, low, place, depth), place
        elif chunks[low] & 0xFF == _GOES_ON:
            _load_chunks(data, offsets, order, chunks, low, high, depth + _CHUNK_BYTES)
            waiting = _push(pending, waiting, low, high, depth + _CHUNK_BYTES)
        else:
            for place in range(low + 1, high):
                differs[place] = False


@inline_kernel
def _push(pending: Ints, waiting: int, low: int, high: int, depth: int) -> int:
    if high - low < 2:
        return waiting
    pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = low, high, depth
    return waiting + 1


@lean_kernel
def _load_chunks(
    data: Bytes, offsets: Ints, order: Ints, chunks: Ints, low: int, high: int, depth: int
) -> None:
    for place in range(low, high):
        prefetch(offsets, order[min(place + 32, high - 1)])
        prefetch(data, offsets[order[min(place + 16, high - 1)]] + depth)
        chunks[place] = _chunk(data, offsets, order[place], depth)


@inline_kernel
def _insertion_sort(order: Ints, chunks: Ints, low: int, high: int) -> None:
    for unsorted in range(low + 1, high):
        chunk, row, place = chunks[unsorted], order[unsorted], unsorted
        while place > low and np.uint64(chunks[place - 1]) > np.uint64(chunk):
            chunks[place], order[place] = chunks[place - 1], order[place - 1]
            place -= 1
        chunks[place], order[place] = chunk, row


@lean_kernel
def _distribute(
    order: Ints, chunks: Ints, spare: Ints, buckets: Ints, low: int, high: int, shift: int
) -> None:
    """Order a range by one byte of its chunks."""
    for byte in range(256):
        buckets[byte] = 0
    for place in range(low, high):
        buckets[chunks[np.uint64(place)] >> shift & 0xFF] += 1
    start = 0
    for byte in range(256):
        buckets[byte], start = start, start + buckets[byte]
    for place in range(low, high):
        chunk = chunks[np.uint64(place)]
        byte = chunk >> shift & 0xFF
        target = np.uint64(buckets[byte])
        spare[target, 0], spare[target, 1] = chunk, order[np.uint64(place)]
        buckets[byte] += 1
    for index in range(high - low):
        target, source = np.uint64(low + index), np.uint64(index)
        chunks[target], order[target] = spare[source, 0], spare[source, 1]
