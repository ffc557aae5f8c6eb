"""Read a profile's sources again, and say whether they are still what was counted."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import NamedTuple, TypeVar

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Ints
from tailrace.sdk.doubts import Doubt, require_accepted
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import FileInfo, checksum, file_info, locate
from tailrace.sdk.summary import counted
from tailrace.sdk.threads import map_ordered
from tailrace.words.finding.excerpts import excerpts
from tailrace.words.finding.results import Document
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.sources import SourceFile, Sources
from tailrace.words.profiles.summary import Profile
from tailrace.words.profiles.tables import read_table
from tailrace.words.readers.documents import Block, Documents, Source
from tailrace.words.readers.fields import MissingField
from tailrace.words.readers.sources import open_source
from tailrace.words.text.measures import fingerprints, halves
from tailrace.words.text.strings import Strings

T = TypeVar("T")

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

    def document(self, index: int) -> Document:
        """With an excerpt from its start."""
        return Document(
            self.file, self.first_row() + int(self.documents.rows[index]), self.unit, self._openings[index]
        )

    def listed(self, indices: Ints, places: Ints) -> list[Document]:
        """With excerpts around these places in the texts' bytes."""
        rows = (self.documents.rows[indices] + self.first_row()).tolist() if len(indices) else []
        shown = excerpts(self.documents.texts, indices, places)
        return list(map(Document, repeat(self.file), rows, repeat(self.unit), shown))

    @cached_property
    def _openings(self) -> list[str]:
        texts = self.documents.texts
        return excerpts(texts, np.arange(len(texts)), texts.offsets[:-1])


class Reread(NamedTuple):
    recorded: SourceFile
    now: FileInfo
    options: WordsOptions

    def open(self) -> Source:
        try:
            return open_source(self.now, self.options)
        except MissingField:
            if self.options.doc_column != "contents":
                raise
        # Stored options from before format 3 give the default so, when it also stood for the usual names.
        return open_source(self.now, self.options.model_copy(update={"doc_column": None}))


class Rereader:
    def __init__(
        self, profile: Profile, sources: Sources, threads: int, meter: Meter, *, is_trusted: bool
    ) -> None:
        """`is_trusted` is False if the user named the sources, so that no size or time was recorded."""
        self.profile, self.sources, self._threads, self._meter = profile, sources, threads, meter
        self._faults: dict[str, str] = {}
        self.files: list[Reread] = []
        self._is_complete, self._is_trusted = sources.is_complete, is_trusted
        self.digest: int | None = None  #: Of the documents, once all have been read.
        for corpus in sources.corpora:
            options = WordsOptions.parse(corpus.options | {"skip_bad_records": True}, str(profile.folder))
            for file in corpus.files:
                try:
                    self.files.append(Reread(file, file_info(locate(file.path)), options))
                except (FileNotFoundError, NotADirectoryError):
                    self._faults[file.path] = f"{file.path} is gone."

    def require_sources(self, advice: str = "") -> None:
        """Raise unless every file is there, and could be read so far."""
        if self._faults:
            problems = " ".join(_shortened(list(self._faults.values())))
            raise InputError(
                self.profile.folder, f"{problems} If the corpus has moved, name it with --source.{advice}"
            )
        if not self._is_complete or not self.files:
            cause = "this profile does not record the files that it was counted from."
            raise InputError(self.profile.folder, f"{cause} {_SOURCE_ADVICE}{advice}")

    def require_unchanged(self, accept: Collection[str]) -> list[str]:
        """After a scan, raise unless it read what the profile counted. Returns the accepted doubts."""
        if self.digest is None and self.warnings():  # A file may only have been touched or copied.
            deque(self.scan(lambda block: None), 0)
        self.require_sources()
        problems = " ".join(self.warnings())
        doubts = [Doubt("changed-sources", f"{problems} Profile the files again.")] if problems else []
        return require_accepted(doubts, accept)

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

        self._meter.start(sum(source.now.size for source in self.files), "bytes")
        digest = 0
        for parsed, found, part in filter(None, map_ordered(read, self._blocks(), self._threads)):
            digest += part
            yield parsed, found
        self.digest = digest

    def _blocks(self) -> Iterator[tuple[str, str, Block]]:
        for file in self.files:
            recorded = file.recorded
            try:
                source = file.open()
                for stream in source.streams(0, 1):
                    yield from ((recorded.path, source.unit, block) for block in stream)
            except InputError as error:
                self._faults.setdefault(recorded.path, f"not all of a file could be read: {error}")

    def warnings(self) -> list[str]:
        """After a whole scan, the documents themselves tell. Otherwise the files' sizes and times must."""
        if self.digest is not None and is_digest_of(self.profile, self.digest):
            return []
        if not self.files and not self._faults:
            cause = f"{self.profile.folder} does not record its files, so its documents are not listed."
            return [f"{cause} {_SOURCE_ADVICE}"]
        changed = [s.recorded.path for s in self.files if s.recorded.path not in self._faults and _differs(s)]
        warnings = [
            *self._faults.values(),
            *(f"{path} has changed since the profile was made." for path in changed),
        ]
        if not self._is_complete:
            warnings.append(
                f"{self.profile.folder} was merged from a profile that does not record its files."
            )
        size = sum(source.now.size for source in self.files)
        has_other_size = not self._is_trusted and size != self.profile.summary.source_bytes
        if (self.digest is not None or has_other_size) and not warnings:
            cause = "the sources have changed, or they were read with other options."
            warnings.append(f"the documents are not those that {self.profile.folder} counted: {cause}")
        return _shortened(warnings)


def _differs(source: Reread) -> bool:
    recorded, now, _ = source
    if (recorded.size, recorded.stamp) == (now.size, now.stamp):
        return False
    return recorded.size != now.size or recorded.sha256 is None or checksum(now.path) != recorded.sha256


def is_digest_of(profile: Profile, digest: int) -> bool:
    expected = sum(_digest(batch.keys, batch.count) for batch in read_table(profile, "fingerprints"))
    return (digest - expected) % 2**64 == 0


def _digest(keys: Strings, counts: Ints) -> int:
    """A sum of fingerprints, which is the same for the same documents in any order."""
    return int(((halves(keys)[:, 0] + 1) * counts).sum())  # The empty text's is zero.


def _shortened(warnings: Sequence[str]) -> list[str]:
    more = len(warnings) - _FILES_SHOWN
    return [
        *warnings[:_FILES_SHOWN],
        *([f"the same holds for {counted(more, 'other files')}."] if more > 0 else []),
    ]
