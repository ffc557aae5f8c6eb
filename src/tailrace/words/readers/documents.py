"""What every reader gives: blocks of documents, checked for their size and for valid UTF-8."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import Ints
from tailrace.sdk.arrow import to_arrow
from tailrace.sdk.resources import format_size
from tailrace.words.counting.groups import group_keys
from tailrace.words.text.strings import Strings, present_rows

MAX_DOCUMENT_BYTES = 256 << 20
MAX_GROUP_BYTES = 1024
MAX_ID_BYTES = 8192
BLOCK_BYTES = 8 << 20
MAX_BLOCK_ROWS = 1 << 15
#: Plain Python parses a block of this size in less time than it takes to set up Arrow for it.
FEW_BYTES = 8 << 10

TOO_LONG = f"longer than {format_size(MAX_DOCUMENT_BYTES)}, the limit for one document."
NOT_UTF8 = "not valid UTF-8. If the file has another encoding, such as cp1252, set the encoding option."

_FEW_RECORDS = 64
_GROUP_TOO_LONG = f"the group is longer than {MAX_GROUP_BYTES:,} bytes. Is this the right column?"


class BadRecord(NamedTuple):
    row: int
    cause: str


@dataclass(frozen=True)
class Documents:
    """Rows count from 0 at the block's first row or line."""

    texts: Strings  #: Those that are not null.
    rows: Ints  #: Where each text is.
    nulls: int = 0
    groups: Strings | None = None  #: The group keys of the texts, and then those of the nulls.
    bad_records: Sequence[BadRecord] = ()  #: In order of their rows.
    ids: Strings | None = None  #: Of the texts, if they are wanted. An empty one stands for none.
    places: Ints | None = None  #: Set by whoever numbers the files, if documents are listed.


class Block(NamedTuple):
    parse: Callable[[], Documents]  #: Called by whichever thread takes the block.
    size: int  #: Its share of the file's bytes, for showing progress.
    #: The number of its first row in the file, from 1. Finding it may mean counting all earlier lines.
    first_row: Callable[[], int]


Stream: TypeAlias = Iterator[Block]


class Source(Protocol):
    """A file whose start or schema has been checked."""

    most_parts: int
    unit: str  #: What its rows are called in messages: line, row or record.
    note: str | None  #: What was guessed about the file, for a warning.

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        """One of `parts` shares of the file, as streams that can be read side by side."""

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        """Write the file in its own format, uncompressed, less the records at these rows."""


def from_columns(
    texts: pa.Array,
    groups: pa.Array | None = None,
    rows: Ints | None = None,
    bad_records: Sequence[BadRecord] = (),
    not_utf8: str = "the text is not valid UTF-8.",
    ids: pa.Array | None = None,
) -> Documents:
    """From string arrays whose bytes have not been validated. `bad_records` were found while making them."""
    rows = np.arange(len(texts)) if rows is None else rows
    faults = find_faults(texts, MAX_DOCUMENT_BYTES, f"the text is {TOO_LONG}", not_utf8)
    if groups is not None:
        faults = (
            find_faults(groups, MAX_GROUP_BYTES, _GROUP_TOO_LONG, "the group is not valid UTF-8.") | faults
        )
    bad_records = sorted([*bad_records, *(BadRecord(int(rows[row]), cause) for row, cause in faults.items())])
    strings, nulls, names = Strings.from_arrow(texts), 0, None if ids is None else _valid_ids(ids)
    if faults or texts.null_count:
        is_present, is_good = present_rows(texts), np.ones(len(texts), np.bool_)
        is_good[list(faults)] = False
        kept, null = np.flatnonzero(is_good & is_present), np.flatnonzero(is_good & ~is_present)
        strings, rows, nulls = strings.take(kept), rows[kept], len(null)
        names = None if names is None else names.take(kept)
        groups = None if groups is None else groups.take(to_arrow(np.concatenate([kept, null])))
    return Documents(strings, rows, nulls, None if groups is None else group_keys(groups), bad_records, names)


def _valid_ids(ids: pa.Array) -> Strings:
    """A bad id is dropped, and its document is still counted."""
    strings, is_good = Strings.from_arrow(ids), present_rows(ids).copy()
    is_good[list(find_faults(ids, MAX_ID_BYTES, "", ""))] = False
    starts = strings.offsets[:-1]
    return Strings.gather(strings.data, starts, starts + strings.lengths * is_good)


def find_faults(array: pa.Array, limit: int, too_long: str, invalid: str) -> dict[int, str]:
    """The rows of a string array that are too long or not UTF-8, each with its cause."""
    strings = Strings.from_arrow(array)
    faults = dict.fromkeys(np.flatnonzero(strings.lengths > limit).tolist(), too_long)
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        for row in np.flatnonzero(present_rows(array)).tolist():
            try:
                strings.item(row).decode()
            except UnicodeDecodeError:
                faults.setdefault(row, invalid)
    return faults


class Record(NamedTuple):
    """A document from a reader that goes record by record. Its text may be null, and may be invalid."""

    row: int
    text: bytes | None
    group: bytes | None = None
    id: bytes | None = None


def from_records(records: Sequence[Record | BadRecord], has_groups: bool) -> Documents:
    good = [record for record in records if isinstance(record, Record)]
    has_ids = any(record.id for record in good)
    if len(good) == len(records) < _FEW_RECORDS and not has_groups and not has_ids:
        plain = [
            text for _, text, *_ in good if text is not None and len(text) <= FEW_BYTES and text.isascii()
        ]
        if len(plain) == len(good):  # Nothing is left to check, which matters for thousands of tiny files.
            return Documents(Strings.of(plain), np.array([record.row for record in good], np.int64))
    texts = _as_array([record.text for record in good])
    groups = _as_array([record.group for record in good]) if has_groups else None
    rows = np.array([record.row for record in good], np.int64)
    ids = _as_array([record.id for record in good]) if has_ids else None
    return from_columns(texts, groups, rows, [r for r in records if isinstance(r, BadRecord)], NOT_UTF8, ids)


def _as_array(values: Sequence[bytes | None]) -> pa.Array:
    is_present = np.array([value is not None for value in values], np.bool_)
    return Strings.of([value or b"" for value in values]).to_arrow(pa.large_string(), is_present)


def blocks_of(records: Iterable[Record]) -> Stream:
    """Gather records whose rows count from 0 at the start of the file. Sizes are bytes of text."""
    held: list[Record] = []
    size = 0
    for record in records:
        held.append(record)
        size += len(record.text or b"")
        if size >= BLOCK_BYTES or len(held) >= MAX_BLOCK_ROWS:
            yield Block(partial(from_records, held, has_groups=False), size, lambda: 1)
            held, size = [], 0
    yield Block(partial(from_records, held, has_groups=False), size, lambda: 1)


def with_file_size(blocks: Stream, size: int, is_compressed: bool) -> Stream:
    """Scale the blocks' sizes so that they add up to the file's. Text compresses to about a third."""
    held = next(blocks, None)
    for following in blocks:
        assert held is not None
        share = min(size, held.size // 3 if is_compressed else held.size)
        yield held._replace(size=share)
        held, size = following, size - share
    if held:
        yield held._replace(size=size)
