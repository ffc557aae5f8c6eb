"""Versions of a dataset, and the one atomic step that makes one of them current.

published/<feed>/.versions/<partition>/<version>/    never changed; its manifest is written last
published/<feed>/.ledgers/<partition>.json           who made which version current, and which is held
published/<feed>/<partition>                         on disk: a relative link to the current version
published/<feed>/<partition>.current.json            on an object store: a pointer to it
"""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tailrace.core.workspace.ledger import MAX_CHANGES, Action, Change, Ledger, Review
from tailrace.core.workspace.manifest import MANIFEST, DamagedDataset, Manifest, missing_outputs, size_of
from tailrace.sdk.errors import InputError, TailraceError, shown
from tailrace.sdk.storage.atomic import copy_file, locked, remove_tree, replace_link, sync, update_file
from tailrace.sdk.storage.locations import Location, list_files, list_folders
from tailrace.sdk.storage.stored import Damaged, Stored
from tailrace.sdk.threads import map_ordered

log = logging.getLogger(__name__)

LEDGERS = ".ledgers"
_VERSIONS = ".versions"
_POINTER = ".current.json"
_VERSION = re.compile(r"\d{8}T\d{12}Z-(?P<run_id>[\w-]+)")


class _Pointer(Stored):
    version: str


@dataclass(frozen=True)
class Dataset:
    """One version, which never changes."""

    folder: Location
    manifest: Manifest


def new_version(run_id: str) -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{run_id}"


def open_dataset(path: Location) -> Dataset | None:
    """The dataset at a version's folder, or the current one at `published/<feed>/<partition>`."""
    if isinstance(path, Path):
        path = Path(os.path.realpath(path))
    elif pointer := _Pointer.read(path.parent / (path.name + _POINTER)):
        path = path.parent / _VERSIONS / path.name / pointer.version
    manifest = Manifest.read(path / MANIFEST)
    return Dataset(path, manifest) if manifest else None


def list_current(root: Location, is_chosen: Callable[[str], bool] = bool) -> dict[str, str]:
    """Each published partition of `published/<feed>`, with a token that changes with its manifest."""
    if not isinstance(root, Path):
        pointers = [file for file in list_files(root, recursive=False) if file.name.endswith(_POINTER)]
        return {name: file.stamp for file in pointers if is_chosen(name := file.name.removesuffix(_POINTER))}
    if not root.is_dir():
        return {}
    for partition in set(list_versioned(root)) - set(os.listdir(root)):
        PartitionVersions(root.parent, root.name, partition).current()
    entries = [
        entry for entry in os.scandir(root) if not entry.name.startswith(".") and is_chosen(entry.name)
    ]
    links = {e.name: f"{os.readlink(e)}/{size_of(f'{e.path}/{MANIFEST}')}" for e in entries if e.is_symlink()}
    return links | {e.name: str(e.stat().st_mtime_ns) for e in entries if e.is_dir(follow_symlinks=False)}


def list_versioned(root: Location) -> list[str]:
    """The partitions of `published/<feed>` that have versions, current or not."""
    return list_folders(root / _VERSIONS)


class PartitionVersions:
    """The versions of one partition, and its ledger."""

    def __init__(self, published: Location, feed: str, partition: str) -> None:
        self.path = published / feed / partition
        self._versions = published / feed / _VERSIONS / partition
        self._ledger = published / feed / LEDGERS / f"{partition}.json"

    def current(self) -> Dataset | None:
        if isinstance(self.path, Path) and not os.path.lexists(self.path) and self._versions.is_dir():
            self._restore_link()
        return open_dataset(self.path)

    def current_version(self) -> str | None:
        """The current version's name, even if its files are damaged."""
        with suppress(Damaged):
            if not isinstance(self.path, Path):
                pointer = _Pointer.read(self.path.parent / (self.path.name + _POINTER))
                return pointer.version if pointer else None
            if self.path.is_symlink():
                return Path(os.readlink(self.path)).name
            if copy := Manifest.read(self.path / MANIFEST):
                return copy.version
        return None

    def held(self) -> Dataset | None:
        version = self.ledger().held_version(self.current_version())
        return self.open(version) if version else None

    def open(self, version: str) -> Dataset | None:
        return open_dataset(self.folder(version)) if _VERSION.fullmatch(version) else None

    def folder(self, version: str) -> Location:
        return self._versions / version

    def earlier(self) -> list[str]:
        """The stored versions that were current before the current one, most recently so first."""
        current, ledger = self.current_version(), self.ledger()
        stored = [v for v in reversed(self._names()) if v != current and (self.folder(v) / MANIFEST).exists()]
        listed = [version for version in ledger.once_current(current) if version in stored]
        # Release 1.0 kept no ledger. Its versions that are newer than the current one were never committed.
        older = [
            version for version in stored if version not in listed and (not current or version < current)
        ]
        return listed + [version for version in older if self._is_from_release_1(version)]

    def _is_from_release_1(self, version: str) -> bool:
        with suppress(Damaged):
            return (dataset := self.open(version)) is not None and dataset.manifest.format_version == 1
        return False

    def ledger(self) -> Ledger:
        try:
            return self._parse_ledger(self._ledger.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return Ledger()

    def edit_ledger(self, edit: Callable[[Ledger], object]) -> None:
        def change(old: bytes | None) -> bytes:
            ledger = self._parse_ledger(old) if old is not None else Ledger()
            edit(ledger)
            ledger.changes = ledger.changes[-MAX_CHANGES:]
            return ledger.to_json().encode()

        update_file(self._ledger, change, required=False)

    def _parse_ledger(self, data: bytes) -> Ledger:
        try:
            return Ledger.from_json(data, self._ledger)
        except Damaged as error:
            log.warning("%s The record of this partition's checks and changes starts afresh.", error)
            return Ledger()

    def store(self, output: Location, manifest: Manifest, last_check: Callable[[], None]) -> Dataset:
        """Make a whole version of the files in `output`, and keep it if `last_check` passes."""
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
        if isinstance(folder, Path):
            for inner, _, _ in os.walk(folder):
                sync(Path(inner))
            sync(folder.parent)
        return Dataset(folder, manifest)

    def hold(self, version: str, review: Review) -> None:
        def edit(ledger: Ledger) -> None:
            ledger.held, ledger.reviews[version] = version, review

        self.edit_ledger(edit)

    def make_current(
        self,
        dataset: Dataset,
        action: Action,
        by: str,
        *,
        review: Review | None = None,
        refused_inputs: list[str] | None = None,
        before_commit: Callable[[Change], object] = lambda change: None,
    ) -> Change:
        """Record the change, and then make it in one step."""
        version = dataset.manifest.version
        with self._lock():
            self._require_whole(dataset)
            change = Change(
                action=action,
                version=version,
                replaced=self.current_version(),
                by=by,
                at=datetime.now(UTC).isoformat(),
                is_by_hand=dataset.manifest.source_set_by_hand,
                refused_inputs=refused_inputs or [],
            )

            def edit(ledger: Ledger) -> None:
                if action == "published" and ledger.held != version:
                    ledger.held = None
                ledger.changes.append(change)
                ledger.reviews |= {version: review} if review else {}

            self.edit_ledger(edit)
            before_commit(change)
            self._point_to(version)
            if action != "published" and change.replaced and not isinstance(self.path, Path):
                # An object store has no lock, so a run that was tidying up may just have removed
                # this version.
                try:
                    self._require_whole(dataset)
                except DamagedDataset:
                    self._point_to(change.replaced)
                    raise
        return change

    def _require_whole(self, dataset: Dataset) -> None:
        if faults := missing_outputs(dataset.folder, dataset.manifest):
            raise DamagedDataset(dataset.folder, faults)

    def _lock(self) -> AbstractContextManager[None]:
        return locked(self._versions / ".lock") if isinstance(self._versions, Path) else nullcontext()

    def _point_to(self, version: str) -> None:
        if not isinstance(self.path, Path):
            # A plain write will do, since the later of two commits wins.
            _Pointer(version=version).write(self.path.parent / (self.path.name + _POINTER))
            return
        if self.path.exists() and not self.path.is_symlink():
            self._shelve_copy(self.path)
        replace_link(self.path, f"{_VERSIONS}/{self.path.name}/{version}")

    def _restore_link(self) -> None:
        """A workspace that was copied without its links still has its versions."""
        with suppress(OSError, InputError), self._lock():
            recorded = [change.version for change in self.ledger().changes[-1:]]
            version = next(iter(recorded or filter(self._is_from_release_1, reversed(self._names()))), None)
            if version and self.folder(version).is_dir() and not os.path.lexists(str(self.path)):
                self._point_to(version)
                log.info("%s: the link to the current version was missing, and is back.", self.path)

    def _shelve_copy(self, path: Path) -> None:
        """A workspace copied by a tool that follows links has a real folder where the link was."""
        manifest = Manifest.read(path / MANIFEST)
        if manifest is None or not _VERSION.fullmatch(manifest.version):
            raise TailraceError(f"{path} is in the way, and Tailrace did not write it. Move it elsewhere.")
        taken = self.folder(manifest.version).exists()
        os.rename(path, str(self.folder(manifest.version + "-copy" * taken)))

    def _names(self) -> list[str]:
        return [name for name in list_folders(self._versions) if _VERSION.fullmatch(name)]

    def expired(self, keep: int, may_publish: Callable[[str], bool]) -> list[str]:
        """The versions that can go: those that were never current, and all but `keep` of those that were.

        Never the current one, the held one, or one whose run `may_publish` it yet.
        """
        settled = [version for version in self._names() if not may_publish(version.partition("-")[2])]
        # Read only now: a run that had ended by the line above cannot commit after this one.
        current = self.current_version()
        kept = {current, self.ledger().held_version(current), *self.earlier()[: keep - bool(current)]}
        return [version for version in settled if version not in kept]

    def remove(self, version: str) -> None:
        """Remove a version's own files, unless it has become current or held. Other people's files stay."""
        with self._lock():
            current, ledger = self.current_version(), self.ledger()
            if version in (current, ledger.held_version(current)):
                return
            # The ledger goes first, so that a removal that is cut short is found and done again.
            if version in ledger.reviews:
                self.edit_ledger(lambda ledger: ledger.reviews.pop(version, None))
            _remove_listed_files(self.folder(version))


def _remove_listed_files(folder: Location) -> None:
    try:
        manifest = Manifest.read(folder / MANIFEST)
    except InputError:
        return  # Nothing says which files are ours.
    for entry in manifest.outputs if manifest else ():
        (folder / entry.path).unlink(missing_ok=True)
    # Beside someone else's files the manifest stays too, or they would pass for an unfinished version.
    if manifest and any(file.name != MANIFEST for file in list_files(folder)):
        return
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


def require_current(published: Location, feed: str, partition: str) -> Dataset:
    versions = PartitionVersions(published, feed, partition)
    dataset = versions.current()
    if dataset is None:
        held = " Its only version is held by a check." if versions.held() else ""
        raise InputError(published / feed, f"partition {shown(partition)} has not been published.{held}")
    return dataset
