"""Find the line ends in a block of text, a window of bytes at a time and without the GIL."""

from __future__ import annotations

import numpy as np

from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.compiler.intrinsics import WINDOW, bytes_between, lowest_bit
from tailrace.sdk.kernels import lean_kernel
from tailrace.words.text.strings import LINE_FEED

_NONE = np.empty(0, np.int64)


def count_line_ends(data: bytes) -> int:
    return _find_line_ends(np.frombuffer(data, np.uint8), _NONE)


def line_bounds(data: bytes) -> tuple[Ints, Ints]:
    """Where each line starts, and where it stops before its LF. The last line needs no LF."""
    ends = np.empty(count_line_ends(data) + 2, np.int64)
    ends[0], ends[-1] = -1, len(data)
    _find_line_ends(np.frombuffer(data, np.uint8), ends[1:-1])
    ends = ends if data and not data.endswith(b"\n") else ends[:-1]
    return ends[:-1] + 1, ends[1:]


@lean_kernel
def _find_line_ends(data: Bytes, places: Ints) -> int:
    """Returns the number of line ends, and notes as many of them as `places` has room for."""
    count, whole_windows = 0, len(data) - len(data) % WINDOW
    for at in range(0, whole_windows, WINDOW):
        found = bytes_between(data, at, LINE_FEED, LINE_FEED)
        while found:
            if count < len(places):
                places[np.uint64(count)] = at + lowest_bit(found)
            found, count = found & found - 1, count + 1
    for at in range(whole_windows, len(data)):
        if data[at] == LINE_FEED:
            if count < len(places):
                places[count] = at
            count += 1
    return count
