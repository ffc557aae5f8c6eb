"""Find the stretches of time in which some kind of event is much commoner than in the rest of a period.

This is a scan statistic: for each kind of event, the window with the highest likelihood ratio of two rates
against one. Rates are per trace, so a daily rhythm in traffic is no burst.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from tailrace.sdk import UsageError
from tailrace.sdk.arrays import Array, offsets_of, owners, records, runs
from tailrace.sdk.errors import shown
from tailrace.traces.spans import FIRST_START, LAST_START, NO_START

MINUTE = 60 * 10**6
DAY = 1440 * MINUTE
TIME_COUNT = np.dtype([("time", "i8"), ("events", "i8")])

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_TIME_BITS, _FIRST_STEP = 39, 10**6
_MAX_CELLS, _MAX_PENDING = 1 << 21, 1 << 20
# A pause of a few seconds is ordinary, so a window is half a minute or more, in a period of several minutes.
_SHORTEST_WINDOW, _SHORTEST_PERIOD = MINUTE // 2, 5 * MINUTE
_LEAST_RATIO, _LEAST_EVENTS = 4, 5
# The scan starts from these multiples of an event's mean rate, to find long and short windows alike.
_BREAK_EVENS = (1.02, 1.4, 5)
# Chance gives log likelihood ratios up to about 4 above the logarithm of the places tried. Each further
# unit is nearly three times rarer.
_MARGIN = 10
_MAX_WINDOWS = 4


@dataclass(frozen=True)
class Window:
    """In microseconds since 1970. The end is not included."""

    start: int
    end: int

    @classmethod
    def of(cls, start: datetime | str | None, end: datetime | str | None) -> Window:
        window = cls(_microseconds(start, FIRST_START), _microseconds(end, LAST_START))
        if window.start >= window.end:
            raise UsageError(f"the window starts ({start}) at or after its end ({end}).")
        return window

    def holds(self, starts: Array) -> Array:
        return (starts >= self.start) & (starts < self.end)

    def holds_on_any_day(self, starts: Array) -> Array:
        return ((starts - self.start) % DAY < self.end - self.start) & (starts < NO_START)

    def is_like(self, other: Window) -> bool:
        shared = min(self.end, other.end) - max(self.start, other.start)
        return 2 * shared > max(self.end, other.end) - min(self.start, other.start)

    def as_text(self) -> tuple[str, str]:
        """In ISO 8601, to the second."""
        start, end = (
            _EPOCH + _MICROSECOND * min(max(time, FIRST_START), LAST_START) for time in (self.start, self.end)
        )
        return start.isoformat(timespec="seconds"), end.isoformat(timespec="seconds")


def _microseconds(moment: datetime | str | None, default: int) -> int:
    if moment is None:
        return default
    try:
        parsed = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    except ValueError:
        raise UsageError(f"{shown(moment)} is not a time such as 2026-01-31T14:05.") from None
    return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH) // _MICROSECOND


@dataclass(frozen=True)
class Burst:
    core: Window  #: From its first event to its last. No normal traces at the edges dilute these.
    extent: Window  #: When it likely began and ended.


class EventCounts:
    """Counts by kind of event and step of time. A step is a second, and doubles to bound memory."""

    def __init__(self) -> None:
        self.step = _FIRST_STEP
        self._keys, self._counts = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._pending: list[Array] = []

    def add(self, kinds: Array | int, times: Array) -> None:
        """A kind is a number below 2**24."""
        self._pending.append((kinds << _TIME_BITS | (times - FIRST_START) // self.step)[times < NO_START])
        if sum(map(len, self._pending)) > _MAX_PENDING:
            self._count_pending()

    def _count_pending(self) -> None:
        keys, counts = np.unique(np.concatenate([self._keys[:0], *self._pending]), return_counts=True)
        self._pending = []
        self._merge(np.concatenate([self._keys, keys]), np.concatenate([self._counts, counts]))
        while len(self._keys) > _MAX_CELLS and self.step < DAY:
            self.step *= 2
            kinds, steps = np.divmod(self._keys, 1 << _TIME_BITS)
            self._merge(kinds << _TIME_BITS | steps // 2, self._counts)

    def _merge(self, keys: Array, counts: Array) -> None:
        order = np.argsort(keys, kind="stable")
        firsts, sizes = runs(keys[order])
        self._keys, self._counts = (
            keys[order[firsts]],
            np.bincount(owners(sizes), counts[order]).astype(np.int64),
        )

    def cells(self) -> tuple[Array, Array, Array]:
        """The kind, the time at which its step starts, and the count, in that order."""
        self._count_pending()
        kinds, steps = np.divmod(self._keys, 1 << _TIME_BITS)
        return kinds, FIRST_START + steps * self.step, self._counts

    def by_time(self) -> Array:
        """Of the kind 0."""
        kinds, times, counts = self.cells()
        return records(TIME_COUNT, int(np.sum(kinds == 0)), time=times[kinds == 0], events=counts[kinds == 0])

    def period(self, stray_share: float = 0) -> Window | None:
        """When the kind 0 occurs. Up to `stray_share` of it may lie far before that, and as much after."""
        cells = self.by_time()
        if not len(cells):
            return None
        below, times = np.cumsum(cells["events"]), cells["time"]
        first, last = times[np.searchsorted(below, np.array([stray_share, 1 - stray_share]) * below[-1])]
        near = times[(times >= first - (last - first) // 10) & (times <= last + (last - first) // 10)]
        return Window(int(near[0]), int(near[-1]) + self.step)


class Bursts:
    def __init__(self) -> None:
        self._events = EventCounts()  # The kind 0 is the start of any trace.

    def add(self, trace_starts: Array, signs: Sequence[tuple[Array, Array]]) -> None:
        """Each of up to 8 signs is the operations that show it, and their traces. A trace counts once."""
        self._events.add(0, trace_starts)
        for number, (operations, traces) in enumerate(signs):
            pairs = np.sort(traces << 32 | (operations + 1) << 3 | number)
            pairs = pairs[runs(pairs)[0]]
            self._events.add(pairs & 0xFFFFFFFF, trace_starts[pairs >> 32])

    def clearest(self) -> list[Burst]:
        """A few that differ from each other, the clearest first."""
        period, step = self._events.period(), self._events.step
        if period is None or period.end - period.start < _SHORTEST_PERIOD:
            return []
        kinds, times, counts = self._events.cells()
        is_trace = kinds == 0
        trace_times, traces_before = times[is_trace], offsets_of(counts[is_trace])
        groups = owners(runs(kinds)[1])
        is_scanned = ~is_trace & (np.bincount(groups, counts)[groups] >= _LEAST_EVENTS)
        if not is_scanned.any():
            return []
        kinds, times, counts = kinds[is_scanned], times[is_scanned], counts[is_scanned]
        places = np.searchsorted(trace_times, times)
        scan = _Scan(kinds, counts, traces_before[places], traces_before[places + 1], int(traces_before[-1]))
        found = zip(*map(scan.best_windows, _BREAK_EVENS), strict=True)
        ratios, firsts, ends, unseen = map(np.concatenate, found)

        def window(first: int, end: int) -> Window:
            """Of the traces with these numbers, in order of time."""
            places = np.searchsorted(traces_before, [first, end - 1], "right") - 1
            start, last = trace_times[np.clip(places, 0, len(trace_times) - 1)].tolist()
            lacking = max(_SHORTEST_WINDOW - (last + step - start), 0) // 2
            return Window(start - lacking, last + step + lacking)

        clear = np.flatnonzero(ratios > _MARGIN + math.log(len(kinds)))
        chosen: list[Burst] = []
        for row in clear[np.lexsort((ends[clear], firsts[clear], -ratios[clear].round(6)))].tolist():
            core = window(firsts[row], ends[row])
            if not any(core.is_like(burst.core) for burst in chosen):
                chosen.append(Burst(core, window(firsts[row] - unseen[row], ends[row] + unseen[row])))
            if len(chosen) == _MAX_WINDOWS:
                break
        return chosen


class _Scan:
    """Cells in order of kind and time, each with the number of traces before its start and before its end."""

    def __init__(
        self, kinds: Array, counts: Array, before_start: Array, before_end: Array, traces: int
    ) -> None:
        self._firsts, sizes = runs(kinds)
        self._groups, self._traces = owners(sizes), traces
        self._before_start, self._before_end = before_start, before_end
        self._events_before = offsets_of(counts)
        self._totals = np.add.reduceat(counts, self._firsts)

    def best_windows(self, break_even: float) -> tuple[Array, Array, Array, Array]:
        """For each kind, a window's log likelihood ratio and the traces before its start and its end.

        Also the median number of traces between a change and the first that shows it.
        """
        mean = self._totals / self._traces
        inside, outside, _ = self._rates(*self._richest(break_even * mean))
        # With the rates that were found, the edges fall where each of them is as likely as the other.
        inside = np.maximum(inside, 1.01 * outside)
        first, last = self._richest((inside - outside) / np.log(inside / outside))
        inside, outside, events = self._rates(first, last)
        ratios = events * np.log(inside / mean) + (self._totals - events) * np.log(outside / mean)
        is_burst = (inside >= _LEAST_RATIO * outside) & (events >= _LEAST_EVENTS)
        unseen = np.floor(math.log(2) * (1 / inside - 1))
        return np.where(is_burst, ratios, 0), self._before_start[first], self._before_end[last], unseen

    def _rates(self, first: Array, last: Array) -> tuple[Array, Array, Array]:
        events = self._events_before[last + 1] - self._events_before[first]
        traces = self._before_end[last] - self._before_start[first]
        outside = np.maximum(self._totals - events, 0.5) / np.maximum(self._traces - traces, 0.5)
        return events / traces, outside, events

    def _richest(self, rates: Array) -> tuple[Array, Array]:
        """For each kind, the run of cells with the most events beyond what its rate would give."""
        groups, rate = self._groups, rates[self._groups]
        opening = self._events_before[:-1] - rate * self._before_start
        closing = self._events_before[1:] - rate * self._before_end
        # Each kind is lowered beneath those before it, so that one running minimum serves them all.
        lowered = opening - np.cumsum(np.append(0, 2 * self._totals + rates * self._traces + 1))[groups]
        cells = np.arange(len(groups))
        first = np.maximum.accumulate(np.where(lowered == np.minimum.accumulate(lowered), cells, 0))
        gains = closing - opening[first]
        last = np.maximum.reduceat(
            np.where(gains == np.maximum.reduceat(gains, self._firsts)[groups], cells, 0), self._firsts
        )
        return first[last], last
