"""Compile functions to machine code. This imports numba."""

from tailrace.core.compute.intrinsics import (
    WINDOW,
    bytes_between,
    copy,
    leading_zeros,
    load,
    load_eight,
    lowest_bit,
    prefetch,
    store_eight,
    swap_bytes,
)
from tailrace.core.compute.kernels import inline_kernel, kernel, kernel_with, lean_kernel

__all__ = [
    "WINDOW",
    "bytes_between",
    "copy",
    "inline_kernel",
    "kernel",
    "kernel_with",
    "leading_zeros",
    "lean_kernel",
    "load",
    "load_eight",
    "lowest_bit",
    "prefetch",
    "store_eight",
    "swap_bytes",
]
