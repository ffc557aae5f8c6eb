"""Find the window of a period in which a change lies.

While the period is read, single spans that are odd are counted by time. Where such spans come in a burst, the
traces of that window are compared with the earlier period, just as a whole period is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tailrace.sdk.arrays import Array, lowest_by
from tailrace.traces.analysis.behaviour import QUEUE_FLOOR_MS, TIME_FLOOR_MS, Behaviour
from tailrace.traces.analysis.bursts import Burst, Bursts, Window
from tailrace.traces.analysis.calls import Calls, Operations, tag_of
from tailrace.traces.analysis.differences import Difference
from tailrace.traces.analysis.findings import Periods
from tailrace.traces.analysis.totals import Totals, last_of, without_last
from tailrace.traces.spans import SpanBatch, number_traces

FEW_TRACES = 20
#: A value is odd from so many deviations above its usual logarithm, and at least so many times the usual.
_ODD, _VERY_ODD = (2, 1.5), (3.5, 3)
_USUAL_CALL = 0.9


class Watch:
    """Counts the spans that would be odd in `usual`, which has `count` operations."""

    def __init__(self, usual: Behaviour, count: int) -> None:
        self.bursts, self._count = Bursts(), count
        timed = last_of(without_last(usual.times.keys))
        self._slow = [
            self._limits(usual.times, timed, level, -np.inf) - TIME_FLOOR_MS for level in (_ODD, _VERY_ODD)
        ]
        self._long_wait = self._limits(usual.waits, last_of(usual.waits.keys), _ODD, np.inf) - QUEUE_FLOOR_MS
        keys = usual.calls.keys
        handlers, callees = last_of(without_last(keys)), last_of(keys)
        self._many_calls = self._limits(usual.calls, callees, _ODD, np.inf)

        requests = np.bincount(
            last_of(usual.handlers.keys), usual.handlers.at(usual.handlers.keys)["count"], count
        )
        pairs, places = np.unique(handlers << 32 | callees, return_inverse=True)
        is_usual = np.bincount(places, usual.calls.at(keys)["count"]) >= _USUAL_CALL * requests[pairs >> 32]
        self._usual_tags, self._known_tags = np.zeros((2, count + 1), np.int64)
        np.bitwise_or.at(self._known_tags, handlers, tag_of(callees))
        np.bitwise_or.at(self._usual_tags, pairs[is_usual] >> 32, tag_of(pairs[is_usual] & 0xFFFFFFFF))

    def _limits(self, totals: Totals, operations: Array, level: tuple[float, float], unknown: float) -> Array:
        """For each operation, and last for any new one, the value above which it is odd."""
        sums = totals.at(totals.keys)
        count, log, squared = (
            np.bincount(operations, sums[name], self._count + 1) for name in ("count", "log", "log_squared")
        )
        mean = log / np.maximum(count, 1)
        spread = np.sqrt(np.maximum(squared / np.maximum(count, 1) - mean**2, 0))
        return np.where(count, np.exp(mean + np.maximum(level[0] * spread, np.log(level[1]))), unknown)

    def add(self, calls: Calls) -> None:
        known, handlers = np.minimum(calls.operation, self._count), calls.handlers
        entries, tags = handlers.entries, handlers.tags
        odd = [
            *(np.flatnonzero(calls.own_time > limits[known]) for limits in self._slow),
            np.flatnonzero(calls.failed),
            calls.queued[calls.waits > self._long_wait[known[calls.queued]]],
            entries[self._usual_tags[known[entries]] & ~tags != 0],
            entries[tags & ~self._known_tags[known[entries]] != 0],
            handlers.owners[handlers.repeats > self._many_calls[np.minimum(handlers.callees, self._count)]],
        ]
        self.bursts.add(calls.trace_starts, [(calls.operation[rows], calls.trace[rows]) for rows in odd])


def traces_in(batch: SpanBatch, choices: Sequence[Callable[[Array], Array]]) -> Iterator[SpanBatch]:
    """For each choice, the traces whose start it takes."""
    traces, count = number_traces(batch.spans)
    starts = lowest_by(traces, batch.spans["start"], count)
    return (replace(batch, spans=batch.spans.compress(takes(starts)[traces])) for takes in choices)


def behaviours_in(
    batches: Iterable[SpanBatch], operations: Operations, choices: Sequence[Callable[[Array], Array]]
) -> list[Behaviour]:
    behaviours = [Behaviour() for _ in choices]
    for batch in batches:
        for behaviour, chosen in zip(behaviours, traces_in(batch, choices), strict=True):
            if len(chosen.spans):
                behaviour.add(operations.link(chosen))
    return behaviours


def find_incident(
    periods: Periods, bursts: list[Burst], operations: Operations, *read: Callable[[], Iterable[SpanBatch]]
) -> tuple[Window, Difference] | None:
    """The first of the bursts that shows a change. `read` gives the earlier and the later period's spans."""
    if not bursts:
        return None
    insides = behaviours_in(read[1](), operations, [burst.core.holds for burst in bursts])
    changed = [
        (burst, inside, difference)
        for burst, inside in zip(bursts, insides, strict=True)
        if inside.traces and (difference := Difference.between(replace(periods, after=inside))).is_change
    ]
    if not changed:
        return None
    same_times = behaviours_in(
        read[0](), operations, [burst.core.holds_on_any_day for burst, _, _ in changed]
    )
    for (burst, inside, difference), same_time in zip(changed, same_times, strict=True):
        within = replace(periods, after=inside)
        usual = _rhythm(difference, within, same_time) if same_time.traces else set()
        if (beyond := Difference.between(within, usual)).is_change:
            return burst.extent, beyond.by_breadth(within, usual)
    return None


def _rhythm(difference: Difference, periods: Periods, same_time: Behaviour) -> set[str]:
    """The topics on which the earlier period differed alike at that time of day, as in a nightly job."""
    usual = Difference.between(replace(periods, after=same_time)).sizes()
    beyond = Difference.between(replace(periods, before=same_time)).sizes()
    return {
        topic
        for topic, size in difference.sizes().items()
        if usual.get(topic, 0) >= size / 2 > beyond.get(topic, 0)
    }
