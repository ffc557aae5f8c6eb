"""Serves a dataset's files: those that its manifest lists, and no others."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from fastapi import HTTPException
from fastapi.responses import FileResponse, Response, StreamingResponse

from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import shown
from tailrace.sdk.report.page import REPORT
from tailrace.sdk.storage.locations import COPY_BYTES, Location, file_info, open_read
from tailrace.store.manifest import MANIFEST, Dataset
from tailrace.store.partition import StoredPartition

_SHOWN_AS = {REPORT: "text/html", MANIFEST: "application/json"}
# Whoever can write to the store must not thereby act as the viewer. Without `allow-same-origin`, a report's
# scripts get no cookies, storage or access to the page around it, and they can load and send nothing.
_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)


def find_dataset(
    workspace: Workspace, feed: str, partition: str, version: str | None = None
) -> Dataset | None:
    """A stored version, by default the current one."""
    stored = StoredPartition(workspace.published, feed, partition)
    dataset = stored.open(version) if version else stored.current()
    return dataset if dataset and _is_inside(dataset.folder, workspace.published / feed) else None


def serve_file(
    workspace: Workspace, pipeline: str, partition: str, name: str, version: str | None
) -> Response:
    dataset = find_dataset(workspace, pipeline, partition, version)
    if version and not dataset:
        raise HTTPException(
            410,
            f"Version {shown(version, 120)} of {pipeline} {partition} is gone: later runs have replaced it."
            f" The setting keep_versions is {workspace.settings.keep_versions}.",
        )
    is_listed = dataset and name in {MANIFEST, *(entry.path for entry in dataset.manifest.outputs)}
    path = dataset.folder / name if dataset and is_listed else None
    if not (dataset and path and _is_inside(path, dataset.folder) and path.is_file()):
        raise HTTPException(404, f"{pipeline} {partition} has no published file {shown(name, 200)}.")
    headers = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"}
    headers["Cache-Control"] = "private, no-cache"
    if name not in _SHOWN_AS:
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(path.name, safe='')}"
        headers["Content-Encoding"] = "identity"  # Or Airflow would gzip gigabytes in its event loop.
    kind = _SHOWN_AS.get(name, "application/octet-stream")
    if isinstance(path, Path):
        return FileResponse(path, headers=headers, media_type=kind)
    headers["Content-Length"] = str(file_info(path).size)
    return StreamingResponse(_blocks(path), headers=headers, media_type=kind)


def _is_inside(path: Location, folder: Location) -> bool:
    if isinstance(path, Path) and isinstance(folder, Path):
        return path.resolve().is_relative_to(folder.resolve())
    return str(path).startswith(str(folder).rstrip("/") + "/") and ".." not in str(path).split("/")


def _blocks(path: Location) -> Iterator[bytes]:
    with open_read(path) as file:
        while block := file.read(COPY_BYTES):
            yield block
