"""A work file of named tables of counts, each sorted by key and stored as compressed blocks.

Any range of keys can be read without the rest. These files lie in the cache, in work and in scratch.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.arrays import offsets_of
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.threads import map_ordered
from tailrace.sdk.work_files import BlockWriter, WorkDamaged, read_block, read_index
from tailrace.words.counting.counts import Counts, SortedCounts
from tailrace.words.text.strings import Strings

KIND = "counts/2"

_CODEC = "lz4_raw"
_SAMPLES, _SAMPLE_BYTES = 4, 32


class CountsDamaged(WorkDamaged):
    """A file of counts is gone, or is not as it was written."""

    def __init__(self, path: Location) -> None:
        super().__init__(path)
        self.path = path


class CountsBlock(NamedTuple):
    raw_size: int
    rows: int
    kinds: list[str]  #: The types of the keys' lengths and of each column of values, which precede the keys.
    samples: list[str]  #: The beginnings of evenly spaced keys, from the first on, in hexadecimal.
    location: tuple[int, ...] = ()


def write_counts(
    tables: Iterable[tuple[str, SortedCounts]],
    file: BinaryIO,
    threads: int = 1,
    about: Callable[[], Any] = lambda: None,
    *,
    compress: bool = True,
) -> None:
    """`about` gives any JSON value, once the tables are written. It becomes `CountsFile.about`."""
    writer, pack = BlockWriter(file, KIND), partial(_pack, compress=compress)
    index = {
        name: [block._replace(location=writer.add(data)) for data, block in map_ordered(pack, rows, threads)]
        for name, rows in tables
    }
    writer.finish({"tables": index, "about": about()})


def _pack(counts: Counts, compress: bool) -> tuple[Any, CountsBlock]:
    columns = [counts.keys.lengths, *counts.values.T]
    columns = [column.astype(np.min_scalar_type(column.max())) for column in columns]
    raw = np.concatenate([*(column.view(np.uint8) for column in columns), counts.keys.content])
    rows = [len(counts) * sample // _SAMPLES for sample in range(_SAMPLES)]
    samples = [counts.keys.item(row)[:_SAMPLE_BYTES].hex() for row in rows]
    kinds = [column.dtype.str for column in columns]
    packed = pa.Codec(_CODEC).compress(raw) if compress else raw
    return min(raw, packed, key=len), CountsBlock(len(raw), len(counts), kinds, samples)


def _unpack(data: bytes, block: CountsBlock) -> Counts:
    is_compressed = len(data) < block.raw_size
    raw = np.frombuffer(
        pa.Codec(_CODEC).decompress(data, block.raw_size) if is_compressed else data, np.uint8
    )
    *columns, keys = np.split(raw, np.cumsum([np.dtype(kind).itemsize * block.rows for kind in block.kinds]))
    lengths, *values = (column.view(kind) for column, kind in zip(columns, block.kinds, strict=True))
    return Counts.of(Strings(keys, offsets_of(lengths)), *values)


class CountsFile:
    def __init__(self, path: Location) -> None:
        self.path = path
        with self._noticing_damage():
            index = read_index(path, KIND)
        self.about = index["about"]
        self.blocks = {name: [CountsBlock(*b) for b in blocks] for name, blocks in index["tables"].items()}
        self.rows = sum(block.rows for blocks in self.blocks.values() for block in blocks)

    @contextmanager
    def _noticing_damage(self) -> Iterator[None]:
        try:
            yield
        except (WorkDamaged, FileNotFoundError, InputError):  # The cache may be emptied at any time.
            raise CountsDamaged(self.path) from None

    def read(
        self, name: str, low: str = "", high: str | None = None, threads: int = 1, meter: Meter | None = None
    ) -> Iterator[Counts]:
        """A table's rows with keys from `low` up to `high`. Both bounds come from `key_ranges`."""

        def load(block: CountsBlock) -> Counts:
            counts = self._load(block)
            if meter:
                meter.advance(block.rows)
            return counts[_rank(counts, low) : None if high is None else _rank(counts, high)]

        return filter(None, map_ordered(load, self.blocks_between(name, low, high), threads))

    def read_rows(self, name: str, start: int, stop: int) -> Iterator[Counts]:
        """Some rows of a table, in whatever order it has."""
        first = 0
        for block in self.blocks[name]:
            if first < stop and start < first + block.rows:
                yield self._load(block)[max(0, start - first) : stop - first]
            first += block.rows

    def _load(self, block: CountsBlock) -> Counts:
        with self._noticing_damage():
            return _unpack(read_block(self.path, block.location), block)

    def blocks_between(self, name: str, low: str, high: str | None) -> list[CountsBlock]:
        firsts = [block.samples[0] for block in self.blocks[name]]
        start = max(0, bisect.bisect_left(firsts, low) - 1)
        return self.blocks[name][start : None if high is None else bisect.bisect_left(firsts, high)]


def _rank(counts: Counts, sample: str) -> int:
    return bisect.bisect_left(range(len(counts)), bytes.fromhex(sample), key=counts.keys.item)


def key_ranges(
    files: Iterable[CountsFile], name: str, count: int, key_bytes: int | None = None
) -> list[tuple[str, str | None]]:
    """Ranges of about equally many keys. The tables need only be in order of their first `key_bytes`."""
    blocks = [block for file in files for block in file.blocks[name]]
    samples = sorted((sample, block.rows) for block in blocks for sample in block.samples) or [("", 1)]
    rows = np.cumsum([rows for _, rows in samples])
    places = np.searchsorted(rows, rows[-1] * np.arange(1, count) / count)
    cuts = [samples[at][0][: key_bytes and 2 * key_bytes] for at in places]
    return list(zip(["", *cuts], [*cuts, None], strict=True))
