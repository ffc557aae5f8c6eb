"""The work file in which a merging shard leaves its compressed ranges for the shard that joins them."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator

import numpy as np

from tailrace.genomics.records.batches import Arrays
from tailrace.sdk import atomic_write
from tailrace.sdk.storage.locations import Location, read_range
from tailrace.sdk.work_files import BlockWriter, check_block, parse_array, read_index

_KIND = "bam-pieces/3"


def save_pieces(path: Location, pieces: Iterable[Arrays]) -> None:
    with atomic_write(path) as file:
        writer, index = BlockWriter(file, _KIND), []
        for piece in pieces:
            blocks = {}
            for name, array in piece.items():
                np.save(body := io.BytesIO(), array, allow_pickle=False)
                blocks[name] = writer.add(body.getbuffer())
            index.append(blocks)
        writer.finish(index)


def load_pieces(path: Location) -> Iterator[Arrays]:
    for blocks in read_index(path, _KIND):
        # One request for a piece, since it may be on an object store.
        start, end = (
            min(at for at, _, _ in blocks.values()),
            max(at + size for at, size, _ in blocks.values()),
        )
        data, piece = read_range(path, start, end), {}
        for name, block in blocks.items():
            check_block(path, block, body := data[block[0] - start : block[0] - start + block[1]])
            piece[name] = parse_array(body)
        yield piece
