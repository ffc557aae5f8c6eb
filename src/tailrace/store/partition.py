"""Read what is stored for a partition. Nothing here writes, so it needs no right to.

published/<feed>/.ledgers/<partition>.json             decides which version is current, and which is held
published/<feed>/.versions/<partition>/ledger.json     its copy
published/<feed>/.versions/<partition>/<version>/      never changed; its manifest is written last
published/<feed>/<partition>[.current.json]            a link or pointer that follows the ledger
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tailrace.sdk.errors import InputError, shown
from tailrace.sdk.storage.locations import Location, list_folders, list_names
from tailrace.sdk.storage.stored import Damaged, read_or_none
from tailrace.store import upgrade
from tailrace.store.ledger import CheckResult, Comparison, Ledger, Review, Version, is_sealed
from tailrace.store.manifest import MANIFEST, Dataset, Manifest
from tailrace.store.pointers import VERSIONS, pointer_at, pointer_names

LEDGERS = ".ledgers"
_VERSION = re.compile(r"\d{8}T\d{12}Z-[\w-]+")
_LOST = (
    "this partition's ledger and its copy are lost, so it is not known whether this version was held or"
    " rolled back. Approve it or reject it."
)


class StoredPartition:
    def __init__(self, published: Location, feed: str, partition: str) -> None:
        self.feed, self.partition, self._root = feed, partition, published / feed
        self._ledger_name, self._copy_name = (
            f"{LEDGERS}/{partition}.json",
            f"{VERSIONS}/{partition}/ledger.json",
        )
        self.path = self._root / partition
        self.pointer = pointer_at(self.path)

    @property
    def versions_folder(self) -> Location:
        return self._root / VERSIONS / self.partition

    @property
    def ledger_path(self) -> Location:
        return self._root / self._ledger_name

    @property
    def copy_path(self) -> Location:
        return self._root / self._copy_name

    def __str__(self) -> str:
        return f"{self.feed} {self.partition}"

    def folder(self, version: str) -> Location:
        return self._root / f"{VERSIONS}/{self.partition}/{version}"

    def open(self, version: str | None) -> Dataset | None:
        """None if its manifest is gone. Raises Damaged if that cannot be read."""
        if not (version and _VERSION.fullmatch(version)):
            return None
        for folder in (self.folder(version), self.path):  # A copy may have a real folder for the link.
            if (manifest := Manifest.read(_inside(folder, MANIFEST))) and manifest.version == version:
                return Dataset(folder, manifest)
            if not isinstance(folder, Path) or folder.is_dir():
                break
        return None

    def open_readable(self, version: str | None) -> Dataset | None:
        with suppress(Damaged):
            return self.open(version)
        return None

    def current(self) -> Dataset | None:
        return self.open(self.ledger().current)

    def held(self) -> Dataset | None:
        return self.open(self.ledger().held)

    def ledger(self) -> Ledger:
        return self.recover(self.read_ledger())

    def read_ledger(self) -> bytes | None:
        return read_or_none(_inside(self._root, self._ledger_name))

    def read_copy(self) -> bytes | None:
        return read_or_none(_inside(self._root, self._copy_name))

    def recover(self, content: bytes | None) -> Ledger:
        """The ledger, given its file's content. Failing that its copy, or what the versions on disk show."""
        ledger = self.parse(content) or self.parse(self.read_copy())
        ledger = ledger or self._rebuild(content)
        # A rebuilt ledger learns the rest from each manifest, as soon as that can be read.
        for name, version in ledger.versions.items():
            is_unknown = not version.fingerprint and version.state != "removing"
            if is_unknown and (dataset := self.open_readable(name)):
                ledger.versions[name] = version.model_copy(update=Version.facts_of(dataset.manifest))
        return ledger

    def parse(self, content: bytes | None) -> Ledger | None:
        """None unless it is an intact ledger with a checksum. One from a later release is an error."""
        if content is None or not is_sealed(content):
            return None
        return Ledger.from_json(content, _inside(self._root, self._ledger_name))

    def _rebuild(self, content: bytes | None) -> Ledger:
        linked = self.pointer.read()
        linked = linked if linked and _VERSION.fullmatch(linked) else None
        names = {*filter(_VERSION.fullmatch, list_folders(self.versions_folder)), *filter(None, [linked])}
        datasets = {name: self.open_readable(name) for name in sorted(names) if not name.endswith("-copy")}
        formats = {name: dataset.manifest.format_version for name, dataset in datasets.items() if dataset}
        old, ledger = _as_object(content), None
        if content is None or (old and old.get("format_version") == 1 and "changes" in old):
            with suppress(ValidationError, KeyError, TypeError, ValueError, AttributeError):  # It is damaged.
                values = upgrade.ledger(old, linked, formats)
                ledger = Ledger.model_validate(values) if values else None
        return ledger or _guess(list(formats), linked)


def _guess(names: list[str], linked: str | None) -> Ledger:
    """A version that is newer than the linked one was held or rolled back, and only a person knows which."""
    ledger = Ledger(versions={name: Version(state="replaced") for name in names})
    if linked:
        ledger.versions[linked] = Version(state="current")
    if names and names[-1] > (linked or ""):
        review = Review(results=[CheckResult(figure="ledger", outcome="failed", message=_LOST)])
        ledger.versions[names[-1]] = Version(state="held", is_uncertain=True, review=review)
    return ledger


def _inside(folder: Location, name: str) -> Location | str:
    """A file to read. Over years of partitions, making Paths would take longer than reading their files."""
    return f"{folder}/{name}" if isinstance(folder, Path) else folder / name


def _as_object(content: bytes | None) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if content and isinstance(values := json.loads(content), dict):
            return values
    return None


def list_stored(root: Location) -> set[str]:
    """The partitions of `published/<feed>` that have a ledger, a version or a link."""
    ledgers = (name.removesuffix(".json") for name in list_names(root / LEDGERS) if name.endswith(".json"))
    names = {*ledgers, *list_folders(root / VERSIONS), *pointer_names(root)}
    return {name for name in names if not name.startswith(".")}


def list_current(root: Location) -> list[str]:
    """The partitions of `published/<feed>` that have a current version."""
    certain = set(pointer_names(root))
    others = (list_stored(root) - certain) if root.exists() else set()
    return sorted(
        certain | {p for p in others if StoredPartition(root.parent, root.name, p).ledger().current}
    )


def open_dataset(path: Location) -> Dataset | None:
    """The dataset at a version's folder, or the current one at `published/<feed>/<partition>`."""
    if path.name and (path.parent / VERSIONS / path.name).exists():
        return StoredPartition(path.parent.parent, path.parent.name, path.name).current()
    path = Path(os.path.realpath(path)) if isinstance(path, Path) else path
    manifest = Manifest.read(path / MANIFEST)
    return Dataset(path, manifest) if manifest else None


def require_current(published: Location, feed: str, partition: str) -> Dataset:
    stored = StoredPartition(published, feed, partition)
    ledger = stored.ledger()
    if dataset := stored.open(ledger.current):
        return dataset
    if ledger.current:
        raise Damaged(stored.folder(ledger.current), f"its {MANIFEST} is gone. Run the partition again.")
    why = (
        " Its only version is held."
        if ledger.held
        else f" It was {ledger.removal.action}."
        if ledger.removal
        else ""
    )
    raise InputError(published / feed, f"partition {shown(partition)} has not been published.{why}")


def read_comparison(state: Location, stored: StoredPartition, version: str) -> Comparison | None:
    """A version's comparison with the partition before it. Release 1.0 kept that under `state/`."""
    entry = stored.ledger().versions.get(version)
    if entry and entry.review.comparison:
        return entry.review.comparison
    kept_apart = Comparison.read(state / "checks" / stored.feed / f"{stored.partition}.json")
    return kept_apart if kept_apart and kept_apart.version == version else None
