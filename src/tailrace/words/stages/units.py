"""A unit is what is counted into one run file: a file or a part of one, or with no cache a shard's files."""

from __future__ import annotations

import hashlib
import json
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeAlias, TypedDict

from tailrace.sdk import InputError, Job, atomic_write
from tailrace.sdk.contract import InputFile
from tailrace.sdk.storage import Location, list_files, read_range
from tailrace.words.counting.counters import count_streams
from tailrace.words.counting.counts_file import KIND, write_counts
from tailrace.words.counting.sorting import ResourceBudget
from tailrace.words.options import WordsOptions
from tailrace.words.pipeline import PIPELINE
from tailrace.words.readers.documents import Source, Stream
from tailrace.words.readers.formats import EXPECTED, format_of
from tailrace.words.readers.parquet_files import ParquetSource
from tailrace.words.readers.text_files import TextSource
from tailrace.words.text.tokenizer import unicode_version

WordsJob: TypeAlias = Job[WordsOptions]

_COUNTING_OPTIONS = {"doc_column", "text_document", "encoding", "tokenizer", "group_column", "ngrams"}
_PART_NAME = re.compile(r"\d+-of-(\d+)\.counts")


class Piece(TypedDict):
    file: int  #: Its place among the job's inputs.
    part: int
    parts: int


Unit: TypeAlias = list[Piece]


def pieces_of(file: int, parts: int) -> list[Piece]:
    return [Piece(file=file, part=part, parts=parts) for part in range(parts)]


def size_of(job: WordsJob, unit: Unit) -> int:
    return sum(job.inputs[piece["file"]].size // piece["parts"] for piece in unit)


def open_source(file: InputFile, options: WordsOptions) -> Source:
    kind = format_of(file.name)
    if kind == "parquet" or (kind is None and read_range(file.path, 0, 4) == b"PAR1"):
        return ParquetSource(file, options)
    if kind is None:
        raise InputError(file.path, f"its name does not tell its format. Expected {EXPECTED}.")
    return TextSource(file, options, is_json=kind == "jsonl")


def _cache_folder(job: WordsJob, cache: Location, file: int) -> Location:
    options, source = job.options, job.inputs[file]
    rules = [
        PIPELINE.logic_version,
        KIND,
        unicode_version(options.tokenizer),
        format_of(source.name),
    ]
    recipe = json.dumps([rules, options.model_dump(include=_COUNTING_OPTIONS)]).encode()
    return cache / f"{source.checksum}-{hashlib.sha256(recipe).hexdigest()[:16]}"


def counts_path(job: WordsJob, unit: Unit) -> Location:
    first = unit[0]
    folder = _cache_folder(job, job.cache, first["file"]) if job.cache else job.work / str(first["file"])
    return folder / f"{first['part']}-of-{first['parts']}.counts"


def cached_parts(job: WordsJob, file: int) -> int | None:
    """In how many parts the cache has a file's counts, if it has them all."""
    if job.cache is None:
        return None
    names = (_PART_NAME.fullmatch(found.name) for found in list_files(_cache_folder(job, job.cache, file)))
    found = Counter(int(match[1]) for match in names if match)
    return min((parts for parts in found if found[parts] == parts), default=None)


def count_units(job: WordsJob, units: Sequence[Unit]) -> list[InputError | None]:
    """Write each unit's run file. Returns the faults that `skip_bad_files` let pass."""
    budget, stop = ResourceBudget.of(job), threading.Event()
    total = sum(size_of(job, unit) for unit in units)
    job.meter.start(total, "bytes")
    # A thread to each small unit spares merging the threads' counts; all threads share each large one.
    is_small = [size_of(job, unit) * 2 * budget.threads <= total for unit in units]
    small = [unit for unit, chosen in zip(units, is_small, strict=True) if chosen]

    def count(unit: Unit, budget: ResourceBudget) -> InputError | None:
        try:
            _count_unit(job, unit, budget, stop)
        except InputError as error:
            if not job.options.skip_bad_files:
                raise
            return (_first_fault(job, unit) if budget.threads > 1 else None) or error
        return None

    with ThreadPoolExecutor(budget.threads) as pool:
        try:
            faults = iter(list(pool.map(partial(count, budget=budget.for_one_thread()), small)))
        except BaseException:
            stop.set()
            raise
    return [
        next(faults) if chosen else count(unit, budget) for unit, chosen in zip(units, is_small, strict=True)
    ]


def _streams(job: WordsJob, unit: Unit) -> Iterator[Stream]:
    for piece in unit:
        yield from open_source(job.inputs[piece["file"]], job.options).streams(piece["part"], piece["parts"])


def _count_unit(job: WordsJob, unit: Unit, budget: ResourceBudget, stop: threading.Event) -> None:
    target = counts_path(job, unit)
    if target.exists():
        job.meter.advance(size_of(job, unit))
        return
    runs = count_streams(_streams(job, unit), job.options, budget, job.meter, stop)
    for piece in unit:
        job.inputs[piece["file"]].check_unchanged()
    # Not durable: what a power cut leaves of it fails its checksums, and is counted again.
    with atomic_write(target, durable=False) as file:
        write_counts(runs, file, budget.threads)


def _first_fault(job: WordsJob, unit: Unit) -> InputError | None:
    """Threads meet faults in any order, and the one that is listed must not depend on that."""
    try:
        for stream in _streams(job, unit):
            for block in stream:
                block.parse()
    except InputError as error:
        return error
    return None
