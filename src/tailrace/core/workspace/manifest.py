"""`manifest.json`: what a dataset was made from, what it holds, and whether it still does."""

from __future__ import annotations

import errno
import os
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator, model_validator

from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import TailraceError, one_line
from tailrace.sdk.resources import available_threads
from tailrace.sdk.storage.locations import FileInfo, Location, checksum, is_hidden, list_files
from tailrace.sdk.storage.stored import Part, Stored
from tailrace.sdk.threads import map_ordered

MANIFEST = "manifest.json"


class OutputEntry(Part):
    path: str  #: Relative to the dataset.
    size: int
    sha256: str

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        # Pruning removes these paths, and the UI serves them.
        if {"", ".", ".."} & set(path.split("/")):
            raise ValueError("the path leads outside the dataset")
        return path


class InputEntry(Part):
    path: str  #: Relative to the workspace, if it lies there.
    name: str  #: Relative to the partition's folder.
    size: int
    sha256: str
    stamp: str  #: The time or ETag, which spares a second hashing.


class Recipe(Stored):
    """Everything that decides a dataset."""

    format_version: int = 2
    pipeline: str
    feed: str
    partition: str
    logic_version: int
    source: str
    source_set_by_hand: bool
    inputs: list[InputEntry]
    side_inputs: dict[str, list[InputEntry]]
    not_recognised: list[str]
    options: dict[str, Any]
    options_set_by_hand: dict[str, Any]
    option_sources: dict[str, str] = Field(default_factory=dict)  #: Where each option that is set came from.
    fingerprint: str

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, values: Any) -> Any:
        """Release 1.0 had one feed for each pipeline, of the same name."""
        return {"feed": values.get("pipeline"), **values} if isinstance(values, dict) else values

    def all_inputs(self) -> list[InputEntry]:
        return [*self.inputs, *(entry for entries in self.side_inputs.values() for entry in entries)]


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

    def published_since(self, unix_seconds: float) -> bool:
        return datetime.fromisoformat(self.published_at).timestamp() >= unix_seconds


class DamagedDataset(TailraceError):
    def __init__(self, folder: Location, faults: list[str]) -> None:
        self.faults = faults
        advice = "To make it again, run its partition with --force."
        super().__init__("\n  ".join([f"{folder} does not match its manifest:", *faults]) + f"\n{advice}")


def describe_outputs(files: list[FileInfo]) -> list[OutputEntry]:
    def describe(file: FileInfo) -> OutputEntry:
        return OutputEntry(path=file.name, size=file.size, sha256=checksum(file.path))

    return list(map_ordered(describe, files, available_threads()))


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
    faults = [
        f"{one_line(name)}: not in the manifest" for name in strays if not allow_strays
    ] + missing_outputs(folder, manifest)
    for found in describe_outputs(
        [f for f in files if f.name in expected and f.size == expected[f.name].size]
    ):
        if found != expected[found.path]:
            faults.append(f"{one_line(found.path)}: the checksum differs")
    if manifest.rows_in != manifest.rows_out + sum(manifest.set_aside.values()):
        faults.append(f"{MANIFEST}: rows in are not rows out plus rows set aside")
    if faults:
        raise DamagedDataset(folder, faults)
