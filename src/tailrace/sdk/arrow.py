"""Pass arrays between NumPy and Arrow without copying, and borrow Arrow's hash tables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import Array, last_by


def to_numpy(column: pa.Array, fill: int = 0) -> Array:
    # Arrow's own to_numpy imports pandas, which takes as long as reading half a million spans.
    return np.from_dlpack(column.fill_null(fill) if column.null_count else column)


def to_arrow(column: Array) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(column))
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, buffer])


def to_arrow_text(text: str) -> pa.Scalar:
    bounds = pa.py_buffer(np.array([0, len(text.encode())], np.int32))
    return pa.Array.from_buffers(pa.string(), 1, [None, bounds, pa.py_buffer(text.encode())])[0]


def number_pairs(first: Array, second: Array) -> tuple[Array, int]:
    """Number the distinct pairs of integers in order of appearance. Also returns how many there are."""
    pairs = np.stack([first, second], axis=1, dtype=np.int64)
    encoded = pa.Array.from_buffers(
        pa.binary(16), len(pairs), [None, pa.py_buffer(pairs)]
    ).dictionary_encode()
    return to_numpy(encoded.indices).astype(np.int64), len(encoded.dictionary)


def find_pairs(among: Sequence[Array], wanted: Sequence[Array]) -> Array:
    """For each wanted pair, the index of its last occurrence among the others, or NONE."""
    size = len(among[0])
    codes, count = number_pairs(*(np.concatenate(columns) for columns in zip(among, wanted, strict=True)))
    return last_by(codes[:size], count)[codes[size:]]


def number_after(known: Array, keys: Array) -> tuple[Array, Array]:
    """Add the new ones of `keys` to the distinct `known`. Returns all of them, and each key's place there."""
    encoded = to_arrow(np.concatenate([known, keys])).dictionary_encode()
    return to_numpy(encoded.dictionary), to_numpy(encoded.indices)[len(known) :].astype(np.int64)
