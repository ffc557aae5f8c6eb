"""The runs that have been asked for and have not ended: one file for each feed."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

from pydantic import Field

from tailrace.config.workspace import Workspace
from tailrace.sdk.storage.locations import Location, list_names
from tailrace.sdk.storage.stored import Damaged, Part, Stored, read_or_none
from tailrace.store.locks import update_shared
from tailrace.store.run_records import RunRecord

log = logging.getLogger(__name__)

T = TypeVar("T")


class PendingRun(Part):
    partition: str
    #: `started`: the scheduler has it. `begun`: it is at work. `ended`: the scheduler has yet to finish.
    state: Literal["queued", "started", "cancelled", "begun", "ended"] = "queued"
    backfill: str | None = None  #: The backfill that asked for it.
    choices: dict[str, Any] = Field(default_factory=dict)  #: Options, and switches such as `force`.
    not_before: float = 0
    token: str = Field(default_factory=lambda: secrets.token_hex(4))
    run: str | None = None  #: The scheduler's name for the run. Several entries may share one.
    record: str | None = None  #: The id of its run record, once it has begun.
    is_foreign: bool = False  #: The scheduler started it for someone else.
    blocked_by: str | None = None  #: Why it cannot start, so that nobody waits for it.


class _Queue(Stored):
    runs: list[PendingRun] = Field(default_factory=list)


def _path(workspace: Workspace, feed: str) -> Location:
    return workspace.own_state("pending") / f"{feed}.json"


def _parse(content: bytes | None, path: Location) -> _Queue:
    try:
        return _Queue.from_json(content, path) if content is not None else _Queue()
    except Damaged as error:
        log.warning("%s The runs that it listed must be asked for again.", error)
        return _Queue()


def feeds_with_pending_runs(workspace: Workspace) -> list[str]:
    """And those that once had some."""
    names = list_names(workspace.own_state("pending"))
    return [name.removesuffix(".json") for name in names if name.endswith(".json") and name[0] != "."]


def read_pending(workspace: Workspace, feed: str) -> list[PendingRun]:
    path = _path(workspace, feed)
    return _parse(read_or_none(path), path).runs


def edit_pending(workspace: Workspace, feed: str, edit: Callable[[list[PendingRun]], T]) -> T:
    """`edit` changes the list in place. It is called again if another writer came first."""
    path, results = _path(workspace, feed), list[T]()

    def change(content: bytes | None) -> bytes:
        queue = _parse(content, path)
        results.append(edit(queue.runs))
        return queue.to_json().encode()

    update_shared(workspace, path, change)
    return results[-1]


def ask_for_runs(workspace: Workspace, feed: str, runs: Iterable[PendingRun]) -> None:
    """A request replaces one for the same partition, from the same asker, that has not started."""
    asked = {(run.partition, run.backfill): run for run in runs}

    def add(pending: list[PendingRun]) -> None:
        kept = [run for run in pending if run.state != "queued" or (run.partition, run.backfill) not in asked]
        pending[:] = [*kept, *asked.values()]

    if asked:
        edit_pending(workspace, feed, add)


def cancel_runs(workspace: Workspace, feed: str, is_meant: Callable[[PendingRun], bool]) -> list[str]:
    """Cancel those of the meant runs that have not begun their work, and return their partitions."""

    def cancel(pending: list[PendingRun]) -> list[str]:
        meant = [run for run in pending if run.state in ("queued", "started") and is_meant(run)]
        for run in meant:
            run.state = "cancelled"
        # One that the scheduler has stays listed, so that it learns of this when it tries to begin.
        pending[:] = [run for run in pending if run.run or run.state != "cancelled"]
        return [run.partition for run in meant]

    return edit_pending(workspace, feed, cancel) if read_pending(workspace, feed) else []


def mark_run(workspace: Workspace, record: RunRecord, state: Literal["begun", "ended"]) -> bool:
    """Note how far a run that the scheduler started has come. Returns False if it was cancelled."""

    def mark(pending: list[PendingRun]) -> bool:
        own = [run for run in pending if run.run == record.dag_run_id]
        wanted = [run for run in own if run.state != "cancelled"]
        for run in wanted:
            run.state, run.record = state, record.id
        return bool(wanted or not own)

    is_listed = record.dag_run_id and record.dag_run_id in (
        r.run for r in read_pending(workspace, record.pipeline)
    )
    return edit_pending(workspace, record.pipeline, mark) if is_listed else True
