"""The table `identity`. This import is light."""

from __future__ import annotations

import json
from typing import NamedTuple

from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import Location

IDENTITY_FILE = "identity.json"
FORMAT_VERSION = 1


class Row(NamedTuple):
    """`first` and `second` are two read groups, two samples, or a sample and an earlier partition."""

    kind: str  #: One of contamination, lanes, samples and earlier.
    sample: str
    first: str
    second: str | None
    sites: int
    agreement_percent: float | None
    contamination_percent: float | None
    verdict: str


def read_rows(folder: Location) -> list[Row]:
    """A dataset that was made without the check has none."""
    if not (path := folder / IDENTITY_FILE).exists():
        return []
    table = json.loads(path.read_bytes())
    if table["format_version"] > FORMAT_VERSION:
        raise InputError(path, "it is from a later release. Upgrade Tailrace.")
    return [Row(*row) for row in table["rows"]]
