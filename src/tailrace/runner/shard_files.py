"""The size and checksum of each file that a shard leaves, so that damaged work is never reused or
published.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import xxhash

from tailrace.sdk.resources import available_threads
from tailrace.sdk.storage.locations import (
    COPY_BYTES,
    FileInfo,
    Location,
    file_info,
    open_read,
    threads_to_read,
)
from tailrace.sdk.storage.stored import Part
from tailrace.sdk.threads import map_ordered

FILES, OUTPUT = "files", "output"


class ShardFile(Part):
    size: int
    #: On disk an XXH3, which is ten times quicker to check than SHA-256. On an object store, the ETag.
    mark: str
    sha256: str = ""  #: For a file of the dataset. The manifest takes it from here.


def describe_files(work: Location, names: Collection[str]) -> dict[str, ShardFile]:
    """Describe those of `names`, relative to a run's folder, that are files now."""

    def find(name: str) -> FileInfo | None:
        return file_info(path, name) if (path := work / name).is_file() else None

    # On an object store, each look is a request.
    found = map_ordered(find, sorted(names), 1 if isinstance(work, Path) else available_threads())
    files = [file for file in found if file]
    described = map_ordered(
        lambda file: _describe(file, file.name.startswith(f"{OUTPUT}/")), files, threads_to_read(files)
    )
    return {file.name: description for file, description in zip(files, described, strict=True)}


def damaged_files(expected: Mapping[str, ShardFile], found: Iterable[FileInfo]) -> set[str]:
    """The names of the expected files that are gone, or are no longer what was recorded."""
    present = [file for file in found if file.name in expected and file.size == expected[file.name].size]
    now = map_ordered(lambda file: _describe(file, with_sha256=False), present, threads_to_read(present))
    intact = {
        file.name for file, new in zip(present, now, strict=True) if new.mark == expected[file.name].mark
    }
    return expected.keys() - intact


def _describe(file: FileInfo, with_sha256: bool) -> ShardFile:
    quick, sha256, is_local = xxhash.xxh3_64(), hashlib.sha256(), isinstance(file.path, Path)
    if is_local or with_sha256:
        with open_read(file.path) as reader:
            while block := reader.read(min(file.size + 1, COPY_BYTES)):
                quick.update(block)
                if with_sha256:
                    sha256.update(block)
    mark = quick.hexdigest() if is_local else file.stamp
    return ShardFile(size=file.size, mark=mark, sha256=sha256.hexdigest() if with_sha256 else "")
