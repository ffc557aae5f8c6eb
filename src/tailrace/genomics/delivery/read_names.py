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

_LANES = [
    re.compile(r"[^:]+:\d+:(?P<flowcell>[\w-]+):(?P<lane>\d+):(?=\d+:\d+:\d+)"),  # Illumina, since 2011.
    re.compile(r"(?P<flowcell>[A-Z]+\d+)L(?P<lane>\d)C(?=\d{3}R\d+)"),  # MGI.
]
_NANOPORE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PACBIO = re.compile(r"m\d\w+/\d+/")
# The same numbers that `records.mates` cuts from the names of mates.
_MATE_NUMBER = re.compile(r"/([1-4])(?![\d/])|[._]([1-4])(?=\D*$)")
_ILLUMINA_COMMENT = re.compile(r"([1-4]):[YN]:")
_COUNTER = re.compile(r"(?![DES]RR\d)\D*\d*")


def _lane_match(name: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(name) for pattern in _LANES)), None)


def flowcell_lane(name: str) -> str:
    """Such as `H22AADSXC.2`, or nothing if the name does not say."""
    match = _lane_match(name)
    return f"{match['flowcell']}.{match['lane']}" if match else ""


def lane_prefix(name: str) -> str:
    """The start of a name, which all reads of its lane share."""
    match = _lane_match(name)
    return match[0] if match else ""


def platform_of(name: str) -> str:
    """The platform of a long read, or nothing."""
    return "ONT" if _NANOPORE.match(name) else "PACBIO" if _PACBIO.match(name) else ""


@dataclass(frozen=True)
class Head:
    """The first few reads of a FASTQ file."""

    titles: Sequence[str] = ()
    bases: Sequence[bytes] = ()

    @classmethod
    def read(cls, file: FileInfo, encoding: str | None) -> Head:
        """Stops at anything that is not FASTQ. The reader will say what is wrong, and where."""
        titles, bases = list[str](), list[bytes]()
        with open_utf8(file.path, encoding=encoding, legacy=False) as text:
            lines = (line.rstrip(b"\r\n") for line in iter(lambda: text.readline(_LONGEST_LINE), b""))
            while len(titles) < _HEAD_READS and (title := next(filter(None, lines), b"")).startswith(b"@"):
                titles.append(title[1:1000].decode(errors="replace"))
                sequence, _, _ = (next(lines, b"") for _ in range(3))
                bases.append(sequence[:1000])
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
        """Whether no other sample could have these names. Any can have `read1`, `read2` and so on."""
        return not all(map(_COUNTER.fullmatch, self.key))

    @property
    def longest(self) -> int:
        return max(map(len, self.bases), default=0)

    def note(self, key: str) -> str:
        """A value in the first title, such as a nanopore read's `flow_cell_id=FAA11111`."""
        match = re.search(rf"\s{key}=([\w.-]+)", self.titles[0]) if self.titles else None
        return match[1] if match else ""
