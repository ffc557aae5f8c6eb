"""The names of partitions: a day, or any other name that can be a folder's."""

from __future__ import annotations

import re
from datetime import date

from tailrace.sdk.errors import UsageError, shown


def check_partition(name: str) -> str:
    """A partition's name is one folder name, on any storage."""
    plain = re.fullmatch(r"[^./\\*?\[\]][^/\\*?\[\]]*", name) and name.isprintable() and name == name.strip()
    if not plain or len(name.encode()) > 120:
        raise UsageError(
            f"{shown(name)} cannot name a partition. Use a date such as 2026-01-31, or a name of up to 120"
            " bytes that does not start with a dot and has none of / \\ * ? [ ]."
        )
    return name


def as_day(partition: str) -> date | None:
    try:
        return date.fromisoformat(partition) if re.fullmatch(r"\d{4}-\d\d-\d\d", partition) else None
    except ValueError:
        return None
