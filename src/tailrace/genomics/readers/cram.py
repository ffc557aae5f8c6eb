"""The containers of CRAM 3, between which a file can be cut and files can be joined."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator

from tailrace.genomics.readers.streams import chunks_of
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location, file_info

MAGIC = b"CRAM\x03"
END_BYTES = 38

_FILE_DEFINITION_BYTES = 26
_HEAD_BYTES = range(12, 128)
#: After a container's head and its checksum comes a raw block of the type "compression header", with id 0.
_FIRST_BLOCK = re.compile(b"\x00\x01\x00")
_SEARCH_BYTES = 8 << 20


def _has_checksum(data: bytes, start: int, end: int) -> bool:
    return zlib.crc32(data[start:end]).to_bytes(4, "little") == data[end : end + 4]


def header_end(path: Location) -> int | None:
    """Where the first container of records starts. None if the header's container is damaged."""
    start = _FILE_DEFINITION_BYTES
    data = b"".join(chunks_of(path, end=start + _HEAD_BYTES.stop + 4))
    size = next((size for size in _HEAD_BYTES if _has_checksum(data, start, start + size)), None)
    return size and start + size + 4 + int.from_bytes(data[start : start + 4], "little")


def split_points(path: Location, size: int, pieces: int) -> list[int]:
    """Containers that cut a file into about `pieces` even ones. They are known by their checksums."""
    if (first := header_end(path)) is None:
        return []
    wanted = (first + 1 + (size - first) * piece // pieces for piece in range(1, pieces))
    found = {_container_after(path, start) for start in wanted}
    return sorted(point for point in found if point and point < size - END_BYTES)


def _container_after(path: Location, start: int) -> int | None:
    data = b"".join(chunks_of(path, start=start, end=start + _SEARCH_BYTES))
    for end in (match.start() - 4 for match in _FIRST_BLOCK.finditer(data)):
        for head in (end - size for size in _HEAD_BYTES if size <= end):
            if _has_checksum(data, head, end):
                return start + head
    return None


def range_as_file(path: Location, start: int, stop: int | None, meter: Meter) -> Iterator[bytes]:
    """A CRAM file of the containers between two `split_points`. 0 and None are the file's ends."""
    if start:
        yield from chunks_of(path, end=header_end(path))
    yield from chunks_of(path, meter, start, stop)
    if stop is not None:
        yield from chunks_of(path, start=file_info(path).size - END_BYTES)
