"""The small files that shards leave for later ones: named arrays with a version and a checksum."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import xxhash
from numpy.typing import NDArray

from tailrace.sdk import TailraceError, atomic_write
from tailrace.sdk.storage import Location, open_read

Arrays: TypeAlias = dict[str, NDArray[Any]]

_MAGIC = b"TRGW\x01\0\0\0"  # The fifth byte is the version of all work files.
_FRAME = struct.Struct("<8sQQ")


class WorkDamaged(TailraceError):
    def __init__(self, path: Location) -> None:
        super().__init__(
            f"{path}: this work file is damaged, or from another release. Run again with --force."
        )


def write_frame(file: BinaryIO, arrays: Mapping[str, NDArray[Any]]) -> None:
    body = io.BytesIO()
    for array in [np.array(list(arrays)), *arrays.values()]:
        np.save(body, array, allow_pickle=False)
    file.write(_FRAME.pack(_MAGIC, body.tell(), xxhash.xxh3_64_intdigest(body.getbuffer())))
    file.write(body.getbuffer())


def read_frames(path: Location, count: int) -> Iterator[Arrays]:
    with open_read(path) as file:
        for _ in range(count):
            magic, size, digest = _FRAME.unpack(file.read(_FRAME.size).ljust(_FRAME.size))
            data = file.read(size) if magic == _MAGIC and size >> 36 == 0 else b""
            if xxhash.xxh3_64_intdigest(data) != digest:
                raise WorkDamaged(path)
            body = io.BytesIO(data)
            yield {name: np.load(body) for name in np.load(body).tolist()}


def save_arrays(path: Location, arrays: Mapping[str, NDArray[Any]], *, durable: bool = True) -> None:
    with atomic_write(path, durable=durable) as file:
        write_frame(file, arrays)


def load_arrays(path: Location) -> Arrays:
    (arrays,) = read_frames(path, 1)
    return arrays
