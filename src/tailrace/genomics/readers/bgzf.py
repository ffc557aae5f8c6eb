"""BGZF, the chain of small gzip blocks that a BAM file is made of."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import deflate
import numpy as np
from isal import isal_zlib

from tailrace.genomics.deflater.blocks import deflate_blocks
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Bytes
from tailrace.sdk.threads import map_ordered

BLOCK_BYTES = 65280
MAX_BLOCK_BYTES = 65536
MAGIC = b"\x1f\x8b\x08\x04"
_BLOCK_HEAD = MAGIC + b"\0\0\0\0\0\xff\x06\0BC\x02\0"
END_BLOCK = _BLOCK_HEAD + b"\x1b\0\x03\0" + bytes(8)
NO_END_BLOCK = "the end-of-file block is missing, so the file is cut short. Copy or make it again."

#: Inflated bytes, after `HEADROOM` spare ones. A reader can put the start of a record that was cut there.
Stretch: TypeAlias = Bytes
HEADROOM = 4096

_BLOCKS_A_TASK = 48
_FRAME_BYTES = len(_BLOCK_HEAD) + 10
# Levels mean what they do in samtools. At 5, our deflater is quicker than libdeflate, and smaller.
_LIBDEFLATE_LEVELS = {0: 0, 1: 1, 2: 2, 3: 3, 4: 5, 6: 7, 7: 8, 8: 10, 9: 12}


def block_size(data: bytes, at: int = 0) -> int | None:
    """The size of the block whose header is at `at`, or None if no whole header is there."""
    if data.startswith(_BLOCK_HEAD, at) and at + len(END_BLOCK) <= len(data):  # As nearly all are written.
        size = (data[at + 16] | data[at + 17] << 8) + 1
        return size if size >= len(END_BLOCK) else None
    if not data.startswith(MAGIC, at):
        return None
    extra_end = at + 12 + int.from_bytes(data[at + 10 : at + 12], "little")
    field = at + 12
    while field + 6 <= min(extra_end, len(data)):
        name, length, value = struct.unpack_from("<2sHH", data, field)
        if (name, length) == (b"BC", 2):
            return value + 1 if value + 1 >= extra_end - at + 10 else None
        field += 4 + length
    return None


def _stretch(contents: Iterable[Any]) -> Stretch:
    """NumPy copies without the GIL, which `bytearray.join` does not."""
    return np.concatenate([np.frombuffer(content, np.uint8) for content in (bytes(HEADROOM), *contents)])


class BlockReader:
    """Inflates the blocks in `chunks`, which begin at byte `start` of a file.

    With `stop`, a virtual offset, reading ends there; otherwise the end-of-file block must come last.
    """

    def __init__(self, source: object, chunks: Iterator[bytes], start: int = 0, stop: int | None = None):
        self._source, self._stop = source, stop
        self.blocks = self._split(chunks, start)
        self._unread = memoryview(b"")

    def read(self, size: int) -> bytes:
        """The next `size` bytes, or fewer at the end."""
        parts = []
        while size > len(self._unread) and (block := next(self.blocks, None)):
            parts.append(self._unread)
            size -= len(self._unread)
            self._unread = memoryview(self.inflate(block))
        parts.append(self._unread[:size])
        self._unread = self._unread[size:]
        return b"".join(parts)

    def rest(self, threads: int) -> Iterator[Stretch]:
        """All that is left, a few blocks at a time."""
        yield _stretch([self._unread])
        tasks = iter(lambda: list(itertools.islice(self.blocks, _BLOCKS_A_TASK)), [])
        yield from map_ordered(self._inflate_together, tasks, threads)

    def _inflate_together(self, blocks: list[tuple[int, memoryview]]) -> Stretch:
        """In one call, since taking the GIL back after each block can take longer than inflating it."""
        sizes = [int.from_bytes(data[-4:], "little") for _, data in blocks]
        is_cut = self._stop and blocks[-1][0] == self._stop >> 16
        if max(sizes) <= MAX_BLOCK_BYTES and not is_cut:
            stretch = np.empty(HEADROOM + sum(sizes), np.uint8)
            # The public reader around this one copies all that it inflates.
            reader = isal_zlib._GzipReader(b"".join(data for _, data in blocks))
            with suppress(isal_zlib.error, OSError, EOFError):
                if reader.readinto(stretch[HEADROOM:]) == sum(sizes) and not reader.read(1):
                    return stretch
        return _stretch(map(self.inflate, blocks))  # This also names a damaged block.

    def inflate(self, block: tuple[int, memoryview]) -> bytearray:
        offset, data = block
        size = int.from_bytes(data[-4:], "little")
        try:
            if size > MAX_BLOCK_BYTES:
                raise deflate.DeflateError
            content = deflate.gzip_decompress(data, max(size, 1))
        except (deflate.DeflateError, ValueError):
            cause = "this compressed block is damaged: it does not inflate, or its checksum is wrong."
            raise InputError(self._source, cause, f"byte {offset:,}") from None
        return content[: self._stop & 0xFFFF] if self._stop and offset == self._stop >> 16 else content

    def _split(self, chunks: Iterator[bytes], offset: int) -> Iterator[tuple[int, memoryview]]:
        data, at, last = b"", 0, memoryview(b"")
        while not self._stop or offset <= self._stop >> 16:
            size = block_size(data, at)
            if size and at + size <= len(data):
                last = memoryview(data)[at : at + size]
                yield offset, last
                at, offset = at + size, offset + size
            elif len(data) - at < MAX_BLOCK_BYTES and (chunk := next(chunks, None)):
                data, at = data[at:] + chunk, 0
            elif at < len(data):
                cut = size or (len(data) - at < len(END_BLOCK) and MAGIC.startswith(data[at : at + 4]))
                cause = "the file is cut short in this block." if cut else "no compressed block starts here."
                raise InputError(self._source, f"{cause} Copy or make it again.", f"byte {offset:,}")
            elif last[-8:] != END_BLOCK[-8:]:
                raise InputError(self._source, NO_END_BLOCK)
            else:
                return


def compress_blocks(data: Any, level: int) -> tuple[bytes, list[int]]:
    """The blocks for `data`, and the size of each."""
    view = memoryview(data)
    contents = [view[at : at + BLOCK_BYTES] for at in range(0, len(view), BLOCK_BYTES)]
    bodies: Sequence[Any]
    if level in _LIBDEFLATE_LEVELS:
        bodies = [deflate.deflate_compress(content, _LIBDEFLATE_LEVELS[level]) for content in contents]
    else:
        bodies = deflate_blocks(view, BLOCK_BYTES)
    parts, sizes = list[Any](), [len(body) + _FRAME_BYTES for body in bodies]
    for content, body, size in zip(contents, bodies, sizes, strict=True):
        tail = struct.pack("<II", deflate.crc32(content), len(content))
        parts += _BLOCK_HEAD, struct.pack("<H", size - 1), body, tail
    return b"".join(parts), sizes


def compress_whole(data: Any, level: int) -> bytes:
    return compress_blocks(data, level)[0]


class Segment(NamedTuple):
    """A stretch of a stream: its whole blocks compressed, and the bytes before and after them as they are.

    Blocks are cut at multiples of `BLOCK_BYTES` in the stream. So any number of threads or shards give
    the same file, and a place in the stream tells its block.
    """

    head: bytes
    blocks: Any
    sizes: Sequence[int]
    tail: bytes


def compress_segment(data: Any, place: int, level: int) -> Segment:
    """Compress `data`, which begins at byte `place` of its stream."""
    view = memoryview(data)
    start = min(-place % BLOCK_BYTES, len(view))
    end = len(view) - (len(view) - start) % BLOCK_BYTES
    return Segment(bytes(view[:start]), *compress_blocks(view[start:end], level), bytes(view[end:]))


class BlockWriter:
    """Joins the segments of a stream, given in order."""

    def __init__(self, file: BinaryIO, level: int) -> None:
        self._file, self._level = file, level
        self._unwritten = b""
        self.sizes: list[int] = []

    def append(self, segment: Segment) -> None:
        self._unwritten += segment.head
        if len(self._unwritten) == BLOCK_BYTES:
            self._flush()
        self._file.write(segment.blocks)
        self.sizes += segment.sizes
        self._unwritten += segment.tail

    def write_all(self, pieces: Iterator[Any], threads: int) -> None:
        """Compress a whole stream, and finish."""
        for segment in map_ordered(lambda at: compress_segment(*at, self._level), _placed(pieces), threads):
            self.append(segment)
        self.finish()

    def finish(self) -> None:
        if self._unwritten:
            self._flush()
        self._file.write(END_BLOCK)

    def _flush(self) -> None:
        block, self._unwritten = compress_whole(self._unwritten, self._level), b""
        self._file.write(block)
        self.sizes.append(len(block))


def _placed(pieces: Iterator[Any]) -> Iterator[tuple[Any, int]]:
    """Each piece of a stream, with the byte at which it begins."""
    place = 0
    for piece in pieces:
        yield piece, place
        place += len(piece)
