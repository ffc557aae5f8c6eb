"""The work file in which a merging shard leaves its compressed ranges for the shard that joins them."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator

import numpy as np

from tailrace.genomics.records.batches import Arrays
from tailrace.sdk import atomic_write
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.work_files import BlockWriter, read_block, read_index

_KIND = "bam-pieces/2"


def save_pieces(path: Location, pieces: Iterable[Arrays]) -> None:
    with atomic_write(path) as file:
        writer, index = BlockWriter(file, _KIND), []
        for piece in pieces:
            body = io.BytesIO()
            for array in piece.values():
                np.save(body, array, allow_pickle=False)
            index.append((list(piece), writer.add(body.getbuffer())))
        writer.finish(index)


def load_pieces(path: Location) -> Iterator[Arrays]:
    for names, block in read_index(path, _KIND):
        body = io.BytesIO(read_block(path, block))
        yield {name: np.load(body) for name in names}
