"""What the pipeline's shards do for one sample. A sample's work files lie in a folder named by its number."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property

from tailrace.genomics.agd.datasets import read_agd
from tailrace.genomics.agd.metadata import Dataset
from tailrace.genomics.aligner.aligning import Aligner
from tailrace.genomics.aligner.chunks import in_chunks
from tailrace.genomics.aligner.index import Indexes, user_cache
from tailrace.genomics.delivery.partition import Partition
from tailrace.genomics.delivery.samples import Lane
from tailrace.genomics.duplicates.libraries import Libraries, SourceLibraries
from tailrace.genomics.duplicates.marking import pair_share
from tailrace.genomics.duplicates.metrics import Counts
from tailrace.genomics.identity import alleles
from tailrace.genomics.identity.alleles import AlleleCounter
from tailrace.genomics.identity.windows import DepthSurvey
from tailrace.genomics.measures import read_quality
from tailrace.genomics.measures.goodput import Goodput
from tailrace.genomics.measures.read_quality import ReadQuality
from tailrace.genomics.measures.target_depth import TargetDepth
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers import bam, cram, htslib
from tailrace.genomics.readers.files import is_bam, is_cram, open_reads
from tailrace.genomics.readers.names import stem_of
from tailrace.genomics.readers.streams import FIRST_CHUNK_BYTES
from tailrace.genomics.records.batches import Arrays, Reads, Records
from tailrace.genomics.records.header import Header, HeaderUnion, Translation
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.engines import engine_for
from tailrace.genomics.sorter.merging import Merger
from tailrace.genomics.sorter.runs import StoredRun
from tailrace.genomics.stages import flow
from tailrace.genomics.stages.lanes import as_lane, needs_aligning, open_lane
from tailrace.genomics.stages.output import Output
from tailrace.genomics.stages.pieces import load_pieces, save_pieces
from tailrace.genomics.writers.files import write_reads
from tailrace.genomics.writers.targets import Target
from tailrace.sdk import Job, atomic_write
from tailrace.sdk.arrays import Ints
from tailrace.sdk.contract import Json, share_out
from tailrace.sdk.storage.atomic import remove_tree
from tailrace.sdk.storage.locations import Location, file_info, read_range
from tailrace.sdk.storage.scratch import scratch_folder
from tailrace.sdk.storage.stored import Part, Stored
from tailrace.sdk.threads import map_ordered, prefetched
from tailrace.sdk.work_files import WorkDamaged, load_arrays, save_arrays

_CHUNK_LEVEL = 1


class _Piece(Part):
    """A chunk to align, from read `start` of its lane; or a range of offsets, AGD chunks or files."""

    lane: int
    start: int = 0
    stop: int | None = None
    read_groups: list[str] | None = None  #: Header lines, for a chunk to align.
    is_bare: bool = False
    size: int = 0


class _Split(Stored):
    format_version: int = 3
    lines: list[str]
    contigs: list[tuple[str, int]]
    #: For each lane, its contigs' numbers if they change, and its renamed ids.
    translations: list[tuple[list[int], list[tuple[str, str, str]]]]
    libraries: list[SourceLibraries]
    pieces: list[_Piece]


def run_shard(stage: str, job: Job[GenomicsOptions], shard: Json) -> Json:
    partition, results = Partition(job), []
    for number, task in enumerate(shard["tasks"]):
        job.meter.plan_phases(_phases(stage, task, job.options), number, len(shard["tasks"]))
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


def _phases(stage: str, task: Json, options: GenomicsOptions) -> list[float]:
    """The usual times of what a task counts in turn. A sample that is sorted whole has several phases."""
    if stage != "sort" or "piece" in task:
        return [1]
    reading, marking, merging, converting = 12 if options.reference else 3, 1, 4, 4
    return [reading, *([marking] if options.marks else []), merging, *([converting] if options.agd else [])]


class _SampleTasks:
    """Each public method is the task of the stage of that name."""

    def __init__(
        self, job: Job[GenomicsOptions], partition: Partition, number: int, runtime: Runtime
    ) -> None:
        self._job, self._options, self._runtime = job, job.options, runtime
        self._partition, self._sample = partition, partition.samples[number]
        self._survey = DepthSurvey() if job.options.counts_alleles else None
        self._quality = ReadQuality()
        self._alleles: AlleleCounter | None = None
        self._depth: TargetDepth | None = None
        self._sizes = list(map(partition.size, self._sample.lanes))
        self._work = job.work / str(number)
        stem = job.output / self._sample.name
        kind, is_indexed = job.options.output_format, job.options.order == "coordinate"
        path = stem.with_name(f"{stem.name}.{kind}")
        self._target = Target(path, kind, job.options.level, index=is_indexed, statistics=stem, durable=False)

    def split(self, task: Json) -> Json:
        self._runtime.meter.start(sum(self._sizes), "bytes")
        union, translations, libraries, pieces = HeaderUnion(), [], [], list[_Piece]()
        with self._runtime.goodput.step("split") as totals:
            for number, lane in enumerate(self._sample.lanes):
                with self._open(lane) as reads:
                    header = reads.header
                    if aligner := self._aligner(reads):
                        quiet = replace(aligner, runtime=replace(self._runtime, goodput=Goodput()))
                        with quiet.align_chunk(reads.source, iter(()), 0) as aligned:
                            header = aligned.header
                        pieces += self._write_chunks(number, reads, totals)
                    else:
                        wanted = math.ceil(task["pieces"] * self._sizes[number] / max(sum(self._sizes), 1))
                        pieces += self._ranges(number, wanted)
                translation = union.add(reads.source, header)
                numbers = [] if isinstance(translation.contigs, range) else list(translation.contigs)
                translations.append((numbers, [(*old, new) for old, new in translation.renamed.items()]))
                libraries.append(SourceLibraries.of(replace(reads, header=header), translation))
        united = union.header
        split = _Split.model_construct(
            lines=united.lines,
            contigs=united.contigs,
            translations=translations,
            libraries=libraries,
            pieces=pieces,
        )
        split.write(self._work / "split.json")
        return {"pieces": len(pieces)}

    def sort(self, task: Json) -> Json:
        if "piece" not in task:
            self._runtime.meter.start(sum(self._sizes), "bytes")
            whole = flow.sort_whole(self._lanes(), self._options, self._runtime, survey=self._survey)
            windows = self._survey.choose(whole.header) if self._survey else None
            summary = self._output(whole.header, whole.counts, windows).write(whole.merger)
            return self._conclude(summary | {"device": whole.merger.engine.device()})
        piece = self._split.pieces[task["piece"]]
        numbers, renamed = self._split.translations[piece.lane]
        translation = Translation(numbers or range(0), {(tag, old): new for tag, old, new in renamed})
        self._runtime.meter.start(piece.size, "bytes")
        with self._open_piece(piece) as reads:
            united = flow.united(reads, translation, self._header, self._survey)
            batches = ((piece.lane, records) for records in united)
            result = flow.sort_to_runs(batches, self._work, self._options, self._runtime, shared=True)
        if self._survey:
            save_arrays(self._work / f"{task['piece']}.depths", self._survey.arrays())
        if self._quality.has_reads:
            self._quality.write(self._work / f"{task['piece']}{read_quality.SUFFIX}", self._sample.name)
        runs = [run.path.name for run in result.runs if isinstance(run, StoredRun)]
        counts = {
            "records": sum(map(len, result.runs)),
            "bytes": sum(int(run.places[-1]) for run in result.runs),
        }
        device = engine_for(counts["bytes"]).device()
        return {"runs": runs, "ends": result.ends and result.ends.name, "device": device} | counts

    def pair(self, task: Json) -> Json:
        share, shares = task["share"]
        ends = [(self._work / part["ends"], part["records"]) for part in task["parts"]]
        libraries, stem = Libraries(self._split.libraries), self._work / f"{share}_pairs"
        with self._runtime.goodput.step("mark"):  # The next stage counts the records.
            pair_share(ends, libraries, self._options, self._runtime, (share, shares), stem)
        return {"stem": stem.name}

    def mark(self, task: Json) -> Json:
        if self._survey:
            self._survey.cover(self._header)
            for piece in range(len(task["parts"])):
                self._survey.add(load_arrays(self._work / f"{piece}.depths"))
            save_arrays(self._work / "windows", {"windows": self._survey.choose(self._header)})
        if not self._options.marks:
            return {"counts": None}
        parts = [flow.Sorted(self._runs(part["runs"]), self._work / part["ends"]) for part in task["parts"]]
        stems = [self._work / name for name in task["stems"]]
        found = flow.mark_duplicates(parts, self._split.libraries, self._options, self._runtime, stems)
        save_arrays(self._work / "duplicates", {"marks": found.marks})
        return {"counts": found.counts}

    def merge(self, task: Json) -> Json:
        marks = load_arrays(self._work / "duplicates")["marks"] if task["marked"] else None
        share, shares = task["share"]
        merger = Merger(self._runs(task["runs"]), self._options.order, marks, self._runtime, (share, shares))
        with closing(self._output(self._header, None, self._stored_windows()).pieces(merger)) as pieces:
            save_pieces(self._work / f"{share}.ranges", pieces)
        merger.engine.device()  # The steps that follow must not meet an import that is half done.
        return {"ranges": len(merger.sizes)}

    def join(self, task: Json) -> Json:
        meter = self._runtime.meter
        meter.start(sum(task["ranges"]), "ranges")

        def pieces() -> Iterator[Arrays]:
            for share in range(len(task["ranges"])):
                for piece in prefetched(load_pieces(self._work / f"{share}.ranges"), self._runtime.threads):
                    yield piece
                    meter.advance()

        with self._runtime.goodput.step("join") as totals:
            summary = self._output(self._header, task["counts"], self._stored_windows()).write_pieces(
                pieces()
            )
            totals.update(records=sum(summary["flagstat"]["total"]), bytes=file_info(self._target.path).size)
        for number, piece in enumerate(self._split.pieces):
            if piece.read_groups:
                self._quality.add_file(self._work / f"{number}{read_quality.SUFFIX}")
        return self._conclude(summary)

    @cached_property
    def _split(self) -> _Split:
        split = _Split.read(self._work / "split.json")
        if split is None:
            raise WorkDamaged(self._work / "split.json")
        return split

    @cached_property
    def _indexes(self) -> Indexes:
        job, reference = self._job, self._runtime.reference
        assert reference is not None
        cache, tracked = job.cache or user_cache(), job.side_inputs["reference"][0]
        alternates = next((file.path for file in job.side_inputs.get("alt_contigs", ())), None)
        return Indexes(reference, cache, job.scratch, job.threads, tracked, job.work / "indexes", alternates)

    def _runs(self, names: Sequence[str]) -> list[StoredRun]:
        return list(map_ordered(StoredRun, [self._work / name for name in names], threads=8))

    @property
    def _header(self) -> Header:
        return Header(self._split.lines, self._split.contigs)

    def _output(self, header: Header, counts: Counts | None, windows: Ints | None) -> Output:
        """`windows` are those in which alleles are counted."""
        regions = self._partition.regions if self._options.order == "coordinate" else None
        self._alleles = None if windows is None else AlleleCounter(header, windows)
        self._depth = TargetDepth(header, regions) if regions else None
        extras = [extra for extra in (self._alleles, self._depth) if extra is not None]
        return Output(self._target, header, counts, self._options, self._runtime, extras)

    def _stored_windows(self) -> Ints | None:
        return load_arrays(self._work / "windows")["windows"] if self._survey else None

    def _beside_output(self, suffix: str) -> Location:
        return self._job.output / f"{self._sample.name}{suffix}"

    def _open(self, lane: Lane) -> AbstractContextManager[Reads]:
        return open_lane(self._sample, lane, self._options, self._runtime)

    def _aligner(self, reads: Reads) -> Aligner | None:
        if not needs_aligning(reads, self._runtime):
            return None
        self._runtime.goodput.fused = True
        return replace(Aligner.of(reads, self._indexes, self._options, self._runtime), quality=self._quality)

    def _lanes(self) -> Generator[Reads]:
        for lane in self._sample.lanes:
            with self._open(lane) as reads:
                aligner = self._aligner(reads)
                with aligner.align(reads) if aligner else nullcontext(reads) as aligned:
                    yield replace(aligned, traits=lane.traits)

    def _chunk_path(self, lane: int, start: int) -> Location:
        return self._work / f"{lane}_{start}.bam"

    def _write_chunks(self, lane: int, reads: Reads, totals: Counter[str]) -> Iterator[_Piece]:
        def counted(chunk: Iterator[Records]) -> Iterator[Records]:
            for records in chunk:
                totals.update(records=len(records), bytes=records.nbytes)
                yield records

        first = totals["records"]
        for chunk in in_chunks(reads, self._options, self._runtime):
            start = totals["records"] - first
            with atomic_write(self._chunk_path(lane, start)) as file:
                bam.write_bam(file, replace(reads, batches=counted(chunk)), _CHUNK_LEVEL, self._runtime)
                size = file.tell()
            groups = reads.header.of_kind("RG")
            yield _Piece(lane=lane, start=start, read_groups=groups, is_bare=reads.is_bare, size=size)

    def _ranges(self, number: int, wanted: int) -> list[_Piece]:
        lane, size = self._sample.lanes[number], self._sizes[number]
        path = lane.files[0].path
        if lane.parts[1:]:
            groups = share_out(
                range(len(lane.parts)), sizes := [part[0].size for part in lane.parts], max(wanted, 1)
            )
            return [
                _Piece(lane=number, start=g[0], stop=g[-1] + 1, size=sum(sizes[n] for n in g)) for g in groups
            ]
        if lane.kind == "agd":
            metadata = Dataset.open(path).metadata
            chunks = len(metadata.records) if "results" in metadata.columns else 1
            cuts = sorted({chunks * piece // wanted for piece in range(wanted)} - {0})
            places = [size * cut // chunks for cut in cuts]
        elif is_bam(read_range(path, 0, FIRST_CHUNK_BYTES)):
            cuts = bam.split_points(path, size, wanted)
            places = [cut >> 16 for cut in cuts]
        else:
            cuts = places = cram.split_points(path, size, wanted) if is_cram(path) else []
        return [
            _Piece(lane=number, start=start, stop=stop, size=end - place)
            for start, stop, (place, end) in zip(
                [0, *cuts], [*cuts, None], itertools.pairwise([0, *places, size]), strict=True
            )
        ]

    @contextmanager
    def _open_piece(self, piece: _Piece) -> Iterator[Reads]:
        lane = self._sample.lanes[piece.lane]
        path = lane.files[0].path
        if piece.read_groups:
            self._runtime.goodput.fused = True
            aligner = Aligner(
                self._indexes,
                piece.read_groups,
                piece.is_bare,
                lane.traits,
                self._options,
                self._runtime,
                self._quality,
            )
            chunk = bam.read_range(self._chunk_path(piece.lane, piece.start), 0, None, self._runtime)
            with aligner.align_chunk(path, chunk.batches, piece.start) as aligned:
                yield aligned
        elif lane.parts[1:] or (piece.start, piece.stop) == (0, None):
            with self._open(replace(lane, parts=lane.parts[piece.start : piece.stop])) as reads:
                yield reads
        elif is_cram(path):
            chunks = cram.range_as_file(path, piece.start, piece.stop, self._runtime.meter)
            with htslib.open_binary(path, chunks, self._runtime, lane.files[0].name, detail="all") as reads:
                yield as_lane(reads, self._sample, lane, self._options)
        else:
            if lane.kind == "agd":
                reads = read_agd(Dataset.open(path), self._runtime, slice(piece.start, piece.stop))
            else:
                reads = bam.read_range(path, piece.start, piece.stop, self._runtime)
            yield as_lane(reads, self._sample, lane, self._options)

    def _conclude(self, summary: Json) -> Json:
        if self._alleles:
            self._alleles.write(self._beside_output(alleles.SUFFIX))
        if self._depth:
            summary["targets"] = self._depth.summary()
        if self._job.sources:  # A roll-up aligns nothing, so the reads' quality is that of its sources.
            for path in (lane.files[0].path for lane in self._sample.lanes):
                self._quality.add_file(path.with_name(stem_of(path.name) + read_quality.SUFFIX))
        if self._quality.has_reads:
            self._quality.write(self._beside_output(read_quality.SUFFIX), self._sample.name)
            summary["read_quality"] = self._quality.figures()
        if self._options.agd:
            self._runtime.meter.start(file_info(self._target.path).size, "bytes", "agd")
            with open_reads([self._target.path], self._runtime) as reads:
                target = Target(self._target.path.with_suffix(".agd"), "agd", self._options.level)
                remove_tree(target.path)  # What an earlier attempt left.
                write_reads(target, reads, self._options, self._runtime)
        files = [file.name for lane in self._sample.lanes for file in lane.files]
        return {"output": summary | {"name": self._sample.name, "files": files}}
