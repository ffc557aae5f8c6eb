"""Change what is stored for a partition. Every change is one compare-and-swap of its ledger."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.storage.atomic import copy_file, remove_tree, sync, sync_tree, update_file
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.threads import map_ordered
from tailrace.store import outbox
from tailrace.store.ledger import Change, Ledger, Version
from tailrace.store.locks import unless_conditional
from tailrace.store.manifest import MANIFEST, Dataset, Manifest
from tailrace.store.partition import StoredPartition

log = logging.getLogger(__name__)

T = TypeVar("T")


def new_version(run_id: str) -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{run_id}"


def made_at(version: str) -> str:
    return datetime.strptime(version.partition("-")[0], "%Y%m%dT%H%M%S%fZ").replace(tzinfo=UTC).isoformat()


def run_of(version: str) -> str:
    return version.partition("-")[2]


class PartitionVersions(StoredPartition):
    def __init__(self, workspace: Workspace, feed: str, partition: str) -> None:
        super().__init__(workspace.published, feed, partition)
        self.workspace = workspace
        #: A ledger, its copy or the link was missing or unreadable, so this object removes nothing.
        self.was_repaired = False

    def change(self, edit: Callable[[Ledger], T], event: Change | None = None) -> T:
        """Apply `edit` to the ledger as it is at the commit, and return what it returned.

        `edit` is called again if another writer came first, so it must do nothing else. It may raise, and
        then nothing has changed. If it records `event`, that is in the outbox from the commit on.
        """
        outcomes: list[tuple[Ledger, T]] = []

        def apply(content: bytes | None) -> bytes:
            ledger, copy = self.recover(content), self.parse(self.read_copy())
            # An older ledger may have been put back from a backup.
            ledger = copy if copy and copy.revision > ledger.revision else ledger
            before = ledger.sealed()
            is_in_order = before == content and copy and self.pointer.read() == ledger.current
            self.was_repaired |= bool(ledger.versions and not is_in_order)
            outcomes.append((ledger, edit(ledger)))
            if ledger.sealed() != before or not ledger.revision:
                # A rebuilt ledger counts on from the pointer, which follows no lower revision.
                ledger.revision = (ledger.revision or self.pointer.revision()) + 1
            return ledger.sealed()

        if event:
            self.pointer.check_free()
        note = outbox.add(self.workspace, self.feed, self.partition, event) if event else None
        with unless_conditional(self.workspace, self.versions_folder / ".lock"):
            update_file(self.ledger_path, apply, required=False)
            ledger, result = outcomes[-1]
            self._follow(ledger)
        if note and event and not outbox.is_recorded(event, ledger):
            note.unlink(missing_ok=True)
        return result

    def _follow(self, ledger: Ledger) -> None:
        """Bring the copy and the link up to the ledger. After a kill, `repair` does that."""

        def newer(content: bytes | None) -> bytes:
            copy = self.parse(content)
            return content if content and copy and copy.revision > ledger.revision else ledger.sealed()

        if isinstance(self.ledger_path, Path):
            sync(self.ledger_path.parent)
        update_file(self.copy_path, newer, required=False)
        # On an object store, a slower writer may yet write the pointer, and must find a later revision.
        is_raced = not isinstance(self.path, Path) and bool(ledger.changes)
        if is_raced or self.pointer.read() != ledger.current:
            self.pointer.write(ledger.current, ledger.revision)

    def repair(self) -> Ledger:
        """Return the ledger, after writing again whichever of it, its copy and the link is not in order.

        Someone who may only read gets the same ledger.
        """
        content = self.read_ledger()
        ledger = self.recover(content)
        is_stored = content is not None and content == self.read_copy() and ledger.revision
        if (ledger.versions or ledger.revision) and not (is_stored and self.pointer.read() == ledger.current):
            self.was_repaired = True
            try:
                return self.change(lambda repaired: repaired)
            except (OSError, TailraceError) as error:
                log.debug("%s could not be repaired: %s", self, error)
        return ledger

    def store(self, output: Location, manifest: Manifest, decided_at: float) -> Dataset:
        """Make a complete version of the files in `output`. It is unfinished until its commit."""
        self.pointer.check_free()
        entry = Version(state="unfinished", decided_at=decided_at, **Version.facts_of(manifest))
        # Listed first, which proves later that what a killed run left here was never published.
        self.change(lambda ledger: ledger.versions.update({manifest.version: entry}))
        folder = self.folder(manifest.version)
        try:
            names = [entry.path for entry in manifest.outputs]
            unlinked = [name for name in names if not _link(output / name, folder / name)]
            list(map_ordered(lambda name: copy_file(output / name, folder / name), unlinked, threads=4))
            if isinstance(folder, Path):
                sync_tree(folder)
            manifest.write(folder / MANIFEST)
        except BaseException:
            with suppress(Exception):
                remove_tree(folder)  # The disk may be full.
            raise
        if isinstance(folder, Path):
            sync(folder)
            sync(folder.parent)
        return Dataset(folder, manifest)


def _link(source: Location, target: Location) -> bool:
    # Not a move: the work folder must stay intact for a retry.
    if isinstance(source, Path) and isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            os.link(source, target)
            return True
    return False
