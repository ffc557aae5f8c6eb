"""Which library each read is of."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tailrace.genomics.delivery.read_names import optical_distance_for
from tailrace.genomics.delivery.traits import LONG_READ_PRESETS
from tailrace.genomics.duplicates.ends import HASH_BITS, origin_of
from tailrace.genomics.records.batches import Reads
from tailrace.genomics.records.header import Translation, value_of
from tailrace.sdk.arrays import Array, Ints
from tailrace.sdk.storage.stored import Part

#: Picard's name for the library of reads whose read group names none.
UNKNOWN_LIBRARY = "Unknown Library"


class SourceLibraries(Part):
    """The libraries of one input: by read group, and for the reads that have no known read group."""

    by_group: dict[str, str]
    default: str
    long_groups: list[str]  #: The read groups of platforms with long reads.
    is_long: bool  #: Whether the first reads are long, whatever their read groups say.
    optical_distance: int  #: What suits its flowcell.

    @classmethod
    def of(cls, reads: Reads, translation: Translation) -> SourceLibraries:
        by_group, long_groups, lines = {}, [], reads.header.of_kind("RG")
        has_several_samples = len({value_of(line, "SM") for line in lines} - {None}) > 1
        for line in lines:
            group = value_of(line, "ID") or ""
            group = translation.renamed.get(("RG", group), group)
            by_group[group] = value_of(line, "LB") or UNKNOWN_LIBRARY
            if has_several_samples:  # Two samples never share a molecule, whatever their libraries' names.
                by_group[group] = f"{value_of(line, 'SM')}/{by_group[group]}"
            if (value_of(line, "PL") or "").upper() in LONG_READ_PRESETS:
                long_groups.append(group)
        # Not validated, since a header's text may hold bytes that are no UTF-8.
        return cls.model_construct(
            by_group=by_group,
            default=reads.library or UNKNOWN_LIBRARY,
            long_groups=long_groups,
            is_long=bool(reads.traits.preset),
            optical_distance=optical_distance_for(reads.traits.first_name),
        )


class Libraries:
    def __init__(self, sources: Sequence[SourceLibraries]) -> None:
        self.names = sorted(
            {name for source in sources for name in (source.default, *source.by_group.values())}
        )
        self.optical_distance = max((source.optical_distance for source in sources), default=0)
        numbers = {name: number for number, name in enumerate(self.names)}
        known = {
            origin_of(source_number, group): numbers[name]
            for source_number, source in enumerate(sources)
            for group, name in source.by_group.items()
        }
        # The last entry is larger than any origin, so that a search always lands on one.
        self._origins, self._numbers = np.array([*sorted(known.items()), (2**63 - 1, 0)], np.int64).T.copy()
        self._defaults = np.array([numbers[source.default] for source in sources], np.int64)
        self._long_sources = np.array([source.is_long for source in sources], np.bool_)
        self._long_origins = [
            origin_of(number, group) for number, source in enumerate(sources) for group in source.long_groups
        ]
        self.has_long_reads = bool(self._long_origins or self._long_sources.any())

    def numbers_of(self, origins: Ints) -> Ints:
        """Each read's place in `names`."""
        places = np.searchsorted(self._origins, origins)
        return np.where(
            self._origins[places] == origins, self._numbers[places], self._defaults[origins >> HASH_BITS]
        )

    def are_long(self, origins: Ints) -> Array:
        return self._long_sources[origins >> HASH_BITS] | np.isin(origins, self._long_origins)
