"""Turn a block into DEFLATE's literals and matches.

Bases and qualities have few letters, so the usual chain of the places that share four bytes is long and
mostly useless. Here a chain of 14 bytes finds long matches in a few steps, and one of 5 bytes finds the rest.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tailrace.sdk.arrays import Array, Bytes
from tailrace.sdk.compiler.intrinsics import leading_zeros, load_eight, lowest_bit, store_eight
from tailrace.sdk.kernels import inline_kernel, lean_kernel

#: A token starts with the symbol of its literal or length. These are the bits at which the rest starts.
LENGTH_EXTRA, DISTANCE, DISTANCE_EXTRA = 9, 14, 19
#: This many zeros must follow a block, since comparisons read past its end.
PADDING = 384
HASH_BITS = 14
#: Gives a small integer or a literal the one type that kernels compute in.
as_int: Any = np.int64

_WINDOW, _LONGEST = 32768, 258
#: A hash is the sum of two words, each times its factor. Shifting a factor leaves the last bytes out.
_FACTOR, _SHORT_SHIFT = 0x1E35A7BD9E3779B1, 24
_SHORT_FACTOR, _SECOND_FACTOR = (0x3D9E3779B1 << _SHORT_SHIFT), (0x742D4C957F2D << 16)
_LONG_CANDIDATES = 3
#: A shorter match than this may give way to a better one that starts a byte later.
_LAZY_BELOW = 32
_MISSES_A_STEP, _WIDEST_STEP = 16, 8
#: Costs are in quarter bits. That of a literal is estimated for each stretch, from its first bytes.
_MATCH_COST, _STRETCH, _SAMPLE = 44, 1024, 384
_LITERAL_COSTS = np.round(4 * np.log2(np.maximum(np.arange(257), 2))).astype(np.int64)


@intrinsic
def _differences(_: Any, data: Any, one: Any, other: Any) -> Any:
    """A bit for each of the 64 bytes from two places on: whether they differ."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        vector = ir.VectorType(ir.IntType(8), 64).as_pointer()
        addresses = [builder.bitcast(builder.gep(start, [at]), vector) for at in arguments[1:]]
        differ = builder.icmp_unsigned("!=", *(builder.load(address, align=1) for address in addresses))
        return builder.bitcast(differ, ir.IntType(64))

    return types.int64(data, types.int64, types.int64), generate


@inline_kernel
def _link(data: Bytes, size: int, first_factor: int, second_factor: int, heads: Array, links: Array) -> None:
    """For each place, the last one before it that has the same hash, or 0."""
    for slot in range(len(heads)):
        heads[slot] = 0
    for start in range(0, size, 4):
        four_links = 0  # Stores take most of the time, so four links go in one.
        for offset in range(4):
            at = start + offset
            mixed = load_eight(data, at) * first_factor + load_eight(data, at + 8) * second_factor
            head = np.uint64(mixed) >> np.uint64(64 - HASH_BITS)
            four_links |= as_int(heads[head]) << 16 * offset
            heads[head] = at
        store_eight(links, start, four_links)


@inline_kernel
def _rank(data: Bytes, earlier: int, at: int, room: int, literal_cost: int) -> int:
    """What a match saves, above its length, above the earlier place. Branches would cost more than this."""
    length, distance = lowest_bit(_differences(data, earlier, at)), at - earlier
    if length == 64:
        for step in range(64, _LONGEST, 64):
            length += lowest_bit(_differences(data, earlier + step, at + step))
            if length < step + 64:
                break
    length = min(length, room) * ((distance > 0) & (distance <= _WINDOW))
    saved = length * literal_cost - 4 * (63 - leading_zeros(distance | 1)) - _MATCH_COST
    return (saved << 32 | length << 16 | earlier) * (length >= 3)


@inline_kernel
def _best_match(data: Bytes, size: int, links: Array, at: int, literal_cost: int) -> tuple[int, int, int]:
    """What the match saves, its length and its distance. The length is 0 if there is none."""
    short, long, word = (
        as_int(links[0, np.uint64(at)]),
        as_int(links[1, np.uint64(at)]),
        load_eight(data, at),
    )
    if min(
        np.uint64((load_eight(data, short) ^ word) << _SHORT_SHIFT), np.uint64(load_eight(data, long) ^ word)
    ):
        return 0, 0, 0
    room = min(size - at, _LONGEST)
    best = max(0, _rank(data, short, at, room, literal_cost))
    for _ in range(_LONG_CANDIDATES):
        best = max(best, _rank(data, long, at, room, literal_cost))
        long = as_int(links[1, np.uint64(long)])
    return best >> 32, best >> 16 & 0xFFFF, at - (best & 0xFFFF)


@inline_kernel
def _match_token(length: int, distance: int) -> int:
    length, distance = length - 3, distance - 1
    bits = 61 - leading_zeros(length | 4)
    token: int = 257 + 4 * bits + (length >> bits) | (length & (1 << bits) - 1) << LENGTH_EXTRA
    token = 285 if length == _LONGEST - 3 else token
    bits = 62 - leading_zeros(distance | 2)
    token |= 2 * bits + (distance >> bits) << DISTANCE | (distance & (1 << bits) - 1) << DISTANCE_EXTRA
    return token


@inline_kernel
def _literal_cost(sample: Bytes, seen: Array) -> int:
    for value in range(256):
        seen[value] = 0
    for at in range(len(sample)):
        seen[sample[at]] = 1
    letters = 0
    for value in range(256):
        letters += seen[value]
    return _LITERAL_COSTS[letters]


@lean_kernel
def find_tokens(data: Bytes, size: int, heads: Array, links: Array, tokens: Array) -> int:
    """Fill `tokens` for `data[:size]`, and return their count."""
    _link(data, size, _SHORT_FACTOR, 0, heads, links[0])
    _link(data, size, _FACTOR, _SECOND_FACTOR, heads, links[1])
    at = count = literals = 0
    while at < size:
        cost, end = _literal_cost(data[at : min(size, at + _SAMPLE)], heads), min(size, at + _STRETCH)
        while at < end:
            saved, length, distance = _best_match(data, size, links, at, cost)
            while 0 < length < _LAZY_BELOW:
                later = _best_match(data, size, links, at + 1, cost)
                if later[0] <= saved:
                    break
                tokens[np.uint64(count)] = data[np.uint64(at)]
                saved, length, distance = later
                at, count, literals = at + 1, count + 1, literals + 1
            if length:
                # It may have begun among the literals before it.
                while (
                    literals
                    and length < _LONGEST
                    and at > distance
                    and data[at - 1] == data[at - 1 - distance]
                ):
                    at, count, length, literals = at - 1, count - 1, length + 1, literals - 1
                tokens[np.uint64(count)] = _match_token(length, distance)
                at, count, literals = at + length, count + 1, 0
                continue
            # Where nothing matches, as in a long read's qualities, fewer and fewer places are tried.
            for _ in range(min(1 + literals // _MISSES_A_STEP, _WIDEST_STEP, size - at)):
                tokens[np.uint64(count)] = data[np.uint64(at)]
                at, count, literals = at + 1, count + 1, literals + 1
    return count
