"""How other programs find a partition's current version: a link on disk, a pointer on an object store."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tailrace.sdk.errors import TailraceError
from tailrace.sdk.storage.atomic import replace_link, sync, update_file
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.sdk.storage.stored import Damaged, Stored
from tailrace.store.manifest import MANIFEST, Manifest

VERSIONS = ".versions"
_POINTER = ".current.json"
#: A pointer that names no version is smaller than this, so a listing tells, with no request for each.
_NAMING_BYTES = 64


class Link:
    """`published/<feed>/<partition>`. A copy that follows links has a real folder there."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def list(root: Path) -> dict[str, str]:
        """The partitions of a feed that have one, each with a token that changes with its manifest."""
        found = dict.fromkeys(Link.names(root), "")
        for name in found:
            with suppress(OSError):
                manifest = os.stat(f"{root}/{name}/{MANIFEST}")
                found[name] = f"{manifest.st_ino}/{manifest.st_size}/{manifest.st_mtime_ns}"
        return found

    @staticmethod
    def names(root: Path) -> Iterable[str]:
        entries = os.scandir(root) if root.is_dir() else ()
        return (e.name for e in entries if not e.name.startswith(".") and (e.is_symlink() or e.is_dir()))

    def read(self) -> str | None:
        with suppress(OSError):  # It is no link.
            return os.path.basename(os.readlink(self.path))
        with suppress(Damaged):
            if copy := Manifest.read(self.path / MANIFEST):
                return copy.version
        return None

    def revision(self) -> int:
        """A link has none, since only the holder of the lock writes it."""
        return 0

    def check_free(self) -> None:
        if not self.path.is_symlink() and self.path.exists() and self.read() is None:
            raise TailraceError(
                f"{self.path} is in the way, and Tailrace did not write it. Move it elsewhere."
            )

    def write(self, version: str | None, revision: int) -> None:
        """The caller holds the partition's lock."""
        self.check_free()
        if not self.path.is_symlink() and (copy := self.read()):
            shelf = self.path.parent / VERSIONS / self.path.name / os.path.basename(copy)
            os.rename(self.path, f"{shelf}-copy" if shelf.exists() else shelf)
        if version:
            replace_link(self.path, f"{VERSIONS}/{self.path.name}/{version}")
        else:
            self.path.unlink(missing_ok=True)
            sync(self.path.parent)


class _PointerFile(Stored):
    version: str | None
    revision: int = 0  #: Of the ledger that it follows, so that a slow writer cannot undo a later one.


class Pointer:
    """`published/<feed>/<partition>.current.json`."""

    def __init__(self, path: Location) -> None:
        self.path = path.parent / (path.name + _POINTER)

    @staticmethod
    def list(root: Location) -> dict[str, str]:
        files = list_files(root, recursive=False)
        return {
            file.name.removesuffix(_POINTER): file.stamp
            for file in files
            if file.name.endswith(_POINTER) and file.size >= _NAMING_BYTES
        }

    def read(self) -> str | None:
        return self._content().version

    def revision(self) -> int:
        return self._content().revision

    def _content(self) -> _PointerFile:
        with suppress(Damaged):
            if pointer := _PointerFile.read(self.path):
                return pointer
        return _PointerFile(version=None)

    def check_free(self) -> None:
        """Nothing else has a name that ends like a pointer's."""

    def write(self, version: str | None, revision: int) -> None:
        def newer(old: bytes | None) -> bytes:
            with suppress(Damaged):
                if old and _PointerFile.from_json(old, self.path).revision > revision:
                    return old
            return _PointerFile(version=version, revision=revision).to_json().encode()

        update_file(self.path, newer, required=False)


def pointer_at(path: Location) -> Link | Pointer:
    return Link(path) if isinstance(path, Path) else Pointer(path)


def pointer_names(root: Location) -> Iterable[str]:
    return Link.names(root) if isinstance(root, Path) else Pointer.list(root)


def list_pointers(root: Location) -> dict[str, str]:
    return Link.list(root) if isinstance(root, Path) else Pointer.list(root)
