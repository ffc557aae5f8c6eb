"""Find where JSON values start and end without parsing them, so that a quick parser can take them in blocks.

`ijson` streams JSON too, but it builds a Python object for every field, and holds the GIL while it does.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tailrace.sdk.arrays import Array, Bytes
from tailrace.sdk.kernels import lean_kernel

#: Why a scan stopped.
END_OF_DATA, CLOSING_BRACKET, LINE_BREAK_IN_STRING, TOO_DEEP = range(4)

# As in {"result": {"resourceSpans": [ ...
_DEEPEST_RECORD_LIST = 3
_QUOTE, _BACKSLASH, _COMMA, _SPACE, _LF, _OPEN_LIST, _CLOSE_LIST, _OPEN, _CLOSE = b'"\\, \n[]{}'


class Values(NamedTuple):
    bounds: list[list[int]]  #: The start and the end of each complete value.
    stop: int  #: Why the scan stopped.
    stopped_at: int
    #: Where the outer list of an unfinished last value starts, and that list's last comma. 0 for none.
    list_start: int
    last_comma: int


def find_values(data: bytes, max_depth: int = 1 << 30) -> Values:
    """The values that follow each other in `data`, with blanks, commas or nothing between them."""
    bounds = np.empty((len(data) // 2 + 1, 2), np.uint32)  # Only the rows that are written take memory.
    count, *rest = _scan(np.frombuffer(data, np.uint8), max_depth, bounds)
    return Values(bounds[:count].tolist(), *rest)


@lean_kernel
def _scan(data: Bytes, max_depth: int, bounds: Array) -> tuple[int, int, int, int, int]:
    count = depth = list_depth = list_start = last_comma = at = 0
    start = -1  # Of the value that is open, if any.
    while at < len(data):
        byte = data[np.uint64(at)]
        is_closing = (byte == _CLOSE_LIST) | (byte == _CLOSE)
        if depth == 0 and (byte <= _SPACE or byte == _COMMA or is_closing):
            if start >= 0:
                bounds[count, 0], bounds[count, 1] = start, at
                count, start = count + 1, -1
            if is_closing:
                return count, CLOSING_BRACKET, at, 0, 0
        elif start < 0:
            start = at
        if byte == _QUOTE:
            at += 1
            while at < len(data) and data[np.uint64(at)] != _QUOTE:
                if data[np.uint64(at)] == _LF:
                    return count, LINE_BREAK_IN_STRING, at, 0, 0
                at += 2 if data[np.uint64(at)] == _BACKSLASH else 1
        elif byte == _COMMA:
            if depth == list_depth:
                last_comma = at
        elif (byte == _OPEN_LIST) | (byte == _OPEN):
            depth += 1
            if depth > max_depth:
                return count, TOO_DEEP, at, 0, 0
            if byte == _OPEN_LIST and depth <= _DEEPEST_RECORD_LIST and not list_depth:
                list_depth, list_start = depth, at
        elif is_closing:
            if depth == list_depth:
                list_depth = 0
            depth -= 1
            if depth == 0:
                bounds[count, 0], bounds[count, 1] = start, at + 1
                count, start = count + 1, -1
        at += 1
    return count, END_OF_DATA, len(data), list_start, last_comma if list_depth else 0
