"""Empty files that stand for runs that have not begun. Airflow's queue does not say which
partitions it holds.

A run is *expected* once someone has asked Airflow for it, and the checks of later days wait for it. A chained
feed is *owed* a run once its source has changed. A run removes its notes when it begins.
"""

from __future__ import annotations

import time
from collections.abc import Iterable

from tailrace.core.workspace.earlier_days import days_needed
from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import Location, list_files

#: An expected run that has not begun after this long is taken to be cancelled.
_EXPECTED_SECONDS = 24 * 3600


def _expected(workspace: Workspace, feed: str) -> Location:
    return workspace.state / "expected" / feed


def _owed(workspace: Workspace, feed: str) -> Location:
    return workspace.state / "expected" / f"{feed}.owed"


def expect_runs(workspace: Workspace, feed: Feed, partitions: Iterable[str]) -> None:
    if feed.pipeline.check or days_needed(feed) or feed.after or feed.picks_up_arrivals(workspace.settings):
        for partition in partitions:
            write_bytes(_expected(workspace, feed.name) / partition, b"", durable=False)
            (_owed(workspace, feed.name) / partition).unlink(missing_ok=True)


def expected_runs(workspace: Workspace, feed: str) -> set[str]:
    notes = list_files(_expected(workspace, feed), recursive=False)
    return {note.name for note in notes if time.time() - note.modified < _EXPECTED_SECONDS}


def owe_readers(workspace: Workspace, feed: str, partition: str) -> None:
    for reader in workspace.feeds.readers_of(feed):
        if reader.after == feed:
            write_bytes(_owed(workspace, reader.name) / partition, b"", durable=False)


def owed_runs(workspace: Workspace, feed: str) -> set[str]:
    return {note.name for note in list_files(_owed(workspace, feed), recursive=False) if note.name[0] != "."}


def stop_expecting(workspace: Workspace, feed: str, partitions: Iterable[str]) -> None:
    for partition in partitions:
        for folder in (_expected(workspace, feed), _owed(workspace, feed)):
            (folder / partition).unlink(missing_ok=True)
