"""The merge's output. Each range is compressed and measured in one go, so records are compressed once."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tailrace.genomics.measures.flagstat import flagstat_text
from tailrace.genomics.measures.totals import Totals
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.bam import BamWriter
from tailrace.genomics.readers.bgzf import Segment, compress_segment
from tailrace.genomics.readers.files import output_kind, remove_index, write_reads
from tailrace.genomics.readers.streams import open_output
from tailrace.genomics.records.batches import Arrays, Reads, Records
from tailrace.genomics.records.header import Header, value_of
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.merging import Merger
from tailrace.sdk.contract import shown
from tailrace.sdk.storage import Location, write_bytes

R = TypeVar("R")


@dataclass(frozen=True)
class Target:
    """Where sorted records go. With `statistics`, a path less its suffix, flagstat and coverage go there."""

    path: Location
    index: bool = False
    statistics: Location | None = None
    durable: bool = True


class Output:
    def __init__(self, target: Target, header: Header, options: GenomicsOptions, runtime: Runtime) -> None:
        self._target, self._options, self._runtime = target, options, runtime
        self._header = header.sorted_by(options.order).with_program()
        by_place = options.order == "coordinate"
        names = sorted({name for line in header.of_kind("RG") if (name := value_of(line, "SM"))})
        if len(names) > 1 and by_place and options.mark_duplicates:
            samples = f"{len(names)} samples ({', '.join(map(shown, names[:5]))})"
            runtime.warnings.append(f"{target.path.name} holds reads of {samples}, marked as one library.")
        self._totals = Totals(
            header, coverage=by_place and bool(target.statistics), index=by_place and target.index
        )

    def write(self, merger: Merger) -> dict[str, Any]:
        """Do the whole merge here, and return `Totals.summary`."""
        if output_kind(self._target.path) == "bam":
            with closing(self.pieces(merger)) as pieces:
                return self.write_pieces(pieces)
        with closing(self._merged(merger, lambda records, _: records)) as ranges:
            reads = Reads(self._target.path, self._header, self._measured(ranges))
            write_reads(self._target.path, reads, self._options, self._runtime)
        return self._conclude()

    def pieces(self, merger: Merger) -> Generator[Arrays]:
        """A BAM file's share that `merger` has, for `write_pieces` here or on another machine."""
        return self._merged(merger, self._piece)

    def write_pieces(self, pieces: Iterable[Arrays]) -> dict[str, Any]:
        path = self._target.path
        with open_output(path, durable=self._target.durable) as file:
            writer = BamWriter(file, self._header, self._options.level)
            for piece in pieces:
                head, tail = piece["head"].tobytes(), piece["tail"].tobytes()
                writer.append(Segment(head, piece["blocks"].data, piece["sizes"].tolist(), tail))
                self._totals.add(piece)
            writer.finish()
            remove_index(path)
        if self._totals.index:
            self._write_beside(path, *self._totals.index.encode(writer.block_map()))
        return self._conclude()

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
            segment = compress_segment(records.bytes, place, self._options.level)
            output += segment.head, segment.blocks, segment.tail
        parts = zip(("head", "blocks", "tail"), output, strict=True)
        piece: Arrays = {name: np.frombuffer(data, np.uint8) for name, data in parts}
        return piece | {"sizes": np.array(segment.sizes, np.int64)} | self._totals.measure(records, place)

    def _measured(self, ranges: Iterable[Records]) -> Iterator[Records]:
        for records in ranges:
            self._totals.add(self._totals.measure(records))
            yield records

    def _conclude(self) -> dict[str, Any]:
        if stem := self._target.statistics:
            self._write_beside(stem, ".flagstat", flagstat_text(self._totals.flagstat).encode())
            if coverage := self._totals.coverage:
                self._write_beside(stem, ".coverage", coverage.text().encode(errors="surrogateescape"))
        return self._totals.summary()

    def _write_beside(self, path: Location, suffix: str, data: bytes) -> None:
        write_bytes(path.with_name(path.name + suffix), data, durable=self._target.durable)
