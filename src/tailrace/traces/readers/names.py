"""Columns of services and operations as a list of names and a code for each row."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import Array
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.traces.spans import Name, kind_flag


def with_routes(codes: Array, names: list[Name], routes: pa.Array) -> tuple[Array, list[Name], list[str]]:
    """New codes that also tell routes apart, and the name and the route of each."""
    encoded = routes.dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    codes, pairs = _number_both(codes, to_numpy(encoded.indices))
    return codes, [names[name] for name, _ in pairs], [texts[route] for _, route in pairs]


def kind_flags(kinds: pa.Array) -> Array:
    distinct = kinds.dictionary_encode(null_encoding="encode")
    flags = np.array([kind_flag(kind) for kind in distinct.dictionary.to_pylist()], np.uint8)
    return flags[to_numpy(distinct.indices)]


def _number_both(first: Array, second: Array) -> tuple[Array, list[tuple[int, int]]]:
    pairs = to_arrow(first.astype(np.int64) << 32 | second).dictionary_encode()
    return to_numpy(pairs.indices), [divmod(key, 1 << 32) for key in to_numpy(pairs.dictionary).tolist()]


def encode_names(services: pa.Array, operations: pa.Array | None) -> tuple[Array, list[Name]]:
    """Without `operations`, every operation's name is empty."""
    first = services.dictionary_encode()
    service_names = first.dictionary.to_pylist()
    if operations is None:
        return to_numpy(first.indices), [(service, "") for service in service_names]
    second = operations.dictionary_encode()
    operation_names = second.dictionary.to_pylist()
    codes, pairs = _number_both(to_numpy(first.indices), to_numpy(second.indices))
    return codes, [(service_names[service], operation_names[operation]) for service, operation in pairs]
