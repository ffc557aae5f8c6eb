"""The JSON file that lists an AGD dataset's chunks. Planning reads it, so this import is light."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from tailrace.genomics.records.header import MAX_HEADER_BYTES, Header
from tailrace.sdk import InputError, read_text
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.sdk.storage.stored import Part

BARE_COLUMNS = ("base", "qual", "metadata")

_Ordinal = Annotated[int, Field(ge=0, lt=1 << 63)]


class Chunk(Part):
    path: str
    first: _Ordinal
    last: _Ordinal


class Contig(Part):
    name: Annotated[str, Field(pattern=r"^[^\x00-\x20]+$")]
    length: Annotated[int, Field(ge=0, lt=1 << 32)]
    index: int | None = None


class Extension(Part):
    """What we add, under a key that a plain reader ignores."""

    format_version: Literal[1] = 1
    header: list[str]


class Metadata(Part):
    name: str
    version: Literal[1] = 1
    columns: list[Annotated[str, Field(pattern=r"^\w+$")]] = Field(default_factory=lambda: list(BARE_COLUMNS))
    records: list[Chunk]
    sort: Annotated[str, Field(pattern=r"^[\w-]*$")] | None = None
    reference_contigs: list[Contig] = Field(default_factory=list)
    tailrace: Extension | None = None


@dataclass(frozen=True)
class Dataset:
    path: Location  #: Of the JSON file.
    metadata: Metadata

    @classmethod
    def open(cls, path: Location) -> Dataset:
        """`path` is the JSON file, or a folder with one."""
        if path.is_dir():
            found = [file.path for file in list_files(path, recursive=False) if file.name.endswith(".json")]
            if len(found) != 1:
                raise InputError(path, f"an AGD folder holds one JSON file, and this has {len(found)}.")
            path = found[0]
        try:
            metadata = Metadata.model_validate(json.loads(read_text(path, MAX_HEADER_BYTES)))
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise InputError(path, f"not AGD metadata of version 1: {fault['msg']}.", place) from None
        except (ValueError, RecursionError) as error:
            raise InputError(path, f"not valid JSON ({error}).") from None
        metadata.records.sort(key=lambda chunk: (chunk.first, chunk.last))
        dataset = cls(path, metadata)
        dataset._check()
        return dataset

    def _check(self) -> None:
        if missing := [name for name in BARE_COLUMNS if name not in self.metadata.columns]:
            raise InputError(self.path, f"the column {missing[0]} is missing.", "columns")
        expected = 0
        for chunk in self.metadata.records:
            place = f"chunk {shown(chunk.path)}"
            if chunk.path.startswith("/") or ".." in chunk.path.split("/") or not chunk.path.isprintable():
                raise InputError(self.path, "its path must stay within the dataset's folder.", place)
            if not expected == chunk.first <= chunk.last:
                cause = f"it holds rows {chunk.first:,} to {chunk.last:,}, but row {expected:,} comes next."
                raise InputError(self.path, cause, place)
            expected = chunk.last

    def file(self, chunk: Chunk, column: str) -> Location:
        return self.path.parent / f"{chunk.path}.{column}"

    def files(self) -> list[Location]:
        return [
            self.file(chunk, column) for chunk in self.metadata.records for column in self.metadata.columns
        ]

    def header(self) -> Header:
        metadata = self.metadata
        contigs = [(c.name, c.length) for c in sorted(metadata.reference_contigs, key=lambda c: c.index or 0)]
        if metadata.tailrace:
            return Header(metadata.tailrace.header, contigs)
        return Header.parse(f"@HD\tVN:1.6\tSO:{metadata.sort or 'unknown'}", contigs)
