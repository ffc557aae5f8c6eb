"""Split sacct's rows into the right cells, although it quotes nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tailrace.pods.readers.records import MAX_LINE_BYTES, Record, RecordTable, numbered_lines
from tailrace.sdk import InputError
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.rows import Source

_TRES_ENTRY = re.compile(
    r"(billing|cpu|energy|mem|node|pages|vmem|(?:bb|fs|gres|ic|license)/[^=]+)=[-\d.]+\w?"
)
_TIME = r"\d{4}-\d\d-\d\d.*|\d{9,}|Unknown|None|"
_COUNT = r"[\d.K-]*"
#: What the cells of some of sacct's columns look like, by the column's name in lower case.
_TYPICAL_CELLS = {
    **dict.fromkeys(["jobid", "jobidraw"], r"\d.*"),
    **dict.fromkeys(["submit", "eligible", "start", "end"], _TIME),
    **dict.fromkeys(["ncpus", "alloccpus", "reqcpus", "nnodes", "allocnodes", "reqnodes"], _COUNT),
    **dict.fromkeys(["alloctres", "reqtres"], r"(?:[^,|=]+=[^,|=]+(?:,|$))*"),
    **dict.fromkeys(["elapsed", "elapsedraw"], r"[\d:-]*|INVALID"),
    "reqmem": r"[\d.]*[KMGTP]?[cn?]?",
    "state": r"[A-Z_]*(?: by \d+)?",
}
#: The columns whose text may hold a bar, a comma or a line break, the likeliest first.
_FREE_TEXT = (
    *("jobname", "submitline", "comment", "admincomment", "systemcomment"),
    *("constraints", "workdir", "extra"),
)
#: Those that may hold a list with commas.
_LISTS = ("partition", "nodelist", "flags", "reqgres", "allocgres")
_HEADER = re.compile(
    r"^[A-Za-z]+([^\w\n\r]+)[A-Za-z]+(?:\1[A-Za-z]+)*\1?(?=[ \t]*(?:[\r\n]|\Z))", re.MULTILINE
)
_MAX_ROW_LINES = 10_000


def open_unquoted(path: Location, head: str, encoding: str | None) -> RecordTable | None:
    """Read an export with its own delimiter, or with text that may have line breaks, which is no CSV.

    Returns None for any other file.
    """
    for header in _HEADER.finditer(head):
        separator = header[1]
        names = header[0].lower().split(separator)
        if {"jobid", "jobidraw"}.isdisjoint(names) or separator.strip() in ("", ",", ";"):
            continue
        if separator == "|" and set(_FREE_TEXT).isdisjoint(names):
            return None
        rows = _RowReader(path, header[0], separator, encoding)
        return RecordTable(Source(path, "line"), rows.columns, rows.read)
    return None


class _RowReader:
    def __init__(self, path: Location, header: str, separator: str, encoding: str | None) -> None:
        self._path, self._header, self._separator, self._encoding = path, header, separator, encoding
        self.columns = header.split(separator)
        is_free = [name.lower() in _FREE_TEXT for name in self.columns]
        self._first_free = [*is_free, True].index(True)
        self._has_free_text, self._ends_in_free_text = any(is_free), is_free[-1]

    def read(self) -> Iterator[Record]:
        first, size, row, is_after_header = 0, 0, list[str](), False
        for number, line in numbered_lines(self._path, self._encoding):
            text = line.removesuffix("\n")
            if (is_header := text.rstrip() == self._header.rstrip()) or not is_after_header:
                is_after_header |= is_header
                continue
            cells = text.split(self._separator)
            is_cut_short = line == text and text.isdigit()  # All that is left of the last job is its id.
            if row and number - first < _MAX_ROW_LINES and not is_cut_short and self._continues(row, cells):
                if (size := size + len(line)) > MAX_LINE_BYTES:
                    cause = f"a row of several lines is longer than {format_size(MAX_LINE_BYTES)}, the limit."
                    raise InputError(self._path, cause, f"line {first}")
                row[-1:] = [f"{row[-1]}\n{cells[0]}", *cells[1:]]
            elif any(map(str.strip, cells)):
                if row:
                    yield first, self._checked(first, row)
                first, size, row = number, len(line), cells
        if row:
            yield first, self._checked(first, row)

    def _continues(self, row: list[str], cells: list[str]) -> bool:
        """Whether a line goes on with a cell of the row above it."""
        width = len(self.columns)
        if not self._has_free_text or (len(cells) == width == len(row)):
            return False
        is_like_a_start = len(cells) > 1 and _is_typical(cells[: self._first_free], self.columns)
        if len(row) >= width and _is_typical(self._rejoined(row), self.columns):
            return self._ends_in_free_text and not is_like_a_start
        is_a_row = len(cells) >= width and _is_typical(self._rejoined(cells), self.columns)
        return not is_a_row or self._first_free == 0

    def _rejoined(self, row: list[str]) -> list[str]:
        return rejoin_cells(row, self.columns, self._separator) if len(row) > len(self.columns) else row

    def _checked(self, line: int, row: list[str]) -> list[str]:
        cells = self._rejoined(row)
        if len(cells) != len(self.columns):
            cause = f"the row has {len(cells)} cells and the header {len(self.columns)}."
            raise InputError(self._path, f"{cause} Is it damaged, or cut short?", f"line {line}")
        return cells


def rejoin_cells(cells: list[str], header: list[str], separator: str) -> list[str]:
    """Fix a row of sacct's that has too many cells. sacct quotes nothing, so a cell may hold the separator.

    The row comes back too wide if it cannot be told which cells belong together.
    """
    if separator == ",":
        cells = _rejoin_lists(cells)
    if not any(cells[len(header) :]) and _is_typical(cells, header):
        return cells[: len(header)]  # Spreadsheets pad every row to the width of the widest.
    surplus, names = len(cells) - len(header), [name.lower() for name in header]
    if surplus <= 0:
        return cells
    for position in (names.index(name) for name in _FREE_TEXT + _LISTS * (separator == ",") if name in names):
        end = position + surplus + 1
        rejoined = [*cells[:position], separator.join(cells[position:end]), *cells[end:]]
        if _is_typical(rejoined, header):
            return rejoined
    return cells


def _is_typical(cells: list[str], header: list[str]) -> bool:
    patterns = (_TYPICAL_CELLS.get(name.lower(), ".*") for name in header)
    return all(
        re.fullmatch(pattern, cell.strip(), re.DOTALL) for pattern, cell in zip(patterns, cells, strict=False)
    )


def _rejoin_lists(cells: list[str]) -> list[str]:
    """Put together the entries of each list of resources, and the ranges of each list of nodes or tasks."""
    joined: list[str] = []
    keys: set[str] = set()
    for cell in cells:
        entry = _TRES_ENTRY.fullmatch(cell) if "=" in cell else None
        # Two lists side by side are told apart by a key that comes again.
        continues_resources = entry and keys and entry[1] not in keys
        continues_ranges = joined and cell[:1].isdigit() and re.search(r"\[[\d,-]+$", joined[-1][-4096:])
        if continues_resources or continues_ranges:
            joined[-1] += "," + cell
        else:
            joined.append(cell)
            keys = set()
        if entry:
            keys.add(entry[1])
    return joined
