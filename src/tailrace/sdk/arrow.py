"""Pass arrays between NumPy and Arrow without copying, and borrow Arrow's hash tables."""

from __future__ import annotations

import random
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import Array, last_by


def to_numpy(column: pa.Array, fill: int = 0) -> Array:
    # Arrow's own to_numpy imports pandas, which takes as long as reading half a million spans.
    return np.from_dlpack(column.fill_null(fill) if column.null_count else column)


def to_arrow(column: Array) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(column))
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, buffer])


def to_arrow_mask(mask: Array) -> pa.Array:
    # From buffers, because pyarrow imports pandas to convert a NumPy array.
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits])


def to_arrow_text(text: str) -> pa.Scalar:
    bounds = pa.py_buffer(np.array([0, len(text.encode())], np.int32))
    return pa.Array.from_buffers(pa.string(), 1, [None, bounds, pa.py_buffer(text.encode())])[0]


def number_pairs(first: Array, second: Array) -> tuple[Array, int]:
    """Number the distinct pairs of integers in order of appearance. Also returns how many there are."""
    leaders = _first_equal(
        *(np.ascontiguousarray(half, np.int64).view(np.uint64) for half in (first, second))
    )
    numbers = np.cumsum(leaders == np.arange(len(leaders)))
    return numbers.take(leaders) - 1, int(numbers[-1]) if len(numbers) else 0


def _random_factor() -> np.uint64:
    """For a hash. No result depends on it, so it can be random, and no input is always slow."""
    return np.uint64(random.SystemRandom().getrandbits(64) | 1)


def _first_equal(first: Array, second: Array) -> Array:
    """The index at which each pair first occurs. Arrow's table of 16-byte keys takes four times as long."""
    bits = len(first).bit_length() + 1
    one, other = _random_factor(), _random_factor()
    hashes = first * one
    hashes ^= hashes >> np.uint64(32)
    hashes += second
    hashes *= other
    slots = (hashes >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(1 << bits, np.int32)
    table[slots[::-1].copy()] = np.arange(len(first) - 1, -1, -1, dtype=np.int32)  # The last write stays.
    leaders = table.take(slots).astype(np.int64)
    # Pairs whose slot another has taken try again among themselves.
    if len(lost := np.flatnonzero((first.take(leaders) != first) | (second.take(leaders) != second))):
        leaders[lost] = lost.take(_first_equal(first.take(lost), second.take(lost)))
    return leaders


def find_pairs(among: Sequence[Array], wanted: Sequence[Array]) -> Array:
    """For each wanted pair, the index of its last occurrence among the others, or NONE."""
    size = len(among[0])
    codes, count = number_pairs(*(np.concatenate(columns) for columns in zip(among, wanted, strict=True)))
    return last_by(codes[:size], count)[codes[size:]]


def number_after(known: Array, keys: Array) -> tuple[Array, Array]:
    """Add the new ones of `keys` to the distinct `known`. Returns all of them, and each key's place there."""
    keys = np.ascontiguousarray(keys, np.int64)
    if not len(known):
        return _number_by_arrow(keys)
    # Most keys are known, and one look into a sparse table takes a third of the time of Arrow's.
    bits, factor = len(known).bit_length() + 3, _random_factor()
    slots, wanted = (
        (k.view(np.uint64) * factor >> np.uint64(64 - bits)).view(np.int64) for k in (known, keys)
    )
    table, places = np.zeros(1 << bits, np.int32), np.arange(len(known), dtype=np.int32)
    table[slots] = places
    rows, displaced = table.take(wanted).astype(np.int64), np.flatnonzero(table.take(slots) != places)
    missed = np.flatnonzero(known.take(rows) != keys)
    distinct, numbers = _number_by_arrow(np.concatenate([known[displaced], keys[missed]]))
    new = distinct[len(displaced) :]
    rows[missed] = np.concatenate([displaced, len(known) + np.arange(len(new))])[numbers[len(displaced) :]]
    return np.concatenate([known, new]), rows


def _number_by_arrow(keys: Array) -> tuple[Array, Array]:
    encoded = to_arrow(keys).dictionary_encode()
    return to_numpy(encoded.dictionary), to_numpy(encoded.indices).astype(np.int64)
