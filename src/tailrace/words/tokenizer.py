"""Documents to words. The tables are read off `str.lower`, so they follow this Python's Unicode version."""

from __future__ import annotations

import string
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.words.machine import Bytes, Ints, lean_kernel
from tailrace.words.strings import SPACE, Strings
from tailrace.words.utf8 import CODE_POINTS, as_codes, as_text, decode, encode, is_continuation

# In the table of lower-case forms, beside code points.
_DELETE, _SPLIT = -1, -2
# What a character means to a sigma that looks for a neighbour.
_UNCASED, _CASED, _IGNORABLE = 0, 1, 2

_SIGMA, _FINAL_SIGMA, _DOTTED_I, _DOT_ABOVE, _SMALL_I = map(ord, "Σς\u0130\u0307i")
_SEPARATORS = [code for code in range(0x3001) if chr(code).isspace()]


class Words(NamedTuple):
    """Document `i` has the words from `bounds[i]` to `bounds[i + 1]`."""

    strings: Strings
    bounds: Ints


def tokenize(documents: Strings, tokenizer: str) -> Words:
    if tokenizer == "kit":
        return _lower_and_split(documents, _kit_forms())
    from tailrace.words.boundaries import split_at_boundaries

    whole = _lower_and_split(documents, _lower_forms())
    return Words(*split_at_boundaries(Strings(whole.strings.data, whole.strings.offsets[whole.bounds])))


def unicode_version(tokenizer: str) -> str:
    """Names the tables that the tokenizer uses here. Other tables may give other words."""
    if tokenizer == "kit":
        return unicodedata.unidata_version
    import regex

    return f"{unicodedata.unidata_version} with regex {regex.__version__}"


def _codes_with_case() -> Ints:
    # The other planes hold ideographs and private characters: none is cased, or ignorable beside a sigma.
    return np.r_[0:0x20000, 0xE0000:0xE1000]


@cache
def _lower_forms() -> NDArray[np.int32]:
    forms = np.arange(CODE_POINTS, dtype=np.int32)
    codes = _codes_with_case()
    codes = codes[(codes != _DOTTED_I) & (codes != _SIGMA)]  # The kernel handles these two.
    forms[codes] = as_codes(as_text(codes).lower())
    return forms


@cache
def _kit_forms() -> NDArray[np.int32]:
    forms = _lower_forms().copy()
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


def _lower_and_split(documents: Strings, forms: NDArray[np.int32]) -> Words:
    size = len(documents.content)
    data = np.empty(size * 3 // 2 + 1, np.uint8)  # At worst, lower-casing turns two bytes into three.
    offsets = np.empty((size + len(documents)) // 2 + 2, np.int64)
    bounds = np.empty(len(documents) + 1, np.int64)
    _split(documents.data, documents.offsets, forms, _casing(), data, offsets, bounds)
    return Words(Strings(data, offsets[: bounds[-1] + 1]), bounds)


@lean_kernel
def _split(
    text: Bytes,
    documents: Ints,
    forms: NDArray[np.int32],
    casing: Bytes,
    data: Bytes,
    offsets: Ints,
    bounds: Ints,
) -> None:
    size = words = word_start = 0
    offsets[0] = bounds[0] = 0
    for document in range(len(documents) - 1):
        start, end = documents[document], documents[document + 1]
        at = start
        while at < end:
            # Unsigned indices spare numba's check for negative ones.
            byte = text[np.uint64(at)]
            if byte < 0x80:
                form = int(forms[byte])
                at += 1
            else:
                code, after = decode(text, at, end)
                form = int(forms[code])
                if code == _SIGMA:
                    final = _cased_before(text, start, at, casing) and not _cased_from(
                        text, after, end, casing
                    )
                    form = _FINAL_SIGMA if final else _FINAL_SIGMA + 1
                elif code == _DOTTED_I:
                    data[size], form = _SMALL_I, _DOT_ABOVE
                    size += 1
                at = after
                if form >= 0x80:
                    size = encode(form, data, size)
                    continue
            # No branches here: where a word ends cannot be predicted.
            data[np.uint64(size)] = form
            offsets[np.uint64(words + 1)] = size
            splits = form == _SPLIT
            words += splits & (size > word_start)
            word_start = size if splits else word_start
            size += form >= 0
        if size > word_start:
            words += 1
            offsets[words] = word_start = size
        bounds[document + 1] = words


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
