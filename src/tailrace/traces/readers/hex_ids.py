"""Trace and span ids as tracing systems spell them."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence

import numpy as np

from tailrace.sdk.arrays import Array
from tailrace.sdk.contract import shown

TRACE_BYTES, SPAN_BYTES = 16, 8
_BASE64 = {
    TRACE_BYTES: re.compile(r"[\w+/-]{22}==", re.ASCII),
    SPAN_BYTES: re.compile(r"[\w+/-]{11}=", re.ASCII),
}


class BadId(ValueError):
    def __init__(self, index: int, text: str, size: int) -> None:
        self.index = index
        kind = "trace" if size == TRACE_BYTES else "span"
        super().__init__(f"{shown(text)} is not a {kind} id: expected up to {2 * size} hexadecimal digits.")


def parse_ids(texts: Sequence[str], size: int, *, optional: bool = False) -> Array:
    """Hexadecimal or base64 ids of `size` bytes, each as a row of int64. An `optional` empty id is 0."""
    digits = "".join([text.rjust(2 * size, "0") for text in texts])
    try:
        data = bytes.fromhex(digits)
    except ValueError:
        data = b""
    if not len(digits) == 2 * len(data) == 2 * size * len(texts) or not (optional or all(texts)):
        data = b"".join(_parse_one(index, text, size, optional) for index, text in enumerate(texts))
    return np.frombuffer(data, ">i8").astype(np.int64).reshape(len(texts), size // 8)


def _parse_one(index: int, text: str, size: int, optional: bool) -> bytes:
    if _BASE64[size].fullmatch(text):
        return base64.urlsafe_b64decode(text)
    if len(text) <= 2 * size and re.fullmatch("[0-9a-fA-F]*", text) and (text or optional):
        return bytes.fromhex(text.rjust(2 * size, "0"))
    raise BadId(index, text, size)


def format_trace_id(high: int, low: int) -> str:
    return f"{high % 2**64:016x}{low % 2**64:016x}"
