"""Work files of named record arrays and some notes. Any range of records can be read and checked alone."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from tailrace.sdk import Job, atomic_write
from tailrace.sdk.arrays import Array
from tailrace.sdk.storage.locations import Location, read_range
from tailrace.sdk.work_files import BlockWriter, check_block, read_index
from tailrace.traces.store.packing import span_equivalents

_KIND = "span-records/2"
# A read fetches whole blocks, so they are small beside the usual range.
_BLOCK_BYTES = 1 << 16


@dataclass
class _Held:
    room: int
    files: dict[str, dict[str, Array]] = field(default_factory=dict)


#: By work folder.
_HELD: dict[Location, _Held] = {}


@contextmanager
def held_in_memory(job: Job[Any]) -> Iterator[None]:
    """For a run in one process: work files stay in memory, up to an eighth of the job's."""
    _HELD[job.work] = _Held(job.memory // 8)
    try:
        yield
    finally:
        del _HELD[job.work]


def write_records(job: Job[Any], prefix: str, notes: Any = None, **arrays: Array) -> str:
    """Returns the file's name in the work folder."""
    # A shard that runs again may cut its files differently, so it must not overwrite the earlier ones.
    name = f"{prefix}-{secrets.token_hex(8)}"
    arrays["notes"] = np.frombuffer(json.dumps(notes).encode(), np.uint8)
    size = sum(array.nbytes for array in arrays.values())
    if (held := _HELD.get(job.work)) and size <= held.room:
        held.room, held.files[name] = held.room - size, arrays
        return name
    with atomic_write(job.work / name, durable=False) as file:
        writer, index = BlockWriter(file, _KIND), {}
        for section, array in arrays.items():
            data = np.ascontiguousarray(array).view(np.uint8).data
            blocks = [writer.add(data[at : at + _BLOCK_BYTES]) for at in range(0, len(data), _BLOCK_BYTES)]
            index[section] = (dtype_to_descr(array.dtype), len(array), blocks)
        writer.finish(index)
    return name


class RecordFile:
    def __init__(self, job: Job[Any], name: str) -> None:
        self._path = job.work / name
        self._held = _HELD[job.work].files.get(name) if job.work in _HELD else None
        index = {} if self._held else read_index(self._path, _KIND)
        self._sections = {
            section: (descr_to_dtype(description), length, np.array(blocks, np.uint64))
            for section, (description, length, blocks) in index.items()
        }

    @cached_property
    def notes(self) -> Any:
        return json.loads(self.read("notes").tobytes())

    def length(self, section: str) -> int:
        return len(self._held[section]) if self._held else self._sections[section][1]

    def read(self, section: str, start: int = 0, stop: int | None = None) -> Array:
        if self._held:
            records = self._held[section][start:stop]
            records.flags.writeable = False
            return np.ascontiguousarray(records)
        kind, length, all_blocks = self._sections[section]
        first, end = (
            int(start) * kind.itemsize,
            int(length if stop is None else min(stop, length)) * kind.itemsize,
        )
        if first >= end:
            return np.zeros(0, kind)
        blocks = all_blocks[first // _BLOCK_BYTES : (end - 1) // _BLOCK_BYTES + 1].tolist()
        offset = blocks[0][0]
        data = memoryview(read_range(self._path, offset, blocks[-1][0] + blocks[-1][1]))
        for block in blocks:
            check_block(self._path, block, data[block[0] - offset :][: block[1]])
        return np.frombuffer(data[first % _BLOCK_BYTES :][: end - first], kind)


def advance_together(files: Sequence[RecordFile], section: str, spans: int) -> Iterator[list[Array]]:
    """Read sections that are each in order of position, about `spans` spans at a time.

    Yields some records of each file. None of them has a later position than any still to come.
    """
    share = max(1, spans // max(1, len(files)))
    done, lengths = [0] * len(files), [file.length(section) for file in files]
    ahead = [file.read(section, 0, 0) for file in files]
    while done != lengths:
        heads = []
        for index, file in enumerate(files):
            if _span_counts(ahead[index]).sum() < share:
                start = done[index] + len(ahead[index])
                ahead[index] = np.concatenate([ahead[index], file.read(section, start, start + share)])
            fitting = np.searchsorted(np.cumsum(_span_counts(ahead[index])), share, "right")
            heads.append(ahead[index][: max(1, fitting)])
        cut_short = [head for head, at, end in zip(heads, done, lengths, strict=True) if at + len(head) < end]
        if cut_short:
            limit = min(head["position"][-1] for head in cut_short)
            heads = [head[: np.searchsorted(head["position"], limit, "right")] for head in heads]
        done = [at + len(head) for at, head in zip(done, heads, strict=True)]
        ahead = [rest[len(head) :] for rest, head in zip(ahead, heads, strict=True)]
        yield heads


def _span_counts(rows: Array) -> Array:
    return (
        span_equivalents(rows) if "span_count" in (rows.dtype.names or ()) else np.ones(len(rows), np.int64)
    )
