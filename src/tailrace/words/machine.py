"""What the kernels need of the machine and numba does not offer: wide loads, byte swaps and prefetching."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from tailrace.core.kernels import kernel_with

Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]

#: A kernel that allocates nothing, and so need not count references to its arrays in its loops.
lean_kernel = kernel_with(_nrt=False)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


@intrinsic
def _load(_: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.int64(data, types.int64), generate


@intrinsic
def swap_bytes(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.bswap(values[0])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the element at a flat index into the cache. It is a hint, and never faults."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, in_every_level, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, for_reading, in_every_level, as_data])

    return types.void(array, types.int64), generate


_LOW_BYTES = np.array([(1 << 8 * size) - 1 for size in range(8)] + [-1], np.int64)


@lean_kernel
def load(data: Bytes, at: int, size: int) -> int:
    """`size` bytes, from 0 to 8, as a little-endian number."""
    if at + 8 <= len(data):
        return _load(data, at) & _LOW_BYTES[np.uint64(size)]
    value = 0
    while size > 0:
        size -= 1
        value = value << 8 | data[at + size]
    return value


@lean_kernel
def copy(source: Bytes, start: int, stop: int, target: Bytes, at: int) -> int:
    """Copy `source[start:stop]` to `target` at `at`, and return where the copy ends."""
    for index in range(stop - start):
        target[np.uint64(at + index)] = source[np.uint64(start + index)]
    return at + stop - start
