"""The `unicode` tokenizer, which gives ICU's words.

Most letters and separators mean the same wherever they stand. `_fold` puts those through a table, and
`_split` applies the word rules of Unicode Standard Annex 29 to the result, a window of bytes at a time. A
piece of text between white space that has any other character goes to ICU itself.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.compiler.intrinsics import WINDOW, bytes_between, copy, load_eight, lowest_bit, store_eight
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text import icu
from tailrace.words.text.strings import LINE_FEED, PADDING, SPACE, Strings, Words, frozen, lower_ascii
from tailrace.words.text.utf8 import decode, encode

_NEEDS_ICU, _SEPARATOR = -1, ord("!")
_ASCII, _TABLE_SIZE = 0x80, 0x10000
_CAPITAL_I, _DOTLESS_I, _UNDERSCORE = map(ord, "I\u0131_")
_STEP = WINDOW - 1  # A window's last byte only says what follows the one before it.
_ALL_BUT_LAST = (1 << _STEP) - 1

# These need no normalising and no dictionary. A capital sigma's lower case depends on its neighbours.
_SIMPLE = r"[[:NFC_QC=Yes:]&[:ccc=0:]-[:lb=SA:]-[:Han:]-[:Hangul:]-[:Hiragana:]-[:Katakana:]-[:C:]-[\u03a3]]"
_LETTERS = f"[[:WB=ALetter:]&[:L:]&{_SIMPLE}]"
_SEPARATORS = f"[[:WB=Other:][:WB=WSegSpace:][:WB=Newline:]-[:L:]-[:N:]&{_SIMPLE}]"


def unicode_words(documents: Strings, *, is_turkish: bool = False) -> Words:
    text = documents.content
    forms = _forms(is_turkish, is_ascii=text.max(initial=0) < _ASCII)
    # A stretch is the text up to a piece for ICU, or up to the end of a document.
    folded, pieces = np.empty((2, 2 * len(text) + PADDING), np.uint8)
    ends = np.empty(len(text) + len(documents) + 1, np.int64)
    stretches = np.zeros(len(documents) + 1, np.int64)
    size, pieces_size = _fold(documents.data, documents.offsets, forms, folded, pieces, ends, stretches)
    split, split_bounds = Strings.of([]), np.zeros(1, np.int64)
    if pieces_size:
        count = int(stretches[-1]) - len(documents)
        split, split_bounds = icu.split_lines(pieces[:pieces_size], count, b"tr" if is_turkish else b"")
    data = np.empty(size + len(split.content) + PADDING, np.uint8)
    lower_ascii(frozen(folded[:size]), data)
    data[size:-PADDING] = split.content
    starts, stops = np.empty((2, (size + stretches[-1]) // 2 + len(split) + 2), np.int64)
    bounds = np.zeros(len(documents) + 1, np.int64)
    _split(data, ends, stretches, split.offsets + size, split_bounds, starts, stops, bounds)
    return Words(data, starts[: bounds[-1]], stops[: bounds[-1]], bounds)


@cache
def _forms(is_turkish: bool, *, is_ascii: bool) -> Array:
    """What `_fold` writes for each character. ASCII's table needs no ICU."""
    forms = np.full(_ASCII if is_ascii else _TABLE_SIZE, _NEEDS_ICU, np.int32)
    if not is_ascii:
        letters = np.flatnonzero(icu.characters(_LETTERS)[:_TABLE_SIZE])
        forms[letters] = icu.lowered(letters.astype(np.uint16))
        forms[icu.characters(_SEPARATORS)[:_TABLE_SIZE]] = _SEPARATOR
        forms[list(icu.REPLACEMENTS)] = list(icu.REPLACEMENTS.values())
    forms[:_ASCII] = np.arange(_ASCII)
    if is_turkish:
        forms[_CAPITAL_I] = _DOTLESS_I
    return forms


@lean_kernel
def _fold(
    text: Bytes, offsets: Ints, forms: Array, folded: Bytes, pieces: Bytes, ends: Ints, stretches: Ints
) -> tuple[int, int]:
    """Returns the sizes of `folded`, in which all that is not ASCII is a letter, and of `pieces`."""
    size = pieces_size = count = 0
    odd = _CAPITAL_I if forms[_CAPITAL_I] != _CAPITAL_I else _ASCII
    for document in range(len(offsets) - 1):
        at, end, first = offsets[document], offsets[document + 1], size
        while at < end:
            byte = text[np.uint64(at)]
            if byte < _ASCII and byte != odd and at + WINDOW <= len(text):
                for index in range(0, WINDOW, 8):
                    store_eight(folded, size + index, load_eight(text, at + index))
                others = bytes_between(text, at, _ASCII, 0xFF) | bytes_between(text, at, odd, odd)
                plain = min(lowest_bit(others), end - at)
                at, size = at + plain, size + plain
                continue
            code, after = decode(text, at, end)
            form = forms[np.uint64(code)] if code < len(forms) else _NEEDS_ICU
            if form >= _ASCII:
                size = encode(form, folded, size)
            elif form != _NEEDS_ICU:
                folded[np.uint64(size)] = form
                size += 1
            else:
                while size > first and folded[size - 1] > SPACE:
                    size -= 1
                while at > offsets[document] and text[at - 1] > SPACE:
                    at -= 1
                after = at
                while after < end and text[np.uint64(after)] > SPACE:
                    after += 1
                pieces_size = copy(text, at, after, pieces, pieces_size) + 1
                pieces[pieces_size - 1], ends[count] = LINE_FEED, size
                count += 1
            at = after
        ends[count] = size
        count = stretches[document + 1] = count + 1
    return size, pieces_size


@lean_kernel
def _split(
    data: Bytes,
    ends: Ints,
    stretches: Ints,
    split_offsets: Ints,
    split_bounds: Ints,
    starts: Ints,
    stops: Ints,
    bounds: Ints,
) -> None:
    """Find each stretch's words, and put those that ICU has split between them."""
    at = words = 0
    for document in range(len(stretches) - 1):
        for stretch in range(stretches[document], stretches[document + 1]):
            words, at = _split_stretch(data, at, ends[stretch], starts, stops, words), ends[stretch]
            if stretch + 1 < stretches[document + 1]:
                for word in range(split_bounds[stretch - document], split_bounds[stretch - document + 1]):
                    starts[words], stops[words] = split_offsets[word], split_offsets[word + 1]
                    words += 1
        bounds[document + 1] = words


@inline_kernel
def _split_stretch(data: Bytes, at: int, end: int, starts: Ints, stops: Ints, first: int) -> int:
    """Returns the new number of words."""
    opened = closed = first
    after_letter = after_digit = after_inside = any_underscores = 0
    while at <= end:
        within = ~(-1 << end - at) if end - at < WINDOW else -1
        letters = (bytes_between(data, at, 0x61, 0x7A) | bytes_between(data, at, _ASCII, 0xFF)) & within
        digits = bytes_between(data, at, 0x30, 0x39) & within
        underscores = _places_of(data, at, _UNDERSCORE) & within
        in_both = _places_of(data, at, ord(".")) | _places_of(data, at, ord("'"))
        in_word = in_both | _places_of(data, at, ord(":"))
        in_number = in_both | _places_of(data, at, ord(",")) | _places_of(data, at, ord(";"))
        inside = letters | digits | underscores
        inside |= in_word & (letters << 1 | after_letter) & letters >> 1
        inside |= in_number & (digits << 1 | after_digit) & digits >> 1
        edges = (inside ^ (inside << 1 | after_inside)) & _ALL_BUT_LAST
        firsts, lasts = edges & inside, edges & ~inside
        while firsts | lasts:
            starts[np.uint64(opened)] = at + lowest_bit(firsts)
            stops[np.uint64(closed)] = at + lowest_bit(lasts)
            opened, closed = opened + (firsts != 0), closed + (lasts != 0)
            firsts, lasts = firsts & firsts - 1, lasts & lasts - 1
        after_letter, after_digit = letters >> _STEP - 1 & 1, digits >> _STEP - 1 & 1
        after_inside, any_underscores = inside >> _STEP - 1 & 1, any_underscores | underscores
        at += _STEP
    return _without_underscore_runs(data, starts, stops, first, closed) if any_underscores else closed


@inline_kernel
def _places_of(data: Bytes, at: int, byte: int) -> int:
    return bytes_between(data, at, byte, byte)


@lean_kernel
def _without_underscore_runs(data: Bytes, starts: Ints, stops: Ints, first: int, last: int) -> int:
    kept = first
    for word in range(first, last):
        at = starts[word]
        while at < stops[word] and data[np.uint64(at)] == _UNDERSCORE:
            at += 1
        starts[kept], stops[kept] = starts[word], stops[word]
        kept += at < stops[word]
    return kept
