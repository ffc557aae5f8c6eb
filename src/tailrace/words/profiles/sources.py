"""Which files a profile was counted from, and with what options, so that they can be read again.

A published profile has this in its manifest. Any other has it in `sources.json`, unless 1.0 made it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tailrace.sdk.errors import one_line
from tailrace.sdk.storage.locations import FileInfo, Location, locate
from tailrace.sdk.storage.stored import Part, Stored
from tailrace.words.options import READING_OPTIONS, WordsOptions
from tailrace.words.profiles.summary import BadFile, Profile

SOURCES = "sources.json"


class SourceFile(Part):
    path: str  #: Absolute, or a URL.
    size: int
    stamp: str  #: Its time or ETag.
    sha256: str | None = None  #: Only a workspace takes the time to hash its inputs.


class Corpus(Part):
    options: dict[str, Any]
    files: list[SourceFile]


class Sources(Stored):
    corpora: list[Corpus]  #: A merged profile has those of all its parts.
    is_complete: bool = True  #: False if one of those parts did not know its files.


def describe_corpus(
    files: Iterable[FileInfo], options: WordsOptions, bad_files: Sequence[BadFile] = ()
) -> Corpus:
    set_aside = {file.name for file in bad_files}
    entries = [
        SourceFile(
            path=str(file.path.absolute()),
            size=file.size,
            stamp=file.stamp,
            sha256=getattr(file, "checksum", None) or None,
        )
        for file in files
        if not set_aside or set_aside.isdisjoint(map(one_line, [file.name, str(file.path)]))
    ]
    return Corpus(options=options.model_dump(include=set(READING_OPTIONS)), files=entries)


def sources_of(profile: Profile) -> Sources:
    if profile.manifest:
        return Sources(corpora=[_published_corpus(profile)])
    return Sources.read(profile.folder / SOURCES) or Sources(corpora=[], is_complete=False)


def joined_sources(profiles: Sequence[Profile]) -> Sources:
    parts = list(map(sources_of, profiles))
    corpora = [corpus for part in parts for corpus in part.corpora]
    return Sources(corpora=corpora, is_complete=all(part.is_complete for part in parts))


def _published_corpus(profile: Profile) -> Corpus:
    manifest = profile.manifest
    left_out = {file.name for file in profile.summary.bad_files}
    left_out |= {*manifest.details.get("unread_files", ()), *manifest.details.get("description_files", ())}
    entries = [entry for entry in manifest.inputs if one_line(entry.name) not in left_out]
    home = _workspace_home(profile.folder, manifest.source)
    files = [
        SourceFile(
            path=str(locate(entry.path, home)), size=entry.size, stamp=entry.stamp, sha256=entry.sha256
        )
        for entry in entries
    ]
    return Corpus(options={k: v for k, v in manifest.options.items() if k in READING_OPTIONS}, files=files)


def _workspace_home(dataset: Location, source: str) -> Location:
    """A manifest's paths are relative to its workspace. That lies above the dataset, or is the default."""
    from tailrace.sdk.datasets import Workspace

    above = dataset.parents if isinstance(dataset, Path) else ()
    return next((folder for folder in above if locate(source, folder).exists()), None) or Workspace().home
