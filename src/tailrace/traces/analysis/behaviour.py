"""How a system behaved over a period: each operation's times and errors, and the calls that it made.

A handler's calls are counted by context, which is its operation and that of the handler that called it. So
a different mix of requests does not pass for a change in what a service does.
"""

from __future__ import annotations

from copy import copy

import numpy as np

from tailrace.sdk.arrays import NONE, last_by
from tailrace.traces.analysis.calls import Calls
from tailrace.traces.analysis.totals import Totals, pack
from tailrace.traces.spans import FIRST_START, NO_START

#: Added to a time before its logarithm is taken, since a few microseconds more or less mean nothing.
TIME_FLOOR_MS = 0.1
#: The same for a wait in a queue, which is measured between two hosts' clocks.
QUEUE_FLOOR_MS = 10


class Behaviour:
    def __init__(self) -> None:
        self.traces = self.spans = self.orphans = 0
        self.first_start, self.last_start = NO_START, FIRST_START
        #: By operation and, for a client span, its server's operation.
        self.times = Totals("log", "log_squared", "ms", "trace_ms")
        #: By the operations of a producer and its consumer.
        self.waits = Totals("log", "log_squared", "ms", "trace_ms")
        #: By operation.
        self.operations = Totals()
        #: By operation: the errors that began in it, and were not passed up by a child.
        self.errors = Totals()
        #: By context.
        self.handlers = Totals()
        #: By context and an operation that it calls: the handlers that do so, and how often they do.
        self.calls = Totals("log", "log_squared", "calls")
        #: By context and an operation in another service: the handlers that call no service after it.
        self.endings = Totals()

    def add(self, calls: Calls) -> None:
        self.traces += len(calls.trace_ids)
        self.spans += len(calls.trace)
        self.orphans += int(calls.is_orphan.sum())
        starts = calls.trace_starts[calls.trace_starts < NO_START]
        self.first_start = int(starts.min(initial=self.first_start))
        self.last_start = int(starts.max(initial=self.last_start))
        self._add_times(calls)
        self._add_errors(calls)
        self._add_calls(calls)

    def thinned(self, traces: int) -> Behaviour:
        """The same behaviour, as if it had been seen in at most so many traces."""
        thinned, share = copy(self), min(1, traces / self.traces)
        vars(thinned).update(
            {name: v.scaled(share) for name, v in vars(self).items() if isinstance(v, Totals)}
        )
        thinned.traces = min(traces, self.traces)
        return thinned

    def _add_times(self, calls: Calls) -> None:
        timed = np.flatnonzero(~np.isnan(calls.own_time))
        own_time, traces = calls.own_time[timed], calls.trace[timed]
        longest = calls.longest
        servers = np.append(calls.operation, NONE)[calls.server[timed]]
        log = np.log(own_time + TIME_FLOOR_MS)
        values = {"log": log, "log_squared": log * log, "ms": own_time, "trace_ms": longest[traces]}
        rows = self.times.add(pack(calls.operation[timed], servers), traces, **values)
        self.times.offer_examples(rows, own_time, calls.trace_ids, traces)

        waits, traces, log = calls.waits, calls.trace[calls.queued], np.log(calls.waits + QUEUE_FLOOR_MS)
        values = {"log": log, "log_squared": log * log, "ms": waits, "trace_ms": longest[traces] + waits}
        keys = pack(calls.operation[calls.parent[calls.queued]], calls.operation[calls.queued])
        self.waits.offer_examples(self.waits.add(keys, traces, **values), waits, calls.trace_ids, traces)

    def _add_errors(self, calls: Calls) -> None:
        self.operations.add(pack(calls.operation), calls.trace)
        is_origin = np.append(calls.failed, False)
        is_origin[calls.parent[calls.failed]] = False
        origins = np.flatnonzero(is_origin)
        rows = self.errors.add(pack(calls.operation[origins]), calls.trace[origins])
        self.errors.offer_examples(rows, np.zeros(len(rows)), calls.trace_ids, calls.trace[origins])

    def _add_calls(self, calls: Calls) -> None:
        operation, parent, trace = calls.operation, calls.parent, calls.trace
        handlers = calls.handlers
        entries, owners, callees, repeats = (
            handlers.entries,
            handlers.owners,
            handlers.callees,
            handlers.repeats,
        )
        caller = np.where(parent == NONE, NONE, operation[handlers.of_span[parent]])
        log = np.log(repeats)
        keys = pack(caller[owners], operation[owners], callees)
        rows = self.calls.add(keys, trace[owners], log=log, log_squared=log * log, calls=repeats)
        self.calls.offer_examples(rows, repeats, calls.trace_ids, trace[owners])

        rows = self.handlers.add(pack(caller[entries], operation[entries]), trace[entries])
        fewest_calls = -np.bincount(owners, minlength=len(parent))[entries]
        self.handlers.offer_examples(rows, fewest_calls, calls.trace_ids, trace[entries], handlers.tags)

        remote = entries[parent[entries] != NONE]
        owner = handlers.of_span[parent[remote]]
        # The caller's clock, where a client span gives it, since the callees' clocks may disagree.
        starts = calls.start[np.where(calls.server[parent[remote]] == NONE, remote, parent[remote])]
        latest = np.full(len(parent), np.iinfo(np.int64).min)
        np.maximum.at(latest, owner, starts)
        is_last = starts == latest[owner]
        last = last_by(owner[is_last], len(parent))
        owners = np.flatnonzero(last != NONE)
        keys = pack(caller[owners], operation[owners], operation[remote[is_last][last[owners]]])
        rows = self.endings.add(keys, trace[owners])
        self.endings.offer_examples(rows, np.zeros(len(rows)), calls.trace_ids, trace[owners])
