"""Documents from tar archives. Each member is unpacked in turn, and read as a file of its name would be.

An archive's records are numbered through: a member's rows follow the last of the member before it.
"""

from __future__ import annotations

import copy
import shutil
import tarfile
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tailrace.sdk import InputError
from tailrace.sdk.compressed import open_decompressed
from tailrace.sdk.errors import one_line
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import COPY_BYTES, FileInfo, file_info, is_hidden
from tailrace.sdk.storage.scratch import scratch_folder
from tailrace.words.options import WordsOptions
from tailrace.words.readers.compressing import compressing_like
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import BadRecord, Block, Documents, Source, Stream, with_file_size
from tailrace.words.readers.formats import is_corpus_file, is_side_file
from tailrace.words.text.strings import Strings

#: The start of the note about an archive in which much was not read.
UNREAD_MEMBERS = "over 5 % of this archive is in members that are not read"

_MOST_DEPTH = 2  # OpenWebText is an archive of archives.
_TOLERATED_SHARE = 0.05
_GATHERED_BYTES, _GATHERED_BLOCKS = 2 << 20, 1024
_MOST_HEADER_BYTES = 1 << 20
_EXTENSIONS = (b"x", b"X", b"g", b"L", b"K")  # pax's attributes, and GNU's long names.


class _Member(NamedTuple):
    header: tarfile.TarInfo
    file: FileInfo  #: A copy, which lasts until the next member is taken.
    source: Source


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """The hook that `tarfile` has for subclasses. It would read an extended header of any size whole."""
        if self.type in _EXTENSIONS and self.size > _MOST_HEADER_BYTES:
            raise tarfile.ReadError(f"a header is longer than {format_size(_MOST_HEADER_BYTES)}")
        return super()._proc_member(archive)  # type: ignore[misc]


def is_tar(content: Content) -> bool:
    return content.head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in content.head[:265]


class TarSource:
    """Its members are checked, and its note known, only once it is read."""

    unit, most_parts = "record", 1

    def __init__(
        self, content: Content, options: WordsOptions, open_member: Callable[[FileInfo], Source], depth: int
    ) -> None:
        if depth > _MOST_DEPTH:
            raise InputError(content.path, "archives lie too deep inside each other. Unpack the outer ones.")
        self._content, self._options, self._open_member = content, options, open_member
        self.note: str | None = None

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        return iter([with_file_size(self._read(), self._content.file.size, self._content.is_compressed)])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        rows_before = 0
        with scratch_folder() as scratch, tarfile.open(fileobj=target, mode="w|") as archive:
            for member in self._members():
                own = [first + row for first, documents in self._parsed(member) for row in _rows(documents)]
                left_out = {row for row in own if rows_before + row in rows}
                rows_before += max(own, default=0)
                if own and len(left_out) == len(own):
                    continue
                with _new_file(scratch / "kept") as kept:
                    with compressing_like(member.file, kept) as stream:
                        member.source.copy_without(left_out, stream)
                    header = copy.copy(member.header)
                    header.size, header.pax_headers = kept.tell(), {}
                    kept.seek(0)
                    archive.addfile(header, kept)

    def _read(self) -> Stream:
        for first, documents in _gathered(self._numbered()):
            yield Block(partial(replace, documents), len(documents.texts.content), partial(int, first))

    def _numbered(self) -> Iterator[tuple[int, Documents]]:
        rows_before = 0
        for member in self._members():
            last = 0
            for first, documents in self._parsed(member):
                last = first + max(_rows(documents), default=last - first)
                yield rows_before + first, self._with_member_name(member, first, documents)
            rows_before += last
            self.note = self.note or member.source.note

    def _with_member_name(self, member: _Member, first: int, documents: Documents) -> Documents:
        name, unit, ids = one_line(member.header.name), member.source.unit, documents.ids
        bad = [BadRecord(row, f"{name}, {unit} {first + row:,}: {why}") for row, why in documents.bad_records]
        if ids is None and self._options.lists_documents:
            ids = Strings.repeated(name.encode(), len(documents.texts))
        return replace(documents, bad_records=bad, ids=ids)

    def _parsed(self, member: _Member) -> Iterator[tuple[int, Documents]]:
        """Each block's first row and documents. They are parsed at once, since the copy does not last."""
        with self._naming(member.header):
            for stream in member.source.streams(0, 1):
                yield from ((block.first_row(), block.parse()) for block in stream)

    def _members(self) -> Iterator[_Member]:
        path, unread = self._content.path, list[str]()
        read_bytes = unread_bytes = 0
        with scratch_folder() as scratch, open_decompressed(path) as stream:
            for header, data in _files_in(path, stream):
                name = "/".join(part for part in header.name.split("/") if part not in (".", ".."))
                if is_hidden(name) or (is_side_file(name) and not is_corpus_file(name)):
                    continue
                if not (self._options.input_format or is_corpus_file(name)):
                    unread, unread_bytes = unread or [one_line(name)], unread_bytes + header.size
                    continue
                with _new_file(scratch / "member") as unpacked, _explaining(path):
                    shutil.copyfileobj(data, unpacked, COPY_BYTES)
                file, read_bytes = replace(file_info(scratch / "member"), name=name), read_bytes + header.size
                with self._naming(header):
                    source = self._open_member(file)
                yield _Member(header, file, source)
        advice = "To read every member, name their format with the input_format option."
        if unread and not read_bytes:
            raise InputError(
                path, f"this tar archive holds no corpus file, but only such as {unread[0]}. {advice}"
            )
        if unread_bytes > _TOLERATED_SHARE * (read_bytes + unread_bytes):
            self.note = f"{UNREAD_MEMBERS}, such as {unread[0]}. {advice}"

    @contextmanager
    def _naming(self, header: tarfile.TarInfo) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            place = ", ".join(filter(None, [one_line(header.name), error.place]))
            raise InputError(self._content.path, error.cause, place) from None


def _gathered(blocks: Iterator[tuple[int, Documents]]) -> Iterator[tuple[int, Documents]]:
    """Join the blocks of small members, since each block has a fixed cost."""
    held: list[tuple[int, Documents]] = []
    size = 0
    try:
        for first, documents in blocks:
            is_plain = documents.groups is None and not documents.bad_records
            size += len(documents.texts.content)
            if held and (not is_plain or size > _GATHERED_BYTES or len(held) == _GATHERED_BLOCKS):
                yield _joined(held)
                held, size = [], len(documents.texts.content)
            if is_plain:
                held.append((first, documents))
            else:
                yield first, documents
    except InputError:
        if held:  # So that a bad record before these is met before this error.
            yield _joined(held)
        raise
    if held:
        yield _joined(held)


def _joined(blocks: list[tuple[int, Documents]]) -> tuple[int, Documents]:
    start, ids = blocks[0][0], [part.ids for _, part in blocks if part.ids is not None]
    return start, Documents(
        Strings.concat([part.texts for _, part in blocks]),
        np.concatenate([part.rows + (first - start) for first, part in blocks]),
        sum(part.nulls for _, part in blocks),
        ids=Strings.concat(ids) if len(ids) == len(blocks) else None,
    )


def _new_file(path: Path) -> BinaryIO:
    path.unlink(missing_ok=True)  # ext4 writes a file to disk at once if it was truncated and filled again.
    return path.open("w+b")


def _rows(documents: Documents) -> list[int]:
    return [*documents.rows.tolist(), *(bad.row for bad in documents.bad_records)]


def _files_in(path: object, stream: BinaryIO) -> Iterator[tuple[tarfile.TarInfo, Any]]:
    with _explaining(path), tarfile.open(fileobj=stream, mode="r|", tarinfo=_Header) as archive:
        inner: Any = archive
        while header := archive.next():
            if header.issparse():
                raise InputError(path, "a sparse file is no text. Unpack the archive.", one_line(header.name))
            if header.isfile():
                yield header, archive.extractfile(header)
            inner.members.clear()  # There may be millions.
        # `tarfile` takes a damaged or missing header for the end, which really is two blocks of zeros.
        rest = [bool(block.strip(b"\0")) for block in iter(partial(inner.fileobj.read, COPY_BYTES), b"")]
        if not rest or any(rest):
            raise tarfile.ReadError("it does not end after its last member")


@contextmanager
def _explaining(path: object) -> Iterator[None]:
    try:
        yield
    except tarfile.TarError as error:
        raise InputError(path, f"damaged or cut short, as a tar archive ({error}).") from None
