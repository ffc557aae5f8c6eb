"""NumPy and Arrow idioms that the rest of the part is written in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: The index that stands for "no such row".
NONE = -1


def records(kind: np.dtype[Any], count: int, **columns: Any) -> Array:
    """A record array with the given columns, and zeros in the others."""
    made = np.zeros(count, kind)
    for name, column in columns.items():
        made[name] = column
    return made


def join_records(arrays: Sequence[Array]) -> Array:
    # As bytes, because NumPy copies records a field at a time.
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)


def to_numpy(column: pa.Array, fill: int = 0) -> Array:
    # Arrow's own to_numpy imports pandas, which takes as long as reading half a million spans.
    return np.from_dlpack(column.fill_null(fill) if column.null_count else column)


def to_arrow(column: Array) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(column))
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, buffer])


def to_arrow_text(text: str) -> pa.Scalar:
    bounds = pa.py_buffer(np.array([0, len(text.encode())], np.int32))
    return pa.Array.from_buffers(pa.string(), 1, [None, bounds, pa.py_buffer(text.encode())])[0]


def offsets(counts: Array) -> Array:
    """Where each of consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners(counts: Array) -> Array:
    """For each item of consecutive runs, the number of its run."""
    return np.repeat(np.arange(len(counts)), counts)


def ranges(starts: Array, counts: Array) -> Array:
    """The indexes `start, start + 1, ...` of each run, one run after another."""
    bounds = offsets(counts)
    return np.repeat(starts - bounds[:-1], counts) + np.arange(bounds[-1])


def runs(values: Array) -> tuple[Array, Array]:
    """The start and length of each run of equal values."""
    starts = np.flatnonzero(np.concatenate([np.ones(min(1, len(values)), bool), values[1:] != values[:-1]]))
    return starts, np.diff(starts, append=len(values))


def windows(sizes: Array, limit: int) -> Iterator[tuple[int, int]]:
    """Cut items into consecutive ranges of at most `limit` in size. A larger item is a range by itself."""
    bounds, start = offsets(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(bounds, bounds[start] + limit, "right")) - 1)
        yield start, stop
        start = stop


def lowest_by(groups: Array, values: Array, count: int) -> Array:
    """The lowest value in each of `count` groups; the largest int64 in a group that has none."""
    lowest = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(lowest, groups, np.ascontiguousarray(values, np.int64))
    return lowest


def number_pairs(first: Array, second: Array) -> tuple[Array, int]:
    """Number the distinct pairs of integers in order of appearance. Also returns how many there are."""
    pairs = np.stack([first, second], axis=1, dtype=np.int64)
    encoded = pa.Array.from_buffers(
        pa.binary(16), len(pairs), [None, pa.py_buffer(pairs)]
    ).dictionary_encode()
    return to_numpy(encoded.indices).astype(np.int64), len(encoded.dictionary)


def find_pairs(among: Sequence[Array], wanted: Sequence[Array]) -> Array:
    """For each wanted pair, the index of its last occurrence among the others, or NONE."""
    size = len(among[0])
    codes, count = number_pairs(*(np.concatenate(columns) for columns in zip(among, wanted, strict=True)))
    return last_by(codes[:size], count)[codes[size:]]


def last_by(groups: Array, count: int) -> Array:
    """The index of each group's last member, or NONE."""
    last = np.full(count, NONE)
    np.maximum.at(last, groups, np.arange(len(groups)))
    return last


def follow(links: Array) -> Array:
    """Where each chain of links ends, at an index linked to itself; or somewhere on its cycle."""
    for _ in range(len(links).bit_length()):
        further = links[links]
        if np.array_equal(further, links):
            break
        links = further
    return links


def scramble(values: Array) -> Array:
    """Mix 64-bit integers one to one (SplitMix64's finaliser). Splits depend on it, so it is fixed."""
    mixed = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed ^ (mixed >> np.uint64(31))).view(np.int64)
