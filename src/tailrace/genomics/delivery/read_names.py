"""What reads' names tell: their mates, their flowcell and lane, and the kind of sequencer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tailrace.sdk.storage.locations import FileInfo
from tailrace.sdk.text import open_utf8

_HEAD_READS = 16
_LONGEST_LINE = 4 << 20

_MGI = re.compile(r"(?P<flowcell>[A-Z]+\d+[A-Z]?)L(?P<lane>\d)C(?=\d{3}R\d+|$)")
# Illumina's names since 2011, and Element's, whose run has a name in place of a number.
_LANES = [re.compile(r"[^:\s]+:[^:\s]+:(?P<flowcell>[\w-]+):(?P<lane>\d+):(?=\d+:\d+:\d+|$)"), _MGI]
_ELEMENT = re.compile(r"AV[\w-]+:")
_ILLUMINA = re.compile(r"[^:]+:\d+:")
# The ids of NovaSeq, NextSeq 1000 and 2000, iSeq, MiSeq i100, and HiSeq 3000, 4000 and X.
_PATTERNED = re.compile(r"(A|LH|VH|VL|FS|SH|SL|J|K|E|ST-[EJK])\d{5,}:")
_NANOPORE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PACBIO = re.compile(r"m\d\w+/\d+/")
# The same numbers that `records.mates` cuts from the names of mates.
_MATE_NUMBER = re.compile(r"/([1-4])(?![\d/])|[._]([1-4])(?=\D*$)")
_ILLUMINA_COMMENT = re.compile(r"([1-4]):[YN]:")
_COUNTER = re.compile(r"(?![DES]RR\d)\D*\d*")


def _lane_match(name: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(name) for pattern in _LANES)), None)


def flowcell_lane(name: str) -> str:
    """Such as `H22AADSXC.2`, or nothing if the name does not say. A `lane_prefix` will do for a name."""
    match = _lane_match(name)
    return f"{match['flowcell']}.{match['lane']}" if match else ""


def lane_prefix(name: str) -> str:
    """The start of a name, which all reads of its lane share."""
    match = _lane_match(name)
    return match[0] if match else ""


def platform_of(name: str) -> str:
    """The platform that gives such names, as the SAM specification spells it, or nothing."""
    for platform, pattern in (("ONT", _NANOPORE), ("PACBIO", _PACBIO), ("DNBSEQ", _MGI)):
        if pattern.match(name):
            return platform
    if not flowcell_lane(name):
        return ""
    return "ELEMENT" if _ELEMENT.match(name) else "ILLUMINA" if _ILLUMINA.match(name) else ""


def optical_distance_for(name: str) -> int:
    """Picard's distance for the flowcell of a read, or 0 if its name gives no place on one."""
    return 2500 if _PATTERNED.match(name) else 100 if name.count(":") in (4, 6, 7) else 0


def is_telling(name: str) -> bool:
    """Whether no other sample could have a read of this name. Any can have `read1`, `read2` and so on."""
    return not _COUNTER.fullmatch(name)


def fingerprints_of(names: Sequence[str], bases: Sequence[str]) -> list[str]:
    """Texts that two files share only if they hold the same read, even if one of them is trimmed."""
    return [f"{name} {text[:20]}" for name, text in zip(names, bases, strict=True) if is_telling(name)]


@dataclass(frozen=True)
class Head:
    """The first few reads of a FASTQ file."""

    titles: Sequence[str] = ()
    bases: Sequence[str] = ()

    @classmethod
    def read(cls, file: FileInfo, encoding: str | None) -> Head:
        """Stops at anything that is not FASTQ. The reader will say what is wrong, and where."""
        titles, bases = list[str](), list[str]()
        with open_utf8(file.path, encoding=encoding) as text:
            lines = (line.rstrip(b"\r\n") for line in iter(lambda: text.readline(_LONGEST_LINE), b""))
            while len(titles) < _HEAD_READS and (title := next(filter(None, lines), b"")).startswith(b"@"):
                titles.append(title[1:1000].decode(errors="replace"))
                sequence, _, _ = (next(lines, b"") for _ in range(3))
                bases.append(sequence[:200].decode(errors="replace"))
        return cls(titles, bases)

    @cached_property
    def names(self) -> list[str]:
        return [re.split("[ \t]", title)[0] for title in self.titles]

    @cached_property
    def key(self) -> tuple[str, ...]:
        """The names without mates' numbers. Two files of mates have the same key."""
        return tuple(_MATE_NUMBER.sub("", name, count=1) for name in self.names)

    @property
    def first_name(self) -> str:
        return self.names[0] if self.names else ""

    @cached_property
    def mate(self) -> int:
        """The mate's number that all of the titles give, or 0."""
        numbers = set()
        for name, title in zip(self.names, self.titles, strict=True):
            match = _ILLUMINA_COMMENT.match(title, len(name) + 1) or _MATE_NUMBER.search(name)
            numbers.add(int(match[match.lastindex or 0]) if match else 0)
        return numbers.pop() if len(numbers) == 1 else 0

    @property
    def is_interleaved(self) -> bool:
        key = self.key
        return len(key) > 1 and key[0] == key[1] and key[1] not in key[2:3]

    @property
    def has_telling_names(self) -> bool:
        return any(map(is_telling, self.key))

    @property
    def is_constant(self) -> bool:
        """Whether most reads have the same bases, as those of a sample's index do."""
        return len(self.bases) >= 4 and max(map(self.bases.count, self.bases)) > 0.6 * len(self.bases)

    @property
    def longest(self) -> int:
        return max(map(len, self.bases), default=0)

    def note(self, key: str) -> str:
        """A value in the first title, such as a nanopore read's `flow_cell_id=FAA11111`."""
        match = re.search(rf"\s{key}=([\w.-]+)", self.titles[0]) if self.titles else None
        return match[1] if match else ""
