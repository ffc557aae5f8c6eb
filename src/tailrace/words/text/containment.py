"""Find questions inside documents, whatever their case, punctuation and spacing, and after small edits.

Only letters and digits are compared. Seeds lead from a place in a document to a question. It counts as found
if runs of eight bytes near that place cover enough of it.
"""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.compiler.intrinsics import leading_zeros, load_eight, prefetch
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.measures import fingerprints, halves
from tailrace.words.text.seeds import (
    PLACE_BITS,
    PLACE_MASK,
    SEED_BYTES,
    STRIDE,
    hash_seed,
    index_seeds,
    letters_of,
    probe,
    slot_of,
)
from tailrace.words.text.strings import SLICE_BYTES, Strings, Words, spans
from tailrace.words.text.tokenizer import tokenize

#: A shorter question may stand in a page by chance, so it matches only a document that has nothing else.
FEWEST_WORDS, FEWEST_BYTES = 8, 40

_LEAST_COVERED = 0.75
#: The same, with each letter weighted by one over the number of questions that share it. Otherwise the
#: instructions that all the questions of a set begin with would be enough.
_LEAST_WEIGHT_COVERED = 0.5
_RUN_BYTES = 8
_FULL_SCORE = 1 << 20
_MOST_PLACES = 1 << 22
_FOUND = -(1 << 60)
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Questions:
    """`find` may be called on several threads."""

    def __init__(self, texts: Strings, tokenizer: str) -> None:
        #: The tokenizer whose words `find` takes. Those of `kit` keep curly quotes and other marks.
        self.tokenizer = "unicode" if tokenizer == "kit" else tokenizer
        parts, counts = [Strings.of([])], [np.empty(0, np.int64)]
        for rows in spans(texts.lengths, SLICE_BYTES):
            words = tokenize(texts[rows], self.tokenizer)
            letters = letters_of(words)
            parts.append(Strings(letters.content.copy(), letters.offsets))
            counts.append(np.diff(words.bounds))
        self._letters = Strings.concat(parts)
        sizes = self._letters.lengths
        self._keys, self._firsts, inverse = np.unique(
            halves(fingerprints(self._letters))[:, 0], return_index=True, return_inverse=True
        )
        #: For each question, the first that has the same letters. Only those are found.
        self.same_as = self._firsts[inverse]
        self.is_short = (np.concatenate(counts) < FEWEST_WORDS) | (sizes < FEWEST_BYTES)
        self._longest_short = int(sizes[self.is_short].max(initial=0))
        self._index = index_seeds(self._letters, np.unique(self.same_as[~self.is_short]))
        self._scratch = threading.local()

    def find(self, words: Words) -> tuple[Ints, Ints]:
        """Each document that holds a question, and that question, as sorted pairs."""
        letters = letters_of(words)
        pairs = np.concatenate([self._inside(letters), self._whole(letters)])
        pairs = np.unique(pairs) if len(pairs) > 1 else pairs
        return pairs >> 32, pairs & 0xFFFFFFFF

    def _whole(self, letters: Strings) -> Ints:
        documents = np.flatnonzero((letters.lengths > 0) & (letters.lengths <= self._longest_short))
        if not len(documents):
            return documents
        keys = halves(fingerprints(letters.take(documents)))[:, 0]
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.asarray((documents << 32 | self._firsts[places])[self._keys[places] == keys])

    def _inside(self, letters: Strings) -> Ints:
        own, size = self._scratch, int(letters.offsets[-1])
        if not hasattr(own, "hits"):
            own.hits, own.places = (
                np.zeros((len(self.same_as), 2), np.int64),
                np.zeros(_MOST_PLACES, np.int32),
            )
            own.found, own.bytes_before = np.empty((1024, 5), np.int64), 0
        texts = (letters.data, letters.offsets, self._letters.data, self._letters.offsets)
        passed = np.empty(size // STRIDE + 1, np.int64)
        while True:
            count = _search(*texts, *self._index, own.bytes_before, own.hits, own.places, passed, own.found)
            own.bytes_before += size
            if count <= len(own.found):
                break
            own.found = np.empty((count, 5), np.int64)
        found = own.found[:count]
        if count > 1:
            is_best = np.empty(count, np.bool_)
            _mark_best(found, np.zeros(size, np.int32), is_best)
            found = found[is_best]
        return np.asarray(found[:, 0] << 32 | found[:, 1])


@lean_kernel
def _search(
    text: Bytes,
    offsets: Ints,
    questions: Bytes,
    bounds: Ints,
    seeds: Array,
    buckets: Ints,
    bloom: Ints,
    owners: Array,
    sharers: Array,
    needs: Ints,
    bytes_before: int,
    hits: Ints,
    places: Array,
    passed: Ints,
    found: Ints,
) -> int:
    """Returns the number of matches, which may be more than `found` has rows.

    `found` gets each one's document, question, start, end and score.
    `hits` has, for each question, the position until which its count of hits holds, and that count.
    """
    count = 0
    for document in range(len(offsets) - 1):
        start, end = offsets[document], offsets[document + 1]
        candidates = probe(text, start, end, bloom, passed)
        for index in range(candidates):
            prefetch(seeds, buckets[slot_of(hash_seed(text, passed[index]), len(bloom))])
        for index in range(candidates):
            at = passed[index]
            hashed = hash_seed(text, at)
            slot = slot_of(hashed, len(bloom))
            for seed in range(buckets[slot], buckets[slot + np.uint64(1)]):
                if seeds[seed] >> PLACE_BITS != hashed >> PLACE_BITS:
                    continue
                place = np.int64(seeds[seed] & PLACE_MASK)
                if load_eight(questions, place) != load_eight(text, at):
                    continue
                question = owners[place]
                first, last = bounds[question], bounds[question + 1]
                if bytes_before + at >= hits[question, 0]:
                    hits[question, 0], hits[question, 1] = bytes_before + min(end, at + last - first), 0
                hits[question, 1] += 1
                rounds, rest = hits[question, 1] // needs[question], hits[question, 1] % needs[question]
                if rounds < 1 or rest or rounds & rounds - 1:  # After each failure, wait twice as long.
                    continue
                shift, slack = at - place, SEED_BYTES + (last - first) // 4
                low, high = max(start, first + shift - slack), min(end, last + shift + slack)
                score = _score(text, low, high, shift, questions, first, last, sharers, places)
                if score:
                    hits[question, 0], hits[question, 1] = bytes_before + end, _FOUND
                    if count < len(found):
                        found[count, 0], found[count, 1], found[count, 4] = document, question, score
                        found[count, 2], found[count, 3] = max(start, first + shift), min(end, last + shift)
                    count += 1
    return count


@lean_kernel
def _score(
    text: Bytes,
    low: int,
    high: int,
    shift: Any,
    questions: Bytes,
    first: int,
    last: int,
    sharers: Array,
    places: Array,
) -> int:
    """How much of `questions[first:last]` is in `text[low:high]`, or 0 if it is too little.

    `places` is a hash table that is never cleared, since each of its entries is checked against the text.
    """
    unused_bits = np.uint64(leading_zeros(min(4 * (high - low), len(places) - 1)))
    for at in range(low, high - _RUN_BYTES + 1):
        places[np.uint64(load_eight(text, at)) * _FACTOR >> unused_bits] = at
    covered = covered_until = 0
    weight = covered_weight = 0.0
    for place in range(first, last):
        if place + _RUN_BYTES <= last:
            run = load_eight(questions, place)
            at = place + shift
            if not _is_at(text, low, high, at, run):
                at = places[np.uint64(run) * _FACTOR >> unused_bits]
            if _is_at(text, low, high, at, run):
                shift, covered_until = at - place, place + _RUN_BYTES
        weight += 1 / sharers[place]
        if place < covered_until:
            covered, covered_weight = covered + 1, covered_weight + 1 / sharers[place]
    covered = min(covered, high - low)  # A question that repeats itself is not in a shorter text.
    is_enough = covered >= max(FEWEST_BYTES, _LEAST_COVERED * (last - first))
    if not is_enough or covered_weight < _LEAST_WEIGHT_COVERED * weight:
        return 0
    return _FULL_SCORE * covered // (last - first)


@inline_kernel
def _is_at(text: Bytes, low: int, high: int, at: int, run: int) -> bool:
    return low <= at <= high - _RUN_BYTES and load_eight(text, at) == run


@lean_kernel
def _mark_best(found: Ints, best: Array, is_best: Array) -> None:
    """Questions made from one template resemble each other. A stretch of text counts for the closest."""
    for row in range(len(found)):
        for at in range(found[row, 2], found[row, 3]):
            best[at] = max(best[at], found[row, 4])
    for row in range(len(found)):
        outdone = 0
        for at in range(found[row, 2], found[row, 3]):
            outdone += best[at] > found[row, 4]
        is_best[row] = outdone < _LEAST_COVERED * (found[row, 3] - found[row, 2])
