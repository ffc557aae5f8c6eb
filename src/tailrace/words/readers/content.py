"""A corpus file's first bytes, which tell its format and encoding, and its text as UTF-8."""

from __future__ import annotations

import codecs
import hashlib
import io
from collections.abc import Generator, Iterable, Iterator, Set
from functools import cached_property, partial
from typing import BinaryIO

from tailrace.sdk.compressed import as_stream, compression_of, open_decompressed, refuse_lfs_pointer
from tailrace.sdk.contract import InputFile
from tailrace.sdk.storage.locations import FileInfo, read_range
from tailrace.sdk.text import detect_encoding, open_utf8
from tailrace.words.readers.documents import BLOCK_BYTES, MAX_DOCUMENT_BYTES

HEAD_BYTES = 1 << 16


class Content:
    """A file smaller than `HEAD_BYTES` is read whole here, and is checked against its checksum at once."""

    def __init__(self, file: FileInfo, encoding: str | None) -> None:
        self.file, self.path, self._named_encoding = file, file.path, encoding
        #: The first bytes, after decompression.
        self.head = read_range(file.path, 0, min(file.size, HEAD_BYTES))
        refuse_lfs_pointer(file.path, self.head)
        if file.size < HEAD_BYTES and isinstance(file, InputFile) and file.checksum:
            file.check_content(hashlib.sha256(self.head).hexdigest())
        self.is_compressed = compression_of(self.head) is not None
        if self.is_compressed:
            with open_decompressed(file.path) as stream:
                self.head = stream.read(HEAD_BYTES)
        self.is_all_in_head = len(self.head) < HEAD_BYTES

    @cached_property
    def encoding(self) -> str:
        """A byte-order mark overrides the option. Without either, only Unicode encodings are considered."""
        return codecs.lookup(detect_encoding(self.head, self._named_encoding)).name

    @cached_property
    def first_text(self) -> str:
        """The start of the text, from its first character that is not white space."""
        return self.head.decode(self.encoding, "replace").removeprefix("\ufeff").lstrip()

    def utf8_chunks(self) -> Generator[bytes, None, None]:
        """The text without a byte-order mark. UTF-8 is not validated here, where its lines are not known."""
        if self.is_all_in_head and self.encoding == "utf-8":
            yield self.head.removeprefix(codecs.BOM_UTF8)
            return
        with open_utf8(self.path, encoding=self.encoding) as stream:
            yield from iter(partial(stream.read, BLOCK_BYTES), b"")

    def lines(self) -> Iterator[str]:
        """With their endings. Invalid bytes become surrogates, and a line past the limit comes in pieces."""
        stream = io.TextIOWrapper(as_stream(self.utf8_chunks()), "utf-8", "surrogateescape", "")
        return iter(partial(stream.readline, MAX_DOCUMENT_BYTES + 1), "")

    def copy_lines(self, starts: Iterable[int], left_out: Set[int], target: BinaryIO) -> None:
        """Copy the text without some records. Each runs from one of the `starts` up to the next."""
        starts, is_kept = iter(starts), True
        start = next(starts, None)
        for number, line in enumerate(self.lines(), 1):
            if number == start:
                is_kept, start = number not in left_out, next(starts, None)
            if is_kept:
                target.write(line.encode(errors="surrogateescape"))
