"""A feed's files in landing, or in place by a pattern."""

from __future__ import annotations

import difflib
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import takewhile

from tailrace.config.feed import Feed
from tailrace.config.patterns import Pattern, has_glob, match_step, partition_of
from tailrace.config.workspace import Workspace
from tailrace.plan.listing import OPTIONS_FILE, SUCCESS_FILE, Listing, final_name
from tailrace.sdk.compressed import without_compression
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import (
    FileInfo,
    Location,
    file_info,
    list_folders,
    list_names,
    without_repeats,
)


class FileSource:
    """Finds a feed's partitions and their files. It lists each folder once, so do not keep it."""

    def __init__(self, workspace: Workspace, feed: Feed) -> None:
        self._feed, self._names_in = feed, cache(list_names)
        #: The folder under which all of the feed's input lies.
        self.root = workspace.resolve(feed.pattern.root) if feed.pattern else workspace.landing / feed.name

    def partitions(self) -> list[str]:
        """The partitions that may have files, by name."""
        if self._feed.pattern:
            return sorted(set(self._partitions_below(self.root, self._feed.pattern.naming_steps, {})))
        return [name for name in list_folders(self.root) if not name.startswith(".")]

    def listing(self, partition: str) -> Listing:
        if self._feed.pattern:
            listing = self._matching(self._feed.pattern, partition)
            listing.find_marks = partial(self._are_marked, listing.data, len(self._feed.pattern.naming_steps))
            return listing
        return Listing(self.root / partition)

    def no_data(self, partition: str) -> InputError:
        """The error for a partition that someone asked for by name, and that has no files."""
        advice = (
            "Check the feed's input." if self._feed.pattern else "Put the partition's files in this folder."
        )
        return InputError(
            self.listing(partition), f"no data here. {advice}{suggestion(partition, self.partitions())}"
        )

    def _partitions_below(
        self, folder: Location, steps: Sequence[str], fields: dict[str, str]
    ) -> Iterator[str]:
        if not steps:
            yield from filter(None, [partition_of(fields, self._feed.period)])
            return
        if "%" not in steps[0] and not has_glob(steps[0]):
            yield from self._partitions_below(folder / steps[0], steps[1:], fields)
            return
        names = self._names_in(folder)
        matches = dict(match_step(steps[0], names))
        if not steps[1:]:
            matches |= match_step(steps[0], [without_compression(n) for n in names if n not in matches])
        for name, more in matches.items():
            if final_name(name) is None:
                yield from self._partitions_below(folder / name, steps[1:], fields | more)

    def _are_marked(self, files: Sequence[FileInfo], depth: int) -> bool:
        """Whether each file has a `_SUCCESS` in the partition's folder, `depth` below the root, or within."""
        for steps in {
            str(file.path).removeprefix(str(self.root)).strip("/").rpartition("/")[0] for file in files
        }:
            names = list(filter(None, steps.split("/")))
            folders = [self.root.joinpath(*names[:end]) for end in range(depth, len(names) + 1)]
            if folders and not any(SUCCESS_FILE in self._names_in(folder) for folder in folders):
                return False
        return True

    def _matching(self, pattern: Pattern, partition: str) -> Listing:
        steps = pattern.steps_for(partition, self._feed.period)
        if steps is None:
            return Listing(self.root, [], "/".join(pattern.steps))
        plain = list(takewhile(lambda step: not has_glob(step), steps))
        if plain == steps:
            if (listing := Listing(self.root.joinpath(*steps))).files:
                return listing
            plain.pop()  # It may be a file that is compressed, or is still being copied.
        folder, globs = self.root.joinpath(*plain), steps[len(plain) :]
        found = sorted(self._files_below(folder, "", globs), key=lambda pair: pair[0].name)
        files = [file for file, is_near_miss in found if not is_near_miss]
        is_own_folder = len(plain) >= len(pattern.naming_steps)
        for marker in (OPTIONS_FILE, SUCCESS_FILE) if is_own_folder else ():
            files += [file_info(folder / marker)] if marker in self._names_in(folder) else []
        listing = Listing(folder, without_repeats(sorted(files, key=lambda f: f.name)), "/".join(globs))
        listing.is_own_folder = is_own_folder
        listing.near_misses = [file for file, is_near_miss in found if is_near_miss]
        return listing

    def _files_below(
        self, folder: Location, prefix: str, globs: Sequence[str]
    ) -> Iterator[tuple[FileInfo, bool]]:
        """Each file, with whether it misses the globs by a compression ending."""
        if not globs:  # A match is a file, or a folder that is read whole.
            if not folder.exists() and folder.is_symlink():
                raise InputError(folder, "this link leads nowhere, or in a loop.")
            for file in (listing := Listing(folder)).files:
                name = prefix.rstrip("/") if listing.is_file else prefix + file.name
                yield FileInfo(file.path, name, file.size, file.stamp, file.modified), False
        elif globs[0] == "**":
            *above, last = globs[1:] or ["*"]
            for file, _ in self._files_below(folder, prefix, []):
                *folders, name = file.name.removeprefix(prefix).split("/")[-len(above) - 1 :]
                is_placed = len(folders) == len(above) and all(map(_fits, folders, above))
                if is_placed and (_fits(name, last) or _nearly_fits(name, last)):
                    yield file, not _fits(name, last)
        else:
            for name in self._names_like(folder, globs[0]):
                is_near_miss = not _fits(name, globs[0])
                if not is_near_miss or (not globs[1:] and _nearly_fits(name, globs[0])):
                    for file, is_missed in self._files_below(folder / name, f"{prefix}{name}/", globs[1:]):
                        yield file, is_missed or is_near_miss

    def _names_like(self, folder: Location, glob: str) -> Iterator[str]:
        # One folder may hold years of files, so only the names that start like the glob are tried.
        names, start = self._names_in(folder), re.split(r"[*?\[]", without_compression(glob))[0]
        yield from (name for name in _starting_with(start, names) if not name.startswith("."))
        yield from (name for name in _starting_with(f".{start}", names) if final_name(name))


def _starting_with(start: str, names: Sequence[str]) -> Iterator[str]:
    rest = (names[index] for index in range(bisect_left(names, start), len(names)))
    return takewhile(lambda name: name.startswith(start), rest)


def _fits(name: str, glob: str) -> bool:
    """A file that is still being written under another name fits too, so that the run waits for it."""
    return fnmatchcase(name, glob) or fnmatchcase(final_name(name) or name, glob)


def _nearly_fits(name: str, glob: str) -> bool:
    return fnmatchcase(without_compression(name), without_compression(glob))


def suggestion(partition: str, known: Sequence[str]) -> str:
    """A sentence that names the partition which a person may have meant, or else nothing."""
    # A day that is merely near another is no typing mistake.
    close = _as_meant_day(partition) or "".join(difflib.get_close_matches(partition, known, 1, 0.8))
    return f" Did you mean {close}?" if close not in ("", partition) else ""


def _as_meant_day(text: str) -> str | None:
    """`2026-01-05` for `2026-1-5`, `2026.01.05` or `20260105`."""
    if match := re.fullmatch(r"(\d{4})\D(\d\d?)\D(\d\d?)", text) or re.fullmatch(
        r"(\d{4})(\d\d)(\d\d)", text
    ):
        with suppress(ValueError):
            return date(*map(int, match.groups())).isoformat()
    return None
