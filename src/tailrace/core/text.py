"""Open text as people save it: compressed or not, in the usual encodings."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

from tailrace.core.errors import InputError
from tailrace.core.resources import format_size
from tailrace.core.storage import Location, open_read

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

#: Compressed text may grow this many times, beyond the first `EXPANSION_ALLOWANCE` bytes.
MAX_EXPANSION = 500
EXPANSION_ALLOWANCE = 256 << 20
MAX_SMALL_FILE = 64 << 20

_BLOCK = 1 << 20
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class _Blocks(io.RawIOBase):
    """A readable stream over an iterator of byte strings."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        while not self._rest:
            block = next(self._blocks, None)
            if block is None:
                return 0
            self._rest = memoryview(block)
        target = memoryview(buffer).cast("B")
        size = min(len(target), len(self._rest))
        target[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


@contextmanager
def open_decompressed(path: Location) -> Iterator[io.BufferedReader]:
    """Open a file's bytes, undoing gzip or zstd if its content shows them. Supports `peek`, not `seek`."""
    with open_read(path) as file:
        yield io.BufferedReader(_Blocks(_decompressed(path, file)), _BLOCK)


@contextmanager
def open_utf8(path: Location, *, legacy: bool = True) -> Iterator[io.BufferedReader]:
    """Like `open_decompressed`, but as UTF-8 with no byte-order mark, whatever the file was saved in.

    UTF-16 and UTF-32 are told by their first bytes. With `legacy`, a file whose first non-ASCII bytes
    are not UTF-8 is read as Windows-1252. The bytes are not validated otherwise: the caller does that.
    """
    with open_read(path) as file:
        yield io.BufferedReader(_Blocks(_as_utf8(path, _decompressed(path, file), legacy)), _BLOCK)


def read_text(path: Location, limit: int = MAX_SMALL_FILE) -> str:
    """The whole of a small text file, with `\\n` for every line ending."""
    with open_utf8(path) as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(path, f"larger than {format_size(limit)}, the limit for this kind of file.")
    try:
        return data.decode().replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(path, "not valid UTF-8. Save the file as UTF-8.", f"line {line}") from None


def _decompressed(path: Location, file: BinaryIO) -> Iterator[bytes]:
    magic = file.read(4)
    file.seek(0)
    reader: Any
    faults: tuple[type[Exception], ...]
    if magic.startswith(b"\x1f\x8b"):
        from isal import igzip, isal_zlib

        reader, faults = (
            igzip.IGzipFile(fileobj=file),
            (igzip.BadGzipFile, EOFError, isal_zlib.error),
        )
    elif magic == b"\x28\xb5\x2f\xfd":
        import pyarrow as pa

        reader, faults = pa.CompressedInputStream(pa.PythonFile(file, mode="r"), "zstd"), (OSError,)
    else:
        yield from iter(lambda: file.read(_BLOCK), b"")
        return
    produced = 0
    try:
        while block := reader.read(_BLOCK):
            produced += len(block)
            if produced > EXPANSION_ALLOWANCE + MAX_EXPANSION * file.tell():
                cause = f"it expands over {MAX_EXPANSION} times. If it is genuine, decompress it first."
                raise InputError(path, cause)
            yield block
    except faults as error:
        if getattr(error, "errno", None):  # The storage failed, not the file.
            raise
        raise InputError(path, f"the compressed data is cut short or damaged ({error}).") from None


def wide_encoding(head: bytes) -> str | None:
    """The name of UTF-16 or UTF-32 if a file's first bytes show one, with or without a byte-order mark."""
    for mark, encoding in _BOMS.items():
        if head.startswith(mark):
            return encoding
    sample = head[:512]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if len(sample) >= 4 and max(even, odd) > len(sample) * 0.4 and min(even, odd) < len(sample) * 0.05:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _as_utf8(path: Location, blocks: Iterator[bytes], legacy: bool) -> Iterator[bytes]:
    block = next(blocks, b"")
    encoding = wide_encoding(block)
    if encoding is None:
        marked = block.startswith(codecs.BOM_UTF8)
        block = block.removeprefix(codecs.BOM_UTF8)
        while block and block.isascii():
            yield block
            block = next(blocks, b"")
        block += next(blocks, b"")
        if marked or not legacy or _has_utf8(block):
            yield block
            yield from blocks
            return
        # Western text has an accent here and there; a run of such bytes is another script.
        if re.search(rb"[\x80-\xff]{4}", block):
            raise InputError(path, "not UTF-8, and its encoding cannot be told. Save the file as UTF-8.")
    decoder = codecs.getincrementaldecoder(encoding or "cp1252")()
    try:
        yield decoder.decode(block).encode()
        for block in blocks:
            yield decoder.decode(block).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeDecodeError:
        cause = f"damaged {encoding.upper()} text" if encoding else "neither UTF-8 nor Windows-1252 text"
        raise InputError(path, f"{cause}. Save the file as UTF-8.") from None


def _has_utf8(block: bytes) -> bool:
    """Whether any multi-byte character is there: then a stray byte is damage, not another encoding."""
    return not block.decode(errors="ignore").isascii()
