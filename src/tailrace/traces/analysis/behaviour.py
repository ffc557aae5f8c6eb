"""How a system behaved over a period: each operation's times and errors, and the calls that it made.

A handler's calls are counted by context, which is its operation and that of the handler that called it. So
a different mix of requests does not pass for a change in what a service does.
"""

from __future__ import annotations

import numpy as np

from tailrace.sdk.arrays import NONE, Array, last_by, scramble
from tailrace.traces.analysis.calls import Calls
from tailrace.traces.analysis.totals import Totals, pack

#: Added to a time before its logarithm is taken, since a few microseconds more or less mean nothing.
TIME_FLOOR_MS = 0.1


def tag_of(operations: Array) -> Array:
    """One of 63 bits. A handler's tag has a bit for each call, so a clear bit shows a missing one."""
    return 1 << scramble(operations) % 63


class Behaviour:
    def __init__(self) -> None:
        self.traces = self.spans = self.orphans = 0
        #: By operation and, for a client span, its server's operation.
        self.times = Totals("log", "log_squared", "ms", "trace_ms")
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
        self._add_times(calls)
        self._add_errors(calls)
        self._add_calls(calls)

    def _add_times(self, calls: Calls) -> None:
        timed = np.flatnonzero(~np.isnan(calls.own_time))
        own_time, traces = calls.own_time[timed], calls.trace[timed]
        longest = np.zeros(len(calls.trace_ids))
        np.maximum.at(longest, traces, calls.duration[timed])
        servers = np.append(calls.operation, NONE)[calls.server[timed]]
        log = np.log(own_time + TIME_FLOOR_MS)
        values = {"log": log, "log_squared": log * log, "ms": own_time, "trace_ms": longest[traces]}
        rows = self.times.add(pack(calls.operation[timed], servers), traces, **values)
        self.times.offer_examples(rows, own_time, calls.trace_ids, traces)

    def _add_errors(self, calls: Calls) -> None:
        self.operations.add(pack(calls.operation), calls.trace)
        is_origin = np.append(calls.failed, False)
        is_origin[calls.parent[calls.failed]] = False
        origins = np.flatnonzero(is_origin)
        rows = self.errors.add(pack(calls.operation[origins]), calls.trace[origins])
        self.errors.offer_examples(rows, np.zeros(len(rows)), calls.trace_ids, calls.trace[origins])

    def _add_calls(self, calls: Calls) -> None:
        operation, parent, trace = calls.operation, calls.parent, calls.trace
        handlers = calls.handlers()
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
        tags = np.zeros(len(parent), np.int64)
        np.bitwise_or.at(tags, owners, tag_of(callees))
        fewest_calls = -np.bincount(owners, minlength=len(parent))[entries]
        self.handlers.offer_examples(rows, fewest_calls, calls.trace_ids, trace[entries], tags[entries])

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
