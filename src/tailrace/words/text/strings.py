"""A column of byte strings that kernels can read, and that passes to and from Arrow without a copy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, starmap
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tailrace.sdk.arrays import Bytes, Ints, offsets_of, windows
from tailrace.sdk.compiler.intrinsics import copy, prefetch
from tailrace.sdk.kernels import lean_kernel

SPACE, LINE_FEED = b" \n"
PADDING = 64
#: So much text and its words stay in a core's own cache between the tokenizer and what uses them.
SLICE_BYTES = 256 << 10


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. numba would compile a kernel again for each mix of writable and read-only arrays."""
    if array.flags.c_contiguous and not array.flags.writeable:
        return array
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def spans(sizes: Ints, limit: int) -> Iterator[slice]:
    """Cut items into slices of at most `limit` bytes. A larger item is a slice by itself."""
    return starmap(slice, windows(sizes, limit))


def present_rows(array: pa.Array) -> NDArray[np.bool_]:
    """Whether each row is not null. Arrow's own conversion to NumPy would import pandas."""
    if not array.null_count:
        return np.ones(len(array), np.bool_)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


class Strings:
    """String `i` is `data[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, data: Bytes, offsets: Ints) -> None:
        self.data, self.offsets = frozen(data), frozen(offsets)

    @classmethod
    def of(cls, values: Sequence[bytes]) -> Strings:
        offsets = np.fromiter(accumulate(map(len, values), initial=0), np.int64, len(values) + 1)
        return cls(np.frombuffer(b"".join(values), np.uint8), offsets)

    @classmethod
    def from_rows(cls, rows: Bytes) -> Strings:
        return cls(rows.reshape(-1), np.arange(len(rows) + 1) * rows.shape[1])

    @classmethod
    def repeated(cls, value: bytes, times: int) -> Strings:
        return cls.from_rows(np.frombuffer(value * times, np.uint8).reshape(times, len(value)))

    @classmethod
    def from_arrow(cls, array: pa.Array) -> Strings:
        """From a string or binary array. A null becomes an arbitrary string, usually the empty one."""
        if not len(array):
            return cls.of([])
        _, offsets, data = array.buffers()
        kind = np.int64 if array.type in (pa.large_string(), pa.large_binary()) else np.int32
        bounds = np.frombuffer(offsets, kind, array.offset + len(array) + 1)[array.offset :]
        return cls(np.frombuffer(data or b"", np.uint8), bounds.astype(np.int64, copy=False))

    @classmethod
    def concat(cls, parts: Sequence[Strings]) -> Strings:
        if len(parts) == 1:
            return parts[0]
        offsets, row, size = np.zeros(sum(map(len, parts)) + 1, np.int64), 1, 0
        for part in parts:
            np.add(part.offsets[1:], size - part.offsets[0], out=offsets[row : row + len(part)])
            row, size = row + len(part), size + len(part.content)
        return cls(np.concatenate([part.content for part in parts]), offsets)

    @classmethod
    def gather(cls, data: Bytes, starts: Ints, stops: Ints) -> Strings:
        offsets = offsets_of(stops - starts)
        gathered = np.empty(offsets[-1], np.uint8)
        _copy_ranges(frozen(data), frozen(starts), offsets, gathered)
        return cls(gathered, offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: slice) -> Strings:
        start, stop, _ = rows.indices(len(self))
        return Strings(self.data, self.offsets[start : stop + 1])

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def content(self) -> Bytes:
        return self.data[self.offsets[0] : self.offsets[-1]]

    def item(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1]].tobytes()

    def take(self, rows: Ints) -> Strings:
        return Strings.gather(self.data, self.offsets.take(rows), self.offsets[1:].take(rows))

    def followed_by(self, tails: Strings) -> Strings:
        """Each string with the tail of the same row."""
        both = Strings.concat([self, tails]).take(np.arange(2 * len(self)).reshape(2, -1).T.ravel())
        return Strings(both.data, both.offsets[::2])

    def joined(self, order: Ints, counts: Ints) -> Strings:
        """The strings in `order`, joined by line breaks into new ones. Each takes its count of them."""
        data, offsets = np.empty(len(self.content) + len(self), np.uint8), np.zeros(len(counts) + 1, np.int64)
        _join(self.data, self.offsets, frozen(order), frozen(counts), data, offsets)
        return Strings(data, offsets)

    def to_arrow(self, kind: pa.DataType, is_present: NDArray[np.bool_] | None = None) -> pa.Array:
        """As a string or binary array. Unless the type is a large one, it holds under 2 GiB."""
        is_large = kind in (pa.large_string(), pa.large_binary())
        offsets = (self.offsets - self.offsets[0]).astype(np.int64 if is_large else np.int32, copy=False)
        validity = None if is_present is None else pa.py_buffer(np.packbits(is_present, bitorder="little"))
        return pa.Array.from_buffers(
            kind, len(self), [validity, pa.py_buffer(offsets), pa.py_buffer(self.content)]
        )


@lean_kernel
def _copy_ranges(data: Bytes, starts: Ints, offsets: Ints, gathered: Bytes) -> None:
    for row in range(len(starts)):
        prefetch(data, starts[min(row + 16, len(starts) - 1)])
        copy(data, starts[row], starts[row] + offsets[row + 1] - offsets[row], gathered, offsets[row])


@lean_kernel
def _join(data: Bytes, offsets: Ints, order: Ints, counts: Ints, joined: Bytes, ends: Ints) -> None:
    at = taken = 0
    for row in range(len(counts)):
        for piece in range(counts[row]):
            if piece:
                joined[at] = LINE_FEED
                at += 1
            at = copy(data, offsets[order[taken]], offsets[order[taken] + 1], joined, at)
            taken += 1
        ends[row + 1] = at


@lean_kernel
def lower_ascii(text: Bytes, lowered: Bytes) -> None:
    for at in range(len(text)):
        byte = text[np.uint64(at)]
        lowered[np.uint64(at)] = byte | 0x20 if np.uint8(byte - ord("A")) < 26 else byte


class Words(NamedTuple):
    """Word `i` is `data[starts[i]:stops[i]]`, and document `d` has those from `bounds[d]` to `bounds[d + 1]`.

    `data` goes on for `PADDING` bytes after every word, so that kernels may load whole numbers.
    """

    data: Bytes
    starts: Ints
    stops: Ints
    bounds: Ints

    def frozen(self) -> tuple[Bytes, Ints, Ints, Ints]:
        return frozen(self.data), frozen(self.starts), frozen(self.stops), frozen(self.bounds)

    def strings(self) -> Strings:
        return Strings.gather(self.data, self.starts, self.stops)


def phrases(prefixes: Strings, words: Words, size: int) -> Words:
    """Every run of `size` words in a document, joined by spaces, after that document's prefix."""
    each = np.maximum(np.diff(words.bounds) - size + 1, 0)
    bounds = offsets_of(each)
    word_bytes = int(words.stops.sum() - words.starts.sum())
    data = np.empty(int(each @ (prefixes.lengths + size - 1)) + word_bytes * size + PADDING, np.uint8)
    offsets = np.zeros(bounds[-1] + 1, np.int64)
    _phrases(prefixes.data, prefixes.offsets, *words.frozen(), size, data, offsets)
    return Words(data, offsets[:-1], offsets[1:], bounds)


@lean_kernel
def _phrases(
    prefixes: Bytes,
    prefix_offsets: Ints,
    words: Bytes,
    starts: Ints,
    stops: Ints,
    bounds: Ints,
    size: int,
    data: Bytes,
    offsets: Ints,
) -> None:
    at = made = 0
    for document in range(len(bounds) - 1):
        for first in range(bounds[document], bounds[document + 1] - size + 1):
            at = copy(prefixes, prefix_offsets[document], prefix_offsets[document + 1], data, at)
            for word in range(first, first + size):
                at = copy(words, starts[np.uint64(word)], stops[np.uint64(word)], data, at)
                data[np.uint64(at)] = SPACE
                at += 1
            at -= 1
            made += 1
            offsets[made] = at
