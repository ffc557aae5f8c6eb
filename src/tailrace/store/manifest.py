"""`manifest.json`: what a dataset was made from, what it holds, and whether it still does."""

from __future__ import annotations

import errno
import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import TailraceError, one_line
from tailrace.sdk.storage.locations import FileInfo, Location, checksums, is_hidden, list_files
from tailrace.sdk.storage.stored import Part, Stored
from tailrace.store import upgrade

MANIFEST = "manifest.json"
_SORTED_JSON = json.JSONEncoder(sort_keys=True)
_NO_NAMES = frozenset(["", ".", ".."])


def digest(value: Any) -> str:
    return hashlib.sha256(_SORTED_JSON.encode(value).encode()).hexdigest()


class OutputEntry(Part):
    path: str  #: Relative to the dataset.
    size: int
    sha256: str

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        # Pruning removes these paths, and the UI serves them.
        if not _NO_NAMES.isdisjoint(path.split("/")):
            raise ValueError("the path leads outside the dataset")
        return path


class InputEntry(Part):
    path: str  #: Relative to the workspace, if it lies there.
    name: str  #: Relative to the partition's folder.
    size: int
    sha256: str
    stamp: str  #: The time or ETag, which spares a second hashing.


class SourceEntry(Part):
    feed: str
    partition: str
    version: str


class Recipe(Stored):
    """Everything that decides a dataset."""

    format_version: int = 3
    pipeline: str
    feed: str = Field(validation_alias=upgrade.MANIFEST_FEED)
    partition: str
    logic_version: int
    source: str
    source_set_by_hand: bool
    inputs: list[InputEntry]
    side_inputs: dict[str, list[InputEntry]]
    not_recognised: list[str]
    not_recognised_sizes: list[int] = Field(default_factory=list)
    sources: list[SourceEntry] = Field(default_factory=list)  #: The datasets that a feed with `after` read.
    missing_sources: list[str] = Field(default_factory=list)  #: As FEED/PARTITION.
    options: dict[str, Any]
    options_set_by_hand: dict[str, Any]
    option_sources: dict[str, str] = Field(default_factory=dict)  #: Where each option that is set came from.
    fingerprint: str

    def all_inputs(self) -> list[InputEntry]:
        return [*self.inputs, *(entry for entries in self.side_inputs.values() for entry in entries)]

    def input_digests(self) -> list[str]:
        """Of the inputs' content: alone, with the names of the path options, and with their files too."""
        own = [(entry.name, entry.sha256) for entry in self.inputs]
        side = {name: [entry.sha256 for entry in entries] for name, entries in self.side_inputs.items()}
        return [digest(own), digest([own, sorted(side), "names"]), digest([own, side])]


class StageEntry(Part):
    name: str
    shards: int
    seconds: float  #: Summed over the shards.
    start_seconds: float
    end_seconds: float
    done: int
    unit: str
    per_second: float


class Manifest(Recipe):
    version: str
    run_id: str
    published_at: str
    tailrace_version: str
    outputs: list[OutputEntry]
    unit: str
    rows_in: int
    rows_out: int
    set_aside: dict[str, int]
    figures: dict[str, int | float]
    details: dict[str, Any]
    warnings: list[str]
    doubts: list[Doubt] = Field(default_factory=list)
    stages: list[StageEntry]
    #: The installed distributions that a pipeline of the user's own imported, with their versions.
    distributions: dict[str, str] = Field(default_factory=dict)

    def all_figures(self) -> dict[str, int | float]:
        """Every figure that a check may name, but for drift. The pipeline's own win over the usual ones."""
        usual = {
            "rows_in": self.rows_in,
            "rows_out": self.rows_out,
            "set_aside_share": 1 - self.rows_out / self.rows_in if self.rows_in else 0.0,
            "unread_files": len(self.not_recognised) + len(self.details.get("unread_files") or ()),
            "input_bytes": sum(entry.size for entry in self.inputs),
        }
        return self.figures | usual | self.figures


@dataclass(frozen=True)
class Dataset:
    """One version, which never changes."""

    folder: Location
    manifest: Manifest


class DamagedDataset(TailraceError):
    def __init__(self, folder: Location, problems: list[str]) -> None:
        self.problems = problems
        advice = "To make it again, run its partition with --force."
        super().__init__("\n  ".join([f"{folder} does not match its manifest:", *problems]) + f"\n{advice}")


def describe_outputs(files: list[FileInfo]) -> list[OutputEntry]:
    return [
        OutputEntry(path=file.name, size=file.size, sha256=sha256)
        for file, sha256 in zip(files, checksums(files), strict=True)
    ]


def missing_outputs(folder: Location, manifest: Manifest) -> list[str]:
    """A line for each output that is gone or has another size. This reads no file; `verify` does."""
    if isinstance(folder, Path):
        sizes = {entry.path: size_of(f"{folder}/{entry.path}") for entry in manifest.outputs}
    else:
        sizes = {file.name: file.size for file in list_files(folder)}
        if MANIFEST not in sizes:  # The catalog still has it, since the pointer has not changed.
            return [f"{MANIFEST}: missing"]
    return [
        f"{one_line(entry.path)}: " + ("missing" if size is None else f"{size:,} bytes, not {entry.size:,}")
        for entry in manifest.outputs
        if (size := sizes.get(entry.path)) != entry.size
    ]


def size_of(path: str) -> int | None:
    """None if there is no such local file."""
    try:
        return os.stat(path).st_size
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def verify(folder: Location, manifest: Manifest, *, allow_strays: bool = False) -> None:
    expected = {entry.path: entry for entry in manifest.outputs}
    files = [file for file in list_files(folder) if file.name != MANIFEST]
    strays = [file.name for file in files if file.name not in expected and not is_hidden(file.name)]
    problems = [
        f"{one_line(name)}: not in the manifest" for name in strays if not allow_strays
    ] + missing_outputs(folder, manifest)
    for found in describe_outputs(
        [f for f in files if f.name in expected and f.size == expected[f.name].size]
    ):
        if found != expected[found.path]:
            problems.append(f"{one_line(found.path)}: the checksum differs")
    if manifest.rows_in != manifest.rows_out + sum(manifest.set_aside.values()):
        problems.append(f"{MANIFEST}: rows in are not rows out plus rows set aside")
    if problems:
        raise DamagedDataset(folder, problems)
