"""Which library each read is of."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tailrace.genomics.duplicates.ends import HASH_BITS, origin_of
from tailrace.genomics.records.header import Header, Translation, value_of
from tailrace.sdk.arrays import Ints
from tailrace.sdk.storage.stored import Part

#: Picard's name for the library of reads whose read group names none.
UNKNOWN_LIBRARY = "Unknown Library"


class SourceLibraries(Part):
    """The libraries of one input: by read group, and for the reads that have no known read group."""

    by_group: dict[str, str]
    default: str

    @classmethod
    def of(cls, header: Header, translation: Translation, default: str) -> SourceLibraries:
        by_group = {}
        for line in header.of_kind("RG"):
            group = value_of(line, "ID") or ""
            by_group[translation.renamed.get(("RG", group), group)] = value_of(line, "LB") or UNKNOWN_LIBRARY
        # Not validated, since a header's text may hold bytes that are no UTF-8.
        return cls.model_construct(by_group=by_group, default=default or UNKNOWN_LIBRARY)


class Libraries:
    def __init__(self, sources: Sequence[SourceLibraries]) -> None:
        self.names = sorted(
            {name for source in sources for name in (source.default, *source.by_group.values())}
        )
        numbers = {name: number for number, name in enumerate(self.names)}
        known = {
            origin_of(source_number, group): numbers[name]
            for source_number, source in enumerate(sources)
            for group, name in source.by_group.items()
        }
        # The last entry is larger than any origin, so that a search always lands on one.
        self._origins, self._numbers = np.array([*sorted(known.items()), (2**63 - 1, 0)], np.int64).T.copy()
        self._defaults = np.array([numbers[source.default] for source in sources], np.int64)

    def numbers_of(self, origins: Ints) -> Ints:
        """Each read's place in `names`."""
        places = np.searchsorted(self._origins, origins)
        return np.where(
            self._origins[places] == origins, self._numbers[places], self._defaults[origins >> HASH_BITS]
        )
