"""Split sacct's rows into the right cells, although it quotes nothing."""

from __future__ import annotations

import re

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
#: The columns whose text may hold a bar or a comma, the likeliest first.
_FREE_TEXT = ("jobname", "submitline", "comment", "admincomment", "systemcomment", "constraints", "workdir")
#: Those that may hold a list with commas.
_LISTS = ("partition", "nodelist", "flags", "reqgres", "allocgres")


def rejoin_cells(cells: list[str], header: list[str], separator: str) -> list[str]:
    """Mend a row of sacct's that has too many cells. sacct quotes nothing, so a cell may hold the separator.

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
        mended = [*cells[:position], separator.join(cells[position:end]), *cells[end:]]
        if _is_typical(mended, header):
            return mended
    return cells


def _is_typical(cells: list[str], header: list[str]) -> bool:
    patterns = (_TYPICAL_CELLS.get(name.lower(), ".*") for name in header)
    return all(re.fullmatch(pattern, cell.strip()) for pattern, cell in zip(patterns, cells, strict=False))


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
