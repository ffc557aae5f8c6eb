"""Zipkin's rules: a span may be reported in parts, and a client and its servers share one span id.

No step here depends on the order of the records.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from tailrace.sdk.arrays import Array
from tailrace.sdk.arrow import number_pairs
from tailrace.traces.spans import (
    CLIENT,
    ENDPOINT_PARTS,
    MERGED_AWAY,
    NO_SERVICE,
    NO_START,
    SERVER,
    SHARED,
    ZIPKIN,
    Name,
)

# Past this many hosts for one span id, a record is compared only with the latest ones.
_COMPARED_SPANS = 64


@dataclass(slots=True)
class _Part:
    """One record, or several once they are merged."""

    rows: list[int]
    service: str
    operation: str
    parent_id: int
    start: int
    duration: float
    endpoint: int
    flags: int

    def completeness(self) -> tuple[Any, ...]:
        """A key that sorts the part that says most first, and is equal only for equal parts."""
        longest = math.inf if math.isnan(self.duration) else -self.duration
        is_vague = self.service == NO_SERVICE, longest == math.inf, self.start == NO_START
        values = self.service, self.operation, self.parent_id, -self.endpoint, self.flags
        return *is_vague, not self.flags & (CLIENT | SERVER | SHARED), self.start, longest, *values

    def fits(self, part: _Part) -> bool:
        """Whether nothing in `part`, which is no more complete than this, says that it is another span."""
        if NO_SERVICE not in (self.service, part.service) and self.service != part.service:
            return False
        for mask in ENDPOINT_PARTS:
            if self.endpoint & mask and part.endpoint & mask and (self.endpoint ^ part.endpoint) & mask:
                return False
        both = self.flags | part.flags
        if both & CLIENT and both & (SERVER | SHARED) and (self.flags ^ part.flags) & (CLIENT | SHARED):
            return False
        # A record with times that is not shared and names no kind is the client of one that is shared.
        unshared = part if self.flags & SHARED else self
        is_client = not unshared.flags & (SERVER | SHARED) and not math.isnan(unshared.duration)
        return not (both & SHARED and is_client)

    def absorb(self, part: _Part) -> None:
        self.rows += part.rows
        self.service = part.service if self.service == NO_SERVICE else self.service
        self.operation = self.operation or part.operation
        self.parent_id = self.parent_id or part.parent_id
        self.start = part.start if self.start == NO_START else self.start
        if math.isnan(self.duration) or (not self.duration and part.duration > 0):
            self.duration = part.duration
        self.endpoint |= part.endpoint
        self.flags |= part.flags


def merge_parts(spans: Array, traces: Array, names: Sequence[Name], code_of: Callable[[Name], int]) -> Array:
    """Make each Zipkin span one record, and give its other records the flag MERGED_AWAY.

    `code_of` numbers a name that two parts make up. Returns each span's rank among those that have its id
    and are on its side, client or server.
    """
    rows = np.flatnonzero(spans["flags"] & ZIPKIN)
    flags = spans["flags"][rows]
    groups, count = number_pairs(traces[rows], spans["span_id"][rows])

    def in_group(mask: Array) -> Array:
        return np.bincount(groups[mask], minlength=count)[groups]

    is_client = flags & (CLIENT | SHARED) == CLIENT
    is_server = (flags & SHARED != 0) | ((flags & (CLIENT | SERVER) == SERVER) & (in_group(is_client) > 0))
    is_client |= (flags & (SERVER | SHARED) == 0) & ~np.isnan(spans["duration"][rows])
    sizes = np.bincount(groups)[groups]
    # One client and one server are by far the commonest case, and need no merging.
    is_pair = (sizes == 2) & (in_group(is_server) == 1) & (in_group(is_client) == 1)
    spans["flags"][rows[is_pair & is_server]] |= SHARED

    ranks = np.zeros(len(spans), np.int64)
    others = np.flatnonzero((sizes > 1) & ~is_pair)
    others = others[np.argsort(groups[others], kind="stable")]
    fields = ["name", "parent_id", "start", "duration", "endpoint", "flags"]
    listed = zip(
        groups[others].tolist(), rows[others].tolist(), spans[rows[others]][fields].tolist(), strict=True
    )
    kept, values, merged_away = [], [], []
    for _, members in groupby(listed, lambda member: member[0]):
        seen = {0: 0, SHARED: 0}
        for span in _merged([_Part([row], *names[name], *rest) for _, row, (name, *rest) in members]):
            first, *later = sorted(span.rows)
            name = code_of((span.service, span.operation))
            values.append((name, span.parent_id, span.start, span.duration, span.endpoint, span.flags))
            kept.append(first)
            merged_away += later
            ranks[first] = seen[span.flags & SHARED]
            seen[span.flags & SHARED] += 1
    for field, column in zip(fields, zip(*values, strict=True), strict=False):
        spans[field][kept] = column
    spans["flags"][merged_away] |= MERGED_AWAY
    return ranks


def _merged(parts: list[_Part]) -> list[_Part]:
    """The spans that the records of one span id make up."""
    spans: list[_Part] = []
    for part in sorted(parts, key=_Part.completeness):
        fitting = [span for span in spans[-_COMPARED_SPANS:] if span.fits(part)]
        if fitting:
            # Of a client and a server that both fit, the `shared` flag says which one is meant.
            min(fitting, key=lambda span: (span.flags ^ part.flags) & SHARED).absorb(part)
        else:
            spans.append(part)
    unshared = [span for span in spans if not span.flags & SHARED]
    if any(span.flags & CLIENT for span in unshared):
        servers = [span for span in unshared if not span.flags & CLIENT]
    else:
        servers = [span for span in unshared if span.flags & SERVER]
    if len(servers) < len(unshared) or len(unshared) < len(spans):
        for span in servers:
            span.flags |= SHARED
    return spans
