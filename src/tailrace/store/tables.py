"""Which files of a dataset make up which of its tables."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TypeGuard

from tailrace.store.manifest import OutputEntry

#: The name of the table that lists a feed's partitions, which no file can take.
PARTITIONS = "partitions"
_TABLE_FILE = re.compile(r"(?P<stem>.+)\.(?:parquet|[ct]sv(?:\.gz|\.zst)?)", re.IGNORECASE)


def table_files(
    outputs: Sequence[OutputEntry], table: str, globs: str | list[str] | None
) -> list[OutputEntry]:
    """`globs` are what the pipeline declares for the table, if it declares its tables."""
    if globs is None:
        return tables_by_file_name(outputs).get(table, [])
    globs = [globs] if isinstance(globs, str) else globs
    return [entry for entry in outputs if any(_matches(entry.path, glob) for glob in globs)]


def is_globs(result: object) -> TypeGuard[str | list[str]]:
    """Whether a table's function has named files to read in place, and has not given the rows."""
    return isinstance(result, str) or (isinstance(result, list) and all(isinstance(x, str) for x in result))


def tables_by_file_name(outputs: Sequence[OutputEntry]) -> dict[str, list[OutputEntry]]:
    """A table for each parquet or CSV file, and one for each top folder of such files."""
    files: dict[str, list[OutputEntry]] = defaultdict(list)
    chosen: dict[str, OutputEntry] = {}
    # `a.csv` beside `a.parquet` most likely holds the same rows, which must not count twice.
    for entry in sorted(outputs, key=lambda entry: not is_parquet(entry.path)):
        if match := _TABLE_FILE.fullmatch(entry.path):
            stem = match["stem"]
            is_taken = chosen.setdefault(stem, entry) is not entry or stem.lower() == PARTITIONS
            files[(entry.path if is_taken else stem).lower()].append(entry)
    folders: dict[str, list[OutputEntry]] = defaultdict(list)
    for stem, entry in chosen.items():
        if "/" in stem and (folder := stem.partition("/")[0].lower()) != PARTITIONS:
            folders[folder].append(entry)
    return folders | files


def is_parquet(name: str) -> bool:
    return name.lower().endswith((".parquet", ".pq"))


def _matches(path: str, pattern: str) -> bool:
    """As a shell's glob: `*` stays within a folder, and `**` stands for any folders."""
    name, _, rest = path.partition("/")
    first, _, later = pattern.partition("/")
    if first == "**":
        return not later or _matches(path, later) or bool(rest and _matches(rest, pattern))
    return fnmatchcase(name, first) and (_matches(rest, later) if rest and later else rest == later)
