"""Open text as people save it: compressed or not, in the usual encodings."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from tailrace.sdk.compressed import as_stream, decompressed_blocks
from tailrace.sdk.errors import InputError
from tailrace.sdk.notices import warn_about
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location, open_read

MAX_SMALL_FILE = 64 << 20

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


@contextmanager
def open_utf8(
    path: Location, *, encoding: str | None = None, legacy: bool = True
) -> Iterator[io.BufferedReader]:
    """Open a text file, which may be compressed, as UTF-8 with no byte-order mark.

    Without an `encoding`, it may be UTF-8, UTF-16 or UTF-32; with `legacy` also Windows-1252, which gives a
    warning. UTF-8 is passed on unchecked, so that the caller can name the line of a bad byte.
    """
    with open_read(path) as file:
        yield as_stream(_as_utf8(path, decompressed_blocks(path, file), encoding, legacy))


def read_text(path: Location, limit: int = MAX_SMALL_FILE, *, encoding: str | None = None) -> str:
    """The whole of a small text file, with `\\n` for every line ending."""
    with open_utf8(path, encoding=encoding) as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(path, f"larger than {format_size(limit)}, the limit for this kind of file.")
    try:
        return data.decode().replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise not_utf8(path, data.count(b"\n", 0, error.start) + 1) from None


def not_utf8(path: object, line: int) -> InputError:
    return InputError(
        path, "not valid UTF-8. Save the file as UTF-8, or set the option encoding.", f"line {line}"
    )


def detect_encoding(sample: bytes, *, legacy: bool = False) -> str:
    """Python's name for the encoding of text that starts with `sample`. It is `utf_8` if none fits."""
    # Any even number of bytes can pass for UTF-16, so that is offered only after a mark or among many zeros.
    is_wide = sample.startswith(_MARKS[1:]) or 4 * sample.count(0, 0, 512) > len(sample[:512])
    # Most files are UTF-8, and need not wait for the library. One bad byte among good accents is damage.
    if not is_wide and (not legacy or sample.isascii() or not sample.decode(errors="ignore").isascii()):
        return "utf_8"
    from charset_normalizer import from_bytes

    candidates = _UNICODE if is_wide else ["cp1252"]
    # Tables and logs look messier than the prose that the default threshold is for.
    best = from_bytes(sample, cp_isolation=candidates, threshold=100, preemptive_behaviour=False).best()
    return best.encoding if best else "utf_8"


def _as_utf8(path: Location, blocks: Iterator[bytes], encoding: str | None, legacy: bool) -> Iterator[bytes]:
    block = next(blocks, b"")
    if encoding is None or block.startswith(_MARKS):  # A mark knows better than an option for many files.
        while block and block.isascii() and detect_encoding(block) == "utf_8":
            yield block
            block = next(blocks, b"")
        block += next(blocks, b"")  # The first block may end in the middle of its only accent.
        encoding = detect_encoding(block, legacy=legacy)
        if encoding not in _UNICODE:
            advice = "If its accents come out wrong, name its encoding with the option encoding."
            warn_about(path, f"not Unicode, so it was read as Windows-1252. {advice}")
    if codecs.lookup(encoding).name == "utf-8":
        yield block.removeprefix(codecs.BOM_UTF8)
        yield from blocks
        return
    try:
        texts = codecs.iterdecode(chain([block], blocks), encoding)
        yield next(texts, "").removeprefix("\ufeff").encode()
        yield from map(str.encode, texts)
    except UnicodeError as error:
        cause = f"not valid {codecs.lookup(encoding).name.upper()} text ({getattr(error, 'reason', error)})."
        raise InputError(path, f"{cause} Save the file as UTF-8, or set the option encoding.") from None
