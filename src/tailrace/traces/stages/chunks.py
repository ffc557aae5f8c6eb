"""The chunks that the read stage wrote, as windows of whole traces."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tailrace.sdk import Job
from tailrace.sdk.arrays import Array, join_records, windows
from tailrace.traces.ids.vocabulary import NameCodes
from tailrace.traces.layout import BUCKETS
from tailrace.traces.spans import Name
from tailrace.traces.stages.record_files import RecordFile

#: For each read shard: its chunks, the code among all the names of each of its own names, and what to add
#: to its positions, if it began in the middle of a file.
Sources: TypeAlias = list[tuple[list[str], list[int], int]]

_MEMORY_PER_SPAN = 900
# Small windows stay in the processor's cache; few windows spare the store stage many small reads.
_SMALL_WINDOW, _FEW_WINDOWS = 1 << 16, 32


def as_names(pairs: list[list[str]]) -> list[Name]:
    """Names from JSON. The list is emptied meanwhile, since a million names take much memory twice."""
    pairs.reverse()
    return [(sys.intern(pair[0]), pair[1]) for pair in (pairs.pop() for _ in range(len(pairs)))]


def join_names(indexes: Sequence[RecordFile], shifts: Sequence[int] = (0,)) -> tuple[list[Name], Sources]:
    """Each read shard has numbered the names in its own way."""
    codes = NameCodes()
    sources = [
        (index.notes["chunks"], codes.codes_of(as_names(index.notes["names"])).tolist(), shift)
        for index, shift in zip(indexes, shifts, strict=True)
    ]
    return codes.names, sources


class Chunks:
    """The spans in the buckets from `first` up to `end`."""

    def __init__(self, job: Job[Any], sources: Sources, first: int = 0, end: int = BUCKETS) -> None:
        self._job = job
        self._chunks: list[tuple[RecordFile, Array, Array]] = []
        self._shifts = np.array([shift for names, _, shift in sources for _ in names], np.int64)
        for names, codes, _ in sources:
            files, recoded = (RecordFile(job, name) for name in names), np.array(codes, np.int32)
            self._chunks += [(file, file.read("bounds", first, end + 1), recoded) for file in files]
        self._sizes = np.sum([np.diff(bounds) for _, bounds, _ in self._chunks], axis=0)
        self.span_count = int(self._sizes.sum())

    def windows(self) -> list[tuple[int, int]]:
        """Ranges of buckets, each with some spans, and few enough for a thread's share of the memory."""
        fitting = self._job.memory // self._job.threads // _MEMORY_PER_SPAN
        limit = min(max(_SMALL_WINDOW, self.span_count // _FEW_WINDOWS), fitting)
        return [window for window in windows(self._sizes, limit) if self._sizes[slice(*window)].any()]

    def gather(self, window: tuple[int, int]) -> Array:
        """Chunks are in input order, and so is each bucket in a chunk. Each trace's spans are, too."""
        first, end = window
        pieces = [file.read("spans", bounds[first], bounds[end]) for file, bounds, _ in self._chunks]
        spans = join_records(pieces)
        recoded = (codes[piece["name"]] for piece, (*_, codes) in zip(pieces, self._chunks, strict=True))
        spans["name"] = np.concatenate(list(recoded))
        if self._shifts.any():
            spans["position"] += np.repeat(self._shifts, list(map(len, pieces)))
        return spans
