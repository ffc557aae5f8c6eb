"""Read a profile's sources again, and say whether they are still what was counted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Ints
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import FileInfo, checksum, file_info, locate
from tailrace.sdk.summary import counted
from tailrace.sdk.threads import map_ordered
from tailrace.words.finding.results import Document
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.sources import SourceFile, Sources
from tailrace.words.profiles.summary import Profile
from tailrace.words.profiles.tables import read_table
from tailrace.words.readers.documents import Block, Documents
from tailrace.words.readers.sources import open_source
from tailrace.words.text.measures import fingerprints
from tailrace.words.text.strings import Strings

T = TypeVar("T")

_EXCERPT_CHARACTERS, _CHARACTERS_BEFORE = 140, 50
_FILES_SHOWN = 10
_SOURCE_ADVICE = "Name the corpus with --source, and the options that it was read with."


@dataclass(frozen=True)
class ReadBlock:
    file: str
    unit: str
    first_row: Callable[[], int]
    documents: Documents

    @cached_property
    def fingerprints(self) -> Strings:
        return fingerprints(self.documents.texts)

    def text(self, index: int) -> str:
        return self.documents.texts.item(index).decode()

    def document(self, index: int, character: int = 0) -> Document:
        """With an excerpt on one line, from a little before the given character."""
        text, start = self.text(index), max(0, character - _CHARACTERS_BEFORE)
        stop = start + _EXCERPT_CHARACTERS
        excerpt = "…" * (start > 0) + " ".join(text[start:stop].split()) + "…" * (stop < len(text))
        return Document(self.file, self.first_row() + int(self.documents.rows[index]), self.unit, excerpt)


class _Source(NamedTuple):
    recorded: SourceFile
    now: FileInfo
    options: WordsOptions


class Rereader:
    def __init__(
        self, profile: Profile, sources: Sources, threads: int, meter: Meter, *, is_trusted: bool
    ) -> None:
        """`is_trusted` is False if the user named the sources, so that no size or time was recorded."""
        self.profile, self._threads, self._meter = profile, threads, meter
        self._faults: dict[str, str] = {}
        self._sources: list[_Source] = []
        self._is_complete, self._is_trusted = sources.is_complete, is_trusted
        self._is_same: bool | None = None  # Known only after a whole scan.
        for corpus in sources.corpora:
            options = WordsOptions.parse(corpus.options | {"skip_bad_records": True}, str(profile.folder))
            for file in corpus.files:
                try:
                    self._sources.append(_Source(file, file_info(locate(file.path)), options))
                except (FileNotFoundError, NotADirectoryError):
                    self._faults[file.path] = f"{file.path} is gone, so its documents are not listed."

    def require_sources(self) -> None:
        if not self._sources:
            gone = f"the files that it was counted from are gone, such as {next(iter(self._faults), '')}."
            cause = (
                gone if self._faults else "this profile does not record the files that it was counted from."
            )
            raise InputError(self.profile.folder, f"{cause} {_SOURCE_ADVICE}")

    def scan(self, search: Callable[[ReadBlock], T]) -> Iterator[tuple[ReadBlock, T]]:
        """Every block in order, with what `search` found in it on some thread. The caller may stop early."""

        def read(placed: tuple[str, str, Block]) -> tuple[ReadBlock, T, int] | None:
            file, unit, block = placed
            self._meter.advance(block.size)
            try:
                parsed = ReadBlock(file, unit, block.first_row, block.parse())
            except InputError as error:
                self._faults.setdefault(file, f"not all of a file could be read: {error}")
                return None
            return parsed, search(parsed), _digest(parsed.fingerprints, np.ones(1, np.int64))

        self._meter.start(sum(source.now.size for source in self._sources), "bytes")
        digest = 0
        for parsed, found, part in filter(None, map_ordered(read, self._blocks(), self._threads)):
            digest += part
            yield parsed, found
        expected = sum(_digest(batch.keys, batch.count) for batch in read_table(self.profile, "fingerprints"))
        self._is_same = (digest - expected) % 2**64 == 0

    def _blocks(self) -> Iterator[tuple[str, str, Block]]:
        for recorded, now, options in self._sources:
            try:
                source = open_source(now, options)
                for stream in source.streams(0, 1):
                    yield from ((recorded.path, source.unit, block) for block in stream)
            except InputError as error:
                self._faults.setdefault(recorded.path, f"not all of a file could be read: {error}")

    def warnings(self) -> list[str]:
        """After a whole scan, the documents themselves tell. Otherwise the files' sizes and times must."""
        if self._is_same:
            return []
        if not self._sources and not self._faults:
            cause = f"{self.profile.folder} does not record its files, so its documents are not listed."
            return [f"{cause} {_SOURCE_ADVICE}"]
        changed = [
            s.recorded.path for s in self._sources if s.recorded.path not in self._faults and _differs(s)
        ]
        warnings = [
            *self._faults.values(),
            *(f"{path} has changed since the profile was made." for path in changed),
        ]
        if not self._is_complete:
            warnings.append(
                f"{self.profile.folder} was merged from a profile that does not record its files."
            )
        size = sum(source.now.size for source in self._sources)
        has_other_size = not self._is_trusted and size != self.profile.summary.source_bytes
        if (self._is_same is False or has_other_size) and not warnings:
            cause = "the sources have changed, or they were read with other options."
            warnings.append(f"the documents are not those that {self.profile.folder} counted: {cause}")
        return _shortened(warnings)


def _differs(source: _Source) -> bool:
    recorded, now, _ = source
    if (recorded.size, recorded.stamp) == (now.size, now.stamp):
        return False
    return recorded.size != now.size or recorded.sha256 is None or checksum(now.path) != recorded.sha256


def _digest(keys: Strings, counts: Ints) -> int:
    """A sum of fingerprints, which is the same for the same documents in any order."""
    halves = np.frombuffer(keys.content.tobytes(), np.uint64)[::2] + np.uint64(1)  # The empty text's is zero.
    return int((halves * counts.astype(np.uint64)).sum())


def _shortened(warnings: Sequence[str]) -> list[str]:
    more = len(warnings) - _FILES_SHOWN
    return [
        *warnings[:_FILES_SHOWN],
        *([f"the same holds for {counted(more, 'other files')}."] if more > 0 else []),
    ]
