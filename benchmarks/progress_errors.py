"""How the error of a time left is measured, for logs of any kind."""

import statistics
from collections.abc import Callable, Iterable

from tailrace.progress import Snapshot

#: A snapshot at some moment of a run, the true time left then, and the length of the run.
Cut = tuple[Snapshot, float, float]


def by_estimate(snapshot: Snapshot) -> float | None:
    return snapshot.eta_seconds


def by_current_rate(snapshot: Snapshot) -> float | None:
    rate = snapshot.current_per_minute
    return (snapshot.counts.total - snapshot.counts.complete) / rate * 60 if rate else None


def median_error(cuts: Iterable[Cut], rule: Callable[[Snapshot], float | None] = by_estimate) -> float:
    """As a share of the attempt's length. No estimate counts as wholly wrong."""
    return statistics.median(
        1.0 if rule(snapshot) is None else abs(rule(snapshot) - left) / length
        for snapshot, left, length in cuts
    )
