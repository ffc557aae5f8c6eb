"""Group files into samples and lanes where there is no sample sheet, and say where that is a guess."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tailrace.genomics.delivery.file_names import (
    LaneName,
    holds_lone_mates,
    likely_mate_name,
    nanopore_name,
    read_lane_name,
    without_steps,
)
from tailrace.genomics.delivery.pairing import Pairing, Unit, folder_of, same_reads
from tailrace.genomics.delivery.read_names import Head, flowcell_lane, platform_of
from tailrace.genomics.delivery.samples import Lane, Sample, gather_samples, name_fault
from tailrace.genomics.readers.names import kind_of, stem_of
from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import FileInfo

# The archives put the reads without a mate in SRR1.fastq, beside SRR1_1.fastq and SRR1_2.fastq.
_ARCHIVE_RUN = re.compile(r"[DES]RR\d+")
_NUMBERED = re.compile(r"(.+)[._-](\d+)")


@dataclass(frozen=True)
class Grouping:
    samples: list[Sample]
    doubts: list[str]  #: What a sample sheet would settle.
    warnings: list[str]


@dataclass(frozen=True)
class _Guess:
    name: LaneName
    lane: Lane
    is_extra: bool = False  #: Whether it holds the reads that lost their mates in another lane.


def names_for(file_name: str) -> tuple[str, str]:
    """The sample and the lane that one file's name suggests."""
    mate = likely_mate_name(file_name) if kind_of(file_name) == "fastq" else None
    lane, rest = (mate.lane, mate.rest) if mate else (stem_of(file_name), "")
    return read_lane_name(lane, rest, "").sample, _lane_id(lane, rest)


def _lane_id(lane: str, rest: str) -> str:
    return lane + ("" if rest == "_001" else rest)


def group_by_names(files: Sequence[FileInfo], heads: Mapping[str, Head]) -> Grouping:
    pairing = Pairing(heads)
    nanopore = list(_nanopore_lanes([file for file in files if file.name in heads], heads, pairing.doubts))
    taken = {file.name for guess in nanopore for file in guess.lane.files}
    pairing.add([file for file in files if file.name in heads and file.name not in taken])
    units = [*pairing.units, *(Unit([file], stem_of(file.name)) for file in files if file.name not in heads)]
    places = {file.name: place for place, file in enumerate(files)}
    guesses = sorted([*nanopore, *_guesses(units, heads)], key=lambda guess: places[guess.lane.files[0].name])
    by_sample = defaultdict(list)
    for guess in guesses:
        if fault := name_fault(guess.name.sample):
            advice = "Rename the file, or use a sample sheet."
            raise InputError(guess.lane.files[0].path, f"{shown(guess.name.sample)} {fault}. {advice}")
        by_sample[guess.name.sample].append(guess)
    samples = gather_samples((guess.name.sample, guess.lane) for guess in guesses)
    doubts = [*pairing.doubts, *filter(None, (_doubt_about(group, heads) for group in by_sample.values()))]
    return Grouping(samples, doubts, pairing.warnings)


def _guesses(units: Sequence[Unit], heads: Mapping[str, Head]) -> Iterator[_Guess]:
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
        name = read_lane_name(plain, unit.rest, flowcell_lane(head.first_name))
        if len(endings[unit.lane]) > 1:  # As in run_R1_ann and run_R1_bob.
            name = replace(name, sample=name.sample + _telling(unit.rest))
        # A file beside its trimmed or converted copy would count every read twice.
        key = (folder_of(file), without_steps(plain), without_steps(unit.rest).removeprefix("_001"))
        other = file if is_extra else seen.setdefault(key, file)
        if other is not file and (file.name in heads or stem_of(file.name) == stem_of(other.name)):
            raise same_reads(file, other)
        lane_id = _lane_id(lane, unit.rest) + ".single" * is_archived
        yield _Guess(name, Lane([unit.files], lane_id, library=name.library), is_extra)


def _telling(rest: str) -> str:
    """What follows a mate's number, without a trimmer's words and Illumina's number for a part of a lane."""
    return re.sub(r"^_\d{3}(?!\d)", "", without_steps(rest))


def _doubt_about(guesses: Sequence[_Guess], heads: Mapping[str, Head]) -> str | None:
    """Files that their names joined may be different samples, as `a/x.bam` and `b/x.bam` may."""
    main = [guess for guess in guesses if not guess.is_extra]
    files = [guess.lane.files[0] for guess in main]
    origins = {(folder_of(file), guess.name.sample_number) for guess, file in zip(main, files, strict=True)}
    if len(main) < 2 or (len(origins) == 1 and all(guess.name.is_sure for guess in main)):
        return None
    doubt = f"{', '.join(file.name for file in files[:10])} are taken for one sample, {main[0].name.sample}."
    starts = [heads[file.name] for file in files if file.name in heads]
    names = [name for head in starts if head.has_telling_names for name in set(head.key)]
    return doubt + " Some hold the same reads, which count twice." * (len(set(names)) < len(names))


def _nanopore_lanes(
    files: Sequence[FileInfo], heads: Mapping[str, Head], doubts: list[str]
) -> Iterator[_Guess]:
    """A basecaller writes a sample as many numbered files, which are one lane."""
    runs, numbered = defaultdict(list), defaultdict(list)
    for file in files:
        match = _NUMBERED.fullmatch(stem_of(file.name))
        if name := nanopore_name(file.name):
            runs[name].append(file)
        elif match and platform_of(heads[file.name].first_name) == "ONT":
            numbered[folder_of(file), match[1]].append(file)
    for (flowcell, barcode), chunks in runs.items():
        # Labs reuse barcodes, so barcode03 on another flowcell may well be another person.
        is_shared = sum(other == barcode for _, other in runs) > 1
        sample = f"{flowcell}_{barcode}" if barcode and is_shared else barcode or flowcell
        if barcode and is_shared:
            doubts.append(f"{barcode} is on several flowcells, and {sample} is kept as a sample of its own.")
        yield _chunked(sample, ".".join(filter(None, [flowcell, barcode])), chunks)
    for (folder, stem), chunks in numbered.items():
        # Basecallers count from 0. People, who number their samples, count from 1.
        barcodes = {heads[file.name].note("barcode") for file in chunks}
        if min(map(_chunk_number, chunks)) == 0 and len(barcodes) == 1:
            yield _chunked(stem, stem, chunks)
            continue
        if chunks[1:]:
            pattern = posixpath.join(folder, f"{stem}*")
            doubts.append(f"The {len(chunks):,} files {pattern} are taken for as many samples.")
        yield from (_chunked(stem_of(file.name), stem_of(file.name), [file]) for file in chunks)


def _chunk_number(file: FileInfo) -> int:
    return int(re.findall(r"\d+", stem_of(file.name))[-1])


def _chunked(sample: str, lane: str, files: Sequence[FileInfo]) -> _Guess:
    seen: dict[tuple[str, str], FileInfo] = {}
    for file in files:
        if (other := seen.setdefault((folder_of(file), stem_of(file.name)), file)) is not file:
            raise same_reads(file, other)
    parts = [[file] for file in sorted(files, key=lambda file: (folder_of(file), _chunk_number(file)))]
    return _Guess(LaneName(sample), Lane(parts, lane, platform="ONT"))
