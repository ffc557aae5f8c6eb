"""Count phrases. Most of them are distinct and only the most common are kept, so they are never sorted.

A key is a byte of its phrase's hash, which is its bucket, and then the phrase. Runs are in order of their
buckets, and may hold a key several times. One bucket at a time is added up, in a table that fits the cache.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from tailrace.sdk.arrays import runs
from tailrace.sdk.threads import map_ordered
from tailrace.words.counting.buckets import BUCKETS, add_up, deal_phrases, tally_buckets
from tailrace.words.counting.counts import BATCH_BYTES, BY_KEY, Counts, Order, SortedCounts, most_common
from tailrace.words.counting.sorting import ResourceBudget, sort_counts, spill
from tailrace.words.text.strings import Strings, Words, phrases, spans

_MOST_TEXT_BYTES = 1 << 30  # Places in the text, and numbers of documents, have 32 bits.
_FEW_PHRASES = 1 << 15  # Small buckets are added up together, up to this many.


class PhraseTally:
    """One thread's phrases. It holds the words once, and for each phrase only its place and its document."""

    def __init__(self, size: int, budget: ResourceBudget) -> None:
        self._size, self._budget = size, budget
        self._runs: list[SortedCounts] = []
        self._text, self._places = np.empty(0, np.uint8), np.empty((0, 3), np.int32)
        self._bounds: list[np.ndarray] = []  # For each slice that was added, those of its buckets' places.
        self._text_used = self._places_used = self._documents = 0

    def add(self, words: Words) -> None:
        """Count whole documents."""
        spaced = phrases(Strings.repeated(b" ", len(words.bounds) - 1), words, 1)
        size, count = len(spaced.data), len(spaced.starts)
        is_full = self._text_used + size > len(self._text) or self._places_used + count > len(self._places)
        if is_full or self._documents > _MOST_TEXT_BYTES:
            if self._places_used:
                self._runs.append(spill(self._drain(), self._budget, compress=False))
            self._make_room(size, count)
        self._text[self._text_used : self._text_used + size] = spaced.data
        firsts = (self._text_used, self._documents, self._places_used)
        self._bounds.append(deal_phrases(spaced, self._size, *firsts, self._places))
        self._text_used, self._places_used = self._text_used + size, int(self._bounds[-1][-1])
        self._documents += len(words.bounds) - 1

    def finish(self) -> list[SortedCounts]:
        return [*self._runs, self._drain()]

    def _make_room(self, size: int, count: int) -> None:
        """Memory is taken only as these fill."""
        room = min(self._budget.memory // 4, _MOST_TEXT_BYTES)
        if size > len(self._text) or count > len(self._places):
            self._text = np.empty(max(size, room), np.uint8)
            self._places = np.empty((max(count, room // 8), 3), np.int32)
        self._bounds, self._text_used, self._places_used, self._documents = [], 0, 0, 0

    def _drain(self) -> Iterator[Counts]:
        bounds = np.array(self._bounds, np.int64).reshape(-1, BUCKETS + 1)
        for buckets in spans(np.diff(bounds.sum(axis=0)), _FEW_PHRASES):
            yield from Counts(*tally_buckets(self._text, self._places, bounds, buckets)).split(BATCH_BYTES)


def _by_bucket(batches: Iterable[Counts]) -> Iterator[tuple[int, Counts]]:
    for batch in batches:
        buckets = batch.keys.data[batch.keys.offsets[:-1]]
        for start, length in zip(*(column.tolist() for column in runs(buckets)), strict=True):
            yield int(buckets[start]), batch[start : start + length]


def _merge_by_bucket(parts: Sequence[Counts]) -> SortedCounts:
    pieces = [piece for _, piece in sorted(_by_bucket(parts), key=itemgetter(0))]
    is_small = sum(piece.nbytes for piece in pieces) < len(pieces) * BATCH_BYTES // 8
    return Counts.concat(pieces).split(BATCH_BYTES) if is_small else pieces


def _summed(parts: Sequence[Counts]) -> Counts:
    joined = Counts.concat(parts)
    return Counts(*add_up(joined.keys, joined.values))


#: By the key's first byte alone. Nothing is added up.
BY_BUCKET = Order(BY_KEY.sort, _merge_by_bucket, lambda counts, row: counts.keys.item(row)[:1])


def in_buckets(counts: Counts) -> SortedCounts:
    """A run of phrases that have no bucket yet."""
    keys = Strings.repeated(b" ", len(counts)).followed_by(counts.keys)
    return BY_BUCKET.sort(_summed([Counts(keys, counts.values)]), 1)


def common_phrases(run: SortedCounts, limit: int, budget: ResourceBudget) -> Counts:
    """The most common, without their buckets and in order of their bytes. Of equal ones, the earlier wins."""
    held, rows, floor = [Counts.empty()], 0, 0

    def candidates(parts: Sequence[Counts]) -> Counts:
        sums = _summed(parts)
        kept = np.flatnonzero(sums.count >= floor)
        keys = Strings.gather(sums.keys.data, sums.keys.offsets[kept] + 1, sums.keys.offsets[kept + 1])
        return Counts(keys, sums.values[kept])

    for batch in map_ordered(candidates, _whole_buckets(run, budget), budget.threads):
        held.append(batch)
        if (rows := rows + len(batch)) > 2 * limit:
            joined = Counts.concat(held)
            floor = int(np.partition(joined.count, -limit)[-limit])
            best = joined.take(np.flatnonzero(joined.count >= floor))
            held = [most_common([best.summed()], limit) if len(best) > 1.5 * limit else best]
            rows = len(held[0])
    return most_common([Counts.concat(held).summed()], limit).summed()


def _whole_buckets(run: SortedCounts, budget: ResourceBudget) -> Iterator[list[Counts]]:
    """Lists of batches such that all the rows of a key are in one list."""
    most = budget.memory // (8 * budget.threads)
    for _, group in groupby(_by_bucket(run), itemgetter(0)):
        pieces, held, size = map(itemgetter(1), group), [], 0
        for piece in pieces:
            held.append(piece)
            if (size := size + piece.nbytes) > most:
                yield from ([batch] for batch in sort_counts(chain(held, pieces), BY_KEY, budget.share(0.5)))
                break
        else:
            yield held
