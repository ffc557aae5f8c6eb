"""Cut CSV into rows and cells without the GIL. The rules are those of Python's `csv` in its strict mode."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.compiler.intrinsics import WINDOW, bytes_between, load_eight, lowest_bit, store_eight
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import LINE_FEED, PADDING, SPACE, Strings, frozen

#: Why a scan stopped: before a row that is incomplete or has no room, in a quoted cell, or at a bad quote.
BETWEEN_ROWS, IN_QUOTES, STRAY_QUOTE = range(3)

_RETURN, _QUOTE = b'\r"'
_LONG_DATA = 32 << 20


class CsvRows(NamedTuple):
    """Each array has an entry for each row, and one for where the rows end. A blank line has no cells."""

    cells: Strings
    starts: Ints  #: Among the bytes that were scanned.
    lines: Ints  #: The lines before it.
    first_cells: Ints
    outcome: int


def scan_rows(data: Bytes, separator: bytes, most: int, *, has_quoting: bool, is_padded: bool) -> CsvRows:
    """Up to `most` rows from the start of `data`. A row counts only once its line has ended."""
    most_cells = len(data)
    if most_cells > _LONG_DATA:  # Eight bytes for each would pass a cap on memory, even if they stay unused.
        most_cells = int(np.count_nonzero(data == separator[0]) + np.count_nonzero(data <= _RETURN))
    cells, offsets = np.empty(len(data) + PADDING, np.uint8), np.empty(most_cells + 1, np.int64)
    rows = np.empty((min(most, len(data)) + 1, 3), np.int64)
    rows[0] = offsets[0] = 0
    marks = np.frombuffer(separator, np.uint8)
    count, outcome = _scan(frozen(data), marks, has_quoting, is_padded, cells, offsets, rows)
    starts, lines, first_cells = rows[: count + 1].T.copy()
    return CsvRows(Strings(cells, offsets[: first_cells[-1] + 1]), starts, lines, first_cells, outcome)


@lean_kernel
def _scan(
    data: Bytes, separator: Bytes, has_quoting: bool, is_padded: bool, cells: Bytes, offsets: Ints, rows: Ints
) -> tuple[int, int]:
    end = len(data) - (len(data) > 0 and data[-1] == _RETURN)  # That may be half of a CRLF.
    while end and not _is_break(data[end - 1]):
        end -= 1
    at = size = lines = made = count = 0
    while at < end and count + 1 < len(rows):
        has_cell = not _is_break(data[at])
        while has_cell:
            while is_padded and data[at] == SPACE:
                at += 1
            if has_quoting and data[at] == _QUOTE:
                at, size, lines = _copy_quoted(data, at + 1, end, cells, size, lines)
                if at == end:
                    return count, IN_QUOTES
                if not _ends_cell(data, at, separator):
                    return count, STRAY_QUOTE
            else:
                at, size = _copy_until(data, at, end, separator[0], cells, size)
                while not _ends_cell(data, at, separator):
                    cells[size] = data[at]
                    at, size = _copy_until(data, at + 1, end, separator[0], cells, size + 1)
            made += 1
            offsets[made], has_cell = size, not _is_break(data[at])
            at += has_cell * len(separator)
        at, lines, count = at + 1 + _is_crlf(data, at), lines + 1, count + 1
        rows[count, 0], rows[count, 1], rows[count, 2] = at, lines, made
    return count, BETWEEN_ROWS


@inline_kernel
def _copy_quoted(data: Bytes, at: int, end: int, cells: Bytes, size: int, lines: int) -> tuple[int, int, int]:
    """Stops after the closing quote, or else at `end`."""
    while True:
        at, size = _copy_until(data, at, end, _QUOTE, cells, size)
        if at == end:
            return at, size, lines
        if data[at] == _QUOTE:
            at += 1
            if data[at] != _QUOTE:
                return at, size, lines
        elif not _is_crlf(data, at):
            lines += 1
        cells[size] = data[at]
        at, size = at + 1, size + 1


@inline_kernel
def _copy_until(data: Bytes, at: int, end: int, mark: int, cells: Bytes, size: int) -> tuple[int, int]:
    """Stops at `mark`, at a line break or at `end`."""
    while at + WINDOW <= end:
        for index in range(0, WINDOW, 8):
            store_eight(cells, size + index, load_eight(data, at + index))
        breaks = bytes_between(data, at, LINE_FEED, LINE_FEED) | bytes_between(data, at, _RETURN, _RETURN)
        found = breaks | bytes_between(data, at, mark, mark)
        if found:
            return at + lowest_bit(found), size + lowest_bit(found)
        at, size = at + WINDOW, size + WINDOW
    while at < end and data[at] != mark and not _is_break(data[at]):
        cells[size] = data[at]
        at, size = at + 1, size + 1
    return at, size


@inline_kernel
def _ends_cell(data: Bytes, at: int, separator: Bytes) -> bool:
    same = 0
    while same < len(separator) and data[at + same] == separator[same] and not _is_break(separator[same]):
        same += 1
    return same == len(separator) or _is_break(data[at])


@inline_kernel
def _is_break(byte: int) -> bool:
    return (byte == LINE_FEED) | (byte == _RETURN)


@inline_kernel
def _is_crlf(data: Bytes, at: int) -> bool:
    return bool(data[at] == _RETURN and at + 1 < len(data) and data[at + 1] == LINE_FEED)
