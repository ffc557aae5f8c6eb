"""Where a feed's files are: in landing, in place by a pattern, or in another feed's dataset."""

from __future__ import annotations

import difflib
import hashlib
import json
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import takewhile
from typing import Any

from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.manifest import DamagedDataset, missing_outputs
from tailrace.core.workspace.patterns import Pattern, has_glob, match_step, partition_of
from tailrace.core.workspace.publishing import Dataset, PartitionVersions, list_current
from tailrace.core.workspace.settings import Settings
from tailrace.sdk.contract import RESERVED_OUTPUTS
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import (
    FileInfo,
    Location,
    file_info,
    is_hidden,
    list_files,
    list_folders,
    list_names,
    without_repeats,
)

OPTIONS_FILE = "options.yaml"
SUCCESS_FILE = "_SUCCESS"
#: Marks a landing folder that a feed's `fetch` command filled.
FETCHED_FILE = ".fetched"
UPLOADING = (".tmp", ".part")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Listing:
    """The files of a partition's source at one moment. The source is a folder or one file."""

    #: Whether the folder belongs to this partition alone, so that `_SUCCESS` and `options.yaml` count in it.
    is_own_folder = True
    #: The checksums that the files must have, by name, if they are a published dataset's.
    published_checksums: Mapping[str, str] | None = None

    def __init__(self, source: Location, files: Sequence[FileInfo] | None = None, glob: str = "") -> None:
        self.source, self.glob = source, glob
        self.files = list_files(source, distinct=True) if files is None else files
        self.is_file = files is None and not self.files and source.is_file()
        if self.is_file:
            self.files, self.is_own_folder = [file_info(source)], False
        self.data = [
            f for f in self.files if self.is_file or not (is_hidden(f.name) or f.name == OPTIONS_FILE)
        ]
        #: Whether `_SUCCESS` is there, or has no folder to be in.
        self.is_marked: Callable[[], bool] = lambda: not self.is_own_folder or self.has(SUCCESS_FILE)

    def __str__(self) -> str:
        return f"{self.source}/{self.glob}" if self.glob else str(self.source)

    @property
    def has_arrived(self) -> bool:
        """Another feed's dataset counts even if it has no files, or its reader would keep an
        outdated result.
        """
        return bool(self.data) or self.published_checksums is not None

    def has(self, name: str) -> bool:
        return self.is_own_folder and any(file.name == name for file in self.files)

    def token(self) -> str:
        """A value that changes when any file does."""
        return digest([(file.name, file.size, file.stamp) for file in self.files])

    def incomplete(self, settings: Settings) -> str | None:
        """Why more files are known to be coming, if they are."""
        for file in self.files:
            if any(part.lower().endswith(UPLOADING) for part in file.name.split("/")):
                return f"{file.name} is still being written"
        if settings.require_success and not (self._is_whole() or self.is_marked()):
            return f"there is no {SUCCESS_FILE} file yet"
        return None

    def unsettled(self, settings: Settings) -> str | None:
        """Why a DAG run should wait, if it should."""
        # A time far in the future is a wrong clock, not a file being written.
        fresh = [f.name for f in self.files if abs(time.time() - f.modified) < settings.quiet_seconds]
        recent = f"{fresh[0]} changed in the last {settings.quiet_seconds:g} s" if fresh else None
        return self.incomplete(settings) or (None if self._is_whole() else recent)

    def _is_whole(self) -> bool:
        return self.has(FETCHED_FILE)


class _DatasetListing(Listing):
    """The files that another feed's pipeline wrote. They never change, so there is nothing to wait for."""

    is_own_folder = False

    def __init__(self, dataset: Dataset) -> None:
        if faults := missing_outputs(dataset.folder, dataset.manifest):
            raise DamagedDataset(dataset.folder, faults)
        outputs = [entry for entry in dataset.manifest.outputs if entry.path not in RESERVED_OUTPUTS]
        self.published_checksums = {entry.path: entry.sha256 for entry in outputs}
        super().__init__(
            dataset.folder, [f for f in list_files(dataset.folder) if f.name in self.published_checksums]
        )
        self.data = list(self.files)  # No name has a special meaning here.

    def incomplete(self, settings: Settings) -> None:
        return None

    def _is_whole(self) -> bool:
        return True


class FeedSource:
    """Finds a feed's partitions and their files.

    It lists each folder of a pattern once, so do not keep it.
    """

    def __init__(self, workspace: Workspace, feed: Feed) -> None:
        self._workspace, self._feed = workspace, feed
        self._names_in = cache(list_names)

    @property
    def root(self) -> Location:
        """The folder under which all of the feed's input lies."""
        if self._feed.after:
            return self._workspace.published / self._feed.after
        pattern = self._feed.pattern
        return self._workspace.resolve(pattern.root) if pattern else self._workspace.landing / self._feed.name

    def partitions(self) -> list[str]:
        """The partitions that may have files, by name."""
        if self._feed.after:
            return sorted(list_current(self.root))
        if self._feed.pattern:
            return sorted(set(self._partitions_below(self.root, self._feed.pattern.naming_steps, {})))
        return [name for name in list_folders(self.root) if not name.startswith(".")]

    def listing(self, partition: str) -> Listing:
        if self._feed.after:
            dataset = PartitionVersions(self._workspace.published, self._feed.after, partition).current()
            return _DatasetListing(dataset) if dataset else Listing(self.root / partition, [])
        if self._feed.pattern:
            listing = self._matching(self._feed.pattern, partition)
            listing.is_marked = partial(self._are_marked, listing.data, len(self._feed.pattern.naming_steps))
            return listing
        return Listing(self.root / partition)

    def no_data(self, partition: str) -> InputError:
        """The error for a partition that someone asked for by name, and that has no files."""
        if self._feed.after:
            cause = f"no data here: {self._feed.after} has not published this partition."
        else:
            advice = (
                "Check the feed's input."
                if self._feed.pattern
                else "Put the partition's files in this folder."
            )
            cause = f"no data here. {advice}"
        # A day that is merely near another is no slip of the pen.
        close = _as_meant_day(partition) or "".join(
            difflib.get_close_matches(partition, self.partitions(), 1, 0.8)
        )
        return InputError(
            self.listing(partition),
            cause + (f" Did you mean {close}?" if close not in ("", partition) else ""),
        )

    def _partitions_below(
        self, folder: Location, steps: Sequence[str], fields: dict[str, str]
    ) -> Iterator[str]:
        if not steps:
            yield from filter(None, [partition_of(fields)])
            return
        is_plain = "%" not in steps[0] and not has_glob(steps[0])
        for name, more in [(steps[0], {})] if is_plain else match_step(steps[0], self._names_in(folder)):
            if not name.lower().endswith(UPLOADING):
                yield from self._partitions_below(folder / name, steps[1:], fields | more)

    def _are_marked(self, files: Sequence[FileInfo], depth: int) -> bool:
        """Whether each file has a `_SUCCESS` in the partition's own folder, `depth` below the root,
        or further in.
        """
        for steps in {
            str(file.path).removeprefix(str(self.root)).strip("/").rpartition("/")[0] for file in files
        }:
            names = list(filter(None, steps.split("/")))
            folders = [self.root.joinpath(*names[:end]) for end in range(depth, len(names) + 1)]
            if folders and not any(SUCCESS_FILE in self._names_in(folder) for folder in folders):
                return False
        return True

    def _matching(self, pattern: Pattern, partition: str) -> Listing:
        steps = pattern.steps_for(partition)
        if steps is None:
            return Listing(self.root, [], "/".join(pattern.steps))
        plain = list(takewhile(lambda step: not has_glob(step), steps))
        folder, globs = self.root.joinpath(*plain), steps[len(plain) :]
        if not globs:
            return Listing(folder)
        files = list(self._files_below(folder, "", globs))
        is_own_folder = len(plain) >= len(pattern.naming_steps)
        for marker in (OPTIONS_FILE, SUCCESS_FILE) if is_own_folder else ():
            files += [file_info(folder / marker)] if marker in self._names_in(folder) else []
        listing = Listing(folder, without_repeats(sorted(files, key=lambda f: f.name)), "/".join(globs))
        listing.is_own_folder = is_own_folder
        return listing

    def _files_below(self, folder: Location, prefix: str, globs: Sequence[str]) -> Iterator[FileInfo]:
        if not globs:  # A match is a file, or a folder that is read whole.
            if not folder.exists() and folder.is_symlink():
                raise InputError(folder, "this link leads nowhere, or in a loop.")
            for file in (listing := Listing(folder)).files:
                name = prefix.rstrip("/") if listing.is_file else prefix + file.name
                yield FileInfo(file.path, name, file.size, file.stamp, file.modified)
        elif globs[0] == "**":
            rest = globs[1:] or ["*"]
            for file in self._files_below(folder, prefix, []):
                parts = file.name.removeprefix(prefix).split("/")[-len(rest) :]
                if len(parts) == len(rest) and all(map(_fits, parts, rest)):
                    yield file
        else:
            for name in self._names_like(folder, globs[0]):
                yield from self._files_below(folder / name, f"{prefix}{name}/", globs[1:])

    def _names_like(self, folder: Location, glob: str) -> Iterator[str]:
        # One folder may hold years of files, so only the names that start like the glob are tried.
        names, start = self._names_in(folder), re.split(r"[*?\[]", glob)[0]
        rest = (names[index] for index in range(bisect_left(names, start), len(names)))
        candidates = takewhile(lambda name: name.startswith(start), rest)
        return (name for name in candidates if not name.startswith(".") and _fits(name, glob))


def _fits(name: str, glob: str) -> bool:
    """A file that is still being written under a longer name fits too, so that the run waits for it."""
    return fnmatchcase(name, glob) or (
        name.lower().endswith(UPLOADING) and fnmatchcase(name.rpartition(".")[0], glob)
    )


def _as_meant_day(text: str) -> str | None:
    """`2026-01-05` for `2026-1-5`, `2026.01.05` or `20260105`."""
    if match := re.fullmatch(r"(\d{4})\D(\d\d?)\D(\d\d?)", text) or re.fullmatch(
        r"(\d{4})(\d\d)(\d\d)", text
    ):
        with suppress(ValueError):
            return date(*map(int, match.groups())).isoformat()
    return None
