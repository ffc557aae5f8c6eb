"""What a file's header and first reads show. `first_reads` finds it out. This import is light."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tailrace.genomics.delivery.read_names import flowcell_lane
from tailrace.genomics.records.header import value_of

#: minimap2's preset for each platform of long reads.
LONG_READ_PRESETS = {
    "ONT": "map-ont",
    "NANOPORE": "map-ont",
    "OXFORD_NANOPORE": "map-ont",
    "PACBIO": "map-hifi",
}
# What tools and templates write as SM when nobody named the sample.
_PLACEHOLDER = re.compile(
    r"((bio|unnamed|my|default)?[ _-]?sample[ _-]?(name|id|1)?|unknown|none|na|default|sm|foo|bar|test|1|)",
    re.IGNORECASE,
)


def names_a_sample(value: str | None) -> bool:
    """Whether a read group's SM says whose reads they are."""
    return not _PLACEHOLDER.fullmatch(value or "")


@dataclass(frozen=True)
class Traits:
    """Those of a file that cannot be read are the defaults. Its reader will say what is wrong."""

    read_groups: Sequence[str] = ()  #: Header lines.
    #: Names and lengths. Only the checks before the work need them, so they are not stored.
    contigs: Sequence[tuple[str, int]] = field(default=(), repr=False)
    reference_id: str = ""  #: A digest of the contigs. Empty for unaligned reads.
    first_name: str = ""
    fingerprints: Sequence[str] = ()
    platform: str = ""
    preset: str = ""  #: minimap2's, if the reads are long.
    is_phred64: bool = False
    barcodes: str = ""  #: Where UMIs or cell barcodes were seen, in words.
    has_adapters: bool = False
    adapter: str = ""  #: Its first bases, if it is one that is known.
    has_poly_g: bool = False

    @property
    def unit(self) -> str:
        return flowcell_lane(self.first_name)

    @property
    def samples(self) -> list[str]:
        """The samples that the read groups name."""
        values = {value_of(line, "SM") or "" for line in self.read_groups}
        return sorted(filter(names_a_sample, values))
