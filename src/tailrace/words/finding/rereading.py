"""Read a profile's sources again, and say whether they are still what was counted."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Ints, owners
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
from tailrace.words.readers.content import HEAD_BYTES
from tailrace.words.readers.documents import Block, Documents, Source
from tailrace.words.readers.fields import MissingField
from tailrace.words.readers.sources import open_source
from tailrace.words.text.measures import fingerprints, halves
from tailrace.words.text.strings import Strings

T = TypeVar("T")

_FILES_SHOWN = 10
_GATHERED_BYTES, _GATHERED_FILES = 1 << 20, 1024
_SOURCE_ADVICE = "Name the corpus with --source, and the options that it was read with."


class FilePart(NamedTuple):
    file: str
    unit: str
    first_row: Callable[[], int]
    documents: Documents


class ReadBlock:
    """A part of one file, or many small files."""

    def __init__(self, parts: Sequence[FilePart]) -> None:
        self.parts, self.texts = parts, Strings.concat([part.documents.texts for part in parts])
        self._owners = owners(np.array([len(part.documents.texts) for part in parts], np.int64))
        self._rows = np.concatenate([part.documents.rows for part in parts])

    @cached_property
    def fingerprints(self) -> Strings:
        return fingerprints(self.texts)

    def document(self, index: int) -> Document:
        """With an excerpt from its start."""
        return self._document(self._owners[index], int(self._rows[index]), self._openings[index])

    def listed(self, indices: Ints, places: Ints) -> list[Document]:
        """With excerpts around these places in the texts' bytes."""
        shown = excerpts(self.texts, indices, places)
        return list(map(self._document, self._owners[indices].tolist(), self._rows[indices].tolist(), shown))

    def _document(self, owner: int, row: int, excerpt: str) -> Document:
        part = self.parts[owner]
        return Document(part.file, self._first_rows[owner] + row, part.unit, excerpt)

    @cached_property
    def _first_rows(self) -> list[int]:
        return [part.first_row() for part in self.parts]

    @cached_property
    def _openings(self) -> list[str]:
        return excerpts(self.texts, np.arange(len(self.texts)), self.texts.offsets[:-1])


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

        def read(parse: Callable[[], list[FilePart]]) -> tuple[ReadBlock, T, int] | None:
            if not (parts := parse()):
                return None
            block = ReadBlock(parts)
            return block, search(block), _digest(block.fingerprints, np.ones(1, np.int64))

        self._meter.start(sum(source.now.size for source in self.files), "bytes")
        digest = 0
        for parsed, found, part in filter(None, map_ordered(read, self._parsers(), self._threads)):
            digest += part
            yield parsed, found
        self.digest = digest

    def _parsers(self) -> Iterator[Callable[[], list[FilePart]]]:
        """Small files are parsed at once and put together, since each search has a fixed cost."""
        held: list[FilePart] = []
        size = 0
        for file, unit, block in self._blocks():
            parse, is_small = (
                partial(self._parse, file.recorded.path, unit, block),
                file.now.size < HEAD_BYTES,
            )
            if is_small and (parts := parse()):
                held += parts
                size += len(parts[0].documents.texts.content)
            if held and (not is_small or size >= _GATHERED_BYTES or len(held) >= _GATHERED_FILES):
                yield held.copy
                held, size = [], 0
            if not is_small:
                yield parse
        if held:
            yield held.copy

    def _parse(self, file: str, unit: str, block: Block) -> list[FilePart]:
        """Its one part, or none after an error."""
        self._meter.advance(block.size)
        try:
            return [FilePart(file, unit, block.first_row, block.parse())]
        except InputError as error:
            self._faults.setdefault(file, f"not all of a file could be read: {error}")
            return []

    def _blocks(self) -> Iterator[tuple[Reread, str, Block]]:
        for file in self.files:
            try:
                source = file.open()
                for stream in source.streams(0, 1):
                    yield from ((file, source.unit, block) for block in stream)
            except InputError as error:
                self._faults.setdefault(file.recorded.path, f"not all of a file could be read: {error}")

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
