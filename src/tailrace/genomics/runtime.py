"""What every step is given beside its data: threads, memory, a scratch folder, and places to report to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from tailrace.genomics.goodput import Goodput
from tailrace.sdk.contract import Meter
from tailrace.sdk.storage import Location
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

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`map` on our threads, in order."""
        return map_ordered(function, items, self.threads)
