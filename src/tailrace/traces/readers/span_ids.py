"""Trace and span ids as tracing systems spell them. An id of `size` bytes becomes a row of int64."""

from __future__ import annotations

import base64
import binascii
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.sdk.arrays import Array, scramble
from tailrace.sdk.arrow import to_arrow_mask, to_arrow_text, to_numpy
from tailrace.sdk.errors import shown
from tailrace.sdk.tables.cells import bare

TRACE_BYTES, SPAN_BYTES = 16, 8
MAX_TEXT_BYTES = 256

_BASE64 = {
    TRACE_BYTES: re.compile(r"[\w+/-]{22}==", re.ASCII),
    SPAN_BYTES: re.compile(r"[\w+/-]{11}=", re.ASCII),
}
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_IS_HEX_DIGIT = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))


class BadId(ValueError):
    def __init__(self, index: int, text: str, size: int) -> None:
        self.index = index
        kind = "trace" if size == TRACE_BYTES else "span"
        self.cause = f"is not a {kind} id: expected up to {2 * size} hexadecimal digits"
        super().__init__(f"{shown(text)} {self.cause}.")


def parse_ids(texts: Sequence[str], size: int, *, optional: bool = False) -> Array:
    """Read hexadecimal or base64 ids. An `optional` empty id is 0."""
    digits = "".join([text.rjust(2 * size, "0") for text in texts])
    try:
        data = bytes.fromhex(digits)
    except ValueError:
        data = b""
    if not len(digits) == 2 * len(data) == 2 * size * len(texts) or not (optional or all(texts)):
        data = b"".join(_parse_one(index, text, size, optional) for index, text in enumerate(texts))
    return _as_numbers(data, size)


def _as_numbers(data: bytes, size: int) -> Array:
    return np.frombuffer(data, ">i8").astype(np.int64).reshape(-1, size // 8)


def _parse_one(index: int, text: str, size: int, optional: bool) -> bytes:
    if _BASE64[size].fullmatch(text):
        return base64.urlsafe_b64decode(text)
    digits = text.replace("-", "") if re.fullmatch(_UUID, text, re.IGNORECASE) else text.removeprefix("0x")
    if len(digits) <= 2 * size and re.fullmatch("[0-9a-fA-F]*", digits) and (digits or optional):
        return bytes.fromhex(digits.rjust(2 * size, "0"))
    raise BadId(index, text, size)


def parse_id_column(column: pa.Array, size: int, zero: Collection[str] = ()) -> Array:
    """`parse_ids` for a column of text without nulls. The words in `zero` mean 0, in any letter case."""
    width, lengths = 2 * size, to_numpy(pc.binary_length(column))
    is_odd = (lengths > width) | ((lengths == 0) & ("" not in zero))
    plain = _select(column, ~is_odd) if is_odd.any() else column
    digits = _as_matrix(plain if (lengths == width).all() else pc.ascii_lpad(plain, width, "0"), width)
    try:
        data = binascii.a2b_hex(digits.ravel().data)
    except binascii.Error:
        is_hex = _IS_HEX_DIGIT[digits].all(axis=1)
        is_odd[~is_odd], data = ~is_hex, binascii.a2b_hex(digits[is_hex].ravel().data)
    if not is_odd.any():
        return _as_numbers(data, size)
    ids = np.zeros((len(column), size // 8), np.int64)
    ids[~is_odd] = _as_numbers(data, size)
    encoded = _select(column, is_odd).dictionary_encode()
    texts = ["0" if text.lower() in zero else text for text in map(bare, encoded.dictionary.to_pylist())]
    codes = to_numpy(encoded.indices)
    try:
        ids[is_odd] = parse_ids(texts, size)[codes]
    except BadId as fault:
        row = np.flatnonzero(is_odd)[np.argmax(codes == fault.index)]
        raise BadId(int(row), texts[fault.index], size) from None
    return ids


def raw_id_column(column: pa.Array, size: int) -> Array | None:
    """The ids in a column of bytes. None unless each has `size` bytes or none, and they are not just text."""
    column = column.cast(pa.binary())
    lengths = to_numpy(pc.binary_length(column))
    if not np.isin(lengths, (0, size)).all():
        return None
    data = _as_matrix(_select(column, lengths > 0), size)
    if _IS_HEX_DIGIT[data].all():
        return None
    ids = np.zeros((len(column), size // 8), np.int64)
    ids[lengths > 0] = _as_numbers(data.tobytes(), size)
    return ids


def hash_id_column(column: pa.Array, size: int) -> Array:
    """Turn ids of any text into numbers. Stores hold the numbers, so this hash must never change.

    A trace id of 32 lower-case hexadecimal digits, or a UUID, keeps its value and stays recognisable.
    """
    lengths = to_numpy(pc.binary_length(column)).astype(np.int64)
    width = max(8, -(-int(lengths.max()) // 8) * 8)
    words = _as_matrix(pc.ascii_rpad(column, width, "\0"), width).view("<i8")
    ids = np.stack([scramble(2 * lengths + half) for half in range(size // 8)], axis=1)
    for number in range(width // 8):
        ids = np.where((lengths > 8 * number)[:, None], scramble(ids ^ words[:, number, None]), ids)
    if size == TRACE_BYTES and np.isin(lengths, (32, 36)).any():
        is_hex = (
            to_numpy(pc.match_substring_regex(column, f"^([0-9a-f]{{32}}|{_UUID})$").cast(pa.int8())) != 0
        )
        if is_hex.any():
            ids[is_hex] = parse_id_column(pc.replace_substring(_select(column, is_hex), "-", ""), size)
    return ids


def id_columns(traces: pa.Array, spans: pa.Array, parents: pa.Array) -> dict[str, Array]:
    """The id fields of SPAN, from an export's columns. A root's parent is null or empty."""
    high, low = parse_id_column(traces, TRACE_BYTES).T
    return {
        "trace_high": high,
        "trace_low": low,
        "span_id": parse_id_column(spans, SPAN_BYTES)[:, 0],
        "parent_id": parse_id_column(pc.coalesce(parents, to_arrow_text("")), SPAN_BYTES, [""])[:, 0],
    }


def _select(column: pa.Array, mask: Array) -> pa.Array:
    return column.filter(to_arrow_mask(mask))


def _as_matrix(column: pa.Array, width: int) -> Array:
    """The bytes of a column whose texts all have `width` bytes."""
    if not len(column):
        return np.zeros((0, width), np.uint8)
    _, offsets, data = column.buffers()
    first = int(np.frombuffer(offsets, np.int32)[column.offset])
    return np.frombuffer(data, np.uint8, len(column) * width, first).reshape(-1, width)


def readings_of(trace_id: str) -> Iterator[tuple[int, int]]:
    """The halves that a trace id is stored as, if its input's ids were hexadecimal, decimal or any text."""
    with suppress(BadId):
        yield tuple(parse_ids([trace_id], TRACE_BYTES)[0].tolist())
    if re.fullmatch(r"-?[0-9]{1,39}", trace_id):
        yield divmod(int(trace_id) % 2**64 if trace_id[0] == "-" else int(trace_id), 2**64)
    if trace_id.isprintable():
        yield tuple(hash_id_column(pa.array([trace_id]), TRACE_BYTES)[0].tolist())


def format_trace_id(high: int, low: int) -> str:
    return f"{high % 2**64:016x}{low % 2**64:016x}"
