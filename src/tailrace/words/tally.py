"""One thread's counts: a hash table that grows, and spills sorted runs once it may grow no more."""

from __future__ import annotations

import numpy as np

from tailrace.words.counts import BATCH_BYTES, BY_KEY, Counts, Run
from tailrace.words.machine import Bytes, Ints, copy, lean_kernel, load, prefetch
from tailrace.words.runs import Room, spill
from tailrace.words.strings import Strings, frozen

# A slot is four numbers, half a cache line:
#   _HEAD   a short key's first 8 bytes, or a long key's hash
#   _TAIL   a short key's other bytes under its length, or, negative, where a long key is; 0 in a free slot
#   _COUNT  how often the key was seen
#   _SEEN   the last document that it was seen in, above the number of such documents
_HEAD, _TAIL, _COUNT, _SEEN = range(4)
_SLOT_NUMBERS, _SLOT_BYTES = 4, 32
_SHORT_KEY = 15
# A long key lies in the arena. Its tail is the complement of its position there, above its length.
_LENGTH_BITS = 29
_MOST_ARENA_BYTES = _MOST_DOCUMENTS = 1 << 30
_LOOKAHEAD = 256
_MULTIPLIERS = (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D)


class Tally:
    """Counts how often each key occurs, and in how many documents. No key is empty."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._runs: list[Run] = []
        self._ahead = np.empty((_LOOKAHEAD, 3), np.int64)
        self._reset(slots=1 << 8)

    def _reset(self, slots: int) -> None:
        self._slots = _free_slots(slots)
        self._arena = np.empty(1 << 10, np.uint8)
        self._keys = self._arena_used = self._documents = 0

    def add(self, keys: Strings, bounds: Ints) -> None:
        """Count whole documents. Document `i` has the keys from `bounds[i]` to `bounds[i + 1]`."""
        # Spilling within a document would count it twice, so the worst case is weighed beforehand.
        if self._keys and self._might_outgrow(keys):
            slots = len(self._slots)
            self._runs.append(spill(self._drain(), self._room))
            self._reset(slots // 2 if slots > 1 << 8 else slots)
        done = 0
        while True:
            done, self._keys, self._arena_used = _count(
                keys.data,
                keys.offsets,
                frozen(bounds),
                done,
                self._documents,
                self._slots,
                self._keys,
                self._arena,
                self._arena_used,
                self._ahead,
            )
            if done == len(keys):
                break
            self._grow(int(keys.offsets[done + 1] - keys.offsets[done]))
        self._documents += len(bounds) - 1

    def finish(self) -> list[Run]:
        return [*self._runs, self._drain()]

    def _might_outgrow(self, keys: Strings) -> bool:
        slots = len(self._slots)
        while self._keys + len(keys) > _capacity(slots):
            slots *= 2
        arena = self._arena_used + len(keys.content)
        # Sorting the keys takes about twice the table's memory, beside the table's own.
        too_large = slots * _SLOT_BYTES + arena > self._room.memory // 3
        return too_large or arena > _MOST_ARENA_BYTES or self._documents > _MOST_DOCUMENTS

    def _grow(self, key_size: int) -> None:
        if self._keys == _capacity(len(self._slots)):
            larger = _free_slots(len(self._slots) * 2)
            _move(self._slots, larger)
            self._slots = larger
        else:
            arena = np.empty(2 * (len(self._arena) + key_size), np.uint8)
            arena[: self._arena_used] = self._arena[: self._arena_used]
            self._arena = arena

    def _drain(self) -> Run:
        data = np.empty(self._keys * _SHORT_KEY + self._arena_used, np.uint8)
        offsets, values = np.zeros(self._keys + 1, np.int64), np.empty((self._keys, 2), np.int64)
        _extract(self._slots, frozen(self._arena), data, offsets, values)
        del self._slots, self._arena
        return BY_KEY.sort(Counts(Strings(data, offsets), values)).split(BATCH_BYTES)


def _free_slots(count: int) -> Ints:
    """Zeroed slots, none of which straddles two cache lines."""
    numbers = np.zeros((count + 1) * _SLOT_NUMBERS, np.int64)
    skip = -numbers.ctypes.data % _SLOT_BYTES // numbers.itemsize
    return numbers[skip : skip + count * _SLOT_NUMBERS].reshape(count, _SLOT_NUMBERS)


@lean_kernel
def _capacity(slots: int) -> int:
    return slots // 8 * 5


@lean_kernel
def _mix(first: int, second: int) -> int:
    mixed = first * _MULTIPLIERS[0] ^ second
    return (mixed ^ mixed >> 32) * _MULTIPLIERS[1]


@lean_kernel
def _home(head: int, tail: int, slots: int) -> int:
    """The first slot to try. The hash's top bits choose it, so a table moves into a larger one in order."""
    return (_mix(head, max(tail, 0)) >> 32 & 0xFFFFFFFF) * slots >> 32


@lean_kernel
def _count(
    data: Bytes,
    offsets: Ints,
    bounds: Ints,
    done: int,
    documents_before: int,
    slots: Ints,
    used: int,
    arena: Bytes,
    arena_used: int,
    ahead: Ints,
) -> tuple[int, int, int]:
    """Count the keys from `done` on, until the slots or the arena are full. Returns the three new totals."""
    document, total = 0, len(offsets) - 1
    while done < total:
        block = min(_LOOKAHEAD, total - done)
        _look_ahead(data, offsets, done, block, slots, ahead)
        for index in range(block):
            key = done + index
            while key >= bounds[np.uint64(document + 1)]:
                document += 1
            head, tail, place = ahead[index, 0], ahead[index, 1], np.uint64(ahead[index, 2])
            while slots[place, _HEAD] != head or slots[place, _TAIL] != tail:
                held, start, stop = slots[place, _TAIL], offsets[key], offsets[key + 1]
                if held == 0:
                    if used == _capacity(len(slots)) or (tail < 0 and arena_used + stop - start > len(arena)):
                        return key, used, arena_used
                    if tail < 0:
                        tail = ~(arena_used << _LENGTH_BITS | stop - start)
                        arena_used = copy(data, start, stop, arena, arena_used)
                    slots[place, _HEAD], slots[place, _TAIL] = head, tail
                    used += 1
                    break
                if (
                    tail < 0
                    and held < 0
                    and slots[place, _HEAD] == head
                    and _holds(arena, held, data, start, stop)
                ):
                    break
                place = np.uint64(np.int64(place) + 1 & len(slots) - 1)
            slots[place, _COUNT] += 1
            seen, number = slots[place, _SEEN], documents_before + document + 1
            slots[place, _SEEN] = number << 32 | (seen & 0xFFFFFFFF) + (seen >> 32 != number)
        done += block
    return done, used, arena_used


@lean_kernel
def _look_ahead(data: Bytes, offsets: Ints, first: int, block: int, slots: Ints, ahead: Ints) -> None:
    """Note the head, tail and home of each key of a block, and have their slots fetched meanwhile."""
    for index in range(block):
        start = offsets[np.uint64(first + index)]
        size = offsets[np.uint64(first + index + 1)] - start
        if size <= _SHORT_KEY:
            head = load(data, start, min(size, 8))
            tail = load(data, start + 8, max(size - 8, 0)) | size << 56
        else:
            head, tail = size, -1
            for at in range(0, size, 8):
                head = _mix(head, load(data, start + at, min(size - at, 8)))
        home = _home(head, tail, len(slots))
        prefetch(slots, home * _SLOT_NUMBERS)
        ahead[index, 0], ahead[index, 1], ahead[index, 2] = head, tail, home


@lean_kernel
def _in_arena(tail: int) -> tuple[int, int]:
    """A long key's position and length."""
    return ~tail >> _LENGTH_BITS, ~tail & (1 << _LENGTH_BITS) - 1


@lean_kernel
def _holds(arena: Bytes, tail: int, data: Bytes, start: int, stop: int) -> bool:
    position, size = _in_arena(tail)
    at = 0
    while size == stop - start and at < size and arena[position + at] == data[start + at]:
        at += 1
    return at == size


@lean_kernel
def _move(slots: Ints, larger: Ints) -> None:
    for old in range(len(slots)):
        if slots[old, _TAIL]:
            new = _home(slots[old, _HEAD], slots[old, _TAIL], len(larger))
            while larger[new, _TAIL]:
                new = new + 1 & len(larger) - 1
            for field in range(_SLOT_NUMBERS):
                larger[new, field] = slots[old, field]


@lean_kernel
def _extract(slots: Ints, arena: Bytes, data: Bytes, offsets: Ints, values: Ints) -> None:
    row = at = 0
    for place in range(len(slots)):
        coming = slots[min(place + 32, len(slots) - 1), _TAIL]
        prefetch(arena, _in_arena(min(coming, -1))[0])
        head, tail = slots[place, _HEAD], slots[place, _TAIL]
        if tail == 0:
            continue
        if tail < 0:
            position, size = _in_arena(tail)
            at = copy(arena, position, position + size, data, at)
        else:
            for index in range(_SHORT_KEY):
                data[np.uint64(at + index)] = (head if index < 8 else tail) >> 8 * (index % 8)
            at += tail >> 56
        values[row, 0], values[row, 1] = slots[place, _COUNT], slots[place, _SEEN] & 0xFFFFFFFF
        row += 1
        offsets[row] = at
