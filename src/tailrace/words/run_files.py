"""A file of named runs: compressed blocks, then their index as JSON, then the index's size and checksum.

Any range of keys can be read without the rest. These files lie in the cache, in work and in scratch.
"""

from __future__ import annotations

import bisect
import json
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest as checksum

from tailrace.sdk import TailraceError
from tailrace.sdk.arrays import offsets_of
from tailrace.sdk.contract import Meter
from tailrace.sdk.storage import Location, file_info, read_range
from tailrace.sdk.threads import map_ordered
from tailrace.words.counts import Counts, Run
from tailrace.words.strings import Strings

FORMAT_VERSION = 1

_CODEC = "lz4_raw"
_TRAILER = struct.Struct("<QQ")
_SAMPLES, _SAMPLE_BYTES = 4, 32


class DamagedRunFile(TailraceError):
    def __init__(self, path: Location) -> None:
        super().__init__(f"{path}: these counts are damaged. Run the partition again with --force.")
        self.path = path


class Block(NamedTuple):
    start: int
    size: int
    checksum: int
    raw_size: int
    rows: int
    kinds: list[str]  #: The types of the keys' lengths and of each column of values, which precede the keys.
    samples: list[str]  #: The beginnings of evenly spaced keys, from the first on, in hexadecimal.


def write_runs(runs: Iterable[tuple[str, Run]], file: BinaryIO, threads: int = 1) -> None:
    index: dict[str, list[Block]] = {}
    position = 0
    for name, run in runs:
        index[name] = []
        for data, block in map_ordered(_pack, run, threads):
            index[name].append(block._replace(start=position))
            position += file.write(data)
    text = json.dumps({"format_version": FORMAT_VERSION, "runs": index}).encode()
    file.write(text + _TRAILER.pack(len(text), checksum(text)))


def _pack(counts: Counts) -> tuple[bytes, Block]:
    columns = [counts.keys.lengths, *counts.values.T]
    columns = [column.astype(np.min_scalar_type(column.max())) for column in columns]
    raw = np.concatenate([*(column.view(np.uint8) for column in columns), counts.keys.content])
    data = pa.Codec(_CODEC).compress(raw, asbytes=True)
    rows = [len(counts) * sample // _SAMPLES for sample in range(_SAMPLES)]
    samples = [counts.keys.item(row)[:_SAMPLE_BYTES].hex() for row in rows]
    kinds = [column.dtype.str for column in columns]
    return data, Block(0, len(data), checksum(data), len(raw), len(counts), kinds, samples)


def _unpack(data: bytes, block: Block) -> Counts:
    raw = np.frombuffer(pa.Codec(_CODEC).decompress(data, block.raw_size), np.uint8)
    *columns, keys = np.split(raw, np.cumsum([np.dtype(kind).itemsize * block.rows for kind in block.kinds]))
    lengths, *values = (column.view(kind) for column, kind in zip(columns, block.kinds, strict=True))
    return Counts.of(Strings(keys, offsets_of(lengths)), *values)


class RunFile:
    def __init__(self, path: Location) -> None:
        self.path = path
        end = file_info(path).size - _TRAILER.size
        if end < 0:
            raise DamagedRunFile(path)
        size, expected = _TRAILER.unpack(read_range(path, end, end + _TRAILER.size))
        index = json.loads(self._read(max(0, end - size), end, expected))
        if index["format_version"] != FORMAT_VERSION:
            raise DamagedRunFile(path)
        self.blocks = {name: [Block(*block) for block in blocks] for name, blocks in index["runs"].items()}

    def _read(self, start: int, end: int, expected: int) -> bytes:
        data = read_range(self.path, start, end)
        if checksum(data) != expected:
            raise DamagedRunFile(self.path)
        return data

    def run(
        self, name: str, low: str = "", high: str | None = None, threads: int = 1, meter: Meter | None = None
    ) -> Iterator[Counts]:
        """The keys from `low` up to `high`, both of which are samples."""

        def read(block: Block) -> Counts:
            counts = _unpack(self._read(block.start, block.start + block.size, block.checksum), block)
            if meter:
                meter.advance(block.rows)
            return counts[_rank(counts, low) : None if high is None else _rank(counts, high)]

        return filter(None, map_ordered(read, self.blocks_between(name, low, high), threads))

    def blocks_between(self, name: str, low: str, high: str | None) -> list[Block]:
        firsts = [block.samples[0] for block in self.blocks[name]]
        start = max(0, bisect.bisect_left(firsts, low) - 1)
        return self.blocks[name][start : None if high is None else bisect.bisect_left(firsts, high)]


def _rank(counts: Counts, sample: str) -> int:
    return bisect.bisect_left(range(len(counts)), bytes.fromhex(sample), key=counts.keys.item)


def key_ranges(files: Iterable[RunFile], name: str, count: int) -> list[tuple[str, str | None]]:
    """`count` ranges that hold every key, and about equally many."""
    blocks = [block for file in files for block in file.blocks[name]]
    samples = sorted((sample, block.rows) for block in blocks for sample in block.samples) or [("", 1)]
    rows = np.cumsum([rows for _, rows in samples])
    cuts = [samples[at][0] for at in np.searchsorted(rows, rows[-1] * np.arange(1, count) / count)]
    return list(zip(["", *cuts], [*cuts, None], strict=True))
