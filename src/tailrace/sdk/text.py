"""Open text as people save it: compressed or not, in the usual encodings."""

from __future__ import annotations

import codecs
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, pairwise

from tailrace.sdk.compressed import as_stream, decompressed_blocks
from tailrace.sdk.errors import InputError
from tailrace.sdk.resources import format_size
from tailrace.sdk.storage.locations import Location, open_read, read_range

MAX_SMALL_FILE = 64 << 20

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_UNMARKED = ["utf_8", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_SAMPLE_BYTES = 4096
_PIECE_BYTES = 8 << 20


@contextmanager
def open_utf8(
    path: Location, *, encoding: str | None = None, piece: tuple[int, int] | None = None
) -> Iterator[io.BufferedReader]:
    """Open a text file, which may be compressed, as UTF-8 with no byte-order mark.

    Without an `encoding`, it may be UTF-8, UTF-16 or UTF-32. Which legacy encoding a file has cannot be told,
    so none is guessed. UTF-8 is passed on unchecked, so that the caller can name the line of a bad byte.
    A `piece` is a range of bytes to read, in a file that is known to be uncompressed UTF-8.
    """
    if piece:
        cuts = [*range(*piece, _PIECE_BYTES), piece[1]]
        blocks = (read_range(path, start, end) for start, end in pairwise(cuts))
        yield as_stream(chain([next(blocks).removeprefix(b"" if piece[0] else codecs.BOM_UTF8)], blocks))
        return
    with open_read(path) as file:
        yield as_stream(_as_utf8(path, decompressed_blocks(path, file), encoding))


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
    cause = "not valid UTF-8. Save the file as UTF-8, or set the option encoding, such as to cp1252."
    return InputError(path, cause, f"line {line}")


def detect_encoding(sample: bytes, named: str | None = None) -> str:
    """Python's name for the encoding of text that starts with `sample`: UTF-8, UTF-16 or UTF-32.

    A byte-order mark knows better than `named`, which is one option for many files. Whatever is unclear is
    `utf_8`, so that its first bad byte is refused.
    """
    if sample.startswith(_MARKS):
        return json.detect_encoding(sample).removesuffix("-sig").replace("-", "_")
    if named or b"\0" not in (sample := sample[:_SAMPLE_BYTES]):  # Each wide space or line break has a zero.
        return named or "utf_8"
    from charset_normalizer import from_bytes

    # Tables and logs look messier than the prose that the default threshold is for.
    best = from_bytes(sample, cp_isolation=_UNMARKED, threshold=100, preemptive_behaviour=False).best()
    # Any even number of bytes can pass for UTF-16, but then next to none of its characters are ASCII.
    return best.encoding if best and 200 * len(str(best).encode("ascii", "ignore")) > len(sample) else "utf_8"


def _as_utf8(path: Location, blocks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    block = next(blocks, b"")
    encoding = detect_encoding(block, encoding)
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
