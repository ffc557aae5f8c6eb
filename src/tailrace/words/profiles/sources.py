"""Which files a profile was counted from, and with what options, so that they can be read again.

A day counted in a workspace has this in its manifest. Any other has it in `sources.json`, unless 1.0 made it.
"""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tailrace.sdk.contract import InputFile, Json, SourceDataset
from tailrace.sdk.errors import one_line
from tailrace.sdk.storage.locations import FileInfo, Location, checksum, locate
from tailrace.sdk.storage.stored import Part, Stored
from tailrace.words.options import READING_OPTIONS, WordsOptions
from tailrace.words.profiles.summary import BadFile, Profile

SOURCES = "sources.json"


class SourceFile(Part):
    path: str  #: Absolute, or a URL.
    size: int
    stamp: str  #: Its time or ETag.
    sha256: str | None = None  #: Only a workspace takes the time to hash its inputs.
    name: str = ""  #: What the profile's tables call it. Format 1 has none.


class Corpus(Part):
    options: dict[str, Any]
    files: list[SourceFile]
    digest: str | None = None  #: Of its paths and documents. It is noted when its profile is merged.


class Sources(Stored):
    format_version: int = 2
    corpora: list[Corpus]  #: A merged profile has those of all its parts.
    is_complete: bool = True  #: False if one of those parts did not know its files.

    @property
    def files(self) -> list[SourceFile]:
        return [file for corpus in self.corpora for file in corpus.files]

    def paths_by_name(self) -> dict[str, str]:
        return {file.name: one_line(file.path) for file in self.files}

    def file_keys(self) -> set[tuple[Any, ...]]:
        """Equal for two profiles that counted the same field of the same version of a file."""
        columns = [(corpus, corpus.options.get("doc_column") or "contents") for corpus in self.corpora]
        return {(f.path, f.size, f.stamp, column) for corpus, column in columns for f in corpus.files}


def names_of(files: Sequence[FileInfo]) -> list[str]:
    """What each input is called in the profile: its name, or its whole path if it has namesakes."""
    counts = Counter(file.name for file in files)
    return [one_line(file.name if counts[file.name] == 1 else str(file.path)) for file in files]


def describe_corpus(files: Sequence[FileInfo], options: WordsOptions, bad_files: Sequence[BadFile]) -> Corpus:
    return _corpus(files, options.model_dump(), (file.name for file in bad_files))


def _corpus(files: Sequence[FileInfo], options: Json, left_out: Iterable[str]) -> Corpus:
    left_out = set(left_out)
    entries = [
        SourceFile(
            path=str(file.path.absolute()),
            size=file.size,
            stamp=file.stamp,
            sha256=getattr(file, "checksum", None) or None,
            name=name,
        )
        for file, name in zip(files, names_of(files), strict=True)
        if name not in left_out
    ]
    return Corpus(options={k: v for k, v in options.items() if k in READING_OPTIONS}, files=entries)


def sources_of(profile: Profile) -> Sources:
    stored = Sources.read(profile.folder / SOURCES)
    if stored or not (manifest := profile.manifest):
        return stored or Sources(corpora=[], is_complete=False)
    home = _workspace_home(profile.folder, manifest.source)
    files = [
        InputFile(locate(entry.path, home), entry.name, entry.size, entry.stamp, 0, entry.sha256)
        for entry in manifest.inputs
    ]
    return _published(profile, files, manifest.options, manifest.details)


def sources_of_dataset(profile: Profile, dataset: SourceDataset) -> Sources:
    """As `sources_of`, for a dataset that a job was given."""
    if not dataset.made_from or (profile.folder / SOURCES).exists():
        return sources_of(profile)
    return _published(profile, dataset.made_from, dataset.manifest["options"], dataset.manifest["details"])


def _published(profile: Profile, files: Sequence[FileInfo], options: Json, details: Json) -> Sources:
    left_out = [file.name for file in profile.summary.bad_files]
    left_out += [*details.get("unread_files", ()), *details.get("description_files", ())]
    return Sources(corpora=[_corpus(files, options, left_out)])


def with_digest(profile: Profile, sources: Sources, partition: str = "") -> Sources:
    """Mark a profile's corpus, so that a sum can tell later that it holds this profile already."""
    if sources.corpora[1:] or any(corpus.digest for corpus in sources.corpora):
        return sources
    corpus = sources.corpora[0] if sources.corpora else Corpus(options={}, files=[])
    facts = [
        partition,
        checksum(profile.folder / "fingerprints.parquet"),
        [file.path for file in corpus.files],
    ]
    marked = corpus.model_copy(update={"digest": hashlib.sha256(json.dumps(facts).encode()).hexdigest()})
    return Sources(corpora=[marked], is_complete=sources.is_complete)


def _workspace_home(dataset: Location, source: str) -> Location:
    """A manifest's paths are relative to its workspace. That lies above the dataset, or is the default."""
    from tailrace.sdk.datasets import Workspace

    above = dataset.parents if isinstance(dataset, Path) else ()
    return next((folder for folder in above if locate(source, folder).exists()), None) or Workspace().home
