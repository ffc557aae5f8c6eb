"""Operations whose own time changed, and calls whose wait on the network or in a queue did."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from tailrace.sdk.arrays import NONE, Array
from tailrace.traces.analysis.findings import MIN_Z, Finding, Periods, milliseconds, suspects
from tailrace.traces.analysis.significance import compare_logs
from tailrace.traces.analysis.totals import Totals, unpack

# How likely each end of a slow link is its cause, before their other links are looked at.
_CALLER_PRIOR, _CALLEE_PRIOR = 0.25, 0.6
# A change in one trace of a thousand counts half as much as one in them all.
_REACH = 0.1
# What getting faster counts beside getting slower.
_FASTER = 0.25
# How well a producer explains a long wait in its queue, beside the consumer that is behind.
_PRODUCER = 0.25


def _compare(
    periods: Periods, earlier: Totals, later: Totals
) -> tuple[Array, Array, Array, Array, list[Array]]:
    """The keys that both have, and for each: its rise, z score, size, and mean in each period."""
    keys = np.intersect1d(earlier.keys, later.keys, assume_unique=True)
    before, after = earlier.at(keys), later.at(keys)
    rises, z = compare_logs(before, after)
    means = [side["ms"] / side["count"] for side in (before, after)]
    slower = {name: np.where(rises > 0, after[name], before[name]) for name in before}
    # The part of the slower period's requests that this difference makes up.
    added = np.maximum((means[1] - means[0]) * np.sign(rises), 0) * slower["count"] / slower["traces"]
    weight = np.minimum(added / np.maximum(slower["trace_ms"] / slower["count"], 1e-9), 1)
    sizes = np.sqrt(-np.expm1(-np.abs(rises)) * weight) * np.where(rises > 0, 1, _FASTER)
    sizes *= (slower["traces"] / np.where(rises > 0, periods.after.traces, periods.before.traces)) ** _REACH
    return keys, rises, z, sizes, means


def _change(rise: float, means: list[Array], row: int) -> str:
    old, new = (milliseconds(mean[row]) for mean in means)
    return f"{'rose' if rise > 0 else 'fell'} from {old} to {new} on average"


def wait_changes(periods: Periods) -> Iterator[Finding]:
    keys, rises, z, sizes, means = _compare(periods, periods.before.waits, periods.after.waits)
    for row in np.flatnonzero((z >= MIN_Z) & (sizes > 0)).tolist():
        (producer, consumer), rise = unpack(int(keys[row]), 2), float(rises[row])
        text = (
            f"wait in the queue from {periods.name(producer)} to {periods.name(consumer)} "
            f"{_change(rise, means, row)}"
        )
        weights = suspects((periods.service(producer), _PRODUCER), (periods.service(consumer), 1.0))
        examples = partial(periods.after.waits.examples, int(keys[row])) if rise > 0 else list
        yield Finding(
            f"queue to {periods.service(consumer)}", text, float(sizes[row]), float(z[row]), weights, examples
        )


def time_changes(periods: Periods) -> Iterator[Finding]:
    keys, rises, z, sizes, means = _compare(periods, periods.before.times, periods.after.times)
    after = periods.after.times.at(keys)
    pairs = [unpack(key, 2) for key in keys.tolist()]
    links = Links()
    for (operation, server), rise, traces in zip(
        pairs, rises.tolist(), after["traces"].tolist(), strict=True
    ):
        if server != NONE:
            links.add(periods.service(operation), periods.service(server), rise, traces)
    for row in np.flatnonzero((z >= MIN_Z) & (sizes > 0)).tolist():
        (operation, server), rise = pairs[row], float(rises[row])
        change = _change(rise, means, row)
        if server == NONE:
            topic, weights = f"time in {periods.service(operation)}", {periods.service(operation): 1.0}
            text = f"own time in {periods.name(operation)} {change}"
        else:
            topic = f"wait from {periods.service(operation)} to {periods.name(server)}"
            weights = links.suspects(periods.service(operation), periods.service(server), rise)
            text = f"network wait from {periods.service(operation)} to {periods.name(server)} {change}"
        examples = partial(periods.after.times.examples, int(keys[row])) if rise > 0 else list
        yield Finding(topic, text, float(sizes[row]), float(z[row]), weights, examples)


class Links:
    """The rise in wait between each two services. A slow host slows all its links, and so shows itself."""

    def __init__(self) -> None:
        self._outgoing: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(dict)
        self._incoming: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(dict)

    def add(self, caller: str, callee: str, rise: float, traces: float) -> None:
        rises = self._outgoing[caller].setdefault(callee, [])
        rises.append((rise, traces))
        self._incoming[callee][caller] = rises

    def suspects(self, caller: str, callee: str, rise: float) -> dict[str, float]:
        support = {
            caller: _support(self._outgoing[caller], callee, rise, _CALLER_PRIOR),
            callee: _support(self._incoming[callee], caller, rise, _CALLEE_PRIOR),
        }
        return {service: value / max(support.values()) for service, value in support.items()}


def _support(
    links: Mapping[str, list[tuple[float, float]]], other_end: str, rise: float, prior: float
) -> float:
    """The share of a service's other links that changed as this one did."""
    alike = [
        math.fsum(min(1, max(0, 2 * other / rise)) * traces for other, traces in rises)
        / sum(n for _, n in rises)
        for service, rises in links.items()
        if service != other_end
    ]
    return (prior + sum(alike)) / (1 + len(alike))
