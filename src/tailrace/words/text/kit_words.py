"""The `kit` tokenizer. Its tables are read off `str.lower`, so they follow this Python's Unicode version."""

from __future__ import annotations

import string
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.compiler.intrinsics import WINDOW, bytes_between, leading_zeros, lowest_bit
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import PADDING, SPACE, Strings, Words, lower_ascii
from tailrace.words.text.utf8 import CODE_POINTS, as_codes, as_text, decode, encode, is_continuation

Forms: TypeAlias = NDArray[np.int32]

# In the table of lower-case forms, beside code points.
_DELETE, _SPLIT = -1, -2
# What a character means to a sigma that looks for a neighbour.
_UNCASED, _CASED, _IGNORABLE = 0, 1, 2

_SIGMA, _FINAL_SIGMA, _DOTTED_I, _DOT_ABOVE, _SMALL_I = map(ord, "Σς\u0130\u0307i")
_SEPARATORS = [code for code in range(0x3001) if chr(code).isspace()]
_ALL_BUT_LAST = (1 << WINDOW - 1) - 1


def kit_words(documents: Strings) -> Words:
    # One buffer holds the text, with ASCII in lower case, and after it whatever had to be rewritten.
    # At worst, lower-casing turns two bytes into three.
    text, ends = documents.content, documents.offsets - documents.offsets[0]
    data = np.empty(len(text) * 5 // 2 + PADDING + 1, np.uint8)
    lower_ascii(text, data)
    starts, stops = np.empty((2, (len(text) + len(documents)) // 2 + 1), np.int64)
    bounds = np.zeros(len(documents) + 1, np.int64)
    _split(data, ends, _forms(), _casing(), starts, stops, bounds)
    return Words(data, starts[: bounds[-1]], stops[: bounds[-1]], bounds)


def _codes_with_case() -> Ints:
    # The other planes hold ideographs and private characters: none is cased, or ignorable beside a sigma.
    return np.r_[0:0x20000, 0xE0000:0xE1000]


@cache
def _forms() -> Forms:
    forms = np.arange(CODE_POINTS, dtype=np.int32)
    codes = _codes_with_case()
    codes = codes[(codes != _DOTTED_I) & (codes != _SIGMA)]  # The kernel handles these two.
    forms[codes] = as_codes(as_text(codes).lower())
    forms[as_codes(string.punctuation)] = _DELETE
    forms[_SEPARATORS] = _SPLIT
    return forms


@cache
def _casing() -> Bytes:
    """Python does not expose these properties, but shows them in how it lower-cases a sigma."""
    codes = _codes_with_case()
    codes = codes[codes != _DOTTED_I]

    def sigma_is_final_after(first: int) -> NDArray[np.bool_]:
        probes = np.tile(np.array([first, 0, _SIGMA, SPACE], np.int32), (len(codes), 1))
        probes[:, 1] = codes
        return as_codes(as_text(probes).lower())[2::4] == _FINAL_SIGMA

    casing = np.full(CODE_POINTS, _UNCASED, np.uint8)
    casing[codes[sigma_is_final_after(_SMALL_I)]] = _IGNORABLE
    casing[codes[sigma_is_final_after(SPACE)]] = casing[_DOTTED_I] = _CASED
    return casing


@lean_kernel
def _split(
    data: Bytes, ends: Ints, forms: Forms, casing: Bytes, starts: Ints, stops: Ints, bounds: Ints
) -> None:
    """Words of ASCII letters and digits are found a window at a time, and stay where they are."""
    size, words = ends[-1], 0
    for document in range(len(ends) - 1):
        at, end = ends[document], ends[document + 1]
        while at < end:
            gaps, odd = _classify(data, at, end)
            firsts = ~gaps & (gaps << 1 | 1)
            lasts = gaps & ~gaps << 1 & (odd & -odd) - 1
            while lasts:
                starts[np.uint64(words)], stops[np.uint64(words)] = (
                    at + lowest_bit(firsts),
                    at + lowest_bit(lasts),
                )
                firsts, lasts, words = firsts & firsts - 1, lasts & lasts - 1, words + 1
            if odd or firsts & 1:  # The next word needs rewriting, or is longer than the window.
                start, until = at + lowest_bit(firsts), at + WINDOW - leading_zeros(odd)
                at, size, words = _rewrite(data, start, until, end, size, forms, casing, starts, stops, words)
            else:
                at += lowest_bit(firsts)
        bounds[document + 1] = words


@inline_kernel
def _classify(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A window's bytes that lie between words, and those that make a word need rewriting."""
    beyond = -1 << end - at if end - at < WINDOW else 0
    gaps = bytes_between(data, at, 0x09, 0x0D) | bytes_between(data, at, 0x1C, 0x20) | beyond
    plain = bytes_between(data, at, ord("0"), ord("9")) | bytes_between(data, at, ord("a"), ord("z"))
    punctuation = bytes_between(data, at, 0x21, 0x7E) & ~plain
    # Deleting punctuation from the edge of a word is the same as splitting at it.
    gaps |= punctuation & (gaps << 1 | 1)
    for _ in range(2):
        gaps |= punctuation & gaps >> 1 & _ALL_BUT_LAST
    return gaps, ~(gaps | plain)


@lean_kernel
def _rewrite(
    data: Bytes,
    start: int,
    until: int,
    end: int,
    size: int,
    forms: Forms,
    casing: Bytes,
    starts: Ints,
    stops: Ints,
    words: int,
) -> tuple[int, int, int]:
    """Append words to `data` at `size`, a character at a time, up to the first split from `until` on.

    Returns where it stopped, the new size, and the new number of words.
    """
    at, word_start = start, size
    while at < end:
        code, after = decode(data, at, end)
        form = int(forms[np.uint64(code)])
        if form == _SPLIT:
            if at >= until and size > word_start:
                break
            if size > word_start:
                starts[np.uint64(words)], stops[np.uint64(words)] = word_start, size
                word_start, words = size, words + 1
        elif form < 0x80:
            data[np.uint64(size)] = form
            size += form != _DELETE
        else:
            if code == _SIGMA:
                final = _cased_before(data, start, at, casing) and not _cased_from(data, after, end, casing)
                form = _FINAL_SIGMA if final else _FINAL_SIGMA + 1
            elif code == _DOTTED_I:
                data[size], form = _SMALL_I, _DOT_ABOVE
                size += 1
            size = encode(form, data, size)
        at = after
    if size > word_start:
        starts[words], stops[words] = word_start, size
        words += 1
    return at, size, words


@lean_kernel
def _cased_before(text: Bytes, start: int, end: int, casing: Bytes) -> bool:
    for at in range(end - 1, start - 1, -1):
        if not is_continuation(text[at]):
            kind = casing[decode(text, at, end)[0]]
            if kind != _IGNORABLE:
                return kind == _CASED
    return False


@lean_kernel
def _cased_from(text: Bytes, at: int, end: int, casing: Bytes) -> bool:
    while at < end:
        code, at = decode(text, at, end)
        if casing[code] != _IGNORABLE:
            return casing[code] == _CASED
    return False
