"""Words by the default boundary rules of Unicode Standard Annex 29. The rules' numbers are the annex's.

A word is a segment that holds a letter or a digit, so the rules that only keep line ends, spaces and flags
together are left out.
"""

from __future__ import annotations

from functools import cache

import numpy as np
import regex

from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import Strings, Words
from tailrace.words.text.utf8 import CODE_POINTS, as_text, decode

_PROPERTIES = {
    (_LETTER := 1 << 0): r"\p{WB=ALetter}\p{WB=Hebrew_Letter}",
    (_HEBREW := 1 << 1): r"\p{WB=Hebrew_Letter}",
    (_NUMERIC := 1 << 2): r"\p{WB=Numeric}",
    (_KATAKANA := 1 << 3): r"\p{WB=Katakana}",
    (_CONNECTOR := 1 << 4): r"\p{WB=ExtendNumLet}",
    (_MID_LETTER := 1 << 5): r"\p{WB=MidLetter}\p{WB=MidNumLet}'",
    (_MID_NUMBER := 1 << 6): r"\p{WB=MidNum}\p{WB=MidNumLet}'",
    (_SINGLE_QUOTE := 1 << 7): "'",
    (_DOUBLE_QUOTE := 1 << 8): '"',
    (_ATTACHED := 1 << 9): r"\p{WB=Extend}\p{WB=Format}\p{WB=ZWJ}",
    (_JOINER := 1 << 10): r"\p{WB=ZWJ}",
    (_PICTOGRAPH := 1 << 11): r"\p{Extended_Pictographic}",
    (_ALPHANUMERIC := 1 << 12): r"\p{L}\p{N}",
}


@cache
def _classes() -> Ints:
    everything = as_text(np.arange(CODE_POINTS))
    classes = np.zeros(CODE_POINTS, np.int64)
    for flag, members in _PROPERTIES.items():
        for match in regex.finditer(f"[{members}]+", everything):
            classes[match.start() : match.end()] |= flag
    return classes


def split_at_boundaries(documents: Strings) -> Words:
    """The documents' data must be padded as that of words is."""
    starts, stops = np.empty((2, len(documents.content)), np.int64)
    bounds = np.zeros(len(documents) + 1, np.int64)
    _find_words(documents.data, documents.offsets, _classes(), starts, stops, bounds)
    return Words(documents.data, starts[: bounds[-1]], stops[: bounds[-1]], bounds)


@lean_kernel
def _find_words(text: Bytes, documents: Ints, classes: Ints, starts: Ints, stops: Ints, bounds: Ints) -> None:
    words = 0
    for document in range(len(documents) - 1):
        at, end = documents[document], documents[document + 1]
        while at < end:
            stop, seen = _segment(text, at, end, classes)
            if seen & _ALPHANUMERIC:
                starts[words], stops[words] = at, stop
                words += 1
            at = stop
        bounds[document + 1] = words


@inline_kernel
def _segment(text: Bytes, at: int, end: int, classes: Ints) -> tuple[int, int]:
    """Where the segment that starts at `at` ends, and the classes of its characters."""
    last, at, joiner = _character(text, at, end, classes)
    seen = 0 if last & _ATTACHED else last
    while at < end:
        this, after, next_joiner = _character(text, at, end, classes)
        if not (_joins(last, this) or (joiner and this & _PICTOGRAPH and seen & _ALPHANUMERIC)):  # WB3c
            following, beyond, last_joiner = 0, after, False
            if after < end and this & (_MID_LETTER | _MID_NUMBER | _DOUBLE_QUOTE):
                following, beyond, last_joiner = _character(text, after, end, classes)
            if _bridges(last, this, following):
                this, after, next_joiner = following, beyond, last_joiner
            elif not (last & _HEBREW and this & _SINGLE_QUOTE):  # WB7a
                break
        last, at, joiner = this, after, next_joiner
        seen |= this
    return at, seen


@inline_kernel
def _character(text: Bytes, at: int, end: int, classes: Ints) -> tuple[int, int, bool]:
    """A character's class, where it ends with its marks (WB4), and whether the last of them is a joiner."""
    code, at = decode(text, at, end)
    kind, joiner = classes[code], False
    while at < end and text[at] >= 0x80:
        code, after = decode(text, at, end)
        if not classes[code] & _ATTACHED:
            break
        at, joiner = after, classes[code] & _JOINER != 0
    return kind, at, joiner


@inline_kernel
def _joins(left: int, right: int) -> bool:
    """WB5, WB8 to WB10 and WB13 to WB13b."""
    plain, kana = _LETTER | _NUMERIC | _CONNECTOR, _KATAKANA | _CONNECTOR
    return bool((left & plain and right & plain) or (left & kana and right & kana))


@inline_kernel
def _bridges(left: int, middle: int, right: int) -> bool:
    """WB6, WB7, WB7b, WB7c, WB11 and WB12."""
    both = left & right
    return bool(
        (both & _LETTER and middle & _MID_LETTER)
        or (both & _NUMERIC and middle & _MID_NUMBER)
        or (both & _HEBREW and middle & _DOUBLE_QUOTE)
    )
