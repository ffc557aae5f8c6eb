"""Link a batch's spans into calls, and work out where each one's time went."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailrace.sdk.arrays import NONE, Array, follow, last_by, lowest_by, offsets_of, runs, scramble
from tailrace.traces.graphs.linking import link_spans
from tailrace.traces.ids.vocabulary import NameCodes
from tailrace.traces.spans import (
    CONSUMER,
    FAILED,
    NO_START,
    Name,
    SpanBatch,
    number_traces,
    possible_durations,
)


class Operations(NameCodes):
    """The names met so far in either source, with a code for each one's service."""

    def __init__(self, names: list[Name] | None = None) -> None:
        super().__init__(names)
        self._service_codes: dict[str, int] = {}
        self._services = np.zeros(0, np.int64)
        self._last: tuple[list[Name], Array] = [], self._services

    @property
    def services(self) -> Array:
        if added := [service for service, _ in self.names[len(self._services) :]]:
            codes = [self._service_codes.setdefault(service, len(self._service_codes)) for service in added]
            self._services = np.concatenate([self._services, codes])
        return self._services

    @property
    def service_names(self) -> list[str]:
        return list(self._service_codes)

    def link(self, batch: SpanBatch) -> Calls:
        """New names are added."""
        if batch.names is not self._last[0] or len(batch.names) != len(self._last[1]):
            self._last = batch.names, self.codes_of(batch.names)
        return link_calls(batch, self._last[1], self.services)


def tag_of(operations: Array) -> Array:
    """One of 63 bits. A handler's tag has a bit for each call, so a clear bit shows a missing one."""
    return 1 << scramble(operations) % 63


@dataclass(frozen=True)
class Handlers:
    """A handler is a service's entry span for one request, with all the spans of that service beneath it."""

    entries: Array  #: The index of each entry span.
    of_span: Array  #: For each span, its handler's entry span.
    #: For each handler and operation that it calls: the entry span, that operation, and how many times.
    owners: Array
    callees: Array
    repeats: Array
    tags: Array  #: For each entry span, the bits of its calls. See `tag_of`.


@dataclass(frozen=True)
class Calls:
    """The distinct spans of some whole traces. By default, an array has a value for each span."""

    trace_ids: Array  #: The two halves of each trace's id.
    trace_starts: Array
    trace: Array  #: An index into `trace_ids`.
    operation: Array
    parent: Array  #: The index of the parent span, or NONE.
    is_orphan: Array
    is_entry: Array  #: It has no parent, or its parent is in another service.
    failed: Array
    start: Array
    duration: Array  #: In milliseconds, or NaN.
    own_time: Array  #: The milliseconds in which none of its children ran, or NaN.
    #: For a client span, its one child in another service, and else NONE. Its own time is network wait.
    server: Array
    queued: Array  #: The index of each span that took its work from a queue.
    waits: Array  #: For each of those, the milliseconds from its parent's end to its start.

    @cached_property
    def longest(self) -> Array:
        """The milliseconds of each trace's longest span."""
        longest = np.zeros(len(self.trace_ids))
        np.fmax.at(longest, self.trace, self.duration)
        return longest

    @cached_property
    def handlers(self) -> Handlers:
        parent = self.parent
        of_span = follow(np.where(self.is_entry, np.arange(len(parent)), parent))
        children = np.flatnonzero(parent != NONE)
        children = children[self.is_entry[of_span[parent[children]]]]  # A cycle of parents has no handler.
        pairs = np.sort(of_span[parent[children]] << 32 | self.operation[children])
        starts, repeats = runs(pairs)
        entries = np.flatnonzero(self.is_entry)
        owners, callees, tags = (
            pairs[starts] >> 32,
            pairs[starts] & 0xFFFFFFFF,
            np.zeros(len(parent), np.int64),
        )
        np.bitwise_or.at(tags, owners, tag_of(callees))
        return Handlers(entries, of_span, owners, callees, repeats, tags[entries])


def link_calls(batch: SpanBatch, codes: Array, services: Array) -> Calls:
    """`codes` gives the operation of each of the batch's names, and `services` each operation's service."""
    spans = batch.spans
    traces, count = number_traces(spans)
    rows, parent = link_spans(traces, spans["span_id"], spans["parent_id"])
    if len(rows) < len(spans):  # Of spans with one id, the last counts, as in a graph.
        spans, traces = spans.take(rows), traces[rows]
    operation = codes[spans["name"]]
    service = services[operation]
    is_entry = (parent == NONE) | (service != service[parent])
    start, duration = np.ascontiguousarray(spans["start"]), possible_durations(spans["duration"])

    children = np.flatnonzero(parent != NONE)
    child_count = np.bincount(parent[children], minlength=len(spans))
    remote = children[is_entry[children]]
    server = np.full(len(spans), NONE)
    server[parent[remote]] = remote
    server[(child_count != 1) | is_entry] = NONE
    is_consumer = spans["flags"] & CONSUMER != 0
    # With no kind to tell, a span that is longer than its parent was not waited for, whatever the clocks say.
    queued = children[(is_consumer | (is_entry & (duration > duration[parent])))[children]]
    waits = (start[queued] - start[parent[queued]]) / 1000 - duration[parent[queued]]
    is_timed = (np.maximum(start[queued], start[parent[queued]]) < NO_START) & ~np.isnan(waits)
    server[parent[queued[is_consumer[queued] | (waits > 0)]]] = NONE
    examples = last_by(traces, count)
    return Calls(
        trace_ids=np.stack([spans["trace_high"][examples], spans["trace_low"][examples]], axis=1),
        trace_starts=lowest_by(traces, start, count),
        trace=traces,
        operation=operation,
        parent=parent,
        is_orphan=(spans["parent_id"] != 0) & (parent == NONE),
        is_entry=is_entry,
        failed=spans["flags"] & FAILED != 0,
        start=start,
        duration=duration,
        own_time=_own_times(start, duration, parent, is_entry, is_consumer, child_count),
        server=server,
        queued=queued[is_timed],
        waits=np.maximum(waits[is_timed], 0),
    )


def _own_times(
    start: Array, duration: Array, parent: Array, is_entry: Array, is_consumer: Array, child_count: Array
) -> Array:
    children = np.flatnonzero(parent != NONE)
    # Cut to about a month, so that sums of microseconds fit in 64 bits.
    length = np.rint(np.minimum(np.nan_to_num(duration), 2.0**31) * 1000).astype(np.int64)
    above = parent[children]
    room, own_length = length[above], length[children]
    offset = np.where(
        (start[children] == NO_START) | (start[above] == NO_START), 0, start[children] - start[above]
    )
    # Another host's clock may be off, so its span is moved to lie within its parent if it fits there.
    fits = is_entry[children] & ~is_consumer[children] & (own_length <= room)
    offset = np.where(fits, np.clip(offset, 0, np.maximum(room - own_length, 0)), offset)
    # With all the parents laid end to end on one line, one sort orders every parent's children.
    origin = offsets_of(length + 1)[above]
    begins, ends = origin + np.clip(offset, 0, room), origin + np.clip(offset + own_length, 0, room)
    order = np.argsort(begins, kind="stable")
    children, begins, ends = children[order], begins[order], ends[order]
    covered_until = np.maximum.accumulate(np.concatenate([[0], ends]))[:-1]
    added = np.maximum(ends - np.maximum(begins, covered_until), 0)
    waited = np.bincount(parent[children], added, len(length)).astype(float)
    # Reactive frameworks record a call beside the span that waits for it, and not beneath that span.
    earlier, later = children[:-1], children[1:]
    waits = (child_count[earlier] == 0) & ~is_entry[earlier] & (child_count[later] > 0)
    waited[earlier[waits]] = np.maximum(np.minimum(ends[:-1], ends[1:]) - begins[1:], 0)[waits]
    waited[parent[children[np.isnan(duration[children])]]] = (
        np.nan
    )  # An untimed child may have taken any part.
    return np.maximum(duration - waited / 1000, 0)
