"""Locations, which are local paths or fsspec URLs, and reading from them."""

from __future__ import annotations

import glob
import hashlib
import os
import posixpath
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, cast

from tailrace.sdk.errors import InputError, one_line
from tailrace.sdk.resources import available_threads
from tailrace.sdk.storage.object_stores import open_url, stamp_and_time
from tailrace.sdk.storage.scratch import scratch_folder
from tailrace.sdk.threads import map_ordered

if TYPE_CHECKING:
    from upath import UPath

Location: TypeAlias = "Path | UPath"
PathLike: TypeAlias = "str | os.PathLike[str] | UPath"

COPY_BYTES = 4 << 20
_SMALL_FILE = 1 << 16
_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


def is_url(text: str) -> bool:
    return bool(_URL.match(text)) and not text.startswith("file://")


def locate(value: PathLike, base: Location | None = None) -> Location:
    """Turn a path or URL into a location. A relative path starts at `base`, if there is one."""
    if not isinstance(value, str | Path) and hasattr(value, "storage_options"):
        return cast("UPath", value)
    text = os.fspath(cast("str", value))
    if is_url(text):
        return open_url(text)
    path = Path(os.path.expanduser(text.removeprefix("file://")))
    return path if base is None or path.is_absolute() else base / str(path)


@dataclass(frozen=True)
class FileInfo:
    """A file as a listing shows it. `stamp` changes whenever the file is written."""

    path: Location
    name: str
    size: int
    stamp: str
    modified: float


def file_info(path: Location, name: str | None = None) -> FileInfo:
    if isinstance(path, Path):
        stat = path.stat()
        return FileInfo(path, name or path.name, stat.st_size, str(stat.st_mtime_ns), stat.st_mtime)
    return _remote_info(path, name or path.name, path.fs.info(path.path))


def _remote_info(path: Location, name: str, entry: dict[str, Any]) -> FileInfo:
    return FileInfo(path, name, entry["size"], *stamp_and_time(entry))


def list_files(folder: Location, *, recursive: bool = True, distinct: bool = False) -> list[FileInfo]:
    """The files in a folder, sorted and named relative to it. A missing folder has none.

    With `distinct`, a file that links also lead to is listed once.
    """
    if isinstance(folder, Path):
        links: list[Path] = []
        found = list(_walk(folder, "", recursive, links))
        if distinct and links:
            return without_repeats(sorted(found, key=lambda info: info.name))
    else:
        root = folder.path.rstrip("/") + "/"
        entries = folder.fs.find(root, detail=True).values() if recursive else _entries(folder)
        # The listing of an object is that object, which is no file in a folder.
        files = (entry for entry in entries if entry["type"] == "file" and entry["name"].startswith(root))
        named = ((entry["name"].removeprefix(root), entry) for entry in files)
        found = [_remote_info(folder / name, name, e) for name, e in named if name and name[-1] != "/"]
    return sorted(found, key=lambda info: info.name)


def without_repeats(files: Sequence[FileInfo]) -> list[FileInfo]:
    """Each file once, under its own name if that is listed, and otherwise under that of the first link."""
    if not all(isinstance(file.path, Path) for file in files):
        return list(files)
    chosen: dict[str, FileInfo] = {}
    real = {file.name: os.path.realpath(str(file.path)) for file in files}
    for file in sorted(
        files, key=lambda file: (is_hidden(file.name), not real[file.name].endswith(f"/{file.name}"))
    ):
        chosen.setdefault(real[file.name], file)
    return [file for file in files if chosen[real[file.name]] is file]


def _walk(folder: Path, prefix: str, recursive: bool, links: list[Path]) -> Iterator[FileInfo]:
    """Adds the links that it follows to `links`."""
    try:
        entries = list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in entries:
        path = folder / entry.name
        if entry.is_symlink():
            if not os.path.exists(path):
                if recursive and not is_hidden(entry.name):
                    raise InputError(
                        path, f"this link to {one_line(os.readlink(path))} leads nowhere, or in a loop."
                    )
                continue
            # A link back to a folder on the way here would list its files again, or those of other
            # partitions.
            target = os.path.realpath(path)
            if any(Path(os.path.realpath(step)).is_relative_to(target) for step in (folder, *folder.parents)):
                continue
            links.append(path)
        if entry.is_file():
            with suppress(FileNotFoundError):  # Renamed since the listing, as uploads are.
                stat = entry.stat()
                yield FileInfo(path, prefix + entry.name, stat.st_size, str(stat.st_mtime_ns), stat.st_mtime)
        elif recursive and entry.is_dir():
            yield from _walk(path, f"{prefix}{entry.name}/", recursive, links)


def _entries(folder: UPath) -> list[dict[str, Any]]:
    try:
        return folder.fs.ls(folder.path, detail=True)
    except FileNotFoundError:
        return []


def list_folders(folder: Location) -> list[str]:
    """The names of a folder's sub-folders, sorted. A missing folder has none."""
    if isinstance(folder, Path):
        entries = os.scandir(folder) if folder.is_dir() else ()
        # A link may loop, for which `os.path.isdir` gives False and `is_dir` raises.
        return sorted(e.name for e in entries if (os.path.isdir(e) if e.is_symlink() else e.is_dir()))
    folders = (entry["name"] for entry in _entries(folder) if entry["type"] == "directory")
    return sorted(name.rstrip("/").rpartition("/")[2] for name in folders)


def list_names(folder: Location) -> list[str]:
    """The names of a folder's files and sub-folders, sorted. A missing folder has none."""
    if isinstance(folder, Path):
        return sorted(os.listdir(folder)) if folder.is_dir() else []
    root = folder.path.rstrip("/") + "/"
    return sorted(
        filter(
            None,
            (
                e["name"].removeprefix(root).rstrip("/")
                for e in _entries(folder)
                if e["name"].startswith(root)
            ),
        )
    )


def is_hidden(name: str) -> bool:
    """Whether a relative name is a marker or an editor's or system's side file, and so not data."""
    parts = name.split("/")
    return any(p.startswith((".", "~$", "__MACOSX")) for p in parts) or parts[-1] in ("_SUCCESS", "Thumbs.db")


def find_files(values: Iterable[PathLike]) -> list[FileInfo]:
    """Expand files, folders, globs and URLs into files, each once, in the order given."""
    found: dict[str, FileInfo] = {}
    for value in values:
        location = locate(value)
        for match in [location] if location.exists() else _glob(location):
            files = list_files(match) if match.is_dir() else [file_info(match)]
            for info in files:
                if info.path == match or not is_hidden(info.name):
                    key = os.path.realpath(info.path) if isinstance(info.path, Path) else str(info.path)
                    found.setdefault(key, info)
    return list(found.values())


def _glob(pattern: Location) -> list[Location]:
    matches: list[Location]
    if isinstance(pattern, Path):
        matches = [Path(name) for name in sorted(glob.glob(str(pattern), recursive=True))]
    else:
        matches = [locate(pattern.fs.unstrip_protocol(n)) for n in sorted(pattern.fs.glob(pattern.path))]
    if not matches:
        raise InputError(pattern, "no such file or folder.")
    return matches


def open_read(path: Location, *, read_ahead: bool = True) -> BinaryIO:
    """Open a file for reading. It can seek, and a remote one fetches only the ranges that are read."""
    try:
        if isinstance(path, Path):
            return path.open("rb")
        return path.fs.open(
            path.path, "rb", block_size=COPY_BYTES, cache_type="readahead" if read_ahead else "none"
        )
    except FileNotFoundError:
        raise InputError(path, "no such file.") from None
    except (IsADirectoryError, NotADirectoryError):
        raise InputError(path, "expected a file here, not a folder.") from None
    except PermissionError as error:
        raise InputError(path, f"not allowed to read it ({error.strerror or error}).") from None


def read_range(path: Location, start: int, end: int) -> bytes:
    """The bytes from `start` up to `end`, with no read-ahead."""
    if not isinstance(path, Path):
        return path.fs.cat_file(path.path, start=start, end=end) if end > start else b""
    with open_read(path) as file:
        file.seek(start)
        return file.read(end - start)


def checksum(path: Location) -> str:
    """The file's SHA-256 in hexadecimal, as `sha256sum` prints it."""
    with open_read(path) as file:
        return hashlib.file_digest(cast("Any", file), "sha256").hexdigest()


def threads_to_read(files: Iterable[FileInfo]) -> int:
    """Threads cost more than they save on small local files."""
    is_worth_them = any(file.size > _SMALL_FILE or not isinstance(file.path, Path) for file in files)
    return available_threads() if is_worth_them else 1


def checksums(files: Sequence[FileInfo]) -> list[str]:
    return list(map_ordered(checksum, (file.path for file in files), threads_to_read(files)))


@contextmanager
def local_copy(path: Location) -> Iterator[Path]:
    """A local path to read, for libraries and programs that need one. Local files are not copied."""
    if isinstance(path, Path):
        yield path
        return
    with scratch_folder() as scratch:
        copy = scratch / path.name
        with open_read(path) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target, COPY_BYTES)
        yield copy


def absolute(location: Location) -> Location:
    """Without `..` and without following links, so that a link in landing keeps its place there."""
    return Path(posixpath.normpath(location.absolute())) if isinstance(location, Path) else location
