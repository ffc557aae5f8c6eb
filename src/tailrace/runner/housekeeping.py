"""Find what can be removed. Never landing, a current dataset, or the files of a run that may go on."""

from __future__ import annotations

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tailrace.config.settings import size_in_bytes
from tailrace.config.workspace import Workspace
from tailrace.runner.erase import expire, expired_partitions
from tailrace.runner.work import Work, dead_work, runs_with_work
from tailrace.sdk.errors import InputError, TailraceError
from tailrace.sdk.storage.atomic import remove_tree
from tailrace.sdk.storage.locations import FileInfo, Location, list_files
from tailrace.sdk.storage.stored import Damaged
from tailrace.store.catalog import Catalog
from tailrace.store.partition import list_stored
from tailrace.store.removal import removable, remove_versions
from tailrace.store.run_records import (
    ABANDONED_SILENCE,
    feed_of,
    may_continue,
    read_record,
    record_path,
    records_folder,
)
from tailrace.store.versions import PartitionVersions

log = logging.getLogger(__name__)

_DAY = 24 * 3600


@dataclass(frozen=True)
class Leftover:
    kind: str
    location: str
    size: int
    remove: Callable[[], object]


def find_leftovers(
    workspace: Workspace, keep: int | None = None, *, work_days: float = 0
) -> Iterator[Leftover]:
    """`work_days` spares the work of runs that failed more recently than that, which a rerun can resume."""
    for feed in workspace.feeds:
        for work in dead_work(workspace, feed):
            files = list_files(work.folder)
            if not work_days or all(time.time() - file.modified > work_days * _DAY for file in files):
                yield Leftover(
                    "work of a dead run", str(work.folder), sum(f.size for f in files), work.remove
                )
        yield from _old_versions(workspace, feed, keep or workspace.settings.keep_versions)
        for partition in expired_partitions(workspace, workspace.feed(feed)):
            folder = PartitionVersions(workspace, feed, partition).versions_folder
            yield Leftover(
                "partition past keep_days",
                str(folder),
                _size(folder),
                partial(expire, workspace, feed, partition),
            )
        yield from _old_records(workspace, feed)
    yield from _cache_beyond_its_bound(workspace)
    for root in (workspace.work, workspace.published, workspace.cache, workspace.state):
        if not isinstance(root, Path) and root.protocol == "s3":
            yield from _abandoned_uploads(workspace, root)


def _old_versions(workspace: Workspace, feed: str, keep: int) -> Iterator[Leftover]:
    for partition in sorted(list_stored(workspace.published / feed)):
        versions = PartitionVersions(workspace, feed, partition)
        try:
            ledger = versions.repair()
            names = removable(versions, ledger, keep)
        except (
            TailraceError,
            OSError,
        ) as error:  # One partition must not keep the others from being cleaned.
            log.warning("%s is left as it is: %s", versions, error)
            continue
        if names:
            where = str(versions.folder(names[0]) if len(names) == 1 else versions.versions_folder)
            kind = "old version" if len(names) == 1 else f"{len(names)} old versions"
            size = sum(_size(versions.folder(name)) for name in names)
            yield Leftover(kind, where, size, partial(remove_versions, versions, ledger, names))


def _old_records(workspace: Workspace, feed: str) -> Iterator[Leftover]:
    """All but each partition's newest `keep_runs`, and damaged ones. A work folder needs its run's record."""
    with_work = {name for work, _ in runs_with_work(workspace, feed) for name in (work.name, work.owner())}
    records, seen = Catalog(workspace).runs(feed), Counter[str]()
    kept = set(with_work)
    for record in records:
        seen[record.partition] += 1
        if seen[record.partition] <= workspace.settings.keep_runs or not record.is_over:
            kept.add(record.id)
    listed = {record.id for record in records}
    for file in list_files(records_folder(workspace, feed), recursive=False):
        run_id = file.name.removesuffix(".json")
        if (
            feed_of(run_id) == feed
            and run_id not in kept
            and (run_id in listed or _is_damaged(workspace, run_id))
        ):
            yield Leftover("old run record", str(file.path), file.size, partial(remove_tree, file.path))


def _is_damaged(workspace: Workspace, run_id: str) -> bool:
    try:
        read_record(workspace, run_id)
    except InputError as error:
        return isinstance(error, Damaged)  # Otherwise a later release wrote it.
    return False


def _cache_beyond_its_bound(workspace: Workspace) -> Iterator[Leftover]:
    """An entry is a file or folder directly in a feed's cache.

    None goes while a run of its feed may use it.
    """
    entries: dict[tuple[str, str], list[FileInfo]] = defaultdict(list)
    for feed in workspace.feeds:
        for file in list_files(workspace.cache / feed):
            entries[feed, file.name.partition("/")[0]].append(file)
    excess = sum(file.size for files in entries.values() for file in files) - size_in_bytes(
        workspace.settings.max_cache
    )
    if excess <= 0:
        return
    busy = {
        f
        for f in workspace.feeds
        if any(may_continue(workspace, w.owner()) for w, _ in runs_with_work(workspace, f))
    }
    for (feed, name), files in sorted(entries.items(), key=lambda entry: max(f.modified for f in entry[1])):
        if excess > 0 and feed not in busy:
            path, size = workspace.cache / feed / name, sum(file.size for file in files)
            excess -= size
            yield Leftover("cache entry", str(path), size, partial(remove_tree, path))


def _size(folder: Location) -> int:
    return sum(file.size for file in list_files(folder))


def _abandoned_uploads(workspace: Workspace, root: Any) -> Iterator[Leftover]:
    """The parts of a killed upload are in no listing of objects, and are paid for until it is aborted."""
    bucket, _, prefix = (root.path.rstrip("/") + "/").partition("/")
    for upload in _list_uploads(root.fs, bucket):
        key, is_old = upload["Key"], time.time() - upload["Initiated"].timestamp() > ABANDONED_SILENCE
        if not key.startswith(prefix):
            continue
        folder = key.removeprefix(prefix).partition("/")[0]
        if root is workspace.work:
            is_ours = record_path(workspace, folder).exists()
            is_dead = is_ours and not may_continue(workspace, Work(workspace, folder).owner())
        else:
            is_dead = is_old and folder in workspace.feeds
        if is_dead:
            abort = partial(root.fs.call_s3, "abort_multipart_upload", Bucket=bucket, Key=key)
            yield Leftover(
                "abandoned upload", f"s3://{bucket}/{key}", 0, partial(abort, UploadId=upload["UploadId"])
            )


def _list_uploads(filesystem: Any, bucket: str) -> Iterator[dict[str, Any]]:
    # With no Prefix: MinIO takes it for a whole key.
    markers: dict[str, str] = {}
    while True:
        page = filesystem.call_s3("list_multipart_uploads", Bucket=bucket, **markers)
        yield from page.get("Uploads", [])
        if not page.get("IsTruncated"):
            return
        markers = {"KeyMarker": page["NextKeyMarker"], "UploadIdMarker": page["NextUploadIdMarker"]}
