"""The SAM header: its sort order, its program lines, and the union of several."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from tailrace import __version__
from tailrace.sdk import InputError
from tailrace.sdk.errors import printable, shown

MAX_CONTIGS = (1 << 24) - 1
MAX_HEADER_BYTES = 256 << 20

_ORDER_FIELDS = {
    "coordinate": ["SO:coordinate"],
    "natural": ["SO:queryname", "SS:queryname:natural"],
    "lexicographical": ["SO:queryname", "SS:queryname:lexicographical"],
}


@dataclass(frozen=True)
class Header:
    lines: Sequence[str] = ()
    contigs: Sequence[tuple[str, int]] = ()

    @classmethod
    def parse(cls, text: str, contigs: Sequence[tuple[str, int]]) -> Header:
        """BAM may list its contigs outside the text alone; they then get lines."""
        lines = [line for line in text.rstrip("\0").split("\n") if line]
        if not any(line.startswith("@SQ") for line in lines):
            at = int(bool(lines) and lines[0].startswith("@HD"))
            lines[at:at] = [_contig_line(*contig) for contig in contigs]
        return cls(lines, contigs)

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)

    def of_kind(self, kind: str) -> list[str]:
        return [line for line in self.lines if line[1:3] == kind]

    def without(self, *kinds: str) -> Header:
        return replace(self, lines=[line for line in self.lines if line[1:3] not in kinds])

    def plus(self, *lines: str) -> Header:
        return replace(self, lines=[*self.lines, *lines])

    @property
    def order(self) -> str | None:
        """What `SO` says."""
        return next((value_of(line, "SO") for line in self.of_kind("HD")), None)

    @property
    def sort_order(self) -> str | None:
        """Which of our three orders the header claims, if any."""
        fields = set(next(iter(self.of_kind("HD")), "").split("\t"))
        return next((order for order, needed in _ORDER_FIELDS.items() if fields.issuperset(needed)), None)

    def sorted_by(self, order: str) -> Header:
        old = next(iter(self.of_kind("HD")), "@HD\tVN:1.6").split("\t")
        kept = [part for part in old if part[:3] not in ("SO:", "SS:", "GO:")]
        return replace(self, lines=["\t".join([*kept, *_ORDER_FIELDS[order]]), *self.without("HD").lines])

    def with_program(self) -> Header:
        """Append our @PG line. It has no command line, so that equal work gives equal bytes."""
        programs = self.of_kind("PG")
        ids = [value_of(line, "ID") for line in programs]
        followed = {value_of(line, "PP") for line in programs}
        previous = [f"PP:{last}" for last in ids if last and last not in followed][-1:]
        own = _unused(itertools.chain(["tailrace"], (f"tailrace.{n}" for n in itertools.count(1))), ids)
        return self.plus("\t".join(["@PG", f"ID:{own}", "PN:tailrace", *previous, f"VN:{__version__}"]))


def value_of(line: str, key: str) -> str | None:
    return next((part[3:] for part in line.split("\t")[1:] if part.startswith(f"{key}:")), None)


def with_values(line: str, **values: str) -> str:
    """A header line with these fields set, but for those that are empty. A value cannot add a field."""
    new = {key: f"{key}:{' '.join(printable(value).split())}" for key, value in values.items() if value}
    return "\t".join([*(new.pop(part[:2], part) for part in line.split("\t")), *new.values()])


def _contig_line(name: str, length: int) -> str:
    return f"@SQ\tSN:{name}\tLN:{length}"


def _unused(candidates: Iterable[str], taken: Collection[str | None]) -> str:
    return next(candidate for candidate in candidates if candidate not in taken)


@dataclass(frozen=True)
class Translation:
    """What must change in one input's records: each contig's new number, and ids by (tag, old id)."""

    contigs: Sequence[int]
    renamed: dict[tuple[str, str], str] = field(default_factory=dict)


class HeaderUnion:
    """Unites headers one by one. `combined` holds the kinds ("RG", "PG") whose equal ids mean the same."""

    def __init__(self, combined: Collection[str] = ()) -> None:
        self._combined = combined
        self._inputs, self._first = 0, Header()
        self._lines: dict[str, dict[str, str]] = {kind: {} for kind in ("HD", "SQ", "RG", "PG", "CO")}
        self._contigs: dict[str, tuple[int, int]] = {}

    @property
    def header(self) -> Header:
        if self._inputs == 1:
            return self._first
        lines = [line for kind in self._lines.values() for line in kind.values()]
        return Header(lines, [(name, length) for name, (_, length) in self._contigs.items()])

    def add(self, source: object, header: Header) -> Translation:
        self._inputs += 1
        numbers, unchanged = self._add_contigs(source, header), range(len(header.contigs))
        if self._inputs == 1:
            self._first = header
        translation = Translation(unchanged if numbers == list(unchanged) else numbers)
        self._add_identified(header.of_kind("PG"), "PG", translation.renamed)
        self._add_identified(header.of_kind("RG"), "RG", translation.renamed)
        for line in header.without("SQ", "RG", "PG").lines:
            kind, key = ("HD", "") if line.startswith("@HD") else ("CO", line)
            self._lines[kind].setdefault(key, line)
        return translation

    def _add_contigs(self, source: object, header: Header) -> list[int]:
        lines = {value_of(line, "SN"): line for line in header.of_kind("SQ")}
        numbers = []
        if len(dict(header.contigs)) < len(header.contigs):
            raise InputError(source, "the header lists a contig twice.")
        for name, length in header.contigs:
            number, known = self._contigs.setdefault(name, (len(self._contigs), length))
            if known != length:
                cause = f"it is {length:,} bases long here and {known:,} in an earlier input."
                raise InputError(source, f"{cause} Use one reference for all.", f"contig {shown(name)}")
            self._lines["SQ"].setdefault(name, lines.get(name) or _contig_line(name, length))
            numbers.append(number)
        if len(self._contigs) > MAX_CONTIGS:
            raise InputError(source, f"the inputs have more than {MAX_CONTIGS:,} contigs, the limit.")
        return numbers

    def _add_identified(self, lines: list[str], kind: str, renamed: dict[tuple[str, str], str]) -> None:
        known = self._lines[kind]
        own = {value_of(line, "ID") or line: line for line in lines}
        # Renaming one program changes the lines that follow it, which may then clash too.
        while kind not in self._combined and (
            clashes := [
                old
                for old, line in own.items()
                if (kind, old) not in renamed and old in known and known[old] != _renamed(line, renamed)
            ]
        ):
            for old in clashes:
                candidates = (old + f"-{self._inputs}" * times for times in itertools.count(1))
                renamed[kind, old] = _unused(candidates, known.keys() | own.keys())
        for old, line in own.items():
            known.setdefault(renamed.get((kind, old), old), _renamed(line, renamed))


def _renamed(line: str, renamed: dict[tuple[str, str], str]) -> str:
    kinds = {"ID:": line[1:3], "PP:": "PG", "PG:": "PG"}
    parts = ((part[:3], part[3:]) for part in line.split("\t"))
    return "\t".join(key + renamed.get((kinds.get(key, ""), value), value) for key, value in parts)
