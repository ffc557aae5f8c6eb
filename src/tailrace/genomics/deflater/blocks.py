"""Compress each block of a stream on its own. A block's result depends on nothing but its bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace.genomics.deflater.huffman import TABLES, write_tokens
from tailrace.genomics.deflater.matches import HASH_BITS, PADDING, find_tokens
from tailrace.genomics.records.batches import as_array, put_bytes
from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.kernels import lean_kernel

_MOST_BYTES = 65535
_STORED_HEAD_BYTES = 5
#: No token takes over 15 bits for a byte, and there is at most one header for every 1,024 tokens.
_WORST_BYTES = 3 * _MOST_BYTES


def deflate_blocks(data: Any, block_bytes: int) -> list[memoryview]:
    """A raw DEFLATE stream for each `block_bytes` of `data`, at most 5 bytes longer than its block."""
    assert block_bytes <= _MOST_BYTES
    count = -(-len(data) // block_bytes)
    out = np.empty(len(data) + count * _STORED_HEAD_BYTES + _WORST_BYTES, np.uint8)
    offsets, padded = np.zeros(count + 1, np.int64), np.empty(block_bytes + PADDING, np.uint8)
    heads, links = np.empty(1 << HASH_BITS, np.uint16), np.empty((2, block_bytes + 4), np.uint16)
    tokens, tables = np.empty(block_bytes, np.uint32), np.zeros(TABLES, np.int64)
    _deflate(as_array(data), padded, heads, links, tokens, tables, out, offsets)
    view, places = out.data, offsets.tolist()
    return [view[places[block] : places[block + 1]] for block in range(count)]


@lean_kernel
def _deflate(
    data: Bytes,
    padded: Bytes,
    heads: Array,
    links: Array,
    tokens: Array,
    tables: Ints,
    out: Bytes,
    offsets: Ints,
) -> None:
    block_bytes = len(padded) - PADDING
    for number in range(len(offsets) - 1):
        block, target = data[number * block_bytes : (number + 1) * block_bytes], out[offsets[number] :]
        size = put_bytes(padded, 0, block)
        for at in range(size, size + PADDING):
            padded[at] = 0
        written = write_tokens(tokens[: find_tokens(padded, size, heads, links, tokens)], tables, target)
        if written > size + _STORED_HEAD_BYTES:
            head = 1 | size << 8 | (size ^ 0xFFFF) << 24
            for at in range(_STORED_HEAD_BYTES):
                target[at] = head >> 8 * at & 0xFF
            written = put_bytes(target, _STORED_HEAD_BYTES, block)
        offsets[number + 1] = offsets[number] + written
