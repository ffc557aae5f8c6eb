"""BED files of target regions. This import is light."""

from __future__ import annotations

import re
from collections import defaultdict

from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.text import read_text

MAX_BED_BYTES = 256 << 20
_NO_REGION = re.compile(r"#|(track|browser)\s|(chr|chrom|chromosome|contig)\s+\D*start", re.IGNORECASE)


def read_bed(path: Location, encoding: str | None = None) -> dict[str, list[tuple[int, int]]]:
    """Each contig's regions. They count from 0, and their ends lie outside them."""
    regions: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for number, line in enumerate(read_text(path, MAX_BED_BYTES, encoding=encoding).split("\n"), 1):
        cells = _cells(line)
        is_title = not regions and not re.search(r"\d", "".join(cells[1:]))
        if is_title or not any(cells) or _NO_REGION.match(line.lstrip()):
            continue
        if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 19 for cell in cells[1:3]):
            cause = f"expected a contig, a start and an end, with tabs between them, and found {shown(line)}."
            raise InputError(path, cause, f"line {number}")
        start, end = int(cells[1]), int(cells[2])
        if end < start:
            raise InputError(path, "the region ends before it starts.", f"line {number}")
        regions[cells[0]].append((start, end))
    if not regions:
        raise InputError(path, "it lists no regions.")
    return dict(regions)


def _cells(line: str) -> list[str]:
    """Spaces separate only where nothing else does, or the cells `1 500` and `2 000` would be 1 and 500."""
    for separator in ("\t", ";", ",", None):
        if len(cells := line.split(separator)) >= 3 and not (
            separator in (";", ",") and " " in cells[0].strip()
        ):
            break
    return [cell.strip().strip('"') for cell in cells]
