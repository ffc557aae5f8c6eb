"""Find WARC records and some of their headers, without the GIL."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import LINE_FEED, SPACE, Strings, frozen

#: Why a scan stopped. After the first three, more data may follow.
BETWEEN_RECORDS, IN_HEADERS, IN_BODY, NO_RECORD, NO_LENGTH, WRONG_LENGTH = range(6)

_COLON, _ZERO = b":0"
_FIRST_NAMES = [b"warc/", b"content-length"]
_LONGEST = 1 << 56


class WarcRecords(NamedTuple):
    bounds: Ints  #: For each record: where it starts, where its body starts, and where that stops.
    headers: Ints  #: For each record and header: where its value starts and stops, or 0 twice if it has none.
    next_bounds: Ints  #: Those of the record that the scan stopped at, as far as they are known.
    outcome: int


def scan_records(data: Bytes, headers: Sequence[str], most: int, *, is_last: bool) -> WarcRecords:
    names = Strings.of([*_FIRST_NAMES, *(name.encode(errors="replace").lower() for name in headers)])
    bounds = np.empty((min(most, len(data)) + 1, 3), np.int64)
    values = np.empty((len(bounds), len(names), 2), np.int64)
    count, outcome = _scan(frozen(data), is_last, names.data, names.offsets, bounds, values)
    return WarcRecords(bounds[:count], values[:count, len(_FIRST_NAMES) :], bounds[count], outcome)


@lean_kernel
def _scan(
    data: Bytes, is_last: bool, names: Bytes, offsets: Ints, bounds: Ints, values: Ints
) -> tuple[int, int]:
    at = count = 0
    while True:
        at = bounds[count, 0] = _skip_space(data, at, len(data))
        if at == len(data) or count + 1 == len(bounds):
            return count, BETWEEN_RECORDS
        if at + offsets[1] <= len(data) and not _starts_with(data, at, len(data), names, 0, offsets[1]):
            return count, NO_RECORD
        body = _read_headers(data, at, names, offsets, values[count])
        if body < 0:
            return count, IN_HEADERS
        length = _number(data, values[count, 1, 0], values[count, 1, 1])
        if length < 0:
            return count, NO_LENGTH
        at = body + length
        bounds[count, 1], bounds[count, 2] = body, at
        while at < len(data) and data[at] <= SPACE and data[at] != LINE_FEED:
            at += 1
        if at >= len(data) + is_last:
            return count, IN_BODY
        if at < len(data) and data[at] != LINE_FEED:
            return count, WRONG_LENGTH
        count += 1


@lean_kernel
def _read_headers(data: Bytes, at: int, names: Bytes, offsets: Ints, values: Ints) -> int:
    """Returns where the body starts, or -1 if no blank line follows."""
    for name in range(len(values)):
        values[name, 0] = values[name, 1] = 0
    start = -1
    while True:
        end = at
        while end < len(data) and data[np.uint64(end)] != LINE_FEED:
            end += 1
        if end == len(data):
            return -1
        stop = end
        while stop > at and data[stop - 1] <= SPACE:
            stop -= 1
        if stop == at:
            return end + 1
        if data[at] > SPACE:
            start = -1
        for name in range(1, len(values)):
            if not values[name, 0] and _starts_with(data, at, stop, names, offsets[name], offsets[name + 1]):
                colon = _skip_space(data, at + offsets[name + 1] - offsets[name], stop)
                if data[colon] == _COLON:
                    start = values[name, 0] = _skip_space(data, colon + 1, stop)
            if values[name, 0] == start:  # Also for a line that is indented, and so continues the value.
                values[name, 1] = stop
        at = end + 1


@inline_kernel
def _skip_space(data: Bytes, at: int, end: int) -> int:
    while at < end and 0 < data[at] <= SPACE:
        at += 1
    return at


@inline_kernel
def _starts_with(data: Bytes, at: int, end: int, names: Bytes, start: int, stop: int) -> bool:
    while start < stop and at < end and data[at] | 0x20 == names[start] | 0x20:  # In either case.
        at, start = at + 1, start + 1
    return start == stop


@inline_kernel
def _number(data: Bytes, start: int, stop: int) -> int:
    """-1 unless the bytes are digits."""
    number = 0 if start < stop else -1
    for at in range(start, stop):
        digit = np.int64(data[at]) - _ZERO
        if not 0 <= digit <= 9:
            return -1
        number = min(10 * number + int(digit), _LONGEST)
    return number
