"""SAM tags in a FASTQ comment, as `samtools fastq -T` and nanopore basecallers write them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace.genomics.records.batches import Records, as_array, byte_at, put_bytes, put_int32
from tailrace.genomics.records.columns import Column, byte_set
from tailrace.genomics.records.editing import rebuilt, tags_of
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.kernels import lean_kernel

_TAB, _SPACE, _COLON, _COMMA, _PLUS, _MINUS, _POINT, _ZERO, _EXPONENT = b"\t :,+-.0e"
_CHARACTER, _INTEGER, _FLOAT, _STRING, _HEX, _ARRAY = b"AifZHB"
_COMMENT = as_array(b"COZ")
_LETTERS = byte_set(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
_TYPES = byte_set(b"AifZHB")
# BAM's integer types, in the order in which a value takes the first that holds it.
_INTEGER_TYPES = as_array(b"CcSsIi")
_INTEGER_BYTES = np.array([1, 1, 2, 2, 4, 4])
_LOWEST = np.array([0, -(2**7), 0, -(2**15), 0, -(2**31)])
_HIGHEST = np.array([2**8, 2**7, 2**16, 2**15, 2**32, 2**31]) - 1
_INVALID = -1


def with_comment_tags(records: Records) -> Records:
    """Take records whose only tag is a FASTQ comment. What is no valid tag stays in a leading CO tag."""
    tags = tags_of(records)
    comments = tags.before(tags.sizes - 1).after(len(_COMMENT))
    if not _any_needs_parsing(comments.data, comments.starts, comments.sizes):
        return records
    # A number of one digit in an array takes two letters, and up to four bytes.
    texts, parsed = Column.blank(comments.sizes + 5), Column.blank(2 * comments.sizes + 8)
    single = np.zeros(1, np.float32)
    room = single, single.view(np.uint8)
    _parse_comments(
        comments.data,
        comments.starts,
        comments.sizes,
        texts.data,
        texts.sizes,
        parsed.data,
        parsed.sizes,
        room,
    )
    return rebuilt(records, tags=[texts, parsed])


@lean_kernel
def _starts_tag(text: Bytes, at: int) -> bool:
    if at + 5 > len(text) or text[at + 2] != _COLON or text[at + 4] != _COLON:
        return False
    is_name = _LETTERS[text[at]] and (_LETTERS[text[at + 1]] or _ZERO <= text[at + 1] <= _ZERO + 9)
    return is_name and _TYPES[text[at + 3]]


@lean_kernel
def _any_needs_parsing(data: Bytes, starts: Ints, sizes: Ints) -> bool:
    for row in range(len(starts)):
        text = data[starts[row] : starts[row] + sizes[row]]
        for at in range(len(text)):
            if text[at] == _TAB or ((at == 0 or text[at - 1] == _SPACE) and _starts_tag(text, at)):
                return True
    return False


@lean_kernel
def _digits(text: Bytes, at: int, value: float) -> tuple[float, int]:
    """`value` with the digits from `at` on appended, and where they end."""
    while at < len(text) and _ZERO <= text[at] <= _ZERO + 9:
        value, at = value * 10 + (byte_at(text, at) - _ZERO), at + 1
    return value, at


@lean_kernel
def _sign(text: Bytes, at: int) -> tuple[int, int]:
    if at < len(text) and (text[at] == _PLUS or text[at] == _MINUS):
        return (-1 if text[at] == _MINUS else 1), at + 1
    return 1, at


@lean_kernel
def _number(text: Bytes, at: int, is_float: bool) -> tuple[float, int]:
    """The number at `at` and where it ends, or `_INVALID` if there is none."""
    sign, start = _sign(text, at)
    value, at = _digits(text, start, 0.0)
    count, decimals = at - start, 0
    if is_float and at < len(text) and text[at] == _POINT:
        value, end = _digits(text, at + 1, value)
        decimals, at = end - at - 1, end
    exponent = -float(decimals)
    if is_float and at < len(text) and text[at] | 32 == _EXPONENT:
        exponent_sign, start = _sign(text, at + 1)
        written, at = _digits(text, start, 0.0)
        if at == start:
            return 0.0, _INVALID
        exponent += exponent_sign * written
    if exponent:
        value = value * 10.0**exponent if exponent > 0 else value / 10.0**-exponent
    return sign * value, at if count + decimals else _INVALID


@lean_kernel
def _put_number(out: Bytes, at: int, kind: int, value: float, single: Any) -> int:
    """Write a number as the BAM type `kind`. Returns where it ends, or `_INVALID` if it does not fit."""
    if kind == _FLOAT:
        single[0][0] = value
        return put_bytes(out, at, single[1])
    for number in range(len(_INTEGER_TYPES)):
        if _INTEGER_TYPES[number] == kind and _LOWEST[number] <= value <= _HIGHEST[number]:
            for byte in range(_INTEGER_BYTES[number]):
                out[at + byte] = int(value) >> 8 * byte & 0xFF
            return at + _INTEGER_BYTES[number]
    return _INVALID


@lean_kernel
def _put_array(text: Bytes, out: Bytes, at: int, single: Any) -> int:
    kind, count, place, end = byte_at(text, 0), 0, 1, at + 5
    if _put_number(out, end, kind, 0.0, single) == _INVALID:
        return _INVALID
    while place < len(text):
        if text[place] != _COMMA:
            return _INVALID
        value, place = _number(text, place + 1, kind == _FLOAT)
        end = _put_number(out, end, kind, value, single)
        if place == _INVALID or end == _INVALID:
            return _INVALID
        count += 1
    out[at] = kind
    put_int32(out, at + 1, count)
    return end


@lean_kernel
def _put_tag(field: Bytes, out: Bytes, at: int, single: Any) -> int:
    """Write a field such as `NM:i:3` in its binary form. Returns where that ends, or `_INVALID`."""
    if not _starts_tag(field, 0):
        return _INVALID
    kind, text = byte_at(field, 3), field[5:]
    out[at], out[at + 1], out[at + 2] = field[0], field[1], kind
    if kind in (_STRING, _HEX):
        end = put_bytes(out, at + 3, text)
        out[end] = 0
        return end + 1
    if kind == _CHARACTER:
        return put_bytes(out, at + 3, text) if len(text) == 1 else _INVALID
    if kind == _ARRAY:
        return _put_array(text, out, at + 3, single) if len(text) else _INVALID
    value, end = _number(text, 0, kind == _FLOAT)
    if end != len(text):
        return _INVALID
    for number in range(len(_INTEGER_TYPES) if kind == _INTEGER else 0):
        if _LOWEST[number] <= value <= _HIGHEST[number]:
            out[at + 2] = _INTEGER_TYPES[number]
            break
    return _put_number(out, at + 3, byte_at(out, at + 2), value, single)


@lean_kernel
def _field_end(text: Bytes, at: int, has_tabs: bool) -> int:
    """Tabs separate the fields. In a comment with no tab, so does a space before a tag."""
    while at < len(text) and text[at] != _TAB:
        if not has_tabs and text[at] == _SPACE and _starts_tag(text, at + 1):
            break
        at += 1
    return at


@lean_kernel
def _parse_comment(comment: Bytes, text: Bytes, tags: Bytes, single: Any) -> tuple[int, int]:
    has_tabs = _field_end(comment, 0, True) < len(comment)
    at = tags_size = 0
    text_size = put_bytes(text, 0, _COMMENT)
    while at < len(comment):
        field = comment[at : _field_end(comment, at, has_tabs)]
        end = _put_tag(field, tags, tags_size, single)
        if end != _INVALID:
            tags_size = end
        elif len(field):
            text_size = put_bytes(text, text_size, field) + 1
            text[text_size - 1] = _SPACE
        at += len(field) + 1
    text[text_size - 1] = 0
    return text_size if text_size > len(_COMMENT) else 0, tags_size


@lean_kernel
def _parse_comments(
    data: Bytes,
    starts: Ints,
    sizes: Ints,
    texts: Bytes,
    text_sizes: Ints,
    tags: Bytes,
    tag_sizes: Ints,
    single: Any,
) -> None:
    """The sizes say how much room each row has, and then how much it used. `single` is one float32."""
    for row in range(len(starts)):
        used = _parse_comment(data[starts[row] : starts[row] + sizes[row]], texts, tags, single)
        texts, tags = texts[text_sizes[row] :], tags[tag_sizes[row] :]
        text_sizes[row], tag_sizes[row] = used
