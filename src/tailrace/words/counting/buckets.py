"""The kernels of `phrase_tally.py`. A phrase's first byte, a space or its bucket, is no part of its hash."""

from __future__ import annotations

import numpy as np

from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.compiler.intrinsics import load, load_eight, prefetch, store_eight
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.text.strings import PADDING, Strings, Words, frozen

BUCKETS = 256

# Cached counts are in buckets, so these must not change.
_MULTIPLIERS = (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D)
_STEP, _LOOKAHEAD = 32, 16
_LOW_HALF = 0xFFFFFFFF


def deal_phrases(
    spaced: Words, size: int, text_start: int, first_document: int, first_place: int, places: Array
) -> Ints:
    """Note each phrase's start, stop and document in `places`, by bucket. Returns the buckets' bounds there.

    Each word of `spaced` starts with a space and follows the one before, so a phrase is one stretch of it.
    """
    bounds, buckets = np.zeros(BUCKETS + 1, np.int64), np.empty(len(spaced.starts), np.uint8)
    data, starts, stops, documents = spaced.frozen()
    _find_buckets(data, starts, stops, documents, size, buckets, bounds)
    bounds = np.cumsum(bounds) + first_place
    _deal(starts, stops, documents, size, buckets, text_start, first_document, bounds.copy(), places)
    return bounds


def tally_buckets(text: Bytes, places: Array, bounds: Ints, buckets: slice) -> tuple[Strings, Ints]:
    """The phrases of some buckets, with their counts and documents. `bounds` has rows from `deal_phrases`."""
    count = int((bounds[:, buckets.stop] - bounds[:, buckets.start]).sum())
    starts, stops, documents = np.empty((3, count), np.int64)
    size = _collect(places, bounds, buckets.start, buckets.stop, starts, stops, documents)
    return _tally(text, starts, stops, documents.reshape(-1, 1), size)


def add_up(keys: Strings, values: Ints) -> tuple[Strings, Ints]:
    """Add up the counts and the documents of each phrase. They stay in the order of their first rows."""
    return _tally(keys.data, keys.offsets[:-1], keys.offsets[1:], values, len(keys.content))


def _tally(data: Bytes, starts: Ints, stops: Ints, values: Ints, size: int) -> tuple[Strings, Ints]:
    count = len(starts)
    slots, keys = np.zeros(1 << (3 * count // 2).bit_length(), np.int64), np.empty(size + PADDING, np.uint8)
    offsets, latest, sums = *np.empty((2, count + 1), np.int64), np.empty((count, 2), np.int64)
    arrays = frozen(data), frozen(starts), frozen(stops), frozen(values)
    made = _add_rows(*arrays, slots, keys, offsets, latest, sums)
    return Strings(keys, offsets[: made + 1]), sums[:made]


@inline_kernel
def _mix(first: int, second: int) -> int:
    mixed = first * _MULTIPLIERS[0] ^ second
    return (mixed ^ mixed >> 32) * _MULTIPLIERS[1]


@inline_kernel
def _hash(data: Bytes, start: int, stop: int) -> int:
    """Loads overlap at the end, so that nearly every phrase takes the same branches."""
    value = stop - start
    if value < 8:
        value = _mix(value, load(data, start, value))
    else:
        for at in range(start, stop, _STEP):
            for index in range(0, _STEP, 8):
                value = _mix(value, load_eight(data, min(at + index, stop - 8)))
    return _mix(value, 0)


@inline_kernel
def _differs(data: Bytes, start: int, size: int, other: Bytes, other_start: int) -> bool:
    if size < 8:
        return load(data, start, size) != load(other, other_start, size)
    differences = 0
    for done in range(0, size, _STEP):
        for index in range(0, _STEP, 8):
            at = min(done + index, size - 8)
            differences |= load_eight(data, start + at) ^ load_eight(other, other_start + at)
    return differences != 0


@inline_kernel
def _copy(data: Bytes, start: int, size: int, target: Bytes, target_start: int) -> None:
    if size < 8:
        store_eight(target, target_start, load(data, start, size))
        return
    for done in range(0, size, _STEP):
        for index in range(0, _STEP, 8):
            at = min(done + index, size - 8)
            store_eight(target, target_start + at, load_eight(data, start + at))


@lean_kernel
def _find_buckets(
    data: Bytes, starts: Ints, stops: Ints, documents: Ints, size: int, buckets: Bytes, counts: Ints
) -> None:
    for document in range(len(documents) - 1):
        for word in range(documents[document], documents[document + 1] - size + 1):
            bucket = _hash(data, starts[np.uint64(word)] + 1, stops[np.uint64(word + size - 1)]) >> 56 & 0xFF
            buckets[np.uint64(word)] = bucket
            counts[np.uint64(bucket + 1)] += 1


@lean_kernel
def _deal(
    starts: Ints,
    stops: Ints,
    documents: Ints,
    size: int,
    buckets: Bytes,
    text_start: int,
    first_document: int,
    next_places: Ints,
    places: Array,
) -> None:
    for document in range(len(documents) - 1):
        for word in range(documents[document], documents[document + 1] - size + 1):
            place = np.uint64(next_places[buckets[np.uint64(word)]])
            next_places[buckets[np.uint64(word)]] += 1
            places[place, 0] = text_start + starts[np.uint64(word)]
            places[place, 1] = text_start + stops[np.uint64(word + size - 1)]
            places[place, 2] = first_document + document


@lean_kernel
def _collect(
    places: Array, bounds: Ints, low: int, high: int, starts: Ints, stops: Ints, documents: Ints
) -> int:
    """Returns the size of the phrases."""
    row = size = 0
    for bucket in range(low, high):
        for part in range(len(bounds)):
            prefetch(places, 3 * bounds[min(part + 2, len(bounds) - 1), bucket])
            for place in range(bounds[part, bucket], bounds[part, bucket + 1]):
                source, target = np.uint64(place), np.uint64(row)
                starts[target], stops[target] = places[source, 0], places[source, 1]
                documents[target] = places[source, 2]
                row, size = row + 1, size + stops[target] - starts[target]
    return size


@lean_kernel
def _add_rows(
    data: Bytes,
    starts: Ints,
    stops: Ints,
    values: Ints,
    slots: Ints,
    keys: Bytes,
    offsets: Ints,
    latest: Ints,
    sums: Ints,
) -> int:
    """A row of `values` is a count and a number of documents, or else only the document of one occurrence.

    A slot holds half of a key's hash above its number, from 1. Returns the number of keys.
    """
    made = offsets[0] = 0
    mask, last = len(slots) - 1, len(starts) - 1
    for first in range(0, len(starts), _LOOKAHEAD):
        end = min(first + _LOOKAHEAD, len(starts))
        # The hashes wait where no key's latest document is yet.
        waiting = made - first
        for row in range(first, end):
            coming = np.uint64(min(row + 2 * _LOOKAHEAD, last))
            prefetch(data, starts[coming])
            prefetch(data, stops[coming] - 1)
            hashed = _hash(data, starts[np.uint64(row)] + 1, stops[np.uint64(row)])
            latest[np.uint64(waiting + row)] = hashed
            prefetch(slots, hashed >> 24 & mask)
        for row in range(first, end):
            start, hashed = starts[np.uint64(row)] + 1, latest[np.uint64(waiting + row)]
            size, place, tag = stops[np.uint64(row)] - start, hashed >> 24 & mask, hashed << 32
            slot = slots[np.uint64(place)]
            while slot:
                if slot & ~_LOW_HALF == tag:
                    held = offsets[np.uint64((slot & _LOW_HALF) - 1)] + 1
                    if offsets[np.uint64(slot & _LOW_HALF)] - held == size and not _differs(
                        data, start, size, keys, held
                    ):
                        break
                place = place + 1 & mask
                slot = slots[np.uint64(place)]
            key = np.uint64((slot & _LOW_HALF) - 1 if slot else made)
            if not slot:
                at, made = offsets[key], made + 1
                keys[np.uint64(at)] = hashed >> 56 & 0xFF
                _copy(data, start, size, keys, at + 1)
                slots[np.uint64(place)], offsets[np.uint64(made)] = tag | made, at + 1 + size
                sums[key, 0], sums[key, 1], latest[key] = 0, 0, -1
            if values.shape[1] == 1:
                sums[key, 0] += 1
                sums[key, 1] += latest[key] != values[np.uint64(row), 0]
                latest[key] = values[np.uint64(row), 0]
            else:
                sums[key, 0] += values[np.uint64(row), 0]
                sums[key, 1] += values[np.uint64(row), 1]
    return made
