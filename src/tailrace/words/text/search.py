"""Search tokenized documents for a phrase."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from tailrace.sdk.arrays import Array, Bytes, Ints, offsets_of
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import Strings, Words, frozen
from tailrace.words.text.utf8 import decode

_IS_SPACE = frozen(np.array([chr(code).isspace() for code in range(0x3001)]))


def first_matches(words: Words, phrase: Strings) -> Ints:
    """For each document, the number of the word at which the phrase first starts, or -1."""
    firsts = np.full(len(words.bounds) - 1, -1)
    _find_first(*words.frozen(), phrase.data, phrase.offsets, firsts)
    return firsts


def first_letter_matches(words: Words, phrase: Strings) -> Ints:
    """As `first_matches`, wherever the words of either begin and end."""
    strings, firsts = words.strings(), np.full(len(words.bounds) - 1, -1)
    text, wanted, ends = strings.content.tobytes(), phrase.content.tobytes(), strings.offsets[words.bounds]
    for document, (start, end) in enumerate(pairwise(ends.tolist())):
        if (at := text.find(wanted, start, end)) >= 0:
            firsts[document] = np.searchsorted(strings.offsets, at, "right") - 1 - words.bounds[document]
    return firsts


def first_pieces(texts: Strings, rows: Ints, counts: Ints) -> tuple[Ints, Ints, Ints]:
    """Up to `counts` pieces between white space of some texts: starts, stops, and each text's bounds."""
    bounds = offsets_of(counts)
    starts, stops = np.empty((2, bounds[-1]), np.int64)
    _find_pieces(texts.data, texts.offsets, frozen(rows), frozen(counts), _IS_SPACE, starts, stops, bounds)
    return starts[: bounds[-1]], stops[: bounds[-1]], bounds


@lean_kernel
def _find_pieces(
    data: Bytes,
    offsets: Ints,
    rows: Ints,
    counts: Ints,
    is_space: Array,
    starts: Ints,
    stops: Ints,
    bounds: Ints,
) -> None:
    made = 0
    for index in range(len(rows)):
        start, end, most = offsets[rows[index]], offsets[rows[index] + 1], made + counts[index]
        at = start
        while at <= end and made < most:
            code, after = decode(data, at, end) if at < end else (0x20, at + 1)
            if code < len(is_space) and is_space[code]:
                starts[made], stops[made] = start, at
                made, start = made + (start < at), after
            at = after
        bounds[index + 1] = made


@lean_kernel
def _find_first(
    data: Bytes, starts: Ints, stops: Ints, bounds: Ints, phrase: Bytes, offsets: Ints, firsts: Ints
) -> None:
    size = len(offsets) - 1
    for document in range(len(bounds) - 1):
        for first in range(bounds[document], bounds[document + 1] - size + 1):
            same = 0
            while same < size and _is_equal(
                data, starts[first + same], stops[first + same], phrase, offsets[same], offsets[same + 1]
            ):
                same += 1
            if same == size:
                firsts[document] = first - bounds[document]
                break


@inline_kernel
def _is_equal(data: Bytes, start: int, stop: int, other: Bytes, other_start: int, other_stop: int) -> bool:
    if stop - start != other_stop - other_start:
        return False
    while start < stop and data[start] == other[other_start]:
        start, other_start = start + 1, other_start + 1
    return start == stop
