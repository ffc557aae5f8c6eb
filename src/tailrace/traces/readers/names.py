"""Columns of services and operations as a list of names and a code for each row."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import Array
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.traces.spans import Name


def encode_names(services: pa.Array, operations: pa.Array | None) -> tuple[Array, list[Name]]:
    """Without `operations`, every operation's name is empty."""
    first = services.dictionary_encode()
    service_names = first.dictionary.to_pylist()
    if operations is None:
        return to_numpy(first.indices), [(service, "") for service in service_names]
    second = operations.dictionary_encode()
    operation_names = second.dictionary.to_pylist()
    pairs = to_arrow(
        to_numpy(first.indices).astype(np.int64) << 32 | to_numpy(second.indices)
    ).dictionary_encode()
    keys = to_numpy(pairs.dictionary).tolist()
    return to_numpy(pairs.indices), [(service_names[k >> 32], operation_names[k & 0xFFFFFFFF]) for k in keys]
