"""From findings to a score for each service, and to one distance between the two periods."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from tailrace.traces.analysis.findings import Finding

#: Chance alone gives a z score this high about once in 16,000 tests. A finding that has it counts half.
SURE_Z = 4.0
# What a service's second piece of evidence counts. The third counts the square of this, and so on.
_FURTHER = 0.5


def strength(finding: Finding) -> float:
    """Its size, weighed by how sure it is. A doubtful finding keeps a little, to be ranked by."""
    return finding.size / (1 + (SURE_Z / finding.z) ** 4)


def drift_of(findings: Iterable[Finding]) -> float:
    """The largest change that chance cannot explain: a lower bound on its size, from 0 to 1."""
    return max([0.0, *(finding.size * (1 - (SURE_Z / finding.z) ** 2) for finding in findings)])


def rank_services(findings: Iterable[Finding]) -> list[tuple[str, float, list[tuple[float, Finding]]]]:
    """Each suspect, its score from 0 to 1, and its findings with what each counts, highest first."""
    blamed: dict[str, list[tuple[float, Finding]]] = defaultdict(list)
    for finding in findings:
        for service, weight in finding.suspects.items():
            blamed[service].append((weight * strength(finding), finding))
    ranked = []
    for service, scored in blamed.items():
        scored.sort(key=lambda pair: (-pair[0], pair[1].text))
        independent = {finding.topic: value for value, finding in reversed(scored)}
        score = 0.0
        for place, value in enumerate(sorted(independent.values(), reverse=True)):
            score += (1 - score) * _FURTHER**place * value
        ranked.append((service, score, scored))
    return sorted(ranked, key=lambda entry: (-entry[1], entry[0]))
