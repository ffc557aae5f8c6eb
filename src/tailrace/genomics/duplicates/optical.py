"""Optical duplicates: those that lie close to a better copy on the same tile of the flowcell."""

from __future__ import annotations

import numpy as np

from tailrace.genomics.duplicates.contests import NOBODY, Entries, outranks
from tailrace.genomics.duplicates.ends import NAME_WORDS
from tailrace.genomics.duplicates.tables import first_alike
from tailrace.genomics.records.batches import byte_at
from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.kernels import lean_kernel

_COLON, _ZERO = b":0"
#: By the number of colons in an Illumina name, how many come before x. The last form ends with a UMI.
_COLONS_BEFORE_X = np.array([0, 0, 0, 2, 3, 0, 5, 5])
_LARGEST = (1 << 31) - 1


def spots_of(rows: Ints) -> Ints:
    """For each row of the table of ends: a hash of its tile, or 0 if its name has none, and x << 32 | y."""
    names = rows[:, NAME_WORDS:].astype(">i8").view(np.uint8)
    spots = np.zeros((len(rows), 2), np.int64)
    _find_spots(names, spots)
    return spots


def with_spots(entries: Entries, key: slice, spots: Ints) -> Ints:
    """The entries that have a spot, with the tile added to their key, and the spot after their rank."""
    own = spots[entries.rows]
    table = np.column_stack(
        [entries.table[:, : key.stop], own[:, 0], entries.table[:, key.stop :], own[:, 1]]
    )
    return table.compress(own[:, 0] != 0, axis=0)


def tile_key(key: slice) -> slice:
    return slice(key.start, key.stop + 1)


def near_a_better_copy(entries: Ints, key: slice, distance: int) -> Ints:
    """The numbers of the optical duplicates among entries `with_spots`. `key` is their `tile_key`."""
    firsts = first_alike(entries, key)
    shared = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
    order = shared[np.lexsort((entries[shared, -1], firsts[shared]))]
    is_optical = np.zeros(len(order), np.bool_)
    _sweep(entries[order], firsts[order], key.stop, distance, is_optical)
    numbers = entries[order[is_optical], 0]
    return numbers[numbers != NOBODY]


@lean_kernel
def _number_at(name: Bytes, at: int) -> tuple[int, int]:
    """The number that starts a field, or -1, and where the next field starts."""
    value = -1
    while at < len(name) and _ZERO <= name[at] <= _ZERO + 9:
        value, at = min(max(value, 0) * 10 + byte_at(name, at) - _ZERO, _LARGEST), at + 1
    while at < len(name) and name[at] != _COLON:
        at += 1
    return value, at + 1


@lean_kernel
def _find_spots(names: Bytes, spots: Ints) -> None:
    for row in range(len(names)):
        name, colons = names[row], 0
        for letter in name:
            colons += letter == _COLON
        before_x = _COLONS_BEFORE_X[colons] if colons < len(_COLONS_BEFORE_X) else 0
        if not before_x:
            continue
        at = tile = 0
        while before_x:
            before_x -= name[at] == _COLON
            tile, at = (tile + byte_at(name, at)) * 0x5851F42D4C957F2D, at + 1
        x, at = _number_at(name, at)
        y, at = _number_at(name, at)
        if x >= 0 and y >= 0:
            spots[row, 0], spots[row, 1] = tile << 1 | 1, x << 32 | y


@lean_kernel
def _sweep(entries: Ints, groups: Ints, rank: int, distance: int, is_optical: Array) -> None:
    """Within a group, the entries are in the order of x."""
    spot = entries.shape[1] - 1
    for row in range(len(entries)):
        x, y = entries[row, spot] >> 32, entries[row, spot] & _LARGEST
        for other in range(row + 1, len(entries)):
            if groups[other] != groups[row] or (entries[other, spot] >> 32) - x > distance:
                break
            if abs((entries[other, spot] & _LARGEST) - y) <= distance:
                is_optical[other if outranks(entries[row], entries[other], rank, spot) else row] = True
