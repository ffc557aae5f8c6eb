"""One AGD chunk file: a header, each record's length, and the records."""

from __future__ import annotations

import struct

import deflate
import numpy as np
from zlib_ng import zlib_ng

from tailrace.genomics.agd.metadata import Chunk, Dataset, Metadata
from tailrace.genomics.records.batches import as_array
from tailrace.genomics.records.columns import Column
from tailrace.sdk import InputError
from tailrace.sdk.errors import shown

TEXT, STRUCTURED, COMPACTED = range(3)
MAX_CHUNK_BYTES = 1 << 30

_HEADER = struct.Struct("<BBBBHHQQ32s")
_VERSION = (0, 1)
_PLAIN, _GZIP = 0, 2
#: Persona wrote lengths of all these widths under one version. Only the right one sums to the chunk's size.
_LENGTH_WIDTHS = (4, 2, 1)
_STEP_BYTES = 16 << 20


def chunk_error(
    dataset: Dataset, chunk: Chunk, column: str, cause: str, row: int | None = None
) -> InputError:
    place = f"chunk {chunk.path}, column {column}" + ("" if row is None else f", row {chunk.first + row:,}")
    return InputError(dataset.path, f"{cause}.", place)


def _stored_name(name: str) -> bytes:
    return name.encode(errors="replace")[:32]


def encode_chunk(name: str, chunk: Chunk, kind: int, rows: Column, level: int) -> bytes:
    payload = rows.sizes.astype("<u4").tobytes() + rows.joined().data
    compression = _GZIP if level else _PLAIN
    header = _HEADER.pack(
        *_VERSION, kind, compression, _HEADER.size, 0, chunk.first, chunk.last, _stored_name(name)
    )
    return header + (deflate.gzip_compress(payload, level) if level else payload)


def read_chunk(dataset: Dataset, chunk: Chunk, column: str) -> tuple[int, Column, int]:
    """The type of its records, the records, and the file's size."""
    try:
        with dataset.file(chunk, column).open("rb") as file:
            data = b"".join(iter(lambda: file.read(_STEP_BYTES * (file.tell() <= MAX_CHUNK_BYTES)), b""))
        return *_decode(data, dataset.metadata, chunk), len(data)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise chunk_error(dataset, chunk, column, "its file is missing") from None
    except ValueError as error:
        raise chunk_error(dataset, chunk, column, str(error)) from None


def _decode(data: bytes, metadata: Metadata, chunk: Chunk) -> tuple[int, Column]:
    if len(data) < _HEADER.size:
        raise ValueError("the file is cut short within its header")
    major, minor, kind, compression, start, _, first, last, stored_name = _HEADER.unpack_from(data)
    if (major, minor) != _VERSION or not _HEADER.size <= start <= len(data):
        raise ValueError("not a chunk file of AGD version 0.1")
    if kind > COMPACTED or compression not in (_PLAIN, _GZIP):
        raise ValueError(f"record type {kind} with compression {compression} is not supported")
    if (first, last) != (chunk.first, chunk.last):
        raise ValueError(f"it holds rows {first:,} to {last:,}, not {chunk.first:,} to {chunk.last:,}")
    # Persona's local sort stamps its chunks with the dataset's name and an underscore.
    names = [metadata.name] if metadata.tailrace else [metadata.name, f"{metadata.name}_"]
    if (owner := stored_name.partition(b"\0")[0]) not in map(_stored_name, names):
        raise ValueError(f"it belongs to the dataset {shown(owner.decode(errors='replace'))}")
    payload = as_array(_inflate(data[start:]) if compression else data[start:])
    if max(len(data), len(payload)) > MAX_CHUNK_BYTES:
        raise ValueError(f"it holds more than {MAX_CHUNK_BYTES >> 30} GiB, the limit for a chunk")
    for width in _LENGTH_WIDTHS[: 1 if metadata.tailrace else None]:
        index_bytes = width * (last - first)
        if index_bytes <= len(payload):
            sizes = payload[:index_bytes].view(f"<u{width}").astype(np.int64)
            if sizes.sum() == len(payload) - index_bytes:
                return kind, Column.packed(payload[index_bytes:], sizes)
    raise ValueError("its index does not sum to its size: it is cut short or damaged")


def _inflate(data: bytes) -> bytearray:
    inflater, payload = zlib_ng.decompressobj(wbits=47), bytearray()  # gzip or zlib
    try:
        while not inflater.eof and len(payload) <= MAX_CHUNK_BYTES:
            step = inflater.decompress(data, _STEP_BYTES)
            if not step and not inflater.eof:
                raise ValueError("its compressed data is cut short")
            payload += step
            data = inflater.unconsumed_tail
    except zlib_ng.error:
        raise ValueError("its compressed data is damaged") from None
    return payload
