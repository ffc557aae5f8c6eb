"""Whom `score` blames for a slow span or an odd call. The rules are those of `compare`."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tailrace.sdk.arrays import NONE, Array
from tailrace.traces.analysis.calls import Calls, Operations
from tailrace.traces.analysis.normal import LATENCY_LIMIT, MISSING, Normal
from tailrace.traces.analysis.time_changes import Links
from tailrace.traces.analysis.totals import Totals, pack, unpack


class Blame:
    """A wait on the network is the callee's, unless the caller's other calls in the slow traces wait too."""

    def __init__(self, model: Normal, day: Iterable[Calls], operations: Operations) -> None:
        self._model, self._operations, waits = model, operations, Totals("rise")
        for calls in day:
            scores, _ = model.latency_scores(calls, calls.longest)
            is_client = (calls.server != NONE) & ~np.isnan(calls.own_time)
            is_slow = np.bincount(calls.trace, is_client & (scores >= LATENCY_LIMIT)) > 0
            rows = np.flatnonzero(is_client & is_slow[calls.trace])
            keys = pack(calls.operation[rows], calls.operation[calls.server[rows]])
            waits.add(
                keys, calls.trace[rows], rise=model.times.rises(calls.operation[rows], calls.own_time[rows])
            )
        links, sums = Links(), waits.at(waits.keys)
        ends = [[operations.names[code][0] for code in unpack(key, 2)] for key in waits.keys.tolist()]
        rises = (sums["rise"] / sums["count"]).tolist()
        for (caller, callee), rise, traces in zip(ends, rises, sums["traces"].tolist(), strict=True):
            links.add(caller, callee, rise, traces)
        is_callers = [
            rise > 0 and links.suspects(caller, callee, rise)[callee] < 1
            for (caller, callee), rise in zip(ends, rises, strict=True)
        ]
        self._slow_callers = waits.keys[np.array(is_callers, bool)]

    def for_slow(self, calls: Calls, spans: Array) -> Array:
        """The operation to blame for each span's own time. `spans` may have NONE."""
        operations = np.append(calls.operation, NONE)
        own, server = operations[spans], operations[np.append(calls.server, NONE)[spans]]
        return np.where((server == NONE) | np.isin(pack(own, server), self._slow_callers), own, server)

    def for_odd(self, calls: Calls, handlers: Array, callees: Array, reasons: Array) -> Array:
        """An operation of the service to blame: the handler, or a callee that is called and is silent."""
        blamed = np.append(calls.operation, NONE)[handlers]
        has_children = np.bincount(calls.parent + 1, minlength=len(calls.parent) + 1)[1:] > 0
        leaves = np.flatnonzero(~has_children & ~calls.is_entry)
        traces = calls.trace[leaves]
        is_asked = (reasons[traces] == MISSING) & (calls.handlers.of_span[leaves] == handlers[traces])
        silent = traces[is_asked & self._model.is_client_of(calls.operation[leaves], callees[traces])]
        blamed[silent] = callees[silent]
        return blamed
