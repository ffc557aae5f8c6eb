"""The mark in a fetched folder, which says when it was filled and which of its files the command wrote."""

from __future__ import annotations

from typing import Any

from pydantic import model_validator

from tailrace.sdk.storage.stored import Stored
from tailrace.store import upgrade

FETCHED_FILE = ".fetched"
#: Stands in for the mark while files are replaced. Its ending tells runs that the folder is incomplete.
FETCHING_FILE = ".fetching.part"


class FetchMark(Stored):
    format_version: int = 2
    started: str | None  #: On the workspace's wall clock.
    #: The checksums that each file may have. With any other, and under any other name, a file is a person's.
    files: dict[str, list[str]]

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, values: Any) -> Any:
        return upgrade.fetch_mark(values) if isinstance(values, dict) else values
