"""All the findings between two periods, and what follows from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from tailrace.traces.analysis.call_changes import call_changes, error_changes
from tailrace.traces.analysis.findings import Finding, Periods
from tailrace.traces.analysis.ranking import drift_of, rank_services
from tailrace.traces.analysis.results import ALARM
from tailrace.traces.analysis.time_changes import time_changes, wait_changes

# The first service is named as the cause only if the second has less than this share of its score.
_CLEAR_LEAD = 0.75


@dataclass(frozen=True)
class Difference:
    findings: list[Finding]

    @classmethod
    def between(cls, periods: Periods) -> Difference:
        errors = error_changes(periods) if periods.knows_errors else ()
        return cls([*time_changes(periods), *wait_changes(periods), *call_changes(periods), *errors])

    @cached_property
    def drift(self) -> float:
        return drift_of(self.findings)

    @property
    def is_change(self) -> bool:
        return self.drift >= ALARM

    @cached_property
    def ranked(self) -> list[tuple[str, float, list[tuple[float, Finding]]]]:
        return rank_services(self.findings)

    @property
    def cause(self) -> str | None:
        """None where the first service has a close rival, or does not explain a sure change by itself."""
        if not self.is_change:
            return None
        (service, score, scored), *others = self.ranked
        has_rival = bool(others) and others[0][1] >= _CLEAR_LEAD * score
        explained = (finding for _, finding in scored if finding.suspects[service] == 1)
        return service if drift_of(explained) >= ALARM and not has_rival else None

    def sizes(self) -> dict[str, float]:
        """The largest size on each topic."""
        return {
            finding.topic: finding.size for finding in sorted(self.findings, key=lambda finding: finding.size)
        }
