"""One thread's counts: a hash table that grows, and spills sorted runs once it may grow no more."""

from __future__ import annotations

import numpy as np

from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.compiler.intrinsics import copy, leading_zeros, load_eight, prefetch, store_eight
from tailrace.sdk.kernels import inline_kernel, lean_kernel
from tailrace.words.counting.counts import Counts, SortedCounts, sort_by_key
from tailrace.words.counting.sorting import ResourceBudget, spill
from tailrace.words.text.strings import Strings, Words, frozen

# A slot is four numbers, half a cache line. Unsigned indices spare numba's check for negative ones.
#   _HEAD   a short key's first 8 bytes, or a long key's hash
#   _TAIL   a short key's other bytes under its length, or, negative, where a long key is; 0 in a free slot
#   _COUNT  how often the key was seen
#   _SEEN   the last document that it was seen in, above the number of such documents
_HEAD, _TAIL, _COUNT, _SEEN, _SLOT = np.arange(5, dtype=np.uint64)
_SLOT_NUMBERS, _SLOT_BYTES = 4, 32
_FEWEST_SLOTS = 1 << 8
_FEWEST_SLOTS_FOR_SPARE = 1 << 16  # With fewer keys, clearing a large table would cost more than it saves.
_LARGE_TABLE_BYTES = 128 << 20
_SHORT_KEY = 15
_ALL_BITS = ~np.uint64(0)
# A long key lies in the arena. Its tail is the complement of its position there, above its length.
_LENGTH_BITS = 29
_MOST_ARENA_BYTES = _MOST_DOCUMENTS = 1 << 30
_KEYS_AT_ONCE, _BLOCK, _LOOKAHEAD = 1 << 16, 512, 48
_MULTIPLIERS = (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D)


class Tally:
    """Counts how often each key occurs, and in how many documents. No key is empty."""

    def __init__(self, budget: ResourceBudget, spare_tables: list[Ints] | None = None) -> None:
        """Tallies that follow each other may share a list, and so reuse memory that is slow to come by."""
        self._budget, self._spare_tables = budget, spare_tables
        self._runs: list[SortedCounts] = []
        self._ahead = np.zeros((3, _BLOCK + _LOOKAHEAD), np.int64)  # Heads, tails and first slots.
        self._others = np.empty(_KEYS_AT_ONCE, np.int64)
        self._reset(_FEWEST_SLOTS)

    def _reset(self, slots: int) -> None:
        self._slots = _free_slots(slots)
        self._arena = np.empty(1 << 10, np.uint8)
        self._keys = self._arena_used = self._documents = 0

    @property
    def _slot_count(self) -> int:
        return len(self._slots) // _SLOT_NUMBERS

    def add(self, keys: Words) -> None:
        """Count whole documents."""
        # Spilling within a document would count it twice, so the worst case is weighed beforehand.
        if self._keys and self._might_outgrow(keys):
            slots = self._slot_count
            self._runs.append(spill(self._drain(), self._budget))
            self._reset(max(_FEWEST_SLOTS, slots // 2))
        arrays = keys.frozen()
        for first in range(0, len(keys.starts), _KEYS_AT_ONCE):
            last = min(first + _KEYS_AT_ONCE, len(keys.starts))
            left = _count_at_home(
                *arrays, first, last, self._documents, self._slots, self._ahead, self._others
            )
            self._add_others(arrays[:3], self._others[:left])
        self._documents += len(keys.bounds) - 1

    def _add_others(self, keys: tuple[Bytes, Ints, Ints], others: Ints) -> None:
        while len(others):
            free = _capacity(self._slot_count) - self._keys
            done, added, self._arena_used, size = _count_others(
                *keys, others, self._slots, free, self._arena, self._arena_used, self._ahead
            )
            self._keys, others = self._keys + added, others[done:]
            if len(others):
                self._grow(size)

    def finish(self) -> list[SortedCounts]:
        return [*self._runs, self._drain()]

    def _might_outgrow(self, keys: Words) -> bool:
        slots = self._slot_count
        while self._keys + len(keys.starts) > _capacity(slots):
            slots *= 2
        arena = self._arena_used + len(keys.data)
        # Sorting the keys takes about twice the table's memory, beside the table's own.
        too_large = slots * _SLOT_BYTES + arena > self._budget.memory // 3
        return too_large or arena > _MOST_ARENA_BYTES or self._documents > _MOST_DOCUMENTS

    def _grow(self, key_size: int) -> None:
        if self._keys == _capacity(self._slot_count):
            # Moving the keys is slow, so the table grows fourfold while it is well within its memory.
            is_small = self._slot_count * _SLOT_BYTES * 4 <= min(self._budget.memory // 6, _LARGE_TABLE_BYTES)
            larger = self._spare_table()
            if larger is None:
                larger = _free_slots(self._slot_count * (4 if is_small else 2))
            _move(self._slots, larger)
            self._slots = larger
        else:
            arena = np.empty(2 * (len(self._arena) + key_size), np.uint8)
            arena[: self._arena_used] = self._arena[: self._arena_used]
            self._arena = arena

    def _spare_table(self) -> Ints | None:
        if self._spare_tables is None or self._slot_count < _FEWEST_SLOTS_FOR_SPARE:
            return None
        try:
            spare = self._spare_tables.pop()
        except IndexError:
            return None
        if len(spare) <= len(self._slots) or spare.nbytes > self._budget.memory // 6:
            return None
        spare.fill(0)
        return spare

    def _drain(self) -> SortedCounts:
        return sort_by_key(self._take_counts())

    def _take_counts(self) -> Counts:
        data = np.empty(self._keys * _SHORT_KEY + 1 + self._arena_used, np.uint8)
        offsets, values = np.zeros(self._keys + 1, np.int64), np.empty((self._keys, 2), np.int64)
        _extract(self._slots, frozen(self._arena), data, offsets, values)
        if self._spare_tables is not None and self._slot_count > _FEWEST_SLOTS_FOR_SPARE:
            self._spare_tables.append(self._slots)
        del self._slots, self._arena
        return Counts(Strings(data, offsets), values)


def _free_slots(count: int) -> Ints:
    """Zeroed slots, none of which straddles two cache lines. Their count is a power of two."""
    numbers = np.zeros((count + 1) * _SLOT_NUMBERS, np.int64)
    skip = -numbers.ctypes.data % _SLOT_BYTES // numbers.itemsize
    return numbers[skip : skip + count * _SLOT_NUMBERS]


def _capacity(slots: int) -> int:
    return slots // 8 * 5


@inline_kernel
def _mix(first: int, second: int) -> int:
    mixed = first * _MULTIPLIERS[0] ^ second
    return (mixed ^ mixed >> 32) * _MULTIPLIERS[1]


@inline_kernel
def _home(head: int, tail: int, slots: Ints) -> np.uint64:
    """The first slot to try. The hash's top bits choose it, so a table moves into a larger one in order."""
    return np.uint64(_mix(head, max(tail, 0))) >> np.uint64(leading_zeros(len(slots)) + 1) & ~_SEEN


@inline_kernel
def _next(place: np.uint64, slots: Ints) -> np.uint64:
    return place + _SLOT & np.uint64(len(slots) - 1)


@lean_kernel
def _count_at_home(
    data: Bytes,
    starts: Ints,
    stops: Ints,
    bounds: Ints,
    first: int,
    last: int,
    documents_before: int,
    slots: Ints,
    ahead: Ints,
    others: Ints,
) -> int:
    """Count the keys that are short and lie in the first slot that they try, as all common words do.

    The rest are listed in `others`, each above its document's number. Returns how many those are. No slot
    changes its key meanwhile, so each key's occurrences are still counted in the order of their documents.
    """
    heads, tails, homes = ahead[_HEAD], ahead[_TAIL], ahead[_COUNT]
    document = left = 0
    for base in range(first, last, _BLOCK):
        size, index = min(_BLOCK, last - base), 0
        _note_short_keys(data, starts, stops, base, size, slots, heads, tails, homes)
        for early in range(_LOOKAHEAD):
            prefetch(slots, homes[early])
        while index < size:
            while base + index >= bounds[np.uint64(document)]:
                document += 1
            number, end = documents_before + document, min(size, bounds[np.uint64(document)] - base)
            for at in range(np.uint64(index), np.uint64(end)):
                prefetch(slots, homes[at + np.uint64(_LOOKAHEAD)])
                place = np.uint64(homes[at])
                if slots[place + _HEAD] ^ heads[at] | slots[place + _TAIL] ^ tails[at]:
                    others[np.uint64(left)] = base + np.int64(at) << 32 | number
                    left += 1
                else:
                    _add_one(slots, place, number)
            index = end
    return left


@lean_kernel
def _note_short_keys(
    data: Bytes,
    starts: Ints,
    stops: Ints,
    base: int,
    size: int,
    slots: Ints,
    heads: Ints,
    tails: Ints,
    homes: Ints,
) -> None:
    """Note the heads, tails and first slots. The loads are apart so that the rest becomes vector code."""
    for at in range(size):
        start = starts[np.uint64(base + at)]
        heads[np.uint64(at)], tails[np.uint64(at)] = load_eight(data, start), load_eight(data, start + 8)
    for at in range(size):
        length = stops[np.uint64(base + at)] - starts[np.uint64(base + at)]
        head, tail = _short_key(heads[np.uint64(at)], tails[np.uint64(at)], length)
        heads[np.uint64(at)], tails[np.uint64(at)], homes[np.uint64(at)] = (
            head,
            tail,
            _home(head, tail, slots),
        )


@inline_kernel
def _short_key(first_bytes: int, next_bytes: int, length: int) -> tuple[int, int]:
    """A key's head and tail, from the 16 bytes at its start. A long key's tail matches no slot."""
    length = min(length, _SHORT_KEY + 1)
    head = first_bytes & np.int64(_ALL_BITS >> np.uint64(64 - 8 * min(length, 8)))
    return int(head), next_bytes & (1 << 8 * min(max(length - 8, 0), 7)) - 1 | length << 56


@lean_kernel
def _count_others(
    data: Bytes,
    starts: Ints,
    stops: Ints,
    others: Ints,
    slots: Ints,
    free: int,
    arena: Bytes,
    arena_used: int,
    ahead: Ints,
) -> tuple[int, int, int, int]:
    """Count the keys that are long, new or displaced, until `free` slots are taken or the arena is full.

    Returns how many it counted, how many slots it took, the arena's new size, and the next key's size.
    """
    added = 0
    for first in range(0, len(others), 2 * _LOOKAHEAD):
        last = min(first + 2 * _LOOKAHEAD, len(others))
        _look_ahead(data, starts, stops, others, first, last, slots, arena, ahead)
        for index in range(first, last):
            at, other = np.uint64(index - first), others[np.uint64(index)]
            head, tail, home = ahead[_HEAD, at], ahead[_TAIL, at], np.uint64(ahead[_COUNT, at])
            start, stop = starts[np.uint64(other >> 32)], stops[np.uint64(other >> 32)]
            place = _find(slots, home, head, tail, arena, data, start, stop)
            if slots[place + _TAIL] == 0:
                if added == free or (tail < 0 and arena_used + stop - start > len(arena)):
                    return index, added, arena_used, stop - start
                if tail < 0:
                    tail = ~(arena_used << _LENGTH_BITS | stop - start)
                    arena_used = copy(data, start, stop, arena, arena_used)
                slots[place + _HEAD], slots[place + _TAIL] = head, tail
                added += 1
            _add_one(slots, place, other & 0xFFFFFFFF)
            _promote(slots, place, home)
    return len(others), added, arena_used, 0


@lean_kernel
def _look_ahead(
    data: Bytes,
    starts: Ints,
    stops: Ints,
    others: Ints,
    first: int,
    last: int,
    slots: Ints,
    arena: Bytes,
    ahead: Ints,
) -> None:
    """Note the head, tail and first slot of some keys, and have what they will be compared with fetched."""
    for index in range(first, last):
        key, at = np.uint64(others[np.uint64(index)] >> 32), np.uint64(index - first)
        start, size = starts[key], stops[key] - starts[key]
        if size <= _SHORT_KEY:
            head, tail = _short_key(load_eight(data, start), load_eight(data, start + 8), size)
        else:
            head, tail = _mix(size, load_eight(data, start + size - 8)), -1
            while size > 8:
                head, start, size = _mix(head, load_eight(data, start)), start + 8, size - 8
        home = np.int64(_home(head, tail, slots))
        ahead[_HEAD, at], ahead[_TAIL, at], ahead[_COUNT, at] = head, tail, home
        prefetch(slots, home)
        prefetch(slots, home + 2 * _SLOT_NUMBERS)
    for index in range(last - first):
        home = ahead[_COUNT, np.uint64(index)]
        prefetch(arena, _in_arena(min(slots[np.uint64(home) + _TAIL], -1))[0] + 8)


@inline_kernel
def _find(
    slots: Ints, place: np.uint64, head: int, tail: int, arena: Bytes, data: Bytes, start: int, stop: int
) -> np.uint64:
    """The slot that has a key, or the free one where it belongs."""
    while slots[place + _TAIL] != 0:
        if slots[place + _HEAD] == head:
            held = slots[place + _TAIL]
            if held == tail or (held & tail < 0 and _holds(arena, held, data, start, stop)):
                break
        place = _next(place, slots)
    return place


@inline_kernel
def _promote(slots: Ints, place: np.uint64, home: np.uint64) -> None:
    """Give a key's first slot to it if it is the more common. The other stays in its cluster, so is found."""
    if slots[place + _COUNT] > slots[home + _COUNT]:
        for field in (_HEAD, _TAIL, _COUNT, _SEEN):
            other = slots[home + field]
            slots[home + field] = slots[place + field]
            slots[place + field] = other


@inline_kernel
def _add_one(slots: Ints, place: np.uint64, document: int) -> None:
    slots[place + _COUNT] += 1
    seen = slots[place + _SEEN]
    slots[place + _SEEN] = document << 32 | (seen & 0xFFFFFFFF) + (seen < document << 32)


@inline_kernel
def _in_arena(tail: int) -> tuple[int, int]:
    """A long key's position and length."""
    return ~tail >> _LENGTH_BITS, ~tail & (1 << _LENGTH_BITS) - 1


@inline_kernel
def _holds(arena: Bytes, tail: int, data: Bytes, start: int, stop: int) -> bool:
    position, size = _in_arena(tail)
    if size != stop - start:
        return False
    differences = load_eight(arena, position + size - 8) ^ load_eight(data, stop - 8)
    while start + 8 < stop and not differences:
        differences = load_eight(arena, position) ^ load_eight(data, start)
        position, start = position + 8, start + 8
    return not differences


@lean_kernel
def _move(slots: Ints, larger: Ints) -> None:
    for slot in range(len(slots) // _SLOT_NUMBERS):
        old = np.uint64(slot) * _SLOT
        if slots[old + _TAIL]:
            new = _home(slots[old + _HEAD], slots[old + _TAIL], larger)
            while larger[new + _TAIL]:
                new = _next(new, larger)
            for field in (_HEAD, _TAIL, _COUNT, _SEEN):
                larger[new + field] = slots[old + field]


@lean_kernel
def _extract(slots: Ints, arena: Bytes, data: Bytes, offsets: Ints, values: Ints) -> None:
    row = at = 0
    for slot in range(len(slots) // _SLOT_NUMBERS):
        place = np.uint64(slot) * _SLOT
        coming = slots[(place + np.uint64(32) * _SLOT & np.uint64(len(slots) - 1)) + _TAIL]
        prefetch(arena, _in_arena(min(coming, -1))[0])
        head, tail = slots[place + _HEAD], slots[place + _TAIL]
        if tail == 0:
            continue
        if tail < 0:
            position, size = _in_arena(tail)
            at = copy(arena, position, position + size, data, at)
        else:
            store_eight(data, at, head)
            store_eight(data, at + 8, tail)
            at += tail >> 56
        values[row, 0], values[row, 1] = slots[place + _COUNT], slots[place + _SEEN] & 0xFFFFFFFF
        row += 1
        offsets[row] = at
