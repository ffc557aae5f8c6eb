"""Group files into samples and lanes where there is no sample sheet, and say what would be a guess."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tailrace.genomics.delivery.file_names import (
    LaneName,
    barcode_folder,
    holds_lone_mates,
    holds_no_samples_reads,
    is_barcode,
    likely_mate_name,
    nanopore_name,
    read_lane_name,
    without_steps,
)
from tailrace.genomics.delivery.namesakes import Guess, settle_samples
from tailrace.genomics.delivery.pairing import Pairing, Unit, folder_of, same_reads
from tailrace.genomics.delivery.read_names import Head, flowcell_lane, platform_of
from tailrace.genomics.delivery.samples import Lane, Sample, gather_samples, name_fault
from tailrace.genomics.delivery.traits import Traits
from tailrace.genomics.readers.names import kind_of, stem_of
from tailrace.sdk import InputError
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import one_line, shown
from tailrace.sdk.storage.locations import FileInfo

# The archives put the reads without a mate in SRR1.fastq, beside SRR1_1.fastq and SRR1_2.fastq.
_ARCHIVE_RUN = re.compile(r"[DES]RR\d+")
_NUMBERED = re.compile(r"(.+)[._-](\d+)")


@dataclass(frozen=True)
class Grouping:
    samples: list[Sample]
    guesses: Sequence[str] = ()  #: What only a sample sheet can settle. A run with any is refused.
    warnings: Sequence[str] = ()
    doubts: Sequence[Doubt] = ()
    first_mates: Sequence[FileInfo] = ()  #: Files that are named so, and have no second beside them.


def names_for(file_name: str) -> tuple[str, str]:
    """The sample and the lane that one file's name suggests."""
    mate = likely_mate_name(file_name) if kind_of(file_name) == "fastq" else None
    lane, rest = (mate.lane, mate.rest) if mate else (stem_of(file_name), "")
    return read_lane_name(lane, rest, "").sample, _lane_id(lane, rest)


def _lane_id(lane: str, rest: str) -> str:
    return lane + ("" if rest == "_001" else rest)


def group_by_names(
    files: Sequence[FileInfo], heads: Mapping[str, Head], traits: Mapping[str, Traits]
) -> Grouping:
    """`heads` has the FASTQ files, and `traits` all others."""
    strays = [file for file in files if holds_no_samples_reads(file.name)]
    if len(strays) == len(files) > 1:
        cause = "its reads failed or have no sample's barcode, and so do all others here."
        raise InputError(files[0].path, f"{cause} To use them anyway, list the files in samples.csv.")
    if len(files) == 1:
        strays = []
    pairing = Pairing(heads)
    kept = [file for file in files if not (strays and holds_no_samples_reads(file.name))]
    nanopore = list(_nanopore_lanes(kept, heads, traits, pairing.doubts))
    taken = {file.name for guess in nanopore for file in guess.lane.files}
    kept = [file for file in kept if file.name not in taken]
    pairing.add([file for file in kept if file.name in heads])
    units = [*pairing.units, *(Unit([file], stem_of(file.name)) for file in kept if file.name not in heads)]
    places = {file.name: place for place, file in enumerate(files)}
    guesses = sorted([*nanopore, *_guesses(units, heads, traits)], key=lambda g: places[g.lane.files[0].name])
    guesses = settle_samples(guesses, pairing.doubts)
    for guess in guesses:
        if fault := name_fault(guess.sample):
            advice = "Rename the file, or use a sample sheet."
            raise InputError(guess.lane.files[0].path, f"{shown(guess.sample)} {fault}. {advice}")
    samples = gather_samples((guess.sample, guess.lane) for guess in guesses)
    warnings = [
        *left_out(strays, "their reads failed or have no sample's barcode"),
        *left_out(pairing.indexes, "they hold a sample's index"),
    ]
    return Grouping(samples, pairing.doubts, warnings, first_mates=pairing.first_mates)


def left_out(files: Sequence[FileInfo], cause: str) -> list[str]:
    return [f"These files are left out, since {cause}: {listed(files)}."] if files else []


def listed(files: Sequence[FileInfo]) -> str:
    more = f" and {len(files) - 6:,} more" if files[6:] else ""
    return one_line(", ".join(file.name for file in files[:6])) + more


def group_datasets(files: Sequence[FileInfo]) -> Grouping:
    """For a roll-up, whose files are named FEED/PARTITION/SAMPLE.bam."""
    lanes = []
    for file in files:
        name, partition = stem_of(file.name), file.name.split("/")[-2]
        # The same barcode in another delivery is someone else.
        sample = f"{partition}_{name}" if is_barcode(name) else name
        lanes.append((sample, Lane([[file]], f"{sample}.{partition}", is_listed=sample != name)))
    return Grouping(gather_samples(lanes))


def _guesses(
    units: Sequence[Unit], heads: Mapping[str, Head], traits: Mapping[str, Traits]
) -> Iterator[Guess]:
    endings, paired = defaultdict(set), {without_steps(unit.lane) for unit in units if unit.files[1:]}
    for unit in units:
        endings[unit.lane].add(_telling(unit.rest))
    seen: dict[tuple[object, ...], FileInfo] = {}
    for unit in units:
        file, lane = unit.files[0], unit.lane or stem_of(unit.files[0].name)
        head = heads.get(file.name, Head())
        is_single = file.name in heads and len(unit.files) == 1
        is_archived = is_single and lane in paired and bool(_ARCHIVE_RUN.fullmatch(lane))
        is_extra = is_archived or (
            is_single and holds_lone_mates(file.name) and without_steps(lane) in paired
        )
        plain = without_steps(lane) if is_extra or without_steps(lane) in paired else lane
        own = traits.get(file.name, Traits())
        place = flowcell_lane(head.first_name) or own.unit
        name = read_lane_name(plain, unit.rest, place)
        if len(endings[unit.lane]) > 1:  # As in run_R1_ann and run_R1_bob.
            name = replace(name, sample=name.sample + _telling(unit.rest))
        # A file beside its trimmed or converted copy would count every read twice.
        key = (folder_of(file), without_steps(plain), without_steps(unit.rest).removeprefix("_001"))
        other = file if is_extra else seen.setdefault(key, file)
        if other is not file and (file.name in heads or stem_of(file.name) == stem_of(other.name)):
            raise same_reads(file, other)
        lane_id = _lane_id(lane, unit.rest) + ".single" * is_archived
        found = Lane([unit.files], lane_id, library=name.library, barcodes=unit.barcodes, traits=own)
        yield Guess(name, found, place, is_extra)


def _telling(rest: str) -> str:
    """What follows a mate's number, without a trimmer's words and Illumina's number for a part of a lane."""
    return re.sub(r"^_\d{3}(?!\d)", "", without_steps(rest))


def _nanopore_lanes(
    files: Sequence[FileInfo], heads: Mapping[str, Head], traits: Mapping[str, Traits], doubts: list[str]
) -> Iterator[Guess]:
    """A basecaller writes a sample as many numbered files, or as a barcode's folder. They are one lane."""
    runs, numbered = defaultdict(list), defaultdict(list)
    for file in files:
        first_name = heads[file.name].first_name if file.name in heads else traits[file.name].first_name
        is_nanopore = platform_of(first_name) == "ONT"
        may_be_nanopore = is_nanopore or not (flowcell_lane(first_name) or likely_mate_name(file.name))
        if name := nanopore_name(file.name) or (may_be_nanopore and barcode_folder(file.name)):
            runs[name].append(file)
        elif is_nanopore and file.name in heads and (match := _NUMBERED.fullmatch(stem_of(file.name))):
            numbered[folder_of(file), match[1]].append(file)
    for (run, barcode), chunks in runs.items():
        # Labs reuse barcodes, so barcode03 on another flowcell may well be another person.
        is_shared = is_barcode(barcode) and sum(other == barcode for _, other in runs) > 1
        sample = f"{run}_{barcode}".lstrip("_") if is_shared else barcode or run
        if is_shared:
            doubts.append(f"{barcode} is in several runs, where it may be one sample or several.")
        # A lane has one header, so files whose headers differ are lanes of their own.
        lanes = defaultdict(list)
        for file in chunks:
            own = traits.get(file.name, Traits())
            lanes[kind_of(file.name), own.reference_id, *own.read_groups].append(file)
        for parts in lanes.values():
            guess = _chunked(sample, ".".join(filter(None, [run, barcode])), parts)
            yield replace(guess, lane=replace(guess.lane, traits=traits.get(parts[0].name, Traits())))
    for (folder, stem), chunks in numbered.items():
        # Basecallers count from 0. People, who number their samples, count from 1.
        barcodes = {heads[file.name].note("barcode") for file in chunks}
        if min(map(_chunk_number, chunks)) == 0 and len(barcodes) == 1:
            yield _chunked(stem, stem, chunks)
            continue
        if chunks[1:]:
            pattern = posixpath.join(folder, f"{stem}*")
            doubts.append(f"The {len(chunks):,} files {pattern} may be one sample or as many.")
        yield from (_chunked(stem_of(file.name), stem_of(file.name), [file]) for file in chunks)


def _chunk_number(file: FileInfo) -> int:
    return int([0, *re.findall(r"\d+", stem_of(file.name))][-1])


def _chunked(sample: str, lane: str, files: Sequence[FileInfo]) -> Guess:
    seen: dict[tuple[str, str], FileInfo] = {}
    for file in files:
        if (other := seen.setdefault((folder_of(file), stem_of(file.name)), file)) is not file:
            raise same_reads(file, other)
    parts = [[file] for file in sorted(files, key=lambda file: (folder_of(file), _chunk_number(file)))]
    return Guess(LaneName(sample), Lane(parts, lane))
