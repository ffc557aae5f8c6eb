"""Processor instructions that kernels need and numba does not offer: wide loads, bit scans and prefetching.

These are written in LLVM's own terms, so they compile for any little-endian processor.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tailrace.sdk.arrays import Bytes
from tailrace.sdk.compiler.numba_compat import cgutils
from tailrace.sdk.kernels import inline_kernel

#: The bytes that `bytes_between` looks at.
WINDOW = 64

_INT64 = ir.IntType(64)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


@intrinsic
def load_eight(_: Any, data: Any, at: Any) -> Any:
    """Eight bytes as a little-endian number. The caller knows that they are there."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _INT64.as_pointer()), align=1)

    return types.int64(data, types.int64), generate


@intrinsic
def store_eight(_: Any, data: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _INT64.as_pointer()), align=1)

    return types.void(data, types.int64, types.int64), generate


@intrinsic
def bytes_between(_: Any, data: Any, at: Any, low: Any, high: Any) -> Any:
    """A bit for each of the `WINDOW` bytes from `at` on: whether it is from `low` to `high`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), WINDOW)
        lanes = ir.Constant(ir.VectorType(cgutils.int32_t, WINDOW), None)

        def everywhere(value: Any) -> Any:
            first = builder.insert_element(vector(None), builder.trunc(value, vector.element), _INT64(0))
            return builder.shuffle_vector(first, first, lanes)

        address = _address(context, builder, signature, arguments)
        window = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
        above = builder.sub(window, everywhere(arguments[2]))
        within = builder.icmp_unsigned("<=", above, everywhere(builder.sub(arguments[3], arguments[2])))
        return builder.bitcast(within, _INT64)

    return types.int64(data, types.int64, types.int64, types.int64), generate


@intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    """Its place, or 64 if no bit is set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.false_bit)


@intrinsic
def leading_zeros(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctlz(values[0], cgutils.false_bit)


@intrinsic
def swap_bytes(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.bswap(values[0])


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


@inline_kernel
def load(data: Bytes, at: int, size: int) -> int:
    """`size` bytes, from 0 to 8, as a little-endian number."""
    if at + 8 <= len(data):
        return load_eight(data, at) & ~(-1 << 4 * size << 4 * size)  # A shift by 64 is undefined.
    value = 0
    for index in range(size & 15):  # The mask tells the compiler that this loop is not worth unrolling.
        value |= data[np.uint64(at + index)] << 8 * index
    return value


@inline_kernel
def copy(source: Bytes, start: int, stop: int, target: Bytes, at: int) -> int:
    """Copy `source[start:stop]` to `target` at `at`, and return where the copy ends.

    What follows it in `target` may be overwritten.
    """
    if stop - start <= 24 and start + 24 <= len(source) and at + 24 <= len(target):
        for index in range(0, 24, 8):
            store_eight(target, at + index, load_eight(source, start + index))
    else:
        for index in range(stop - start):
            target[np.uint64(at + index)] = source[np.uint64(start + index)]
    return at + stop - start
