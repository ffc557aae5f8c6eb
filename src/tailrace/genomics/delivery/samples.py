"""Samples and their lanes, and which of a partition's files can hold reads."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tailrace.genomics.delivery.traits import Traits
from tailrace.genomics.readers.names import kind_of, stem_of
from tailrace.sdk import InputError
from tailrace.sdk.compressed import without_compression
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import FileInfo, read_range

_SHEET = re.compile(r"samples?[ _-]?(sheet)?\.(csv|tsv|txt)", re.IGNORECASE)
_AGD_CHUNK = re.compile(r"\.(base|qual|metadata|results|secondary\d+|tags|original)$")
_INDEX_READS = re.compile(r".+_I[12](_\d{3})?")
# Indexes, reports, logs, and a nanopore run's raw signal. Old Illumina runs have reads in *_sequence.txt.
_SIDE_FILE = re.compile(
    r".*(\.(bai|csi|crai|pbi|tbi|gzi|fai|dict|amb|ann|bwt|pac|sa|alt|mmi|pod5|fast5|bin|cfg|ya?ml|xml|json"
    r"|html?|pdf|png|md|log|[ct]sv|xlsx?|(?<!sequence\.)txt|flagstat|idxstats|stats|coverage|metrics|alleles)"
    r"|_fastqc\.zip)",
    re.IGNORECASE,
)
_MAX_NAME_BYTES = 200


@dataclass(frozen=True)
class Lane:
    """Reads that share a read group. A part is one file, or two of mates. Nanopore lanes have several."""

    parts: Sequence[Sequence[FileInfo]]
    name: str  #: The read group's id, where neither the user nor the reads' names give one.
    read_group: str = ""  #: The id that the user gave.
    library: str = ""
    platform: str = ""
    is_listed: bool = False  #: Whether its sample's name replaces the one in its own read groups.
    barcodes: FileInfo | None = None  #: A FASTQ file with each read's UMI or cell barcode.
    traits: Traits = field(default_factory=Traits)
    #: For those of its own read groups whose ids another lane has too.
    new_ids: Mapping[str, str] = field(default_factory=dict)

    @property
    def files(self) -> list[FileInfo]:
        return [*(file for part in self.parts for file in part), *filter(None, [self.barcodes])]

    def group_id(self, sample: str, unit: str) -> str:
        """The id of a new read group, for the reads of this flowcell and lane."""
        return self.read_group or (f"{sample}.{unit}" if unit else led_by(sample, self.name))

    @property
    def kind(self) -> str:
        return kind_of(self.parts[0][0].name) or "bam"


@dataclass(frozen=True)
class Sample:
    name: str
    lanes: Sequence[Lane]


def led_by(sample: str, name: str) -> str:
    return name if re.match(rf"{re.escape(sample)}($|[._-])", name) else f"{sample}.{name}"


def is_input(name: str) -> bool:
    if kind_of(name) == "fastq":
        return not _INDEX_READS.fullmatch(stem_of(name))
    return bool(kind_of(name) or _AGD_CHUNK.search(name) or is_sheet(name) or is_bed(name))


def is_side_file(name: str) -> bool:
    is_index_read = kind_of(name) == "fastq" and _INDEX_READS.fullmatch(stem_of(name))
    return bool(is_index_read or _SIDE_FILE.fullmatch(without_compression(name)))


def is_bed(name: str) -> bool:
    return without_compression(name).lower().endswith(".bed")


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
            return (len(inputs) == 1 and not is_bed(file.name)) or bool(kind_of(file.name))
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


def gather_samples(lanes: Iterable[tuple[str, Lane]]) -> list[Sample]:
    """Group lanes by their sample's name. Ids that would clash are numbered."""
    samples: dict[str, list[Lane]] = defaultdict(list)
    spellings: dict[str, str] = {}
    ids: Counter[str] = Counter()
    for name, lane in lanes:
        if (other := spellings.setdefault(unicodedata.normalize("NFC", name).casefold(), name)) != name:
            cause = f"its sample {shown(name)} and the sample {shown(other)} differ only in case."
            advice = "Spell them alike if they are one sample, and give them distinct names if they are two."
            raise InputError(lane.files[0].path, f"{cause} {advice}")
        ids[own := lane.group_id(name, "")] += 1
        if ids[own] > 1:
            lane = replace(lane, name=f"{own}.{ids[own]}", read_group=lane.read_group and f"{own}.{ids[own]}")
        samples[name].append(lane)
    return [Sample(name, samples[name]) for name in sorted(samples)]
