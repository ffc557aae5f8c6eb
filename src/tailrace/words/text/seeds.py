"""An index of questions by their seeds: the runs of 16 letters through which a document leads to them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.compiler.intrinsics import WINDOW, bytes_between, copy, load_eight, lowest_bit, store_eight
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import PADDING, Strings, Words

SEED_BYTES = 16
#: A document is probed at every fourth byte.
STRIDE = 4
PLACE_BITS = np.uint64(32)
PLACE_MASK = np.uint64(0xFFFFFFFF)

_FACTORS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD1342543DE82EF95), np.uint64(0xFF51AFD7ED558CCD)
_FEW_QUESTIONS = 8
_HITS_NEEDED = 5  # A question is compared with the text once one in so many of its seeds has been met.


class SeedIndex(NamedTuple):
    seeds: Array  #: Sorted. Each is the top of its hash, above its place among the questions' letters.
    buckets: Ints  #: Where the seeds with each value of the hash's top bits start.
    bloom: Array  #: A filter that spares most probes the search of a bucket.
    owners: Array  #: The question of each place.
    sharers: Array  #: For each place, the most questions that share a seed which covers it.
    needs: Ints  #: The hits after which each question is compared.


def letters_of(words: Words) -> Strings:
    """Each document's words joined, with no spaces or punctuation left."""
    data = np.empty(len(words.data) + PADDING, np.uint8)
    offsets = np.zeros(len(words.bounds), np.int64)
    _join_letters(*words.frozen(), data, offsets)
    return Strings(data, offsets)


@lean_kernel
def _join_letters(words: Bytes, starts: Ints, stops: Ints, bounds: Ints, data: Bytes, offsets: Ints) -> None:
    for document in range(len(bounds) - 1):
        size = end = offsets[document]
        for word in range(bounds[document], bounds[document + 1]):
            end = copy(words, starts[np.uint64(word)], stops[np.uint64(word)], data, end)
        at = size
        while at < end:
            is_kept = bytes_between(data, at, ord("a"), 0xFF) | bytes_between(data, at, ord("0"), ord("9"))
            run = min(lowest_bit(~is_kept), end - at)
            if run == WINDOW:
                for index in range(0, WINDOW, 8):
                    store_eight(data, size + index, load_eight(data, at + index))
            else:
                for index in range(run):
                    data[np.uint64(size + index)] = data[np.uint64(at + index)]
            at, size = at + run + (run < WINDOW), size + run
        offsets[document + 1] = size


@inline_kernel
def hash_seed(text: Bytes, at: int) -> Any:
    value = np.uint64(load_eight(text, at)) * _FACTORS[0] + np.uint64(load_eight(text, at + 8)) * _FACTORS[1]
    return (value ^ value >> PLACE_BITS) * _FACTORS[2] >> PLACE_BITS << PLACE_BITS


@inline_kernel
def slot_of(hashed: Any, slots: int) -> Any:
    return (hashed >> PLACE_BITS) * np.uint64(slots) >> PLACE_BITS


@lean_kernel
def probe(text: Bytes, start: int, end: int, bloom: Ints, passed: Ints) -> int:
    """Note the places that pass the filter. With no branch or store among them, cache misses overlap."""
    count = 0
    for first in range(start, end - SEED_BYTES + 1, 64 * STRIDE):
        passes = 0
        for number in range(min(64, (end - SEED_BYTES - first) // STRIDE + 1)):
            hashed = hash_seed(text, first + number * STRIDE)
            passes |= (~bloom[slot_of(hashed, len(bloom))] & _bloom_bits(hashed) == 0) << number
        while passes:
            passed[count] = first + lowest_bit(passes) * STRIDE
            passes, count = passes & passes - 1, count + 1
    return count


@inline_kernel
def _bloom_bits(hashed: Any) -> int:
    low = np.int64(hashed >> PLACE_BITS)
    return 1 << (low & 63) | 1 << (low >> 5 & 63) | 1 << (low >> 10 & 63)  # type: ignore[return-value]


def index_seeds(letters: Strings, questions: Ints) -> SeedIndex:
    """Index these of the questions."""
    size = int(letters.offsets[-1])
    owners = np.repeat(np.arange(len(letters), dtype=np.int32), letters.lengths)
    seeds, frequencies = np.empty(size, np.uint64), np.zeros(size, np.int32)
    seeds = seeds[: _list_seeds(letters.data, letters.offsets, questions, seeds, frequencies)]
    seeds.sort()
    sharers, needs = np.ones(size, np.int32), np.ones(len(letters), np.int64)
    _count_sharers(seeds, owners, frequencies, sharers)
    _drop_common(letters.offsets, questions, frequencies, needs, np.empty((2, STRIDE), np.int64))
    buckets, bloom = np.zeros(len(seeds) // 4 + 2, np.int64), np.zeros(len(seeds) // 4 + 1, np.int64)
    kept = _fill_tables(seeds, frequencies, buckets, bloom)
    return SeedIndex(seeds[:kept], np.cumsum(buckets), bloom, owners, sharers, needs)


@lean_kernel
def _list_seeds(text: Bytes, offsets: Ints, questions: Ints, seeds: Array, frequencies: Array) -> int:
    count = 0
    for question in questions:
        start, end = offsets[question], offsets[question + 1]
        # A long question needs fewer. The step is odd, so that some seeds meet the probes at any offset.
        for at in range(start, end - SEED_BYTES + 1, min(15, (end - start) // 64 | 1)):
            seeds[count], frequencies[at] = hash_seed(text, at) | np.uint64(at), 1
            count += 1
    return count


@lean_kernel
def _count_sharers(seeds: Array, owners: Array, frequencies: Array, sharers: Array) -> None:
    """A seed's frequency becomes the number of questions that have it, or 0 if its own had it before."""
    start = 0
    while start < len(seeds):
        end = start + 1
        questions = 1
        while end < len(seeds) and seeds[end] >> PLACE_BITS == seeds[start] >> PLACE_BITS:
            if owners[seeds[end] & PLACE_MASK] == owners[seeds[end - 1] & PLACE_MASK]:
                frequencies[seeds[end] & PLACE_MASK] = 0
            else:
                questions += 1
            end += 1
        if questions > 1:
            for seed in range(start, end):
                place = np.int64(seeds[seed] & PLACE_MASK)
                frequencies[place] *= questions
                for at in range(place, place + SEED_BYTES):
                    sharers[np.uint64(at)] = max(sharers[np.uint64(at)], questions)
        start = end


@lean_kernel
def _drop_common(offsets: Ints, questions: Ints, frequencies: Array, needs: Ints, scratch: Ints) -> None:
    """Zero the frequencies of a template's seeds. A question keeps its rarest at each probe offset."""
    rarest, kept = scratch[0], scratch[1]
    for question in questions:
        for offset in range(STRIDE):
            rarest[offset] = kept[offset] = 0
        for at in range(offsets[question], offsets[question + 1]):
            if frequencies[at] and not 0 < rarest[at % STRIDE] <= frequencies[at]:
                rarest[at % STRIDE] = frequencies[at]
        limit = _FEW_QUESTIONS * max(rarest[0], rarest[1], rarest[2], rarest[3])
        for at in range(offsets[question], offsets[question + 1]):
            if frequencies[at] > limit:
                frequencies[at] = 0
            kept[at % STRIDE] += frequencies[at] > 0
        needs[question] = max(1, min(kept[0], kept[1], kept[2], kept[3]) // _HITS_NEEDED)


@lean_kernel
def _fill_tables(seeds: Array, frequencies: Array, buckets: Ints, bloom: Ints) -> int:
    kept = 0
    for seed in seeds:
        if frequencies[seed & PLACE_MASK]:
            seeds[kept] = seed
            kept += 1
            slot = slot_of(seed, len(bloom))
            bloom[slot] |= _bloom_bits(seed)
            buckets[slot + np.uint64(1)] += 1
    return kept
