"""The resources of one task: threads, memory, a scratch folder, and places to report to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from tailrace.genomics.measures.goodput import Goodput
from tailrace.genomics.options import GenomicsOptions
from tailrace.sdk import Job
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location, locate
from tailrace.sdk.threads import map_ordered

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Runtime:
    threads: int
    memory: int
    scratch: Path
    meter: Meter = field(default_factory=Meter)
    goodput: Goodput = field(default_factory=Goodput)
    warnings: list[str] = field(default_factory=list)
    reference: Location | None = None  #: The FASTA file, for aligning and for CRAM.
    confined: bool = False  #: Whether paths that an input file names must not be followed.
    encoding: str | None = None  #: The encoding of FASTQ and SAM text, if the user named one.
    quality_offset: str = "auto"

    @classmethod
    def of(cls, job: Job[GenomicsOptions], goodput: Goodput) -> Runtime:
        reference = locate(job.options.reference) if job.options.reference else None
        runtime = cls(job.threads, job.memory, job.scratch, job.meter, goodput, [], reference)
        return replace(runtime, encoding=job.options.encoding, quality_offset=job.options.quality_offset)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`map` on our threads, in order."""
        return map_ordered(function, items, self.threads)
