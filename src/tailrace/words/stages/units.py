"""A unit is what is counted into one file of counts: a file, a part of a large one, or many small ones."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from tailrace.sdk import InputError, Job
from tailrace.sdk.errors import InputErrors
from tailrace.sdk.threads import map_ordered
from tailrace.words.matching.describing import Describer
from tailrace.words.matching.test_sets import load_test_sets
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.tables import RARER_NGRAMS_KEPT

WordsJob: TypeAlias = Job[WordsOptions]
T = TypeVar("T")
R = TypeVar("R")

_SMALL_FILE_BYTES, _FEW_FILES = 1 << 20, 32
_BATCH_FILES, _BATCH_BYTES = 1024, 32 << 20
_FAULTS_SHOWN = 20


class Piece(NamedTuple):
    file: int  #: Its place among the job's inputs.
    part: int = 0
    parts: int = 1


Unit: TypeAlias = list[Piece]


def units_from_json(units: Iterable[Iterable[Sequence[int]]]) -> list[Unit]:
    return [[Piece(*piece) for piece in unit] for unit in units]


def split_file(file: int, parts: int) -> list[Unit]:
    return [[Piece(file, part, parts)] for part in range(parts)]


def size_of(job: WordsJob, unit: Unit) -> int:
    return sum(job.inputs[piece.file].size // piece.parts for piece in unit)


def batch_small_files(job: WordsJob, files: Sequence[int]) -> list[Unit]:
    """A unit for each file, except that many small files share units with their neighbours.

    A batch ends at a file whose name has a certain hash, so adding a file changes only one batch.
    """
    is_small = [job.inputs[file].size < _SMALL_FILE_BYTES for file in files]
    if sum(is_small) <= _FEW_FILES:
        return [[Piece(file)] for file in files]
    units: list[Unit] = []
    is_open, size = False, 0
    for file, small in zip(files, is_small, strict=True):
        if not (is_open and small):
            units.append([])
            size = 0
        units[-1].append(Piece(file))
        size += job.inputs[file].size
        ends_batch = zlib.crc32(job.inputs[file].name.encode(errors="replace")) % _BATCH_FILES == 0
        is_open = small and size < _BATCH_BYTES and not ends_batch
    return units


def describer_of(job: WordsJob) -> Describer:
    tokenizer = job.options.tokenizer
    return Describer(tokenizer, bool(job.options.near_duplicates), load_test_sets(job, tokenizer))


def phrases_kept(options: WordsOptions) -> int:
    """Those that a profile stores, and one more, whose count bounds all the others'."""
    return options.top_ngrams + RARER_NGRAMS_KEPT + 1


def shard_count(job: WordsJob, size: int, size_per_shard: int) -> int:
    # A direct command runs its shards one after another, and gains nothing from several.
    return job.shard_count(size if job.cache else 0, size_per_shard)


def map_waiting(job: WordsJob, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map`, on several threads if the calls would mostly wait for an object store."""
    is_local = all(isinstance(place, Path) for place in (job.cache or job.work, job.inputs[0].path))
    return list(map_ordered(function, items, 1 if is_local else 8))


def as_one_error(faults: Sequence[InputError]) -> InputError:
    return InputErrors(faults[:_FAULTS_SHOWN], len(faults)) if faults[1:] else faults[0]
