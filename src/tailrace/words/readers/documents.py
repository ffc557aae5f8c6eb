"""What every reader gives: blocks of documents, checked for their size and for valid UTF-8."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from tailrace.sdk.contract import shown
from tailrace.sdk.tables import column_key
from tailrace.sdk.threads import format_size
from tailrace.words.counting.groups import group_keys
from tailrace.words.text.strings import Strings

MAX_DOCUMENT_BYTES = 256 << 20
MAX_GROUP_BYTES = 1024
BLOCK_BYTES = 2 << 20

TOO_LONG = f"longer than {format_size(MAX_DOCUMENT_BYTES)}, the limit for one document."
NOT_UTF8 = "not valid UTF-8. If the file has another encoding, such as cp1252, set the encoding option."


@dataclass(frozen=True)
class Documents:
    texts: Strings  #: Those that are not null.
    nulls: int = 0
    groups: Strings | None = None  #: The group keys of the texts, and then those of the nulls.


class Block(NamedTuple):
    """`parse` is left to whichever thread counts the block. `size` is its share of the file's bytes."""

    parse: Callable[[], Documents]
    size: int


Stream: TypeAlias = Iterator[Block]


class Source(Protocol):
    """A file whose start or schema has been checked."""

    most_parts: int

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        """One of `parts` shares of the file, as streams that can be read side by side."""


class BadRow(Exception):
    """A fault at a row of a block. The reader knows where in the file that is."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def from_columns(texts: pa.Array, groups: pa.Array | None = None) -> Documents:
    """From arrays of type string or large string."""
    check_text(texts, MAX_DOCUMENT_BYTES, f"the text is {TOO_LONG}", "the text is not valid UTF-8.")
    if groups is not None:
        too_long = f"the group is longer than {MAX_GROUP_BYTES:,} bytes. Is this the right column?"
        check_text(groups, MAX_GROUP_BYTES, too_long, "the group is not valid UTF-8.")
    nulls = texts.null_count
    if nulls and groups is not None:
        groups = pa.concat_arrays([groups.filter(texts.is_valid()), groups.filter(texts.is_null())])
    keys = None if groups is None else group_keys(groups)
    return Documents(Strings.from_arrow(texts.drop_null() if nulls else texts), nulls, keys)


def check_text(array: pa.Array, limit: int, too_long: str, invalid: str) -> None:
    strings = Strings.from_arrow(array)
    if len(rows := np.flatnonzero(strings.lengths > limit)):
        raise BadRow(int(rows[0]), too_long)
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        for row in range(len(strings)):
            try:
                strings.item(row).decode()
            except UnicodeDecodeError:
                raise BadRow(row, invalid) from None
        raise


def find_field(fields: Mapping[str, Any], wanted: str) -> list[str] | None:
    """The path to a field of nested mappings. Letter case, spaces, `_` and `-` matter only to break a tie."""
    if wanted in fields:
        return [wanted]
    alike = [name for name in fields if column_key(name) == column_key(wanted)]
    if len(alike) == 1:
        return alike
    outer, dot, inner = wanted.partition(".")
    parent = find_field(fields, outer) if dot else None
    if parent and isinstance(fields[parent[0]], Mapping) and (rest := find_field(fields[parent[0]], inner)):
        return parent + rest
    return None


def missing_field(kind: str, wanted: str, option: str, fields: Mapping[str, Any]) -> str:
    names = ", ".join(map(shown, list(fields)[:50])) + (", ..." if len(fields) > 50 else "")
    return (
        f"no {kind} {shown(wanted)}. It has: {names or 'none'}. Name the right one with the {option} option."
    )


def nested_column(table: pa.RecordBatch, path: list[str]) -> pa.Array:
    column = table.column(path[0])
    for name in path[1:]:
        column = column.flatten()[column.type.get_field_index(name)]
    return column
