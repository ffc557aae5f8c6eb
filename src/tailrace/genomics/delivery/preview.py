"""What `--dry-run` shows: how the files are grouped, and what their first reads decide."""

from __future__ import annotations

from tailrace.genomics.aligner.programs import aligner_name, needs_trimming
from tailrace.genomics.delivery.partition import Partition
from tailrace.genomics.delivery.samples import Lane
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.records.header import value_of
from tailrace.sdk import InputError, Job, Table, UsageError


def preview(job: Job[GenomicsOptions]) -> list[Table]:
    partition, notes = Partition(job, is_fresh=True), []
    try:
        partition.check()
    except (InputError, UsageError) as error:
        notes.append(f"A run would stop: {error}")
    notes += [f"A run would be held: {doubt}" for doubt in partition.doubts]
    notes += [f"warning: {warning}" for warning in partition.warnings]
    notes += [f"Targets: {partition.targets}"] if partition.targets else []
    lanes = [(sample.name, lane) for sample in partition.samples for lane in sample.lanes]
    return [
        Table(
            "Samples",
            ["Sample", "Read group", "Library", "Reads", "File", "Mates"],
            [[name, *_files(name, lane, partition.is_interleaved(lane))] for name, lane in lanes],
        ),
        Table(
            "What the first reads show",
            ["File", "Platform", "Qualities", "Trimming", "Aligner", "Duplicates"],
            [[lane.files[0].name, *_decisions(lane, job.options)] for _, lane in lanes],
            "\n".join(notes),
        ),
    ]


def _files(sample: str, lane: Lane, is_interleaved: bool) -> list[str]:
    first, *mate = lane.parts[0]
    files = first.name + (f" and {len(lane.parts) - 1:,} more" if lane.parts[1:] else "")
    if lane.kind != "fastq":
        ids = [value_of(line, "ID") or "" for line in lane.traits.read_groups]
        groups = ", ".join(lane.new_ids.get(old, old) for old in ids[:3]) + ", ..." * bool(ids[3:])
        return [groups, lane.library, lane.kind.upper(), files, ""]
    reads = "pairs" if mate else "interleaved pairs" if is_interleaved else "single reads"
    return [lane.group_id(sample, lane.traits.unit), lane.library, reads, files, mate[0].name if mate else ""]


def _decisions(lane: Lane, options: GenomicsOptions) -> list[str]:
    traits, offset = lane.traits, options.quality_offset
    qualities = "Phred+64" if offset == "64" or (offset == "auto" and traits.is_phred64) else "Phred+33"
    found = {"adapters": traits.has_adapters, "poly-G": traits.has_poly_g}
    trimming = " and ".join(name for name, is_found in found.items() if is_found or options.trim == "yes")
    aligner = aligner_name(options, traits.preset)
    if aligner == "minimap2":
        aligner += f" -x {traits.preset or 'sr'}"
    if not needs_trimming(options, traits) or traits.reference_id:
        trimming = "none"
    return [
        lane.platform or traits.platform,
        qualities if lane.kind == "fastq" else "",
        trimming,
        "aligned already" if traits.reference_id else aligner,
        _duplicates(lane, options),
    ]


def _duplicates(lane: Lane, options: GenomicsOptions) -> str:
    if not options.marks:
        return "not marked"
    if lane.traits.preset:
        return "none: long reads"
    barcodes = options.barcode_tag or (lane.barcodes.name if lane.barcodes else lane.traits.barcodes)
    return "by position" if barcodes in ("", "none") else f"by position and barcode ({barcodes})"
