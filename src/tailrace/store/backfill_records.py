"""The record of each backfill, at `state/backfills/<feed>-<token>.json`."""

from __future__ import annotations

import logging
import re
import time
from collections import Counter
from collections.abc import Callable
from threading import Lock
from typing import Any, Literal, get_args

from cachetools import LRUCache, cached
from pydantic import Field, model_validator

from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import FileInfo, Location, list_files
from tailrace.sdk.storage.stored import Part, Stored
from tailrace.store import upgrade
from tailrace.store.locks import update_shared

log = logging.getLogger(__name__)

KEPT_RECORDS = 200
_RECENT_DAYS = 20

DayState = Literal["queued", "running", "done", "failed", "held", "skipped", "cancelled"]


class BackfillDay(Part):
    feed: str
    partition: str
    state: DayState = "queued"
    detail: str = ""
    dag_run_id: str | None = None
    version: str | None = None  #: The one that it published or held.
    replaced: str | None = None  #: The one that was current before that.
    ended: float | None = None
    has_warnings: bool = False

    @property
    def is_over(self) -> bool:
        return self.state not in ("queued", "running")


class BackfillRecord(Stored):
    format_version: int = 2
    id: str
    feed: str
    by: str
    started: float = Field(default_factory=time.time)
    first: str | None = None  #: The range that was asked for.
    last: str | None = None
    choices: dict[str, Any] = Field(default_factory=dict)
    days: list[BackfillDay]  #: Each feed's follow those of its sources.
    cancelled_by: str | None = None
    undone_by: str | None = None
    ended: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, values: Any) -> Any:
        return upgrade.backfill_record(values) if isinstance(values, dict) else values

    @property
    def feeds(self) -> list[str]:
        return list(dict.fromkeys(day.feed for day in self.days))

    @property
    def counts(self) -> dict[DayState, int]:
        tally = Counter(day.state for day in self.days)
        return {state: tally[state] for state in get_args(DayState) if tally[state]}

    @property
    def days_over(self) -> int:
        return sum(day.is_over for day in self.days)

    @property
    def state(self) -> DayState:
        if self.ended is None:
            return "running"
        worst: tuple[DayState, ...] = ("cancelled", "failed", "held")
        return next((state for state in worst if state in self.counts), "done")

    def seconds_left(self) -> float | None:
        """At the pace of the latest days. None until one has ended, and while some cannot start."""
        if any(day.state == "queued" and day.detail for day in self.days):
            return None
        ends = [self.started, *sorted(day.ended for day in self.days if day.ended)][-_RECENT_DAYS - 1 :]
        if len(ends) < 2:
            return None
        pace = max(ends[-1] - ends[0], 0) / (len(ends) - 1)
        return max(pace * (len(self.days) - self.days_over) - min(time.time() - ends[-1], pace), 0)


def _folder(workspace: Workspace) -> Location:
    return workspace.state / "backfills"


def read_backfill(workspace: Workspace, backfill_id: str) -> BackfillRecord | None:
    is_a_name = re.fullmatch(r"[\w-]{1,200}", backfill_id)
    return BackfillRecord.read(_folder(workspace) / f"{backfill_id}.json") if is_a_name else None


def edit_backfill(
    workspace: Workspace, record: BackfillRecord, edit: Callable[[BackfillRecord], object] = lambda _: None
) -> BackfillRecord:
    """Change the stored record, or store `record` if there is none. Returns what is stored then."""
    path = _folder(workspace) / f"{record.id}.json"

    def change(old: bytes | None) -> bytes:
        stored = BackfillRecord.from_json(old or record.to_json(), path)
        edit(stored)
        if stored.ended is None and stored.days_over == len(stored.days):
            stored.ended = time.time()
        return stored.to_json().encode()

    return BackfillRecord.from_json(update_shared(workspace, path, change), path)


def recent_backfills(workspace: Workspace) -> list[BackfillRecord]:
    """Newest first. Callers share these objects, so they must not change them."""
    records = filter(None, map(_read_listed, _files(workspace)))
    return sorted(records, key=lambda record: record.started, reverse=True)


def prune_backfills(workspace: Workspace) -> None:
    for file in sorted(_files(workspace), key=lambda file: file.modified)[:-KEPT_RECORDS]:
        for name in (file.name, f".{file.name}.lock"):
            (_folder(workspace) / name).unlink(missing_ok=True)


def _files(workspace: Workspace) -> list[FileInfo]:
    files = list_files(_folder(workspace), recursive=False)
    return [file for file in files if file.name.endswith(".json") and not file.name.startswith(".")]


@cached(LRUCache(2 * KEPT_RECORDS), key=lambda file: (str(file.path), file.size, file.stamp), lock=Lock())
def _read_listed(file: FileInfo) -> BackfillRecord | None:
    try:
        return BackfillRecord.read(file.path)
    except InputError as error:  # One damaged record must not hide the others.
        log.warning("%s", error)
        return None
