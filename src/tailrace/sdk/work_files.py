"""The framing of the files that stages leave for each other, and of cached results.

A file is a row of blocks, then an index as JSON, then a footer. Each block has its own checksum, so any
one can be read and checked alone. The index has one too, and the footer names the file's kind and version.
"""

from __future__ import annotations

import io
import json
import re
import struct
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import xxhash

from tailrace.sdk.errors import TailraceError
from tailrace.sdk.storage.atomic import atomic_write
from tailrace.sdk.storage.locations import Location, file_info, read_range

if TYPE_CHECKING:
    from numpy.typing import NDArray

_FOOTER = struct.Struct("<QQ16s")  # The index's size and checksum, and the kind.
_ARRAYS = "arrays/1"
#: Where an array's header differs from JSON: strings, tuples, booleans and trailing commas.
_PYTHON_SYNTAX = re.compile(r"""(['"])(?:\\.|(?!\1).)*\1|[()]|True|False|,(?=\s*[)}])""")


class WorkDamaged(TailraceError):
    def __init__(self, path: object) -> None:
        super().__init__(f"{path}: this work file is damaged, or from another release. Run it again.")


class Block(NamedTuple):
    """Where a block lies. In an index it is a list of these three numbers."""

    offset: int
    size: int
    checksum: int


class BlockWriter:
    """Appends blocks to an open, empty file. `kind` names the content and its version, such as `counts/2`."""

    def __init__(self, file: BinaryIO, kind: str) -> None:
        self._file, self._kind, self._size = file, kind, 0

    def add(self, data: Any) -> Block:
        """`data` is bytes, or any other contiguous buffer, such as a NumPy array."""
        block = Block(self._size, memoryview(data).nbytes, xxhash.xxh3_64_intdigest(data))
        self._file.write(data)
        self._size += block.size
        return block

    def finish(self, index: Any) -> None:
        """End the file with any JSON value. It should say where the blocks lie."""
        block = self.add(json.dumps(index).encode())
        self._file.write(_FOOTER.pack(block.size, block.checksum, self._kind.encode()))


def read_index(path: Location, kind: str) -> Any:
    end = file_info(path).size - _FOOTER.size
    if end < 0:
        raise WorkDamaged(path)
    size, checksum, found_kind = _FOOTER.unpack(read_range(path, end, end + _FOOTER.size))
    if size > end or found_kind.rstrip(b"\0") != kind.encode():
        raise WorkDamaged(path)
    return json.loads(read_block(path, Block(end - size, size, checksum)))


def read_block(path: Location, block: Sequence[int]) -> bytes:
    data = read_range(path, block[0], block[0] + block[1])
    check_block(path, block, data)
    return data


def check_block(path: object, block: Sequence[int], data: Any) -> None:
    """For a reader that fetches several blocks at once, or reads into a buffer of its own."""
    if xxhash.xxh3_64_intdigest(data) != block[2]:
        raise WorkDamaged(path)


def save_arrays(path: Location, arrays: Mapping[str, NDArray[Any]], *, durable: bool = True) -> None:
    import numpy as np

    with atomic_write(path, durable=durable) as file:
        writer, index = BlockWriter(file, _ARRAYS), {}
        for name, array in arrays.items():
            body = io.BytesIO()
            np.save(body, array, allow_pickle=False)
            index[name] = writer.add(body.getbuffer())
        writer.finish(index)


def load_arrays(path: Location) -> dict[str, NDArray[Any]]:
    return {name: parse_array(read_block(path, at)) for name, at in read_index(path, _ARRAYS).items()}


def parse_array(data: bytes) -> NDArray[Any]:
    """The array that `np.save` wrote. Any thread may call this.

    `np.load` parses the header with `ast`, which fails on Python 3.11 if another thread uses it meanwhile.
    """
    import numpy as np

    version = data[6]
    start = 10 if version == 1 else 12
    end = start + int.from_bytes(data[8:start], "little")
    text = data[start:end].decode("utf-8" if version > 2 else "latin-1")
    header = json.loads(_PYTHON_SYNTAX.sub(_as_json, text))
    kind = np.lib.format.descr_to_dtype(header["descr"])
    order: Any = "F" if header["fortran_order"] else "C"
    return np.ndarray(header["shape"], kind, bytearray(memoryview(data)[end:]), order=order)


def _as_json(match: re.Match[str]) -> str:
    if match[0][0] in "'\"":
        return json.dumps(match[0][1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape"))
    return {"(": "[", ")": "]", "True": "true", "False": "false"}.get(match[0], "")
