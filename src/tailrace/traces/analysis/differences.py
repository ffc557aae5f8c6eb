"""All the findings between two periods, and what follows from them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from tailrace.traces.analysis.call_changes import call_changes, error_changes
from tailrace.traces.analysis.findings import MIN_Z, Finding, Periods
from tailrace.traces.analysis.ranking import drift_of, rank_services
from tailrace.traces.analysis.results import ALARM
from tailrace.traces.analysis.time_changes import time_changes, wait_changes

# The first service is named as the cause only if the second has less than this share of its score.
_CLEAR_LEAD = 0.75
_FEWEST_RANKED = 100


@dataclass(frozen=True)
class Difference:
    findings: list[Finding]
    drift: float

    @classmethod
    def between(cls, periods: Periods, usual_topics: Collection[str] = ()) -> Difference:
        errors = error_changes(periods) if periods.knows_errors else ()
        found = (*time_changes(periods), *wait_changes(periods), *call_changes(periods), *errors)
        findings = [finding for finding in found if finding.topic not in usual_topics]
        return cls(findings, drift_of(findings))

    def by_breadth(self, periods: Periods, usual_topics: Collection[str] = ()) -> Difference:
        """Rank by what would show in the fewest traces, for a window within a long period.

        Beside so many traces, the oddities of a few rare requests are as sure as the incident itself.
        """
        traces = _FEWEST_RANKED
        while self.is_change and traces < max(periods.before.traces, periods.after.traces):
            thinned = replace(
                periods, before=periods.before.thinned(traces), after=periods.after.thinned(traces)
            )
            if (broad := Difference.between(thinned, usual_topics)).is_change:
                topics = {finding.topic for finding in broad.findings}
                rest = [replace(finding, z=MIN_Z) for finding in self.findings if finding.topic not in topics]
                return Difference([*broad.findings, *rest], self.drift)
            traces *= 2
        return self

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
