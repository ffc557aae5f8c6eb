"""The kernel that finds where JSON documents end."""

from __future__ import annotations

from tailrace.sdk.arrays import Array
from tailrace.sdk.kernels import kernel

MAX_DEPTH = 400
# As in {"result": {"resourceSpans": [ ...
_DEEPEST_RECORD_LIST = 3

_QUOTE, _BACKSLASH, _COMMA, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'


@kernel
def scan(data: Array) -> tuple[list[int], int, int, int]:
    """Returns four things: where each document ends; where the outer list of an unfinished document
    starts; that list's last comma; and where the nesting gets too deep, or 0."""
    ends = [0][:0]
    depth = list_depth = list_start = last_comma = at = 0
    while at < len(data):
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            while at < len(data) and data[at] != _QUOTE:
                at += 2 if data[at] == _BACKSLASH else 1
        elif byte == _COMMA:
            if depth == list_depth:
                last_comma = at
        elif byte == _OPEN_LIST or byte == _OPEN_OBJECT:  # noqa: SIM109 - numba compiles `in` as a loop
            depth += 1
            if depth > MAX_DEPTH:
                return ends, 0, 0, at
            if byte == _OPEN_LIST and depth <= _DEEPEST_RECORD_LIST and not list_depth:
                list_depth, list_start = depth, at
        elif byte == _CLOSE_LIST or byte == _CLOSE_OBJECT:  # noqa: SIM109
            if depth == list_depth:
                list_depth = 0
            depth = max(depth - 1, 0)
            if not depth:
                ends.append(at + 1)
        at += 1
    return ends, list_start, last_comma if list_depth else 0, 0
