"""What a cleaning job reads: its own profile and files, and the earlier profiles."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

from tailrace.sdk import InputError, Job, UsageError
from tailrace.sdk.errors import one_line
from tailrace.sdk.storage.locations import Location
from tailrace.words.clean.pipeline import CleanOptions
from tailrace.words.finding.rereading import Rereader
from tailrace.words.options import DEFAULT_SIMILARITY
from tailrace.words.profiles.rules import check_same_tokenizer
from tailrace.words.profiles.sources import SOURCES, Sources, sources_of, sources_of_dataset
from tailrace.words.profiles.summary import Profile, open_profile, profile_in

CleanJob: TypeAlias = Job[CleanOptions]


class Earlier(NamedTuple):
    profile: Profile
    label: Callable[[str], str]  #: Gives what `removed.parquet` calls each of its files.


class Cleaning:
    """A direct command's sources have no feed, and it calls files by their paths."""

    def __init__(self, job: CleanJob) -> None:
        if not job.sources:
            raise UsageError("words_clean reads the datasets of a words feed. Name that feed with `after`.")
        self._job, self._is_direct = job, not job.sources[-1].feed
        self.profile = profile_in(job.sources[-1].folder)
        self.similarity = (
            job.options.near_duplicates or self.profile.summary.near_duplicates or DEFAULT_SIMILARITY
        )

    @cached_property
    def sources(self) -> Sources:
        given = Sources.read(self._job.work / SOURCES)
        return given or sources_of_dataset(self.profile, self._job.sources[-1])

    @cached_property
    def earlier(self) -> list[Earlier]:
        earlier = []
        for source in self._job.sources[:-1]:
            profile = open_profile(source.folder) if self._is_direct else profile_in(source.folder)
            if not profile.summary.near_duplicates:
                cause = "this profile has no signatures to clean against."
                raise InputError(source.folder, f"{cause} Make it again with the option near_duplicates.")
            paths = sources_of(profile).paths_by_name() if self._is_direct else {}
            prefix = "" if self._is_direct else f"{source.feed}/{source.partition}/"
            earlier.append(Earlier(profile, partial(_label, paths, prefix)))
        check_same_tokenizer([profile for profile, _ in earlier])
        return earlier

    @property
    def tokenizer(self) -> str:
        """The corpus is signed afresh, and so can follow the signatures that it is compared with."""
        return (self.earlier[0].profile if self.earlier else self.profile).summary.tokenizer

    @cached_property
    def names(self) -> list[str]:
        """Where each file's copy lies under `clean/`."""
        names = [file.name for file in self.sources.files]
        is_plain = all(part not in ("", "..") for name in names for part in name.split("/"))
        if not is_plain or len(set(names)) < len(names):
            paths = [os.path.normpath("/" + file.path.rpartition("://")[2]) for file in self.sources.files]
            common = os.path.commonpath([os.path.dirname(path) for path in paths])
            names = [os.path.relpath(path, common) for path in paths]
        if len(set(names)) < len(names):
            raise InputError(self.profile.folder, "it counted a file twice. Clean its parts one by one.")
        return names

    @cached_property
    def labels(self) -> list[str]:
        """What `removed.parquet` calls each file."""
        return list(
            map(one_line, [file.path for file in self.sources.files] if self._is_direct else self.names)
        )

    def reader(self, first: int = 0, stop: int | None = None) -> Rereader:
        """Of a range of the files."""
        wanted = set(map(id, self.sources.files[first:stop]))
        corpora = [
            corpus.model_copy(update={"files": [file for file in corpus.files if id(file) in wanted]})
            for corpus in self.sources.corpora
        ]
        sources = Sources(corpora=corpora, is_complete=self.sources.is_complete)
        reader = Rereader(self.profile, sources, self._job.threads, self._job.meter, is_trusted=True)
        reader.require_sources()
        return reader

    def shard_folder(self, first: int) -> Location:
        return self._job.work / "described" / str(first)


def _label(paths: dict[str, str], prefix: str, name: str) -> str:
    return paths.get(name, prefix + name)
