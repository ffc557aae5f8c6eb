"""UTF-8 for kernels. Text is validated before it gets here, but no input can lead them out of bounds."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.sdk.arrays import Bytes
from tailrace.sdk.kernels import inline_kernel

CODE_POINTS = 0x110000


def as_text(codes: NDArray[Any]) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def as_codes(text: str) -> NDArray[np.int32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")


@inline_kernel
def is_continuation(byte: int) -> bool:
    return byte & 0xC0 == 0x80


@inline_kernel
def decode(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point at `at`, and where the next one starts. A byte that starts none reads as NUL."""
    code = int(text[at])
    if code < 0x80:
        return code, at + 1
    width = 2 + (code >= 0xE0) + (code >= 0xF0)
    if code < 0xC0 or at + width > end:
        return 0, at + 1
    code &= 0x7F >> width
    for index in range(at + 1, at + width):
        code = code << 6 | text[index] & 0x3F
    return min(code, CODE_POINTS - 1), at + width


@inline_kernel
def encode(code: int, text: Bytes, at: int) -> int:
    """Write a code point beyond ASCII, and return where it ends."""
    width = 2 + (code >= 0x800) + (code >= 0x10000)
    for index in range(at + width - 1, at, -1):
        text[index] = 0x80 | code & 0x3F
        code >>= 6
    text[at] = 0xF00 >> width | code
    return at + width
