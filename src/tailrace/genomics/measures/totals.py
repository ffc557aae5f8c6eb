"""Everything that is measured of one output, from pieces that threads or shards measured apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tailrace.genomics.measures.coverage import Coverage
from tailrace.genomics.measures.flagstat import count_flags, named_counts, no_flags
from tailrace.genomics.measures.index import Index, measure_index
from tailrace.genomics.measures.stats import Stats
from tailrace.genomics.records.batches import DUPLICATE, PROPER, SECONDARY, SUPPLEMENTARY, Arrays, Records
from tailrace.genomics.records.header import Header

_INSERT_STEP, _INSERT_STEPS = 10, 200


class Measure(Protocol):
    """Something more that is measured in the same pass. `add` is called in the order of the records."""

    def measure(self, records: Records) -> Arrays: ...

    def add(self, found: Arrays) -> None: ...


class Totals:
    """`coverage` and `index` need records in coordinate order."""

    def __init__(
        self,
        header: Header,
        *,
        stats: bool = False,
        coverage: bool = False,
        index: bool = False,
        extras: Sequence[Measure] = (),
    ) -> None:
        self._extras = extras
        self.stats = Stats(header) if stats else None
        self.coverage = Coverage(header) if coverage else None
        self.index = Index(header) if index else None
        self._flags, self._inserts = no_flags(), np.zeros(_INSERT_STEPS, np.int64)

    def measure(self, records: Records, place: int = 0) -> Arrays:
        """Any thread may call this. `place` is the byte at which the records start in their stream."""
        flags, sizes = records.fields["flag"], records.fields["template"]
        counted = flags & (PROPER | SECONDARY | SUPPLEMENTARY | DUPLICATE) == PROPER
        counted &= (sizes > 0) & (sizes < _INSERT_STEP * _INSERT_STEPS)
        inserts = np.bincount(sizes[counted] // _INSERT_STEP, minlength=_INSERT_STEPS)
        found = {"flags": count_flags(records), "inserts": inserts}
        found |= self.coverage.measure(records) if self.coverage else {}
        found |= self.stats.measure(records) if self.stats else {}
        for extra in self._extras:
            found |= extra.measure(records)
        return found | (measure_index(records, place) if self.index else {})

    def add(self, found: Arrays) -> None:
        self._flags += found["flags"]
        self._inserts += found["inserts"]
        for part in (self.stats, self.coverage, self.index, *self._extras):
            if part:
                part.add(found)

    def add_flags(self, counts: Sequence[Sequence[int]]) -> None:
        """Take flagstat's counts of records that were not measured here."""
        self._flags += np.array(counts)

    @property
    def flagstat(self) -> dict[str, list[int]]:
        return named_counts(self._flags)

    def summary(self) -> dict[str, Any]:
        inserts = {"step": _INSERT_STEP, "pairs": np.trim_zeros(self._inserts, "b").tolist()}
        return {
            "flagstat": self.flagstat,
            "inserts": inserts,
            "coverage": self.coverage and self.coverage.summary(),
        }
