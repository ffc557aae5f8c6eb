"""MinHash signatures of word 5-grams, and the kernels that compare them.

Two signatures agree at each place with the probability of their documents' Jaccard similarity. Stored
signatures are compared with new ones, so a change to these hashes needs a new version of the tokenizers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace.sdk.arrays import Array, Bytes, Ints, scramble
from tailrace.sdk.compiler.intrinsics import load, prefetch
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.measures import avalanche
from tailrace.words.text.strings import Words

#: One byte of each minimum is kept. At a similarity of 0.8, the standard error is 0.025.
SIGNATURE_BYTES = 256

_HALF = SIGNATURE_BYTES // 2
_SHINGLE_WORDS = 5
_FACTORS = scramble(np.arange(SIGNATURE_BYTES)).astype(np.uint32) | 1
_ODD, _OTHER_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD1342543DE82EF95)
_ODD_TO_THE_FIFTH = np.uint64(pow(int(_ODD), _SHINGLE_WORDS, 1 << 64))
_THIRTY_TWO = np.uint64(32)
#: A document is compared with the first of its bucket and with this many before it, so that a large
#: cluster costs no more for each member than a small one.
_NEIGHBOURS = 4
_CLOSE_ENOUGH = 243  # 95 %: no better match is looked for.


def signatures(words: Words) -> Bytes:
    """A row for each document. One of under five words is a single shingle."""
    made = np.empty((len(words.bounds) - 1, SIGNATURE_BYTES), np.uint8)
    hashes, shingles = np.empty((2, len(words.starts)), np.uint64)
    _sign(*words.frozen(), _FACTORS, hashes, shingles, np.empty(SIGNATURE_BYTES, np.uint32), made)
    return made


@lean_kernel
def _sign(
    data: Bytes,
    starts: Ints,
    stops: Ints,
    bounds: Ints,
    factors: Array,
    hashes: Array,
    shingles: Array,
    minima: Array,
    made: Bytes,
) -> None:
    for document in range(len(bounds) - 1):
        count, rolling = bounds[document + 1] - bounds[document], np.uint64(0)
        for index in range(count):
            word = np.uint64(bounds[document] + index)
            hashes[np.uint64(index)] = _hash_word(data, starts[word], stops[word])
            rolling = rolling * _ODD + hashes[np.uint64(index)]
            if index >= _SHINGLE_WORDS:
                rolling -= hashes[np.uint64(index - _SHINGLE_WORDS)] * _ODD_TO_THE_FIFTH
            shingles[np.uint64(index)] = avalanche(rolling)
        for place in range(SIGNATURE_BYTES):
            minima[place] = 0xFFFFFFFF
        last = count - 1
        for index in range(max(0, min(last, _SHINGLE_WORDS - 1)), count, 4):
            a, b = shingles[index], shingles[min(index + 1, last)]
            c, d = shingles[min(index + 2, last)], shingles[min(index + 3, last)]
            # Each half of a shingle's hash fills half of the places: 32 bits alone would collide too often.
            _lower_minima(minima, factors, 0, a, b, c, d)
            shift = _THIRTY_TWO
            _lower_minima(minima, factors, _HALF, a >> shift, b >> shift, c >> shift, d >> shift)
        for place in range(SIGNATURE_BYTES):
            made[document, place] = np.uint32(minima[place] * np.uint32(0x9E3779B1)) >> 24


@inline_kernel
def _hash_word(data: Bytes, start: int, stop: int) -> Any:
    value = np.uint64(load(data, start, min(stop - start, 8))) * _ODD
    value = (value ^ value >> _THIRTY_TWO) + np.uint64(
        load(data, start + 8, min(max(stop - start - 8, 0), 8))
    )
    for at in range(start + 16, stop, 8):
        value = avalanche(value) + np.uint64(load(data, at, min(stop - at, 8)))
    value *= _OTHER_ODD
    return value ^ value >> _THIRTY_TWO


@inline_kernel
def _lower_minima(minima: Array, factors: Array, first: int, a: Any, b: Any, c: Any, d: Any) -> None:
    """Four shingles at once, so that the minima are loaded and stored a quarter as often."""
    for place in range(_HALF):
        at = np.uint64(first + place)
        factor = factors[at]
        least = min(
            np.uint32(factor * a), np.uint32(factor * b), np.uint32(factor * c), np.uint32(factor * d)
        )
        minima[at] = min(minima[at], least)


@lean_kernel
def band_keys(signed: Bytes, documents: Ints, start: int, width: int, bits: int, keys: Array) -> None:
    """For each document, a hash of one band of its signature, above `bits` bits that hold its number."""
    shift = np.uint64(bits)
    for index in range(len(documents)):
        prefetch(signed, documents[min(index + 16, len(documents) - 1)] * SIGNATURE_BYTES + start)
        band = np.uint64(load(signed, documents[index] * SIGNATURE_BYTES + start, width))
        keys[index] = avalanche(band) >> shift << shift | np.uint64(documents[index])


@lean_kernel
def match_in_buckets(
    signed: Bytes, keys: Array, start: int, stop: int, bucket: int, bits: int, matches: Ints, scores: Array
) -> int:
    """Give the documents of sorted `keys[start:stop]` any earlier match that beats their scores.

    `bucket` is where the bucket before `start` begins. Returns the same for `stop`.
    """
    shift, mask = np.uint64(bits), np.uint64((1 << bits) - 1)
    for index in range(start, stop):
        if keys[index] >> shift != keys[bucket] >> shift:
            bucket = index
        document = np.int64(keys[index] & mask)
        for back in range(min(index - bucket, _NEIGHBOURS + 1)):
            if scores[document] >= _CLOSE_ENOUGH and matches[document] != document:
                break
            other = np.int64(keys[index - back if back else bucket] & mask)
            if other != matches[document]:
                score = _agreement(signed, document, other)
                if score > scores[document]:
                    matches[document], scores[document] = other, score
    return bucket


@lean_kernel
def agreements(signed: Bytes, documents: Ints, others: Ints, scores: Ints) -> None:
    for index in range(len(documents)):
        scores[index] = _agreement(signed, documents[index], others[index])


@inline_kernel
def _agreement(signed: Bytes, first: Any, second: Any) -> int:
    """At how many places two documents' signatures agree."""
    total = 0
    for half in range(0, SIGNATURE_BYTES, _HALF):
        one, other, same = first * SIGNATURE_BYTES + half, second * SIGNATURE_BYTES + half, np.uint8(0)
        for place in range(_HALF):  # Counting in a byte lets the compiler compare 32 places at once.
            same = np.uint8(same + (signed[np.uint64(one + place)] == signed[np.uint64(other + place)]))
        total += int(same)
    return total
