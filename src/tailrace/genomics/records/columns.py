"""Columns of byte strings, and the few operations from which FASTQ and AGD are put together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.genomics.records.batches import as_array, gather, put_bytes
from tailrace.genomics.records.tags import same_bytes
from tailrace.sdk.arrays import Bytes, Ints, offsets_of
from tailrace.sdk.kernels import lean_kernel


def byte_set(members: Iterable[int]) -> NDArray[np.bool_]:
    return np.isin(np.arange(256), list(members))


class Column:
    """Row `i` is `data[starts[i]:][:sizes[i]]`, which must lie within `data`."""

    def __init__(self, data: Bytes, starts: NDArray[Any], sizes: NDArray[Any]) -> None:
        self.data = data
        self.starts, self.sizes = (
            np.ascontiguousarray(starts, np.int64),
            np.ascontiguousarray(sizes, np.int64),
        )

    @classmethod
    def packed(cls, data: Bytes, sizes: NDArray[Any]) -> Column:
        """Rows that lie end to end."""
        return cls(data, offsets_of(sizes)[:-1], sizes)

    @classmethod
    def blank(cls, sizes: NDArray[Any]) -> Column:
        return cls.packed(np.zeros(sizes.sum(), np.uint8), sizes)

    @classmethod
    def constant(cls, text: bytes, present: NDArray[np.bool_]) -> Column:
        """`text` in the rows where `present` is true, and nothing in the others."""
        return cls(as_array(text), np.zeros(len(present)), present * len(text))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Any) -> Column:
        return Column(self.data, self.starts[rows], self.sizes[rows])

    def text(self, row: int) -> str:
        return self.data[self.starts[row] :][: self.sizes[row]].tobytes().decode(errors="replace")

    def joined(self) -> Bytes:
        return gather(self.data, self.starts, self.sizes)

    def before(self, places: Any) -> Column:
        return Column(self.data, self.starts, np.clip(places, 0, self.sizes))

    def after(self, places: Any) -> Column:
        skipped = np.clip(places, 0, self.sizes)
        return Column(self.data, self.starts + skipped, self.sizes - skipped)

    def where(self, present: NDArray[np.bool_]) -> Column:
        return Column(self.data, self.starts, self.sizes * present)

    def translated(self, table: bytes) -> Column:
        out = np.empty(self.sizes.sum(), np.uint8)
        _translate(self.data, self.starts, self.sizes, as_array(table), out)
        return Column.packed(out, self.sizes)

    def reversed(self) -> Column:
        return Column.packed(self[::-1].joined()[::-1].copy(), self.sizes)

    def find(self, members: NDArray[np.bool_]) -> Ints:
        """Where each row first has a byte of a `byte_set`, or its size if it has none."""
        places = np.empty(len(self), np.int64)
        _find(self.data, self.starts, self.sizes, members, places)
        return places

    def equals(self, other: Column | bytes) -> NDArray[np.bool_]:
        same = np.ones(len(self), np.bool_)
        other = Column.constant(other, same) if isinstance(other, bytes) else other
        _equal(self.data, self.starts, self.sizes, other.data, other.starts, other.sizes, same)
        return same


def side_by_side(parts: Sequence[Column | bytes]) -> Column:
    """Each row of the result is that row of every part, one after another."""
    everywhere = np.ones(next(len(part) for part in parts if isinstance(part, Column)), np.bool_)
    columns = [Column.constant(part, everywhere) if isinstance(part, bytes) else part for part in parts]
    sizes = np.sum([column.sizes for column in columns], axis=0)
    result = Column.packed(np.empty(sizes.sum(), np.uint8), sizes)
    places = result.starts.copy()
    for column in columns:
        _append(column.data, column.starts, column.sizes, result.data, places)
    return result


def either(chosen: NDArray[np.bool_], first: Column, second: Column) -> Column:
    """The rows of `first` where `chosen` is true, and elsewhere those of `second`."""
    return side_by_side([first.where(chosen), second.where(~chosen)]) if chosen.any() else second


@dataclass
class BadRow(Exception):
    """A fault that the reader of a file turns into an `InputError`, with the place."""

    column: str
    row: int
    cause: str


def require(sound: NDArray[np.bool_], column: str, cause: str) -> None:
    if not sound.all():
        raise BadRow(column, int(sound.argmin()), cause)


@lean_kernel
def _find(data: Bytes, starts: Ints, sizes: Ints, members: NDArray[np.bool_], places: Ints) -> None:
    for row in range(len(starts)):
        text = data[starts[row] : starts[row] + sizes[row]]
        places[row] = len(text)
        for at in range(len(text)):
            if members[text[at]]:
                places[row] = at
                break


@lean_kernel
def _translate(data: Bytes, starts: Ints, sizes: Ints, table: Bytes, out: Bytes) -> None:
    for row in range(len(starts)):
        text = data[starts[row] : starts[row] + sizes[row]]
        for at in range(len(text)):
            out[at] = table[text[at]]
        out = out[len(text) :]


@lean_kernel
def _equal(
    data: Bytes, starts: Ints, sizes: Ints, other: Bytes, others: Ints, other_sizes: Ints, same: Any
) -> None:
    for row in range(len(starts)):
        same[row] = same_bytes(data[starts[row] :][: sizes[row]], other[others[row] :][: other_sizes[row]])


@lean_kernel
def _append(data: Bytes, starts: Ints, sizes: Ints, out: Bytes, places: Ints) -> None:
    for row in range(len(starts)):
        places[row] = put_bytes(out, places[row], data[starts[row] : starts[row] + sizes[row]])
