"""NumPy idioms that the pipelines share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: The index that stands for "no such row".
NONE = -1

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]


def offsets_of(sizes: NDArray[Any]) -> Ints:
    """Where each of consecutive items starts, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def records(kind: np.dtype[Any], count: int, **columns: Any) -> Array:
    """A record array with the given columns, and zeros in the others."""
    made = np.zeros(count, kind)
    for name, column in columns.items():
        made[name] = column
    return made


def join_records(arrays: Sequence[Array]) -> Array:
    # As bytes, because NumPy copies records a field at a time.
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)


def owners(counts: Array) -> Array:
    """For each item of consecutive runs, the number of its run."""
    return np.repeat(np.arange(len(counts)), counts)


def ranges(starts: Array, counts: Array) -> Array:
    """The indexes `start, start + 1, ...` of each run, one run after another."""
    bounds = offsets_of(counts)
    return np.repeat(starts - bounds[:-1], counts) + np.arange(bounds[-1])


def runs(values: Array) -> tuple[Array, Array]:
    """The start and length of each run of equal values."""
    starts = np.flatnonzero(np.concatenate([np.ones(min(1, len(values)), bool), values[1:] != values[:-1]]))
    return starts, np.diff(starts, append=len(values))


def windows(sizes: Array, limit: int) -> Iterator[tuple[int, int]]:
    """Cut items into consecutive ranges of at most `limit` in size. A larger item is a range by itself."""
    bounds, start = offsets_of(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(bounds, bounds[start] + limit, "right")) - 1)
        yield start, stop
        start = stop


def lowest_by(groups: Array, values: Array, count: int) -> Array:
    """The lowest value in each of `count` groups; the largest int64 in a group that has none."""
    lowest = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(lowest, groups, np.ascontiguousarray(values, np.int64))
    return lowest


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
