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
    # Most groups have one entry, or only entries that cannot lose.
    sizes, losable = (
        np.bincount(rows, minlength=len(firsts)) for rows in (firsts, firsts[entries[:, 0] != NOBODY])
    )
    shared = np.flatnonzero(((sizes > 1) & (losable > 0))[firsts])
    spots = entries[shared, -1]
    cells = (spots >> 32) // (distance + 1) << 32 | (spots & _LARGEST) // (distance + 1)
    # By group, and then by cell. Two sorts that need not be stable are several times as fast as `lexsort`.
    by_cell = np.argsort(cells)
    by_cell = by_cell[np.sort(firsts[shared[by_cell]] << 32 | np.arange(len(shared))) & 0xFFFFFFFF]
    order, is_optical = shared[by_cell], np.ones(len(shared), np.bool_)
    _clear_best_copies(
        entries.take(order, axis=0), sizes[firsts[order]], cells[by_cell], key.stop, distance, is_optical
    )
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
def _first_from(cells: Ints, low: int, high: int, cell: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if cells[middle] < cell:
            low = middle + 1
        else:
            high = middle
    return low


@lean_kernel
def _clear_best_copies(
    entries: Ints, group_sizes: Ints, cells: Ints, rank: int, distance: int, is_optical: Array
) -> None:
    """Entries in one cell of the grid are all near each other, so only its best can be no optical duplicate.

    That one is compared with the cells around it. So each entry is looked at nine times at most.
    """
    spot = entries.shape[1] - 1
    row = start = end = 0
    while row < len(entries):
        if row == end:
            start, end = row, row + group_sizes[row]
        best, cell = row, cells[row]
        while row < end and cells[row] == cell:
            best = row if outranks(entries[row], entries[best], rank, spot) else best
            row += 1
        is_optical[best] = False
        x, y = entries[best, spot] >> 32, entries[best, spot] & _LARGEST
        for column in range(-1, 2):
            middle = cell + (column << 32)
            other = _first_from(cells, start, end, middle - 1)
            while other < end and cells[other] <= middle + 1:
                place = entries[other, spot]
                if max(abs((place >> 32) - x), abs((place & _LARGEST) - y)) <= distance:
                    is_optical[best] |= outranks(entries[other], entries[best], rank, spot)
                other += 1
