"""Find what can be removed. Never landing, a current dataset, or the files of a run that may go on."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tailrace.core.contract.registry import pipeline_names
from tailrace.core.storage.locations import Location, list_files
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.publishing import PartitionVersions, list_versioned
from tailrace.core.workspace.runs import ABANDONED_SILENCE, may_continue, read_record
from tailrace.core.workspace.work import Work, dead_work


@dataclass(frozen=True)
class Leftover:
    kind: str
    location: str
    size: int
    remove: Callable[[], object]


def find_leftovers(workspace: Workspace, keep: int | None = None) -> Iterator[Leftover]:
    for pipeline in pipeline_names():
        for work in dead_work(workspace, pipeline):
            yield Leftover("work of a dead run", str(work.folder), _size(work.folder), work.remove)
        for partition in list_versioned(workspace.published / pipeline):
            slot = PartitionVersions(workspace.published, pipeline, partition)
            for version in slot.expired(
                keep or workspace.settings.keep_versions, partial(may_continue, workspace)
            ):
                folder = slot.folder(version)
                yield Leftover("old version", str(folder), _size(folder), partial(slot.remove, version))
    for root in (workspace.work, workspace.published, workspace.cache, workspace.state):
        if not isinstance(root, Path) and root.protocol == "s3":
            yield from _abandoned_uploads(workspace, root)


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
            is_ours = read_record(workspace, folder) is not None
            is_dead = is_ours and not may_continue(workspace, Work(workspace, folder).owner())
        else:
            is_dead = is_old and folder in pipeline_names()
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
