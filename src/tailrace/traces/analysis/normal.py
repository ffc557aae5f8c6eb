"""What normal traces look like, and how far a span or a handler is from that."""

from __future__ import annotations

import numpy as np

from tailrace.sdk.arrays import NONE, Array, offsets_of, owners, ranges, runs, scramble
from tailrace.traces.analysis.behaviour import QUEUE_FLOOR_MS, TIME_FLOOR_MS
from tailrace.traces.analysis.calls import Calls, Handlers
from tailrace.traces.analysis.totals import Totals, last_of, pack, without_last

#: Why a trace's structure is unusual.
REASONS = (
    "missing call",
    "rare call",
    "repeated call",
    "new set of calls",
    "new entry point",
    "missing parent",
)
MISSING, RARE, REPEATED, NEW_SET, NEW_ENTRY, NO_PARENT = range(6)

#: From these scores on, a trace counts as unusual.
STRUCTURE_LIMIT, LATENCY_LIMIT = 2.0, 4.0

_BINS_PER_E = 16  # Own times are counted in bins that are about 6 % wide.
_Z_OF_95_PERCENT = 1.645
# However steady an operation is, a fifth more or less is no anomaly.
_LEAST_SPREAD = 0.2
# A span that adds less than this share to its trace's time has its score cut.
_NOTICEABLE = 0.2


def _shapes(handlers: Handlers, calls: Calls) -> Array:
    """For each entry span, a hash of its operation and the set of those that it calls."""
    shapes = np.zeros(len(calls.operation), np.int64)
    np.add.at(shapes, handlers.owners, scramble(handlers.callees))
    return scramble(shapes[handlers.entries]) ^ calls.operation[handlers.entries]


def _bins(times: Array, floor: float) -> Array:
    return np.rint(_BINS_PER_E * np.log1p(times / floor)).astype(np.int64)


class NormalCounts:
    def __init__(self) -> None:
        self.traces = 0
        self.times = Totals()  #: By operation and bin of own time.
        self.waits = Totals()  #: By a consumer's operation and bin of wait.
        self.links = Totals()  #: By the operations of a client span and its server.
        self.entries = Totals()  #: By a handler's operation.
        self.calls = Totals()  #: By a handler's operation, one that it calls, and how many times it does.
        self.shapes = Totals("operation")

    def add(self, calls: Calls) -> None:
        self.traces += len(calls.trace_ids)
        timed = np.flatnonzero(~np.isnan(calls.own_time))
        self.times.add(
            pack(calls.operation[timed], _bins(calls.own_time[timed], TIME_FLOOR_MS)), calls.trace[timed]
        )
        queued, clients = calls.queued, np.flatnonzero(calls.server != NONE)
        self.waits.add(pack(calls.operation[queued], _bins(calls.waits, QUEUE_FLOOR_MS)), calls.trace[queued])
        self.links.add(
            pack(calls.operation[clients], calls.operation[calls.server[clients]]), calls.trace[clients]
        )
        handlers, operation = calls.handlers, calls.operation
        entries = handlers.entries
        self.entries.add(pack(operation[entries]), calls.trace[entries])
        keys = pack(operation[handlers.owners], handlers.callees, np.minimum(handlers.repeats, 1 << 20))
        self.calls.add(keys, calls.trace[handlers.owners])
        self.shapes.add(_shapes(handlers, calls), calls.trace[entries], operation=operation[entries])


def _look_up(keys: Array, values: Array, wanted: Array, absent: float = 0) -> Array:
    """`keys` are sorted."""
    places = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, NONE)[places] == wanted, np.append(values, absent)[places], absent)


class Spreads:
    """Each operation's median and 95th percentile, which a few anomalies among normal traces hardly move."""

    def __init__(self, times: Totals, floor: float) -> None:
        starts, sizes = runs(without_last(times.keys))
        below = offsets_of(times.at(times.keys)["count"].astype(np.int64))
        spans = below[starts + sizes] - below[starts]
        median, high = (
            last_of(times.keys[np.searchsorted(below, below[starts] + np.ceil(share * spans)) - 1])
            / _BINS_PER_E
            for share in (0.5, 0.95)
        )
        self._floor, self._timed, self._median = floor, without_last(times.keys[starts]), median
        # A few spans say little about their spread.
        self._spread = np.maximum((high - median) / _Z_OF_95_PERCENT, _LEAST_SPREAD) + 1 / np.sqrt(spans) / 2

    def rises(self, operations: Array, times: Array) -> Array:
        """On a logarithmic scale."""
        return np.log1p(times / self._floor) - _look_up(self._timed, self._median, pack(operations))

    def scores(self, operations: Array, times: Array, trace_times: Array) -> Array:
        rises = self.rises(operations, times)
        scores = rises / _look_up(self._timed, self._spread, pack(operations), np.inf)
        share = (times + self._floor) * -np.expm1(-rises) / np.maximum(trace_times, TIME_FLOOR_MS)
        return np.maximum(scores, 0) * np.sqrt(np.clip(share / _NOTICEABLE, 0, 1))


class Normal:
    def __init__(self, counts: NormalCounts) -> None:
        self._traces = counts.traces
        self._entries, self._entry_counts = (
            counts.entries.keys,
            counts.entries.at(counts.entries.keys)["count"],
        )
        self.times, self._waits = Spreads(counts.times, TIME_FLOOR_MS), Spreads(counts.waits, QUEUE_FLOOR_MS)
        self._links = counts.links.keys
        # Sorted keys put the counts of one call together, with the most repeats last.
        keys = counts.calls.keys
        starts, sizes = runs(without_last(keys))
        self._calls, self._most_repeats = without_last(keys[starts]), last_of(keys[starts + sizes - 1])
        self._call_counts = np.bincount(owners(sizes), counts.calls.at(keys)["count"])
        # Only the absence of these tells anything, and a handler may have thousands of rare calls.
        requests = _look_up(self._entries, self._entry_counts, without_last(self._calls))
        self._usual = np.flatnonzero(self._call_counts >= requests / 4)
        self._shapes, shapes = counts.shapes.keys, counts.shapes.at(counts.shapes.keys)
        once = pack(shapes["operation"][shapes["count"] == 1].astype(np.int64))
        self._shapes_seen_once = np.bincount(
            np.searchsorted(self._entries, once), minlength=len(self._entries)
        )

    def is_client_of(self, operations: Array, servers: Array) -> Array:
        return np.isin(pack(operations, servers), self._links)

    def latency_scores(self, calls: Calls, trace_times: Array) -> tuple[Array, Array]:
        """For each span, by how many deviations its own time and its wait in a queue are above normal."""
        trace_times, queued = trace_times[calls.trace], calls.queued
        waits = np.zeros(len(calls.trace))
        waits[queued] = self._waits.scores(
            calls.operation[queued], calls.waits, trace_times[queued] + calls.waits
        )
        return self.times.scores(calls.operation, np.nan_to_num(calls.own_time), trace_times), waits

    def structure_scores(self, calls: Calls) -> tuple[Array, Array, Array, Array]:
        """All that is odd in the traces: the span, the operation to blame, the reason, and the score.

        A score of 3 means that about one normal handler in a thousand is so.
        """
        handlers, operation = calls.handlers, calls.operation
        seen = _look_up(self._entries, self._entry_counts, pack(operation))
        entries, is_known = handlers.entries, seen[handlers.entries] > 0

        keys = pack(operation[handlers.owners], handlers.callees)
        rarity = _rarity(_look_up(self._calls, self._call_counts, keys), seen[handlers.owners])
        is_repeated = handlers.repeats > 2 * _look_up(self._calls, self._most_repeats, keys, np.inf)
        rarity = np.where(is_repeated, _rarity(0, seen[handlers.owners]), rarity)
        present = handlers.owners, handlers.callees, np.where(is_repeated, REPEATED, RARE), rarity

        first, end = (
            np.searchsorted(without_last(self._calls[self._usual]), pack(operation[entries]), side)
            for side in ("left", "right")
        )
        usual, owner = self._usual[ranges(first, end - first)], np.repeat(entries, end - first)
        is_absent = ~np.isin(
            owner << 32 | last_of(self._calls[usual]), handlers.owners << 32 | handlers.callees
        )
        usual, owner = usual[is_absent], owner[is_absent]
        rarity = _rarity(seen[owner] - self._call_counts[usual], seen[owner])
        absent = owner, last_of(self._calls[usual]), np.full(len(owner), MISSING), rarity

        # Sets that were seen only once tell how often a new one comes (the Good-Turing estimate).
        new = entries[is_known & ~np.isin(_shapes(handlers, calls), self._shapes)]
        rarity = _rarity(_look_up(self._entries, self._shapes_seen_once, pack(operation[new])), seen[new])
        new_sets = new, operation[new], np.full(len(new), NEW_SET), rarity

        roots = entries[~is_known & (calls.parent[entries] == NONE)]
        reasons = np.where(calls.is_orphan[roots], NO_PARENT, NEW_ENTRY)
        new_roots = roots, operation[roots], reasons, np.full(len(roots), _rarity(0, self._traces))
        spans, blamed, reasons, scores = map(
            np.concatenate, zip(present, absent, new_sets, new_roots, strict=True)
        )
        return spans, blamed, reasons, scores


def _rarity(times: Array | int, chances: Array | int) -> Array:
    """Half a case is added, so that what never happened is rare in keeping with how often it could have."""
    return np.where(chances, -np.log10((times + 0.5) / (chances + 1)), 0)
