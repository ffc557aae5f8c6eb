"""The outbox: a note for each change of a current version, until its event has been sent.

A note is written just before its commit, and counts once the ledger has its change. So no change lacks one.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from tailrace.config.workspace import Workspace
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.sdk.storage.stored import Damaged, Stored
from tailrace.store.ledger import Change, Ledger
from tailrace.store.partition import StoredPartition

#: If a note's commit has not happened after this long, it never will.
_ABANDONED_SECONDS = 3600


class _Note(Stored):
    feed: str
    partition: str
    change: Change


@dataclass(frozen=True)
class Event:
    feed: str
    partition: str
    change: Change
    note: Location  #: Remove it once the event has been sent.


def folder(workspace: Workspace) -> Location:
    return workspace.state / "announcements"


def add(workspace: Workspace, feed: str, partition: str, change: Change) -> Location:
    path = (
        folder(workspace)
        / f"{datetime.fromisoformat(change.at):%Y%m%dT%H%M%S%fZ}-{secrets.token_hex(4)}.json"
    )
    _Note(feed=feed, partition=partition, change=change).write(path)
    return path


def is_recorded(change: Change, ledger: Ledger) -> bool:
    return any(
        (c.action, c.version, c.at) == (change.action, change.version, change.at) for c in ledger.changes
    )


def unsent(workspace: Workspace) -> Iterator[Event]:
    """The changes that were made and not yet sent, oldest first."""
    for file in list_files(folder(workspace), recursive=False):
        note = None
        with suppress(Damaged):
            note = None if file.name.startswith(".") else _Note.read(file.path)
        ledger = note and StoredPartition(workspace.published, note.feed, note.partition).ledger()
        if note and ledger and is_recorded(note.change, ledger):
            yield Event(note.feed, note.partition, note.change, file.path)
        elif time.time() - file.modified > _ABANDONED_SECONDS:
            file.path.unlink(missing_ok=True)
