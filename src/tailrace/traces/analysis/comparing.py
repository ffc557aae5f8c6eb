"""Compare two periods' traces, and rank the services by how likely each is the cause of the difference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tailrace.sdk import Table
from tailrace.sdk.contract import Verdict
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location
from tailrace.traces.analysis.behaviour import Behaviour
from tailrace.traces.analysis.bursts import Window
from tailrace.traces.analysis.calls import Operations
from tailrace.traces.analysis.differences import Difference
from tailrace.traces.analysis.findings import Finding, Periods
from tailrace.traces.analysis.incidents import FEW_TRACES, Watch, find_incident
from tailrace.traces.analysis.results import ALARM, Comparison, ServiceChange
from tailrace.traces.analysis.sources import Paths, Source, open_sources
from tailrace.traces.analysis.totals import last_of
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import FIRST_START, LAST_START

_REASONS, _EXAMPLES, _SERVICES_ON_PAGE = 5, 3, 10
# A reason is listed if it counts at least this share of the service's strongest.
_MINOR = 0.2
# A window is not reported beside a much larger change of the whole period.
_WORTH_A_WINDOW = 0.75
_MANY_ORPHANS = 0.02


def compare_periods(
    before: Paths, after: Paths, options: TraceOptions, meter: Meter, window: Window | None = None
) -> Comparison:
    """`window` is the part of `after` to use. Without, the part that has the change is looked for."""
    with open_sources(before, after, options, meter) as (earlier, later):
        later.window, operations = window, Operations()
        periods = Periods(
            Behaviour(), Behaviour(), operations.names, earlier.knows_errors and later.knows_errors
        )
        for calls in earlier.calls(operations):
            periods.before.add(calls)
        watch = Watch(periods.before, len(operations.names))
        for calls in later.calls(operations):
            periods.after.add(calls)
            watch.add(calls)
        whole = Difference.between(periods)
        bursts = [] if window else watch.bursts.clearest()
        incident = find_incident(periods, bursts, operations, earlier.batches, later.batches)

    difference, throughout, unmatched = whole, window is None, _unmatched_share(periods)
    found = Window(periods.after.first_start, periods.after.last_start + 10**6)
    if window:
        difference = whole.by_breadth(periods)
        found = Window(
            found.start if window.start == FIRST_START else window.start,
            found.end if window.end == LAST_START else window.end,
        )
    elif incident and incident[1].drift >= _WORTH_A_WINDOW * whole.drift:
        (found, difference), throughout = incident, False
    drift = max(difference.drift, unmatched if unmatched > 0.5 else 0)
    ranked = [_describe(*entry) for entry in difference.ranked]
    sides = periods.before, periods.after
    seen = last_of(np.union1d(sides[0].operations.keys, sides[1].operations.keys))
    unchanged = set(map(periods.service, seen.tolist())) - {change.service for change in ranked}
    sizes = [{"traces": side.traces, "spans": side.spans} for side in sides]
    began, ended = found.as_text() if drift >= ALARM and found.start < found.end else (None, None)
    return Comparison(
        drift=round(drift, 4),
        changed=drift >= ALARM,
        services=[*ranked, *(ServiceChange(service, 0.0, [], []) for service in sorted(unchanged))],
        before=sizes[0],
        after=sizes[1],
        warnings=list(_warnings((earlier, later), periods, unmatched)),
        began=began,
        ended=ended,
        throughout=throughout and drift >= ALARM,
        cause=difference.cause,
    )


def _warnings(sources: Sequence[Source], periods: Periods, unmatched: float) -> Iterator[str]:
    for source in sources:
        yield from source.warnings
    if not periods.knows_errors:
        yield "errors were not compared, since a store of format 1 or of TraceVAE's has none."
    for source, side in zip(sources, (periods.before, periods.after), strict=True):
        if side.traces < FEW_TRACES:
            yield f"{source} has only {side.traces} traces, which can show only a large change."
        if side.orphans > _MANY_ORPHANS * side.spans:
            yield (
                f"{side.orphans:,} of the {side.spans:,} spans of {source} have lost their parent, so "
                "calls may only "
                "seem to be missing. Was a service not recorded?"
            )
    if unmatched > 0.25:
        yield (
            f"{100 * unmatched:.0f} % of the spans are of operations that only one period has. "
            "Are these the same system, and are ids and parameters left out of the operations' names?"
        )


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
    note = " ".join(comparison.warnings)
    tables = [Table("What changed", ["Service", "Score", "Reasons"], rows, note)] if rows else []
    message = " ".join([f"against {day}: {comparison.headline()}.", *(() if rows else comparison.warnings)])
    return Verdict(message, {"drift": comparison.drift}, tables)
