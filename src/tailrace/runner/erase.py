"""Remove partitions for good: when a person erases them, or when they are past their feed's `keep_days`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.sources import DatasetSource, known_partitions, source_of
from tailrace.runner.work import runs_with_work
from tailrace.sdk.errors import InputError, TailraceError, UsageError, shown
from tailrace.sdk.partitions import check_partition
from tailrace.sdk.storage.atomic import remove_tree
from tailrace.sdk.storage.locations import Location, list_files, list_folders
from tailrace.store import outbox
from tailrace.store.backfill_records import BackfillRecord, edit_backfill, recent_backfills
from tailrace.store.catalog import Catalog
from tailrace.store.ledger import Change, Ledger, Review
from tailrace.store.manifest import Manifest
from tailrace.store.partition import StoredPartition, list_stored
from tailrace.store.pending_runs import PendingRun, ask_for_runs
from tailrace.store.run_records import RunRecord, record_path
from tailrace.store.versions import PartitionVersions

_DAY = 24 * 3600


@dataclass(frozen=True)
class Erased:
    feed: str
    partition: str
    versions: int
    size: int
    made_from: str | None  #: The erased partition that it read. None if it was named itself.


@dataclass
class Erasure:
    partitions: list[Erased] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)  #: Where the inputs are, which stay.
    #: Other partitions with a copy of the feed's state from before, such as trace ids. Known once it is done.
    to_run_again: list[str] = field(default_factory=list)


def plan_erasure(workspace: Workspace, name: str, partition: str | None) -> Erasure:
    """What would go. The feed may be one that the settings no longer have."""
    known, feed = known_partitions(workspace, check_partition(name)), workspace.feeds.get(name)
    source = source_of(workspace, feed or workspace.feed(name)) if feed or not known else None
    known.update(record.partition for record in Catalog(workspace).runs(name))
    if partition is not None and partition not in known:
        raise UsageError(f"{name} has no partition {shown(partition, 120)}, so nothing was erased.")
    named = [partition] if partition else sorted(filter(None, known))
    erasure, inputs = Erasure(), set[str]()
    pending: list[tuple[str, str, str | None]] = [(name, each, None) for each in named]
    readers, seen = _readers(workspace), set()
    for its_feed, its_partition, made_from in pending:  # The list grows by what was made from each.
        if (its_feed, its_partition) in seen:
            continue
        seen.add((its_feed, its_partition))
        versions = StoredPartition(workspace.published, its_feed, its_partition)
        size = sum(file.size for file in list_files(versions.versions_folder))
        erasure.partitions.append(
            Erased(its_feed, its_partition, len(list_folders(versions.versions_folder)), size, made_from)
        )
        pending += [(*reader, str(versions)) for reader in readers.get((its_feed, its_partition), ())]
        if made_from is None:
            folders = {workspace.resolve(manifest.source) for manifest in _manifests(versions)}
            with suppress(TailraceError, OSError):
                listing = source.listing(its_partition) if source else None
                folders |= {listing.source} if listing and listing.files else set()
            inputs |= {str(folder) for folder in folders if folder.exists()}
    erasure.inputs = sorted(inputs)
    return erasure


def _manifests(stored: StoredPartition) -> Iterator[Manifest]:
    datasets = map(stored.open_readable, list_folders(stored.versions_folder))
    return (dataset.manifest for dataset in datasets if dataset)


def _readers(workspace: Workspace) -> dict[tuple[str, str], set[tuple[str, str]]]:
    """For each partition, those with any version that read a file of it, whatever the settings say now."""
    readers: dict[tuple[str, str], set[tuple[str, str]]] = {}
    prefix = workspace.portable(workspace.published).rstrip("/") + "/"
    for feed in list_folders(workspace.published):
        declared = workspace.feeds.get(feed)
        source = DatasetSource(workspace, declared) if declared and declared.after else None
        for partition in list_stored(workspace.published / feed):
            manifests = list(_manifests(StoredPartition(workspace.published, feed, partition)))
            read = {(s.feed, s.partition) for manifest in manifests for s in manifest.sources}
            read |= set(source.members(partition) if source else ())
            for path in (e.path for m in manifests for e in m.all_inputs() if e.path.startswith(prefix)):
                steps = [step for step in path.removeprefix(prefix).split("/") if step != ".versions"]
                read |= {(steps[0], steps[1])} if steps[2:] else set()
            for member in read:
                readers.setdefault(member, set()).add((feed, partition))
    return readers


def erase(workspace: Workspace, erasure: Erasure, by: str) -> list[RunRecord]:
    """Returns the records of the runs whose logs must go too. If it is cut short, do it again."""
    records = []
    # The named partitions go first, so that nothing is made from them again meanwhile.
    for one in erasure.partitions:
        change = None if one.made_from else Change(action="erased", version=None, by=by)
        versions = PartitionVersions(workspace, one.feed, one.partition)
        versions.change(partial(Ledger.clear, change=change))
        _remove_versions(versions)
    catalog = Catalog(workspace)
    for name in dict.fromkeys(one.feed for one in erasure.partitions):
        partitions = {one.partition for one in erasure.partitions if one.feed == name}
        records += _remove_runs(workspace, catalog, name, partitions)
        records += catalog.runs(name, is_chosen=_remove_quotes(workspace, name, partitions).__contains__)
        remove_tree(workspace.cache / name)
        erasure.to_run_again += _forget_state(workspace, name)
    catalog.forget({one.feed for one in erasure.partitions})
    for one in erasure.partitions:
        feed = workspace.feeds.get(one.feed)
        if one.made_from and feed and feed.gathers:
            ask_for_runs(workspace, one.feed, [PendingRun(partition=one.partition)])
    return records


def forget_runs(workspace: Workspace, feed: str, partition: str) -> list[RunRecord]:
    """Remove the runs of a partition that has no version, such as a mistyped one. It can still be run."""
    if list_folders(StoredPartition(workspace.published, feed, partition).versions_folder):
        raise UsageError(f"{feed} {partition} has a stored version, so it can only be erased.")
    return _remove_runs(workspace, Catalog(workspace), feed, {partition})


def _remove_versions(versions: PartitionVersions) -> None:
    for name in list_folders(versions.versions_folder):
        remove_tree(versions.folder(name))

    def forget(ledger: Ledger) -> None:
        ledger.versions = {name: one for name, one in ledger.versions.items() if one.state != "removing"}

    versions.change(forget)


def _remove_runs(workspace: Workspace, catalog: Catalog, feed: str, partitions: set[str]) -> list[RunRecord]:
    for work, record in runs_with_work(workspace, feed):
        if record is None or record.partition in partitions:
            work.remove()
    records = catalog.runs(feed, is_chosen=partitions.__contains__)
    for record in records:
        record_path(workspace, record.id).unlink(missing_ok=True)
    for event in outbox.unsent(workspace):
        if event.feed == feed and event.partition in partitions:
            event.note.unlink(missing_ok=True)

    def blank(backfill: BackfillRecord) -> None:
        for day in backfill.days:
            day.detail = "" if day.feed == feed and day.partition in partitions else day.detail

    for backfill in recent_backfills(workspace):
        if any(day.detail and day.feed == feed and day.partition in partitions for day in backfill.days):
            edit_backfill(workspace, backfill, blank)
    return records


def _remove_quotes(workspace: Workspace, feed: str, partitions: set[str]) -> set[str]:
    """A comparison names what moved since the partition before. Returns the partitions that had one."""

    def quoting(ledger: Ledger) -> list[Review]:
        reviews = (version.review for version in ledger.versions.values())
        return [
            review
            for review in reviews
            if review.comparison and review.comparison.compared_with in partitions
        ]

    def remove(ledger: Ledger) -> None:
        for review in quoting(ledger):
            review.comparison, review.was_early = None, True

    stored = (PartitionVersions(workspace, feed, name) for name in list_stored(workspace.published / feed))
    found = [versions for versions in stored if quoting(versions.ledger())]
    for versions in found:
        versions.change(remove)
    remove_tree(workspace.state / "checks" / feed)  # The comparisons of release 1.0.
    return {versions.partition for versions in found}


def _forget_state(workspace: Workspace, name: str) -> list[str]:
    state, feed = workspace.state_of(name), workspace.feeds.get(name)
    remaining: dict[Location, str] = {}
    for partition in list_stored(workspace.published / name):
        stored = StoredPartition(workspace.published, name, partition)
        remaining |= {stored.folder(version): str(stored) for version in list_folders(stored.versions_folder)}
    if not remaining:
        remove_tree(state)
    elif feed and feed.pipeline.forget:
        return sorted({remaining[folder] for folder in feed.pipeline.forget(state, list(remaining))})
    return []


def expired_partitions(workspace: Workspace, feed: Feed) -> Iterator[str]:
    """Those past `keep_days`, but none that is held, or that a reader has yet to be made from."""
    if feed.keep_days is None:
        return
    limit = time.time() - feed.keep_days * _DAY
    readers = [(reader, DatasetSource(workspace, reader)) for reader in workspace.feeds.readers_of(feed.name)]
    for partition in sorted(list_stored(workspace.published / feed.name)):
        with suppress(InputError):
            ledger = StoredPartition(workspace.published, feed.name, partition).ledger()
            if ledger.held or not (ledger.current or ledger.named("removing")):
                continue
            is_period = feed.period.has(partition)
            ended = (
                feed.period.bounds(partition)[1].timestamp()
                if is_period
                else ledger.changes[-1].seconds
                if ledger.changes
                else limit
            )
            is_awaited = any(
                not _has_read(StoredPartition(workspace.published, reader.name, name), ledger.current)
                for reader, source in readers
                for name in source.reading([(feed.name, partition)])
            )
            if ended < limit and not (ledger.current and is_awaited):
                yield partition


def _has_read(reader: StoredPartition, version: str | None) -> bool:
    ledger = reader.ledger()
    dataset = reader.open_readable(ledger.current)
    if dataset is None:
        return ledger.removal is not None
    return len(dataset.manifest.sources) <= 1 or any(s.version == version for s in dataset.manifest.sources)


def expire(workspace: Workspace, feed: str, partition: str) -> None:
    versions, change = (
        PartitionVersions(workspace, feed, partition),
        Change(action="expired", version=None, by="keep_days"),
    )
    # A version may have been held since the partition was listed.
    versions.change(lambda ledger: None if ledger.held else ledger.clear(change))
    if not versions.ledger().held:
        _remove_versions(versions)
        _remove_runs(workspace, Catalog(workspace), feed, {partition})
