"""A job's inputs as samples. Every plan and shard works this out, and gets the same answer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from tailrace.genomics.agd.metadata import Dataset
from tailrace.genomics.aligner.programs import needs_trimming, program_for, trimmer_path, with_platform
from tailrace.genomics.delivery import conflicts
from tailrace.genomics.delivery.grouping import Grouping, group_by_names, group_datasets, listed
from tailrace.genomics.delivery.read_names import Head
from tailrace.genomics.delivery.samples import (
    Lane,
    Sample,
    is_bed,
    is_sequencers_sheet,
    is_sheet,
    led_by,
    read_files,
)
from tailrace.genomics.delivery.sheet import read_sheet
from tailrace.genomics.delivery.traits import Traits
from tailrace.genomics.measures.goodput import Goodput
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.bed import read_bed
from tailrace.genomics.readers.fasta import fasta_contigs
from tailrace.genomics.readers.names import kind_of
from tailrace.genomics.records.header import value_of
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError, Job, UsageError
from tailrace.sdk.contract import Json, Results
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import shown
from tailrace.sdk.lazy import lazy
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import FileInfo, Location, locate
from tailrace.sdk.storage.stored import Checked
from tailrace.sdk.threads import map_ordered

#: The dataset's copy of the BED file, which a roll-up takes.
TARGETS_FILE = "targets.bed"

_READING_THREADS = 8
_EVIDENCE_FILE = "evidence.json"
_SET_REFERENCE = "Put `reference: genome.fa` in the partition's options.yaml, or in the workspace's settings."

_read_traits = lazy("tailrace.genomics.delivery.first_reads:read_traits")


class _Evidence(Checked):
    """What the first plan read, by file name. With it, a shard need not open other shards' files."""

    heads: dict[str, Head]
    traits: dict[str, Traits]


def tasks_done(results: Results, stage: str) -> list[Json]:
    return [task for shard in results[stage] for task in shard["tasks"]]


class Partition:
    """With `is_fresh`, the files are read, whatever `remember` has stored. `check` needs that."""

    def __init__(self, job: Job[GenomicsOptions], *, is_fresh: bool = False) -> None:
        self._job, self._options = job, job.options
        files = read_files(job.inputs)
        if not files:
            cause = "no reads found: expected FASTQ, BAM, SAM, CRAM or AGD."
            raise InputError(job.inputs[0].path.parent, cause)
        stored = None if is_fresh else _Evidence.read_intact(job.work / _EVIDENCE_FILE)
        self._heads, self._traits = (stored.heads, stored.traits) if stored else ({}, {})
        fastq = [file for file in files if kind_of(file.name) == "fastq" and file.name not in self._heads]
        heads = map_ordered(lambda file: Head.read(file, job.options.encoding), fastq, _READING_THREADS)
        self._heads |= {file.name: head for file, head in zip(fastq, heads, strict=True)}
        self._look_at([[file] for file in files if file.name not in self._heads])
        self._grouping = self._group(files)
        self._look_at([lane.parts[0] for sample in self._grouping.samples for lane in sample.lanes])
        self.samples = _with_distinct_ids(
            [Sample(s.name, list(map(self._with_traits, s.lanes))) for s in self._grouping.samples]
        )

    def _look_at(self, parts: Sequence[Sequence[FileInfo]]) -> None:
        runtime = replace(Runtime.of(self._job, Goodput()), threads=1, meter=Meter(), confined=True)
        new = [part for part in parts if part[0].name not in self._traits]
        found = map_ordered(lambda part: _read_traits([f.path for f in part], runtime), new, _READING_THREADS)
        self._traits |= {part[0].name: traits for part, traits in zip(new, found, strict=True)}

    def _group(self, files: Sequence[FileInfo]) -> Grouping:
        if self._job.sources:
            return group_datasets(files)
        if sheet := self._sheet():
            return read_sheet(sheet, files, self._heads, self._options.encoding)
        others = {file.name: self._traits[file.name] for file in files if file.name not in self._heads}
        return group_by_names(files, self._heads, others)

    def _with_traits(self, lane: Lane) -> Lane:
        traits = self._traits[lane.files[0].name]
        return replace(lane, traits=with_platform(traits, lane.platform, self._options))

    def _sheet(self) -> Location | None:
        if self._options.sample_sheet:
            return locate(self._options.sample_sheet)
        sheets = [
            file.path for file in self._job.inputs if is_sheet(file.name) and not is_sequencers_sheet(file)
        ]
        if len(sheets) > 1:
            raise InputError(sheets[1], f"{sheets[0].name} is a sample sheet too. Keep one.")
        return sheets[0] if sheets else None

    def remember(self) -> None:
        traits = {name: replace(own, contigs=()) for name, own in self._traits.items()}
        evidence = _Evidence.model_construct(heads=self._heads, traits=traits)
        evidence.write(self._job.work / _EVIDENCE_FILE, durable=False)

    @property
    def lanes(self) -> list[Lane]:
        return [lane for sample in self.samples for lane in sample.lanes]

    def is_aligned_here(self, lane: Lane) -> bool:
        is_raw = lane.kind == "fastq" or (lane.traits.first_name and not lane.traits.reference_id)
        return bool(is_raw and self._options.reference)

    def is_interleaved(self, lane: Lane) -> bool:
        return self._heads.get(lane.files[0].name, Head()).is_interleaved

    @cached_property
    def _beds(self) -> list[FileInfo]:
        return [file for file in self._job.inputs if is_bed(file.name)]

    @cached_property
    def targets(self) -> Location | None:
        """The BED file: the option's, the delivery's only one, or that of a roll-up's latest source."""
        if self._options.targets:
            return locate(self._options.targets)
        copies = (source.folder / TARGETS_FILE for source in reversed(self._job.sources))
        return self._beds[0].path if len(self._beds) == 1 else next((c for c in copies if c.exists()), None)

    @cached_property
    def regions(self) -> dict[str, list[tuple[int, int]]] | None:
        return read_bed(self.targets, self._options.encoding) if self.targets else None

    def check(self) -> None:
        """Refuse now what would give a wrong result, or what a shard would refuse after long work."""
        conflicts.refuse_repeats(self.samples, self._heads, self._traits)
        first = self._job.inputs[0]
        conflicts.refuse_guesses(self._grouping, str(first.path).removesuffix(first.name) or ".")
        conflicts.refuse_missing_mates(self.samples, self._grouping.first_mates)
        conflicts.refuse_mixed_files(self.samples)
        for lane in self.lanes:
            path = lane.files[0].path
            if lane.kind == "fastq" and not self._options.reference:
                raise UsageError(f"{path}: aligning it needs a reference genome. {_SET_REFERENCE}")
            if self.is_aligned_here(lane):
                program_for(self._options, lane.traits.preset, path)
                if needs_trimming(self._options, lane.traits):
                    trimmer_path(path)
        headers = {
            lane.traits.reference_id: dict(lane.traits.contigs) for lane in self.lanes if lane.traits.contigs
        }
        is_needed = self._options.reference and (headers or self.regions)
        reference = fasta_contigs(locate(str(self._options.reference))) if is_needed else None
        conflicts.refuse_other_references(self.samples, reference)
        for contigs in filter(None, [reference, *headers.values()]):
            self._check_targets(contigs)

    def _check_targets(self, contigs: Mapping[str, int]) -> None:
        """A panel may list a few contigs that the reference lacks, but no region lies past a contig's end."""
        regions, advice = self.regions or {}, "Set targets to a BED file for this reference."
        if regions and not any(name in contigs for name in regions):
            own, other = shown(next(iter(regions))), shown(next(iter(contigs)))
            cause = f"none of its contigs, such as {own}, is among those of the reads, such as {other}."
            raise InputError(self.targets, f"{cause} {advice}")
        for name in (name for name in regions if name in contigs):
            if (start := max(regions[name])[0]) > contigs[name]:
                cause = f"a region starts at {start:,}, but contig {shown(name)} has {contigs[name]:,} bases."
                raise InputError(self.targets, f"{cause} {advice}")

    @property
    def warnings(self) -> list[str]:
        warnings = list(self._grouping.warnings)
        if lone := self._grouping.first_mates:
            warnings.append(
                f"These files are read as single reads, since no lane has second mates: {listed(lone)}."
            )
        if self._beds[1:] and not self._options.targets:
            warnings.append(
                f"No depth on target is given. Name one of these with targets: {listed(self._beds)}."
            )
        return warnings

    @property
    def doubts(self) -> Iterator[Doubt]:
        yield from self._grouping.doubts
        raw = [
            lane.files[0] for lane in self.lanes if lane.traits.first_name and not lane.traits.reference_id
        ]
        if raw and not self._options.reference:
            cause = f"No reference is set, so these files' reads stay unaligned: {listed(raw)}."
            yield Doubt("unaligned-reads", f"{cause} {_SET_REFERENCE}")

    def size(self, lane: Lane) -> int:
        if lane.kind != "agd":
            return sum(file.size for file in lane.files)
        sizes = {str(file.path): file.size for file in self._job.inputs}
        return sum(sizes.get(str(file), 0) for file in Dataset.open(lane.files[0].path).files())


def _with_distinct_ids(samples: Sequence[Sample]) -> list[Sample]:
    """Files that were aligned one by one may all have the read group `1`. Such ids are replaced."""

    def places(lane: Lane) -> dict[str, str]:
        """Each of its ids, with what tells its lane from others."""
        lines = lane.traits.read_groups
        unit = lane.traits.unit if len(lines) == 1 else ""
        return {value_of(line, "ID") or "": value_of(line, "PU") or unit or lane.name for line in lines}

    owners: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for sample in samples:
        for old, place in (entry for lane in sample.lanes for entry in places(lane).items()):
            owners[old][sample.name][place] = None

    def new_ids(sample: str, lane: Lane) -> Iterator[tuple[str, str]]:
        for old, place in places(lane).items():
            new, own = led_by(sample, old) if len(owners[old]) > 1 else old, list(owners[old][sample])
            new += f".{own.index(place) + 1}" * (len(own) > 1)
            if old and new != old:
                yield old, new

    return [
        Sample(s.name, [replace(lane, new_ids=dict(new_ids(s.name, lane))) for lane in s.lanes])
        for s in samples
    ]
