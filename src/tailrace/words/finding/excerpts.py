"""Excerpts of many documents at once, since a common word is in nearly every one."""

from __future__ import annotations

import numpy as np

from tailrace.sdk.arrays import Ints
from tailrace.words.text.search import first_pieces
from tailrace.words.text.strings import Strings
from tailrace.words.text.tokenizer import tokenize

_CHARACTERS, _CHARACTERS_BEFORE = 140, 50


def excerpts(texts: Strings, rows: Ints, places: Ints) -> list[str]:
    """Each on one line, from a little before a place in the texts' bytes."""
    if not len(rows):
        return []
    continuations = np.flatnonzero(texts.content.view(np.int8) < -0x40) + texts.offsets[0]
    characters_before = continuations - np.arange(len(continuations))

    def moved(places: Ints, characters: int) -> Ints:
        numbers = places - np.searchsorted(continuations, places) + characters
        return np.asarray(numbers + np.searchsorted(characters_before, numbers, "right"))

    firsts, lasts = texts.offsets[rows], texts.offsets[rows + 1]
    starts = np.maximum(firsts, moved(places, -_CHARACTERS_BEFORE))
    stops = np.minimum(lasts, moved(starts, _CHARACTERS))
    shown = Strings.gather(texts.data, starts, stops)
    *ends, bounds = first_pieces(shown, np.arange(len(rows)), np.full(len(rows), _CHARACTERS // 2))
    joined = Strings.gather(shown.data, *ends).joined(np.arange(bounds[-1]), np.diff(bounds))
    data, offsets = joined.content.tobytes().replace(b"\n", b" "), joined.offsets.tolist()
    columns = (offsets, offsets[1:], (starts > firsts).tolist(), (stops < lasts).tolist())
    return [
        f"{'…' * has_before}{data[start:stop].decode()}{'…' * has_after}"
        for start, stop, has_before, has_after in zip(*columns, strict=False)
    ]


def places_of_words(texts: Strings, rows: Ints, numbers: Ints, tokenizer: str) -> Ints:
    """Where in the texts' bytes each one's word of that number is, or nearly.

    Tokenizing keeps no positions, so the pieces between white space are tokenized one by one.
    """
    places, left, counts = texts.offsets[rows], np.arange(len(rows)), numbers + 2  # Most pieces are one word.
    while len(left):
        starts, stops, bounds = first_pieces(texts, rows[left], counts)
        words = tokenize(Strings.gather(texts.data, starts, stops), tokenizer)
        wanted = words.bounds[bounds[:-1]] + numbers[left]
        is_found = wanted < words.bounds[bounds[1:]]
        found, done = wanted[is_found], left[is_found]
        pieces = np.searchsorted(words.bounds, found, "right") - 1
        places[done] = starts[pieces]
        is_like_start = texts.data[starts[pieces]] | 0x20 == words.data[words.starts[found]] | 0x20
        for n in np.flatnonzero((words.bounds[pieces] < found) | ~is_like_start).tolist():
            piece = texts.data[starts[pieces[n]] : stops[pieces[n]]].tobytes().decode()
            word = words.data[words.starts[found[n]] : words.stops[found[n]]].tobytes().decode()
            places[done[n]] += len(piece[: max(0, piece.lower().find(word))].encode())
        has_more = ~is_found & (np.diff(bounds) == counts)
        left, counts = left[has_more], 2 * counts[has_more]
    return places
