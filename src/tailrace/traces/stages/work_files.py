"""Files between stages: named NumPy arrays and some notes, of which any range can be read alone."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from tailrace.sdk import Job, TailraceError, atomic_write
from tailrace.sdk.arrays import Array
from tailrace.sdk.storage import read_range

VERSION = 1
_HEADER_BYTES = 4096


def unique_name(kind: str) -> str:
    """A shard that runs again may cut its files otherwise, so it must not write over the first ones."""
    return f"{kind}-{secrets.token_hex(8)}"


def write_work(job: Job[Any], name: str, notes: Any = None, **arrays: Array) -> str:
    arrays["notes"] = np.frombuffer(json.dumps(notes).encode(), np.uint8)
    sections, offset = {}, _HEADER_BYTES
    for section, array in arrays.items():
        sections[section] = (dtype_to_descr(array.dtype), offset, len(array))
        offset += array.nbytes
    # A direct command never resumes, so it need not wait for the disk.
    with atomic_write(job.work / name, durable=bool(job.partition)) as file:
        file.write(json.dumps({"version": VERSION, "sections": sections}).encode().ljust(_HEADER_BYTES))
        for array in arrays.values():
            file.write(np.ascontiguousarray(array).view(np.uint8).data)
    return name


class WorkFile:
    def __init__(self, job: Job[Any], name: str) -> None:
        self._path = job.work / name
        header = json.loads(read_range(self._path, 0, _HEADER_BYTES))
        if header["version"] != VERSION:
            raise TailraceError(f"{self._path}: another Tailrace wrote this. Give every worker one version.")
        self._sections = header["sections"]

    @cached_property
    def notes(self) -> Any:
        return json.loads(self.read("notes").tobytes())

    def length(self, section: str) -> int:
        return self._sections[section][2]

    def read(self, section: str, start: int = 0, stop: int | None = None) -> Array:
        description, offset, length = self._sections[section]
        kind = descr_to_dtype(description)
        rows = start, length if stop is None else min(stop, length)
        first, end = (offset + int(row) * kind.itemsize for row in rows)
        return np.frombuffer(read_range(self._path, first, end), kind)


def advance_together(files: Sequence[WorkFile], section: str, spans: int) -> Iterator[list[Array]]:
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
    return rows["span_count"] if "span_count" in (rows.dtype.names or ()) else np.ones(len(rows), np.int64)
