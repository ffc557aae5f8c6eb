"""Normalise, lower-case and split text with ICU, whose libraries come with the `icu4py` package.

That package's own classes hold the GIL and make an object for each word, so ICU's C functions are called.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.kernels import lean_kernel
from tailrace.words.text.strings import LINE_FEED, Strings
from tailrace.words.text.utf8 import CODE_POINTS, encode

#: Characters that are replaced before a text is split.
REPLACEMENTS = {ord("’"): ord("'"), ord("İ"): ord("i")}

_WORD_BREAKS, _REPLACEMENT_CHARACTER = 1, 0xFFFD
_MOST_UNITS = (1 << 31) - 1


@cache
def _function(name: str, returns: Any = ctypes.c_int32) -> Any:
    from icu4py import breakers, icu_version_info

    # Symbols are also looked up in the libraries that the module links to.
    function = ctypes.CDLL(breakers.__file__)[f"{name}_{icu_version_info[0]}"]
    function.restype = returns
    return function


class _Handle(ctypes.c_void_p):
    """ctypes would return a plain `c_void_p` as an int, and pass that on as 32 bits."""


def _call(name: str, *arguments: Any, returns: Any = ctypes.c_int32) -> Any:
    """Call a function whose last argument receives its status."""
    status = ctypes.c_int()
    passed = [value.ctypes if isinstance(value, np.ndarray) else value for value in arguments]
    result = _function(name, returns)(*passed, ctypes.byref(status))
    if status.value > 0:
        raise RuntimeError(f"ICU's {name} failed with error {status.value}.")
    return result


def _as_units(text: str) -> Array:
    return np.frombuffer(text.encode("utf-16-le"), np.uint16)


def characters(pattern: str) -> NDArray[np.bool_]:
    """For each code point, whether it is in a set such as `[[:L:]-[:Han:]]`."""
    members, first, last = np.zeros(CODE_POINTS, np.bool_), ctypes.c_int32(), ctypes.c_int32()
    handle = _call("uset_openPattern", _as_units(pattern), len(pattern), returns=_Handle)
    for number in range(_function("uset_getItemCount")(handle)):
        _call("uset_getItem", handle, number, ctypes.byref(first), ctypes.byref(last), None, 0)
        members[first.value : last.value + 1] = True
    _function("uset_close")(handle)
    return members


def _rewritten(name: str, units: Array, before: tuple[Any, ...] = (), locale: bytes | None = None) -> Array:
    result = np.empty(min(3 * len(units) + 1, _MOST_UNITS), np.uint16)
    source, target = (units, len(units)), (result, len(result))
    arguments = (*before, *source, *target) if locale is None else (*target, *source, locale)
    return result[: _call(name, *arguments)]


def _composed(units: Array) -> Array:
    return _rewritten("unorm2_normalize", units, (_call("unorm2_getNFCInstance", returns=_Handle),))


def lowered(units: Array, locale: bytes = b"") -> Array:
    """UTF-16 text in lower case, after the replacements."""
    for old, new in REPLACEMENTS.items():
        units = np.where(units == old, new, units)
    return _rewritten("u_strToLower", units, locale=locale)


@cache
def _word_characters() -> NDArray[np.bool_]:
    """Also loads the Japanese dictionary: until then, ICU splits differently at `ー`, which has no script."""
    sample = _as_units("日本語")
    iterator = _call("ubrk_open", _WORD_BREAKS, b"", sample, len(sample), returns=_Handle)
    _function("ubrk_next")(iterator)
    _function("ubrk_close")(iterator)
    return characters("[[:L:][:N:]]")


def split_lines(text: Bytes, lines: int, locale: bytes) -> tuple[Strings, Ints]:
    """The words of UTF-8 lines that each end in LF, and the bounds of each line's words among them."""
    units, size, is_word_character = np.empty(len(text), np.uint16), ctypes.c_int32(), _word_characters()
    arguments = (units, len(units), ctypes.byref(size), text, len(text), _REPLACEMENT_CHARACTER, None)
    _call("u_strFromUTF8WithSub", *arguments)
    # Some letters have a composed form only in lower case.
    units = _composed(lowered(_composed(units[: size.value]), locale))
    data, offsets = np.empty(3 * len(units), np.uint8), np.empty(len(units) + 1, np.int64)
    bounds, next_break = np.zeros(lines + 1, np.int64), ctypes.cast(_function("ubrk_next"), ctypes.c_void_p)
    iterator = _call("ubrk_open", _WORD_BREAKS, b"", units, len(units), returns=_Handle)
    try:
        _collect(next_break.value or 0, iterator.value, units, is_word_character, data, offsets, bounds)
    finally:
        _function("ubrk_close")(iterator)
    return Strings(data, offsets[: bounds[-1] + 1]), bounds


@intrinsic
def _call_at(_: Any, address: Any, pointer: Any) -> Any:
    """Call the C function `int32_t f(void *)`. A kernel that held its address could not be cached."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(64)])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])

    return types.int32(types.int64, types.int64), generate


@lean_kernel
def _collect(
    next_break: int,
    iterator: int,
    units: Array,
    is_word_character: NDArray[np.bool_],
    data: Bytes,
    offsets: Ints,
    bounds: Ints,
) -> None:
    """Write the segments that have a letter or a digit as UTF-8."""
    at = words = lines = offsets[0] = 0
    while at < len(units):
        end, size, is_word = _call_at(next_break, iterator), offsets[words], False
        while at < end:
            code: Any = np.int64(units[at])
            at += 1
            if 0xD800 <= code < 0xDC00:
                code = 0x10000 + (code - 0xD800 << 10) + (units[at] & 0x3FF)
                at += 1
            is_word |= is_word_character[code]
            if code >= 0x80:
                size = encode(code, data, size)
            elif code == LINE_FEED:
                lines += 1
                bounds[lines] = words
            else:
                data[size] = code
                size += 1
        if is_word:
            words += 1
            offsets[words] = size
