"""The merge's output. Each range is compressed and measured in one go, so records are compressed once."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tailrace.genomics.duplicates.metrics import Counts, picard_text, summed
from tailrace.genomics.measures.flagstat import flagstat_text
from tailrace.genomics.measures.totals import Measure, Totals
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.bam import BamWriter
from tailrace.genomics.readers.bgzf import Segment, compress_segment
from tailrace.genomics.readers.files import open_reads
from tailrace.genomics.records.batches import DUPLICATE, Arrays, Reads, Records
from tailrace.genomics.records.header import Header
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.merging import Merger
from tailrace.genomics.writers.files import write_reads
from tailrace.genomics.writers.targets import Target
from tailrace.sdk import atomic_write
from tailrace.sdk.contract import Json
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import Location

R = TypeVar("R")


class Output:
    """`counts` are those of the duplicates, if they were marked."""

    def __init__(
        self,
        target: Target,
        header: Header,
        counts: Counts | None,
        options: GenomicsOptions,
        runtime: Runtime,
        extras: Sequence[Measure] = (),
    ) -> None:
        self._target, self._counts, self._options, self._runtime = target, counts, options, runtime
        header = header.sorted_by(options.order)
        self._header = header.with_program() if target.adds_program else header
        # Pieces are always BAM. For another format they are only a step, and so are compressed lightly.
        self._level = target.level if target.kind == "bam" else 1
        by_place, is_measured = options.order == "coordinate", bool(target.statistics)
        is_indexed = target.index and target.kind == "bam"
        self._totals = Totals(
            header, stats=is_measured, coverage=by_place and is_measured, index=is_indexed, extras=extras
        )

    def write(self, merger: Merger) -> Json:
        """Do the whole merge here, and return `Totals.summary` with the counts of duplicates."""
        if self._target.kind == "bam" and not self._target.drops_duplicates:
            with closing(self.pieces(merger)) as pieces:
                return self.write_pieces(pieces)
        with closing(self._merged(merger, lambda records, _: self._kept(records))) as ranges:
            if self._target.kind == "bam":
                placed = _with_places(filter(None, ranges))
                return self.write_pieces(self._runtime.map(lambda at: self._piece(*at), placed))
            reads = Reads(self._target.path, self._header, self._measured(filter(None, ranges)))
            write_reads(self._target, reads, self._options, self._runtime)
        return self._conclude()

    def pieces(self, merger: Merger) -> Generator[Arrays]:
        """The share of a BAM file that `merger` has, for `write_pieces` here or on another machine."""
        return self._merged(merger, self._piece)

    def write_pieces(self, pieces: Iterable[Arrays]) -> Json:
        target = self._target
        # Other formats are made from a BAM file that is then thrown away, and so is never synced.
        joined = None if target.kind == "bam" else self._runtime.scratch / "joined.bam"
        with atomic_write(joined, durable=False) if joined else target.open() as file:
            writer = BamWriter(file, self._header, self._level)
            for piece in pieces:
                head, tail = piece["head"].tobytes(), piece["tail"].tobytes()
                writer.append(Segment(head, piece["blocks"].data, piece["sizes"].tolist(), tail))
                self._totals.add(piece)
            writer.finish()
        if joined:
            with open_reads([joined], replace(self._runtime, meter=Meter())) as reads:
                write_reads(target, replace(reads, source=target.path), self._options, self._runtime)
        elif self._totals.index:
            self._write_beside(target.path, *self._totals.index.encode(writer.block_map()))
        return self._conclude()

    def _kept(self, records: Records) -> Records:
        if not self._target.drops_duplicates:
            return records
        return records.take(np.flatnonzero(records.fields["flag"] & DUPLICATE == 0))

    def _merged(self, merger: Merger, finish: Callable[[Records, int], R]) -> Generator[R]:
        meter, goodput = self._runtime.meter, self._runtime.goodput
        meter.start(sum(merger.sizes), "bytes", "merge")
        goodput.log("merge_head")

        def counted(records: Records, place: int) -> tuple[R, int, int]:
            return finish(records, place), len(records), records.nbytes

        with goodput.step("merge") as totals, closing(merger.map(counted)) as ranges:
            for (result, count, size), planned in zip(ranges, merger.sizes, strict=True):
                yield result
                totals.update(records=count, bytes=size)
                meter.advance(planned)
        goodput.log("merge_tail", num_records=totals["records"])

    def _piece(self, records: Records, place: int) -> Arrays:
        with self._runtime.goodput.compressing(records.nbytes) as output:
            segment = compress_segment(records.bytes, place, self._level)
            output += segment.head, segment.blocks, segment.tail
        parts = zip(("head", "blocks", "tail"), output, strict=True)
        piece: Arrays = {name: np.frombuffer(data, np.uint8) for name, data in parts}
        return piece | {"sizes": np.array(segment.sizes, np.int64)} | self._totals.measure(records, place)

    def _measured(self, ranges: Iterable[Records]) -> Iterator[Records]:
        for records in ranges:
            self._totals.add(self._totals.measure(records))
            yield records

    def _conclude(self) -> Json:
        totals, counts = self._totals, self._counts
        if (stem := self._target.statistics) and totals.stats:
            texts = {
                ".flagstat": flagstat_text(totals.flagstat),
                ".stats": totals.stats.text(),
                ".idxstats": totals.stats.idxstats(),
                ".coverage": totals.coverage and totals.coverage.text(),
                ".markdup.metrics": counts is not None and picard_text(counts),
            }
            for suffix, text in texts.items():
                if isinstance(text, str):
                    self._write_beside(stem, suffix, text.encode(errors="surrogateescape"))
        total = summed(counts or {})
        if total["examined"] and self._options.optical_distance and not total["with_spot"]:
            cause = "has no read whose name gives its place on a flowcell, so optical_distance had no effect."
            self._runtime.warnings.append(f"{self._target.path.name} {cause}")
        return totals.summary() | {"libraries": counts or {}, "has_contigs": bool(self._header.contigs)}

    def _write_beside(self, path: Location, suffix: str, data: bytes) -> None:
        write_bytes(path.with_name(path.name + suffix), data, durable=self._target.durable)


def _with_places(batches: Iterable[Records]) -> Iterator[tuple[Records, int]]:
    place = 0
    for records in batches:
        yield records, place
        place += records.nbytes
