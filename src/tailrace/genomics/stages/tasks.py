"""What the pipeline's shards do for one sample. A sample's work files lie in a folder named by its number."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tailrace.genomics.agd.datasets import read_agd
from tailrace.genomics.agd.metadata import Dataset
from tailrace.genomics.aligner.bwa import Aligner, in_chunks, read_group_of
from tailrace.genomics.aligner.index import local_index, user_cache
from tailrace.genomics.delivery.partition import Partition
from tailrace.genomics.delivery.samples import Lane, read_group_line
from tailrace.genomics.measures.goodput import Goodput
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers import bam
from tailrace.genomics.readers.files import is_bam, open_reads, write_reads
from tailrace.genomics.readers.streams import FIRST_CHUNK_BYTES
from tailrace.genomics.records.batches import Arrays, Reads, Records
from tailrace.genomics.records.header import Header, HeaderUnion, Translation
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter import tensors
from tailrace.genomics.sorter.merging import Merger
from tailrace.genomics.sorter.runs import StoredRun
from tailrace.genomics.stages import flow
from tailrace.genomics.stages.output import Output, Target
from tailrace.genomics.stages.pieces import load_pieces, save_pieces
from tailrace.sdk import Job, atomic_write
from tailrace.sdk.contract import Json
from tailrace.sdk.storage import (
    Location,
    Part,
    Stored,
    file_info,
    read_range,
    remove_tree,
    scratch_folder,
)
from tailrace.sdk.threads import map_ordered
from tailrace.sdk.work_files import WorkDamaged, load_arrays, save_arrays

_CHUNK_LEVEL = 1


class _Piece(Part):
    """A chunk to align, from read `start` of its lane; or a range of virtual offsets or of AGD chunks."""

    lane: int
    start: int = 0
    stop: int | None = None
    read_group: str | None = None
    size: int = 0


class _Split(Stored):
    lines: list[str]
    contigs: list[tuple[str, int]]
    #: For each lane, its contigs' numbers if they change, and its renamed ids.
    translations: list[tuple[list[int], list[tuple[str, str, str]]]]
    pieces: list[_Piece]


def run_shard(stage: str, job: Job[GenomicsOptions], shard: Json) -> Json:
    partition, results = Partition(job), []
    for task in shard["tasks"]:
        goodput = Goodput(partition.samples[task["sample"]].name, keep_events=job.options.log_goodput)
        with scratch_folder() as scratch:
            runtime = replace(Runtime.of(job, goodput), scratch=scratch, confined=True)
            result = getattr(_SampleTasks(job, partition, task["sample"], runtime), stage)(task)
        part = task.get("piece", task.get("share", [0])[0])
        goodput.save(job.output / "goodput", f"{stage}-{task['sample']}-{part}")
        results.append(
            {"sample": task["sample"], "steps": goodput.steps, "warnings": runtime.warnings} | result
        )
    return {"tasks": results}


class _SampleTasks:
    """Each public method is the task of the stage of that name."""

    def __init__(
        self, job: Job[GenomicsOptions], partition: Partition, number: int, runtime: Runtime
    ) -> None:
        self._job, self._options, self._runtime = job, job.options, runtime
        self._sample = partition.samples[number]
        self._sizes = list(map(partition.size, self._sample.lanes))
        self._work = job.work / str(number)
        stem = job.output / self._sample.name
        self._target = Target(stem.with_name(f"{stem.name}.bam"), index=True, statistics=stem, durable=False)

    def split(self, task: Json) -> Json:
        self._runtime.meter.start(sum(self._sizes), "bytes")
        union, translations, pieces = HeaderUnion(), [], list[_Piece]()
        with self._runtime.goodput.step("split") as totals:
            for number, lane in enumerate(self._sample.lanes):
                with self._open(lane) as reads:
                    header = reads.header
                    if aligner := self._aligner(lane, reads):
                        quiet = replace(aligner, runtime=replace(self._runtime, goodput=Goodput()))
                        with quiet.align_chunk(reads.source, iter(()), 0) as aligned:
                            header = aligned.header
                        pieces += self._write_chunks(number, reads, aligner.read_group, totals)
                    else:
                        wanted = math.ceil(task["pieces"] * self._sizes[number] / max(sum(self._sizes), 1))
                        pieces += self._ranges(number, wanted)
                translation = union.add(reads.source, header)
                numbers = [] if isinstance(translation.contigs, range) else list(translation.contigs)
                translations.append((numbers, [(*old, new) for old, new in translation.renamed.items()]))
        united = union.header
        split = _Split.model_construct(
            lines=united.lines, contigs=united.contigs, translations=translations, pieces=pieces
        )
        split.write(self._work / "split.json")
        return {"pieces": len(pieces)}

    def sort(self, task: Json) -> Json:
        if "piece" not in task:
            self._runtime.meter.start(sum(self._sizes), "bytes")
            return self._conclude(flow.sort_whole(self._lanes(), self._target, self._options, self._runtime))
        piece = self._split.pieces[task["piece"]]
        numbers, renamed = self._split.translations[piece.lane]
        translation = Translation(numbers or range(0), {(tag, old): new for tag, old, new in renamed})
        self._runtime.meter.start(piece.size, "bytes")
        with self._open_piece(piece) as reads:
            batches = ((piece.lane, flow.translated(records, translation)) for records in reads.batches)
            result = flow.sort_to_runs(batches, self._work, self._options, self._runtime, shared=True)
        runs = [run.path.name for run in result.runs if isinstance(run, StoredRun)]
        counts = {
            "records": sum(map(len, result.runs)),
            "bytes": sum(int(run.places[-1]) for run in result.runs),
        }
        return {"runs": runs, "ends": result.ends and result.ends.name, "device": tensors.device()} | counts

    def mark(self, task: Json) -> Json:
        parts = [flow.Sorted(self._runs(part["runs"]), self._work / part["ends"]) for part in task["parts"]]
        save_arrays(self._work / "duplicates", {"marks": flow.mark_duplicates(parts, self._runtime)})
        return {}

    def merge(self, task: Json) -> Json:
        tensors.preload()
        marks = load_arrays(self._work / "duplicates")["marks"] if task["marked"] else None
        share, shares = task["share"]
        merger = Merger(self._runs(task["runs"]), self._options.order, marks, self._runtime, (share, shares))
        with closing(self._output().pieces(merger)) as pieces:
            save_pieces(self._work / f"{share}.ranges", pieces)
        return {"ranges": len(merger.sizes)}

    def join(self, task: Json) -> Json:
        meter = self._runtime.meter
        meter.start(sum(task["ranges"]), "ranges")

        def pieces() -> Iterator[Arrays]:
            for share in range(len(task["ranges"])):
                for piece in load_pieces(self._work / f"{share}.ranges"):
                    yield piece
                    meter.advance()

        with self._runtime.goodput.step("join") as totals:
            summary = self._output().write_pieces(pieces())
            totals.update(records=sum(summary["flagstat"]["total"]), bytes=file_info(self._target.path).size)
        return self._conclude(summary)

    @cached_property
    def _split(self) -> _Split:
        split = _Split.read(self._work / "split.json")
        if split is None:
            raise WorkDamaged(self._work / "split.json")
        return split

    @cached_property
    def _index(self) -> Path:
        assert self._runtime.reference is not None
        digest = self._job.side_inputs["reference"][0].checksum
        return local_index(
            self._runtime.reference, self._job.cache or user_cache(), self._job.scratch, digest
        )

    def _runs(self, names: Sequence[str]) -> list[StoredRun]:
        return list(map_ordered(StoredRun, [self._work / name for name in names], threads=8))

    def _output(self) -> Output:
        return Output(
            self._target, Header(self._split.lines, self._split.contigs), self._options, self._runtime
        )

    def _open(self, lane: Lane) -> AbstractContextManager[Reads]:
        return open_reads([file.path for file in lane.files], self._runtime)

    def _aligner(self, lane: Lane, reads: Reads) -> Aligner | None:
        """Reads with no contigs are aligned, if there is a reference."""
        if reads.header.contigs or not self._runtime.reference:
            return None
        default = read_group_line(self._sample.name, lane, self._options.platform)
        self._runtime.goodput.fused = True
        line = default if lane.is_listed else read_group_of(reads, default, self._runtime)
        return Aligner(self._index, line, self._options, self._runtime)

    def _lanes(self) -> Generator[Reads]:
        for lane in self._sample.lanes:
            with self._open(lane) as reads:
                aligner = self._aligner(lane, reads)
                with aligner.align(reads) if aligner else nullcontext(reads) as aligned:
                    yield aligned

    def _chunk_path(self, lane: int, start: int) -> Location:
        return self._work / f"{lane}_{start}.bam"

    def _write_chunks(
        self, lane: int, reads: Reads, read_group: str, totals: Counter[str]
    ) -> Iterator[_Piece]:
        def counted(chunk: Iterator[Records]) -> Iterator[Records]:
            for records in chunk:
                totals.update(records=len(records), bytes=records.nbytes)
                yield records

        first = totals["records"]
        for chunk in in_chunks(reads, self._options):
            start = totals["records"] - first
            with atomic_write(self._chunk_path(lane, start)) as file:
                bam.write_bam(file, replace(reads, batches=counted(chunk)), _CHUNK_LEVEL, self._runtime)
                size = file.tell()
            yield _Piece(lane=lane, start=start, read_group=read_group, size=size)

    def _ranges(self, number: int, wanted: int) -> list[_Piece]:
        lane, size = self._sample.lanes[number], self._sizes[number]
        path, cuts = lane.files[0].path, []
        if lane.kind == "agd":
            metadata = Dataset.open(path).metadata
            chunks = len(metadata.records) if "results" in metadata.columns else 1
            cuts = sorted({chunks * piece // wanted for piece in range(wanted)} - {0})
        elif is_bam(read_range(path, 0, FIRST_CHUNK_BYTES)):
            cuts = bam.split_points(path, size, wanted)
        places = [0, *(cut >> 16 if lane.kind != "agd" else size * cut // chunks for cut in cuts), size]
        return [
            _Piece(lane=number, start=start, stop=stop, size=end - place)
            for start, stop, (place, end) in zip(
                [0, *cuts], [*cuts, None], itertools.pairwise(places), strict=True
            )
        ]

    @contextmanager
    def _open_piece(self, piece: _Piece) -> Iterator[Reads]:
        lane = self._sample.lanes[piece.lane]
        path = lane.files[0].path
        if piece.read_group:
            self._runtime.goodput.fused = True
            aligner = Aligner(self._index, piece.read_group, self._options, self._runtime)
            chunk = bam.read_range(self._chunk_path(piece.lane, piece.start), 0, None, self._runtime)
            with aligner.align_chunk(path, chunk.batches, piece.start) as aligned:
                yield aligned
        elif (piece.start, piece.stop) == (0, None):
            with self._open(lane) as reads:
                yield reads
        elif lane.kind == "agd":
            yield read_agd(Dataset.open(path), self._runtime, slice(piece.start, piece.stop))
        else:
            yield bam.read_range(path, piece.start, piece.stop, self._runtime)

    def _conclude(self, summary: Json) -> Json:
        if self._options.agd:
            self._runtime.meter.start(file_info(self._target.path).size, "bytes", "agd")
            with open_reads([self._target.path], self._runtime) as reads:
                target = self._target.path.with_suffix(".agd")
                remove_tree(target)  # What an earlier attempt left.
                write_reads(target, reads, self._options, self._runtime)
        files = [file.name for lane in self._sample.lanes for file in lane.files]
        return {"output": summary | {"name": self._sample.name, "files": files}}
