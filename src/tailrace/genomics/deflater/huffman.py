"""Write tokens as DEFLATE blocks with their own Huffman codes (RFC 1951, section 3.2.7)."""

from __future__ import annotations

import numpy as np

from tailrace.genomics.deflater.matches import DISTANCE, DISTANCE_EXTRA, LENGTH_EXTRA, as_int
from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.compiler.intrinsics import leading_zeros, store_eight
from tailrace.sdk.kernels import inline_kernel, lean_kernel

#: The shape of `write_tokens`' tables. A row has the literals and lengths, then the distances.
TABLES = (7, 320)
_HELD, _COMING, _CODES, _KEYS, _NODES, _RUNS, _HEADER = range(7)

_END, _LITERALS_AND_LENGTHS, _FIRST_DISTANCE, _DISTANCES = 256, 286, 288, 30
_EXTRA_BITS = np.zeros(TABLES[1], np.int64)
_EXTRA_BITS[265:285] = np.arange(20) // 4 + 1
_EXTRA_BITS[_FIRST_DISTANCE + 4 : _FIRST_DISTANCE + _DISTANCES] = np.arange(26) // 2 + 1
_HEADER_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])
_REVERSED = np.array([int(f"{value:08b}"[::-1], 2) for value in range(256)])
_LOGS = np.round(256 * np.log2(np.maximum(np.arange(256), 1))).astype(np.int64)
#: New codes may begin after this many tokens, if they save more bits than a header takes.
_STEP, _HEADER_BITS = 1024, 600


@inline_kernel
def _put(out: Bytes, place: int, value: int, bits: int) -> int:
    """`place` counts bits. Those after it in its byte are zero."""
    store_eight(out, place >> 3, as_int(out[np.uint64(place >> 3)]) | value << (place & 7))
    return place + bits


@lean_kernel
def _sort(keys: Ints) -> None:
    for gap in (57, 23, 10, 4, 1):
        for end in range(gap, len(keys)):
            key, at = keys[end], end
            while at >= gap and keys[np.uint64(at - gap)] > key:
                keys[np.uint64(at)] = keys[np.uint64(at - gap)]
                at -= gap
            keys[np.uint64(at)] = key


@lean_kernel
def _depths(keys: Ints, least: int, nodes: Ints) -> int:
    """Leave in `nodes` the depth of each of the sorted leaves, whose counts are raised to `least`."""
    leaves, leaf, inner = len(keys), 0, 0
    for parent in range(leaves - 1):  # A node holds its weight until it gets a parent, and then that.
        weight = 0
        for _ in range(2):
            if leaf < leaves and (inner == parent or max(keys[leaf] >> 9, least) <= nodes[inner]):
                weight, leaf = weight + max(keys[leaf] >> 9, least), leaf + 1
            else:
                weight += nodes[inner]
                nodes[inner], inner = parent, inner + 1
        nodes[parent] = weight
    nodes[leaves - 2] = 0
    for node in range(leaves - 3, -1, -1):
        nodes[node] = nodes[nodes[node]] + 1
    # On each level, the places that no inner node takes go to the heaviest leaves that are left.
    places, depth, inner, leaf = 1, 0, leaves - 2, leaves - 1
    while places:
        taken = 0
        while inner >= 0 and nodes[inner] == depth:
            taken, inner = taken + 1, inner - 1
        for _ in range(places - taken):
            nodes[leaf], leaf = depth, leaf - 1
        places, depth = 2 * taken, depth + 1
    return nodes[0]


@lean_kernel
def _make_codes(counts: Ints, longest: int, codes: Ints, keys: Ints, nodes: Ints) -> None:
    """Each symbol's code, with its first bit lowest, times 16, plus its length."""
    used = 0
    for symbol in range(len(counts)):
        codes[symbol], keys[used] = 0, counts[symbol] << 9 | symbol
        used += counts[symbol] > 0
    for symbol in range(2):  # Readers want a complete code, which takes two symbols.
        if used < 2 and not counts[symbol]:
            keys[used], used = symbol, used + 1
    _sort(keys[:used])
    least = as_int(1)
    while _depths(keys[:used], least, nodes) > longest:
        least *= 2
    for leaf in range(used):
        codes[keys[leaf] & 511] = nodes[leaf]
    for length in range(16):
        keys[length] = 0
    for leaf in range(used):
        keys[nodes[leaf]] += 1
    code = 0
    for length in range(1, 16):
        keys[length], code = code, 2 * (code + keys[length])
    for symbol in range(len(counts)):
        bits = codes[symbol]
        if bits:
            own = keys[bits]
            keys[bits] += 1
            codes[symbol] = (_REVERSED[own & 255] << 8 | _REVERSED[own >> 8]) >> 16 - bits << 4 | bits


@lean_kernel
def _write_header(tables: Ints, out: Bytes, place: int) -> int:
    """The lengths of the codes. Runs of zeros are the only ones that are worth shortening."""
    codes, runs, counts, own = tables[_CODES], tables[_RUNS], tables[_HEADER, :19], tables[_HEADER, 19:38]
    for symbol in range(19):
        counts[symbol] = 0
    at = count = 0
    while at < _FIRST_DISTANCE + _DISTANCES:
        end, zeros = _LITERALS_AND_LENGTHS if at < _FIRST_DISTANCE else _FIRST_DISTANCE + _DISTANCES, 0
        while zeros < min(138, end - at) and not codes[at + zeros]:
            zeros += 1
        runs[count] = (
            codes[at] & 15 if zeros < 3 else 17 | zeros - 3 << 5 if zeros < 11 else 18 | zeros - 11 << 5
        )
        counts[runs[count] & 31] += 1
        at, count = at + (zeros if zeros >= 3 else 1), count + 1
        at = _FIRST_DISTANCE if at == _LITERALS_AND_LENGTHS else at
    _make_codes(counts, as_int(7), own, tables[_KEYS], tables[_NODES])
    place = _put(out, place, _LITERALS_AND_LENGTHS - 257 | _DISTANCES - 1 << 5 | 19 - 4 << 10, 14)
    for index in range(19):
        place = _put(out, place, own[_HEADER_ORDER[index]] & 15, 3)
    for index in range(count):
        symbol = runs[index] & 31
        code, bits = own[symbol] >> 4, own[symbol] & 15
        place = _put(
            out, place, code | runs[index] >> 5 << bits, bits + 3 * (symbol == 17) + 7 * (symbol == 18)
        )
    return place


@inline_kernel
def _coded(token: int, codes: Ints) -> tuple[int, int]:
    """Its bits, and their count."""
    symbol, far = np.uint64(token & 511), np.uint64(_FIRST_DISTANCE + (token >> DISTANCE & 31))
    first = codes[symbol]
    if not token & 256:
        return first >> 4, first & 15
    second = codes[far]
    bits = (first & 15) + _EXTRA_BITS[symbol]
    value = first >> 4 | (token >> LENGTH_EXTRA & 31) << (first & 15)
    value |= (second >> 4 | token >> DISTANCE_EXTRA << (second & 15)) << (bits & 63)
    return value, bits + (second & 15) + _EXTRA_BITS[far]


@inline_kernel
def _append(out: Bytes, state: tuple[int, int, int], coded: tuple[int, int]) -> tuple[int, int, int]:
    """`state` is the byte that is being filled, what it holds, and how many bits that is."""
    at, waiting, bits = state[0], state[1] | coded[0] << state[2], state[2] + coded[1]
    store_eight(out, at, waiting)
    return at + (bits >> 3), waiting >> (bits & 56), bits & 7


@lean_kernel
def _write_block(tokens: Array, is_last: bool, tables: Ints, out: Bytes, place: int) -> int:
    counts, codes = tables[_HELD], tables[_CODES]
    counts[_END] = 1
    for first, end in ((0, _LITERALS_AND_LENGTHS), (_FIRST_DISTANCE, _FIRST_DISTANCE + _DISTANCES)):
        _make_codes(counts[first:end], as_int(15), codes[first:end], tables[_KEYS], tables[_NODES])
    place = _write_header(tables, out, _put(out, place, 4 + is_last, 3))
    state = place >> 3, as_int(out[place >> 3]), place & 7
    for index in range(0, len(tokens) - 1, 2):
        one, other = _coded(tokens[np.uint64(index)], codes), _coded(tokens[np.uint64(index + 1)], codes)
        if one[1] + other[1] <= 56:
            state = _append(out, state, (one[0] | other[0] << one[1], one[1] + other[1]))
        else:
            state = _append(out, _append(out, state, one), other)
    if len(tokens) % 2:
        state = _append(out, state, _coded(tokens[-1], codes))
    return _put(out, 8 * state[0] + state[2], codes[_END] >> 4, codes[_END] & 15)


@inline_kernel
def _times_log(count: int) -> int:
    """About 256 * count * log2(count), in integers, so that every machine cuts blocks alike."""
    shift = max(0, 56 - leading_zeros(count))
    return count * (_LOGS[np.uint64(count >> shift)] + 256 * shift)


@lean_kernel
def _saved_apart(held: Ints, coming: Ints) -> int:
    """The bits that separate codes for literals and lengths would save."""
    saved = held_total = coming_total = 0
    for symbol in range(_LITERALS_AND_LENGTHS):
        one, other = held[symbol], coming[symbol]
        saved += _times_log(one) + _times_log(other) - _times_log(one + other)
        held_total, coming_total = held_total + one, coming_total + other
    saved += _times_log(held_total + coming_total) - _times_log(held_total) - _times_log(coming_total)
    return saved >> 8


@lean_kernel
def write_tokens(tokens: Array, tables: Ints, out: Bytes) -> int:
    """Write a whole stream, and return its size. A long read's bases and qualities get codes of their own."""
    held, coming = tables[_HELD], tables[_COMING]
    first = place = out[0] = 0
    for start in range(0, len(tokens), _STEP):
        step = tokens[start : start + _STEP]
        for symbol in range(len(coming)):
            coming[symbol] = 0
        for index in range(len(step)):
            token = step[index]
            coming[np.uint64(token & 511)] += 1
            if token & 256:
                coming[np.uint64(_FIRST_DISTANCE + (token >> DISTANCE & 31))] += 1
        if start and _saved_apart(held, coming) > _HEADER_BITS:
            first, place = start, _write_block(tokens[first:start], start < 0, tables, out, place)
        for symbol in range(len(held)):
            held[symbol] = coming[symbol] + held[symbol] * (start > first)
    return _write_block(tokens[first:], first >= 0, tables, out, place) + 7 >> 3
