"""Go through a whole list in the order of some key, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.pods.batches.columns import length, numbers, select
from tailrace.pods.batches.files import BatchFile
from tailrace.sdk.arrays import Array, runs, scramble

#: Keys, and an amount or a row of amounts for each.
Keyed = tuple[Array, Array]


def sums_in_order(read: Callable[[], Iterable[Keyed]], most_keys: int) -> Iterator[Keyed]:
    """The distinct keys in rising order, each with the sum of its amounts, in chunks.

    Each chunk takes one pass over `read()`, which keeps only the lowest keys that are still to come.
    """
    low = None
    while True:
        high, held, count = None, [], 0
        for keys, amounts in read():
            if low is not None or high is not None:
                inside = (True if low is None else keys >= low) & (True if high is None else keys < high)
                keys, amounts = keys[inside], amounts[inside]
            held.append((keys, amounts))
            count += len(keys)
            if count > 2 * most_keys:
                keys, amounts = _merged(held)
                high = keys[most_keys] if len(keys) > most_keys else high
                held, count = [(keys[:most_keys], amounts[:most_keys])], min(len(keys), most_keys)
        if count:
            yield _merged(held)
        if high is None:
            return
        low = high


def _merged(parts: list[Keyed]) -> Keyed:
    keys, amounts = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(keys)
    keys = keys[order]
    starts, _ = runs(keys)
    return keys[starts], np.add.reduceat(amounts.take(order, axis=0), starts)


def possible_repeats(rows: BatchFile, columns: Sequence[str], most_keys: int) -> Iterator[Iterator[Any]]:
    """The rows that may share their name with another: each one's position, name and numbers in `columns`.

    They come in groups, and all rows of one name are in the same group, in the list's order.
    """

    def hashes() -> Iterator[Keyed]:
        for batch in rows.read("name"):
            yield _hashed(batch["name"]), np.ones(length(batch), np.int32)

    def having(repeated: Array) -> Iterator[Any]:
        offset = 0
        for batch in rows.read("name", *columns):
            found = np.flatnonzero(np.isin(_hashed(batch["name"]), repeated))
            chosen = select(batch, found)
            values = (numbers(chosen, column).tolist() for column in columns)
            yield from zip((found + offset).tolist(), chosen["name"].to_pylist(), *values, strict=True)
            offset += length(batch)

    for keys, counts in sums_in_order(hashes, most_keys):
        if (counts > 1).any():
            yield having(keys[counts > 1])


def _hashed(names: pa.Array) -> Array:
    """A 64-bit hash of each text, taken eight bytes at a time."""
    _, offsets, data = names.buffers()
    bounds = np.frombuffer(offsets, np.int32)[names.offset :][: len(names) + 1]
    padded = np.concatenate([np.frombuffer(data or b"", np.uint8), np.zeros(8, np.uint8)])
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, sizes = bounds[:-1].astype(np.int64), np.diff(bounds)
    hashes, unfinished = scramble(sizes), np.flatnonzero(sizes)
    for done in range(0, int(sizes.max(initial=0)), 8):
        left = sizes[unfinished] - done
        unused_bits = (8 * (8 - np.minimum(left, 8))).astype(np.uint64)
        word = words[starts[unfinished] + done] << unused_bits
        hashes[unfinished] = scramble(hashes[unfinished] ^ word.view(np.int64))
        unfinished = unfinished[left > 8]
    return hashes
