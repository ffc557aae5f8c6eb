"""Compare two periods' traces, and rank the services by how likely each is the cause of the difference."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tailrace.sdk import Table
from tailrace.sdk.contract import Verdict
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location
from tailrace.traces.analysis.behaviour import Behaviour
from tailrace.traces.analysis.call_changes import call_changes, error_changes
from tailrace.traces.analysis.calls import Operations
from tailrace.traces.analysis.findings import Finding, Periods
from tailrace.traces.analysis.ranking import drift_of, rank_services
from tailrace.traces.analysis.results import ALARM, Comparison, ServiceChange
from tailrace.traces.analysis.sources import Paths, open_sources
from tailrace.traces.analysis.time_changes import time_changes
from tailrace.traces.analysis.totals import last_of
from tailrace.traces.options import TraceOptions

_REASONS, _EXAMPLES, _SERVICES_ON_PAGE = 5, 3, 10
# A reason is listed if it counts at least this share of the service's strongest.
_MINOR = 0.2
_FEW_TRACES = 20
_MANY_ORPHANS = 0.02


def compare_periods(before: Paths, after: Paths, options: TraceOptions, meter: Meter) -> Comparison:
    sources, operations = open_sources(before, after, options), Operations()
    periods = Periods(Behaviour(), Behaviour(), operations.names)
    sides = periods.before, periods.after
    for source, behaviour in zip(sources, sides, strict=True):
        for calls in source.calls(operations, meter):
            behaviour.add(calls)
    warnings = [warning for source in sources for warning in source.warnings]
    findings = [*time_changes(periods), *call_changes(periods)]
    if all(source.knows_errors for source in sources):
        findings += error_changes(periods)
    else:
        warnings.append("errors were not compared, since a store of format 1 or of TraceVAE's has none.")
    warnings += [
        f"{source} has only {side.traces} traces, which can show only a large change."
        for source, side in zip(sources, sides, strict=True)
        if side.traces < _FEW_TRACES
    ]
    warnings += [
        f"{side.orphans:,} of the {side.spans:,} spans of {source} have lost their parent, so calls may only "
        "seem to be missing. Was a service not recorded, or are trace ids cut short (see join_short_ids)?"
        for source, side in zip(sources, sides, strict=True)
        if side.orphans > _MANY_ORPHANS * side.spans
    ]
    drift, unmatched = drift_of(findings), _unmatched_share(periods)
    if unmatched > 0.5:
        drift = max(drift, unmatched)
    if unmatched > 0.25:
        warnings.append(
            f"{100 * unmatched:.0f} % of the spans are of operations that only one period has. "
            "Are these the same system, and are ids and parameters left out of the operations' names?"
        )
    ranked = [_describe(*entry) for entry in rank_services(findings)]
    seen = last_of(np.union1d(sides[0].operations.keys, sides[1].operations.keys))
    unchanged = set(map(periods.service, seen.tolist()))
    unchanged -= {change.service for change in ranked}
    sizes = [{"traces": side.traces, "spans": side.spans} for side in sides]
    services = [*ranked, *(ServiceChange(service, 0.0, [], []) for service in sorted(unchanged))]
    return Comparison(round(drift, 4), drift >= ALARM, services, sizes[0], sizes[1], warnings)


def _unmatched_share(periods: Periods) -> float:
    """The share of spans whose operation is not in the other period, as the mean over the two periods."""
    sides, shares = (periods.before, periods.after), []
    for side, other in (sides, sides[::-1]):
        keys = np.setdiff1d(side.operations.keys, other.operations.keys)
        shares.append(side.operations.at(keys)["count"].sum() / side.spans)
    return float(np.mean(shares))


def _describe(service: str, score: float, scored: Sequence[tuple[float, Finding]]) -> ServiceChange:
    listed = [finding for value, finding in scored if value >= _MINOR * scored[0][0]]
    # One event often leaves many findings, which must not crowd out those on other topics.
    firsts = {finding.topic: finding for finding in reversed(listed)}
    chosen = sorted(listed, key=lambda finding: firsts[finding.topic] is not finding)[:_REASONS]
    reasons, examples = [], []
    for finding in (finding for finding in listed if any(finding is other for other in chosen)):
        found = finding.find_examples()
        reasons.append(finding.text + (f", as in trace {found[0]}" if found else ""))
        examples += found
    return ServiceChange(service, round(score, 4), reasons, list(dict.fromkeys(examples))[:_EXAMPLES])


def check_day(options: TraceOptions, dataset: Location, earlier: tuple[str, Location]) -> Verdict:
    """The pipeline's check. It never fails by itself: a limit on `drift` in the settings decides that."""
    day, folder = earlier
    comparison = compare_periods(folder, dataset, options, Meter())
    rows = [
        [change.service, change.score, "; ".join(change.reasons)]
        for change in comparison.services[:_SERVICES_ON_PAGE]
        if change.score >= 0.01
    ]
    note = " ".join([f"Compared with {day}. The likeliest cause is first.", *comparison.warnings])
    tables = [Table("What changed", ["Service", "Score", "Reasons"], rows, note)] if rows else []
    message = " ".join([f"against {day}: {comparison.headline()}.", *(() if rows else comparison.warnings)])
    return Verdict(True, message, {"drift": comparison.drift}, tables)
