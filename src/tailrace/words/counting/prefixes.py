"""Deal a large batch out into pieces by its keys' first two bytes, before each piece is sorted.

Sorting reads the keys in a random order, which is several times faster within a piece that fits the cache.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tailrace.sdk.arrays import Bytes, Ints, offsets_of, owners, windows
from tailrace.sdk.compiler.intrinsics import copy, load, swap_bytes
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import PADDING, Strings, frozen

_PREFIXES = 1 << 16
_MOST_PIECES = 512


def split_by_prefix(keys: Strings, values: Ints, piece_bytes: int) -> Iterator[tuple[Strings, Ints]]:
    """Pieces of keys with their values. Every key of a piece sorts before every key of the next."""
    rows, sizes = np.zeros((2, _PREFIXES), np.int64)
    _count_prefixes(keys.data, keys.offsets, rows, sizes)
    weights = sizes + rows * values.shape[1] * values.itemsize
    firsts = np.array(
        [first for first, _ in windows(weights, max(piece_bytes, weights.sum() // _MOST_PIECES))]
    )
    piece_of = owners(np.diff(firsts, append=_PREFIXES))
    # Each piece has a spare row for the offset of its end, and spare bytes since `copy` writes past its end.
    row_starts = offsets_of(np.add.reduceat(rows, firsts) + 1)
    byte_starts = offsets_of(np.add.reduceat(sizes, firsts) + PADDING)
    data, offsets = np.empty(byte_starts[-1], np.uint8), np.empty(row_starts[-1], np.int64)
    dealt, next_rows = np.empty((len(offsets), values.shape[1]), np.int64), row_starts[:-1].copy()
    offsets[next_rows] = byte_starts[:-1]
    _deal(keys.data, keys.offsets, frozen(values), piece_of, next_rows, data, offsets, dealt)
    for start, stop in zip(row_starts, next_rows, strict=False):
        yield Strings(data, offsets[start : stop + 1]), dealt[start:stop]


@inline_kernel
def _prefix(data: Bytes, start: int, stop: int) -> np.uint64:
    return np.uint64(swap_bytes(load(data, start, min(stop - start, 2)))) >> np.uint64(48)


@lean_kernel
def _count_prefixes(data: Bytes, offsets: Ints, rows: Ints, sizes: Ints) -> None:
    for row in range(len(offsets) - 1):
        start, stop = offsets[np.uint64(row)], offsets[np.uint64(row + 1)]
        prefix = _prefix(data, start, stop)
        rows[prefix] += 1
        sizes[prefix] += stop - start


@lean_kernel
def _deal(
    keys: Bytes,
    key_offsets: Ints,
    values: Ints,
    piece_of: Ints,
    next_rows: Ints,
    data: Bytes,
    offsets: Ints,
    dealt: Ints,
) -> None:
    for row in range(len(key_offsets) - 1):
        start, stop = key_offsets[np.uint64(row)], key_offsets[np.uint64(row + 1)]
        piece = np.uint64(piece_of[_prefix(keys, start, stop)])
        target = np.uint64(next_rows[piece])
        next_rows[piece] += 1
        offsets[target + np.uint64(1)] = copy(keys, start, stop, data, offsets[target])
        for column in range(values.shape[1] & 7):  # The mask tells the compiler that they are few.
            dealt[target, np.uint64(column)] = values[np.uint64(row), np.uint64(column)]
