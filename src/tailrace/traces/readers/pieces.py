"""Cut one large file into pieces that shards can read on their own."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import offsets_of
from tailrace.sdk.compressed import compression_of
from tailrace.sdk.storage.locations import FileInfo, read_range
from tailrace.sdk.tables.csv_layout import HEAD_BYTES, find_layout
from tailrace.sdk.tables.files import open_parquet
from tailrace.traces.options import TraceOptions
from tailrace.traces.readers.detect import detect_format
from tailrace.traces.readers.tables.reader import expected_columns

#: The start and the end of a range of row groups in parquet, and else of bytes.
Piece: TypeAlias = tuple[int, int]

SMALLEST_PIECE = 16 << 20
_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 18, 32
_OTLP_LINE = re.compile(rb'\{ ?"resource(?:Spans|Metrics|Logs)"')
# Whether the day or the month comes first may show only in another piece.
_LOCAL_DATE = re.compile(rb"(?<![\d./-])\d\d?[./-]\d\d?[./-]\d{2,4}[ T,]+\d\d?[:.]\d\d")


def cut_into_pieces(file: FileInfo, count: int, options: TraceOptions) -> list[Piece]:
    """Up to `count` pieces of parquet, or of uncompressed CSV or OTLP lines. Other files give none."""
    count = min(count, file.size // SMALLEST_PIECE)
    if count < 2:
        return []
    try:
        kind = detect_format(file, options.encoding, has_column_map=bool(options.column_map))
        if kind == "parquet":
            cuts = _row_group_cuts(file, count)
        elif find_cut := _cut_finder(file, kind, options):
            found = (find_cut(file.size * number // count) for number in range(1, count))
            cuts = [0, *filter(None, found), file.size]
        else:
            return []
    except InputError:
        return []  # The shard that reads the file explains what is wrong with it.
    pieces = list(pairwise(sorted(set(cuts))))
    return pieces if len(pieces) > 1 else []


def _row_group_cuts(file: FileInfo, count: int) -> list[int]:
    with open_parquet(file.path) as parquet:
        sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
    rows = offsets_of(np.array(sizes))
    cuts = np.searchsorted(rows, rows[-1] * np.arange(1, count) // count)
    return [0, *cuts[rows[cuts] < rows[-1]].tolist(), len(sizes)]


def _cut_finder(
    file: FileInfo, kind: str | None, options: TraceOptions
) -> Callable[[int], int | None] | None:
    """A function that gives the start of a record soon after an offset, where that is beyond doubt."""
    head = read_range(file.path, 0, min(HEAD_BYTES, file.size))
    if options.encoding or compression_of(head) or b"\0" in head:
        return None

    def between_requests(offset: int) -> int | None:
        for size in (_SAMPLE_BYTES, SMALLEST_PIECE // 2):  # A line may hold thousands of spans.
            sample = read_range(file.path, offset, min(offset + size, file.size))
            if found := re.search(rb"\}\r?\n(?=%s)" % _OTLP_LINE.pattern, sample):
                return offset + found.end()
        return None

    if kind != "csv":
        return between_requests if kind == "json" and _OTLP_LINE.match(head) else None
    layout = find_layout(file.path, head.removeprefix(b"\xef\xbb\xbf"), expected_columns(options))

    def is_row(line: bytes) -> bool:
        try:
            rows = [cells for _, cells in layout.records(line.decode(), 1)]
        except (UnicodeDecodeError, csv.Error):
            return False
        is_full = len(rows) == 1 and len(rows[0]) == len(layout.header) and any(rows[0])
        return is_full and rows[0] != layout.header and not (line.count(b'"') % 2 or _LOCAL_DATE.search(line))

    def between_rows(offset: int) -> int | None:
        # A quoted cell may hold line breaks, so the cut lies amid many lines that are each a complete row.
        lines = read_range(file.path, offset, min(offset + _SAMPLE_BYTES, file.size)).split(b"\n")[:-1]
        for first in range(1, len(lines) - _SAMPLE_LINES, _SAMPLE_LINES):
            if all(map(is_row, lines[first : first + _SAMPLE_LINES])):
                return offset + sum(len(line) + 1 for line in lines[: first + _SAMPLE_LINES // 2])
        return None

    return between_rows
