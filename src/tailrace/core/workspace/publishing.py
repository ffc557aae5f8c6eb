"""Versions of a dataset, and the one atomic step that makes one of them current.

published/<pipeline>/.versions/<partition>/<version>/    immutable; its manifest is written last
published/<pipeline>/<partition>                         on disk: a relative link to the current one
published/<pipeline>/<partition>.current.json            on an object store: a pointer to it
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tailrace.core.compute.threads import map_ordered
from tailrace.core.errors import InputError, TailraceError, shown
from tailrace.core.storage.atomic import copy_file, locked, remove_tree, replace_link, sync, update_file
from tailrace.core.storage.locations import Location, list_files, list_folders
from tailrace.core.storage.stored import Stored
from tailrace.core.workspace.manifest import MANIFEST, Manifest

_VERSIONS = ".versions"
_POINTER = ".current.json"
_VERSION = re.compile(r"\d{8}T\d{12}Z-(?P<run_id>[\w-]+)")


class _Pointer(Stored):
    version: str


@dataclass(frozen=True)
class Dataset:
    """One immutable version."""

    folder: Location
    manifest: Manifest


def new_version(run_id: str) -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{run_id}"


def open_dataset(path: Location) -> Dataset | None:
    """The dataset at a version's folder, or the current one at `published/<pipeline>/<partition>`."""
    if isinstance(path, Path):
        path = path.resolve()
    elif pointer := _Pointer.read(path.parent / (path.name + _POINTER)):
        path = path.parent / _VERSIONS / path.name / pointer.version
    manifest = Manifest.read(path / MANIFEST)
    return Dataset(path, manifest) if manifest else None


def list_current(root: Location) -> dict[str, str]:
    """Each published partition of `published/<pipeline>`, with a token that changes with its version."""
    if not isinstance(root, Path):
        pointers = [file for file in list_files(root, recursive=False) if file.name.endswith(_POINTER)]
        return {file.name.removesuffix(_POINTER): file.stamp for file in pointers}
    folders = [root / name for name in list_folders(root) if not name.startswith(".")]
    return {f.name: os.readlink(f) if f.is_symlink() else str(f.stat().st_mtime_ns) for f in folders}


def list_versioned(root: Location) -> list[str]:
    """The partitions of `published/<pipeline>` that have versions, current or not."""
    return list_folders(root / _VERSIONS)


class PartitionVersions:
    """Where one partition's dataset is published."""

    def __init__(self, published: Location, pipeline: str, partition: str) -> None:
        self.path = published / pipeline / partition
        self._versions = published / pipeline / _VERSIONS / partition

    def current(self) -> Dataset | None:
        return open_dataset(self.path)

    def folder(self, version: str) -> Location:
        return self._versions / version

    def publish(self, output: Location, manifest: Manifest, last_check: Callable[[], None]) -> Dataset:
        """Make a version of the files in `output`, and make it current if `last_check` passes."""
        folder = self.folder(manifest.version)
        try:
            names = [entry.path for entry in manifest.outputs]
            list(map_ordered(lambda name: _link_or_copy(output / name, folder / name), names, threads=4))
            manifest.write(folder / MANIFEST)
            last_check()
        except BaseException:
            with suppress(Exception):
                remove_tree(folder)
            raise
        self._commit(manifest.version)
        return Dataset(folder, manifest)

    def _commit(self, version: str) -> None:
        if not isinstance(self.path, Path) or not isinstance(self._versions, Path):
            pointer = _Pointer(version=version).to_json().encode()
            update_file(self.path.parent / (self.path.name + _POINTER), lambda _: pointer)
            return
        for folder, _, _ in os.walk(self._versions / version):
            sync(Path(folder))
        sync(self._versions)
        with locked(self._versions / ".lock"):
            if self.path.exists() and not self.path.is_symlink():
                self._shelve_copy(self.path)
            replace_link(self.path, f"{_VERSIONS}/{self.path.name}/{version}")

    def _shelve_copy(self, path: Path) -> None:
        """A workspace copied by a tool that follows links has a real folder where the link was."""
        manifest = Manifest.read(path / MANIFEST)
        if manifest is None or not _VERSION.fullmatch(manifest.version):
            raise TailraceError(f"{path} is in the way, and Tailrace did not write it. Move it elsewhere.")
        taken = self.folder(manifest.version).exists()
        os.rename(path, str(self.folder(manifest.version + "-copy" * taken)))

    def expired(self, keep: int, may_publish: Callable[[str], bool], spare: str | None = None) -> list[str]:
        """The versions that can go: unfinished ones, and all but the newest `keep`.

        Never the current one, `spare`, or one whose run `may_publish` yet.
        """
        matches = filter(None, map(_VERSION.fullmatch, list_folders(self._versions)))
        runs = {match[0]: match["run_id"] for match in matches}
        settled = [version for version, run_id in runs.items() if not may_publish(run_id)]
        # Read only now: a run that had ended by the line above cannot commit after this one.
        current = self.current()
        whole = [version for version in runs if (self.folder(version) / MANIFEST).exists()]
        kept = {current.manifest.version if current else None, spare} & set(whole)
        # One newer than the current was killed before its commit, or lost a race.
        older = [
            v for v in reversed(whole) if v not in kept and (not current or v < current.manifest.version)
        ]
        kept.update(older[: max(0, keep - len(kept))])
        return [version for version in settled if version not in kept]

    def remove(self, version: str) -> None:
        """Remove a version's own files. Any that someone else put there stay, with their folder."""
        folder = self.folder(version)
        try:
            manifest = Manifest.read(folder / MANIFEST)
        except InputError:
            return  # Nothing says which files are ours.
        if manifest is None:
            remove_tree(folder)  # It was never current, so nobody else has seen it.
            return
        for entry in manifest.outputs:
            (folder / entry.path).unlink(missing_ok=True)
        if any(file.name != MANIFEST for file in list_files(folder)):
            return  # The manifest stays too, or the rest would pass for an unfinished version.
        remove_tree(folder)


def _link_or_copy(source: Location, target: Location) -> None:
    # Not a move: the work folder must stay whole for a retry.
    if isinstance(source, Path) and isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            os.link(source, target)
        if target.exists():
            sync(target)
            return
    copy_file(source, target)


def require_current(published: Location, pipeline: str, partition: str) -> Dataset:
    dataset = PartitionVersions(published, pipeline, partition).current()
    if dataset is None:
        raise InputError(published / pipeline, f"partition {shown(partition)} has not been published.")
    return dataset
