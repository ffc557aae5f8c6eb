"""A window on a stream, for a scanner that takes whole records from its start."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tailrace.sdk.arrays import Bytes
from tailrace.words.readers.documents import BLOCK_BYTES, MAX_DOCUMENT_BYTES


class ReadAhead:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self.data: Bytes = np.empty(0, np.uint8)
        self.is_last = False  #: Whether the stream ends where `data` does.
        self.advance(0)

    def advance(self, used: int) -> None:
        """Drop the bytes that the scanner took, and read on unless it has plenty left."""
        held, size = [self.data[used:]], len(self.data) - used
        # An unfinished record is scanned from its start again, so it is given twice as much.
        wanted = min(2 * size, MAX_DOCUMENT_BYTES)
        is_enough = self.is_last or (used and size >= BLOCK_BYTES // 2)
        while not is_enough:
            chunk = next(self._chunks, None)
            held.append(np.frombuffer(chunk or b"", np.uint8))
            self.is_last, size = chunk is None, size + len(held[-1])
            is_enough = self.is_last or size > wanted
        self.data = np.concatenate(held) if any(map(len, held[1:])) else held[0]
