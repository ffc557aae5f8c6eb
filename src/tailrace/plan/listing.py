"""The files of one partition at one moment, and whether more are on their way."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping, Sequence

from tailrace.config.feed import Feed
from tailrace.sdk.storage.locations import FileInfo, Location, file_info, is_hidden, list_files
from tailrace.store.fetch_marks import FETCHED_FILE
from tailrace.store.manifest import SourceEntry, digest

OPTIONS_FILE = "options.yaml"
SUCCESS_FILE = "_SUCCESS"

_UNFINISHED = re.compile(
    # rclone, WinSCP, browsers, aria2, lftp, Hadoop, gsutil, Flink, Syncthing and many more
    r"(?P<ending>.*?)(?i:\.(tmp|part|partial|filepart|crdownload|aria2|lftp-pget-status|_copying_|inprogress)"
    r"|_?\.gstmp)"
    # rsync. Six lower-case letters after a name with no ending are a word, as in `.vscode.config`.
    r"|\.(?P<hidden>.+\..+(?=\.)|.+(?!\.[a-z]{6}$))\.[A-Za-z0-9]{6}"
    # Folders of rsync's --delay-updates, and of Spark
    r"|(?P<folder>)(\.~tmp~|\.rsync-partial|_temporary)"
)


def final_name(name: str) -> str | None:
    """What a copier's temporary file will be called, or an empty name if that is unknown. Otherwise None."""
    match = _UNFINISHED.fullmatch(name)
    return (match["ending"] or match["hidden"] or "") if match else None


def is_unfinished(relative_name: str) -> bool:
    return any(final_name(part) is not None for part in relative_name.split("/"))


class Listing:
    """The source is a folder or one file."""

    #: Whether the folder belongs to this partition alone, so that `_SUCCESS` and `options.yaml` count in it.
    is_own_folder = True
    #: The files that miss the feed's pattern only by a compression ending.
    near_misses: Sequence[FileInfo] = ()
    #: For files that may lie in several folders: says whether each of those has `_SUCCESS`.
    find_marks: Callable[[], bool] | None = None
    #: The rest is for the files of other feeds' datasets. These are their checksums, by name.
    published_checksums: Mapping[str, str] | None = None
    sources: Sequence[SourceEntry] = ()
    missing_sources: Sequence[str] = ()
    waits_until: float = 0  #: For the missing sources.
    has_expired_sources = False

    def __init__(self, source: Location, files: Sequence[FileInfo] | None = None, glob: str = "") -> None:
        self.source, self.glob = source, glob
        self.files = list_files(source, distinct=True) if files is None else files
        self.is_file = files is None and not self.files and source.is_file()
        if self.is_file:
            self.files, self.is_own_folder = [file_info(source)], False
        self.data = [
            f for f in self.files if self.is_file or not (is_hidden(f.name) or f.name == OPTIONS_FILE)
        ]

    def is_marked(self) -> bool:
        """Whether `_SUCCESS` is there, or has no folder to be in."""
        return self.find_marks() if self.find_marks else not self.is_own_folder or self.has(SUCCESS_FILE)

    def __str__(self) -> str:
        return f"{self.source}/{self.glob}" if self.glob else str(self.source)

    @property
    def has_arrived(self) -> bool:
        """Another feed's dataset counts even with no files, or its reader would keep an outdated result."""
        return bool(self.data or self.near_misses or self.sources)

    def has(self, name: str) -> bool:
        return self.is_own_folder and any(file.name == name for file in self.files)

    def token(self) -> str:
        """A value that changes when any file does."""
        return digest([(file.name, file.size, file.stamp) for file in (*self.files, *self.near_misses)])

    def incomplete(self, feed: Feed) -> str | None:
        """Why more files are known to be coming, if they are."""
        if self.sources:
            return None
        for file in self.files:
            if is_unfinished(file.name):
                return f"{file.name} is still being written"
        if feed.require_success and not (self.has(FETCHED_FILE) or self.is_marked()):
            return f"there is no {SUCCESS_FILE} file yet"
        return None

    def unsettled(self, feed: Feed, quiet_seconds: float) -> str | None:
        """Why a run that no person has started should wait, if it should."""
        # A time far in the future is a wrong clock, not a file being written.
        fresh = [f.name for f in self.files if abs(time.time() - f.modified) < quiet_seconds]
        is_final = not fresh or self.sources or self.has(FETCHED_FILE)
        return self.incomplete(feed) or (
            None if is_final else f"{fresh[0]} changed in the last {quiet_seconds:g} s"
        )
