"""A batch of keys with their counts, and the two orders that batches are kept in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.compiler.intrinsics import copy, prefetch
from tailrace.sdk.kernels import lean_kernel
from tailrace.sdk.threads import map_ordered
from tailrace.words.counting.prefixes import split_by_prefix
from tailrace.words.counting.radix import merge_strings, sort_strings
from tailrace.words.text.strings import Strings, frozen, spans

BATCH_BYTES = 1 << 20
_LARGE_BYTES = 8 << 20  # A larger batch is dealt out into pieces before it is sorted.


@dataclass(frozen=True)
class Counts:
    """Each key has a row of up to seven values that can be added up. The first of them is its count."""

    keys: Strings
    values: Ints

    @classmethod
    def of(cls, keys: Strings, *columns: NDArray[Any] | int) -> Counts:
        values = np.empty((len(keys), len(columns)), np.int64)
        for number, column in enumerate(columns):
            values[:, number] = column
        return cls(keys, values)

    @classmethod
    def empty(cls) -> Counts:
        return cls(Strings.of([]), np.empty((0, 1), np.int64))

    @classmethod
    def concat(cls, parts: Sequence[Counts]) -> Counts:
        parts = [part for part in parts if part]
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        return cls(Strings.concat([p.keys for p in parts]), np.concatenate([p.values for p in parts]))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Counts:
        return Counts(self.keys[rows], self.values[rows])

    @property
    def count(self) -> Ints:
        return self.values[:, 0]

    @property
    def nbytes(self) -> int:
        return len(self.keys.content) + self._row_bytes * len(self)

    @property
    def _row_bytes(self) -> int:
        return 8 * (1 + self.values.shape[1])

    def take(self, rows: Ints) -> Counts:
        return self._gathered(rows, np.ones(len(rows), np.bool_))

    def summed(self) -> Counts:
        """In order of the keys' bytes, with the rows of each key added up."""
        return self._gathered(*sort_strings(self.keys))

    def merged_with(self, other: Counts) -> Counts:
        """As `summed` of the two together, but quicker, for batches that are both summed already."""
        both = Counts.concat([self, other])
        return both._gathered(*merge_strings(both.keys, len(self)))

    def _gathered(self, rows: Ints, is_new: NDArray[np.bool_]) -> Counts:
        keys, values = self.keys, frozen(self.values)
        offsets = np.zeros(np.count_nonzero(is_new) + 1, np.int64)
        _measure_rows(keys.offsets, frozen(rows), is_new, offsets)
        data, sums = np.empty(offsets[-1], np.uint8), np.zeros((len(offsets) - 1, values.shape[1]), np.int64)
        _gather_rows(keys.data, keys.offsets, values, frozen(rows), is_new, data, sums)
        return Counts(Strings(data, offsets), sums)

    def split(self, size: int) -> list[Counts]:
        """Cut into batches of at most `size` bytes, or of one larger row."""
        if self.nbytes <= size:
            return [self] if self else []
        return [self[rows] for rows in spans(self.keys.lengths + self._row_bytes, size)]


@lean_kernel
def _measure_rows(offsets: Ints, rows: Ints, is_new: NDArray[np.bool_], new_offsets: Ints) -> None:
    made = size = 0
    for index in range(len(rows)):
        row = rows[np.uint64(index)]
        made += is_new[np.uint64(index)]
        size += (offsets[np.uint64(row + 1)] - offsets[np.uint64(row)]) * is_new[np.uint64(index)]
        new_offsets[np.uint64(made)] = size


@lean_kernel
def _gather_rows(
    keys: Bytes, offsets: Ints, values: Ints, rows: Ints, is_new: NDArray[np.bool_], data: Bytes, sums: Ints
) -> None:
    """A row that is not new is added to the one before it."""
    made, size, last = -1, 0, len(rows) - 1
    for index in range(len(rows)):
        later, next_but_few = rows[np.uint64(min(index + 32, last))], rows[np.uint64(min(index + 16, last))]
        prefetch(offsets, later)
        prefetch(values, later * values.shape[1])
        prefetch(keys, offsets[np.uint64(next_but_few)])
        row = rows[np.uint64(index)]
        if is_new[np.uint64(index)]:
            size, made = (
                copy(keys, offsets[np.uint64(row)], offsets[np.uint64(row + 1)], data, size),
                made + 1,
            )
        for column in range(values.shape[1] & 7):  # The mask tells the compiler that they are few.
            sums[np.uint64(made), np.uint64(column)] += values[np.uint64(row), np.uint64(column)]


#: A sorted run: batches that are not empty, in one order throughout, with each key once. Read it only once.
SortedCounts: TypeAlias = Iterable[Counts]


def rebatch(batches: Iterable[Counts], size: int) -> Iterator[Counts]:
    """The same rows in batches of about `size` bytes, cut at the same rows however they arrived."""
    held: list[Counts] = []
    held_bytes = 0
    for batch in batches:
        held.append(batch)
        held_bytes += batch.nbytes
        if held_bytes > size:
            *full, rest = Counts.concat(held).split(size)
            yield from full
            held, held_bytes = [rest], rest.nbytes
    if held_bytes:
        yield Counts.concat(held)


@dataclass(frozen=True)
class Order:
    """`sort` takes a batch and a number of threads. `position` gives a row's sort key, for merging."""

    sort: Callable[[Counts, int], SortedCounts]
    merge: Callable[[Sequence[Counts]], SortedCounts]
    position: Callable[[Counts, int], Any]


def sort_by_key(counts: Counts, threads: int = 1) -> list[Counts]:
    """Batches in order of the keys' bytes, with the rows of each key added up."""
    if counts.nbytes <= _LARGE_BYTES:
        return counts.summed().split(BATCH_BYTES)
    pieces = list(starmap(Counts, split_by_prefix(counts.keys, counts.values, BATCH_BYTES // 2)))
    del counts
    return [
        batch for piece in map_ordered(Counts.summed, pieces, threads) for batch in piece.split(BATCH_BYTES)
    ]


def _merge_by_key(parts: Sequence[Counts]) -> SortedCounts:
    merged = parts[0].merged_with(parts[1]) if len(parts) == 2 else Counts.concat(parts).summed()
    return merged.split(BATCH_BYTES)


def _sort_by_count(counts: Counts, threads: int) -> SortedCounts:
    order = _descending(counts.count)
    pieces = np.array_split(order, min(len(order), counts.nbytes // BATCH_BYTES + 1)) if counts else []
    return map_ordered(counts.take, pieces, threads, ahead=8)


def _descending(values: Ints) -> Ints:
    """The rows by falling value; equal ones stay in order."""
    # numpy sorts 16-bit numbers by radix, many times faster, and few counts are larger.
    small = np.minimum(values, 0xFFFF).astype(np.uint16)
    order = np.argsort(~small, kind="stable")
    large = order[: np.count_nonzero(small == 0xFFFF)]
    large[:] = large[np.argsort(-values[large], kind="stable")]
    return order


#: By the key's bytes. The rows of one key are added up.
BY_KEY = Order(
    sort_by_key,
    _merge_by_key,
    lambda counts, row: counts.keys.item(row),
)
#: By falling count, then by key. Rows of equal count must arrive in order of their keys.
BY_COUNT = Order(
    _sort_by_count,
    lambda parts: list(_sort_by_count(Counts.concat(parts), 1)),
    lambda counts, row: (-counts.count[row], counts.keys.item(row)),
)


class TopRows:
    """Keeps the rows with the highest scores above zero. Of equal ones, the earlier wins."""

    def __init__(self, limit: int) -> None:
        self._limit, self._floor = limit, 0.0
        self._rows, self._scores, self._held = [Counts.empty()], [np.empty(0)], 0

    def add(self, counts: Counts, scores: NDArray[Any]) -> None:
        rows = np.flatnonzero(scores > self._floor)
        if len(rows):
            self._rows.append(counts.take(rows))
            self._scores.append(scores[rows])
            self._held += len(rows)
        if self._held > 2 * self._limit:
            self.rows()

    def rows(self) -> Counts:
        """The best so far, best first."""
        scores = np.concatenate(self._scores)
        kept = np.argsort(-scores, kind="stable")[: self._limit]
        self._rows, self._scores, self._held = (
            [Counts.concat(self._rows).take(kept)],
            [scores[kept]],
            len(kept),
        )
        if len(kept) == self._limit:
            self._floor = scores[kept[-1]]
        return self._rows[0]


def most_common(run: SortedCounts, limit: int) -> Counts:
    best = TopRows(limit)
    for batch in run:
        best.add(batch, batch.count)
    return best.rows()
