"""A batch of keys with their counts, and the two orders that batches are kept in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.words.machine import Ints
from tailrace.words.radix import sort_strings
from tailrace.words.strings import Strings, spans

BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Counts:
    """Each key has a row of values that can be added up. The first of them is its count."""

    keys: Strings
    values: Ints

    @classmethod
    def of(cls, keys: Strings, *columns: NDArray[Any]) -> Counts:
        return cls(keys, np.column_stack(columns).astype(np.int64, copy=False))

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
        return Counts(self.keys.take(rows), self.values.take(rows, axis=0))

    def split(self, size: int) -> list[Counts]:
        """Cut into batches of at most `size` bytes, or of one larger row."""
        ends = self.keys.offsets + self._row_bytes * np.arange(len(self) + 1)
        return [self[rows] for rows in spans(ends, size)]


#: Batches that are not empty, in one order throughout, with each key once. A run can be read only once.
Run: TypeAlias = Iterable[Counts]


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
    """`sort` puts a batch in this order; `position` is a value that grows from row to row of such a batch."""

    sort: Callable[[Counts], Counts]
    position: Callable[[Counts, int], Any]


def _sum_by_key(counts: Counts) -> Counts:
    order, differs = sort_strings(counts.keys)
    if differs.all():
        return counts.take(order)
    firsts = np.flatnonzero(differs)
    running = np.zeros((len(counts) + 1, counts.values.shape[1]), np.int64)
    np.cumsum(counts.values.take(order, axis=0), axis=0, out=running[1:])
    sums = np.diff(running.take(np.append(firsts, len(counts)), axis=0), axis=0)
    return Counts(counts.keys.take(order[firsts]), sums)


def _descending(values: Ints) -> Ints:
    """The rows by falling value; equal ones stay in order."""
    # numpy sorts 16-bit numbers by radix, many times faster, and few counts are larger.
    small = np.minimum(values, 0xFFFF).astype(np.uint16)
    order = np.argsort(~small, kind="stable")
    large = order[: np.count_nonzero(small == 0xFFFF)]
    large[:] = large[np.argsort(-values[large], kind="stable")]
    return order


#: By the key's bytes. The rows of one key are added up.
BY_KEY = Order(_sum_by_key, lambda counts, row: counts.keys.item(row))
#: By falling count, then by key. Rows of equal count must arrive in order of their keys.
BY_COUNT = Order(
    lambda counts: counts.take(_descending(counts.count)),
    lambda counts, row: (-counts.count[row], counts.keys.item(row)),
)


class Best:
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


def most_common(run: Run, limit: int) -> Counts:
    best = Best(limit)
    for batch in run:
        best.add(batch, batch.count)
    return best.rows()
