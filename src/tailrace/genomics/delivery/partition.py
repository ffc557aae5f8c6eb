"""A job's inputs as samples, which every plan and shard works out in the same way."""

from __future__ import annotations

from tailrace.genomics.delivery.samples import (
    Lane,
    guess_names,
    is_doubtful,
    is_sequencers_sheet,
    is_sheet,
    read_files,
    samples_by_name,
)
from tailrace.genomics.options import GenomicsOptions
from tailrace.sdk import InputError, Job, UsageError
from tailrace.sdk.contract import Json, Results
from tailrace.sdk.storage import locate


def tasks_done(results: Results, stage: str) -> list[Json]:
    return [task for shard in results[stage] for task in shard["tasks"]]


class Partition:
    def __init__(self, job: Job[GenomicsOptions]) -> None:
        self._job = job
        files = read_files(job.inputs)
        if not files:
            raise InputError(
                job.inputs[0].path.parent, "no reads found: expected FASTQ, BAM, SAM, CRAM or AGD."
            )
        own_sheets = [
            file.path for file in job.inputs if is_sheet(file.name) and not is_sequencers_sheet(file)
        ]
        sheets = [locate(job.options.sample_sheet)] if job.options.sample_sheet else own_sheets
        if len(sheets) > 1:
            raise InputError(sheets[1], f"{sheets[0].name} is a sample sheet too. Keep one.")
        if sheets:
            from tailrace.genomics.delivery.sheet import read_sheet

            self.samples, left_out = read_sheet(sheets[0], files, job.options.encoding)
            self.warnings = [
                f"{file.name} is not in the sample sheet, so it was not read." for file in left_out
            ]
        else:
            self.samples = samples_by_name(files)
            lone = [
                lane.files[0].name for sample in self.samples for lane in sample.lanes if len(lane.files) == 1
            ]
            self.warnings = [
                f"{name} has no file of second mates beside it." for name in lone if guess_names(name)[2]
            ]
            for sample in filter(is_doubtful, self.samples):
                names = ", ".join(lane.files[0].name for lane in sample.lanes[:10])
                self.warnings.append(f"{names} are taken for one sample. If not, list them in samples.csv.")

    def check(self) -> None:
        """Refuse now what a shard would refuse after others have worked for long."""
        fastq = [lane for sample in self.samples for lane in sample.lanes if lane.kind == "fastq"]
        if fastq and not self._job.options.reference:
            advice = (
                "Put `reference: genome.fa` in the partition's options.yaml, or in the workspace's settings."
            )
            raise UsageError(f"{fastq[0].files[0].path}: aligning it needs a reference genome. {advice}")

    def size(self, lane: Lane) -> int:
        if lane.kind != "agd":
            return sum(file.size for file in lane.files)
        from tailrace.genomics.agd.metadata import Dataset

        sizes = {str(file.path): file.size for file in self._job.inputs}
        return sum(sizes.get(str(file), 0) for file in Dataset.open(lane.files[0].path).files())
