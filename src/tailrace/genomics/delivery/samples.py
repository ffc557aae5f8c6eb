"""Which files belong to which sample: from a sample sheet, or from the usual file names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tailrace.genomics.readers.names import kind_of, stem_of
from tailrace.sdk import InputError
from tailrace.sdk.contract import printable, shown
from tailrace.sdk.storage import FileInfo, read_range

_SHEET = re.compile(r"samples?[ _-]?(sheet)?\.(csv|tsv|txt)", re.IGNORECASE)
_AGD_CHUNK = re.compile(r"\.(base|qual|metadata|results|secondary\d+|tags|original)$")
# As in NAME_S1_L001_R1_001, NAME_R1, NAME.1 and NAME_R1_trimmed.
_MATES = [
    re.compile(r"(?P<lane>.+)[._-]R(?:ead)?(?P<mate>[12])(?P<rest>[._-].*)?", re.IGNORECASE),
    re.compile(r"(?P<lane>.+)[._](?P<mate>[12])(?P<rest>)"),
]
_LANE = re.compile(r"(?:_S\d+)?[._-](?:L|lane)\d{1,3}$", re.IGNORECASE)
# Illumina's number, in NAME_S1_R1_001. In other names, S1 and S2 may well be two samples.
_SAMPLE_NUMBER = re.compile(r"_S\d+$")
_SURE_LANE = re.compile(r"[._-](L00\d|lane\d+)([._-]|$)", re.IGNORECASE)
_INDEX_READS = re.compile(r".+_I[12](_\d{3})?")
# The archives put the reads without a mate in SRR1.fastq, beside SRR1_1.fastq and SRR1_2.fastq.
_ARCHIVE_RUN = re.compile(r"[DES]RR\d+")
_MAX_NAME_BYTES = 200


@dataclass(frozen=True)
class Lane:
    """One file of reads, or two of mates. The other fields make the read group, if they are aligned here."""

    files: Sequence[FileInfo]
    read_group: str
    library: str = ""
    platform: str = ""
    is_listed: bool = False  #: Whether a sample sheet gave these, and not the file's name.

    @property
    def kind(self) -> str:
        return kind_of(self.files[0].name) or "bam"


@dataclass(frozen=True)
class Sample:
    name: str
    lanes: Sequence[Lane]


def is_input(name: str) -> bool:
    if kind_of(name) == "fastq":
        return not _INDEX_READS.fullmatch(stem_of(name))
    return bool(kind_of(name) or _AGD_CHUNK.search(name) or is_sheet(name))


def is_sheet(name: str) -> bool:
    return bool(_SHEET.fullmatch(name))


def is_sequencers_sheet(file: FileInfo) -> bool:
    """Illumina's SampleSheet.csv sets up a run, and names no files."""
    return bool(
        re.match(rb"\W*\[(Header|Data|Reads|Settings)]", read_range(file.path, 0, min(file.size, 64)))
    )


def read_files(inputs: Sequence[FileInfo]) -> list[FileInfo]:
    """The files that start a lane. JSON counts only with AGD chunks near it, since reports are JSON too."""
    folders = {file.name.rpartition("/")[0] + "/" for file in inputs if _AGD_CHUNK.search(file.name)}

    def is_lane(file: FileInfo) -> bool:
        if len(inputs) == 1 or kind_of(file.name) != "agd":
            return len(inputs) == 1 or bool(kind_of(file.name))
        folder = file.name[: file.name.rfind("/") + 1]
        return any(other.startswith(folder) for other in folders) and b'"records"' in _head(file)

    return list(filter(is_lane, inputs))


def _head(file: FileInfo) -> bytes:
    return read_range(file.path, 0, min(file.size, 64 << 20))


def name_fault(name: str) -> str | None:
    """Why a text cannot name a sample, and so files and read groups."""
    if not name or not name.isprintable() or name.startswith(".") or re.search(r"[/\\]", name):
        return "cannot be a name: it must be printable, with no slash and no leading dot"
    return f"is longer than {_MAX_NAME_BYTES} bytes" if len(name.encode()) > _MAX_NAME_BYTES else None


def guess_names(file_name: str) -> tuple[str, str, str]:
    """A file's sample, its lane, and which mate it holds, if it says."""
    stem = stem_of(file_name)
    matches = (pattern.fullmatch(stem) for pattern in _MATES if kind_of(file_name) == "fastq")
    match = next(filter(None, matches), None)
    lane, mate, rest = (match["lane"], match["mate"], match["rest"] or "") if match else (stem, "", "")
    sample = _LANE.sub("", lane)
    if sample == lane and rest.startswith("_001"):
        sample = _SAMPLE_NUMBER.sub("", lane)
    return sample or lane, lane + ("" if rest == "_001" else rest), mate


def is_doubtful(sample: Sample) -> bool:
    """Whether files that their names joined may be different samples, as `a/x.bam` and `b/x.bam` may."""
    names = [lane.files[0].name for lane in sample.lanes]
    is_plain = len({name.rpartition("/")[0] for name in names}) == 1 and all(map(_SURE_LANE.search, names))
    return len(names) > 1 and not is_plain and not _ARCHIVE_RUN.fullmatch(sample.name)


def samples_by_name(files: Sequence[FileInfo]) -> list[Sample]:
    lanes: dict[tuple[str, str, str], dict[str, FileInfo]] = defaultdict(dict)
    for file in files:
        sample, lane, mate = guess_names(file.name)
        if fault := name_fault(sample):
            raise InputError(file.path, f"{shown(sample)} {fault}. Rename the file, or use a sample sheet.")
        if not mate and _ARCHIVE_RUN.fullmatch(lane):
            lane += ".single"
        mates = lanes[sample, file.name.rpartition("/")[0], lane]
        if other := mates.get(mate) or (mates.get("") if mate else next(iter(mates.values()), None)):
            cause = f"it and {other.name} seem to hold the same reads."
            raise InputError(file.path, f"{cause} Remove one, or list the files in samples.csv.")
        mates[mate] = file
    found = []
    for (sample, _, lane), mates in lanes.items():
        if "2" in mates and "1" not in mates:
            cause = "it holds second mates, and no file holds the first."
            raise InputError(mates["2"].path, f"{cause} Add that file, or list this one in samples.csv.")
        found.append((sample, Lane([mates[mate] for mate in sorted(mates)], lane)))
    return gather_samples(found)


def gather_samples(lanes: Iterable[tuple[str, Lane]]) -> list[Sample]:
    """By name. Read groups that would clash within a sample are numbered."""
    samples: dict[str, list[Lane]] = defaultdict(list)
    for name, lane in lanes:
        clashes = any(other.read_group == lane.read_group for other in samples[name])
        samples[name].append(
            replace(lane, read_group=f"{lane.read_group}.{len(samples[name]) + 1}") if clashes else lane
        )
    return [Sample(name, samples[name]) for name in sorted(samples)]


def read_group_line(sample: str, lane: Lane, platform: str) -> str:
    values = {
        "ID": lane.read_group,
        "SM": sample,
        "LB": lane.library or sample,
        "PL": lane.platform or platform,
    }
    return "\t".join(
        ["@RG", *(f"{key}:{' '.join(printable(value).split())}" for key, value in values.items())]
    )
