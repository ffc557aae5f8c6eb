"""Changes of the current version that were made outside a DAG run, and that Airflow must still be told of."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tailrace.core.workspace.checks import warnings_of
from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.ledger import Change
from tailrace.core.workspace.publishing import Dataset, PartitionVersions
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.sdk.storage.stored import Stored

#: A note is written just before its change. If that has not happened after this long, it never will.
_ABANDONED_SECONDS = 600


class _Note(Stored):
    feed: str
    partition: str
    change: Change


@dataclass(frozen=True)
class Announcement:
    note: Location  #: Remove it once the event has been sent.
    feed: str
    age_seconds: float
    event: dict[str, Any]


def describe_result(workspace: Workspace, feed: Feed, dataset: Dataset, action: str | None) -> dict[str, Any]:
    """A task's result, which is also an Asset event's `extra`. `action` is None if nothing changed."""
    manifest = dataset.manifest
    ledger = PartitionVersions(workspace.published, feed.name, manifest.partition).ledger()
    return {
        "pipeline": feed.name,
        "partition": manifest.partition,
        "path": str(dataset.folder),
        "version": manifest.version,
        "recomputed": action == "published",
        "action": action,
        "rows_in": manifest.rows_in,
        "rows_out": manifest.rows_out,
        "figures": manifest.figures,
        "warnings": warnings_of(feed, manifest, ledger),
    }


def notes_folder(workspace: Workspace) -> Location:
    return workspace.state / "announcements"


def note_change(workspace: Workspace, feed: str, partition: str, change: Change) -> None:
    name = f"{datetime.fromisoformat(change.at):%Y%m%dT%H%M%S%fZ}-{feed}.json"
    _Note(feed=feed, partition=partition, change=change).write(notes_folder(workspace) / name)


def pending(workspace: Workspace) -> Iterator[Announcement]:
    """The changes that were made and not yet announced, oldest first."""
    for file in list_files(notes_folder(workspace), recursive=False):
        if file.name.startswith("."):
            continue
        age, announcement = time.time() - file.modified, None
        with suppress(InputError):
            note = _Note.read(file.path)
            if note and (event := _event(workspace, note)):
                announcement = Announcement(file.path, note.feed, age, event)
        if announcement:
            yield announcement
        elif age > _ABANDONED_SECONDS:
            file.path.unlink(missing_ok=True)


def _event(workspace: Workspace, note: _Note) -> dict[str, Any] | None:
    versions = PartitionVersions(workspace.published, note.feed, note.partition)
    was_made = note.change in versions.ledger().history(versions.current_version())
    dataset, feed = versions.open(note.change.version), workspace.feeds.get(note.feed)
    return (
        describe_result(workspace, feed, dataset, note.change.action)
        if was_made and dataset and feed
        else None
    )
