"""The one opener of compressed files: gzip, zstd, xz and bzip2, told by their content."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import Location, open_read

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

#: Compressed data may grow this many times, beyond the first `EXPANSION_ALLOWANCE` bytes.
MAX_EXPANSION = 500
EXPANSION_ALLOWANCE = 256 << 20
COMPRESSED_ENDINGS = (".gz", ".gzip", ".bgz", ".zst", ".zstd", ".xz", ".bz2")
BLOCK_BYTES = 1 << 20

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<xz>\xfd7zXZ\x00)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    # pzstd starts a file with a skippable frame.
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LONGEST_ZSTD_WINDOW = 31  # As a power of two. `zstd --long=31` writes it.


class _Blocks(io.RawIOBase):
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


def as_stream(blocks: Iterator[bytes]) -> io.BufferedReader:
    """A file that reads the blocks one after another. It can `peek`, but not `seek`."""
    return io.BufferedReader(_Blocks(blocks), BLOCK_BYTES)


def compression_of(head: bytes) -> str | None:
    """The name of the compression that a file's first ten bytes show, if any."""
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def without_compression(name: str) -> str:
    """`reads.fq` for `reads.fq.gz`. Any other name stays as it is."""
    return name.rpartition(".")[0] if name.lower().endswith(COMPRESSED_ENDINGS) else name


def refuse_lfs_pointer(path: object, head: bytes) -> None:
    if head.startswith(_LFS_POINTER):
        raise InputError(path, "this is a Git LFS pointer, not the data. Fetch the data with `git lfs pull`.")


def check_expansion(path: object, compressed: int, expanded: int) -> None:
    """Refuse a decompression bomb. Readers of formats with their own compression call this too."""
    if expanded > EXPANSION_ALLOWANCE + MAX_EXPANSION * compressed:
        raise InputError(
            path, f"it expands over {MAX_EXPANSION} times. If it is genuine, decompress it first."
        )


@contextmanager
def open_decompressed(path: Location) -> Iterator[io.BufferedReader]:
    """Open a file's bytes, decompressed if they are compressed."""
    with open_read(path) as file:
        yield as_stream(decompressed_blocks(path, file))


def decompressed_blocks(path: object, file: BinaryIO) -> Iterator[bytes]:
    """The content of an open file or pipe, in blocks. `path` names it in errors."""
    block = file.read(BLOCK_BYTES)
    refuse_lfs_pointer(path, block)
    compression, bytes_read = compression_of(block), 0

    def stored_blocks() -> Iterator[bytes]:
        nonlocal block, bytes_read
        while block:
            bytes_read += len(block)
            yield block
            block = file.read(BLOCK_BYTES)

    if compression is None:
        yield from stored_blocks()
        return
    reader, library_error = _decompressor(compression, as_stream(stored_blocks()))
    expanded = 0
    try:
        while content := reader.read(BLOCK_BYTES):
            expanded += len(content)
            check_expansion(path, bytes_read, expanded)
            yield content
    except (library_error, EOFError, OSError) as error:
        if getattr(error, "errno", None):  # The storage failed, and the file may be fine.
            raise
        raise InputError(path, f"the compressed data is cut short or damaged ({error}).") from None


def _decompressor(compression: str, stream: BinaryIO) -> tuple[Any, type[Exception]]:
    """A reader of the decompressed data, and the error that its library raises for damage."""
    if compression == "gzip":
        from isal import igzip, isal_zlib

        return igzip.IGzipFile(fileobj=stream), isal_zlib.error
    if compression == "xz":
        import lzma

        return as_stream(_every_stream(lzma.LZMADecompressor, stream)), lzma.LZMAError
    if compression == "bzip2":
        import bz2

        return as_stream(_every_stream(bz2.BZ2Decompressor, stream)), OSError
    import importlib

    zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    options = {zstd.DecompressionParameter.window_log_max: _LONGEST_ZSTD_WINDOW}
    return zstd.ZstdFile(stream, options=options), zstd.ZstdError


def _every_stream(new_decompressor: Callable[[], Any], file: BinaryIO) -> Iterator[bytes]:
    """Python's own xz and bzip2 files take a damaged later stream for trailing junk, and stop
    without a word.
    """
    data = b""
    while data or (data := file.read(BLOCK_BYTES)):
        if not (data := data.lstrip(b"\0")):  # Streams may be padded.
            continue
        decompressor = new_decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or file.read(BLOCK_BYTES)):
                raise EOFError("the last stream has no end")
            yield decompressor.decompress(data, BLOCK_BYTES)
            data = b""
        data = decompressor.unused_data
