"""Parquet and Arrow files that were compressed whole. Their readers seek, so they get a temporary copy."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

from tailrace.sdk import InputError
from tailrace.sdk.compressed import open_decompressed
from tailrace.sdk.storage.locations import COPY_BYTES, FileInfo, file_info
from tailrace.sdk.storage.scratch import scratch_folder
from tailrace.words.readers.documents import Block, Documents, Source, Stream, with_file_size


class UnpackedSource:
    """Its schema is checked only once it is read."""

    unit, most_parts = "row", 1

    def __init__(self, file: FileInfo, open_copy: Callable[[FileInfo], Source]) -> None:
        self._file, self._open_copy = file, open_copy
        self.note: str | None = None

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        return iter([with_file_size(self._read(), self._file.size, is_compressed=False)])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        with self._unpacked() as source:
            source.copy_without(rows, target)

    @contextmanager
    def _unpacked(self) -> Iterator[Source]:
        with scratch_folder() as scratch, self._naming_the_original():
            with open_decompressed(self._file.path) as stream, (scratch / "copy").open("wb") as copy:
                shutil.copyfileobj(stream, copy, COPY_BYTES)
            yield self._open_copy(file_info(scratch / "copy"))

    def _read(self) -> Stream:
        with self._unpacked() as source:
            for blocks in source.streams(0, 1):
                for block in blocks:
                    yield block._replace(parse=partial(self._parse, block))

    def _parse(self, block: Block) -> Documents:
        with self._naming_the_original():
            return block.parse()

    @contextmanager
    def _naming_the_original(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self._file.path, error.cause, error.place) from None
