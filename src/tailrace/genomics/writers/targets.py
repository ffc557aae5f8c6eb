"""Where a command's reads go, and in which format."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.names import kind_of
from tailrace.genomics.readers.streams import STANDARD_STREAM, is_pipe
from tailrace.sdk import UsageError, atomic_write
from tailrace.sdk.compressed import without_compression
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.atomic import syncing_meanwhile
from tailrace.sdk.storage.locations import Location

_STANDARD_OUTPUTS = (STANDARD_STREAM, Path("/dev/stdout"))
_CRAM_SETTINGS = {
    "version",
    "embed_ref",
    "no_ref",
    "store_md",
    "store_nm",
    "seqs_per_slice",
    "fast",
    "normal",
    "small",
    "archive",
}
_LEVELS = [f"level={level}" for level in range(10)]


@dataclass(frozen=True)
class Target:
    path: Location
    kind: str
    level: int
    cram_settings: Sequence[str] = ()
    index: bool = False
    #: A path without its suffix. If it is set, the tables of counts and coverage are written there.
    statistics: Location | None = None
    adds_program: bool = True  #: Whether sorting adds its @PG line.
    drops_duplicates: bool = False
    durable: bool = True

    @classmethod
    def named(cls, path: Location, options: GenomicsOptions, output_format: str | None = None) -> Target:
        """`output_format` is samtools' `-O`, such as `bam,level=1`. Without it, the name tells the format."""
        kind, *settings = (output_format or kind_of(path.name) or options.output_format).lower().split(",")
        if output_format and kind not in ("bam", "sam", "cram", "fastq"):
            raise UsageError(f"the output format {shown(kind)} is not one of bam, sam, cram and fastq.")
        levels = [_LEVELS.index(setting) for setting in settings if setting in _LEVELS]
        for setting in settings:
            if setting not in _LEVELS and not (
                kind == "cram" and setting.partition("=")[0] in _CRAM_SETTINGS
            ):
                raise UsageError(f"the output format {kind} does not take the setting {shown(setting)}.")
        if without_compression(path.name) != path.name and (kind, path.suffix.lower()) != ("fastq", ".gz"):
            advice = "Choose .bam, .cram, .sam, .fastq or .fastq.gz."
            raise UsageError(f"{path}: {kind.upper()} is not written with that compression. {advice}")
        return cls(path, kind, levels[-1] if levels else options.level, settings if kind == "cram" else ())

    @property
    def is_file(self) -> bool:
        return not is_pipe(self.path) and self.path not in _STANDARD_OUTPUTS

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A file appears whole or not at all. Its old index is removed, as it would give wrong regions."""
        if self.path in _STANDARD_OUTPUTS:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif not self.is_file:
            with self.path.open("wb") as pipe:
                yield pipe
        else:
            with atomic_write(self.path, durable=self.durable) as file, syncing_meanwhile(file):
                yield file
                for suffix in {"bam": (".bai", ".csi"), "cram": (".crai",)}.get(self.kind, ()):
                    self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)
