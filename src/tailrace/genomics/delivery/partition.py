"""A job's inputs as samples. Every plan and shard works this out, and gets the same answer."""

from __future__ import annotations

from functools import lru_cache

from tailrace.genomics.agd.metadata import Dataset
from tailrace.genomics.aligner.programs import program_for
from tailrace.genomics.delivery.grouping import Grouping, group_by_names
from tailrace.genomics.delivery.read_names import Head, flowcell_lane
from tailrace.genomics.delivery.samples import Lane, is_sequencers_sheet, is_sheet, read_files
from tailrace.genomics.delivery.sheet import read_sheet, sheet_text
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.names import kind_of
from tailrace.sdk import InputError, Job, Table, UsageError
from tailrace.sdk.contract import Json, Results
from tailrace.sdk.storage.locations import FileInfo, Location, locate
from tailrace.sdk.threads import map_ordered

_READING_THREADS = 8
_DOUBTS_LISTED = 20
_SHEET_ROWS_SHOWN = 400


def tasks_done(results: Results, stage: str) -> list[Json]:
    return [task for shard in results[stage] for task in shard["tasks"]]


@lru_cache(maxsize=1)
def read_heads(files: tuple[FileInfo, ...], encoding: str | None) -> dict[str, Head]:
    """The first reads of each FASTQ file, by its name."""
    fastq = [file for file in files if kind_of(file.name) == "fastq"]
    heads = map_ordered(lambda file: Head.read(file, encoding), fastq, _READING_THREADS)
    return {file.name: head for file, head in zip(fastq, heads, strict=True)}


class Partition:
    def __init__(self, job: Job[GenomicsOptions]) -> None:
        self._job = job
        files = read_files(job.inputs)
        if not files:
            raise InputError(
                job.inputs[0].path.parent, "no reads found: expected FASTQ, BAM, SAM, CRAM or AGD."
            )
        sheet, encoding = self._sheet(), job.options.encoding
        self._heads = read_heads(tuple(files), encoding)
        grouping = (
            read_sheet(sheet, files, self._heads, encoding) if sheet else group_by_names(files, self._heads)
        )
        self.samples = grouping.samples
        self.warnings = [*_doubts(grouping), *grouping.warnings]

    def _sheet(self) -> Location | None:
        if self._job.options.sample_sheet:
            return locate(self._job.options.sample_sheet)
        sheets = [
            file.path for file in self._job.inputs if is_sheet(file.name) and not is_sequencers_sheet(file)
        ]
        if len(sheets) > 1:
            raise InputError(sheets[1], f"{sheets[0].name} is a sample sheet too. Keep one.")
        return sheets[0] if sheets else None

    def check(self) -> None:
        """Refuse now what a shard would refuse after others have worked for long."""
        fastq = [lane for sample in self.samples for lane in sample.lanes if lane.kind == "fastq"]
        if fastq and not self._job.options.reference:
            advice = (
                "Put `reference: genome.fa` in the partition's options.yaml, or in the workspace's settings."
            )
            raise UsageError(f"{fastq[0].files[0].path}: aligning it needs a reference genome. {advice}")
        if fastq:
            program_for(self._job.options)

    def size(self, lane: Lane) -> int:
        if lane.kind != "agd":
            return sum(file.size for file in lane.files)
        sizes = {str(file.path): file.size for file in self._job.inputs}
        return sum(sizes.get(str(file), 0) for file in Dataset.open(lane.files[0].path).files())

    def describe(self, lane: Lane) -> list[str]:
        """A lane's read group, what its reads are, and its files, for the preview."""
        first, *mate = lane.parts[0]
        files = first.name + (f" and {len(lane.parts) - 1:,} more" if lane.parts[1:] else "")
        if (head := self._heads.get(first.name)) is None:
            return ["its own", lane.library, lane.kind.upper(), files, ""]
        group = lane.read_group or flowcell_lane(head.first_name) or lane.name
        reads = "pairs" if mate else "interleaved pairs" if head.is_interleaved else "single reads"
        return [group, lane.library, reads, files, mate[0].name if mate else ""]


def _doubts(grouping: Grouping) -> list[str]:
    """The last one ends with the sample sheet that would settle them all."""
    doubts = grouping.doubts[:_DOUBTS_LISTED]
    if doubts:
        rows = sheet_text(grouping.samples).split("\n")
        more = [f"... and {len(rows) - _SHEET_ROWS_SHOWN:,} more rows"] if rows[_SHEET_ROWS_SHOWN:] else []
        advice = " To settle this, correct the following and save it as samples.csv beside the reads:"
        doubts[-1] = "\n".join([doubts[-1] + advice, *rows[:_SHEET_ROWS_SHOWN], *more])
    return doubts


def preview(job: Job[GenomicsOptions]) -> list[Table]:
    """The samples, lanes and mates that a run would take. Only the first reads of each file are read."""
    partition, notes = Partition(job), []
    try:
        partition.check()
    except UsageError as error:
        notes.append(f"A run would stop: {error}")
    rows = [[sample.name, *partition.describe(lane)] for sample in partition.samples for lane in sample.lanes]
    notes += [f"warning: {warning}" for warning in partition.warnings]
    return [
        Table(
            "Samples", ["Sample", "Read group", "Library", "Reads", "File", "Mates"], rows, "\n".join(notes)
        )
    ]
